"""The negative binomial glm, with its theta estimated."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from formulacv.contract.families import Family, NegativeBinomial, make_family
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError, check_choice, check_control, warn
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.glm import Generalised, GlmFit, scored
from formulacv.models.outcomes.base import Outcome, Part
from formulacv.models.outcomes.counts import POISSON_LIMIT, Counts, as_counts, first_guess, with_theta
from formulacv.models.outcomes.likelihood import objective_of
from formulacv.models.regression.fisher import GLM_TOLERANCE
from formulacv.models.regression.generalised import GlmEstimate
from formulacv.models.regression.linear import least_squares
from formulacv.models.regression.separation import takes_limit
from formulacv.parallel import serial_blas
from formulacv.report.outcomes import theta_lines
from formulacv.report.tables import Printout
from formulacv.sample.problem import Problem
from formulacv.solvers.likelihood.counts import count_density, theta_of
from formulacv.solvers.likelihood.newton import Density
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register

# Under each other link, the mean is this power of the linear predictor.
_POWERS = {"log": 0, "sqrt": 2, "identity": 1}


@dataclass(frozen=True, eq=False, repr=False)
class Negbin(Outcome):
    link: str = "log"

    function = "glm_nb"

    def __post_init__(self) -> None:
        family = Counts("negative.binomial", check_choice("link", self.link, _POWERS), "poisson")
        object.__setattr__(self, "family", family)

    @serial_blas()
    def estimate(self, problem: Problem) -> "NegbinEstimate":
        sample = problem.sample
        power = _POWERS[self.link]
        response = self.family.response(problem.terms.left, sample)
        y = response.y
        mean = np.average(response.y, weights=response.weights)
        guess = np.full(len(y), mean ** (1 / power)) if power else np.log(y + 0.5)
        part = Part(least_squares(problem.having(y=guess), GLM_TOLERANCE), np.sqrt(response.weights.sum()))
        full = objective_of(partial(_density, power=power), [part], sample, as_counts(y), 1)
        start = np.append(*((part.start, 0.0) if power else first_guess(full, part.start)))
        objective, found = with_theta(full, start)
        if not found.converged:
            raise FitError(f"{self.label} did not converge. Try the log link, or fewer terms.")
        theta = np.inf
        error = np.nan
        family: Family = make_family("poisson", self.link)
        if objective is full:
            theta = theta_of(found.parameters[-1])
            family = NegativeBinomial("negative.binomial", self.link, "poisson", theta, True)
            # As in R, this holds the coefficients fixed, which are nearly independent of theta.
            error = theta / part.size * np.linalg.norm(np.linalg.pinv(found.root)[:, -1]) ** -1
        held = Generalised(self.formula, limits=self.takes_limits(sample), family=family)
        q = (
            full.indexes[0].columns.T / part.size
            if len(full.y) == len(y)
            else part.linear.orthonormal(sample)
        )
        near = None if found.flat.size else found.parameters[: part.width] * part.size
        fit = scored(held, problem, response, part.linear, q, near)
        if np.isinf(theta) and not self.takes_limits(sample):
            warn(POISSON_LIMIT)
        return NegbinEstimate(
            self,
            fit.problem,
            fit.linear,
            fit.response,
            fit.scoring,
            held=held,
            theta=theta,
            se_theta=float(error),
        )


def _density(predictors: list[Floats], y: Any, power: int, theta: float | None = None) -> Density:
    if not power:
        return count_density(predictors, y, theta)
    eta, *others = predictors
    value, (slope, *firsts), (bend, *seconds) = count_density([power * np.log(eta), *others], y, theta)
    rate: Any = power / eta
    mixed = [seconds[0] * rate, seconds[1]] if seconds else []
    return Density(value, [slope * rate, *firsts], [(bend * rate - slope / eta) * rate, *mixed])


@dataclass(frozen=True, eq=False, repr=False)
class NegbinEstimate(GlmEstimate):
    # The glm with theta held at its estimate.
    held: Generalised
    theta: float
    se_theta: float

    estimator_name = "Neg. binomial"

    @property
    def family(self) -> Family:
        return self.held.family

    @property
    def parameters(self) -> float:
        return self.df + 1

    @property
    def nested_model(self) -> Model:
        return self.held

    def measures(self) -> dict[str, float]:
        others = {name: value for name, value in super().measures().items() if name != "dispersion"}
        return {"theta": self.theta, **others}


@as_fit.register(NegbinEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class NegbinFit(GlmFit):
    """What `glm_nb` returns. As in R, its covariances, intervals and `anova` take `theta` as known."""

    _estimate: NegbinEstimate

    @property
    def theta(self) -> float:
        """A count's variance is ``mean + mean^2 / theta``. R: ``fit$theta``."""
        return self._estimate.theta

    @property
    def se_theta(self) -> float:
        """The standard error of `theta`. R: ``fit$SE.theta``."""
        return self._estimate.se_theta

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        lines = theta_lines(self.theta, self.se_theta, self.log_lik)
        return Printout("\n".join([super().summary().text, *lines]))

    def _printed(self) -> dict[str, Any]:
        return super()._printed() | {"call": self._call_text(*self._estimate.model.written_options)}


@register(Negbin, Example("count ~ {terms}"))
def glm_nb(
    formula: str,
    data: Data | None = None,
    *,
    link: str = "log",
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
    control: Mapping[str, object] | None = None,
    init_theta: float | None = None,
) -> NegbinFit:
    """Fit a negative binomial model, whose variance is ``mean + mean^2 / theta``, by maximum likelihood.

    The result is a `glm` fit that also has `theta` and `se_theta`. If the counts are not overdispersed, theta
    is infinite and the fit is the Poisson's, with a warning. The other options are those of `glm`. R's
    `init_theta` is only where a search starts, and this one finds its own start.

    R: ``MASS::glm.nb(formula, data, weights, subset, link = log)``

    >>> from formulacv import glm_nb, load_data
    >>> fit = glm_nb("mdvis ~ lncoins", load_data("visits"))
    >>> fit.coef().round(3).tolist(), round(fit.theta, 3)
    ([1.146, -0.057], 0.687)
    """
    if init_theta is not None and not (isinstance(init_theta, int | float) and init_theta > 0):
        raise ArgumentError(f"init_theta must be a number above 0; got {init_theta!r}.")
    check_control("glm_nb", control)
    model = Negbin.of(formula, link=link, limits=takes_limit(separation))
    problem = model.problem(
        data,
        weights=weights,
        subset=subset,
        offset=offset,
        contrasts=contrasts,
        index=index,
        na_action=na_action,
    )
    return NegbinFit(model.estimate(problem))
