"""A smooth term's columns and penalties."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from formulacv.errors import LimitError
from formulacv.formula.frame import Frame
from formulacv.formula.values import Factor, Floats, Rows
from formulacv.memory import check_fits
from formulacv.models.gam.margins import (
    Knots,
    Margin,
    SplineMargin,
    level_codes,
    levels_of,
    margins_of,
    points,
)
from formulacv.models.gam.options import Request
from formulacv.sample.sample import Sample

# The time to choose the smoothness grows as the cube of the columns.
MAX_COLUMNS = 2000


@dataclass(frozen=True, eq=False)
class Smooth:
    """The products of some margins' columns. With a factor `by`, they come again for each of its `levels`.

    Every penalty is diagonal. A smooth that sums to zero has lost its constant, and has centred the other
    columns, which changes no penalty.
    """

    request: Request
    margins: tuple[Margin, ...]
    levels: tuple[str, ...] = ()
    # With an ordered factor `by`, its first level, which has no smooth of its own.
    baseline: tuple[str, ...] = ()
    # Each column's mean, if the smooth sums to zero.
    means: Floats | None = None

    @classmethod
    def learned(cls, request: Request, frame: Frame, rows: Rows, knots: Knots) -> tuple["Smooth", Floats]:
        """The smooth with its knots and means from some rows, and its `curves` on those."""
        smooth = cls(request, tuple(margins_of(request, frame, rows, knots)))
        by = request.by
        levels = levels_of(by, frame, rows) if by else ()
        value = frame.variable(by) if by else None
        skipped = int(isinstance(value, Factor) and value.ordered)
        smooth = replace(smooth, levels=levels[skipped:], baseline=levels[:skipped])
        count = math.prod(len(margin.penalty) for margin in smooth.margins) * max(len(smooth.levels), 1)
        if count > MAX_COLUMNS:
            remedy = "For so many levels, use lmer." if smooth.is_random else "Lower k."
            raise LimitError(
                f"{request.node.text} has {count:,} columns, and the limit is {MAX_COLUMNS:,}. {remedy}"
            )
        check_fits(4 * len(Sample(frame, rows)) * count, f"the basis of {request.node.text}", "Lower k.")
        curves = smooth.curves(frame, rows)
        # A smooth that multiplies a number is not confounded with the intercept.
        multiplies = by and not levels and np.ptp(points((by,), frame, rows)) > 0
        if smooth.is_random or request.function == "ti" or multiplies:
            return smooth, curves
        means = curves[:, 1:].mean(axis=0)
        return replace(smooth, means=means), curves[:, 1:] - means

    @property
    def is_random(self) -> bool:
        return self.request.bases == ("re",)

    @property
    def labels(self) -> list[str]:
        """mgcv's name for the smooth of each level."""
        request = self.request
        if request.by is None:
            return [request.label]
        return [f"{request.label}:{request.by.text}{level}" for level in self._copies]

    @cached_property
    def shapes(self) -> Floats:
        """For one level, the diagonal of each penalty. A margin's is repeated along the other margins."""
        penalties = [margin.penalty for margin in self.margins]
        shapes = np.array([grid.ravel() for grid in np.meshgrid(*penalties, indexing="ij")])
        shapes = shapes if self.means is None else shapes[:, 1:]
        return shapes[: 0 if self.request.is_fixed else 1 if self.is_random else None]

    def curves(self, frame: Frame, rows: Rows) -> Floats:
        """The columns before any `by` multiplies them."""
        return self._products([margin.at(frame, rows) for margin in self.margins])

    def curves_at(self, x: Floats) -> Floats:
        """The `curves` of a spline at some points, which have a column for each variable."""
        splines = [margin.functions for margin in self.margins if isinstance(margin, SplineMargin)]
        return self._products([spline.at(part) for spline, part in zip(splines, np.hsplit(x, len(splines)))])

    def blocks(self, frame: Frame, rows: Rows, curves: Floats | None = None) -> list[Floats]:
        """The columns for each of the `labels`, from the `curves` on these rows if those are at hand."""
        curves = self.curves(frame, rows) if curves is None else curves
        by = self.request.by
        if by is None:
            return [curves]
        if not self._is_by_factor:
            return [curves * points((by,), frame, rows)]
        codes = level_codes(by, self.levels, frame, rows)
        return [curves * (codes == code)[:, None] for code in range(len(self.levels))]

    def lacks_level(self, frame: Frame, rows: Rows) -> np.ndarray | bool:
        """Which rows have a level of `by` that the smooth was not learned for."""
        by = self.request.by
        if by is None or not self._is_by_factor:
            return False
        return level_codes(by, self.baseline + self.levels, frame, rows) < 0

    def _products(self, margins: list[Floats]) -> Floats:
        products = reduce(_row_products, margins)
        return products if self.means is None else products[:, 1:] - self.means

    @property
    def _is_by_factor(self) -> bool:
        return bool(self.levels or self.baseline)

    @property
    def _copies(self) -> tuple[str, ...]:
        return self.levels if self._is_by_factor else ("",)


def _row_products(first: Floats, second: Floats) -> Floats:
    """Each column of `first` times each of `second`, which vary fastest."""
    return (first[:, :, None] * second[:, None, :]).reshape(len(first), first.shape[1] * second.shape[1])
