"""What `seed=` means, and the stream that `set_seed` starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeAlias

from formulacv.resampling.stream import RRandom

Seed: TypeAlias = int | RRandom | None

_shared: RRandom | None = None


def as_stream(seed: Seed) -> RRandom:
    """A fresh stream for a number, or the caller's own. None is the shared stream, or else seed 1."""
    if seed is None:
        return _shared or RRandom(1)
    return seed if isinstance(seed, RRandom) else RRandom(seed)


def copy_of(seed: Seed) -> RRandom:
    """A stream that starts where `seed` does, and leaves the caller's own alone."""
    stream = as_stream(seed)
    return stream.copy() if stream is seed or stream is _shared else stream


def shared_stream() -> RRandom | None:
    """The stream that `set_seed` started, if it has."""
    return _shared


def share(stream: RRandom | None) -> None:
    """Make every call that has no seed of its own draw from this stream."""
    global _shared
    _shared = stream


@contextmanager
def no_shared_stream() -> Iterator[None]:
    """Inside, calls that have no seed all start from seed 1, whatever `set_seed` was given."""
    before = _shared
    share(None)
    try:
        yield
    finally:
        share(before)
