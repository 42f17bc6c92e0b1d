"""Local regression. The fitting is scikit-misc's."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations_with_replacement
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import (
    ArgumentError,
    DataError,
    FitError,
    FormulaError,
    check_choice,
    check_flag,
)
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.report.summary import dropped_lines
from formulacv.report.tables import Printout
from formulacv.sample.problem import Problem
from formulacv.verbs.coefficients import call_text
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.registry import Example, register

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from skmisc.loess import loess as Surface

MAX_PREDICTORS = 4
# The exact df take time that is quadratic in the rows. Above this, they are Cleveland's approximation.
_EXACT_DF_ROWS = 5000


@dataclass(frozen=True, eq=False, repr=False)
class Local(Model):
    """A polynomial of some `degree`, fitted at each point to the nearest `span` of the rows."""

    span: float = 0.75
    degree: int = 2
    normalize: bool = True
    robust: bool = field(default=False, kw_only=True)

    function = "loess"

    def __post_init__(self) -> None:
        if not (isinstance(self.span, Real) and 0 < self.span <= 1):
            raise ArgumentError(
                f"span must be a share of the rows, above 0 and at most 1; got {self.span!r}."
            )
        if self.degree not in (0, 1, 2):
            raise ArgumentError(f"degree must be 0, 1 or 2; got {self.degree!r}.")
        check_flag("normalize", self.normalize)

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        return super().of(formula).with_options(**options)

    def with_options(self, **options: Any) -> Self:
        """R's `family` is no distribution here, but says whether the fit is robust."""
        family = options.pop("family", "symmetric" if self.robust else "gaussian")
        robust = check_choice("family", family, ["gaussian", "symmetric"]) == "symmetric"
        return replace(super().with_options(**options), robust=robust)

    @property
    def written_options(self) -> list[str]:
        return super().written_options + ['family = "symmetric"'] * self.robust

    def estimate(self, problem: Problem) -> "LoessEstimate":
        design = problem.design
        if design.factors or problem.terms.offsets or not problem.terms.intercept:
            raise FormulaError(
                "loess takes only numeric predictors, with no factor, offset or 0. Use gam for those."
            )
        kept = np.flatnonzero(problem.weights)
        if self.robust and problem.sample.weights is not None:
            raise ArgumentError("family='symmetric' takes no weights; leave out one of them.")
        x = _points(problem, problem.sample.frame, problem.sample.rows)[kept]
        if not 1 <= x.shape[1] <= MAX_PREDICTORS:
            raise FormulaError(f"loess takes 1 to {MAX_PREDICTORS} predictors; got {x.shape[1]}.")
        if not np.ptp(x, axis=0).all():
            raise DataError(
                f"a predictor of {problem.terms.text} is constant in the rows used; leave it out."
            )
        # scikit-misc crashes on a neighbourhood that is too small for its polynomial.
        if int(len(x) * self.span) <= math.comb(x.shape[1] + int(self.degree), x.shape[1]) + 1:
            raise self.too_narrow()
        estimate = LoessEstimate(self, problem, x, problem.y[kept], problem.weights[kept])
        estimate.interpolated  # noqa: B018  (so that a failure is the fit's, and not a later prediction's)
        return estimate

    def too_narrow(self) -> FitError:
        return FitError(
            f"a span of {self.span:g} leaves too few distinct rows for a polynomial of degree {self.degree}. "
            "Raise span, or lower degree."
        )


def _by_column(x: Floats) -> Floats:
    """Points as scikit-misc reads them: in the shape of `x`, but with one column after another in memory."""
    return x.T.reshape(x.shape)


def _points(problem: Problem, frame: Frame, rows: Rows) -> Floats:
    """The predictors. As in R, an interaction adds nothing, since the surface is free to have one."""
    design = problem.design
    is_plain = np.repeat([len(block) == 1 for block in design.blocks], design.layout.widths)
    return design.matrix(frame, rows)[:, is_plain]


