"""Maximum likelihood for a regression with ARIMA errors."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from formulacv.solvers.arima import search
from formulacv.solvers.arima.kalman import step_down
from formulacv.solvers.arima.orders import Orders, difference_polynomial, differenced
from formulacv.solvers.arima.search import Criterion
from formulacv.solvers.arrays import Floats, Mask
from formulacv.solvers.least_squares.lstsq import solve
from formulacv.solvers.least_squares.triangles import small_triangle

_EXACT = -1
_TOLERANCE = 1e-7
_START_TOLERANCE = 1e-4
_MOST_STEPS = 500
_MOST_START_STEPS = 100
_MOST_REFLECTIONS = 4
# A reflection that moves no coefficient further than this was of a root on the unit circle.
_ON_THE_CIRCLE = 1e-3
# The steps of the Hessian's differences. Near a unit root, the likelihood hardly bends on the transformed
# scale, so a short step there would measure only rounding error.
_TRANSFORMED_STEP = 1e-3
_PLAIN_STEP = 1e-4
# What is left of a series is rounding error if it is below this share of the series' own size.
_NOTHING_LEFT = 1e-13


class Settings(NamedTuple):
    """R's options for the search. `fixed` and `start` have NaN where nothing is given."""

    method: str = "CSS-ML"
    fixed: Floats | None = None
    start: Floats | None = None
    transformed: bool = True
    # The least number of differenced periods that the conditional sum of squares is conditional on.
    skipped: int = 0


@dataclass(frozen=True, eq=False)
class Differenced:
    """A response and its regressors, ready for any ARMA orders at one set of differences.

    The columns are turned so that they are orthonormal after differencing. Units then change no search.
    """

    # Any differences that the filter has to take, and the columns as it reads them.
    differences: Floats
    columns: Floats
    # The triangle of the differenced columns as they were given, with the response last.
    triangle: Floats
    # The number of periods in the likelihood.
    nobs: int
    has_gaps: bool
    is_explained: bool

    @classmethod
    def of(cls, columns: Floats, lags: tuple[int, ...]) -> "Differenced":
        """`columns` has a row for each regressor and then the response, which is NaN in a missing period."""
        has_gaps = bool(np.isnan(columns[-1]).any())
        size = np.nanmax(np.abs(columns[-1])) if has_gaps else np.abs(columns[-1]).max()
        if has_gaps:
            # Across a gap only the filter can take differences.
            differences = difference_polynomial(lags)
            # A level that the differences remove would only cost the filter digits.
            columns = columns - columns[:, :1] if lags else columns
            white_noise = Criterion(columns, differences, Orders().edges, 1, np.empty(0), False, _EXACT)
            errors, variances = search.innovations(white_noise, np.empty(0))
            stationary = (errors / np.sqrt(variances))[:, np.isfinite(variances)]
        else:
            differences = np.ones(1)
            columns = stationary = differenced(columns, lags)
        nobs = stationary.shape[1]
        if nobs < len(columns):
            return cls(differences, columns, np.zeros((len(columns),) * 2), nobs, has_gaps, True)
        triangle = small_triangle(stationary.T)
        is_explained = not abs(triangle[-1, -1]) > _NOTHING_LEFT * size * np.sqrt(nobs)
        if triangle.diagonal().all():
            columns = np.linalg.inv(triangle.T) @ columns
        return cls(differences, columns, triangle, nobs, has_gaps, is_explained)

    @property
    def aliased(self) -> Mask:
        """Which regressors the earlier ones explain, once all are differenced."""
        return solve(self.triangle).aliased

    def fit(self, orders: Orders, settings: Settings) -> "Maximum":
        """The estimates. As in R, the exact likelihood is searched from the conditional one's maximum."""
        count = sum(orders.counts)
        fixed = np.full(count, np.nan) if settings.fixed is None else settings.fixed
        start = np.where(np.isnan(fixed), 0.0 if settings.start is None else settings.start, fixed)
        start[np.isnan(start)] = 0
        skipped = max(settings.skipped, orders.p + orders.P * orders.period)
        criterion = Criterion(
            self.columns, self.differences, orders.edges, orders.period, fixed, False, skipped
        )
        if settings.method == "CSS":
            return Maximum.at(self, criterion, *_searched(criterion, start, _TOLERANCE, _MOST_STEPS))
        starts = [start]
        if (
            settings.method == "CSS-ML"
            and not self.has_gaps
            and self.nobs - skipped > count + len(self.columns)
        ):
            starts.insert(0, _searched(criterion, start, _START_TOLERANCE, _MOST_START_STEPS)[0])
        is_free = all(np.isnan(part).all() for part in _parts(criterion, fixed)[::2])
        criterion = criterion._replace(transformed=settings.transformed and is_free, skipped=_EXACT)
        # R stops if the conditional estimates are not stationary. The other start may still serve.
        start = next((values for values in starts if _is_stationary(criterion, values)), start)
        start = _invertible(criterion, start)
        for _ in range(_MOST_REFLECTIONS):
            found, converged = _searched(criterion, start, _TOLERANCE, _MOST_STEPS)
            # The likelihood flattens as a root nears zero, so the search goes on from its mirror image.
            start = _invertible(criterion, found)
            if np.abs(start - found).max(initial=0) < _ON_THE_CIRCLE:
                break
        return Maximum.at(self, criterion, start, converged)


