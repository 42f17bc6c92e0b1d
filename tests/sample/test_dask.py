"""Fits on a Dask DataFrame equal those in memory, whatever the partitions and workers."""

import os
import pickle
import subprocess
import sys
from functools import partial
from itertools import pairwise
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import formulacv as fcv
from conftest import assert_close, inner
from formulacv import FormulaCVError, FormulaCVWarning, anova, cv_glmnet, cv_lm, kfold, linear_hypothesis, lm

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")


def make_data(n=600):
    rng = np.random.default_rng(5)
    data = pd.DataFrame(
        {
            "x": rng.normal(size=n),
            "z": rng.lognormal(size=n),
            "year": rng.integers(1990, 2021, n),
            # Sorted, so that no partition has every level.
            "g": np.sort(rng.choice(["a", "B", "c", "d"], n)),
            "k": np.sort(rng.integers(1, 4, n))[::-1],
            "w": rng.integers(0, 4, n) / 2,
            "fold": rng.integers(1, 6, n),
            "firm": rng.integers(0, 40, n),
        }
    )
    data["y"] = data.x + np.sin(data.z) + (data.g == "c") + (data.year - 2000) ** 2 / 200 + rng.normal(size=n)
    data.loc[::17, "x"] = data.loc[3::50, "y"] = data.loc[5::90, "w"] = np.nan
    data.loc[7::80, "g"] = None
    return data


DATA = make_data()


def spread(data, cuts=(0, 0, 1, 130, 130, 300, 302, 450, 500, 550, None)):
    """Uneven partitions, with empty ones and one of a single row."""
    pieces = [data.iloc[start:end] for start, end in pairwise(cuts)]
    return dd.from_map(lambda at: pieces[at], range(len(pieces)), meta=data.iloc[:0], enforce_metadata=False)


@pytest.fixture(autouse=True)
def on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def assert_same_table(ours, theirs, rtol=1e-8):
    pd.testing.assert_frame_equal(ours, theirs, rtol=rtol, atol=1e-11)


def assert_same_fit(ours, theirs):
    assert_same_table(ours.tidy(conf_int=True), theirs.tidy(conf_int=True))
    assert_close(ours.glance(), theirs.glance(), 1e-8)
    assert inner(ours).sample.dropped == inner(theirs).sample.dropped


def assert_same_comparison(ours, theirs):
    assert_same_table(ours.table, theirs.table)
    assert_same_table(ours.by_fold, theirs.by_fold)
    assert str(ours) == without_set(theirs)


def without_set(cv, written=str):
    """The confidence set needs single rows, so a printout from Dask does not have it."""
    with mock.patch.object(type(cv), "_inside", None):
        return written(cv)


def halved(x):
    return x / 2


def centred(x):
    return x - x.mean()


CHOSEN = ["a", "d"]

FORMULAS = [
    "y ~ .",
    "y ~ x * g + factor(k) + offset(z)",
    "y ~ 0 + g:x + I(z > 1)",
    "y ~ poly(year, 8, raw=TRUE)",
    "y ~ I(year^2) + year + x + I(2 * x)",
    "y ~ poly(z, 5) + poly(log(year), k, degree=2)",
    "scale(y) ~ scale(x) + scale(z, center=FALSE) + scale(year, 2000)",
    "y ~ I((z - mean(z)) / sd(z)) + I(x > mean(x, na.rm=TRUE)) + I(k / sum(k, 1) + var(z))",
    "y ~ cut(log(z), 3) + I(year / max(year)) + poly(scale(x), 2)",
    "y ~ ns(z, knots=c(1, 2)) + bs(year, knots=2005, Boundary.knots=c(1980, 2030))",
    "y ~ relevel(factor(g), 'c') + factor(k, labels=c('p', 'q', 'r')) + as.numeric(factor(year))",
    "y ~ C(g, contr.sum) + ordered(k) + interaction(fold > 2, z > 1)",
    "y ~ halved(x) + I(g %in% CHOSEN)",
]


@pytest.mark.parametrize("formula", FORMULAS)
@pytest.mark.parametrize("options", [{}, {"weights": "w / mean(z)", "subset": "z < 4 & year > 1991"}])
def test_lm_equals_the_fit_in_memory(formula, options):
    ours, theirs = lm(formula, spread(DATA), **options), lm(formula, DATA, **options)
    assert_same_fit(ours, theirs)
    assert_same_table(anova(ours), anova(theirs))
    new = DATA.query("z < 4 and year > 1991")
    assert_close(ours.predict(new), theirs.predict(new), 1e-8, 1e-10)


