# Records the block bootstrap of a regression, by lag. Run from the project's root.
auto <- read.csv("data/auto.csv")
found <- lapply(c("3" = 3, "6" = 6), \(lag) {
  set.seed(5)
  b <- boot::tsboot(1:nrow(auto), \(i) coef(lm(mpg ~ weight, auto[i, ])), R = 200, l = lag + 1, sim = "fixed")
  list(last = b$t[200, ], se = apply(b$t, 2, sd))
})
jsonlite::write_json(found, "tests/recorded/tsboot.json", digits = I(13))
