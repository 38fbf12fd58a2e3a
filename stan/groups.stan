// Mixture of binomial regressions with membership per group. Each group's component is summed out
// and its random intercept is integrated out. docs/likelihood.md has the equations.
functions {
  #include functions/links.stan
  #include functions/priors.stan
}
data {
  int<lower=2> component_count;
  int<lower=1> column_count;               // predictors, those of groups included
  int<lower=0> membership_count;           // predictors of membership, without the intercept
  int<lower=1, upper=4> link;              // see functions/links.stan

  // A unit is a distinct group. Units of one pattern share an integral over the random intercept:
  // a unit's log-likelihood is its pattern's, plus sufficient_statistic * beta.
  int<lower=1> unit_count;
  int<lower=1> pattern_count;
  vector<lower=1>[unit_count] frequency_weights;  // how many equal groups each unit represents
  array[unit_count] int<lower=1, upper=pattern_count> unit_pattern;
  matrix[unit_count, column_count] sufficient_statistic;
  matrix[unit_count, 1 + membership_count] membership_design;
  // 1 for a unit's known component.
  matrix<lower=0, upper=1>[unit_count, component_count] label_indicator;
  real log_binomial_constant;

  // Patterns come in blocks of one label (0: unlabelled), and a cell is a distinct row of a block.
  // A pattern's log-likelihood at an effect is pattern_successes * effect, plus the log-likelihoods
  // of its block's cells, weighted by its row of the block's incidence matrix.
  vector<lower=0>[pattern_count] pattern_successes;
  int<lower=1> cell_count;
  matrix[cell_count, column_count] design;  // standardised
  vector<lower=0>[cell_count] success_count;
  vector<lower=0>[cell_count] failure_count;
  int<lower=1> block_count;
  // The counts of patterns, cells and incidence entries in all earlier blocks.
  array[block_count + 1] int<lower=0, upper=pattern_count> patterns_before;
  array[block_count + 1] int<lower=0, upper=cell_count> cells_before;
  array[block_count + 1] int<lower=0> entries_before;
  vector<lower=0>[entries_before[block_count + 1]] incidence;  // (pattern, cell), column-major
  array[block_count] int<lower=0, upper=component_count> block_label;
  // A bound on any pattern's information about its effect, which sets the quadrature step.
  vector<lower=0>[block_count] max_information;

  // Priors: normal on the coefficients, and as in functions/priors.stan on the sigmas.
  int<lower=0> coefficient_count;          // distinct coefficients
  // 1 where a column has that coefficient in the component.
  array[component_count] matrix<lower=0, upper=1>[column_count, coefficient_count] selection;
  vector[coefficient_count] prior_mean;
  vector<lower=0>[coefficient_count] prior_sd;
  int<lower=0, upper=component_count> sigma_count;  // distinct sigmas: 0, 1 or component_count
  int<lower=1, upper=3> sigma_family;
  vector<lower=0>[sigma_count] sigma_first_argument;
  vector<lower=0>[sigma_count] sigma_last_argument;
  real<lower=0> weight_concentration;      // of the Dirichlet prior on the components' weights
  real<lower=0> membership_prior_sd;       // of the coefficients of the predictors of membership
  real<lower=0> shape_prior_sd;            // of the glogit link's log shapes

  // A normal approximation to the posterior, which sets only the sampler's coordinates. It is of
  // the coefficients, the unconstrained sigmas, and the contrasts of the log odds, in that order.
  vector[coefficient_count + sigma_count + (component_count - 1) * (1 + membership_count)]
    approximate_mean;
  matrix[rows(approximate_mean), rows(approximate_mean)] approximate_cholesky;
  vector<lower=0>[sigma_count] sigma_unit;  // see constrain_positive_jacobian
  // Orthonormal, so that no component is the reference.
  matrix[component_count, component_count - 1] contrasts;
}
transformed data {
  int batch_size = sigma_count > 0 ? 12 : 1;  // quadrature nodes that are evaluated together
  row_vector[batch_size] node_position = linspaced_row_vector(batch_size, 0.5, batch_size - 0.5);
  row_vector[batch_size] node_ones = ones_row_vector(batch_size);
  vector[component_count] component_ones = ones_vector(component_count);
  vector[unit_count] is_unlabelled = 1 - label_indicator * component_ones;
  matrix[component_count, sigma_count] sigma_selection
    = sigma_count == component_count ? identity_matrix(component_count)
      : rep_matrix(1, component_count, sigma_count);
}
parameters {
  vector[rows(approximate_mean)] raw;
  vector[link == 4 ? 2 : 0] log_shape;
}
transformed parameters {
  vector[coefficient_count] coefficient;
  vector[sigma_count] sigma;
  matrix[component_count, 1 + membership_count] log_odds;
  {
    vector[rows(approximate_mean)] unconstrained = approximate_mean + approximate_cholesky * raw;
    coefficient = unconstrained[1:coefficient_count];
    sigma = constrain_positive_jacobian(
      unconstrained[coefficient_count + 1:coefficient_count + sigma_count], sigma_unit, sigma_family
    );
    for (term in 0:membership_count) {
      log_odds[ : , term + 1] = contrasts * unconstrained[
        coefficient_count + sigma_count + term * (component_count - 1) + 1
        :coefficient_count + sigma_count + (term + 1) * (component_count - 1)
      ];
    }
  }
}
model {
  real alpha = 1;
  real lambda = 1;
  real information_factor = 1;             // the link's squared steepness, relative to the logit's
  if (link == 4) {
    alpha = exp(log_shape[1]);
    lambda = exp(log_shape[2]);
    information_factor = 1 + square(lambda) + alpha;
  }
  target += normal_lupdf(coefficient | prior_mean, prior_sd);
  target += sigma_prior_lpdf(sigma | sigma_family, sigma_first_argument, sigma_last_argument);
  target += -0.5 * dot_self(log_shape) / square(shape_prior_sd);
  // The Dirichlet prior, as a density of the weights' log ratios.
  target += weight_concentration * sum(log_softmax(log_odds[ : , 1]));
  target += -0.5 * dot_self(to_vector(log_odds[ : , 2:1 + membership_count]))
            / square(membership_prior_sd);

  // Scalars are held in vectors of length 1, which keeps the matrices in the SoA layout.
  matrix[unit_count, component_count] log_joint;
  for (component in 1:component_count) {
    vector[column_count] beta = selection[component] * coefficient;
    vector[1] effect_sd = sigma_selection[component:component] * sigma;
    vector[pattern_count] log_integral = zeros_vector(pattern_count);
    if (sum(effect_sd) > 50) {
      reject("sigma is above 50");
    }
    for (block in 1:block_count) {
      if (block_label[block] == 0 || block_label[block] == component) {
        int first = cells_before[block] + 1;
        int last = cells_before[block + 1];
        int block_cell_count = last - first + 1;
        int pattern_offset = patterns_before[block];
        int block_pattern_count = patterns_before[block + 1] - pattern_offset;
        matrix[block_cell_count, batch_size] fixed_eta = (design[first:last] * beta) * node_ones;
        // The trapezoid rule. Batches of nodes move outwards from zero, on one side and then the
        // other, until every pattern's terms are negligible. They cannot rise again: the integrand
        // is log-concave.
        vector[1] step
          = 1.1 * inv_sqrt(1 + square(effect_sd) * (max_information[block] * information_factor));
        real log_step = (sigma_count > 0) * (sum(log(step)) - 0.5 * log(2 * pi()));
        int side = 1;
        int batch = 0;
        while (side >= -1) {
          matrix[1, batch_size] nodes
            = step * (side * (sigma_count > 0) * (node_position + batch * batch_size));
          matrix[1, batch_size] effect = effect_sd * nodes[1];
          matrix[block_cell_count, batch_size] eta
            = fixed_eta + ones_vector(block_cell_count) * effect[1];
          matrix[block_cell_count, batch_size] cell_log_likelihood;
          if (link == 1) {
            cell_log_likelihood = -log1p_exp(eta);
          } else {
            for (node in 1:batch_size) {
              cell_log_likelihood[ : , node]
                = compute_row_log_likelihood(eta[ : , node], success_count[first:last],
                                             failure_count[first:last], link, alpha, lambda);
            }
          }
          matrix[block_pattern_count, batch_size] log_integrand
            = to_matrix(segment(incidence, entries_before[block] + 1,
                                block_pattern_count * block_cell_count),
                        block_pattern_count, block_cell_count) * cell_log_likelihood
              + pattern_successes[pattern_offset + 1:pattern_offset + block_pattern_count]
                * effect[1]
              - rep_vector(0.5, block_pattern_count) * square(nodes[1]);
          int is_negligible = 1;
          for (member in 1:block_pattern_count) {
            int pattern = pattern_offset + member;
            real log_batch_sum = log_step + log_sum_exp(log_integrand[member]);
            if (side == 1 && batch == 0) {
              log_integral[pattern] = log_batch_sum;
            } else {
              log_integral[pattern] = log_sum_exp(log_integral[pattern], log_batch_sum);
            }
            if (is_negligible && sum(log_integrand[member, batch_size:batch_size]) + log_step
                                 > log_integral[pattern] - 17) {
              is_negligible = 0;
            }
          }
          batch += 1;
          if (sigma_count == 0) {
            break;
          } else if (is_negligible) {
            side -= 2;
            batch = 0;
          } else if (batch > 2000) {
            reject("a group's integrand does not vanish within 2000 batches of nodes");
          }
        }
      }
    }
    log_joint[ : , component] = log_integral[unit_pattern] + sufficient_statistic * beta
                                + membership_design * log_odds[component]';
  }
  vector[unit_count] log_mixture = log_joint[ : , 1];
  for (component in 2:component_count) {
    log_mixture = log_mixture + log1p_exp(log_joint[ : , component] - log_mixture);
  }
  log_mixture = is_unlabelled .* log_mixture + (label_indicator .* log_joint) * component_ones;
  target += dot_product(frequency_weights,
                        log_mixture - log(exp(membership_design * log_odds') * component_ones));
  target += log_binomial_constant;
}
