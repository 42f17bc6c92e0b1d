"""A choice among models as a candidate for `compare`, so that it is made again inside every training fold."""

from dataclasses import dataclass
from typing import Any

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, check_choice, checked
from formulacv.resampling.given import FoldRule
from formulacv.resampling.schemes import Scheme
from formulacv.sample.problem import Problem
from formulacv.selection.candidates.several import Several
from formulacv.selection.comparison.setting import Setting
from formulacv.selection.comparison.table import CRITERIA, Judge, cv_columns, in_sample_columns
from formulacv.selection.engine.loop import cross_validate, in_sample
from formulacv.selection.engine.losses import LOSSES


@checked
def best_of(
    formulas: object, *, by: str = "cv", grid: dict[str, Any] | None = None, folds: FoldRule | None = None
) -> Model:
    """The best of several models, as one candidate for `compare`, chosen again in each training fold.

    `formulas` and `grid` are as in `compare`. `by` is "cv", "1se", "aic", "aicc", "bic" or "adj_r2". The
    first two use inner `folds`: a scheme, or a number (ten) of the comparison's own kind.

    The table's `cv_mse` is the error of the whole search, and `cv_naive` the error of its winner as if
    that had been the only model tried.

    R: a loop over the folds, with the whole search inside it.

    >>> from formulacv import best_of, compare, load_data
    >>> search = best_of("mpg ~ poly(horsepower, d)", grid={"d": range(1, 9)}, by="bic")
    >>> compare(search, load_data("auto")).table["df"].tolist()
    [3]
    """
    check_choice("by", by, ["cv", "1se", *CRITERIA, *(f"cv_{name}" for name in LOSSES)])
    if by in CRITERIA and folds is not None:
        raise ArgumentError(f"by={by!r} uses no folds; leave folds= out, or pass it to compare.")
    return BestOf.among(formulas, grid, 10 if folds is None else folds, by=by)


@dataclass(frozen=True, eq=False, repr=False)
class BestOf(Several):
    by: str

    @property
    def label(self) -> str:
        return f"best of {len(self.rows)} by {self.by}"

    @property
    def schemes(self) -> list[Scheme | int]:
        own, *members = super().schemes
        return members if self.by in CRITERIA else [own, *members]

    def within(self, setting: Setting) -> Model:
        if self.by.startswith("cv_") and self.by != f"cv_{setting.loss.name}":
            raise ArgumentError(
                f"by={self.by!r} does not match type_measure={setting.loss.name!r}; pass by='cv'."
            )
        return super().within(setting)

    def estimate(self, problem: Problem) -> Estimate:
        assert self.setting
        entries = self.entries(problem)
        scoring = self.setting.scoring
        if self.by in CRITERIA:
            columns = in_sample_columns(errors := in_sample(entries, scoring))
        else:
            folds = self.setting.inner_folds(problem.sample)
            columns = cv_columns(errors := cross_validate(entries, folds, scoring))
        judge = Judge.of(errors)
        at = judge.required(columns, judge.error if self.by == "cv" else self.by, "model")
        return errors.fits[at] or entries[at].estimate()

    def winner(self, fit: Estimate) -> tuple[Model, Problem] | None:
        return None if fit.model.schemes else (fit.model, fit.problem)
