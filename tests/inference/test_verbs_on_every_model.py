"""Every function of `inference` and `r` gives a result or a clear error, for every model."""

import inspect
import re
import warnings
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pytest

from conftest import PROJECT, assert_close, inner
from formulacv import FormulaCVError, FormulaCVWarning, anova, boot, compare, r, step
from formulacv.contract.parametric import Parametric
from formulacv.extend import Example, registered
from formulacv.extend.trials import Trial, simulated
from formulacv.verbs import registry

DATA = simulated(1)


def guide_models():
    """The registrations of the two models in docs/adding-a-model.md, which stay off the package's list."""
    guide = (PROJECT / "docs" / "adding-a-model.md").read_text("utf-8")
    names = {"__name__": __name__}
    listed = dict(registry._REGISTRY)
    for block in re.findall(r"```python\n(.*?)```", guide, re.DOTALL):
        exec(re.split(r"\n(?:auto|fit) = ", block)[0], names)
    found = {name: registry._REGISTRY.pop(name) for name in ("shrunk", "exponential")}
    registry._REGISTRY.update(listed)
    return found


MODELS = registered() | guide_models()
EXAMPLES = {
    f"{name} {number}": (entry.function, example)
    for name, entry in MODELS.items()
    for number, example in enumerate(entry.examples, 1)
}
for name in ("dml", "rlasso_effects"):
    EXAMPLES[f"{name} absorbing"] = (MODELS[name].function, Example(options={"controls": "z + dose | firm"}))
EXAMPLES["glmnet path"] = (MODELS["glmnet"].function, Example())

# The arguments after the fit, for the functions that need some. They may use the fit and a smaller one.
ARGUMENTS = {
    "boot": lambda fit, small: [(None, 3), (lambda refit: refit.coef(), 3)],
    "anova": lambda fit, small: [(), (small,)],
    "lrtest": lambda fit, small: [(), (small,), ("w",)],
    "waldtest": lambda fit, small: [(), (small,), ("w",)],
    "sctest": lambda fit, small: [("Chow",), ("supF",), ("OLS-CUSUM",)],
    "arima_sim": lambda fit, small: [(10,)],
    "matchCoefs": lambda fit, small: [("x",)],
    "vcovCL": lambda fit, small: [(), ("firm",)],
}
for name in ("jtest", "coxtest", "encomptest", "phtest", "pftest", "pFtest"):
    ARGUMENTS[name] = lambda fit, small: [(small,)]
for name in ("linear_hypothesis", "linearHypothesis", "lht", "deltaMethod", "wild_bootstrap"):
    ARGUMENTS[name] = lambda fit, small: [(getattr(inner(fit), "names", ["x"])[-1],)]
VERBS = {
    name: getattr(r, name)
    for name in r.__all__
    if inspect.isfunction(getattr(r, name))
    and getattr(r, name).__module__.startswith(("formulacv.inference", "formulacv.r."))
}


@cache
def fitted(name, terms=None):
    function, example = EXAMPLES[name]
    with warnings.catch_warnings(action="ignore", category=FormulaCVWarning):
        return Trial(function, example, DATA, terms or example.terms).fit


def with_likelihood(name):
    fit = fitted(name)
    return np.ndim(fit.log_lik) == 0 and np.isfinite(fit.log_lik)


def by_fold(comparison):
    """The test errors, with a row for each candidate and a column for each of three folds."""
    return comparison.by_fold["test_mse"].to_numpy().reshape(-1, 3)


pytestmark = pytest.mark.filterwarnings("ignore::formulacv.errors.FormulaCVWarning")


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_verb_gives_a_result_or_a_clear_error(name):
    plt.switch_backend("Agg")
    fit = fitted(name)
    small = fitted(name, tuple(term for term in EXAMPLES[name][1].terms if term != "w"))
    faults = []
    for verb, function in (VERBS | {"step": step}).items():
        for arguments in ARGUMENTS.get(verb, lambda *_: [()])(fit, small):
            try:
                repr(function(fit, *arguments))
            except FormulaCVError as error:
                if re.search(r"has no attribute|Estimate\b|'_\w+'", str(error)):
                    faults.append(f"{verb}: {error}")
            except Exception as error:
                faults.append(f"{verb}: {error!r:.150}")
    plt.close("all")
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize("name", EXAMPLES)
def test_boot_takes_every_fit_with_a_covariance(name):
    fit = fitted(name)
    estimate = inner(fit)
    if not isinstance(estimate, Parametric):
        with pytest.raises(FormulaCVError, match="standard errors"):
            boot(fit, R=5)
        return
    if estimate.model.needs_order:
        with pytest.raises(FormulaCVError, match="in order of time"):
            boot(fit, R=5)
        return
    found = boot(fit, R=30)
    assert_close(found.original, estimate.estimates, rtol=1e-6)
    ratios = found.se().to_numpy() / estimate.standard_errors
    assert 0.5 < np.median(ratios[~estimate.undefined]) < 2.5


# The models that neither search among their columns nor tune themselves.
PLAIN_MODELS = {"lm", "glm", "dynlm", "feols", "fepois", "plm", "ivreg", "feglm", "lmer", "glmer"}
PLAIN_MODELS |= {"glm_nb", "polr", "multinom", "tobit", "zeroinfl", "hurdle", "rq"}
PLAIN = [name for name in EXAMPLES if name.split()[0] in PLAIN_MODELS]


@pytest.mark.parametrize("name", PLAIN)
def test_step_and_anova_take_every_fit_with_a_likelihood(name):
    fit = fitted(name, ("x", "w", "exposure"))
    if not with_likelihood(name):
        with pytest.raises(FormulaCVError, match=r"likelihood|no AIC"):
            step(fit)
        return
    small = fitted(name, ("x", "w"))
    assert 0 < anova(small, fit).iloc[-1, -1] < 1
    found = step(fit, k=12)
    assert type(found) is type(fit)
    assert "- exposure" in found.anova["step"].tolist()
    assert_close(found.update().log_lik, found.log_lik, rtol=1e-8)
    if "|" not in fit.formula:
        assert_close(found.log_lik, small.log_lik, rtol=1e-8)


@pytest.mark.parametrize("name", PLAIN)
def test_a_search_stands_in_a_comparison_as_a_loop_of_searches(name):
    if not with_likelihood(name):
        pytest.skip("it has no likelihood")
    function, example = EXAMPLES[name]
    terms = ("x", "z", "exposure")
    formulas = []
    for fold in (1, 2, 3):
        chosen = step(Trial(function, example, DATA[DATA["fold"] != fold], terms).fit)
        formulas.append(chosen.formula)
    found = step(fitted(name, terms))
    searched = compare([found], DATA, folds="fold")
    loops = compare([fitted(name, terms).update(formula) for formula in formulas], DATA, folds="fold")
    assert_close(by_fold(searched)[0], np.diag(by_fold(loops)), rtol=1e-6)
    assert searched.fit().formula == found.formula
