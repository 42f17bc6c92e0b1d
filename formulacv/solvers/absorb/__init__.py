"""Least squares on any number of sets of dummies, without forming them. Each module imports Numba."""
