"""What R's `summary` gives: a printout, with the fields that scripts read from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, cast

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, UnknownAttributeError, listed, suggest
from formulacv.formula.values import Floats
from formulacv.inference.covariances import by_coefficient, estimated, parametric
from formulacv.inference.needs import HasEquations
from formulacv.inference.sequential import HasNullLikelihood
from formulacv.report.tables import Printout
from formulacv.solvers.distributions import two_sided_p
from formulacv.verbs.coefficients import coefficient_table
from formulacv.verbs.fit import Fit, estimate_of
from formulacv.verbs.rows import padded

OWN_OPTIONS = {
    "dispersion": "glm fits. For another covariance, pass vcov=",
    "df": "ivreg fits. For the tests of another on other df, write coeftest(fit, df=)",
}
# What R's summaries of survreg, nls and heckit call their table of coefficients.
_OTHER_NAMES = dict.fromkeys(["coef", "table", "parameters", "estimate"], "coefficients")


def _r_table(fit: Parametric, df: float | Floats | None = None) -> pd.DataFrame:
    """The coefficients that have estimates, under R's headings. `df` replaces that of the fit's own tests."""
    table = coefficient_table(fit)
    df = fit.coefficient_df if df is None else df
    # A p-value that the fit withholds is no more valid on other df.
    table["p_value"] = np.where(fit.withheld, np.nan, two_sided_p(table["statistic"].to_numpy(), df))
    letter = "t" if np.isfinite(fit.test_df if np.isnan(df).all() else df).any() else "z"
    headings = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
    return table[~np.isnan(fit.estimates)].set_axis(headings, axis=1)


def named_equation(fit: object, second: object, options: dict[str, Any]) -> tuple[str | None, object]:
    """The equation that a call names, if the fit has two, and what is left of the call's `second` argument.

    sampleSelection names one as `part`, and pscl as `model`. It is taken out of the `options`.
    """
    estimate = estimate_of("this", fit) if isinstance(fit, Fit) else None
    if not offers(estimate, HasEquations):
        return None, second
    if isinstance(second, str) and second in ("full", *estimate.equation_names):
        return second, None
    return options.pop("part", None) or options.pop("model", None), second


def in_equation(fit: object, table: pd.DataFrame, name: str | None) -> pd.DataFrame:
    """A table's rows for the equation that `named_equation` found, or all of them if it found none."""
    return table if name is None else cast(HasEquations, estimate_of("this", fit)).of_equation(table, name)


class _TestsInstruments(Protocol):
    """A fit that has tests of its instruments."""

    def diagnostics(self) -> pd.DataFrame: ...


@dataclass(frozen=True, repr=False)
class Summary(Printout):
    """A fit's printout with R's fields, such as `coefficients`, `r_squared`, `sigma` and `fstatistic`."""

    fit: Fit

    def _coef(self, *args: object, **options: Any) -> pd.DataFrame:
        """R's `coef` of a summary, which for a fit of two equations may name one."""
        equation, second = named_equation(self.fit, next(iter(args), None), options)
        if second is not None or args[1:] or options:
            raise ArgumentError("coef of a summary is its whole table, and takes no such option.")
        return in_equation(self.fit, self.coefficients, equation)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "fit":
            raise AttributeError(name)
        name = _OTHER_NAMES.get(name, name)
        fit = self.fit
        estimate = estimate_of("summary", fit)
        values = {str(key).replace("r2", "r_squared"): value for key, value in fit.glance().items()}
        fields: dict[str, Callable[[], object]] = {
            "coefficients": lambda: _r_table(parametric("coefficients", fit)),
            "residuals": lambda: root_weighted(fit._unpadded()),
            "deviance_resid": lambda: fit.residuals(),
            "aliased": lambda: fit.tidy()["estimate"].isna(),
        }
        if isinstance(estimate, Parametric):
            fields["df"] = lambda: [estimate.rank, estimate.df_residual, len(estimate.names)]
            fields["cov_unscaled"] = lambda: by_coefficient(estimate, np.eye(estimate.rank))
            fields["cov_scaled"] = lambda: by_coefficient(estimate, estimate.whitened_covariance)
            fields["correlation"] = lambda: _correlations(estimate)
            if "statistic" in values and estimate.family.is_linear:
                test = [values["statistic"], values["df"], estimate.denominator_df]
                fields["fstatistic"] = lambda: pd.Series(test, ["value", "numdf", "dendf"])
        if offers(fit, _TestsInstruments):
            fields["diagnostics"] = fit.diagnostics
        if offers(estimate, HasNullLikelihood):
            fields["loglik"] = lambda: np.array([estimate.null_log_lik, fit.log_lik])
        known = [*fields, *values]
        if name not in known:
            hint = suggest(name, known) or f" It has {listed(dict.fromkeys(known), 30)}."
            raise UnknownAttributeError(f"this summary has no {name!r}.{hint}")
        return fields[name]() if name in fields else values[name]


def without_diagnostics(text: str, fit: Fit) -> str:
    """A printout less its table of the instruments' tests, if it has one."""
    lines = text.split("\n")
    if "Diagnostic tests:" in lines:
        title = lines.index("Diagnostic tests:")
        # A blank line comes before the title, and the headings after it.
        end = title + 2 + len(Summary(text, fit).diagnostics)
        if lines[end : end + 1] == ["---"] and not (fit.tidy()["p_value"] < 0.1).any():
            # Only those tests had stars for the legend to explain.
            end += 2
        del lines[title - 1 : end]
    return "\n".join(lines)


def root_weighted(fit: Fit) -> pd.Series:
    """The residuals times the root of their weights; for a glm, the deviance residuals."""
    estimate = parametric("weighted_residuals", fit)
    found = fit._unpadded().residuals()
    if estimate.conventions.joint_test == "F" and estimate.sample.weights is not None:
        found = found * np.sqrt(estimate.sample.weights)
    return padded(estimate, found)


def _correlations(estimate: Parametric) -> pd.DataFrame:
    covariance = estimated(estimate)
    errors = np.sqrt(np.diag(covariance))
    return covariance / np.outer(errors, errors)


def with_correlations(text: str, fit: Fit) -> str:
    """A printout, and then the lower triangle of the coefficients' correlations."""
    table = _correlations(parametric("correlation=True", fit))
    if len(table) < 2:
        return text
    cells = table.map("{:.2f}".format).where(np.tri(len(table), k=-1, dtype=bool), "").iloc[1:, :-1]
    lines = [line.rstrip() for line in cells.to_string().split("\n")]
    return "\n".join([text, "Correlation of Coefficients:", *lines, ""])


def with_own_option(fit: object, name: str, value: object) -> object:
    """The fit under an option that R's `summary` has for some models only."""
    change = getattr(fit, f"_with_{name}", None)
    if change is None:
        raise ArgumentError(f"summary takes {name}= only for {OWN_OPTIONS[name]}.")
    return change(value)
