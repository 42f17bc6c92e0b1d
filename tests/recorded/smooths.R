# Records mgcv's gam, for tests/models/gam/. Run it from the project's root.
library(mgcv)
auto <- read.csv("data/auto.csv")
wage <- read.csv("data/wage.csv")[1:1200, ]
hitters <- read.csv("data/hitters.csv")
sets <- list(auto = auto, wage = wage, hitters = hitters)

case <- function(formula, data = "auto", family = "gaussian", method = "REML", weights = NULL, knots = NULL) {
  rows <- sets[[data]]
  rows$.w <- if (is.null(weights)) 1 else eval(str2lang(weights), rows)
  rows[] <- lapply(rows, \(column) if (is.character(column)) factor(column) else column)
  rows$g <- if (data == "auto") factor(rows$origin)
  rows$o <- if (data == "auto") ordered(rows$origin)
  made <- eval(str2lang(if (grepl("\\(", family)) family else paste0(family, "()")))
  control <- gam.control(epsilon = 1e-10, newton = list(conv.tol = 1e-9))
  fit <- gam(as.formula(formula), made, rows, weights = .w, method = method, knots = knots, control = control)
  # The last row has every number beyond its range, where a smooth is extrapolated.
  new <- rows[c(seq(2, nrow(rows), length = 12), 2), ]
  for (name in intersect(c("weight", "horsepower", "age", "Hits"), names(rows))) new[13, name] <- 1.1 * max(rows[[name]])
  predicted <- predict(fit, new, se.fit = TRUE)
  terms <- predict(fit, new, type = "terms", se.fit = TRUE)
  s <- summary(fit)
  list(
    formula = formula, data = data, family = family, method = method, weights = weights, knots = knots,
    link = predicted$fit, se_fit = predicted$se.fit, labels = I(colnames(terms$fit)), terms = terms$fit,
    term_errors = terms$se.fit, plain = I(s$p.table[, 1]), plain_errors = I(s$p.table[, 2]), smooths = s$s.table,
    aic = AIC(fit), log_lik = c(logLik(fit)), dispersion = fit$sig2, adj_r2 = s$r.sq, explained = s$dev.expl,
    score = unname(fit$gcv.ubre)
  )
}

cases <- list(
  case("mpg ~ s(horsepower)", method = "GCV.Cp"),
  case("mpg ~ s(horsepower) + s(weight) + s(year, k = 6) + g"),
  case("mpg ~ s(weight, bs = 'cr', k = 8) + s(acceleration, bs = 'ps') + year", weights = "1 / cylinders"),
  case("mpg ~ s(weight, bs = 'ps', k = 12) + offset(year / 2)", method = "GCV.Cp"),
  case("mpg ~ s(year, bs = 'cc', k = 6) + weight"),
  case("mpg ~ s(year, bs = 'cc', k = 6) + weight", knots = list(year = c(69.5, 82.5))),
  case("mpg ~ s(weight, bs = 'cr', k = 4)", knots = list(weight = c(2000, 2500, 3000, 4500))),
  case("mpg ~ g + s(weight, by = g, k = 5)"),
  case("mpg ~ g + s(horsepower, k = 6) + s(horsepower, by = o, k = 5)"),
  case("mpg ~ s(horsepower, k = 6) + s(year, by = weight, k = 5)"),
  case("mpg ~ s(weight, k = 5, fx = TRUE) + year", method = "GCV.Cp"),
  case("mpg ~ s(weight) + s(g, bs = 're')"),
  case("mpg ~ s(weight) + s(g, bs = 're') + s(acceleration, g, bs = 're') + acceleration"),
  case("mpg ~ s(horsepower, year, k = 20)"),
  case("mpg ~ s(horsepower, year, acceleration, k = 30)"),
  case("mpg ~ te(weight, year, k = c(4, 5))"),
  case("mpg ~ te(weight, year, bs = c('tp', 'ps'))"),
  case("mpg ~ te(horsepower, year, bs = c('cr', 'cc'))", method = "GCV.Cp"),
  case("mpg ~ s(weight) + s(year, k = 5) + ti(weight, year)"),
  case("mpg ~ 0 + g + s(log(weight))"),
  case("wage ~ s(age) + s(year, k = 4) + education", "wage", method = "GCV.Cp"),
  case("I(wage > 130) ~ s(age) + jobclass", "wage", "binomial"),
  case("I(wage > 130) ~ s(age) + jobclass", "wage", "binomial", "GCV.Cp"),
  case("I(wage > 130) ~ s(age, bs = 'cr') + s(race, bs = 're')", "wage", "binomial(link = 'probit')"),
  case("cbind(Hits, AtBat - Hits) ~ s(Years, k = 6) + League", "hitters", "binomial"),
  case("HmRun ~ s(Hits) + s(Years, k = 5) + offset(log(AtBat))", "hitters", "poisson"),
  case("HmRun ~ s(Hits, k = 6)", "hitters", "poisson", "GCV.Cp"),
  case("HmRun ~ s(Hits) + Years", "hitters", "quasipoisson"),
  case("HmRun ~ s(Hits) + Years", "hitters", "quasipoisson", "GCV.Cp"),
  case("mpg ~ s(weight) + s(horsepower)", family = "Gamma(link = 'log')", weights = "cylinders / 4"),
  case("mpg ~ s(horsepower) + year", family = "Gamma(link = 'log')", method = "GCV.Cp"),
  case("mpg ~ s(horsepower) + year", family = "Gamma"),
  case("mpg ~ s(horsepower) + year", family = "gaussian(link = 'log')"),
  case("mpg ~ s(horsepower) + year", family = "inverse.gaussian(link = 'log')")
)

small <- gam(mpg ~ s(horsepower), data = auto)
large <- gam(mpg ~ s(horsepower) + s(acceleration), data = auto)
set.seed(5)
many <- data.frame(x = exp(rnorm(3000) / 2), z = runif(3000))
many$y <- sin(3 * many$x) * many$z + rnorm(3000)
jsonlite::write_json(
  list(
    cases = cases, anova = unname(as.matrix(anova(small, large, test = "F"))[2, ]),
    sandwich = sqrt(diag(vcov(update(small, . ~ . + year), sandwich = TRUE)))[1:2],
    many = fitted(gam(y ~ s(x), data = many, method = "REML"))[1:20],
    many_points = fitted(gam(y ~ s(x, z), data = many, method = "REML"))[1:20],
    summary = capture.output(summary(update(small, . ~ . + year)))
  ),
  "tests/recorded/smooths.json", auto_unbox = TRUE, digits = 8, null = "null"
)
