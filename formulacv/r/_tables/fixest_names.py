"""What `etable`, `coefplot` and `iplot` share: fixest's `dict`, `keep`, `drop`, `order` and `vcov`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from formulacv.errors import ArgumentError, listed
from formulacv.inference.results import as_list
from formulacv.inference.tables.columns import INTERCEPT, Column
from formulacv.inference.tables.readers import with_covariance
from formulacv.inference.tables.terms import finds, in_order_of_appearance, moved_to_front
from formulacv.report.markup import Joined, own_text

# A colon that joins an interaction's parts. Two in a row join a variable to its level.
_CROSS = re.compile(r"(?<!:):(?!:)(?![^(]*\))")


class Dictionary:
    """Labels for variables, which also apply inside interactions and `i()` terms."""

    def __init__(self, labels: object, escape: bool, times: str = " × ") -> None:
        if not isinstance(labels, Mapping | None):
            raise ArgumentError("dict must be a dict such as {'educ': 'Education'}.")
        self.labels = {INTERCEPT: "Constant"}
        self.labels |= {_bare(name): own_text(label, escape) for name, label in (labels or {}).items()}
        self.times = times

    def __call__(self, name: str) -> str:
        if _bare(name) in self.labels:
            return self.labels[_bare(name)]
        # An i() term's multiplier is written first.
        parts = sorted(_CROSS.split(name), key=lambda part: "::" in part)
        if len(parts) > 1:
            return Joined.of(*[piece for part in parts for piece in (self.times, self(part))][1:])
        variable, marker, level = name.partition("::")
        return Joined.of(self(variable), " = ", self.labels.get(level, level)) if marker else name


def _bare(name: object) -> str:
    """fixest writes names without spaces, so a script's keys may lack them."""
    return str(name).replace(" ", "")


def with_shared_interactions(columns: Sequence[Column]) -> list[Column]:
    """`a:b` and `b:a` share a row, which has the parts in alphabetical order."""
    spellings: dict[str, set[str]] = {}
    for term in in_order_of_appearance(columns):
        spellings.setdefault(":".join(sorted(_CROSS.split(term))), set()).add(term)
    names = {term: name for name, terms in spellings.items() if len(terms) > 1 for term in terms}
    return [column.renamed(names) for column in columns]


def chosen(labels: Mapping[str, str], keep: Any, drop: Any, order: Any) -> dict[str, str]:
    """Patterns are matched to labels, or after % to the original names. A leading ! negates one."""

    def matches(option: str, pattern: Any, terms: Sequence[str]) -> list[str]:
        marks = re.match(r"!?%?!?", str(pattern))[0]  # type: ignore[index]
        expression = pattern[len(marks) :] if marks else pattern
        names = {term: term if "%" in marks else labels[term] for term in terms}
        return [term for term in terms if finds(option, expression, names[term]) != ("!" in marks)]

    terms = list(labels)
    if keep is not None:
        kept = {term for pattern in as_list(keep) for term in matches("keep", pattern, terms)}
        if not kept:
            raise ArgumentError(
                f"keep matches none of {listed(labels.values())}. For a name that dict changed, start with %."
            )
        terms = [term for term in terms if term in kept]
    dropped = {term for pattern in as_list(drop) for term in matches("drop", pattern, terms)}
    terms = [term for term in terms if term not in dropped]
    for pattern in reversed(as_list(order)):
        terms = moved_to_front(terms, [matches("order", pattern, terms)])
    return {term: labels[term] for term in terms}


def with_covariances(
    caller: str, columns: list[Column], vcov: Any, cluster: Any, se: Any = None
) -> list[Column]:
    """`vcov` is one covariance or a list with one for each fit. A lone fit gets a column for each."""
    if se is not None:
        if vcov is not None or (cluster is not None and se not in ("cluster", "twoway")):
            raise ArgumentError("se= is an older name for vcov=; give one covariance.")
        vcov = None if cluster is not None else {"standard": "iid", "white": "hetero"}.get(se, se)
    if cluster is not None:
        if vcov is not None:
            raise ArgumentError("give cluster= or vcov=, not both.")
        ways = as_list(cluster)
        if not all(isinstance(way, str) for way in ways):
            raise ArgumentError("cluster must name columns, as in '~ firm' or ['firm', 'year'].")
        # As in R, a list of formulas has one for each fit, and a list of names is one multi-way clustering.
        vcov = ways if all("~" in way for way in ways) else "~ " + " + ".join(ways)
    items = list(vcov) if isinstance(vcov, list | tuple) else [vcov]
    columns = columns * len(items) if len(columns) == 1 else columns
    if not items or len(columns) % len(items):
        raise ArgumentError(f"vcov has {len(items)} items for {len(columns)} fits.")
    items *= len(columns) // len(items)
    return [with_covariance(caller, column, item) for column, item in zip(columns, items)]