@pytest.mark.parametrize("formula", FORMULAS)
def test_cv_lm_equals_the_comparison_in_memory(formula):
    options = {"folds": "fold %% 3", "weights": "w", "subset": "year > 1991"}
    ours, theirs = cv_lm(formula, spread(DATA), **options), cv_lm(formula, DATA, **options)
    assert_same_comparison(ours, theirs)
    assert_same_fit(ours.fit(), theirs.fit())


@pytest.mark.parametrize(
    "folds",
    [
        10,
        kfold(4, draw="cv.glm"),
        "fold",
        "g",
        kfold(3, repeats=2, strata="k"),
        kfold(4, group="firm^k"),
        fcv.rolling("year", horizon=4),
    ],
)
def test_folds_are_those_in_memory(folds):
    formulas, grid = ["y ~ poly(year, d) + g", "y ~ x + offset(z)"], {"d": [1, 2, 6]}
    data = DATA.dropna().head(500)
    ours, theirs = (cv_lm(formulas, one, grid=grid, folds=folds, seed=3) for one in (spread(data), data))
    assert_same_comparison(ours, theirs)
    assert [ours.best(name) for name in ("1se", "bic")] == [theirs.best(name) for name in ("1se", "bic")]
    assert ours.plot().lines
    assert ours.to_latex() == without_set(theirs, type(theirs).to_latex)


def test_other_losses_and_models_equal_those_in_memory():
    candidates = [
        "y ~ x + g",
        "y ~ cut(z, 2)",
        fcv.lasso("y ~ x + z + g", folds=3),
        fcv.best_of(["y ~ x", "y ~ z"], by="bic"),
    ]
    data, options = DATA.dropna(), {"folds": "fold %% 2", "type_measure": ["mae", "rmse"], "weights": "w"}
    ours, theirs = (fcv.compare(candidates, one, **options) for one in (spread(data), data))
    assert_same_table(ours.table, theirs.table, 1e-6)
    assert_close(ours.predict(spread(data)).compute(), theirs.predict(data))
    assert_same_table(ours.test(data), theirs.test(data), 1e-6)
    for search in (fcv.glmnet, partial(fcv.regsubsets, folds=3), partial(cv_glmnet, type_measure="mae")):
        assert_same_table(*(search("y ~ x + z + g", one).table for one in (spread(data), data)), 1e-6)


def test_notes_and_exact_fits_are_as_in_memory():
    data = DATA.dropna().assign(exact=lambda d: 2 * d.x + 1, lone=lambda d: 1.0 * (d.z == d.z.max()))
    for formulas in (["exact ~ x + z", "exact ~ x", "exact ~ x + k"], ["y ~ x + lone", "y ~ x"]):
        ours, theirs = (cv_lm(formulas, one) for one in (spread(data), data))
        assert ours.best("aic") == theirs.best("aic")
    assert "rank-deficient" in str(ours) and str(ours) == without_set(theirs)


def test_a_level_that_one_fold_has_gets_the_average_as_in_memory():
    data = DATA.assign(g=DATA.g.mask((DATA.fold == 2) & (DATA.z > 3), "A rare one"))
    ours, theirs = (cv_lm(["y ~ x * g", "y ~ x"], one, folds="fold") for one in (spread(data), data))
    assert_same_comparison(ours, theirs)
    assert "average over levels" in str(ours)


@pytest.mark.parametrize(
    "options",
    [
        {"foldid": "fold"},
        {"seed": 4, "alpha": 0, "weights": "w", "offset": "z", "subset": "firm > 1"},
        {"nfolds": 5, "alpha": 0.5, "penalty_factor": {"g": 0}},
    ],
)
def test_cv_glmnet_equals_the_path_in_memory(options):
    formula = "y ~ x * g + ns(z, knots=1) + poly(year, 3)"
    ours, theirs = cv_glmnet(formula, spread(DATA), **options), cv_glmnet(formula, DATA, **options)
    assert_same_table(ours.table, theirs.table, 1e-6)
    assert_close(ours.coef("lambda.min"), theirs.coef("lambda.min"), 1e-6)
    assert str(ours) == str(theirs)
    assert_close(pickle.loads(pickle.dumps(ours)).predict(spread(DATA)).compute(), theirs.predict(DATA), 1e-6)


