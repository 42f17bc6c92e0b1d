"""R's saved data frames and time series. rdata parses the file; only the chosen table is converted."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.compat import TEXT, as_text
from formulacv.contrasts import with_contrasts
from formulacv.errors import DataError
from formulacv.files.columns import whole_numbers
from formulacv.files.labelled import Labels, as_times, chosen_labels, with_labels
from formulacv.files.layout import check_names, choose_table, with_row_names

if TYPE_CHECKING:
    from rdata.parser import RObject

_PERIODS = {1: "Y", 4: "Q", 12: "M"}


class _Object:
    """One of R's objects: its values, and its attributes by name."""

    def __init__(self, parsed: "RObject", encoding: str) -> None:
        self.parsed = parsed.referenced_object or parsed
        self.encoding = encoding
        self.kind = self.parsed.info.type.name

    @cached_property
    def attributes(self) -> dict[str, "_Object"]:
        return _named_objects(self.parsed.attributes, self.encoding)

    def get(self, name: str, default: object = ()) -> Any:
        return self.attributes[name].values() if name in self.attributes else default

    def is_a(self, *classes: str) -> bool:
        return any(name in classes for name in self.get("class"))

    def values(self) -> Any:
        if self.kind == "STR":
            return [_text(item, self.encoding) for item in self.parsed.value]
        if self.kind == "VEC":
            return [_Object(item, self.encoding) for item in self.parsed.value]
        return self.parsed.value


def _text(parsed: "RObject", encoding: str) -> Any:
    marked = {4: "cp1252", 8: "utf-8"}.get(parsed.info.gp & 12)  # R flags text in Latin-1 or UTF-8.
    return None if parsed.value is None else parsed.value.decode(marked or encoding)


def _named_objects(link: "RObject | None", encoding: str) -> dict[str, _Object]:
    """Attributes, and the objects in an .RData file, are saved as a chain."""
    objects = {}
    while link is not None and link.info.type.name == "LIST" and link.tag is not None:
        name = _text((link.tag.referenced_object or link.tag).value, encoding)
        objects[name] = _Object(link.value[0], encoding)
        link = link.value[1]
    return objects


def read_r(
    file: Path, *, table: str | None = None, encoding: str | None = None, labels: Labels = False
) -> pd.DataFrame:
    """Read one data frame or time series from an .rds or .RData file."""
    from formulacv.files.rparser import parse_saved

    saved = parse_saved(file)
    encoding = encoding or saved.extra.encoding or "utf-8"
    objects = _named_objects(saved.object, encoding) or {file.stem: _Object(saved.object, encoding)}
    frames = [name for name, item in objects.items() if item.is_a("data.frame")]
    series = [name for name, item in objects.items() if item.is_a("ts", "zoo")]
    name = choose_table("data frame", frames + series if table else frames or series, table)
    if name in series:
        chosen_labels({}, labels)
        return _series(name, objects[name])
    names = objects[name].get("names")
    items = objects[name].values()
    check_names(names)
    columns = dict(zip(names, items, strict=True))
    frame = pd.DataFrame({key: _column(key, item) for key, item in columns.items()})
    known = {key: _labels(item) for key, item in columns.items() if item.is_a("haven_labelled", "labelled")}
    frame = with_labels(frame, chosen_labels({key: found for key, found in known.items() if found}, labels))
    rows = objects[name].get("row.names")
    return with_row_names(frame, rows) if len(rows) and not np.ma.is_masked(rows) else frame


def _column(name: str, item: _Object) -> pd.Series:
    # scale() leaves a matrix of one column, which will do.
    if item.kind not in ("LGL", "INT", "REAL", "STR") or np.prod(item.get("dim")[1:]) > 1:
        raise DataError(f"column {name!r} is a list or a matrix. Split it into plain columns in R.")
    if item.is_a("factor"):
        return _factor(item)
    if item.is_a("Date"):
        return pd.Series(as_times(_plain(item).to_numpy(float) * 86400))
    if item.is_a("POSIXct"):
        return pd.Series(_instants(item))
    if item.is_a("integer64"):  # data.table's large integers are stored in the bits of doubles.
        bits = item.values().view(np.int64)
        return whole_numbers(pd.Series(pd.arrays.IntegerArray(bits, bits == np.iinfo(np.int64).min)))
    column = _plain(item)
    if item.is_a("haven_labelled_spss"):
        column = column.mask(column.isin(item.get("na_values")))
        limits = item.get("na_range")
        if len(limits):
            column = column.mask(column.between(*limits))
    return column


