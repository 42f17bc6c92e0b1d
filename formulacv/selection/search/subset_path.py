"""The best subset of a design's columns at each size, as one model whose predictions have a column a size."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.criteria import gaussian_log_lik
from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.contract.shortcuts import Shortcut, SplitFit
from formulacv.errors import ArgumentError, FitError, check_count, listed, suggest
from formulacv.formula.design.design import Design
from formulacv.formula.design.stable import Basis, stable_basis
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.inference.results import as_list
from formulacv.models.regression.linear import Linear, basis_tolerance, check_range
from formulacv.models.regression.squares import split_triangles
from formulacv.parallel import run_all, serial_blas
from formulacv.resampling.folds import Folds
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.least_squares.lstsq import solve
from formulacv.solvers.least_squares.subsets import best_subsets
from formulacv.solvers.least_squares.triangles import small_triangle


@dataclass(frozen=True, eq=False, repr=False)
class Subsets(Model):
    """The search as a path of fits, with one for each size."""

    nvmax: int | None
    method: str
    force_in: object
    n_jobs: int | None = None
    # In a split, how many sizes the search on all rows has.
    sizes: int | None = None
    # How many subsets of each size to keep.
    nbest: int = 1

    def estimate(self, problem: Problem) -> "SubsetPath":
        basis = _basis(problem)
        return self.from_triangle(problem, basis, problem.triangle(basis.layout))

    def from_triangle(self, problem: Problem, basis: Basis, triangle: Floats) -> "SubsetPath":
        check_range(triangle, problem.design)
        search = _Search.of(problem, basis, self)
        # A subset has its own columns, which the collinearities of the rest do not touch.
        full = Linear(problem.design, basis, solve(triangle, basis_tolerance(basis)), alone=False)
        subsets = search(triangle)
        if self.nbest > 1:
            subsets = [subset for best in subsets for subset in search.runners_up(triangle, best, self.nbest)]
        return SubsetPath(self, problem, full, search, tuple(_padded(subsets, self.sizes)))

    def for_splits(self, estimate: Estimate) -> Model:
        return replace(self, sizes=len(cast("SubsetPath", estimate).subsets))

    @classmethod
    def shortcuts(
        cls, models: Sequence["Subsets"], problems: Sequence[Problem], folds: Folds
    ) -> list[Shortcut | None]:
        return [_FromTriangles.of(model, problem, folds) for model, problem in zip(models, problems)]


@dataclass(frozen=True, eq=False, repr=False)
class SubsetPath(Estimate):
    """`full` is the fit with every column."""

    full: Linear
    searcher: "_Search"
    subsets: tuple["Subset", ...]

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.full.predictor_of(np.array([subset.in_basis for subset in self.subsets]).T, frame, rows)

    @property
    def df(self) -> Any:
        return np.array([subset.rank for subset in self.subsets])

    @property
    def rss(self) -> Floats:
        return np.array([subset.rss for subset in self.subsets])

    @property
    def log_lik(self) -> Any:
        rss = self.rss * (self.df < self.nobs)
        whitened = self.full.solution.whitened
        return gaussian_log_lik(rss, self.nobs, self.sample.log_weights, whitened @ whitened)


class _FromTriangles(Shortcut):
    """If no term learns from the rows, each split is searched on a merge of its blocks' triangles."""

    predicts_any_frame = True

    def __init__(self, fit: SubsetPath, found: list[tuple[Floats, Floats]]) -> None:
        self.fit = fit
        self.coefficients = [in_basis for _, in_basis in found]
        self.squares = np.reshape([sums for sums, _ in found], (-1, 2, len(fit.subsets))).swapaxes(0, 1)

    @classmethod
    def of(cls, model: Subsets, problem: Problem, folds: Folds) -> "_FromTriangles | None":
        if not folds.rounds or problem.leaks(ordered=True):
            return None
        basis = _basis(problem)
        factored = split_triangles([problem], basis.layout, folds)
        if factored is None:
            return None
        fit = model.from_triangle(problem, basis, factored[0])
        search = partial(_on_split, replace(fit.searcher, sizes=len(fit.subsets)), fit.full)
        pairs = [pair for batch in factored[1] for pair in zip(*batch)]
        return cls(fit, list(run_all(search, pairs, model.n_jobs, doing="Searching each fold")))

    def fits(self) -> Generator[Any, None, None]:
        yield self.fit
        for in_basis in self.coefficients:
            yield (
                None if np.isnan(in_basis).any() else SplitFit(self.fit.model, partial(self._means, in_basis))
            )

    def _means(self, in_basis: Floats, sample: Sample, positions: Rows) -> Floats:
        return self.fit.full.predictor_of(in_basis.T, sample.frame, sample.rows_at(positions))


