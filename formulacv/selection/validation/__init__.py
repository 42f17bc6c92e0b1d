"""Errors on rows that were set aside once, or simulated."""
