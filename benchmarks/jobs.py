"""Every timed job: its data, our call, the peers' calls and the ratio that we aim for.

statsmodels sits out the two largest cross-validations: it is slower than scikit-learn at one such fit (see
`lm-tall`), and would add minutes to a run.
"""

from functools import partial
from typing import Any

import after_fit
import numpy as np
import pandas as pd
import peers
from harness import Job, R
from lags import LAG_JOBS
from peers import polynomials, statsmodels
from samples import auto, collinear, hitters, panel, rare_dummies, regression, wage

import formulacv as fcv


def cv_mse(formulas: Any, frame: pd.DataFrame, **options: Any) -> pd.Series:
    return fcv.cv_lm(formulas, frame, **options).table["cv_mse"]


def estimates(fit: Any) -> Any:
    return np.concatenate([fit.coef(), fit.se()])


def printed(fit: Any) -> Any:
    str(fit.summary())
    return fit


def sorted_estimates(fit: Any) -> Any:
    """statsmodels orders the columns in its own way, so estimates are compared by size."""
    return np.sort(np.concatenate([fit.params, fit.bse]))


def lm_job(title: str, data: Any, formula: str) -> Job:
    return Job(
        title,
        data,
        lambda d: np.sort(estimates(fcv.lm(formula, d))),
        [
            R(f"sort(estimates(lm({formula}, d)))"),
            statsmodels(lambda sm, d: sorted_estimates(sm.formula.ols(formula, d).fit())),
        ],
    )


def glm_job(family: str, rows: int = 200_000, columns: int = 20, glance: bool = False) -> Job:
    """Only coefficients are compared: R's SEs come from its last step but one; scikit-learn has none."""

    def ours(frame: pd.DataFrame) -> Any:
        fit = fcv.glm("y ~ .", frame, family=family)
        if glance:
            fit.glance()
        return fit.coef()

    return Job(
        f"`glm` {family}{' with `glance`' * glance}, {rows:,} x {columns}",
        partial(regression, rows, columns, family),
        ours,
        [R(f"coef(glm(y ~ ., {family}, d))"), peers.sklearn_glm(family), peers.statsmodels_glm(family)],
    )


def robust_job(title: str, ours: dict[str, Any], r: str, theirs: Any) -> Job:
    formula = "y ~ h + x + z + w"
    return Job(
        f"`lm` with {title} SEs, 200,000 x 8",
        partial(panel, 200_000),
        lambda d: fcv.lm(formula, d).robust(**ours).se(),
        [
            R(f"standard_errors(sandwich::{r.format(fit=f'lm({formula}, d)')})", "sandwich"),
            statsmodels(lambda sm, d: sm.formula.ols(formula, d).fit(**theirs(d)).bse),
        ],
    )


def glmnet_job(shape: str, data: Any, target: Any = 2, family: str = "gaussian", alpha: float = 1) -> Job:
    options: dict[str, Any] = {"family": family, "alpha": alpha}
    lasso = [peers.sklearn_lasso()] if (family, alpha) == ("gaussian", 1) else []
    return Job(
        f"`cv_glmnet` {shape}",
        data,
        {
            "formula": lambda d: fcv.cv_glmnet("y ~ .", d, **options).cvm,
            "matrix": lambda d: fcv.cv_glmnet(*peers.arrays(d), **options).cvm,
        },
        [
            R(f"cv_glmnet(d, family = '{family}', alpha = {alpha})$cvm", "glmnet"),
            *lasso,
            peers.glmstar(family, alpha),
        ],
        target,
    )


def wide_job(note: str, change: Any) -> Job:
    return Job(
        f"`cv_lm`, 5,000 x 900{note}",
        lambda: change(regression(5000, 900)),
        lambda d: cv_mse("y ~ .", d),
        [R("suppressWarnings(lm_loop('y ~ .', d, d$y))")],
        target={"R": 15},
    )


def wide_logit_job(note: str, change: Any) -> Job:
    return Job(
        f"`cv_glm` binomial, 15,000 x 130{note}",
        lambda: change(regression(15_000, 130, "binomial")),
        lambda d: fcv.cv_glm("y ~ .", d, family="binomial").table["cv_mse"],
        [R("suppressWarnings(cv_glm('y ~ .', d, binomial, 10))", "boot")],
        target={"R": 15},
    )


