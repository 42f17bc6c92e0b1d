"""Mixed models (Bates, Mächler, Bolker and Walker 2015), on plain arrays."""
