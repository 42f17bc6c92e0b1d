"""R passes these models series and matrices. Here those become a formula and a frame."""

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from formulacv.errors import ArgumentError, DataError, quoted
from formulacv.formula.calendar.row_labels import label_timeline
from formulacv.formula.calendar.time_codes import coded_seasons
from formulacv.formula.calendar.timeline import own_timeline
from formulacv.formula.language.syntax import backticked
from formulacv.formula.table import Table


def first_argument(formula: object, series: object, name: str) -> object:
    """The formula or the series, which R's call may give under this name."""
    if (formula is None) == (series is None):
        raise ArgumentError(f"pass a formula and its data, or else one series, either first or as {name}=.")
    return series if formula is None else formula


def series_and_regressors(series: object, xreg: object, index: str | None) -> tuple[str, pd.DataFrame]:
    """The formula and the data for one series, with any regressors. The data's index has the times."""
    given = as_columns("the series", series, "x")
    response = timed(given, index)
    if response.shape[1] != 1:
        raise ArgumentError(
            f"this model is for one series, but got {response.shape[1]}. For several, use VAR."
        )
    data = beside(response, given, "xreg", xreg)
    name, *others = map(backticked, data.columns)
    return f"{name} ~ {' + '.join(others) or 1}", data


def refuse_xreg(xreg: object) -> None:
    """A call with a formula has no use for R's `xreg`."""
    if xreg is not None:
        raise ArgumentError("with a formula, the regressors go on its right side, and not in xreg=.")


def system_and_regressors(
    series: object, exogen: object, index: str | None
) -> tuple[str, pd.DataFrame, str | None]:
    """The formula and the data for a system of series, and the formula of any other regressors."""
    given = as_columns("the series", series, "y")
    system = timed(given, index)
    data = beside(system, given, "exogen", exogen)
    first, *others = map(backticked, data.columns[: system.shape[1]])
    outside = " + ".join(map(backticked, data.columns[system.shape[1] :]))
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
                f"{what} must be a vector, a matrix or a frame of numbers; got {quoted(values)}."
            )
        frame = pd.DataFrame(array).infer_objects()
        # A Polars series has a name too.
        frame = frame.rename(columns={0: getattr(values, "name", None) or 0})
    numbered = [stem] if frame.shape[1] == 1 else [f"{stem}{at + 1}" for at in range(frame.shape[1])]
    return frame.set_axis([own if isinstance(own, str) else new for own, new in zip(frame, numbered)], axis=1)


def timed(frame: pd.DataFrame, index: str | None) -> pd.DataFrame:
    """The series, labelled by their times. A column that `index` names has the times, and is no series.

    Without that, or labels that are times, the rows are taken to be in order.
    """
    if index is not None:
        timeline = Table(frame).with_index(index).timed()
        if timeline.units is not None:
            raise ArgumentError("this model is not for a panel, so give only the time as index=.")
        times = pd.Index(timeline.times, name="time")
        frame = frame.drop(columns=timeline.times.name, errors="ignore").set_axis(times)
    if not frame.shape[1]:
        raise DataError("there is no series to fit: the frame has no column of values.")
    for name, column in frame.items():
        if infer_dtype(column).startswith(("date", "period")):
            raise DataError(f"{name} holds times, so it cannot be one of the series. Pass index={name!r}.")
    labels = frame.index
    if own_timeline(labels) is not None:
        return frame
    are_times = label_timeline(labels) is not None or _counts_periods(labels)
    return frame.set_axis((labels if are_times else pd.RangeIndex(1, len(frame) + 1)).rename("time"))


def _counts_periods(index: pd.Index) -> bool:
    """Whether row labels are numbers that rise evenly, or rising codes such as 202012."""
    if index.dtype.kind not in "iuf" or len(index) < 2:
        return False
    numbers = index.to_numpy(float)
    steps = np.diff(numbers)
    is_even = np.allclose(steps, steps[0], rtol=1e-3)
    return bool(steps.min() > 0 and (is_even or coded_seasons(numbers) is not None))


def beside(data: pd.DataFrame, original: pd.DataFrame, argument: str, values: object) -> pd.DataFrame:
    """The data, which was `original` before it was timed, with the columns of an argument such as `xreg`."""
    if values is None:
        return data
    columns = as_columns(argument, values, argument)
    if len(columns) != len(data):
        raise DataError(f"{argument} has {len(columns)} rows, but the series has {len(data)}.")
    both_timed = all(label_timeline(frame.index) is not None for frame in (columns, original))
    if both_timed and not columns.index.isin(original.index).all():
        raise DataError(
            f"{argument} and the series have different times. Align them, or to pair their rows by position "
            f"pass {argument}.to_numpy()."
        )
    if isinstance(values, pd.Series | pd.DataFrame):
        columns = Table(original).aligned(argument, columns)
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
