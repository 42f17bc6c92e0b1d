# Records R's model matrices for tests/formula/test_model_matrices.py. Run from the project's root.
# A matrix is stored as its column names and its product with a fixed random vector.
library(splines)
options(warn = -1)
set.seed(2718)
n <- 48
dat <- data.frame(
  y = round(rnorm(n), 3), x = round(runif(n, 1, 9), 2), z = round(rnorm(n), 2), k = sample(0:6, n, TRUE),
  a = sample(c("p", "q"), n, TRUE), b = sample(c("no", "Yes", "maybe"), n, TRUE), l = runif(n) > 0.5,
  o = sample(1:3, n, TRUE), m = replace(round(rnorm(n), 2), c(3, 17), NA), t = c(rep(0, 26), 1:22),
  `gdp per head` = round(rexp(n), 2), prêt.2 = round(rnorm(n), 2), lambda = round(rnorm(n), 2), check.names = FALSE)
new <- transform(dat[c(1, 2, 4, 5), ], x = c(-3, 0.5, 5, 14), z = c(-4, 0, 1, 5))
names(new) <- names(dat)
probe <- round(runif(n, 1, 2), 3)
framed <- \(d) { d$o <- ordered(d$o, 1:3, c("low", "mid", "high")); d }

random_side <- function(depth) {
  if (depth == 0 || runif(1) < 0.15) return(sample(c("a", "b", "l", "o", "x", "z", "poly(x, 2)"), 1))
  sign <- sample(c("+", ":", "*", "/", "%in%", "-", "^"), 1, prob = c(4, 5, 2, 1, 1, 0.6, 0.6))
  if (sign == "^") return(sprintf("(%s + %s)^%d", random_side(depth - 1), random_side(depth - 1), sample(2:3, 1)))
  sprintf(if (runif(1) < 0.5) "(%s %s %s)" else "%s %s %s", random_side(depth - 1), sign, random_side(depth - 1))
}
recorded <- function(formula, predicted = FALSE) {
  frame <- model.frame(as.formula(formula), framed(dat))
  x <- model.matrix(terms(frame), frame)
  out <- list(formula = formula, names = I(as.character(colnames(x))), sums = I(drop(probe[as.integer(rownames(x))] %*% x)))
  if (predicted) out$new <- unname(predict(lm(as.formula(formula), framed(dat)), framed(new)))
  out
}
random <- list()
while (length(random) < 300) {
  one <- recorded(paste0("y ~ ", random_side(3), sample(c("", " - 1", " + 0"), 1, prob = c(4, 1, 1))))
  if (length(one$names) %in% 3:24) random[[length(random) + 1]] <- one
}

