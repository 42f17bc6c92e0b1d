"""R's formula language, from text to terms."""
