"""The tests of instruments equal the regressions that define them."""

import numpy as np
import pytest
from simulated import INDEX, panel

from conftest import assert_close
from formulacv import feols, ivreg, lm, plm

DATA = panel(30, 4).eval("p = z + e + u").eval("q = v + x * e").eval("y = p + q + e").eval("g = firm % 7")


@pytest.mark.filterwarnings("ignore:the multi-way")
@pytest.mark.parametrize(
    "options", [{"cluster": "year"}, {"cluster": "g"}, {"cluster": "g + year"}, {"vcov": "hetero"}]
)
def test_feols_uses_its_own_small_sample_factors(options):
    options = options | {"weights": "w"}
    tests = feols("y ~ x | firm | p ~ z", DATA, **options).diagnostics()["statistic"]
    first = feols("p ~ x + z | firm", DATA, **options)
    second = feols("y ~ p + x + r | firm", DATA.assign(r=first.residuals()), **options)
    assert_close(tests["Weak instruments"], first.tidy().loc["z", "statistic"] ** 2)
    assert_close(tests["Wu-Hausman"], second.tidy().loc["r", "statistic"] ** 2)
    assert "Cragg-Donald" not in tests


@pytest.mark.parametrize("options", [{}, {"cluster": "g"}])
def test_ivreg_s_first_stage_is_lm_s(options):
    tests = ivreg("y ~ p + x | z + x", DATA).robust(**options).diagnostics()
    assert_close(tests.iloc[0, 2], lm("p ~ z + x", DATA).robust(**options).tidy().loc["z", "statistic"] ** 2)


def test_plm_s_first_stage_is_plm_s():
    tests = plm("y ~ p + x | z + x", DATA, index=INDEX).robust().diagnostics()
    assert_close(
        tests.iloc[0, 2], plm("p ~ z + x", DATA, index=INDEX).robust().tidy().loc["z", "statistic"] ** 2
    )


def test_cragg_donald_is_the_least_eigenvalue():
    def squares(right):
        fits = [lm(f"{name} ~ {right} + factor(firm)", DATA, weights="w") for name in "pq"]
        residuals = np.array([fit.residuals("pearson") for fit in fits])
        return residuals @ residuals.T, fits[0].df_residual

    left, df = squares("x + z + v + I(z^2)")
    expected = np.linalg.eigvals(np.linalg.solve(left / df, squares("x")[0] - left)).min() / 3
    for fit in (
        feols("y ~ x | firm | p + q ~ z + v + I(z^2)", DATA, weights="w", cluster="firm"),
        ivreg("y ~ x + factor(firm) | p + q | z + v + I(z^2)", DATA, weights="w"),
    ):
        assert_close(fit.diagnostics().loc["Cragg-Donald"], [3, df, expected, np.nan])
        assert "Cragg-Donald" in str(fit.summary())
