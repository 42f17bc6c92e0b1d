"""The best subset of a design's columns at each size."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import GAUSSIAN
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, check_choice, check_count, warn
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.parallel import check_jobs
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.folds import Folds
from formulacv.resampling.given import FoldRule, as_scheme
from formulacv.resampling.schemes import Scheme
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.setting import Setting, as_inner_folds
from formulacv.selection.comparison.table import CRITERIA, Judge, cv_columns, in_sample_columns
from formulacv.selection.engine.loop import NO_FOLDS, Entry, cross_validate
from formulacv.selection.engine.losses import LOSSES
from formulacv.selection.engine.scoring import Scoring
from formulacv.selection.search.subset_path import Subset, SubsetPath, Subsets
from formulacv.solvers.least_squares.subsets import METHODS
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.registry import register
from formulacv.verbs.rows import predictions

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@register()
def regsubsets(
    formula: str,
    data: Data | None = None,
    *,
    nvmax: int | None = 8,
    method: str = "exhaustive",
    force_in: str | Sequence[str] = (),
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    folds: FoldRule | None = None,
    seed: Seed = None,
    n_jobs: int | None = None,
    nbest: int = 1,
) -> "BestSubsets":
    """Find the columns with the least RSS at each size up to `nvmax` (None for all).

    - `method` is "exhaustive", "forward" or "backward". A factor's dummies are separate columns.
    - `force_in` names columns or terms that every model keeps. They count towards its size.
    - `folds`, as in `cv_lm`, adds the CV error of each size, with the search redone inside each fold.
    - `nbest` keeps that many models of each size. The table's rows are then numbered from 1, and as in R that
      number takes the place of the size in `best`, `coef` and `predict`.

    R: ``summary(leaps::regsubsets(formula, data, nvmax = 8, method = "exhaustive"))``

    >>> from formulacv import load_data, regsubsets
    >>> found = regsubsets("Salary ~ .", load_data("hitters"), nvmax=19)
    >>> found.best("bic"), found.best("cp")
    (6, 10)
    >>> found.coef(2).round(2).to_dict()
    {'(Intercept)': -47.96, 'Hits': 3.3, 'CRBI': 0.69}
    """
    check_choice("method", method, METHODS)
    if (check_jobs(n_jobs) is not None or seed not in (None, 1)) and folds is None:
        raise ArgumentError("seed= and n_jobs= are for cross-validation; pass folds= too, or leave them out.")
    nbest = check_count("nbest", nbest)
    if nbest > 1 and (method != "exhaustive" or folds is not None):
        raise ArgumentError("nbest ranks all the subsets of these rows; leave out method= and folds=.")
    scheme = None if folds is None else as_scheme(folds)
    path = Subsets(parse_formula(formula), nvmax, method, force_in, n_jobs, nbest=nbest)
    problem = path.problem(
        data, weights=weights, subset=subset, index=index, schemes=[scheme] if scheme else []
    )
    drawn = problem.sample.draw(scheme, as_stream(seed), lambda sample: problem.y) if scheme else None
    model = BestSubset(path.formula, replace(path, n_jobs=None), scheme and as_inner_folds(scheme))
    return BestSubsets(model.search(path, problem, drawn))


@dataclass(frozen=True, eq=False, repr=False)
class BestSubset(Model):
    """The whole search. Its size is chosen by cross-validation if there are `folds`, or else by BIC."""

    path: Subsets
    folds: Scheme | int | None
    setting: Setting | None = None

    @property
    def label(self) -> str:
        return f"regsubsets({self.formula.text})"

    @property
    def schemes(self) -> list[Scheme | int]:
        return [self.folds] if self.folds else []

    def within(self, setting: Setting) -> Model:
        return setting.on_target(replace(self, setting=setting.tuning(self.folds) if self.folds else None))

    def estimate(self, problem: Problem) -> "SubsetsEstimate":
        return self.search(
            self.path, problem, self.setting.inner_folds(problem.sample) if self.setting else None
        )

    def search(self, model: Subsets, problem: Problem, folds: Folds | None) -> "SubsetsEstimate":
        scoring = Scoring(partial(GAUSSIAN.response, problem.terms.left), (LOSSES["mse"],))
        errors = cross_validate(
            [Entry("", model, problem)],
            folds or NO_FOLDS,
            scoring,
            model.n_jobs,
            doing="Searching each fold" * (not problem.sample.in_fold),
        )
        columns = cv_columns(errors) if folds else in_sample_columns(errors)
        path = errors.fits[0]
        whole = path.full.solution
        largest = path.subsets[-1]
        sizes = pd.Index(
            [len(subset.columns) - problem.terms.intercept for subset in path.subsets], name="size"
        )
        if sizes.nunique() < path.searcher.sizes and largest.rank < min(whole.rank, path.nobs):
            warn(
                f"the sizes stop at {sizes[-1]}, since larger subsets of these columns are too nearly "
                "collinear to rank. Centre the variables before taking their powers."
            )
        variance = whole.rss / (path.nobs - whole.rank) if path.nobs > whole.rank and whole.rss else np.nan
        lead = {"df": path.df, "rss": path.rss, "r2": columns["r2"], "adj_r2": columns["adj_r2"]}
        lead["cp"] = path.rss / variance - path.nobs + 2 * path.df
        table = pd.DataFrame(lead | columns, sizes)
        if model.nbest > 1:
            table = table.reset_index().set_axis(pd.RangeIndex(1, len(table) + 1, name="model"))
        return SubsetsEstimate(
            self, path.problem, table, path, Judge.of(errors), errors.folds if folds else None
        )


@dataclass(frozen=True, eq=False, repr=False)
class SubsetsEstimate(Estimate):
    """As a fit, it is the one at `size`, or else at `best()`."""

    table: pd.DataFrame
    path: SubsetPath
    judge: Judge
    folds: Folds | None
    size: int | None = None

    def best(self, criterion: str | None = None) -> int:
        """The size that a criterion picks."""
        name = criterion or ("bic" if self.folds is None else "cv_mse")
        if name in ("cv_mse", "1se") and self.folds is None:
            raise ArgumentError(f"{name} needs cross-validation; pass folds= to regsubsets.")
        check_choice("criterion", name, [*CRITERIA, "cp", "cv_mse", "1se"])
        return int(self.table.index[self.judge.required(self.table, name, "size")])

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.path.full.predictor_of(self._subset(None).in_basis, frame, rows)

    def coefficients(self) -> pd.Series:
        subset = self._subset(None)
        names = np.array(self.design.names)[subset.columns]
        return pd.Series(subset.coefficients, names, name="estimate", copy=True)

    @property
    def df(self) -> float:
        return self._subset(None).rank

    @property
    def log_lik(self) -> float:
        return self.family_log_lik()

    def at_point(self, size: Any = None, **others: Any) -> tuple[Self, str]:
        size = self._row(size)
        return replace(self, size=size), f"{super().at_point(**others)[1]}, {self.table.index.name} {size}"

    def on(self, share: Sample) -> Self:
        return replace(super().on(share), path=self.path.on(share), folds=None)

    def _subset(self, size: int | str | None) -> Subset:
        return self.path.subsets[self._row(size) - self.table.index[0]]

    def _row(self, size: int | str | None) -> int:
        """The label in `table` of a size, or of a criterion's pick."""
        sizes = self.table.index
        size = self.size if size is None else size
        size = self.best(size) if size is None or isinstance(size, str) else check_count("size", size)
        if size not in sizes:
            raise ArgumentError(
                f"size must be from {sizes[0]} to {sizes[-1]}, the {sizes.name}s searched; got {size}."
            )
        return size


