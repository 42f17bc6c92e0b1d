"""The data, fits and tests that size.py simulates. Every test's null is true of every fit that it takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from formulacv import r
from formulacv.errors import ArgumentError
from formulacv.inference.needs import panel_of

INDEX = ["firm", "year"]


def draw_panel(units: int, periods: int, rng: np.random.Generator) -> pd.DataFrame:
    """Responses of every kind. Each depends on x, and none on z or v. `rival` is correlated with x."""
    n = units * periods
    firm = np.repeat(np.arange(units), periods)
    year = np.tile(np.arange(periods), units)
    first, second, z, v, noise, e = rng.normal(size=(6, n))
    # x differs by firm and by year, so that within and between estimates both have something to go on.
    x = (first + second + rng.normal(size=units)[firm] + rng.normal(size=periods)[year]) / 2
    weight = rng.uniform(0.5, 2, n)
    mean = np.exp(1 + x / 2)
    effect = rng.normal(size=units)[firm]
    latent = x + rng.logistic(size=n)
    columns = {
        "firm": firm,
        "year": year,
        "x": x,
        "z": z,
        "v": v,
        "first": first,
        "second": second,
        "rival": x + noise,
        "weight": weight,
        "when": rng.permutation(n),
        "y": 1 + x + e,
        "y_weighted": 1 + x + e / np.sqrt(weight),
        "y_firm": 1 + x + effect + e,
        "y_both": 1 + x + effect + rng.normal(size=periods)[year] + e,
        "y_walk": 1 + x + effect + e.reshape(units, periods).cumsum(axis=1).ravel(),
        "censored": np.maximum(0.5 + x + e, 0),
        "binary": latent > 0,
        "grade": pd.Categorical(np.digitize(latent, [-1, 1]), ordered=True),
        "choice": pd.Categorical((np.outer(x, [0, 0.5, 1]) + rng.gumbel(size=(n, 3))).argmax(axis=1)),
        "count": rng.poisson(mean),
        "spread": rng.poisson(mean * rng.gamma(2, 0.5, n)),
        "inflated": rng.poisson(mean) * (rng.random(n) < expit(1)),
    }
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class Kind:
    """A kind of fit. `formula` has {} in the place of the regressors, and `fit` takes it with the data."""

    fit: Callable[..., Any]
    formula: str
    # What the kind has that only some tests apply to.
    traits: tuple[str, ...] = ()


def panel(model: str, response: str, effect: str = "individual", *traits: str) -> Kind:
    return Kind(partial(r.plm, index=INDEX, model=model, effect=effect), response + " ~ {}", traits)


def series_fit(formula: str, data: pd.DataFrame) -> Any:
    """All the rows, as one time series."""
    return r.dynlm(formula, data.assign(period=np.arange(len(data))), index="period")


def unbalanced_fit(formula: str, data: pd.DataFrame) -> Any:
    """A within model in which every other firm has only the first two thirds of the years."""
    is_kept = (data["firm"] % 2 == 0) | (data["year"] < 2 / 3 * data["year"].nunique())
    return r.plm(formula, data[is_kept], index=INDEX)


KINDS = {
    "lm": Kind(r.lm, "y ~ {}", ("series",)),
    "weighted lm": Kind(partial(r.lm, weights="weight"), "y_weighted ~ {}"),
    "lm with dummies": Kind(r.lm, "y_firm ~ {} + factor(firm)"),
    "logit": Kind(partial(r.glm, family="binomial"), "binary ~ {}"),
    "Poisson glm": Kind(partial(r.glm, family="poisson"), "count ~ {}"),
    "ivreg": Kind(r.ivreg, "y ~ {} | first + second + z + v", ("instruments",)),
    "feols": Kind(r.feols, "y_firm ~ {} | firm"),
    "two-way feols": Kind(r.feols, "y_both ~ {} | firm + year"),
    "feols with instruments": Kind(r.feols, "y_firm ~ z + v | firm | x ~ first + second", ("instruments",)),
    "fepois": Kind(r.fepois, "count ~ {} | firm"),
    "within": panel("within", "y_firm", "individual", "hausman"),
    "unbalanced within": Kind(unbalanced_fit, "y_firm ~ {}", ("hausman",)),
    "twoways": panel("within", "y_both", "twoways", "hausman"),
    "fd": panel("fd", "y_walk"),
    "random": panel("random", "y_firm"),
    "between": panel("between", "y_firm"),
    "pooling": panel("pooling", "y", "individual", "no effects"),
    "dynlm": Kind(series_fit, "y ~ {} + L(y)", ("series",)),
    "glm_nb": Kind(r.glm_nb, "spread ~ {}"),
    "zeroinfl": Kind(r.zeroinfl, "inflated ~ {} | 1"),
    "hurdle": Kind(r.hurdle, "inflated ~ {} | x"),
    "tobit": Kind(r.tobit, "censored ~ {}"),
    "polr": Kind(r.polr, "grade ~ {}"),
    "multinom": Kind(r.multinom, "choice ~ {}"),
    "rq": Kind(r.rq, "y ~ {}"),
}


@dataclass(frozen=True)
class Trial:
    """One kind of fit to one sample."""

    kind: Kind
    data: pd.DataFrame

    def with_regressors(self, regressors: str) -> Any:
        return self.kind.fit(self.kind.formula.format(regressors), self.data)

    @cached_property
    def fit(self) -> Any:
        return self.with_regressors("x + z + v")

    @cached_property
    def smaller(self) -> Any:
        return self.with_regressors("x")

    @cached_property
    def rival(self) -> Any:
        return self.with_regressors("rival + z + v")

    @cached_property
    def random(self) -> Any:
        return self.panel_fit("random", panel_of("phtest", self.having("hausman")).model.effect)

    @cached_property
    def diagnostics(self) -> pd.Series:
        return self.having("instruments").diagnostics()["p_value"]

    @cached_property
    def nulls(self) -> list[str]:
        """The coefficients of z and v. Where there are several of each, the first."""
        return [r.matchCoefs(self.fit, rf"(^|[_:]){name}$")[0] for name in "zv"]

    def having(self, trait: str) -> Any:
        """The fit, if its kind has the trait."""
        if trait not in self.kind.traits:
            raise ArgumentError(f"this test is simulated only for a fit with the trait {trait!r}.")
        return self.fit

    def panel_fit(self, model: str, effect: str = "individual") -> Any:
        rows = self.data.loc[self.fit.residuals().index]
        return r.plm(self.fit.formula, rows, index=INDEX, model=model, effect=effect)

    def walk(self) -> pd.Series:
        """A series with a unit root."""
        self.having("series")
        return (self.data["y"] - self.data["x"] - 1).cumsum()


def p(test: pd.Series | pd.DataFrame) -> float:
    """The p-value, or the first row's."""
    return np.ravel(test["p_value"])[0]


