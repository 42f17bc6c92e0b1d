"""Numbers the levels of fixed effects, and finds them again in other rows.

A factor would spell out every level as text, which for 100,000 workers takes longer than the fit does.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import DataError, listed
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Factor, Floats, Rows, Value, categories, take
from formulacv.models.transformed.slope_terms import covariate_of, factor_key, grouping
from formulacv.parallel import in_threads
from formulacv.sample.copies import told_apart
from formulacv.sample.sample import Sample
from formulacv.solvers.absorb import kernels
from formulacv.solvers.absorb.effects import TALL, Effects

Numbered = tuple[NDArray[np.uint32], int]


@dataclass(frozen=True, eq=False)
class Levels:
    """The effects on a sample's rows. Each crosses one or more `variables`, and may end with a covariate."""

    variables: tuple[tuple[Node, ...], ...]
    sample: Sample
    effects: Effects

    @classmethod
    def of(cls, variables: Sequence[tuple[Node, ...]], sample: Sample) -> "Levels":
        keys = [factor_key(nodes) for nodes in variables]
        values = {
            key: [sample.frame[node] for node in grouping(nodes)] for key, nodes in zip(keys, variables)
        }
        each = in_threads if len(sample) > TALL else map
        found: Any = each(
            lambda own: crossed([_ids(take(variable, sample.rows)) for variable in own]), values.values()
        )
        by_factor = {key: _as_drawn(numbered, sample) for key, numbered in zip(values, found)}
        ids, sizes = zip(*(by_factor[key] for key in keys))
        covariates = _covariates(variables, sample.frame, sample.rows)
        factors = [keys.index(key) for key in keys]
        return cls(tuple(variables), sample, Effects.of(ids, sizes, covariates, factors))

    @property
    def factor_names(self) -> tuple[str, ...]:
        """Each effect's factor as it was written, without the I() that `feols` puts around each variable."""
        return tuple(
            "^".join((node.args or [node])[0].text for node in grouping(nodes)) for nodes in self.variables
        )

    @property
    def names(self) -> tuple[str, ...]:
        """As in fixest, the slopes of `firm` on `year` are named `firm[[year]]`."""
        slopes = map(covariate_of, self.variables)
        return tuple(
            f"{name}[[{slope}]]" if slope else name for name, slope in zip(self.factor_names, slopes)
        )

    def at(self, positions: NDArray[np.intp]) -> "Levels":
        """On some of the rows. The levels keep their numbers, so some may be empty."""
        return Levels(self.variables, self.sample.at(positions), self.effects.at(positions))

    @cached_property
    def _examples(self) -> list[tuple[NDArray[np.intp], list[Value]]]:
        """For each effect, the levels that have rows, and its variables' values at those levels."""
        position = np.empty(self.effects.levels, np.intp)
        found = []
        for nodes, codes, span in zip(self.variables, self.effects.codes, self.effects.spans):
            position[codes] = np.arange(len(codes))
            levels = span.start + np.flatnonzero(self.effects.counts[span])
            rows = self.sample.rows_at(position[levels])
            found.append((levels, [take(self.sample.frame[node], rows) for node in grouping(nodes)]))
        return found

    def labelled(self, values: NDArray[Any]) -> dict[str, pd.Series]:
        """A value for each level, as a Series for each effect. Crossed labels are joined by _."""
        found = {}
        for name, (levels, examples) in zip(self.names, self._examples):
            labels = map("_".join, zip(*(categories(example).labels() for example in examples)))
            found[name] = pd.Series(values[levels], pd.Index(list(labels), name=name), name="effect")
        return found

    def located(self, frame: Frame, rows: Rows) -> Effects:
        """The levels of any rows. A new level of the first effect is one past the last of all, and so on."""
        if frame is self.sample.frame and rows is self.sample.rows:
            return self.effects
        codes = []
        for at, (nodes, (levels, examples)) in enumerate(zip(self.variables, self._examples)):
            ids, size = crossed([_pooled(old, take(frame[node], rows)) for node, old in zip(nodes, examples)])
            table = np.full(size, self.effects.levels + at, np.uint32)
            table[ids[: len(levels)]] = levels
            codes.append(table[ids[len(levels) :]])
        covariates = _covariates(self.variables, frame, rows)
        return Effects(tuple(codes), self.effects.sizes, covariates, self.effects.factors)

    def check_slopes(self) -> None:
        """Refuse a covariate that is constant in a level which has an intercept too."""
        effects = self.effects
        for effect, (codes, covariate) in enumerate(zip(effects.codes, effects.covariates)):
            if covariate is None or effects.factors[effect] not in effects.intercepts:
                continue
            any_value = np.empty(effects.levels)
            any_value[codes] = covariate
            varies = np.zeros(effects.levels, bool)
            varies[codes[covariate != any_value[codes]]] = True
            span = effects.spans[effect]
            if not (varies | (effects.counts == 0))[span].all():
                by_label = self.labelled(varies)[self.names[effect]]
                flat = by_label.index[~by_label].tolist()
                slope = covariate_of(self.variables[effect])
                assert slope
                raise slope.error(
                    f"{slope} does not vary in {len(flat):,} of the {len(by_label):,} levels of "
                    f"{self.factor_names[effect]} ({listed(flat, 5)}), so their slopes have no estimate. "
                    "Leave out those levels or this slope, or pass fixef_rm='none' to fit them without it.",
                    DataError,
                )


