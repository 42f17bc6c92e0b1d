# Records what R prints for fits of many kinds, with the numbers behind each printout.
# Rscript tests/recorded/printouts.R [random fits] [output file]
args <- commandArgs(TRUE)
count <- if (length(args) > 0) as.integer(args[1]) else 30
path <- if (length(args) > 1) args[2] else "tests/recorded/printouts.json"
options(useFancyQuotes = FALSE, warn = -1)

# JSON has no NaN or Inf, so numbers travel as text.
exact <- function(x) paste(sprintf("%.17g", ifelse(is.na(x), NaN, x)), collapse = " ")
shown <- function(x, width) {
  options(width = width)
  paste0(capture.output(print(x)), "\n", collapse = "")
}

record <- function(fit) {
  fit$call <- quote(fit(y ~ x))
  s <- summary(fit)
  table <- matrix(NaN, length(coef(fit)), 4)
  table[!is.na(coef(fit)), ] <- coef(s)
  # Only a list of residuals is wrapped in our summary; the coefficient table never is.
  listed <- !inherits(fit, "glm") && fit$df.residual %in% 1:5
  case <- list(
    names = I(as.character(names(coef(fit)))), table = exact(table), df_residual = fit$df.residual,
    dropped = length(fit$na.action), summary = shown(s, if (listed) 80 else 1000), print = shown(fit, 80)
  )
  if (inherits(fit, "glm")) {
    return(c(case, list(
      family = fit$family$family, df_null = fit$df.null, iterations = fit$iter,
      numbers = exact(c(s$dispersion, fit$null.deviance, fit$deviance, fit$aic))
    )))
  }
  f <- s$fstatistic
  # Five numbers are their own quartiles, which keeps the file small.
  residuals <- if (fit$df.residual > 5) quantile(s$residuals) else s$residuals
  c(case, list(
    residuals = exact(residuals), rows = I(names(residuals)), weighted = length(unique(fit$weights)) > 1,
    numbers = exact(c(s$sigma, s$r.squared, s$adj.r.squared)),
    f = if (is.null(f)) "" else exact(c(f, pf(f[1], f[2], f[3], lower.tail = FALSE)))
  ))
}

draw <- function(n) {
  scale <- function() 10^sample(c(0, 0, 0, 0, -3:5, -9, 12, -60, 55), 1)
  x <- rnorm(n)
  z <- rnorm(n)
  signal <- sample(c(0, 0.3, 1, 5), 1) * x + sample(c(0, 1, 40), 1)
  y <- signal + rnorm(n) * sample(c(1, 1, 1, 0.1, 1e-5, 0), 1)
  d <- data.frame(
    y = round(y, sample(c(0, 1, 15, 15), 1)) * scale(), x = x * scale(), z = z * scale(),
    g = rep_len(c("a", "b", "c", "d"), n), w = runif(n), yes = rbinom(n, 1, plogis(x)),
    count = rpois(n, exp(1 + x / 2)), size = rgamma(n, 5) * exp(x / 4) * scale()
  )
  if (n > 8) d$z[seq_len(sample(0:2, 1))] <- NA
  d
}

random_fit <- function() {
  d <- draw(sample(c(4:9, 12, 20, 40, 101, 1000), 1))
  right <- sample(c("x", "x + z", "g", "x * g", "0 + x", "0 + g + z", "1", "x + I(2 * x) + z"), 1)
  weights <- if (runif(1) < 0.25) d$w
  model <- function(left) as.formula(paste(left, "~", right), parent.frame())
  switch(sample(10, 1),
    glm(model("yes"), binomial, d),
    glm(model("count"), sample(c("poisson", "quasipoisson"), 1), d),
    glm(model("size"), sample(list(Gamma("log"), gaussian()), 1)[[1]], d, weights),
    lm(model("y"), d, weights = weights), lm(model("y"), d, weights = weights), lm(model("y"), d),
    lm(model("y"), d), lm(model("y"), d), lm(model("y"), d), lm(model("y"), d)
  )
}

set.seed(1)
auto <- read.csv("data/auto.csv")
small <- data.frame(y = rnorm(24), x = rnorm(24), zero = 0, g = factor(c(1:20, 1:4)), h = c("é", "日本", "a"))
tall <- data.frame(x = rnorm(100002), y = rnorm(100002) * 1e3)
fits <- list(
  lm(mpg ~ poly(horsepower, 2, raw = TRUE) * factor(origin), auto),
  lm(y ~ 0, small), lm(y ~ 0 + zero, small), lm(zero ~ x, small), lm(y ~ x, small[1:2, ]),
  lm(y ~ 1, small[1, ]), lm(y ~ g, small), lm(y ~ h, small), lm(I(2 * x) ~ x, small), lm(y ~ x, tall),
  glm(y ~ 0, gaussian, small), glm(y ~ x, gaussian, small[1:2, ]), glm(y ~ x, gaussian, tall),
  glm(I(mpg > 23) ~ weight + year, binomial, auto)
)
cases <- c(lapply(fits, record), replicate(count, try(record(random_fit()), TRUE), simplify = FALSE))
lines <- vapply(Filter(is.list, cases), jsonlite::toJSON, "", auto_unbox = TRUE)
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), path)