@dataclass(frozen=True, eq=False)
class Maximum:
    """The estimates at one set of orders. `log_lik` is NaN if there is no likelihood there."""

    series: Differenced
    criterion: Criterion
    arma: Floats
    # The combination of the turned columns that is the regression's error. Its last entry is 1.
    combination: Floats
    # The shocks' variance.
    variance: float
    log_lik: float
    converged: bool

    @classmethod
    def at(cls, series: Differenced, criterion: Criterion, arma: Floats, converged: bool) -> "Maximum":
        products, logs, count = search.sums(criterion, arma)
        combination = np.ones(len(products))
        failed = cls(series, criterion, arma, combination, np.nan, np.nan, False)
        if not (np.isfinite(products).all() and products.diagonal().all()):
            return failed
        if len(products) > 1:
            combination[:-1] = -np.linalg.solve(products[:-1, :-1], products[:-1, -1])
        variance = float(combination @ products @ combination) * series.triangle[-1, -1] ** 2 / count
        if not variance > 0:
            return failed
        log_lik = -(series.nobs * (np.log(2 * np.pi * variance) + 1) + logs) / 2
        return replace(failed, variance=variance, log_lik=float(log_lik), converged=converged)

    @property
    def slopes(self) -> Floats:
        """The regression coefficients."""
        triangle = self.series.triangle
        return -np.linalg.solve(triangle, self.combination)[:-1] * triangle[-1, -1]

    @property
    def least_root(self) -> float:
        """The least modulus of any root of the two lag polynomials."""
        both = search.polynomials(self.arma, self.criterion.edges, self.criterion.period)
        # With the coefficients in this order, NumPy gives the roots' reciprocals.
        largest = max(np.abs(np.roots(polynomial)).max(initial=0) for polynomial in both)
        return 1 / largest if largest else np.inf

    def covariance_root(self) -> Floats:
        """A root of the covariance of the free ARMA coefficients and the slopes; NaN if there is none."""
        criterion = self.criterion
        # Near a unit root, the likelihood is near a quadratic only on the scale of the search.
        point = _point_at(criterion, self.arma)
        steps = np.full(len(self.arma), _PLAIN_STEP)
        for part in _parts(criterion, steps)[::2] if criterion.transformed else ():
            part[:] = _TRANSFORMED_STEP
        information = self._information(point, steps[np.isnan(criterion.fixed)])
        if not np.isfinite(information).all() or np.linalg.eigvalsh(information).min(initial=1) <= 0:
            return np.full(information.shape, np.nan)
        root = np.linalg.inv(np.linalg.cholesky(information)).T
        free = len(point)
        at = partial(search.coefficients_at, criterion)
        slopes = [
            (at(point + move) - at(point - move)) / (2 * _PLAIN_STEP) for move in _PLAIN_STEP * np.eye(free)
        ]
        if free:
            root[:free] = np.transpose(slopes)[np.isnan(criterion.fixed)] @ root[:free]
        triangle = self.series.triangle
        root[free:] = -np.linalg.solve(triangle[:-1, :-1], root[free:]) * triangle[-1, -1]
        return root

    @np.errstate(all="ignore")
    def _information(self, point: Floats, steps: Floats) -> Floats:
        """Minus the Hessian of the log-likelihood, by the search's `point` and the `combination`."""
        criterion = self.criterion
        nobs = self.series.nobs
        combination = self.combination

        def at(move: Floats) -> tuple[float, Floats]:
            """Minus the log-likelihood, and its slope by each entry of the combination."""
            products, logs, _ = search.sums(
                criterion, search.coefficients_at(criterion, point + steps * move)
            )
            image = products @ combination
            rss = combination @ image
            return (nobs * np.log(rss) + logs) / 2, nobs / rss * image[:-1]

        free = len(point)
        moves = np.eye(free)
        products = search.sums(criterion, self.arma)[0]
        information = np.empty((free + len(products) - 1,) * 2)
        information[free:, free:] = nobs * products[:-1, :-1] / (combination @ products @ combination)
        centre = at(np.zeros(free))[0]
        for j, move in enumerate(moves):
            above, slopes_above = at(move)
            below, slopes_below = at(-move)
            information[j, j] = above - 2 * centre + below
            information[j, free:] = information[free:, j] = (slopes_above - slopes_below) / 2
        for i, j in combinations(range(free), 2):
            both = moves[i] + moves[j]
            bend = at(both)[0] - 2 * centre + at(-both)[0]
            information[i, j] = information[j, i] = (bend - information[i, i] - information[j, j]) / 2
        units = np.append(steps, np.ones(len(products) - 1))
        return information / units / units[:, None]


