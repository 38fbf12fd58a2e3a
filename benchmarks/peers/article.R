# Fit once, render three formats, and print the last model's coefficients: folder formulas...
arguments <- commandArgs(TRUE)
setwd(arguments[1])
rows <- read.csv("rows.csv")
fits <- lapply(paste("y ~", arguments[-1]), function(formula) {
  lme4::glmer(as.formula(formula), data = rows, family = binomial)
})
effects <- lapply(fits, marginaleffects::avg_comparisons, re.form = NA)
best <- fits[[which.min(sapply(fits, AIC))]]
curve <- marginaleffects::avg_predictions(best, variables = names(lme4::fixef(best))[2], re.form = NA)
png("curve.png", 1200, 800, res = 200)
plot(curve[[1]], curve$estimate, ylim = range(curve$conf.low, curve$conf.high))
segments(curve[[1]], curve$conf.low, y1 = curve$conf.high)
invisible(dev.off())

modelsummary::modelsummary(fits, exponentiate = TRUE, statistic = "conf.int", output = "odds.md")
modelsummary::modelsummary(effects, statistic = "conf.int", gof_map = NA, output = "effects.md")
header <- c("---", "title: Four models", "format: {typst: default, html: default, docx: default}", "---")
body <- c(readLines("odds.md"), "", readLines("effects.md"), "", "![Predictions](curve.png)")
writeLines(c(header, "", body), "article.qmd")
stopifnot(system2("quarto", c("render", "article.qmd", "--quiet")) == 0)
cat(lme4::fixef(fits[[length(fits)]]))
