# %% [markdown]
# # Forecasting
#
# Which model forecasts US unemployment best, and how far ahead is it any good? The data has one row for each
# quarter, and its index says which. Lags go by that index.
#
# ## An autoregression

# %%
import matplotlib.pyplot as plt
import pandas as pd

from formulacv import FormulaCVError, arima, compare, cv_lm, dynlm, load_data, rolling

macro = load_data("macro")
fit = dynlm("unemp ~ L(unemp, 1:2)", macro)
print(fit.tidy()[["estimate", "std_error"]].round(4))

# %% [markdown]
# R's dynlm package takes the same formula. In base R, `embed` sets a series beside its lags:
#
# ```r
# unemp <- read.csv("data/macro.csv")$unemp
# lags <- embed(unemp, 3)
# round(unname(coef(summary(lm(lags[, 1] ~ lags[, 2:3])))[, 1:2]), 4)
# #>         [,1]   [,2]
# #> [1,]  0.2487 0.0758
# #> [2,]  1.6394 0.0520
# #> [3,] -0.6800 0.0527
# ```
#
# ## How many lags?
#
# Each further lag costs a row at the start, and criteria from different rows cannot be compared. `cv_lm`
# fits every order to the rows that the longest can use. `rolling` adds a real test: train on the first 100
# quarters, forecast the next, move on by one, and fit again.

# %%
orders = {"p": range(1, 7)}
print(cv_lm("unemp ~ L(unemp, 1:p)", macro, grid=orders, folds=rolling(initial=100)))

# %% [markdown]
# ```r
# lags <- as.data.frame(embed(unemp, 7))
# f <- V1 ~ V2 + V3
# errors <- sapply(101:nrow(lags), \(t) lags$V1[t] - predict(lm(f, lags[1:(t - 1), ]), lags[t, ]))
# round(c(AIC = AIC(lm(f, lags)), BIC = BIC(lm(f, lags)), cv_mse = mean(errors^2)), 4)
# #>     AIC     BIC  cv_mse
# #> 11.4375 24.5703  0.0363
# ```
#
# AIC, BIC and the forecasts agree on two lags. The second one lets the model see whether unemployment is
# rising or falling, and it more than halves the error.
#
# Why does the confidence set keep one lag, and drop three, whose gap is far smaller? It asks how sure a
# gap is, not how large. The small gap builds up steadily. Most of the large one comes from the recession
# that ends the data, and one episode is weak evidence. Both verdicts are close ones.
#
# ## Further ahead
#
# A forecast for next year cannot use next quarter's unemployment, because nobody knows it yet. So where a
# lag falls after the training quarters, the model's own forecast takes its place. `gap` skips some quarters
# before the one that is scored, which gives the error at each distance.

# %% figure="horizons" alt="Error by quarters ahead; two lags are no better than the mean from ten on"
models = {
    "the mean": "unemp ~ 1",
    "no change": "unemp ~ 0 + offset(L(unemp))",
    "two lags": "unemp ~ L(unemp, 1:2)",
    "two lags, GDP known": "unemp ~ L(unemp, 1:2) + L(d(log(realgdp)))",
}
tables = {
    ahead: cv_lm(models, macro, folds=rolling(initial=100, gap=ahead - 1), type_measure="rmse").table
    for ahead in range(1, 13)
}
errors = pd.DataFrame({ahead: table["cv_rmse"] for ahead, table in tables.items()})
print(errors[[1, 4, 8, 12]].add_suffix(" ahead").round(2))

ax = errors.T.plot(xlabel="Quarters ahead", ylabel="RMSE, in percentage points", ylim=0, marker="o", ms=3)
ax.legend(loc="lower right", frameon=False)
plt.show()

# %% [markdown]
# The two lags at eight quarters, with R's own autoregression making the forecasts:
#
# ```r
# errors <- sapply(102:(length(unemp) - 8), function(last) {
#   fit <- ar.ols(unemp[1:last], aic = FALSE, order.max = 2, demean = FALSE, intercept = TRUE)
#   unemp[last + 8] - predict(fit, unemp[1:last], n.ahead = 8)$pred[8]
# })
# round(sqrt(mean(errors^2)), 2)
# #> [1] 1.11
# ```
#
# The two lags beat "no change" at every distance, but from ten quarters on they are no better than the mean.
#
# The last model looks better still, but nobody could have made its forecasts. Only lags of the response are
# forecast, so it was told the future growth of GDP.
#
# ## ARIMA, a VAR and a random walk
#
# A VAR forecasts the other series too, so it needs no help. An ARIMA model adds a moving average, or takes
# differences. All of them can stand in one table. Each is fitted up to 1984, forecasts a year, and moves on.

# %%
rivals = {
    "random walk": "unemp ~ 0 + offset(L(unemp))",
    "AR(2)": "unemp ~ L(unemp, 1:2)",
    "ARIMA(1,1,1)": "arima(unemp ~ 1, order = c(1, 1, 1))",
    "VAR(2)": "VAR(unemp ~ d(log(realgdp)) + tbilrate, p = 2)",
}
cv = compare(rivals, macro, folds=rolling(initial="1984Q4", horizon=4))
print(cv)

# %% [markdown]
# The ARIMA model's row in R. It starts in the fourth quarter, because the VAR's lags of growth use up three.
# R's own search stops a little short of the maximum, so it is asked to go further.
#
# ```r
# exact <- \(y, order) arima(y, order, optim.control = list(reltol = 1e-12))
# errors <- lapply(seq(104, length(unemp) - 1, by = 4), function(last) {
#   ahead <- (last + 1):min(last + 4, length(unemp))
#   unemp[ahead] - predict(exact(unemp[4:last], c(1, 1, 1)), length(ahead))$pred
# })
# round(mean(unlist(errors)^2), 3)
# #> [1] 0.255
# ```
#
# The ARIMA model's likelihood is of the changes and not the levels, so AIC picks no winner here. The
# forecasts favour the two lags, although 25 years are too few to rule out any rival. Here are the errors by
# how far ahead they reach:

# %%
print(cv.by_horizon.round(2))

# %% [markdown]
# ## A lag made by hand
#
# It is tempting to make the lag as a column. The test rows would then carry the real unemployment of the
# quarter before, and a forecast of two years would be scored as eight forecasts of one quarter. `cv_lm`
# notices the copy.

# %%
try:
    cv_lm("unemp ~ last", macro.assign(last=macro["unemp"].shift(1)), folds=rolling(horizon=8))
except FormulaCVError as error:
    print(error)

# %% [markdown]
# ## The forecast itself
#
# `forecast` starts after the last quarter that was fitted. Its intervals widen as the errors build up.

# %% figure="fan" alt="Unemployment is forecast to turn down in 2010, within a band several points wide"
ahead = arima("unemp ~ 1", macro, order=(2, 0, 0)).forecast(12)
print(ahead.head(4).round(3))

ahead.plot()
plt.show()

# %% [markdown]
# ```r
# round(sapply(predict(exact(unemp, c(2, 0, 0)), n.ahead = 4), c), 3)
# #>       pred    se
# #> [1,] 9.725 0.252
# #> [2,] 9.655 0.485
# #> [3,] 9.454 0.704
# #> [4,] 9.172 0.895
# ```
#
# ## What to conclude
#
# Choose the lags at the distance that you care about, and always set a simple rival, such as "no change",
# in the table. Before you trust a gain from another regressor, ask whether you would have known its value
# when the forecast was made.
