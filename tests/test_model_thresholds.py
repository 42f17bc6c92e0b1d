"""Where a model or a covariance chooses its method by a size, both methods give the same answer."""

from unittest import mock

import numpy as np
import pytest
from conftest import assert_close

import formulacv as fcv
from formulacv.extend.trials import simulated

DATA = simulated(2)
NEVER = 10**12


def lasso():
    return fcv.cv_glmnet("y ~ x * g + w + z", DATA, seed=1).cvm


def clustered():
    fit = fcv.lm("y ~ x + w + g", DATA, weights="weight").robust(cluster="firm")
    return [*fit.se(), fcv.wild_bootstrap(fit, "w = -0.4", R=199)["p_value"]]


def bias_reduced():
    return fcv.lm("y ~ x + w", DATA, weights="weight").robust("CR2", cluster="firm").tidy()


def newey_west():
    return fcv.lm("y ~ x + w", DATA).robust("HAC", lag=9).se()


def poisson_folds():
    return fcv.cv_glm(["count ~ x + w + g"], DATA, family="poisson").predictions()


def separated_folds():
    # One event keeps the level from being predicted perfectly, and some training set lacks it.
    data = DATA.assign(event=DATA["event"].where(DATA["g"] != "c", 0))
    data.loc[data.index[data["g"] == "c"][0], "event"] = 1
    return fcv.cv_glm(["event ~ x + g"], data, family="binomial").predictions()


def absorbed_folds():
    return fcv.cv_lm(["y ~ x | firm + year"], DATA, type_measure="mae").table["cv_mae"]


def absorbed_left_out():
    return fcv.cv_lm(["y ~ x | firm"], DATA.head(96), folds="loo", type_measure="mae").table["cv_mae"]


@pytest.mark.parametrize(
    ("threshold", "job"),
    [
        ("models.glmnet.model._MOST_MERGED", lasso),
        ("models.glmnet.model._FEW_COLUMNS", lasso),
        ("models.glmnet.model._FEW_UPDATES", lasso),
        ("models.glmnet.problem._THREADED_FROM", lasso),
        ("models.regression.working._FEW_GROUPS", clustered),
        ("models.regression.warm_start._FEW", poisson_folds),
        ("models.regression.warm_start._DISSENT", separated_folds),
        ("models.fixest.folds._MOST_VALUES", absorbed_folds),
        ("models.fixest.folds._MOST_VALUES", absorbed_left_out),
        ("covariance.bias_reduced._BATCH_CELLS", bias_reduced),
        ("covariance.hac._FEW_LAGS", newey_west),
    ],
)
def test_both_sides_agree(threshold, job):
    with mock.patch(f"formulacv.{threshold}", 0):
        above = job()
    with mock.patch(f"formulacv.{threshold}", NEVER):
        below = job()
    assert np.isfinite(np.asarray(above, float)).all()
    assert_close(above, below, 1e-6, 1e-9)


def test_cross_products_and_rows_give_one_path():
    wide = DATA.head(60)
    paths = []
    for spare in (0, NEVER):
        with mock.patch("formulacv.models.glmnet.problem._SPARE", spare):
            paths.append(fcv.cv_glmnet("y ~ x * g + w + z", wide, seed=1).cvm)
    assert_close(*paths, 1e-6)
