"""The candidates of a comparison, their setting, and its table."""