TEN = {"d": range(1, 11)}
AUTO = "mpg ~ poly(horsepower, d, raw=TRUE)"
AUTO_R = "sprintf('mpg ~ poly(horsepower, %d)', 1:10)"
AUTO_DESIGNS = polynomials("mpg", "horsepower", range(1, 11))
TALL_DESIGNS = polynomials("y", "x", range(1, 9), ["g"])
LARGEST_DESIGN = polynomials("y", "x", [8], ["g"])
TEXT_DESIGNS = polynomials("y", "x", [1], ["g", "h"])
LEVELS_DESIGNS = polynomials("y", "x", [1], ["g"])
HALVES = partial(peers.halves, repeats=100)
SMALL = "mpg ~ horsepower + weight + year"
FULL = "mpg ~ cylinders + displacement + horsepower + weight + acceleration + year"
LOGIT = "rich ~ poly(age, d) + education"
LOGIT_DESIGNS = polynomials("rich", "age", range(1, 6), ["education"])
PREDICT = "y ~ x + z + g"

JOBS = {
    **LAG_JOBS,
    "cv-auto": Job(
        "`cv_lm`, Auto, degrees 1 to 10",
        auto,
        lambda d: cv_mse(AUTO, d, grid=TEN),
        [
            R(f"lm_loop({AUTO_R}, d, d$mpg)"),
            peers.sklearn_cv(AUTO_DESIGNS),
            peers.statsmodels_cv(AUTO_DESIGNS),
        ],
        target={"R": 25},
    ),
    "confint": Job(
        "`confint` by nested cross-validation, the same ten degrees, 50 repeats",
        auto,
        lambda d: fcv.cv_lm(AUTO, d, grid=TEN).confint(repeats=50),
        [R(f"sapply({AUTO_R}, nested_interval, d, d$mpg, 50)")],
        target=50,
    ),
    "cv-loo": Job(
        "`cv_lm`, those degrees by leave-one-out, beside `cv.glm`",
        auto,
        lambda d: cv_mse(AUTO, d, grid=TEN, folds="loo"),
        [R(f"cv_glm({AUTO_R}, d)", "boot")],
        target=400,
    ),
    "cv-loo-leverage": Job(
        "`cv_lm`, the same, beside the leverage formula",
        auto,
        lambda d: cv_mse(AUTO, d, grid=TEN, folds="loo"),
        [R(f"leverage_loo({AUTO_R}, d)"), peers.statsmodels_loo(AUTO_DESIGNS)],
        target={"R": 2},
    ),
    "cv-tall": Job(
        "`cv_lm`, 200,000 rows, 8 degrees plus a 30-level factor",
        partial(panel, 200_000),
        lambda d: cv_mse("y ~ poly(x, d) + g", d, grid={"d": range(1, 9)}),
        [
            R("lm_loop(sprintf('y ~ poly(x, %d) + g', 1:8), d[c('y', 'x', 'g')], d$y)"),
            peers.sklearn_cv(TALL_DESIGNS),
        ],
        target={"R": 150},
    ),
    "lm-tall": Job(
        "`lm`, 200,000 rows, degree 8 plus a 30-level factor",
        partial(panel, 200_000),
        lambda d: fcv.lm("y ~ poly(x, 8) + g", d).fitted(),
        [
            R("fitted(lm(y ~ poly(x, 8) + g, d))"),
            peers.sklearn_fitted(LARGEST_DESIGN),
            peers.statsmodels_fitted(LARGEST_DESIGN),
        ],
        target={"R": 6},
    ),
    "lm-loop": Job(
        "A loop of 200 `lm` and `coef`, 100 rows",
        partial(regression, 100, 10),
        lambda d: [fcv.lm("y ~ x1 + x2 + x3", d).coef() for _ in range(200)][-1],
        [R("{for (i in 1:200) b <- coef(lm(y ~ x1 + x2 + x3, d)); b}")],
    ),
    "cv-wide": wide_job("", lambda d: d),
    "cv-wide-collinear": wide_job(", ten of them collinear", collinear),
    "cv-glm-wide": wide_logit_job("", lambda d: d),
    "cv-glm-rare": wide_logit_job(", 30 of them rare dummies", rare_dummies),
    "glmnet-hitters": glmnet_job("Hitters, 263 x 19", hitters),
    "glmnet-small": glmnet_job("300 x 20", partial(regression, 300, 20), {"R": 6}),
    "glmnet-tall": glmnet_job("200,000 x 100", partial(regression, 200_000, 100), {"R": 100}),
    "glmnet-square": glmnet_job("10,000 x 600", partial(regression, 10_000, 600), {"scikit-learn": 12}),
    "glmnet-wide": glmnet_job("500 x 5,000", partial(regression, 500, 5000), {"R": 10}),
    "glmnet-binomial": glmnet_job(
        "binomial, 20,000 x 100", partial(regression, 20_000, 100, "binomial"), {"R": 8}, "binomial"
    ),
    "glmnet-poisson": glmnet_job(
        "poisson, 20,000 x 100", partial(regression, 20_000, 100, "poisson"), {"R": 6}, "poisson"
    ),
    "glmnet-poisson-110": glmnet_job(
        "poisson, 16,000 x 110", partial(regression, 16_000, 110, "poisson"), {"R": 6}, "poisson"
    ),
    "glmnet-correlated": glmnet_job(
        "2,000 x 200, correlated 0.7", partial(regression, 2000, 200, correlation=0.7), 2
    ),
    "glmnet-ridge": glmnet_job("ridge, 500 x 5,000", partial(regression, 500, 5000), 2, alpha=0),
    "glmnet-relaxed": Job(
        "`cv_glmnet` relaxed, 3,000 x 120",
        partial(regression, 3000, 120),
        lambda d: fcv.cv_glmnet("y ~ .", d, relax=True).table["cv_mse"],
        [R("t(sapply(rev(cv_glmnet(d, relax = TRUE)$relaxed$statlist), `[[`, 'cvm'))", "glmnet", 1e-4)],
        target=20,
    ),
    "glmnet-multinomial": Job(
        "`cv_glmnet` multinomial, 5,000 x 60, four classes",
        partial(regression, 5000, 60, "multinomial"),
        lambda d: fcv.cv_glmnet("y ~ .", d, family="multinomial").cvm,
        [R("cv_glmnet(d, family = 'multinomial')$cvm", "glmnet")],
        target=4,
    ),
    "boot": Job(
        "`boot` of an `lm`, Auto, 1,000 resamples",
        auto,
        lambda d: fcv.boot(fcv.lm("mpg ~ horsepower", d), R=1000).se(),
        [
            R("boot_se(mpg ~ horsepower, d, 1000)", "boot"),
            peers.statsmodels_boot("mpg", ["horsepower"], 1000),
        ],
        target=20,
    ),
    "regsubsets": Job(
        "`regsubsets`, 1,000 x 40, exhaustive, all sizes",
        partial(regression, 1000, 40),
        lambda d: fcv.regsubsets("y ~ .", d, nvmax=40).table["rss"],
        [R("summary(leaps::regsubsets(y ~ ., d, nvmax = 40))$rss", "leaps")],
    ),
    "regsubsets-8": Job(
        "`regsubsets`, the same up to the default size of 8",
        partial(regression, 1000, 40),
        lambda d: fcv.regsubsets("y ~ .", d).table["rss"],
        [R("summary(leaps::regsubsets(y ~ ., d))$rss", "leaps")],
    ),
    "step": Job(
        "`step`, backward, 5,000 x 30",
        partial(regression, 5000, 30),
        lambda d: fcv.step(fcv.lm("y ~ .", d)).coef(),
        [R("coef(step(lm(y ~ ., d), trace = 0))")],
    ),
    "step-glm": Job(
        "`step` of a binomial `glm`, 2,000 x 20",
        partial(regression, 2000, 20, "binomial"),
        lambda d: fcv.step(fcv.glm("y ~ .", d, family="binomial")).coef(),
        [R("coef(step(glm(y ~ ., binomial, d), trace = 0))")],
    ),
    "cv-glm": Job(
        "`cv_glm` binomial, Wage, degrees 1 to 5",
        # Ten divides the 3,000 rows, so `cv.glm` draws the same folds as the others.
        lambda: wage().assign(rich=lambda d: (d["wage"] > 150) * 1.0),
        lambda d: fcv.cv_glm(LOGIT, d, family="binomial", grid={"d": range(1, 6)}).table["cv_mse"],
        [
            R("cv_glm(sprintf('rich ~ poly(age, %d) + education', 1:5), d, binomial, 10)", "boot"),
            peers.statsmodels_cv_logit(LOGIT_DESIGNS),
        ],
    ),
    "cv-splines": Job(
        "`cv_lm`, Wage, natural splines of 1 to 10 df",
        wage,
        lambda d: cv_mse("wage ~ ns(age, d) + education", d, grid=TEN),
        [R("lm_loop(sprintf('wage ~ splines::ns(age, %d) + education', 1:10), d, d$wage)", "splines")],
    ),
    "cv-holdout": Job(
        "`cv_lm`, Auto, degrees 1 to 10, 100 holdouts",
        auto,
        lambda d: cv_mse(AUTO, d, grid=TEN, folds=fcv.holdout(repeats=100)),
        [
            R(f"holdout_loop({AUTO_R}, d, d$mpg, 100)"),
            peers.sklearn_cv(AUTO_DESIGNS, HALVES),
            peers.statsmodels_cv(AUTO_DESIGNS, HALVES),
        ],
    ),
    "cv-text": Job(
        "`cv_lm`, 200,000 rows, two text columns",
        partial(panel, 200_000, text=True),
        lambda d: cv_mse("y ~ x + g + h", d),
        [
            R("lm_loop('y ~ x + g + h', d, d$y)"),
            peers.sklearn_cv(TEXT_DESIGNS),
            peers.statsmodels_cv(TEXT_DESIGNS),
        ],
    ),
    "cv-levels": Job(
        "`cv_lm`, 20,000 rows, a 500-level factor",
        partial(panel, 20_000, 500),
        lambda d: cv_mse("y ~ x + g", d),
        [
            R("lm_loop('y ~ x + g', d, d$y)"),
            peers.sklearn_cv(LEVELS_DESIGNS),
        ],
    ),
    "nested-glmnet": Job(
        "nested `compare`, Hitters: `lm`, `lasso`, `ridge`",
        hitters,
        lambda d: fcv.compare(["y ~ .", fcv.lasso("y ~ ."), fcv.ridge("y ~ .")], d).table["cv_mse"],
        [R("nested_glmnet(d)", "glmnet")],
    ),
    "nested-search": Job(
        "nested `compare`, Auto: `best_of` ten degrees, `stepwise`",
        auto,
        lambda d: fcv.compare([fcv.best_of(AUTO, grid=TEN), fcv.stepwise(FULL)], d).table["cv_mse"],
        [R(f"nested_search({AUTO_R}, {FULL}, d)")],
    ),
    "lm-summary": Job(
        "`lm` and its printed `summary`, Auto",
        auto,
        lambda d: printed(fcv.lm(SMALL, d)).se(),
        [
            R(f"{{capture.output(s <- print(summary(lm({SMALL}, d)))); coef(s)[, 2]}}"),
            statsmodels(lambda sm, d: printed(sm.formula.ols(SMALL, d).fit()).bse),
        ],
    ),
    "lm-interactions": lm_job(
        "`lm`, 200,000 rows, 125 columns of interactions",
        partial(panel, 200_000, 24),
        "y ~ g * (x + z + w) + h * (x + z * w)",
    ),
    "lm-text": lm_job(
        "`lm`, 200,000 rows, two text columns", partial(panel, 200_000, text=True), "y ~ x + g + h"
    ),
    "lm-levels": lm_job("`lm`, 20,000 rows, a 500-level factor", partial(panel, 20_000, 500), "y ~ x + g"),
    "glm-binomial": glm_job("binomial"),
    "glm-glance": glm_job("binomial", 170_000, 24, glance=True),
    "glm-poisson": glm_job("poisson"),
    "predict": Job(
        "`lm` on 2,000 rows, then `predict` with intervals on 500,000",
        partial(panel, 500_000),
        lambda d: fcv.lm(PREDICT, d.head(2000)).predict(d, interval="prediction").T,
        [
            R(f"predict(lm({PREDICT}, d[1:2000, ]), d, interval = 'prediction')"),
            peers.statsmodels_intervals(PREDICT, 2000),
        ],
    ),
    "robust-hc3": robust_job("HC3", {"type": "HC3"}, "vcovHC({fit}, 'HC3')", lambda d: {"cov_type": "HC3"}),
    "robust-cluster": robust_job(
        "clustered",
        {"cluster": "firm"},
        "vcovCL({fit}, d$firm)",
        lambda d: {"cov_type": "cluster", "cov_kwds": {"groups": d["firm"]}},
    ),
    "robust-hac": robust_job(
        "Newey-West",
        {"type": "HAC", "lag": 4},
        "NeweyWest({fit}, 4, prewhite = FALSE)",
        lambda d: {"cov_type": "HAC", "cov_kwds": {"maxlags": 4}},
    ),
    **after_fit.JOBS,
}
