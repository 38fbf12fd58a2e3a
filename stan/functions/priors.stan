// Families of the prior of a standard deviation: 1 half-normal, 2 half-Student-t, 3 Gamma on the
// precision.

/**
 * Map parameters that are about standard normal a posteriori to ones that are so a priori, and
 * increment the log Jacobian.
 *
 * Let effect = prior_sd * standardised, where standardised ~ normal(0, 1). If the log-likelihood is
 * score * effect - information * effect^2 / 2, then standardised has a normal posterior, and raw is
 * its z-score. The effect is thus centred where the data are strong and non-centred where they are
 * weak. Any score and information give the same posterior; accurate ones give it faster.
 *
 * @param raw The sampler's parameters
 * @param prior_sd Each effect's prior standard deviation
 * @param score The gradient of each effect's approximate log-likelihood at zero
 * @param information Minus the second derivative of that log-likelihood
 * @return Each effect divided by its prior_sd
 */
matrix standardise_effects_jacobian(matrix raw, matrix prior_sd, matrix score, matrix information) {
  matrix[rows(raw), cols(raw)] posterior_sd = inv_sqrt(1 + square(prior_sd) .* information);
  jacobian += sum(log(posterior_sd));
  return posterior_sd .* (raw + posterior_sd .* prior_sd .* score);
}

/**
 * Map unconstrained values to standard deviations, and increment the log Jacobian.
 *
 * On the log scale a half-normal's tail decays too steeply for the sampler, so that family uses
 * softplus, which is linear there. The heavy-tailed families use exp.
 *
 * @param unconstrained Any real values
 * @param unit The positive factor by which each result is multiplied
 * @param family The family of the results' prior
 * @return Positive values
 */
vector constrain_positive_jacobian(vector unconstrained, data vector unit, data int family) {
  vector[rows(unconstrained)] result;
  if (family == 1) {
    jacobian += sum(log_inv_logit(unconstrained));
    result = unit .* log1p_exp(unconstrained);
  } else {
    jacobian += sum(unconstrained);
    result = unit .* exp(unconstrained);
  }
  return result;
}

/**
 * The log prior density of standard deviations.
 *
 * @param sigma Standard deviations
 * @param family The family of their prior
 * @param first_argument The half-normal's scale, the half-t's degrees of freedom, or Gamma's shape
 * @param last_argument The half-t's scale, or Gamma's rate
 * @return The sum of the log densities
 */
real sigma_prior_lpdf(vector sigma, data int family, data vector first_argument,
                      data vector last_argument) {
  real result;
  if (family == 1) {
    result = normal_lpdf(sigma | 0, first_argument);
  } else if (family == 2) {
    result = student_t_lpdf(sigma | first_argument, 0, last_argument);
  } else {
    result = gamma_lpdf(inv_square(sigma) | first_argument, last_argument) - 3 * sum(log(sigma));
  }
  return result + rows(sigma) * log2();
}
