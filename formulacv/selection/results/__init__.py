"""`compare` and its kin, and the `Comparison` that they return."""