def _covariates(variables: Sequence[tuple[Node, ...]], frame: Frame, rows: Rows) -> list[Floats | None]:
    """The covariate of each effect that is a slope."""
    return [
        np.ascontiguousarray(take(frame[nodes[-1]], rows), float) if covariate_of(nodes) else None
        for nodes in variables
    ]


def crossed(columns: Sequence[NDArray[Any]]) -> Numbered:
    """A number from 0 for each combination that occurs, in sorted order, and how many there are."""
    codes, size = _numbered(columns[0])
    for inner, count in map(_numbered, columns[1:]):
        codes, size = _numbered(codes.astype(np.int64) * count + inner)
    return codes, size


def _as_drawn(numbered: Numbered, sample: Sample) -> Numbered:
    """In a resample, each copy of a unit has a level of its own."""
    codes = told_apart(numbered[0], sample)
    return numbered if codes is numbered[0] else _numbered(codes)


def _numbered(ids: NDArray[Any]) -> Numbered:
    low, high = (ids.min().item(), ids.max().item()) if len(ids) else (0, 0)
    if high - low < 2 * len(ids) and (ids.dtype.kind != "f" or (np.floor(ids) == ids).all()):
        # Whole numbers that lie close together need no hashing.
        codes = np.empty(len(ids), np.uint32)
        kind = np.float64 if ids.dtype.kind == "f" else np.int64
        np.subtract(ids, low, out=codes, dtype=kind, casting="unsafe")
        kernels.count(codes, counts := np.zeros(int(high - low) + 1, np.uint32))
        if counts.all():
            return codes, len(counts)
        places = np.cumsum(counts > 0, dtype=np.uint32) - np.uint32(1)
        return kernels.gather(places, codes, np.empty_like(codes)), int(places[-1]) + 1
    found, distinct = pd.factorize(ids, sort=True)
    return found.astype(np.uint32), len(distinct)


def _is_whole(value: Value) -> bool:
    """Whether a value's numbers can stand for its levels. Decimals that print alike are one level."""
    return isinstance(value, np.ndarray) and (
        value.dtype.kind in "iu" or (value.dtype.kind == "f" and bool((np.floor(value) == value).all()))
    )


def _ids(value: Any) -> NDArray[Any]:
    return value if _is_whole(value) else categories(value).codes


def _pooled(old: Any, new: Any) -> NDArray[Any]:
    """Ids for the rows of both, in which equal levels are equal."""
    if _is_whole(old) and _is_whole(new):
        return np.concatenate([old, new])
    known: Factor = categories(old)
    return np.concatenate([known.codes, categories(new).codes_in(known.levels, unknown=len(known.levels))])
