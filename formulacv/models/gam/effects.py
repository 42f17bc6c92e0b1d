"""Each term's part of the linear predictor: on rows, for `predict`, and along a grid, for `plot`."""

from collections.abc import Iterator

import numpy as np

from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.gam.estimate import GamEstimate
from formulacv.models.gam.margins import points
from formulacv.report.plots.smooths import Curve, Effects, Panel, Surface
from formulacv.solvers.distributions import critical_value

_CURVE_POINTS = 200
_SURFACE_POINTS = 40


def term_labels(estimate: GamEstimate) -> list[str]:
    return [*estimate.terms.labels, *estimate.spans]


def term_values(estimate: GamEstimate, frame: Frame, rows: Rows) -> Floats:
    """By row and term, the value and then its standard error. As in mgcv, a plain term is not centred."""
    plain = estimate.design.matrix(frame, rows)
    blocks = (block for smooth in estimate.smooths for block in smooth.blocks(frame, rows))
    columns = np.hstack([plain, *blocks])
    terms = np.array(estimate.coefficient_terms)
    found = np.zeros((len(columns), len(term_labels(estimate)), 2))
    for at, label in enumerate(term_labels(estimate)):
        own = (terms == label) & ~estimate.undefined
        found[:, at, 0] = columns[:, own] @ estimate.estimates[own]
        found[:, at, 1] = estimate.error_of(columns[:, own] @ estimate.bread_root[own])
    return found


def panels(estimate: GamEstimate, level: float) -> Iterator[Panel]:
    """What to draw for each smooth of one or two variables, and for each random effect."""
    reach = critical_value(level, estimate.test_df)
    sample = estimate.sample
    rows = sample.rows_at(estimate.weighted_rows)
    for smooth in estimate.smooths:
        variables = smooth.request.variables
        if len(variables) > 2 and not smooth.is_random:
            continue
        for label, block in zip(smooth.labels, smooth.blocks(sample.frame, rows)):
            span = estimate.spans[label]
            coefficients = estimate.of_columns[span]
            if smooth.is_random:
                yield Effects(label, coefficients)
                continue
            # With a factor `by`, only the level's own rows say anything about its smooth.
            seen = points(variables, sample.frame, rows)[block.any(axis=1)]
            names = [variable.text for variable in variables]
            if len(variables) == 2:
                axes = np.linspace(seen.min(axis=0), seen.max(axis=0), _SURFACE_POINTS).T
                grid = np.column_stack([axis.ravel() for axis in np.meshgrid(*axes)])
                values = (smooth.curves_at(grid) @ coefficients).reshape(_SURFACE_POINTS, -1)
                yield Surface(label, names, axes, values, seen)
                continue
            grid = np.linspace(seen.min(), seen.max(), _CURVE_POINTS)
            curves = smooth.curves_at(grid[:, None])
            band = reach * estimate.error_of(curves @ estimate.whitener[span])
            yield Curve(label, names[0], grid, curves @ coefficients, band, seen[:, 0])
