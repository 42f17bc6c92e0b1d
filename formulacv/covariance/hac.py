"""Covariances for errors that are correlated over time: Newey-West, Andrews' kernels and Driscoll-Kraay."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.covariance import Covariance, inverse_root
from formulacv.contract.parametric import LEAST_PERIODS, Parametric
from formulacv.covariance.clusters import weighted_scores
from formulacv.errors import ArgumentError, DataError, FitError, check_choice, check_count
from formulacv.formula.values import Floats
from formulacv.parallel import in_threads
from formulacv.resampling.ids import periods_of
from formulacv.resampling.resamples import Integers
from formulacv.sample.arguments import expression

# As in R, the lags past the last weight of this size are left out.
_NEGLIGIBLE = 1e-7
# Up to this many lags, summing them directly is quicker than a Fourier transform.
_FEW_LAGS = 64


@dataclass(frozen=True)
class Kernel:
    """`order` and `constant` set the best bandwidth (Andrews 1991); `rate` is Newey and West's (1994)."""

    weight: Callable[[Floats], Any]
    order: int
    constant: float
    rate: float | None = None


def _quadratic_spectral(x: Floats) -> Floats:
    y = np.maximum(6 * np.pi * x / 5, 1e-3)
    return np.where(y > 1e-3, 3 / y**2 * (np.sin(y) / y - np.cos(y)), 1 - (6 * np.pi * x / 5) ** 2 / 10)


def _parzen(x: Floats) -> Floats:
    return np.where(x < 0.5, 1 - 6 * x * x * (1 - x), 2 * np.maximum(1 - x, 0) ** 3)


KERNELS = {
    "Bartlett": Kernel(lambda x: np.maximum(1 - x, 0), 1, 1.1447, 2 / 9),
    "Parzen": Kernel(_parzen, 2, 2.6614, 4 / 25),
    "Quadratic Spectral": Kernel(_quadratic_spectral, 2, 1.3221, 2 / 25),
    "Truncated": Kernel(lambda x: 1.0 * (x <= 1), 2, 0.6611),
    "Tukey-Hanning": Kernel(lambda x: (1 + np.cos(np.pi * np.minimum(x, 1))) / 2, 2, 1.7462),
}


def hac(fit: Parametric, *, order_by: object = None, adjust: bool = False, **options: Any) -> Covariance:
    """The covariance for errors that are correlated over time; in a panel, only within each unit."""
    scores = weighted_scores(fit, fit.sample)[0]
    table = fit.sample.table
    order = time_order(fit, order_by)
    within = order_by is None and len(table.indexed_by) == 2
    if within:
        scores = _unit_by_unit(fit, scores, options)
    elif order is not None:
        scores = scores[order]
    meat, bandwidth, label, short = long_run(fit, scores, **options)
    meat *= fit.nobs / fit.df_residual if adjust else 1
    label = label + f", within {table.indexed_by[0]}" if within else label
    lag = _reach(bandwidth)
    in_row_order = order is None and not within
    return Covariance(meat, label, fit.df_residual, lag=lag, short=short, in_row_order=in_row_order)


def _unit_by_unit(fit: Parametric, scores: Floats, options: dict[str, Any]) -> Floats:
    """A panel's scores as one series, with zeros in its gaps, and between units so that no lag joins two."""
    if options.keys() & {"prewhite", "bw"} or options.get("kernel") == "Quadratic Spectral":
        raise ArgumentError("within a panel's units, HAC takes a lag=, and no prewhitening or bandwidth.")
    timeline = fit.sample.table.timed()
    unit, period = (ids[fit.sample.rows][fit.weighted_rows] for ids in (timeline.unit, timeline.period))
    if (period < 0).any():
        raise DataError("the index is missing for some of the rows in use; fill it in, or drop those rows.")
    lag = check_count("lag", options.setdefault("lag", int(np.count_nonzero(np.bincount(period)) ** 0.25)), 0)
    if lag > np.ptp(period):
        raise ArgumentError(f"lag must be less than the {np.ptp(period) + 1} periods; got {lag}.")
    order = np.lexsort((period, unit))
    steps = np.where(np.diff(unit[order]), lag + 2, np.minimum(np.diff(period[order]), lag + 2))
    series = np.zeros((scores.shape[1], steps.sum() + 1)).T
    series[np.append(0, np.cumsum(steps))] = scores[order]
    return series


