"""Tests of whether a panel's errors are correlated, over time or across its units."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.covariance.clusters import sums_by
from formulacv.errors import ArgumentError, DataError, FitError, check_choice, checked, warn
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Floats, categories, take
from formulacv.inference.covariances import plm_sandwich
from formulacv.inference.diagnostics.auxiliary import weighted
from formulacv.inference.diagnostics.residuals import bgtest
from formulacv.inference.diagnostics.validity import LEVEL, MAX_SIZE, f_size, fixed_effects, serial_size
from formulacv.inference.needs import panel_of
from formulacv.inference.panels.effects import by_position, check_unused, fit_each
from formulacv.inference.results import chisq_result, f_result, mended, noted, result, withheld
from formulacv.inputs import Data, TimeIndex
from formulacv.memory import check_fits
from formulacv.models.plm.estimate import PlmEstimate
from formulacv.models.plm.plm import plm
from formulacv.parallel import serial_blas
from formulacv.solvers.distributions import f_tail, two_sided_p


@checked
def pbgtest(
    fit: object,
    order: int | None = None,
    type: str = "Chisq",
    data: Data | None = None,
    model: str | None = None,
    *,
    index: TimeIndex | None = None,
    effect: str | None = None,
) -> pd.Series:
    """`bgtest` of a panel model's transformed regression, with its rows in order of unit and time.

    `order` is by default the fewest rows that a unit has. Given a formula and data, it fits `model` first,
    which is "pooling" by default. Taking off a unit's mean itself correlates the residuals, so a within model
    gets a p-value only if it has more periods than units. Otherwise use `pwartest`.

    R: ``plm::pbgtest(fit, order, type)``

    >>> from formulacv import load_data, pbgtest, plm
    >>> fit = plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"])
    >>> pbgtest(fit, 1).round(3).tolist()
    [46.3, 1.0, 0.0]
    """
    if isinstance(fit, str):
        (fit,) = fit_each(fit, data, index, effect, model or "pooling")
    else:
        check_unused("pbgtest", data=data, index=index, model=model, effect=effect)
    fit = _by_period("pbgtest", fit)
    if fit.model.others:
        raise ArgumentError("pbgtest assumes the residuals of least squares, so it takes no instruments.")
    in_order = _by_unit_and_time(fit)
    sizes = np.bincount(fit.panel.groups[0].codes, fit.problem.weights > 0)
    order = int(sizes[sizes > 0].min()) if order is None else order
    weights = fit.working.weights
    errors = fit.working.residuals
    values = weighted(weights, np.column_stack([errors, fit.working.regressors()]))[fit.weighted_rows]
    rows = pd.DataFrame(values[in_order]).add_prefix("x")
    found = bgtest("x0 ~ 0 + .", order, type=type, data=rows)
    effects = fixed_effects(fit)
    inflation = fit.nobs / fit.df_residual
    if effects and serial_size(effects, in_order, int(order), fit.df_residual, inflation) > MAX_SIZE:
        return withheld(
            found,
            "with so few rows in each level of the fixed effects, the residuals are correlated even if the "
            "errors are not. Use pwartest, or test model='random'.",
        )
    if fit.model.kind == "fd":
        return noted(
            found,
            "The null is that the errors' changes are uncorrelated, which is false if the errors themselves "
            "are. To test the errors themselves, use pwartest.",
        )
    return found


def _by_unit_and_time(fit: PlmEstimate) -> NDArray[np.intp]:
    """What sorts the rows that have weight."""
    # As in R, pbgtest's lags run on from one unit into the next, so the units go in their levels' order.
    units = categories(take(fit.sample.frame[Node("name", fit.panel.names[0])], fit.sample.rows)).codes
    return np.lexsort((fit.panel.groups[1].codes[fit.weighted_rows], units[fit.weighted_rows]))


@checked
def pwartest(
    fit: object,
    data: Data | None = None,
    *,
    index: TimeIndex | None = None,
    effect: str | None = None,
    type: str = "HC0",
) -> pd.Series:
    """Wooldridge's test that the errors of a within model are uncorrelated over time.

    It holds its size in short panels, and under unequal variances. With T periods, uncorrelated errors give
    residuals whose correlation is -1 / (T - 1). The test compares that with the slope of each residual on the
    one before, clustered by unit with `vcovHC`'s `type`. Given a formula and data, it fits the model first.

    R: ``plm::pwartest(fit)``

    >>> from formulacv import load_data, plm, pwartest
    >>> fit = plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"])
    >>> pwartest(fit).round(3).tolist()
    [77.11, 1.0, 207.0, 0.0]
    """
    from scipy.special import fdtri

    if isinstance(fit, str):
        (fit,) = fit_each(fit, data, index, effect, "within")
    else:
        check_unused("pwartest", data=data, index=index, effect=effect)
    fit = _by_period("pwartest", fit)
    if fit.panel.names[0] not in fit.absorbed:
        raise ArgumentError("pwartest is for a within model with individual or two-way effects; use pbgtest.")
    pairs = _successive_residuals(fit)
    count = pairs["unit"].nunique()
    if count < 2 or len(pairs) == count:
        raise DataError("pwartest needs at least two units, and some with more than two periods.")
    pooled = plm("residual ~ before", pairs, index=["unit", "row"], model="pooling")
    slope = pooled.coef()["before"]
    variance = plm_sandwich(panel_of("pwartest", pooled), type, "arellano", "group").loc["before", "before"]
    assumed = -1 / (len(np.unique(fit.panel.groups[1].codes[fit.weighted_rows])) - 1)
    name = "Wooldridge's test for serial correlation in a within model"
    test = f_result(name, (slope - assumed) ** 2 / variance, 1, pooled.df_residual)
    # R takes every unit to have every period, and the units to be many.
    expected = pairs["covariance"].sum() / pairs["variance"].sum()
    adjustment = count / (count - 1)
    critical = fdtri(1, pooled.df_residual, 1 - LEVEL) / adjustment
    # This noncentrality uses the slope's variance under the null, so that it does not depend on the errors.
    if f_size(critical, 1, count - 1, len(pairs) * (expected - assumed) ** 2) > MAX_SIZE:
        return mended(
            test,
            f_tail((slope - expected) ** 2 / (adjustment * variance), 1, count - 1),
            f"it allows for there being {count} units, and for each one's own periods and weights. With "
            f"those, uncorrelated errors give a slope of {expected:.3f}, and this fit's is {slope:.3f}.",
        )
    return test


def _successive_residuals(fit: PlmEstimate) -> pd.DataFrame:
    """Each weighted residual beside its unit's last one `before` it, even across a gap, as in R.

    `covariance` is that of the two, and `variance` that of the earlier, if the errors are uncorrelated and
    have a variance of one.
    """
    order = _by_unit_and_time(fit)
    units = fit.panel.groups[0].codes[fit.weighted_rows][order]
    errors = weighted(fit.working.weights, fit.working.residuals)[fit.weighted_rows][order]
    weights = fit.problem.weights[fit.weighted_rows][order]
    leverage = weights / np.bincount(units, weights)[units]
    later = 1 + np.flatnonzero(units[1:] == units[:-1])
    return pd.DataFrame(
        {
            "unit": units[later],
            "row": later,
            "residual": errors[later],
            "before": errors[later - 1],
            "covariance": -np.sqrt(leverage[later] * leverage[later - 1]),
            "variance": 1 - leverage[later - 1],
        }
    )


@checked
@serial_blas()
def pcdtest(
    fit: object,
    *args: Any,
    data: Data | None = None,
    index: TimeIndex | None = None,
    model: str | None = None,
    test: str | None = None,
    effect: str | None = None,
) -> pd.Series:
    """Test that different units' errors are uncorrelated, from each pair's residuals in their shared periods.

    `test` is Pesaran's "cd", the default; Breusch and Pagan's "lm", which needs more periods than units; its
    scaled form "sclm"; or "bcsclm", which corrects that for a within model. "rho" and "absrho" are the mean
    correlation and its mean size. Given a formula and data, it fits `model`, or else each unit by itself.
    As in R, a fit may be followed by `test`, and a formula by `data`, `index`, `model` and `test`.

    There is no p-value where the test would reject independent errors, as "cd" does with time effects.

    R: ``plm::pcdtest(fit, test)``

    >>> from formulacv import load_data, pcdtest, plm
    >>> fit = plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"])
    >>> pcdtest(fit).round(3).tolist()
    [5.823, 0.0]
    """
    if isinstance(fit, str):
        data, index, model, test = by_position(
            "pcdtest", args, data=data, index=index, model=model, test=test
        )
    else:
        (test,) = by_position("pcdtest", args, test=test)
        check_unused("pcdtest", data=data, index=index, model=model, effect=effect)
    test = check_choice(
        "test", "cd" if test is None else test, ["cd", "lm", "sclm", "bcsclm", "rho", "absrho"]
    )
    apart = isinstance(fit, str) and model is None
    if apart and effect not in (None, "individual"):
        raise ArgumentError(
            "effect= needs a model, such as model='within'; without one, each unit is fitted."
        )
    if isinstance(fit, str):
        formula = fit
        (fit,) = fit_each(fit, data, index, effect, model or "pooling")
        if apart and (fit.model.others or fit.panel.groups[0].sizes.min() <= fit.rank):
            warn(
                f"a regression for each unit needs more than {fit.rank} rows in each, and no instruments, "
                "so this tests the within model."
            )
            apart = False
            (fit,) = fit_each(formula, data, index, effect, "within")
    fit = _by_period("pcdtest", fit)
    if test == "bcsclm" and fit.panel.names[0] not in fit.absorbed:
        raise ArgumentError("test='bcsclm' is for a within model with individual or two-way effects.")
    errors = _unit_residuals(fit) if apart else weighted(fit.working.weights, fit.working.residuals)
    pairs, longest, sums = _correlations(fit, errors)
    name = f"Test of cross-sectional dependence ({test})"
    if test in ("rho", "absrho"):
        return result(name, statistic=sums[test] / pairs)
    if test == "cd":
        statistic = sums["cd"] / np.sqrt(pairs)
        found = result(name, statistic=statistic, p_value=two_sided_p(statistic, np.inf))
        return _checked_cd(found, fit)
    units = len(np.unique(fit.panel.groups[0].codes[fit.weighted_rows]))
    correction = units / (2 * (longest - 1)) if test == "bcsclm" else 0
    statistic = (sums["lm"] - pairs) / np.sqrt(2 * pairs) - correction
    if test == "lm":
        found = chisq_result(name, sums["lm"], pairs)
    else:
        found = result(name, statistic=statistic, p_value=two_sided_p(statistic, np.inf))
    # Under the null, time effects give each pair a correlation of -1 / (units - 1).
    removed, total = _time_df(fit)
    mean = sums["mean"] + removed / total * sums["shared"] / (units - 1) ** 2
    bias = (mean - pairs) / np.sqrt(2 * pairs) - correction
    if _shifted_size(bias, np.sqrt(sums["variance"] / (2 * pairs)), test != "lm") > MAX_SIZE:
        return withheld(found, _lm_fault(test, bool(removed > total / 2)))
    return found


def _time_df(fit: PlmEstimate) -> tuple[float, int]:
    """How many df of the periods' mean residuals the fit has used up, and how many those have."""
    periods = pd.factorize(fit.panel.groups[1].codes[fit.weighted_rows])[0]
    total = max(int(periods.max()), 1)
    if fit.panel.names[1] in fit.absorbed:
        return total, total
    weights = fit.problem.weights[fit.weighted_rows]
    columns = fit.working.regressors()[fit.weighted_rows] * weights[:, None]
    sums = sums_by(periods, columns)
    between = (sums**2).sum(axis=1) @ (1 / np.bincount(periods, weights))
    return between - np.square(sums.sum(axis=0)).sum() / weights.sum(), total


