"""Turns frames and columns of any storage type into values, so that storage never changes an answer."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from formulacv.compat import as_text, snapshot
from formulacv.contrasts import stored_contrast
from formulacv.errors import DataError
from formulacv.formula.language.syntax import literal_text
from formulacv.formula.values import (
    EVERY_ROW,
    EXACT,
    Factor,
    Logical,
    LongIntegers,
    Matrix,
    Times,
    Value,
    clock,
    from_exact,
    labelled,
    level_labels,
    missing,
    numbers,
    seconds,
    side_by_side,
    text,
    ticks_per_day,
)
from formulacv.inputs import Data

_NUMERIC = {"integer", "floating", "decimal", "empty"}


def is_frame(item: object) -> bool:
    """Whether this is a table of named columns: any library's data frame, or a dict."""
    return isinstance(item, Mapping) or (hasattr(item, "columns") and not isinstance(item, type))


def is_dask(item: object) -> bool:
    """Whether this is a Dask DataFrame, found out without importing Dask."""
    return (
        hasattr(type(item), "__dask_graph__")
        and hasattr(type(item), "columns")
        and getattr(item, "ndim", None) == 2
    )


def refuse_dask(item: object) -> None:
    """Raise for a Dask collection, which NumPy and pandas would compute unasked, however large it is."""
    if hasattr(type(item), "__dask_graph__"):
        raise DataError(
            f"a Dask {type(item).__name__} cannot be used here. Only lm, glm and the gaussian glmnet "
            "work on partitions, given a formula and one Dask DataFrame that holds every column. If the data "
            "fits in memory, call compute() on it first."
        )


def opened(data: object, kept: bool = True) -> Any:
    """A pandas frame, or narwhals' view of another library's, whose columns are converted when asked for.

    A frame that is `kept` beyond the user's call must not see their later edits.
    """
    if isinstance(data, pd.DataFrame):
        return snapshot(data) if kept else data.copy(deep=False)
    refuse_dask(data)
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        try:
            columns = {key: _for_pandas(data[key]) for key in data} if isinstance(data, Mapping) else data
            return pd.DataFrame(columns, copy=True)
        except (TypeError, ValueError) as error:
            raise DataError(f"data must hold columns of one length: {error}") from None
    import narwhals as nw

    try:
        frame = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError:
        raise DataError("the data has two columns of one name; rename or drop the duplicate.") from None
    if isinstance(frame, nw.DataFrame):
        return frame.clone()
    advice = " Open a file with read_data, or shipped data with load_data." * isinstance(data, str)
    advice += " Collect it first." * isinstance(frame, nw.LazyFrame)
    raise DataError(f"data must be a DataFrame or a dict of columns; got {type(data).__name__}.{advice}")


def as_frame(data: Data | None) -> pd.DataFrame:
    """A pandas frame from any library's, a dict of columns or a record array."""
    frame = opened(data)
    if isinstance(frame, pd.DataFrame):
        return frame
    return pd.DataFrame({column.name: from_narwhals(column) for column in frame.iter_columns()})


def stored_numbers(frame: pd.DataFrame, place: int) -> np.ndarray | None:
    """A read-only view of a column that NumPy stores as numbers, or else None.

    Making a Series takes twenty times as long. The method is pandas' own, so it may be absent.
    """
    read = getattr(frame, "_get_column_array", None)
    stored = read(place) if read else None
    if type(stored) is not np.ndarray or stored.dtype.kind not in "iuf":
        return None
    view = stored.view()
    view.flags.writeable = False
    return view


