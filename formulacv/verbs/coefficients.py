"""The tables of a parametric estimate's coefficients, and the words that printouts put around them."""

from itertools import compress

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import check_fraction, listed
from formulacv.formula.values import Floats
from formulacv.report.labels import labels
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value, two_sided_p

_TIDY = ("estimate", "std_error", "statistic", "p_value")


def coefficient_table(estimate: Parametric) -> pd.DataFrame:
    """The table of `tidy`."""
    with np.errstate(divide="ignore", invalid="ignore"):
        statistics = estimate.estimates / estimate.standard_errors
    p_values = two_sided_p(statistics, estimate.coefficient_df)
    values = np.array([estimate.estimates, estimate.standard_errors, statistics, p_values]).T
    return pd.DataFrame(values, labels(estimate.names), labels(_TIDY), copy=False)


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """A tidy table with the exponentials of its estimates and limits. As in broom, the SEs stay."""
    names = table.columns.intersection(["estimate", "conf_low", "conf_high"])
    return table.assign(**{name: np.exp(table[name]) for name in names})


def covariance_matrix(estimate: Parametric) -> pd.DataFrame:
    """The matrix of `vcov`."""
    matrix = estimate.covariance_of(estimate.bread_root)
    matrix[estimate.undefined] = np.nan
    return pd.DataFrame((matrix + matrix.T) / 2, index=estimate.names, columns=estimate.names)


def wald_intervals(estimate: Parametric, level: float, df: float | Floats | None = None) -> pd.DataFrame:
    """`conf_low` and `conf_high` from t with `df`, which are by default those of the coefficients' tests."""
    critical = critical_value(check_fraction("level", level), estimate.coefficient_df if df is None else df)
    reach = np.where(estimate.withheld, np.nan, critical * estimate.standard_errors)
    limits = {"conf_low": estimate.estimates - reach, "conf_high": estimate.estimates + reach}
    return pd.DataFrame(limits, labels(estimate.names))


def statistic_letter(estimate: Parametric) -> str:
    """Whether the coefficients' statistics are "t" or "z"."""
    is_normal = estimate.test_df == np.inf and not np.isfinite(estimate.coefficient_df).any()
    return "z" if is_normal else "t"


def covariance_notes(estimate: Parametric) -> list[str]:
    """What a printout says of a sandwich, and of the coefficients that it cannot test."""
    covariance = estimate.covariance
    if not covariance:
        return []
    notes = [f"Standard errors: {covariance.label}", *filter(None, [covariance.advice])]
    if not estimate.withheld.any() or estimate.has_too_few_periods:
        return notes
    groups = "clusters" if covariance.clusters else "periods"
    remedy = "use a permutation test" if covariance.clusters else "cluster by unit"
    return [
        *notes,
        f"No p-value or interval for {listed(compress(estimate.names, estimate.withheld), 5)}.",
        f"Only one or two {groups} inform each such estimate, so its SE can be far too small.",
        f"Pool it over more {groups}, or {remedy}.",
    ]


def call_text(function: str, formula: str, sample: Sample, *options: str) -> str:
    """The call that a printout shows."""
    weights, subset = sample.given
    named = (
        f"{name} = {given if isinstance(given, str) else '<vector>'}"
        for name, given in {"subset": subset, "weights": weights}.items()
        if given is not None
    )
    return f"{function}({', '.join([f'formula = {formula}', *options, *named])})"