def _checked_cd(test: pd.Series, fit: PlmEstimate) -> pd.Series:
    """Pesaran's test, without its p-value if the fit has taken much of the periods' means from the residuals.

    The statistic is a rescaled sum of squares of those means, which is chi-squared on the df that are left.
    """
    from scipy.special import chdtr, ndtri

    removed, total = _time_df(fit)
    lower = max(total + ndtri(LEVEL / 2) * total * np.sqrt(2 / (total + 1)), 0)
    random_times = fit.model.kind == "random" and fit.model.effect != "individual"
    if random_times or removed > total - 0.5 or chdtr(total - removed, lower) > MAX_SIZE:
        return withheld(
            test,
            "time effects, or regressors that vary only over time, take the mean out of each period's "
            "residuals, so CD is negative even if the errors are independent. Test the model without them, "
            "or with many more units than periods, use test='bcsclm' on a within model.",
        )
    return test


def _shifted_size(mean: float, deviation: float, two_sided: bool) -> float:
    """The size of a z test whose statistic really has this mean and standard deviation."""
    from scipy.special import ndtr, ndtri

    critical = -ndtri(LEVEL / 2 if two_sided else LEVEL)
    # With two periods every correlation is 1 or -1, so the statistic is fixed.
    return float(ndtr((abs(mean) - critical) / deviation)) if deviation else 1.0


