"""Specification search and its honest checks."""
