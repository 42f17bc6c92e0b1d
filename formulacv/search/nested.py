"""Searches as candidates for `compare`, so that each is redone inside every training fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from formulacv.crossval.entries import Listed, list_candidates
from formulacv.crossval.loop import cross_validate
from formulacv.crossval.splits import check_inner_folds, inner_folds
from formulacv.crossval.tabulate import criterion_pick, table_columns
from formulacv.crossval.task import Candidate, Entry, Plain, Task, Trained
from formulacv.errors import ArgumentError, FitError, check_choice
from formulacv.formula.parser import Formula, parse_formula
from formulacv.formula.syntax import Node
from formulacv.formula.terms import Terms
from formulacv.search.scoring import criteria_columns, in_sample_all
from formulacv.search.step import Rules, read_scope, search, with_path

_BY_CV = ("cv", "1se", "cv_mse", "cv_mae", "cv_deviance", "cv_class", "cv_auc")
_IN_SAMPLE = ("aic", "aicc", "bic", "adj_r2")


def best_of(
    formulas: Any, *, by: str = "cv", grid: dict[str, Any] | None = None, folds: Any = None
) -> Candidate:
    """The best of several models, as one candidate for `compare`, chosen again in each training fold.

    `formulas` and `grid` are as in `compare`. `by` is "cv", "1se", "aic", "aicc", "bic" or "adj_r2". The
    first two use inner `folds`: ten, or a number or a scheme. The table's `cv_mse` is the error of the whole
    search, and `cv_naive` the error of its winner as if that had been the only model tried.

    R: a loop over the folds, with the whole search inside it.

    >>> from formulacv import best_of, compare, load_data
    >>> search = best_of("mpg ~ poly(horsepower, d)", grid={"d": range(1, 9)}, by="bic")
    >>> compare(search, load_data("auto")).table["df"].tolist()
    [3]
    """
    if check_choice("by", by, [*_BY_CV, *_IN_SAMPLE]) in _IN_SAMPLE and folds is not None:
        raise ArgumentError(f"by={by!r} uses no folds; leave folds= out, or pass it to compare.")
    rows = tuple(list_candidates(formulas, grid))
    every = tuple(formula for _, candidate, _ in rows for formula in candidate.formulas)
    return _BestOf(every, rows, by, check_inner_folds(10 if folds is None else folds))


def stepwise(
    formula: str,
    scope: Any = None,
    *,
    direction: str | None = None,
    k: float = 2,
    steps: int = 1000,
) -> Candidate:
    """A `step` search from `formula`, as a candidate for `compare`, run again in each training fold.

    The options are those of `step`, except that a forward search with no upper scope starts from the
    intercept (or the lower scope) and chooses among the terms of `formula`.

    R: ``predict(step(lm(formula, data[train, ]), trace = 0), data[test, ])`` in each fold.

    >>> from formulacv import compare, load_data, stepwise
    >>> cv = compare(stepwise("mpg ~ weight + year + acceleration + cylinders"), load_data("auto"))
    >>> cv.fit().formula
    'mpg ~ weight + year'
    """
    start, bounds = parse_formula(formula), read_scope(scope)
    rules = Rules.checked(direction or ("backward" if scope is None else "both"), k, steps, 0)
    # A dot may be crossed, as in .^2, which an offset cannot be.
    dot = Node("group", None, (_swapped(start.right, "offset", Node("literal", 1.0)),))
    limits = (Formula(start.left, _swapped(bound.right, ".", dot)) for bound in bounds.values())
    return _Stepwise((start, *limits), tuple(bounds), rules)


@dataclass(frozen=True, eq=False, repr=False)
class _BestOf(Candidate):
    rows: tuple[Listed, ...]
    by: str
    folds: Any

    @property
    def label(self) -> str:
        return f"best of {len(self.rows)} by {self.by}"

    def train(self, terms: Sequence[Terms], task: Task) -> Trained:
        entries = self._entries(terms, task)
        error = f"cv_{task.measure}"
        criterion = error if self.by == "cv" else self.by
        if criterion in _IN_SAMPLE:
            columns = criteria_columns(in_sample_all(entries, task), task)
        elif criterion in (error, "1se"):
            inner = inner_folds(self.folds, task)
            columns = table_columns(cross_validate(entries, task, inner), task, inner)
        else:
            raise ArgumentError(f"by={self.by!r} does not match type_measure={task.measure!r}; pass by='cv'.")
        at = criterion_pick(columns.__getitem__, criterion, task.measure, task.nobs)
        if at is None:
            raise FitError(f"no model can be picked by {self.by}: each lacks it, or is saturated.")
        winner = entries[at]
        trained = winner.candidate.train(winner.terms, task)
        return replace(trained, winner=winner.terms[0]) if isinstance(winner.candidate, Plain) else trained

    def _entries(self, terms: Sequence[Terms], task: Task) -> list[Entry]:
        for name in (name for _, _, point in self.rows for name in point if name in task.sample.frame.table):
            raise ArgumentError(f"the grid's variable {name!r} is also a column of the data; rename it.")
        each = iter(terms)
        return [
            Entry(label, one, tuple(islice(each, len(one.formulas))), point)
            for label, one, point in self.rows
        ]


@dataclass(frozen=True, eq=False, repr=False)
class _Stepwise(Candidate):
    # What the formulas after the first are: "lower" or "upper".
    bounds: tuple[str, ...]
    rules: Rules

    @property
    def label(self) -> str:
        options = [self.formulas[0].text]
        options += [self.rules.direction] * (self.rules.direction != "backward")
        options += [f"k={self.rules.k:.3g}"] * (self.rules.k != 2)
        return f"stepwise({', '.join(options)})"

    def train(self, terms: Sequence[Terms], task: Task) -> Trained:
        start, limits = terms[0], dict(zip(self.bounds, terms[1:]))
        lower, upper = limits.get("lower"), limits.get("upper", None if limits else start)
        if self.rules.direction == "forward" and "upper" not in limits:
            upper, start = start, replace(start, terms=lower.terms if lower else ())
            start = replace(start, text=start.formula().text)
        family = None if task.family.is_linear else task.family
        found, path = search(start, lower, upper, task.sample, family, self.rules)
        return Trained.of(with_path(task.fit(found), path), searched=True)


def _swapped(node: Node, name: str, other: Node) -> Node:
    """`node`, with `other` in place of each dot (if `name` is ".") or each call of `name`."""
    if node.function == name or node.text == name == ".":
        return other
    return replace(node, args=tuple(_swapped(arg, name, other) for arg in node.args))
