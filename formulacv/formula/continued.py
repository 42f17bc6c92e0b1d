"""New rows set after a fit's own, so that their lags can reach back into those."""

import numpy as np
import pandas as pd

from formulacv.errors import DataError
from formulacv.formula.calendar.timeline import Timeline, own_timeline
from formulacv.formula.functions.lags import moved
from formulacv.formula.storage import to_python, to_value
from formulacv.formula.table import Table
from formulacv.formula.values import Factor, Value, missing


class Continued(Table):
    """The rows of `past` and then those of `new`. A column that the new rows lack is missing in them."""

    def __init__(self, past: Table, new: Table) -> None:
        super().__init__(pd.DataFrame(index=pd.RangeIndex(len(past) + len(new))))
        self.past = past
        self.new = new
        self.timeline = past.timed().continued(_timeline_of(new, past))

    def __contains__(self, name: str) -> bool:
        return name in self.past or name in self.past.outside or name in self.new

    def value(self, name: str) -> Value:
        old = self._value_in(self.past, name)
        new = self._value_in(self.new, name)
        if new is None or (old is not None and missing(new).all()):
            assert old is not None
            return moved(old, np.r_[: len(old), np.full(len(self.new), -1)])
        if old is None:
            return moved(new, np.r_[np.full(len(self.past), -1), : len(new)])
        columns = [to_python(value) for value in (old, new)]
        if isinstance(old, Factor):
            columns = [column.astype(object) for column in columns]
        return to_value(pd.concat(columns, ignore_index=True))

    @staticmethod
    def _value_in(table: Table, name: str) -> Value | None:
        return table.value(name) if name in table else table.outside.get(name)


def _timeline_of(new: Table, past: Table) -> Timeline:
    """New rows are placed by the columns that placed the fit's, or else by their own index."""
    own = own_timeline(new.index)
    timeline = past.timed()
    names = [column.name for column in (timeline.units, timeline.times) if column is not None]
    if (past.indexed_by or own is None) and all(isinstance(name, str) and name in new for name in names):
        return new.with_index(names).timed()
    if own is None:
        wanted = " and ".join(past.indexed_by) or "an index like that of the fit's data"
        raise DataError(f"newdata needs {wanted}, to place its rows in time.")
    return own
