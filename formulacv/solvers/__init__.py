"""Least squares, the elastic net and best subsets. Arrays in, arrays out."""
