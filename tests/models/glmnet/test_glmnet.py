"""glmnet and cv_glmnet as users call them."""

import pickle
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from conftest import inner
from formulacv import FormulaCVWarning, cv_glmnet, glmnet, holdout, kfold, load_data, model_matrix, rolling
from formulacv.compat import copies_on_write
from formulacv.models.glmnet import problem as glmnet_problem
from formulacv.models.glmnet.model import ElasticNet

AUTO = load_data("auto").dropna().drop(columns="name").reset_index(drop=True)
AUTO["light"] = AUTO["mpg"] > 23
X, Y = AUTO[["weight", "year", "horsepower", "acceleration"]], AUTO["mpg"]
RIGHT = "~ weight + year + horsepower + acceleration"
RESPONSES = {"gaussian": "mpg", "binomial": "light", "poisson": "cylinders"}


def assert_same(one, other, rtol=1e-9):
    for field in ["lambda_", "cvm", "cvsd", "lambda_min", "lambda_1se"]:
        assert_allclose(getattr(one, field), getattr(other, field), rtol=rtol)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize(
    "folds", [5, "loo", kfold(3, repeats=2), kfold(4, group="year"), holdout(0.7), rolling("year", horizon=2)]
)
def test_cross_validation_equals_the_plain_refit(family, folds):
    data, y = AUTO.iloc[::3], RESPONSES[family]
    options = {"family": family, "alpha": 0.5, "nlambda": 10, "weights": "cylinders"}
    formula = f"{y} {RIGHT} + offset(origin / 10)"
    cv = cv_glmnet(formula, data, folds=folds, type_measure="mse", **options)
    results = []
    for splits in inner(cv).folds.rounds:
        losses, weights = [], []
        for train, test in splits:
            rows = data.iloc[test]
            mean = glmnet(formula, data.iloc[train], **options).predict(rows, cv.lambda_, type="response")
            losses.append((mean.to_numpy() - rows[[y]].to_numpy()) ** 2 * (1 + (family == "binomial")))
            weights.append(rows["cylinders"].to_numpy())
        if len(splits) in (1, len(data)):
            losses, weights = np.vstack(losses), np.concatenate(weights)
        else:
            losses, weights = [w @ loss / w.sum() for loss, w in zip(losses, weights)], [*map(sum, weights)]
        error = np.average(losses, 0, weights)
        results.append([error, np.sqrt(np.average((losses - error) ** 2, 0, weights) / (len(weights) - 1))])
    assert_allclose([cv.cvm, cv.cvsd], np.mean(results, axis=0), rtol=1e-8)


@pytest.mark.parametrize("family", RESPONSES)
def test_a_test_rows_response_does_not_reach_its_prediction(family):
    """Then its squared error is a parabola in that response, with the prediction at the bottom."""
    split = type("Split", (), {"get_n_splits": None, "split": lambda *_: [(np.arange(1, len(X)), [0])]})()
    y, options = (
        AUTO[RESPONSES[family]].to_numpy(float, copy=True),
        {"family": family, "lambda_": [0.1, 0.01]},
    )
    mean = glmnet(X[1:], y[1:], **options).predict(X[:1], type="response").to_numpy()[0]
    for y[0] in (0, 1):
        cv = cv_glmnet(X, y, folds=split, type_measure="mse", **options)
        assert_allclose(cv.cvm, (y[0] - mean) ** 2 * (1 + (family == "binomial")), rtol=1e-8)


@pytest.mark.parametrize("measure", ["mse", "mae"])
def test_chunks_give_the_answer_of_one_block(monkeypatch, measure):
    data, formula = AUTO.sort_values("year"), f"mpg {RIGHT} + offset(origin)"
    options = {"weights": "cylinders - 3", "folds": kfold(3, group="year"), "type_measure": measure}
    whole, by_columns = cv_glmnet(formula, data, **options), cv_glmnet(X, Y, nfolds=3)
    monkeypatch.setattr(glmnet_problem, "CHUNK", 1)
    monkeypatch.setattr("formulacv.models.glmnet.inputs.CHUNK", 1)
    chunked = cv_glmnet(formula, data, **options)
    assert_same(chunked, whole)
    assert_allclose(chunked.table, whole.table, rtol=1e-9, atol=1e-12)
    assert_same(cv_glmnet(X, Y, nfolds=3), by_columns)


