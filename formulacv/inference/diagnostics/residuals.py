"""Tests of whether the errors have one variance and are uncorrelated."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import (
    ArgumentError,
    DataError,
    FitError,
    LimitError,
    check_choice,
    check_count,
    check_flag,
    checked,
)
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.values import Floats, take
from formulacv.inference.diagnostics.auxiliary import (
    in_order,
    least_squares_fit,
    refit_on,
    row_order,
    slope_rows,
    sums_of_squares,
    weighted,
    with_effects,
)
from formulacv.inference.diagnostics.validity import (
    LEVEL,
    MAX_SIZE,
    FixedEffects,
    chisq_size,
    f_size,
    fixed_effects,
    misses_its_level,
    serial_size,
)
from formulacv.inference.results import chisq_result, f_result, mended, result, sided, withheld
from formulacv.inputs import Data
from formulacv.models.regression.linear import least_squares
from formulacv.parallel import serial_blas
from formulacv.sample.gather import gather
from formulacv.sample.problem import Problem
from formulacv.solvers.distributions import f_tail
from formulacv.solvers.null_distributions import quadratic_form_below_zero

# Past this many rows, the eigenvalues that an exact Durbin-Watson test needs take too long.
MAX_EXACT_ROWS = 3000


@checked
@serial_blas()
def bptest(
    fit: object, varformula: str | None = None, studentize: bool = True, data: Data | None = None
) -> pd.Series:
    """Breusch and Pagan's test that the errors' variance does not depend on the regressors.

    `varformula` names others for it to depend on; White's test is ``"~ fitted(fit) + I(fitted(fit)^2)"``.
    For a weighted fit, the test is of whether the weights have evened out the variance. There is no p-value
    if fixed effects with few rows each would make the test reject too often.

    R: ``lmtest::bptest(fit, varformula, studentize)``

    >>> from formulacv import bptest, lm, load_data
    >>> bptest(lm("mpg ~ weight + year", load_data("auto"))).round(4).tolist()
    [17.5164, 2.0, 0.0002]
    """
    fit = least_squares_fit("bptest", fit, data)
    columns = None if varformula is None else variance_columns(fit, varformula, data)
    return breusch_pagan(fit, columns, check_flag("studentize", studentize))


def breusch_pagan(fit: Parametric, columns: Floats | None, studentize: bool) -> pd.Series:
    """With no `columns`, the variance may depend on the fit's own, and on any absorbed effects."""
    rows = fit.weighted_rows
    squares = weighted(fit.working.weights, fit.working.residuals)[rows] ** 2
    y = squares / squares.mean() - 1
    regressors = fit.working.columns() if columns is None and not fit.absorbed else columns

    def regression(values: Floats) -> tuple[float, float, int]:
        if regressors is None:
            return with_effects(fit, rows, None, values, fit.working.regressors()[rows])
        return sums_of_squares(values, np.ones(len(y)), regressors[rows])

    explained, rss, rank = regression(y)
    if rank < 2:
        raise ArgumentError("the variance has no regressor to depend on; name some, as in '~ x + z'.")
    statistic = len(y) * explained / (explained + rss) if studentize else explained / 2
    test = chisq_result("studentized " * studentize + "Breusch-Pagan test", statistic, rank - 1)
    effects = fixed_effects(fit)
    if not effects:
        return test
    # A residual's variance falls with its leverage, so the regressors may explain that much under the null.
    leverage = effects.leverage()
    drift = regression(leverage - leverage.mean())[0]
    between = 1.0 if columns is None else effects.share_between(columns[rows])
    if _breusch_pagan_size(effects, rank - 1, between, drift, studentize) > MAX_SIZE:
        return withheld(
            test,
            "with so few rows in each level of the fixed effects, this test rejects errors that have one "
            "variance. Name regressors that vary within the levels, as in bptest(fit, '~ x + z'), or use "
            "clustered standard errors, which do not assume one variance.",
        )
    return test


def _breusch_pagan_size(
    effects: FixedEffects, df: int, between: float, drift: float, studentize: bool
) -> float:
    """The squared residuals of one level are correlated, which inflates what level-wide regressors explain.

    `between` is the share of the regressors' variation that is level-wide, and `drift` is how much they
    explain of the leverages' sum of squares.
    """
    from scipy.special import chdtri

    n = len(effects.weights)
    hat = min(effects.count / n, 0.5)
    inflation = (1 - 2 * hat + hat * between) / (1 - hat) ** 2
    if inflation < 1e-8:
        return 0.0
    noncentrality = drift / (2 * inflation * (1 - hat) ** 2)
    critical = chdtri(df, LEVEL)
    left = n - 1 - df * inflation
    if not studentize or min(left, n - critical) <= 0:
        return chisq_size(df, inflation, noncentrality)
    # The studentized statistic is n times an R2, which is a function of an F statistic.
    return f_size(critical / (n - critical) * left / (df * inflation), df, n - 1 - df, noncentrality)


