"""Weighted averages of models, and one effect across a comparison's candidates."""
