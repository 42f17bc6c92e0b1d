"""Tests of a fit's instruments, each from other regressions among the fit's own columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from formulacv.contract.conventions import Conventions
from formulacv.contract.criteria import r_squared
from formulacv.formula.design.stable import Basis
from formulacv.formula.values import Floats
from formulacv.models.regression.linear import Linear
from formulacv.models.transformed.estimate import Transformed
from formulacv.resampling.resamples import Integers
from formulacv.solvers.distributions import f_tail
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE

# Effects that leave less than this share of the rows' df make Sargan's statistic too large to ignore.
_SHORT_PANEL = 0.6
# The two df, the statistic and the p-value.
Test = tuple[float, float, float, float]


class Roles(NamedTuple):
    """Which of a fit's regressors are `endogenous`. The other fields are combinations of its columns."""

    endogenous: list[int]
    exogenous: Floats
    # All of them, with the exogenous regressors.
    instruments: Floats
    # Each regressor as it was written, and not in the stable basis.
    written: Floats


def roles_of(fit: Transformed) -> Roles:
    """A regressor is exogenous if the instruments span it."""
    columns = fit.columns
    each = columns.each
    regress = columns.regress
    kept = fit.solved.solution.kept
    instruments = fit.equation.instruments_in(columns)
    change = fit.equation.basis.to_design
    written = each if change is None else each[:, : len(change)] @ np.linalg.inv(change)

    def exogenous_form(at: int) -> Floats | None:
        # The basis's columns keep more digits, but a first stage is of a regressor as it was written.
        for column in each[at], written[:, at]:
            # A square far from zero is nearly all lower powers, so it is judged by the rest of it.
            own = LM_TOLERANCE**2 * columns.squares(each[at] * column[at])
            if regress(column, instruments).solution.rss <= max(own, 1e-26 * columns.squares(column)):
                return column
        return None

    known = {at: exogenous_form(at) for at in kept.tolist()}
    endogenous = [at for at, column in known.items() if column is None]
    exogenous = np.reshape([column for column in known.values() if column is not None], (-1, len(each))).T
    return Roles(endogenous, exogenous, instruments, written)


def instrument_tests(fit: Transformed) -> pd.DataFrame:
    """The table of `diagnostics`."""
    names = fit.design.names
    each = fit.columns.each
    regress = fit.columns.regress
    kept = fit.solved.solution.kept
    endogenous, exogenous, instruments, written = roles_of(fit)
    several = len(endogenous) > 1
    tests = {
        "Weak instruments" + f" ({names[at]})" * several: _adding(fit, written[:, at], exogenous, instruments)
        for at in endogenous
    }
    left = [regress(each[at], instruments).residual for at in endogenous]
    residuals = np.reshape(left, (-1, len(each))).T
    tests["Wu-Hausman"] = _adding(fit, each[-1], each[:, kept], residuals)
    explained = regress(fit.solved.residual, instruments).solution
    df = explained.rank - fit.rank
    sargan = fit.nobs * r_squared(explained.rss, fit.deviance) if df else np.nan
    # R's statistic counts every row, although each fixed effect has used one up. In a short panel that
    # would reject true nulls too often, so the p-value allows for it.
    free = fit.df_residual / fit.nobs
    corrected = sargan * free if free < _SHORT_PANEL else sargan
    tests["Sargan"] = df, np.nan, sargan, f_tail(corrected / max(df, 1), df, np.inf)
    if several:
        tests["Cragg-Donald"] = _cragg_donald(fit, each[:, endogenous], exogenous, instruments)
    return pd.DataFrame(tests, ["df1", "df2", "statistic", "p_value"], dtype=float).T


def auxiliary(fit: Transformed, response: Floats, regressors: Floats) -> Transformed:
    """Another regression among a fit's columns, with the fit's kind of covariance."""
    solved = fit.columns.regress(response, regressors)
    other = _Auxiliary(fit.model, fit.problem, fit.equation, fit.columns, solved, fit.effects, parent=fit)
    return other.with_covariance_like(fit) if fit.covariance and not fit.covariance.bare else other


def _adding(fit: Transformed, response: Floats, regressors: Floats, more: Floats) -> Test:
    """The F test that `more` add nothing to a regression, with the fit's kind of covariance."""
    other = auxiliary(fit, response, np.hstack([regressors, more]))
    solved = other.solved
    tested = solved.solution.kept >= regressors.shape[1]
    df = int(tested.sum())
    statistic = other.wald(np.eye(other.rank)[tested], solved.solution.whitened[tested]) if df else np.nan
    withheld = other.untestable(other.bread_root[solved.solution.kept[tested]]).any()
    p_value = np.nan if withheld else f_tail(statistic, df, other.denominator_df)
    return df, other.denominator_df, statistic, p_value


def _cragg_donald(fit: Transformed, endogenous: Floats, exogenous: Floats, instruments: Floats) -> Test:
    """The least first-stage F of any combination of the endogenous regressors, under equal variances.

    It has no p-value, since it is read against Stock and Yogo's critical values.
    """
    columns = fit.columns
    beyond = np.column_stack([columns.regress(column, exogenous).residual for column in endogenous.T])
    ours = np.linalg.qr(columns.triangle @ beyond)[0]
    theirs = np.linalg.qr(columns.triangle @ instruments)[0]
    # The largest share of any such combination that the instruments leave unexplained.
    left = np.linalg.norm(ours - theirs @ (theirs.T @ ours), 2) ** 2
    excluded = instruments.shape[1] - exogenous.shape[1]
    df = fit.df_residual + fit.rank - instruments.shape[1]
    return excluded, df, max(1 - left, 0) / left * df / excluded, np.nan


@dataclass(frozen=True, eq=False, repr=False)
class _Auxiliary(Transformed):
    """Another regression among a fit's columns, such as a first stage, for the sake of its covariance.

    It is by least squares, with the small-sample factors of its `parent`'s package.
    """

    parent: Transformed = field(kw_only=True)

    @property
    def conventions(self) -> Conventions:
        return replace(self.parent.conventions, statistic="t", cluster_sandwich="HC1")

    def df_within(self, clusters: Sequence[Integers]) -> float:
        return self.parent.df_within(clusters) + self.parent.rank - self.rank

    @cached_property
    def linear(self) -> Linear:
        return Linear(self.design, Basis(self.design.layout), self.solved.solution)

    @property
    def names(self) -> list[str]:
        return ["(Intercept)" * self.design.terms.intercept, *[""] * (self.solved.solution.width - 1)]
