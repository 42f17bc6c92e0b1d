"""Turns frames and columns of any storage type into values, so that storage never changes an answer."""

from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from formulacv.contrasts import stored_contrast
from formulacv.errors import DataError
from formulacv.formula.syntax import literal_text
from formulacv.formula.values import (
    EVERY_ROW,
    Factor,
    Logical,
    Matrix,
    Value,
    labelled,
    level_labels,
    numbers,
    side_by_side,
    text,
)

_NUMERIC = {"integer", "floating", "decimal", "empty"}


def is_frame(item: Any) -> bool:
    return isinstance(item, Mapping) or (hasattr(item, "columns") and not isinstance(item, type))


def is_dask(item: Any) -> bool:
    """Whether this is a Dask DataFrame, found out without importing Dask."""
    return hasattr(type(item), "__dask_graph__") and hasattr(type(item), "columns") and item.ndim == 2


def refuse_dask(item: Any) -> None:
    """NumPy and pandas would compute a Dask collection unasked, however large it is."""
    if hasattr(type(item), "__dask_graph__"):
        raise DataError(
            f"a Dask {type(item).__name__} cannot be used here. Only lm, cv_lm and gaussian cv_glmnet work "
            "on partitions, given a formula and one Dask DataFrame that holds every column. If the data fits "
            "in memory, call compute() on it first."
        )


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas frame from a pandas, polars or Arrow one, a dict of columns or a record array."""
    if isinstance(data, pd.DataFrame):
        return data
    refuse_dask(data)
    library = type(data).__module__.partition(".")[0]
    if library == "polars" and hasattr(data, "get_columns"):
        return pd.DataFrame({column.name: _from_polars(column) for column in data.get_columns()})
    if library == "pyarrow" and hasattr(data, "column_names"):
        return data.to_pandas(types_mapper=pd.ArrowDtype)
    if isinstance(data, Mapping) or getattr(getattr(data, "dtype", None), "names", None):
        try:
            return pd.DataFrame(dict(data) if isinstance(data, Mapping) else data)
        except (TypeError, ValueError) as error:
            raise DataError(f"data must hold columns of one length: {error}") from None
    advice = {"str": " Open a file with read_data, or shipped data with load_data."}.get(type(data).__name__)
    advice = advice or (" Collect it first." if library == "polars" else "")
    raise DataError(f"data must be a DataFrame or a dict of columns; got {type(data).__name__}.{advice}")


def _from_polars(column: Any) -> Any:
    values = (
        column.dt.replace_time_zone(None) if getattr(column.dtype, "time_zone", None) else column
    ).to_numpy()
    if type(column.dtype).__name__ == "Enum":
        return pd.Categorical(values, categories=column.dtype.categories.to_list())
    return values if values.ndim == 1 else list(values)


def to_value(item: Any, copy: bool = False) -> Value:
    """A scalar, vector or matrix from Python as a value."""
    if isinstance(item, pd.Series):
        return _from_series(item.copy() if copy else item)
    if isinstance(item, bool | np.bool_):
        return Logical(np.array([item], float))
    if isinstance(item, int | float):
        return np.array([item], float)
    if isinstance(item, pd.DataFrame) or (isinstance(item, np.ndarray) and item.ndim == 2):
        frame = pd.DataFrame(item)
        columns = tuple(numbers(to_value(column, copy)) for _, column in frame.items())
        if not columns:
            raise DataError("this matrix has no columns.")
        names = frame.columns if isinstance(item, pd.DataFrame) else frame.columns + 1
        return Matrix(tuple(map(str, names)), columns, side_by_side)
    refuse_dask(item)
    if type(item).__module__.startswith("polars") and hasattr(item, "dtype"):
        item = _from_polars(item)
    if getattr(item, "ndim", 1) > 2:
        raise DataError(f"a variable has rows and columns at most; this has {item.ndim} dimensions.")
    item = list(item) if isinstance(item, set | frozenset | range) else item
    return _from_series(pd.Series(item[()] if isinstance(item, np.ndarray) else item, copy=copy))


def _from_series(column: pd.Series) -> Value:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "iufMm":
        return column.to_numpy(np.float32) if dtype == np.float16 else column.values
    if isinstance(dtype, pd.CategoricalDtype):
        factor = labelled(column.array.codes, _category_labels(dtype.categories), bool(dtype.ordered))
        return replace(factor, contrast=stored_contrast(dtype))
    if isinstance(dtype, pd.ArrowDtype):
        plain = column.array.__arrow_array__().to_pandas(date_as_object=False)
        # Arrow's dictionaries are a way to store text, and have an order only if they say so.
        if isinstance(plain.dtype, pd.CategoricalDtype) and not plain.dtype.ordered:
            plain = plain.astype(object)
        return _from_series(plain)
    if isinstance(dtype, pd.DatetimeTZDtype):
        return column.dt.tz_localize(None).to_numpy()
    if isinstance(dtype, pd.PeriodDtype):
        return column.dt.to_timestamp().to_numpy()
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
    if kind == "integer" and dtype.kind in "iu" and not column.hasnans:
        return column.to_numpy(dtype.numpy_dtype)
    if kind in _NUMERIC or kind == "integer-na" or column.isna().all():
        return column.to_numpy(np.float32 if str(dtype) == "Float32" else float, na_value=np.nan)
    if kind in ("date", "datetime", "datetime64"):
        return _from_series(pd.to_datetime(column.map(_local, na_action="ignore")))
    if kind in ("timedelta", "timedelta64"):
        return _from_series(pd.to_timedelta(column))
    if kind == "complex" or (not all(map(pd.api.types.is_scalar, column)) and kind != "interval"):
        raise DataError(f"its values are {kind} objects, not real numbers, text, dates or logicals.")
    return text(column.map(str, na_action="ignore").astype(object))


def _local(moment: Any) -> Any:
    return moment.replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment


def _category_labels(levels: pd.Index) -> list[str]:
    if isinstance(levels.dtype, np.dtype) and levels.dtype.kind in "iufM":
        return level_labels(levels.to_numpy())
    return [
        literal_text(level) if isinstance(level, int | float) else str(level) for level in levels.tolist()
    ]


def to_python(value: Value) -> pd.Series | pd.DataFrame:
    """A value as a fresh pandas object."""
    if isinstance(value, Matrix):
        return pd.DataFrame(value.at(EVERY_ROW), columns=value.suffixes)
    if isinstance(value, Factor):
        column = pd.Series(pd.Categorical.from_codes(value.codes, value.levels, value.ordered))
        return column.astype("str") if value.text else column
    if isinstance(value, Logical):
        return pd.Series(value.values).astype("boolean" if np.isnan(value.values).any() else bool)
    return pd.Series(value if value.dtype.kind in "Mm" else numbers(value), copy=True)
