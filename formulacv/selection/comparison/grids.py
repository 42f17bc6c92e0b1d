"""Reads what the user passed as candidates, and lists each at every point of a grid."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import islice, product
from math import prod

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, LimitError, listed
from formulacv.formula.language.stepwise import (
    MAX_CANDIDATES,
    STEPWISE,
    each_formula,
    is_stepwise,
    with_macros,
)
from formulacv.formula.table import Table, caller_scope
from formulacv.inputs import TimeIndex
from formulacv.selection.comparison.bare import model_of_formula
from formulacv.selection.comparison.fits import as_candidate
from formulacv.selection.comparison.quoted import QuotedCall
from formulacv.selection.engine.loop import Point
from formulacv.verbs.fit import Fit, estimate_of

# A candidate as the user gave it, after the label that the user gave it or None.
Named = tuple[Hashable, Model | Estimate | QuotedCall]
# A candidate, under its label, at one point of the grid.
Listed = tuple[Hashable, Model, Point]


def name_candidates(candidates: object) -> list[Named]:
    """One candidate, a list or a dict as pairs of a label, or None, and what it stands for."""
    if isinstance(candidates, Mapping):
        pairs = list(candidates.items())
    elif isinstance(candidates, Iterable) and not (
        isinstance(candidates, str) or hasattr(candidates, "columns")
    ):
        pairs = [(None, candidate) for candidate in candidates]
    else:
        pairs = [(None, candidates)]
    if not pairs:
        raise ArgumentError("there is nothing to compare; pass at least one formula.")
    named: list[Named] = []
    for name, candidate in pairs:
        each = _written_out(candidate)
        named += [(name if name is None or len(each) == 1 else f"{name}: {own}", _read(own)) for own in each]
        if len(named) > MAX_CANDIDATES:
            raise LimitError(f"there are more than {MAX_CANDIDATES:,} candidates, which is the limit.")
    return named


def _written_out(candidate: object) -> Sequence[object]:
    """The candidates that one stands for, which are several if it is a formula with `sw` or its kin."""
    if not isinstance(candidate, str):
        return [candidate]
    text = with_macros(candidate, caller_scope()) if ".[" in candidate else candidate
    mentioned = [name for name in STEPWISE if name in text]
    # A function of the user's own comes first.
    if not mentioned or any(callable(caller_scope().get(name)) for name in mentioned):
        return [text]
    return each_formula(text) if not QuotedCall.read(text) and is_stepwise(text) else [text]


def bare_model(text: str) -> Model:
    """The candidate that a formula, or a call in quotes, stands for."""
    call = QuotedCall.read(text)
    return call.model({}) if call else model_of_formula(text)


def with_shared_index(
    named: Sequence[Named], index: TimeIndex | None
) -> tuple[list[Named], TimeIndex | None]:
    """The candidates without any `index` in their calls; and the one index of those and of the comparison."""
    stripped: list[Named] = []
    for name, candidate in named:
        if isinstance(candidate, QuotedCall):
            candidate, own = candidate.apart_from_index()
            if own is not None and index is not None and _columns(own) != _columns(index):
                raise ArgumentError(
                    f"index is given as {index!r} and as {own!r}. The candidates share one, so give it once."
                )
            index = index if own is None else own
        stripped.append((name, candidate))
    return stripped, index


def fits_among(named: Sequence[Named]) -> tuple[Estimate, ...]:
    """The candidates that are fits, and any fits inside the others."""
    fits: list[Estimate] = []
    for _, candidate in named:
        if isinstance(candidate, Estimate):
            fits.append(candidate)
        elif isinstance(candidate, Model):
            fits += candidate.member_estimates
    return tuple(fits)


def list_candidates(named: Sequence[Named], grid: object = None) -> list[Listed]:
    """Each candidate at each point of the grid's variables that it mentions, the last varying fastest."""
    candidates = [as_candidate(given) if isinstance(given, Estimate) else given for _, given in named]
    grids = _own_grids(candidates, _read_grid(grid))
    points = [[dict(zip(own, values)) for values in product(*own.values())] for own in grids]
    titles = _titles(candidates, [own[0] for own in points])
    rows: list[Listed] = []
    seen: Counter[Hashable] = Counter()
    for (name, _), candidate, title, own_points in zip(named, candidates, titles, points):
        for point in own_points:
            label = title if name is None else name
            if point:
                place = ", ".join(f"{variable}={_shown(value)}" for variable, value in point.items())
                label = place if len(named) == 1 and name is None else f"{label}, {place}"
            seen[label] += 1
            unique = label if seen[label] == 1 else f"{label} ({seen[label]})"
            model = candidate.model(point) if isinstance(candidate, QuotedCall) else candidate
            rows.append((unique, model.given(point) if point else model, Point(point, title)))
    return rows


