"""Refuses work that cannot fit in memory, before it starts."""

from pathlib import Path

from formulacv.errors import LimitError

# There is always room for this many numbers.
ALWAYS_FITS = 2**24
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def check_fits(numbers: float, what: str, advice: str) -> None:
    """Raise unless that many float64 numbers fit in half of the memory that this process may have."""
    needed = 8 * numbers
    if numbers <= ALWAYS_FITS:
        return
    allowed = memory_limit()
    if needed > allowed / 2:
        raise LimitError(
            f"{what} is too large: it needs {needed / 2**30:,.1f} GiB of memory, and the limit is half "
            f"of the {allowed / 2**30:,.1f} GiB here. {advice}"
        )


def memory_limit() -> int:
    """The least of the machine's memory, the container's, and what is left under `ulimit -v`."""
    import psutil

    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        cap = process.rlimit(psutil.RLIMIT_AS)[0]
        if cap != psutil.RLIM_INFINITY:
            limits.append(cap - process.memory_info().vms)
    stated = _CONTAINER_LIMIT.read_text().strip() if _CONTAINER_LIMIT.exists() else ""
    if stated.isdigit():
        limits.append(int(stated))
    return int(min(limits))
