"""`cv_lm` on a Dask DataFrame: each partition gives each fold's triangle, and those merge.

As in memory, a training set that the triangles cannot stand for is refitted, here by passes of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from formulacv.crossval.compare import labelled
from formulacv.crossval.comparison import Comparison
from formulacv.crossval.entries import check_grid, list_candidates
from formulacv.crossval.folds_spread import Dealt, Splitter, deal, fold_column
from formulacv.crossval.loop import Refit, Scores, Whole
from formulacv.crossval.shortcuts import Shortcut, Union, from_triangles, unions
from formulacv.crossval.tabulate import adjusted, cv_columns, eligible, in_sample_columns
from formulacv.crossval.task import Entry, Plain, Task
from formulacv.errors import ArgumentError, DataError, FormulaCVError, check_choice
from formulacv.formula.design import Design, Layout
from formulacv.formula.frame import Frame
from formulacv.formula.syntax import Node
from formulacv.formula.table import Table
from formulacv.formula.terms import Terms
from formulacv.formula.values import Floats
from formulacv.memory import check_fits
from formulacv.models.criteria import gaussian_log_lik, information_criteria
from formulacv.models.families import make_family
from formulacv.models.linear import solved, weighted_rows
from formulacv.models.lm_spread import SpreadFit, check_levels, fit_spread, response_moments
from formulacv.models.partitions import meta_of
from formulacv.models.spread import Absent, Spread, survey
from formulacv.parallel import run_all, serial_blas
from formulacv.resampling.stream import as_stream
from formulacv.sample.sample import Sample
from formulacv.solvers.lstsq import LM_TOLERANCE
from formulacv.solvers.moments import Moments, merge
from formulacv.solvers.triangles import all_but_one, block_triangles, merged


@dataclass(frozen=True, eq=False)
class _SpreadTask(Task):
    sample: Absent

    @property
    def nobs(self) -> int:
        return self.sample.nobs

    def fit(self, terms: Terms) -> SpreadFit:
        return _whole_fit(terms, self.sample.spread)


@dataclass(frozen=True, eq=False, repr=False)
class SpreadComparison(Comparison):
    """What `cv_lm` returns for a Dask DataFrame. It holds no rows, so `fit` reads the partitions again."""

    variances: Floats

    def _variances(self) -> Floats:
        return self.variances


def compare_spread(
    candidates: Any,
    data: Any,
    *,
    grid: Any,
    folds: Any,
    seed: Any,
    n_jobs: Any,
    weights: Any,
    subset: Any,
    family: str,
    link: str | None,
    type_measure: str,
) -> SpreadComparison:
    listed, chosen = list_candidates(candidates, grid), make_family(family, link)
    check_choice("type_measure, on a Dask DataFrame,", type_measure, ["mse", "deviance"])
    check_grid(listed, Table(meta_of(data)))
    if n_jobs is not None:
        raise ArgumentError("n_jobs does nothing on a Dask DataFrame, which Dask spreads; leave it out.")
    refused = [f"the {chosen.text} model"] * (not chosen.is_linear)
    refused += [one.label for _, one, _ in listed if not isinstance(one, Plain)]
    formulas = [one.formulas[0] for _, one, _ in listed]
    if len({formula.left.bare.key for formula in formulas if formula.left}) > 1:
        refused.append("putting different responses on one scale")
    if refused:
        raise ArgumentError(
            f"{refused[0]} needs every row in memory. On a Dask DataFrame, compare linear formulas for one "
            "response, or use a gaussian cv_glmnet; otherwise call compute() on the data first."
        )
    named = fold_column(folds, seed)
    expanded, spread = survey(formulas, data, weights=weights, subset=subset, folds=named, spans_only=True)
    entries = [Entry(label, one, (terms,), point) for (label, one, point), terms in zip(listed, expanded)]
    target = expanded[0].left
    spread.stand_in.numeric_response(target)
    spread = spread.part([target])
    task = _SpreadTask(Absent.of(spread), chosen, type_measure, target, {}, as_stream(seed).copy())
    return _compared(entries, task, spread, deal(folds, spread, seed))


@serial_blas()
def _compared(entries: list[Entry], task: Task, spread: Spread, dealt: Dealt) -> SpreadComparison:
    quick, tests = _shortcuts(entries, task.target, spread, dealt)
    folds = dealt.counted([fold.rows for fold in tests])
    whole, trains = merge(tests), [merge(tests[:at] + tests[at + 1 :]) for at in range(len(tests))]
    weights = np.array([[fold.weight for fold in side] for side in (trains, tests)])
    if not weights[0].all():
        raise DataError(
            "a training set has no rows of weight above zero; use other folds, or drop those rows."
        )

    squares = np.full((len(entries), 2, len(tests)), np.nan)
    for at, shortcut in quick.items():
        squares[at] = shortcut.train_rss, shortcut.test_rss
    unseen = np.zeros((len(entries), len(tests)), int)
    left = {
        split: np.flatnonzero(np.isnan(one))
        for split, one in enumerate(squares[:, 0].T)
        if np.isnan(one).any()
    }

    def refit(split: int) -> None:
        own = [entries[at] for at in left[split]]
        for at, (*sums, count) in zip(left[split], _refits(own, spread, dealt, split)):
            squares[at, :, split], unseen[at, split] = sums, count

    list(run_all(refit, list(left), 1, doing="Cross-validating"))
    with np.errstate(invalid="ignore"):
        errors = np.tile(squares / weights, (1, 2, 1)).transpose(0, 2, 1)
        variances = np.array([[fold.scatter.item() for fold in side] for side in (trains, tests)]) / weights

    scores = []
    for at, entry in enumerate(entries):
        solution = (quick[at] if at in quick else _whole_fit(entry.terms[0], spread)).linear.solution
        rss, mse = 0.0 if solution.rank >= whole.nobs else solution.rss, solution.rss / whole.weight
        log_lik = gaussian_log_lik(rss, whole.nobs, whole.log_weights)
        fit = Whole(solution.rank, information_criteria(log_lik, solution.rank + 1, whole.nobs), mse, mse)
        refits = {
            split: Refit(tuple(errors[at, split]), np.empty(0), unseen[at, split], False)
            for split in left
            if at in left[split]
        }
        scores.append(Scores(fit, errors[at], None, refits))
    variance = whole.scatter.item() / whole.weight
    columns = in_sample_columns([one.whole for one in scores], task.measure, whole.nobs, variance)
    train, test = errors.T[:2]
    columns |= cv_columns([(test, weights[1])], task.measure, eligible(columns["df"], whole.nobs))
    columns["cv_adjusted"] = adjusted(columns, task.measure, train, test, *weights)
    return SpreadComparison(labelled(entries, columns), tuple(entries), tuple(scores), task, folds, variances)


def _whole_fit(terms: Terms, spread: Spread) -> SpreadFit:
    return fit_spread(terms, spread.part(terms.predictors, [terms.left]))


def _shortcuts(
    entries: Sequence[Entry], target: Node, spread: Spread, dealt: Dealt
) -> tuple[dict[int, Shortcut], list[Moments]]:
    """The results that one pass gives, and the response's moments in each fold."""
    joined = unions({at: entry.terms[0] for at, entry in enumerate(entries)}, spread.stand_in)
    cells, count = sum(union.width**2 for union in joined), dealt.splitter.count
    check_fits(4 * count * cells, f"the work of {count} folds", "Use fewer terms, candidates or folds.")
    read = partial(_by_fold, joined, target, dealt.splitter)
    triangles, responses = spread.reduce(read, _merged_by_fold, dealt.drawn)
    quick: dict[int, Shortcut] = {}
    for union, tests in zip(joined, triangles):
        trains = all_but_one(tests)
        quick |= from_triangles(union, merged(trains[0], tests[0]), iter([(trains, tests)]))
    return quick, responses