@pytest.mark.parametrize("family, response", [("gaussian", "mpg"), ("binomial", "light")])
@pytest.mark.parametrize("folds", [4, holdout(0.7, repeats=2), rolling("year", initial=9)])
def test_the_shortcuts_equal_the_plain_refit(monkeypatch, family, response, folds):
    options = {"alpha": 0.5, "family": family, "folds": folds, "weights": "cylinders"}
    quick = cv_glmnet(f"{response} {RIGHT}", AUTO, **options)
    monkeypatch.setattr(ElasticNet, "_shortcut", lambda *_: None)
    plain = cv_glmnet(f"{response} {RIGHT}", AUTO, **options)
    assert_allclose(quick.table, plain.table, rtol=1e-7, atol=1e-12)


def test_tall_data_is_never_copied_whole(monkeypatch):
    monkeypatch.setattr(glmnet_problem, "CHUNK", 2**15)
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(200_000, 41))).add_prefix("x")
    cv_glmnet("x0 ~ .", data.head(40_000))
    tracemalloc.start()
    cv_glmnet("x0 ~ .", data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < data.size * 8 * (0.5 if copies_on_write() else 1.5)


def test_every_way_to_pass_the_data_agrees():
    want, shuffled = cv_glmnet(f"mpg {RIGHT}", AUTO), Y.sample(frac=1, random_state=1)
    for x, y in [
        (X, shuffled),
        (X.convert_dtypes(), AUTO[["mpg"]]),
        (X.to_dict("list"), Y.tolist()),
        (X.to_numpy().tolist(), Y.to_numpy()[:, None]),
        (np.ascontiguousarray(X), Y),
        (sparse.coo_matrix(X), Y),
    ]:
        assert_same(cv_glmnet(x, y), want)
    assert_same(cv_glmnet(formula=f"mpg {RIGHT}", data=AUTO), want)
    assert_same(cv_glmnet(X, Y, foldid=want.foldid - 1), want)
    assert_same(cv_glmnet(f"mpg {RIGHT}", AUTO.assign(k=want.foldid), folds="k"), want)


@pytest.mark.parametrize("family", RESPONSES)
@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_columns_far_from_zero_lose_nothing(family, store):
    x, y = X.to_numpy()[:, :3], AUTO[RESPONSES[family]]
    near, far = (cv_glmnet(store(x + shift), y, family=family, nlambda=10) for shift in (0, 1e9))
    assert_same(far, near, rtol=1e-6)
    assert_allclose(far.coef().iloc[1:], near.coef().iloc[1:], rtol=1e-7)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (AUTO["light"], [False, True]),
        (AUTO["light"] * 2 - 1, [-1, 1]),
        (AUTO["light"].map({False: "no", True: "Yes"}), ["no", "Yes"]),
        (pd.Categorical.from_codes(AUTO["light"] * 2, ["z", "unused", "a"]), ["z", "a"]),
    ],
)
def test_a_binomial_response_may_be_any_two_classes(labels, classes):
    want = glmnet(X, AUTO["light"] * 1.0, family="binomial")
    event = want.predict(X, 0.01, type="response") > 0.5
    for fit in (glmnet(X, labels, family="binomial"), glmnet("y ~ .", X.assign(y=labels), family="binomial")):
        assert_allclose(fit.coef(), want.coef())
        assert fit.predict(X, 0.01, type="class").tolist() == [classes[k] for k in event]


def test_the_second_column_of_counts_is_the_event():
    fit = glmnet(f"cbind(1 - light, light) {RIGHT}", AUTO, family="binomial")
    assert_allclose(fit.coef(), glmnet(X, AUTO["light"], family="binomial").coef())
    assert "for the event 'light'" in str(fit)


def test_options_by_column_may_name_terms():
    formula, by_name = (
        "mpg ~ factor(origin) + poly(weight, 2) + year",
        {"factor(origin)": 0, "poly(weight,2)": 3},
    )
    fit = glmnet(formula, AUTO, penalty_factor=by_name | {"factor(origin)3": 2}, upper_limits={"year": 0.3})
    want = glmnet(formula, AUTO, penalty_factor=[0, 2, 3, 3, 1], upper_limits=[np.inf] * 4 + [0.3])
    assert_array_equal(fit.coef(), want.coef())


