"""An estimate: what a model learned from some rows. Users never hold one; they hold a `Fit` made of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import add
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self, final

import numpy as np
import pandas as pd

from formulacv.contract.criteria import gaussian_log_lik, information_criteria
from formulacv.contract.families import Family, Response
from formulacv.contract.shortcuts import Predictor
from formulacv.errors import ArgumentError
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.report.tables import Tabular
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample

if TYPE_CHECKING:
    from formulacv.contract.model import Model

UNSEEN = "Test rows with a level that their training rows lack get the average over levels"


class Search(NamedTuple):
    """The stepwise search that chose an estimate's terms: the search as a model, and the way that it went."""

    model: "Model"
    path: Tabular


@dataclass(frozen=True, eq=False, repr=False)
class Estimate(ABC):
    """Only `means` has to be written. What is not marked `final` may be overridden, to offer more."""

    model: "Model"
    problem: Problem
    search: Search | None = field(default=None, kw_only=True)

    # The types that `predict` and `residuals` take. The first of each is R's default.
    prediction_types: ClassVar[tuple[str, ...]] = ("response",)
    residual_types: ClassVar[tuple[str, ...]] = ("response",)
    # False for a model that estimates only some effects, and so has no `means`.
    predicts: ClassVar[bool] = True

    # Predictions.

    @abstractmethod
    def means(self, frame: Frame, rows: Rows) -> Floats:
        """The predicted response for some rows of a frame, whose terms are as they were learned here.

        This is what a comparison scores. With several classes, it has a column of probabilities for each.
        """

    def predicted(self, type: str, frame: Frame, rows: Rows) -> Floats:
        """What `predict` gives, for one of the `prediction_types`."""
        return self.means(frame, rows)

    def fitted(self) -> Floats:
        """What `fitted` gives, for each row of the sample."""
        return self.means_at(self.sample, EVERY_ROW)

    def residuals(self, type: str) -> Floats:
        """What `residuals` gives, for each row of the sample and one of the `residual_types`."""
        return self.response_on(self.sample).y - self.fitted()

    # Coefficients, and the likelihood.

    def coefficients(self) -> pd.Series | pd.DataFrame | None:
        """What `coef` gives, or None if the model has none."""
        return None

    @property
    def df(self) -> float:
        """The number of coefficients that were estimated, or its effective equivalent; NaN if unknown."""
        return np.nan

    @property
    def log_lik(self) -> float:
        """The log-likelihood; NaN if there is none. For that of the family, return `family_log_lik()`."""
        return np.nan

    @property
    def maximises_likelihood(self) -> bool:
        """Whether `log_lik` is the most that the terms allow, as a likelihood-ratio test takes it to be."""
        return False

    @property
    def parameters(self) -> float:
        """What AIC counts: the `df`, and the dispersion if the likelihood estimates it."""
        return self.df + self.family.scale_parameters

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        """The log density, or log probability, of the `response` at some rows of a `view`."""
        return self.family.log_density(response.y, means, self.mean_deviance, response.trials)

    def measures(self) -> dict[str, float]:
        """What `glance` gives."""
        return {"df": self.df, "log_lik": self.log_lik, **self.criteria, "nobs": self.nobs}

    @property
    def estimator_name(self) -> str:
        """What a paper's table calls the method, such as "2SLS" or "Probit"."""
        name = self.model.function or self.model.label.partition("(")[0]
        return name[:1].upper() + name[1:]

    # What a comparison tells its reader.

    @property
    def caveats(self) -> list[str]:
        """What a reader should know about this fit when it is to a training set."""
        return []

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        """What a reader should know about the predictions for some rows of a `view`, and for how many."""
        unseen = [design.unseen(sample.frame, sample.rows_at(positions)) for design in self.designs]
        return {UNSEEN: int(np.sum(np.any(np.broadcast_arrays(*unseen), axis=0)))}

    # For a model whose columns, rows or response are not simply its problem's.

    @property
    def design(self) -> Design:
        """The columns that the coefficients are for."""
        return self.problem.design

    @property
    def designs(self) -> list[Design]:
        """Every design that predicting needs."""
        return [self.design]

    @property
    def grouping_variables(self) -> frozenset[str]:
        """The variables that say which random effect a row has. They have no slopes."""
        return frozenset()

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of any fixed effects."""
        return ()

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight."""
        return self.sample.nobs

    @property
    def weighted_rows(self) -> Rows:
        """The positions of the rows that count in the likelihood, as those of zero weight do not."""
        return EVERY_ROW if self.sample.weights is None else np.flatnonzero(self.sample.weights)

    @property
    def residual_rows(self) -> Rows:
        """The positions of the rows that have residuals."""
        return EVERY_ROW

    @property
    def family(self) -> Family:
        return self.model.family

    def response_on(self, sample: Sample) -> Response:
        """The response on any rows, with its classes coded as they are here."""
        return self.family.response(self.terms.left, sample, *self._coding)

    # For a model that is made of others, or is a path of fits.

    def combining(self, predict: Callable[[Predictor], Floats]) -> Floats:
        """`predict(self)`. One that rescales or averages other fits does that to their predictions instead.

        Each of those then builds on its own forecasts, on the scale of its own response.
        """
        return predict(self)

    @property
    def unwrapped(self) -> "Estimate":
        """The estimate that the user gets, without any rescaling that a comparison put around it."""
        return self

    def candidate(self) -> "Model":
        """The model that this stands for in a comparison. For the result of a search, that is the search."""
        return self.search.model if self.search else self.model.as_candidate(self._parts)

    @property
    def resampled_model(self) -> "Model":
        """The model to fit to each resample of the bootstrap."""
        return self.model

    def at_point(self, **point: object) -> tuple["Estimate", str]:
        """Of a path of fits, the one at `s` or `size`; and what to call it."""
        for name in point:
            raise ArgumentError(
                f"{name}= is for {'a glmnet fit' if name == 's' else 'a regsubsets result'}; leave it out."
            )
        return self, self.formula

    def on(self, share: Sample) -> Self:
        """The same estimates, on a share of the rows."""
        return self if share is self.sample else replace(self, problem=self.problem.at(share))

    # For speed.

    @property
    def rss(self) -> float | Floats | None:
        """The weighted sum of squared errors in training, if that is known without predicting the rows."""
        return None

    @property
    def mean_deviance(self) -> float:
        """On the training rows. It is the dispersion at which the likelihood is greatest."""
        deviance, weight, _ = self._training_sums
        return float(deviance / weight)

    # What follows from the above.

    @final
    @property
    def sample(self) -> Sample:
        return self.problem.sample

    @final
    @property
    def terms(self) -> Terms:
        return self.problem.terms

    @final
    @property
    def formula(self) -> str:
        """The formula with all its parts as R prints it, with any dot written out."""
        return self.model.written(self._parts)

    @final
    @property
    def title(self) -> str:
        """What a message calls this fit."""
        return f"this {self.model.function} fit" if self.model.function else self.model.label

    @final
    @property
    def criteria(self) -> dict[str, float]:
        """AIC, AICc and BIC."""
        return information_criteria(self.log_lik, self.parameters, self.nobs)

    @final
    def family_log_lik(self) -> float:
        """The log-likelihood of the model's family at the fitted means."""
        deviance, _, squares = self._training_sums
        if self.family.is_linear:
            return float(gaussian_log_lik(deviance, self.nobs, self.sample.log_weights, squares))
        means = self.means_at(self.sample, EVERY_ROW)
        return self.family.log_lik(self.response_on(self.sample), means, deviance)

    @final
    def view(self, sample: Sample) -> Sample:
        """A sample as this fit reads it, with the terms as they were learned in training."""
        own = self.sample.frame
        if own is sample.frame:
            return sample
        return replace(sample, frame=own if own.table is sample.table else own.applied_to(sample.table))

    @final
    def means_at(self, sample: Sample, positions: Rows) -> Floats:
        """The `means` at some positions of a `view`. A path of fits has a column for each point."""
        return self.means(sample.frame, sample.rows_at(positions))

    @property
    def _parts(self) -> tuple[Terms, ...]:
        """Each formula's terms. A problem that is a bare matrix has none, and its `terms` says so."""
        return self.problem.parts or (self.terms,)

    @cached_property
    def _training_sums(self) -> Floats:
        """On the training rows: the deviance, the weight, and the response's weighted sum of squares."""
        return self.sample.reduce(self._sums_on, add)

    def _sums_on(self, share: Sample) -> Floats:
        response = self.response_on(share)
        deviance = self.family.deviance(
            response.y, self.means_at(self.view(share), EVERY_ROW), response.weights
        )
        return np.array([deviance, response.weights.sum(), np.sum(response.weights @ response.y**2)])

    @cached_property
    def _coding(self) -> tuple[str | None, ...]:
        """The response's classes, among all the rows that a training set was taken from."""
        if not self.family.of_classes:
            return ()
        origin = self.sample.rows if self.sample.origin is None else self.sample.origin
        return self.family.response(self.terms.left, replace(self.sample, origin=origin)).coding
