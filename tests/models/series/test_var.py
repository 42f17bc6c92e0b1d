import numpy as np
import pytest
from matplotlib.figure import Figure

from conftest import assert_close, read_recorded
from formulacv import VAR, FormulaCVError, VARselect, dynlm, load_data, r

R = read_recorded("forecasters")["systems"]
MACRO = load_data("macro")
THREE = MACRO[["unemp", "tbilrate", "infl"]]
FIT = VAR(y=THREE, p=2, type="both", season=4)


def test_the_estimates_are_rs():
    assert list(FIT.coef().columns) == R["names"]
    assert_close(FIT.coef(), R["coef"], 1e-8)
    assert_close(FIT.se().loc["tbilrate"], R["se"])
    assert_close([FIT.log_lik, r.AIC(FIT)], [R["log_lik"], R["aic"]])
    assert_close(r.roots(FIT), R["roots"])
    assert_close(r.summary(FIT.varresult["infl"]).adj_r_squared, R["r2"])


def test_the_forecasts_are_rs():
    assert_close(FIT.predict(n_ahead=5, ci=0.8).fcst["infl"], R["forecasts"])
    assert_close(
        FIT.forecast(5, level=0.8, response="infl")[["fit", "lwr", "upr"]], np.array(R["forecasts"])[:, :3]
    )
    driven = VAR(THREE.iloc[:, :2], 3, exogen=THREE["infl"])
    assert_close(driven.predict(n_ahead=2, dumvar=[1, 2])["unemp"], R["driven"])
    with pytest.raises(FormulaCVError, match="future of 'infl'"):
        driven.forecast(2)


def test_the_responses_and_their_bootstrap_limits_are_rs():
    assert_close(r.irf(FIT, "tbilrate", "unemp", 5, runs=30, ci=0.9, seed=7), R["responses"], 1e-7, 1e-12)
    assert_close(
        FIT.irf("infl", "tbilrate", ortho=False, cumulative=True, boot=False)["estimate"], R["summed"]
    )
    assert_close(r.fevd(FIT, 4).loc["tbilrate"], R["shares"])
    assert_close(FIT.irf(boot=False).loc["tbilrate", "unemp"].iloc[:6], np.array(R["responses"])[:, :1])


def test_the_tests_and_the_choice_of_lags_are_rs():
    assert_close(
        r.causality(FIT, ["unemp", "infl"])[["statistic", "p_value"]].to_numpy().ravel(), R["tests"], 1e-7
    )
    assert_close(VARselect(THREE, 5, "trend").criteria, R["criteria"])
    assert_close(VAR("unemp ~ .", THREE, lag_max=6, ic="SC").coef(), R["chosen"])


def test_a_robust_var_has_each_equations_robust_errors():
    robust = VAR("unemp ~ tbilrate", MACRO, p=2).robust("HC1")
    alone = dynlm("unemp ~ L(unemp) + L(tbilrate) + L(unemp, 2) + L(tbilrate, 2)", MACRO).robust("HC1")
    assert_close(robust.se().loc["unemp"], np.roll(alone.se(), -1))
    assert_close(robust.varresult["unemp"].se(), robust.se().loc["unemp"])


def test_a_gap_costs_only_the_periods_whose_lags_it_is():
    holed = THREE.drop(THREE.index[50])
    fit = VAR(holed.iloc[::-1], 2)
    assert fit.nobs == 203 - 2 - 3
    assert_close(
        fit.fitted(), dynlm("unemp ~ L(unemp, 1:2) + L(tbilrate, 1:2) + L(infl, 1:2)", holed).fitted()
    )
    assert_close(fit.predict(holed.iloc[-5:]), fit.fitted().iloc[-5:])


def test_the_granger_test_has_its_size():
    stream = np.random.default_rng(1)
    p_values = [VAR(stream.normal(size=(80, 2)), 2).causality()["p_value"] for _ in range(200)]
    assert (np.mean(np.less(p_values, 0.05), axis=0) < 0.1).all()


def test_the_tables_plot_themselves():
    table = FIT.irf("tbilrate", ["unemp", "infl"], runs=5)
    panels = table.plot(Figure().subplots(2))
    assert_close(panels[1].lines[1].get_ydata(), table.loc["tbilrate", "infl"]["estimate"])
    assert len(FIT.fevd().plot(Figure().subplots(3))) == 3


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: VAR("unemp ~ 1", MACRO), "two series"),
        (lambda: VAR("unemp ~ infl * pop", MACRO), "only lists its series"),
        (lambda: VAR("unemp ~ f(infl)", MACRO), "looks ahead"),
        (lambda: VAR("unemp ~ season()", MACRO), "exogen"),
        (lambda: VAR("unemp ~ infl", MACRO, exogen="~ L(unemp, 5)"), "own series"),
        (lambda: VAR(THREE.iloc[:12], 3), "too short"),
        (lambda: VAR(THREE.assign(infl=1.0)), "is constant"),
        (lambda: VAR("unemp ~ infl + I(2 * infl)", MACRO), "explain"),
        (lambda: VAR(THREE, 2, lag_max=4), "either p"),
        (lambda: FIT.irf("rate"), "impulse must be one of"),
        (lambda: FIT.causality(list(THREE)), "every series"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(call, words):
    with pytest.raises(FormulaCVError, match=words):
        call()
