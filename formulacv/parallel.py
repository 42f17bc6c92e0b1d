"""Work on several cores: threads for code that releases the GIL, and joblib's workers for refits."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from formulacv.errors import ArgumentError

if TYPE_CHECKING:
    from threadpoolctl import LibController

Item = TypeVar("Item")
Result = TypeVar("Result")

# Seconds before a progress bar appears.
_PATIENCE = 2.0


_lock = threading.Lock()
# For each open `serial_blas`: the BLAS libraries, and the numbers of threads to give back to them.
_limits: list[tuple[list["LibController"], list[tuple["LibController", int]]]] = []
# For each `in_threads` that this thread works for, an event that is set once its results are not wanted.
_abandoned: ContextVar[tuple[threading.Event, ...]] = ContextVar("abandoned", default=())
# Starting threads takes as long as a small job, so pools are kept. One serves one call, as calls may nest.
_idle: list[ThreadPoolExecutor] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@cache
def cores() -> int:
    """The cores that this process may use, within any container's quota."""
    from joblib import cpu_count

    return int(cpu_count())


def in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on a thread a core. Results come in order, so they never depend on the number of cores."""
    items = list(items)
    if len(items) < 2 or _main_thread_ended():
        yield from map(function, items)
        return
    events = (*_abandoned.get(), threading.Event())

    def watched(item: Item) -> Result:
        _abandoned.set(events)
        return function(item)

    try:
        pool = _idle.pop()
    except IndexError:
        pool = ThreadPoolExecutor(min(cores(), 8))
    with serial_blas():
        try:
            futures = _submitted(pool, watched, items)
            left = items[len(futures) :]
            while futures:
                yield futures.popleft().result()
            yield from map(function, left)
        except BaseException:
            events[-1].set()
            pool.shutdown(cancel_futures=True)
            raise
    _idle.append(pool)


def _main_thread_ended() -> bool:
    """Other threads may then go on, but Python starts no more workers for them."""
    return not threading.main_thread().is_alive()


def _submitted(
    pool: ThreadPoolExecutor, function: Callable[[Item], Result], items: Sequence[Item]
) -> deque[Future[Result]]:
    """A future for each item, or for those before the moment at which the main thread ends."""
    futures = deque[Future[Result]]()
    try:
        for item in items:
            futures.append(pool.submit(function, item))
    except RuntimeError as error:
        if "cannot schedule new futures" not in str(error):
            raise
    return futures


def stop_if_abandoned() -> None:
    """Long work calls this now and then, because Ctrl-C reaches only the main thread."""
    if any(event.is_set() for event in _abandoned.get()):
        raise CancelledError


def run_all(
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None, *, doing: str = ""
) -> Iterator[Result]:
    """`map`, in order, on `n_jobs` workers. `doing` labels a progress bar; without it there is none.

    `n_jobs=None` is one worker, unless `joblib.parallel_config` says otherwise.
    """
    results = (_batch(function, [item])[0] for item in items)
    if (check_jobs(n_jobs) or "joblib" in sys.modules) and len(items) > 1 and not _main_thread_ended():
        from joblib import Parallel, delayed, effective_n_jobs

        workers = effective_n_jobs(n_jobs)
        if workers > 1:
            # Each batch carries the data to its worker, so there are few.
            size = -(-len(items) // (4 * workers))
            calls = (delayed(_batch)(function, items[at : at + size]) for at in range(0, len(items), size))
            batches = Parallel(n_jobs, return_as="generator", batch_size=1)(calls)
            results = (result for batch in batches for result in batch)
    if not doing or len(items) < 2 or sys.stderr is None:
        return results
    from tqdm import tqdm

    # With None, tqdm draws only on a terminal. A notebook is not one, but shows the bar well.
    disable = False if "ipykernel" in sys.modules else None
    return iter(tqdm(results, doing, len(items), leave=False, disable=disable, unit="fit", delay=_PATIENCE))


def check_jobs(n_jobs: int | None) -> int | None:
    """Refuse an `n_jobs` that is not None or a whole number other than 0."""
    if n_jobs is not None and (isinstance(n_jobs, bool) or not hasattr(n_jobs, "__index__") or n_jobs == 0):
        raise ArgumentError(f"n_jobs must be a number of workers, or -1 for one a core; got {n_jobs!r}.")
    return n_jobs


def _batch(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    # BLAS rounds differently on several threads, and results must not depend on where they were run.
    with serial_blas():
        return [function(item) for item in items]


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread; also a decorator.

    Its own threads compete with ours, and on a busy machine they make a mid-sized QR twenty times slower.
    """
    # `scipy.linalg` is listed as soon as its import starts, but this module only once BLAS is loaded.
    libraries = _blas("scipy.linalg._flapack" in sys.modules)
    # The setting belongs to the process, so the last thread out restores it.
    with _lock:
        covered = bool(_limits) and _limits[-1][0] is libraries
        to_restore = [] if covered else [(library, library.get_num_threads()) for library in libraries]
        _limits.append((libraries, to_restore))
        for library, _ in to_restore:
            library.set_num_threads(1)
    try:
        yield
    finally:
        with _lock:
            for library, threads in _limits.pop()[1]:
                library.set_num_threads(threads)


@cache
def _blas(scipy_loaded: bool) -> list["LibController"]:
    """The BLAS libraries in this process. SciPy brings its own, so they are sought again once it loads."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)
