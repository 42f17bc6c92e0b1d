"""What would change if each row were left out. For a glm, these are the usual one-step approximations."""

from collections.abc import Callable
from functools import wraps
from typing import cast

import numpy as np
import pandas as pd

from formulacv.errors import Function, check_choice, checked
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.auxiliary import weighted
from formulacv.inference.needs import regression_of
from formulacv.inference.results import HypothesisTests, in_full
from formulacv.solvers.distributions import two_sided_p
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.rows import padded


class _Rows:
    """What the measures are made of. Rows without weight are left out, and leverage 1 gives NaN, as in R."""

    def __init__(self, name: str, fit: object) -> None:
        fit = regression_of(name, fit)
        used = fit.weighted_rows
        self.table = fit.influence.iloc[used]
        self.hat, self.sigma = (self.table[name].to_numpy() for name in ("hat", "sigma"))
        self.room = np.where(self.hat < 1, 1 - self.hat, np.nan)
        self.deviance = fit.residuals("deviance")[used]
        self.pearson = fit.residuals("pearson")[used]

    def series(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values, self.table.index, name=name)


def _lined_up(fill: float) -> Callable[[Function], Function]:
    """Makes a measure of a fit with na.exclude have `fill` for each row that was dropped, as in R."""

    def decorate(measure: Function) -> Function:
        @wraps(measure)
        def public(model: object, *args: object, **options: object) -> pd.Series | pd.DataFrame:
            values = measure(model, *args, **options)
            # The measures call each other with the estimate, and need its own rows.
            return (
                padded(estimate_of(measure.__name__, model), values, fill)
                if isinstance(model, Fit)
                else values
            )

        return checked(cast(Function, public))

    return decorate


@_lined_up(np.nan)
def rstandard(model: object, type: str = "deviance") -> pd.Series:
    """The residuals over their SEs. The `type` "predictive" gives the leave-one-out errors."""
    model = regression_of("rstandard", model)
    rows = _Rows("rstandard", model)
    types = ["sd.1", "deviance", "pearson", "predictive"]
    type = check_choice("type", in_full(type, types), types)
    if type == "predictive":
        return rows.series(rows.pearson / rows.room, "rstandard")
    residuals = rows.pearson if type == "pearson" else rows.deviance
    return rows.series(residuals / np.sqrt(model.dispersion * rows.room), "rstandard")


@_lined_up(np.nan)
def rstudent(model: object) -> pd.Series:
    """The residuals over their SEs, each estimated without its own row."""
    model = regression_of("rstudent", model)
    rows = _Rows("rstudent", model)
    size = np.sqrt(rows.deviance**2 + rows.hat * rows.pearson**2 / rows.room)
    # As in R, a negative binomial's are rescaled too, since its theta was estimated.
    scale = 1.0 if model.family.name in ("binomial", "poisson") else rows.sigma
    return rows.series(np.sign(rows.deviance) * size / scale, "rstudent")


@_lined_up(0.0)
def dfbeta(model: object) -> pd.DataFrame:
    """How much each row adds to each coefficient."""
    model = regression_of("dfbeta", model)
    rows = _Rows("dfbeta", model)
    known = ~model.undefined
    moves = (
        weighted(model.working.weights, model.working.columns())[model.weighted_rows]
        @ model.bread_root[known].T
    )
    moves *= np.nan_to_num(rows.deviance / rows.room)[:, None]
    return pd.DataFrame(moves, rows.table.index, pd.Index(model.names)[known])


@_lined_up(0.0)
def dfbetas(model: object) -> pd.DataFrame:
    """How many SEs each row adds to each coefficient."""
    model = regression_of("dfbetas", model)
    sigma = _Rows("dfbetas", model).sigma
    return dfbeta(model) / np.outer(sigma, np.linalg.norm(model.bread_root[~model.undefined], axis=1))


@_lined_up(np.nan)
def dffits(model: object) -> pd.Series:
    """How many SEs each row adds to its own fitted value."""
    rows = _Rows("dffits", model)
    return rows.series(rows.deviance * np.sqrt(rows.hat) / (rows.sigma * rows.room), "dffit")


@_lined_up(np.nan)
def covratio(model: object) -> pd.Series:
    """The factor by which leaving each row out changes the determinant of the covariance."""
    model = regression_of("covratio", model)
    rows = _Rows("covratio", model)
    df = model.df_residual
    squares = rows.deviance**2 / (rows.sigma**2 * rows.room)
    return rows.series(1 / (rows.room * ((df - 1 + squares) / df) ** model.rank), "cov_r")


@_lined_up(np.nan)
def cooks_distance(model: object) -> pd.Series:
    """Cook's distance."""
    return _Rows("cooks_distance", model).table["cooksd"].rename("cook_d")


@checked
def influence_measures(model: object) -> pd.DataFrame:
    """All of these measures, and a column `influential` for the rows that R would star."""
    model = regression_of("influence_measures", model)
    from scipy.special import fdtri

    hat = _Rows("influence_measures", model).table["hat"]
    betas = dfbetas(model).add_prefix("dfb_")
    table = pd.concat([betas, dffits(model), covratio(model), cooks_distance(model), hat], axis=1)
    k = model.rank
    df = model.df_residual
    # These are Belsley, Kuh and Welsch's rules of thumb.
    return table.assign(
        influential=(betas.abs() > 1).any(axis=1)
        | (table["dffit"].abs() > 3 * np.sqrt(k / df))
        | ((1 - table["cov_r"]).abs() > 3 * k / df)
        | (table["cook_d"] > fdtri(k, df, 0.5))
        | (hat > 3 * k / (k + df))
    )


@checked
def outlierTest(model: object, cutoff: float = 0.05, n_max: int = 10) -> pd.DataFrame:
    """The studentised residuals that are significant by Bonferroni's bound, or else the largest."""
    model = regression_of("outlierTest", model)
    t = rstudent(model).dropna()
    p_value = two_sided_p(
        t.to_numpy(), model.df_residual - 1 if model.conventions.joint_test == "F" else np.inf
    )
    table = HypothesisTests(t.to_frame()).assign(
        p_value=p_value, bonferroni_p=np.minimum(len(t) * p_value, 1)
    )
    table = table.sort_values("p_value", kind="stable")
    return table.head(min(max(int((table["bonferroni_p"] <= cutoff).sum()), 1), n_max))
