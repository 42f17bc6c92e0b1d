"""The effect of a treatment when there are many controls."""
