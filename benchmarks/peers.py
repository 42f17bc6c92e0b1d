"""The Python peers, as their users would write them. Each is imported only when its job runs.

They draw their folds from R's stream, to get the same ones. A design that learns nothing from the rows is
built once for all folds, and polynomials get a Legendre basis, since on raw powers these solvers go wrong.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from harness import Python
from numpy.typing import NDArray

import formulacv as fcv

Array = NDArray[Any]
Splits = list[tuple[Array, Array]]
# The designs of the candidates, and the response.
Designs = Callable[[pd.DataFrame], tuple[Iterable[Array], Array]]


def ten_folds(rows: int) -> Splits:
    fold = (fcv.RRandom(1).sample(rows) - 1) % 10
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(10)]


def halves(rows: int, repeats: int) -> Splits:
    stream = fcv.RRandom(1)
    trains = [stream.sample(rows, rows // 2) - 1 for _ in range(repeats)]
    return [(train, np.delete(np.arange(rows), train)) for train in trains]


def arrays(frame: pd.DataFrame) -> tuple[Array, Array]:
    """`y` and the other columns, whose factors have two levels."""
    x = frame.drop(columns="y")
    codes = {name: x[name].cat.codes for name in x.select_dtypes("category")}
    return x.assign(**codes).to_numpy(float), frame["y"].to_numpy(float)


def polynomials(y: str, x: str, degrees: Iterable[int], factors: Iterable[str] = ()) -> Designs:
    """For each degree, an intercept, the polynomial and the factors' dummies."""

    def designs(frame: pd.DataFrame) -> tuple[Iterable[Array], Array]:
        values = frame[x].to_numpy(float)
        scaled = 2 * (values - values.min()) / np.ptp(values) - 1
        basis = np.polynomial.legendre.legvander(scaled, max(degrees))
        dummies = [pd.get_dummies(frame[name], drop_first=True).to_numpy(float) for name in factors]
        return (np.hstack([basis[:, : d + 1], *dummies]) for d in degrees), frame[y].to_numpy(float)

    return designs


def sklearn(call: Callable[..., Any], **options: Any) -> Python:
    """`call` takes `sklearn.linear_model` and the data."""
    return Python("scikit-learn", "sklearn.linear_model", call, **options)


def statsmodels(call: Callable[[Any, pd.DataFrame], Any]) -> Python:
    """`call` takes `statsmodels.api` and the data."""
    return Python("statsmodels", "statsmodels.api", call)


def _sklearn_ols(models: Any, x: Array, y: Array) -> Any:
    return models.LinearRegression(fit_intercept=False, copy_X=False).fit(x, y)


def _statsmodels_ols(sm: Any, x: Array, y: Array) -> Any:
    return sm.OLS(y, x, hasconst=True).fit()


def _cv(fit: Callable[..., Any], designs: Designs, draw: Callable[[int], Splits]) -> Callable[..., Any]:
    def call(library: Any, frame: pd.DataFrame) -> list[float]:
        (candidates, y), splits = designs(frame), draw(len(frame))

        def mse(x: Array) -> float:
            errors = [y[test] - fit(library, x[train], y[train]).predict(x[test]) for train, test in splits]
            return np.mean(np.concatenate(errors) ** 2)

        return [mse(x) for x in candidates]

    return call


def _fitted(fit: Callable[..., Any], design: Designs) -> Callable[..., Any]:
    def call(library: Any, frame: pd.DataFrame) -> Array:
        (x,), y = design(frame)
        return fit(library, x, y).predict(x)

    return call


def sklearn_cv(designs: Designs, draw: Callable[[int], Splits] = ten_folds) -> Python:
    return sklearn(_cv(_sklearn_ols, designs, draw))


def statsmodels_cv(designs: Designs, draw: Callable[[int], Splits] = ten_folds) -> Python:
    return statsmodels(_cv(_statsmodels_ols, designs, draw))


