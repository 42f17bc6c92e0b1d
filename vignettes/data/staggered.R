# Simulates staggered.csv: 60 states over 12 years. Run from the project's root.
set.seed(14)
panel <- expand.grid(year = 2001:2012, state = 1:60)
panel$adopted <- c(2004, 2007, 2010, NA)[panel$state %% 4 + 1]
since <- panel$year - panel$adopted
panel$effect <- ifelse(!is.na(since) & since >= 0, 0.02 * (since + 1), 0)
trend <- 0.01 * (panel$year - 2001)
panel$log_jobs <- round(5 + rnorm(60)[panel$state] + trend + panel$effect + rnorm(720, sd = 0.01), 4)
write.csv(panel, "vignettes/data/staggered.csv", row.names = FALSE, na = "")
