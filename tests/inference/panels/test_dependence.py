"""`pbgtest`, `pcdtest`, `vcovBK` and weighted within models, against R (tests/recorded/dependence.R)."""

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close, read_recorded
from formulacv import lm, load_data, pbgtest, pcdtest, plm
from formulacv.errors import FormulaCVWarning
from formulacv.r import fixef, vcovBK

R = read_recorded("dependence")
FORMULA, INDEX = "invest ~ value + capital", ["firm", "year"]
WHOLE = load_data("grunfeld").assign(
    size=lambda data: pd.factorize(data["firm"])[0] + 1,
    z=lambda data: data["value"] ** 0.5 + np.arange(1, 221) % 7,
    firm=lambda data: data["firm"].astype(str),
)
RAGGED = WHOLE[WHOLE["year"] - 1935 >= WHOLE["size"] % 11 % 5].sample(frac=1, random_state=1)


def corrected(fit, *args, **options):
    return np.diag(vcovBK(fit, *args, **options)) ** 0.5


def assert_equals_plm(ours, theirs, has_p_value):
    """The statistic and df are always R's. Its p-value is kept only where the test holds its size."""
    assert_close(ours, theirs if has_p_value else [*theirs[:-1], np.nan], 1e-7)


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: "-".join(list(case.values())[:3]))
def test_they_equal_plm(case):
    data = WHOLE if case["data"] == "whole" else RAGGED
    fit = plm(FORMULA, data, index=INDEX, model=case["model"], effect=case["effect"])
    has_unit_effects = case["model"] == "within" and case["effect"] != "time"
    # The default order is a unit's length, which in a balanced panel reaches the next unit's same year.
    lag_is_a_year = (case["data"], case["model"]) == ("whole", "within")
    assert_equals_plm(pbgtest(fit), case["chisq"], has_p_value=not (has_unit_effects or lag_is_a_year))
    assert_equals_plm(pbgtest(fit, 2, type="F"), case["f"], has_p_value=not has_unit_effects)
    ours = {"group": corrected(fit), "sss": corrected(fit, "sss"), "time": corrected(fit, "HC1", "time")}
    ours |= {"hc3": corrected(fit, "HC3", "time"), "diagonal": corrected(fit, cluster="time", diagonal=True)}
    for name, values in ours.items():
        assert_close(values, case[name], 1e-7)
    for test, theirs in (case["across"] or {}).items():
        has_p_value = case["effect"] == "individual"
        assert_equals_plm(pcdtest(fit, test=test), theirs, has_p_value or "rho" in test)


def test_instruments_and_a_regression_for_each_unit():
    fit = plm(f"{FORMULA} | z + capital", RAGGED, index=INDEX)
    assert_close(corrected(fit, cluster="time"), R["instrumented"], 1e-8)
    assert_close(pcdtest(FORMULA, RAGGED, index=INDEX), R["apart"], 1e-7)
    short = WHOLE[WHOLE["year"] < 1938]
    with pytest.warns(FormulaCVWarning, match="tests the within model"):
        assert_close(pcdtest(FORMULA, short, index=INDEX), pcdtest(plm(FORMULA, short, index=INDEX)))


def test_pbgtest_of_a_formula_fits_the_model_that_is_named():
    fit = plm(FORMULA, WHOLE, index=INDEX)
    assert pbgtest(fit, 1).equals(pbgtest(FORMULA, 1, data=WHOLE, index=INDEX, model="within"))


def test_pcdtest_of_many_units_with_gaps_equals_the_pairwise_correlations():
    random = np.random.default_rng(1)
    data = pd.DataFrame({"firm": np.arange(3000) // 6, "year": np.arange(3000) % 6})
    data = data.assign(y=random.normal(size=3000)).sample(frac=0.6, random_state=1)
    fit = plm("y ~ 1", data, index=INDEX, model="pooling")
    rho = data.pivot(index="year", columns="firm", values="y").corr().to_numpy()
    with pytest.warns(FormulaCVWarning, match="too few periods"):
        assert_close(pcdtest(fit, test="absrho"), np.nanmean(np.abs(rho[np.triu_indices_from(rho, 1)])), 1e-6)


def test_a_weighted_within_model_equals_plm_if_each_unit_has_one_weight():
    fit, theirs = plm(FORMULA, RAGGED, index=INDEX, weights="size"), R["weighted"]
    assert_close(fit.tidy(), theirs["table"], 1e-7)
    assert_close(fixef(fit)[list(theirs["fixef"])], list(theirs["fixef"].values()), 1e-7)


def test_a_weighted_within_model_is_lm_with_dummies_and_ignores_rows_without_weight():
    data = RAGGED.assign(w=RAGGED["z"] * (RAGGED["size"] != 11) * (RAGGED["year"] + RAGGED["size"] != 1950))
    fit, kept = (
        plm(FORMULA, rows, index=INDEX, effect="twoways", weights="w") for rows in (data, data[data["w"] > 0])
    )
    dummies = lm(f"{FORMULA} + firm + factor(year)", data[data["w"] > 0], weights="w")
    assert_close(fit.tidy(), dummies.tidy().iloc[1:3], 1e-7)
    for result in (pcdtest, vcovBK, fixef, lambda one: fixef(one, type="dmean"), lambda one: pbgtest(one, 1)):
        assert_close(result(fit), result(kept), 1e-7)
