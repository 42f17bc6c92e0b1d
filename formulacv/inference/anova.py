"""Analysis of variance and of deviance."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers, require
from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, check_choice, check_flag, checked
from formulacv.formula.values import Floats
from formulacv.inference.covariances import parametric
from formulacv.inference.needs import (
    GeneralisedLinear,
    HasDeviance,
    HasNullDeviance,
    has_instruments,
    misfit_of,
    quantile_of,
    regression_of,
)
from formulacv.inference.nested import check_same_data, lrtest, waldtest
from formulacv.inference.quantiles import equal_slopes
from formulacv.inference.results import HypothesisTests
from formulacv.inference.sequential import HasNullLikelihood, terms_in_turn
from formulacv.models.outcomes.rq import RqFits
from formulacv.models.regression.estimate import Regression
from formulacv.models.regression.linear import least_squares
from formulacv.sample.problem import Problem
from formulacv.solvers.distributions import f_tail
from formulacv.verbs.fit import estimate_of
from formulacv.verbs.parametric_fit import parametric_of


@checked
def anova(*fits: object, test: str | None = None, vcov: object = None, joint: bool = True) -> pd.DataFrame:
    """R's table: for one fit, its terms added in turn; for several nested fits, each against the one before.

    For `glm` fits, `test` is "Chisq" or "F"; the default is F if the dispersion is estimated. Several fits
    from `glm_nb`, `polr` or another likelihood model get likelihood-ratio tests, and those with
    instruments get Wald's. As in R, each `rq` fit gets Wald's test against the largest. With `vcov`, as in
    `waldtest`, any nested fits get Wald's tests under that covariance.

    `rq` fits of one formula at several quantiles get a test that their slopes are equal: of all the slopes
    together, or with ``joint=False`` of each.

    R: ``anova(fit)``, ``anova(small, large)``

    >>> from formulacv import anova, lm, load_data
    >>> anova(lm("mpg ~ weight + factor(origin)", load_data("auto"))).round(3)
                     Df     Sum Sq    Mean Sq  F value  Pr(>F)
    weight            1  16497.760  16497.760  901.936   0.000
    factor(origin)    2    224.137    112.068    6.127   0.002
    Residuals       388   7097.097     18.291      NaN     NaN
    """
    if not fits:
        raise ArgumentError("anova needs at least one fit.")
    members = [member for fit in fits for member in (fit if isinstance(fit, RqFits) else [fit])]
    estimates = [estimate_of("anova", fit) for fit in members]
    quantiles = {quantile_of(fit) for fit in estimates}
    if len(quantiles) > 1 and None not in quantiles:
        check_choice("test", test or "Wald", ["Wald", "F"])
        return equal_slopes([parametric("anova", fit, vcov) for fit in estimates], check_flag("joint", joint))
    if joint is not True:
        raise ArgumentError("joint= is for rq fits at several quantiles; leave it out.")
    if vcov is not None:
        return _wald_tests([parametric_of("anova", fit) for fit in estimates], test or "F", vcov)
    if len(estimates) == 1 and offers(estimates[0], HasNullLikelihood):
        return terms_in_turn(parametric_of("anova", fits[0]), test)
    if len(estimates) > 1 and any(quantile_of(fit) is not None for fit in estimates):
        return _quantile_tests(estimates, test)
    if len(estimates) > 1 and not all(map(_has_comparable_deviance, estimates)):
        return _likelihood_ratios(estimates, test)
    return _deviances([parametric_of("anova", fit) for fit in estimates], test)


def _wald_tests(fits: Sequence[Parametric], test: str, vcov: object) -> pd.DataFrame:
    """AER's table, of each fit against the one before under a covariance of the larger."""
    if len(fits) == 1:
        raise ArgumentError("vcov= needs nested fits. For each term of one, write Anova(fit, vcov=).")
    tests = pd.DataFrame([waldtest(*pair, vcov=vcov, test=test) for pair in pairwise(fits)])
    df = np.array([fit.df_residual for fit in fits])
    columns = {"Res.Df": df, "Df": -np.diff(df, prepend=np.nan)}
    columns[test] = np.append(np.nan, tests["statistic"])
    columns[f"Pr(>{test})"] = np.append(np.nan, tests["p_value"])
    return HypothesisTests(columns, [fit.formula for fit in fits])


