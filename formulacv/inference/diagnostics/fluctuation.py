"""Fluctuation processes: running sums of a regression's residuals, scores or estimates."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
import pandas as pd

from formulacv.errors import (
    ArgumentError,
    FitError,
    Suggesting,
    check_choice,
    check_flag,
    check_fraction,
    checked,
)
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.form import recursive_residuals
from formulacv.inference.diagnostics.ordered import OrderedRows
from formulacv.inference.results import noted, result, withheld
from formulacv.inputs import Data
from formulacv.parallel import serial_blas
from formulacv.report.plots.series import fluctuations
from formulacv.solvers import bridges
from formulacv.solvers.null_distributions import brownian_crossing

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Sums of least-squares residuals make a bridge if the columns explain this share of a constant's squares.
MIN_CONSTANT_SHARE = 0.75
_NORMS = {
    "max": "",
    "range": " with range norm",
    "maxL2": " with max L2 norm",
    "meanL2": " with mean L2 norm",
}


class _Type(NamedTuple):
    """A kind of process."""

    title: str
    summed: Literal["recursive residuals", "residuals", "estimates", "scores"]
    # Whether it sums over a moving window, and not from the first row.
    moves: bool


TYPES = {
    "Rec-CUSUM": _Type("Recursive CUSUM test", "recursive residuals", False),
    "OLS-CUSUM": _Type("OLS-based CUSUM test", "residuals", False),
    "Rec-MOSUM": _Type("Recursive MOSUM test", "recursive residuals", True),
    "OLS-MOSUM": _Type("OLS-based MOSUM test", "residuals", True),
    "RE": _Type("Recursive estimates test", "estimates", False),
    "fluctuation": _Type("Recursive estimates test", "estimates", False),
    "ME": _Type("Moving estimates test", "estimates", True),
    "Score-CUSUM": _Type("Score-based CUSUM test", "scores", False),
    "Score-MOSUM": _Type("Score-based MOSUM test", "scores", True),
}


@dataclass(frozen=True, eq=False, repr=False)
class Fluctuation(Suggesting):
    """What `efp` returns. `sctest` tests it, and `plot` draws it between its boundaries."""

    type: str
    h: float
    # A column for each component, with R's leading zeros.
    _paths: Floats
    _names: list[str]
    _rows: OrderedRows

    def __repr__(self) -> str:
        return f"Empirical fluctuation process: {TYPES[self.type].title}"

    @property
    def process(self) -> pd.Series | pd.DataFrame:
        """The process by time, with a column for each component if it has several. R: ``x$process``.

        A moving sum is dated at the middle of its window. R's zero before the first row is left out.
        """
        frame = self._frame()
        return frame.iloc[:, 0] if frame.shape[1] == 1 else frame

    def boundary(self, alpha: float = 0.05) -> pd.Series:
        """The line that a process of constant coefficients crosses, up or down, with the chance `alpha`."""
        from scipy.optimize import brentq

        if not 1e-3 <= check_fraction("alpha", alpha) <= 0.999:
            raise ArgumentError(f"alpha must be from 0.001 to 0.999; got {alpha}.")
        if self._tail("max", 20) > alpha:
            raise ArgumentError(
                f"alpha is too small for the simulated limit of {len(self._names)} components."
            )
        level = brentq(lambda level: self._tail("max", level) - alpha, 0, 20)
        times = self._frame().index
        return pd.Series(level * self._shape[-len(times) :], times, name="boundary")

    def plot(self, alpha: float = 0.05, *, boundary: bool = True, ax: Axes | None = None) -> Axes:
        """The process between its boundaries, which it crosses if the test rejects. R: ``plot(efp(...))``."""
        is_drawn = check_flag("boundary", boundary) and not self._fault
        lines = self.boundary(alpha) if is_drawn else None
        title = TYPES[self.type].title + " (no valid boundary without an intercept)" * bool(self._fault)
        return fluctuations(self._frame(), lines, title, ax)

    def _test(self, functional: str) -> pd.Series:
        """The test that sums the process up by a `functional`."""
        kind = TYPES[self.type]
        usable = list(_NORMS)[: 1 if kind.summed == "recursive residuals" else 2 if kind.moves else 4]
        check_choice(f"functional, for {self.type},", functional, usable)
        squares = np.square(self._paths).sum(axis=1)
        measures: dict[str, Callable[[], float]] = {
            "max": lambda: np.abs(self._paths.T / self._shape).max(),
            "range": lambda: np.ptp(self._paths, axis=0).max(),
            "maxL2": squares.max,
            "meanL2": lambda: np.average(squares[1:], weights=self._clock),
        }
        statistic = measures[functional]()
        test = result(
            kind.title + _NORMS[functional], statistic=statistic, p_value=self._tail(functional, statistic)
        )
        if self._fault:
            return withheld(test, self._fault)
        if kind.moves and test["p_value"] == self._tail(functional, np.inf):
            return noted(test, "The p-value is a bound, since no simulated path went so far.")
        return test

    def _tail(self, functional: str, statistic: float) -> float:
        """The limiting chance of a larger statistic."""
        from scipy.special import kolmogorov

        kind = TYPES[self.type]
        k = len(self._names)
        is_bridge = kind.summed != "recursive residuals"
        if functional == "maxL2":
            return bridges.largest_square_tail(statistic, k)
        if functional == "meanL2":
            return bridges.mean_square_tail(statistic, k)
        if kind.moves:
            each = bridges.increments_tail(
                statistic, self.h, bridge=is_bridge, of_range=functional == "range"
            )
        elif functional == "range":
            each = bridges.range_tail(statistic)
        else:
            each = kolmogorov(statistic) if is_bridge else brownian_crossing(statistic)
        # The components are independent. This is 1 - (1 - each)^k, in a form that keeps a tiny chance.
        return float(each * ((1 - each) ** np.arange(k)).sum())

    @property
    def _shape(self) -> Floats:
        """The boundary, as a multiple of its start. Only Brownian motion needs one that widens."""
        return np.linspace(1, 3 if self.type == "Rec-CUSUM" else 1, len(self._paths))

    @property
    def _clock(self) -> Floats | None:
        """How far each row moves the bridge's time, if the rows differ in that."""
        return self._rows.root_weights**2 if TYPES[self.type].summed == "residuals" else None

    @property
    def _fault(self) -> str:
        """Why the process does not have its usual limit, or "" if it does."""
        roots = self._rows.root_weights
        share = np.square(roots @ self._rows.arrays[0]).sum() / (roots @ roots)
        if TYPES[self.type].summed != "residuals" or share >= MIN_CONSTANT_SHARE:
            return ""
        return (
            "without an intercept the residuals need not sum to zero, so this test rejects "
            "coefficients that are constant. Add an intercept, or use type='Rec-CUSUM'."
        )

    def _frame(self) -> pd.DataFrame:
        times = self._rows.times
        kind = TYPES[self.type]
        if kind.moves:
            count = len(times) - self._rows.arrays[0].shape[1] * (kind.summed == "recursive residuals")
            times = times[: len(times) - (count - len(self._paths) + 2) // 2]
        size = min(len(times), len(self._paths))
        return pd.DataFrame(self._paths[-size:], times[-size:], self._names, copy=True)


@checked
@serial_blas()
def efp(
    formula: object,
    data: Data | None = None,
    type: str = "Rec-CUSUM",
    h: float | None = None,
    dynamic: bool = False,
    rescale: bool = True,
    *,
    order_by: object = None,
) -> Fluctuation:
    """The empirical fluctuation process of a formula or a fit, which strays far if the coefficients change.

    A "CUSUM" sums from the first row, and a "MOSUM" over a moving share `h` of the rows, 0.15 by default.
    They sum recursive residuals ("Rec-"), residuals ("OLS-") or scores ("Score-"). "RE" and "ME"
    follow recursive and moving estimates, which `rescale` standardises by their own rows' regressors.

    R: ``strucchange::efp(formula, data, type, h)``

    >>> from formulacv.r import efp, load_data, sctest
    >>> process = efp("infl ~ unemp", load_data("macro"), type="OLS-CUSUM")
    >>> sctest(process).round(4).tolist()
    [2.4797, 0.0]
    """
    kind = TYPES[check_choice("type", type, TYPES)]
    if dynamic:
        raise ArgumentError("in place of dynamic=True, add the lag to the formula, as in y ~ L(y) + x.")
    if h is not None and not kind.moves:
        raise ArgumentError(f"h is the window of a MOSUM or ME process, and {type} has none.")
    if not check_flag("rescale", rescale) and kind.summed != "estimates":
        raise ArgumentError("rescale is only for the types 'RE' and 'ME'.")
    h = 0.15 if h is None else check_fraction("h", h)
    rows = OrderedRows.of("efp", formula, data, order_by)
    if type == "OLS-MOSUM" and np.ptp(rows.root_weights):
        raise ArgumentError("with weights, OLS-MOSUM's windows differ in variance; use type='Rec-MOSUM'.")
    window = h if kind.moves else None
    if kind.summed == "estimates":
        return Fluctuation(type, h, _estimates(rows, window, rescale), rows.names, rows)
    if kind.summed == "scores":
        return Fluctuation(type, h, _sums(_scores(rows), window), [*rows.names, "(Variance)"], rows)
    steps = _residuals(rows) if kind.summed == "residuals" else _recursive_residuals(rows, kind.moves)
    return Fluctuation(type, h, _sums(steps[:, None], window), ["process"], rows)


@checked
@serial_blas()
def recresid(x: object, data: Data | None = None, *, order_by: object = None) -> pd.Series:
    """Each row's standardised error as predicted from the rows before it, for a formula or a fit.

    R: ``strucchange::recresid(formula, data)``

    >>> from formulacv.r import load_data, recresid
    >>> recresid("infl ~ unemp", load_data("macro")).head(2).round(3).tolist()
    [0.847, -0.552]
    """
    from formulacv.solvers.least_squares import recursive

    rows = OrderedRows.of("recresid", x, data, order_by)
    q, e = rows.arrays
    errors = recursive.recursive_residuals(np.ascontiguousarray(q.T), np.ascontiguousarray(e))
    return pd.Series(errors, rows.labels, name="recresid").dropna()


@checked
def boundary(x: Fluctuation, alpha: float = 0.05) -> pd.Series:
    """The upper boundary of what `efp` gave. R: ``strucchange::boundary(x, alpha)``."""
    if not isinstance(x, Fluctuation):
        raise ArgumentError(f"boundary needs what efp gave; got {type(x).__name__}.")
    return x.boundary(alpha)


def _sums(steps: Floats, window: float | None) -> Floats:
    """The sums of the first 0, 1, 2, ... steps, or of each run of a `window`'s share of them."""
    sums = np.concatenate([np.zeros_like(steps[:1]), np.cumsum(steps, axis=0)])
    if window is None:
        return sums
    span = int(window * len(steps))
    if not span:
        raise ArgumentError(f"h = {window:g} of these {len(steps)} rows is less than one; raise it.")
    return sums[span:] - sums[:-span]


def _residuals(rows: OrderedRows) -> Floats:
    """The residuals, scaled so that their variances add up to 1."""
    e = rows.arrays[1]
    # It is the residuals times their whole weights that sum to zero, and so make a bridge.
    roots = rows.root_weights
    total = roots @ roots
    variance = (e @ e - (roots @ e) ** 2 / total) / rows.fit.df_residual
    return roots * e / np.sqrt(variance * total)


def _recursive_residuals(rows: OrderedRows, moves: bool) -> Floats:
    """The recursive residuals, scaled so that their variances add up to 1."""
    q, e = rows.arrays
    errors = recursive_residuals(q, e)
    # For moving sums, R takes the coefficients out of the df a second time.
    lost = q.shape[1] if moves else 1
    if len(errors) <= lost:
        raise FitError(f"{len(e)} rows are too few for moving sums with {lost} coefficients.")
    return errors / errors.std(ddof=lost) / np.sqrt(len(errors))


def _scores(rows: OrderedRows) -> Floats:
    """Each row's scores for the coefficients and the variance, with the identity as their cross-product."""
    q, e = rows.arrays
    scores = np.column_stack([q @ rows.to_regressors("a score process") * e[:, None], e * e - (e * e).mean()])
    # This is the scores over the symmetric root of their cross-product, without squaring their condition.
    left, _, right = np.linalg.svd(scores, full_matrices=False)
    if np.linalg.matrix_rank(
        np.column_stack([q * e[:, None] / e.std(), e * e / (e @ e) - 1 / len(e)]), 1e-9
    ) < len(right):
        raise FitError("the scores are collinear, as when a dummy marks a single row; use type='OLS-CUSUM'.")
    return left @ right


def _estimates(rows: OrderedRows, window: float | None, rescale: bool) -> Floats:
    """How far the estimates from the first rows, or from a moving window, are from those of all rows."""
    q, e = rows.arrays
    n, k = q.shape
    to_regressors = rows.to_regressors("a process of estimates")
    used = slice(None) if window else slice(k, n)
    grams = _sums(q[:, :, None] * q[:, None, :], window)[used]
    moments = _sums(q * e[:, None], window)[used]
    counts = _sums(np.ones((n, 1)), window)[used]
    values, vectors = np.linalg.eigh(grams)
    if (values[:, 0] < 1e-14 * values[:, -1]).any():
        raise FitError(
            f"some runs of {counts[0, 0]:.0f} rows cannot estimate all {k} coefficients, as when a dummy "
            f"is constant in them. {'Raise h, or use' if window else 'Use'} type='Score-CUSUM'."
        )
    changes = np.linalg.solve(grams, moments[:, :, None])
    # Any root of the regressors' cross-product is a rotation of the symmetric one, which R uses.
    halves = np.sqrt(values)[:, :, None] * vectors.transpose(0, 2, 1) if rescale else np.eye(k)
    left, _, right = np.linalg.svd(halves @ to_regressors)
    standardised = (np.swapaxes(left @ right, -1, -2) @ halves @ changes)[:, :, 0]
    paths = standardised * (np.sqrt(counts / n) if rescale else counts / n) / np.sqrt(e @ e / (n - k))
    return paths if window else np.pad(paths, [(1, 1), (0, 0)])
