"""The elastic net's coordinate descent, which makes glmnet's updates in glmnet's order."""
