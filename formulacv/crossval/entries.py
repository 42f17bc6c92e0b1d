"""Reads what the user passed as candidates, and expands a grid over them."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np

from formulacv.crossval.scales import common_scale
from formulacv.crossval.task import Candidate, Entry, Plain, Task
from formulacv.errors import ArgumentError, LimitError, check_choice, listed
from formulacv.formula.parser import parse_formula
from formulacv.formula.table import Table
from formulacv.models.families import Family, make_family
from formulacv.resampling.stream import RRandom, as_stream
from formulacv.sample.sample import gather

MAX_CANDIDATES = 10_000

# A candidate, under its label, at one point of the grid.
Listed = tuple[Hashable, Candidate, dict[str, Any]]


def set_up(
    candidates: Any,
    data: Any,
    *,
    grid: Any = None,
    seed: int | RRandom = 1,
    weights: Any = None,
    subset: Any = None,
    family: str = "gaussian",
    link: str | None = None,
    type_measure: str = "mse",
) -> tuple[list[Entry], Task]:
    """The rows of a comparison, and the one sample and scale that they share."""
    chosen = make_family(family, link)
    measure = check_measure(type_measure, chosen)
    rows, table = list_candidates(candidates, grid), Table(data)
    check_grid(rows, table)
    formulas = [formula for _, candidate, _ in rows for formula in candidate.formulas]
    expanded, sample = gather(formulas, table, weights=weights, subset=subset, tested=True, relearn=True)
    responses = [terms.response for terms in expanded if terms.response]
    sample = sample.with_fixed(responses)
    target, scales = common_scale(responses, sample.frame, sample.rows, chosen.is_linear)
    terms = iter(expanded)
    entries = [
        Entry(label, one, tuple(next(terms) for _ in one.formulas), point) for label, one, point in rows
    ]
    return entries, Task(
        sample, chosen, measure, target, scales, as_stream(seed).copy(), all_rows=sample.rows
    )


def check_grid(rows: list[Listed], table: Table) -> None:
    for name in (name for _, _, point in rows for name in point if name in table):
        raise ArgumentError(
            f"{name!r} is ambiguous: it is in the grid and is a column of the data. Rename the grid's."
        )


def check_measure(measure: str, family: Family) -> str:
    measures = ["mse", "mae", "deviance", *["class", "auc"] * (family.distribution == "binomial")]
    return check_choice(f"type_measure, for the {family.name} family,", measure, measures)


def list_candidates(candidates: Any, grid: Any = None) -> list[Listed]:
    """Each candidate at each point of the grid's variables that it mentions, the last varying fastest."""
    named, values = _named(candidates), _grid(grid)
    mentions = [{name for f in one.formulas for side in f.sides for name in side.names()} for _, one in named]
    for unused in values.keys() - set().union(*mentions):
        raise ArgumentError(
            f"the grid's variable {unused!r} is in no formula; use it, as in poly(x, {unused})."
        )
    own = [[name for name in values if name in names] for names in mentions]
    if sum(prod(len(values[name]) for name in names) for names in own) > MAX_CANDIDATES:
        raise LimitError(
            f"there are more than {MAX_CANDIDATES:,} candidates, which is the limit. Use a smaller grid."
        )
    rows: list[Listed] = []
    seen: Counter[Hashable] = Counter()
    for (name, candidate), names in zip(named, own):
        for combination in product(*(values[one] for one in names)):
            point = dict(zip(names, combination))
            label: Any = candidate.label if name is None else name
            if point:
                place = ", ".join(f"{key}={_shown(value)}" for key, value in point.items())
                label = place if len(named) == 1 and name is None else f"{label}, {place}"
            seen[label] += 1
            unique = label if seen[label] == 1 else f"{label} ({seen[label]})"
            rows.append((unique, candidate.given(point) if point else candidate, point))
    return rows


def _named(candidates: Any) -> list[tuple[Hashable, Candidate]]:
    if isinstance(candidates, Mapping):
        pairs = list(candidates.items())
    else:
        several = isinstance(candidates, Iterable) and not isinstance(candidates, str)
        several &= not hasattr(candidates, "columns")
        pairs = [(None, one) for one in (candidates if several else [candidates])]
    if not pairs:
        raise ArgumentError("there is nothing to compare; pass at least one formula.")
    return [
        (name, one if isinstance(one, Candidate) else Plain((parse_formula(one),))) for name, one in pairs
    ]


def _grid(grid: Any) -> dict[str, list[Any]]:
    if grid is None:
        return {}
    if not isinstance(grid, Mapping) or not all(isinstance(name, str) for name in grid):
        raise ArgumentError(
            f"grid must be a dict of names and values, such as {{'d': range(1, 6)}}; got {grid!r}."
        )
    values = {}
    for name, given in grid.items():
        items = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        # One past the limit is enough to be refused, however long the range.
        values[name] = [_plain(item) for item, _ in zip(items, range(MAX_CANDIDATES + 1))]
        if not values[name]:
            raise ArgumentError(f"the grid has no values for {name!r}.")
    return values


def _plain(item: Any) -> Any:
    item = item.tolist() if isinstance(item, np.generic | np.ndarray) else item
    if not isinstance(item, int | float | str | list | tuple | range | None):
        raise ArgumentError(f"a grid's values are numbers, text or lists of them; got {listed([item])}.")
    return item


def _shown(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