def from_narwhals(column: Any) -> pd.Series:
    """Another library's column, in pandas.

    narwhals' own `to_pandas` would need pyarrow, round ids beside a null, and order an Enum.
    """
    import narwhals as nw

    dtype = column.dtype
    if column.implementation.is_pyarrow():
        values = pd.arrays.ArrowExtensionArray(column.to_native())
    elif dtype == nw.Enum:
        values = pd.Categorical(column.to_numpy(), dtype.categories)
    elif dtype in (nw.Int128, nw.UInt128) or dtype.is_nested():
        values = pd.Series(column.to_list(), dtype=object)
    elif dtype.is_integer() and column.null_count():
        values = pd.arrays.IntegerArray(column.fill_null(0).to_numpy(), column.is_null().to_numpy())
    elif getattr(dtype, "time_zone", None):
        values = pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
    else:
        values = column.to_numpy()
    return pd.Series(values, name=column.name, copy=False)


def _for_pandas(item: Any) -> Any:
    """A vector in a form that pandas takes without losing a digit, a zone or the order of levels."""
    if isinstance(item, list | tuple) and any(type(entry) is int and abs(entry) >= EXACT for entry in item):
        return np.array(item, object)
    if hasattr(item, "__arrow_c_array__"):
        return pd.arrays.ArrowExtensionArray(item)
    if hasattr(item, "__arrow_c_stream__") and not isinstance(item, pd.Series) and not is_frame(item):
        import narwhals as nw

        return from_narwhals(nw.from_native(item, series_only=True)).array
    return item


def to_value(item: Any, copy: bool = False) -> Value:
    """A scalar, vector or matrix from Python as a value."""
    if isinstance(item, pd.Series):
        return _from_series(item.copy() if copy else item)
    if type(item) is np.ndarray and item.ndim == 1 and item.dtype.kind in "iuf":
        return _from_array(item.copy() if copy else item)
    if isinstance(item, bool | np.bool_):
        return Logical(np.array([item], float))
    if isinstance(item, int | float):
        return (
            from_exact([item]) if EXACT <= abs(item) < 1e40 and type(item) is int else np.array([item], float)
        )
    if isinstance(item, pd.DataFrame) or (isinstance(item, np.ndarray) and item.ndim == 2):
        frame = pd.DataFrame(item)
        columns = tuple(numbers(to_value(column, copy)) for _, column in frame.items())
        if not columns:
            raise DataError("this matrix has no columns.")
        names = frame.columns if isinstance(item, pd.DataFrame) else frame.columns + 1
        return Matrix(tuple(map(str, names)), columns, side_by_side)
    refuse_dask(item)
    if getattr(item, "ndim", 1) > 2:
        raise DataError(f"a variable has rows and columns at most; this has {item.ndim} dimensions.")
    item = _for_pandas(list(item) if isinstance(item, set | frozenset | range) else item)
    return _from_series(pd.Series(item[()] if isinstance(item, np.ndarray) else item, copy=copy))


