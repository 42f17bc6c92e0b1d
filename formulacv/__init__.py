"""R's formulas, seeds and numbers, with in-sample criteria beside cross-validated error."""

import lazy_loader

from formulacv.errors import UnknownAttributeError, suggest

__version__ = "0.4.0"

# The public names are in __init__.pyi. Each is imported on first use, so scripts start quickly.
_imported, __dir__, _PUBLIC = lazy_loader.attach_stub(__name__, __file__)
# `import *` leaves out time(), which would hide Python's module of that name.
__all__ = [name for name in _PUBLIC if name != "time"]


def __getattr__(name: str) -> object:
    if name in _PUBLIC or name.startswith("_"):
        return _imported(name)
    raise UnknownAttributeError(f"formulacv has no {name!r}.{suggest(name, _PUBLIC)}")
