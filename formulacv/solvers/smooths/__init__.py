"""Penalised splines: their bases, the choice of their smoothness, and their tests."""