def test_categories_keep_their_order_or_are_pooled():
    known = DATA.assign(g=pd.Categorical(DATA.g, ["d", "unused", "a", "c", "B"]))
    assert_same_fit(lm("y ~ g", spread(known)), lm("y ~ g", known))
    unknown = dd.from_pandas(DATA[::-1].reset_index(drop=True), npartitions=11).astype({"g": "category"})
    assert_same_fit(lm("y ~ g", unknown), lm("y ~ g", DATA.astype({"g": "category"})))
    assert_close(lm("y ~ g", unknown).predict(unknown).compute(), lm("y ~ g", DATA).predict(DATA)[::-1])


def test_codes_that_repeat_are_categories_and_misread_numbers_are_not():
    data = DATA.assign(firm=DATA.firm.astype(str), z=DATA.z.astype(str).mask(DATA.index == 400, "?"))
    assert_same_fit(lm("y ~ firm", spread(data)), lm("y ~ firm", data))
    with pytest.raises(FormulaCVError, match=r"because of the value '\?'"):
        lm("y ~ z", spread(data))


def test_parquet_files_give_only_the_columns_that_are_named(tmp_path):
    wide = DATA.assign(**{f"spare{at}": DATA.z for at in range(30)})
    dd.from_pandas(wide, npartitions=12).to_parquet(tmp_path)
    data = dd.read_parquet(tmp_path)
    ours, theirs = ([lm(f"z ~ {right}", one) for right in ("k", "k + year + fold")] for one in (data, DATA))
    assert_same_table(anova(*ours), anova(*theirs))
    assert_close(ours[0].robust(cluster="firm").se(), theirs[0].robust(cluster="firm").se())
    (piece,) = dask.compute(inner(ours[0]).sample.partitions.pieces[0])
    assert piece.shape == (50, 2)


def test_any_storage_and_heavy_tails_give_the_fit_in_memory():
    data = DATA.assign(
        k=DATA.k.astype("Int64").mask(DATA.index < 140),
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.firm, "D"),
        flag=DATA.z > 1,
        wild=DATA.z**4,
    ).set_index("firm")
    formula = "y ~ factor(k) + day + flag + log1p(firm) + poly(wild, 5, raw=TRUE)"
    assert_same_fit(lm(formula, spread(data)), lm(formula, data))


def test_update_keeps_the_variables_that_the_fit_took():
    degree = 2
    fit = lm("y ~ poly(z, degree)", spread(DATA))
    degree = 3  # noqa: F841
    assert fit.update(". ~ . + x").rank == 4


def test_a_function_is_tried_on_missing_values_however_late_they_come():
    def filled(x):
        return x.fillna(x.mean())

    data = pd.concat([DATA.dropna()] * 4 + [DATA], ignore_index=True)
    with pytest.raises(FormulaCVError, match="looks across the rows"):
        lm("y ~ filled(x)", dd.from_pandas(data, npartitions=1))


def test_inference_is_that_in_memory():
    ours, theirs = (lm("y ~ x + g + poly(year, 2)", one, weights="w") for one in (spread(DATA), DATA))
    for options in [
        {},
        {"type": "HC1"},
        {"type": "HC2"},
        {"cluster": "firm"},
        {"cluster": "~ g"},
        {"cluster": "firm + g^k"},
    ]:
        assert_same_table(ours.robust(**options).vcov(), theirs.robust(**options).vcov())
    assert_close(linear_hypothesis(ours, "gB = gc"), linear_hypothesis(theirs, "gB = gc"))
    assert_same_table(*(anova(fit.update(". ~ . - poly(year, 2)"), fit) for fit in (ours, theirs)))
    assert str(ours.summary()).partition("Coeff")[2] == str(theirs.summary()).partition("Coeff")[2]
    assert repr(ours) == repr(theirs)
    with pytest.raises(FormulaCVError, match="differ in their rows"):
        anova(ours.update(". ~ . - x"), ours)


@pytest.mark.parametrize("options", [{}, {"interval": "prediction", "se_fit": True}])
def test_predictions_for_a_dask_frame_are_lazy(options):
    theirs = lm("y ~ x + g + poly(z, 2)", DATA)
    for fit in (theirs, lm(theirs.formula, spread(DATA))):
        assert_close(fit.predict(spread(DATA), **options).compute(), theirs.predict(DATA, **options))
        assert dask.is_dask_collection(fit.predict(unreadable(), **options))


