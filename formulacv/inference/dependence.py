"""Tests of whether a panel's errors are correlated, over time or across its units."""

from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, FitError, check_choice, checked, warn
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Floats, categories, take
from formulacv.inference.diagnostics.auxiliary import weighted
from formulacv.inference.diagnostics.residuals import bgtest
from formulacv.inference.panels import check_pair, fit_each
from formulacv.inference.results import chisq_result, result
from formulacv.memory import check_fits
from formulacv.models.plm.plm import PlmFit
from formulacv.parallel import serial_blas
from formulacv.solvers.distributions import two_sided_p


@checked
def pbgtest(
    fit: Any,
    order: int | None = None,
    *,
    type: str = "Chisq",
    data: Any = None,
    index: Any = None,
    model: str = "pooling",
    effect: str = "individual",
) -> pd.Series:
    """`bgtest` of a panel model's transformed regression, with its rows in order of unit and time.

    `order` is by default the fewest rows that a unit has. Given a formula and data, it fits `model` first.
    Taking off a unit's mean itself correlates the residuals, so for a within model the test needs many more
    periods than units, and warns otherwise.

    R: ``plm::pbgtest(fit, order, type)``

    >>> from formulacv import load_data, pbgtest, plm
    >>> fit = plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"])
    >>> pbgtest(fit, 1).round(3).tolist()
    [46.3, 1.0, 0.0]
    """
    if isinstance(fit, str):
        (fit,) = fit_each(fit, data, index, effect, model)
    _check_by_period("pbgtest", fit)
    if fit.model.others:
        raise ArgumentError("pbgtest assumes the residuals of least squares, so it takes no instruments.")
    # As in R, the lags run on from one unit into the next, so the units go in the order of their levels.
    units = categories(take(fit.sample.frame[Node("name", fit.panel.names[0])], fit.sample.rows)).codes
    in_order = np.lexsort((fit.panel.groups[1].codes[fit.counted], units[fit.counted]))
    sizes = np.bincount(fit.panel.groups[0].codes, fit.problem.weights > 0)
    order = int(sizes[sizes > 0].min()) if order is None else order
    weights, errors = fit.working
    values = weighted(weights, np.column_stack([errors, fit.slope_columns]))[fit.counted]
    rows = pd.DataFrame(values[in_order]).add_prefix("x")
    found = bgtest("x0 ~ 0 + .", order, type=type, data=rows)
    if fit.panel.names[0] in fit.absorbed and np.count_nonzero(sizes) ** 2 * order > fit.nobs:
        warn(
            "with so few periods for these units and lags, a within model's residuals are correlated even if "
            "its errors are not, so this test rejects too often. Lower order, or test model='random'."
        )
    return found


@checked
@serial_blas()
def pcdtest(
    fit: Any,
    data: Any = None,
    *,
    test: str = "cd",
    index: Any = None,
    model: str | None = None,
    effect: str = "individual",
) -> pd.Series:
    """Test that different units' errors are uncorrelated, from each pair's residuals in their shared periods.

    `test` is Pesaran's "cd"; Breusch and Pagan's "lm", which needs many more periods than units; its scaled
    form "sclm"; or "bcsclm", which corrects that for a within model. "rho" and "absrho" are the mean
    correlation and its mean size. Given a formula and data, it fits `model`, or else each unit by itself.

    R: ``plm::pcdtest(fit, test)``

    >>> from formulacv import load_data, pcdtest, plm
    >>> fit = plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"])
    >>> pcdtest(fit).round(3).tolist()
    [5.823, 0.0]
    """
    check_choice("test", test, ["cd", "lm", "sclm", "bcsclm", "rho", "absrho"])
    apart = isinstance(fit, str) and model is None
    if isinstance(fit, str):
        formula, (fit,) = fit, fit_each(fit, data, index, effect, model or "pooling")
        if apart and (fit.model.others or fit.panel.groups[0].sizes.min() <= fit.rank):
            warn(
                f"a regression for each unit needs more than {fit.rank} rows in each, and no instruments, "
                "so this tests the within model."
            )
            apart, (fit,) = False, fit_each(formula, data, index, effect, "within")
    _check_by_period("pcdtest", fit)
    if test == "bcsclm" and fit.panel.names[0] not in fit.absorbed:
        raise ArgumentError("test='bcsclm' is for a within model with individual or two-way effects.")
    errors = _unit_residuals(fit) if apart else weighted(*fit.working)
    pairs, longest, sums = _correlations(fit, errors)
    name = f"Test of cross-sectional dependence ({test})"
    if test == "lm":
        return chisq_result(name, sums["lm"], pairs)
    if test in ("rho", "absrho"):
        return result(name, statistic=sums[test] / pairs)
    statistic = sums["cd"] / np.sqrt(pairs) if test == "cd" else (sums["lm"] - pairs) / np.sqrt(2 * pairs)
    if test == "bcsclm":
        statistic -= len(np.unique(fit.panel.groups[0].codes[fit.counted])) / (2 * (longest - 1))
    return result(name, statistic=statistic, p_value=two_sided_p(statistic, np.inf))


