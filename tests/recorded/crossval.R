# Records R's random draws and cross-validations for tests/resampling/test_random_stream.py and tests/selection/comparison/test_comparisons.py.
# Run from the project's root.
library(splines); library(boot)
options(warn = -1)
auto <- read.csv("data/auto.csv")

draws <- function(seed, kind) {
  set.seed(seed, sample.kind = kind)
  ends <- \(x) I(c(head(x, 3), tail(x, 3)))
  sizes <- list(c(1, 1), c(2, 2), c(256, 256), c(257, 100), c(32768, 32768), c(32769, 5), c(70000, 70000), c(2e7, 9000), c(5e9, 4))
  list(seed = seed, kind = kind, runif = runif(4, c(0, 2), c(1, 2)), rnorm = rnorm(5, 1:2, c(2, 0, 1)),
       sample = lapply(sizes, \(s) list(n = s[1], size = s[2], without = ends(sample(s[1], s[2])), with = ends(sample(s[1], s[2], TRUE)))),
       after = runif(1))
}
stream <- list(draws(1, "Rejection"), draws(-2147483647, "Rejection"), draws(86753, "Rounding"))
RNGkind(sample.kind = "Rejection")

deltas <- function(formula, family, K, seed, rows = 392) {
  d <- head(auto, rows); fit <- do.call(glm, list(as.formula(formula), family, d, control = list(epsilon = 1e-14)))
  set.seed(seed)
  list(formula = formula, family = family, K = K, seed = seed, rows = rows, delta = cv.glm(d, fit, K = K)$delta, aic = AIC(fit))
}
cv_glm <- list(
  deltas("mpg ~ poly(horsepower, 3)", "gaussian", 10, 1), deltas("mpg ~ weight", "gaussian", 10, 2, 32),
  deltas("mpg ~ ns(weight, 3) + factor(origin)", "gaussian", 5, 3), deltas("mpg ~ bs(weight, 5)", "gaussian", 40, 3, 40),
  deltas("mpg ~ 0 + poly(weight, 2) + scale(year)", "gaussian", 7, 4), deltas("mpg ~ year + offset(weight / 100)", "gaussian", 392, 1),
  deltas("I(mpg > 25) ~ poly(weight, 2) + year", "binomial", 8, 5), deltas("horsepower ~ weight", "poisson", 4, 6),
  deltas("mpg ~ weight + year", "Gamma", 4, 7))

set.seed(17); fold <- sample(rep(1:10, length = 392)); w <- auto$cylinders
formulas <- sprintf("mpg ~ poly(horsepower, %d)", 1:4)
loss <- sapply(formulas, \(f) {
  out <- numeric(392)
  for (k in 1:10) out[fold == k] <- predict(lm(as.formula(f), auto[fold != k, ], weights = cylinders), auto[fold == k, ])
  (auto$mpg - out)^2
})
mean_and_se <- \(x) { W <- tapply(w, fold, sum); m <- tapply(w * x, fold, sum) / W; a <- weighted.mean(m, W); c(a, sqrt(weighted.mean((m - a)^2, W) / 9)) }
cv <- apply(loss, 2, mean_and_se); gap <- apply(loss - loss[, which.min(cv[1, ])], 2, mean_and_se)
fits <- lapply(formulas, \(f) lm(as.formula(f), auto, weights = cylinders))
table <- list(adj_r2 = sapply(fits, \(m) summary(m)$adj.r.squared), aic = sapply(fits, AIC), bic = sapply(fits, BIC),
              cv_mse = cv[1, ], cv_se = cv[2, ], cv_gap = gap[1, ], cv_gap_se = gap[2, ])

jsonlite::write_json(list(stream = stream, cv_glm = cv_glm, foldid = fold, table = lapply(table, unname)),
                     "tests/recorded/crossval.json", auto_unbox = TRUE, digits = I(17))
