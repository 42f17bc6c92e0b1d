"""A least-squares fit's rows in order of time, and the row that a date stands for."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import cast

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, DataError
from formulacv.formula.calendar.moments import Moment, within_bound
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.auxiliary import in_order, least_squares_fit, row_order
from formulacv.inference.diagnostics.residuals import check_size
from formulacv.inputs import Data
from formulacv.resampling.resamples import Integers


@dataclass(frozen=True, eq=False)
class OrderedRows:
    """The rows of a fit that have weight, sorted by a `row_order`."""

    fit: Parametric
    order: Integers | None

    @classmethod
    def of(cls, name: str, fit: object, data: Data | None, order_by: object) -> "OrderedRows":
        """For the function `name`, which has no robust form. A formula and its data stand for their `lm`."""
        estimate = least_squares_fit(name, fit, data)
        if estimate.covariance:
            raise ArgumentError(
                f"{name} has no robust form here; use sctest's type='supF', or the plain fit."
            )
        y = estimate.problem.y_less_offset[estimate.weighted_rows]
        if np.abs(estimate.working.residuals[estimate.weighted_rows]).max() <= 1e-13 * np.abs(y).max():
            raise DataError(f"the response is constant or fitted exactly, so {name} has nothing to work on.")
        return cls(estimate, row_order(estimate, order_by))

    @cached_property
    def positions(self) -> Integers:
        """Where each row is in the fit's sample."""
        positions = np.arange(len(self.fit.sample))[self.fit.weighted_rows]
        return positions if self.order is None else positions[self.order]

    @cached_property
    def arrays(self) -> tuple[Floats, Floats]:
        """The weighted orthonormal columns and residuals."""
        return in_order(self.fit, self.order)

    @property
    def root_weights(self) -> Floats:
        return np.sqrt(self.fit.problem.weights[self.positions])

    @property
    def names(self) -> list[str]:
        """The names of the coefficients that have estimates."""
        return [name for name, gone in zip(self.fit.names, self.fit.undefined) if not gone]

    def to_regressors(self, name: str) -> Floats:
        """What multiplies the orthonormal columns to give the regressors that have `names`."""
        if self.fit.absorbed:
            raise ArgumentError(f"{name} needs every coefficient, so fit the effects as factors in lm.")
        return np.asarray(np.linalg.inv(self.fit.bread_root[~self.fit.undefined]), float)

    @cached_property
    def times(self) -> pd.Index:
        """Each row's time. If the rows are not one series in order of time, it is their number from 1."""
        if not self._is_dated:
            return pd.RangeIndex(1, len(self.positions) + 1, name="row")
        return pd.Index(self.fit.sample.table.timed().times.iloc[self._table_rows])

    @property
    def labels(self) -> pd.Index:
        """Each row's label in the data."""
        return self.fit.sample.index[self.positions]

    def row(self, name: str, given: object, *, is_first: bool = False) -> int:
        """A row's number from 1: from that number, from a share of the rows, or from a date.

        A date that spans several rows, as a year of quarters does, means their last, unless `is_first`.
        """
        n = len(self.positions)
        if isinstance(given, Real | None):
            size = check_size(name, given)
            return int(size * n if size < 1 else size)
        if not self._is_dated:
            raise ArgumentError(
                f"{name} must be a share of the rows, or a number of them; got {given!r}. It can be a date "
                "only if the rows are one series in order of time, with an index of periods or dates."
            )
        timeline = self.fit.sample.table.timed()
        marked = (within_bound(name, cast(Moment, given), timeline, last=last) for last in (False, True))
        from_then, until_then = (int(rows[self._table_rows].sum()) for rows in marked)
        if not from_then or not until_then:
            raise ArgumentError(
                f"{name} is {given!r}, but the fit's rows run from {self.times[0]} to {self.times[-1]}."
            )
        return n - from_then + 1 if is_first else until_then

    @cached_property
    def _table_rows(self) -> Integers:
        sample = self.fit.sample
        return np.arange(len(sample.table))[sample.rows][self.positions]

    @cached_property
    def _is_dated(self) -> bool:
        timeline = self.fit.sample.table.timeline
        if timeline is None:
            return False
        try:
            periods = timeline.period[self._table_rows]
        except DataError:
            # Times that have no periods, such as uneven ones, can still put the rows in order.
            return False
        return bool(periods[0] >= 0 and (np.diff(periods) > 0).all())
