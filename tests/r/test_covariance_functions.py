"""R's covariance functions, with their arguments in R's positions."""

import numpy as np
import pytest

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, feols, glm, lm, load_data, plm
from formulacv.r import NeweyWest, lm_robust, se, vcov, vcovHC, vcovNW, vcovPL, vcovSCC

ROW = np.arange(1, 221)
DATA = load_data("grunfeld").assign(w=1 + ROW % 3, count=lambda d: d.invest // 20)
RAGGED = DATA[ROW % 7 != 0]
F = "invest ~ value + capital"


def within():
    return plm(F, DATA, index=["firm", "year"])


def absorbed():
    return feols(F + " | firm", DATA, index=["firm", "year"])


CALLS = {
    "const_weights": lambda: vcovHC(lm(F, DATA, weights="w"), "const"),
    "const_glm": lambda: vcovHC(glm("count ~ log(value)", DATA, family="poisson"), "const"),
    "const_gamma": lambda: vcovHC(
        glm("invest ~ log(value)", DATA, family="Gamma", link="log", weights="w"), "const"
    ),
    "hc_positions": lambda: vcovHC(within(), "arellano", "HC1", "time"),
    "hc_white": lambda: vcovHC(within(), "white1"),
    "nw_sss": lambda: vcovNW(within(), "sss", 3),
    "scc_positions": lambda: vcovSCC(within(), "sss", "time", 3),
    "pl_both": lambda: vcovPL(lm(F, RAGGED), "~ firm + year"),
    "pl_apart": lambda: vcovPL(lm(F, RAGGED), RAGGED.firm, RAGGED.year, "Parzen"),
    "pl_units": lambda: vcovPL(lm(F, RAGGED), "~ firm"),
    "pl_neither": lambda: vcovPL(lm(F, DATA)),
    "newey_panel": lambda: NeweyWest(absorbed(), 2, prewhite=False),
    "newey_whitened": lambda: NeweyWest(absorbed(), 2),
    "dk_lag": lambda: vcov(absorbed(), "DK", lag=3),
    "nw_lag": lambda: vcov(absorbed(), "NW", lag=3),
    "robust_positions": lambda: lm_robust(F, DATA, "w", "year > 1940", "firm").vcov(),
}


@pytest.mark.parametrize("name", CALLS)
def test_standard_errors_are_r_s(name):
    assert_close(np.sqrt(np.diag(CALLS[name]())), read_recorded("covariances")[name], 1e-6)


@pytest.mark.parametrize("name", ["DK", "NW"])
def test_naming_the_default_lag_changes_nothing(name):
    assert_close(se(absorbed(), name, lag=2), se(absorbed(), name))


def test_a_type_alone_may_follow_a_plm_fit():
    assert_close(vcovHC(within(), "HC1"), vcovHC(within(), "arellano", type="HC1"))


def test_two_times_are_refused():
    with pytest.raises(FormulaCVError, match="one time"):
        NeweyWest(lm(F, DATA), 2, "~ w + year")
    with pytest.raises(FormulaCVError, match="one time"):
        vcovPL(lm(F, DATA), "~ firm + year", "w")
