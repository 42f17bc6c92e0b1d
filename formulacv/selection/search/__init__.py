"""Searches over a formula's terms or columns."""
