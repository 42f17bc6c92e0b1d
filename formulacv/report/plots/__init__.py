"""Plots, from plain arrays and frames."""