def of_fit(test: Callable[..., pd.Series], *args: Any, **options: Any) -> Callable[[Trial], float]:
    return lambda trial: p(test(trial.fit, *args, **options))


def t_test(trial: Trial, fit: Any) -> float:
    return fit.tidy().loc[trial.nulls[0], "p_value"]


def hausman(**options: Any) -> Callable[[Trial], float]:
    return lambda trial: p(r.phtest(trial.fit, trial.random, **options))


TESTS: dict[str, Callable[[Trial], float]] = {
    "t or z": lambda trial: t_test(trial, trial.fit),
    "t or z, HC1": lambda trial: t_test(trial, trial.fit.robust("HC1")),
    "t or z, clustered": lambda trial: t_test(trial, trial.fit.robust(cluster="firm")),
    "t or z, CR2": lambda trial: t_test(trial, trial.fit.robust("CR2", cluster="firm")),
    "t or z, DK": lambda trial: t_test(trial, trial.fit.robust("DK", order_by="year")),
    "t or z, HAC": lambda trial: t_test(trial, trial.having("series").robust("HAC")),
    "wild_bootstrap": lambda trial: p(r.wild_bootstrap(trial.fit, "z", cluster="firm", R=199)),
    "linear_hypothesis": lambda trial: p(r.linear_hypothesis(trial.fit, trial.nulls)),
    "waldtest": lambda trial: p(r.waldtest(trial.smaller, trial.fit)),
    "lrtest": lambda trial: p(r.lrtest(trial.smaller, trial.fit)),
    "anova": lambda trial: r.anova(trial.smaller, trial.fit).iloc[-1, -1],
    "Anova": lambda trial: r.Anova(trial.fit).loc["z", "p_value"],
    "outlierTest": lambda trial: r.outlierTest(trial.fit)["bonferroni_p"].iloc[0],
    "bptest": of_fit(r.bptest),
    "bptest of x and z": of_fit(r.bptest, "~ x + z"),
    "ncvTest": of_fit(r.ncvTest),
    "gqtest": of_fit(r.gqtest, 0.45),
    "bgtest": of_fit(r.bgtest),
    "bgtest, F of order 2": of_fit(r.bgtest, 2, type="F"),
    "dwtest": of_fit(r.dwtest, alternative="two.sided", exact=False),
    "Box_test": lambda trial: p(r.Box_test(trial.having("series").residuals(), 4, "Ljung-Box")),
    "dispersiontest": of_fit(r.dispersiontest, alternative="two.sided"),
    "resettest": of_fit(r.resettest),
    "raintest": of_fit(r.raintest),
    "harvtest": of_fit(r.harvtest),
    "jtest": lambda trial: p(r.jtest(trial.fit, trial.rival)),
    "coxtest": lambda trial: p(r.coxtest(trial.fit, trial.rival)),
    "encomptest": lambda trial: p(r.encomptest(trial.fit, trial.rival)),
    "Chow": of_fit(r.sctest, "Chow"),
    "sup-F": of_fit(r.sctest, "supF", order_by="when"),
    "Rec-CUSUM": of_fit(r.sctest, "Rec-CUSUM"),
    "OLS-CUSUM": of_fit(r.sctest, "OLS-CUSUM", order_by="when"),
    "ur_df": lambda trial: p(r.ur_df(trial.walk(), "drift")),
    "adf_test": lambda trial: p(r.adf_test(trial.walk())),
    "pbgtest": of_fit(r.pbgtest),
    "pbgtest of order 1": of_fit(r.pbgtest, 1),
    "pwartest": of_fit(r.pwartest),
    "pcdtest, cd": of_fit(r.pcdtest, "cd"),
    "pcdtest, lm": of_fit(r.pcdtest, "lm"),
    "pcdtest, sclm": of_fit(r.pcdtest, "sclm"),
    "pcdtest, bcsclm": of_fit(r.pcdtest, "bcsclm"),
    "phtest": hausman(),
    "phtest, aux": hausman(method="aux"),
    "phtest, aux with vcovHC": hausman(method="aux", vcov=r.vcovHC),
    "pftest": lambda trial: p(r.pftest(trial.having("no effects") and trial.panel_fit("within"), trial.fit)),
    "plmtest, honda": lambda trial: p(r.plmtest(trial.having("no effects"))),
    "plmtest, bp": lambda trial: p(r.plmtest(trial.having("no effects"), "time", "bp")),
    "plmtest, kw": lambda trial: p(r.plmtest(trial.having("no effects"), "twoways", "kw")),
    "plmtest, ghm": lambda trial: p(r.plmtest(trial.having("no effects"), "twoways", "ghm")),
    "Wu-Hausman": lambda trial: trial.diagnostics["Wu-Hausman"],
    "Sargan": lambda trial: trial.diagnostics["Sargan"],
}
