"""Average predictions, slopes and comparisons, with standard errors by the delta method."""
