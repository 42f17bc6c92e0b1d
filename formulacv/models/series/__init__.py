"""Models that forecast one series, or a system of them, from a state: ARIMA, VAR and outside forecasters."""
