"""The null deviance and log-likelihood that have closed forms equal those that are worked out in full."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from formulacv import glm

N = 60
RANDOM = np.random.default_rng(4)
DATA = pd.DataFrame(
    {
        "x": RANDOM.uniform(size=N),
        "event": 1.0 * (RANDOM.random(N) < 0.4),
        "count": RANDOM.poisson(4, N),
        "size": RANDOM.gamma(9, size=N),
        "w": RANDOM.integers(0, 4, N),
        "nothing": 0.0,
    }
)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("response", "family", "links"),
    [
        ("event", "binomial", ["logit", "probit", "cloglog", "cauchit", "log"]),
        ("cbind(count, 3 + w)", "binomial", ["logit"]),
        ("count", "poisson", ["log", "identity", "sqrt"]),
        ("count", "negative.binomial(2)", ["log"]),
        ("size", "Gamma", ["inverse", "log"]),
        ("size", "inverse.gaussian", ["1/mu^2"]),
        ("size", "gaussian", ["identity", "log"]),
    ],
)
def test_the_null_deviance_is_that_of_a_fitted_constant(response, family, links, weights):
    for link in links:
        options = {"family": family, "link": link, "weights": weights}
        fit = glm(f"{response} ~ x", DATA, **options)
        assert fit.null_deviance == pytest.approx(glm(f"{response} ~ 1", DATA, **options).deviance, 1e-11)
        with_offset = glm(f"{response} ~ x", DATA, offset="nothing", **options)
        assert fit.null_deviance == pytest.approx(with_offset.null_deviance, 1e-11)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "cauchit"])
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_a_response_of_one_class_has_no_null_deviance(value, link):
    fit = glm("y ~ x", DATA.assign(y=value), family="binomial", link=link, separation="limit")
    assert fit.null_deviance == 0


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("formula", ["event ~ x", "event ~ x + I(event * (x > 0.8))"])
def test_the_likelihood_of_zeros_and_ones_is_the_sum_over_the_rows(formula, weights):
    fit = glm(formula, DATA, family="binomial", weights=weights, separation="limit")
    trials = DATA["w"] if weights else np.ones(N)
    each = binom.logpmf(trials * DATA["event"], trials, fit.fitted())
    assert fit.log_lik == pytest.approx(each[trials > 0].sum(), 1e-12)
