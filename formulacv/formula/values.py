"""The kinds of value that an expression can have, and R's conversions between them.

Numbers are one-dimensional arrays in their own storage type, NaN or NaT when missing. A scalar is an
array of length one, as in R. An array of datetime64 is dates, which count in days.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from formulacv.contrasts import Contrast
from formulacv.errors import DataError, FormulaError
from formulacv.formula.language.syntax import number_text

Floats = NDArray[np.float64]
# Row numbers, or a slice of the rows.
Rows = NDArray[np.intp] | slice
EVERY_ROW = slice(None)


# Floats hold every whole number up to this one.
EXACT = 2**53


@dataclass(frozen=True, eq=False)
class Typed:
    """A vector that is more than its numbers. In arithmetic it counts as `values`, NaN when missing."""

    values: Floats

    def __len__(self) -> int:
        return len(self.values)


class Logical(Typed):
    """TRUE, FALSE and NA, as 1, 0 and NaN."""


@dataclass(frozen=True, eq=False)
class Times(Typed):
    """Date-times, in seconds since 1970 UTC. Without a zone, their clock is taken to be UTC's."""

    zone: tzinfo | None = None


@dataclass(frozen=True, eq=False)
class LongIntegers(Typed):
    """Whole numbers, such as ids, that floats would merge. `exact` has them, with 0 where one is missing."""

    exact: NDArray[Any]


@dataclass(frozen=True, eq=False)
class Factor:
    """Codes into `levels`, -1 when missing. Plain text is held this way too, with `text` set."""

    codes: NDArray[Any]
    levels: tuple[str, ...]
    ordered: bool = False
    text: bool = False
    contrast: Contrast | None = None

    def __len__(self) -> int:
        return len(self.codes)

    def codes_in(self, levels: Sequence[str], rows: Rows = EVERY_ROW, unknown: int = -1) -> NDArray[Any]:
        """The codes of `rows` among other levels, matched by label."""
        if levels == self.levels:
            return self.codes[rows]
        place = {level: at for at, level in enumerate(levels)}
        if not place.keys() >= set(self.levels):
            place = {_in_full(level): at for level, at in place.items()} | place
        found = (place.get(level, place.get(_in_full(level), unknown)) for level in self.levels)
        return np.array([*found, -1])[self.codes[rows]]

    def counts(self, rows: Rows = EVERY_ROW) -> NDArray[np.intp]:
        """How many of `rows` have each level."""
        return np.bincount(np.add(self.codes[rows], 1, dtype=np.intp), minlength=len(self.levels) + 1)[1:]

    def used_levels(self) -> tuple[str, ...]:
        return tuple(level for level, count in zip(self.levels, self.counts()) if count)

    def labels(self) -> NDArray[Any]:
        """Each row's level as text, or None where it is missing."""
        return np.array([*self.levels, None], object)[self.codes]


@dataclass(frozen=True, eq=False)
class Matrix:
    """Several columns, computed from `inputs` only for the rows asked for, so tall data stays small."""

    suffixes: tuple[str, ...]
    inputs: tuple[Floats, ...]
    compute: Callable[..., Floats]
    # For polynomials: each column's degree in each input, and whether lower degrees are mixed in.
    degrees: tuple[tuple[int, ...], ...] | None = None
    orthogonal: bool = False

    def __len__(self) -> int:
        return len(self.inputs[0])

    def at(self, rows: Rows) -> Floats:
        with np.errstate(all="ignore"):
            return self.compute(*(column[rows] for column in self.inputs))


Value = NDArray[Any] | Typed | Factor | Matrix


def _in_full(label: str) -> str:
    """R labels 100000 as such if it is an integer and as 1e+05 if not, but it is one level."""
    return f"{float(label):.0f}" if "e+" in label and re.fullmatch(r"-?\d(\.\d+)?e\+\d\d", label) else label


def side_by_side(*columns: Floats) -> Floats:
    """Vectors as the columns of a matrix."""
    return np.array(columns, float).T


def take(value: Value, rows: Rows) -> Value:
    """A value in some of its rows."""
    if isinstance(value, np.ndarray):
        return value[rows]
    if isinstance(value, LongIntegers):
        return LongIntegers(value.values[rows], value.exact[rows])
    if isinstance(value, Typed):
        return replace(value, values=value.values[rows])
    if isinstance(value, Factor):
        return Factor(value.codes[rows], value.levels, value.ordered, value.text, value.contrast)
    inputs = tuple(column[rows] for column in value.inputs)
    return Matrix(value.suffixes, inputs, value.compute, value.degrees, value.orthogonal)


