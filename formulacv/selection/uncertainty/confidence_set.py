"""Hansen, Lunde and Nason's model confidence set, with their range statistic and a simulated null."""

import numpy as np

from formulacv.errors import FitError, LimitError
from formulacv.formula.values import Floats
from formulacv.parallel import in_threads, serial_blas
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.uncertainty.scores import comparable_losses, long_run, mean_and_scores

MAX_CANDIDATES = 2000
# Errors that agree to this share are those of one model, written in two ways.
_SAME = 1e-6
_PIECE_CELLS = 2**17
# Fewer candidates are not worth starting threads for.
_THREADED_FROM = 50
# A statistic is taken to be out of reach if all the draws together have less than this chance to reach it.
_OUT_OF_REACH = 1e-3


@serial_blas()
def set_p_values(errors: FoldErrors) -> Floats:
    """For each candidate, the level of test at which it leaves the set."""
    count = errors.means.shape[-1]
    if count > MAX_CANDIDATES:
        raise LimitError(
            f"a confidence set tests every pair, so it takes at most {MAX_CANDIDATES:,} candidates; there "
            f"are {count:,}. Compare fewer."
        )
    mean, scores = mean_and_scores(errors, comparable_losses(errors))
    with np.errstate(all="ignore"):
        finite = np.isfinite(np.einsum("ij,ij->j", scores, scores))
    if not finite.any():
        raise FitError("no candidate has a finite error, so there is no set. Try another type_measure.")
    mean = mean[finite]
    scores = scores[:, finite]
    units = len(scores)
    # Only differences matter, and those from the best keep the digits of its close rivals.
    scores = scores - scores[:, [mean.argmin()]]
    # Groups and periods are often few, and then the covariance is itself uncertain.
    df = np.inf if errors.folds.unit is None else units - 1
    steps = errors.folds.steps
    if steps:
        lag = min(max(int(4 * (units / 100) ** (2 / 9)), steps - 1), units - 1)
        scores = long_run(scores, lag)
        df = min(units - 1, 1.5 * units / (lag + 1))
    p_values = np.zeros(count)
    p_values[finite] = _p_values(mean, scores.T @ scores * units / (units - 1), df)
    return p_values


def _p_values(mean: Floats, covariance: Floats, df: float) -> Floats:
    """Each candidate's p-value, from the mean losses and their covariance."""
    gaps = np.subtract.outer(mean, mean)
    variances = np.add.outer(covariance.diagonal(), covariance.diagonal())
    se = np.sqrt(np.maximum(variances - 2 * covariance, 0))
    size = _SAME * np.abs(mean)
    steady = se <= _SAME * np.maximum(np.sqrt(variances), size)
    with np.errstate(all="ignore"):
        t = np.where((np.abs(gaps) <= size) & (se <= size), 0, gaps / se)
    order, statistics = _eliminations(t)
    # The candidates come back in the opposite order, so that each pair's draws are worked out once.
    back = order[::-1]
    draws = _null_draws(covariance, df)[back]
    scale = 1 / np.where(steady, np.inf, se)[np.ix_(back, back)]
    # Once no later statistic could be reached by any pair in any draw, the p-values that are left are 0.
    # The `bounds` are upper bounds on the tails of t.
    limits = np.array([0, *statistics[::-1]])
    bounds = np.exp(-np.log1p(limits**2 / min(df, 1e9)) * min(df, 1e9) / 2)
    chances = draws.shape[1] * len(mean) ** 2 * bounds
    count = np.flatnonzero(chances > _OUT_OF_REACH)[-1] + 1

    def reached(draws: Floats) -> Floats:
        """For each size of the set, how many of these draws have a range as large as its statistic."""
        widest = np.zeros(draws.shape[1])
        counts = np.zeros(len(mean))
        for at in range(count):
            ranges = draws[:at] - draws[at]
            ranges *= scale[at, :at, None]
            np.maximum(widest, np.abs(ranges, out=ranges).max(axis=0, initial=0), out=widest)
            counts[at] = np.count_nonzero(widest >= limits[at])
        return counts

    # Each piece of the draws stays in the cache.
    pieces = np.array_split(draws[:count], -(-count * draws.shape[1] // _PIECE_CELLS), axis=1)
    each = in_threads if count >= _THREADED_FROM else map
    tails = sum(each(reached, map(np.ascontiguousarray, pieces))) / draws.shape[1]
    return np.maximum.accumulate(tails[::-1])[np.argsort(order)]


def _eliminations(t: Floats) -> tuple[list[int], list[float]]:
    """The candidates as they drop out, each the one most clearly beaten, and the t ratios that beat them."""
    order = []
    statistics = []
    rival = t.argmax(axis=1)
    for _ in t:
        largest = t[np.arange(len(t)), rival]
        worst = int(largest.argmax())
        order.append(worst)
        statistics.append(largest[worst])
        t[worst] = t[:, worst] = -np.inf
        rival[rival == worst] = t[rival == worst].argmax(axis=1)
    return order, statistics[:-1]


def _null_draws(covariance: Floats, df: float) -> Floats:
    """From a multivariate t, a row for each candidate. The seed is fixed, so a comparison has one set."""
    spread = np.sqrt(covariance.diagonal())
    safe = np.where(spread > 0, spread, 1)
    values, vectors = np.linalg.eigh(covariance / np.outer(safe, safe))
    # The symmetric root does not depend on the signs that LAPACK gives the vectors.
    root = spread[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T
    count = int(np.clip(4e7 / len(root) ** 2, 2000, 50_000))
    rng = np.random.default_rng(0)
    draws = root @ rng.standard_normal((len(root), count))
    return draws / np.sqrt(rng.chisquare(df, count) / df) if df < np.inf else draws
