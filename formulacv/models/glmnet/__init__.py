"""Ridge, lasso and the elastic net, along a path of penalties."""
