"""R's formulas, seeds and numbers, with in-sample criteria beside cross-validated error."""

import lazy_loader

__version__ = "0.1.0"

# The public names are in __init__.pyi. Each is imported on first use, so scripts start quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
