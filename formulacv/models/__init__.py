"""lm, glm and glmnet: fits, criteria and inference."""
