"""Edits in place never pass between a result and the user's data, whichever pandas is installed."""

import inspect
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import formulacv as f
from conftest import inner
from formulacv.compat import copies_on_write

CALLS = {
    "lm": lambda d: f.lm("y ~ x + g", d, weights=d["w"], offset=d["z"]),
    "dict": lambda d: f.lm("y ~ x + g", {name: d[name].to_numpy() for name in d}),
    "glm": lambda d: f.glm("k ~ x + g", d, family="poisson", weights=d["w"].to_numpy()),
    "feols": lambda d: f.feols("y ~ x | g", d),
    "fepois": lambda d: f.fepois("k ~ x | g", d),
    "plm": lambda d: f.plm("y ~ x", d, index=["g", "t"], model="random"),
    "ivreg": lambda d: f.ivreg("y ~ x | z", d),
    "dynlm": lambda d: f.dynlm("y ~ L(y) + x", d, index="t"),
    "glm_nb": lambda d: f.glm_nb("I(k^2) ~ x", d),
    "tobit": lambda d: f.tobit("k ~ x", d),
    "polr": lambda d: f.polr("factor(g) ~ x", d),
    "multinom": lambda d: f.multinom("g ~ x", d),
    "rq": lambda d: f.rq("y ~ x", d),
    "rlasso": lambda d: f.rlasso("y ~ x + z", d),
    "dml": lambda d: f.dml("y ~ x", d, controls="z + w", folds=d["fold"]),
    "glmnet": lambda d: f.glmnet(d[["x", "z"]], d["y"], weights=d["w"], nlambda=5),
    "cv_glmnet": lambda d: f.cv_glmnet("y ~ x + z", d, nlambda=5, folds=d["fold"]),
    "cv_lm": lambda d: f.cv_lm(["y ~ x", "y ~ x + z"], d, folds=d["fold"]),
    "pcr": lambda d: f.pcr("y ~ x + z", d),
    "regsubsets": lambda d: f.regsubsets("y ~ x + z", d),
    "step": lambda d: f.step(f.lm("y ~ x + z", d)),
    "boot": lambda d: f.boot(f.lm("y ~ x", d), R=20),
}


def sample():
    rng = np.random.default_rng(1)
    x, z, noise = rng.normal(size=(3, 60))
    columns = {"y": x + z + noise, "x": x + z, "z": z, "w": rng.uniform(1, 2, 60), "k": rng.poisson(3, 60)}
    return pd.DataFrame(columns).assign(g=list("abcdef") * 10, t=range(60), fold=[1, 2, 3, 4] * 15)


def scribble(item):
    if isinstance(item, pd.Series | pd.DataFrame) and item.size:
        item.iloc[0] = item.iloc[-1].copy() if item.ndim == 2 else item.iloc[-1]


def answers(result):
    """What each of a result's public methods gives without arguments, if it is a table or a column."""
    for name in dir(result):
        method = inspect.getattr_static(result, name)
        if inspect.isfunction(method) and re.search(
            r"pandas|pd\.|Any", str(method.__annotations__.get("return"))
        ):
            required = [p for p in inspect.signature(method).parameters.values() if p.default is p.empty]
            if name.startswith("_") or "plot" in name or len(required) > 1:
                continue
            try:
                with warnings.catch_warnings(action="ignore", category=f.FormulaCVWarning):
                    answer = getattr(result, name)()
            except (f.FormulaCVError, NotImplementedError):
                continue
            if isinstance(answer, pd.Series | pd.DataFrame):
                yield name, answer


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_editing_the_data_or_an_answer_leaves_a_result_alone(call):
    data = sample()
    result, expected = call(data), dict(answers(call(sample())))
    for _, answer in answers(result):
        scribble(answer)
    assert_frame_equal(data, sample())
    data = sample()
    untouched = call(data)
    for name in data:
        data.loc[:29, name] = data[name].to_numpy()[:29:-1]
    assert expected
    for one in (result, untouched):
        for name, answer in answers(one):
            assert_frame_equal(pd.DataFrame(answer), pd.DataFrame(expected[name]), obj=name)


def test_columns_outside_the_formula_are_kept_as_they_were():
    data = sample()
    fit, held = f.lm("y ~ x", data, weights=data["w"]), f.Holdback(data)
    data.loc[:29, ["z", "w", "fold"]] = 1
    fresh = f.lm("y ~ x", sample(), weights="w")
    assert_frame_equal(fit.update(". ~ . + z").tidy(), fresh.update(". ~ . + z").tidy())
    assert_frame_equal(fit.robust(cluster="fold").tidy(), fresh.robust(cluster="fold").tidy())
    assert_frame_equal(held.explore, f.Holdback(sample()).explore)


def test_a_fit_copies_the_frame_only_if_pandas_does_not_copy_on_write():
    data = sample()
    kept = inner(f.lm("y ~ x", data)).sample.table.series("x")
    assert np.shares_memory(kept.to_numpy(), data["x"].to_numpy()) == copies_on_write()
