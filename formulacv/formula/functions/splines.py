"""`bs` and `ns`: B-splines and natural cubic splines, extrapolating as R's do."""

from dataclasses import dataclass

import numpy as np

from formulacv.errors import DataError, FormulaError, warn
from formulacv.formula.functions.registry import Frozen, Seen, define, finite, scalar, whole
from formulacv.formula.functions.summaries import quantiles
from formulacv.formula.values import Floats, Matrix, Value, numbers

MAX_DF = 1000


@define("bs")
def bs(
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    degree: Value | int = 3,
    intercept: Value | bool = False,
    Boundary_knots: Value | None = None,
    *,
    seen: Seen,
) -> Frozen:
    degree = whole("degree", degree, 1, 20)
    dropped = int(not scalar("intercept", intercept))
    sequence, plain = _knots(x, df, knots, Boundary_knots, degree, degree + 1 - dropped, seen)
    return Frozen(_Spline(sequence, plain[:, dropped:], degree, False), x)


@define("ns")
def ns(
    x: Value,
    df: Value | None = None,
    knots: Value | None = None,
    intercept: Value | bool = False,
    Boundary_knots: Value | None = None,
    *,
    seen: Seen,
) -> Frozen:
    dropped = int(not scalar("intercept", intercept))
    sequence, plain = _knots(x, df, knots, Boundary_knots, 3, 2 - dropped, seen)
    plain = plain[:, dropped:]
    # Keep the combinations of B-splines that have no curvature at either boundary.
    curvature = _Spline(sequence, plain, 3, False).curve(sequence[[3, -4]], 2)
    return Frozen(_Spline(sequence, plain @ np.linalg.qr(curvature.T, "complete")[0][:, 2:], 3, True), x)


def _knots(
    x: Value,
    df: Value | None,
    knots: Value | None,
    boundary: Value | None,
    degree: int,
    least_df: int,
    seen: Seen,
) -> tuple[Floats, Floats]:
    """The knot sequence, and the columns in terms of its B-splines. `least_df` is the df without knots."""
    if boundary is None:
        known = finite(seen(x))
        low = known.min()
        high = known.max()
    elif len(boundary) == 2:
        low, high = np.sort(numbers(boundary))
    else:
        raise FormulaError("Boundary.knots must be two numbers.")
    if not -np.inf < low < high < np.inf:
        raise DataError("a spline needs two distinct, finite boundary knots; is the variable constant?")
    count = 0 if df is None or knots is not None else whole("df", df, 1, MAX_DF) - least_df
    if count < 0 and not seen.relearning:
        warn(f"df is too small for this spline, so {least_df} is used, as in R.")
    inner = np.array([]) if knots is None else numbers(knots)
    if count > 0:
        known = finite(seen(x))
        known = finite(np.where((known >= low) & (known <= high), known, np.nan))
        inner = _inside(quantiles(known, np.linspace(0, 1, count + 2)[1:-1]), low, high)
    if not np.isfinite(inner).all() or len(inner) > MAX_DF:
        raise FormulaError(f"knots must be at most {MAX_DF:,} finite numbers.")
    sequence = np.sort(
        np.concatenate([np.repeat([low, high], degree + 1), inner[(inner > low) & (inner < high)]])
    )
    # A knot on or beyond the boundary adds a column that is zero within it.
    return sequence, np.eye(len(sequence) - degree - 1, len(inner) + degree + 1, k=(inner <= low).sum())


def _inside(knots: Floats, low: float, high: float) -> Floats:
    """Ties can put a quantile on the boundary; R moves it an eighth of the way to the next knot."""
    if (knots == low).all() or (knots == high).all():
        raise DataError(
            "so many values are tied that every interior knot falls on the boundary; pass knots= or raise df."
        )
    knots = np.where(knots == low, low + (knots[knots > low].min() - low) / 8, knots)
    return np.where(knots == high, high - (high - knots[knots < high].max()) / 8, knots)


@dataclass(frozen=True, eq=False)
class _Spline:
    """What `bs` or `ns` learned. Each column of `coefficients` combines the B-splines on `knots`."""

    knots: Floats
    coefficients: Floats
    degree: int
    natural: bool

    def __call__(self, x: Value) -> Matrix:
        suffixes = tuple(str(at + 1) for at in range(self.coefficients.shape[1]))
        return Matrix(suffixes, (numbers(x),), self.columns)

    def curve(self, x: Floats, derivative: int = 0) -> Floats:
        from scipy.interpolate import BSpline

        coefficients = np.ascontiguousarray(self.coefficients)
        return BSpline.construct_fast(self.knots, coefficients, self.degree)(x, derivative)

    def columns(self, x: Floats) -> Floats:
        if not self.natural:
            return self.curve(x)
        edge = np.clip(x, self.knots[3], self.knots[-4])
        values = self.curve(edge)
        outside = np.flatnonzero(edge != x)
        if len(outside):
            values[outside] += (x - edge)[outside, None] * self.curve(edge[outside], 1)
        return values
