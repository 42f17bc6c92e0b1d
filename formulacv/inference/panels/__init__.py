"""Tests of panel models: which effects they need, and whether their errors are correlated."""
