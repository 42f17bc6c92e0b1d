"""R's default random stream: the Mersenne Twister, with inversion for normals."""

import copy
from collections.abc import Callable, Mapping
from functools import cache
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from formulacv.errors import ArgumentError, check_choice, check_count

# Above this many draws the shuffle is worth loading Numba for.
_COMPILE_ABOVE = 30_000
# R draws from a larger population by discarding repeats, without building the pool.
_POOL_LIMIT = 10**7


class RRandom:
    """R's random stream. The same calls in the same order give the numbers that R gives.

    Pass one as ``seed=`` and it advances, as R's global stream does between calls.
    ``sample_kind="Rounding"`` reproduces ``sample`` from before R 3.6.

    R: ``set.seed(1); runif(2); sample(5)``

    >>> rng = RRandom(1)
    >>> rng.runif(2)
    array([0.26550866, 0.3721239 ])
    >>> rng.sample(5)
    array([1, 2, 5, 3, 4])
    """

    def __init__(self, seed: float = 1, *, sample_kind: str = "Rejection") -> None:
        if isinstance(seed, bool) or not isinstance(seed, Real) or not abs(float(seed)) < 2**31:
            raise ArgumentError(
                f"seed must be a whole number between -{2**31 - 1} and {2**31 - 1}, or an RRandom; "
                f"got {seed!r}."
            )
        self.seed: int = int(float(seed))
        self.sample_kind: str = check_choice("sample_kind", sample_kind, ["Rejection", "Rounding"])
        multipliers, increments = _scrambler()
        key = multipliers * np.uint32(self.seed % 2**32) + increments
        self._twister: np.random.MT19937 = _twister(
            {"bit_generator": "MT19937", "state": {"key": key.tolist(), "pos": 624}}
        )
        self._unread: NDArray[np.int64] = np.empty(0, np.int64)

    def __repr__(self) -> str:
        return f"RRandom({self.seed})"

    def copy(self) -> "RRandom":
        """A stream at the same place, which advances on its own."""
        twin = copy.copy(self)
        twin._twister = _twister(self._twister.state)
        return twin

    def runif(self, n: int, min: ArrayLike = 0.0, max: ArrayLike = 1.0) -> NDArray[np.float64]:
        """`n` uniform draws. R: ``runif(n, min, max)``."""
        low, high = _recycled(n, min=min, max=max)
        if (high < low).any():
            raise ArgumentError("runif needs max to be at least min.")
        moving = high > low
        low[moving] += (high - low)[moving] * self._uniforms(int(moving.sum()))
        return low

    def rnorm(self, n: int, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> NDArray[np.float64]:
        """`n` normal draws. R: ``rnorm(n, mean, sd)``."""
        centre, spread = _recycled(n, mean=mean, sd=sd)
        if (spread < 0).any():
            raise ArgumentError("rnorm needs sd to be 0 or more.")
        moving = spread > 0
        levels = self._fine_uniforms(int(moving.sum()), 2**27)
        # The standard library's quantile function agrees with R's to the last bit; SciPy's does not.
        centre[moving] += spread[moving] * np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), float)
        return centre

    def sample(self, x: Any, size: Any = None, replace: bool = False) -> NDArray[Any]:
        """Draw from the items of `x`, or from 1 to `x` if it is a number. R: ``sample(x, size, replace)``."""
        # As in R, sample(n, 0.8 * n) rounds the size down.
        size = int(size) if isinstance(size, float) and 0 <= size < np.inf else size
        if np.ndim(x) == 0:
            return self.positions(check_count("x", x), size, replace) + 1
        return np.asarray(x)[self.positions(len(x), size, replace)]

    def positions(self, n: int, size: int | None = None, replace: bool = False) -> NDArray[np.int64]:
        """As `sample(n, size, replace)`, but counting from 0."""
        size = n if size is None else check_count("size", size, 0)
        if size > n and not (replace and n):
            raise ArgumentError(f"cannot draw {size} from {n} items; draw fewer, or pass replace=True.")
        if replace or size == 0:
            return self._indices(n, size)
        if n > _POOL_LIMIT and size <= n / 2:
            drawn: dict[int, None] = {}
            while len(drawn) < size:
                drawn.update(dict.fromkeys(self._indices(n, size - len(drawn)).tolist()))
            return np.array(list(drawn))
        return self._from_pool(n, size)

    def _peek(self, count: int) -> NDArray[np.int64]:
        """The next 32-bit words, left unread: rejection learns only afterwards how many it used."""
        if count > len(self._unread):
            fresh = self._twister.random_raw(count - len(self._unread)).view(np.int64)
            self._unread = np.concatenate([self._unread, fresh]) if len(self._unread) else fresh
        return self._unread[:count]

    def _skip(self, count: int) -> None:
        self._unread = self._unread[count:].copy()

    def _uniforms(self, count: int) -> NDArray[np.float64]:
        values = np.maximum(self._peek(count) / 2**32, 0.5 / (2**32 - 1))
        self._skip(count)
        return values

    def _fine_uniforms(self, count: int, cells: int) -> NDArray[np.float64]:
        """Uniforms finer than 32 bits: one draw picks among `cells`, and the next a place within that."""
        pairs = self._uniforms(2 * count)
        return (np.floor(cells * pairs[::2]) + pairs[1::2]) / cells

    def _indices(self, n: int, count: int) -> NDArray[np.int64]:
        """Independent draws from 0 to n - 1."""
        if self.sample_kind == "Rounding":
            uniforms = self._fine_uniforms(count, 2**25) if n >= 2**31 else self._uniforms(count)
            return (n * uniforms).astype(np.int64)
        bits = (n - 1).bit_length()
        width = bits // 16 + 1
        if n == 2**bits and width == 1:
            # No draw can be rejected.
            values = self._peek(count) >> 16
            self._skip(count)
            return np.bitwise_and(values, n - 1, out=values)
        found = [np.empty(0, np.int64)]
        while count:
            tries = min(int(count * 2**bits / n) + 16, 2**20)
            halves = (self._peek(tries * width) >> 16).reshape(tries, width)
            values = halves[:, 0]
            for column in range(1, width):
                values = values << 16 | halves[:, column]
            values &= 2**bits - 1
            hits = np.flatnonzero(values < n)[:count]
            found.append(values[hits])
            count -= len(hits)
            self._skip(width * (tries if count else hits[-1] + 1))
        return np.concatenate(found)

    def _from_pool(self, n: int, size: int) -> NDArray[np.int64]:
        """Draws without replacement, each taken out of a pool of the `n` items."""
        compiled = size > _COMPILE_ABOVE
        shuffle = _compiled_shuffle() if compiled else _shuffle
        pool: Any = np.arange(n) if compiled else list(range(n))
        live = n
        while live > n - size:
            words = self._peek(min(2 * (live - n + size) + 16, 2**19))
            live, used = shuffle(
                pool, live, n - size, words if compiled else words.tolist(), self.sample_kind == "Rounding"
            )
            self._skip(used)
        return np.asarray(pool[n - size :])[::-1]


