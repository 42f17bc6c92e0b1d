"""A coefficient that only one or two clusters inform keeps its SE, and has no p-value or interval."""

import pickle

import numpy as np
import pytest
from simulated import INDEX, panel

import formulacv as fcv
from conftest import assert_close, inner
from formulacv.r import coefci, coeftable, coeftest, lm_robust, vcovCL

DATA = panel(40, 24).eval("on = (firm == 0) * (year > 2011) * 1").eval("treated = firm % 2")
DATA["count"] = np.random.default_rng(2).negative_binomial(2, 0.5, len(DATA))
DATA["grade"] = DATA["count"].clip(upper=2).astype("category")

FITS = {
    "lm": lambda: fcv.lm("e ~ x + on", DATA, weights="w"),
    "glm": lambda: fcv.glm("count ~ x + on", DATA, family="poisson"),
    "feols": lambda: fcv.feols("e ~ x + on | firm + year", DATA),
    "fepois": lambda: fcv.fepois("count ~ x + on | firm + year", DATA),
    "plm": lambda: fcv.plm("e ~ x + on", DATA, index=INDEX, model="random"),
    "ivreg": lambda: fcv.ivreg("e ~ x + on | I(x + z) + on", DATA),
    "tobit": lambda: fcv.tobit("count ~ x + on", DATA),
    "glm_nb": lambda: fcv.glm_nb("count ~ x + on", DATA),
    "hurdle": lambda: fcv.hurdle("count ~ x + on", DATA),
    "polr": lambda: fcv.polr("grade ~ x + on", DATA),
    "multinom": lambda: fcv.multinom("grade ~ x + on", DATA),
    "rq": lambda: fcv.rq("e ~ x + on", DATA, tau=0.47),
}


@pytest.mark.parametrize("name", FITS)
def test_one_treated_cluster_has_no_test(name):
    fit = pickle.loads(pickle.dumps(FITS[name]().robust(cluster="firm")))
    table = fit.tidy(conf_int=True)
    alone = table.index.str.endswith("on")
    assert alone.any()
    assert table["std_error"].notna().all()
    assert table["p_value"].isna().tolist() == alone.tolist()
    assert table.loc[alone, ["conf_low", "conf_high"]].isna().all(axis=None)
    assert coeftest(fit).iloc[:, 3].isna().tolist() == alone.tolist()
    assert coefci(fit).iloc[:, 0].isna().tolist() == alone.tolist()
    assert "Only one or two clusters" in str(fit.summary())


@pytest.mark.parametrize(
    ("units", "treated", "withheld"), [(40, 2, True), (40, 4, False), (10, 1, True), (10, 2, False)]
)
def test_the_rule(units, treated, withheld):
    data = panel(units, 6).eval(f"on = (firm < {treated}) * (year > 2002) * 1")
    fit = fcv.feols("e ~ on | firm + year", data, cluster="firm")
    assert np.isnan([fit.tidy().loc["on", "p_value"], fit.glance()["p_value"]]).tolist() == [withheld] * 2


def test_pulls_are_those_of_weighted_least_squares():
    fit = FITS["lm"]()
    x = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.on])
    weighed = x.T * DATA.w.to_numpy()
    assert_close(
        inner(fit).row_influence(inner(fit).bread_root).T, np.linalg.solve(weighed @ x, weighed), atol=1e-12
    )


def test_an_event_study_under_driscoll_kraay():
    fit = fcv.feols("e ~ x + i(year, treated, ref = 2005) | firm + year", DATA, index=INDEX, vcov="DK")
    assert coeftable(fit).iloc[:, 3].notna().tolist() == [True] + [False] * 23
    assert "Only one or two periods" in str(fit.summary())
    assert "no interval" in fit.iplot().get_title("left")
    assert fit.robust(cluster="firm").tidy().notna().all(axis=None)


def test_a_fit_on_dask_keeps_its_verdict():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA[["e", "x", "on", "firm"]], npartitions=3)
    fit = pickle.loads(pickle.dumps(fcv.lm("e ~ x + on", frame).robust(cluster="firm")))
    assert fit.tidy()["p_value"].isna().tolist() == [False, False, True]


def test_unequal_means_alone_do_not_withhold():
    for seed in range(10):
        data = panel(50, 10, seed).eval("y = exp(2 + u + e / 2)").round({"y": 0})
        assert fcv.fepois("y ~ x | firm", data, cluster="firm").tidy().notna().all(axis=None)


def test_other_routes():
    plain = fcv.lm("e ~ x + on", DATA)
    assert np.isnan(lm_robust("e ~ x + on", DATA, clusters="firm").tidy().loc["on", "p_value"])
    assert np.isnan(plain.robust(cluster="year + firm").tidy().loc["on", "p_value"])
    assert fcv.avg_slopes(plain.robust(cluster="firm"))["p_value"].isna().sum() == 1
    assert coeftest(plain, vcovCL(plain, "firm")).notna().all(axis=None)
