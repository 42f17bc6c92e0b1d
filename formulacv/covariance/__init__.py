"""Robust covariances, for any fit that hands over its scores and bread."""
