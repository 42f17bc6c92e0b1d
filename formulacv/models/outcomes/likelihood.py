"""An estimate by maximum likelihood. Its model gives a row's density, and it gives the predictions.

The solver's parameters are those of each part in turn, and then any *extras*, such as the log of a scale.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import FitError, listed, warn
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.outcomes.base import Outcome, Part, on_every_row, with_weight
from formulacv.models.regression.separation import SEPARATED, drifts
from formulacv.report.labels import labels
from formulacv.report.summary import dropped_lines
from formulacv.sample.sample import Sample
from formulacv.solvers.least_squares.lstsq import lengths
from formulacv.solvers.likelihood.newton import Density, LinearPredictor, Maximum, Objective, simplest
from formulacv.verbs.coefficients import covariance_notes
from formulacv.verbs.parametric_fit import ParametricFit

OPEN = "Training sets that say nothing of some coefficients take those linear predictors as 0"
# The step by which predictions are differenced. Every predictor is on a scale of about 1.
_STEP = 1e-4

# Takes the values of the predictors to one type of prediction.
Prediction = Callable[[list[Floats]], Floats]


def indexes(parts: Sequence[Part], sample: Sample, extras: int = 0) -> list[LinearPredictor]:
    """The parts' predictors on some rows, and a constant one for each extra."""
    built: dict[int, Floats] = {}
    found = []
    start = 0
    for part in parts:
        if (key := id(part.linear.solution)) not in built:
            built[key] = part.columns(sample)
        found.append(
            LinearPredictor(built[key], slice(start, start := start + part.width), part.offset(sample))
        )
    return found + [
        LinearPredictor(np.ones((1, len(sample))), slice(at, at + 1)) for at in range(start, start + extras)
    ]


