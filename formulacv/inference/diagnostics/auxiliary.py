"""The auxiliary regressions that specification tests are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from formulacv.contract.conventions import Conventions
from formulacv.contract.parametric import Parametric
from formulacv.contract.working import WorkingProblem
from formulacv.covariance.hac import time_order
from formulacv.errors import ArgumentError, FitError, warn
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.values import Floats, Rows
from formulacv.inference.covariances import parametric
from formulacv.inference.needs import absorbed_effects
from formulacv.inputs import Data
from formulacv.models.lm import lm
from formulacv.resampling.resamples import Integers
from formulacv.solvers.least_squares.lstsq import Solution, solve
from formulacv.solvers.least_squares.triangles import block_triangles

# The weights, the residuals and the orthonormal columns of a working problem.
WorkingRows = tuple[Floats | None, Floats, Floats]


def least_squares_fit(name: str, fit: object, data: Data | None = None, vcov: object = None) -> Parametric:
    """The fit that a test is of. As in R, a formula and its data stand for their `lm`."""
    fit = parametric(name, lm(fit, data) if isinstance(fit, str) else fit, vcov)
    if not fit.is_least_squares:
        raise ArgumentError(
            f"{name} assumes the residuals of plain least squares, and {fit.formula} was fitted another "
            "way. Test an lm or feols fit, or add terms to this one and use waldtest or lrtest."
        )
    if fit.df_residual < 1 or not np.isfinite(fit.log_lik):
        raise FitError(f"{fit.formula} fits exactly, so {name} has no residuals to test.")
    return fit


def weighted(weights: Floats | None, values: Floats) -> Floats:
    """Values times the root of their row's weight, so that the errors have one variance."""
    return values if weights is None else (values.T * np.sqrt(weights)).T


def slope_rows(fit: Parametric) -> WorkingRows:
    """A fit's `WorkingRows` without the dummies of any absorbed effects, which may be too many to hold."""
    return (
        (fit.working.weights, fit.working.residuals, fit.working.regressors())
        if fit.absorbed
        else fit.working.arrays()
    )


def explained_part(fit: Parametric) -> Floats:
    """The fitted values of a least-squares fit, with any effects and without any offset."""
    return fit.problem.y_less_offset - fit.working.residuals


def row_order(fit: Parametric, order_by: object) -> Integers | None:
    """What sorts the rows that count, or None if they are in order.

    In a formula such as "~ a + b" the signs join terms, as in R, and are not arithmetic.
    """
    if isinstance(order_by, str) and order_by.lstrip().startswith("~"):
        right = parse_formula(order_by).right
        signs = set(right.value) if right.kind in ("chain", "unary") else set()
        if signs == {"+"}:
            order_by = f"~ {right.args[-1].text}"
            warn(
                f"as in R, the rows are sorted by the last term of order_by alone, {right.args[-1].text}. "
                "To order them by several columns, sort the data before fitting."
            )
            return row_order(fit, order_by)
        if signs - {"*"}:
            raise ArgumentError(f"order_by must be one term; for arithmetic, write '~ I({right.text})'.")
    return time_order(fit, order_by)


def in_order(
    fit: Parametric, order: Integers | None, working: WorkingRows | None = None
) -> tuple[Floats, Floats]:
    """The weighted columns and residuals of the `working` rows that count, in a `row_order`."""
    weights, residuals, columns = working or fit.working.arrays()
    e, q = (weighted(weights, values)[fit.weighted_rows] for values in (residuals, columns))
    return (q, e) if order is None else (q.T.take(order, axis=1).T, e[order])


def regress(y: Floats, *columns: Floats) -> Solution:
    """Least squares on vectors and matrices side by side. A column that earlier ones explain is dropped."""
    blocks = [np.atleast_2d(block.T) for block in (*columns, y)]
    gram = np.block([[block @ other.T for other in blocks] for block in blocks])
    sizes = np.sqrt(np.diag(gram))
    if (
        0 < sizes.min() <= sizes.max() < np.inf
        and np.linalg.eigvalsh(gram / sizes / sizes[:, None])[0] > 1e-5
    ):
        # Most of the columns are orthonormal, so their cross-products usually keep all the digits needed.
        return solve(np.linalg.cholesky(gram).T.astype(float))
    (triangle,) = block_triangles(
        lambda at: np.concatenate([block[:, at] for block in blocks]).T, len(y), len(gram)
    )
    return solve(triangle)


def refit_on(rows: slice, q: Floats, e: Floats) -> Solution:
    """The regression of the residuals on the orthonormal columns, in only some of the rows."""
    part = q[rows]
    # A column that is zero in these rows but for rounding must not count as a regressor.
    present = np.einsum("ij,ij->j", part, part) > 1e-20
    return regress(e[rows], part if present.all() else part * present)


