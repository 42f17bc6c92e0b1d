"""The elastic-net path of glmnet, from rows or from cross-products. Arrays in, arrays out."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import stop_if_abandoned
from formulacv.solvers.arrays import Floats, Integers, Mask
from formulacv.solvers.elnet import state
from formulacv.solvers.moments import Moments

FAMILIES = {"gaussian": state.GAUSSIAN, "binomial": state.BINOMIAL, "poisson": state.POISSON}
FAMILIES["multinomial"] = state.MULTINOMIAL

# From this many columns on, glmnet sweeps only those that pass its strong rule, in a gaussian fit too.
SCREENED_FROM = 500
# About a tenth of a second of work, if every sweep reads every column.
_READS_PER_SLICE = 3 * 10**8


@dataclass(frozen=True, eq=False)
class Settings:
    """glmnet's options, already checked. The vectors have an entry a column; `lambda_` descends."""

    family: str
    alpha: float
    penalty_factor: Floats
    lower_limits: Floats
    upper_limits: Floats
    lambda_: Floats | None = None
    nlambda: int = 100
    lambda_min_ratio: float | None = None
    standardize: bool = True
    intercept: bool = True
    thresh: float = 1e-7
    maxit: int = 100_000
    dfmax: int | None = None
    # For a relaxed fit, the shares of the penalised fit in the blends that are scored, descending.
    gammas: tuple[float, ...] = ()

    def points(self, lambdas: Floats) -> Floats:
        """Each lambda with each gamma, as two rows. The simplest fits come first."""
        gammas = np.array([self.gammas or (1.0,)])
        return np.array([lambdas.repeat(gammas.size), gammas.repeat(len(lambdas), axis=0).ravel()])

    def ratio(self, rows: int) -> float:
        """The last lambda of an automatic sequence, as a share of the first."""
        return max(self.lambda_min_ratio or (0.01 if rows < len(self.penalty_factor) else 1e-4), 1e-6)

    def relative_factors(self) -> Floats:
        """The penalty factors, scaled to a mean of 1. An infinite one counts as 1."""
        factor = np.where(np.isinf(self.penalty_factor), 1, self.penalty_factor)
        return factor * (len(factor) / factor.sum())

    def scale(self, variance: Floats) -> Floats:
        """What each column is divided by before its coefficient is penalised."""
        return np.sqrt(np.where(variance > 0, variance, 1)) if self.standardize else np.ones(len(variance))