def statsmodels_cv_logit(designs: Designs) -> Python:
    return statsmodels(_cv(lambda sm, x, y: sm.Logit(y, x).fit(disp=0), designs, ten_folds))


def sklearn_fitted(design: Designs) -> Python:
    return sklearn(_fitted(_sklearn_ols, design))


def statsmodels_fitted(design: Designs) -> Python:
    return statsmodels(_fitted(_statsmodels_ols, design))


def sklearn_glm(family: str) -> Python:
    def call(models: Any, frame: pd.DataFrame) -> Array:
        options = {"solver": "newton-cholesky", "tol": 1e-8}
        if family == "binomial":
            model = models.LogisticRegression(C=np.inf, **options)
        else:
            model = models.PoissonRegressor(alpha=0, **options)
        model.fit(*arrays(frame))
        return np.append(model.intercept_, model.coef_)

    return sklearn(call)


def statsmodels_glm(family: str) -> Python:
    def call(sm: Any, frame: pd.DataFrame) -> Array:
        x, y = arrays(frame)
        return {"binomial": sm.Logit, "poisson": sm.Poisson}[family](y, sm.add_constant(x)).fit(disp=0).params

    return statsmodels(call)


def statsmodels_intervals(formula: str, train: int) -> Python:
    def call(sm: Any, frame: pd.DataFrame) -> Array:
        predicted = sm.formula.ols(formula, frame.head(train)).fit().get_prediction(frame)
        return np.vstack([predicted.predicted_mean, predicted.conf_int(obs=True).T])

    return statsmodels(call)


def statsmodels_loo(designs: Designs) -> Python:
    def call(sm: Any, frame: pd.DataFrame) -> list[float]:
        candidates, y = designs(frame)
        return [np.mean(_statsmodels_ols(sm, x, y).get_influence().resid_press ** 2) for x in candidates]

    return statsmodels(call)


def statsmodels_boot(y: str, x: list[str], resamples: int) -> Python:
    def call(sm: Any, frame: pd.DataFrame) -> Array:
        design, response, n = sm.add_constant(frame[x].to_numpy(float)), frame[y].to_numpy(), len(frame)
        draws = fcv.RRandom(1).sample(n, n * resamples, replace=True).reshape(n, resamples).T - 1
        return np.std([_statsmodels_ols(sm, design[i], response[i]).params for i in draws], axis=0, ddof=1)

    return statsmodels(call)


def sklearn_lasso() -> Python:
    """`LassoCV` is handed glmnet's lambdas, so that its path stops as early.

    It standardises once, fits every fold at those lambdas (glmnet interpolates) and has its own stopping
    rule, so the CV curves need only agree to 2%.
    """

    def call(models: Any, frame: pd.DataFrame, lambdas: Array) -> Array:
        (x, y), splits = arrays(frame), ten_folds(len(frame))
        # Threads only slow a small problem down.
        model = models.LassoCV(alphas=lambdas, cv=splits, n_jobs=-1 if x.size > 1e5 else None)
        fit = model.fit(x / x.std(axis=0), y)
        return np.average(fit.mse_path_, axis=1, weights=[len(test) for _, test in splits])

    return sklearn(call, tolerance=0.02, given=lambda d: {"lambdas": fcv.glmnet(*arrays(d)).lambda_})


def glmstar(family: str, alpha: float) -> Python:
    def call(glmnet: Any, frame: pd.DataFrame) -> Array:
        x, y = arrays(frame)
        model = {"gaussian": glmnet.GaussNet, "binomial": glmnet.LogNet, "poisson": glmnet.FishNet}[family](
            alpha=alpha
        )
        scores = model.fit(x, y).cross_validation_path(x, y, cv=ten_folds(len(y)))[1].scores
        return scores[
            "Mean Squared Error" if family == "gaussian" else f"{family.title()} Deviance"
        ].to_numpy()

    return Python("glmstar", "glmnet", call)
