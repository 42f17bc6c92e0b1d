"""The best subset of columns at each size: by exhaustive, forward or backward search."""

from math import comb

import numpy as np

from formulacv.errors import FitError, LimitError, check_choice
from formulacv.solvers.arrays import Floats, Mask

METHODS = ("exhaustive", "forward", "backward")

# Exhaustive search takes any nvmax up to ANY_NVMAX_COLUMNS, where its bounds usually end it in seconds.
# Past that it takes only as many subsets as it could visit in minutes if no bound helped.
ANY_NVMAX_COLUMNS = 50
MAX_SUBSETS = 10**10
MAX_COLUMNS = 1000

_ALIASED = 1e-7**2  # lm's rule, on the squared length left of a column of length 1.
_TIE = 1e-13  # A subset must be better by this share of the RSS, so that rounding decides nothing.
_RIDGE = 1e-10  # Gives collinear columns an inverse, and moves no bound by more than rounding does.


def best_subsets(triangle: Floats, forced: int, nvmax: int, method: str = "exhaustive") -> Mask:
    """Search the R factor of [`forced` columns | candidates | response] for sizes 1 to `nvmax`.

    The result has a row for each size, which marks the best candidates to set beside the forced columns.
    The factor may have fewer rows than columns. No subset holds a column that lm would call aliased,
    so the sizes stop at the candidates' rank if that is below `nvmax`.

    >>> rng = np.random.default_rng(1)
    >>> x = rng.normal(size=(50, 4))
    >>> y = x[:, 1] + 2 * x[:, 3] + rng.normal(size=50)
    >>> best_subsets(np.linalg.qr(np.c_[np.ones(50), x, y], "r"), forced=1, nvmax=2).astype(int)
    array([[0, 0, 0, 1],
           [0, 1, 0, 1]])
    """
    check_choice("method", method, METHODS)
    vectors = _candidates(triangle, forced)
    if method == "exhaustive":
        _check_size(vectors, nvmax)
        vectors[:-1][_repeats(vectors[:-1])] = 0
    order = _backward(vectors)[:nvmax] if method == "backward" else _forward(vectors, nvmax)
    members = [order[:size] for size in range(1, len(order) + 1)]
    if method == "exhaustive" and len(order) > 1:
        members = _exhaustive(vectors, order)
    which = np.zeros((len(members), len(vectors) - 1), bool)
    for row, columns in zip(which, members):
        row[columns] = True
    return which


def _candidates(triangle: Floats, forced: int) -> Floats:
    """A row for each candidate, scaled to length 1, and one for the response; all net of the forced."""
    vectors = np.array(triangle.T, float, order="C")
    lengths = np.hypot.reduce(vectors[:-1], axis=1)
    vectors[:-1] /= np.where(lengths > 0, lengths, 1)[:, None]
    # The R factor has already projected out the forced columns that precede the first aliased one.
    done = int(np.cumprod(vectors.diagonal()[:forced] ** 2 >= _ALIASED).sum())
    vectors = vectors[done:, done:]
    _independent(vectors, forced - done)
    return np.ascontiguousarray(vectors[forced - done :])


def _repeats(vectors: Floats) -> Mask:
    """The rows that are multiples of earlier ones. Left in, rounding would decide which twin is chosen."""
    products = vectors @ vectors.T
    squares = products.diagonal()
    parallel = products**2 > (1 - _ALIASED) * np.outer(squares, squares)
    return np.asarray(np.tril(parallel, -1).any(axis=1))


def _project(vectors: Floats, pivot: int) -> None:
    """Make every row orthogonal to row `pivot`, in place."""
    along = vectors[pivot] / np.linalg.norm(vectors[pivot])
    vectors -= np.outer(vectors @ along, along)
    vectors[pivot] = 0


def _independent(vectors: Floats, count: int) -> list[int]:
    """Project out the first `count` rows in turn, in place. Return those that were not aliased."""
    kept = []
    for row in range(count):
        if vectors[row] @ vectors[row] >= _ALIASED:
            kept.append(row)
            _project(vectors, row)
    return kept


def _full_model(vectors: Floats) -> tuple[list[int], bool]:
    """The candidates that lm would keep, and whether there are more than it takes to fit exactly."""
    residuals = vectors.copy()
    kept = _independent(residuals, len(vectors) - 1)
    fits_exactly = residuals[-1] @ residuals[-1] <= _ALIASED * (vectors[-1] @ vectors[-1])
    return kept, len(kept) < len(vectors) - 1 and fits_exactly


def _changes(vectors: Floats) -> tuple[Floats, Floats]:
    """Each row's squared length, and the change in RSS from adding or dropping it."""
    square = np.einsum("ij,ij->i", vectors, vectors)
    return square, (vectors @ vectors[-1] / np.sqrt(np.where(square > 0, square, 1))) ** 2


