# Records lmerTest's lmer, lme4's glmer and loess, for tests/models/. Run it from the project's root.
library(lmerTest)
sets <- lapply(c(auto = "auto", gapminder = "gapminder", hitters = "hitters"), \(name) read.csv(sprintf("data/%s.csv", name)))
sets$gapminder$decade <- (sets$gapminder$year - 1980) / 10
sets$auto$noise <- sets$auto$weight %% 7

case <- function(formula, data = "auto", family = NULL, REML = TRUE, weights = NULL) {
  rows <- sets[[data]]
  rows$.w <- if (is.null(weights)) 1 else eval(str2lang(weights), rows)
  tight <- list(rhoend = 1e-10)
  fit <- if (is.null(family)) {
    lmer(as.formula(formula), rows, REML = REML, weights = .w, control = lmerControl("bobyqa", optCtrl = tight))
  } else {
    control <- glmerControl("bobyqa", tolPwrss = 1e-13, optCtrl = tight)
    glmer(as.formula(formula), rows, eval(str2lang(family)), weights = .w, control = control)
  }
  table <- coef(summary(fit))
  some <- seq(2, nrow(rows), by = 41)
  variances <- as.data.frame(VarCorr(fit))
  list(
    formula = formula, data = data, family = family, REML = REML, weights = weights,
    coef = I(table[, 1]), se = I(table[, 2]), df = if (is.null(family)) I(table[, 3]), log_lik = c(logLik(fit)),
    aic = AIC(fit), fitted = fitted(fit)[some], residuals = residuals(fit)[some], singular = isSingular(fit),
    population = predict(fit, rows[some, ], re.form = NA), variances = variances$vcov,
    se_fit = if (is.null(weights) && is.null(family)) suppressWarnings(predict(fit, se.fit = TRUE)$se.fit[some]),
    ranef = lapply(ranef(fit), \(own) list(levels = rownames(own)[1:2], values = as.matrix(own)[1:2, , drop = FALSE]))
  )
}

cases <- list(
  case("mpg ~ log(weight) + (1 | year)"),
  case("mpg ~ log(weight) + factor(origin) + (1 | year)", REML = FALSE, weights = "cylinders^2"),
  case("mpg ~ log(weight) + (1 | year) + (1 | cylinders) + (1 | origin)", weights = "1 / cylinders"),
  case("mpg ~ horsepower + offset(year / 2) + (1 | origin:cylinders)"),
  case("acceleration ~ horsepower + log(weight) + (1 | noise)"),
  case("lifeExp ~ decade + (decade | country)", "gapminder"),
  case("lifeExp ~ decade + (decade || country)", "gapminder"),
  case("lifeExp ~ decade + (0 + decade | country) + (1 | year)", "gapminder", REML = FALSE),
  case("lifeExp ~ decade + (1 | continent/country)", "gapminder"),
  case("lifeExp ~ poly(decade, 2) + (decade + I(decade^2) | country) + (decade | continent)", "gapminder"),
  case("I(mpg > 25) ~ scale(weight) + (1 | year)", family = "binomial()"),
  case("I(mpg > 25) ~ scale(horsepower) + (1 | year) + (1 | origin)", family = "binomial(link = 'probit')"),
  case("cbind(Hits, AtBat - Hits) ~ League + (1 | Years)", "hitters", "binomial()"),
  case("HmRun ~ scale(Walks) + offset(log(AtBat)) + (scale(Walks) | Years)", "hitters", "poisson()")
)

local <- function(formula, weights = NULL, ...) {
  rows <- sets$auto
  rows$.w <- if (is.null(weights)) 1 else eval(str2lang(weights), rows)
  fit <- loess(as.formula(formula), rows, weights = .w, ...)
  direct <- loess(as.formula(formula), rows, weights = .w, ..., surface = "direct")
  list(
    formula = formula, options = c(list(weights = weights), list(...)), fitted = fitted(fit)[1:20], enp = fit$enp,
    sigma = fit$s, df = fit$trace.hat, beyond = predict(direct, transform(rows[1:2, ], weight = c(1500, 5300)))
  )
}

small <- lmer(mpg ~ log(weight) + (1 | year), sets$auto)
large <- lmer(mpg ~ log(weight) + horsepower + (1 | year), sets$auto)
jsonlite::write_json(
  list(
    cases = cases, anova = unlist(anova(small, large)[2, c("logLik", "Chisq", "Pr(>Chisq)")], use.names = FALSE),
    loess = list(
      local("mpg ~ weight"), local("mpg ~ weight", "cylinders", span = 0.4, degree = 1),
      local("mpg ~ weight * year"), local("mpg ~ weight + acceleration", span = 1, normalize = FALSE),
      local("mpg ~ weight", family = "symmetric")
    )
  ),
  "tests/recorded/mixed.json", auto_unbox = TRUE, digits = 8, null = "null"
)
