"""fixest's covariances and small-sample factors, against what tests/recorded/slopes.R recorded."""

import ast

import numpy as np
import pytest
from ragged_panel import ragged_panel

from conftest import assert_close, read_recorded
from formulacv import feols, fepois, ssc
from formulacv.errors import ArgumentError, DataError
from formulacv.r import se, summary, tidy
from formulacv.solvers.neighbours import products_within

R = read_recorded("slopes")
DATA = ragged_panel()
FORMULA = "log(invest) ~ log(value) + z | firm + year"


def factors(text):
    """`ssc` with one option as R writes it."""
    name, _, value = text.replace("FALSE", "False").partition(" = ")
    return ssc(**{name.replace(".", "_"): ast.literal_eval(value)} if text else {})


@pytest.mark.parametrize("theirs", R["panel"], ids=lambda case: f"{case['vcov']}, {case['ssc']}")
def test_panel(theirs):
    table = feols(FORMULA, DATA, vcov=theirs["vcov"], ssc=factors(theirs["ssc"])).tidy()
    assert_close(table["std_error"], theirs["se"], 1e-7)
    assert_close(table["p_value"], theirs["p"], 1e-6)


@pytest.mark.parametrize("theirs", R["series"], ids=lambda case: case["vcov"])
def test_one_series(theirs):
    series = DATA[DATA["firm"] == DATA["firm"].iloc[0]].sample(frac=1, random_state=1)
    options = {"vcov": theirs["vcov"], "ssc": factors(theirs["ssc"])}
    indexed = options | {"vcov": theirs["vcov"].removesuffix(" ~ year"), "index": "year"}
    for given in (options, indexed):
        table = feols("invest ~ value + capital", series, **given).tidy()
        assert_close(table["std_error"], theirs["se"], 1e-7)
        assert_close(table["p_value"], theirs["p"], 1e-6)


@pytest.mark.parametrize("theirs", R["slopes"], ids=lambda case: case["formula"])
def test_slopes_always_count(theirs):
    weights = "w" if theirs["weighted"] else None
    fit = feols(theirs["formula"], DATA, weights=weights, cluster="firm", ssc=ssc(K_fixef="none"))
    assert_close(fit.se(), theirs["none"], 1e-7)


def test_spellings():
    fit = feols(FORMULA, DATA, panel_id="~ firm + year")
    for names in [
        ("iid", "IID", "standard", "Normal"),
        ("hetero", "hc1", "HC1", "White"),
        ("DK(3) ~ year", "dk(3)", "driscoll_kraay(lag = 3)"),
        ("NW(2) ~ firm + year", "nw(2)", "newey_west(2)"),
        ("~ firm", "Cluster", "cluster ~ firm"),
    ]:
        for name in names:
            assert_close(se(fit, vcov=name), se(fit, se=names[0]))
            assert_close(fit.update(se=name).se(), se(fit, vcov=names[0]))
    assert ssc(adj=False, fixef_K="nested", cluster_adj=False) == ssc(K_adj=False, G_adj=False)
    assert_close(feols("log(invest) ~ log(value) + z", DATA, fixef=["firm", "year"]).tidy(), fit.tidy())


def test_summary_keeps_its_covariance():
    clustered = feols(FORMULA, DATA, cluster="sector")
    assert_close(tidy(summary(feols(FORMULA, DATA), cluster="~ sector")), clustered.tidy())


@pytest.mark.parametrize("vcov", ["conley(200)", "NW(2) ~ firm + year", "~ firm"])
def test_update_keeps_the_request(vcov):
    options = {"vcov": vcov, "ssc": ssc(K_adj=False)}
    refit = fepois("count ~ z | firm", DATA, **options).update(". ~ . + t")
    assert_close(refit.se(), fepois("count ~ z + t | firm", DATA, **options).se())


def test_update_of_effects_given_as_an_argument():
    fit = feols("invest ~ value", DATA, fixef="firm", cluster="firm")
    for change, effects in [(". ~ . + z", "firm"), (". ~ . + z | . + year", "firm + year")]:
        assert_close(
            fit.update(change).se(), feols(f"invest ~ value + z | {effects}", DATA, cluster="firm").se()
        )


def test_conley_within_no_distance_is_clustering_by_place():
    data = DATA.assign(lat=DATA["sector"], lon=DATA["w"])
    raw = ssc(K_adj=False, G_adj=False)
    clustered = feols(FORMULA, data, cluster="sector^w", ssc=raw)
    assert_close(feols(FORMULA, data, vcov="conley(1)", ssc=raw).se(), clustered.se())


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("angle", [0.01, 0.1, 0.6, 2.5, 5])
@pytest.mark.parametrize(
    ("south", "north", "width"), [(-90, 90, 360), (30, 50, 20), (80, 90, 360), (70, 80, 200)]
)
def test_tree_against_all_pairs(south, north, width, angle, flat):
    stream = np.random.default_rng(1)
    latitudes = stream.uniform(south, north, 700).round(1)
    longitudes = stream.uniform(-width / 2, width / 2, 700).round(1)
    values = stream.normal(size=(700, 2))
    lat = np.radians(latitudes)
    up = lat[:, None] - lat
    across = np.radians((longitudes[:, None] - longitudes + 180) % 360 - 180)
    haversine = np.sin(up / 2) ** 2 + np.outer(np.cos(lat), np.cos(lat)) * np.sin(across / 2) ** 2
    distances = 2 * np.arcsin(np.sqrt(haversine.clip(0, 1)))
    if flat:
        distances = np.hypot(up, across * np.cos((lat[:, None] + lat) / 2))
    expected = values.T @ (distances <= angle) @ values
    assert_close(
        products_within(np.stack([latitudes, longitudes]), values.T.copy(), angle, flat), expected, 1e-9, 1e-8
    )


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"vcov": "conley(100) ~ lon + lat"}, DataError, "between -90 and 90"),
        ({"vcov": "conley(100) ~ lat + year"}, DataError, "between -360 and 360"),
        ({"vcov": "conley(100) ~ firm + lon"}, DataError, "number of degrees"),
        ({"vcov": "conley(9000)"}, DataError, "shorter cutoff"),
        ({"vcov": "conley"}, ArgumentError, "needs a cutoff"),
        ({"vcov": "conley(100) ~ lat"}, ArgumentError, "takes 2 variables"),
        ({"vcov": "conley(100, 5)"}, ArgumentError, "pixel"),
        ({"vcov": "NW(2) ~ year"}, DataError, "name the unit"),
        ({"vcov": "DK(2)"}, ArgumentError, "each row's time"),
        ({"vcov": "DK(-2) ~ year"}, ArgumentError, "not negative"),
        ({"vcov": "hetero(2)"}, ArgumentError, "no options"),
        ({"vcov": "hetero", "se": "iid"}, ArgumentError, "only one"),
        ({"se": "hetero", "cluster": "firm"}, ArgumentError, "not both"),
        ({"ssc": {"K_adj": False}}, ArgumentError, "must come from ssc"),
        ({"fixef": "sector"}, ArgumentError, "not both"),
        ({"index": "year", "panel_id": "year"}, ArgumentError, "only one"),
    ],
)
def test_bad_requests(options, kind, message):
    with pytest.raises(kind, match=message):
        feols(FORMULA, DATA, **options)
