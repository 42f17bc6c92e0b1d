"""The exact likelihood of a regression with ARIMA errors, its maximum, and its forecasts."""
