"""The multinomial logit, for classes that have no order."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.memory import check_fits
from formulacv.models.outcomes.base import Part, written_call
from formulacv.models.outcomes.classes import ClassesEstimate, ClassesFit, OfClasses
from formulacv.models.outcomes.likelihood import objective_of
from formulacv.models.regression.separation import takes_limit
from formulacv.parallel import serial_blas
from formulacv.report.outcomes import multinom_print
from formulacv.report.tables import Printout
from formulacv.sample.problem import Problem
from formulacv.solvers.likelihood.newton import Density, maximise
from formulacv.verbs.fit import as_fit, by_partition
from formulacv.verbs.registry import Example, register


class Multinomial(OfClasses):
    function = "multinom"

    @serial_blas()
    def estimate(self, problem: Problem) -> "MultinomEstimate":
        if offsets := problem.terms.offsets:
            raise offsets[0].error("multinom takes no offset, since each class would need its own.")
        response, weighed, shares = self.read(problem)
        parts = [Part.of(weighed, response.y[:, 0])] * (len(shares) - 1)
        size = len(parts) * parts[0].width
        check_fits(6 * size**2, f"the information of {size:,} coefficients", "Use fewer classes or terms.")
        objective = objective_of(_density, parts, weighed.sample, np.asfortranarray(response.y))
        # The start is the Newton step from the classes' shares, which is a regression.
        near = np.maximum(shares, 0.01)
        working = np.log(near) + objective.y / near
        start = objective.indexes[0].columns @ (
            (working[:, 1:] - working[:, :1]) * objective.weights[:, None]
        )
        found = maximise(objective, start.T.ravel())
        return MultinomEstimate(
            self, problem, parts, objective, found, dict(zip(response.levels, shares))
        ).accepted()


def _chances(predictors: list[Floats]) -> tuple[Floats, Floats]:
    """The probabilities, with a row for each class, and their logs."""
    logs = np.array([np.zeros(len(predictors[0])), *predictors])
    logs -= logs.max(axis=0)
    chances = np.exp(logs)
    total = chances.sum(axis=0)
    return chances / total, logs - np.log(total)


def _density(predictors: list[Floats], y: Floats) -> Density:
    chances, logs = _chances(predictors)
    own = chances[1:]
    second = (
        chance * (own[k] - 1 if k == j else own[k])
        for j, chance in enumerate(own)
        for k in range(j, len(own))
    )
    return Density(np.einsum("ij,ji->j", logs, y), list(y.T[1:] - own), second)


class MultinomEstimate(ClassesEstimate):
    estimator_name = "Multinomial logit"

    @cached_property
    def names(self) -> list[str]:
        names = self.design.names
        return (
            [f"{level}:{name}" for level in self.levels[1:] for name in names]
            if len(self.parts) > 1
            else names
        )

    def from_predictors(self, type: str, predictors: list[Floats]) -> Floats:
        return _chances(predictors)[0].T

    def by_coefficient(self, values: Floats, name: str) -> pd.Series | pd.DataFrame:
        if len(self.parts) == 1:
            return super().by_coefficient(values, name)
        rows, columns = self._axes
        return pd.DataFrame(values.reshape(len(rows), -1).copy(), rows.view(), columns.view(), copy=False)

    @cached_property
    def _axes(self) -> tuple[pd.Index, pd.Index]:
        return pd.Index(self.levels[1:]), pd.Index(self.design.names)


@as_fit.register(MultinomEstimate)
class MultinomFit(ClassesFit):
    """What `multinom` returns. With two classes, its results are those of the second, as in R."""

    @by_partition
    def predict(
        self, newdata: Data | None = None, *, type: str | None = None, **uncertainty: Any
    ) -> pd.Series | pd.DataFrame:
        """The likeliest "class", or a column of "probs" for each. R: ``predict(fit, newdata, type)``."""
        found = super().predict(newdata, type=type, **uncertainty)
        if found.ndim == 1 or len(self.levels) > 2:
            return found
        return found.xs(self.levels[1], axis=1, level=1) if found.columns.nlevels > 1 else found.iloc[:, 1]

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        call = written_call(self._estimate)
        return Printout(multinom_print(call, self.coef(), self.se(), self.glance(), self._notes()))

    def __repr__(self) -> str:
        return multinom_print(written_call(self._estimate), self.coef(), None, self.glance(), [])


@register(Multinomial, Example("grade ~ {terms}"))
def multinom(
    formula: str,
    data: Data | None = None,
    *,
    weights: Column | None = None,
    subset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
    trace: bool = False,
) -> MultinomFit:
    """Fit the log odds of each class against the first, by maximum likelihood.

    The response is a factor, text, whole numbers, or counts as in ``cbind(a, b, c)``. `coef` and `se` have
    a row for each class but the first. `tidy`, `vcov` and `confint` name a coefficient as "class:column".
    `trace` does nothing, since nothing is printed while fitting.

    R: ``nnet::multinom(formula, data, weights, subset)``

    >>> from formulacv import load_data, multinom
    >>> multinom("origin ~ mpg", load_data("auto")).coef().round(3)
       (Intercept)    mpg
    2       -5.248  0.168
    3       -6.791  0.226
    """
    model = Multinomial.of(formula, limits=takes_limit(separation))
    problem = model.problem(
        data, weights=weights, subset=subset, contrasts=contrasts, index=index, na_action=na_action
    )
    return MultinomFit(model.estimate(problem))
