"""The cross-validation loop, its shortcuts, and the comparison that it gives."""