def _deviances(fits: Sequence[Parametric], test: str | None) -> pd.DataFrame:
    """The table of fits whose deviances are on one scale, or of one fit's terms in turn."""
    if len(fits) == 1 and not offers(fits[0], GeneralisedLinear):
        advice = "for each term, use formulacv.r.Anova" if fits[0].terms.terms else "give it a second fit"
        raise ArgumentError(f"anova takes {fits[0].title} only in a nested pair; {advice}.")
    for fit in fits:
        if fit.family.is_linear and np.isnan(fit.log_lik) and not has_instruments(fit):
            raise ArgumentError(
                f"the sums of squares of {fit.model.label} are not the response's; use waldtest."
            )
    if any(fit.covariance for fit in fits):
        raise ArgumentError(
            "anova's tests ignore a robust covariance; use linear_hypothesis(fit, [...]) instead."
        )
    first = fits[0]
    largest = min(fits, key=lambda fit: fit.df_residual)
    # R lays out sums of squares for the fits that it tests by F, and deviances for the others.
    squares = first.conventions.joint_test == "F"
    if test is not None:
        check_choice("test", test, ["F"] if squares and len(fits) == 1 else ["F", "Chisq", "LRT"])
    for fit in fits[1:]:
        _check_comparable(first, fit)
    if len(fits) == 1 and squares:
        return _sequential(regression_of("anova", first))
    df, deviance = np.array(
        [(fit.nested_df_residual, misfit_of(fit)) for fit in fits] if len(fits) > 1 else _path(first)
    ).T
    saved_df = -np.diff(df, prepend=np.nan)
    saved = -np.diff(deviance, prepend=np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = saved / saved_df / largest.dispersion
    if any(map(has_instruments, fits)):
        # Two-stage least squares does not minimise these sums, so as in AER the tests are Wald's.
        ratio = np.append(np.nan, waldtest(*fits, test="F")["statistic"])
    ratio[(saved_df == 0) | (ratio < 0)] = np.nan
    labels = [fit.formula for fit in fits] if len(fits) > 1 else ["NULL", *first.terms.labels]
    df = df if (df % 1).any() else df.astype(int)
    if squares:
        columns = {"Res.Df": df, "RSS": deviance, "Df": saved_df, "Sum of Sq": saved}
    else:
        left = {"Resid. Df": df, "Resid. Dev": deviance}
        gained = {"Df": saved_df, "Deviance": saved}
        columns = left | gained if len(fits) > 1 else gained | left
    known = not first.family.has_dispersion
    if test == "F" or (test is None and not known):
        p_value = f_tail(ratio, np.abs(saved_df), np.inf if known else largest.nested_df_residual)
        columns |= {"F": ratio, "Pr(>F)": p_value}
    else:
        columns["Pr(>Chi)"] = f_tail(ratio, np.abs(saved_df), np.inf)
    return HypothesisTests(columns, index=labels)


def _has_comparable_deviance(fit: Estimate) -> bool:
    """Fits with their own theta, scale or thresholds have no deviances on one scale, but have likelihoods."""
    if not (isinstance(fit, Parametric) and offers(fit, HasDeviance)):
        return False
    is_plain_glm = offers(fit, GeneralisedLinear) and fit.nested_model is fit.model
    return is_plain_glm or fit.conventions.joint_test == "F"


def _quantile_tests(fits: Sequence[Estimate], test: str | None) -> pd.DataFrame:
    """quantreg's table, with a row for each smaller fit, from the largest of them to the smallest."""
    check_choice("test", test or "Wald", ["Wald", "F"])
    largest, *smaller = sorted(fits, key=lambda fit: -fit.df)
    for fit in smaller:
        check_same_data(fit, largest)
    tests = pd.DataFrame([waldtest(fit, largest, test="F") for fit in smaller])
    headings = {"df": "Df", "df_residual": "Resid Df", "statistic": "F value", "p_value": "Pr(>F)"}
    columns = {heading: tests[name].to_numpy() for name, heading in headings.items()}
    table = HypothesisTests(columns, [fit.formula for fit in smaller])
    table.attrs["note"] = f"Each row is Wald's test against {largest.formula}."
    return table


def _likelihood_ratios(fits: Sequence[Estimate], test: str | None) -> pd.DataFrame:
    """The table of likelihood-ratio tests, of each fit against the one before."""
    check_choice("test", test or "Chisq", ["Chisq", "LRT"])
    found = lrtest(*fits)
    tests = np.vstack([np.full(3, np.nan), found])
    columns: dict[str, object] = {
        "Resid. Df": [
            fit.nobs - fit.parameters if not isinstance(fit, Parametric) else fit.df_residual for fit in fits
        ],
        "logLik": [fit.log_lik for fit in fits],
    }
    columns |= {"Df": tests[:, 1], "LR stat.": tests[:, 0], "Pr(>Chi)": tests[:, 2]}
    table = HypothesisTests(columns, [fit.formula for fit in fits])
    table.attrs = found.attrs
    return table


def _sequential(fit: Regression) -> pd.DataFrame:
    """The sums of squares that a linear fit's terms explain, as each is added in turn."""
    linear = fit.linear if fit.linear.basis.in_order else least_squares(fit.problem, in_order=True)
    owners = np.array(linear.design.column_terms, object)[linear.solution.kept]
    squares = pd.Series(linear.solution.whitened**2).groupby(owners, sort=False).agg(["size", "sum"])
    table = squares.drop("(Intercept)", errors="ignore").set_axis(["Df", "Sum Sq"], axis=1)
    table = pd.concat([table, pd.DataFrame({"Df": fit.df_residual, "Sum Sq": fit.deviance}, ["Residuals"])])
    table["Mean Sq"] = table["Sum Sq"] / table["Df"]
    ratio: Floats = np.append((table["Mean Sq"] / fit.dispersion).to_numpy()[:-1], np.nan)
    return HypothesisTests(table).assign(
        **{"F value": ratio, "Pr(>F)": f_tail(ratio, table["Df"].to_numpy(), fit.df_residual)}
    )


def _path(fit: Parametric) -> list[tuple[float, float]]:
    """The residual df and deviance of a glm with none of its terms, its first, its first two, and so on."""
    null = require("anova", fit, HasNullDeviance)
    terms = fit.terms.terms
    smaller = (replace(fit.terms, terms=terms[:count]) for count in range(1, len(terms)))
    fits = [fit.nested_model.estimate(Problem(fit.sample, (first,))) for first in smaller]
    return [
        (null.df_null, null.null_deviance),
        *((nested.nobs - nested.df, misfit_of(nested)) for nested in [*fits, fit][: len(terms)]),
    ]


def _check_comparable(first: Parametric, other: Parametric) -> None:
    """Refuse two fits unless they are of one family, on the same rows and response."""
    if (first.conventions.joint_test, first.family) != (other.conventions.joint_test, other.family):
        raise ArgumentError("anova compares fits of one kind: all lm, or all glm with one family and link.")
    first.sample.check_same_rows(other.sample)
    if first.sample.has_rows and not np.array_equal(
        first.response_on(first.sample).y, other.response_on(other.sample).y
    ):
        raise ArgumentError(
            f"the fits have different responses: {first.terms.response} and {other.terms.response}."
        )
