"""Tests of a regression's functional form, and of one regression against another that it is not nested in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, FitError, check_choice, check_count, check_fraction, checked
from formulacv.formula.values import Factor, Floats, Logical, Matrix, numbers, take
from formulacv.inference.diagnostics.auxiliary import (
    Augmented,
    augmented,
    explained_part,
    in_order,
    least_squares_fit,
    refit_on,
    row_order,
    weighted,
)
from formulacv.inference.diagnostics.residuals import check_size
from formulacv.inference.diagnostics.validity import MAX_SIZE, chisq_size, fixed_effects, misses_its_level
from formulacv.inference.results import f_result, mended, result, table_of, withheld
from formulacv.inputs import Data
from formulacv.parallel import serial_blas
from formulacv.solvers.distributions import f_tail, two_sided_p
from formulacv.verbs.coefficients import coefficient_table


@checked
@serial_blas()
def resettest(
    fit: object,
    power: int | Sequence[int] = (2, 3),
    type: str = "fitted",
    data: Data | None = None,
    vcov: object = None,
) -> pd.Series:
    """Ramsey's RESET: the F test of adding powers of the fitted values, with the fit's covariance.

    The fitted values leave out any offset, and are centred if the fit has an intercept. The `type`
    "regressor" adds powers of each numeric variable, and "princomp" of their first component.

    R: ``lmtest::resettest(fit, power, type, data, vcov)``

    >>> from formulacv import lm, load_data, resettest
    >>> resettest(lm("mpg ~ weight + year", load_data("auto"))).round(4).tolist()
    [67.5026, 2.0, 387.0, 0.0]
    """
    fit = least_squares_fit("resettest", fit, data, vcov)
    powers = sorted({check_count("power", given, 2) for given in np.ravel(power).tolist()})
    if check_choice("type", type, ["fitted", "regressor", "princomp"]) == "fitted":
        base = explained_part(fit)[None]
        if fit.terms.intercept or fit.absorbed:
            # As in R. It keeps more digits, and matters to the test only if `power` skips a lower power.
            base = base - np.average(base[0], weights=fit.sample.weights)
    else:
        base = _numeric_variables(fit)
        if type == "princomp" and len(base):
            base = np.linalg.eigh(np.atleast_2d(np.cov(base[:, fit.weighted_rows])))[1][:, -1:].T @ base
    larger = augmented(
        fit, np.concatenate([base[:0], *(np.prod([base] * exponent, axis=0) for exponent in powers)]).T
    )
    if not larger.gained:
        raise FitError("these powers are collinear with the fit's own columns, so RESET has nothing to add.")
    return _f_test("RESET test", larger)


def _numeric_variables(fit: Parametric) -> Floats:
    """A row for each column of the formula's numeric variables."""
    frame = fit.sample.frame
    rows = fit.sample.rows
    found = [np.empty((0, len(fit.sample)))]
    for node in fit.terms.predictors:
        value = frame[node]
        if node not in fit.terms.offsets and not isinstance(value, Factor | Logical):
            found.append(value.at(rows).T if isinstance(value, Matrix) else numbers(take(value, rows))[None])
    return np.concatenate(found)


def _f_test(name: str, larger: Augmented) -> pd.Series:
    """The test that an auxiliary regression's added columns have coefficients of zero."""
    name += f", {larger.covariance.label}" if larger.covariance else ""
    return f_result(name, larger.test(), larger.gained, larger.denominator_df)


