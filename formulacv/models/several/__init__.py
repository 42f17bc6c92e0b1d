"""Several of fixest's models in one call: stepwise terms, several responses, and split samples."""
