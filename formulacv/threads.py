"""Spreads work that releases the GIL over the cores."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_limits: list[Any] = []


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on a thread a core. Results come in order, so they never depend on the number of cores."""
    items = list(items)
    if len(items) < 2:
        yield from map(function, items)
        return
    with serial_blas(), ThreadPoolExecutor(min(cores(), len(items), 8)) as pool:
        yield from pool.map(function, items)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread; also a decorator.

    Its own threads compete with ours, and on a busy machine they make a mid-sized QR twenty times slower.
    """
    # The setting belongs to the process, so the last thread out restores it.
    # The package's name appears before its library is loaded, if another thread is still importing it.
    libraries = _blas("scipy.linalg._flapack" in sys.modules)
    with _lock:
        covered = bool(_limits) and _limits[-1][0] is libraries
        _limits.append((libraries, [] if covered else [(one, one.get_num_threads()) for one in libraries]))
        for library, _ in _limits[-1][1]:
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            for library, threads in _limits.pop()[1]:
                library.set_num_threads(threads)


@cache
def _blas(scipy_loaded: bool) -> list[Any]:
    """The BLAS libraries in this process. SciPy brings its own, so they are sought again once it loads."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
