"""The best subset of a design's columns at each size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.crossval.comparison import CRITERIA
from formulacv.crossval.loop import Scores, Whole
from formulacv.crossval.shortcuts import Shortcut, split_triangles
from formulacv.crossval.splits import draw_folds
from formulacv.crossval.tabulate import criterion_pick, table_columns
from formulacv.crossval.task import Task
from formulacv.errors import ArgumentError, FitError, check_choice, check_count, listed, suggest, warn
from formulacv.formula.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.stable import Basis, stable_basis
from formulacv.formula.values import Floats, Rows
from formulacv.memory import check_fits
from formulacv.models.families import make_family
from formulacv.models.linear import Linear, basis_tolerance, check_range, weighted_rows
from formulacv.parallel import check_jobs, run_all, serial_blas
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.folds import Folds
from formulacv.resampling.stream import RRandom, as_stream
from formulacv.sample.sample import gather, new_rows
from formulacv.search.scoring import criteria_columns
from formulacv.solvers.lstsq import solve
from formulacv.solvers.subsets import METHODS, best_subsets
from formulacv.solvers.triangles import block_triangles, small_triangle


def regsubsets(
    formula: str,
    data: Any = None,
    *,
    nvmax: int | None = 8,
    method: str = "exhaustive",
    force_in: str | Sequence[str] = (),
    weights: Any = None,
    subset: Any = None,
    folds: Any = None,
    seed: int | RRandom = 1,
    n_jobs: int | None = None,
) -> "BestSubsets":
    """Find the columns with the least RSS at each size up to `nvmax` (None for all).

    - `method` is "exhaustive", "forward" or "backward". A factor's dummies are separate columns.
    - `force_in` names columns or terms that every model keeps. They count towards its size.
    - `folds`, as in `cv_lm`, adds the CV error of each size, with the search redone inside each fold.

    R: ``summary(leaps::regsubsets(formula, data, nvmax = 8, method = "exhaustive"))``

    >>> from formulacv import load_data, regsubsets
    >>> found = regsubsets("Salary ~ .", load_data("hitters"), nvmax=19)
    >>> found.best("bic"), found.best("cp")
    (6, 10)
    >>> found.coef(2).round(2).to_dict()
    {'(Intercept)': -47.96, 'Hits': 3.3, 'CRBI': 0.69}
    """
    check_choice("method", method, METHODS)
    if (check_jobs(n_jobs) is not None or seed != 1) and folds is None:
        raise ArgumentError("seed= and n_jobs= are for cross-validation; pass folds= too, or leave them out.")
    (terms,), sample = gather([formula], data, weights=weights, subset=subset, tested=folds is not None)
    task = Task(sample, make_family("gaussian"), "mse", terms.left, {}, as_stream(seed).copy())
    design = sample.design(terms)
    basis = stable_basis(design, sample.frame, sample.rows, in_order=True)
    search = _Search.of(design, basis, force_in, nvmax, method)
    offset = design.offset(sample.frame, sample.rows)
    build = weighted_rows(basis.layout, sample, task.y if offset is None else task.y - offset)
    (triangle,) = block_triangles(build, len(sample), design.width + 1)
    check_range(triangle, design)
    full = Linear(design, basis, solve(triangle, basis_tolerance(basis)))
    models = search(triangle)
    _explain_shortfall(search, models, full, task.nobs)

    wholes = [Whole.from_rss(terms, one.rank, one.rss, task) for one in models]
    drawn = None if folds is None else draw_folds(folds, len(sample), seed, sample.vector, task.y)
    if drawn is None:
        columns = criteria_columns(wholes, task)
    else:
        cells = 2 * len(drawn) * (design.width + 1) * min(design.width + 1, drawn.n)
        check_fits(cells, f"a search in {len(drawn):,} folds", "Use fewer.")
        tested = run_all(
            partial(_on_split, replace(search, sizes=len(models))),
            [pair for batch in split_triangles(build, design.width + 1, drawn)[1] for pair in zip(*batch)],
            n_jobs,
            doing="Searching each fold",
        )
        rss, coefficients = (np.array(one).swapaxes(0, 1) for one in zip(*tested))
        with np.errstate(invalid="ignore"):
            errors = np.tile(rss / np.transpose(drawn.totals(task.weights)), 2)
        scores = [
            Scores(whole, errors[at], Shortcut(full, rss[at, :, 0], rss[at, :, 1], coefficients[at]))
            for at, whole in enumerate(wholes)
        ]
        columns = table_columns(scores, task, drawn)

    sums, spare = np.array([one.rss for one in models]), task.nobs - full.solution.rank
    variance = full.solution.rss / spare if spare and full.solution.rss else np.nan
    lead = {"df": columns["df"], "rss": sums, "r2": columns["r2"], "adj_r2": columns["adj_r2"]}
    lead["cp"] = sums / variance - task.nobs + 2 * columns["df"]
    sizes = pd.Index([len(one.columns) - terms.intercept for one in models], name="size")
    return BestSubsets(pd.DataFrame(lead | columns, sizes), method, tuple(models), full, task, drawn)


class _Model(NamedTuple):
    columns: NDArray[np.intp]
    rank: int
    rss: float
    # For the design's `columns`; and for every column of the stable basis, which predicting uses.
    coefficients: Floats
    working: Floats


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
    def of(cls, design: Design, basis: Basis, force_in: Any, nvmax: int | None, method: str) -> "_Search":
        constant = int(design.terms.intercept)
        forced = sorted({*range(constant), *_columns_named(force_in, design)})
        free, kept = sorted(set(range(design.width)) - set(forced)), len(forced) - constant
        if not free:
            raise ArgumentError("there are no columns to choose among; add terms, or force fewer in.")
        if nvmax is not None and check_count("nvmax", nvmax) <= kept:
            raise ArgumentError(
                f"nvmax counts the {kept} columns forced in, so must be above that; got {nvmax}."
            )
        written, shift = None, np.zeros(design.width)
        if basis.to_design is not None:
            written = np.linalg.inv(basis.to_design).astype(float)
            if constant:
                # Every model has the intercept, so columns far from zero can be searched near it.
                shift[1:], written[0, 1:] = written[0, 1:], 0
        return cls(
            forced,
            free,
            len(free) if nvmax is None else min(int(nvmax) - kept, len(free)),
            method,
            written,
            shift,
        )

    @serial_blas()
    def __call__(self, triangle: Floats) -> list[_Model]:
        if self.written is not None:
            triangle = np.c_[triangle[:, :-1] @ self.written, triangle[:, -1]]
        order = [*self.forced, *self.free]
        ordered = triangle if order == sorted(order) else small_triangle(triangle[:, [*order, -1]])
        which = best_subsets(ordered, len(self.forced), self.sizes, self.method).which
        if not len(which):
            raise FitError(
                "every column is constant, or collinear with those forced in; there is none to add."
            )
        lost = solve(ordered[: len(self.forced) + 1, [*range(len(self.forced)), -1]]).aliased
        return [self._model(triangle, np.array(self.free)[row], lost) for row in which]

    def _model(self, triangle: Floats, chosen: NDArray[np.intp], lost: NDArray[np.bool_]) -> _Model:
        forced = np.array(self.forced, np.intp)
        used = np.concatenate([forced[~lost], chosen])
        r, rank = small_triangle(triangle[:, [*used, -1]]), len(used)
        slopes = np.zeros(len(self.shift))
        slopes[used] = np.linalg.solve(r[:rank, :rank], r[:rank, -1])
        working = slopes.copy() if self.written is None else self.written @ slopes
        slopes[0] -= self.shift @ slopes
        slopes[forced[lost]] = np.nan
        columns = np.concatenate([forced, chosen])
        return _Model(columns, rank, float(r[rank:, -1] @ r[rank:, -1]), slopes[columns], working)


def _columns_named(force_in: Any, design: Design) -> Iterator[int]:
    several = hasattr(force_in, "__iter__") and not isinstance(force_in, str)
    for name in force_in if several else [] if force_in is None else [force_in]:
        if not isinstance(name, str):
            raise ArgumentError(
                f"force_in takes names of columns or terms, not numbers or flags; got {name!r}."
            )
        spellings = {name.replace(" ", ""), f"`{name}`".replace(" ", "")}
        labels = list(zip(design.names, design.column_terms))
        found = [at for at, pair in enumerate(labels) if name in pair] or [
            at for at, pair in enumerate(labels) if spellings & {one.replace(" ", "") for one in pair}
        ]
        if not found:
            hint = suggest(name, design.names + design.column_terms) or f" It has {listed(design.names)}."
            raise ArgumentError(f"force_in names {name!r}, which is no column or term of the formula.{hint}")
        yield from found


def _explain_shortfall(search: _Search, models: list[_Model], full: Linear, nobs: int) -> None:
    if len(models) < search.sizes and models[-1].rank < min(full.solution.rank, nobs):
        size = len(models[-1].columns) - full.design.terms.intercept
        warn(
            f"the sizes stop at {size}, since larger subsets of these columns are too nearly collinear to "
            "rank. Centre the variables before taking their powers."
        )


def _on_split(search: _Search, triangles: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    """By size, the training and test RSS, and the coefficients. Sizes past the rank repeat the last."""
    train, test = triangles
    models = search(train)
    models += models[-1:] * (search.sizes - len(models))
    working = np.array([one.working for one in models])
    missed = ((test[:, -1] - working @ test[:, :-1].T) ** 2).sum(axis=1)
    return np.c_[[one.rss for one in models], missed], working


@dataclass(frozen=True, eq=False, repr=False)
class BestSubsets(Tabular):
    """What `regsubsets` returns. `table` has a row for each size."""

    table: pd.DataFrame
    method: str
    models: tuple[_Model, ...]
    full: Linear
    task: Task
    folds: Folds | None

    @cached_property
    def which(self) -> pd.DataFrame:
        """For each size, whether each column is in the model. R: ``summary(fit)$which``."""
        chosen = np.zeros((len(self.models), self.full.design.width), bool)
        for row, model in zip(chosen, self.models):
            row[model.columns] = True
        return pd.DataFrame(chosen, self.table.index, self.full.design.names)

    @property
    def foldid(self) -> Any:
        """The fold in which each row was tested, from 1; None without `folds`."""
        return None if self.folds is None else self.folds.foldid

    def best(self, criterion: str | None = None) -> int:
        """The size picked by "bic", "aic", "aicc", "cp" or "adj_r2", or with folds by "cv_mse" or "1se".

        The default is the CV error if there is one, and otherwise BIC.
        """
        name = criterion or ("bic" if self.folds is None else "cv_mse")
        if name in ("cv_mse", "1se") and self.folds is None:
            raise ArgumentError(f"{name} needs cross-validation; pass folds= to regsubsets.")
        at = self._pick(check_choice("criterion", name, [*CRITERIA, "cp", "cv_mse", "1se"]))
        if at is None:
            raise FitError(f"no size can be picked by {name}: each lacks it, or is saturated.")
        return int(self.table.index[at])

    def coef(self, size: int | str | None = None) -> pd.Series:
        """The coefficients at a size, or a criterion's pick; by default `best()`. R: ``coef(fit, 7)``."""
        model = self._model(size)
        return pd.Series(model.coefficients, np.array(self.full.design.names)[model.columns], name="estimate")

    def predict(self, newdata: Any = None, size: int | str | None = None) -> pd.Series:
        """Predictions of the model at `size`, as in `coef`; NaN for a row that is incomplete for the formula.

        R: ``model.matrix(formula, newdata)[, names(coef(fit, size))] %*% coef(fit, size)``
        """
        sample = self.task.sample
        if newdata is None:
            return pd.Series(self.predictor(sample.frame, sample.rows, size), sample.index, name="fit")
        frame, rows = new_rows(self.full.design, sample.frame, newdata)
        values = np.full(len(frame), np.nan)
        values[rows] = self.predictor(frame, rows, size)
        return pd.Series(values, frame.table.data.index, name="fit")

    def plot(self, axes: Any = None) -> Any:
        """Each criterion against size in its own panel, with its pick marked; returns the axes."""
        from formulacv.report.plots import criteria_panels

        names = ["rss" if self.folds is None else "cv_mse", "adj_r2", "cp", "bic"]
        picks = {name: at for name, at in self._picks().items() if name in names}
        return criteria_panels(self.table.index, self.table[names], picks, xlabel="Size", axes=axes)

    def plot_which(self, ax: Any = None) -> Any:
        """Which columns are in the model at each size; returns the axes. R: ``plot(fit)``."""
        from formulacv.report.search_plots import membership

        which = self.which.iloc[:, int(self.full.design.terms.intercept) :]
        return membership(which.loc[:, which.any()], ax)

    def predictor(self, frame: Frame, rows: Rows, size: int | str | None) -> Floats:
        """For the package's own use."""
        working, offset = self._model(size).working, self.full.design.offset(frame, rows)
        return self.full.by_row(lambda z: z @ working, frame, rows) + (0 if offset is None else offset)

    def _model(self, size: int | str | None) -> _Model:
        sizes = self.table.index
        size = self.best(size) if size is None or isinstance(size, str) else check_count("size", size)
        if size not in sizes:
            raise ArgumentError(
                f"size must be from {sizes[0]} to {sizes[-1]}, the sizes searched; got {size}."
            )
        return self.models[size - sizes[0]]

    def _pick(self, criterion: str) -> int | None:
        return criterion_pick(lambda name: self.table[name].to_numpy(), criterion, "mse", self.task.nobs)

    def _picks(self) -> dict[str, int]:
        names = [name for name in (*CRITERIA, "cp", "cv_mse") if name in self.table]
        return {name: at for name in names if (at := self._pick(name)) is not None}

    def _table(self) -> Table:
        sample, design, picks = self.task.sample, self.full.design, self._picks()
        shown = ["rss", "adj_r2", "cp", "aic", "aicc", "bic", *["cv_mse", "cv_se"] * (self.folds is not None)]
        notes = []
        if (name := "bic" if self.folds is None else "cv_mse") in picks:
            columns = self.coef(name).index[design.terms.intercept :]
            notes.append(f"{name} picks {', '.join(columns)}.")
        notes.append(
            f"{self.method.capitalize()} search of {design.width - design.terms.intercept:,} columns."
        )
        if aliased := design.width - self.full.solution.rank:
            notes[-1] += f" Their rank is {aliased:,} short, and no subset holds collinear ones."
        notes.append(f"{len(sample):,} rows used, {sample.dropped:,} dropped as incomplete")
        notes[-1] += "." if self.folds is None else f"; searched again in each of {self.folds.description}."
        marks = {(at, name) for name, at in picks.items()}
        return Table(self.table[shown], marks, notes, legend="each criterion's pick")
