"""Reads what the user passed as candidates, expands a grid over them, and puts them on one sample."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, product
from math import prod
from typing import Any

import numpy as np

from formulacv.contract.classes import MULTINOMIAL, any_family
from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Family, Response
from formulacv.contract.model import Limits, Model
from formulacv.errors import ArgumentError, LimitError, listed
from formulacv.formula.api import constant
from formulacv.formula.language.bars import split_formula
from formulacv.formula.language.parser import Formula, parse_expression, parse_formula
from formulacv.formula.language.syntax import Node
from formulacv.models.fixest.feols import Within
from formulacv.models.fixest.fepois import PoissonWithin
from formulacv.models.glm import Generalised
from formulacv.models.lm import LeastSquares
from formulacv.resampling.schemes import Scheme
from formulacv.resampling.stream import RRandom, copy_of
from formulacv.sample.gather import as_table, gather
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.fits import as_candidate, shared_rows
from formulacv.selection.comparison.scales import common_scale
from formulacv.selection.comparison.setting import Setting, scoring_for
from formulacv.selection.engine.loop import Entry
from formulacv.selection.engine.losses import read_losses
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.registry import registration

MAX_CANDIDATES = 10_000

# A candidate, under its label, at one point of the grid.
Listed = tuple[Hashable, Model, dict[str, Any]]


class Bare(LeastSquares):
    """A formula given alone, which becomes `lm`, or `glm` if the comparison has a family."""

    def within(self, setting: Setting) -> Model:
        return setting.on_target(plain_model(self.formula, setting.family))


class BareAbsorbing(Within):
    """A formula with a bar, given alone. It becomes `feols`, or `fepois` if the comparison is of counts."""

    def within(self, setting: Setting) -> Model:
        family, own = setting.family, vars(self)
        is_poisson = (family.distribution, family.link, family.theta) == ("poisson", "log", np.inf)
        if not (family.is_linear or is_poisson):
            raise ArgumentError(
                f"{self.label} absorbs effects, which needs the gaussian or poisson family and its usual "
                f"link. For {family.text}, write each effect as a term, as in factor(firm)."
            )
        return setting.on_target((Within if family.is_linear else PoissonWithin)(**{**own, "family": family}))


def bare_model(text: str) -> Model:
    if isinstance(text, str) and (model := _called(parse_expression(text))):
        return model
    return BareAbsorbing.of(text) if len(split_formula(text)) > 1 else Bare(parse_formula(text))


def _called(node: Node) -> Model | None:
    """The model that is written as its call, such as `hurdle(y ~ x | z, dist = "negbin")`, or None."""
    entry = registration(node.function.replace(".", "_")) if node.function and node.args else None
    if not entry or not entry.model:
        return None
    name = entry.function.__name__
    if name == "plm":
        raise node.error("fit this with plm first, and pass the fit in place of the text.")
    options = {}
    for label, value in zip(node.labels[1:], node.args[1:]):
        if not label or len(values := constant(value.text)) != 1:
            defaults = list(entry.model.defaults().items())
            example = "".join(f", {option} = {usual!r}" for option, usual in defaults[:1])
            raise value.error(f"write {name}(y ~ x{example}), with a name and one value for any option.")
        options[label.replace(".", "_")] = values[0]
    return entry.model.of(node.args[0].text).with_options(**options)


def plain_model(formula: Formula, family: Family) -> Model:
    if family == MULTINOMIAL:
        from formulacv.models.outcomes.multinom import Multinomial

        return Multinomial(formula)
    return LeastSquares(formula) if family.is_linear else Generalised(formula, family=family)


def set_up(
    candidates: Any,
    data: Any,
    scheme: Scheme,
    *,
    grid: Any = None,
    seed: int | RRandom = 1,
    weights: Any = None,
    subset: Any = None,
    index: Any = None,
    family: str = "gaussian",
    link: str | None = None,
    type_measure: Any = "mse",
) -> tuple[list[Entry], Setting]:
    """The rows of a comparison, on the one sample that they share, and their setting."""
    chosen, named, stream = any_family(family, link), name_candidates(candidates), copy_of(seed)
    rows = list_candidates(named, grid)
    models = [model for _, model, _ in rows]
    reader = reading_family([chosen, *(model.family for model in models)])
    losses = read_losses(type_measure, reader)

    fits = fits_among(named)
    given = (
        shared_rows(fits, data, weights, subset)
        if fits
        else {"data": as_table(data), "weights": weights, "subset": subset}
    )
    check_grid(rows, given["data"])
    schemes = [scheme, *(one for model in models for one in model.schemes if isinstance(one, Scheme))]
    parts, sample = gather(
        [one for model in models for one in model.formulas],
        schemes=schemes,
        relearn=True,
        index=index,
        **given,
    )

    nonlinear = (model for model in models if not (model.family.is_linear and chosen.is_linear))
    as_they_are = {model.formula.left.key for model in nonlinear if model.formula.left}
    target, scales = common_scale([terms.left for terms in parts], sample, as_they_are)
    first = reader.response(target, sample.exemplar)
    read = partial(_response, reader, target, first.coding)
    sample.exemplar.cache[read] = first
    # A censored model's kind of likelihood is its limits. If all share those, they predict the same thing.
    kind, *others = {model.likelihood_kind for model in models}
    limits = kind if isinstance(kind, Limits) and not others else None
    if limits:
        read = partial(_censored, read, limits)
    scoring = scoring_for(read, losses)
    setting = Setting(losses, scoring, target, reader, chosen, scheme, stream, scales, limits)
    adopted = [(label, model.within(setting), point) for label, model, point in rows]
    return entries_of(adopted, Problem(sample, tuple(parts))), setting


def _censored(read: Callable[[Sample], Response], limits: Limits, sample: Sample) -> Response:
    response = read(sample)
    return replace(response, y=np.clip(response.y, *limits))


def fits_among(named: Sequence[tuple[Hashable, Model | Estimate]]) -> tuple[Estimate, ...]:
    """The candidates that are fits, and any fits inside the others."""
    return tuple(
        fit for _, one in named for fit in ([one] if isinstance(one, Estimate) else one.member_estimates)
    )


def entries_of(rows: Sequence[Listed], problem: Problem) -> list[Entry]:
    """Each candidate with its own problem. `problem` has the terms of all their formulas in turn."""
    parts = iter(problem.parts)
    return [
        Entry(label, model, Problem(problem.sample, tuple(islice(parts, len(model.formulas)))), point)
        for label, model, point in rows
    ]


def reading_family(families: Iterable[Family]) -> Family:
    """A response is read by the family that is most particular about it."""
    return max(families, key=lambda one: (one == MULTINOMIAL, one.of_classes, not one.is_linear))


def _response(family: Family, node: Node, coding: Sequence[str | None], sample: Sample) -> Response:
    return family.response(node, sample, *coding)


def check_grid(rows: Sequence[Listed], columns: Any) -> None:
    for name in (name for _, _, point in rows for name in point if name in columns):
        raise ArgumentError(
            f"{name!r} is ambiguous: it is in the grid and is a column of the data. Rename the grid's."
        )


def list_candidates(given: Sequence[tuple[Hashable, Model | Estimate]], grid: Any = None) -> list[Listed]:
    """Each candidate at each point of the grid's variables that it mentions, the last varying fastest."""
    named = [(name, as_candidate(one) if isinstance(one, Estimate) else one) for name, one in given]
    values = _grid(grid)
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


def name_candidates(candidates: Any) -> list[tuple[Hashable, Model | Estimate]]:
    """One candidate, a list or a dict as pairs of a label, or None, and a model or a fit."""
    if isinstance(candidates, Mapping):
        pairs = list(candidates.items())
    else:
        several = isinstance(candidates, Iterable) and not isinstance(candidates, str)
        several &= not hasattr(candidates, "columns")
        pairs = [(None, one) for one in (candidates if several else [candidates])]
    if not pairs:
        raise ArgumentError("there is nothing to compare; pass at least one formula.")
    return [(name, _read(candidate)) for name, candidate in pairs]


def _read(candidate: Any) -> Model | Estimate:
    if isinstance(candidate, Fit):
        return estimate_of("compare", candidate)
    return candidate if isinstance(candidate, Model | Estimate) else bare_model(candidate)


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