def _unit_residuals(pooled: PlmFit) -> Floats:
    """Those of a regression for each unit."""
    units, errors, z = pooled.panel.groups[0], pooled.errors, pooled.slope_columns
    for rows in np.split(np.argsort(units.codes), units.sizes.cumsum()[:-1]):
        errors[rows] -= z[rows] @ np.linalg.lstsq(z[rows], errors[rows], 1e-9)[0]
    return errors


def _correlations(fit: PlmFit, errors: Floats) -> tuple[int, int, dict[str, float]]:
    """How many pairs of units have a correlation, the most periods that one shares, and each test's sum."""
    shape = [len(one.sizes) for one in fit.panel.groups]
    check_fits(3 * shape[0] * shape[1], "a table of every unit in every period", "Test fewer units.")
    at = tuple(one.codes[fit.counted] for one in fit.panel.groups)
    present, e = np.zeros((2, *shape))
    present[at], e[at] = 1, errors[fit.counted]
    squares, pairs, longest, sums = e * e, 0, 0, np.zeros(4)
    floor = 1e-12 * squares.sum(axis=1) + 1e-20 * squares.max()
    # A few units at a time against all the later ones, so that no square table of units is held.
    for start in range(0, len(e), step := max(1, 2**17 // len(e))):
        few, rest = slice(start, start + step), slice(start + 1, None)
        shared = present[few] @ present[rest].T
        ours, theirs, count = e[few] @ present[rest].T, present[few] @ e[rest].T, np.maximum(shared, 1)
        own = squares[few] @ present[rest].T - ours * ours / count
        other = present[few] @ squares[rest].T - theirs * theirs / count
        used = np.triu((own > floor[few, None]) & (other > floor[rest]))
        rho = (e[few] @ e[rest].T - ours * theirs / count)[used] / np.sqrt((own * other)[used])
        shared = shared[used]
        sums += [np.sqrt(shared) @ rho, shared @ rho**2, rho.sum(), np.abs(rho).sum()]
        pairs, longest = pairs + len(rho), max(longest, int(shared.max(initial=0)))
    if not pairs:
        raise DataError(
            "no two units have residuals that vary over shared periods, so none has a correlation."
        )
    if lost := (units := int(present.any(axis=1).sum())) * (units - 1) // 2 - pairs:
        warn(f"{lost:,} pairs of units share too few periods to have a correlation, and are left out.")
    return pairs, longest, dict(zip(["cd", "lm", "rho", "absrho"], sums))


def _check_by_period(name: str, fit: Any) -> None:
    check_pair(name, fit, fit)
    if fit.model.kind == "between":
        raise ArgumentError(
            f"{name} needs a residual for each unit and period, and a between model has means."
        )
    if fit.df_residual < 1:
        raise FitError(f"{fit.formula} fits exactly, so {name} has no residuals to test.")
