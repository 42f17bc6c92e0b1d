"""`feols` and `fepois`, which absorb fixed effects as R's fixest does."""