def _basis(problem: Problem) -> Basis:
    rows = problem.sample.exemplar
    rows.numeric_response(problem.terms.left)
    return stable_basis(problem.design, rows.frame, rows.rows, in_order=True)


def _on_split(search: "_Search", full: Linear, triangles: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """By size, the training and test RSS, and the coefficients. They are NaN if a level is lost."""
    train, test = triangles
    if full.design.factors and solve(train, basis_tolerance(full.basis)).rank < full.solution.rank:
        return np.full((2, search.sizes), np.nan), np.full((search.sizes, 1), np.nan)
    subsets = _padded(search(train), search.sizes)
    in_basis = np.array([subset.in_basis for subset in subsets])
    missed = ((test[:, -1] - in_basis @ test[:, :-1].T) ** 2).sum(axis=1)
    return np.array([[subset.rss for subset in subsets], missed]), in_basis


def _padded(subsets: list["Subset"], sizes: int | None) -> list["Subset"]:
    """Sizes past a training set's rank repeat its largest."""
    return subsets if sizes is None else (subsets + subsets[-1:] * sizes)[:sizes]


class Subset(NamedTuple):
    """The least-squares fit on some of a design's columns."""

    columns: NDArray[np.intp]
    rank: int
    rss: float
    # For the design's `columns`; and for every column of the stable basis, which predicting uses.
    coefficients: Floats
    in_basis: Floats


@dataclass(frozen=True, eq=False)
class _Search:
    """Takes the triangle of the stable basis and the response to the best model at each size."""

    forced: list[int]
    free: list[int]
    sizes: int
    method: str
    # The design's columns, each less `shift` times the intercept, are the basis's times `written`.
    written: Floats | None
    shift: Floats

    @classmethod
    def of(cls, problem: Problem, basis: Basis, model: Subsets) -> "_Search":
        design = problem.design
        nvmax = model.nvmax
        method = model.method
        constant = int(design.terms.intercept)
        forced = sorted({*range(constant), *_columns_named(model.force_in, design, problem.sample.in_fold)})
        free = sorted(set(range(design.width)) - set(forced))
        kept = len(forced) - constant
        if not free:
            raise ArgumentError("there are no columns to choose among; add terms, or force fewer in.")
        if nvmax is not None and check_count("nvmax", nvmax) <= kept:
            raise ArgumentError(
                f"nvmax counts the {kept} columns forced in, so must be above that; got {nvmax}."
            )
        written = None
        shift = np.zeros(design.width)
        if basis.to_design is not None:
            written = np.linalg.inv(basis.to_design).astype(float)
            if constant:
                # Every model has the intercept, so columns far from zero can be searched near it.
                shift[1:] = written[0, 1:]
                written[0, 1:] = 0
        return cls(
            forced,
            free,
            len(free) if nvmax is None else min(int(nvmax) - kept, len(free)),
            method,
            written,
            shift,
        )

    @serial_blas()
    def __call__(self, triangle: Floats) -> list[Subset]:
        if self.written is not None:
            triangle = np.c_[triangle[:, :-1] @ self.written, triangle[:, -1]]
        order = [*self.forced, *self.free]
        is_in_order = order == list(range(len(self.shift)))
        ordered = triangle if is_in_order else small_triangle(triangle[:, [*order, -1]])
        which = best_subsets(ordered, len(self.forced), self.sizes, self.method)
        if not len(which):
            raise FitError(
                "every column is constant, or collinear with those forced in; there is none to add."
            )
        lost = solve(ordered[: len(self.forced) + 1, [*range(len(self.forced)), -1]]).aliased
        chains = np.split(which, np.flatnonzero((which[:-1] > which[1:]).any(axis=1)) + 1)
        return [model for chain in chains for model in self._models(triangle, chain, lost)]

    def runners_up(self, triangle: Floats, best: Subset, count: int) -> Iterator[Subset]:
        """The best subset of a size, and then the next best, up to `count` in all. This is Lawler's method.

        Any other subset lacks some first column of the best. So the rest fall into one class for each of
        its columns, and an ordinary search finds the best of each class.
        """
        size = len(best.columns)
        classes = [(best, self)]
        for found in range(1, count + 1):
            if not classes:
                return
            subset, search = classes.pop(int(np.argmin([leader.rss for leader, _ in classes])))
            order = np.lexsort([subset.columns, ~np.isin(subset.columns, self.forced)])
            yield subset._replace(columns=subset.columns[order], coefficients=subset.coefficients[order])
            chosen = subset.columns[len(search.forced) :].tolist() if found < count else []
            for at in range(len(chosen)):
                forced = [*search.forced, *chosen[:at]]
                free = [column for column in search.free if column not in chosen[: at + 1]]
                narrower = replace(search, forced=forced, free=free, sizes=size - len(forced))
                # Too few columns may be left, or only collinear ones.
                with suppress(FitError):
                    leaders = narrower(triangle) if len(free) >= narrower.sizes else []
                    classes += [(leader, narrower) for leader in leaders if len(leader.columns) == size]

    def _models(
        self, triangle: Floats, chain: NDArray[np.bool_], lost: NDArray[np.bool_]
    ) -> Iterator[Subset]:
        """Each subset of a chain holds the one before, so one QR in order of entry solves them all."""
        forced = np.array(self.forced, np.intp)
        free = np.array(self.free)
        ranks = np.count_nonzero(~lost) + chain.sum(axis=1)
        used = np.append(forced[~lost], free[np.argsort(-chain.sum(axis=0), kind="stable")])[: ranks[-1]]
        r = small_triangle(triangle[:, [*used, -1]])
        within = np.arange(len(r))[:, None] < ranks
        width = len(used)
        slopes = np.zeros((len(chain), len(self.shift)))
        slopes[:, used] = np.linalg.solve(r[:width, :width], (r[:, -1:] * within)[:width]).T
        in_basis = slopes.copy() if self.written is None else slopes @ self.written.T
        slopes[:, 0] -= slopes @ self.shift
        slopes[:, forced[lost]] = np.nan
        for at, (rank, rss) in enumerate(zip(ranks.tolist(), (r[:, -1] ** 2 @ ~within).tolist())):
            columns = np.concatenate([forced, free[chain[at]]])
            yield Subset(columns, rank, rss, slopes[at, columns], in_basis[at])


def _columns_named(force_in: object, design: Design, in_fold: bool) -> Iterator[int]:
    """The places of the columns that `force_in` names, by their own names or by their terms'."""
    for name in as_list(force_in):
        if not isinstance(name, str):
            raise ArgumentError(
                f"force_in takes names of columns or terms, not numbers or flags; got {name!r}."
            )
        spellings = {name.replace(" ", ""), f"`{name}`".replace(" ", "")}
        labels = list(zip(design.names, design.column_terms))
        found = [at for at, pair in enumerate(labels) if name in pair] or [
            at for at, pair in enumerate(labels) if spellings & {label.replace(" ", "") for label in pair}
        ]
        # A training set may lack the level that a column is for.
        if not found and not in_fold:
            hint = suggest(name, design.names + design.column_terms) or f" It has {listed(design.names)}."
            raise ArgumentError(f"force_in names {name!r}, which is no column or term of the formula.{hint}")
        yield from found
