"""Statistics of a whole fit that `glance` lacks, each worked out only if a table shows it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from formulacv.errors import FormulaCVError
from formulacv.inference.tables import facts
from formulacv.inference.tables.columns import INTERCEPT, Column

_WEAK = "Weak instruments"


def measure(column: Column, name: str) -> float:
    """An entry of `glance` or of `MEASURES`; NaN if the column has none."""
    if name in column.glance:
        return column.glance[name]
    if column.fit is not None and name in MEASURES:
        # A fit may lack what this needs, as one on dask lacks its rows.
        with suppress(FormulaCVError):
            return float(MEASURES[name](column))
    return np.nan


def first_stages(column: Column, entry: str = "statistic") -> dict[str, float]:
    """The F test of each endogenous regressor's instruments. A lone regressor's name is empty."""
    if column.fit is None or not facts.is_instrumented(column.fit):
        return {}
    tests = facts.instrument_tests(column.our_fit)[entry]
    return {name.removeprefix(_WEAK)[2:-1]: value for name, value in tests.items() if name.startswith(_WEAK)}


def with_overall_r2(column: Column) -> Column:
    """plm's R2 of a within model is the within R2. This calls it so, and adds the R2 that feols has."""
    if not column.absorbed or "r2" not in column.glance or "within_r2" in column.glance:
        return column
    glance = dict(column.glance)
    y, weights = facts.response_values(column.our_fit)
    unexplained = glance["deviance"] / (weights @ (y - np.average(y, weights=weights)) ** 2)
    glance["within_r2"] = glance["r2"]
    glance["r2"] = 1 - unexplained
    glance["adj_r2"] = 1 - unexplained * (glance["nobs"] - 1) / (glance["df_residual"] or np.nan)
    return replace(column, glance=glance)


def _errors(column: Column) -> np.ndarray:
    return facts.response_residuals(column.our_fit)


def _response(column: Column) -> np.ndarray:
    return np.asarray(column.our_fit.fitted(), float) + _errors(column)


def _squared_correlation(column: Column) -> float:
    with np.errstate(all="ignore"):
        return np.corrcoef(_response(column), column.our_fit.fitted())[0, 1] ** 2


def _adjusted_within_r2(column: Column) -> float:
    df = measure(column, "df_residual")
    # Averages of sunab's effects stand for more slopes than they have rows.
    slopes = measure(column, "df") if facts.has_cohorts(column.our_fit) else len(column.terms)
    return 1 - (1 - measure(column, "within_r2")) * (df + slopes) / (df or np.nan)


def _wald_f(column: Column) -> float:
    """The test that every slope is zero, under the fit's covariance."""
    if "statistic" in column.glance or column.function not in ("glm", "glm_nb", "rq"):
        return column.glance.get("statistic", np.nan)
    estimates = column.our_fit.coef().dropna().drop(INTERCEPT, errors="ignore")
    covariance = facts.covariance(column.our_fit).loc[estimates.index, estimates.index]
    with suppress(np.linalg.LinAlgError):
        return estimates @ np.linalg.solve(covariance, estimates) / (len(estimates) or np.nan)
    return np.nan


MEASURES: dict[str, Callable[[Column], float]] = {
    "rmse": lambda column: np.sqrt(np.mean(_errors(column) ** 2)),
    "mean_response": lambda column: _response(column).mean(),
    "squared_correlation": _squared_correlation,
    "adj_within_r2": _adjusted_within_r2,
    "wald_f": _wald_f,
}
