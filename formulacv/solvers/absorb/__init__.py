"""Least squares on any number of sets of dummies, without forming them. Importing a module here imports Numba."""
