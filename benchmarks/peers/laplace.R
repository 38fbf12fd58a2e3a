# Print the CPU seconds of a second fit with its standard errors, and its coefficients:
# tool table.csv formula
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[2])
fitter <- if (arguments[1] == "glmer") lme4::glmer else glmmTMB::glmmTMB
estimates <- function(formula) {
  table <- coef(summary(fitter(as.formula(formula), data = rows, family = binomial)))
  if (is.list(table)) table$cond else table
}
invisible(estimates(paste("y ~", arguments[3])))
seconds <- system.time(table <- estimates(paste("y ~", arguments[3])))
cat(sum(seconds[1:2]), table[, "Estimate"])
