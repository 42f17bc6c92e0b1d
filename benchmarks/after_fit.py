"""Covariances, tests and margins at 200,000 rows. Each side fits its model first, and that is not timed."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from harness import Job, Python, R
from samples import regression

import formulacv as fcv
from formulacv import r

TERMS = " + ".join(f"x{j}" for j in range(1, 11))
FORMULA, RIVAL = f"y ~ {TERMS}", "y ~ x1 + x2 + x11 + x12"
SMALL = "y ~ " + " + ".join(f"x{j}" for j in range(1, 9))


def data(rows: int = 200_000, family: str = "gaussian") -> pd.DataFrame:
    """With 5,000 firms over 40 years, and 50 states."""
    at = np.arange(rows)
    return regression(rows, 12, family).assign(firm=at // 40, year=at % 40, state=at * 50 // rows)


def job(
    title: str,
    ours: Any,
    package: str,
    code: str,
    theirs: Any = None,
    family: str = "",
    tolerance: float = 1e-6,
) -> Job:
    """`ours` takes the fits `m`, `small` and `rival`; `theirs` also takes `statsmodels.api` and the data."""
    formulas = {"m": FORMULA, "small": SMALL, "rival": RIVAL}

    def our_fits(d: pd.DataFrame) -> list[Any]:
        return [fcv.glm(one, d, family=family) if family else fcv.lm(one, d) for one in formulas.values()]

    def their_fits(d: pd.DataFrame) -> dict[str, Any]:
        from statsmodels.formula.api import logit, ols

        return {
            "fits": [logit(one, d).fit(disp=0) if family else ols(one, d).fit() for one in formulas.values()]
        }

    def uncached(sm: Any, d: pd.DataFrame, fits: list[Any]) -> Any:
        for fit in fits:
            fit._results._cache = {}
        return theirs(sm, d, *fits)

    fitter = f"glm({{}}, {family}, d, control = list(epsilon = 1e-13))" if family else "lm({}, d)"
    setup = "; ".join(
        [f"library({package})", *(f"{name} <- {fitter.format(one)}" for name, one in formulas.items())]
    )
    peers: list[Any] = [R(code, package, tolerance, setup=setup)] if code else []
    peers += [Python("statsmodels", "statsmodels.api", uncached, tolerance, their_fits)] if theirs else []
    # A copy of a fit has none of its residuals cached.
    return Job(
        f"{title}, 200,000 x 10",
        partial(data, family=family or "gaussian"),
        lambda fits: ours(*map(replace, fits)),
        peers,
        given=our_fits,
    )


def errors(
    title: str, options: dict[str, Any], code: str, theirs: Any = None, package: str = "sandwich"
) -> Job:
    robust = theirs and (lambda sm, d, m, *_: m.get_robustcov_results(**theirs(d)).bse)
    code = code and f"sqrt(diag({code}))"
    return job(f"{title} SEs", lambda m, *_: m.robust(**options).se(), package, code, robust)


def statistic(name: str, package: str, code: str, theirs: Any = None, **options: Any) -> Job:
    def ours(m: Any, *_: Any) -> float:
        return getattr(r, name)(m, **options)["statistic"]

    return job(
        f"`{name}`", ours, package, f"{code}$statistic", theirs and (lambda sm, d, m, *_: theirs(sm.stats, m))
    )


def margins(table: pd.DataFrame) -> Any:
    return np.sort(table[["estimate", "std_error"]].to_numpy(), axis=0).T


def wild(fit: Any) -> Any:
    return fcv.wild_bootstrap(replace(fit), "x10 = -0.1", cluster="state")["estimate"]


JOBS = {
    "after-hc4": errors("HC4", {"type": "HC4"}, "vcovHC(m, 'HC4')"),
    "after-cluster-hc2": errors(
        "Clustered HC2", {"type": "HC2", "cluster": "firm"}, "vcovCL(m, d$firm, 'HC2')"
    ),
    "after-cluster-hc3": errors(
        "Clustered HC3", {"type": "HC3", "cluster": "firm"}, "vcovCL(m, d$firm, 'HC3')"
    ),
    "after-cr2": job(
        "`lm_robust` with CR2, fit included",
        lambda m, *_: m.update().robust("CR2", cluster="firm").confint().T,
        "estimatr",
        f"with(lm_robust({FORMULA}, d, clusters = firm), c(conf.low, conf.high))",
    ),
    "after-newey-west": errors(
        "Newey-West (20 lags)",
        {"type": "HAC", "lag": 20},
        "NeweyWest(m, 20, prewhite = FALSE)",
        lambda d: {"cov_type": "HAC", "maxlags": 20},
    ),
    "after-prewhitened": errors("Automatic Newey-West", {"type": "HAC", "prewhite": True}, "NeweyWest(m)"),
    "after-andrews": errors(
        "Andrews'",
        {"type": "HAC", "kernel": "Parzen", "adjust": True},
        "kernHAC(m, NULL, 0, kernel = 'Parzen')",
    ),
    "after-driscoll-kraay": errors(
        "Driscoll-Kraay",
        {"type": "DK", "order_by": "year"},
        "vcovPL(m, d$firm, d$year, adjust = FALSE)",
        lambda d: {
            "cov_type": "hac-groupsum",
            "time": d["year"].to_numpy(),
            "maxlags": 2,
            "use_correction": False,
        },
    ),
    "after-bptest": statistic(
        "bptest", "lmtest", "bptest(m)", lambda s, m: s.het_breuschpagan(m.resid, m.model.exog)[0]
    ),
    "after-bgtest": statistic(
        "bgtest", "lmtest", "bgtest(m, 4)", lambda s, m: s.acorr_breusch_godfrey(m, 4)[0], order=4
    ),
    # statsmodels' Durbin-Watson has no p-value. Its Harvey-Collier and Cox tests give other numbers.
    "after-dwtest": statistic("dwtest", "lmtest", "dwtest(m)"),
    "after-harvtest": statistic("harvtest", "lmtest", "harvtest(m)"),
    "after-resettest": statistic(
        "resettest", "lmtest", "resettest(m)", lambda s, m: s.linear_reset(m, 3, use_f=True).statistic
    ),
    "after-gqtest": statistic(
        "gqtest", "lmtest", "gqtest(m)", lambda s, m: s.het_goldfeldquandt(m.model.endog, m.model.exog)[0]
    ),
    "after-raintest": statistic("raintest", "lmtest", "raintest(m)"),
    "after-chow": statistic(
        "sctest", "strucchange", f"sctest({FORMULA}, data = d, type = 'Chow')", type="Chow"
    ),
    "after-waldtest": job(
        "`waldtest`",
        lambda m, small, _: fcv.waldtest(small, m)["statistic"],
        "lmtest",
        "waldtest(small, m)$F[2]",
        lambda sm, d, m, small, _: m.compare_f_test(small)[0],
    ),
    "after-lrtest": job(
        "`lrtest`",
        lambda m, small, _: fcv.lrtest(small, m)["statistic"],
        "lmtest",
        "lrtest(small, m)$Chisq[2]",
        lambda sm, d, m, small, _: m.compare_lr_test(small)[0],
    ),
    "after-vif": job("`vif`", lambda m, *_: fcv.vif(m)["gvif"], "car", "vif(m)"),
    "after-anova": job(
        "`Anova`",
        lambda m, *_: r.Anova(m)["statistic"][:-1],
        "car",
        "head(Anova(m)$F, -1)",
        lambda sm, d, m, *_: sm.stats.anova_lm(m, typ=2)["F"][:-1],
    ),
    "after-jtest": job(
        "`jtest`",
        lambda m, _, rival: fcv.jtest(m, rival)["statistic"],
        "lmtest",
        "jtest(m, rival)[, 3]",
        lambda sm, d, m, _, rival: [sm.stats.compare_j(*pair)[0] for pair in [(rival, m), (m, rival)]],
    ),
    "after-coxtest": job(
        "`coxtest`",
        lambda m, _, rival: fcv.coxtest(m, rival)["statistic"],
        "lmtest",
        "coxtest(m, rival)[, 3]",
    ),
    # statsmodels runs out of memory here.
    "after-encomptest": job(
        "`encomptest`",
        lambda m, _, rival: fcv.encomptest(m, rival)["statistic"],
        "lmtest",
        "encomptest(m, rival)$F",
    ),
    "after-box": job(
        "`Box_test`",
        lambda m, *_: r.Box_test(m.fitted() + m.residuals(), 12, "Ljung-Box")["statistic"],
        "stats",
        "Box.test(d$y, 12, 'Ljung-Box')$statistic",
        lambda sm, d, *_: sm.stats.acorr_ljungbox(d["y"], [12])["lb_stat"],
    ),
    "after-adf": job(
        "`ur_df`",
        lambda m, *_: r.ur_df(m.fitted() + m.residuals(), "trend", 8)["statistic"],
        "urca",
        "ur.df(d$y, 'trend', 8)@teststat[1]",
        lambda sm, d, *_: sm.tsa.adfuller(d["y"], 8, "ct", None)[0],
    ),
    # marginaleffects takes minutes over these slopes, so it sits out. Its SEs have about four digits.
    "after-slopes": job(
        "`avg_slopes` of a logit",
        lambda m, *_: margins(fcv.avg_slopes(m)),
        "marginaleffects",
        "",
        lambda sm, d, m, *_: np.sort([(found := m.get_margeff()).margeff, found.margeff_se]),
        "binomial",
    ),
    "after-predictions": job(
        "`avg_predictions` of a logit, by state",
        lambda m, *_: margins(fcv.avg_predictions(m, by="state")),
        "marginaleffects",
        "with(avg_predictions(m, d, by = 'state', type = 'response'), c(sort(estimate), sort(std.error)))",
        family="binomial",
        tolerance=1e-3,
    ),
    # The peer is our own fit, and the aim is to take at most twice as long.
    "after-wild": Job(
        "`wild_bootstrap`, 9,999 draws, 100,000 x 10, 50 clusters, beside its own `lm`",
        partial(data, 100_000),
        wild,
        [Python("our `lm`", "formulacv", lambda _, d: fcv.lm(FORMULA, d).coef()["x10"])],
        target=0.5,
        given=partial(fcv.lm, FORMULA),
    ),
}