def as_stream(seed: "int | RRandom") -> RRandom:
    """What `seed=` means: a fresh stream for a number, or the caller's own stream."""
    return seed if isinstance(seed, RRandom) else RRandom(seed)


def copy_of(seed: "int | RRandom") -> RRandom:
    """A stream that starts where `seed` does, and leaves the caller's own alone."""
    return seed.copy() if isinstance(seed, RRandom) else RRandom(seed)


def _twister(state: Mapping[str, object]) -> np.random.MT19937:
    twister = np.random.MT19937(0)
    twister.state = state  # type: ignore[assignment]
    return twister


def _shuffle(pool: Any, live: int, stop: int, words: Any, rounding: bool) -> tuple[int, int]:
    """Move drawn items to the end of the pool until `stop` are live or the words run out."""
    used = 0
    last = len(words) - 1
    mask = 1
    while mask < live:
        mask = 2 * mask + 1
    while live > stop and used < last:
        while mask > 0 and mask >> 1 >= live - 1:
            mask >>= 1
        if rounding:
            at = int(live * (words[used] / 4294967296.0))
        elif mask < 65535:
            at = words[used] >> 16 & mask
        else:
            at = (words[used] >> 16 << 16 | words[used + 1] >> 16) & mask
            used += 1
        used += 1
        if at < live:
            live -= 1
            drawn = pool[at]
            pool[at] = pool[live]
            pool[live] = drawn
    return live, used


@cache
def _compiled_shuffle() -> Callable[..., tuple[int, int]]:
    from formulacv.jit import kernel

    return kernel(_shuffle)


@cache
def _scrambler() -> tuple[NDArray[np.uint32], NDArray[np.uint32]]:
    """R fills the state with steps 52 to 675 of v -> 69069 v + 1; each step is linear in the seed."""
    powers = np.cumprod(np.full(675, 69069), dtype=np.uint32)
    return powers[51:], (np.cumsum(powers, dtype=np.uint32) + np.uint32(1))[50:-1]


def _recycled(n: int, **parameters: ArrayLike) -> list[NDArray[np.float64]]:
    """Each parameter repeated to length `n`, as R recycles a short vector."""
    n = check_count("n", n, 0)
    arrays = []
    for name, given in parameters.items():
        values = np.ravel(given)
        if values.dtype.kind not in "biuf" or not len(values) or not np.isfinite(values).all():
            raise ArgumentError(f"{name} must hold finite numbers, with none missing.")
        arrays.append(
            np.full(n, values[0], float) if len(values) == 1 else np.resize(values, n).astype(float)
        )
    return arrays
