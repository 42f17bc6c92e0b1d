"""Analysis of variance and of deviance."""

from dataclasses import replace

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, check_choice
from formulacv.formula.values import Floats
from formulacv.models.fit import Fit, check_fit
from formulacv.models.glm import GlmFit
from formulacv.models.lm import LinearFit
from formulacv.solvers.distributions import f_tail


def anova(*fits: Fit, test: str | None = None) -> pd.DataFrame:
    """R's table: for one fit, its terms added in turn; for several nested fits, each against the one before.

    For `glm` fits, `test` is "Chisq" or "F"; the default is F if the dispersion is estimated.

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
    if any(check_fit("anova", fit).covariance for fit in fits):
        raise ArgumentError(
            "anova's tests ignore a robust covariance; use linear_hypothesis(fit, [...]) instead."
        )
    first, largest = fits[0], min(fits, key=lambda fit: fit.df_residual)
    if test is not None:
        check_choice(
            "test", test, ["F", "Chisq", "LRT"] if isinstance(first, GlmFit) or len(fits) > 1 else ["F"]
        )
    for fit in fits[1:]:
        _check_comparable(first, fit)
    if len(fits) == 1 and not isinstance(first, GlmFit):
        return _sequential(first)
    df, deviance = np.array(
        [(fit.df_residual, fit.deviance) for fit in fits] if len(fits) > 1 else _path(first)
    ).T
    saved_df, saved = -np.diff(df, prepend=np.nan), -np.diff(deviance, prepend=np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = saved / saved_df / largest.dispersion
    ratio[(saved_df == 0) | (ratio < 0)] = np.nan
    labels = [fit.formula for fit in fits] if len(fits) > 1 else ["NULL", *first.terms.labels]
    if not isinstance(first, GlmFit):
        columns = {"Res.Df": df.astype(int), "RSS": deviance, "Df": saved_df, "Sum of Sq": saved}
    else:
        left, gained = (
            {"Resid. Df": df.astype(int), "Resid. Dev": deviance},
            {"Df": saved_df, "Deviance": saved},
        )
        columns = left | gained if len(fits) > 1 else gained | left
    known = isinstance(first, GlmFit) and not first.family.has_dispersion
    if test == "F" or (test is None and not known):
        columns |= {
            "F": ratio,
            "Pr(>F)": f_tail(ratio, np.abs(saved_df), np.inf if known else largest.df_residual),
        }
    else:
        columns["Pr(>Chi)"] = f_tail(ratio, np.abs(saved_df), np.inf)
    return pd.DataFrame(columns, index=labels)


def _sequential(fit: Fit) -> pd.DataFrame:
    assert isinstance(fit, LinearFit)
    linear = fit.linear if fit.linear.basis.in_order else fit.solved_in_order()
    owners = np.array(linear.design.column_terms, object)[linear.solution.kept]
    squares = pd.Series(linear.solution.effects**2).groupby(owners, sort=False).agg(["size", "sum"])
    table = squares.drop("(Intercept)", errors="ignore").set_axis(["Df", "Sum Sq"], axis=1)
    table = pd.concat([table, pd.DataFrame({"Df": fit.df_residual, "Sum Sq": fit.deviance}, ["Residuals"])])
    table["Mean Sq"] = table["Sum Sq"] / table["Df"]
    ratio: Floats = np.append((table["Mean Sq"] / fit.dispersion).to_numpy()[:-1], np.nan)
    return table.assign(
        **{"F value": ratio, "Pr(>F)": f_tail(ratio, table["Df"].to_numpy(), fit.df_residual)}
    )


def _path(fit: Fit) -> list[tuple[float, float]]:
    """The residual df and deviance of a glm with none of its terms, its first, its first two, and so on."""
    assert isinstance(fit, GlmFit)
    terms = fit.terms.terms
    fits = [fit.refit(replace(fit.terms, terms=terms[:count]), fit.sample) for count in range(1, len(terms))]
    return [
        (fit.df_null, fit.null_deviance),
        *((one.df_residual, one.deviance) for one in [*fits, fit][: len(terms)]),
    ]


def _check_comparable(first: Fit, other: Fit) -> None:
    if getattr(first, "family", None) != getattr(other, "family", None):
        raise ArgumentError("anova compares fits of one kind: all lm, or all glm with one family and link.")
    # Fits on partitions have no rows to compare, but a mark that sums them up.
    if any(marks := [getattr(fit.sample, "mark", None) for fit in (first, other)]):
        if marks[0] != marks[1]:
            raise ArgumentError(
                "the fits differ in their rows, response or weights. Fit them all on one Dask DataFrame, "
                "with its incomplete rows dropped first."
            )
        return
    if len(first.sample) != len(other.sample) or not first.sample.index.equals(other.sample.index):
        raise ArgumentError(
            f"the fits use different rows ({len(first.sample)} and {len(other.sample)} of them). "
            "Drop the rows with missing values first, then fit them all."
        )
    if not np.array_equal(first.y, other.y):
        raise ArgumentError(
            f"the fits have different responses: {first.terms.response} and {other.terms.response}."
        )
    weights = [
        np.ones(len(fit.sample)) if fit.sample.weights is None else fit.sample.weights
        for fit in (first, other)
    ]
    if not np.array_equal(weights[0], weights[1]):
        raise ArgumentError("the fits have different weights; give them all the same.")
