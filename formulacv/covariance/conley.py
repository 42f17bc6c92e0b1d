"""Conley's covariance, for errors that are correlated between places that lie within some distance."""

import re
from numbers import Real

import numpy as np
import pandas as pd

from formulacv.contract.covariance import Covariance, inverse_root
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import negative_part
from formulacv.errors import ArgumentError, DataError, FitError, check_choice, warn
from formulacv.formula.values import Floats
from formulacv.parallel import serial_blas
from formulacv.solvers.neighbours import products_within

# The kilometres in a radian, as fixest has them for each kind of distance.
_RADII = {"triangular": 111 * 180 / 3.14159, "spherical": 6376.0}
_KILOMETRES = {"km": 1.0, "mi": 1.60934}
# The names that a coordinate's column is looked for under, and its greatest size.
_LATITUDE = ("latitude", ("lat", "latitude"), 90)
_LONGITUDE = ("longitude", ("lon", "lng", "long", "longitude"), 360)


@serial_blas()
def conley(
    fit: Parametric,
    latitude: str | None = None,
    longitude: str | None = None,
    *,
    cutoff: float | str | None = None,
    pixel: float = 0,
    distance: str = "triangular",
) -> Covariance:
    """The sum of the products of the scores of all pairs of rows within the `cutoff`, with no factor.

    The "triangular" distance treats the earth as flat at the mean latitude of the two places.
    """
    length, unit = _cutoff(cutoff)
    angle = length * _KILOMETRES[unit] / _RADII[check_choice("distance", distance, _RADII)]
    if pixel:
        raise ArgumentError("pixel= trades accuracy for speed, which is not needed here; leave it out.")
    if fit.df_residual == 0:
        raise FitError("the fit is saturated, so it has no residuals to estimate a covariance from.")
    degrees, scores = _by_place(fit, latitude, longitude)
    own = scores @ scores.T
    meat = products_within(degrees, scores, angle, distance == "triangular")
    if meat.size and np.abs(meat).max() <= 1e-10 * np.abs(own).max():
        raise DataError(
            f"every place lies within {length:g} {unit} of every other, so the covariance is zero. Use a "
            "shorter cutoff."
        )
    label = f"Conley ({length:g}{unit})"
    return Covariance(_positive(meat, fit), label, fit.df_residual, short=label)


def _by_place(fit: Parametric, latitude: str | None, longitude: str | None) -> tuple[Floats, Floats]:
    """The coordinates and the total scores, with a column for each place. A panel has many rows at each."""
    north = _coordinate(fit, latitude, *_LATITUDE)
    east = _coordinate(fit, longitude, *_LONGITUDE)
    scores = np.ascontiguousarray(fit.scores()[fit.weighted_rows].T)
    order = np.lexsort((east, north))
    is_first = np.append(True, (np.diff(north[order]) != 0) | (np.diff(east[order]) != 0))
    if is_first.all():
        return np.stack([north, east]), scores
    starts = np.flatnonzero(is_first)
    totals = np.add.reduceat(scores[:, order], starts, axis=1)
    return np.stack([north[order[starts]], east[order[starts]]]), np.ascontiguousarray(totals)


def _cutoff(cutoff: object) -> tuple[float, str]:
    """Its length and its unit."""
    if isinstance(cutoff, Real) and 0 < float(cutoff) < np.inf:
        return float(cutoff), "km"
    written = re.fullmatch(r"(\d+\.?\d*) *(km|mi)?", cutoff) if isinstance(cutoff, str) else None
    if not written or not float(written[1]):
        raise ArgumentError(
            "Conley's covariance needs a cutoff above 0, in kilometres or miles, as in 'conley(100)' "
            f"or 'conley(\"60mi\")'; got {cutoff!r}."
        )
    return float(written[1]), written[2] or "km"


def _coordinate(fit: Parametric, given: str | None, what: str, usual: tuple[str, ...], most: int) -> Floats:
    """The degrees of each row that has weight."""
    if given is None:
        found = [name for name in fit.sample.table.columns if str(name).lower() in usual]
        if len(found) != 1:
            raise ArgumentError(f"name the {what}'s column, as in vcov='conley(100) ~ lat + lon'.")
        given = found[0]
    column = fit.sample.capturing("vcov", given).vector("vcov", given).iloc[fit.weighted_rows]
    if not pd.api.types.is_numeric_dtype(column):
        raise DataError(f"the {what}, {given}, must be a number of degrees.")
    degrees = column.to_numpy(float, na_value=np.nan)
    if np.isnan(degrees).any():
        raise DataError(f"the {what}, {given}, is missing in some of the rows used; drop them.")
    if np.abs(degrees).max() > most:
        raise DataError(
            f"the {what}, {given}, must lie between -{most} and {most} degrees; it has "
            f"{degrees[np.abs(degrees).argmax()]:g}. The latitude comes before the longitude."
        )
    return degrees


def _positive(meat: Floats, fit: Parametric) -> Floats:
    """The meat at which the coefficients' covariance has zeros for its negative eigenvalues."""
    if not meat.size or (sizes := np.linalg.eigvalsh(meat))[0] >= -1e-12 * sizes[-1]:
        return meat
    warn("Conley's covariance had negative eigenvalues, which are set to zero, as in fixest.")
    root = fit.bread_root[~fit.undefined]
    back = inverse_root(root)
    return meat - back @ negative_part(root @ meat @ root.T) @ back.T
