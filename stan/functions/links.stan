// Link codes: 1 logit, 2 probit, 3 cloglog, 4 glogit.
// Beyond 30 on the log scale each inverse link equals its asymptote, so arguments are clipped there
// and the asymptote is added: nothing underflows and no gradient is lost.
//
// SoA is the struct-of-arrays layout that stanc --O1 gives to vectors, which makes their gradients
// faster. One call without SoA support disables it for every vector upstream.

/**
 * Clip negative values to zero. fmax has no SoA support.
 *
 * @param values Any vector
 * @return max(values, 0), elementwise
 */
vector clip_at_zero(vector values) {
  return 0.5 * (values + abs(values));
}

/**
 * Compute log_inv_logit, which Stan does not vectorise, from log and inv_logit, which it does.
 * These cannot underflow while every value is within 670 of zero. That is tested by the sum of
 * fourth powers, since max has no SoA support.
 *
 * @param eta Linear predictors
 * @return log(1 / (1 + exp(-eta))), elementwise
 */
vector log_inv_logit_vectorised(vector eta) {
  vector[rows(eta)] result;
  if (dot_self(square(eta)) < 2e11) {
    vector[rows(eta)] probability = inv_logit(eta);
    result = log(probability);
  } else {
    result = log_inv_logit(eta);
  }
  return result;
}

/**
 * Compute the log probability of a success under the complementary log-log link.
 *
 * @param eta Linear predictors
 * @return log(1 - exp(-exp(eta))), elementwise
 */
vector log_inv_cloglog(vector eta) {
  vector[rows(eta)] excess = clip_at_zero(-30 - eta);
  return log1m_exp(-exp(eta + excess)) - excess;
}

/**
 * Compute the log probability of a success under the probit link.
 *
 * @param eta Linear predictors
 * @return log(Phi(eta)), elementwise
 */
vector log_inv_probit(vector eta) {
  vector[rows(eta)] excess = clip_at_zero(-30 - eta);
  return log(0.5 * erfc(-sqrt(0.5) * (eta + excess))) - excess .* (30 + 0.5 * excess)
         - log1p(excess / 30);
}

/**
 * Compute each row's binomial log-likelihood, without the binomial coefficient.
 *
 * @param eta Linear predictors
 * @param success_count Successes in each row
 * @param failure_count Failures in each row
 * @param link Link code
 * @param alpha First shape of the glogit link, p = (1 - (1 + exp(eta))^-lambda)^alpha
 * @param lambda Second shape of the glogit link
 * @return success_count * log(p) + failure_count * log(1 - p), elementwise
 */
vector compute_row_log_likelihood(vector eta, data vector success_count, data vector failure_count,
                                  data int link, real alpha, real lambda) {
  vector[rows(eta)] result;
  if (link == 1) {
    result = (success_count + failure_count) .* log_inv_logit_vectorised(eta)
             - failure_count .* eta;
  } else if (link == 2) {
    result = success_count .* log_inv_probit(eta) + failure_count .* log_inv_probit(-eta);
  } else if (link == 3) {
    result = success_count .* log_inv_cloglog(eta)
             - failure_count .* exp(eta - clip_at_zero(eta - 600));
  } else {
    vector[rows(eta)] lower_excess = clip_at_zero(-30 - eta);
    vector[rows(eta)] rate = lambda * log1p_exp(eta + lower_excess);
    vector[rows(eta)] upper_excess = clip_at_zero(rate - 30);
    vector[rows(eta)] log_probability = alpha * (log1m_exp(upper_excess - rate) - lower_excess);
    result = success_count .* log_probability
             + failure_count .* (log1m_exp(log_probability) - upper_excess);
  }
  return result;
}
