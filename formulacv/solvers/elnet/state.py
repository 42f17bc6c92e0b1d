"""What the elastic-net kernel reads and writes. Kept apart from it so that importing needs no Numba."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from formulacv.solvers.arrays import Floats, Integers, Mask, Unsigned

GAUSSIAN, BINOMIAL, POISSON, MULTINOMIAL = range(4)
GRAM, DENSE, SPARSE = range(3)

# The first lambda of an automatic sequence. Being finite, it leaves a ridge's coefficients just off zero.
INFINITE_LAMBDA = 9.9e35


class Columns(NamedTuple):
    """The standardised columns, (x - centre) * inverse_scale, which are never written out.

    DENSE: `dense` has a row for each column. SPARSE: `starts`, `rows` and `values` are compressed columns;
    unsigned indices let Numba skip its check for negative ones.
    GRAM: `dense` holds the cross-products of the standardised columns, and there are no rows at all.

    Wide dense data has a `sketch`: each column less `sketch_centre`, over `sketch_length`, in single
    precision. It is quick to read, and rules out most columns; those in doubt are then measured exactly.
    """

    storage: int
    centre: Floats
    inverse_scale: Floats
    dense: Floats
    starts: NDArray[np.uint64]
    rows: Unsigned
    values: Floats
    sketch: NDArray[np.float32]
    sketch_centre: Floats
    sketch_length: Floats


class Outcome(NamedTuple):
    """The response, with weights that sum to 1. Deviances are halved, and are means under those weights."""

    family: int
    values: Floats
    weights: Floats
    saturated_log_lik: float
    null_deviance: float


class Plan(NamedTuple):
    """The penalty and the rules of the iteration, on the standardised scale."""

    alpha: float
    factor: Floats
    lower: Floats
    upper: Floats
    usable: Mask
    moves_intercept: bool
    screens: bool
    automatic: bool
    step: float
    stop_when_flat: bool
    threshold: float
    most_nonzero: int
    most_sweeps: int


# The scalars of a `State`, in a record so that the kernel can change them.
TALLY = np.dtype(
    [
        ("intercept", float),
        ("intercept_before", float),
        ("total_q", float),
        ("explained", float),
        ("n_candidates", np.int64),
        ("n_active", np.int64),
        ("sweeps", np.int64),
        ("solved", np.int64),
        ("on_active", bool),
        ("unsettled", bool),
    ],
    align=True,
)


class State(NamedTuple):
    """Where the iteration stands.

    With working weights `q`, the weighted residual is `target - q * eta`. On cross-products, `target` is
    instead each column's product with the residual. `active` lists the columns in the order they first moved.
    """

    q: Floats
    target: Floats
    eta: Floats
    mean: Floats
    residual: Floats
    rough_residual: NDArray[np.float32]
    b: Floats
    b_before: Floats
    curvature: Floats
    gradient: Floats
    # Of each dense standardised column, once its gradient has been measured.
    length: Floats
    is_candidate: Mask
    is_active: Mask
    candidates: Integers
    active: Integers
    tally: NDArray[np.record]


class ByClass(NamedTuple):
    """What a multinomial fit keeps for each class, a row for each. `total` adds up the classes' `odds`."""

    y: Floats
    eta: Floats
    odds: Floats
    total: Floats
    b: Floats
    intercept: Floats
    gradient: Floats

    @classmethod
    def start(cls, y: Floats, intercept: Floats, p: int) -> "ByClass":
        """The state with these intercepts, and `p` coefficients of 0 for each class."""
        eta = np.repeat(intercept[:, None], len(y), axis=1)
        odds = np.exp(eta)
        b = np.zeros((len(eta), p))
        return cls(y.T.copy(), eta, odds, odds.sum(axis=0), b, intercept.copy(), np.zeros(p))


_EMPTY = np.empty(0)
LEAST_SQUARES = Outcome(GAUSSIAN, _EMPTY, _EMPTY, 0.0, 1.0)


def columns(storage: int, centre: Floats, inverse_scale: Floats, **parts: Any) -> Columns:
    """Make `Columns` from the `parts` that this storage uses.

    The others get empty arrays of the same types, so that one compiled kernel serves every storage.
    """
    starts = np.empty(0, np.uint64)
    rows = np.empty(0, np.uint32)
    sketch = np.empty((0, 0), np.float32)
    dense = read_only(parts.pop("dense", np.empty((0, 0))))
    unused = Columns(storage, centre, inverse_scale, dense, starts, rows, _EMPTY, sketch, _EMPTY, _EMPTY)
    return unused._replace(**parts)


def read_only(matrix: Floats) -> Floats:
    """A read-only view. pandas lends such arrays, and Numba would compile again for any that differ."""
    view = np.ascontiguousarray(matrix).view()
    view.flags.writeable = False
    return view


def start(
    x: Columns, target: Floats, q: Floats = _EMPTY, eta: Floats | float = 0.0, intercept: float = 0.0
) -> State:
    """The state with every coefficient at 0. It shares no memory with its arguments."""
    n = len(q)
    p = len(x.centre)
    own_q, own_target, own_eta, mean, residual = _on_cache_lines([n, len(target), n, n, n])
    own_q[:] = q
    own_target[:] = target
    own_eta[:] = eta
    residual[:] = 0
    b, b_before, curvature, gradient = np.zeros((4, p))
    is_candidate, is_active = np.zeros((2, p), bool)
    candidates, active = np.zeros((2, p), np.int64)
    return State(
        q=own_q,
        target=own_target,
        eta=own_eta,
        mean=mean,
        residual=residual,
        rough_residual=np.empty(x.sketch.shape[1], np.float32),
        b=b,
        b_before=b_before,
        curvature=curvature,
        gradient=gradient,
        length=np.full(p, np.inf),
        is_candidate=is_candidate,
        is_active=is_active,
        candidates=candidates,
        active=active,
        # As an np.record, its fields are attributes in plain Python too, which NUMBA_DISABLE_JIT needs.
        tally=np.array([(intercept, intercept, 1.0, 0.0, 0, 0, 0, 0, False, False)], (np.record, TALLY)),
    )


def _on_cache_lines(lengths: list[int]) -> list[Floats]:
    """Empty vectors that each start a cache line, so that no vector load or store straddles two."""
    stride = max(lengths) // 8 * 8 + 8
    memory = np.empty(stride * len(lengths) + 8)
    skip = -memory.ctypes.data % 64 // 8
    return [memory[skip + stride * number :][:length] for number, length in enumerate(lengths)]
