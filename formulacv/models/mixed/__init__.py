"""Mixed models, with lme4's formulas."""