def test_the_formula_decides_the_intercept_unless_told():
    formula = "mpg ~ 0 + factor(origin) + year"
    assert not glmnet(formula, AUTO).coef().loc["(Intercept)"].any()
    want = glmnet(model_matrix(formula, AUTO), Y).coef()
    assert_allclose(glmnet(formula, AUTO, intercept=True).coef(), want, atol=1e-12)


def test_an_offset_may_be_a_term_a_name_or_a_vector():
    formula, log = "cylinders ~ year + horsepower", np.log(AUTO["weight"])
    want = glmnet(f"{formula} + offset(log(weight))", AUTO, family="poisson").predict(AUTO, 0.01)
    assert_allclose(glmnet(formula, AUTO, family="poisson", offset="log(weight)").predict(AUTO, 0.01), want)
    assert_allclose(
        glmnet(formula, AUTO, family="poisson", offset=log).predict(AUTO, 0.01, newoffset=log), want
    )


def test_predictions_are_labelled_and_incomplete_rows_are_nan():
    cv = cv_glmnet("mpg ~ poly(weight, 2) + factor(origin) + acceleration", AUTO)
    new = AUTO.iloc[[9, 3, 5]].assign(acceleration=[10, np.nan, 12])
    several = cv.predict(new, ["lambda.min", 3])
    assert several.index.tolist() == [9, 3, 5] and several.columns.tolist() == ["lambda.min", 3]
    assert several.isna().all(axis=1).tolist() == [False, True, False]
    assert_allclose(several[3].loc[[9, 5]], cv.predict(AUTO, 3).loc[[9, 5]])


def test_a_frame_is_predicted_by_column_name():
    fit = glmnet(X, Y)
    want = X.to_numpy() @ fit.coef(0.1).iloc[1:] + fit.coef(0.1).iloc[0]
    for new in (AUTO[AUTO.columns[::-1]], X.to_numpy(), sparse.csr_matrix(X)):
        assert_allclose(fit.predict(new, 0.1), want)
    assert_allclose(fit.predict(AUTO.iloc[0], 0.1), want[:1])


def test_coefficients_are_interpolated_in_lambda_and_flat_beyond():
    fit = glmnet(X, Y, lambda_=[1, 3])
    high, low = fit.coef().to_numpy().T
    assert_allclose(fit.coef([9, 2.5, 0]).T, [high, 0.75 * high + 0.25 * low, low])


def test_one_predictor_is_soft_thresholded():
    x = AUTO["year"].to_numpy()
    pull = np.mean((x - x.mean()) / x.std() * Y)
    assert_allclose(glmnet(x, Y, lambda_=1).coef(1).iloc[1], (pull - 1) / x.std())


@pytest.mark.parametrize("family", RESPONSES)
def test_a_column_that_is_constant_in_a_training_set_is_left_out_there(family):
    x, y = np.where(np.arange(len(X)) == 0, 0.3, 0.1), AUTO[RESPONSES[family]].to_numpy(float)
    cv = cv_glmnet(x, y, family=family, type_measure="mae", folds=holdout(0.5), seed=3)
    ((train, test),) = inner(cv).folds
    assert 0 in test
    assert_allclose(cv.cvm, np.abs(y[test] - y[train].mean()).mean() * (1 + (family == "binomial")))


@pytest.mark.parametrize("family", RESPONSES)
def test_a_column_that_varies_only_by_rounding_is_constant(family):
    x = X.assign(same=np.where(AUTO["origin"] == 1, 0.3, 0.1 + 0.2))
    assert not glmnet(x, AUTO[RESPONSES[family]], family=family).coef().loc["same"].any()


def test_df_survives_columns_of_very_different_sizes():
    x = np.linalg.qr(X - X.mean())[0] * [1e12, 1e6, 1, 10] * len(X) ** 0.5
    fit = glmnet(x, Y, alpha=0, standardize=False, lambda_=Y.std(ddof=0))
    assert_allclose(fit.table["df"], 1 + 1 + 1 + 1 / 2 + 100 / 101)


