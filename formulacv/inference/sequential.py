"""Likelihood-ratio tests of a fit's terms, as each is added in turn."""

from dataclasses import replace
from typing import Protocol

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, check_choice
from formulacv.inference.results import HypothesisTests
from formulacv.sample.problem import Problem
from formulacv.solvers.distributions import f_tail


class HasNullLikelihood(Protocol):
    """An estimate by maximum likelihood of one formula, which can also be fitted without any terms."""

    @property
    def null_log_lik(self) -> float: ...


def terms_in_turn(fit: Parametric, test: str | None) -> pd.DataFrame:
    """The survival package's table. Every smaller model is fitted to the same rows."""
    check_choice("test", test or "Chisq", ["Chisq", "LRT"])
    if fit.covariance:
        raise ArgumentError("anova's tests ignore a robust covariance; use formulacv.r.Anova instead.")
    terms = fit.terms
    smaller = (replace(terms, terms=terms.terms[:count]) for count in range(len(terms.terms)))
    fits = [*(fit.nested_model.estimate(Problem(fit.sample, (first,))) for first in smaller), fit]
    left = np.array([int(nested.nobs - nested.parameters) for nested in fits])
    misfit = np.array([-2 * nested.log_lik for nested in fits])
    df = -np.diff(left, prepend=np.nan)
    gain = -np.diff(misfit, prepend=np.nan)
    p_value = f_tail(np.maximum(gain, 0) / np.where(df > 0, df, np.nan), df, np.inf)
    columns = {"Df": df, "Deviance": gain, "Resid. Df": left, "-2*LL": misfit, "Pr(>Chi)": p_value}
    return HypothesisTests(columns, ["NULL", *terms.labels])
