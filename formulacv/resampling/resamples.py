"""The resamples that R's `boot` and `tsboot` draw, a batch at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import LimitError
from formulacv.resampling.stream import RRandom

# Of any width, since draws are stored in the narrowest type that holds them.
Integers = NDArray[Any]

# Draws to handle at once, and bytes of them to keep in memory.
_BATCH = 2**21
_IN_MEMORY = 2**27
# Drawing takes several passes, which are much quicker over no more numbers than this.
_CACHED = 2**14


@dataclass(frozen=True, eq=False)
class Resamples:
    """`count` resamples of the *units*: the rows, or else the clusters, numbered by first appearance."""

    count: int
    # Each unit's stratum, from 0.
    stratum: Integers
    # Each row's unit, if there are clusters.
    cluster: Integers | None
    # The stream as it stood before the first draw.
    stream: RRandom
    # How many consecutive rows each draw brings. A block that passes the last row goes on from the first.
    block: int = 1

    @property
    def units(self) -> int:
        return len(self.stratum)

    @property
    def n(self) -> int:
        return self.units if self.cluster is None else len(self.cluster)

    def batches(self, stream: RRandom | None = None) -> Iterator[Integers]:
        """The units drawn, a row for each resample. `stream`, if given, is the one to advance.

        R draws every resample's first unit, then every resample's second, so none is whole until all are
        drawn. Past a size, they wait in a temporary file.
        """
        stream = stream or self.stream.copy()
        kind = np.min_scalar_type(self.units)
        self._check_room(self.count * self.units * kind.itemsize)
        members = _members(self.stratum)
        height = max(_BATCH // self.count, 1)
        with tempfile.SpooledTemporaryFile(_IN_MEMORY) as store:
            pieces = []
            for among in (stratum.astype(kind) for stratum in members):
                draws = -(-len(among) // self.block)
                for start in range(0, draws, height):
                    width = min(height, draws - start)
                    pieces.append((store.tell(), width))
                    drawn = np.full(width * self.count, among[0])
                    for part in (
                        np.split(drawn, range(_CACHED, len(drawn), _CACHED)) if len(among) > 1 else ()
                    ):
                        part[:] = among.take(stream.positions(len(among), len(part), True))
                    store.write(drawn.reshape(width, -1).T.tobytes())
            places = np.argsort(np.concatenate(members)) if len(members) > 1 else slice(None)
            step = max(_BATCH // self.n, 4)
            for first in range(0, self.count, step):
                count = min(step, self.count - first)
                parts = []
                for start, width in pieces:
                    store.seek(start + first * width * kind.itemsize)
                    parts.append(
                        np.frombuffer(store.read(count * width * kind.itemsize), kind).reshape(count, -1)
                    )
                drawn = np.concatenate(parts, axis=1)[:, places]
                if self.block > 1:
                    blocks = (drawn[:, :, None] + np.arange(self.block)) % self.units
                    drawn = blocks.reshape(count, -1)[:, : self.units]
                yield drawn

    def frequencies(self, drawn: Integers) -> Integers:
        """How often each resample has each unit."""
        cells = drawn + self.units * np.arange(len(drawn))[:, None]
        return np.bincount(cells.ravel(), minlength=len(drawn) * self.units).reshape(len(drawn), -1)

    def rows(self, drawn: Integers) -> Integers:
        """The rows of one resample's units."""
        if self.cluster is None:
            return drawn.astype(np.intp)
        return np.concatenate([self.members[unit] for unit in drawn.tolist()])

    @cached_property
    def members(self) -> list[Integers]:
        """Each cluster's rows."""
        assert self.cluster is not None
        return _members(self.cluster)

    def _check_room(self, size: int) -> None:
        if size <= _IN_MEMORY:
            return
        free = shutil.disk_usage(tempfile.gettempdir()).free
        if size > free / 2:
            raise LimitError(
                f"{self.count:,} resamples of {self.units:,} need {size / 2**30:,.1f} GiB of temporary disk "
                f"space, and the limit is half of the {free / 2**30:,.1f} GiB free. Lower R."
            )


def _members(codes: Integers) -> list[Integers]:
    """For each code from 0, the positions that have it."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
