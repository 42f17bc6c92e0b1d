"""From terms to columns: R's coding, and a well-conditioned basis for it."""
