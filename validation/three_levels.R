# lme4's Laplace fits of the data sets of three_levels.py: Rscript three_levels.R > three_levels_lme4.csv
data(s3bbx, s3bby, package = "mlmRev")
fits <- lapply(1:100, function(replicate) {
  births <- transform(s3bbx, y = s3bby[, replicate])
  fit <- lme4::glmer(y ~ chldcov + famcov + commcov + (1 | community) + (1 | family), births, binomial)
  beta <- coef(summary(fit))
  sigma <- as.data.frame(lme4::VarCorr(fit))
  estimate <- c(beta[, 1], sigma$sdcor)
  # lme4 gives no standard error for a sigma.
  reach <- c(qnorm(0.975) * beta[, 2], NA, NA)
  data.frame(replicate, quantity = c("Intercept", rownames(beta)[-1], sigma$grp),
             round(cbind(estimate, lower = estimate - reach, upper = estimate + reach), 4))
})
write.csv(do.call(rbind, fits), row.names = FALSE, quote = FALSE, na = "")
