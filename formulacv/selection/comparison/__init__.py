"""`compare`, its table and its result."""
