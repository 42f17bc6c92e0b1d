"""What `polr` and `multinom` share: a probability for each class."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.families import Family, Response
from formulacv.errors import ArgumentError, DataError, check_choice, listed
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Data
from formulacv.models.outcomes.base import Outcome
from formulacv.models.outcomes.likelihood import LikelihoodEstimate, LikelihoodFit
from formulacv.sample.problem import Problem
from formulacv.verbs.fit import by_partition

ABSENT = "Training sets that lack a class give it a probability of 0"


@dataclass(frozen=True, eq=False, repr=False)
class OfClasses(Outcome):
    family: Family = field(default=MULTINOMIAL, kw_only=True)

    def read(self, problem: Problem) -> tuple[Response, Problem, Any]:
        """The response; the problem, with any counts among its weights; and each class's share."""
        node = problem.terms.left
        sample = problem.sample
        response = self.family.response(node, sample)
        totals = response.weights @ response.y
        if not totals.any() or not (totals.all() or self.takes_limits(sample)):
            empty = [level for level, total in zip(response.levels, totals) if not total]
            raise node.error(
                f"no row of any weight is in the class {listed(empty)}; leave it out.", DataError
            )
        if response.trials is not None:
            problem = problem.at(replace(sample, weights=response.weights))
        return response, problem, totals / totals.sum()


@dataclass(frozen=True, eq=False, repr=False)
class ClassesEstimate(LikelihoodEstimate):
    # Each class's share of the weight, under its name.
    shares: dict[str, float]

    prediction_types = ("probs",)

    @property
    def levels(self) -> list[str]:
        return list(self.shares)

    @property
    def deviance(self) -> float:
        return -2 * self.log_lik

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.predicted("probs", frame, rows)

    def prediction_range(self, type: str) -> tuple[float, float]:
        return 0, 1

    @cached_property
    def weighted_rows(self) -> Rows:
        return np.flatnonzero(self.response_on(self.sample).weights)

    @property
    def df(self) -> float:
        return self.rank

    @property
    def caveats(self) -> list[str]:
        return super().caveats if all(self.shares.values()) else [ABSENT]

    def extra_measures(self) -> dict[str, float]:
        return {"deviance": self.deviance}


@dataclass(frozen=True, eq=False, repr=False)
class ClassesFit(LikelihoodFit):
    """A fit from `polr` or `multinom`. The `.fitted` of its `augment` is the likeliest class."""

    _estimate: ClassesEstimate

    @property
    def levels(self) -> list[str]:
        """The classes, in order. R: ``fit$lev``."""
        return self._estimate.levels

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood. R: ``deviance(fit)``."""
        return self._estimate.deviance

    @by_partition
    def predict(
        self, newdata: Data | None = None, *, type: str | None = None, **uncertainty: Any
    ) -> pd.Series | pd.DataFrame:
        """The likeliest "class", or a column of "probs" for each. R: ``predict(fit, newdata, type)``.

        Probabilities can have `se_fit` and an `interval`, each of whose columns then has one for each class.
        """
        type = check_choice("type", type or ("probs" if uncertainty else "class"), ["class", "probs"])
        if type == "class" and uncertainty:
            raise ArgumentError(f"a class has no {next(iter(uncertainty))}=; pass type='probs'.")
        chances = super().predict(newdata, type="probs", **uncertainty)
        if type == "probs":
            return chances
        codes = np.where(chances.iloc[:, 0].isna(), -1, chances.to_numpy().argmax(axis=1))
        return pd.Series(pd.Categorical.from_codes(codes, self.levels), chances.index, name="fit")

    def _own_columns(self) -> Mapping[str, Any]:
        return {".fitted": self.predict()}
