"""Writes docs/api.md from the docstrings, and the README's figure. Run: python docs/build.py"""

import inspect
import re
from functools import cached_property
from pathlib import Path
from typing import Any

import formulacv
from formulacv.causal.dml import DmlFit
from formulacv.causal.double_selection import RlassoEffects
from formulacv.models.censored.heckit import HeckitFit
from formulacv.models.censored.survreg import SurvregFit
from formulacv.models.fixest.fit import FeolsFit
from formulacv.models.gam.gam import GamFit
from formulacv.models.glmnet.fit import GlmnetFit
from formulacv.models.loess import LoessFit
from formulacv.models.mixed.fit import LmerFit, MixedFit
from formulacv.models.nls.nls import NlsFit
from formulacv.models.outcomes.glm_nb import NegbinFit
from formulacv.models.outcomes.polr import PolrFit
from formulacv.models.outcomes.rq import RqFit
from formulacv.models.outcomes.tobit import TobitFit
from formulacv.models.outcomes.zeros_fit import ZerosFit
from formulacv.models.plm.estimate import PlmFit
from formulacv.models.regression.fit import RegressionFit
from formulacv.models.regression.generalised import GlmFit
from formulacv.models.rlasso import RlassoFit
from formulacv.models.series.arima_fit import ArimaFit
from formulacv.models.series.var_fit import VarFit
from formulacv.models.several.fits import Fits
from formulacv.models.transformed.fit import TransformedFit
from formulacv.report.paper.result import RegressionTable
from formulacv.selection.averaging.fit import AverageFit, StackFit
from formulacv.selection.candidates.components import ComponentsFit
from formulacv.selection.candidates.path import CVGlmnet
from formulacv.selection.results.result import Comparison
from formulacv.verbs.fit import Fit
from formulacv.verbs.parametric_fit import ParametricFit

HERE = Path(__file__).parent
# Each section's public names, and the results whose methods it lists: all documented ones, or those named.
SECTIONS: dict[str, tuple[str, dict[type, str | None]]] = {
    "Fit a regression": (
        "lm glm anova linear_hypothesis model_matrix",
        {
            Fit: "summary coef tidy glance augment fitted residuals predict update plot formula nobs df "
            "log_lik",
            ParametricFit: "se vcov confint tidy predict robust rank df_residual",
            RegressionFit: "hatvalues plot plot_fit to_statsmodels deviance dispersion",
            GlmFit: "separated null_deviance df_null",
        },
    ),
    "Fit panels and instruments": (
        "feols fepois feglm ssc plm phtest pftest plmtest pbgtest pwartest pcdtest ivreg",
        {
            TransformedFit: "fixef diagnostics hatvalues absorbed deviance",
            FeolsFit: "iplot",
            Fits: None,
            PlmFit: "ercomp",
        },
    ),
    "Work with time series": (
        "dynlm arima auto_arima VAR VARselect forecaster time cycle",
        {
            ArimaFit: "forecast predict plot order sigma2",
            VarFit: "forecast predict irf fevd causality roots varresult p",
        },
    ),
    "Fit counts, censoring, classes and quantiles": (
        "glm_nb zeroinfl hurdle tobit polr multinom rq",
        {
            NegbinFit: "theta se_theta",
            ZerosFit: "coef predict theta",
            TobitFit: "sigma",
            PolrFit: "predict zeta levels",
            RqFit: "unique rho summary",
        },
    ),
    "Fit durations, selected samples and curves": (
        "survreg heckit nls",
        {
            SurvregFit: "predict plot scale loglik",
            HeckitFit: "coef se vcov predict fitted residuals sigma rho",
            NlsFit: "deviance sigma converged",
        },
    ),
    "Fit smooths and mixed models": (
        "gam loess lmer glmer",
        {
            GamFit: "edf smooth_tests predict plot deviance dispersion",
            LoessFit: "plot_fit",
            MixedFit: "fixef ranef variances is_singular predict",
            LmerFit: "sigma log_lik",
        },
    ),
    "Test a fit, and report it": (
        "waldtest lrtest wild_bootstrap bptest gqtest bgtest dwtest resettest raintest harvtest sctest jtest "
        "coxtest encomptest dispersiontest vif avg_slopes avg_comparisons avg_predictions regression_table",
        {RegressionTable: None},
    ),
    "Compare models": (
        "cv_lm cv_glm compare lasso ridge elastic_net estimator stack",
        {Comparison: None, StackFit: "weights inclusion coef fits", AverageFit: "tidy"},
    ),
    "Choose folds, and draw R's random numbers": ("kfold holdout rolling RRandom", {}),
    "Shrink many predictors": (
        "glmnet cv_glmnet pcr plsr",
        {GlmnetFit: None, CVGlmnet: None, ComponentsFit: "table coef predict summary plot"},
    ),
    "Search for a specification, and check it": (
        "regsubsets step best_of stepwise split validate Holdback boot bias_variance",
        {},
    ),
    "Estimate an effect with many controls": (
        "rlasso rlasso_effects dml",
        {
            RlassoFit: "selected lambda0 loadings",
            RlassoEffects: "selected confint plot",
            DmlFit: "learners trimmed by_repeat foldid predictions",
        },
    ),
    "Check a model of your own": ("check_model", {}),
    "Read data, and catch errors": ("load_data read_data FormulaCVError FormulaCVWarning", {}),
}


