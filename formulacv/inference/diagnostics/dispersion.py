"""The test of whether counts vary more than a Poisson's."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, checked
from formulacv.formula.values import Floats
from formulacv.inference.covariances import parametric
from formulacv.inference.diagnostics.validity import MAX_SIZE, chisq_size, fixed_effects
from formulacv.inference.results import noted, result, sided, withheld


@checked
def dispersiontest(fit: object, trafo: Any = None, alternative: str = "greater") -> pd.Series:
    """Cameron and Trivedi's test that a Poisson fit's variance equals its mean.

    `estimate` is the ratio of the two. With `trafo`, a power or a function, it is instead the `alpha` in
    ``variance = mean + alpha * trafo(mean)``. Unequal weights are refused, unless the response is a rate
    and the weights are the exposures that turn it back into counts.

    R: ``AER::dispersiontest(fit, trafo, alternative)``

    >>> from formulacv import dispersiontest, glm, load_data
    >>> dispersiontest(glm("HmRun ~ Hits", load_data("hitters"), family="poisson")).round(3).tolist()
    [10.621, 0.0, 4.662]
    """
    from scipy.special import ndtr

    fit = parametric("dispersiontest", fit)
    if fit.family.name != "poisson" or len(fit.problem.parts) > 1:
        raise ArgumentError(
            "dispersiontest compares the variance with a Poisson's, so it needs a Poisson glm."
        )
    if not (isinstance(trafo, Real | None) or callable(trafo)):
        raise ArgumentError(f"trafo must be a power or a function of the mean; got {trafo!r}.")
    response = fit.problem.y[fit.weighted_rows]
    exposure = _exposure(response, fit.problem.weights[fit.weighted_rows])
    counts = exposure * response
    mean = exposure * fit.fitted()[fit.weighted_rows]
    excess = ((counts - mean) ** 2 - counts) / mean
    x = np.ones(len(mean)) if trafo is None else (trafo(mean) if callable(trafo) else mean**trafo) / mean
    estimate = x @ excess / (x @ x)
    z = estimate / np.sqrt(np.square(excess - estimate * x).sum() / (len(mean) - 1) / (x @ x))
    p_value = sided(alternative, ndtr(-z), ndtr(z))
    test = result("Dispersion test", statistic=z, p_value=p_value, estimate=estimate + (trafo is None))
    effects = fixed_effects(fit)
    # Each parameter takes one from the sum of the excesses, whose variance is about 2 for each row.
    if effects and chisq_size(1, 1, effects.count**2 / (2 * fit.df_residual)) > MAX_SIZE:
        reason = (
            "with so few rows in each level of the factors, the fit follows the counts too closely, and "
            "they look less dispersed than they are. Use robust(), which does not assume a variance."
        )
        # That can only hide overdispersion, so a test for it alone still holds its size.
        return (
            noted(test, f"This test is weak: {reason}")
            if alternative == "greater"
            else withheld(test, reason)
        )
    return test


def _exposure(response: Floats, weights: Floats) -> Floats | float:
    """What the response is multiplied by to give the counts."""
    if not _are_whole(response) and _are_whole(response * weights):
        return weights
    if np.ptp(weights):
        raise ArgumentError(
            "dispersiontest cannot tell what these weights mean, and each meaning has its own test. If they "
            "are frequencies, repeat each row that many times. If they are exposures, fit the counts with "
            "offset(log(exposure)). If they are sampling weights, test the fit without them."
        )
    return 1.0


def _are_whole(values: Floats) -> bool:
    return np.allclose(values, np.round(values), rtol=1e-6, atol=1e-9)
