"""The lasso of Belloni, Chen, Chernozhukov and Hansen (2012), whose penalty comes from theory.

Each column's penalty is just above the noise in its score, which is estimated from the residuals in rounds.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from formulacv.errors import FitError
from formulacv.solvers.arrays import Floats, Mask
from formulacv.solvers.elnet.path import Path, Rows, Settings, path_from_moments
from formulacv.solvers.least_squares.lstsq import Solution, solve
from formulacv.solvers.least_squares.triangles import triangle
from formulacv.solvers.moments import Moments

# hdm's most rounds, and how many columns, those most correlated with the response, give its first residuals.
_ROUNDS = 15
_FIRST_COLUMNS = 5
# Up to this many columns, the cross-products are worth having even if there are fewer rows.
_MOST_GRAM_COLUMNS = 500


@dataclass(frozen=True)
class Penalty:
    """hdm's options. With `post`, the selected columns are refitted by least squares."""

    post: bool = True
    c: float | None = None
    gamma: float | None = None

    def level(self, n: int, p: int) -> float:
        """The overall penalty, lambda0, for `n` rows and `p` columns."""
        from scipy.special import ndtri

        c = self.c or (1.1 if self.post else 0.5)
        gamma = self.gamma or 0.1 / np.log(n)
        return float(-2 * c * np.sqrt(n) * ndtri(gamma / (2 * max(p, 1))))


@dataclass(frozen=True, eq=False)
class Selection:
    """One fit, in the data's units. The residuals are those of `Centred.standardised`'s response."""

    slopes: Floats
    selected: Mask
    residuals: Floats
    lambda0: float
    loadings: Floats


