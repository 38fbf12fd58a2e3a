// The whole family: a mixture of binomial regressions with any random terms, and membership per
// row or per group. The model block is docs/models.md's equations. rows.stan and groups.stan are
// faster programs for two special cases.
functions {
  #include functions/links.stan
  #include functions/priors.stan

  /**
   * Build the Cholesky factor of a block-diagonal covariance matrix. It is an array, since a matrix
   * that is filled by element would disable the SoA layout of every vector.
   *
   * @param effect_sd Each effect's standard deviation
   * @param partial_correlation The partial correlations within the blocks, row by row
   * @param block_start For each effect, the index of the first effect of its block
   * @return The lower-triangular factor
   */
  array[,] real build_covariance_cholesky(vector effect_sd, array[] real partial_correlation,
                                          data array[] int block_start) {
    int effect_count = size(block_start);
    array[effect_count, effect_count] real result = rep_array(0.0, effect_count, effect_count);
    int pair = 0;
    for (current in 1:effect_count) {
      real residual_sd = sum(effect_sd[current:current]);
      for (earlier in block_start[current]:current - 1) {
        pair += 1;
        result[current, earlier] = partial_correlation[pair] * residual_sd;
        residual_sd *= sqrt(1 - square(partial_correlation[pair]));
      }
      result[current, current] = residual_sd;
    }
    return result;
  }

  /**
   * Compute every level's effects u = cholesky * z, where z is standard normal a priori.
   *
   * If an effect's log-likelihood is score * u - information * u^2 / 2, then raw is standard normal
   * a posteriori. Zeros give the non-centred form, and any values give the same posterior.
   *
   * @param raw The sampler's parameters, one for each effect and level
   * @param cholesky The Cholesky factor of the effects' covariance
   * @param score The gradient of each value's approximate log-likelihood at zero
   * @param information Minus the second derivative of that log-likelihood
   * @param values_before For each effect, the number of values of all earlier effects
   * @param block_start For each effect, the index of the first effect of its correlated block
   * @return Columns u, z and the posterior precision of z. A tuple would disable the SoA layout.
   */
  matrix compute_effects(vector raw, array[,] real cholesky, vector score, data vector information,
                         data array[] int values_before, data array[] int block_start) {
    matrix[rows(raw), 3] result;
    for (current in 1:size(cholesky)) {
      int first = values_before[current] + 1;
      int last = values_before[current + 1];
      vector[last - first + 1] conditional_sd
        = rep_vector(cholesky[current, current], last - first + 1);
      vector[last - first + 1] conditional_mean = zeros_vector(last - first + 1);
      for (earlier in block_start[current]:current - 1) {
        conditional_mean = conditional_mean + cholesky[current, earlier]
                           * result[values_before[earlier] + 1:values_before[earlier + 1], 2];
      }
      vector[last - first + 1] precision = 1 + square(conditional_sd) .* information[first:last];
      vector[last - first + 1] scaled_score
        = conditional_sd .* (score[first:last] - information[first:last] .* conditional_mean);
      vector[last - first + 1] standardised
        = (sqrt(precision) .* raw[first:last] + scaled_score) ./ precision;
      result[first:last, 1] = conditional_mean + conditional_sd .* standardised;
      result[first:last, 2] = standardised;
      result[first:last, 3] = precision;
    }
    return result;
  }
}
data {
  int<lower=1> row_count;                  // the rows are sorted by unit
  int<lower=1> component_count;
  int<lower=0> column_count;               // fixed terms, with the group predictors' products
  matrix[row_count, column_count] design;  // standardised
  vector[row_count] offsets;
  array[row_count] int<lower=0> successes;
  array[row_count] int<lower=1> trials;
  int<lower=1, upper=4> link;              // see functions/links.stan

  // A unit belongs to one component: it is a row, or a whole group.
  int<lower=0, upper=1> is_per_group;
  int<lower=1> unit_count;
  array[unit_count + 1] int<lower=0, upper=row_count> rows_before;  // the rows of all earlier units
  vector<lower=1>[unit_count] frequency_weights;  // how many equal units each one represents
  int<lower=0> membership_count;           // predictors of membership, without the intercept
  matrix[unit_count, 1 + membership_count] membership_design;
  // 1 for a unit's known component.
  matrix<lower=0, upper=1>[unit_count, component_count] label_indicator;

  // An effect is one column of one random term, and has a value at each level of its factor.
  int<lower=0> effect_count;
  array[effect_count + 1] int<lower=0> values_before;  // the values of all earlier effects
  // The first effect of each effect's block. The effects of a block are correlated.
  array[effect_count] int<lower=1, upper=effect_count> block_start;
  int<lower=0> pair_count;                 // correlated pairs of effects
  // The effects' design matrix, (row, value), in compressed sparse row form.
  vector[row_count * effect_count] effect_design_entry;
  array[row_count * effect_count] int<lower=1> effect_design_column;

  // Components share a parameter by having the same index. The index past the last selects zero.
  int<lower=0> coefficient_count;          // distinct coefficients
  int<lower=0> sigma_count;                // distinct sigmas
  int<lower=0> correlation_count;          // distinct partial correlations
  array[component_count, column_count] int<lower=1, upper=coefficient_count + 1> coefficient_index;
  array[component_count * effect_count] int<lower=1, upper=sigma_count + 1> sigma_index;
  array[component_count, pair_count] int<lower=1, upper=correlation_count> correlation_index;

  // Priors: normal on the coefficients, and as in functions/priors.stan on the sigmas.
  vector[coefficient_count] prior_mean;
  vector<lower=0>[coefficient_count] prior_sd;
  int<lower=1, upper=3> sigma_family;
  vector<lower=0>[sigma_count] sigma_first_argument;
  vector<lower=0>[sigma_count] sigma_last_argument;
  // Symmetric beta priors on the partial correlations, which make LKJ's on the correlations.
  vector<lower=0>[correlation_count] correlation_beta_shape;
  real<lower=0> weight_concentration;      // of the Dirichlet prior on the components' weights
  real<lower=0> membership_prior_sd;       // of the coefficients of the predictors of membership
  real<lower=0> shape_prior_sd;            // of the glogit link's log shapes
  // Learned prior scales, with half-t hyperpriors. A loading of 1 selects the scale that applies.
  int<lower=0, upper=2> scale_count;
  real<lower=0> hyperprior_df;
  vector<lower=0>[scale_count] hyperprior_scale;
  matrix<lower=0, upper=1>[coefficient_count, scale_count] coefficient_loading;
  matrix<lower=0, upper=1>[sigma_count, scale_count] sigma_loading;

  // The rest is a normal approximation to the posterior, which sets only the sampler's coordinates.
  // The coefficients' mean and Cholesky factor, in units of their learned scales.
  vector[coefficient_count] approximate_mean;
  matrix[coefficient_count, coefficient_count] approximate_cholesky;
  // The Gaussian factor of each effect's value, whose score falls by coupling * the coefficients.
  array[component_count] vector[values_before[effect_count + 1]] score;
  array[component_count] vector<lower=0>[values_before[effect_count + 1]] information;
  array[component_count] matrix[values_before[effect_count + 1], column_count] coupling;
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
  int value_count = values_before[effect_count + 1];
  array[row_count + 1] int effect_design_row_start;
  for (row_index in 0:row_count) {
    effect_design_row_start[row_index + 1] = 1 + row_index * effect_count;
  }
  vector[row_count] success_count = to_vector(successes);
  vector[row_count] failure_count = to_vector(trials) - success_count;
  int has_offsets = dot_self(offsets) > 0;
  vector[row_count] outcome_sign = success_count - failure_count;
  vector[unit_count] is_unlabelled = 1 - label_indicator * ones_vector(component_count);
  int is_bernoulli_logit = component_count == 1 && link == 1 && max(trials) == 1
                           && max(frequency_weights) == 1;
  real log_binomial_constant = 0;
  array[unit_count] int first_row;
  array[unit_count] int last_row;
  for (unit in 1:unit_count) {
    first_row[unit] = rows_before[unit] + 1;
    last_row[unit] = rows_before[unit + 1];
    for (row_index in rows_before[unit] + 1:rows_before[unit + 1]) {
      log_binomial_constant += frequency_weights[unit]
                               * lchoose(trials[row_index], successes[row_index]);
    }
  }
}
parameters {
  vector[coefficient_count] coefficient_raw;
  vector[sigma_count] sigma_raw;
  array[correlation_count] real<lower=-1, upper=1> partial_correlation;
  vector[scale_count] scale_raw;
  matrix[component_count - 1, 1 + membership_count] weight_raw;
  vector[link == 4 ? 2 : 0] log_shape;
  // A group that belongs to one component needs one set of effects.
  array[is_per_group ? 1 : component_count] vector[value_count] effect_raw;
}
transformed parameters {
  matrix[component_count, 1 + membership_count] log_odds
    = contrasts * (weight_offset + weight_multiplier * weight_raw);
  vector[scale_count] prior_scale
    = constrain_positive_jacobian(scale_offset + scale_multiplier .* scale_raw, scale_unit, 1);
  vector[coefficient_count] coefficient_scale = exp(coefficient_loading * log(prior_scale));
  vector[sigma_count] sigma_scale = exp(sigma_loading * log(prior_scale));
  vector[coefficient_count + 1] coefficient = zeros_vector(coefficient_count + 1);
  vector[sigma_count + 1] sigma = zeros_vector(sigma_count + 1);
  array[component_count, effect_count, effect_count] real effect_cholesky;
  coefficient[1:coefficient_count]
    = coefficient_scale .* (approximate_mean + approximate_cholesky * coefficient_raw);
  {
    // Non-centred in the learned scale where the data are weak, and centred where they are strong.
    vector[sigma_count] sigma_factor
      = sigma_scale .* inv_sqrt(1 + square(sigma_scale) .* sigma_information);
    jacobian += sum(log(sigma_factor)) + sum(log(coefficient_scale));
    sigma[1:sigma_count]
      = sigma_factor .* constrain_positive_jacobian(sigma_offset + sigma_multiplier .* sigma_raw,
                                                    sigma_unit, sigma_family);
  }
  for (component in 1:component_count) {
    vector[effect_count] effect_sd
      = sigma[sigma_index[(component - 1) * effect_count + 1:component * effect_count]];
    effect_cholesky[component] = build_covariance_cholesky(
      effect_sd, partial_correlation[correlation_index[component]], block_start
    );
  }
}
model {
  target += normal_lpdf(coefficient[1:coefficient_count] | prior_mean,
                        prior_sd .* coefficient_scale);
  target += sigma_prior_lpdf(sigma[1:sigma_count] ./ sigma_scale | sigma_family,
                             sigma_first_argument, sigma_last_argument)
            - sum(log(sigma_scale));
  target += dot_product(correlation_beta_shape - 1, log1m(square(to_vector(partial_correlation))));
  target += student_t_lpdf(prior_scale | hyperprior_df, 0, hyperprior_scale) + scale_count * log2();
  target += -0.5 * dot_self(log_shape) / square(shape_prior_sd);
  // The Dirichlet prior, as a density of the weights' log ratios.
  target += weight_concentration * sum(log_softmax(log_odds[ : , 1]));
  target += -0.5 * dot_self(to_vector(log_odds[ : , 2:1 + membership_count]))
            / square(membership_prior_sd);

  real alpha = link == 4 ? exp(log_shape[1]) : 1;
  real lambda = link == 4 ? exp(log_shape[2]) : 1;
  // log p(outcomes, component), without the normalising constant of the weights.
  matrix[unit_count, is_bernoulli_logit ? 0 : component_count] log_joint;
  for (component in 1:component_count) {
    vector[column_count] beta = coefficient[coefficient_index[component]];
    int effect_set = is_per_group ? 1 : component;
    vector[value_count] conditional_score = score[component] - coupling[component] * beta;
    matrix[value_count, 3] effects
      = compute_effects(effect_raw[effect_set], effect_cholesky[component], conditional_score,
                        information[component], values_before, block_start);
    vector[row_count] eta = design * beta;
    if (has_offsets) {
      eta = eta + offsets;
    }
    if (effect_count > 0) {
      eta = eta + csr_matrix_times_vector(row_count, value_count, effect_design_entry,
                                          effect_design_column, effect_design_row_start,
                                          effects[ : , 1]);
    }
    if (!is_per_group) {
      vector[value_count] precision = effects[ : , 3];
      target += -0.5 * (dot_self(effects[ : , 2]) + sum(log(precision)));
    }
    if (is_bernoulli_logit) {
      vector[row_count] outcome_log_odds = outcome_sign .* eta;
      target += sum(log_inv_logit_vectorised(outcome_log_odds));
    } else {
      vector[row_count] row_log_likelihood
        = compute_row_log_likelihood(eta, success_count, failure_count, link, alpha, lambda);
      if (is_per_group) {
        vector[row_count] running_sum = cumulative_sum(row_log_likelihood);
        vector[unit_count] unit_log_density
          = running_sum[last_row] - running_sum[first_row] + row_log_likelihood[first_row];
        for (effect_index in 1:effect_count) {
          matrix[unit_count, 3] group_effects
            = effects[values_before[effect_index] + 1:values_before[effect_index + 1]];
          unit_log_density = unit_log_density
                             - 0.5 * (square(group_effects[ : , 2]) + log(group_effects[ : , 3]));
        }
        log_joint[ : , component] = unit_log_density + membership_design * log_odds[component]';
      } else {
        log_joint[ : , component] = row_log_likelihood + membership_design * log_odds[component]';
      }
    }
  }
  if (!is_bernoulli_logit) {
    vector[unit_count] log_mixture = log_joint[ : , 1];
    for (component in 2:component_count) {
      log_mixture = log_mixture + log1p_exp(log_joint[ : , component] - log_mixture);
    }
    if (component_count > 1) {
      log_mixture = is_unlabelled .* log_mixture
                    + (label_indicator .* log_joint) * ones_vector(component_count)
                    - log(exp(membership_design * log_odds') * ones_vector(component_count));
    }
    target += dot_product(frequency_weights, log_mixture) + log_binomial_constant;
  }
}
generated quantities {
  array[is_per_group ? 0 : component_count] vector[value_count] effect;
  for (component in 1:size(effect)) {
    vector[value_count] conditional_score
      = score[component] - coupling[component] * coefficient[coefficient_index[component]];
    effect[component] = compute_effects(effect_raw[component], effect_cholesky[component],
                                        conditional_score, information[component], values_before,
                                        block_start)[ : , 1];
  }
}
