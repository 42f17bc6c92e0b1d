"""Functions of text. Each works on the distinct values, so a tall column costs no more than a short one."""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from formulacv.errors import FormulaError
from formulacv.formula.functions.factors import interaction, missing_as
from formulacv.formula.functions.registry import define, scalar, whole, word
from formulacv.formula.values import Factor, Floats, Logical, Value, categories, text

# What R's patterns write differently from Python's.
_CLASSES = {"alpha": "A-Za-zÀ-ÖØ-öø-ž", "upper": "A-ZÀ-ÖØ-Þ", "lower": "a-zß-öø-ÿ", "digit": "0-9"}
_CLASSES |= {"alnum": _CLASSES["alpha"] + "0-9", "space": r"\s", "blank": r" \t", "punct": r"!-/:-@\[-`{-~"}
_SPELLINGS = {f"[:{name}:]": members for name, members in _CLASSES.items()}
_SPELLINGS |= {r"\<": r"\b(?=\w)", r"\>": r"\b(?<=\w)"}


def _mapped(change: Callable[[str], str], x: Value) -> Factor:
    found = categories(x)
    changed = text([*map(change, found.levels), None])
    return Factor(changed.codes[found.codes], changed.levels, text=True)


def _measured(measure: Callable[[str], float], x: Value, missing: float = np.nan) -> Floats:
    found = categories(x)
    return np.array([*map(measure, found.levels), missing], float)[found.codes]


@define("as.character")
def as_character(x: Value) -> Factor:
    return _mapped(str, x)


define("toupper")(lambda x: _mapped(str.upper, x))
define("tolower")(lambda x: _mapped(str.lower, x))
define("trimws")(lambda x: _mapped(lambda label: label.strip(" \t\r\n"), x))
define("nchar")(lambda x: _measured(len, x))
define("startsWith")(lambda x, prefix: Logical(_measured(lambda s: s.startswith(word("prefix", prefix)), x)))
define("endsWith")(lambda x, suffix: Logical(_measured(lambda s: s.endswith(word("suffix", suffix)), x)))


@define("paste")
def paste(*values: Value, sep: Value | str = " ") -> Factor:
    """As in R, a missing value becomes the letters NA."""
    return as_character(interaction(*(missing_as("NA", value) for value in values), sep=sep))


define("paste0")(lambda *values: paste(*values, sep=""))


@define("substr")
def substr(x: Value, start: Value | int, stop: Value | int) -> Factor:
    first = whole("start", start, 0, 10**6)
    last = whole("stop", stop, 0, 10**6)
    return _mapped(lambda label: label[max(first - 1, 0) : last], x)


define("substring")(lambda text, first, last=10**6: substr(text, first, last))


def _compiled(pattern: Value, ignore_case: Value | bool, fixed: Value | bool) -> re.Pattern[str]:
    written = word("pattern", pattern)
    if scalar("fixed", fixed):
        return re.compile(re.escape(written))
    try:
        spelt = re.sub(r"\[:\w+:\]|\\.", lambda part: _SPELLINGS.get(part[0], part[0]), written)
        unknown = re.search(r"\[:\w+:\]", spelt)
        if unknown:
            raise re.error(f"{unknown[0]} is not supported")
        return re.compile(spelt, re.IGNORECASE if scalar("ignore.case", ignore_case) else 0)
    except re.error as error:
        raise FormulaError(
            f"this pattern cannot be read: {error}. For plain text add fixed = TRUE."
        ) from None


@define("grepl")
def grepl(
    pattern: Value,
    x: Value,
    ignore_case: Value | bool = False,
    perl: Value | bool = False,
    fixed: Value | bool = False,
) -> Value:
    search = _compiled(pattern, ignore_case, fixed).search
    return Logical(_measured(lambda label: bool(search(label)), x, missing=0))


def _substituted(
    count: int,
    pattern: Value,
    replacement: Value,
    x: Value,
    ignore_case: Value | bool = False,
    perl: Value | bool = False,
    fixed: Value | bool = False,
) -> Factor:
    compiled = _compiled(pattern, ignore_case, fixed)
    new = word("replacement", replacement)
    new = new.replace("\\", "\\\\") if scalar("fixed", fixed) else re.sub(r"\\(.)", _escape, new)
    try:
        return _mapped(partial(compiled.sub, new, count=count), x)
    except re.error as error:
        raise FormulaError(f"this replacement cannot be read: {error}.") from None


def _escape(part: re.Match[str]) -> str:
    """In a replacement, R takes one digit as a group, and any other escaped sign as itself."""
    return rf"\g<{part[1]}>" if part[1].isdigit() else part[0] if part[1] in "\\UL" else part[1]


define("sub")(partial(_substituted, 1))
define("gsub")(partial(_substituted, 0))