@checked
@serial_blas()
def raintest(
    fit: object, fraction: float = 0.5, order_by: object = None, center: float = 0.5, data: Data | None = None
) -> pd.Series:
    """Utts's rainbow test of linearity: whether a `fraction` of the rows, around `center`, fits better.

    R: ``lmtest::raintest(fit, fraction, order.by, center)``

    >>> from formulacv import lm, load_data, raintest
    >>> raintest(lm("mpg ~ weight", load_data("auto")), order_by="weight").round(4).tolist()
    [1.0348, 196.0, 194.0, 0.4059]
    """
    fit = least_squares_fit("raintest", fit, data)
    q, e = in_order(fit, row_order(fit, order_by))
    n, k = q.shape
    center = check_size("center", center)
    size = int(check_fraction("fraction", fraction) * n)
    low = (center / n if center > 1 else center) - fraction / 2
    start = int(np.ceil(1 + (n - 1) * low)) - 1
    if low < 0 or start + size > n or size <= k:
        raise ArgumentError(f"fraction and center must pick more than {k} rows that lie within the {n}.")
    inner = refit_on(slice(start, start + size), q, e)
    assumed = n - size, size - k
    statistic = (e @ e - inner.rss) / assumed[0] / (inner.rss / assumed[1])
    test = f_result("Rainbow test", statistic, *assumed)
    actual = n - k - (size - inner.rank), size - inner.rank
    scale = actual[0] / assumed[0] / (actual[1] / assumed[1])
    if actual[0] < 1:
        raise FitError("each row outside the middle has a coefficient of its own, so there is no test.")
    if fixed_effects(fit) and misses_its_level(assumed, actual, scale):
        return mended(
            test,
            f_tail(statistic / scale, *actual),
            "the middle rows have only some levels of the fixed effects, so it is that of the F statistic "
            f"on {actual[0]} and {actual[1]} df.",
        )
    return test


@checked
@serial_blas()
def harvtest(fit: object, order_by: object = None, data: Data | None = None) -> pd.Series:
    """Harvey and Collier's test of linearity: the t test that the recursive residuals have mean zero.

    R: ``lmtest::harvtest(fit, order.by)``

    >>> from formulacv import harvtest, lm, load_data
    >>> harvtest(lm("mpg ~ weight", load_data("auto")), order_by="weight").round(4).tolist()
    [2.5551, 389.0, 0.011]
    """
    fit = least_squares_fit("harvtest", fit, data)
    errors = recursive_residuals(*in_order(fit, row_order(fit, order_by)))
    statistic = abs(errors.mean()) / errors.std(ddof=1) * np.sqrt(len(errors))
    df = len(errors) - 1
    return result("Harvey-Collier test", statistic=statistic, df=df, p_value=two_sided_p(statistic, df))


def recursive_residuals(q: Floats, e: Floats) -> Floats:
    """Each row's standardised error, as predicted from the rows before it, where those can predict it."""
    from formulacv.solvers.least_squares.recursive import recursive_residuals

    if len(e) - q.shape[1] < 2:
        raise FitError("recursive residuals need at least two residual df.")
    errors = recursive_residuals(np.asfortranarray(q).T, np.ascontiguousarray(e))
    return errors[~np.isnan(errors)]


@checked
@serial_blas()
def jtest(first: object, second: object, data: Data | None = None, vcov: object = None) -> pd.DataFrame:
    """Davidson and MacKinnon's J test: a row for each model, with the other's fitted values added to it.

    R: ``lmtest::jtest(first, second, vcov. = )``

    >>> from formulacv import jtest, load_data
    >>> jtest("mpg ~ weight", "mpg ~ log(weight)", data=load_data("auto")).round(3)
                     estimate  std_error  statistic  p_value
    M1 + fitted(M2)     1.330      0.247      5.392    0.000
    M2 + fitted(M1)    -0.338      0.250     -1.349    0.178
    """
    rows = []
    for own, other in _rivals("jtest", first, second, data, vcov):
        larger = _not_nested(augmented(own, explained_part(other)))
        test = result("J test", **coefficient_table(larger).iloc[-1])
        rows.append(withheld(test, _OVERFITTED) if _non_nested_size(own, other, 1) > MAX_SIZE else test)
    return table_of(rows, ["M1 + fitted(M2)", "M2 + fitted(M1)"])


@checked
@serial_blas()
def encomptest(first: object, second: object, data: Data | None = None, vcov: object = None) -> pd.DataFrame:
    """The encompassing test: a row for each model, with the F test of adding the other's columns to it.

    R: ``lmtest::encomptest(first, second, vcov. = )``

    >>> from formulacv import encomptest, load_data
    >>> encomptest("mpg ~ weight", "mpg ~ log(weight)", data=load_data("auto")).round(3)
               statistic   df  df_residual  p_value
    M1 vs. ME     29.069  1.0        389.0    0.000
    M2 vs. ME      1.821  1.0        389.0    0.178
    """
    pairs = _rivals("encomptest", first, second, data, vcov)
    rows = []
    working = {fit: fit.working.arrays() for fit, _ in pairs}
    for own, other in pairs:
        ours, theirs = (weighted(working[fit][0], working[fit][2]) for fit in (own, other))
        # Only the directions that this model lacks are added, so that the columns are far from collinear.
        overlap = theirs.T @ ours
        shared, directions = np.linalg.eigh(overlap @ overlap.T)
        added = (directions[:, shared < 1 - 1e-12].T @ working[other][2].T).T
        rows.append(_f_test("", _not_nested(augmented(own, added, working[own]))))
    return table_of(rows, ["M1 vs. ME", "M2 vs. ME"])


