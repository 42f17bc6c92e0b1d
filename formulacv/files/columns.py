"""What a column of text in a file holds: numbers, logicals, dates or labels."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from formulacv.compat import TEXT, is_text
from formulacv.errors import DataError, listed, warn
from formulacv.files.dates import DATE, as_dates, found_dates, parsed
from formulacv.files.layout import option

_PERHAPS_MISSING = r"\?|\.{1,3}|-{1,2}|[–—]|(?i:n/a|n\.a\.)|NULL|\\N"
_SHEET_ERROR = r"#(?:DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!)"
_CODE = r"\s*(?:[A-Z][A-Z0-9&-]{0,4})?\s*"
NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[iI]nf)"
_NUMBER_LIKE = "[-+−($€£]* ?[.,]?[0-9][0-9.,'’ \xa0\u202f]*([eE][-+]?[0-9]+)?[-%)$€£]?"


def missing_marks(na: list[str] | None) -> list[str]:
    """The cells that mean missing."""
    return ["", "NaN", "nan", "#N/A", "<NA>", *(na or []), *([] if na_is_complete(na) else ["NA"])]


def na_is_complete(na: list[str] | None) -> bool:
    """Whether the user's `na` settles all that is missing, which it does by listing "" or "NA"."""
    return bool({"", "NA"}.intersection(na or []))


def holds_codes(column: pd.Series) -> bool:
    """Whether a column with gaps holds short codes in capitals, of which NA could be one."""
    if not is_text(column) or not column.head(1000).dropna().str.fullmatch(_CODE).all():
        return False
    values = pd.Series(column.dropna().unique(), dtype=TEXT).str.strip()
    others = values[~values.isin(["NA", "YES", "NO", "TRUE", "FALSE"])]
    gaps = column.hasnans or values.eq("NA").any()
    return gaps and values.str.fullmatch(_CODE).all() and others.str.contains("[A-Z].*[A-Z]").any()


def lost_digits(column: pd.Series) -> bool:
    """Whether these may be whole numbers, such as ids, that are too long for a float."""
    if column.dtype.kind not in "fu":
        return False
    values = column.to_numpy(float)
    return 2**53 <= np.fmax.reduce(np.abs(values), initial=0) < np.inf and not (values % 1 > 0).any()


def whole_numbers(column: pd.Series) -> pd.Series:
    """Nullable integers as NumPy's numbers, unless a float would round them."""
    if not column.hasnans:
        return column.astype("int64")
    return column if (column.abs() > 2**53).any() else column.astype(float)


def _cleaned(column: pd.Series, na: list[str] | None) -> tuple[pd.Series, pd.Series]:
    """The column, trimmed and with its missing values marked, and its distinct values."""
    column = column.str.strip()
    # An accent can be stored in two ways that look the same.
    if column.str.contains("[\u0300-\u036f]", na=False).any():
        column = column.str.normalize("NFC")
    column = column.mask(column.isin(missing_marks(na)))
    return column, pd.Series(column.dropna().unique(), dtype=TEXT)


def date_columns(frame: pd.DataFrame, date_format: str, na: list[str] | None) -> list[int]:
    """The columns that `date_format` is for: those that it fits, or else the one that it nearly fits."""
    shares = {}
    for place, column in frame.items():
        values = _cleaned(column, [*(na or []), "NA"])[1]
        if parsed(values.head(200), date_format).count():
            dates = parsed(values, date_format)
            # Many a number could be read as a date, so it must have all its digits and be of our era.
            full = dates.dt.strftime(date_format).str.lstrip("0") == values.str.lstrip("0")
            plausible = full & dates.dt.year.between(1500, 2199)
            shares[place] = (dates.notna() & (plausible | ~values.str.fullmatch(NUMBER))).mean()
    if not any(shares.values()):
        raise DataError(
            f"no column has dates in the date_format {date_format!r}. Correct it, or leave it out."
        )
    return [place for place in shares if shares[place] == 1] or [max(shares, key=shares.__getitem__)]


