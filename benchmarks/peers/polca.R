# Print CPU seconds and the best log-likelihood: table.csv classes starts seed
suppressMessages(library(poLCA))
arguments <- commandArgs(TRUE)
rows <- read.csv(arguments[1]) + 1
numbers <- as.integer(arguments[-1])
items <- as.formula(sprintf("cbind(%s) ~ 1", paste(names(rows), collapse = ", ")))
set.seed(numbers[3])
invisible(poLCA(items, rows, numbers[1], verbose = FALSE))
seconds <- system.time(fit <- poLCA(items, rows, numbers[1], nrep = numbers[2], verbose = FALSE))
cat(sum(seconds[1:2]), format(fit$llik, digits = 12))
