"""Random effects: Swamy and Arora's variances, for unbalanced panels too, and the transformation for GLS."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.memory import check_fits
from formulacv.models.plm.panel import Groups, Panel
from formulacv.models.transformed.columns import Columns, Equation, Solved
from formulacv.solvers.least_squares.lstsq import lengths

if TYPE_CHECKING:
    from formulacv.solvers.absorb.equations import Equations

# The errors' variance under None, and each effect's under its place in the index.
Variances = dict[Any, float]


@dataclass(frozen=True, eq=False)
class WithinFit:
    """The regression with the effects swept out, from which every estimator of the variances starts."""

    equations: "Equations"
    columns: Columns
    solved: Solved
    effects_rank: int

    @classmethod
    def of(cls, equation: Equation, matrix: Floats, panel: Panel, ways: tuple[int, ...]) -> "WithinFit":
        from formulacv.solvers.absorb.effects import Effects
        from formulacv.solvers.absorb.equations import Equations
        from formulacv.solvers.absorb.rank import Freedom

        groups = [panel.groups[way] for way in ways]
        swept = matrix.copy("F")
        equations = Equations(
            Effects.of([grouping.codes for grouping in groups], [len(grouping.sizes) for grouping in groups])
        )
        before = equations.sweep(swept)[1]
        columns = Columns(swept, None, before)
        fit = cls(equations, columns, equation.solve(columns), Freedom(equations).rank)
        if fit.df_residual <= 0 or not fit.solved.solution.rss > 1e-24 * before[-1] ** 2:
            raise FitError(
                "the within model fits exactly, so the variances of random effects have no estimate."
            )
        return fit

    @property
    def df_residual(self) -> int:
        return len(self.columns.matrix) - self.solved.solution.rank - self.effects_rank

    def swept(self, columns: Floats) -> Floats:
        """Other columns, less the effects."""
        columns = np.array(columns, order="F")
        self.equations.sweep(columns)
        return columns


def swamy_arora(equation: Equation, matrix: Floats, panel: Panel, ways: tuple[int, ...]) -> Variances:
    """Set the within and between sums of squares equal to their expectations. A negative variance is 0."""
    n = len(matrix)
    groups = [panel.groups[way] for way in ways]
    within = WithinFit.of(equation, matrix, panel, ways)
    error = within.solved.solution.rss / within.df_residual
    expected = []
    observed = []
    for way, own in zip(ways, groups):
        between = Columns(np.asfortranarray(own.means(matrix)), own.sizes.astype(float), lengths(matrix))
        solved = equation.solve(between)
        if (df := len(own.sizes) - solved.solution.rank) <= 0:
            raise FitError(
                f"random effects need more values of {panel.names[way]} than coefficients that vary between "
                f"them, and there are {len(own.sizes)}. Use fewer terms, or model='within'."
            )
        q = between.values(equation.plain_basis(between, solved))
        # What each effect's dummies add to the expected sum of squares, for each unit of its variance.
        expected.append(
            [
                n - np.square(q * own.sizes[:, None]).sum()
                if other is own
                else len(own.sizes) - np.square(other.sums(q[own.codes])).sum()
                for other in groups
            ]
        )
        observed.append(solved.solution.rss - df * error)
    return {None: error} | dict(zip(ways, np.maximum(np.linalg.solve(expected, observed), 0).tolist()))


def quasi_demeaned(matrix: Floats, panel: Panel, variances: Variances) -> None:
    """Transform the columns in place, so that the errors are uncorrelated and keep their variance."""
    ways = sorted(
        (way for way in variances if way is not None), key=lambda way: -len(panel.groups[way].sizes)
    )
    many = panel.groups[ways[0]]
    theta = many.theta(variances, ways[0])[:, None]

    def by_many(columns: Floats) -> Floats:
        return columns - (theta * many.means(columns)).T.take(many.codes, axis=1).T

    matrix[:] = by_many(matrix)
    if len(ways) == 1 or not (ratio := variances[ways[1]] / variances[None]):
        return
    from scipy.sparse import csr_array

    # The covariance is now I + ratio B B', where B is the other effect's dummies, transformed likewise.
    few = panel.groups[ways[1]]
    check_fits(4 * len(few.sizes) ** 2, "two-way random effects", "Use one effect, or model='within'.")
    shares = np.sqrt((1 - (1 - theta[:, 0]) ** 2) / many.sizes)
    crossed = csr_array((shares[many.codes], (many.codes, few.codes)))
    sizes, axes = np.linalg.eigh(np.diag(few.sizes) - (crossed.T @ crossed).toarray())
    root = np.sqrt(1 + ratio * np.maximum(sizes, 0))
    taken = (axes * (ratio / (root * (1 + root)))) @ axes.T @ few.sums(by_many(matrix))
    matrix -= by_many(taken[few.codes])


def with_both_components(matrix: Floats, instruments: Floats, groups: Groups) -> tuple[Floats, Floats]:
    """The matrix with Baltagi's instruments, which are the others both within and between the groups.

    They go before the response. The second result has the length that each column is judged beside.
    """
    means = groups.means(instruments)[groups.codes]
    wider = np.asfortranarray(np.hstack([matrix[:, :-1], instruments - means, means, matrix[:, -1:]]))
    sizes = lengths(matrix)
    return wider, np.concatenate([sizes[:-1], np.tile(lengths(instruments), 2), sizes[-1:]])


def predicted_effects(residuals: Floats, codes: list[Any], ratios: list[float]) -> list[Floats]:
    """The best linear unbiased predictions of one or two effects, from Henderson's equations.

    Each effect has its rows' levels in `codes`, and its variance over the errors' in `ratios`.
    """
    if len(codes) == 2 and codes[0].max() < codes[1].max():
        return predicted_effects(residuals, codes[::-1], ratios[::-1])[::-1]
    many = codes[0]
    shares = ratios[0] / (1 + ratios[0] * np.bincount(many))
    alone = shares * np.bincount(many, residuals)
    if len(codes) == 1:
        return [alone]
    from scipy.sparse import csr_array

    # The effect with more levels is eliminated, which leaves a small system for the other.
    few = codes[1]
    crossed = csr_array((np.sqrt(shares)[many], (many, few)))
    system = np.diag(np.bincount(few)) - (crossed.T @ crossed).toarray()
    sums = np.bincount(few, residuals - alone[many])
    second = np.linalg.solve(np.eye(len(sums)) + ratios[1] * system, ratios[1] * sums).astype(float)
    return [alone - shares * np.bincount(many, second[few]), second]
