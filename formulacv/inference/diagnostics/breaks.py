"""Tests of whether a regression's coefficients change along its rows."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, LimitError, check_choice, checked
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.auxiliary import (
    Augmented,
    augmented,
    in_order,
    least_squares_fit,
    row_order,
)
from formulacv.inference.diagnostics.form import recursive_residuals
from formulacv.inference.diagnostics.residuals import check_size
from formulacv.inference.diagnostics.validity import LEVEL, MANY_LEVELS, MAX_SIZE, f_size, fixed_effects
from formulacv.inference.results import f_result, result, withheld
from formulacv.parallel import serial_blas
from formulacv.resampling.resamples import Integers
from formulacv.solvers.null_distributions import brownian_crossing, sup_f_tail

# With a robust covariance, each break is a refit.
MAX_ROBUST_ROWS = 5000
# The OLS-based CUSUM test holds its size if the columns explain this share of a constant's sum of squares.
MIN_CONSTANT_SHARE = 0.75
# A sandwich can test changes in many fixed effects only if it has this many rows for each.
MIN_SANDWICH_ROWS = 50
_THIN_SANDWICH = (
    "every fixed effect may change here, and a robust covariance has too few rows for each to test them "
    "all. Add the slopes' interactions with a dummy for the later rows, and test those with waldtest."
)


@checked
@serial_blas()
def sctest(
    fit: object,
    type: str | None = None,
    *,
    point: float = 0.5,
    from_: float = 0.15,
    to: float | None = None,
    order_by: object = None,
    vcov: object = None,
    data: object = None,
) -> pd.Series:
    """Test for a structural change in a fit, or in what `Fstats` gave.

    `type` is "Chow", for a break after row `point`; "supF", for one anywhere between `from_` and `to`; or
    "Rec-CUSUM" or "OLS-CUSUM". Rows count from 1, and a number below 1 is a share of them. Chow and sup-F
    use the fit's covariance. Sup-F also gives its `breakpoint`, the last row before the likeliest break.

    R: ``strucchange::sctest(formula, type, from = , to = , point = , data = )``

    >>> from formulacv import lm, load_data, sctest
    >>> fit = lm("invest ~ value", load_data("grunfeld"), subset="firm == 'IBM'")
    >>> sctest(fit, type="Chow", point=10).round(4).tolist()
    [0.9099, 2.0, 16.0, 0.4224]
    """
    if isinstance(fit, pd.Series):
        if fit.attrs.get("breaks", [None])[0] != len(fit):
            raise ArgumentError(
                "sctest needs a fit, or the whole of what Fstats gave; narrow it with from_ and to."
            )
        check_choice("type", type or "supF", ["supF"])
        return _sup_f(fit)
    # R's default for a formula is Rec-CUSUM. For a fit it is a test that we lack, so a type must be named.
    types = ["Chow", "supF", "Rec-CUSUM", "OLS-CUSUM"]
    type = check_choice("type", type or ("Rec-CUSUM" if isinstance(fit, str) else None), types)
    fit = least_squares_fit("sctest", fit, data, vcov)
    if type == "supF":
        return _sup_f(Fstats(fit, from_, to, order_by=order_by))
    order = row_order(fit, order_by)
    if type == "Chow":
        n = fit.nobs
        k = int(fit.nobs - fit.df_residual)
        row = _row("point", point, n)
        if not k <= row <= n - k or n <= 2 * k:
            raise ArgumentError(f"point must leave at least {k} of the {n} rows on each side; got {point!r}.")
        larger = _broken(fit, _places(fit, order) >= row)
        test = f_result("Chow test", larger.test(), larger.gained, larger.denominator_df)
        return withheld(test, _THIN_SANDWICH) if _has_thin_sandwich(fit, larger.gained) else test
    if fit.covariance:
        raise ArgumentError(f"{type} has no robust form here; use type='supF', or the plain fit.")
    q, e = in_order(fit, order)
    if type == "OLS-CUSUM":
        from scipy.special import kolmogorov

        # It is the residuals times their whole weights that sum to zero, and so make a bridge.
        weights = fit.problem.weights[fit.weighted_rows][np.argsort(_places(fit, order)[fit.weighted_rows])]
        roots = np.sqrt(weights)
        variance = (e @ e - (roots @ e) ** 2 / weights.sum()) / fit.df_residual
        statistic = np.abs(np.cumsum(roots * e)).max() / np.sqrt(variance * weights.sum())
        test = result("OLS-based CUSUM test", statistic=statistic, p_value=kolmogorov(statistic))
        if np.square(roots @ q).sum() < MIN_CONSTANT_SHARE * weights.sum():
            return withheld(
                test,
                "without an intercept the residuals need not sum to zero, so this test rejects "
                "coefficients that are constant. Add an intercept, or use type='Rec-CUSUM'.",
            )
        return test
    errors = recursive_residuals(q, e)
    path = np.cumsum(errors) / errors.std(ddof=1) / np.sqrt(len(errors))
    statistic = np.abs(path / (1 + 2 * np.arange(1, len(path) + 1) / len(path))).max()
    return result("Recursive CUSUM test", statistic=statistic, p_value=brownian_crossing(statistic))


@checked
@serial_blas()
def Fstats(
    fit: object,
    from_: float = 0.15,
    to: float | None = None,
    data: object = None,
    vcov: object = None,
    *,
    order_by: object = None,
) -> pd.Series:
    """The Wald statistic (k times Chow's F) of a break after each row from `from_` to `to`, by row label.

    R: ``strucchange::Fstats(formula, from, to, data, vcov.)$Fstats``
    """
    fit = least_squares_fit("Fstats", fit, data, vcov)
    n = fit.nobs
    k = int(fit.nobs - fit.df_residual)
    first = _row("from_", from_, n)
    last = n - first if to is None else _row("to", to, n)
    # As in R, the range shrinks until both sides can be fitted.
    first = max(first, k + 1)
    last = min(last, n - k - 1)
    if first > last:
        raise ArgumentError(f"from_ and to leave no break with more than {k} of the {n} rows on each side.")
    order = row_order(fit, order_by)
    places = _places(fit, order)
    rows = np.arange(first, last + 1)
    if not fit.covariance:
        from formulacv.solvers.least_squares.recursive import recursive_residuals

        q, e = in_order(fit, order)
        before, after = (
            np.nancumsum(recursive_residuals(np.ascontiguousarray(q.T[:, ::way]), e[::way].copy()) ** 2)
            for way in (1, -1)
        )
        statistics = (e @ e / (before[rows - 1] + after[n - rows - 1]) - 1) * (n - 2 * k)
    elif n <= MAX_ROBUST_ROWS:
        broken = (_broken(fit, places >= row) for row in rows)
        statistics = np.array([larger.test() * larger.gained for larger in broken])
    else:
        raise LimitError(
            f"a robust sup-F test refits at every break, so it takes at most {MAX_ROBUST_ROWS:,} rows."
        )
    labels = fit.sample.index[np.argsort(places, kind="stable")[rows - 1]]
    series = pd.Series(statistics, labels, name="F")
    series.attrs["breaks"] = [len(rows), first, n, k]
    series.attrs["invalid"] = _sup_f_fault(fit, places[fit.weighted_rows] < (first + last) / 2)
    return series


def _has_thin_sandwich(fit: Parametric, restrictions: int) -> bool:
    """Whether a robust covariance has too few rows to test changes in this many fixed effects."""
    too_many = restrictions >= max(MANY_LEVELS, fit.nobs / MIN_SANDWICH_ROWS)
    return bool(fit.covariance and too_many and fixed_effects(fit))


def _sup_f_fault(fit: Parametric, is_early: NDArray[np.bool_]) -> str:
    """Why fixed effects keep sup-F from its limiting distribution, or "" if they do not."""
    from scipy.special import chdtri

    effects = fixed_effects(fit)
    if not effects:
        return ""
    k = int(fit.nobs - fit.df_residual)
    if _has_thin_sandwich(fit, k):
        return _THIN_SANDWICH
    shares = np.concatenate([np.bincount(levels, is_early) / np.bincount(levels) for levels in effects.codes])
    one_sided = np.count_nonzero((shares == 0) | (shares == 1))
    # A 5% test of the largest statistic is roughly a test at this level of each.
    each = 0.003
    size = f_size(chdtri(k, each) / k, k, fit.nobs - 2 * k) * LEVEL / each
    if one_sided > k / 4 or size > MAX_SIZE:
        return (
            "sup-F needs many rows of every level of the fixed effects on both sides of a break. Use "
            "type='Chow' at a date that you choose."
        )
    return ""


def _sup_f(statistics: pd.Series) -> pd.Series:
    """The test of the largest of the statistics that `Fstats` gave."""
    count, first, n, k = statistics.attrs["breaks"]
    largest = statistics.max()
    at = first + statistics.to_numpy().argmax()
    p_value = sup_f_tail(largest, k, first / n, (first + count - 1) / n)
    test = result("supF test", statistic=largest, df=k, p_value=p_value, breakpoint=at)
    fault = statistics.attrs["invalid"]
    return withheld(test, fault) if fault else test


def _row(name: str, value: object, n: int) -> int:
    """A row's number, from that number or from a share of the `n` rows."""
    size = check_size(name, value)
    return int(size * n if size < 1 else size)


def _places(fit: Parametric, order: Integers | None) -> Floats:
    """Each row's place in the order, from 0. Rows without weight come last."""
    places = np.full(len(fit.sample), np.inf)
    places[fit.weighted_rows] = np.arange(fit.nobs) if order is None else np.argsort(order)
    return places


def _broken(fit: Parametric, after: NDArray[np.bool_]) -> Augmented:
    """The fit in which every coefficient may change."""
    rows = fit.working.arrays()
    return augmented(fit, rows[2] * after[:, None], rows)
