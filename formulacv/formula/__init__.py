"""R's formula language: text, then terms, then a model frame, then a design matrix."""
