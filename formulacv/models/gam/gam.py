"""`gam`, and the fit that it returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_flag, check_fraction
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.gam.effects import panels, term_labels, term_values
from formulacv.models.gam.estimate import GamEstimate
from formulacv.models.gam.model import Additive
from formulacv.models.gam.smooth_tests import effective_df, smooth_tests
from formulacv.report.additive import gam_heading, gam_print, gam_summary
from formulacv.report.summary import dropped_lines
from formulacv.report.tables import Printout
from formulacv.verbs.coefficients import covariance_notes, statistic_letter
from formulacv.verbs.fit import as_fit, by_partition
from formulacv.verbs.parametric_fit import ParametricFit
from formulacv.verbs.registry import Example, register
from formulacv.verbs.rows import over_rows

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@as_fit.register(GamEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class GamFit(ParametricFit):
    """What `gam` returns. Its coefficients are the plain terms', and then those of each smooth's basis."""

    _estimate: GamEstimate

    @property
    def edf(self) -> pd.Series:
        """Each smooth's effective degrees of freedom. R: ``summary(fit)$edf``."""
        return effective_df(self._estimate)

    @property
    def deviance(self) -> float:
        """The deviance, without the penalty. R: ``deviance(fit)``."""
        return self._estimate.deviance

    @property
    def dispersion(self) -> float:
        """The errors' variance, or the family's dispersion. R: ``fit$scale``."""
        return self._estimate.dispersion

    def smooth_tests(self) -> pd.DataFrame:
        """For each smooth, an approximate test that it is zero: `edf ref_df statistic p_value`.

        R: ``summary(fit)$s.table``
        """
        return smooth_tests(self._estimate)

    @by_partition
    def predict(
        self, newdata: Data | None = None, *, type: str | None = None, se_fit: bool = False, **intervals: Any
    ) -> pd.Series | pd.DataFrame:
        """As for any fit with standard errors. The `type` is "link", "response" or "terms".

        "terms" gives a column for each term's part of the linear predictor, without the intercept and any
        offset. With `se_fit`, those columns are under `fit`, and their standard errors under `se_fit`.

        R: ``predict(fit, newdata, type, se.fit)``
        """
        if type != "terms":
            return super().predict(newdata, type=type, se_fit=se_fit, **intervals)
        for name in intervals:
            raise ArgumentError(f"type='terms' takes no {name}=; pass se_fit=True for the standard errors.")
        estimate = self._estimate
        found, index = over_rows(estimate, partial(term_values, estimate), newdata)
        values, errors = (
            pd.DataFrame(part, index, term_labels(estimate)) for part in np.moveaxis(found, 2, 0)
        )
        return (
            pd.concat({"fit": values, "se_fit": errors}, axis=1) if check_flag("se_fit", se_fit) else values
        )

    def plot(self, axes: "Sequence[Axes] | Axes | None" = None, *, level: float = 0.95) -> np.ndarray:
        """Each smooth with its band, on the scale of the linear predictor; returns the axes.

        A smooth of two variables is drawn as contours, and a random effect against normal quantiles.

        R: ``plot(fit)``
        """
        from formulacv.report.plots.smooths import smooth_panels

        found = list(panels(self._estimate, check_fraction("level", level)))
        return smooth_panels(found, dict(self.edf), axes) if found else np.asarray(super().plot(axes))

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        plain = self.tidy().iloc[: estimate.design.width]
        notes = [*dropped_lines(estimate.sample.dropped), *covariance_notes(estimate)]
        letter = statistic_letter(estimate)
        return Printout(
            gam_summary(self._heading(), plain, letter, self.smooth_tests(), self.glance(), notes)
        )

    def __repr__(self) -> str:
        return gam_print(self._heading(), self.edf, self.glance())

    def _heading(self) -> list[str]:
        family = self._estimate.family
        return gam_heading(family.title, family.link, self.formula)


_BAYESIAN = "The covariance allows for the bias of smoothing, and the bootstrap does not."


@register(
    Additive,
    Example("y ~ s(z, k = 5, fx = TRUE) + {terms}"),
    Example("y ~ s(dose) + te(z, exposure, k = 3) + {terms}", exempt={"errors_match_bootstrap": _BAYESIAN}),
    Example(
        'count ~ s(dose, bs = "cr", k = 5) + {terms}',
        {"family": "poisson", "method": "REML"},
        exempt={"errors_match_bootstrap": _BAYESIAN},
    ),
)
def gam(
    formula: str,
    data: Data | None = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    method: str = "GCV.Cp",
    knots: Mapping[str, Sequence[float]] | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    index: TimeIndex | None = None,
) -> GamFit:
    """Fit a generalised additive model: a `glm` with smooth terms, whose smoothness the data chooses.

    `s(x)` is a smooth of one or more variables, `te(x, z)` a tensor product of smooths, and `ti(x, z)` such a
    product without its main effects. They take mgcv's `k`, `fx`, `by`, and `bs` of "tp", "cr", "cc", "ps" or
    "re". The `method` is "GCV.Cp" or "REML". `knots` maps a variable to its knots, or to the two ends of a
    cycle.

    R: ``mgcv::gam(formula, family, data, weights, subset, offset, method, knots)``

    >>> from formulacv import gam, load_data
    >>> gam("wage ~ s(age) + education", load_data("wage"), method="REML").edf.round(2).tolist()
    [4.97]
    """
    model = Additive.of(formula, family=family, link=link, method=method, knots=knots)
    problem = model.problem(
        data, weights=weights, subset=subset, offset=offset, contrasts=contrasts, index=index
    )
    return GamFit(model.estimate(problem))
