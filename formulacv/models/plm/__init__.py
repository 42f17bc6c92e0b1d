"""`plm`, the panel models of R's package of that name."""
