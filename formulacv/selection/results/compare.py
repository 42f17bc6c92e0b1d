"""`compare`, and `cv_lm` and `cv_glm`, which are thin calls on it."""

from collections.abc import Mapping

import numpy as np

from formulacv.errors import checked
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.parallel import check_jobs
from formulacv.resampling.given import FoldRule, as_scheme
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.selection.comparison.entries import set_up
from formulacv.selection.comparison.table import cv_columns, labelled
from formulacv.selection.engine.loop import Entry, cross_validate
from formulacv.selection.results.result import Comparison


@checked
def compare(
    candidates: object,
    data: Data | None = None,
    *,
    grid: Mapping[str, object] | None = None,
    folds: FoldRule = 10,
    seed: Seed = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    family: str = "gaussian",
    link: str | None = None,
    type_measure: str | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Compare any models on one sample and one set of folds, with their criteria beside their CV error.

    `candidates` is one, a list, or a dict of label to candidate. Each is a formula, a fit, a call in quotes
    such as "rq(y ~ x, tau = q)", or comes from `lasso`, `ridge`, `elastic_net`, `estimator`, `stepwise` or
    `best_of`. A fit stands for its formula, family and options, and one from a search for that whole search.
    If the fits share their data, `data` may be left out. Whatever tunes itself does so inside each training
    fold, on folds of the same kind.

    `grid` also gives values to names in a call's options. `type_measure` is by default the one that suits
    the response, which is "mse" for numbers, counts and classes. `n_jobs` spreads the refits over joblib's
    workers. The other options are as in `cv_lm` and `cv_glm`.

    R: a loop over the folds, with each model refitted inside it.

    >>> from formulacv import compare, lasso, load_data
    >>> cv = compare({"ols": "Salary ~ .", "lasso": lasso("Salary ~ .")}, load_data("hitters"), folds=5)
    >>> cv.table[["df", "cv_mse"]].round()
             df    cv_mse
    ols    20.0  112876.0
    lasso  16.0  118697.0
    """
    check_jobs(n_jobs)
    entries, setting = set_up(
        candidates,
        data,
        as_scheme(folds),
        grid=grid,
        seed=seed,
        weights=weights,
        subset=subset,
        index=index,
        family=family,
        link=link,
        type_measure=type_measure,
    )
    sample = entries[0].problem.sample
    drawn = setting.draw(sample, as_stream(seed))
    errors = cross_validate(entries, drawn, setting.scoring, n_jobs, doing="Cross-validating")
    columns = cv_columns(errors, len(setting.losses))
    winners = {
        at: Entry("", *whole.winner).on(sample) for at, whole in enumerate(errors.wholes) if whole.winner
    }
    if winners:
        columns["cv_naive"] = np.full(len(entries), np.nan)
        naive = cross_validate(list(winners.values()), drawn, setting.scoring, n_jobs)
        columns["cv_naive"][list(winners)] = cv_columns(naive)[f"cv_{setting.loss.name}"]
    return Comparison(labelled(entries, columns), tuple(entries), errors, setting)


@checked
def cv_lm(
    formulas: object,
    data: Data | None = None,
    *,
    grid: Mapping[str, object] | None = None,
    folds: FoldRule = 10,
    seed: Seed = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    type_measure: str | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate linear models, and set adjusted R2, AIC, AICc and BIC beside the CV error.

    - `formulas` is one, a list, or a dict of label to formula. All use the rows that are complete for all.
    - `grid` gives values to names in the formulas, and each combination is a candidate.
    - `folds` is a number, "loo", a scheme (`kfold`, `holdout`, `rolling`), a column's name, fold ids or a
      scikit-learn splitter. They are drawn as R draws them after ``set.seed(seed)``.
    - `weights` enter both the fits and the errors.
    - `index` orders the rows for lags, as in `lm`. With no other index, `rolling`'s time is used.
    - `type_measure` is "mse" (the default), "rmse", "mae", "log_score" or "pinball", your own function
      ``(y, prediction)`` of each row's loss, or a list of these, of which the first decides.
    - `data` may be a Dask DataFrame, whose rows then stay on the workers.

    R: ``set.seed(17); fold <- sample(rep(1:10, length = n))``, then `lm` and `predict` in a loop.

    >>> from formulacv import cv_lm, load_data
    >>> cv = cv_lm("mpg ~ poly(horsepower, d, raw=TRUE)", load_data("auto"), grid={"d": [1, 2]}, seed=17)
    >>> cv.table[["d", "aic", "aicc", "cv_mse"]].round(2)
         d      aic     aicc  cv_mse
    d=1  1  2363.32  2363.39   24.32
    d=2  2  2274.35  2274.46   19.24
    """
    return compare(
        formulas,
        data,
        grid=grid,
        folds=folds,
        seed=seed,
        weights=weights,
        subset=subset,
        index=index,
        type_measure=type_measure,
        n_jobs=n_jobs,
    )


@checked
def cv_glm(
    formulas: object,
    data: Data | None = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    grid: Mapping[str, object] | None = None,
    folds: FoldRule = 10,
    seed: Seed = None,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    type_measure: str | None = None,
    n_jobs: int | None = None,
) -> Comparison:
    """Cross-validate generalised linear models. The options are those of `cv_lm` and `glm`.

    `type_measure` is by default the "mse" of the predicted mean, as in ``cv.glm``. It may also be "deviance",
    and for a binomial response "class" or "auc". It names the table's error column, such as `cv_deviance`.

    R: ``boot::cv.glm(data, fit, K = 10)``, whose folds are ``folds=kfold(10, draw="cv.glm")``.

    >>> from formulacv import cv_glm, load_data
    >>> cv = cv_glm("I(mpg > 25) ~ weight", load_data("auto"), family="binomial", type_measure="class")
    >>> cv.table["cv_class"].round(3).tolist()
    [0.168]
    """
    return compare(
        formulas,
        data,
        grid=grid,
        folds=folds,
        seed=seed,
        weights=weights,
        subset=subset,
        index=index,
        family=family,
        link=link,
        type_measure=type_measure,
        n_jobs=n_jobs,
    )
