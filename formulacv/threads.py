"""Spreads work that releases the GIL over the cores."""

import os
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
    """Keep BLAS to one thread: its own threads would compete with ours, and slow small products."""
    # The setting belongs to the process, so the last thread out restores it.
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy brings its own BLAS, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
