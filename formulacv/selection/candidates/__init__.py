"""Models that tune themselves, or come from scikit-learn, for `compare`."""
