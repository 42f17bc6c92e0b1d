import pickle

import numpy as np
import pandas as pd
import pytest

from formulacv import FormulaCVError, RRandom, best_of, bias_variance, lm, model_matrix, ridge
from formulacv.selection.validation import simulation

X = pd.DataFrame({"x": np.linspace(0, 3, 30)})
WORLD = {"truth": "sin(2 * x)", "sd": 0.5}


def test_draws_what_r_draws(recorded):
    row = bias_variance("y ~ poly(x, 2)", X, **WORLD, R=40, seed=2).table.iloc[0]
    assert row[["bias2", "variance"]].to_dict() == pytest.approx(recorded("search")["simulation"])


def test_ols_agrees_with_the_closed_form_and_the_parts_add_up():
    table = bias_variance("y ~ poly(x, d)", X, **WORLD, grid={"d": [1, 3, 6]}, R=4000).table
    truth = np.sin(2 * X["x"])
    for d, (_, row) in zip([1, 3, 6], table.iterrows()):
        x = model_matrix(f"~ poly(x, {d})", X).to_numpy()
        bias2, variance = np.mean((truth - x @ np.linalg.lstsq(x, truth, None)[0]) ** 2), 0.25 * (d + 1) / 30
        assert row["bias2"] == pytest.approx(bias2, abs=2e-4)
        assert row["variance"] == pytest.approx(variance, rel=0.05)
        assert row["train_mse"] == pytest.approx(bias2 + 0.25 - variance, rel=0.02)
        assert row["test_mse"] == pytest.approx(bias2 + variance + 0.25, abs=3 * row["test_se"])
    np.testing.assert_allclose(
        table[["bias2", "variance", "noise"]].sum(axis=1), table["test_mse"], rtol=1e-12
    )


def test_the_shortcut_equals_the_refit_in_any_batches(monkeypatch):
    formula, test = "y ~ ns(x, 3) + offset(x)", {"x": [0.5, 1, 3.5]}
    options = {"truth": lambda d: 1e6 + d["x"] ** 2, "sd": "0.1 + x", "test": test, "R": 9}
    whole = bias_variance(formula, X, **options).table
    monkeypatch.setattr(simulation, "_BATCH", 70)
    table = bias_variance([formula, best_of(formula, by="aic")], X, **options).table
    np.testing.assert_allclose(table, pd.concat([whole, whole]), rtol=1e-6)


def test_fresh_predictors_for_each_training_set():
    def draw(rng):
        return {"x": rng.runif(25, 0, 3)}

    rng, predictions = RRandom(1), []
    for _ in range(6):
        data = draw(rng)
        data["y"] = np.sin(2 * data["x"]) + rng.rnorm(25, sd=0.5)
        predictions.append(lm("y ~ ns(x, 3)", data).predict(X))
    found = bias_variance("y ~ ns(x, 3)", draw, **WORLD, test=X, R=6)
    assert found.table["variance"].iloc[0] == pytest.approx(np.var(predictions, axis=0).mean())
    assert found.table.equals(bias_variance("y ~ ns(x, 3)", draw, **WORLD, test=X, R=6, n_jobs=2).table)


def test_ridge_trades_variance_for_bias():
    data = pd.DataFrame(RRandom(1).rnorm(40 * 25).reshape(40, -1)).add_prefix("x")
    found = bias_variance({"ols": "y ~ .", "ridge": ridge("y ~ .")}, data, truth="(x0 + x1) / 2", R=20)
    ols, shrunk = found.table.loc["ols"], found.table.loc["ridge"]
    assert shrunk["bias2"] > ols["bias2"] and shrunk["variance"] < ols["variance"] and found.best() == "ridge"
    assert found.plot().get_xlabel() == "Test MSE"


def test_pickles_and_shows_itself():
    found = pickle.loads(pickle.dumps(bias_variance("y ~ poly(x, d)", X, **WORLD, grid={"d": [1, 2, 3]})))
    assert "200 training sets of 30 rows" in str(found) and "Bias²" in found.to_markdown()
    assert found.plot().get_xlabel() == "d"


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("log(y) ~ x", {}, "same plain name"),
        ("y ~ x", {"truth": "log(x)"}, "finite number"),
        ("y ~ x", {"truth": lambda d: [1, 2]}, "each of the 30 rows"),
        ("y ~ x", {"sd": -1}, "sd must be"),
        ("y ~ x", {"truth": 1, "test": {"z": [1]}}, "incomplete"),
        ("y ~ x", {"R": 1}, "R must be"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(FormulaCVError, match=message):
        bias_variance(formula, X, **WORLD | options)
