"""What a vector autoregression learns, and its forecasts."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from formulacv.contract.conventions import Conventions
from formulacv.contract.families import Response
from formulacv.contract.parametric import Parametric
from formulacv.formula.calendar.timeline import Integers
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.models.series.span import Placed
from formulacv.models.series.var_columns import Solved, System
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.vector_autoregression import continued, lag_matrices, variances_by_shock

if TYPE_CHECKING:
    from formulacv.models.series.var import VectorAutoregression


@dataclass(frozen=True, eq=False, repr=False)
class VarEstimate(Parametric):
    """The coefficients of every equation in turn. The predictions are of the series at `target`."""

    model: "VectorAutoregression"
    system: System
    solved: Solved
    target: int = 0

    @classmethod
    def of(cls, model: "VectorAutoregression", problem: Problem, system: System) -> "VarEstimate":
        return cls(model, problem, system, system.solved())

    # The coefficients.

    @property
    def estimates(self) -> Floats:
        return self.solved.coefficients.T.ravel()

    @property
    def names(self) -> list[str]:
        return [f"{series}:{name}" for series in self.system.names for name in self.system.regressor_names]

    def by_coefficient(self, values: Floats, name: str) -> pd.DataFrame:
        system = self.system
        return pd.DataFrame(
            values.reshape(len(system.names), -1).copy(), system.names, system.regressor_names
        )

    @property
    def lags(self) -> Floats:
        return lag_matrices(self.solved.coefficients, self.system.order)

    @property
    def shock_covariance(self) -> Floats:
        return self.solved.squares / self.df_residual

    @cached_property
    def shocks(self) -> Floats:
        """The residuals, with a column for each equation."""
        values = self.system.values(self.sample.frame, self.sample.rows)
        return values - self.system.regressors() @ self.solved.coefficients

    @cached_property
    def bread_root(self) -> Floats:
        return np.kron(np.linalg.cholesky(self.shock_covariance), np.linalg.inv(self.solved.triangle))

    def scores(self) -> Floats:
        shocks = np.linalg.solve(np.linalg.cholesky(self.shock_covariance), self.shocks.T).T
        regressors = np.linalg.solve(self.solved.triangle.T, self.system.regressors().T).T
        return (shocks[:, :, None] * regressors[:, None]).reshape(len(shocks), -1)

    def with_estimates(self, estimates: Floats) -> Self:
        coefficients = estimates.reshape(len(self.system.names), -1).T
        return replace(self, solved=self.solved._replace(coefficients=coefficients))

    @property
    def conventions(self) -> Conventions:
        return Conventions("t", "F", model_matrix="transformed")

    def model_columns(self, projected: bool = True) -> pd.DataFrame:
        """The regressors that every equation shares."""
        return pd.DataFrame(self.system.regressors(), self.sample.index, self.system.regressor_names)

    @property
    def rank(self) -> int:
        return self.solved.coefficients.size

    @property
    def df_residual(self) -> float:
        return self.nobs - len(self.solved.coefficients)

    # The likelihood: the first equation's in a comparison, and otherwise the system's.

    @property
    def df(self) -> float:
        return len(self.solved.coefficients) if self.model.of_first else self.rank

    @property
    def parameters(self) -> float:
        # As in vars, the system's count leaves out the covariance of the shocks.
        return self.df + self.model.of_first

    @property
    def log_lik(self) -> float:
        squares = self.solved.squares[:1, :1] if self.model.of_first else self.solved.squares
        log_determinant = np.linalg.slogdet(2 * np.pi * squares / self.nobs)[1]
        return float(-self.nobs * (log_determinant + len(squares)) / 2)

    @property
    def unwrapped(self) -> Self:
        return replace(self, model=replace(self.model, of_first=False)) if self.model.of_first else self

    @property
    def estimator_name(self) -> str:
        return f"VAR({self.system.order})"

    # Predictions.

    @property
    def design(self) -> Design:
        """New data has to give only the regressors from outside the system."""
        return self.system.outside

    def response_on(self, sample: Sample) -> Response:
        response = super().response_on(sample)
        if not self.target:
            return response
        return replace(response, y=self.system.values(sample.frame, sample.rows)[:, self.target])

    def means(self, frame: Frame, rows: Rows) -> Floats:
        placed = self.system.span.place(frame, rows)
        origins, starts, origin = self._origins(placed)
        steps = placed.periods - origins[origin]
        lengths = np.zeros(len(origins), int)
        np.maximum.at(lengths, origin, steps)
        order = self.system.order
        slopes = self.solved.coefficients[order * len(self.system.names) :]
        means = np.empty(len(steps))
        # The paths of one length are worked out together.
        for length in np.unique(lengths):
            chosen = np.flatnonzero(lengths == length)
            periods = origins[chosen, None] + 1 + np.arange(length)
            forcing = (self.system.unlagged(placed, periods.ravel()) @ slopes).reshape(*periods.shape, -1)
            paths = continued(self.lags, starts[chosen], forcing)
            own = lengths[origin] == length
            means[own] = paths[chosen.searchsorted(origin[own]), order - 1 + steps[own], self.target]
        return means

    def forecast_errors(self, frame: Frame, rows: Rows) -> Floats:
        return np.sqrt(self._variances(frame, rows, self.shock_covariance))

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        self.system.span.refuse_later(frame, rows)
        return super().prediction_errors(type, frame, rows)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        variances = self._variances(sample.frame, sample.rows_at(positions), self.solved.squares / self.nobs)
        return -(np.log(2 * np.pi * variances) + (response.y - means) ** 2 / variances) / 2

    def _variances(self, frame: Frame, rows: Rows, covariance: Floats) -> Floats:
        placed = self.system.span.place(frame, rows)
        origins, _, origin = self._origins(placed)
        steps = placed.periods - origins[origin]
        return variances_by_shock(self.lags, covariance, steps.max())[steps - 1, self.target].sum(axis=1)

    def _origins(self, placed: Placed) -> tuple[Integers, Floats, Integers]:
        """The periods that the rows are forecast from, the series up to each, and which one each row has.

        An origin is the latest period that a row may see, among those that end a whole run of lags. If
        there is none, its series are NaN.
        """
        order = self.system.order
        timeline = placed.history.table.timed()
        rows = timeline.order[timeline.sorted_periods >= 0]
        values = self.system.values(placed.history, EVERY_ROW)[rows]
        complete = ~np.isnan(values).any(axis=1)
        values = values[complete]
        periods = timeline.period[rows[complete]] - placed.zero
        ends = (
            np.flatnonzero(periods[order - 1 :] - periods[: len(periods) - order + 1] == order - 1)
            + order
            - 1
        )
        latest = periods[ends].searchsorted(placed.first_unknown) - 1
        wanted = np.where(latest < 0, placed.first_unknown - 1, periods[ends[latest]])
        origins, first, origin = np.unique(wanted, return_index=True, return_inverse=True)
        starts = values[ends[latest[first], None] + np.arange(1 - order, 1)]
        starts[latest[first] < 0] = np.nan
        return origins, starts, origin
