"""The model and the estimate of `heckit`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.conventions import Conventions
from formulacv.contract.criteria import adjusted_r2
from formulacv.contract.estimate import UNSEEN
from formulacv.contract.families import Family, Response
from formulacv.contract.kinds import SELECTED_OUTCOME
from formulacv.contract.model import Model, written_out
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, DataError, FormulaError, check_choice
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.language.bars import split_formula
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms, updated
from formulacv.formula.rows import complete_rows
from formulacv.formula.values import EVERY_ROW, Floats, Matrix, Rows
from formulacv.models.censored.equations import LARGEST_RHO, Equations, Solution
from formulacv.models.outcomes.base import Part
from formulacv.parallel import serial_blas
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.likelihood.censored import log_normal_tail
from formulacv.solvers.likelihood.selection import selection_density
from formulacv.verbs.rows import ByRow

# What the names of each equation's coefficients start with.
PREFIXES = {"selection": "selection_", "outcome": "outcome_"}
RATIO = "invMillsRatio"
# The types of prediction that need the selection's equation alone.
OF_SELECTION = ("prob", "index")


class SelectedOutcomes(Family):
    """An outcome, with whether it is seen. Its `y` is 0 where it is not."""

    kind = SELECTED_OUTCOME
    has_dispersion = False
    text = "the selection and its outcome together"

    def response(self, node: Node, sample: Sample, *coding: str | None) -> Response:
        value = sample.response(node)
        assert isinstance(value, Matrix)
        y, seen = value.at(EVERY_ROW).T
        return Response(y, np.ones(len(y)) if sample.weights is None else sample.weights, observed=seen)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """NaN, since the likelihood has no saturated model."""
        return np.nan * (y - mu)


@dataclass(frozen=True, eq=False, repr=False)
class Heckman(Model):
    """`formula` is the outcome's, and `others` has the selection's. Both have the response `Selected(s, y)`.

    As one text, it is written ``s ~ z | y ~ x``.
    """

    method: str = "2step"
    family: Family = field(default=SelectedOutcomes("selection", "identity", "selection"), kw_only=True)

    function = "heckit"
    repeatable = True
    transforms_back = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, ["2step", "ml"])

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        parts = split_formula(formula)
        if len(parts) != 2 or not all(part.left for part in parts):
            raise FormulaError(
                "heckit takes two formulas, each with a response and no bar, as in "
                "heckit('works ~ age + kids', 'wage ~ age', data)."
            )
        return cls(*parts[1:], **options)._with_equations(*parts)

    @property
    def equations(self) -> tuple[Formula, Formula]:
        """The selection's formula and the outcome's, as the user writes them."""
        assert self.formula.left
        indicator, outcome = self.formula.left.args
        return Formula(indicator, self.others[0].right), Formula(outcome, self.formula.right)

    @property
    def text(self) -> str:
        return " | ".join(equation.text for equation in self.equations)

    @property
    def label(self) -> str:
        equations = (equation.text for equation in self.equations)
        return f"heckit({', '.join([*equations, *self.written_options])})"

    def written(self, parts: Sequence[Terms]) -> str:
        return (self.as_candidate(parts) if any(terms.dotted for terms in parts) else self).text

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        return replace(self, formula=written_out(parts[0]), others=(written_out(parts[1]),))

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        """One formula changes the outcome's equation. Two, with a bar between, change each in turn."""
        if len(changes) > 2:
            raise changes[2].right.error("an update has two parts at most: the selection, then the outcome.")
        edits = [*split_formula(". ~ ."), *changes][-2:]
        if edits[1].left and edits[1].left.function == "Selected":
            # A search passes back the formula as it is kept here.
            edits[1] = Formula(edits[1].left.args[1], edits[1].right)
        pairs = zip(parts[::-1], self.equations, edits)
        return self._with_equations(
            *(updated(replace(terms, response=own.left), edit).formula() for terms, own, edit in pairs)
        )

    @serial_blas()
    def estimate(self, problem: Problem) -> "HeckitEstimate":
        if not problem.sample.has_rows:
            raise ArgumentError("heckit needs its rows in memory. Pass data.compute().")
        equations = Equations.of(problem)
        solution = equations.two_step() if self.method == "2step" else equations.maximum_likelihood()
        return HeckitEstimate(self, problem, (equations.selection, equations.outcome), solution)

    def _with_equations(self, selection: Formula, outcome: Formula) -> Self:
        assert selection.left and outcome.left
        sides = (selection.left, outcome.left)
        response = replace(
            outcome.left, kind="call", value="Selected", args=sides, labels=(None, None), spelling=None
        )
        if selection.left.source == outcome.left.source:
            response = replace(response, start=selection.left.start)
        return replace(
            self,
            formula=Formula(response, outcome.right, selected_only=True),
            others=(Formula(response, selection.right),),
        )


