"""R's default random stream: the Mersenne Twister, with inversion for normals."""

import copy
from collections.abc import Callable, Mapping
from functools import cache, partial
from numbers import Real
from statistics import NormalDist
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from formulacv.errors import ArgumentError, check_choice, check_count, checked, quoted
from formulacv.resampling.variates.dependent import ArimaProcess, covariance_root, leading
from formulacv.resampling.variates.parameters import (
    MAX_COUNT,
    Floats,
    finite_numbers,
    mean_count,
    positive,
    recycled,
)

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
                f"got {quoted(seed)}."
            )
        self.seed: int = int(float(seed))
        self.sample_kind: str = check_choice("sample_kind", sample_kind, ["Rejection", "Rounding"])
        multipliers, increments = _scrambler()
        key = multipliers * np.uint32(self.seed % 2**32) + increments
        self._twister: np.random.MT19937 = _twister(key, len(key))
        self._unread: NDArray[np.int64] = np.empty(0, np.int64)

    def __repr__(self) -> str:
        return f"RRandom({self.seed})"

    def copy(self) -> "RRandom":
        """A stream at the same place, which advances on its own."""
        twin = copy.copy(self)
        state = self._twister.state["state"]
        twin._twister = _twister(state["key"], state["pos"])
        return twin

    def runif(self, n: int, min: ArrayLike = 0.0, max: ArrayLike = 1.0) -> Floats:
        """`n` uniform draws. R: ``runif(n, min, max)``."""
        low, high = recycled(n, min=min, max=max)
        if (high < low).any():
            raise ArgumentError("runif needs max to be at least min.")
        moving = high > low
        low[moving] += (high - low)[moving] * self._uniforms(int(moving.sum()))
        return low

    def rnorm(self, n: int, mean: ArrayLike = 0.0, sd: ArrayLike = 1.0) -> Floats:
        """`n` normal draws. R: ``rnorm(n, mean, sd)``."""
        centre, spread = recycled(n, mean=mean, sd=sd)
        if (spread < 0).any():
            raise ArgumentError("rnorm needs sd to be 0 or more.")
        moving = spread > 0
        levels = self._fine_uniforms(int(moving.sum()), 2**27)
        # The standard library's quantile function agrees with R's to the last bit; SciPy's does not.
        centre[moving] += spread[moving] * np.fromiter(map(NormalDist().inv_cdf, levels.tolist()), float)
        return centre

    def rbinom(self, n: int, size: ArrayLike, prob: ArrayLike) -> NDArray[np.int64]:
        """`n` counts of the successes in `size` trials. R: ``rbinom(n, size, prob)``."""
        from formulacv.resampling.variates.counts import binomials

        trials, chances = recycled(n, size=size, prob=prob)
        if ((trials < 0) | (trials > MAX_COUNT) | (trials != np.floor(trials))).any():
            raise ArgumentError(f"rbinom needs size to be a whole number from 0 to {MAX_COUNT:g}.")
        if ((chances < 0) | (chances > 1)).any():
            raise ArgumentError("rbinom needs prob to be from 0 to 1.")
        return self._drawn(n, binomials, trials, chances).astype(np.int64)

    def rpois(self, n: int, lambda_: ArrayLike) -> NDArray[np.int64]:
        """`n` Poisson counts with the mean `lambda_`. R: ``rpois(n, lambda)``."""
        from formulacv.resampling.variates.counts import poissons

        return self._drawn(n, poissons, mean_count(n, "lambda_", lambda_)).astype(np.int64)

    def rexp(self, n: int, rate: ArrayLike = 1.0) -> Floats:
        """`n` exponential draws, with the mean 1 / `rate`. R: ``rexp(n, rate)``."""
        from formulacv.resampling.variates.continuous import exponentials

        return self._drawn(n, exponentials, positive(n, "rate", rate))

    def rgamma(
        self, n: int, shape: ArrayLike, rate: ArrayLike | None = None, scale: ArrayLike | None = None
    ) -> Floats:
        """`n` gamma draws. Give a `rate`, or its inverse, `scale`. R: ``rgamma(n, shape, rate, scale)``."""
        from formulacv.resampling.variates.continuous import gammas

        if rate is not None and scale is not None:
            raise ArgumentError("rgamma takes rate or scale, but not both.")
        if rate is None:
            scales = positive(n, "scale", 1 if scale is None else scale)
        else:
            scales = 1 / positive(n, "rate", rate)
        return self._drawn(n, gammas, positive(n, "shape", shape, or_zero=True), scales)

    def rchisq(self, n: int, df: ArrayLike, ncp: ArrayLike = 0.0) -> Floats:
        """`n` chi-squared draws, with the non-centrality `ncp`. R: ``rchisq(n, df, ncp)``."""
        from formulacv.resampling.variates.counts import noncentral_chi_squares

        dfs = positive(n, "df", df, or_zero=True)
        return self._drawn(n, noncentral_chi_squares, dfs, mean_count(n, "ncp", ncp))

    def rt(self, n: int, df: ArrayLike, ncp: ArrayLike | None = None) -> Floats:
        """`n` draws from Student's t. R: ``rt(n, df, ncp)``."""
        from formulacv.resampling.variates.continuous import t_ratios

        dfs = positive(n, "df", df, or_infinite=ncp is None)
        if ncp is None:
            return self._drawn(n, t_ratios, dfs)
        return self.rnorm(n, ncp) / np.sqrt(self.rchisq(n, df) / dfs)

    def rf(self, n: int, df1: ArrayLike, df2: ArrayLike, ncp: ArrayLike | None = None) -> Floats:
        """`n` draws from the F distribution. R: ``rf(n, df1, df2, ncp)``."""
        from formulacv.resampling.variates.continuous import f_ratios

        above = positive(n, "df1", df1, or_infinite=ncp is None)
        below = positive(n, "df2", df2, or_infinite=ncp is None)
        if ncp is None:
            return self._drawn(n, f_ratios, above, below)
        return self.rchisq(n, df1, ncp) / above / (self.rchisq(n, df2) / below)

    def rmvnorm(
        self, n: int, mean: ArrayLike | None = None, sigma: ArrayLike | None = None, method: str = "eigen"
    ) -> Floats:
        """`n` rows of normals with the covariance `sigma`. R: ``mvtnorm::rmvnorm(n, mean, sigma)``."""
        if mean is None and sigma is None:
            raise ArgumentError("rmvnorm needs mean or sigma, to know how many variables to draw.")
        root = covariance_root(np.eye(np.size(mean)) if sigma is None else sigma, method)  # type: ignore[arg-type]
        centre = np.zeros(len(root)) if mean is None else finite_numbers("mean", mean).ravel()
        if len(centre) != len(root):
            raise ArgumentError(f"mean has {len(centre)} values, but sigma has {len(root)} rows.")
        return self.rnorm(check_count("n", n, 0) * len(root)).reshape(-1, len(root)) @ root + centre

    def arima_sim(
        self,
        model: Mapping[str, ArrayLike],
        n: int,
        rand_gen: Callable[..., ArrayLike] | None = None,
        innov: ArrayLike | None = None,
        n_start: int | None = None,
        start_innov: ArrayLike | None = None,
        **options: object,
    ) -> pd.Series:
        """A series from a `model` such as ``{"ar": 0.8, "ma": [0.4, 0.2]}``, indexed by time from 1.

        `rand_gen`, which is `rnorm` by default, gets any other options, such as `sd`. It draws `n_start`
        innovations to be discarded and then `n` more, unless `start_innov` and `innov` give them.

        R: ``arima.sim(model, n, rand.gen, innov, n.start, start.innov, ...)``
        """
        process = ArimaProcess.of(model)
        usual = process.burn_in()
        least = len(process.ar) + len(process.ma)
        n_start = usual if n_start is None else check_count("n_start", n_start, least)
        generator: Callable[..., ArrayLike] = rand_gen or self.rnorm
        draw = partial(checked(generator), **options)
        start = leading("start_innov", draw(n_start) if start_innov is None else start_innov, n_start)
        later = leading("innov", draw(n) if innov is None else innov, check_count("n", n))
        values = process.series(start, later)
        return pd.Series(values, pd.RangeIndex(1, len(values) + 1, name="time"))

    def sample(
        self, x: Any, size: Any = None, replace: bool = False, prob: ArrayLike | None = None
    ) -> NDArray[Any]:
        """Draw from the items of `x`, or from 1 to `x` if it is a number, with chances in the ratios `prob`.

        R: ``sample(x, size, replace, prob)``
        """
        if hasattr(x, "columns"):
            raise ArgumentError(
                "R's sample of a frame draws its columns. For rows, write data.iloc[sample(len(data)) - 1]."
            )
        # As in R, sample(n, 0.8 * n) rounds the size down.
        size = int(size) if isinstance(size, float) and 0 <= size < np.inf else size
        n = check_count("x", x) if np.ndim(x) == 0 else len(x)
        drawn = self.positions(n, size, replace) if prob is None else self._weighted(n, size, replace, prob)
        return drawn + 1 if np.ndim(x) == 0 else np.asarray(x)[drawn]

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

    def _weighted(self, n: int, size: int | None, replace: bool, prob: ArrayLike) -> NDArray[np.int64]:
        """As `positions`, with unequal chances."""
        from formulacv.resampling.variates import weighted

        size = n if size is None else check_count("size", size, 0)
        chances = weighted.chances_of(prob, n, 1 if replace else size)
        if replace and weighted.suits_aliases(chances):
            table = weighted.alias_table(n * chances)
            fill = partial(weighted.by_aliases, *table, self.sample_kind == "Rounding")
            return self._drawn(size, fill).astype(np.int64)
        draw = weighted.with_replacement if replace else weighted.without_replacement
        return draw(chances, self._uniforms(size))

    def _drawn(self, n: int, fill: Callable[..., tuple[int, int]], *parameters: Floats) -> Floats:
        """`n` draws by one of the kernels in `variates`. The parameters have an entry for each."""
        out = np.empty(int(n))
        done = 0
        spare = 64
        while done < len(out):
            words = self._peek(min(4 * (len(out) - done), 2**15) + spare)
            count, used = fill(words, out[done:], *(values[done:] for values in parameters))
            self._skip(used)
            done += count
            if not count:
                spare *= 2
        return out

    def _peek(self, count: int) -> NDArray[np.int64]:
        """The next 32-bit words, left unread: rejection learns only afterwards how many it used."""
        if count > len(self._unread):
            fresh = self._twister.random_raw(count - len(self._unread)).view(np.int64)
            self._unread = np.concatenate([self._unread, fresh]) if len(self._unread) else fresh
        return self._unread[:count]

    def _skip(self, count: int) -> None:
        self._unread = self._unread[count:].copy()

    def _uniforms(self, count: int) -> Floats:
        values = np.maximum(self._peek(count) / 2**32, 0.5 / (2**32 - 1))
        self._skip(count)
        return values

    def _fine_uniforms(self, count: int, cells: int) -> Floats:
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


def _twister(key: NDArray[np.uint32], position: int) -> np.random.MT19937:
    """A generator whose state is these 624 words, of which `position` are used up."""
    twister = np.random.MT19937(0)
    # NumPy reads a list several times faster than an array.
    twister.state = {"bit_generator": "MT19937", "state": {"key": key.tolist(), "pos": position}}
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
