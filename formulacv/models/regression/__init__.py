"""What lm and glm are made of: a linear predictor, solved by least squares."""