@as_fit.register(SubsetsEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class BestSubsets(Tabular, Fit):
    """What `regsubsets` returns. `table` has a row for each size. As a fit, it is the one at `best()`."""

    _estimate: SubsetsEstimate

    @property
    def table(self) -> pd.DataFrame:
        """A row for each size, with its RSS, its criteria and any CV error."""
        return self._estimate.table

    def best(self, criterion: str | None = None) -> int:
        """The size picked by "bic", "aic", "aicc", "cp" or "adj_r2", or with folds by "cv_mse" or "1se".

        The default is the CV error if there is one, and otherwise BIC.
        """
        return self._estimate.best(criterion)

    @property
    def method(self) -> str:
        return self._estimate.path.searcher.method

    @cached_property
    def which(self) -> pd.DataFrame:
        """For each size, whether each column is in the model. R: ``summary(fit)$which``."""
        chosen = np.zeros((len(self._estimate.path.subsets), self._estimate.design.width), bool)
        for row, model in zip(chosen, self._estimate.path.subsets):
            row[model.columns] = True
        return pd.DataFrame(chosen, self.table.index, self._estimate.design.names)

    @property
    def foldid(self) -> np.ndarray | None:
        """The fold in which each row was tested, from 1; None without `folds`."""
        return None if self._estimate.folds is None else self._estimate.folds.foldid

    def coef(self, size: int | str | None = None) -> pd.Series:
        """The coefficients at a size, or a criterion's pick; by default `best()`. R: ``coef(fit, 7)``."""
        return self._estimate.at_point(size=size)[0].coefficients()

    def predict(
        self, newdata: Data | None = None, size: int | str | None = None, *, type: str | None = None
    ) -> pd.Series:
        """Predictions of the model at `size`, as in `coef`; NaN for a row that is incomplete for the formula.

        R: ``model.matrix(formula, newdata)[, names(coef(fit, size))] %*% coef(fit, size)``
        """
        check_choice("type", type or "response", ["response"])
        return predictions(self._estimate.at_point(size=size)[0], newdata)

    def summary(self) -> pd.DataFrame:
        """The same as `table`. R: ``summary(fit)``."""
        return self.table.copy()

    def plot(self, axes: "Sequence[Axes] | np.ndarray | None" = None) -> np.ndarray:
        """Each criterion against size in its own panel, with its pick marked; returns the axes."""
        from formulacv.report.plots.curves import criteria_panels

        names = ["rss" if self._estimate.folds is None else "cv_mse", "adj_r2", "cp", "bic"]
        picks = {name: at for name, at in self._picks().items() if name in names}
        xlabel = self.table.index.name.capitalize()
        return criteria_panels(self.table.index, self.table[names], picks, xlabel=xlabel, axes=axes)

    def plot_which(self, ax: "Axes | None" = None) -> "Axes":
        """Which columns are in the model at each size; returns the axes. R: ``plot(fit)``."""
        from formulacv.report.plots.searches import membership

        which = self.which.iloc[:, int(self._estimate.design.terms.intercept) :]
        return membership(which.loc[:, which.any()], ax)

    def _picks(self) -> dict[str, int]:
        return self._estimate.judge.picks(
            self.table, [name for name in (*CRITERIA, "cp", "cv_mse") if name in self.table]
        )

    def _table(self) -> Table:
        sample = self._estimate.sample
        design = self._estimate.design
        picks = self._picks()
        shown = [
            *["size"] * ("size" in self.table),
            "rss",
            "adj_r2",
            "cp",
            "aic",
            "aicc",
            "bic",
            *["cv_mse", "cv_se"] * (self._estimate.folds is not None),
        ]
        notes = []
        name = "bic" if self._estimate.folds is None else "cv_mse"
        if name in picks:
            columns = self.coef(name).index[design.terms.intercept :]
            notes.append(f"{name} picks {', '.join(columns)}.")
        notes.append(
            f"{self.method.capitalize()} search of {design.width - design.terms.intercept:,} columns."
        )
        aliased = design.width - self._estimate.path.full.solution.rank
        if aliased:
            notes[-1] += f" Their rank is {aliased:,} short, and no subset holds collinear ones."
        notes.append(f"{len(sample):,} rows used, {sample.dropped:,} dropped as incomplete")
        notes[-1] += (
            "."
            if self._estimate.folds is None
            else f"; searched again in each of {self._estimate.folds.description}."
        )
        marks = {(at, name) for name, at in picks.items()}
        return Table(self.table[shown], marks, notes, legend="each criterion's pick")