def _parts(criterion: Criterion, coefficients: Floats) -> list[Floats]:
    """Views of the AR, MA, seasonal AR and seasonal MA coefficients."""
    return [coefficients[start:stop] for start, stop in pairwise(criterion.edges.tolist())]


def _is_stationary(criterion: Criterion, coefficients: Floats) -> bool:
    return all(_has_roots_outside(-part) for part in _parts(criterion, coefficients)[::2])


def _has_roots_outside(tail: Floats) -> bool:
    """Whether the polynomial of 1 and then these coefficients has every root outside the unit circle."""
    return not len(tail) or bool(step_down(np.append(1.0, tail))[0, 0] < np.inf)


def _invertible(criterion: Criterion, coefficients: Floats) -> Floats:
    """The same process, with every moving-average root inside the unit circle put outside it."""
    coefficients = coefficients.copy()
    for part, fixed in zip(_parts(criterion, coefficients)[1::2], _parts(criterion, criterion.fixed)[1::2]):
        if not _has_roots_outside(part) and np.isnan(fixed).all():
            reciprocals = np.roots(np.append(1.0, part))
            part[:] = np.poly(reciprocals / np.maximum(np.abs(reciprocals), 1) ** 2)[1:].real
    return coefficients


@np.errstate(all="ignore")
def _point_at(criterion: Criterion, coefficients: Floats) -> Floats:
    """The point of the search that stands for some coefficients."""
    point = coefficients.copy()
    for part in _parts(criterion, point)[::2] if criterion.transformed else ():
        if len(part):
            part[:] = np.arctanh(step_down(np.append(1.0, -part)).diagonal()[1:])
    return point[np.isnan(criterion.fixed)]


def _searched(criterion: Criterion, start: Floats, tolerance: float, most: int) -> tuple[Floats, bool]:
    """The coefficients that the search reaches from these, and whether it converged."""
    point, _, converged = search.minimise(criterion, _point_at(criterion, start), tolerance, most)
    return search.coefficients_at(criterion, point), converged
