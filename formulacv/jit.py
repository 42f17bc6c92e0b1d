"""How our Numba kernels are compiled. Importing this imports Numba, so do it lazily."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core.caching import FunctionCache

# Fast-math may reorder sums, so that they vectorise, but must keep NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}


class _OptionalCache(FunctionCache):
    """A full disk, or files that belong to another user, cost only the time to compile again."""

    def load_overload(self, sig: object, target_context: object) -> object:
        with suppress(OSError):
            return super().load_overload(sig, target_context)
        return None

    def save_overload(self, sig: object, data: object) -> None:
        with suppress(OSError):
            super().save_overload(sig, data)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk (in the user's cache folder if the install is read-only)."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        # Compiled code overflows and divides by zero without a word.
        return np.errstate(all="ignore")(function)
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    try:
        compiled._cache = _OptionalCache(function)
    except RuntimeError:
        # With no folder to write to, as in some containers, each process compiles for itself.
        return compiled
    source = Path(function.__code__.co_filename)
    saved = Path(compiled.stats.cache_path).glob(f"{source.stem}.*.nbi")
    if (
        sys.stderr
        and sys.stderr.isatty()
        and all(index.stat().st_mtime < source.stat().st_mtime for index in saved)
    ):
        _explain_the_pause()
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """A part of a kernel that Python never calls. It is inlined, so that passing it arrays costs nothing."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(**options)(function)


@cache
def _explain_the_pause() -> None:
    print("formulacv: compiling, once for this install (a few seconds)", file=sys.stderr)
