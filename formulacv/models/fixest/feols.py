"""Least squares with absorbed fixed effects, and with instruments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from formulacv.errors import checked
from formulacv.models.core.criteria import r_squared
from formulacv.models.core.model import Model, Shortcut
from formulacv.models.fixest.fit import FixestFit, options_of, rows_to_fit
from formulacv.models.fixest.formula import Absorbing
from formulacv.models.transformed.columns import Columns, Equation, in_stable_basis
from formulacv.parallel import serial_blas
from formulacv.resampling.folds import Folds
from formulacv.sample.problem import Problem


@checked
def feols(
    formula: str,
    data: Any = None,
    *,
    cluster: Any = None,
    vcov: str | None = None,
    weights: Any = None,
    subset: Any = None,
    offset: Any = None,
    index: Any = None,
    fixef_rm: str = "perfect_fit",
) -> "FeolsFit":
    """Fit a linear model with any number of fixed effects, and with instruments.

    The formula is ``y ~ x | firm + region^year | price ~ cost``. After the first bar come the fixed effects,
    where `^` crosses two variables. Last come any endogenous regressors and their instruments.

    - `cluster` is as in `robust`. `vcov` is "iid" (the default), "hetero", or "cluster" or "twoway" for the
      first one or two effects. With `index`, it may be "DK" (Driscoll-Kraay) or "NW" (Newey-West).
    - `index` names the unit and the time, for lags such as ``l(x, 1:2)``. It is fixest's `panel.id`.
    - Rows that are alone in a level are dropped and counted, unless `fixef_rm` is "none".

    A column that the effects absorb has a coefficient of NaN.

    R: ``fixest::feols(fml, data, cluster = ~ firm)``

    >>> from formulacv import feols, load_data
    >>> fit = feols("invest ~ value + capital | firm + year", load_data("grunfeld"), cluster="firm")
    >>> fit.tidy()[["estimate", "std_error"]].round(4)
             estimate  std_error
    value      0.1167     0.0115
    capital    0.3514     0.0479
    """
    model = Within.of(formula, **options_of(cluster, vcov, fixef_rm))
    return model.fit_to(data, weights=weights, subset=subset, offset=offset, index=index)


class Within(Absorbing):
    @serial_blas()
    def fit(self, problem: Problem) -> "FeolsFit":
        problem, levels, removed = rows_to_fit(self, problem)
        problem, instruments = self.designs(problem)

        def fit_with(equation: Equation) -> FeolsFit:
            if levels:
                from formulacv.models.transformed.absorbed import absorb

                return FeolsFit(self, problem, equation, *absorb(equation, problem, levels), removed)
            columns = Columns(equation.matrix(problem), problem.sample.weights)
            return FeolsFit(self, problem, equation, columns, equation.solve(columns))

        return in_stable_basis(fit_with, problem, instruments, absorbing=bool(levels)).as_asked()

    @classmethod
    def shortcuts(
        cls, models: Sequence[Model], problems: Sequence[Problem], folds: Folds
    ) -> list[Shortcut | None]:
        from formulacv.models.fixest.folds import shortcut

        return [shortcut(model, problem, folds) for model, problem in zip(models, problems)]


@dataclass(frozen=True, eq=False, repr=False)
class FeolsFit(FixestFit):
    """What `feols` returns."""

    function = "feols"
    title = "OLS"

    @property
    def is_least_squares(self) -> bool:
        return not self.model.instrumented

    @property
    def r2_measures(self) -> dict[str, Any]:
        within = r_squared(self.deviance, self.columns.squares(self.columns.each[-1]))
        return super().r2_measures | ({"within_r2": within} if self.effects else {})

    @property
    def footer(self) -> dict[str, float]:
        r2, weight = self.r2_measures, self.problem.weights.sum()
        within = {"Within R2": r2["within_r2"]} if self.effects and self.rank else {}
        return {"RMSE": np.sqrt(self.deviance / weight), "Adj. R2": r2["adj_r2"], **within}
