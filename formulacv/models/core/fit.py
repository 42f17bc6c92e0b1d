"""What every fit provides. `docs/architecture.md` shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from operator import add
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, Suggesting
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.models.core.criteria import gaussian_log_lik, information_criteria
from formulacv.models.core.families import Family, Response
from formulacv.report.tables import Printout, Table
from formulacv.sample.gather import new_rows
from formulacv.sample.partitioned.rowless import by_partition
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample

UNSEEN = "Test rows with a level that their training rows lack get the average over levels"


class Predictor(ABC):
    """What scoring needs of a fit."""

    # The `Model` that was fitted.
    model: Any

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    @abstractmethod
    def mean_deviance(self) -> float:
        """On the training rows. It is the dispersion at which the likelihood is greatest."""

    @abstractmethod
    def means_at(self, sample: Sample, positions: Rows) -> Floats:
        """The predictions for some rows of a `view`. A path of fits has a column for each point."""

    def combining(self, predict: Callable[[Any], Any]) -> Any:
        """`predict(self)`. A fit that rescales or averages other fits does that to their predictions instead.

        Each of those then builds on its own forecasts, on the scale of its own response.
        """
        return predict(self)

    def view(self, sample: Sample) -> Sample:
        """The sample as this fit reads it, with the terms as they were learned in training."""
        return sample

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        """The log density, or log probability, of the `response` at some rows of a `view`."""
        return self.family.log_density(response.y, means, self.mean_deviance, response.trials)

    @property
    def remarks(self) -> list[str]:
        """What a reader should know about this fit when it is to a training set."""
        return []

    def doubts(self, sample: Sample, positions: Rows) -> dict[str, int]:
        """What a reader should know about predictions for some rows of a `view`, and for how many."""
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Predictor, Suggesting):
    """A fitted model. Only `means` has to be written. `model` and `problem` are for the package's own use."""

    model: Any
    problem: Problem

    @abstractmethod
    def means(self, frame: Frame, rows: Rows) -> Floats:
        """The predicted response for some rows of a frame, whose terms are as they were learned here.

        Under the multinomial family, it has a column of probabilities for each class.
        """

    @property
    def df(self) -> float:
        """The number of coefficients that were estimated, or its equivalent; NaN if there is none."""
        return np.nan

    @property
    def log_lik(self) -> float:
        """The log-likelihood; NaN if there is none."""
        return np.nan

    @property
    def parameters(self) -> float:
        """What AIC counts: the coefficients, and the dispersion if the likelihood estimates it."""
        return self.df + self.family.scale_parameters

    # The verbs.

    @property
    def formula(self) -> str:
        """The formula as R prints it, with any dot written out. R: ``formula(fit)``."""
        return self.terms.formula().text if self.terms.dotted else self.terms.text

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of any fixed effects."""
        return ()

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight."""
        return self.sample.nobs

    def coef(self) -> Any:
        """The coefficients. R: ``coef(fit)``."""
        raise ArgumentError(f"{self.model.label} has no coefficients.")

    def predict(self, newdata: Any = None) -> Any:
        """Predictions, NaN for an incomplete row. R: ``predict(fit, newdata)``."""
        return self.expected(newdata)

    def fitted(self) -> Any:
        """The fitted means, under the data's row labels. R: ``fitted(fit)``."""
        return self._by_row(self.means_at(self.sample, EVERY_ROW), "fitted")

    def residuals(self) -> Any:
        """The response less the fitted means. R: ``resid(fit)``."""
        return self._by_row(self.read(self.sample).y - self.means_at(self.sample, EVERY_ROW), "residual")

    def tidy(self) -> pd.DataFrame:
        """A row for each coefficient. R: ``broom::tidy(fit)``."""
        return self.coef().to_frame("estimate")

    def glance(self) -> pd.Series:
        """The fit in one row: its df, likelihood and criteria. R: ``broom::glance(fit)``."""
        values = {"df": self.df, "log_lik": self.log_lik, **self.criteria, "nobs": self.nobs}
        return pd.Series(values, dtype=float)

    def augment(self) -> pd.DataFrame:
        """The rows used, with `.fitted` and `.resid`. R: ``broom::augment(fit)``."""
        rows = self.sample.table.whole().iloc[self.sample.rows].iloc[self.shown_rows]
        for name, values in {".fitted": self.fitted(), ".resid": self.residuals()}.items():
            # A response of several classes has a column for each.
            columns = values.to_frame(name) if values.ndim == 1 else values.add_prefix(f"{name}_")
            rows = rows.assign(**{label: column.to_numpy() for label, column in columns.items()})
        return rows

    def summary(self) -> Any:
        """A printout of the fit. R: ``summary(fit)``."""
        return Printout(Table(self.glance().to_frame(self.model.label).T).to_text())

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return Printout(repr(self))._repr_html_()

    # What follows is for the package's own use.

    @property
    def sample(self) -> Sample:
        return self.problem.sample

    @property
    def terms(self) -> Terms:
        return self.problem.terms

    @property
    def design(self) -> Design:
        return self.problem.design

    @property
    def designs(self) -> list[Design]:
        """Every design that predicting needs."""
        return [self.design]

    @property
    def shown(self) -> "Fit":
        """What the user is given as this fit."""
        return self

    @property
    def shown_rows(self) -> Any:
        """The positions of the rows that have residuals."""
        return slice(None)

    @property
    def criteria(self) -> dict[str, float]:
        return information_criteria(self.log_lik, self.parameters, self.nobs)

    @property
    def rss(self) -> Any:
        """The weighted sum of squared errors in training, if that is known without predicting the rows."""
        return None

    @cached_property
    def _sums(self) -> Floats:
        """On the training rows: the deviance, the weight, and the response's weighted sum of squares."""
        return self.sample.reduce(self._sums_on, add)

    def _sums_on(self, share: Sample) -> Floats:
        response, means = self.read(share), self.means_at(self.view(share), EVERY_ROW)
        deviance = self.family.deviance(response.y, means, response.weights)
        return np.array([deviance, response.weights.sum(), np.sum(response.weights @ response.y**2)])

    @property
    def mean_deviance(self) -> float:
        return float(self._sums[0] / self._sums[1])

    def family_log_lik(self) -> float:
        """The log-likelihood of the model's family at the fitted means."""
        deviance, _, squares = self._sums
        if self.family.is_linear:
            return float(gaussian_log_lik(deviance, self.nobs, self.sample.log_weights, squares))
        return self.family.log_lik(self.read(self.sample), self.means_at(self.sample, EVERY_ROW), deviance)

    def read(self, sample: Sample) -> Response:
        """The response on any rows, with its classes coded as they are in this fit."""
        return self.family.response(self.terms.left, sample, *self._classes)

    @cached_property
    def _classes(self) -> tuple[str | None, ...]:
        if not self.family.of_classes:
            return ()
        origin = self.sample.rows if self.sample.origin is None else self.sample.origin
        return self.family.response(self.terms.left, replace(self.sample, origin=origin)).coding

    def candidate(self) -> Any:
        """The model that this fit stands for in a comparison."""
        return replace(self.model, formula=written_out(self.terms))

    def narrowed(self, **point: Any) -> tuple["Fit", str]:
        """Of a path of fits, the one at `s` or `size`; and what to call it."""
        for name in point:
            raise ArgumentError(
                f"{name}= is for {'a glmnet fit' if name == 's' else 'a regsubsets result'}; leave it out."
            )
        return self, self.terms.text

    @by_partition
    def expected(self, newdata: Any = None) -> Any:
        """The predictions that are scored, which are always on the response's scale."""
        return self.combining(lambda fit: fit._labelled(*fit.over(fit.means, newdata), "fit"))

    def on(self, share: Sample) -> Self:
        """The same estimates, on a share of the rows."""
        return self if share is self.sample else replace(self, problem=self.problem.at(share))

    def view(self, sample: Sample) -> Sample:
        if (own := self.sample.frame) is sample.frame:
            return sample
        return replace(sample, frame=own if own.table is sample.table else own.applied_to(sample.table))

    def means_at(self, sample: Sample, positions: Rows) -> Floats:
        return self.means(sample.frame, sample.rows_at(positions))

    def doubts(self, sample: Sample, positions: Rows) -> dict[str, int]:
        unseen = [design.unseen(sample.frame, sample.rows_at(positions)) for design in self.designs]
        return {UNSEEN: int(np.sum(np.any(np.broadcast_arrays(*unseen), axis=0)))}

    def over(self, function: Callable[[Frame, Rows], Floats], newdata: Any) -> tuple[Floats, pd.Index]:
        """`function` of the new data's complete rows, or of the fit's own, with NaN for the others."""
        if newdata is None:
            return function(self.sample.frame, self.sample.rows), self.sample.index
        frame, rows = new_rows(self.designs, self.sample.frame, newdata, self.means)
        found = function(frame, rows)
        values = np.full((len(frame), *found.shape[1:]), np.nan)
        values[rows] = found
        return values, frame.table.index

    def _by_row(self, values: Floats, name: str) -> Any:
        return self._labelled(values.copy(), self.sample.index, name)

    def _labelled(self, values: Floats, index: pd.Index, name: str) -> Any:
        if values.ndim == 1:
            return pd.Series(values, index, name=name, copy=False)
        return pd.DataFrame(values, index, self.read(self.sample).levels or None, copy=False)


def written_out(terms: Terms) -> Formula:
    """The formula without its dot. A variable that it removes is still named, since its gaps drop rows."""
    formula, used = terms.formula(), {node.key for node in (terms.left, *terms.predictors)}
    removed = [node for node in terms.variables if node.key not in used]
    right = Node("chain", ("-",) * len(removed), (formula.right, *removed)) if removed else formula.right
    return Formula(formula.left, right)