def driscoll_kraay(
    fit: Parametric, *, order_by: object = None, adjust: bool = False, **options: Any
) -> Covariance:
    """The HAC covariance of each period's total score, so that units may be correlated in any way."""
    if order_by is None and fit.sample.table.timeline is None:
        raise ArgumentError("robust('DK') needs each row's period: pass order_by='year', or fit with index=.")
    periods = _periods(fit, order_by)
    scores = fit.score_sums(periods)
    count = len(scores)
    if count < 2:
        raise DataError("Driscoll-Kraay needs at least two periods, and the rows used have one.")
    if not options.keys() & {"lag", "bw"}:
        options["lag"] = int(count**0.25)
    meat, bandwidth, label, _ = long_run(fit, scores, **options)
    meat *= fit.nobs / fit.df_residual if adjust else 1
    label = f"Driscoll-Kraay over {count:,} periods, {label.removeprefix('Newey-West, ')}"
    lag = _reach(bandwidth)
    advice = ""
    if count < LEAST_PERIODS:
        advice = (
            f"No p-values or intervals, since they need at least {LEAST_PERIODS} periods. Cluster by unit."
        )
    return Covariance(
        meat,
        label,
        count - 1,
        advice=advice,
        lag=lag,
        short=f"DK({lag})",
        in_row_order=False,
        groups=(periods,),
    )


def _reach(bandwidth: float) -> int:
    """The longest lag that is within a bandwidth."""
    return max(int(np.ceil(bandwidth)) - 1, 0)


def time_order(fit: Parametric, order_by: object) -> Integers | None:
    """What sorts the rows that have weight, by `order_by` or a single series' index; None if in order."""
    timeline = fit.sample.table.timeline if order_by is None else None
    if order_by is None and (timeline is None or timeline.units is not None or not timeline.times.is_unique):
        return None
    periods = _periods(fit, order_by)
    return np.argsort(periods, kind="stable") if (np.diff(periods) < 0).any() else None


def _periods(fit: Parametric, order_by: object) -> Integers:
    """Numbers from 0, in order of time, for the rows that have weight."""
    if order_by is not None:
        _check_one_column(fit, order_by)
        return periods_of(
            fit.sample.capturing("order_by", order_by).vector("order_by", order_by).iloc[fit.weighted_rows]
        )
    timeline = fit.sample.table.timeline
    assert timeline is not None
    times = timeline.times
    if pd.api.types.is_string_dtype(times):
        times = pd.Series(timeline.period).where(timeline.placed)
    return periods_of(times.iloc[fit.sample.rows].iloc[fit.weighted_rows])


def _check_one_column(fit: Parametric, order_by: object) -> None:
    """A sum of columns looks like a list of them, as it is in `cluster`."""
    node = expression("order_by", order_by, fit.sample.table)
    if not (node and node.kind == "chain" and set(node.value) == {"+"}):
        return
    if str(order_by).lstrip().startswith("~") or all(arg.kind == "name" for arg in node.args):
        raise ArgumentError(
            f"order_by takes one time, and {order_by!r} names several. Combine them, as in "
            "'I(year + month / 12)'. For a panel, fit with index=['firm', 'year']."
        )


def long_run(
    fit: Parametric,
    scores: Floats,
    lag: Any = None,
    prewhite: Any = 0,
    kernel: str | None = None,
    bw: Any = None,
) -> tuple[Floats, float, str, str]:
    """The variance of the sum of a series of scores; the bandwidth; and a long and a short name for it."""
    n = len(scores)
    chosen = KERNELS[check_choice("kernel", kernel or "Bartlett", KERNELS)]
    order = check_count("prewhite", int(prewhite) if isinstance(prewhite, bool | np.bool_) else prewhite, 0)
    if lag is not None and bw is not None:
        raise ArgumentError("give lag= or bw=, not both; the bandwidth is lag + 1.")
    if lag is not None and check_count("lag", lag, 0) >= n:
        raise ArgumentError(f"lag must be less than the {n} periods; got {lag}.")
    whole_lags = kernel is None and bw is None
    scores, recolour = _prewhitened(scores, order)
    if lag is not None:
        bw = lag + 1
    elif bw is None or isinstance(bw, str):
        rule = _RULES[check_choice("bw", bw or ("NeweyWest" if whole_lags else "Andrews"), _RULES)]
        with np.errstate(all="ignore"):
            bw = rule(scores, _slope_scores(fit), chosen, order)
        if not np.isfinite(bw):
            raise FitError("these residuals give no automatic bandwidth, as in an exact fit; pass lag=.")
        bw = int(bw) + 1 if whole_lags else bw
    elif isinstance(bw, bool) or not isinstance(bw, Real) or not 0 < float(bw) < np.inf:
        raise ArgumentError(f"bw must be a positive number, 'Andrews' or 'NeweyWest'; got {bw!r}.")
    reach = len(scores) if kernel == "Quadratic Spectral" else min(len(scores), int(bw) + 1)
    weights = chosen.weight(np.arange(reach) / max(bw, 1e-12))
    meat = kernel_sum(scores, weights[: np.flatnonzero(np.abs(weights) > _NEGLIGIBLE)[-1] + 1])
    label = f"HAC, {kernel or 'Bartlett'} kernel, bandwidth {bw:.3g}"
    short = f"HAC({bw:.3g})"
    if whole_lags:
        label = f"Newey-West, lag {bw - 1:.0f}"
        short = f"NW({bw - 1:.0f})"
    return recolour @ meat @ recolour.T, bw, label + ", prewhitened" * bool(order), short


