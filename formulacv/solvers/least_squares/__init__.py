"""Least squares from QR triangles: solving, downdating, components and the search for best subsets."""
