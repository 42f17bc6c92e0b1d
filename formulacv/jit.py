"""How our Numba kernels are compiled. Importing this imports Numba, so do it lazily."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core import event

# Fast-math may reorder sums, so that they vectorise, but must keep NaN and infinity.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use and cache on disk (in the user's cache folder if the install is read-only)."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    # With no folder to write to, as in some containers, each process compiles for itself.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def inner(function: Callable[..., Any]) -> Any:
    """A part of a kernel that Python never calls and that allocates nothing.

    It needs no bridge from Python and no reference counts, so it compiles sooner and costs less to call.
    """
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(**options)(function)


class _Notice(event.Listener):
    """Explains the one pause that compiling causes."""

    given = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("formulacv.")
        if ours and not self.given and sys.stderr is not None and sys.stderr.isatty():
            self.given = True
            print("formulacv: compiling, once for this install (a few seconds)", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Notice())
