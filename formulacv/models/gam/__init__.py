"""Generalised additive models, with mgcv's smooths."""