@dataclass(frozen=True, eq=False)
class Path:
    """The fits at descending lambdas. `slopes` has a row for each, on the `columns` that ever entered.

    In a multinomial path, `intercept` and `slopes` have the classes as their second axis.
    """

    lambda_: Floats
    intercept: Floats
    columns: Integers
    slopes: Floats
    dev_ratio: Floats
    null_deviance: float
    sweeps: int
    converged: bool
    # The unpenalised fit on each lambda's columns. It has not converged if one of them has separation.
    relaxed: "Path | None" = None

    @property
    def in_use(self) -> Mask:
        """For each lambda, which of `columns` have a coefficient."""
        return np.asarray(self.slopes.any(axis=1)) if self.slopes.ndim > 2 else self.slopes != 0

    def at(self, s: Floats, gamma: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """The intercepts and slopes at `s`: linear in lambda between the path's points, and flat beyond."""
        upper = np.maximum(np.searchsorted(-self.lambda_, -s) - 1, 0)
        lower = np.minimum(upper + 1, len(self.lambda_) - 1)
        gap = self.lambda_[upper] - self.lambda_[lower]
        share = np.minimum(np.maximum((s - self.lambda_[lower]) / np.where(gap > 0, gap, 1), 0), 1)
        intercept = _blend(share, self.intercept[upper], self.intercept[lower])
        slopes = _blend(share, self.slopes[upper], self.slopes[lower])
        if not self.relaxed:
            return intercept, slopes
        relaxed_intercept, relaxed_slopes = self.relaxed.at(s)
        return _blend(gamma, intercept, relaxed_intercept), _blend(gamma, slopes, relaxed_slopes)


def _blend(share: Floats | float, first: Floats, second: Floats) -> Floats:
    """A weighted average of two arrays, with one `share` of the first for each of their rows."""
    return (share * first.T + (1 - share) * second.T).T


def path_from_moments(moments: Moments, settings: Settings) -> Path:
    """The gaussian path, at a cost that does not depend on the number of rows."""
    mean = moments.mean
    scatter = moments.scatter
    p = len(moments.origin) - 1
    variance = scatter.diagonal()[:p] / moments.weight
    if not settings.intercept:
        scatter = scatter + moments.weight * np.outer(mean, mean)
    y_length = np.sqrt(max(scatter[p, p], 0))
    unit = 1 / (settings.scale(variance) * np.sqrt(moments.weight))
    gram = scatter[:p, :p] * unit
    gram *= unit[:, None]
    x = state.columns(state.GRAM, np.zeros(p), np.ones(p), dense=gram)
    fit = state.start(x, target=scatter[:p, p] * unit / (y_length or 1))
    units = _Units(mean[:p], variance, mean[p], y_length / np.sqrt(moments.weight), y_length**2)
    return _run_kernel(x, state.LEAST_SQUARES, fit, settings, moments.rows, units)


class Rows:
    """A dense or SciPy sparse matrix, laid out once for any number of fits, which may run on threads."""

    def __init__(self, x: Any) -> None:
        self.sparse = not isinstance(x, np.ndarray)
        if self.sparse:
            # Centring later would lose digits in a column with no zeros, so such columns are shifted now.
            self.x = x = x.tocsc(copy=True)
            filled = np.diff(x.indptr)
            self.origin = np.zeros(x.shape[1])
            self.origin[filled == x.shape[0]] = x.data[x.indptr[:-1][filled == x.shape[0]]]
            x.data -= np.repeat(self.origin, filled)
            self.parts = {"starts": x.indptr.astype(np.uint64), "rows": x.indices.astype(np.uint32)}
            self.parts["values"] = x.data
        else:
            self.x = np.asfortranarray(x)
            self.parts = {"dense": self.x.T} | (_sketch(self.x.T) if x.shape[1] >= SCREENED_FROM else {})

    def path(self, y: Floats, weights: Floats, offset: Floats | None, settings: Settings, rows: int) -> Path:
        """The path. Rows with no weight play no part; `rows` is how many count as the sample."""
        total = float(weights.sum())
        weights = weights / total
        eta = np.zeros(len(y)) if offset is None else offset
        mean, variance, x = self._standardised(weights, settings)
        if settings.family == "gaussian":
            y = y - eta
            y_centre = weighted_mean(y, weights) * settings.intercept
            y_scale = float(np.sqrt(weights @ (y - y_centre) ** 2))
            outcome = state.LEAST_SQUARES
            fit = state.start(x, target=weights * (y - y_centre) / (y_scale or 1), q=weights)
            units = _Units(mean, variance, y_centre, y_scale, total * y_scale**2)
        elif settings.family == "multinomial":
            shares = weights @ y if settings.intercept else np.full(y.shape[1], 1 / y.shape[1])
            saturated = float(weights @ (y * np.log(np.where(y > 0, y, 1))).sum(axis=1))
            null_deviance = saturated - float(weights @ y @ np.log(shares))
            outcome = state.Outcome(state.MULTINOMIAL, np.empty(0), weights, saturated, null_deviance)
            units = _Units(mean, variance, 0.0, 1.0, 2 * total * null_deviance)
            fit = state.start(x, eta, eta)
            return _run_kernel(
                x, outcome, fit, settings, rows, units, state.ByClass.start(y, np.log(shares), len(mean))
            )
        else:
            intercept, outcome = null_model(y, weights, eta, settings)
            fit = state.start(x, target=y, q=weights, eta=eta + intercept, intercept=intercept)
            units = _Units(mean, variance, 0.0, 1.0, 2 * total * outcome.null_deviance)
        return _run_kernel(x, outcome, fit, settings, rows, units)

    def _standardised(self, weights: Floats, settings: Settings) -> tuple[Floats, Floats, state.Columns]:
        """The columns' weighted means and variances, and the columns as the kernel reads them."""
        if self.sparse:
            weighted_rows = self.x[np.flatnonzero(weights)]
            varies = (weighted_rows.max(axis=0) != weighted_rows.min(axis=0)).toarray().ravel()
            excess = self.x.T @ weights
            mean = self.origin + excess
            variance = np.where(varies, self.x.power(2).T @ weights - excess**2, 0)
            storage = state.SPARSE
            centre = excess if settings.intercept else -self.origin
        else:
            mean, variance = _means_and_variances(self.x.T, weights)
            storage = state.DENSE
            centre = mean * settings.intercept
        return mean, variance, state.columns(storage, centre, 1 / settings.scale(variance), **self.parts)


def null_model(y: Floats, weights: Floats, offset: Floats, settings: Settings) -> tuple[float, state.Outcome]:
    """The intercept of a binomial or poisson model with no columns, and the response with its deviance."""
    intercept = _null_intercept(settings.family, y, weights, offset) if settings.intercept else 0.0
    eta = offset + intercept
    saturated = saturated_log_lik(settings.family, y, weights)
    cumulant = np.exp(np.minimum(eta, 250)) if settings.family == "poisson" else np.logaddexp(0, eta)
    # The deviance sets the threshold, so it must not be mere rounding where the null model fits perfectly.
    deviance = max(saturated - float(weights @ (y * eta - cumulant)), 1e-12 * float(weights @ y))
    return intercept, state.Outcome(FAMILIES[settings.family], np.array(y), weights, saturated, deviance)


def saturated_log_lik(family: str, y: Floats, weights: Floats) -> float:
    """The log-likelihood at mean y, less the terms that no fit changes."""
    rest = -y if family == "poisson" else (1 - y) * np.log(np.where(y < 1, 1 - y, 1))
    return float(weights @ (y * np.log(np.where(y > 0, y, 1)) + rest))


def weighted_mean(values: Floats, weights: Floats) -> float:
    """The weighted mean, which is exact if the values that have weight are all the same."""
    origin = values[weights.argmax()]
    return float(origin + weights @ (values - origin) / weights.sum())


def mean_of(family: str, eta: Floats) -> Floats:
    """The inverse link. Classes are on the last axis."""
    if family == "multinomial":
        odds = np.exp(eta - eta.max(axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)
    with np.errstate(over="ignore"):
        return eta if family == "gaussian" else np.exp(eta) if family == "poisson" else 1 / (1 + np.exp(-eta))


@dataclass(frozen=True)
class _Units:
    """The centres and scales that convert a standardised fit back to the data's units."""

    mean: Floats
    variance: Floats
    y_centre: float
    y_scale: float
    null_deviance: float


def _run_kernel(
    x: state.Columns,
    y: state.Outcome,
    fit: state.State,
    settings: Settings,
    rows: int,
    units: _Units,
    *by_class: state.ByClass,
) -> Path:
    """Run the kernel, and put its answers back on the data's scale."""
    from formulacv.solvers.elnet.kernel import trace_path
    from formulacv.solvers.elnet.multinomial import trace_classes

    p = len(units.mean)
    given_lambdas = settings.lambda_
    gaussian = y.family == state.GAUSSIAN
    y_scale = units.y_scale or 1
    unit = settings.scale(units.variance) / y_scale
    lambdas = np.zeros(settings.nlambda) if given_lambdas is None else given_lambdas / y_scale
    plan = state.Plan(
        alpha=float(settings.alpha),
        factor=settings.relative_factors(),
        lower=settings.lower_limits * unit,
        upper=settings.upper_limits * unit,
        # A column that varies only by rounding, as 0.3 and 0.1 + 0.2 do, is constant.
        usable=(units.variance > (1e-15 * units.mean) ** 2) & np.isfinite(settings.penalty_factor),
        moves_intercept=settings.intercept and not gaussian,
        screens=not gaussian or p >= SCREENED_FROM,
        automatic=given_lambdas is None,
        step=float(settings.ratio(rows) ** (1 / max(settings.nlambda - 1, 1))),
        stop_when_flat=bool(settings.lower_limits.all() and settings.upper_limits.all()),
        threshold=settings.thresh * y.null_deviance,
        most_nonzero=p if settings.dfmax is None else settings.dfmax,
        most_sweeps=settings.maxit,
    )
    solutions = np.zeros((*(len(classes.b) for classes in by_class), len(lambdas), p + 2))
    trace = trace_classes if by_class else trace_path
    # Compiled code does not see Ctrl-C, so it runs in short slices.
    stride = 1 + _READS_PER_SLICE // (x.dense.size + 4 * x.values.size + 20 * len(fit.eta) + p)
    for pause in range(stride, settings.maxit + stride, stride):
        stop_if_abandoned()
        converged = trace(x, y, plan, fit, *by_class, lambdas, solutions, min(pause, settings.maxit))
        if converged:
            break
    solved = int(fit.tally["solved"][0])
    active = fit.active[: fit.tally["n_active"][0]]
    order = active.argsort()
    columns = active[order]
    solutions = solutions.swapaxes(-2, 0)[:solved]
    slopes = solutions[..., 2 + order] / unit[columns]
    intercept = units.y_centre + solutions[..., 1] - slopes @ units.mean[columns]
    if by_class:
        intercept -= intercept.mean(axis=1, keepdims=True)
    return Path(
        lambda_=lambdas[:solved] * y_scale if given_lambdas is None else given_lambdas[:solved],
        intercept=intercept if settings.intercept else np.zeros_like(intercept),
        columns=columns,
        slopes=slopes,
        dev_ratio=(solutions[:, 0, 0] if by_class else solutions[:, 0]).copy(),
        null_deviance=float(units.null_deviance),
        sweeps=int(fit.tally["sweeps"][0]) + (not converged),
        converged=converged,
    )


def _means_and_variances(dense: Floats, weights: Floats) -> tuple[Floats, Floats]:
    from formulacv.solvers.elnet.kernel import column_spreads

    mean, variance = np.empty((2, len(dense)))
    column_spreads(state.read_only(dense), weights, int(weights.argmax()), mean, variance)
    return mean, variance


def _sketch(dense: Floats) -> dict[str, NDArray[np.floating]]:
    """The columns, centred and scaled to length 1, in single precision. See `state.Columns`."""
    p, n = dense.shape
    centre, variance = _means_and_variances(dense, np.full(n, 1 / n))
    length = np.sqrt(n * np.where(variance > 0, variance, 1))
    sketch = np.empty((p, n), np.float32)
    step = max(2**15 // n, 1)
    for start in range(0, p, step):
        part = slice(start, start + step)
        sketch[part] = (dense[part] - centre[part, None]) * (1 / length[part, None])
    return {"sketch": sketch, "sketch_centre": centre, "sketch_length": length}


def _null_intercept(family: str, y: Floats, weights: Floats, offset: Floats) -> float:
    """The intercept of the model that has only the offset besides."""
    average = weights @ y
    if family == "poisson":
        top = offset[weights > 0].max()
        return float(np.log(average / (weights @ np.exp(np.minimum(offset - top, 0)))) - top)
    log_odds = float(np.log(average / (1 - average)))
    if not offset.any():
        return log_odds
    from scipy.optimize import brentq

    def excess(intercept: float) -> float:
        return float(weights @ mean_of(family, offset + intercept) - average)

    return brentq(excess, log_odds - offset.max() - 1, log_odds - offset.min() + 1, xtol=1e-14)