def _from_series(column: pd.Series) -> Value:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iufMm":
        return _from_array(column.values)
    if isinstance(dtype, pd.CategoricalDtype):
        # pandas marks the bins of pd.cut as ordered, and R's cut does not.
        ranked = bool(dtype.ordered) and not isinstance(dtype.categories, pd.IntervalIndex)
        factor = labelled(column.array.codes, _category_labels(dtype.categories), ranked)
        return replace(factor, contrast=stored_contrast(dtype))
    if (
        isinstance(dtype, pd.api.extensions.ExtensionDtype)
        and hasattr(dtype, "numpy_dtype")
        and dtype.kind in "iu"
    ):
        filled = _from_array(column.to_numpy(dtype.numpy_dtype, na_value=0))
        gaps = column.isna().to_numpy()
        values = np.where(gaps, np.nan, numbers(filled))
        return (
            replace(filled, values=values)
            if isinstance(filled, LongIntegers)
            else values
            if gaps.any()
            else filled
        )
    if isinstance(dtype, pd.ArrowDtype):
        plain = column.array.__arrow_array__().to_pandas(date_as_object=False)
        # An Arrow dictionary is just compressed text, unless it is marked as ordered.
        if isinstance(plain.dtype, pd.CategoricalDtype) and not plain.dtype.ordered:
            plain = plain.astype(object)
        return _from_series(plain)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return Times(seconds(pd.DatetimeIndex(column)), dtype.tz)
    if isinstance(dtype, pd.PeriodDtype):
        return _from_series(column.dt.to_timestamp())
    if isinstance(dtype, pd.SparseDtype):
        return _from_series(column.sparse.to_dense())
    kind = infer_dtype(column)
    if kind.startswith("mixed"):
        present = column.dropna()
        kind = (
            "floating" if all(isinstance(item, Real | Decimal) for item in present) else infer_dtype(present)
        )
        kind = "boolean" if infer_dtype(present) == "boolean" else kind
        column = column.where(column.notna(), None)
    if kind == "string":
        return text(column)
    if kind == "boolean":
        return Logical(column.to_numpy(float, na_value=np.nan))
    if kind in _NUMERIC or kind == "integer-na" or column.isna().all():
        values = column.to_numpy(np.float32 if str(dtype) == "Float32" else float, na_value=np.nan)
        long = dtype == np.dtype(object) and (np.abs(values) >= EXACT).any()
        return from_exact(column.to_numpy(object, na_value=np.nan)) if long else values
    if kind in ("date", "datetime", "datetime64"):
        zones = {getattr(moment, "tzinfo", None) for moment in column.dropna()}
        if None in zones and len(zones) > 1:
            raise DataError("some of its times have a zone and some have none; give them all one.")
        moments = pd.to_datetime(column, utc=None not in zones)
        return _from_series(
            moments.dt.tz_convert(zones.pop()) if len(zones) == 1 and moments.dt.tz else moments
        )
    if kind in ("timedelta", "timedelta64"):
        return _from_series(pd.to_timedelta(column))
    if kind == "complex" or (not all(map(pd.api.types.is_scalar, column)) and kind != "interval"):
        raise DataError(f"its values are {kind} objects, not real numbers, text, dates or logicals.")
    return text(column.map(str, na_action="ignore").astype(object))


def _from_array(values: np.ndarray) -> Value:
    kind = values.dtype.kind
    if kind == "f":
        return values.astype(np.float32) if values.itemsize == 2 else values
    if (
        kind in "iu"
        and len(values)
        and max(values.item(values.argmax()), -values.item(values.argmin())) >= EXACT
    ):
        return LongIntegers(values.astype(float), values)
    # pandas has no type for dates, so a column is dates if it has no time of day.
    if kind == "M":
        ticks = values.view(np.int64)
        day = ticks_per_day(values)
        if not np.isnat(values[ticks // day * day != ticks]).all():
            return Times(seconds(pd.DatetimeIndex(values)))
    return values


def _category_labels(levels: pd.Index) -> list[str]:
    if isinstance(levels.dtype, pd.DatetimeTZDtype):
        return level_labels(Times(seconds(levels), levels.tz))
    if isinstance(levels.dtype, np.dtype) and levels.dtype.kind in "iufM":
        return level_labels(levels.to_numpy())
    if levels.inferred_type == "string":
        return levels.tolist()
    return [
        literal_text(level) if isinstance(level, int | float) else str(level) for level in levels.tolist()
    ]


def to_python(value: Value) -> pd.Series | pd.DataFrame:
    """A value as a fresh pandas object."""
    if isinstance(value, Matrix):
        return pd.DataFrame(value.at(EVERY_ROW), columns=value.suffixes)
    if isinstance(value, Factor):
        column = pd.Series(pd.Categorical.from_codes(value.codes, value.levels, value.ordered))
        return as_text(column) if value.text else column
    if isinstance(value, Logical):
        return pd.Series(value.values).astype("boolean" if np.isnan(value.values).any() else bool)
    if isinstance(value, Times):
        return pd.Series(clock(value))
    if isinstance(value, LongIntegers):
        column = pd.Series(value.exact, copy=True)
        gaps = missing(value)
        return column.convert_dtypes().mask(gaps) if gaps.any() else column
    return pd.Series(
        value if isinstance(value, np.ndarray) and value.dtype.kind in "Mm" else numbers(value), copy=True
    )
