"""A test of each of a fit's terms after the others, as in car's `Anova`."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.contract.parametric import Parametric
from formulacv.errors import (
    ArgumentError,
    FitError,
    check_choice,
    checked,
)
from formulacv.formula.design.design import Design
from formulacv.formula.language.terms import Terms
from formulacv.inference.covariances import car_covariance, parametric
from formulacv.inference.hypothesis import check_singular, unestimated, wald_statistic
from formulacv.inference.needs import misfit_of, quantile_of
from formulacv.inference.results import HypothesisTests
from formulacv.solvers.distributions import f_tail


@checked
def Anova(
    fit: object,
    type: int | str = 2,
    *,
    test_statistic: str | None = None,
    white_adjust: bool | str = False,
    vcov: object = None,
    singular_ok: bool | None = None,
) -> pd.DataFrame:
    """A test of each term, after all the others (`type` 3) or all that do not contain it (`type` 2).

    `test_statistic` is "F", "LR" or "Wald". The default is F for `lm` and for clustered least squares, and
    the likelihood ratio for a plain fit of one formula by maximum likelihood. Otherwise it is Wald's test.
    `singular_ok` allows collinear columns, and is the default for type 2.

    R: ``car::Anova(fit, type = , test.statistic = , white.adjust = , vcov. = )``
    """
    type = check_choice("type", {"2": "II", "3": "III"}.get(str(type), type), ["II", "III"])
    fit = parametric("Anova", fit, car_covariance("Anova", white_adjust, vcov))
    # Without a term, smooths and random effects would take up some of its df. As in R, Wald's test is used.
    is_plain = len(fit.problem.parts) == 1 and not fit.terms.claimed
    refits = not fit.covariance and is_plain and quantile_of(fit) is None
    likelihood = refits and fit.conventions.joint_test != "F" and np.isfinite(misfit_of(fit))
    usual = "F" if fit.tests_as_lm else "LR" if likelihood else "Wald"
    test = check_choice("test_statistic", test_statistic or usual, ["F", "LR", "Wald", "Chisq"])
    if test == "LR" and quantile_of(fit) is not None:
        raise ArgumentError("a quantile regression's likelihood ratio is invalid; use test_statistic='Wald'.")
    if test == "LR" and not refits:
        raise ArgumentError(
            "the likelihood ratio is for a plain fit of one formula; use test_statistic='Wald'."
        )
    squares = fit.conventions.joint_test == "F" and not fit.covariance
    # Wald's statistic equals the fall in a sum of squares, unless some columns are collinear.
    refitting = refits and (fit.undefined.any() if squares else test in ("F", "LR"))
    check_singular(fit, type == "II" if singular_ok is None else singular_ok)
    if not refitting and (lacking := unestimated(fit)):
        raise FitError(f"{lacking[0]} has no estimate, so this test cannot be made.")
    owners = fit.coefficient_terms
    variables = term_variables(fit)
    gain = _refitted(fit) if refitting else lambda labels: _wald(fit, np.isin(owners, labels))
    rows = {}
    for label in dict.fromkeys(owners):
        if label in variables or (label == "(Intercept)" and type == "III" and not refitting):
            above = [other for other in variables if type == "II" and variables[other] > variables[label]]
            rows[label] = np.subtract(gain([label, *above]), gain(above))
    statistic, df = np.array(list(rows.values())).reshape(-1, 2).T
    statistic = np.where(df > 0, statistic, np.nan)
    df_residual = fit.denominator_df if test == "F" else np.inf
    scale = 1.0
    if test == "F" and refitting and not squares:
        # As in car, an F test of deviances estimates the dispersion, whatever the family.
        scale = fit.dispersion * fit.df_residual / np.square(fit.residuals("pearson")).sum()
    ratio = scale * statistic / np.maximum(df, 1)
    table = HypothesisTests(
        {
            "df": df,
            "statistic": ratio if test == "F" else statistic,
            "p_value": f_tail(ratio, df, df_residual),
        },
        list(rows),
    )
    table.loc[table.index.isin(np.array(owners)[fit.withheld]), "p_value"] = np.nan
    if test == "F":
        table.loc["Residuals"] = [df_residual, np.nan, np.nan]
        if squares:
            table.insert(0, "sum_sq", np.append(statistic, fit.df_residual) * fit.dispersion)
    return table.astype({"df": int})


def term_variables(fit: Parametric) -> dict[str, set[str]]:
    """Each term's variables, in any part of the formula."""
    parts = fit.problem.parts
    return {
        label: {node.key for node in term} for part in parts for label, term in zip(part.labels, part.terms)
    }


def _wald(fit: Parametric, tested: NDArray[np.bool_]) -> tuple[float, int]:
    """Wald's chi-squared statistic for the `tested` coefficients, and its df."""
    weights = np.eye(len(tested))[tested]
    df = len(weights)
    return (wald_statistic(fit, weights, np.zeros(df)) * df if df else 0), df


def _refitted(fit: Parametric) -> Callable[[list[str]], tuple[float, float]]:
    """A function that gives the scaled deviance and the df that some terms account for."""

    def gain(labels: list[str]) -> tuple[float, float]:
        if not labels:
            return 0, 0
        whole = fit.design
        kept = [label not in labels for label in fit.terms.labels]
        terms: Terms = replace(
            fit.terms, terms=tuple(term for term, keep in zip(fit.terms.terms, kept) if keep)
        )
        # The other terms keep their columns, which they would not if the smaller formula were coded afresh.
        blocks = tuple(block for block, keep in zip(whole.blocks, [True] * terms.intercept + kept) if keep)
        small = fit.nested_model.estimate(
            replace(fit.problem, parts=(terms,)).having(design=Design(terms, blocks))
        )
        return (misfit_of(small) - misfit_of(fit)) / fit.dispersion, fit.df - small.df

    return gain
