"""Predicts for a level that a fit never saw, if the factor is collinear with other columns.

A new level gets the average of the levels' effects. But a column such as `treated`, which is constant within
each firm, can hand any part of its coefficient to the firms' effects, and the average then depends on which
column was dropped. Among these equivalent solutions we take the one whose effects for the factor vary least,
so that the other columns explain all that they can.
"""

from collections.abc import Iterator, Sequence
from math import prod

import numpy as np
from numpy.typing import NDArray

from formulacv.formula.design.design import Layout
from formulacv.formula.design.parts import Coded
from formulacv.formula.values import Floats
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE, lengths


def patterns(new: Sequence[NDArray[np.bool_]]) -> Iterator[tuple[NDArray[np.bool_], NDArray[np.intp]]]:
    """Each set of factors that are new together, with its rows. `new` marks the rows for each factor."""
    rows = np.flatnonzero(np.any(new, axis=0))
    if len(rows):
        distinct, which = np.unique(np.array(new)[:, rows], axis=1, return_inverse=True)
        for at, pattern in enumerate(distinct.T):
            yield pattern, rows[which.ravel() == at]


def deviations(layout: Layout, factors: Sequence[Coded], sizes: Floats) -> tuple[Floats, Floats]:
    """A matrix that takes the coefficients to the effects of the factors' levels, less their average.

    Its rows are weighted so that the sum of squares is the effects' variance over the fit's rows. In an
    interaction, the levels have effects for each column of the other variables. With the matrix comes the
    length of each row's term, given the `sizes` of the columns.
    """
    keys = {factor.node.key for factor in factors}
    matrices = [np.empty((0, layout.width))]
    units = [np.empty(0)]
    for block, stop, width in zip(layout.blocks, np.cumsum(layout.widths), layout.widths):
        for place, part in enumerate(block):
            if not (width and isinstance(part, Coded) and part.node.key in keys):
                continue
            shares = part.counts / part.counts.sum()
            centred = np.sqrt(shares)[:, None] * (part.coding[:-1] - part.coding[-1])
            # The first variable of an interaction varies fastest.
            faster = np.eye(prod(other.width for other in block[:place]))
            slower = np.eye(prod(other.width for other in block[place + 1 :]))
            own = np.kron(slower, np.kron(centred, faster))
            matrices.append(np.pad(own, [(0, 0), (stop - width, layout.width - stop)]))
            units.append(np.full(len(own), np.linalg.norm(sizes[stop - width : stop])))
    return np.vstack(matrices), np.concatenate(units)


def least_varying(moves: Floats, units: Floats, sizes: Floats, found: Floats) -> Floats:
    """How much of each null vector to take off a solution whose deviations are `found` (or off several).

    `moves` has the deviations of each null vector. Times the `units` of its rows, it is set beside the
    `sizes` of the null vectors' own terms, so that rounding error does not pass for a move.
    """
    scaled = moves * units[:, None]
    sizes = np.maximum(np.maximum(sizes, lengths(scaled)), 1e-300)
    _, strengths, directions = np.linalg.svd(scaled / sizes, full_matrices=False)
    real = directions[strengths > LM_TOLERANCE].T / sizes[:, None]
    q, r = np.linalg.qr(moves @ real)
    return np.asarray(real @ np.linalg.solve(r, q.T @ found))
