"""A well-conditioned basis for the polynomials in one variable.

Column k is column k - 1 times (x - knot), rescaled, and each knot is the data value at which the column
before is largest (Newton's basis at Leja points). Every factor is one subtraction, so the columns are
accurate for years, dollars and outliers alike, and they are exactly zero once the distinct values run out.
"""

from dataclasses import dataclass

import numpy as np

from formulacv.formula.values import Floats

_EPSILON = float(np.finfo(float).eps)
# Values this close, relative to their size, differ only by rounding.
_SAME = 1000 * _EPSILON


@dataclass(frozen=True)
class Newton:
    """Newton's basis: the column of degree k is the product of the first k of (x - knot) / scale."""

    knots: tuple[float, ...]
    scales: tuple[float, ...]
    # For each degree that the distinct values support, the rounding error of its column, relative to it.
    noise: tuple[float, ...]

    def columns(self, x: Floats, degree: int) -> list[Floats]:
        """The columns of degree 1 to `degree`."""
        found: list[Floats] = []
        for at in range(degree):
            column = x - self.knots[at]
            column *= 1 / self.scales[at] if at < len(self.noise) else 0.0
            if found:
                column *= found[-1]
            found.append(column)
        return found

    def powers(self, degree: int) -> Floats:
        """One column's coefficients on 1, x, ..., x^degree."""
        coefficients = np.ones(1)
        for knot, scale in zip(self.knots[:degree], self.scales):
            coefficients = np.convolve(coefficients, [-knot / scale, 1 / scale])
        return coefficients


def newton(x: Floats, degree: int) -> Newton:
    """The basis up to `degree` for the finite values `x`. A lower degree's is a prefix of it."""
    knots = [float(min(x.min(), x.max(), key=abs))]
    scales: list[float] = []
    noise: list[float] = []
    size = np.ones(len(x))
    step = np.empty(len(x))
    while len(scales) < degree:
        size *= np.abs(np.subtract(x, knots[-1], out=step), out=step)
        at = int(size.argmax())
        knot = float(x[at])
        largest = float(size[at])
        gap = min(abs(knot - earlier) for earlier in knots)
        if gap <= _SAME * abs(knot) or not 0 < largest < np.inf:
            break
        size /= largest
        knots.append(knot)
        scales.append(largest)
        noise.append(_EPSILON * abs(knot) / gap)
    spare = degree - len(scales)
    return Newton((*knots, *knots[-1:] * spare), (*scales, *[1.0] * spare), tuple(noise))