def kernel_sum(scores: Floats, weights: Floats) -> Floats:
    """The sum of the products of all pairs of rows, weighted by how far apart they are."""
    n = len(scores)
    columns = scores.T
    if len(weights) <= _FEW_LAGS:
        # Half of the sum: each row times itself and the rows before it.
        half = np.append(weights[0] / 2, weights[1:])
        behind = (in_threads if scores.size > 2**17 else map)(
            lambda column: np.convolve(column, half)[:n] @ scores, columns
        )
        total = np.array(list(behind)).reshape(len(columns), len(columns))
        return total + total.T
    from scipy import fft

    size = fft.next_fast_len(n + len(weights), real=True)
    spectrum = 2 * fft.rfft(weights, size).real - weights[0]
    # Each frequency stands for its mirror image too, except the first and, if the size is even, the last.
    spectrum[1 : (size + 1) // 2] *= 2
    waves = fft.rfft(columns, size).view(float)
    return (waves * spectrum.repeat(2)) @ waves.T / size


def _prewhitened(scores: Floats, order: int) -> tuple[Floats, Floats]:
    """The residuals of a vector autoregression, and the matrix that restores the long-run variance."""
    n, k = scores.shape
    if not order:
        return scores, np.eye(k)
    if n - order <= order * k:
        raise DataError(f"{n} periods are too few to prewhiten {k} coefficients; pass prewhite=False.")
    past = np.concatenate([scores[order - lag : n - lag].T for lag in range(1, order + 1)])
    slopes = np.linalg.lstsq(past @ past.T, past @ scores[order:], rcond=1e-14)[0].T
    left = scores[order:].T - slopes @ past
    return left.T, np.linalg.inv(np.eye(k) - slopes.reshape(k, order, k).sum(axis=1))


def _slope_scores(fit: Parametric) -> Floats:
    """Takes whitened scores to the coefficients', on which the rules depend. They skip the intercept."""
    known = ~fit.undefined
    slopes = np.array([name != "(Intercept)" for name in fit.names], bool)[known]
    return inverse_root(fit.bread_root[known])[:, slopes | (not slopes.any())]


def _newey_west(scores: Floats, to_slopes: Floats, kernel: Kernel, order: int) -> float:
    """Newey and West's (1994) bandwidth, from the first autocovariances of the scores' sum."""
    if kernel.rate is None:
        raise ArgumentError("bw='NeweyWest' is for the Bartlett, Parzen and Quadratic Spectral kernels.")
    total = scores @ to_slopes.sum(axis=1)
    n = len(scores) + order
    lags = np.arange(min(int((3 if order else 4) * (n / 100) ** kernel.rate) + 1, len(total)))
    sums = np.array([total[lag:] @ total[: len(total) - lag] for lag in lags])
    ratio = 2 * (lags**kernel.order @ sums) / (2 * sums.sum() - sums[0])
    return kernel.constant * (n * ratio**2) ** (1 / (2 * kernel.order + 1))


def _andrews(scores: Floats, to_slopes: Floats, kernel: Kernel, order: int) -> float:
    """From a first-order autoregression, with a constant, of each score."""
    series = to_slopes.T @ scores.T
    n = len(scores)
    now = series[:, 1:]
    past = series[:, :-1]

    def covariance(a: Floats, b: Floats) -> Floats:
        return np.einsum("ij,ij->i", a, b) - a.sum(axis=1) * b.sum(axis=1) / (n - 1)

    both = covariance(now, past)
    rho = both / covariance(past, past)
    variance = covariance(now, now) - rho * both
    shares = (variance / np.nanmax(variance)) ** 2 / (1 - rho) ** 4
    curvature = 2 * rho / (1 - rho) / (1 + rho if kernel.order == 1 else 1 - rho)
    alpha = np.nansum(shares * curvature**2) / np.nansum(shares)
    return kernel.constant * (n * alpha) ** (1 / (2 * kernel.order + 1))


_RULES = {"Andrews": _andrews, "NeweyWest": _newey_west}
