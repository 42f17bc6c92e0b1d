"""`lmer` and `glmer` against lme4 and lmerTest (tests/recorded/mixed.R)."""

import pytest

from conftest import assert_close, read_recorded
from formulacv import anova, glmer, lmer, load_data
from formulacv.r import AIC, VarCorr, fixef, isSingular, logLik, ranef

R = read_recorded("mixed")
SETS = {
    "auto": load_data("auto").assign(noise=lambda rows: rows["weight"] % 7),
    "gapminder": load_data("gapminder").assign(decade=lambda rows: (rows["year"] - 1980) / 10),
    "hitters": load_data("hitters"),
}
SOME = slice(1, None, 41)


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: case["formula"])
def test_a_fit_has_lme4s_numbers(case):
    data = SETS[case["data"]]
    if case["family"]:
        fit = glmer(case["formula"], data, family=case["family"], weights=case["weights"])
    else:
        fit = lmer(case["formula"], data, REML=case["REML"], weights=case["weights"])
        assert_close(fit.tidy()["df"], case["df"], 1e-3)
    assert_close(fixef(fit), case["coef"], 1e-5)
    assert_close(fit.se(), case["se"], 2e-4)
    assert_close(
        [logLik(fit), AIC(fit), fit.glance()["aic"]], [case["log_lik"], case["aic"], case["aic"]], 1e-8
    )
    assert_close(fit.fitted()[SOME], case["fitted"], 1e-5, 1e-7)
    assert_close(fit.residuals()[SOME], case["residuals"], 0, 1e-5)
    assert_close(fit.predict(data[SOME], re_form="NA"), case["population"], 1e-5)
    assert_close(VarCorr(fit)["vcov"], case["variances"], 2e-4, 1e-8)
    assert isSingular(fit) == case["singular"]
    assert list(ranef(fit)) == list(case["ranef"])
    for name, theirs in case["ranef"].items():
        assert_close(ranef(fit)[name].loc[theirs["levels"]], theirs["values"], 1e-4, 1e-6)
    # With several random terms, lme4's se.fit is not that of Henderson's equations.
    if case["se_fit"] and len(VarCorr(fit)["grp"].unique()) == 2 and "||" not in case["formula"]:
        assert_close(fit.predict(data[SOME], se_fit=True)["se_fit"], case["se_fit"], 1e-5)


def test_anova_refits_by_maximum_likelihood():
    small = lmer("mpg ~ log(weight) + (1 | year)", SETS["auto"])
    table = anova(small, small.update(". ~ . + horsepower"))
    assert_close(table[["logLik", "LR stat.", "Pr(>Chi)"]].iloc[1], R["anova"], 1e-6)
