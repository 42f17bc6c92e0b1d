"""The rule of `regression/new_levels.py` for a fit with absorbed effects.

The equivalent solutions differ by *null vectors*. There is one for each column that has no estimate, and one
for each set of levels of two effects that no row connects to the rest, as with firms within states.
"""

from itertools import combinations, compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from formulacv.formula.design.parts import Coded
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression.linear import Linear
from formulacv.models.regression.new_levels import deviations, least_varying, patterns
from formulacv.models.transformed.columns import Columns

if TYPE_CHECKING:
    from formulacv.models.transformed.absorbed import Absorbed
    from formulacv.solvers.absorb.effects import Effects

# Random null vectors come from an iterative solver, so they are judged as if they were this much larger.
_ROUGH = 100.0


def new_level_changes(
    linear: Linear, columns: Columns, absorbed: "Absorbed", located: "Effects", frame: Frame, rows: Rows
) -> Floats:
    """What the least varying solution adds to the prediction of each row; 0 unless it has a new level."""
    changes = np.zeros(located.n)
    if located is absorbed.levels.effects:
        return changes
    if linear.solution.rank == linear.solution.width and not absorbed.freedom.is_tied:
        return changes
    factors = linear.design.factors
    new = [~absorbed.known[codes] for codes in located.codes]
    new += [factor.codes(frame, rows) == len(factor.levels) for factor in factors]
    count = len(located.codes)
    for pattern, at in patterns(new):
        chosen = list(compress(factors, pattern[count:]))
        slopes, values = _change(linear, columns, absorbed, pattern[:count], chosen)
        own = np.arange(len(frame))[rows][at]
        changes[at] = linear.basis.layout.matrix(frame, own) @ slopes
        changes[at] += located.at(at).total(absorbed.extended(values, np.average))
    return changes


def _change(
    linear: Linear, columns: Columns, absorbed: "Absorbed", new: NDArray[np.bool_], factors: list[Coded]
) -> tuple[Floats, Floats]:
    """The null vector, as slopes and effects, after which the `new` effects and the `factors` vary least."""
    effects = absorbed.levels.effects
    freedom = absorbed.freedom
    assert columns.swept is not None
    width = linear.solution.width
    root_weight = np.sqrt(freedom.equations.weights.sum())

    # The dense null vectors. The random ones stand for any tie among three effects, as of age and cohort.
    null = linear.solution.null_space()
    slopes = np.pad(null, [(0, 0), (0, freedom.probes.shape[1])])
    values = np.hstack([-columns.swept[:, :width] @ null, freedom.probes])
    sizes = columns.sizes[:width] @ np.abs(slopes)
    sizes[null.shape[1] :] = _ROUGH * root_weight

    # Each new effect's levels, weighted by their shares of the rows.
    roots = np.zeros(effects.levels)
    for span in compress(effects.spans, new):
        counts = freedom.present[span] * effects.counts[span]
        roots[span] = np.sqrt(counts / counts.sum())
    now = np.where(freedom.present, absorbed.values[: effects.levels], 0)
    dense = _standardised(effects, np.column_stack([values, now])) * roots[:, None]
    shifts = _shifts(absorbed, new)
    dense, taken = _left_by(shifts, roots, effects.spans, dense)

    coded, units = deviations(linear.basis.layout, factors, columns.sizes[:width])
    amounts = least_varying(
        np.vstack([dense[:, :-1], coded @ slopes]),
        np.append(np.full(len(dense), root_weight), units),
        sizes,
        np.append(dense[:, -1], coded @ linear.in_basis),
    )
    return -slopes @ amounts, -values @ amounts - shifts @ (taken @ np.append(-amounts, 1))


def _standardised(effects: "Effects", values: Floats) -> Floats:
    """The effects as they would be if each covariate had a mean of 0 and a standard deviation of 1."""
    for span, factor, covariate in zip(effects.spans, effects.factors, effects.covariates):
        if covariate is None:
            continue
        centre = 0.0
        if (first := effects.factors.index(factor)) in effects.intercepts:
            centre = covariate.mean()
            values[effects.spans[first]] += centre * values[span]
        values[span] *= np.sqrt(np.mean((covariate - centre) ** 2))
    return values


def _shifts(absorbed: "Absorbed", new: NDArray[np.bool_]) -> Any:
    """Sparse null vectors: each moves 1 from one effect to another, on a connected set of levels."""
    from scipy import sparse

    spans = absorbed.spans
    size = absorbed.levels.effects.levels
    blocks = [sparse.csc_array((size, 0))]
    for first, second in combinations(absorbed.levels.effects.intercepts, 2):
        if new[first] or new[second]:
            signs = np.zeros(size)
            signs[spans[first]] = 1
            signs[spans[second]] = -1
            levels = np.flatnonzero(signs * absorbed.freedom.present)
            sets = np.unique(absorbed.freedom.sets(first, second)[levels], return_inverse=True)[1]
            blocks.append(sparse.csc_array((signs[levels], (levels, sets)), (size, sets.max() + 1)))
    return sparse.hstack(blocks, "csc")


def _left_by(shifts: Any, roots: Floats, spans: list[slice], dense: Floats) -> tuple[Floats, Floats]:
    """Regress weighted columns on the shifts and on each effect's mean: the residuals and shifts' slopes."""
    from scipy import sparse
    from scipy.sparse.linalg import lsmr

    means = sparse.block_diag([np.ones((span.stop - span.start, 1)) for span in spans])
    design = sparse.diags(roots) @ sparse.hstack([shifts, means], "csc")
    sizes = np.sqrt(np.ravel(design.power(2).sum(axis=0)))
    sizes[sizes == 0] = 1
    design = design @ sparse.diags(1 / sizes)
    exact = {"atol": 1e-14, "btol": 1e-14, "conlim": 1e10, "maxiter": 100 + 4 * len(sizes)}
    found = np.column_stack([lsmr(design, column, **exact)[0] for column in dense.T])
    return dense - design @ found, (found / sizes[:, None])[: shifts.shape[1]]