@dataclass(frozen=True, eq=False, repr=False)
class HeckitEstimate(Parametric):
    model: Heckman
    # The selection's, and the outcome's.
    parts: Sequence[Part]
    solution: Solution
    # If set, the one type of prediction that is wanted, so that new data needs only its variables.
    only_type: str = field(default="", kw_only=True)
    # The values to predict with, if some of them are not shown as estimates.
    predicting_with: Floats | None = field(default=None, kw_only=True)

    # The outcome's mean for anyone, given selection, and given none; and the selection's probit.
    prediction_types = ("unconditional", "conditional", "unselected", *OF_SELECTION)
    conventions = Conventions("t")
    equation_names = tuple(PREFIXES)

    @property
    def estimates(self) -> Floats:
        return self.solution.estimates

    @property
    def bread_root(self) -> Floats:
        return self.solution.bread_root

    def scores(self) -> Floats:
        return self.solution.scores()

    @cached_property
    def names(self) -> list[str]:
        pairs = zip(PREFIXES.values(), self.parts)
        slopes = [prefix + name for prefix, part in pairs for name in part.design.names]
        return [*slopes, *[RATIO] * self.is_two_step, "sigma", "rho"]

    def of_equation(self, table: ByRow, name: str) -> ByRow:
        """One equation's rows of a table, under their own names. As in R, the ratio is the outcome's."""
        if check_choice("part", name, ["full", *PREFIXES]) == "full":
            return table
        own = table[
            table.index.str.startswith(PREFIXES[name]) | ((table.index == RATIO) & (name == "outcome"))
        ]
        return own.set_axis(own.index.str.removeprefix(PREFIXES[name]))

    @property
    def is_two_step(self) -> bool:
        return self.model.method == "2step"

    @property
    def undefined(self) -> NDArray[np.bool_]:
        """Also the two steps' sigma and rho, which as in R have no standard errors."""
        return np.isnan(self.bread_root.sum(axis=1))

    @property
    def design(self) -> Design:
        return self.parts[1].design

    @property
    def designs(self) -> list[Design]:
        if self.only_type in OF_SELECTION:
            return [self.parts[0].design]
        return [self.design] if self.only_type == "unconditional" else [self.design, self.parts[0].design]

    @property
    def response_name(self) -> str:
        return self.terms.left.args[1].text

    @property
    def main_names(self) -> dict[str, str]:
        return {PREFIXES["outcome"] + name: name for name in self.design.names}

    @property
    def estimator_name(self) -> str:
        return "Heckman two-step" if self.is_two_step else "Heckman ML"

    @property
    def df(self) -> float:
        return sum(part.width for part in self.parts)

    @property
    def parameters(self) -> float:
        return self.df + 2

    @property
    def df_residual(self) -> float:
        return self.nobs - self.parameters

    @property
    def log_lik(self) -> float:
        """NaN for the two steps. A row of weight 2 counts as two rows."""
        return self.solution.log_lik

    @property
    def caveats(self) -> list[str]:
        return list(self.solution.caveats)

    @cached_property
    def selected(self) -> NDArray[np.bool_]:
        return np.asarray(self.response_on(self.sample).observed, bool)

    def measures(self) -> dict[str, float]:
        count = int(np.count_nonzero(self.problem.weights[self.selected]))
        values = {"sigma": self.estimates[-2], "rho": self.estimates[-1], "df": self.df}
        if self.is_two_step:
            adjusted = adjusted_r2(self.solution.r2, self.parts[1].width + 1, count, self.terms.intercept)
            values |= {"r2": self.solution.r2, "adj_r2": adjusted}
        values |= {"log_lik": self.log_lik, **self.criteria, "df_residual": self.df_residual}
        return values | {"n_selected": count, "nobs": self.nobs}

    def without_ambiguous(self) -> Self:
        parts = [part.without_ambiguous() for part in self.parts]
        lost = np.flatnonzero(np.concatenate([part.linear.undefined for part in parts]))
        estimates = self.estimates.copy()
        root = self.bread_root.copy()
        estimates[lost] = root[lost] = np.nan
        solution = self.solution._replace(estimates=estimates, bread_root=root)
        return replace(self, solution=solution, predicting_with=self._values)

    # Predictions.

    def predicted(self, type: str, frame: Frame, rows: Rows) -> Floats:
        """The outcome has no prediction at a level that only unselected rows have."""
        found = self._predicted(type, frame, rows)
        return found if type in OF_SELECTION else np.where(self.design.unseen(frame, rows), np.nan, found)

    def _predicted(self, type: str, frame: Frame, rows: Rows) -> Floats:
        from scipy.special import ndtr

        if type == "unconditional":
            return self._predictor(1, frame, rows)
        index = self._predictor(0, frame, rows)
        if type in OF_SELECTION:
            return ndtr(index) if type == "prob" else index
        sign = 1 if type == "conditional" else -1
        return self._predictor(1, frame, rows) + sign * self._covariance * log_normal_tail(sign * index)[1]

    def means(self, frame: Frame, rows: Rows) -> Floats:
        """The outcome's mean given selection. A row that lacks its regressors gets the selected rows' mean.

        Such a row was not selected, so its log score does not depend on this.
        """
        found = self._predicted("conditional", frame, rows)
        lacking = np.isnan(found)
        if lacking.any():
            response = self.response_on(self.sample)
            found[lacking] = np.average(response.y, weights=response.weights * self.selected)
        return found

    def fitted(self) -> Floats:
        return self.predicted("unconditional", self.sample.frame, self.sample.rows)

    def residuals(self, type: str) -> Floats:
        return np.where(self.selected, self.response_on(self.sample).y - self.fitted(), np.nan)

    def prediction_range(self, type: str) -> tuple[float, float]:
        return (0.0, 1.0) if type == "prob" else (-np.inf, np.inf)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        rows = sample.rows_at(positions)
        sigma, rho = self.estimates[-2:]
        angle = np.arctanh(rho if abs(rho) < 1 else np.sign(rho) * LARGEST_RHO)
        index = self._predictor(0, sample.frame, rows)
        mean = np.where(response.observed == 1, self._predictor(1, sample.frame, rows), 0)
        predictors = [index, mean, np.log([sigma]), np.array([angle])]
        return selection_density(predictors, np.array([response.y, response.observed]).T).value

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        """The outcome's levels matter only in the rows that have an outcome."""
        rows = np.arange(len(sample.frame))[sample.rows_at(positions)]
        seen = sample.frame[self.terms.left].inputs[1][rows] == 1
        selection, outcome = (part.design.unseen(sample.frame, rows) for part in self.parts)
        return {UNSEEN: int(np.sum(selection | (outcome & seen)))}

    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        values = self.predicted(type, frame, rows)
        if lacking := np.count_nonzero(np.isnan(values)):
            raise DataError(
                f"{lacking:,} of the unselected rows lack a regressor of the outcome, so they have no "
                "prediction to average. Pass the rows that you mean as newdata."
            )
        slopes = weights @ self._gradients(type, frame, rows)
        return np.append(weights @ values, slopes @ np.nan_to_num(self.bread_root))

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        return self.error_of(self._gradients(type, frame, rows) @ np.nan_to_num(self.bread_root))

    @property
    def _values(self) -> Floats:
        """The estimates, with 0 for the collinear columns."""
        return np.nan_to_num(self.estimates) if self.predicting_with is None else self.predicting_with

    @property
    def _covariance(self) -> float:
        """That of the two errors, which is the coefficient of the inverse Mills ratio."""
        return float(self.estimates[-2] * self.estimates[-1])

    def _span(self, equation: int) -> slice:
        start = equation * self.parts[0].design.width
        return slice(start, start + self.parts[equation].design.width)

    def _lacks_outcome_terms(self, frame: Frame, rows: Rows) -> NDArray[np.bool_]:
        lacking = np.ones(len(frame), bool)
        lacking[complete_rows(frame, self.terms.predictors)] = False
        return lacking[rows]

    def _predictor(self, equation: int, frame: Frame, rows: Rows) -> Floats:
        with np.errstate(all="ignore"):
            found = self.parts[equation].design.predictor(self._values[self._span(equation)], frame, rows)
        if equation:
            found[self._lacks_outcome_terms(frame, rows) | np.isinf(found)] = np.nan
        return found

    def _gradients(self, type: str, frame: Frame, rows: Rows) -> Floats:
        """The derivatives of some rows' predictions, with a column for each of the `estimates`."""
        gradients = np.zeros((len(self.names), len(Sample(frame, rows)))).T
        if type not in OF_SELECTION:
            gradients[:, self._span(1)] = self.design.matrix(frame, rows)
        if type == "unconditional":
            return gradients
        index = self._predictor(0, frame, rows)
        sign = -1 if type == "unselected" else 1
        tail, ratio, bend = log_normal_tail(sign * index)
        rates = {"index": np.ones(len(index)), "prob": ratio * np.exp(tail)}.get(
            type, self._covariance * bend
        )
        gradients[:, self._span(0)] = self.parts[0].design.matrix(frame, rows) * rates[:, None]
        if type in OF_SELECTION:
            return gradients
        if self.is_two_step:
            gradients[:, -3] = sign * ratio
        else:
            gradients[:, -2:] = np.outer(sign * ratio, self.estimates[-2:][::-1])
        return gradients
