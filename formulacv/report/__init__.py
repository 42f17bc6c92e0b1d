"""Text, LaTeX, HTML and plots, made from plain frames."""