def test_printing_shows_both_picks_and_the_sample():
    lines = str(cv_glmnet("Salary ~ .", load_data("hitters"))).splitlines()
    assert [line.split()[0] for line in lines[1:3]] == ["lambda.min", "lambda.1se"]
    assert "113582" in lines[1] and max(map(len, lines)) <= 100
    assert "Lasso, gaussian: 19 columns, 263 rows (59 dropped as incomplete)." in lines
    assert not any("edge" in line for line in lines)


def test_a_best_lambda_at_the_edge_is_reported():
    assert "the smallest lambda tried" in " ".join(cv_glmnet(X, Y, lambda_=[5, 3]).notes())
    noise = np.random.default_rng(1).normal(size=(len(Y), 50))
    assert "the largest lambda tried" in " ".join(cv_glmnet(noise, Y, lambda_=[0.1, 0.01]).notes())


@pytest.mark.parametrize("engine", ["native", "glmnet"])
def test_running_out_of_sweeps_is_reported(engine):
    if engine == "glmnet":
        pytest.importorskip("glmnet")
    with pytest.warns(FormulaCVWarning, match="limit of maxit = 50"):
        cv = cv_glmnet(X, Y, maxit=50, engine=engine)
    assert "so the path stops at" in cv.notes()[1] and "In 10 of 10 training fits" in cv.notes()[3]
    assert_allclose(cv.lambda_, glmnet(X, Y).lambda_[: len(cv.lambda_)])


def test_a_measure_that_cannot_be_had_falls_back_as_in_r():
    with pytest.warns(FormulaCVWarning, match="needs family"):
        assert "cv_mse" in cv_glmnet(X, Y, type_measure="auc").table
    with pytest.warns(FormulaCVWarning, match="10 rows a fold"):
        cv = cv_glmnet(X, AUTO["light"], family="binomial", type_measure="auc", nfolds=40, nlambda=3)
    assert "cv_deviance" in cv.table


def test_a_result_predicts_in_a_fresh_process(tmp_path):
    def halved(values):
        return values / 2

    cv = cv_glmnet(
        "light ~ ns(weight, 3) + halved(year) + factor(origin)", AUTO, family="binomial", alpha=0.5
    )
    (tmp_path / "cv").write_bytes(pickle.dumps((cv, AUTO.head(3))))
    script = (
        "import pickle, sys; cv, new = pickle.load(open(sys.argv[1], 'rb'));"
        "print([*cv.predict(new), float(cv.table['df'].iloc[-1])]); assert 'numba' not in sys.modules"
    )
    shown = subprocess.run([sys.executable, "-c", script, tmp_path / "cv"], capture_output=True, check=True)
    assert_allclose(eval(shown.stdout), [*cv.predict(AUTO.head(3)), cv.table["df"].iloc[-1]])


@pytest.mark.parametrize("family", RESPONSES)
def test_the_callers_arrays_are_neither_changed_nor_kept(family):
    x, y = np.asfortranarray(X, float).copy("F"), AUTO[RESPONSES[family]].to_numpy(float, copy=True)
    arrays = {"x": x, "y": y, "weights": x[:, 1].copy(), "offset": x[:, 3] / 50}
    copies = {name: array.copy() for name, array in arrays.items()}
    cv = cv_glmnet(**arrays, family=family, alpha=0, nlambda=5)
    for name, array in arrays.items():
        assert_array_equal(array, copies[name])
        array[:] = 0
    assert_allclose(cv.table, cv_glmnet(**copies, family=family, alpha=0, nlambda=5).table, atol=1e-12)


def test_plots_draw_on_the_axes_given():
    cv, (_, (left, right)) = cv_glmnet("Salary ~ .", load_data("hitters")), pyplot.subplots(1, 2)
    assert cv.plot(left) is left and cv.glmnet_fit.plot(right) is right
    assert [line.get_xdata()[0] for line in left.lines[1:3]] == [cv.lambda_min, cv.lambda_1se]
    assert "DivisionW" in [text.get_text() for text in right.get_legend().get_texts()]
    pyplot.close("all")
