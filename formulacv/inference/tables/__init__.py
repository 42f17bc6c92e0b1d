"""Tables and plots of the estimates of several fits."""
