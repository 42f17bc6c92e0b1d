"""The jobs for smooths and mixed models. The largest of each kind shows that the time grows linearly."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Job, Python, R

import formulacv as fcv

# The fitted values that are compared. bam's smoothness is chosen by an approximation.
SOME = 200
FOLDS = """{
  set.seed(1)
  fold <- sample(rep(1:10, length = nrow(d)))
  fit <- \\(k) mgcv::gam(FORMULA, data = d[fold != k, ])
  errors <- lapply(1:10, \\(k) d$y[fold == k] - predict(fit(k), d[fold == k, ]))
  mean(unlist(errors)^2)
}"""


def curves(rows: int, decimals: int = 12) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    a, b, c = rng.random((3, rows)).round(decimals)
    y = 10 + np.sin(6 * a) + np.exp(2 * b) / 3 + 4 * (c - 0.5) ** 2 + rng.standard_normal(rows)
    return pd.DataFrame({"y": y, "a": a, "b": b, "c": c})


def groups(rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    levels = rows // 12
    firm = rng.integers(0, levels, rows)
    region = rng.integers(0, 150, rows)
    x, z, error = rng.standard_normal((3, rows))
    intercepts, slopes = rng.standard_normal((2, levels))
    y = 2 + (1 + slopes[firm] / 2) * x - z + intercepts[firm] + rng.standard_normal(150)[region] / 2 + error
    return pd.DataFrame(
        {"y": y, "x": x, "z": z, "firm": pd.Categorical(firm), "region": pd.Categorical(region)}
    )


def _smoothed(formula: str, d: pd.DataFrame) -> pd.Series:
    return fcv.gam(formula, d, method="REML").fitted()[:SOME]


def _mixed(formula: str, d: pd.DataFrame) -> np.ndarray:
    fit = fcv.lmer(formula, d)
    return np.r_[fit.coef(), fit.se()]


def _by_mixedlm(formula: str, library: Any, d: pd.DataFrame) -> np.ndarray:
    fit = library.lmer(formula, d)
    return np.r_[fit.beta, np.sqrt(np.diag(fit.vcov()))]


def smooth_job(title: str, rows: int, formula: str, options: str, target: float) -> Job:
    peer = R(f"fitted(mgcv::bam({formula}, data = d{options}))[1:{SOME}]", "mgcv", 0.01)
    return Job(
        f"`gam`, {title}, {rows:,} rows, beside `bam`",
        partial(curves, rows),
        partial(_smoothed, formula),
        [peer],
        target,
    )


def folds_job(title: str, decimals: int) -> Job:
    formula = "y ~ s(a) + b"
    return Job(
        f"Ten folds of a `gam`, 1,500 rows, {title}",
        partial(curves, 1500, decimals),
        lambda d: fcv.cv_lm(formula, d).table["cv_mse"],
        [R(FOLDS.replace("FORMULA", formula), "mgcv", 1e-4)],
        10,
    )


def mixed_job(title: str, rows: int, random: str) -> Job:
    formula = f"y ~ x + z + {random}"
    code = f"{{m <- lme4::lmer({formula}, d); c(lme4::fixef(m), sqrt(diag(as.matrix(vcov(m)))))}}"
    peers = [R(code, "lme4", 1e-3), Python("mixedlm", "mixedlm", partial(_by_mixedlm, formula), 1e-3)]
    return Job(f"`lmer`, {rows:,} rows, {title}", partial(groups, rows), partial(_mixed, formula), peers)


THIN_PLATES = "y ~ s(a) + s(b) + s(c)"
CUBICS = "y ~ s(a, bs = 'cr') + s(b, bs = 'cr')"
FLEXIBLE_JOBS = {
    "gam-thin-plate": smooth_job("three thin-plate smooths", 50_000, THIN_PLATES, "", 10),
    "gam-cubic": smooth_job("two cubic smooths", 200_000, CUBICS, ", discrete = TRUE", 2),
    "gam-cubic-tall": smooth_job("two cubic smooths", 2_000_000, CUBICS, ", discrete = TRUE", 2),
    "gam-folds": folds_job("all distinct", 12),
    "gam-folds-few": folds_job("101 distinct values", 2),
    "lmer-intercepts": mixed_job("5,000 groups", 60_000, "(1 | firm)"),
    "lmer-slopes": mixed_job("5,000 groups with a slope", 60_000, "(x | firm)"),
    "lmer-crossed": mixed_job("5,000 groups crossed with 150", 60_000, "(1 | firm) + (1 | region)"),
    "lmer-intercepts-tall": mixed_job("50,000 groups", 600_000, "(1 | firm)"),
}
