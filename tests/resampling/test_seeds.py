"""A call with no seed draws from the stream that `set_seed` started, as it would in R."""

import numpy as np
import pytest

from formulacv import (
    Holdback,
    RRandom,
    bias_variance,
    boot,
    check_model,
    compare,
    cv_glm,
    cv_glmnet,
    cv_lm,
    dml,
    lasso,
    lm,
    load_data,
    pcr,
    regsubsets,
    split,
    validate,
    wild_bootstrap,
)
from formulacv.errors import ArgumentError
from formulacv.r import VAR, irf, rnorm, set_seed

AUTO = load_data("auto")
FORMULA = "mpg ~ weight + year + horsepower"
FIT = lm(FORMULA, AUTO)
CALLS = {
    "cv_lm": lambda **seed: cv_lm(FORMULA, AUTO, **seed).table["cv_mse"],
    "cv_glm": lambda **seed: cv_glm(FORMULA, AUTO, family="Gamma", **seed).table["cv_mse"],
    "compare": lambda **seed: compare(lasso(FORMULA), AUTO, folds=3, **seed).table["cv_mse"],
    "cv_glmnet": lambda **seed: cv_glmnet(FORMULA, AUTO, **seed).cvm,
    "pcr": lambda **seed: pcr(FORMULA, AUTO, **seed).table["cv_mse"],
    "regsubsets": lambda **seed: regsubsets(FORMULA, AUTO, folds=5, **seed).table["cv_mse"],
    "split": lambda **seed: split(AUTO, **seed)[0].index,
    "validate": lambda **seed: validate(FORMULA, AUTO, **seed).table.select_dtypes("number"),
    "Holdback": lambda **seed: Holdback(AUTO, **seed).explore.index,
    "boot": lambda **seed: boot(FIT, R=20, **seed).se(),
    "wild_bootstrap": lambda **seed: wild_bootstrap(FIT, "horsepower", cluster="year", R=199, **seed),
    "dml": lambda **seed: dml("mpg ~ year", AUTO, controls="weight", learner=lm, **seed).coef(),
    "bias_variance": lambda **seed: bias_variance("mpg ~ weight", AUTO, truth="year", R=5, **seed).table,
    "irf": lambda **seed: irf(VAR("unemp ~ infl", load_data("macro")), runs=10, **seed),
}


def same(first, second):
    return np.array_equal(np.asarray(first, float), np.asarray(second, float), equal_nan=True)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_a_call_follows_set_seed_unless_it_has_a_seed(call):
    by_default = call()
    assert same(by_default, call(seed=1))
    set_seed(17)
    followed = call()
    assert same(followed, call(seed=17))
    assert not same(followed, by_default)
    assert same(call(seed=1), by_default)
    set_seed(None)
    assert same(call(), by_default)


def test_draws_and_folds_take_turns_on_one_stream():
    own = RRandom(5)
    expected = [own.rnorm(3), CALLS["cv_lm"](seed=own), CALLS["boot"](seed=own), own.rnorm(3)]
    set_seed(5)
    found = [rnorm(3), CALLS["cv_lm"](), CALLS["boot"](), rnorm(3)]
    assert all(map(same, found, expected))


def test_a_call_with_its_own_seed_leaves_the_shared_stream_alone():
    set_seed(5)
    CALLS["cv_lm"](seed=2)
    assert same(rnorm(3), RRandom(5).rnorm(3))


def test_check_model_neither_follows_nor_moves_the_shared_stream():
    set_seed(5)
    assert "failed" not in set(check_model(cv_glmnet)["result"])
    assert same(rnorm(3), RRandom(5).rnorm(3))


def test_a_kind_of_sampling_needs_a_seed():
    with pytest.raises(ArgumentError, match="give a seed"):
        set_seed(None, sample_kind="Rounding")
