# Records R's answers for tests/models/series/. Run from the project's root.
# R's prior is made more nearly diffuse, and its search is run further, than by default.
suppressMessages({library(jsonlite); library(forecast); library(vars)})

macro <- ts(read.csv("data/macro.csv"), start = 1959, frequency = 4)
unemp <- macro[, "unemp"]
holed <- replace(unemp, c(3, 6, 7, 51, 101, 190), NA)
spending <- log(macro[, "realcons"])
rate <- macro[, "tbilrate"]

exact <- function(y, ..., newxreg = NULL) {
  fit <- arima(y, ..., kappa = 1e9, optim.control = list(reltol = 1e-14, maxit = 5000))
  fit$call$xreg <- if (!is.null(newxreg)) rate
  ahead <- predict(fit, 3, newxreg = newxreg)
  list(coef = I(unname(coef(fit))), se = I(unname(sqrt(diag(fit$var.coef)))), sigma2 = fit$sigma2,
       log_lik = as.numeric(logLik(fit)), bic = c(BIC(fit), NA)[1], nobs = nobs(fit), residuals = tail(c(resid(fit)), 8),
       pred = c(ahead$pred), pred_se = c(ahead$se))
}
arimas <- list(
  arma = exact(unemp, c(2, 0, 1)),
  regressor = exact(unemp, c(1, 1, 1), xreg = rate, newxreg = 1:3),
  seasonal = exact(unemp, c(2, 1, 0), c(0, 0, 1)),
  twice = exact(spending, c(0, 2, 1)),
  # From its own start, R runs to a unit root here, where its likelihood leaves out the first period.
  gaps = exact(holed, c(2, 0, 0), init = c(0.9, -0.2, NA)),
  gaps_differenced = exact(holed, c(1, 0, 1), c(1, 1, 0)),
  conditional = exact(unemp, c(1, 1, 1), method = "CSS", n.cond = 4),
  held = exact(unemp, c(2, 0, 0), fixed = c(NA, -0.7, NA), method = "ML", transform.pars = FALSE),
  no_mean = exact(macro[, "realint"], c(1, 0, 1), include.mean = FALSE)
)

chosen <- function(...) {
  fit <- auto.arima(...)
  ahead <- forecast(fit, 3, level = 90)
  list(order = unname(arimaorder(fit)), names = I(names(coef(fit))), aicc = fit$aicc, upper = c(ahead$upper))
}
seasons <- ts(c(macro[1:120, "realint"]) + c(6, 0, -4, -2), frequency = 4)
searches <- list(
  default = chosen(unemp),
  drift = chosen(spending, seasonal = FALSE),
  full = chosen(rate, stepwise = FALSE, approximation = FALSE, seasonal = FALSE, ic = "bic"),
  stationary = chosen(macro[, "infl"], stationary = TRUE, seasonal = FALSE),
  seasons = chosen(seasons)
)
drifting <- Arima(spending, c(1, 1, 0), include.constant = TRUE)

three <- macro[, c("unemp", "tbilrate", "infl")]
system <- VAR(three, p = 2, type = "both", season = 4)
driven <- VAR(three[, 1:2], p = 3, exogen = cbind(infl = c(three[, 3])))
responses <- irf(system, "tbilrate", "unemp", n.ahead = 5, runs = 30, ci = 0.9, seed = 7)
tests <- causality(system, c("unemp", "infl"))
systems <- list(
  coef = unname(Bcoef(system)), names = colnames(Bcoef(system)), log_lik = as.numeric(logLik(system)), aic = AIC(system),
  se = unname(coef(system)$tbilrate[, 2]), r2 = summary(system$varresult$infl)$adj.r.squared, roots = roots(system),
  forecasts = unname(predict(system, n.ahead = 5, ci = 0.8)$fcst$infl),
  driven = unname(predict(driven, n.ahead = 2, dumvar = cbind(infl = c(1, 2)))$fcst$unemp),
  responses = cbind(responses$irf[[1]], responses$Lower[[1]], responses$Upper[[1]]),
  summed = c(irf(system, "infl", "tbilrate", ortho = FALSE, cumulative = TRUE, boot = FALSE)$irf[[1]]),
  shares = unname(fevd(system, 4)$tbilrate),
  tests = c(tests$Granger$statistic, tests$Granger$p.value, tests$Instant$statistic, tests$Instant$p.value),
  criteria = unname(VARselect(three, 5, "trend")$criteria), chosen = unname(Bcoef(VAR(three, lag.max = 6, ic = "SC")))
)

write_json(list(arimas = arimas, searches = searches, systems = systems,
                drifting = list(coef = unname(coef(drifting)), upper = c(forecast(drifting, 3)$upper[, 2])),
                printed = capture.output(print(arima(unemp, c(1, 1, 1))))[-(1:4)]),
           "tests/recorded/forecasters.json", digits = NA, auto_unbox = TRUE, na = "null")