def missing(value: Value) -> NDArray[np.bool_]:
    """Marks the rows in which a value is missing."""
    if isinstance(value, Factor):
        return value.codes < 0
    if isinstance(value, Matrix):
        return np.logical_or.reduce([np.isnan(column) for column in value.inputs])
    return np.isnan(value.values if isinstance(value, Typed) else value)


def numbers(value: Value | None) -> Floats:
    """A value in float64. Dates and durations are days, and date-times are seconds."""
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in "Mm":
            return value.astype(float, copy=False)
        days = value.view(np.int64) / ticks_per_day(value)
        days[np.isnat(value)] = np.nan
        return days
    if isinstance(value, Typed):
        return value.values
    if isinstance(value, Matrix) and len(value.suffixes) == 1:
        return value.at(EVERY_ROW)[:, 0]
    if isinstance(value, Factor):
        example = f" such as {value.levels[0]!r}" if value.levels else ""
        raise DataError(
            (value.text and stray_text(value))
            or f"numbers are needed here, but this is {'text' if value.text else 'a factor'}{example}. "
            "Convert the column with pd.to_numeric, or compare it with ==."
        )
    raise FormulaError(f"one column of numbers is needed here, not {'NULL' if value is None else 'several'}.")


def ticks_per_day(dates: NDArray[Any]) -> int:
    """A day in the unit of the integers that dates are stored as, on which arithmetic is much quicker."""
    unit: Any = np.datetime_data(dates.dtype)
    return int(np.timedelta64(1, "D") // np.timedelta64(1, unit))


def exactly(value: Value) -> NDArray[Any]:
    """A value as Python's numbers, whose integers never round."""
    if isinstance(value, LongIntegers):
        return np.where(missing(value), np.nan, value.exact.astype(object))
    return np.array([int(x) if x.is_integer() else x for x in numbers(value).tolist()], object)


def from_exact(items: ArrayLike) -> Floats | LongIntegers:
    """Python's numbers, NaN when missing, as floats unless that would round whole ones."""
    values = np.asarray(items, float)
    present = ~np.isnan(values)
    if not (np.abs(values) >= EXACT).any() or np.isinf(values).any() or (values[present] % 1).any():
        return values
    exact = np.array([int(item) for item in np.where(present, np.asarray(items, object), 0)], object)
    return LongIntegers(values, exact.astype(np.int64) if np.abs(exact).max() < 2**63 else exact)


def seconds(moments: pd.DatetimeIndex) -> Floats:
    """Seconds since 1970 UTC."""
    return np.where(moments.isna(), np.nan, moments.as_unit("us").asi8 / 1e6)


def clock(value: Value) -> pd.DatetimeIndex:
    """Dates or date-times for pandas, in their zone."""
    if not isinstance(value, Times):
        return pd.DatetimeIndex(value)
    moments = pd.DatetimeIndex((value.values * 1e6).round().astype("M8[us]"))
    return moments if value.zone is None else moments.tz_localize("UTC").tz_convert(value.zone)


def categories(value: Value) -> Factor:
    """Any one-column value as a factor, its levels sorted as R sorts them."""
    if isinstance(value, Factor):
        return value
    if isinstance(value, Logical):
        return Factor(np.nan_to_num(value.values, nan=-1).astype(np.int8), ("FALSE", "TRUE"))
    if isinstance(value, LongIntegers):
        codes = np.full(len(value), -1)
        present = ~missing(value)
        codes[present], distinct = pd.factorize(value.exact[present], sort=True)
        return labelled(codes, list(map(str, distinct.tolist())))
    codes, distinct = pd.factorize(value if isinstance(value, np.ndarray) else numbers(value), sort=True)
    return labelled(
        codes, level_labels(Times(distinct, value.zone) if isinstance(value, Times) else distinct)
    )


def level_labels(distinct: Value) -> list[str]:
    """Distinct numbers, dates or date-times as the text that R labels their levels with."""
    assert isinstance(distinct, np.ndarray | Times)
    if isinstance(distinct, Times) or distinct.dtype.kind == "M":
        # When the clocks go back an hour comes twice, and its second run is marked with the zone.
        return [
            str(moment.replace(tzinfo=None)).removesuffix(" 00:00:00")
            + (f" {moment.tzname()}" if moment.fold else "")
            for moment in clock(distinct)
        ]
    if distinct.dtype.kind in "iu":
        return list(map(str, distinct.tolist()))
    # A float32 is labelled by the shortest decimal that it stands for.
    exact = distinct.astype(str).astype(float) if distinct.dtype == np.float32 else numbers(distinct)
    return list(map(number_text, exact.tolist()))


def labelled(codes: NDArray[Any], labels: Sequence[str], ordered: bool = False) -> Factor:
    """A factor from codes into `labels`. Equal labels make one level, as 0.3 and 0.1 + 0.2 do."""
    levels = tuple(dict.fromkeys(labels))
    codes = codes.astype(np.int32 if codes.itemsize > 4 else codes.dtype, copy=False)
    return Factor(Factor(codes, tuple(labels)).codes_in(levels), levels, ordered)


def text(strings: object) -> Factor:
    """Text, with None or NaN for missing, as a factor in R's order."""
    codes, distinct = pd.factorize(np.array(strings, object) if isinstance(strings, list) else strings)
    labels = distinct.tolist()
    order = _collated(labels)
    places = np.append(np.argsort(order), -1).astype(np.int32)
    return Factor(places[codes], tuple(map(labels.__getitem__, order)), text=True)


# English collation, as R's default locales have it: spaces, punctuation, digits, letters.
_PUNCTUATION = "\t\n\r _-–—,;:!?.'’\"()[]{}@*/\\&#%`^+<=>|~$£€"
_PRIMARY = {ord(mark): chr(rank + 1) for rank, mark in enumerate(_PUNCTUATION)}
_PRIMARY |= dict.fromkeys(range(0x300, 0x370), "")
_PRIMARY |= {ord(letter): plain for letter, plain in zip("øłđðæœı", ["o", "l", "d", "d", "ae", "oe", "i"])}


def _collated(labels: list[str]) -> list[int]:
    """The order that sorts labels. All are spelt out at once, since their letters nearly always decide."""
    keys: list[Any] = _collation("\0".join(labels))[0].split("\0")
    if not len(labels) == len(keys) == len(set(keys)):
        keys = list(map(_collation, labels))
    return sorted(range(len(labels)), key=keys.__getitem__)


def _collation(label: str) -> tuple[str, str, str]:
    """Letters decide first, then accents, then case with the lower first."""
    spelt = unicodedata.normalize("NFD", label)
    return spelt.casefold().translate(_PRIMARY), spelt.casefold(), spelt.swapcase()


_SPELLINGS = {
    r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?": "",
    r"[-+]?(\d+|\d{1,3}(\.\d{3})+),(\d{1,2}|\d{4,})|[-+]?(0|\d{4,}),\d+": "a decimal comma. Read the file "
    "with decimal=','",
    r"[-+]?\d{1,3},\d{3}": "either a thousands separator or a decimal comma. Read the file with "
    "thousands=',' or decimal=','",
    r"[-+]?\d{1,3}([,' \xa0\u202f]\d{3})+([.,]\d+)?|[-+]?\d{1,3}(\.\d{3}){2,}": "a thousands separator. Read "
    "the file with thousands= set to it",
    r"[-+]?[$£€] ?[-+]?[\d,.]+|[-+]?[\d,.]+ ?[%$£€]": "a currency or percent sign. Strip it, and convert "
    "the column with pd.to_numeric",
}


def stray_text(column: Factor) -> str | None:
    """Why a text column looks like numbers that were misread, or None if it looks like categories."""
    if not any(
        character.isdigit() for level in column.levels[:: len(column.levels) // 99 + 1] for character in level
    ):
        return None
    labels = pd.Series(column.levels).str.strip()
    counts = column.counts()
    plain, *others = matches = [labels.str.fullmatch(pattern).to_numpy() for pattern in _SPELLINGS]
    numeric = np.logical_or.reduce(matches)
    # If at most half is numbers it is categories, unless the numbers vary and the rest are placeholders.
    if 2 * counts[numeric].sum() <= counts.sum() and (numeric.sum() <= 10 or (~numeric).sum() > 3):
        return None
    for match, advice in zip(others, list(_SPELLINGS.values())[1:]):
        if match.any():
            return f"it holds numbers read as text, such as {labels[match].iloc[0]!r}, which has {advice}."
    if not numeric.all():
        stray = labels[~numeric].iloc[0]
        return (
            f"it is mostly numbers, but was read as text because of the value {stray!r}. If that means "
            f"missing, read the file with na={stray!r} (--na), or use pd.to_numeric(..., errors='coerce')."
        )
    # A few codes, or ids that repeat, are categories.
    if len(labels) > 10 and (
        5 * len(labels) > len(column) or labels[plain].str.contains(".", regex=False).any()
    ):
        return "it holds numbers stored as text. Convert it with pd.to_numeric."
    return None