def reference() -> str:
    parts = [
        "# API reference",
        "Every public name, grouped by what you want to do. Import each one from `formulacv`. R's own "
        "spellings, such as `coeftest`, are in the [phrase book](phrasebook.md).",
    ]
    for title, (names, _) in SECTIONS.items():
        parts.append(f"**{title}:** " + ", ".join(f"[`{name}`](#{name.lower()})" for name in names.split()))
    for title, (names, results) in SECTIONS.items():
        parts.append(f"## {title}")
        for name in names.split():
            item = getattr(formulacv, name)
            parts += [f"### {name}", *_signature(name, item), _text(item)]
            parts += _members(item) if inspect.isclass(item) else []
            # The search functions each have a result of their own.
            returned = (
                inspect.get_annotations(item, eval_str=True).get("return")
                if title.startswith("Search")
                else None
            )
            if getattr(returned, "__module__", "") == item.__module__:
                parts += _members(returned)
        for result, members in results.items():
            parts += [f"### {result.__name__}", _text(result), *_members(result, members)]
    return "\n\n".join(parts) + "\n"


def _members(owner: Any, names: str | None = None) -> list[str]:
    # A long class is split into bases beside it.
    folder = owner.__module__.rpartition(".")[0]
    bases = [base for base in owner.__mro__[::-1] if base.__module__.rpartition(".")[0] == folder]
    parts, own = [], dict.fromkeys(name for base in bases for name in vars(base) if not name.startswith("_"))
    for name in names.split() if names else own:
        member = inspect.getattr_static(owner, name)
        if isinstance(member, property | cached_property) or inspect.isfunction(member):
            call = _call(name, member) if inspect.isfunction(member) else name
            parts += [f"#### `.{call}`", _text(member)] if member.__doc__ else []
    return parts


def _call(name: str, item: Any) -> str:
    given = inspect.signature(item).parameters.values()
    plain = [one.replace(annotation=one.empty) for one in given if one.name != "self"]
    # A function that is a default is shown by its name, without its address.
    return re.sub(
        r"<function (\w+) at \w+>",
        r"\1",
        name + re.sub(r"<object .*?>", "...", str(inspect.Signature(plain))),
    )


def _signature(name: str, item: Any) -> list[str]:
    return [] if inspect.isclass(item) and issubclass(item, Exception) else [f"`{_call(name, item)}`"]


def _text(item: Any) -> str:
    prose, prompt, example = inspect.cleandoc(item.__doc__).partition(">>>")
    return prose.strip().replace("``", "`") + (f"\n\n```pycon\n{prompt}{example}\n```" if prompt else "")


def draw_figure() -> None:
    auto, formula = formulacv.load_data("auto"), "mpg ~ poly(horsepower, d, raw=TRUE)"
    ax = formulacv.cv_lm(formula, auto, grid={"d": range(1, 8)}, seed=17).plot()
    ax.set_xlabel("Degree in horsepower")
    ax.figure.savefig(HERE / "degree.png", dpi=100)


if __name__ == "__main__":
    (HERE / "api.md").write_text(reference(), "utf-8")
    draw_figure()