def check_grid(rows: Sequence[Listed], table: Table) -> None:
    """Refuse a grid's variable that is also a column."""
    for name in (name for _, _, point in rows for name in point if name in table):
        raise ArgumentError(
            f"{name!r} is ambiguous: it is in the grid and is a column of the data. Rename the grid's."
        )


def _columns(index: TimeIndex | None) -> list[object]:
    return list(index) if isinstance(index, list | tuple) else [index]


def _read(candidate: object) -> Model | Estimate | QuotedCall:
    if isinstance(candidate, Fit):
        return estimate_of("compare", candidate)
    if isinstance(candidate, Model | Estimate):
        return candidate
    call = QuotedCall.read(candidate) if isinstance(candidate, str) else None
    # The parser has the words for whatever is not text.
    return call or model_of_formula(candidate)  # type: ignore[arg-type]


def _own_grids(
    candidates: Sequence[Model | QuotedCall], grid: dict[str, list[object]]
) -> list[dict[str, list[object]]]:
    """For each candidate, the part of the grid that it mentions."""
    mentions = [_names_in(candidate) for candidate in candidates]
    for unused in grid.keys() - set().union(*mentions):
        raise ArgumentError(
            f"the grid's variable {unused!r} is in no formula; use it, as in poly(x, {unused})."
        )
    grids = [{name: values for name, values in grid.items() if name in names} for names in mentions]
    if sum(prod(map(len, own.values())) for own in grids) > MAX_CANDIDATES:
        raise LimitError(
            f"there are more than {MAX_CANDIDATES:,} candidates, which is the limit. Use a smaller grid."
        )
    return grids


def _names_in(candidate: Model | QuotedCall) -> set[str]:
    if isinstance(candidate, QuotedCall):
        return candidate.names
    return {name for formula in candidate.formulas for side in formula.sides for name in side.names()}


def _titles(candidates: Sequence[Model | QuotedCall], points: Sequence[Mapping[str, object]]) -> list[str]:
    """What each candidate is called, whatever the point of the grid.

    A call has its model's own label, unless that hides the model's name, the grid or how it differs from
    another candidate. Then it is called as it was written.
    """

    def own_label(candidate: Model | QuotedCall, point: Mapping[str, object]) -> str:
        if isinstance(candidate, Model):
            return candidate.label
        label = candidate.model(point).label
        is_telling = label.startswith(f"{candidate.name}(") and not candidate.varies_options(point)
        return label if is_telling else candidate.text

    labels = list(map(own_label, candidates, points))
    counts = Counter(labels)
    return [
        candidate.text if isinstance(candidate, QuotedCall) and counts[label] > 1 else label
        for candidate, label in zip(candidates, labels)
    ]


def _read_grid(grid: object) -> dict[str, list[object]]:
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
        values[name] = [_plain(item) for item in islice(items, MAX_CANDIDATES + 1)]
        if not values[name]:
            raise ArgumentError(f"the grid has no values for {name!r}.")
    return values


def _plain(item: object) -> object:
    item = item.tolist() if isinstance(item, np.generic | np.ndarray) else item
    if not isinstance(item, int | float | str | list | tuple | range | None):
        raise ArgumentError(f"a grid's values are numbers, text or lists of them; got {listed([item])}.")
    return item


def _shown(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
