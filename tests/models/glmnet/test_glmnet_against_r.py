"""cv_glmnet against cv.glmnet, as tests/recorded/glmnet.R recorded it."""

import json
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from conftest import RECORDED
from formulacv import RRandom, cv_glmnet, glmnet

CASES = json.loads((RECORDED / "glmnet.json").read_text("utf-8"))
CRITERIA = CASES.pop("criteria")


@cache
def draw(n, p):
    rng = RRandom(n + p)
    x = (rng.rnorm(n * p).reshape(p, n) + 0.7 * rng.rnorm(n)).T * np.exp(rng.rnorm(p))
    x[rng.runif(n * p).reshape(p, n).T < 0.4] = 0
    eta = (x[:, :4] - x[:, :4].mean(axis=0)) / x[:, :4].std(axis=0, ddof=1) @ [1, -0.5, 0.3, 0.2]
    noise, chance = rng.rnorm(n), rng.runif(3 * n).reshape(3, n) < 1 / (1 + np.exp(-eta))
    return {
        "x": x,
        "weights": np.floor(6 * rng.runif(n)) / 2,
        "offset": 0.4 * rng.rnorm(n),
        "gaussian": 5 + 3 * eta + 2 * noise,
        "binomial": chance[0],
        "poisson": np.floor(np.exp(0.5 + 0.6 * eta + 0.5 * noise)),
        "separated": eta > 0,
        "counts": np.column_stack([(~chance).sum(axis=0) + (noise > 0), chance.sum(axis=0)]),
    }


def spread(values):
    return values[(len(values) - 1) * np.arange(4) // 3]


@pytest.mark.parametrize("engine", ["native", "glmnet"])
@pytest.mark.parametrize("name", CASES)
def test_cv_glmnet_gives_rs_numbers(name, engine):
    if engine == "glmnet":
        pytest.importorskip("glmnet")
    want = CASES[name]
    options = {key.replace(".", "_"): value for key, value in want["case"].items()}
    data = draw(options.pop("n"), p := options.pop("p"))
    x, y = data["x"] + options.pop("shift"), data[options.pop("y")]
    options["lambda_"] = options.pop("lambda", None)
    for key in options.keys() & {"weights", "offset"}:
        options[key] = data[key]
    for key in options.keys() & {"penalty_factor", "upper_limits"}:
        options[key] = [*map(float, options[key]), *[1] * (p - 4)]
    given = sparse.csc_matrix(x) if options.pop("sparse", False) else x

    cv = cv_glmnet(given, y, nfolds=4, seed=2, engine=engine, **options)

    fit, offset = cv.glmnet_fit, data["offset"][:2] if "offset" in options else None
    assert len(cv.lambda_) == want["points"]
    assert engine == "glmnet" or fit.npasses == want["npasses"]
    got = {key: spread(getattr(cv, key)) for key in ["lambda_", "nzero", "cvm", "cvsd"]}
    got |= {"lambda_min": cv.lambda_min, "lambda_1se": cv.lambda_1se, "nulldev": fit.nulldev}
    got |= {"dev_ratio": spread(fit.dev_ratio), "coef": cv.coef("lambda.min").iloc[:6]}
    got["predict"] = cv.predict(x[:2], [0.2, 0.011], type="response", newoffset=offset).T.ravel()
    for key, values in got.items():
        assert_allclose(values, want[key], rtol=1e-8, atol=1e-12, err_msg=key)


@pytest.mark.parametrize("response", CRITERIA)
def test_criteria_without_a_penalty_are_those_of_lm_and_glm(response):
    data, want = draw(90, 8), CRITERIA[response]
    family, weights = response.replace("counts", "binomial"), 2 * data["weights"] + 1
    options = {"weights": weights, "offset": data["offset"], "lambda_": 0, "thresh": 1e-16, "alpha": 0.5}
    fit = glmnet(data["x"], data[response], family=family, **options)
    row = fit.table.iloc[0]
    assert_allclose([row["df"], row["aic"], row["bic"]], [9, want["aic"], want["bic"]], rtol=1e-9)
    assert_allclose((1 - fit.dev_ratio[0]) * fit.nulldev, want["deviance"], rtol=1e-9)
