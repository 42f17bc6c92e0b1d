"""Least squares from the triangle of [X | y], with R's rule for collinear columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from formulacv.solvers.arrays import Floats, Mask

LM_TOLERANCE = 1e-7


@dataclass(frozen=True, eq=False)
class Solution:
    """A least-squares fit on `width` columns, of which those at `kept` are linearly independent.

    With X = QR on the kept columns, `whitened` is Q'y, which R calls the effects, so
    `r @ coefficients[kept] = whitened`. Every
    other column is aliased: it is a combination of the kept ones before it.
    """

    width: int
    kept: NDArray[np.intp]
    r: Floats
    whitened: Floats
    rss: float
    # The dropped columns, in the coordinates of `r`.
    dependent: Floats

    @property
    def rank(self) -> int:
        return len(self.kept)

    @property
    def aliased(self) -> Mask:
        """Which columns were dropped as collinear."""
        dropped = np.ones(self.width, bool)
        dropped[self.kept] = False
        return dropped

    def null_space(self) -> Floats:
        """A column for each dropped one: a combination of the columns that is zero on these rows."""
        null = np.zeros((self.width, self.width - self.rank))
        null[self.kept] = -np.linalg.solve(self.r, self.dependent)
        null[self.aliased] = np.eye(self.width - self.rank)
        return null

    def spread(self, whitened: Floats, to_design: Floats | None = None) -> Floats:
        """The coefficients that give these whitened ones (a vector, or one a column), zero where aliased.

        If X is a design times `to_design`, it is the design's own coefficients that come out zero.
        """
        if self.rank == self.width:
            return np.asarray(np.linalg.solve(self.r, whitened))
        coefficients = np.zeros((self.width, *whitened.shape[1:]))
        coefficients[self.kept] = np.linalg.solve(self.r, whitened)
        if to_design is not None:
            rows = to_design[self.aliased]
            null = self.null_space()
            if rows[:, self.kept].any():
                coefficients -= null @ np.linalg.solve(rows @ null, rows @ coefficients)
        return coefficients


def solve(triangle: Floats, tolerance: Floats | float = LM_TOLERANCE) -> Solution:
    """Least squares from the triangle of [X | y], with R's rule for collinear columns.

    From left to right, a column is dropped if the kept ones leave less than `tolerance` of its length.
    """
    width = triangle.shape[1] - 1
    least_length = tolerance * lengths(triangle[:, :width])
    passes = np.abs(triangle.diagonal()[:width]) > least_length[: len(triangle)]
    first_aliased = len(passes) if np.count_nonzero(passes) == len(passes) else int(passes.argmin())
    if first_aliased == width:
        residuals = triangle[width:, width]
        r = triangle[:width, :width]
        no_columns = np.empty((width, 0))
        return Solution(
            width, np.arange(width), r, triangle[:width, width], float(residuals @ residuals), no_columns
        )
    kept = list(range(first_aliased))
    r = triangle.copy()
    for column in range(first_aliased, width):
        # Dropped columns leave entries below the place of this one's diagonal; a reflection clears them.
        top = len(kept)
        tail = r[top : column + 1, column]
        size = float(lengths(tail[:, None])[0])
        if size <= least_length[column]:
            tail[:] = 0
            continue
        reflector = tail / size
        reflector[0] += np.copysign(1, reflector[0])
        rest = r[top : column + 1, column:]
        rest -= np.outer(reflector, reflector @ rest / abs(reflector[0]))
        tail[1:] = 0
        kept.append(column)
    rank = len(kept)
    dropped = np.ones(width, bool)
    dropped[kept] = False
    top_rows = r[:rank, :width]
    residuals = r[rank:, width]
    return Solution(
        width,
        np.array(kept, np.intp),
        top_rows[:, ~dropped],
        r[:rank, width],
        float(residuals @ residuals),
        top_rows[:, dropped],
    )


def solve_leading(triangles: Floats, tolerances: Sequence[Floats]) -> tuple[Floats, Floats]:
    """Fit several sets of leading columns in a stack of triangles. A set has a tolerance for each column.

    The coefficients are by triangle, column and set, and the RSS by triangle and set. Both are NaN where a
    set lacks full rank.
    """
    count = triangles.shape[0]
    height = triangles.shape[1]
    width = triangles.shape[2] - 1
    if height < width:
        triangles = np.concatenate([triangles, np.zeros((count, width - height, width + 1))], axis=1)
    least = np.full((len(tolerances), triangles.shape[1]), -1.0)
    for row, tolerance in zip(least, tolerances):
        row[: len(tolerance)] = tolerance
    in_set = least.T >= 0
    r = triangles[:, :width, :width].copy()
    whitened = triangles[:, :, width:]
    diagonal = np.einsum("sii->si", r)
    too_short = np.abs(diagonal)[:, None] <= least[:, :width] * lengths(r)[:, None]
    deficient = (too_short & in_set[:width].T).any(axis=-1)
    # A column outside a set gets a coefficient of zero there, whatever its diagonal.
    diagonal[diagonal == 0] = 1
    coefficients = np.linalg.solve(r, whitened[:, :width] * in_set[:width])
    rss = np.square(whitened[:, :, 0]) @ ~in_set
    coefficients.transpose(0, 2, 1)[deficient] = rss[deficient] = np.nan
    return np.asarray(coefficients), rss


def lengths(matrix: Floats) -> Floats:
    """Each column's length, for one matrix or a stack, without overflow in huge or tiny units."""
    squares = np.einsum("...ij,...ij->...j", matrix, matrix)
    if np.count_nonzero((squares > 1e-280) & (squares < 1e280)) == squares.size:
        return np.sqrt(squares)
    unit = np.abs(matrix).max(axis=-2, initial=np.finfo(float).tiny)
    return unit * np.sqrt(((matrix / unit[..., None, :]) ** 2).sum(axis=-2))
