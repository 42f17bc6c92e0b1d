# Records marginaleffects' standard errors under each of its names for a covariance. Run from the project's root.
library(marginaleffects)
fit <- lm(unemp ~ infl, read.csv("data/macro.csv"))
names <- c("HAC", "kernHAC", "NeweyWest", "HC", "robust", "stata")
errors <- sapply(names, function(name) avg_comparisons(fit, vcov = name)$std.error, simplify = FALSE)
jsonlite::write_json(errors, "tests/recorded/margins.json", auto_unbox = TRUE, digits = NA)
