"""Models of a response that is seen only in part: censored durations, and selected outcomes."""
