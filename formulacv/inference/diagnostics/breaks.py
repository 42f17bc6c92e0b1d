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
from formulacv.inference.diagnostics.fluctuation import TYPES, Fluctuation, efp
from formulacv.inference.diagnostics.ordered import OrderedRows
from formulacv.inference.diagnostics.validity import LEVEL, MANY_LEVELS, MAX_SIZE, f_size, fixed_effects
from formulacv.inference.results import f_result, result, withheld
from formulacv.inputs import Data
from formulacv.parallel import serial_blas
from formulacv.resampling.resamples import Integers
from formulacv.solvers.null_distributions import sup_f_tail

# With a robust covariance, each break is a refit.
MAX_ROBUST_ROWS = 5000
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
    h: float | None = None,
    *,
    functional: str | None = None,
    point: object = 0.5,
    from_: object = 0.15,
    to: object = None,
    order_by: object = None,
    vcov: object = None,
    data: Data | None = None,
) -> pd.Series:
    """Test for a structural change in a fit, or in what `Fstats` or `efp` gave.

    `type` is "Chow", for a break after row `point`; "supF", for one anywhere between `from_` and `to`;
    "Nyblom-Hansen"; or a type of `efp`, such as "Rec-CUSUM" or "OLS-MOSUM". Rows count from 1, a number below
    1 is a share of them, and a date is written as ``"1973Q1"`` or ``(1973, 1)``. Chow and sup-F use the fit's
    covariance. Sup-F also gives its `breakpoint`, the last row before the likeliest break. A process is
    measured by its `functional`: "max" by default, "range", "maxL2" or "meanL2". `h` is a MOSUM's window.

    R: ``strucchange::sctest(formula, type, h, functional = , from = , to = , point = , data = )``

    >>> from formulacv import lm, load_data, sctest
    >>> fit = lm("invest ~ value", load_data("grunfeld"), subset="firm == 'IBM'")
    >>> sctest(fit, type="Chow", point=10).round(4).tolist()
    [0.9099, 2.0, 16.0, 0.4224]
    """
    if isinstance(fit, Fluctuation):
        if h is not None or data is not None or vcov is not None or order_by is not None:
            raise ArgumentError("the test of a process takes only functional=; give efp the other options.")
        check_choice("type", type or fit.type, [fit.type])
        return fit._test(functional or "max")
    # R's default for a formula is Rec-CUSUM. For a fit it is a test that we lack, so a type must be named.
    usual = "supF" if isinstance(fit, pd.Series) else "Rec-CUSUM" if isinstance(fit, str) else None
    types = ["supF"] if isinstance(fit, pd.Series) else ["Chow", "supF", *TYPES, "Nyblom-Hansen"]
    type = check_choice("type", type or usual, types)
    if type not in TYPES and (h is not None or functional is not None):
        raise ArgumentError(
            f"h and functional are for the types of efp, such as 'OLS-MOSUM', and not {type}."
        )
    if isinstance(fit, pd.Series):
        if fit.attrs.get("breaks", [None])[0] != len(fit):
            raise ArgumentError(
                "sctest needs a fit, or the whole of what Fstats gave; narrow it with from_ and to."
            )
        return _sup_f(fit)
    fit = least_squares_fit("sctest", fit, data, vcov)
    if type == "supF":
        return _sup_f(Fstats(fit, from_, to, order_by=order_by))
    if type == "Chow":
        order = row_order(fit, order_by)
        n = fit.nobs
        k = int(fit.nobs - fit.df_residual)
        row = OrderedRows(fit, order).row("point", point)
        if not k <= row <= n - k or n <= 2 * k:
            hint = f" A year is written as '{point}'." if row > n else ""
            raise ArgumentError(
                f"point must leave at least {k} of the {n} rows on each side; got {point!r}.{hint}"
            )
        larger = _broken(fit, _places(fit, order) >= row)
        test = f_result("Chow test", larger.test(), larger.gained, larger.denominator_df)
        return withheld(test, _THIN_SANDWICH) if _has_thin_sandwich(fit, larger.gained) else test
    if fit.covariance:
        raise ArgumentError(f"{type} has no robust form here; use type='supF', or the plain fit.")
    if type == "Nyblom-Hansen":
        return efp(fit, type="Score-CUSUM", order_by=order_by)._test("meanL2").rename("Nyblom-Hansen test")
    return efp(fit, type=type, h=h, order_by=order_by)._test(functional or "max")


@checked
@serial_blas()
def Fstats(
    fit: object,
    from_: object = 0.15,
    to: object = None,
    data: Data | None = None,
    vcov: object = None,
    *,
    order_by: object = None,
) -> pd.Series:
    """The Wald statistic (k times Chow's F) of a break after each row from `from_` to `to`, by row label.

    The limits are rows, shares of them or dates, as in `sctest`.

    R: ``strucchange::Fstats(formula, from, to, data, vcov.)$Fstats``
    """
    fit = least_squares_fit("Fstats", fit, data, vcov)
    n = fit.nobs
    k = int(fit.nobs - fit.df_residual)
    order = row_order(fit, order_by)
    ordered = OrderedRows(fit, order)
    first = ordered.row("from_", from_, is_first=True)
    last = n - first if to is None else ordered.row("to", to)
    # As in R, the range shrinks until both sides can be fitted.
    first = max(first, k + 1)
    last = min(last, n - k - 1)
    if first > last:
        raise ArgumentError(f"from_ and to leave no break with more than {k} of the {n} rows on each side.")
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


def _places(fit: Parametric, order: Integers | None) -> Floats:
    """Each row's place in the order, from 0. Rows without weight come last."""
    places = np.full(len(fit.sample), np.inf)
    places[fit.weighted_rows] = np.arange(fit.nobs) if order is None else np.argsort(order)
    return places


def _broken(fit: Parametric, after: NDArray[np.bool_]) -> Augmented:
    """The fit in which every coefficient may change."""
    rows = fit.working.arrays()
    return augmented(fit, rows[2] * after[:, None], rows)
