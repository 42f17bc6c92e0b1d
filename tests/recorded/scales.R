# Records two results whose scale is easy to get wrong, for tests/verbs/test_equivalent_formulas.py. Run it from the project's root.
whole <- transform(read.csv("data/grunfeld.csv"), count = floor(invest / 20))
counts <- MASS::glm.nb(count ~ log(value), whole, control = glm.control(1e-12, 100))
cusum <- strucchange::sctest(invest ~ 0 + value + capital, data = whole, type = "OLS-CUSUM")
jsonlite::write_json(list(rstudent = unname(head(rstudent(counts), 20)), cusum = unname(c(cusum$statistic, cusum$p.value))),
                     "tests/recorded/scales.json", digits = 11)
