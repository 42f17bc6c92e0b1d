# Records step, regsubsets, boot and a simulation. Run from the project root: Rscript tests/recorded/search.R
# Optional arguments: how many random step problems, and the file to write.
suppressMessages({library(leaps); library(boot)})
options <- commandArgs(TRUE)
count <- if (length(options)) as.integer(options[1]) else 80
path <- if (length(options) > 1) options[2] else "tests/recorded/search.json"
auto <- read.csv("data/auto.csv"); hitters <- read.csv("data/hitters.csv"); grunfeld <- read.csv("data/grunfeld.csv")

# tests/selection/search/test_step.py draws the same numbers.
draw <- function(seed, n = 90) {
  set.seed(seed)
  d <- data.frame(a = rnorm(n), b = rnorm(n), c = rnorm(n), x = runif(n))
  d$f <- c("p", "q", "r")[sample(3, n, TRUE)]; d$g <- c("u", "v")[sample(2, n, TRUE)]
  d$ab <- d$a + d$b; d$w <- sample(4, n, TRUE)
  eta <- 0.4 * d$a - 0.3 * d$b + 0.3 * d$a * d$c + 0.5 * (d$f == "q") + 0.4 * d$b * (d$g == "v") + d$x^2
  d$y <- eta + rnorm(n); d$event <- as.numeric(runif(n) < plogis(eta - 0.5))
  d$count <- floor(exp(0.8 + 0.5 * d$y)); d$size <- exp(0.4 * d$y)
  d
}

step_case <- function(seed) {
  d <- draw(seed)
  pool <- sample(c("a", "b", "c", "f", "g", "ab", "poly(x, 2)", "I(a^2)"), sample(3:6, 1))
  pairs <- combn(pool, 2, \(two) paste(sample(two), collapse = sample(c("*", ":"), 1, prob = c(3, 1))))
  kind <- sample(c("lm", "binomial", "poisson", "Gamma(link = 'log')", "gaussian"), 1, prob = c(8, 2, 2, 1, 1))
  y <- switch(kind, binomial = "event", poisson = "count", lm = , gaussian = "y", "size")
  style <- sample(c("none", "formula", "dot", "both", "lower"), 1, prob = c(3, 3, 2, 3, 1))
  terms <- if (style %in% c("none", "lower")) c(pool, sample(pairs, 2)) else c("1", sample(pool, sample(0:3, 1)))
  if (style == "dot") terms <- c(terms, sample(pairs, 1))
  extras <- c("", " + offset(x)", " - 1")[sample(3, 1, prob = c(8, 2, 1))]
  case <- list(seed = seed, family = kind, k = sample(c(2, 2, 0.7, log(90)), 1), steps = sample(c(1000, 2), 1, prob = c(9, 1)),
               formula = paste0(y, " ~ ", paste(sample(terms), collapse = " + "), extras))
  upper <- sprintf("~ (%s)^%d", paste(sample(pool), collapse = " + "), if (kind == "lm") sample(2:3, 1) else 2)
  case$scope <- switch(style, formula = upper, dot = sprintf("~ .^2 + %s", pool[1]),
                       both = list(lower = paste("~", tail(terms, 1)), upper = upper), lower = list(lower = paste("~", pool[1])))
  if (runif(1) < 0.5) case$direction <- sample(c("both", "backward", if (style %in% c("formula", "both")) "forward"), 1)
  if (runif(1) < 0.3) case$weights <- "w"
  if (kind == "lm" && runif(1) < 0.1) case$scale <- 1.3
  fitting <- list(formula = as.formula(case$formula), data = d, weights = if (!is.null(case$weights)) d$w)
  call <- case[intersect(names(case), c("k", "steps", "direction", "scale"))]
  if (!is.null(case$scope)) call$scope <- if (is.list(case$scope)) lapply(case$scope, as.formula) else as.formula(case$scope)
  # A problem on which R warns, as it does of separation, is left out.
  tryCatch({
    fit <- if (kind == "lm") do.call(lm, fitting) else
      do.call(glm, c(fitting, list(family = eval(str2lang(kind)), control = list(epsilon = if (kind == "gaussian") 1e-8 else 1e-12, maxit = 200))))
    found <- do.call(step, c(list(fit, trace = 0), call))
    path <- found$anova
    c(case, list(names = I(as.character(names(coef(found)))), deviance = deviance(found), step = I(as.character(path$Step)),
                 resid_df = I(path$`Resid. Df`), aic = I(path[[6]])))
  }, warning = \(w) NULL)
}

subsets_case <- function(...) {
  fit <- regsubsets(Salary ~ ., na.omit(hitters), ...); s <- summary(fit); last <- coef(fit, length(s$rss))
  list(rss = s$rss, cp = s$cp, adj_r2 = s$adjr2, size = as.integer(rownames(s$which)), coef = as.list(last))
}

limits <- function(b, j) {
  ci <- boot.ci(b, conf = 0.9, type = c("norm", "basic", "perc", "bca"), index = j)
  list(normal = ci$normal[2:3], basic = ci$basic[4:5], percentile = ci$percent[4:5], bca = ci$bca[4:5])
}
boot_case <- function(data, statistic, R, ...) {
  set.seed(5); b <- boot(data, statistic, R, ...)
  list(last = I(b$t[R, ]), se = I(apply(b$t, 2, sd)), limits = lapply(seq_along(b$t0), limits, b = b), after = runif(1))
}
firms <- unique(grunfeld$firm)
set.seed(2); x <- seq(0, 3, length = 30)
predictions <- replicate(40, { y <- sin(2 * x) + rnorm(30, 0, 0.5); predict(lm(y ~ poly(x, 2))) })

jsonlite::write_json(list(
  step = Filter(Negate(is.null), lapply(seq_len(count), step_case)),
  subsets = list(
    exhaustive = subsets_case(nvmax = 12), forward = subsets_case(method = "forward"),
    backward = subsets_case(method = "backward"), forced = subsets_case(force.in = c(7, 3), nvmax = 6),
    weighted = subsets_case(weights = na.omit(hitters)$Years)),
  boot = list(
    lm = boot_case(auto, \(d, i) coef(lm(mpg ~ horsepower + I(horsepower^2), d[i, ])), 1000),
    weighted = boot_case(auto, \(d, i) coef(lm(mpg ~ year + offset(-weight / 150), d[i, ], weights = cylinders)), 600),
    strata = boot_case(auto, \(d, i) coef(lm(mpg ~ weight, d[i, ])), 700, strata = auto$origin),
    glm = boot_case(auto, \(d, i) coef(glm(I(mpg > 25) ~ weight, binomial, d[i, ], epsilon = 1e-13)), 500),
    # With fewer resamples than rows, BCa's acceleration comes from the jackknife.
    few_lm = boot_case(auto, \(d, i) coef(lm(mpg ~ horsepower, d[i, ], weights = year)), 391, strata = auto$origin),
    few_glm = boot_case(auto, \(d, i) coef(glm(I(mpg > 25) ~ weight, binomial, d[i, ], epsilon = 1e-13)), 200),
    few_statistic = boot_case(auto$mpg, \(x, i) sd(x[i]), 200),
    statistic = boot_case(auto, \(d, i) cor(d$mpg[i], d$weight[i]), 500),
    cluster = boot_case(firms, \(f, i) coef(lm(invest ~ value, grunfeld[unlist(lapply(f[i], \(one) which(grunfeld$firm == one))), ])), 300)),
  simulation = list(bias2 = mean((rowMeans(predictions) - sin(2 * x))^2), variance = mean((predictions - rowMeans(predictions))^2))
), path, auto_unbox = TRUE, digits = I(12))