@dataclass(frozen=True, eq=False, repr=False)
class LoessEstimate(Estimate):
    """A local regression is its training rows, which are those with weight."""

    model: Local
    x: Floats
    y: Floats
    weights: Floats

    @cached_property
    def interpolated(self) -> "Surface":
        """R's usual surface, which is fitted at some points and interpolated within the data's range."""
        try:
            from skmisc.loess import loess as Surface
        except ImportError:
            raise ArgumentError("loess needs scikit-misc: pip install 'formulacv[loess]'.") from None
        model = self.model
        surface = Surface(
            _by_column(self.x),
            self.y,
            self.weights,
            family="symmetric" if model.robust else "gaussian",
            span=model.span,
            degree=int(model.degree),
            normalize=model.normalize,
            # R counts the first fit among its four iterations.
            iterations=3,
            trace_hat="exact" if len(self.y) <= _EXACT_DF_ROWS else "approximate",
        )
        try:
            surface.fit()
        except ValueError as error:
            raise model.too_narrow() from error
        return surface

    def means(self, frame: Frame, rows: Rows) -> Floats:
        x = _points(self.problem, frame, rows)
        is_inside = ((x >= self.x.min(axis=0)) & (x <= self.x.max(axis=0))).all(axis=1)
        means = np.empty(len(x))
        if is_inside.any():
            means[is_inside] = self._between(x[is_inside])
        means[~is_inside] = [self._direct(point) for point in x[~is_inside]]
        return means

    @property
    def df(self) -> float:
        return self.interpolated.outputs.trace_hat

    @property
    def log_lik(self) -> float:
        return self.family_log_lik()

    def measures(self) -> dict[str, float]:
        outputs = self.interpolated.outputs
        return {"enp": outputs.enp, "sigma": outputs.residual_scale} | super().measures()

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "interpolated"}

    @cached_property
    def _units(self) -> Floats | float:
        """What distances are measured in: each predictor's SD, without its highest and lowest tenth."""
        trimmed = math.ceil(len(self.x) / 10)
        return (
            np.sort(self.x, axis=0)[trimmed:-trimmed].std(axis=0)
            if self.model.normalize and self.x.shape[1] > 1
            else 1.0
        )

    def _between(self, x: Floats) -> Floats:
        """The interpolated surface at some points within the data's range."""
        try:
            return self.interpolated.predict(_by_column(x)).values
        except ValueError as error:
            raise FitError(
                "loess cannot interpolate between predictors that have so few distinct values. Use gam, or "
                "make them factors in lm."
            ) from error

    def _direct(self, point: Floats) -> float:
        """The local polynomial at one point. scikit-misc would first find it at every row, slowly."""
        model = self.model
        weights = self.interpolated.outputs.robust if model.robust else self.weights
        gaps = (self.x - point) / self._units
        distances = np.linalg.norm(gaps, axis=1)
        nearest = int(len(gaps) * model.span + 1e-5) - 1
        reach = np.partition(distances, nearest)[nearest]
        roots = np.sqrt(weights * np.maximum(1 - (distances / reach) ** 3, 0) ** 3)
        degrees = range(int(model.degree) + 1)
        powers = (
            list(own)
            for degree in degrees
            for own in combinations_with_replacement(range(len(point)), degree)
        )
        columns = np.column_stack([(gaps[:, own] / reach).prod(axis=1) for own in powers])
        return float(np.linalg.lstsq(columns * roots[:, None], self.y * roots, rcond=None)[0][0])


@as_fit.register(LoessEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class LoessFit(Fit):
    """What `loess` returns. It has no coefficients, and its `df` is the trace of its smoother matrix."""

    _estimate: LoessEstimate

    def tidy(self) -> pd.DataFrame:
        """The settings, and the equivalent number of parameters."""
        model = self._estimate.model
        return pd.DataFrame(
            {"span": model.span, "degree": model.degree, "enp": self.glance()["enp"]}, ["loess"]
        )

    def plot_fit(self, x: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """The fitted curve over the data, as for `lm`; returns the axes."""
        from formulacv.verbs.curves import plot_curves

        return plot_curves({self.formula: self._estimate}, x, ax)

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``, without its control settings."""
        estimate = self._estimate
        glance = self.glance()
        scale = "Residual Scale Estimate" if estimate.model.robust else "Residual Standard Error"
        lines = [
            "Call:",
            call_text("loess", self.formula, estimate.sample, *estimate.model.written_options),
            "",
            f"Number of Observations: {self.nobs} ",
            f"Equivalent Number of Parameters: {glance['enp']:.2f} ",
            f"{scale}: {glance['sigma']:.4g} ",
            f"Trace of smoother matrix: {self.df:.2f} ",
        ]
        return Printout("\n".join([*lines, *dropped_lines(estimate.sample.dropped)]))


@register(Local, Example(options={"degree": 1}, terms=("x", "w")))
def loess(
    formula: str,
    data: Data | None = None,
    *,
    span: float = 0.75,
    degree: int = 2,
    family: str = "gaussian",
    normalize: bool = True,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
) -> LoessFit:
    """Fit a local regression on one to four numeric predictors. It needs the `loess` extra.

    At each point, a polynomial of some `degree` is fitted to the nearest `span` of the rows. The `family`
    "symmetric" resists outliers. Outside the data's range, where R gives NA, `predict` gives the local
    polynomial.

    R: ``loess(formula, data, weights, subset, span, degree, normalize, family)``

    >>> from formulacv import load_data, loess
    >>> loess("mpg ~ weight", load_data("auto"), span=0.5).predict({"weight": [3000]}).round(2).tolist()
    [22.08]
    """
    model = Local.of(formula, span=span, degree=degree, family=family, normalize=normalize)
    return LoessFit(model.estimate(model.problem(data, weights=weights, subset=subset, index=index)))