_ByFold = tuple[list[list[Floats]], list[Moments]]


def _by_fold(joined: list[Union], target: Node, splitter: Splitter, sample: Sample, drawn: Any) -> _ByFold:
    y, block, triangles = sample.numeric_response(target), splitter(sample, drawn), []
    for union in joined:
        coded = {part.node.key: design for design, _, _ in union.members.values() for part in design.factors}
        for design in set(coded.values()):
            check_levels(design, sample)
        build, width = union.rows(sample, y)
        triangles.append(block_triangles(build, len(sample), width, block, splitter.count))
    folds = (np.flatnonzero(block == split) for split in range(splitter.count))
    return triangles, [response_moments(y[fold], sample.weights_at(fold)) for fold in folds]


def _merged_by_fold(parts: list[_ByFold]) -> _ByFold:
    triangles, responses = zip(*parts)
    by_union = [[merged(*fold) for fold in zip(*union)] for union in zip(*triangles)]
    return by_union, [merge(fold) for fold in zip(*responses)]


def _refits(entries: list[Entry], spread: Spread, dealt: Dealt, split: int) -> list[tuple[float, float, int]]:
    """Each entry's training and test RSS, with its terms learned without one fold, and its unseen rows."""
    nodes = [node for entry in entries for node in entry.terms[0].predictors]
    keep = partial(dealt.splitter.training, split)
    try:
        part = spread.part(nodes, [entries[0].terms[0].left], keep, dealt.drawn)
        return [_refit(part.training_design(one.terms[0]), part, spread, dealt, split) for one in entries]
    except FormulaCVError as error:
        raise type(error)(f"trained without fold {split + 1}: {error}") from error.__cause__


def _refit(
    design: Design, part: Spread, spread: Spread, dealt: Dealt, split: int
) -> tuple[float, float, int]:
    found: list[Any] = []

    def factor(layout: Layout) -> Floats:
        read = partial(_by_side, design, layout, part.rule.frame, dealt.splitter, split)
        found[:] = spread.reduce(read, _merged_by_side, dealt.drawn)
        return found[0]

    linear = solved(design, part.stand_in, factor, LM_TOLERANCE, False)
    _, test, unseen = found
    residuals = test[:, -1] - test[:, :-1] @ linear.working
    if np.isnan(residuals).any():
        raise DataError("some test rows have no prediction, since a learned term is undefined for them.")
    return linear.solution.rss, residuals @ residuals, unseen


def _by_side(
    design: Design, layout: Layout, frame: Frame, splitter: Splitter, split: int, sample: Sample, drawn: Any
) -> tuple[Floats, Floats, int]:
    """The triangles of the training and test rows, and the test rows that have a level unseen in training."""
    tested = splitter(sample, drawn) == split
    sample = replace(sample, frame=frame.applied_to(sample.frame.table.data))
    y, offset = sample.numeric_response(design.terms.left), design.offset(sample.frame, sample.rows)
    build = weighted_rows(layout, sample, y if offset is None else y - offset)
    train, test = block_triangles(build, len(sample), design.width + 1, tested.astype(np.int8), 2)
    return train, test, int(np.sum(design.unseen(sample.frame, sample.rows_at(np.flatnonzero(tested)))))


def _merged_by_side(parts: list[tuple[Floats, Floats, int]]) -> tuple[Floats, Floats, int]:
    trains, tests, unseen = zip(*parts)
    return merged(*trains), merged(*tests), sum(unseen)
