"""Tests, intervals and the bootstrap: what is worked out from a fit."""
