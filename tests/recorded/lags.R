# Records R's answers for tests/formula/test_lags.py and tests/selection/engine/test_forecasts.py. Run from the project's root.
# The lags of single series are made by R's own lag(), diff() and ts.intersect(), and fitted by lm().
suppressMessages({library(jsonlite); library(fixest); library(plm); library(zoo)})

macro <- ts(read.csv("data/macro.csv"), start = 1959, frequency = 4)
L <- function(x, k = 1) stats::lag(x, -k)
described <- function(fit) list(names = names(coef(fit)), coef = unname(coef(fit)),
                                se = unname(sqrt(diag(vcov(fit)))), nobs = nobs(fit))
joined <- function(...) as.data.frame(ts.intersect(...))
u <- macro[, "unemp"]
growth <- diff(log(macro[, "realdpi"]))

distributed <- lm(y ~ ., joined(y = diff(log(macro[, "realcons"])), a = growth, b = L(growth), c = L(growth, 2),
                                d = L(u), e = diff(macro[, "tbilrate"], 4)))
seasonal <- window(ts.intersect(y = u, a = L(u), b = L(u, 2), t = ts(seq_along(u) / 4, start = 1959, frequency = 4),
                                s = cycle(u)), start = c(1962, 2), end = c(1990, 3))
seasonal <- lm(y ~ a + b + t + factor(s), as.data.frame(seasonal))
second <- lm(y ~ ., joined(y = diff(u, differences = 2), a = stats::lag(u, -1), t = time(u)))

# A panel with holes.
grunfeld <- read.csv("data/grunfeld.csv")
grunfeld <- grunfeld[seq_len(nrow(grunfeld)) %% 13 != 0, ]
by_fixest <- feols(invest ~ l(log(value), 0:2) + f(capital) + d(value, 2) + l(invest), grunfeld, panel.id = ~ firm + year)
by_plm <- plm(invest ~ lag(value, 1:2) + lead(capital) + diff(log(value)), grunfeld, index = c("firm", "year"),
              model = "pooling")

# Autoregressions of each order on one sample, forecast by stats::ar.ols from each origin.
lags <- embed(u, 5)
forecast_error <- function(p, horizon) unlist(lapply(seq(100, nrow(lags) - 1, by = horizon), function(last) {
  test <- (last + 1):min(last + horizon, nrow(lags))
  past <- u[(5 - p):(last + 4)]
  fit <- ar.ols(past, aic = FALSE, order.max = p, demean = FALSE, intercept = TRUE)
  lags[test, 1] - predict(fit, past, n.ahead = length(test), se.fit = FALSE)
}))
fits <- lapply(1:4, function(p) lm(lags[, 1] ~ lags[, 1 + 1:p]))
orders <- list(aic = sapply(fits, AIC), bic = sapply(fits, BIC),
               one = sapply(1:4, function(p) mean(forecast_error(p, 1)^2)),
               eight = sapply(1:4, function(p) mean(forecast_error(p, 8)^2)))
future <- predict(ar.ols(u, aic = FALSE, order.max = 3, demean = FALSE, intercept = TRUE), n.ahead = 6, se.fit = FALSE)

write_json(list(distributed = described(distributed), seasonal = described(seasonal), second = described(second),
                fixest = described(by_fixest), plm = described(by_plm), orders = orders, future = as.numeric(future)),
           "tests/recorded/lags.json", digits = NA, auto_unbox = TRUE)

values <- cbind(y = as.numeric(u[1:24]), x = as.numeric(macro[1:24, "infl"]))
monthly <- ts(values, start = c(1990, 11), frequency = 12)
weekly <- ts(values, start = c(1990, 50), frequency = 52)
five_yearly <- ts(values, start = 1900, deltat = 5)
quarters <- zoo(values, as.yearqtr(1990.5 + 0:23 / 4))
month_ends <- zoo(values, seq(as.Date("1990-02-01"), by = "month", length.out = 24) - 1)
counted <- zoo(values, 1:24)
save(monthly, weekly, five_yearly, quarters, month_ends, counted, file = "tests/recorded/files/lags.RData")