def variance_columns(fit: Parametric, varformula: str, data: Data | None = None) -> Floats:
    """Columns that span a one-sided formula on the fit's rows."""
    if not isinstance(varformula, str):
        raise ArgumentError(
            f"varformula must be a formula such as '~ x + z'; got {type(varformula).__name__}."
        )
    right = parse_formula(varformula if "~" in varformula else f"~ {varformula}").right
    own = fit.sample
    named = [key for node in right.walk() for key in (node.key, node.value) if isinstance(key, str)]
    table = own.table.renewed(data, named)
    within = own
    if data is not None and not table.index.equals(own.table.index):
        if not (table.index.is_unique and own.index.isin(table.index).all()):
            raise DataError("data lacks some of the fit's rows; pass the data that it was fitted to.")
        within = replace(own, rows=table.index.get_indexer(own.index))
    table = table.capturing([right])
    for key, value in table.outside.items():
        if len(value) == len(own) != len(table):
            # It has a value for each row that was used, as fitted(fit) has.
            places = np.zeros(len(table), np.intp)
            places[within.rows] = np.arange(len(own))
            table.outside[key] = take(value, places)
    # The response is there so that a dot leaves it out.
    (terms,), sample = gather([Formula(fit.terms.left, right)], table, within=within)
    if len(sample) < len(own):
        raise DataError(
            f"{varformula} is missing for {len(own) - len(sample):,} of the fit's rows; refit without them."
        )
    sample = replace(sample, rows=within.rows)
    return least_squares(Problem(sample, (terms,))).orthonormal(sample)


@checked
@serial_blas()
def gqtest(
    fit: object,
    point: float = 0.5,
    fraction: float = 0,
    alternative: str = "greater",
    order_by: object = None,
    data: Data | None = None,
) -> pd.Series:
    """Goldfeld and Quandt's test that the errors' variance is the same before and after a `point`.

    `fraction` is how many rows around the point to leave out. Each is a share of the rows, or a count.

    R: ``lmtest::gqtest(fit, point, fraction, alternative, order.by)``

    >>> from formulacv import gqtest, lm, load_data
    >>> gqtest(lm("mpg ~ weight", load_data("auto")), order_by="year").round(4).tolist()
    [2.695, 194.0, 194.0, 0.0]
    """
    fit = least_squares_fit("gqtest", fit, data)
    q, e = in_order(fit, row_order(fit, order_by))
    n, k = q.shape
    if check_size("point", point) > 1:
        half = (int(fraction * n) if check_size("fraction", fraction) < 1 else fraction) / 2
        end = int(point - np.ceil(half))
        start = int(point + np.ceil(half + 0.01)) - 1
    else:
        half = (fraction if check_size("fraction", fraction) < 1 else fraction / n) / 2
        end = int(np.floor((point - half) * n))
        start = int(np.ceil((point + half) * n + 0.01)) - 1
    before = end - k
    after = n - start - k
    if min(before, after) < 1:
        raise ArgumentError(f"each side of the point needs more than {k} rows; move it, or lower fraction.")
    early = refit_on(slice(end), q, e)
    late = refit_on(slice(start, None), q, e)
    ratio = late.rss / after / (early.rss / before)
    p_value = _ratio_p_value(ratio, after, before, alternative)
    test = result("Goldfeld-Quandt test", statistic=ratio, df=after, df_residual=before, p_value=p_value)
    actual = n - start - late.rank, end - early.rank
    scale = actual[0] / after / (actual[1] / before)
    if fixed_effects(fit) and misses_its_level((after, before), actual, scale):
        return mended(
            test,
            _ratio_p_value(ratio / scale, *actual, alternative),
            "each side has only some levels of the fixed effects, so it is that of the ratio of variances "
            f"on {actual[0]} and {actual[1]} df.",
        )
    return test


def _ratio_p_value(ratio: float, df: int, df_residual: int, alternative: str) -> float:
    return sided(alternative, f_tail(ratio, df, df_residual), f_tail(1 / ratio, df_residual, df))


def check_size(name: str, value: object) -> float:
    """A share of the rows, or a number of them."""
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not 0 <= value < np.inf:
        raise ArgumentError(f"{name} must be a share of the rows, or a number of them; got {value!r}.")
    return float(value)