def test_results_pickle_without_their_data():
    data = spread(pd.concat([DATA] * 30))
    for result in (lm("y ~ poly(x, 2) + g", data), cv_lm("y ~ x + g", data), cv_glmnet("y ~ x + g", data)):
        stored = pickle.dumps(result)
        assert len(stored) < 30_000 and b"dask" not in stored
        assert str(pickle.loads(stored)) == str(result)
    with pytest.raises(FormulaCVError, match="before pickling"):
        pickle.loads(pickle.dumps(cv_lm("y ~ x", data))).fit()


def test_whatever_needs_the_rows_says_so():
    fit, cv = lm("y ~ x", spread(DATA)), cv_lm("y ~ x", spread(DATA))
    calls = [fit.fitted, fit.residuals, fit.hatvalues, fit.augment, fit.predict, fit.plot, fit.plot_fit]
    calls += [fit.to_statsmodels, cv.predictions, cv.plot_fit, lambda: cv.foldid, partial(fcv.step, fit)]
    calls += [partial(fcv.boot, fit)]
    for call in calls:
        with pytest.raises(FormulaCVError, match="needs every row in memory"):
            call()


def unreadable():
    def read(_):
        raise AssertionError("a partition was computed")

    return dd.from_map(read, [0, 1], meta=DATA.iloc[:0])


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda d: lm("y ~ ns(x, 4)", d), r"ns\(x, 4\) puts its knots at quantiles.*Give knots"),
        (lambda d: cv_lm("y ~ I(x > median(x))", d), r"median\(x\) needs the rows in order"),
        (lambda d: cv_glmnet("y ~ x + cut(z, quantile(z))", d), r"quantile\(z\) needs"),
        (lambda d: lm("y ~ ave(x, g)", d), r"ave\(x, g\) looks across the rows"),
        (lambda d: lm("y ~ seq_along(x)", d), "looks across the rows"),
        (lambda d: lm("y ~ I(k %in% fold)", d), "whole column"),
        (lambda d: lm("y ~ yaer", d), "Did you mean 'year'"),
        (lambda d: lm("y ~ lgo(x)", d), "no function"),
        (lambda d: lm("y ~ x", d, weights=d.w), "weights must be a column's name"),
        (lambda d: lm("y ~ x", DATA, weights=d.w), "Dask Series cannot be used"),
        (lambda d: fcv.glm("y ~ x", d, start=[0, 0]), "start= is not taken"),
        (lambda d: fcv.model_matrix("y ~ x", d), "cannot be used"),
        (lambda d: fcv.boot(d, len), "cannot be used"),
        (lambda d: fcv.boot(d.x, len), "cannot be used"),
        (lambda d: fcv.split(d), "cannot be used"),
        (lambda d: cv_glmnet(d[["x", "z"]], d.y), "cannot be used"),
        (lambda d: cv_glmnet(d[["x", "z"]].values, d.y), "cannot be used"),
        (lambda d: cv_lm("y ~ x", d, folds=d.fold), "folds must be a column's name"),
    ],
)
def test_refusals_come_before_any_partition_is_read(call, words):
    with pytest.raises(FormulaCVError, match=words):
        call(unreadable())


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda d: lm("y ~ log(w)", d), r"in partition \d, log\(w\) is infinite in"),
        (lambda d: lm("y ~ x", d, weights="x"), "not negative"),
        (lambda d: lm("y ~ x", d, weights="0 * z"), "all zero"),
        (lambda d: lm("y ~ x", d, subset="z < 0"), "true for no row"),
        (lambda d: lm("y ~ x", d, subset="k"), "must be a condition"),
        (lambda d: lm("y ~ I(x * NA)", d), "no row is complete"),
        (lambda d: lm("y ~ x", d[d.z < 0]), "has no rows"),
        (lambda d: lm("y ~ g", d, subset="g == 'a'"), "only one level"),
        (lambda d: lm("g ~ x", d), "response g is text"),
        (lambda d: lm("y ~ I(x - mean(x))", d), "na.rm"),
        (lambda d: lm("y ~ poly(k, 3)", d), "distinct values, which is 3"),
        (lambda d: lm("y ~ centred(z)", d), r"centred\(z\) looks across the rows"),
        (lambda d: lm("y ~ x", d).robust("HAC", lag=2), "needs every row"),
        (lambda d: cv_glmnet("I(y > 0) ~ x + z", d, family="binomial"), "needs every row"),
        (lambda d: fcv.glm("I(x > 0) ~ x + z", d, family="binomial"), "separation in .*'x'"),
        (lambda d: cv_lm(["z ~ x", "log(z) ~ x"], d), "needs every row"),
        (lambda d: cv_lm("y ~ x", d, folds=fcv.holdout()), "needs every row"),
        (lambda d: cv_lm("y ~ x", d, folds="loo"), "the limit is 100"),
        (lambda d: cv_lm("y ~ x", d, n_jobs=2), "n_jobs does nothing"),
        (lambda d: cv_lm("y ~ x", d, folds="w"), "fold id is missing"),
        (lambda d: cv_lm("y ~ x", d, folds="0 * k"), "all the same"),
        (lambda d: cv_lm("y ~ x", d, folds="z"), "the limit is 100"),
        (lambda d: cv_glmnet("I(0 * y + 2) ~ x + z", d), "constant, always 2"),
    ],
)
def test_bad_data_is_refused(call, words):
    with pytest.raises(FormulaCVError, match=words):
        call(spread(DATA))


