"""The caller's own function named i, and an offset that only the caller has."""

import numpy as np
import pytest

from conftest import assert_close
from formulacv import FormulaCVError, avg_slopes, cv_lm, feols, glm, glm_nb, lm, load_data

AUTO = load_data("auto")


@pytest.mark.parametrize("model", [lm, glm, feols])
def test_your_own_i_is_used(model):
    def i(x):
        return 2 * x

    fit = model("mpg ~ i(weight)", AUTO)
    plain = lm("mpg ~ weight", AUTO)
    assert_close(fit.predict(AUTO.head()), plain.predict(AUTO.head()))
    assert_close(avg_slopes(fit)["estimate"], plain.coef()[["weight"]], 1e-6)
    assert_close(*cv_lm(["mpg ~ i(weight)", "mpg ~ weight"], AUTO).table["cv_mse"])
    assert len(model("mpg ~ fixest::i(origin)", AUTO).coef()) == 3


def test_a_loop_variable_hides_nothing():
    for i in [1, lm]:  # noqa: B007
        assert len(lm("mpg ~ i(origin)", AUTO).coef()) == 3


@pytest.mark.parametrize("model", [lm, glm, glm_nb])
def test_predict_after_a_vector_offset_gives_the_remedy(model):
    hitters = load_data("hitters")
    fit = model("HmRun ~ Years", hitters, offset=np.log(hitters["AtBat"]))
    with pytest.raises(FormulaCVError, match=r"was a vector.*offset='log"):
        fit.predict(hitters.head())
