"""The jobs for fixed effects, panels and instruments. fixest gets two threads, as we do."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Job, Python, R
from jobs import cv_mse, estimates
from samples import workers

import formulacv as fcv

MILLION = partial(workers, 1_000_000)
IMMOBILE = partial(workers, 1_000_000, mobile=False)
TWO, THREE = "y ~ x1 + x2 | worker + firm", "y ~ x1 + x2 | worker + firm + year"
STAGED = "y ~ x1 + x2 | I(x1 + year) + I(x1^3) + x2"


def fixest(function: str, formula: str, tolerance: float = 1e-6) -> R:
    call = f"fixest::{function}({formula}, d, cluster = ~firm, nthreads = 2, notes = FALSE)"
    return R(f"fixest::coeftable({call})[, 1:2]", "fixest", tolerance)


def pyfixest(function: str, formula: str, lsmr: bool = False, tolerance: float = 1e-6) -> Python:
    def call(library: Any, frame: pd.DataFrame) -> Any:
        options = {
            "copy_data": False,
            "store_data": False,
            "demeaner": library.LsmrDemeaner() if lsmr else None,
        }
        return estimates(getattr(library, function)(formula, frame, vcov={"CRV1": "firm"}, **options))

    return Python("pyfixest", "pyfixest", call, tolerance)


def absorbed(title: str, data: Any, function: str, formula: str, peers: Any = None, target: Any = 2) -> Job:
    return Job(
        f"`{function}`, clustered, {title}",
        data,
        lambda d: estimates(getattr(fcv, function)(formula, d, cluster="firm")),
        peers or [fixest(function, formula), pyfixest(function, formula)],
        target,
    )


def slopes_job(title: str, formula: str) -> Job:
    return absorbed(f"1,000,000 rows, {title}", MILLION, "feols", formula, [fixest("feols", formula, 1e-5)])


def logit_job() -> Job:
    formula = "I(y > 0.5) ~ x1 + x2 | worker + firm"
    return Job(
        "`feglm`, logit, clustered, 1,000,000 rows, two effects",
        MILLION,
        lambda d: estimates(fcv.feglm(formula, d, "binomial", cluster="firm")),
        # fixest stops early, on a small change in the deviance.
        [fixest("feglm", f"{formula}, family = binomial()", 1e-4)],
    )


def places(rows: int) -> pd.DataFrame:
    """Rows at places of their own, spread over an area like that of the United States."""
    stream = np.random.default_rng(1)
    lat = stream.uniform(25, 49, rows)
    lon = stream.uniform(-125, -67, rows)
    x1 = np.sin(lat) + stream.standard_normal(rows)
    x2 = stream.standard_normal(rows)
    y = x1 - x2 / 2 + np.cos(lon) + stream.standard_normal(rows)
    return pd.DataFrame({"y": y, "x1": x1, "x2": x2, "lat": lat, "lon": lon}, copy=False)


def conley_job(kilometres: int) -> Job:
    vcov = f"conley({kilometres}) ~ lat + lon"
    request = f"fixest::vcov_conley(lat = 'lat', lon = 'lon', cutoff = {kilometres})"
    call = f"fixest::feols(y ~ x1 + x2, d, vcov = {request}, nthreads = 2)"
    return Job(
        f"`feols`, Conley's errors within {kilometres} km, 1,000,000 places",
        partial(places, 1_000_000),
        lambda d: estimates(fcv.feols("y ~ x1 + x2", d, vcov=vcov)),
        [R(f"fixest::coeftable({call})[, 1:2]", "fixest", 1e-4)],
    )


def plm_job(model: str) -> Job:
    return Job(
        f"`plm`, {model}, 200,000 rows",
        partial(workers, 200_000),
        lambda d: estimates(fcv.plm("y ~ x1 + x2", d, index=["worker", "year"], model=model)),
        [R(f"estimates(plm::plm(y ~ x1 + x2, d, index = c('worker', 'year'), model = '{model}'))", "plm")],
    )


SIX = "c(y, count) ~ csw(x1, x2, I(x1 * x2)) | worker + firm"


def months() -> pd.DataFrame:
    """2,000 cross-sections of 500 rows each."""
    return MILLION().assign(month=lambda d: d["worker"] % 2000)


PANEL_JOBS = {
    "feols-several": Job(
        "`feols`, clustered, six models in one call, 1,000,000 rows",
        MILLION,
        lambda d: np.concatenate([estimates(fit) for fit in fcv.feols(SIX, d, cluster="firm")]),
        [
            R(
                f"unlist(lapply(as.list(fixest::feols({SIX}, d, cluster = ~firm, nthreads = 2, "
                "notes = FALSE)), function(fit) fixest::coeftable(fit)[, 1:2]))",
                "fixest",
            )
        ],
        3,
    ),
    "feols-split": Job(
        "`feols`, 2,000 regressions by `split=`, 1,000,000 rows",
        months,
        lambda d: fcv.feols("y ~ x1 + x2", d, split="month").coef().to_numpy().ravel(),
        [R("sapply(split(d, d$month), function(part) coef(lm(y ~ x1 + x2, part)))")],
        10,
    ),
    "feols-small": absorbed("2,000 rows, two effects", partial(workers, 2000), "feols", TWO),
    "feols-one": absorbed(
        "100,000 rows, one effect", partial(workers, 100_000), "feols", "y ~ x1 + x2 | firm"
    ),
    "feols-two": absorbed("1,000,000 rows, two effects", MILLION, "feols", TWO),
    "feols-three": absorbed("1,000,000 rows, three effects", MILLION, "feols", THREE),
    "feols-immobile": absorbed(
        "1,000,000 rows, few movers",
        IMMOBILE,
        "feols",
        THREE,
        [fixest("feols", THREE, 1e-3), pyfixest("feols", THREE, True)],
        {"R": 12, "pyfixest": 3},
    ),
    "fepois": absorbed("1,000,000 rows, two effects", MILLION, "fepois", "count ~ x1 + x2 | worker + firm"),
    "feols-slopes": slopes_job("a trend for each worker", "y ~ x1 + x2 | worker[year]"),
    "feols-slopes-crossed": slopes_job(
        "workers' trends and firms' effects", "y ~ x1 + x2 | worker[year] + firm"
    ),
    "feglm": logit_job(),
    "feols-conley": conley_job(25),
    "feols-cv": Job(
        "`cv_lm`, 1,000,000 rows, two effects, beside a loop of `feols`",
        MILLION,
        partial(cv_mse, TWO),
        [R(f"feols_loop({TWO}, d)", "fixest")],
        5,
    ),
    "plm-within": plm_job("within"),
    "plm-random": plm_job("random"),
    "ivreg": Job(
        "`ivreg`, 200,000 rows",
        partial(workers, 200_000),
        lambda d: estimates(fcv.ivreg(STAGED, d)),
        [R(f"estimates(AER::ivreg({STAGED}, data = d))", "AER")],
    ),
}
