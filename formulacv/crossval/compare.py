"""`compare`, and `cv_lm` and `cv_glm`, which are thin calls on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from formulacv.crossval.comparison import Comparison
from formulacv.crossval.entries import set_up
from formulacv.crossval.loop import cross_validate
from formulacv.crossval.splits import draw_folds
from formulacv.crossval.tabulate import table_columns
from formulacv.crossval.task import Entry
from formulacv.formula.storage import is_dask
from formulacv.formula.values import Floats
from formulacv.parallel import check_jobs
from formulacv.resampling.stream import RRandom


def compare(
    candidates: Any,
    data: Any = None,
    *,
    grid: dict[str, Any] | None = None,
    folds: Any = 10,
    seed: int | RRandom = 1,
    weights: Any = None,
    subset: Any = None,
    family: str = "gaussian",
    link: str | None = None,
    type_measure: str = "mse",
    n_jobs: int | None = None,
) -> Comparison:
    """Compare any models on one sample and one set of folds, with their criteria beside their CV error.

    `candidates` is one, a list, or a dict of label to candidate. Each is a formula, or comes from `lasso`,
    `ridge`, `elastic_net`, `estimator`, `stepwise` or `best_of`, and tunes itself inside each training fold.
    `n_jobs` spreads the refits over joblib's workers. The other options are as in `cv_lm` and `cv_glm`.

    R: a loop over the folds, with each model refitted inside it.

    >>> from formulacv import compare, lasso, load_data
    >>> cv = compare({"ols": "Salary ~ .", "lasso": lasso("Salary ~ .")}, load_data("hitters"), folds=5)
    >>> cv.table[["df", "cv_mse"]].round()
             df    cv_mse
    ols    20.0  112876.0
    lasso  16.0  118697.0
    """
    check_jobs(n_jobs)
    options = {
        "weights": weights,
        "subset": subset,
        "family": family,
        "link": link,
        "type_measure": type_measure,
    }
    if is_dask(data):
        from formulacv.crossval.compare_spread import compare_spread

        return compare_spread(candidates, data, grid=grid, folds=folds, seed=seed, n_jobs=n_jobs, **options)
    entries, task = set_up(candidates, data, grid=grid, seed=seed, **options)
    drawn = draw_folds(folds, len(task.sample), seed, task.sample.vector, task.y)
    scores = cross_validate(entries, task, drawn, n_jobs, doing="Cross-validating")
    columns = table_columns(scores, task, drawn)
    if winners := {at: Entry.plain(one.whole.winner) for at, one in enumerate(scores) if one.whole.winner}:
        naive = table_columns(cross_validate(list(winners.values()), task, drawn, n_jobs), task, drawn)
        columns["cv_naive"] = np.full(len(entries), np.nan)
        columns["cv_naive"][list(winners)] = naive[f"cv_{task.measure}"]
    return Comparison(labelled(entries, columns), tuple(entries), tuple(scores), task, drawn)


def labelled(entries: Sequence[Entry], columns: dict[str, Floats]) -> pd.DataFrame:
    """The table: the grid's variables, then `columns`, a row for each entry."""
    names = dict.fromkeys(name for entry in entries for name in entry.point)
    grid = {
        f"grid_{name}" if name in columns else name: [entry.point.get(name) for entry in entries]
        for name in names
    }
    return pd.DataFrame(grid | columns, pd.Index([entry.label for entry in entries], tupleize_cols=False))


def cv_lm(
    formulas: Any,
    data: Any = None,
    *,
    grid: dict[str, Any] | None = None,
    folds: Any = 10,
    seed: int | RRandom = 1,
    weights: Any = None,
    subset: Any = None,
    type_measure: str = "mse",
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate linear models, and set adjusted R2, AIC, AICc and BIC beside the CV error.

    - `formulas` is one, a list, or a dict of label to formula. All use the rows that are complete for all.
    - `grid` gives values to names in the formulas, and each combination is a candidate.
    - `folds` is a number, "loo", a scheme (`kfold`, `holdout`, `rolling`), a column's name, fold ids or a
      scikit-learn splitter. They are drawn as R draws them after ``set.seed(seed)``.
    - `weights` enter both the fits and the errors. `type_measure` is "mse" or "mae".
    - `data` may be a Dask DataFrame, whose rows then stay on the workers; `folds` is a number or a column.

    R: ``set.seed(17); fold <- sample(rep(1:10, length = n))``, then `lm` and `predict` in a loop.

    >>> from formulacv import cv_lm, load_data
    >>> cv = cv_lm("mpg ~ poly(horsepower, d, raw=TRUE)", load_data("auto"), grid={"d": [1, 2]}, seed=17)
    >>> cv.table[["d", "aic", "aicc", "cv_mse"]].round(2)
         d      aic     aicc  cv_mse
    d=1  1  2363.32  2363.39   24.32
    d=2  2  2274.35  2274.46   19.24
    """
    options = {"weights": weights, "subset": subset, "type_measure": type_measure}
    return compare(formulas, data, grid=grid, folds=folds, seed=seed, n_jobs=n_jobs, **options)


def cv_glm(
    formulas: Any,
    data: Any = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    grid: dict[str, Any] | None = None,
    folds: Any = 10,
    seed: int | RRandom = 1,
    weights: Any = None,
    subset: Any = None,
    type_measure: str = "mse",
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate generalised linear models. The options are those of `cv_lm` and `glm`.

    `type_measure` is "mse" (of the predicted mean, as in ``cv.glm``), "mae" or "deviance", and for a binomial
    response also "class" or "auc". It names the table's error column: `cv_mse`, `cv_deviance` and so on.

    R: ``boot::cv.glm(data, fit, K = 10)``, whose folds are ``folds=kfold(10, draw="cv.glm")``.

    >>> from formulacv import cv_glm, load_data
    >>> cv = cv_glm("I(mpg > 25) ~ weight", load_data("auto"), family="binomial", type_measure="class")
    >>> cv.table["cv_class"].round(3).tolist()
    [0.168]
    """
    options = {
        "weights": weights,
        "subset": subset,
        "family": family,
        "link": link,
        "type_measure": type_measure,
    }
    return compare(formulas, data, grid=grid, folds=folds, seed=seed, n_jobs=n_jobs, **options)