def sums_of_squares(y: Floats, *columns: Floats) -> tuple[float, float, int]:
    """What a regression explains, what it leaves, and its rank."""
    found = regress(y, *columns)
    return float(found.whitened @ found.whitened), found.rss, found.rank


def with_effects(
    fit: Parametric, rows: Rows, weights: Floats | None, y: Floats, *columns: Floats
) -> tuple[float, float, int]:
    """`sums_of_squares` with the fit's absorbed effects too. The values are weighted, and on these `rows`."""
    root = 1.0 if weights is None else np.sqrt(weights[rows])[:, None]
    matrix = np.asfortranarray(np.column_stack([*columns, y]) / root)
    rank = absorbed_effects(fit).sweep(matrix, None if weights is None else weights[rows], rows)
    matrix *= root
    found = regress(matrix[:, -1], matrix[:, :-1])
    return float(y @ y) - found.rss, found.rss, rank + found.rank


def augmented(fit: Parametric, added: Floats, rows: WorkingRows | None = None) -> "Augmented":
    """The fit with more columns and its kind of covariance. `rows` are its `WorkingRows`, if at hand."""
    weights, residuals, z = rows or slope_rows(fit)
    if fit.absorbed:
        z = z[:, : fit.rank]
        added = np.array(added.reshape(len(added), -1), order="F")
        absorbed_effects(fit).sweep(added, weights)
    solution = regress(*(weighted(weights, values) for values in (residuals, z, added)))
    larger = Augmented(fit.model, fit.problem, fit, z, added, solution)
    if larger.df_residual < 1:
        raise FitError(f"{fit.nobs} rows are too few for this test, which fits {solution.rank} coefficients.")
    return larger.with_covariance_like(fit) if larger.gained else larger


@dataclass(frozen=True, eq=False, repr=False)
class Augmented(Parametric):
    """The regression of a fit's residuals on its orthonormal columns `z`, and on the `added` ones.

    Any absorbed effects have been swept out of both.
    """

    base: Parametric
    z: Floats
    added: Floats
    solution: Solution

    @property
    def conventions(self) -> Conventions:
        return replace(self.base.conventions, statistic="t")

    @cached_property
    def working_problem(self) -> "_AugmentedWorking":
        columns = (self._whitener.T @ np.concatenate([self.z.T, np.atleast_2d(self.added.T)])).T
        return _AugmentedWorking(self.base, columns, self.solution.whitened)

    @property
    def gained(self) -> int:
        """How many of the added columns are not collinear with the others."""
        return self.rank - self.z.shape[1]

    def test(self) -> float:
        """The F statistic of the added columns."""
        statistic = self.wald(np.eye(self.rank)[-self.gained :], self.solution.whitened[-self.gained :])
        if np.isnan(statistic):
            raise FitError(f"the covariance is singular for {self.gained} added columns: too few clusters.")
        return statistic

    @cached_property
    def _whitener(self) -> Floats:
        return self.solution.spread(np.eye(self.solution.rank))

    @cached_property
    def bread_root(self) -> Floats:
        root = self._whitener[self.solution.kept]
        own = self.base.bread_root[~self.base.undefined]
        return np.concatenate([own @ root[: self.base.rank], root[self.base.rank :]])

    @property
    def estimates(self) -> Floats:
        return self.bread_root @ self.solution.whitened

    @property
    def names(self) -> list[str]:
        own = [name for name, gone in zip(self.base.names, self.base.undefined) if not gone]
        return own + [f"added column {at + 1}" for at in range(self.rank - self.base.rank)]

    @property
    def df_residual(self) -> float:
        return self.base.df_residual - self.gained

    def df_within(self, clusters: Sequence[Integers]) -> float:
        return self.base.df_within(clusters) - self.gained

    @property
    def dispersion(self) -> float:
        return self.solution.rss / self.df_residual

    def means(self, frame: Frame, rows: Rows) -> Floats:
        raise ArgumentError("an auxiliary regression has its added columns only for the fit's own rows.")


@dataclass(frozen=True, eq=False)
class _AugmentedWorking(WorkingProblem):
    """`whitened` has the base fit's columns and the added ones, and `slopes` their coefficients."""

    base: Parametric
    whitened: Floats
    slopes: Floats

    @property
    def weights(self) -> Floats | None:
        return self.base.working.weights

    @cached_property
    def residuals(self) -> Floats:
        return self.base.working.residuals - self.whitened @ self.slopes

    def regressors(self) -> Floats:
        return self.whitened.copy(order="K")

    def columns(self, clusters: Integers | None = None) -> Floats:
        if not self.base.absorbed:
            return self.whitened
        return np.hstack([self.whitened, self.base.working.columns(clusters)[:, self.base.rank :]])

    @property
    def leverage(self) -> Floats:
        hat = self.times_weights(np.square(self.whitened).sum(axis=1))
        return hat + absorbed_effects(self.base).leverage(self.weights) if self.base.absorbed else hat
