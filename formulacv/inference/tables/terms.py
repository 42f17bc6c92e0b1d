"""Choosing and ordering a table's coefficients."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress

from formulacv.errors import ArgumentError, check_count
from formulacv.inference.tables.columns import Column


def in_order_of_appearance(columns: Sequence[Column]) -> list[str]:
    return list(dict.fromkeys(term for column in columns for term in column.terms))


def contains(pattern: object, name: str) -> bool:
    """Whether the pattern is a part of the name, such as "log(x)", or a regular expression that finds it."""
    with suppress(re.error):
        if re.search(str(pattern), name):
            return True
    return str(pattern) in name


def finds(option: str, pattern: object, name: str) -> bool:
    """R's `grepl`, which takes only regular expressions, and POSIX's classes in them."""
    if not isinstance(pattern, str):
        raise ArgumentError(f"{option} takes regular expressions; got {pattern!r}.")
    classes = {"digit": "0-9", "alpha": "A-Za-z", "alnum": "A-Za-z0-9", "upper": "A-Z", "lower": "a-z"}
    for posix, characters in (classes | {"space": r"\s", "punct": r"!-/:-@\[-`{-~"}).items():
        pattern = pattern.replace(f"[:{posix}:]", characters)
    try:
        return bool(re.search(pattern, name))
    except re.error as error:
        raise ArgumentError(
            f"{option}={pattern!r} is not a regular expression ({error}). Put a backslash before a bracket."
        ) from None


def picked(option: str, item: object, terms: Sequence[str], name: Callable[[str], str] = str) -> list[str]:
    """The terms whose `name` a regular expression finds, or the term at a position counted from 1.

    An expression that finds none, such as "factor(year)", is tried as a part of the names.
    """
    if isinstance(item, str):
        literal = [term for term in terms if item in name(term)]
        try:
            return [term for term in terms if finds(option, item, name(term))] or literal
        except ArgumentError:
            if literal:
                return literal
            raise
    position = check_count(f"a position in {option}", item)
    return list(terms[position - 1 : position])


def moved_to_front(terms: Sequence[str], groups: Iterable[Iterable[str]]) -> list[str]:
    """The first group's terms, then the next group's, and so on, and then the rest."""
    return list(dict.fromkeys([*(term for group in groups for term in group), *terms]))


def merged_by_label(
    columns: Sequence[Column], labels: Mapping[str, str]
) -> tuple[list[Column], dict[str, str]]:
    """Terms of different fits that have one label share a row, under the first one's name."""
    first: dict[str, str] = {}
    names = {term: first.setdefault(label, term) for term, label in labels.items()}
    return [column.renamed(names) for column in columns], {term: labels[term] for term in first.values()}
