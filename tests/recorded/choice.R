# Records R's answers for tests/selection/uncertainty/test_uncertainty.py and tests/selection/candidates/test_stacks_and_components.py. Run from the project's root.
suppressMessages({library(caret); library(pls); library(glmnet)})
auto <- read.csv("data/auto.csv"); hitters <- na.omit(read.csv("data/hitters.csv", stringsAsFactors = TRUE))
grunfeld <- read.csv("data/grunfeld.csv"); recorded <- list()
held_out <- function(dat, fold, f) {
  found <- numeric(nrow(dat))
  for (j in unique(fold)) found[fold == j] <- f(dat[fold != j, ], dat[fold == j, ])
  found
}
deal <- function(n, k) sample(rep(1:k, length = n))

# Folds.
ids <- function(trained, n) sapply(split(trained, sub(".*Rep", "", names(trained))), \(round) {
  fold <- integer(n); for (j in seq_along(round)) fold[-round[[j]]] <- j; fold })
made <- function(y, k) { set.seed(3); createFolds(y, k, list = FALSE) }
set.seed(3); twice <- train(mpg ~ weight, auto, method = "lm", trControl = trainControl("repeatedcv", 5, repeats = 2))
recorded$folds <- list(
  repeated = ids(twice$control$index, nrow(auto)), mpg = made(auto$mpg, 10), few = made(auto$mpg[1:23], 7),
  ties = made(auto$cylinders, 5), zero_one = made(as.numeric(auto$mpg > 25), 4), logical = made(auto$mpg > 25, 4),
  classes = made(factor(ifelse(auto$mpg > 25, "high", "Low"), c("Low", "high")), 4),
  small_strata = made(factor(auto$cylinders), 10), each = made(auto$mpg[1:6], 6))

# Forecasts of one firm's investment, and of all the firms by year.
forecasts <- function(f, dat, h) unlist(lapply(seq(1943, 1954, h), \(year) {
  test <- dat[dat$year >= year & dat$year < year + h, ]
  test$invest - predict(lm(f, dat[dat$year < year, ]), test) }))
ibm <- subset(grunfeld, firm == "IBM")
dm <- function(h, ...) with(
  forecast::dm.test(forecasts(invest ~ value, ibm, h), forecasts(invest ~ capital, ibm, h), h = h, ...),
  unname(c(statistic, p.value)))
small <- forecasts(invest ~ value, ibm, 1); large <- forecasts(invest ~ value + capital, ibm, 1)
t <- t.test(small^2 - large^2 + (small - large)^2)$statistic
recorded$forecasts <- list(one = dm(1), two = dm(2), less = dm(1, alternative = "less"), absolute = dm(1, power = 1),
                           nested = unname(c(t, pnorm(-t))))

# Nested cross-validation, from the formulas of Bates, Hastie and Tibshirani (2024).
set.seed(2); k <- 5; n <- nrow(auto); a <- b <- inside <- outside <- squares <- c()
errors <- function(dat, fold) abs(dat$mpg - held_out(dat, fold, \(a, b) predict(lm(mpg ~ weight + year, a), b)))
for (r in 1:4) {
  fold <- deal(n, k); e <- errors(auto, fold)
  for (j in 1:k) {
    inner <- errors(auto[fold != j, ], fold[fold != j]); own <- e[fold == j]
    a <- c(a, (mean(inner) - mean(own))^2); b <- c(b, var(own) / length(own))
    inside <- c(inside, mean(inner)); outside <- c(outside, mean(own)); squares <- c(squares, mean(inner^2))
  }
}
floor <- sqrt((mean(squares) - mean(inside)^2) / n)
se <- median(c(floor, sqrt(max(mean(a - b), 0) * (k - 1) / k), floor * sqrt(k)))
centre <- mean(inside) + (2 - 2 / k) * mean(outside - inside)
recorded$interval <- exp(log(centre) + qnorm(c(0.5, 0.025, 0.975)) * se / centre)

# Components.
set.seed(1); fold <- deal(nrow(hitters), 10)
for (name in c("pcr", "plsr")) for (scale in c(TRUE, FALSE)) {
  fit <- get(name)(Salary ~ ., data = hitters, scale = scale, validation = "CV", segments = split(seq_along(fold), fold))
  recorded[[paste(name, scale)]] <- list(
    explained = unname(cumsum(explvar(fit)) / 100), cv_mse = c(MSEP(fit, "CV", intercept = FALSE)$val),
    fitted = c(predict(fit, hitters[1:5, ], ncomp = 3)), slopes = c(coef(fit, 3)) / if (scale) unname(fit$scale) else 1)
}

# Stacking, and a lambda that is fixed in advance.
formulas <- c("mpg ~ poly(weight, 2)", "mpg ~ horsepower + year", "mpg ~ acceleration"); set.seed(1); fold <- deal(n, 10)
e <- sapply(formulas, \(f) auto$mpg - held_out(auto, fold, \(a, b) predict(lm(f, a), b)))
recorded$stack <- quadprog::solve.QP(crossprod(e), rep(0, 3), cbind(1, diag(3)), c(1, 0, 0, 0), 1)$solution
x <- \(dat) as.matrix(dat[c("weight", "year", "horsepower")])
recorded$fixed_lambda <- mean((auto$mpg - held_out(auto, fold, \(a, b) predict(glmnet(x(a), a$mpg), x(b), s = 0.7)))^2)
jsonlite::write_json(recorded, "tests/recorded/choice.json", digits = NA, auto_unbox = TRUE)
