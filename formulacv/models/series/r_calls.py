"""R passes these models series and matrices. Here those become a formula and a frame."""

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError
from formulacv.formula.calendar.timeline import own_timeline
from formulacv.formula.language.syntax import quoted
from formulacv.formula.table import Table


def series_and_regressors(series: object, xreg: object) -> tuple[str, pd.DataFrame]:
    """The formula and the data for one series, with any regressors."""
    response = as_columns("the series", series, "x")
    if response.shape[1] != 1:
        raise ArgumentError(
            f"this model is for one series, but got {response.shape[1]}. For several, use VAR."
        )
    data = beside(timed(response), response, "xreg", xreg)
    name, *others = map(quoted, data.columns)
    return f"{name} ~ {' + '.join(others) or 1}", data


def refuse_xreg(xreg: object) -> None:
    """A call with a formula has no use for R's `xreg`."""
    if xreg is not None:
        raise ArgumentError("with a formula, the regressors go on its right side, and not in xreg=.")


def system_and_regressors(series: object, exogen: object) -> tuple[str, pd.DataFrame, str | None]:
    """The formula and the data for a system of series, and the formula of any other regressors."""
    system = as_columns("the series", series, "y")
    data = beside(timed(system), system, "exogen", exogen)
    first, *others = map(quoted, data.columns[: system.shape[1]])
    outside = " + ".join(map(quoted, data.columns[system.shape[1] :]))
    return f"{first} ~ {' + '.join(others) or 1}", data, outside or None


def as_columns(what: str, values: object, stem: str) -> pd.DataFrame:
    """A series, a matrix or a frame as a frame. Columns without names are called after `stem`, as in R."""
    if isinstance(values, pd.Series):
        return values.to_frame(values.name if isinstance(values.name, str) else stem)
    if isinstance(values, dict) or hasattr(values, "columns"):
        frame = Table(values).whole()
    else:
        array = np.asarray(values)
        if array.ndim not in (1, 2) or array.dtype.kind not in "biufO":
            raise ArgumentError(
                f"{what} must be a vector, a matrix or a frame of numbers; got {values!r:.60}."
            )
        frame = pd.DataFrame(array).infer_objects()
    numbered = [stem] if frame.shape[1] == 1 else [f"{stem}{at + 1}" for at in range(frame.shape[1])]
    return frame.set_axis([own if isinstance(own, str) else new for own, new in zip(frame, numbered)], axis=1)


def timed(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with an index of times. Without one of its own, its rows are taken to be in order."""
    index = frame.index
    if own_timeline(index) is not None:
        return frame
    steps = np.diff(index) if index.dtype.kind in "iuf" else np.zeros(1)
    is_even = len(steps) and steps.min() > 0 and np.allclose(steps, steps[0], rtol=1e-3)
    return frame.set_axis((index if is_even else pd.RangeIndex(1, len(frame) + 1)).rename("time"))


def beside(data: pd.DataFrame, original: pd.DataFrame, argument: str, values: object) -> pd.DataFrame:
    """The data, which was `original` before it was timed, with the columns of an argument such as `xreg`."""
    if values is None:
        return data
    columns = as_columns(argument, values, argument)
    if len(columns) != len(data):
        raise DataError(f"{argument} has {len(columns)} rows, but the series has {len(data)}.")
    both_timed = all(own_timeline(frame.index) is not None for frame in (columns, original))
    if both_timed and not columns.index.equals(original.index):
        raise DataError(
            f"{argument} and the series have different times. Align them, or to pair their rows by position "
            f"pass {argument}.to_numpy()."
        )
    columns = (
        Table(original).aligned(argument, columns)
        if isinstance(values, pd.Series | pd.DataFrame)
        else columns
    )
    names = [f"{argument}.{name}" if name in data else name for name in columns]
    return pd.concat([data, columns.set_axis(names, axis=1).set_axis(data.index)], axis=1)


def new_regressors(argument: str, values: object, names: list[str]) -> pd.DataFrame | None:
    """R's future regressors, such as `newxreg`, under the fit's names. Without those, they go by position."""
    if values is None:
        return None
    columns = as_columns(argument, np.atleast_1d(values) if np.isscalar(values) else values, argument)
    if set(names) <= set(columns.columns):
        return columns
    if columns.shape[1] != len(names) or set(names) & set(columns.columns):
        raise ArgumentError(
            f"{argument} must have the fit's regressors, which are {names}; got {list(columns)}."
        )
    return columns.set_axis(names, axis=1)
