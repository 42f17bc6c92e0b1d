"""Saves the Python functions and objects that a fit holds, so that another process can load the fit."""

import copyreg
import io
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Pickled:
    """Holds a function or an object, and pickles it by value so that a fresh process has it."""

    item: Any

    def __reduce__(self) -> tuple[Callable[[bytes], "Pickled"], tuple[bytes]]:
        import cloudpickle

        class Pickler(cloudpickle.Pickler):
            def reducer_override(self, item: object) -> object:
                # patsy's objects refuse to be pickled, although their attributes are plain data.
                get_state = getattr(type(item), "__getstate__", None)
                if getattr(get_state, "__module__", None) == "patsy.util":
                    return copyreg.__newobj__, (type(item),), vars(item)  # type: ignore[attr-defined]
                return super().reducer_override(item)

        stored = io.BytesIO()
        Pickler(stored).dump(self.item)
        return _unpickled, (stored.getvalue(),)


def _unpickled(stored: bytes) -> Pickled:
    return Pickled(pickle.loads(stored))
