"""Draws from distributions, made from the stream's uniforms by the published algorithms that R uses."""