written <- c(
  "`gdp per head` + prêt.2 + lambda", ". - m - t - b", "(. - m - t - `gdp per head` - prêt.2 - lambda - k - o - b)^2",
  "I(k^2) + I(-k^2) + I(2^-k) + I(k^2^-1)", "I(k %% 3) + I(-k %/% 2) + I(x / 2 * z - 1e5)", "I(-1:46 * .5)",
  "I(m > 0 & x > 5)", "I(m > 0 | x > 5)", "I(!l) + I(!k == 2)", "I(m %in% c(0, NA))", "is.na(m)", "xor(l, k > 2)",
  "I(b == 'Yes') + I(b %in% c('no', 'other')) + I(o >= 'mid')", "I(b < 'o')", "(x > 4):z", "I(l + l)",
  "ifelse(m > 0, x, -z)", "ifelse(x > 5, 'big', ifelse(x > 3, 'Mid', 'small'))", "ifelse(l, k > 2, FALSE)",
  "pmin(x, 5, k) + pmax(m, 0, na.rm = TRUE)", "as.numeric(o) + as.numeric(factor(b)) + as.integer(x) + as.numeric(l)",
  "log(x, 2) + log(x + 1, base = 3) + log10(k + 1) + exp(z) + sqrt(x) + abs(z) + atan(z) + asinh(k)",
  "round(x) + round(z, 1) + floor(z) + ceiling(x) + sign(z) + trunc(z * 2)", "pnorm(z) + plogis(z) + lgamma(x)",
  "sin(2 * pi * t / 12) + I(x - mean(x)) + I(z / sd(z)) + I(m - median(m, na.rm = TRUE))",
  "I((x - min(x)) / (max(x) - min(x))) + I(x > quantile(x, .3)) + I(z - quantile(z, .7, type = 6))",
  "I(x > quantile(x)[4]) + I(z / var(z)) + I(k / sum(k))",
  "scale(m) + scale(x, FALSE) + scale(z, scale = FALSE) + scale(k, 2, 3) + I(scale(x)^2)",
  "factor(k)", "factor(k / 3)", "factor(k * 1e5)", "factor(l)", "as.factor(b)", "as.character(k + 8)", "factor(o)",
  "factor(k, levels = 3:1)", "factor(k, 0:6, c('a', 'a', 'b', 'b', 'c', 'c', 'c'))", "factor(b, labels = 'L')",
  "factor(b, exclude = 'no')", "ordered(k)", "factor(b, lev = c('Yes', 'no', 'maybe'), ordered = T)",
  "factor(o, ordered = FALSE)", "relevel(factor(b), 'no')", "relevel(factor(k), ref = 3)",
  "interaction(a, b)", "interaction(a, k > 2, sep = '_', lex.order = TRUE)",
  "C(factor(b), sum) * x", "C(factor(k), contr.helmert)", "C(factor(k), poly, 2)", "C(o, treatment)",
  "C(factor(b), SAS)", "C(factor(b), base = 3)", "C(factor(b), contr.treatment(3, base = 2))", "C(o, 'contr.sum')",
  "cut(x, 4)", "cut(z, c(-Inf, 0, Inf))", "cut(x * 1000, 3, dig.lab = 5)", "cut(x, c(0, 3, 5, Inf), right = FALSE, include.lowest = TRUE)",
  "cut(x, seq(0, 10, 2.5), ordered_result = TRUE)", "cut(x, quantile(x))", "cut(z, 3, labels = FALSE)",
  "cut(k, quantile(k, 0:2 / 2), include.lowest = TRUE, labels = c('lo', 'hi'))", "cut(x / 1000 + 1, 5)",
  "cut(x, breaks = seq(min(x), max(x), length = 4), include.lowest = TRUE)",
  "cbind(x, q = z, x^2)", "cbind(x^2, z^3)", "poly(x, 3)[, 2:3]", "rep(1:4, each = 12)", "ns(t, 4)", "bs(t, 6)", "ns(m, 2)",
  "ave(x, b) + ave(m, a, l)", "seq_along(x) + I((1:length(x))^2) + log(seq_len(48))", "factor(o, rev(levels(o)))",
  "I(o:factor(a)) + scale(x)[, 1] + as.vector(scale(z)) + I(k - weighted.mean(k, x))", "factor(k, 0:8)",
  "complete.cases(m, x) + is.finite(log(k))", "unclass(o) + I(x / IQR(x)) + rowMeans(cbind(x, z)) + rowSums(cbind(k, m))")
extrapolated <- c(
  "poly(x, 5)", "poly(x, degree = 1)", "poly(x, 3, raw = T) * a", "poly(x, z, degree = 3)", "poly(cbind(x, z), 2)",
  "polym(x, z, k, degree = 2, raw = TRUE)", "poly(z, deg = 2):b", "scale(x) * scale(z)",
  "ns(x, 1)", "ns(x, 4)", "0 + ns(x, df = 4, intercept = TRUE)", "ns(x, knots = c(3, 6))", "splines::ns(z, 3)",
  "ns(x, 3, Boundary.knots = c(2, 8))", "ns(x, knots = c(5, 3), B = c(2, 7))", "ns(x, 2):ns(z, 2)",
  "bs(x)", "bs(x, 6)", "bs(x, df = 4, degree = 1)", "bs(z, degree = 2, knots = 0)", "0 + bs(x, 5, intercept = TRUE)",
  "bs(x, 5, Boundary.knots = c(2, 8))", "bs(x, knots = quantile(x, c(.3, .6)))", "x + offset(z) + offset(log(k + 1))")

jsonlite::write_json(
  list(data = dat, new = new, probe = probe, random = random,
       written = lapply(paste("y ~", written), recorded), extrapolated = lapply(paste("y ~", extrapolated), recorded, TRUE)),
  "tests/recorded/formulas.json", dataframe = "columns", auto_unbox = TRUE, digits = I(11), na = "null")