def test_undefined_rows_are_counted_over_all_partitions():
    with pytest.warns(FormulaCVWarning, match=f"undefined in {(DATA.x < 0).sum()} of the rows"):
        lm("y ~ log(x)", spread(DATA))


def test_rows_that_change_between_passes_are_refused():
    sizes = iter(range(100, 200))
    with pytest.raises(FormulaCVError, match="changed between passes"):
        lm("k ~ z", dd.from_map(lambda _: DATA.head(next(sizes)), [0], meta=DATA.iloc[:0]))


def test_dask_is_not_imported_for_pandas_and_needs_no_cluster():
    script = (
        "import sys, formulacv as f; d = f.load_data('auto'); f.lm('mpg ~ year', d).predict(d);"
        "f.cv_lm('mpg ~ year', d); f.cv_glmnet; assert 'dask' not in sys.modules;"
        "import dask.dataframe as dd; assert f.lm('mpg ~ year', dd.from_pandas(d, npartitions=3)).nobs == 392"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def every_number(data):
    fit, cv = lm("y ~ poly(z, 3) + x * g", data), cv_lm(["y ~ x", "y ~ x + g"], data)
    return [fit.tidy().to_numpy(), cv.table.to_numpy(), cv_glmnet("y ~ x * g + z", data).cvm]


def test_results_do_not_depend_on_the_workers_even_if_one_dies(client, tmp_path):
    pieces, here, armed = (
        [DATA.iloc[at : at + 60] for at in range(0, 600, 60)],
        os.getpid(),
        tmp_path / "armed",
    )

    def read(at, passes=tmp_path / "passes"):
        if at == 6 and os.getpid() != here and armed.exists():
            # The fourth pass is the one that factors the rows.
            passes.write_text(passes.read_text() + ".")
            if len(passes.read_text()) == 4:
                armed.unlink()
                os._exit(1)
        return pieces[at]

    data = dd.from_map(read, range(10), meta=DATA.iloc[:0])
    alone = every_number(data)
    before = set(client.run(os.getpid).values())
    (tmp_path / "passes").touch()
    for dies in (False, True):
        if dies:
            armed.touch()
        with dask.config.set(scheduler="distributed"):
            for ours, theirs in zip(every_number(data), alone):
                np.testing.assert_array_equal(ours, theirs)
    client.wait_for_workers(2, timeout=30)
    assert not armed.exists() and set(client.run(os.getpid).values()) != before


def test_joblib_spreads_refits_over_the_cluster(client):
    import joblib

    data = DATA.dropna()
    candidates = [fcv.stepwise("y ~ x + z + g"), fcv.best_of(["y ~ x", "y ~ x + z"])]
    jobs = [
        lambda n_jobs: fcv.compare(candidates, data, folds=4, n_jobs=n_jobs).table,
        lambda n_jobs: fcv.boot(data, lambda rows: rows.z.median(), R=40, n_jobs=n_jobs).table,
    ]
    for job in jobs:
        with (
            joblib.parallel_config(backend="dask", client=client),
            distributed.get_task_stream(client) as ran,
        ):
            there = job(-1)
        assert len({task["worker"] for task in ran.data}) == 2
        pd.testing.assert_frame_equal(there, job(1), check_exact=True)


def test_objects_that_dask_made_into_text_are_refused():
    days = pd.date_range("2020", periods=len(DATA)).date
    data = dd.from_pandas(DATA.assign(day=days, flag=(DATA["x"] > 0).astype(object)), npartitions=2)
    for formula in ["y ~ day", "y ~ I(flag == TRUE)"]:
        with pytest.raises(fcv.FormulaCVError, match=r"as Dask makes of Python objects|never equal it"):
            lm(formula, data)


@pytest.mark.parametrize("right", ["t", "difftime(t, mean(t), units = 'days')", "poly(t, 2)"])
def test_one_time_of_day_makes_every_partition_count_in_seconds(right):
    data = DATA.assign(t=pd.date_range("2020", periods=len(DATA)))
    data.loc[data.index[len(data) // 2], "t"] += pd.Timedelta(hours=5)
    ours, theirs = (lm(f"y ~ {right}", one) for one in (dd.from_pandas(data, npartitions=4), data))
    assert_close(ours.coef(), theirs.coef(), 1e-7)
    with pytest.raises(fcv.FormulaCVError, match="needs a unit"):
        lm("y ~ I(t - min(t))", dd.from_pandas(data, npartitions=4))


GLMS = [
    ("binomial", "I(y > 1.5) ~ poly(x, 2) + g", {}),
    ("binomial(link = 'probit')", "factor(ifelse(y > 1.5, 'yes', 'no')) ~ x + z", {"subset": "year > 1992"}),
    ("binomial", "cbind(fold, k) ~ x + I(2 * x) + g", {}),
    ("poisson", "fold ~ x + g + offset(log(k))", {"weights": "w"}),
    ("quasipoisson", "z ~ 0 + x + year", {}),
    ("Gamma(link = 'log')", "z ~ x + factor(k)", {"weights": "w"}),
    ("gaussian(link = 'log')", "z ~ x", {"weights": "w"}),
    ("negative.binomial(2)", "fold ~ x", {}),
]


@pytest.mark.parametrize(("family", "formula", "options"), GLMS)
def test_glm_equals_the_fit_in_memory(family, formula, options):
    ours = fcv.glm(formula, spread(DATA), family=family, **options)
    theirs = fcv.glm(formula, DATA, family=family, **options)
    copy = pickle.loads(pickle.dumps(ours))
    assert_close(copy.tidy(), theirs.tidy(), 1e-6)
    assert_close(copy.glance(), theirs.glance(), 1e-8)
    assert str(copy.summary()) == str(theirs.summary())
    for sandwich in [{"type": "HC1"}, {"type": "HC3"}, {"cluster": "firm"}]:
        assert_close(ours.robust(**sandwich).tidy(), theirs.robust(**sandwich).tidy(), 1e-6)
    lazy = ours.predict(spread(DATA), type="response", se_fit=True)
    assert_close(lazy.compute(), theirs.predict(DATA, type="response", se_fit=True), 1e-6)
    assert_close(ours.update(". ~ . - x").coef(), theirs.update(". ~ . - x").coef(), 1e-6, 1e-9)


def test_tests_of_a_glm_equal_those_in_memory():
    ours = fcv.glm("fold ~ z + factor(k)", spread(DATA), family="poisson")
    theirs = fcv.glm("fold ~ z + factor(k)", DATA, family="poisson")
    for test in [
        anova,
        partial(fcv.waldtest, test="Chisq"),
        fcv.lrtest,
        lambda fit: fit.confint(method="wald"),
    ]:
        assert_close(test(ours), test(theirs), 1e-6)
    with pytest.raises(FormulaCVError, match="method='wald'"):
        ours.confint()
    with pytest.raises(FormulaCVError, match="needs every row"):
        ours.residuals()


@pytest.mark.parametrize("measure", ["mse", "deviance", "class", "log_score"])
def test_cv_glm_equals_the_comparison_in_memory(measure):
    formulas = ["I(y > 1.5) ~ x", "I(y > 1.5) ~ scale(x) + g"]
    options = {"family": "binomial", "folds": "fold", "type_measure": measure}
    ours = fcv.cv_glm(formulas, spread(DATA), **options)
    assert_same_table(ours.table, fcv.cv_glm(formulas, DATA, **options).table, 1e-6)


def test_a_test_is_refused_when_the_smaller_model_would_gain_rows():
    with pytest.raises(FormulaCVError, match="incomplete rows dropped first"):
        fcv.lrtest(lm("y ~ x + g", spread(DATA)))