def objective_of(
    density: Callable[..., Density], parts: Sequence[Part], sample: Sample, y: Any, extras: int = 0
) -> Objective:
    """`y` has an entry for each of the sample's rows."""
    rows = with_weight(sample)
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    y = y if rows is sample else y[np.flatnonzero(sample.weights)]  # type: ignore[arg-type]
    return Objective(density, indexes(parts, rows, extras), y, weights / weights.sum())


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodEstimate(Parametric):
    """A subclass gives `from_predictors`. `parts` has the design of each linear predictor."""

    model: Outcome
    parts: Sequence[Part]
    objective: Objective
    maximum: Maximum

    @abstractmethod
    def from_predictors(self, type: str, predictors: list[Floats]) -> Floats:
        """A type of prediction, from the values of each part's predictor and of each extra."""

    def prediction_on(self, type: str, frame: Frame, rows: Rows) -> Prediction:
        """`from_predictors` for some rows. A model whose predictions need more of a row overrides this."""
        return partial(self.from_predictors, type)

    def measures(self) -> dict[str, float]:
        values = {**self.extra_measures(), "df": self.df, "log_lik": self.log_lik, **self.criteria}
        return values | {"df_residual": self.df_residual, "nobs": self.nobs}

    def by_coefficient(self, values: Floats, name: str) -> pd.Series | pd.DataFrame:
        count = self.n_coefficients
        return pd.Series(values[:count], labels(self.names[:count]), name=name, copy=True)

    @property
    def designs(self) -> list[Design]:
        return list({id(part.design): part.design for part in self.parts}.values())

    @property
    def parameters(self) -> float:
        return self.rank

    @property
    def df_residual(self) -> float:
        return self.nobs - self.rank

    def without_ambiguous(self) -> Self:
        return replace(self, parts=[part.without_ambiguous() for part in self.parts])

    @property
    def log_lik(self) -> float:
        """The log-likelihood. A row of weight 2 counts as two rows."""
        return self.maximum.value * self._weight

    @property
    def separated(self) -> bool:
        """Whether this is a limiting fit, with some infinite estimates."""
        return bool(self.maximum.flat.size and np.isinf(self.values).any())

    def accepted(self, hint: str = "Try fewer terms.") -> Self:
        """This fit, unless the search failed, or it ended at a limit that the user did not ask for."""
        if not self.maximum.converged:
            raise FitError(f"{self.model.label} did not converge. {hint}")
        if not self.maximum.flat.size:
            return self
        rows = np.nan_to_num(self.to_values)
        fit = replace(self, maximum=simplest(self.objective, self.maximum, _unit_rows(rows)))
        if fit.separated and not fit.model.takes_limits(fit.sample):
            if not fit.limit_warning:
                raise FitError(
                    f"separation in {fit.formula}: some rows can be predicted perfectly, so the estimates of "
                    f"{listed(fit._infinite, 5)} are infinite. Drop those terms or rows, merge the levels, "
                    "or pass separation='limit' for the limiting fit."
                )
            warn(fit.limit_warning)
        return fit

    @property
    def limit_warning(self) -> str:
        """Of a limiting fit: what to tell the user, if the limit is a usual answer and not a fault."""
        return ""

    @property
    def caveats(self) -> list[str]:
        return [SEPARATED if self.separated else OPEN] * bool(self.maximum.flat.size)

    @cached_property
    def to_values(self) -> Floats:
        """Takes the solver's parameters to the coefficients and the extras. `names` covers the first ones."""
        blocks = [part.to_coefficients for part in self.parts]
        blocks.append(np.eye(self.rank - sum(part.width for part in self.parts)))
        matrix = np.zeros((sum(map(len, blocks)), self.rank))
        top = 0
        left = 0
        for block in blocks:
            matrix[top : (top := top + len(block)), left : (left := left + block.shape[1])] = block
        return matrix

    @cached_property
    def values(self) -> Floats:
        """Those that the likelihood leaves open are NaN, and those that run off are infinite."""
        values = self.to_values @ self.maximum.parameters
        if not self.maximum.flat.size:
            return values
        rows = _unit_rows(np.nan_to_num(self.to_values))
        away = self.maximum.runaway
        runs = np.abs(moves := rows @ away) > 1e-6 * (1 + np.linalg.norm(away))
        limits = np.where(runs & ~np.isnan(values), np.copysign(np.inf, moves), np.nan)
        return np.where(drifts(rows, self.maximum.flat), limits, values)

    @property
    def estimates(self) -> Floats:
        return self.values[: len(self.names)]

    @cached_property
    def whole_root(self) -> Floats:
        """`bread_root`, with a row for each of the `values`."""
        root = self.to_values @ self.maximum.root / np.sqrt(self._weight)
        root[~np.isfinite(self.values)] = np.nan
        return root

    @cached_property
    def bread_root(self) -> Floats:
        return self.whole_root[: len(self.names)]

    @property
    def rank(self) -> int:
        """The number of parameters that could be estimated."""
        return len(self.maximum.parameters)

    @property
    def df(self) -> float:
        return sum(part.width for part in self.parts)

    def scores(self) -> Floats:
        scores = self.objective.scores(self.maximum.parameters)
        return on_every_row(self, scores @ (self.maximum.root * np.sqrt(self._weight)))

    def row_influence(self, combinations: Floats) -> Floats:
        # With several linear predictors, a row pulls through each of them.
        directions = combinations @ self.maximum.root.T
        squares = sum(np.square(directions[:, index.at] @ index.columns) for index in self.objective.indexes)
        return (np.sqrt(squares) * self.objective.weights).T

    def _indexed(self, frame: Frame, rows: Rows) -> tuple[list[LinearPredictor], list[Floats]]:
        extras = self.rank - sum(part.width for part in self.parts)
        found = indexes(self.parts, Sample(frame, rows), extras)
        parameters = self.maximum.parameters
        return found, [
            parameters[at] @ columns + (0 if shift is None else shift) for columns, at, shift in found
        ]

    def predictors(self, frame: Frame, rows: Rows) -> list[Floats]:
        return self._indexed(frame, rows)[1]

    @np.errstate(all="ignore")
    def predicted(self, type: str, frame: Frame, rows: Rows) -> Floats:
        return self.prediction_on(type, frame, rows)(self.predictors(frame, rows))

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.predicted("response", frame, rows)

    @np.errstate(all="ignore")
    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        found, predictors = self._indexed(frame, rows)
        prediction = self.prediction_on(type, frame, rows)
        total = weights @ prediction(predictors)
        gradient = np.zeros((self.rank, *total.shape))
        for index, rates in zip(found, self._rates(prediction, predictors)):
            gradient[index.at] = (index.columns * weights) @ rates
        return np.array([total, *(self.maximum.root.T @ gradient / np.sqrt(self._weight))])

    @np.errstate(all="ignore")
    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        found, predictors = self._indexed(frame, rows)
        root = self.maximum.root / np.sqrt(self._weight)
        whitened = [index.columns.T @ root[index.at] for index in found]
        # By predictor, row, and class if there are several.
        rates = np.array(list(self._rates(self.prediction_on(type, frame, rows), predictors)))
        by_class = np.moveaxis(np.atleast_3d(rates), -1, 0)
        errors = [self.error_of(np.einsum("pi,pij->ij", own, whitened)) for own in by_class]
        return np.transpose(errors).reshape(rates.shape[1:])

    def _rates(self, prediction: Prediction, predictors: list[Floats]) -> Iterator[Floats]:
        """The predictions' derivative by each predictor in turn, from central differences."""
        for j, predictor in enumerate(predictors):
            up, down = (
                prediction([*predictors[:j], predictor + step, *predictors[j + 1 :]])
                for step in (_STEP, -_STEP)
            )
            yield (up - down) / (2 * _STEP)

    @np.errstate(all="ignore")
    def density_at(self, sample: Sample, positions: Rows, y: Any) -> Floats:
        """The log density of `y` at some rows. What only a limiting fit could make so small is impossible."""
        predictors = self.predictors(sample.frame, sample.rows_at(positions))
        found = self.objective.density(predictors, y).value
        return np.where(found < -700, -np.inf, found) if self.separated else found

    @property
    def _weight(self) -> float:
        return float(self.parts[0].size ** 2)

    @property
    def n_coefficients(self) -> int:
        """How many of the `names` R counts as coefficients."""
        return sum(part.design.width - part.skip for part in self.parts)

    @property
    def _infinite(self) -> list[str]:
        return [name for name, value in zip(self.names, self.values) if np.isinf(value)]

    def extra_measures(self) -> dict[str, float]:
        """What `glance` starts with."""
        return {}


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodFit(ParametricFit):
    """A fit by maximum likelihood, whose standard errors are from the observed information."""

    _estimate: LikelihoodEstimate

    @property
    def separated(self) -> bool:
        """Whether this is a limiting fit, with some infinite estimates."""
        return self._estimate.separated

    def _notes(self) -> list[str]:
        limit = ["This is the limiting fit, in which some estimates are infinite."] * self.separated
        return covariance_notes(self._estimate) + limit + dropped_lines(self._estimate.sample.dropped)


def _unit_rows(matrix: Floats) -> Floats:
    return matrix / np.maximum(lengths(matrix.T), 1e-300)[:, None]
