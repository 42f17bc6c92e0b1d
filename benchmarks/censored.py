"""The jobs for durations, selected samples and nonlinear least squares: estimates with their SEs."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Job, R
from outcomes import TERMS, estimates, r_job
from samples import regression

import formulacv as fcv

SELECTION = f"works ~ {TERMS}"
OUTCOME = "pay ~ " + " + ".join(f"x{j}" for j in range(1, 10))
CURVE = "level ~ a + b * exp(-k * dose) + c * x2"
START = {"a": 1, "b": 3, "k": 0.3, "c": 0}
# Heckman's model in plain R, which stands in for sampleSelection. Its likelihood has an analytic gradient,
# and BHHH steps take it to the maximum, where the Hessian is differenced once.
HECKMAN = """heckman <- function(selection, outcome, d, ml) {
  Z <- model.matrix(selection, d); s <- d$works == 1
  probit <- glm.fit(Z, s, family = binomial("probit"))
  signed <- (2 * s - 1) * probit$linear.predictors
  ratio <- dnorm(signed) / pnorm(signed); shrinkage <- ratio * (ratio + signed)
  V <- solve(crossprod(Z, Z * shrinkage))
  X <- model.matrix(outcome, d[s, ]); y <- d$pay[s]; W <- cbind(X, ratio[s]); Zs <- Z[s, ]; Zu <- Z[!s, ]
  second <- lm.fit(W, y); b <- second$coefficients[[ncol(W)]]
  sigma <- sqrt(mean(second$residuals^2) + b^2 * mean(shrinkage[s])); rho <- b / sigma
  if (!ml) {
    F <- crossprod(W, Zs * shrinkage[s]); bread <- solve(crossprod(W))
    meat <- crossprod(W, W * (1 - rho^2 * shrinkage[s])) + rho^2 * F %*% V %*% t(F)
    return(c(second$coefficients, sigma * sqrt(diag(bread %*% meat %*% bread))))
  }
  g <- seq_len(ncol(Z)); o <- ncol(Z) + seq_len(ncol(X))
  rows <- function(p) {
    sigma <- p[max(o) + 1]; rho <- p[max(o) + 2]
    if (sigma <= 0 || abs(rho) >= 1) return(NA)
    r <- sqrt(1 - rho^2); u <- drop(y - X %*% p[o]) / sigma; z <- drop(Zs %*% p[g]); v <- -drop(Zu %*% p[g])
    t <- (z + rho * u) / r; seen <- pnorm(t, log.p = TRUE); unseen <- pnorm(v, log.p = TRUE)
    m <- exp(dnorm(t, log = TRUE) - seen); e <- (u - m * rho / r) / sigma
    scores <- rbind(cbind(Zs * (m / r), X * e, e * u - 1 / sigma, m * (u + rho * z) / r^3),
                    cbind(-Zu * exp(dnorm(v, log = TRUE) - unseen), matrix(0, nrow(Zu), ncol(X) + 2)))
    structure(c(seen + dnorm(u, log = TRUE) - log(sigma), unseen), gradient = scores)
  }
  start <- unname(c(probit$coefficients, head(second$coefficients, -1), sigma, max(min(rho, 0.9), -0.9)))
  m <- maxLik::maxLik(rows, start = start, method = "BHHH", finalHessian = TRUE)
  c(coef(m)[o], sqrt(diag(vcov(m)))[o])
}"""


def durations_and_selection(rows: int) -> pd.DataFrame:
    """Twelve columns, a censored time, an outcome that about half of the rows have, and a curve."""
    frame = regression(rows, 12)
    rng = np.random.default_rng(3)
    signal = frame[["x1", "x2", "x3", "x4"]] @ [0.5, -0.4, 0.3, 0.2]
    lifetime = np.exp(signal) * rng.weibull(1.5, rows)
    followed_for = rng.exponential(3, rows)
    shared, own, noise = rng.normal(size=(3, rows))
    works = 0.3 + 0.5 * signal + 0.7 * frame["x12"] + shared > 0
    dose = rng.uniform(0, 10, rows)
    return frame.assign(
        time=np.minimum(lifetime, followed_for),
        ended=1 * (lifetime <= followed_for),
        works=1 * works,
        pay=np.where(works, 1 + signal + 0.5 * shared + own, 0),
        dose=dose,
        level=2 + 5 * np.exp(-0.6 * dose) + 0.3 * frame["x2"] + 0.5 * noise,
    )


def _survreg(frame: pd.DataFrame) -> Any:
    fit = fcv.survreg(f"Surv(time, ended) ~ {TERMS}", frame)
    # R always fits the model without regressors too.
    return np.append(estimates(fit), fit.loglik)


def _heckit(method: str, frame: pd.DataFrame) -> Any:
    fit = fcv.heckit(SELECTION, OUTCOME, frame, method)
    return np.concatenate([fit.coef("outcome"), fit.se("outcome")])


def _nls(frame: pd.DataFrame) -> Any:
    return estimates(fcv.nls(CURVE, frame, START))


def _plain_r(is_ml: str, package: str, tolerance: float) -> R:
    return R(f"heckman({SELECTION}, {OUTCOME}, d, {is_ml})", package, tolerance, setup=HECKMAN)


SURVREG = f"m <- survival::survreg(survival::Surv(time, ended) ~ {TERMS}, d)"
R_START = ", ".join(f"{name} = {value}" for name, value in START.items())
# Each job's label, our call, R's, and the target over R.
MODELS = {
    "survreg": (
        "`survreg`, {rows:,} x 12",
        _survreg,
        R(f"{{{SURVREG}; c(coef(m), sqrt(diag(vcov(m)))[1:13], m$loglik)}}", "survival", 1e-5),
        2,
    ),
    "heckit": (
        "`heckit` in two steps, {rows:,} x 12 (R: our own plain version)",
        partial(_heckit, "2step"),
        _plain_r("FALSE", "stats", 1e-3),
        2,
    ),
    "heckit-ml": (
        "`heckit` by ML, {rows:,} x 12 (R: our own plain version, on maxLik)",
        partial(_heckit, "ml"),
        _plain_r("TRUE", "maxLik", 0.05),
        2,
    ),
    "nls": (
        "`nls`, {rows:,} rows and 4 parameters",
        _nls,
        r_job(f"nls({CURVE}, d, list({R_START}))", "stats", tolerance=1e-5),
        1,
    ),
}
CENSORED_JOBS = {
    f"outcome-{name}-{size}": Job(
        label.format(rows=rows),
        partial(durations_and_selection, rows),
        ours,
        [peer],
        {"R": target if size == "large" else 1},
    )
    for name, (label, ours, peer, target) in MODELS.items()
    for size, rows in (("small", 500), ("large", 40_000))
}
