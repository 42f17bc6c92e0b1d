"""What `feols`, `fepois`, `plm` and `ivreg` share: least squares on columns that were first transformed."""
