"""Maximum likelihood by Fisher scoring and by Newton's method, and the densities that they climb."""
