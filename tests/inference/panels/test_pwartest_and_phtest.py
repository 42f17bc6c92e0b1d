"""`pwartest` and `phtest`, against R (tests/recorded/panel_tests.R) and against their definitions."""

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, FormulaCVWarning, load_data, phtest, plm, pwartest
from formulacv.r import vcovHC

R = read_recorded("panel_tests")
FORMULA = "invest ~ value + capital"
INDEX = ["firm", "year"]
WHOLE = load_data("grunfeld").assign(size=lambda data: pd.factorize(data["firm"])[0] + 1)
RAGGED = WHOLE.query(
    "year - 1935 >= size % 4 and 1954 - year >= 3 - size % 4 and year + size != 1950"
).sample(frac=1, random_state=1)


def fit(data=WHOLE, **options):
    return plm(FORMULA, data, index=INDEX, **options)


@pytest.mark.parametrize(("name", "data"), [("whole", WHOLE), ("ragged", RAGGED)])
def test_they_equal_plm(name, data):
    def aux(**options):
        return phtest(FORMULA, data, index=INDEX, method="aux", **options)

    ours = {
        "pwartest": pwartest(fit(data)),
        "hc3": pwartest(FORMULA, data, index=INDEX, type="HC3"),
        "twoways": pwartest(fit(data, effect="twoways")),
        "aux": aux(),
        "aux_time": aux(effect="time"),
        "aux_twoways": aux(effect="twoways"),
        "robust": aux(vcov=vcovHC),
        "robust_hc1": aux(vcov=lambda x: vcovHC(x, method="white1", type="HC1")),
        "within_between": phtest(fit(data), fit(data, model="between")),
        "random_between": phtest(FORMULA, data, index=INDEX, model=["random", "between"]),
    }
    assert ours.keys() == R[name].keys()
    if name == "ragged":
        # Here R regresses the rows untransformed, so the next test checks the definition.
        del ours["aux_twoways"]
    for key, test in ours.items():
        # Eleven firms are too few for the p-value of a robust test.
        theirs = [*R[name][key][:-1], np.nan] if key.startswith("robust") else R[name][key]
        assert_close(test, theirs, 1e-6)


def test_the_two_way_regression_of_an_unbalanced_panel_is_generalised_least_squares():
    random = fit(RAGGED, model="random", effect="twoways")
    noise, *variances = random.ercomp()["var"]
    dummies = [pd.get_dummies(RAGGED[name]).to_numpy(float) for name in INDEX]
    covariance = noise * np.eye(len(RAGGED)) + sum(v * d @ d.T for v, d in zip(variances, dummies))
    x, both = RAGGED[["value", "capital"]].to_numpy(), np.hstack(dummies)
    within = x - both @ np.linalg.lstsq(both, x, rcond=None)[0]
    columns = np.column_stack([RAGGED["invest"], np.ones(len(x)), x, within])
    white = np.linalg.solve(np.linalg.cholesky(covariance), columns)
    small, large = (np.linalg.lstsq(white[:, 1:stop], white[:, 0], rcond=None)[1][0] for stop in (4, 6))
    found = phtest(fit(RAGGED, effect="twoways"), random, method="aux")
    assert_close(found["statistic"], (small - large) / large * (len(x) - 5), 1e-6)


@pytest.mark.parametrize("options", [{}, {"method": "aux"}, {"method": "aux", "vcov": vcovHC}])
def test_fits_in_either_order_equal_the_formula(options):
    expected = phtest(FORMULA, WHOLE, index=INDEX, **options)
    assert_close(phtest(fit(), fit(model="random"), **options), expected)
    assert_close(phtest(fit(model="random"), fit(), **options), expected)


def test_the_regression_leaves_out_what_varies_only_within_units():
    assert phtest(f"{FORMULA} + year", WHOLE, index=INDEX, method="aux")["df"] == 2


def test_a_wholly_negative_difference_gets_a_warning_and_no_p_value():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"firm": np.arange(300) // 10, "year": np.arange(300) % 10})
    effect = rng.normal(size=30)[data["firm"]]
    data["x"] = effect + 3 * rng.normal(size=300)
    data["y"] = data["x"] + 4 * effect + rng.normal(size=300)
    within, random = (plm("y ~ x", data, model=model) for model in ["within", "random"])
    difference = within.se()["x"] ** 2 - random.se()["x"] ** 2
    assert difference < 0
    for pair in [(within, random), (random, within)]:
        with pytest.warns(FormulaCVWarning, match="not positive definite"):
            test = phtest(*pair)
        assert_close(test["statistic"], (within.coef()["x"] - random.coef()["x"]) ** 2 / -difference)
        assert np.isnan(test["p_value"]) and "method='aux'" in str(test)
    assert phtest(within, random, method="aux")["p_value"] < 1e-6


def test_the_p_value_of_an_unbalanced_panel_does_not_depend_on_the_responses_origin():
    near, far = (
        phtest(
            f"I(invest + {shift}) ~ value + capital",
            RAGGED.query("size > 5 or year < 1941"),
            index=INDEX,
            method="aux",
        )
        for shift in (1e4, 1e5)
    )
    assert "not R's" in str(far) and not np.isclose(far["statistic"], near["statistic"])
    assert_close(near["p_value"], far["p_value"], 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pwartest(fit(model="random")), "within model"),
        (lambda: pwartest(fit(effect="time")), "individual or two-way"),
        (lambda: pwartest(fit(WHOLE.query("year < 1937"))), "more than two periods"),
        (lambda: pwartest(fit(), WHOLE), "only with a formula"),
        (lambda: phtest(fit(), fit(model="random"), vcov=vcovHC), "needs method='aux'"),
        (lambda: phtest(fit(), fit(model="pooling"), method="aux"), "a within and a random"),
        (lambda: phtest(fit(), fit(model="random"), method="aux", vcov=np.eye(2)), "must be a function"),
        (lambda: phtest(fit(), fit(model="random"), effect="time"), "only with a formula"),
        (lambda: phtest(FORMULA, WHOLE, "within", index=INDEX), "two models"),
    ],
)
def test_what_does_not_apply_is_refused(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call()