def typed(
    column: pd.Series,
    kind: str | None = None,
    *,
    decimal: str | None = None,
    thousands: str | None = None,
    na: list[str] | None = None,
) -> pd.Series:
    """A column of text as the `kind` given, or else as the numbers, logicals or dates that it holds."""
    column, values = _cleaned(column, na)
    name = str(column.name)
    where = f"column {column.name!r}"
    if kind == "text":
        return column
    marks = values[:0] if na_is_complete(na) else values[values.str.fullmatch(_PERHAPS_MISSING)]
    if len(marks):
        raise DataError(
            f"{where} holds {marks.iloc[0]!r}. If that means missing, pass {option('na', marks.iloc[0])}; "
            f"to keep it as text, {option('na', 'NA')}."
        )
    if (
        not kind
        and 0 < len(values) < 7
        and (set(values) == {"T", "F"} or values.str.lower().isin(["true", "false"]).all())
    ):
        truth = column.str[0].str.upper().map({"T": True, "F": False})
        return truth.astype("boolean" if column.hasnans else bool)
    values = values[values != "NA"]  # Among numbers and dates, it can only mean missing.
    sample = values.head(200)
    if kind and kind != "numeric":
        return _recoded(column, values, as_dates(values, name, [kind]))
    if not kind and sample.str.fullmatch(DATE).mean() >= 0.5:
        dates = found_dates(values, name)
        return column if dates is None else _recoded(column, values, dates)
    if kind or values.empty or sample.str.fullmatch(_NUMBER_LIKE).mean() >= 0.5:
        plain = _plain_numbers(values, decimal or ".", thousands)
        if plain.notna().all():
            return _numbers(column, values, plain, kind, na)
        _check_numbers(values, values[plain.isna()].iloc[0], name, decimal, kind)
        return column
    errors = values[values.str.fullmatch(_SHEET_ERROR)]
    if len(errors):
        raise DataError(
            f"{where} holds the spreadsheet error {errors.iloc[0]!r}. Correct it in the file or, if it means "
            f"missing, pass {option('na', errors.iloc[0])}."
        )
    if len(values) <= 1000:
        _check_labels(column, values)
    return column


def _recoded(column: pd.Series, values: pd.Series, meanings: pd.Series) -> pd.Series:
    """The column with each of its distinct `values` replaced by the matching one of `meanings`."""
    places, seen = column.factorize()
    found = meanings.set_axis(values).reindex(seen).array
    return pd.Series(found.take(places, allow_fill=True), column.index)


def _numbers(
    column: pd.Series, values: pd.Series, plain: pd.Series, kind: str | None, na: list[str] | None
) -> pd.Series:
    numbers = plain.astype(float)
    known = ~numbers.isin([float(mark) for mark in na or [] if re.fullmatch(NUMBER, mark)])
    if known.any() and plain[known].str.fullmatch(r"[-+]?\d+").all():
        with suppress(OverflowError):
            exact = pd.Series(np.array(list(map(int, plain[known])), "int64"), dtype="Int64")
            return whole_numbers(_recoded(column, values[known], exact))
        if not kind:  # Whole numbers beyond 64 bits are ids, which floats would merge.
            return column
    return _recoded(column, values[known], numbers[known])


def _plain_numbers(values: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """The values as Python spells numbers; missing where they are not numbers."""
    values = values.str.replace("−", "-").str.replace("[\xa0\u202f]", " ", regex=True)
    if thousands:
        grouped = rf"[-+]?[1-9]\d{{0,2}}(?:{re.escape(thousands)}\d{{3}})+(?:{re.escape(decimal)}\d*)?"
        values = values.mask(values.str.fullmatch(grouped), values.str.replace(thousands, ""))
    if decimal != ".":
        values = values.mask(values.str.contains(".", regex=False)).str.replace(decimal, ".")
    return values.where(values.str.fullmatch(NUMBER, na=False))


def _check_labels(column: pd.Series, values: pd.Series) -> None:
    """Refuse one label typed in two ways, which would become two levels. In a column of names, only warn.

    Where most values occur once, the column groups nothing, and is left alone.
    """
    plain = values.str.normalize("NFKC").str.casefold().str.replace(r"['’\s]|(?<!\d)\.|\.$", "", regex=True)
    twice = plain[plain.duplicated() & plain.str.contains(r"[a-z]{2}|[^ -~]{2}")]
    if len(twice):
        found = f"column {column.name!r} has {listed(values[plain == twice.iloc[0]])}"
        if plain.nunique() <= max(10, column.count() / 4):
            raise DataError(
                f"{found}, which look like one label. Spell it one way in the file or, to keep them apart, "
                f"pass {option('col_types', {column.name: 'text'})}."
            )
        if plain.nunique() <= column.count() / 1.5:
            warn(f"{found}, which count as different values.")


def _check_numbers(values: pd.Series, stray: str, name: str, decimal: str | None, kind: str | None) -> None:
    """Refuse, or warn of, text that was probably meant as numbers."""
    readings = [(",", None), (".", ","), (",", "."), (".", " "), (",", " "), (".", "'"), (".", "’")]
    fixes: list[str] = []
    for point, group in readings:
        if decimal in (None, point) and _plain_numbers(values, point, group).notna().all():
            marks = [option("decimal", point)] * (point != (decimal or "."))
            fixes.append(" and ".join(marks + [option("thousands", group)] * bool(group)))
    if fixes and decimal != ".":
        fixes = [fix for fix in fixes if fix == fixes[0] or not fix.startswith(fixes[0])]
        raise DataError(
            f"column {name!r} holds numbers with a decimal comma or a thousands separator, "
            f"such as {stray!r}. Pass {', or '.join(fixes)}; "
            f"to keep them as text, {option('col_types', {name: 'text'})}."
        )
    fix = f"Correct it in the file or, if it means missing, pass {option('na', stray)}."
    if kind:
        raise DataError(f"column {name!r} should be numeric, but holds {stray!r}. {fix}")
    warn(f"column {name!r} looks like numbers but was read as text, because of {stray!r}. {fix}")
