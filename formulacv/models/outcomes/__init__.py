"""Models of counts, and of censored, ordered, unordered and quantile outcomes. Each has one file."""
