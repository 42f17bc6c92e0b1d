"""The functions of a first course in statistics: distributions, draws and classical tests."""
