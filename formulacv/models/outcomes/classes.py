"""What `polr` and `multinom` share: a probability for each class."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import DataError, check_choice, listed
from formulacv.models.core.classes import MULTINOMIAL
from formulacv.models.core.families import Family, Response
from formulacv.models.outcomes.base import Outcome
from formulacv.models.outcomes.likelihood import LikelihoodFit
from formulacv.sample.partitioned.rowless import by_partition
from formulacv.sample.problem import Problem

ABSENT = "Training sets that lack a class give it a probability of 0"


@dataclass(frozen=True, eq=False, repr=False)
class OfClasses(Outcome):
    family: Family = field(default=MULTINOMIAL, kw_only=True)

    def read(self, problem: Problem) -> tuple[Response, Problem, Any]:
        """The response; the problem, with any counts among its weights; and each class's share."""
        node, sample = problem.terms.left, problem.sample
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
class ClassesFit(LikelihoodFit):
    # Each class's share of the weight, under its name.
    shares: dict[str, float]

    types = ("probs",)

    @by_partition
    def predict(self, newdata: Any = None, *, type: str = "class") -> Any:
        """The likeliest "class", or a column of "probs" for each. R: ``predict(fit, newdata, type)``."""
        chances, index = self.over(self.means, newdata)
        if check_choice("type", type, ["class", "probs"]) == "probs":
            return pd.DataFrame(chances, index, self.levels)
        codes = np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))
        return pd.Series(pd.Categorical.from_codes(codes, self.levels), index, name="fit")

    def augment(self) -> pd.DataFrame:
        """The rows used, with the likeliest class as `.fitted`. R: ``broom::augment(fit)``."""
        return self.sample.table.whole().iloc[self.sample.rows].assign(**{".fitted": self.predict().array})

    @property
    def levels(self) -> list[str]:
        """The classes, in order. R: ``fit$lev``."""
        return list(self.shares)

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood. R: ``deviance(fit)``."""
        return -2 * self.log_lik

    # What follows is for the package's own use.

    @cached_property
    def counted(self) -> Any:
        return np.flatnonzero(self.read(self.sample).weights)

    @property
    def df(self) -> float:
        return self.rank

    @property
    def remarks(self) -> list[str]:
        return super().remarks if all(self.shares.values()) else [ABSENT]

    def _extra_measures(self) -> dict[str, float]:
        return {"deviance": self.deviance}