def _plain(item: _Object) -> pd.Series:
    """An R vector's values, whatever its class, with NA as pandas' missing value."""
    values = item.values()
    if np.ma.is_masked(values):
        return pd.Series(values, dtype="boolean" if item.kind == "LGL" else float)
    if item.kind == "REAL":  # R's NA is a kind of NaN on which arithmetic warns.
        values = np.where(np.isnan(values), np.nan, values)
    if item.kind == "STR":
        return as_text(pd.Series(values, dtype=object))
    return pd.Series(values, dtype="int64" if item.kind == "INT" else None)


def _labels(item: _Object) -> dict[Any, str]:
    if "labels" not in item.attributes:
        return {}
    codes = item.attributes["labels"]
    return {
        code: text for code, text in zip(_plain(codes), codes.get("names"), strict=True) if pd.notna(code)
    }


def _factor(item: _Object) -> pd.Series:
    levels = pd.Index(item.get("levels"), dtype=TEXT).fillna("NA")  # addNA() makes NA a level.
    codes = np.ma.filled(item.values(), 0) - 1
    column = pd.Series(pd.Categorical.from_codes(codes, levels, item.is_a("ordered")))
    stored = item.attributes.get("contrasts")
    if stored is None:
        return column
    return with_contrasts(column, stored.values()[0] if stored.kind == "STR" else _matrix(stored))


def _instants(item: _Object) -> pd.DatetimeIndex:
    """R shows a date-time that names no zone in the computer's own."""
    zone = item.get("tzone", [""])[0] or "tzlocal()"
    return as_times(_plain(item).to_numpy(float)).tz_localize("UTC").tz_convert(zone)


def _matrix(item: _Object) -> pd.DataFrame:
    values = _plain(item)
    rows, *width = item.get("dim", [len(values)])
    names = item.get("dimnames")[1].values() if width and "dimnames" in item.attributes else None
    columns = [values.array[start : start + rows] for start in range(0, len(values), rows)]
    return pd.DataFrame(dict(enumerate(columns))).set_axis(names or range(len(columns)), axis=1)


def _series(name: str, item: _Object) -> pd.DataFrame:
    """A ts, zoo or xts object, with its times as the index."""
    frame = _matrix(item)
    if isinstance(frame.columns, pd.RangeIndex):
        frame.columns = [name] if frame.shape[1] == 1 else [f"{name}.{j + 1}" for j in frame]
    check_names(frame.columns)
    if item.is_a("ts"):
        start, _, frequency = item.get("tsp")
        return frame.set_axis(_periods(start + np.arange(len(frame)) / frequency, frequency))
    times = item.attributes["index"]
    if item.is_a("xts"):  # It keeps seconds, whatever the class of its times.
        index = _instants(times)
        kind = times.get("tclass", [""])[0]
        if kind in ("Date", "yearmon", "yearqtr"):
            index = index.tz_localize(None)
        return frame.set_axis(index.to_period(kind[4].upper()) if kind.startswith("year") else index)
    frequency = 12 if times.is_a("yearmon") else 4 if times.is_a("yearqtr") else item.get("frequency", [0])[0]
    index = pd.Index(_column("index", times))
    return frame.set_axis(_periods(index.to_numpy(), frequency) if index.dtype.kind in "if" else index)


def _periods(years: np.ndarray, frequency: float) -> pd.Index:
    """Years, quarters or months. Times of any other frequency stay R's numbers."""
    counts = (years - 1970) * frequency
    if frequency not in _PERIODS or np.abs(counts - counts.round()).max() > 1e-4:
        return pd.Index(years, name="time")
    return pd.PeriodIndex.from_ordinals(counts.round().astype("int64"), freq=_PERIODS[int(frequency)])
