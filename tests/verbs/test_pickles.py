"""Every result pickles, and works in a fresh process."""

import pickle
import subprocess
import sys

import pytest
from sklearn.tree import DecisionTreeRegressor

import formulacv as f

USES = {
    "lm": "r.predict(new, interval='prediction'), r.summary(), r.update('~ . + year').coef()",
    "robust": "r.tidy(), r.augment().tail()",
    "glm": "r.predict(new, type='response'), r.summary()",
    "cv_lm": "r, r.by_fold, r.predictions(), r.fit().predict(new)",
    "compare": "r, r.fit(r.table.index[0]).predict(new), r.fit(r.table.index[1]).estimator.get_depth()",
    "glmnet": "r.predict(new, s=0.1), r",
    "cv_glmnet": "r.predict(new), r.table",
    "regsubsets": "r, r.predict(new, 2)",
    "step": "r.predict(new)",
    "validate": "r, r.test_mse",
    "boot": "r, r.confint()",
    "stream": "r.runif(2)",
}
SHOW = "\n".join(f"r = results[{name!r}]; print({uses})" for name, uses in USES.items())


@pytest.mark.filterwarnings("ignore:.*clean")
def test_results_work_in_a_fresh_process(tmp_path, capsys):
    auto, d, cutoff = f.load_data("auto"), 2, 3000  # noqa: F841

    def heavy(weight):
        return weight > cutoff

    formula = (
        "mpg ~ poly(horsepower, d) * heavy(weight) + ns(year, 2) + cut(acceleration, 2) + scale(displacement)"
    )
    formula += " + relevel(factor(origin), '2') + I(weight - mean(weight))"
    results = {
        "lm": (fit := f.lm(formula, auto, weights="cylinders")),
        "robust": fit.robust(cluster="year"),
        "glm": f.glm("I(mpg > 25) ~ bs(horsepower, degree = 1) + year", auto, family="binomial"),
        "cv_lm": f.cv_lm([formula, "log(mpg) ~ poly(weight, k)"], auto, grid={"k": [1, 2]}),
        "compare": f.compare(
            [f.lasso(formula), f.estimator(formula, DecisionTreeRegressor(max_depth=2))], auto, folds=2
        ),
        "glmnet": f.glmnet(formula, auto),
        "cv_glmnet": f.cv_glmnet(formula, auto),
        "regsubsets": f.regsubsets(formula, auto),
        "step": f.step(fit),
        "validate": f.validate([formula, "mpg ~ year"], auto),
        "boot": f.boot(f.lm("mpg ~ heavy(weight)", auto), R=99),
        "stream": f.RRandom(3),
    }
    file = tmp_path / "results.pickle"
    file.write_bytes(pickle.dumps((results, auto.iloc[::100])))
    capsys.readouterr()
    exec(SHOW, {"results": results, "new": auto.iloc[::100]})
    script = f"import pickle, sys; results, new = pickle.load(open(sys.argv[1], 'rb'))\n{SHOW}"
    fresh = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", script, file], capture_output=True, encoding="utf-8"
    )
    assert (fresh.stdout, fresh.stderr) == (capsys.readouterr().out, "")