class Centred:
    """Columns that are centred, weighted and scaled once, for any number of responses.

    Rows of no weight are left out, and the other weights are scaled to a mean of 1.
    """

    def __init__(
        self,
        x: Floats,
        weights: Floats,
        *,
        intercept: bool = True,
        clusters: NDArray[np.integer] | None = None,
    ) -> None:
        """`clusters` has the number of the cluster of each row that has weight."""
        self.used = slice(None) if weights.all() else np.flatnonzero(weights)
        self.weights = weights[self.used] / weights[self.used].mean()
        self.n = len(self.weights)
        self.intercept = intercept
        self.clusters = clusters
        if self.n < 3:
            raise FitError(f"the plug-in lasso needs at least 3 rows with weight; there are {self.n}.")
        self.x, self.mean, self.scale = self.standardised(x)

    def standardised(self, values: Floats) -> tuple[Floats, Any, Any]:
        """A vector or columns with a mean square of 1, or 0 if constant; their means; and their scales."""
        values = np.array(values[self.used], float, order="F")
        # Measured from its first row, a constant column is exactly 0.
        origin = values[0] * self.intercept
        values -= origin
        excess = self.weights @ values / self.n * self.intercept
        values -= excess
        if np.ptp(self.weights):
            values.T[:] *= np.sqrt(self.weights)
        scale = np.sqrt(np.einsum("i...,i...->...", values, values) / self.n)
        # A column that varies only by rounding, as 0.3 and 0.1 + 0.2 do, is constant.
        varies = scale > 1e-15 * np.abs(origin)
        scale = np.where(varies, scale, 1)
        values *= varies / scale
        return values, origin + excess, scale

    def least_squares(self, y: Floats, columns: NDArray[np.intp] | Mask) -> tuple[Floats, Floats, Solution]:
        """The slopes and residuals on some of the scaled columns. A collinear one gets a slope of 0."""
        x = self.x[:, columns]
        solution = solve(triangle(np.vstack([x.T, y]).T))
        slopes = solution.spread(solution.whitened)
        return slopes, y - x @ slopes, solution

    def lasso(self, response: Floats, penalty: Penalty, without: int | None = None) -> Selection:
        """Alternate between the lasso and its penalty loadings, as hdm does, leaving out column `without`."""
        y, _, y_scale = self.standardised(response)
        p = self.x.shape[1]
        offered = np.arange(p) != without
        level = penalty.level(self.n, int(offered.sum()))
        products = y @ self.x
        offered &= self._varies
        closest = np.argsort(-np.abs(products), kind="stable")
        residuals = self.least_squares(y, closest[offered[closest]][:_FIRST_COLUMNS])[1]
        slopes = np.zeros(p)
        loadings = np.zeros(p)
        sigma = np.std(y, ddof=1)
        # hdm's tolerance is in the response's units, so in tiny units it would stop at once.
        tolerance = min(1e-5 / y_scale, 1e-3)
        for round_number in range(_ROUNDS * bool(offered.any() and y.any())):
            loadings = self._loadings(residuals)
            share = 0.5 if penalty.post and not round_number else 1
            slopes = self._solve(y, products, np.where(offered, share * level * loadings, np.inf))
            selected = slopes != 0
            if penalty.post:
                slopes[selected], residuals, _ = self.least_squares(y, selected)
            else:
                residuals = y - self.x[:, selected] @ slopes[selected]
            previous_sigma = sigma
            sigma = np.std(residuals, ddof=1)
            if not selected.any() or abs(sigma - previous_sigma) < tolerance:
                break
        loadings = loadings * offered * y_scale * self.scale
        return Selection(slopes * y_scale / self.scale, slopes != 0, residuals, level, loadings)

    def _loadings(self, residuals: Floats) -> Floats:
        """The root mean square of each column's score, which with clusters is summed within each."""
        if self.clusters is None:
            squares = residuals**2 @ self._squares
        else:
            from scipy.sparse import csr_array

            sums = csr_array((residuals, (self.clusters, np.arange(self.n)))) @ self._by_row
            squares = np.einsum("ij,ij->j", sums, sums)
        # After an exact fit, no penalty at all would let every column in.
        return np.sqrt(np.maximum(squares / self.n, 1e-14))

    def _solve(self, y: Floats, products: Floats, penalties: Floats) -> Floats:
        """The slopes that minimise the RSS plus the sum of each penalty times its slope's size."""
        p = len(penalties)
        typical = penalties[np.isfinite(penalties)].mean()
        limits = np.full(p, np.inf)
        lambdas = np.array([typical / (2 * self.n)])
        settings = Settings("gaussian", 1, penalties / typical, -limits, limits, lambdas, standardize=False)
        # Nearly collinear columns may never settle to the last digits.
        for thresh in (1e-20, 1e-14, 1e-9):
            path = self._path(y, products, replace(settings, thresh=thresh))
            if path.converged:
                slopes = np.zeros(p)
                slopes[path.columns] = path.slopes[0]
                # Of two equal columns, the second can be let in by rounding alone.
                return np.where(np.abs(slopes) > 1e-10, slopes, 0)
        raise FitError("the lasso did not converge; leave out columns that are nearly copies of others.")

    def _path(self, y: Floats, products: Floats, settings: Settings) -> Path:
        n, p = self.x.shape
        if p > max(n, _MOST_GRAM_COLUMNS):
            return self._rows.path(y, np.ones(n), None, replace(settings, intercept=False), n)
        self._scatter[p] = self._scatter[:, p] = np.append(products, y @ y)
        mean = np.zeros(p + 1)
        return path_from_moments(Moments(n, n, n, 0, mean, mean, self._scatter), settings)

    @cached_property
    def _varies(self) -> Mask:
        return np.asarray(self.x.any(axis=0))

    @cached_property
    def _squares(self) -> Floats:
        return self.x**2

    @cached_property
    def _by_row(self) -> Floats:
        return np.ascontiguousarray(self.x)

    @cached_property
    def _scatter(self) -> Floats:
        """The columns' cross-products, with room for a response's."""
        return np.pad(self.x.T @ self.x, (0, 1))

    @cached_property
    def _rows(self) -> Rows:
        return Rows(self.x)
