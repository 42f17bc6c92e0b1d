"""The other estimators of random effects' variances: Wallace and Hussain's, Amemiya's and Nerlove's."""

from collections.abc import Callable
from functools import partial

import numpy as np

from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.models.plm.panel import Groups, Panel
from formulacv.models.plm.random import Variances, WithinFit, swamy_arora
from formulacv.models.transformed.columns import Columns, Equation

Estimator = Callable[[Equation, Floats, Panel, tuple[int, ...]], Variances]


def wallace_hussain(equation: Equation, matrix: Floats, panel: Panel, ways: tuple[int, ...]) -> Variances:
    """From the residuals of pooled least squares."""
    pooled = Columns(matrix, None)
    solved = equation.solve(pooled)
    basis = pooled.values(equation.plain_basis(pooled, solved))
    within = WithinFit.of(equation, matrix, panel, ways)
    return _by_squares(pooled.values(solved.residual), basis, basis, within, panel, ways)


def amemiya(equation: Equation, matrix: Floats, panel: Panel, ways: tuple[int, ...]) -> Variances:
    """From the residuals at the within model's slopes, which keep the effects."""
    within = WithinFit.of(equation, matrix, panel, ways)
    residuals = matrix @ within.solved.residual
    basis = equation.plain_basis(within.columns, within.solved)
    regressors = matrix @ basis
    constant = np.full(len(matrix), len(matrix) ** -0.5)
    moved = np.column_stack([constant, regressors - regressors.mean(axis=0)])
    read = np.column_stack([constant, within.columns.values(basis)])
    return _by_squares(residuals - residuals.mean(), moved, read, within, panel, ways)


def nerlove(equation: Equation, matrix: Floats, panel: Panel, ways: tuple[int, ...]) -> Variances:
    """The variance of the within model's effects, each weighted by its rows. It is never negative."""
    within = WithinFit.of(equation, matrix, panel, ways)
    levels = within.equations.sweep(np.asfortranarray(matrix @ within.solved.residual[:, None]))[0][:, 0]
    first_count = len(panel.groups[ways[0]].sizes)
    variances: Variances = {None: within.solved.solution.rss / len(matrix)}
    for way, effects in zip(ways, np.split(levels, [first_count])):
        if len(effects) < 2:
            raise FitError(f"random effects need at least two values of {panel.names[way]}.")
        spread = np.var(effects[panel.groups[way].codes])
        variances[way] = float(spread) * len(effects) / (len(effects) - 1)
    return variances


def _by_squares(
    residuals: Floats, moved: Floats, read: Floats, within: WithinFit, panel: Panel, ways: tuple[int, ...]
) -> Variances:
    """Set the residuals' within and between sums of squares equal to their expectations.

    The residuals are the errors `u` less ``moved @ read.T @ u``. As in plm, a balanced panel's expectations
    take no account of that. A negative variance is 0.
    """
    n = len(residuals)
    groups = [panel.groups[way] for way in ways]
    counts = [len(grouping.sizes) for grouping in groups]
    projections: list[Callable[[Floats], Floats]] = [within.swept]
    projections += [partial(_group_means, grouping) for grouping in groups]
    observed = [np.square(project(residuals[:, None])).sum() for project in projections]
    # A row for each sum of squares, and a column for each variance: the errors', and then each effect's.
    expected = np.zeros((len(ways) + 1,) * 2)
    expected[0, 0] = n - within.effects_rank
    expected[1:] = np.array(counts)[:, None]
    expected[1:, 1:] += np.diag(n - np.array(counts))
    if n == len(panel.groups[0].sizes) * len(panel.groups[1].sizes):
        expected[1:, 1:] = n * np.eye(len(ways))
    else:
        for row, project in zip(expected, projections):
            projected = project(moved)
            # With Z an effect's dummies, or the identity, these are the rest of |project(residuals of Z)|^2.
            sums = [(projected, read), *((each.sums(projected), each.sums(read)) for each in groups)]
            for column, (left, right) in enumerate(sums):
                row[column] += np.sum((projected.T @ projected) * (right.T @ right)) - 2 * np.sum(
                    left * right
                )
    if np.linalg.matrix_rank(expected, 1e-9 * n) < len(expected):
        raise FitError(
            "the terms leave nothing between the groups to estimate random effects' variances from."
        )
    error, *effects = np.linalg.solve(expected, observed).tolist()
    if not error > 0:
        raise FitError("this method gives the errors a negative variance; use random_method='swar'.")
    return {None: error} | {way: max(variance, 0.0) for way, variance in zip(ways, effects)}


def _group_means(groups: Groups, columns: Floats) -> Floats:
    return groups.means(columns)[groups.codes]


# By plm's names.
ESTIMATORS: dict[str, Estimator] = {
    "swar": swamy_arora,
    "walhus": wallace_hussain,
    "amemiya": amemiya,
    "nerlove": nerlove,
}
