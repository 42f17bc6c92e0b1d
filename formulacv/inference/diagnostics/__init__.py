"""Specification tests: of a regression's residuals, its form and its stability, and of a time series."""
