"""The jobs for counts, and censored, ordered, unordered and quantile outcomes: estimates with their SEs."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Job, Python, R
from samples import outcomes

import formulacv as fcv

COLUMNS = [f"x{j + 1}" for j in range(12)]
TERMS = " + ".join(COLUMNS)
# The optimisers in pscl, polr and nnet stop short of the maximum, by this share of the smallest coefficients.
LOOSE = 0.1


def estimates(fit: Any) -> Any:
    return np.concatenate([fit.coef().to_numpy().ravel(), fit.se().to_numpy().ravel()])


def statsmodels(fit: Any, kept: Any = slice(None), tolerance: float = 0.01, errors: Any = None) -> Python:
    """`fit(api, frame)` gives a result. Where its SEs are of another kind, they are timed but not checked.

    `errors` is then our own call, whose SEs stand in for them.
    """

    def call(api: Any, frame: pd.DataFrame, own: Any = None) -> Any:
        result = fit(api, frame)
        coefficients, ses = (np.asarray(one).ravel("F")[kept] for one in (result.params, result.bse))
        return np.concatenate([coefficients, ses if own is None else own[len(ses) :]])

    return Python(
        "statsmodels", "statsmodels.api", call, tolerance, lambda d: {"own": errors and _fit(errors, d)}
    )


def _negbin(api: Any, d: pd.DataFrame) -> Any:
    return api.NegativeBinomial.from_formula(f"count ~ {TERMS}", d).fit(disp=0)


def _inflated(api: Any, d: pd.DataFrame) -> Any:
    x = api.add_constant(d[COLUMNS])
    return api.ZeroInflatedPoisson(d["zeros"], x, x).fit(maxiter=200, disp=0)


def _hurdle(api: Any, d: pd.DataFrame) -> Any:
    from statsmodels.discrete.truncated_model import HurdleCountModel

    return HurdleCountModel.from_formula(f"zeros ~ {TERMS}", d).fit(method="newton", disp=0)


def _ordered(api: Any, d: pd.DataFrame) -> Any:
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    return OrderedModel(d["grade"], d[COLUMNS], distr="logit").fit(method="bfgs", disp=0)


def _unordered(api: Any, d: pd.DataFrame) -> Any:
    return api.MNLogit.from_formula(f"choice ~ {TERMS}", d.assign(choice=d["choice"].cat.codes)).fit(disp=0)


def _quantile(api: Any, d: pd.DataFrame) -> Any:
    return api.QuantReg.from_formula(f"y ~ {TERMS}", d).fit(0.75)


def r_job(call: str, package: str, kept: str = "TRUE", tolerance: float = LOOSE) -> R:
    code = f"{{m <- {call.replace('TERMS', TERMS)}; c(t(coef(m)), sqrt(diag(vcov(m)))[{kept}])}}"
    return R(code, package, tolerance)


# statsmodels puts the zero part first.
SWAPPED = np.roll(np.arange(26), 13)
FRISCH_NEWTON = f"coef(summary(quantreg::rq(y ~ {TERMS}, 0.75, d, method = 'fn'), se = 'nid'))[, 1:2]"
# Each model's response, options and target over R.
MODELS: dict[str, tuple[str, dict[str, Any], float]] = {
    "glm_nb": ("count", {}, 5),
    "zeroinfl": ("zeros", {}, 5),
    "hurdle": ("zeros", {"zero_dist": "poisson"}, 5),
    "tobit": ("hours", {}, 2),
    "polr": ("grade", {}, 5),
    "multinom": ("choice", {}, 5),
    "rq": ("y", {"tau": 0.75}, 2),
}
PEERS: list[tuple[str, Python | R]] = [
    ("glm_nb", r_job("MASS::glm.nb(count ~ TERMS, d)", "MASS", tolerance=1e-5)),
    ("glm_nb", statsmodels(_negbin, slice(-1), errors="glm_nb")),
    ("zeroinfl", r_job("pscl::zeroinfl(zeros ~ TERMS, d)", "pscl")),
    ("zeroinfl", statsmodels(_inflated, SWAPPED, errors="zeroinfl")),
    ("hurdle", r_job("pscl::hurdle(zeros ~ TERMS, d, zero.dist = 'poisson')", "pscl")),
    ("hurdle", statsmodels(_hurdle, SWAPPED, 1e-6)),
    ("tobit", r_job("AER::tobit(hours ~ TERMS, data = d)", "AER", "1:13", 1e-6)),
    ("polr", r_job("MASS::polr(grade ~ TERMS, d, Hess = TRUE)", "MASS", "1:12")),
    ("polr", statsmodels(_ordered, slice(12), 0.02)),
    ("multinom", r_job("nnet::multinom(choice ~ TERMS, d, trace = FALSE, Hess = TRUE)", "nnet")),
    ("multinom", statsmodels(_unordered, tolerance=1e-6)),
    ("rq", R(FRISCH_NEWTON, "quantreg")),
    ("rq", statsmodels(_quantile, errors="rq")),
]


def _fit(name: str, frame: pd.DataFrame) -> Any:
    response, options, *_ = MODELS[name]
    return estimates(getattr(fcv, name)(f"{response} ~ {TERMS}", frame, **options))


OUTCOME_JOBS = {
    f"outcome-{name}-{size}": Job(
        f"`{name}`, {rows:,} x 12",
        partial(outcomes, rows),
        partial(_fit, name),
        peers := [peer for model, peer in PEERS if model == name],
        {peer.name: 2 for peer in peers} | {"R": target},
    )
    for name, (*_, target) in MODELS.items()
    for size, rows in (("small", 500), ("large", 40_000))
}
