"""Koenker and Bassett's test that a regression has the same slopes at several quantiles."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError
from formulacv.inference.needs import quantile_of
from formulacv.inference.results import HypothesisTests
from formulacv.solvers.distributions import f_tail


def equal_slopes(fits: Sequence[Parametric], joint: bool) -> pd.DataFrame:
    """quantreg's table: one row for all the slopes if the test is `joint`, and otherwise one for each."""
    _check_alike(fits)
    first = fits[0]
    taus = np.array([quantile_of(fit) for fit in fits], float)
    slopes = np.flatnonzero(~first.undefined & (np.array(first.names) != "(Intercept)"))
    if not len(slopes):
        raise ArgumentError(f"{first.formula} has no slopes to compare.")
    # The whitened coefficients at two quantiles are correlated as a Brownian bridge is at those points.
    bridge = np.minimum.outer(taus, taus) - np.outer(taus, taus)
    mixing = np.linalg.cholesky(bridge) / np.sqrt(np.diag(bridge))[:, None]
    roots = np.array([np.kron(row, fit.bread_root) for row, fit in zip(mixing, fits)])
    root_steps = np.diff(roots, axis=0)
    steps = np.diff([fit.estimates for fit in fits], axis=0)
    tested = {first.formula: slopes} if joint else {first.names[at]: np.array([at]) for at in slopes}
    rows = {}
    for label, places in tested.items():
        differences = steps[:, places].ravel()
        df = len(differences)
        triangle = np.linalg.qr(root_steps[:, places].reshape(df, -1).T, "r")
        statistic = np.square(np.linalg.solve(np.transpose(triangle), differences)).mean()
        df_residual = first.nobs * len(fits) - df
        rows[label] = [df, df_residual, statistic, f_tail(statistic, df, df_residual)]
    table = HypothesisTests(list(rows.values()), list(rows), ["Df", "Resid Df", "F value", "Pr(>F)"])
    table.attrs["note"] = f"Wald's test of equal slopes at tau = {', '.join(f'{tau:g}' for tau in taus)}."
    return table


def _check_alike(fits: Sequence[Parametric]) -> None:
    """Refuse fits that differ in anything but their quantiles."""
    first = fits[0]
    if any(fit.covariance for fit in fits):
        raise ArgumentError(
            "the test of equal slopes needs the covariance between quantiles, which a sandwich does not "
            "give. Use the plain fits, or boot(rq(..., tau=[0.25, 0.75]))."
        )
    if len({quantile_of(fit) for fit in fits}) < len(fits):
        raise ArgumentError("to compare slopes, give each quantile once.")
    for fit in fits[1:]:
        first.sample.check_same_rows(fit.sample)
        ours = first.problem
        theirs = fit.problem
        is_same = np.array_equal(ours.y_less_offset, theirs.y_less_offset)
        if not (is_same and np.array_equal(ours.matrix(), theirs.matrix())):
            raise ArgumentError(
                "rq fits must differ in their terms or in their quantile, but not in both. Give them the "
                "same formula and data, or the same tau."
            )