@checked
@serial_blas()
def coxtest(first: object, second: object, data: Data | None = None) -> pd.DataFrame:
    """Cox's test: a row for each model, of whether the other fits as badly as it would if this one held.

    R: ``lmtest::coxtest(first, second)``

    >>> from formulacv import coxtest, load_data
    >>> coxtest("mpg ~ weight", "mpg ~ log(weight)", data=load_data("auto")).round(3)
                     estimate  std_error  statistic  p_value
    fitted(M1) ~ M2   -20.557      3.695     -5.563    0.000
    fitted(M2) ~ M1     5.138      3.863      1.330    0.183
    """
    pairs = _rivals("coxtest", first, second, data, None)
    rows = []
    if any(own.covariance for own, _ in pairs):
        raise ArgumentError("coxtest compares normal likelihoods, so it has no robust form; use jtest.")
    columns = {fit: weighted(fit.sample.weights, fit.working.columns()) for fit, _ in pairs}
    squares = {fit: fit.dispersion * fit.df_residual for fit, _ in pairs}
    for own, other in pairs:
        fitted = weighted(own.sample.weights, explained_part(own))
        gap = fitted - columns[other] @ (fitted @ columns[other])
        if gap @ gap < 1e-20 * (fitted @ fitted):
            raise ArgumentError(_NESTED)
        left = gap - columns[own] @ (gap @ columns[own])
        expected = squares[own] + gap @ gap
        estimate = own.nobs / 2 * np.log(squares[other] / expected)
        error = np.sqrt(own.nobs * squares[own] * (left @ left)) / expected
        z = estimate / error
        p_value = two_sided_p(z, np.inf)
        test = result("Cox test", estimate=estimate, std_error=error, statistic=z, p_value=p_value)
        # The standard error divides the sum of squares by the number of rows, and not by its df.
        size = _non_nested_size(own, other, own.nobs / own.df_residual)
        rows.append(withheld(test, _OVERFITTED) if size > MAX_SIZE else test)
    return table_of(rows, ["fitted(M1) ~ M2", "fitted(M2) ~ M1"])


_NESTED = "one of these models is nested in the other; compare them with waldtest or anova."
_OVERFITTED = (
    "with so few rows in each level of the fixed effects, the fitted values follow the errors, and this "
    "test rejects a model that is true. Use encomptest."
)


def _non_nested_size(own: Parametric, other: Parametric, inflation: float) -> float:
    """The size of the J test or Cox's, of the model `own`, if either fit has fixed effects."""
    ours = fixed_effects(own)
    theirs = fixed_effects(other)
    if not (ours or theirs):
        return 0.0
    # Each effect that only the rival has puts one variance of the errors into its fitted values.
    extra = theirs.count_beyond(ours) if theirs else 0
    if not extra:
        return chisq_size(1, inflation)
    plain = replace(own, covariance=None)
    error = _not_nested(augmented(plain, explained_part(other))).standard_errors[-1]
    return chisq_size(1, inflation, (extra * error) ** 2)


def _not_nested(larger: Augmented) -> Augmented:
    if not larger.gained:
        raise ArgumentError(_NESTED)
    return larger


def _rivals(
    name: str, first: object, second: object, data: Data | None, vcov: object
) -> list[tuple[Parametric, Parametric]]:
    """Each of two models of one response, paired with the other."""
    first, second = (least_squares_fit(name, fit, data, vcov) for fit in (first, second))
    first.sample.check_same_rows(second.sample)
    ours = first.problem
    theirs = second.problem
    if not (np.array_equal(ours.y, theirs.y) and np.array_equal(ours.y_less_offset, theirs.y_less_offset)):
        raise ArgumentError(f"{name} needs two models of one response, with the same offset if any.")
    return [(first, second), (second, first)]
