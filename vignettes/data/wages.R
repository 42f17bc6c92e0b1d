# Writes wages.dta: some columns of the shipped Wage data (see data/README.md), coded and labelled as in Stata.
# Run from the project's root.
wage <- read.csv("data/wage.csv")
coded <- function(x) haven::labelled(as.integer(factor(x)), setNames(seq_along(unique(x)), sub("^.. ", "", levels(factor(x)))))
haven::write_dta(with(wage, data.frame(
  year, age, wage, educ = coded(education), job = coded(jobclass), insured = as.integer(health_ins == "1. Yes")
)), "vignettes/data/wages.dta")
