"""The run of periods that a model of a series was fitted to, and where other rows lie from there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from formulacv.errors import ArgumentError, DataError, LimitError
from formulacv.formula.calendar.timeline import Integers
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.rows import complete_rows
from formulacv.formula.values import Floats, Rows
from formulacv.sample.problem import Problem
from formulacv.solvers.arrays import Mask

# A series may have this many periods for each that was observed, or `_FEW_PERIODS` in all.
_SPARSEST = 100
_FEW_PERIODS = 100_000


class Placed(NamedTuple):
    """Some rows in time. Their periods count from the first that the model was fitted to."""

    # A frame that has those rows, and all that is known of the earlier periods.
    history: Frame
    # The period of that frame's timeline at which our count is 0.
    zero: int
    periods: Integers
    # For each row, the first period that its prediction may not see.
    first_unknown: Integers

    def rows_in(self, periods: Integers) -> Integers:
        """The row of `history` in each of these periods; -1 if there is none."""
        return self.history.table.timed().rows_in(periods + self.zero)

    def complete_in(self, periods: Integers, variables: Sequence[Node]) -> tuple[Mask, Integers]:
        """Which of these periods have a row with all the variables, and those rows."""
        rows = self.rows_in(periods)
        complete = np.zeros(len(self.history), bool)
        complete[complete_rows(self.history, variables)] = True
        known = (rows >= 0) & complete[rows]
        return known, rows[known]


@dataclass(frozen=True, eq=False)
class Span:
    """The periods from the first row of a sample to its last. Those that it has no row in are missing."""

    first_row: int
    # The period of each of the sample's rows, from 0.
    periods: Integers

    @classmethod
    def of(cls, problem: Problem, function: str) -> "Span":
        """For a problem whose rows are in order of time. `function` names the model in a refusal."""
        sample = problem.sample
        timeline = sample.table.timed()
        if sample.weights is not None:
            raise ArgumentError(f"{function} cannot weigh the periods of a series; leave out weights=.")
        if timeline.units is not None and np.ptp(timeline.unit[sample.rows]):
            raise DataError(
                f"{function} is for one series, but the index makes these rows a panel. Take one unit's "
                "rows, and give only its time as index=. For all the units, use lags in lm or feols."
            )
        if timeline.units is not None:
            raise ArgumentError(f"{function} is for one series, so give only the time as index=.")
        periods = timeline.period[sample.rows]
        length = periods[-1] - periods[0] + 1
        if length > max(_SPARSEST * len(periods), _FEW_PERIODS):
            raise LimitError(
                f"the {len(periods):,} rows are spread over {length:,} periods, so nearly all are missing. "
                "If the times are uneven, number the rows in a column and pass that as index=."
            )
        return cls(int(timeline.rows_in(periods[:1])[0]), periods - periods[0])

    @property
    def length(self) -> int:
        return int(self.periods[-1]) + 1

    def spread(self, values: Floats) -> Floats:
        """Values for the sample's rows, along the last axis, set out by period with NaN in the gaps."""
        every = np.full((*values.shape[:-1], self.length), np.nan)
        every[..., self.periods] = values
        return every

    def place(self, frame: Frame, rows: Rows) -> Placed:
        """Where some rows of any frame lie. Unless the frame says otherwise, only the span is known."""
        history, at = frame.in_time(rows)
        timeline = history.table.timed()
        own = timeline.period[at]
        if len(own) and own.min() < 0:
            raise DataError("some of the rows have no time, so they cannot be predicted. Drop them.")
        zero = timeline.period_of(self.first_row)
        laid_down = frame.first_unknown(rows)
        first = self.length if laid_down is None else np.maximum(laid_down - zero, self.length)
        return Placed(history, zero, own - zero, np.minimum(own - zero, first))

    def refuse_later(self, frame: Frame, rows: Rows) -> None:
        """The SE of a mean leaves out the shocks to come, so it would mislead for a forecast."""
        if (self.place(frame, rows).periods >= self.length).any():
            raise ArgumentError("for the SEs and intervals of later periods, use fit.forecast(h).")
