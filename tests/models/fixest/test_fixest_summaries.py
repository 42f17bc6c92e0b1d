"""fixest's covariances when they are asked for after the fit, and `feglm` as a bare formula."""

from ragged_panel import ragged_panel

from conftest import assert_close
from formulacv import compare, feols, regression_table, ssc
from formulacv.r import confint, se, stargazer, summary, vcov

DATA = ragged_panel()
FORMULA = "invest ~ value | firm + year"
RAW = ssc(K_adj=False, G_adj=False)


def test_factors_after_the_fit():
    expected = feols(FORMULA, DATA, cluster="firm", ssc=RAW)
    plain = feols(FORMULA, DATA)
    clustered = feols(FORMULA, DATA, cluster="firm")
    assert_close(vcov(plain, cluster="~ firm", ssc=RAW), expected.vcov())
    assert_close(confint(clustered, ssc=RAW), expected.confint())
    assert_close(clustered.update(ssc=RAW).se(), expected.se())
    assert_close(se(feols(FORMULA, DATA, ssc=RAW), cluster="firm"), expected.se())
    assert_close(se(plain, se="cluster", cluster="firm"), clustered.se())


def test_a_summary_in_tables():
    summarised = summary(feols(FORMULA, DATA), cluster="~ sector")
    clustered = feols(FORMULA, DATA, cluster="sector")
    assert str(regression_table([summarised])) == str(regression_table([clustered]))
    assert str(stargazer(summarised, type="text")) == str(stargazer(clustered, type="text"))


def test_a_bare_formula_takes_the_comparisons_family():
    data = DATA[DATA.groupby("firm", observed=True)["high"].transform("std") > 0]
    table = compare(["high ~ z | firm", "high ~ z + firm"], data, family="binomial", folds=10, seed=1).table
    assert_close(table["aic"].iloc[0], table["aic"].iloc[1], 1e-8)
    assert_close(table["cv_mse"].iloc[0], table["cv_mse"].iloc[1], 1e-6)
