"""Numerical code on plain arrays, which knows nothing of formulas or data frames."""
