"""Fits as statsmodels results."""

import pytest

from conftest import assert_close
from formulacv import FormulaCVError, glm, load_data

AUTO = load_data("auto")


def test_marginal_effects():
    fit = glm("I(mpg > 25) ~ weight + year", AUTO, family="binomial")
    slope = (fit.fitted() * (1 - fit.fitted())).mean()
    assert_close(fit.to_statsmodels().get_margeff().margeff, slope * fit.coef()[1:], 1e-6)


@pytest.mark.parametrize(
    ("left", "weights"),
    [
        ("cbind(origin, cylinders)", None),
        ("cbind(origin, cylinders)", "year %% 3"),
        ("cbind(4 * (mpg > 25), 3 * (mpg <= 25))", None),
        ("I(origin / cylinders)", "cylinders"),
    ],
)
def test_a_binomial_with_trials_keeps_its_likelihood(left, weights):
    fit = glm(f"{left} ~ weight", AUTO, family="binomial", weights=weights)
    result = fit.to_statsmodels()
    names = ["aic", "deviance", "null_deviance"]
    assert_close([getattr(result, name) for name in names], fit.glance()[names], 1e-7)
    assert_close(result.bse, fit.se())
    assert "weight" in str(result.summary())


def test_a_limiting_fit_is_refused():
    fit = glm("I(mpg > 27) ~ I(cylinders == 8)", AUTO, family="binomial", separation="limit")
    with pytest.raises(FormulaCVError, match="infinite"):
        fit.to_statsmodels()
