# Records R's fits and inference for tests/models/regression/test_lm.py and tests/models/regression/test_glm.py. Run from the project's root.
suppressMessages({library(splines); library(sandwich); library(lmtest)})
options(warn = -1, useFancyQuotes = FALSE, width = 200)
auto <- read.csv("data/auto.csv"); grunfeld <- read.csv("data/grunfeld.csv"); hitters <- read.csv("data/hitters.csv")
rows <- c(1, 50, 200); tight <- list(epsilon = 1e-15, maxit = 200)
plain <- \(x) unname(as.matrix(x))
printed <- \(x, start) { lines <- capture.output(print(x)); lines[which(startsWith(lines, start))[1]:length(lines)] }
influence_of <- \(m) plain(cbind(hatvalues(m), influence(m)$sigma, cooks.distance(m), rstandard(m))[rows, ])
sandwiches <- \(m, ways) c(
  sapply(c("HC0", "HC1", "HC2", "HC3"), \(type) plain(unclass(coeftest(m, vcovHC(m, type)))), simplify = FALSE),
  list(one = plain(unclass(coeftest(m, vcovCL(m, ways[1])))), two = plain(vcovCL(m, ways)),
       hac = plain(NeweyWest(m, lag = 3, prewhite = FALSE))))

linear <- function(formula, data, weights = NULL, subset = NULL) {
  d <- get(data); language <- \(text) if (!is.null(text)) str2lang(text)
  m <- do.call(lm, list(as.formula(formula), d, weights = language(weights), subset = language(subset)))
  s <- summary(m); table <- anova(m)
  list(formula = formula, data = data, weights = weights, subset = subset, names = I(names(coef(m))), coef = I(coef(m)),
       confint = plain(confint(m, level = .9)), summary = printed(s, if (is.null(weights)) "Residuals" else "Weighted"),
       glance = c(s$r.squared, s$adj.r.squared, s$sigma, s$fstatistic[1], logLik(m), AIC(m), BIC(m), nobs(m)),
       influence = influence_of(m), anova = plain(table), terms = rownames(table),
       predict = plain(predict(m, d[rownames(model.frame(m))[rows], ], interval = "prediction")))
}
lms <- list(
  linear("mpg ~ poly(horsepower, 3, raw = TRUE) * factor(origin) + year", "auto"),
  linear("mpg ~ 0 + factor(cylinders) + year + I(year^2)", "auto", weights = "1 / weight"),
  linear("mpg ~ I(year^2) + year + weight + I(2 * weight + year)", "auto"),
  linear("log(mpg) ~ ns(weight, 3) + scale(year) + offset(-log(horsepower))", "auto", subset = "cylinders > 3 & origin < 3"),
  linear("Salary ~ League:Division + log(CHits)", "hitters"),
  linear("invest ~ firm + I(firm == 'IBM') * year + value", "grunfeld"))

generalised <- function(formula, family, weights = NULL) {
  fit <- \(...) do.call(glm, list(as.formula(formula), eval(str2lang(family)), auto,
                                  weights = if (!is.null(weights)) str2lang(weights), ...))
  usual <- fit(); m <- fit(control = tight); m <- fit(control = tight, start = coef(m))
  p <- predict(m, auto[rows, ], type = "response", se.fit = TRUE)
  list(formula = formula, family = family, weights = weights, tidy = plain(coef(summary(m))), iterations = usual$iter,
       glance = c(m$null.deviance, m$df.null, AIC(m), BIC(m), deviance(m), summary(m)$dispersion),
       residuals = sapply(c("deviance", "pearson", "working", "response"), \(t) unname(resid(m, t)[rows]), simplify = FALSE),
       influence = influence_of(m), predict = cbind(p$fit, p$se.fit), confint = plain(suppressMessages(confint(m))),
       anova = plain(anova(m)), columns = names(anova(m)), smaller = plain(anova(update(m, . ~ . - year, start = NULL), m)),
       robust = sandwiches(m, auto[c("year", "cylinders")]))
}
glms <- list(
  generalised("I(mpg > 25) ~ weight + year", "binomial()"),
  generalised("factor(origin == 1) ~ poly(mpg, 2) + year", "binomial(link = 'probit')", "cylinders"),
  generalised("cbind(cylinders, 9 - cylinders) ~ weight + year", "binomial(link = 'cloglog')", "origin"),
  generalised("I(cylinders / 8) ~ mpg + year", "binomial()", "rep(8, 392)"),
  generalised("I(mpg / 50) ~ weight + year", "quasibinomial()"),
  generalised("horsepower ~ factor(origin) + year + offset(log(weight))", "poisson()", "cylinders"),
  generalised("horsepower ~ weight + year", "poisson(link = 'sqrt')"),
  generalised("cylinders ~ 0 + weight + year", "poisson()"),
  generalised("mpg ~ weight + year", "quasipoisson()"),
  generalised("mpg ~ weight + year", "Gamma()", "origin"),
  generalised("mpg ~ weight + year", "Gamma(link = 'log')"),
  generalised("mpg ~ weight + year", "gaussian(link = 'log')", "origin"),
  generalised("mpg ~ weight + year", "inverse.gaussian(link = 'log')"),
  generalised("mpg ~ weight + year", "quasi(link = 'log', variance = 'mu^2')"))

panel <- lm(invest ~ value + capital, grunfeld, weights = sqrt(capital))
small <- lm(mpg ~ weight, auto); middle <- update(small, . ~ . + year); large <- update(middle, . ~ . * factor(origin))
logit <- glm(I(mpg > 25) ~ acceleration + year, binomial, auto, control = tight)
jsonlite::write_json(list(
  lm = lms, glm = glms, robust = sandwiches(panel, grunfeld[c("firm", "year")]),
  wald = unlist(waldtest(panel, . ~ 1, vcov = vcovHC(panel, "HC1"))[2, 3:4]),
  nested = plain(anova(small, large, middle)), updated = names(coef(large)),
  logit = printed(summary(logit), "Coefficients"),
  chisq = unlist(waldtest(logit, . ~ 1, test = "Chisq")[2, 3:4])
), "tests/recorded/models.json", auto_unbox = TRUE, digits = I(12), na = "null", null = "null")
