"""Runs many refits, here or on joblib's workers, with a progress bar once they take a while."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from formulacv.errors import ArgumentError
from formulacv.threads import serial_blas

Item = TypeVar("Item")
Result = TypeVar("Result")

_PATIENCE = 2.0


def run_all(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None, *, doing: str = ""
) -> Iterator[Result]:
    """`map`, in order, on `n_jobs` workers. `doing` labels the progress bar; without it there is none.

    `n_jobs=None` is one worker, unless `joblib.parallel_config` says otherwise.
    """
    workers = _count(check_jobs(n_jobs)) if len(items) > 1 else 1
    results = _here(function, items) if workers == 1 else _spread(function, items, n_jobs, workers)
    return _with_progress(results, len(items), doing) if doing and _watched() else results


def check_jobs(n_jobs: Any) -> int | None:
    if n_jobs is not None and (isinstance(n_jobs, bool) or not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise ArgumentError(f"n_jobs must be a number of workers, or -1 for one a core; got {n_jobs!r}.")
    return n_jobs


def _count(n_jobs: int | None) -> int:
    if n_jobs == 1 or (n_jobs is None and "joblib" not in sys.modules):
        return 1
    from joblib import effective_n_jobs

    return int(effective_n_jobs(n_jobs))


def _here(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    # BLAS rounds differently on several threads, and results must not depend on where they were run.
    for item in items:
        with serial_blas():
            result = function(item)
        yield result


def _batch(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    return list(_here(function, items))


def _spread(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None, workers: int
) -> Iterator[Result]:
    from joblib import Parallel, delayed

    # Each batch carries the data to its worker, so there are few.
    size = -(-len(items) // (4 * workers))
    calls = (delayed(partial(_batch, function))(items[at : at + size]) for at in range(0, len(items), size))
    for batch in Parallel(n_jobs, return_as="generator", batch_size=1)(calls):
        yield from batch


def _watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


def _with_progress(results: Iterator[Result], total: int, doing: str) -> Iterator[Result]:
    started = time.monotonic()
    for done, result in enumerate(results, 1):
        yield result
        if time.monotonic() - started > _PATIENCE and done < total:
            from tqdm import tqdm

            yield from tqdm(results, doing, total, initial=done, leave=False, unit="fit")