def _nested_rss(vectors: Floats, order: list[int]) -> Floats:
    """The RSS of the first column in `order`, of the first two, and so on."""
    last = np.asarray(np.linalg.qr(vectors[[*order, -1]].T, "r"))[:, -1]
    return np.append(np.cumsum(last[::-1] ** 2)[::-1], 0)[1 : len(order) + 1]


def _inverse(vectors: Floats) -> tuple[Floats, float]:
    """The rows of R's inverse, above the response's coordinates; and the RSS of all the columns."""
    count = len(vectors) - 1
    ridge = np.diag([_RIDGE] * count + [0])
    triangle = np.asarray(np.linalg.qr(np.vstack([vectors.T, ridge]), "r"))
    return np.vstack([np.linalg.inv(triangle[:-1, :-1]), triangle[:-1, -1]]), triangle[-1, -1] ** 2


def _forward(vectors: Floats, nvmax: int) -> list[int]:
    """The columns in the order that forward search adds them. Of equals, the first wins."""
    vectors = vectors.copy()
    order = list[int]()
    while len(order) < nvmax:
        square, fall = _changes(vectors)
        usable = np.flatnonzero(square[:-1] >= _ALIASED)
        if not len(usable):
            break
        order.append(int(usable[np.argmax(fall[usable] >= fall[usable].max() - _TIE * square[-1])]))
        _project(vectors, order[-1])
    return order


def _backward(vectors: Floats) -> list[int]:
    """The columns from the last that backward search drops to the first. Aliased ones go before it starts."""
    kept, saturated = _full_model(vectors)
    if saturated:
        raise FitError(
            f"backward search starts from all {len(vectors) - 1} columns, but {len(kept)} of them already "
            "fit the rows exactly. Use method='forward'."
        )
    inverse = _inverse(vectors[[*kept, -1]])[0]
    free = list(range(len(kept)))
    dropped = []
    while free:
        dropped.append(free.pop(np.argmin(_changes(inverse)[1][free])))
        _project(inverse, dropped[-1])
    return [kept[place] for place in reversed(dropped)]


def _check_size(vectors: Floats, nvmax: int) -> None:
    """Refuse an exhaustive search that could run for hours."""
    count = len(vectors) - 1
    reach = 1  # The largest nvmax within the limit.
    while (
        count <= MAX_COLUMNS
        and reach < count
        and sum(comb(count, s + 1) for s in range(reach + 1)) <= MAX_SUBSETS
    ):
        reach += 1
    # With more columns than rows, large subsets all fit exactly and so give no bound.
    if nvmax <= reach or reach >= count or (count <= ANY_NVMAX_COLUMNS and not _full_model(vectors)[1]):
        return
    raise LimitError(
        f"exhaustive search of {count} columns takes nvmax up to {reach}; got {nvmax}. "
        f"The limit is {ANY_NVMAX_COLUMNS} columns if the rows outnumber them, or else {MAX_SUBSETS:,} "
        f"subsets of at most {MAX_COLUMNS:,} columns. Lower nvmax, or use method='forward'."
    )


def _exhaustive(vectors: Floats, order: list[int]) -> list[list[int]]:
    """The best columns at each size. Forward search's `order` gives the first subsets to beat."""
    from formulacv.solvers.least_squares.subsets_kernel import Side, Tree, search

    count = len(vectors) - 1
    nvmax = len(order)

    def new_side(top: Floats, slots: int) -> Side:
        length = -(-top.shape[1] // 16) * 16  # Padded, so that the vectorised loops have no remainder.
        levels = Side(np.zeros((slots, count + 1, length)), *np.zeros((2, slots, count + 1)))
        levels.vectors[0, :, : top.shape[1]] = top
        levels.square[0], levels.change[0] = _changes(top)
        return levels

    inverse, floor = _inverse(vectors)
    adding = new_side(vectors, nvmax)
    dropping = new_side(inverse, 2 * nvmax)
    square = dropping.square[0, :-1]
    unit = inverse[:-1] / np.sqrt(square)[:, None]
    ceiling = square * np.linalg.eigvalsh(unit @ unit.T)[-1]
    tree = Tree(
        free=np.arange(count),
        remaining=np.full(nvmax, count),
        chosen=np.full(nvmax, -1),
        source=np.full(nvmax, 0),
        floor=np.full(nvmax, floor),
        gram=np.zeros((count + 1, count + 1)),
        work=np.zeros((3, count)),
    )
    rss = np.append(adding.square[0, -1], _nested_rss(vectors, order))
    best = np.append(rss[0], rss[1:] - _TIE * rss[:-1])
    members = np.tile(order, (nvmax + 1, 1))
    level = 0
    steps = 10**8 // count**2
    while level >= 0:  # In slices, so that Ctrl-C can stop it.
        level = search(adding, dropping, tree, ceiling, _ALIASED, _TIE, best, members, level, steps)
    return [members[size, :size].tolist() for size in range(1, nvmax + 1)]
