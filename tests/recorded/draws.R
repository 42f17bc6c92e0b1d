# Records R's draws for tests/resampling/test_variates.py. Run from the project's root.
# Each long run is kept as its first values, a weighted sum of them all, and the uniform that follows.
library(jsonlite)
library(mvtnorm)
n <- 200000
sigma <- matrix(c(1, 0.5, 0.2, 0.5, 3, -1, 0.2, -1, 2), 3)
runs <- alist(
  bernoulli = rbinom(n, 1, 0.3), few_trials = rbinom(n, c(0, 5, 59, 1000), c(0, 0.5, 0.98, 1, 0.01)),
  coins = rbinom(n, 100, 0.5), many_trials = rbinom(n, c(60, 300, 1000, 1e6), c(0.5, 0.11, 0.8)),
  rare = rpois(n, c(0, 0.2, 3, 9.99)), twenty = rpois(n, 20), frequent = rpois(n, c(10, 10.5, 3, 150, 1e6)),
  exponential = rexp(n, c(1, 2.5)), small_shapes = rgamma(n, c(0, 0.05, 0.5, 0.99), 2),
  shapes = rgamma(n, c(1, 1.5, 3.686, 3.7, 13, 13.1, 500), scale = 3),
  chisq = rchisq(n, c(1, 2, 3, 10, 50)), noncentral_chisq = rchisq(n, c(0, 1, 4), c(0, 2, 30, 0.5)),
  t = rt(n, c(1, 3, 10, 30, Inf)), noncentral_t = rt(1000, 5, 1.5),
  f = rf(n, c(1, 4, Inf), c(3, 20, 100, Inf)), noncentral_f = rf(1000, 3, 12, 2),
  tied = sample(7, 1000, TRUE, c(1, 2, 1, 0, 2, 1, 1)), even = sample(2, 1000, TRUE, c(0.5, 0.5)),
  most_inverted = sample(200, 1000, TRUE, 10 + 1:200 %% 7), fewest_aliased = sample(201, 1000, TRUE, 10 + 1:201 %% 7),
  aliased = sample(1000, n, TRUE, 1:1000 %% 13), evenly_aliased = sample(300, 1000, TRUE, rep(0.1, 300)),
  widely_aliased = sample(40000, 1000, TRUE, 1:40000 %% 13),
  aliased_by_rounding = {set.seed(11, sample.kind = "Rounding"); sample(1000, 1000, TRUE, 1:1000 %% 13)},
  one = sample(500, 1, prob = 1:500), shuffled = sample(9, prob = c(3, 1, 1, 2, 3, 1, 2, 2, 1)),
  taken = sample(3000, 2000, prob = 1:3000 %% 11),
  normals = t(rmvnorm(50, 1:3, sigma)), by_svd = t(rmvnorm(50, sigma = sigma, method = "svd")),
  by_chol = t(rmvnorm(50, 1:3, sigma, method = "chol")), independent = t(rmvnorm(5, c(1, 2))),
  arma = arima.sim(list(ar = c(0.9, -0.4), ma = c(0.3, 0.2)), 100, sd = 2), ma = arima.sim(list(ma = -0.7), 50),
  noise = arima.sim(list(), 20), summed = arima.sim(list(order = c(1, 2, 0), ar = 0.7), 50),
  heavy = arima.sim(list(ar = 0.5), 50, rand.gen = rt, df = 5, n.start = 7),
  given = arima.sim(list(ar = 0.5, ma = 1), 4, innov = 1:5, n.start = 3, start.innov = c(2, -1, 3)))
described <- function(run) {
  set.seed(11, sample.kind = "Rejection")
  x <- as.numeric(eval(run))
  list(length = length(x), first = head(x, 5), sum = sum(sqrt(abs(x)) * (seq_along(x) %% 97)), after = runif(1))
}
write_json(lapply(runs, described), "tests/recorded/draws.json", digits = NA, auto_unbox = TRUE)