def _lm_fault(test: str, has_time_effects: bool) -> str:
    """Why a Lagrange multiplier test of dependence has no p-value, and what to use."""
    causes = "the time effects and the number of periods" if has_time_effects else "so few periods"
    remedy = "test='cd'" + " on the model without time effects" * has_time_effects
    if test != "bcsclm":
        remedy += ", or test='bcsclm' on a within model"
    return f"with {causes} for these units, this test rejects errors that are independent. Use {remedy}."


def _unit_residuals(pooled: PlmEstimate) -> Floats:
    """Those of a regression for each unit."""
    units = pooled.panel.groups[0]
    errors = pooled.working.residuals
    z = pooled.working.regressors()
    for rows in np.split(np.argsort(units.codes), units.sizes.cumsum()[:-1]):
        errors[rows] -= z[rows] @ np.linalg.lstsq(z[rows], errors[rows], 1e-9)[0]
    return errors


def _correlations(fit: PlmEstimate, errors: Floats) -> tuple[int, int, dict[str, float]]:
    """How many pairs of units have a correlation, the most periods that one shares, and each test's sum."""
    shape = [len(grouping.sizes) for grouping in fit.panel.groups]
    check_fits(3 * shape[0] * shape[1], "a table of every unit in every period", "Test fewer units.")
    at = tuple(grouping.codes[fit.weighted_rows] for grouping in fit.panel.groups)
    present, e = np.zeros((2, *shape))
    present[at] = 1
    e[at] = errors[fit.weighted_rows]
    squares = e * e
    pairs = 0
    longest = 0
    sums = np.zeros(7)
    floor = 1e-12 * squares.sum(axis=1) + 1e-20 * squares.max()
    # A few units at a time against all the later ones, so that no square table of units is held.
    step = max(1, 2**17 // len(e))
    for start in range(0, len(e), step):
        few = slice(start, start + step)
        rest = slice(start + 1, None)
        shared = present[few] @ present[rest].T
        ours = e[few] @ present[rest].T
        theirs = present[few] @ e[rest].T
        count = np.maximum(shared, 1)
        own = squares[few] @ present[rest].T - ours * ours / count
        other = present[few] @ squares[rest].T - theirs * theirs / count
        used = np.triu((own > floor[few, None]) & (other > floor[rest]))
        rho = (e[few] @ e[rest].T - ours * theirs / count)[used] / np.sqrt((own * other)[used])
        shared = shared[used]
        sums[:4] += [np.sqrt(shared) @ rho, shared @ rho**2, rho.sum(), np.abs(rho).sum()]
        # The mean and variance of a pair's term in "lm", if the errors are independent and normal.
        means = shared / (shared - 1)
        sums[4:] += [means.sum(), 2 * means**2 @ ((shared - 2) / (shared + 1)), shared.sum()]
        pairs = pairs + len(rho)
        longest = max(longest, int(shared.max(initial=0)))
    if not pairs:
        raise DataError(
            "no two units have residuals that vary over shared periods, so none has a correlation."
        )
    units = int(present.any(axis=1).sum())
    lost = units * (units - 1) // 2 - pairs
    if lost:
        warn(f"{lost:,} pairs of units share too few periods to have a correlation, and are left out.")
    return pairs, longest, dict(zip(["cd", "lm", "rho", "absrho", "mean", "variance", "shared"], sums))


def _by_period(name: str, fit: object) -> PlmEstimate:
    """The estimate of a panel fit that has a residual for each unit and period."""
    fit = panel_of(name, fit)
    if fit.model.kind == "between":
        raise ArgumentError(
            f"{name} needs a residual for each unit and period, and a between model has means."
        )
    if fit.df_residual < 1:
        raise FitError(f"{fit.formula} fits exactly, so {name} has no residuals to test.")
    return fit
