# Records marginaleffects' average comparisons, for tests/inference/margins/test_avg_comparisons.py. Run it from the project's root.
library(marginaleffects)

auto <- transform(read.csv("data/auto.csv"), region = c("US", "EU", "JP")[origin], late = year > 76, four = 1 * (cylinders == 4))
fit <- glm(mpg ~ log(weight) * region + horsepower + I(horsepower^2) + late + four, Gamma("log"), auto, epsilon = 1e-14)
compared <- function(...) {
  found <- as.data.frame(avg_comparisons(fit, ..., numderiv = "fdcenter"))
  found[intersect(c("term", "contrast", "estimate", "std.error"), names(found))]
}

jsonlite::write_json(list(
  default = compared(),
  steps = compared(variables = list(horsepower = 10, region = "pairwise", weight = "sd")),
  spans = compared(variables = list(horsepower = "iqr", region = "sequential", weight = "2sd")),
  pairs = compared(variables = list(four = c(1, 0), horsepower = c(150, 100), region = c("US", "JP"), weight = "minmax")),
  ratio = compared(variables = c("horsepower", "region"), comparison = "ratio"),
  lnratio = compared(variables = "region", comparison = "lnratio", vcov = "HC0"),
  by = compared(variables = list(weight = 500), by = "region"),
  new = compared(variables = list(horsepower = "sd"), newdata = head(auto, 30))
), "tests/recorded/comparisons.json", digits = 11, dataframe = "columns")
