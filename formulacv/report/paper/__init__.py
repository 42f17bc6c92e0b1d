"""A table for a paper: its model, and a renderer for each format."""
