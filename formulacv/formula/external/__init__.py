"""Python code that a formula runs: the user's own functions, and patsy's transforms and contrasts."""
