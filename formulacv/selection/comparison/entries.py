"""Puts a comparison's candidates on one sample, and works out the setting that they share."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from formulacv.contract.classes import MULTINOMIAL, any_family
from formulacv.contract.families import Family, Response
from formulacv.contract.model import Limits, Model
from formulacv.formula.language.syntax import Node
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.resampling.schemes import Scheme
from formulacv.resampling.seeds import Seed, copy_of
from formulacv.sample.gather import as_table, gather
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.fits import SharedRows, shared_rows
from formulacv.selection.comparison.grids import (
    check_grid,
    fits_among,
    list_candidates,
    name_candidates,
    with_shared_index,
)
from formulacv.selection.comparison.scales import common_scale, differences_to_sum
from formulacv.selection.comparison.setting import Setting, scoring_for
from formulacv.selection.engine.loop import Entry, Point
from formulacv.selection.engine.losses import read_losses


def set_up(
    candidates: object,
    data: Data | None,
    scheme: Scheme,
    *,
    grid: object = None,
    seed: Seed = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    family: str = "gaussian",
    link: str | None = None,
    type_measure: str | None = None,
) -> tuple[list[Entry], Setting]:
    """The rows of a comparison, on the one sample that they share, and their setting."""
    default_family = any_family(family, link)
    named, index = with_shared_index(name_candidates(candidates), index)
    stream = copy_of(seed)
    rows = list_candidates(named, grid)
    models = [model for _, model, _ in rows]
    reader = reading_family([default_family, *(model.family for model in models)])
    losses = read_losses(type_measure, reader)

    fits = fits_among(named)
    shared = shared_rows(fits, data, weights, subset) if fits else SharedRows(as_table(data), weights, subset)
    check_grid(rows, shared.table)
    inner_schemes = [inner for model in models for inner in model.schemes if isinstance(inner, Scheme)]
    parts, sample = gather(
        [formula for model in models for formula in model.formulas],
        shared.table,
        weights=shared.weights,
        subset=shared.subset,
        within=shared.within,
        index=index,
        schemes=[scheme, *inner_schemes],
        relearn=True,
        needs_time=any(model.needs_order for model in models),
    )

    nonlinear = (model for model in models if not (model.family.is_linear and default_family.is_linear))
    as_they_are = {model.formula.left.key for model in nonlinear if model.formula.left}
    responses = [terms.left for terms in parts]
    sums = differences_to_sum(responses, sample, as_they_are)
    levels = [sums[node.key].levels if node.key in sums else node for node in responses]
    target, scales = common_scale(levels, sample, as_they_are)
    first = reader.response(target, sample.exemplar)
    read = partial(_response, reader, target, first.coding)
    sample.exemplar.cache[read] = first
    limits = _shared_limits(models)
    if limits:
        read = partial(_censored, read, limits)
    scoring = scoring_for(read, losses, reader.kind)
    setting = Setting(losses, scoring, target, reader, default_family, scheme, stream, scales, limits, sums)
    adopted = [(label, model.within(setting), point) for label, model, point in rows]
    return entries_of(adopted, Problem(sample, tuple(parts))), setting


def entries_of(rows: Sequence[tuple[Hashable, Model, Mapping[str, object]]], problem: Problem) -> list[Entry]:
    """Each candidate with its own problem. `problem` has the terms of all their formulas in turn."""
    parts = iter(problem.parts)
    entries = []
    for label, model, point in rows:
        own = Problem(problem.sample, tuple(islice(parts, len(model.formulas))))
        entries.append(Entry(label, model, own, point if isinstance(point, Point) else Point(point)))
    return entries


def reading_family(families: Iterable[Family]) -> Family:
    """A response is read by the family that is most particular about it."""

    def particularity(family: Family) -> tuple[bool, ...]:
        is_special = not family.kind.has_squared_error
        return is_special, family == MULTINOMIAL, family.of_classes, not family.is_linear

    return max(families, key=particularity)


def _shared_limits(models: Sequence[Model]) -> Limits | None:
    """Where the response is censored, if every model censors it there, so that all predict the same thing."""
    # A censored model's kind of likelihood is its limits.
    kind, *others = {model.likelihood_kind for model in models}
    return kind if isinstance(kind, Limits) and not others else None


def _response(family: Family, node: Node, coding: Sequence[str | None], sample: Sample) -> Response:
    return family.response(node, sample, *coding)


def _censored(read: Callable[[Sample], Response], limits: Limits, sample: Sample) -> Response:
    response = read(sample)
    return replace(response, y=np.clip(response.y, *limits))
