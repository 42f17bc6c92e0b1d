"""Mixed models against dense algebra and plain loops, and their refusals."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import formulacv as fcv
from conftest import assert_close
from formulacv import FormulaCVError, glmer, lmer
from formulacv.extend.trials import simulated
from formulacv.r import Anova

DATA = simulated(4).assign(sector=lambda rows: rows["firm"] // 6)
DATA["y"] += np.sin(DATA["firm"]) * (1 + DATA["x"] / 2) + np.cos(DATA["year"]) + DATA["sector"] / 2
RANDOM = [
    "(1 | firm)",
    "(x | firm)",
    "(x || firm) + (1 | year)",
    "(1 | sector/firm)",
    "(x | firm) + (w | year)",
]


def henderson(fit):
    """The columns of both kinds of effect, and the inverse of their penalised cross-products."""
    blocks = [np.column_stack([np.ones(len(DATA)), DATA["x"]])]
    variances = fit.variances()
    for name, effects in fit.ranef().items():
        covariance = pd.DataFrame(0.0, effects.columns, effects.columns)
        for row in variances[variances["grp"] == name].itertuples():
            other = row.var1 if pd.isna(row.var2) else row.var2
            covariance.loc[row.var1, other] = covariance.loc[other, row.var1] = row.vcov
        sizes, vectors = np.linalg.eigh(covariance)
        columns = DATA.assign(**{"(Intercept)": 1.0})[effects.columns].to_numpy()
        dummies = pd.get_dummies(DATA[name.split(":")[0]]).to_numpy(float)
        blocks += [
            dummies * column[:, None] for column in (columns @ vectors * np.sqrt(sizes.clip(0))).T / fit.sigma
        ]
    columns = np.hstack(blocks)
    penalty = np.diag(np.arange(columns.shape[1]) >= 2)
    return columns, np.linalg.inv(columns.T @ (columns * DATA[["weight"]].to_numpy()) + penalty)


@pytest.mark.parametrize("random", RANDOM)
@pytest.mark.parametrize(("dense_cells", "fills_in"), [(10**9, 0.02), (0, 0.0), (0, 2.0)])
def test_dense_and_sparse_routes_solve_hendersons_equations(random, dense_cells, fills_in):
    with (
        mock.patch("formulacv.solvers.mixed.structure._DENSE_CELLS", dense_cells),
        mock.patch("formulacv.solvers.mixed.factorised._FILLS_IN", fills_in),
    ):
        fit = lmer(f"y ~ x + {random}", DATA, weights="weight")
        predicted = fit.predict(DATA, se_fit=True)
    columns, inverse = henderson(fit)
    hat = columns @ inverse @ columns.T
    assert_close(predicted["fit"], hat @ (DATA["weight"] * DATA["y"]), 0, 1e-8)
    assert_close(predicted["se_fit"], fit.sigma * np.sqrt(hat.diagonal()), 1e-7)
    assert_close(fit.df, hat.diagonal() @ DATA["weight"], 1e-6)
    assert_close(fit.log_lik, lmer(f"y ~ x + {random}", DATA, weights="weight").log_lik, 1e-10)


def test_a_balanced_design_has_the_classical_df_and_variances():
    fit = lmer("y ~ sector + (1 | firm)", DATA)
    means = fcv.lm("y ~ sector", DATA.groupby("firm")[["y", "sector"]].mean())
    assert_close(fit.tidy()["df"], [34, 34], 1e-4)
    assert_close(fit.tidy().drop(columns="df"), means.tidy(), 1e-3)
    assert_close(fcv.avg_slopes(fit, "sector")["p_value"], fit.tidy().loc["sector", "p_value"], 1e-4)


def test_a_variance_of_zero_is_reported():
    data = DATA.assign(y=DATA["y"] - DATA.groupby("firm")["y"].transform("mean"))
    fit = lmer("y ~ 1 + (1 | firm)", data)
    assert fit.is_singular and fit.variances()["vcov"].iloc[0] == 0
    assert "singular" in str(fit.summary())
    assert_close(fit.se(), fcv.lm("y ~ 1", data).se())


@pytest.mark.parametrize("size", [1e-2, 1e3])
def test_effects_of_very_different_sizes_are_found(size):
    within = DATA["z"] - DATA.groupby("firm")["z"].transform("mean")
    effects = np.sin(DATA["firm"])
    fit = lmer(
        "y ~ 1 + (1 | firm)",
        DATA.assign(y=1e5 + effects + within / max(size, 1)),
        weights=np.full(len(DATA), size),
    )
    error = (within / max(size, 1)).pow(2).sum() / (len(DATA) - 36)
    assert_close(
        fit.variances()["vcov"], [np.sin(np.arange(36)).var(ddof=1) - error / 12, size * error], 1e-4
    )


def test_a_slopes_units_and_origin_change_nothing():
    moved = lmer("y ~ x + (x | firm)", DATA.assign(x=2000 + DATA["x"] / 100))
    assert_close(moved.fitted(), lmer("y ~ x + (x | firm)", DATA).fitted(), 0, 1e-6)


def test_new_levels_need_leave_and_the_population_needs_no_groups():
    fit = lmer("y ~ x + (x | firm)", DATA)
    new = DATA.head(3).assign(firm=99)
    with pytest.raises(FormulaCVError, match="allow_new_levels=True"):
        fit.predict(new)
    population = fit.predict(new[["x"]], re_form="NA")
    assert_close(fit.predict(new, allow_new_levels=True), population)
    assert_close(population, fit.coef().iloc[0] + fit.coef().iloc[1] * new["x"])


def test_a_comparison_has_the_ml_fits_aic_and_the_reml_fits_predictions():
    formula = "y ~ x + (1 | firm)"
    cv = fcv.cv_lm([formula], DATA, folds="sector")
    assert_close(cv.table["aic"], lmer(formula, DATA, REML=False).glance()["aic"])
    test = DATA[DATA["sector"] == 2]
    expected = lmer(formula, DATA.drop(test.index)).predict(test, allow_new_levels=True)
    assert_close(cv.predictions().loc[test.index].squeeze(), expected, 1e-7)
    assert "random effect of 0" in str(cv)


def test_the_log_score_of_a_new_group_has_its_variance():
    formula = "y ~ x + (1 | firm)"
    losses = fcv.cv_lm([formula], DATA, folds="sector", type_measure="log_score").losses()
    test = DATA[DATA["sector"] == 2]
    fit = lmer(formula, DATA.drop(test.index))
    spread = np.sqrt(fit.variances()["vcov"].sum())
    expected = -stats.norm.logpdf(test["y"], fit.predict(test, re_form="NA"), spread)
    assert_close(losses.loc[test.index].squeeze(), expected, 1e-7)


def test_a_bare_formula_takes_the_comparisons_family():
    cv = fcv.cv_glm(["count ~ x + (1 | firm)"], DATA, family="poisson", folds="fold")
    assert_close(cv.table["aic"], glmer("count ~ x + (1 | firm)", DATA, family="poisson").glance()["aic"])


def test_each_terms_test_is_walds():
    fit = lmer("y ~ x + g + (1 | firm)", DATA)
    table = Anova(fit)
    assert table["df"].tolist() == [1, 2]
    assert_close(fcv.waldtest(fit, "g")["statistic"], table.loc["g", "statistic"])
    assert_close(table.loc["x", "statistic"], fit.tidy().loc["x", "statistic"] ** 2)


def test_a_grouping_variable_has_no_slope():
    fit = lmer("y ~ x + (1 | firm) + (1 | factor(year))", DATA)
    slopes = fcv.avg_slopes(fit)
    assert slopes["term"].tolist() == ["x"]
    assert_close(slopes["estimate"], [fit.tidy().loc["x", "estimate"]], 1e-6)


def test_predictions_for_dask():
    dd = pytest.importorskip("dask.dataframe")
    fit = lmer("y ~ x + (x | firm)", DATA)
    assert_close(fit.predict(dd.from_pandas(DATA[["x", "firm"]], npartitions=2)).compute(), fit.fitted())


def test_sandwiches_and_resamples_take_the_outermost_groups():
    fit = lmer("y ~ x + (1 | sector/firm)", DATA)
    assert_close(fit.robust().se(), fit.robust(cluster="sector").se())
    assert_close(fcv.boot(fit, R=5).se(), fcv.boot(fit, R=5, cluster="sector").se())
    with pytest.raises(FormulaCVError, match="within one cluster"):
        fit.robust(cluster="firm")
    for verb in (fcv.boot, lambda fit: fit.robust()):
        with pytest.raises(FormulaCVError, match="crossed"):
            verb(lmer("y ~ x + (1 | firm) + (1 | year)", DATA))


def test_a_group_level_test_has_its_size_with_few_groups():
    stream = np.random.default_rng(2)
    few = DATA[DATA["firm"] < 6]

    def rejects():
        y = stream.normal(size=6)[few["firm"]] + stream.normal(size=len(few))
        return lmer("y ~ I(firm < 3) + x + (1 | firm)", few.assign(y=y)).tidy()["p_value"].iloc[1] < 0.05

    assert 0.02 < np.mean([rejects() for _ in range(400)]) < 0.08


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lmer("y ~ x", DATA), "no random term"),
        (lambda: lmer("y ~ x + (1 | firm)", DATA, subset="firm == 1"), "only one level"),
        (lambda: lmer("y ~ x + (1 | firm:year)", DATA), "cannot be told from the errors"),
        (lambda: lmer("y ~ x + (1 | firm) + (x | firm)", DATA), r"\(Intercept\) in two terms"),
        (lambda: lmer("y ~ x + (x + I(2 * x) | firm)", DATA), "collinear"),
        (lambda: lmer("y ~ x + (poly(x, 9) | sector)", DATA), "55 variances"),
        (lambda: lmer("y ~ x + (0 | firm)", DATA), "needs a column"),
        (lambda: lmer("y ~ x + (x | 1)", DATA), "needs a grouping factor"),
        (lambda: lmer("I(2 * x) ~ x + (1 | firm)", DATA), "no variance"),
        (lambda: lmer("sin(firm) ~ 1 + (1 | firm)", DATA), "leave no error"),
        (lambda: lmer("y ~ x + (1 | firm)", DATA, REML="yes"), "REML"),
        (lambda: lmer("y ~ x + (1 | firm)", DATA).predict(re_form="~ (1 | firm)"), "re_form must be"),
        (lambda: glmer("y ~ x + (1 | firm)", DATA, family="gaussian"), "Use lmer"),
        (lambda: glmer("I(x > 0) ~ x + (1 | firm)", DATA, family="binomial"), "separation"),
        (lambda: fcv.lm("y ~ x + (1 | firm)", DATA), "lmer"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(FormulaCVError, match=words):
        call()


def test_a_large_crossing_is_refused():
    stream = np.random.default_rng(1)
    data = pd.DataFrame({"a": stream.integers(0, 9000, 40_000), "b": stream.integers(0, 7000, 40_000)})
    with pytest.raises(FormulaCVError, match="cross the largest one"):
        lmer("y ~ (1 | a) + (1 | b)", data.assign(y=stream.normal(size=40_000)))