@checked
@serial_blas()
def bgtest(
    fit: object,
    order: int = 1,
    order_by: object = None,
    type: str = "Chisq",
    data: Data | None = None,
    fill: float | None = 0,
) -> pd.Series:
    """Breusch and Godfrey's test that the errors are uncorrelated, up to lag `order`.

    `type` is "Chisq" or "F". The residuals before the first row are taken to be `fill`; None drops the rows
    that need them. There is no p-value if fixed effects with few rows each would make the test reject too
    often; for such a panel, use `pwartest`.

    R: ``lmtest::bgtest(fit, order, order.by, type, fill = )``

    >>> from formulacv import bgtest, lm, load_data
    >>> bgtest(lm("invest ~ value", load_data("grunfeld"), subset="firm == 'IBM'"), 2).round(4).tolist()
    [5.8438, 2.0, 0.0538]
    """
    check_choice("type", type, ["Chisq", "F"])
    fit = least_squares_fit("bgtest", fit, data)
    order = check_count("order", order)
    by_time = row_order(fit, order_by)
    q, e = in_order(fit, by_time, slope_rows(fit))
    n = fit.nobs
    if not isinstance(fill, int | float | np.number | None):
        raise ArgumentError(f"fill must be a number, or None to drop the first rows; got {fill!r}.")
    skipped = order if fill is None or pd.isna(fill) else 0
    left = fit.df_residual - skipped - order
    if left < 1:
        raise ArgumentError(f"{n} rows are too few for order={order}; lower it.")
    padded = np.append(np.full(order, 0 if skipped else fill), e)
    lags = np.lib.stride_tricks.sliding_window_view(padded[:-1], order)
    values = (e[skipped:], q[skipped:], lags[skipped:])
    name = f"Breusch-Godfrey test of order {order}"
    if fit.absorbed:
        rows = np.arange(len(fit.sample))[fit.weighted_rows]
        rows = rows if by_time is None else rows[by_time]
        explained, rss, _ = with_effects(fit, rows[skipped:], fit.sample.weights, *values)
    else:
        explained, rss, _ = sums_of_squares(*values)
    if type == "F":
        test = f_result(name, explained / order / (rss / left), order, left)
    else:
        test = chisq_result(name, (n - skipped) * explained / (explained + rss), order)
    effects = fixed_effects(fit)
    # The chi-squared form multiplies by the number of rows, where only the residual df are free.
    inflation = 1 if type == "F" else n / fit.df_residual
    if effects and serial_size(effects, by_time, order, fit.df_residual, inflation) > MAX_SIZE:
        return withheld(
            test,
            "with so few rows in each level of the fixed effects, this test rejects errors that are "
            "uncorrelated. Use pwartest on plm's within model, or dwtest, which allows for the effects.",
        )
    return test


@checked
@serial_blas()
def dwtest(
    fit: object,
    order_by: object = None,
    alternative: str = "greater",
    *,
    exact: bool | None = None,
    data: Data | None = None,
) -> pd.Series:
    """Durbin and Watson's test that the errors' first autocorrelation is zero, against its being "greater".

    The p-value is exact below 100 rows, and from the normal above, unless `exact` says otherwise.

    R: ``lmtest::dwtest(fit, order.by, alternative, exact = )``

    >>> from formulacv import dwtest, lm, load_data
    >>> dwtest(lm("invest ~ value", load_data("grunfeld"), subset="firm == 'IBM'")).round(4).tolist()
    [1.898, 0.3146]
    """
    from scipy.special import ndtr

    fit = least_squares_fit("dwtest", fit, data)
    q, e = in_order(fit, row_order(fit, order_by))
    n, k = q.shape
    statistic = np.square(np.diff(e)).sum() / (e @ e)
    if n - k < 2:
        raise FitError("dwtest needs at least two residual df.")
    if n < 100 if exact is None else exact:
        if n > MAX_EXACT_ROWS:
            raise LimitError(f"exact=True is for at most {MAX_EXACT_ROWS:,} rows; leave it out.")
        steps = np.diff(np.linalg.qr(q, "complete")[0][:, k:], axis=0)
        values = np.linalg.eigvalsh(steps.T @ steps) - statistic
        sides = quadratic_form_below_zero(values), quadratic_form_below_zero(-values)
    else:
        # With A the matrix of the numerator, these are the traces of MA and of its square.
        steps = np.diff(q, axis=0)
        inner = steps.T @ steps
        bends = np.diff(steps, axis=0).ravel("K")
        first = 2 * (n - 1) - np.trace(inner)
        second = 6 * n - 8 - 2 * (bends @ bends + np.square(steps[[0, -1]]).sum()) + np.square(inner).sum()
        mean = first / (n - k)
        z = (statistic - mean) / np.sqrt(2 * (second - first * mean) / ((n - k) * (n - k + 2)))
        sides = ndtr(z), ndtr(-z)
    return result("Durbin-Watson test", statistic=statistic, p_value=sided(alternative, *sides))
