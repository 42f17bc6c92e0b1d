"""Choosing among models: one cross-validation loop, and everything that calls it."""
