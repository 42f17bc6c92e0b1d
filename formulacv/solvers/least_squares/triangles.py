"""A QR decomposition that keeps only the triangle.

A triangle stands for its rows in any least-squares problem, and two triangles merge into the triangle
of all their rows. So rows are read once, in chunks, on any number of threads or machines.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from formulacv.parallel import in_threads, serial_blas
from formulacv.solvers.arrays import Floats, Positions

# Up to this many cells NumPy's QR is used, which needs no import. SciPy's works in place and frees the GIL.
_SMALL = 2**15
# Cross-products lose digits to the largest variance inflation factor, which this keeps to about four of 16.
_MOST_INFLATION = 1e4
# The usual size of a chunk of rows, and the largest, for when there are many blocks or columns.
_CHUNK_CELLS = 2**18
_MOST_CHUNK_CELLS = 2**24
# Above this many multiplications, the blocks of a single chunk are factored on threads.
_THREADED_WORK = 2**26


def triangle(matrix: Floats) -> Floats:
    """The R of a QR decomposition, with no more rows than the matrix has. The matrix may be overwritten."""
    if matrix.size <= _SMALL:
        return small_triangle(matrix) if len(matrix) else matrix.copy()
    from scipy.linalg.lapack import dgeqrf

    with serial_blas():
        root = _by_cholesky(matrix) if len(matrix) > 2 * matrix.shape[1] else None
        if root is not None:
            return root
        return np.triu(dgeqrf(matrix, lwork=64 * matrix.shape[1], overwrite_a=True)[0][: matrix.shape[1]])


@np.errstate(all="ignore")
def _by_cholesky(matrix: Floats) -> Floats | None:
    """The same triangle in a third of the time, if the columns are far from collinear."""
    from scipy.linalg.lapack import dtrtri

    # `@` keeps the GIL if its result is small, but `dot` copies a matrix that is not contiguous.
    products = matrix.T.dot(matrix) if matrix.flags.forc else matrix.T @ matrix
    empty = products.diagonal() < 1e-250
    if not np.isfinite(products).all() or matrix[:, empty].any():
        return None
    products[empty, empty] = 1
    try:
        root = np.linalg.cholesky(products).T
    except np.linalg.LinAlgError:
        return None
    inverse = dtrtri(root)[0]
    root[empty, empty] = 0
    inflation = np.einsum("ij,ij->i", inverse, inverse) * products.diagonal()
    return root.astype(float, copy=False) if inflation.max() < _MOST_INFLATION else None


def small_triangle(matrices: Floats) -> Floats:
    """As `triangle`, for one matrix or a stack, without overwriting."""
    return np.asarray(np.linalg.qr(matrices, "r"))


def merged(*triangles: Floats) -> Floats:
    """Merge triangles into the triangle of all their rows."""
    filled = [part for part in triangles if len(part)] or triangles[:1]
    if len(filled) > 3 and filled[0].size > _CHUNK_CELLS and sum(map(len, filled)) > 4 * filled[0].shape[1]:
        filled = list(in_threads(lambda half: triangle(_stacked(half)), [filled[::2], filled[1::2]]))
    return filled[0] if len(filled) == 1 else triangle(_stacked(filled))


def _stacked(matrices: Sequence[Floats]) -> Floats:
    """Stored by column, as LAPACK would otherwise copy it to be."""
    return np.concatenate(matrices, out=np.empty((sum(map(len, matrices)), matrices[0].shape[1]), order="F"))


def block_triangles(
    build: Callable[[Positions], Floats],
    n: int,
    width: int,
    block: NDArray[np.integer] | None = None,
    count: int = 1,
) -> list[Floats]:
    """A triangle for each of `count` blocks of rows, where `block` has each row's block.

    `build` makes the matrix, of `width` columns, at any of the `n` positions.
    """

    def of_chunk(chunk: slice, mapper: Callable[..., Iterable[Floats]] = map) -> list[Floats]:
        if block is None:
            return [triangle(build(chunk))]
        matrix = build(chunk.start + np.argsort(block[chunk], kind="stable"))
        sizes = np.bincount(block[chunk], minlength=count)
        if count * sizes.max() * width <= _SMALL:
            # Padded with zeros to one height, small blocks are factored in a single call.
            stack = np.zeros((count, sizes.max(), width))
            stack[np.arange(sizes.max()) < sizes[:, None]] = matrix
            return [factor[:size] for factor, size in zip(small_triangle(stack), sizes.tolist())]
        ends = sizes.cumsum().tolist()
        return list(mapper(triangle, [matrix[start:end] for start, end in zip([0, *ends], ends)]))

    # Each block's share of a chunk should be much taller than wide, or merging costs more than factoring.
    cells = min(max(_CHUNK_CELLS * min(count, 4), 8 * count * width**2), _MOST_CHUNK_CELLS)
    step = max(cells // width, 2 * width)
    chunks = (slice(start, min(start + step, n)) for start in range(0, n, step))
    if 0 < n <= step:
        return of_chunk(slice(0, n), in_threads if n * width**2 > _THREADED_WORK else map)
    waiting: list[list[Floats]] = [[] for _ in range(count)]
    for factors in in_threads(of_chunk, chunks):
        for pile, factor in zip(waiting, factors):
            pile.append(factor)
            if len(pile) * width**2 > _CHUNK_CELLS:
                pile[:] = [merged(*pile)]
    return [merged(*pile) if pile else np.empty((0, width)) for pile in waiting]
