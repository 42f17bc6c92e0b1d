"""What a column of text in a file holds: numbers, logicals, dates or labels."""

import re
import shlex
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from formulacv.errors import DataError, listed, warn

_PERHAPS_MISSING = r"\?|\.{1,3}|-{1,2}|[–—]|(?i:n/a|n\.a\.)|NULL|\\N"
NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|[iI]nf)"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
_DATE = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d?[- ]?{_MONTH}[- ]?\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})(?:[T ]\d\d?:.*)?"
)
_NUMBER_LIKE = "[-+−($€£]* ?[.,]?[0-9][0-9.,'’ \xa0\u202f]*([eE][-+]?[0-9]+)?[-%)$€£]?"


def option(name: str, value: object) -> str:
    """An option as Python spells it, and as the command does."""
    return f"{name}={value!r} (--{name.replace('_', '-')} {shlex.quote(str(value))})"


def missing_marks(na: list[str] | None) -> list[str]:
    """The cells that mean missing."""
    return ["", "NaN", "nan", "#N/A", *(na or []), *([] if _is_complete(na) else ["NA"])]


def _is_complete(na: list[str] | None) -> bool:
    return bool({"", "NA"}.intersection(na or []))


def typed(
    column: pd.Series,
    *,
    decimal: str | None = None,
    thousands: str | None = None,
    na: list[str] | None = None,
    date_format: str | None = None,
) -> pd.Series:
    """A column that pandas left as text: as numbers, logicals or dates if it is, or else trimmed."""
    column = column.str.strip()
    if column.str.contains(
        "[\u0300-\u036f]"
    ).any():  # An accent can be stored in two ways that look the same.
        column = column.str.normalize("NFC")
    column = column.mask(column.isin(missing_marks(na)))
    values, where = pd.Series(column.dropna().unique(), dtype="str"), f"column {column.name!r}"
    if not _is_complete(na) and len(marks := values[values.str.fullmatch(_PERHAPS_MISSING)]):
        raise DataError(
            f"{where} holds {marks.iloc[0]!r}. If that means missing, pass {option('na', marks.iloc[0])}; "
            f"to keep it as text, {option('na', 'NA')}."
        )
    if 0 < len(values) < 7 and (
        set(values) == {"T", "F"} or values.str.lower().isin(["true", "false"]).all()
    ):
        truth = column.str[0].str.upper().map({"T": True, "F": False})
        return truth.astype("boolean" if column.hasnans else bool)
    values = values[values != "NA"]  # Among numbers and dates, it can only mean missing.
    sample = values.head(200)
    if sample.str.fullmatch(_DATE).mean() >= 0.5:
        dates = _dates(values, where, date_format)
        return column if dates is None else _recoded(column, values, dates)
    if values.empty or sample.str.fullmatch(_NUMBER_LIKE).mean() >= 0.5:
        plain = _plain_numbers(values, decimal or ".", thousands)
        if plain.notna().all():
            return _recoded(column, values, pd.to_numeric(plain))
        _check_numbers(values, values[plain.isna()].iloc[0], where, decimal)
    elif not _is_complete(na) and column.hasnans and values.str.fullmatch("[A-Z]{2}").all():
        warn(
            f"{where} holds two-letter codes, and any 'NA' was read as missing. "
            f"If that is a code, pass {option('na', '')}."
        )
    elif len(values) <= 1000:
        _check_labels(values, where)
    return column


def _recoded(column: pd.Series, values: pd.Series, meanings: pd.Series) -> pd.Series:
    codes, seen = column.factorize()
    return pd.Series(meanings.set_axis(values).reindex(seen).reset_index(drop=True).reindex(codes).to_numpy())


def _plain_numbers(values: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """The values as Python spells numbers; missing where they are not numbers."""
    values = values.str.replace("−", "-").str.replace("[\xa0\u202f]", " ", regex=True)
    if thousands:
        grouped = rf"[-+]?[1-9]\d{{0,2}}(?:{re.escape(thousands)}\d{{3}})+(?:{re.escape(decimal)}\d*)?"
        values = values.mask(values.str.fullmatch(grouped), values.str.replace(thousands, ""))
    if decimal != ".":
        values = values.mask(values.str.contains(".", regex=False)).str.replace(decimal, ".")
    return values.where(values.str.fullmatch(NUMBER))


def _check_labels(values: pd.Series, where: str) -> None:
    """Speak up about one label typed in two ways, which would become two levels."""
    plain = values.str.normalize("NFKC").str.casefold().str.replace(r"['’.\s]", "", regex=True)
    if len(twice := plain[plain.duplicated() & plain.str.contains("[a-z]{2}")]):
        warn(f"{where} has {listed(values[plain == twice.iloc[0]])}, which count as different values.")


def _check_numbers(values: pd.Series, stray: str, where: str, decimal: str | None) -> None:
    """Speak up about text that was probably meant as numbers."""
    readings = [(",", None), (".", ","), (",", "."), (".", " "), (",", " "), (".", "'"), (".", "’")]
    fixes: list[str] = []
    for point, group in readings:
        if decimal in (None, point) and _plain_numbers(values, point, group).notna().all():
            marks = [option("decimal", point)] * (point != (decimal or "."))
            fixes.append(" and ".join(marks + [option("thousands", group)] * bool(group)))
    if fixes and decimal != ".":
        fixes = [fix for fix in fixes if fix == fixes[0] or not fix.startswith(fixes[0])]
        raise DataError(
            f"{where} holds numbers with a decimal comma or a thousands separator, such as {stray!r}. "
            f"Pass {', or '.join(fixes)}; to keep them as text, {option('decimal', '.')}."
        )
    warn(
        f"{where} looks like numbers but was read as text, because of {stray!r}. "
        f"Correct it in the file or, if it means missing, pass {option('na', stray)}."
    )


def _dates(values: pd.Series, where: str, date_format: str | None) -> pd.Series | None:
    """The values as dates, or None if they only resemble dates."""
    sample = values[values.str.fullmatch(_DATE)].iloc[0]
    if re.match(r"\d{4}-", sample):
        formats = ["ISO8601"]
    elif date_format:
        formats = [date_format]
    elif not re.search(r"\d{4}", sample):
        example = "%d-%b-%y" if re.search(_MONTH, sample) else "%m/%d/%y"
        raise DataError(
            f"{where} holds dates with a two-digit year, such as {sample!r}. Give their format, "
            f"as in {option('date_format', example)}; 69 to 99 then mean the 1900s."
        )
    else:
        with warnings.catch_warnings(action="ignore"):
            orders = [False] if sample[:4].isdigit() else [True, False]
            guesses = [guess_datetime_format(sample, dayfirst=first) for first in orders]
        formats = [*dict.fromkeys(filter(None, guesses))]
        formats += [spelling.replace("%B", "%b") for spelling in formats if "May" in sample]
    if not formats:
        return None
    readings = [
        pd.to_datetime(values, format=f, errors="coerce", utc=True).dt.tz_localize(None) for f in formats
    ]
    best = max(readings, key=pd.Series.count)
    if best.hasnans:
        stray = values[best.isna()].iloc[0]
        raise DataError(
            f"{where} holds dates, but {stray!r} does not fit their format. Correct it in the file, "
            f"pass date_format (--date-format) or, if it means missing, {option('na', stray)}."
        )
    if any(not other.hasnans and not other.equals(best) for other in readings):
        raise DataError(
            f"{where} holds dates such as {sample!r}, where the day or the month could come first. "
            f"Pass {' or '.join(option('date_format', spelling) for spelling in formats)}."
        )
    return best
