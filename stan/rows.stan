// Mixture of multilevel binomial regressions with membership per row; one component is a special
// case. docs/models.md has the equations, and docs/architecture.md explains the parameterisation.
functions {
  #include functions/links.stan
  #include functions/priors.stan

  /**
   * Convert a linear predictor from the logit link to the glogit link.
   *
   * @param log_odds The log odds of a probability
   * @param log_shape The logarithms of the glogit link's alpha and lambda
   * @return The linear predictor at which the glogit link gives that probability
   */
  real convert_logit_to_glogit(real log_odds, vector log_shape) {
    real softplus = -log1m_exp(log_inv_logit(log_odds) / exp(log_shape[1])) / exp(log_shape[2]);
    return softplus + log1m_exp(-softplus);
  }
}
data {
  int<lower=1> row_count;
  int<lower=1> component_count;
  int<lower=1> group_count;
  int<lower=0> fixed_count;                // terms that do not vary
  int<lower=0> varying_count;              // terms that vary between groups
  int<lower=0> membership_count;           // predictors of membership, without the intercept
  // Standardised predictors. The varying terms come last.
  matrix[row_count, fixed_count + varying_count] design;
  matrix[row_count, membership_count] membership_design;
  array[row_count] int<lower=1, upper=group_count> row_group;
  array[row_count] int<lower=0> successes;
  array[row_count] int<lower=1> trials;
  vector<lower=1>[row_count] frequency_weights;  // how many equal rows each one represents
  int<lower=1, upper=4> link;              // see functions/links.stan

  // Rows come in blocks of one label (0: unlabelled) and one group (0: several).
  int<lower=1> block_count;
  array[block_count] int<lower=1, upper=row_count> block_first_row;
  array[block_count] int<lower=1, upper=row_count> block_last_row;
  array[block_count] int<lower=0, upper=component_count> block_label;
  array[block_count] int<lower=0, upper=group_count> block_group;

  // A component's population coefficients are its fixed ones, then each varying term's coordinates
  // along an orthonormal basis of the groups. If the basis is complete, gamma is integrated out and
  // the coordinates include the group effects. Otherwise sampled deviations are added to them.
  int<lower=0, upper=group_count> basis_size;
  matrix[group_count, basis_size] basis;
  int<lower=0, upper=1> is_integrated;
  // Indices into all the components' population coefficients. A shared term repeats one index.
  array[component_count, fixed_count] int<lower=1> fixed_index;
  array[basis_size, varying_count * component_count] int<lower=1> basis_index;
  int<lower=0, upper=varying_count * component_count> sigma_count;  // distinct sigmas
  // The sigma of each varying term and population coefficient. sigma_count + 1 selects zero.
  array[varying_count * component_count] int<lower=1, upper=sigma_count + 1> sigma_index;
  array[component_count, fixed_count + basis_size * varying_count]
    int<lower=1, upper=sigma_count + 1> population_sigma_index;

  // Priors: normal on the population coefficients, and as in functions/priors.stan on the sigmas.
  matrix[fixed_count + basis_size * varying_count, component_count] prior_mean;
  matrix<lower=0>[fixed_count + basis_size * varying_count, component_count] prior_variance;
  int<lower=1, upper=3> sigma_family;
  vector<lower=0>[sigma_count] sigma_first_argument;
  vector<lower=0>[sigma_count] sigma_last_argument;
  real<lower=0> weight_concentration;      // of the Dirichlet prior on the components' weights
  real<lower=0> membership_prior_sd;       // of the coefficients of the predictors of membership
  real<lower=0> shape_prior_sd;            // of the glogit link's log shapes

  // Learned prior scales, with half-t hyperpriors. A loading of 1 selects the scale that applies.
  int<lower=0, upper=2> scale_count;
  real<lower=0> hyperprior_df;
  vector<lower=0>[scale_count] hyperprior_scale;
  matrix<lower=0, upper=1>[component_count, scale_count] interaction_loading;
  // Multiplied by the square of the interactions' scale, and added to prior_variance.
  matrix<lower=0>[fixed_count + basis_size * varying_count, component_count] learned_variance;
  matrix<lower=0, upper=1>[sigma_count, scale_count] sigma_loading;

  // The rest is a normal approximation to the posterior, which sets only the sampler's coordinates.
  // The Cholesky factor of the posterior correlations of each component's population coefficients.
  array[component_count] matrix[fixed_count + basis_size * varying_count,
                                fixed_count + basis_size * varying_count] correlation_cholesky;
  // The Gaussian factor of each population coefficient; see standardise_effects_jacobian.
  matrix[fixed_count + basis_size * varying_count, component_count] score;
  matrix<lower=0>[fixed_count + basis_size * varying_count, component_count] information;
  // The change in the population coefficients that adds one to every linear predictor.
  matrix[fixed_count + basis_size * varying_count, component_count] intercept_direction;
  // The Gaussian factor of each deviation, whose score falls by coupling * the fixed coefficients.
  matrix[is_integrated ? 0 : group_count, varying_count * component_count] deviation_score;
  matrix<lower=0>[is_integrated ? 0 : group_count,
                  varying_count * component_count] deviation_information;
  array[varying_count * component_count]
    matrix[is_integrated ? 0 : group_count, fixed_count] deviation_coupling;
  // A sigma or learned scale is unit * softplus(offset + multiplier * raw), or the same with exp.
  vector[sigma_count] sigma_offset;
  vector<lower=0>[sigma_count] sigma_multiplier;
  vector<lower=0>[sigma_count] sigma_unit;
  // A sigma is proportional to its learned scale while that is below 1 / sqrt(sigma_information).
  vector<lower=0>[sigma_count] sigma_information;
  vector[scale_count] scale_offset;
  vector<lower=0>[scale_count] scale_multiplier;
  vector<lower=0>[scale_count] scale_unit;
  // The log odds of membership are contrasts * (offset + multiplier * raw). The contrasts are
  // orthonormal, so that no component is the reference.
  matrix[component_count, component_count - 1] contrasts;
  matrix[component_count - 1, 1 + membership_count] weight_offset;
  real<lower=0> weight_multiplier;
}
transformed data {
  int population_size = fixed_count + basis_size * varying_count;
  int is_bernoulli_logit = membership_count == 0 && link == 1 && max(trials) == 1;
  int is_unweighted = max(frequency_weights) == 1;
  int only_intercept_varies = varying_count == 1
                              && min(design[ : , fixed_count + varying_count]) == 1
                              && max(design[ : , fixed_count + varying_count]) == 1;
  vector[row_count] success_count = to_vector(successes);
  vector[row_count] failure_count = to_vector(trials) - success_count;
  vector[row_count] outcome_sign = success_count - failure_count;
  real log_binomial_constant = dot_product(frequency_weights,
                                           lchoose(to_vector(trials), success_count));
  real overall_log_odds = logit((0.5 + dot_product(frequency_weights, success_count))
                                / (1 + dot_product(frequency_weights,
                                                   success_count + failure_count)));
  vector[group_count] group_ones = ones_vector(group_count);
  vector[component_count] labelled_count = rep_vector(0, component_count);
  for (block in 1:block_count) {
    if (block_label[block] > 0) {
      labelled_count[block_label[block]]
        += sum(frequency_weights[block_first_row[block]:block_last_row[block]]);
    }
  }
}
parameters {
  matrix[population_size, component_count] population_raw;
  matrix[is_integrated ? 0 : group_count, varying_count * component_count] deviation_raw;
  vector[sigma_count] sigma_raw;
  vector[scale_count] scale_raw;
  matrix[component_count - 1, 1 + membership_count] weight_raw;
  vector[link == 4 ? 2 : 0] log_shape;
}
transformed parameters {
  matrix[component_count, 1 + membership_count] log_odds
    = contrasts * (weight_offset + weight_multiplier * weight_raw);
  vector[sigma_count + 1] sigma = rep_vector(0, sigma_count + 1);
  vector[scale_count] prior_scale
    = constrain_positive_jacobian(scale_offset + scale_multiplier .* scale_raw, scale_unit, 1);
  vector[sigma_count] sigma_scale = exp(sigma_loading * log(prior_scale));
  vector[population_size * component_count] population;
  matrix[group_count, varying_count * component_count] group_coefficient;
  real effects_log_prior;
  {
    // Non-centred in the learned scale where the data are weak, and centred where they are strong.
    vector[sigma_count] sigma_factor
      = sigma_scale .* inv_sqrt(1 + square(sigma_scale) .* sigma_information);
    jacobian += sum(log(sigma_factor));
    sigma[1:sigma_count]
      = sigma_factor .* constrain_positive_jacobian(sigma_offset + sigma_multiplier .* sigma_raw,
                                                    sigma_unit, sigma_family);
    matrix[population_size, component_count] between_variance;
    matrix[population_size, component_count] correlated_raw;
    for (component in 1:component_count) {
      between_variance[ : , component] = square(sigma[population_sigma_index[component]]);
      correlated_raw[ : , component] = correlation_cholesky[component]
                                       * population_raw[ : , component];
    }
    // The approximation is of a logit model. A glogit shape rescales and shifts the coefficients,
    // by the secant of the link through overall_log_odds - 1 and overall_log_odds + 1.
    real secant_start = link == 4 ? convert_logit_to_glogit(overall_log_odds - 1, log_shape)
                        : overall_log_odds - 1;
    real secant_slope
      = link == 4 ? (convert_logit_to_glogit(overall_log_odds + 1, log_shape) - secant_start) / 2
        : 1;
    // Sampled deviations absorb part of the information about the population coefficients.
    matrix[population_size, component_count] attenuation
      = inv(square(secant_slope) + (1 - is_integrated) * information .* between_variance);
    matrix[population_size, component_count] marginal_information = information .* attenuation;
    matrix[population_size, component_count] marginal_score = score .* attenuation;
    if (link == 4) {
      marginal_score = secant_slope * marginal_score
                       + (secant_slope - 1) * (marginal_information .* prior_mean)
                       + (secant_start - secant_slope * (overall_log_odds - 1))
                         * (marginal_information .* intercept_direction);
    }
    vector[component_count] interaction_variance
      = exp(2 * (interaction_loading * log(prior_scale)));
    matrix[population_size, component_count] prior_sd
      = sqrt(prior_variance + diag_post_multiply(learned_variance, interaction_variance)
             + is_integrated * between_variance);
    matrix[population_size, component_count] standardised
      = standardise_effects_jacobian(correlated_raw, prior_sd, marginal_score,
                                     marginal_information);
    population = to_vector(prior_mean + prior_sd .* standardised);
    effects_log_prior = -0.5 * dot_self(to_vector(standardised));

    matrix[basis_size, varying_count * component_count] coordinates;
    for (direction in 1:basis_size) {
      coordinates[direction] = population[basis_index[direction]]';
    }
    group_coefficient = basis * coordinates;
    if (!is_integrated) {
      matrix[group_count, varying_count * component_count] conditional_score
        = deviation_score - deviation_information .* group_coefficient;
      if (fixed_count > 0) {
        for (column in 1:varying_count * component_count) {
          conditional_score[ : , column]
            -= deviation_coupling[column]
               * population[fixed_index[(column - 1) %/% varying_count + 1]];
        }
      }
      // Not rep_matrix: under --O1, CmdStan 2.39 loses the gradient of a repeated row.
      matrix[group_count, varying_count * component_count] deviation_sd
        = group_ones * sigma[sigma_index]';
      matrix[group_count, varying_count * component_count] deviation
        = standardise_effects_jacobian(deviation_raw, deviation_sd, conditional_score,
                                       deviation_information);
      group_coefficient += deviation_sd .* deviation;
      effects_log_prior += -0.5 * dot_self(to_vector(deviation));
    }
  }
}
model {
  vector[component_count] log_weight = log_softmax(log_odds[ : , 1]);
  real alpha = 1;
  real lambda = 1;
  if (link == 4) {
    alpha = exp(log_shape[1]);
    lambda = exp(log_shape[2]);
  }

  target += effects_log_prior;
  target += sigma_prior_lpdf(sigma[1:sigma_count] ./ sigma_scale | sigma_family,
                             sigma_first_argument, sigma_last_argument)
            - sum(log(sigma_scale));
  target += student_t_lpdf(prior_scale | hyperprior_df, 0, hyperprior_scale) + scale_count * log2();
  target += -0.5 * dot_self(log_shape) / square(shape_prior_sd);
  // The Dirichlet prior, as a density of the weights' log ratios.
  target += weight_concentration * sum(log_weight);
  target += -0.5 * dot_self(to_vector(log_odds[ : , 2:1 + membership_count]))
            / square(membership_prior_sd);

  target += log_binomial_constant + dot_product(labelled_count, log_weight);
  for (block in 1:block_count) {
    int first = block_first_row[block];
    int last = block_last_row[block];
    int block_size = last - first + 1;
    int label = block_label[block];
    int group = block_group[block];
    // The terms whose coefficient is the same in all the block's rows.
    int common_count = group > 0 ? fixed_count + varying_count : fixed_count;
    int is_labelled_bernoulli = is_unweighted && is_bernoulli_logit && label > 0;
    // Each row's likelihood, summed over components: a logarithm unless is_bernoulli_logit.
    vector[is_labelled_bernoulli ? 0 : block_size] mixture;
    for (component in max(label, 1):(label > 0 ? label : component_count)) {
      int columns_before = (component - 1) * varying_count;
      vector[common_count] beta;
      vector[common_count < fixed_count + varying_count ? block_size : 0] varying_eta;
      if (fixed_count > 0) {
        beta[1:fixed_count] = population[fixed_index[component]];
      }
      if (common_count > fixed_count) {
        beta[fixed_count + 1:common_count]
          = group_coefficient[group, columns_before + 1:columns_before + varying_count]';
      } else if (only_intercept_varies) {
        varying_eta = group_coefficient[row_group[first:last], component];
      } else if (varying_count > 0) {
        varying_eta = rows_dot_product(
          design[first:last, fixed_count + 1:fixed_count + varying_count],
          group_coefficient[row_group[first:last],
                            columns_before + 1:columns_before + varying_count]
        );
      }

      if (is_labelled_bernoulli && common_count == fixed_count + varying_count
          && (block_size < 128 || common_count > 16)) {
        // One call, which copies no predictors to the stack, is faster for a short or wide block.
        target += bernoulli_logit_glm_lpmf(successes[first:last] | design[first:last], 0, beta);
        continue;
      }
      vector[block_size] eta;
      if (common_count == fixed_count + varying_count) {
        eta = design[first:last] * beta;
      } else if (common_count == 0) {
        eta = varying_eta;
      } else {
        eta = design[first:last, 1:common_count] * beta + varying_eta;
      }
      if (is_bernoulli_logit) {
        eta = outcome_sign[first:last] .* eta;  // the log odds of the observed outcome
      }
      if (is_labelled_bernoulli) {
        target += sum(log_inv_logit_vectorised(eta));
        continue;
      }
      real component_log_weight = label == 0 ? sum(log_weight[component:component]) : 0;
      vector[block_size] summand;
      if (is_bernoulli_logit) {
        // Bernoulli probabilities are far from underflow, so they are mixed without logarithms.
        // A scalar parameter times a vector has a slow gradient.
        vector[block_size] weight = rep_vector(exp(component_log_weight), block_size);
        summand = weight .* inv_logit(eta);
      } else {
        summand = component_log_weight
                  + membership_design[first:last] * log_odds[component, 2:1 + membership_count]'
                  + compute_row_log_likelihood(eta, success_count[first:last],
                                               failure_count[first:last], link, alpha, lambda);
      }
      if (component == max(label, 1)) {
        mixture = summand;
      } else if (is_bernoulli_logit) {
        mixture = mixture + summand;
      } else {
        mixture = mixture + log1p_exp(summand - mixture);
      }
    }
    if (!is_bernoulli_logit) {
      target += dot_product(frequency_weights[first:last], mixture);
    } else if (!is_labelled_bernoulli) {
      target += dot_product(frequency_weights[first:last], log(mixture));
    }
  }
  if (membership_count > 0) {
    // The normalising constant of each row's weights.
    target += -dot_product(frequency_weights,
                           log(exp(membership_design * log_odds[ : , 2:1 + membership_count]')
                               * exp(log_weight)));
  }
}
