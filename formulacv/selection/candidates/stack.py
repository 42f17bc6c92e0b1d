"""A weighted average of models as a candidate for `compare`, weighted again inside every training fold."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, check_choice, checked
from formulacv.formula.language.terms import Terms
from formulacv.resampling.given import FoldRule
from formulacv.resampling.schemes import Scheme
from formulacv.sample.problem import Problem
from formulacv.selection.averaging import fit  # noqa: F401  (it registers the fits of the estimates)
from formulacv.selection.averaging.estimate import StackEstimate, averaged
from formulacv.selection.averaging.weights import WAYS, by_criterion, by_cross_validation, by_mallows
from formulacv.selection.candidates.several import Several
from formulacv.selection.comparison.setting import Setting, as_inner_folds
from formulacv.selection.engine.fold_errors import FoldErrors
from formulacv.selection.engine.loop import Entry, cross_validate, in_sample


@checked
def stack(
    candidates: object, *, by: str = "cv", grid: dict[str, Any] | None = None, folds: FoldRule | None = None
) -> Model:
    """A weighted average of several models' predictions, as one candidate for `compare`.

    `candidates` and `grid` are as in `compare`. The weights are at least 0 and sum to 1, and are found again
    in each fold. `by` is as in a comparison's `average`. Under "cv" they minimise the comparison's measure on
    inner `folds`: a scheme, or a number of the comparison's own kind, by default 10. For "class" and "auc",
    which move in steps, they minimise the squared error. The fit's `weights` shows them.

    R: ``SuperLearner(y, x, SL.library = ..., method = "method.CC_LS")`` in each fold.

    >>> from formulacv import compare, load_data, stack
    >>> models = {"weight": "mpg ~ poly(weight, 2)", "power": "mpg ~ horsepower + year"}
    >>> compare(stack(models), load_data("auto"), folds=5).fit().weights.round(2).to_dict()
    {'weight': 0.55, 'power': 0.45}
    """
    if folds is not None and by != "cv":
        raise ArgumentError(f"folds= is for by='cv', and by={by!r} uses none; leave it out.")
    return Stack.among(candidates, grid, 10 if folds is None else folds, by=by)


@dataclass(frozen=True, eq=False, repr=False)
class Stack(Several):
    by: str = "cv"

    def __post_init__(self) -> None:
        check_choice("by", self.by, WAYS)

    @classmethod
    def of_entries(cls, entries: Sequence[Entry], setting: Setting, by: str) -> tuple["Stack", Problem]:
        """The average of a comparison's entries, and its problem. A refit draws folds of the same kind."""
        rows = tuple((entry.label, entry.model, entry.point) for entry in entries)
        first, *others = (formula for entry in entries for formula in entry.model.formulas)
        folds = as_inner_folds(setting.scheme)
        inner = setting.tuning(folds)
        model = cls(
            first,
            rows,
            folds,
            by,
            others=tuple(others),
            family=setting.target_family,
            setting=inner,
            members=rows,
        )
        parts = tuple(terms for entry in entries for terms in entry.problem.parts)
        return model, Problem(entries[0].problem.sample, parts)

    @property
    def label(self) -> str:
        return f"stack of {len(self.rows)}" + f" by {self.by}" * (self.by != "cv")

    def written(self, parts: Sequence[Terms]) -> str:
        return self.label

    @property
    def schemes(self) -> list[Scheme | int]:
        own, *members = super().schemes
        return [own, *members] if self.by == "cv" else members

    def within(self, setting: Setting) -> Model:
        return replace(super().within(setting), family=setting.target_family)

    def estimate(self, problem: Problem) -> StackEstimate:
        assert self.setting
        entries = self.entries(problem)
        scoring = self.setting.scoring
        if self.by == "cv":
            folds = self.setting.inner_folds(problem.sample)
            errors = cross_validate(entries, folds, replace(scoring, training=False))
        else:
            errors = in_sample(entries, scoring)
        return self.weighed(problem, entries, errors)

    def weighed(self, problem: Problem, entries: Sequence[Entry], errors: FoldErrors) -> StackEstimate:
        """The average of some entries, whose `errors` are already known."""
        fits = [kept or entry.estimate() for kept, entry in zip(errors.fits, entries)]
        if self.by == "cv":
            shares = by_cross_validation(errors, self)
        else:
            shares = by_mallows(errors, fits) if self.by == "mallows" else by_criterion(errors, self.by)
        labels = pd.Index([entry.label for entry in entries], tupleize_cols=False)
        return averaged(self, problem, fits, labels, shares)
