"""An estimate by least squares on transformed columns, with any instruments and absorbed effects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from formulacv.contract.covariance import inverse_root
from formulacv.contract.criteria import adjusted_r2, gaussian_log_lik, r_squared
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, warn
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression.linear import Linear
from formulacv.models.transformed.columns import Columns, Equation, Solved
from formulacv.models.transformed.new_levels import new_level_changes
from formulacv.models.transformed.working import TransformedWorking
from formulacv.resampling.resamples import Integers
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import f_tail

if TYPE_CHECKING:
    # Importing it loads Numba, which a fit without effects does not need.
    from formulacv.models.transformed.absorbed import Absorbed


@dataclass(frozen=True, eq=False, repr=False)
class Transformed(Parametric):
    """The estimate of `feols`, `fepois`, `feglm`, `plm` or `ivreg`."""

    equation: Equation
    columns: Columns
    solved: Solved
    effects: "Absorbed | None" = field(default=None)
    # Whether every column in a collinearity lacks an estimate, and not just the last.
    strict: bool = field(default=False, kw_only=True)
    # Whether the hat matrix of two stages is taken to be the second stage's, as in estimatr.
    has_second_stage_hat: bool = field(default=False, kw_only=True)

    prediction_types = ("response", "link")
    residual_types = ("response", "pearson", "deviance")

    @property
    def estimator_name(self) -> str:
        if self.is_instrumented:
            return "2SLS"
        return "OLS" if self.sample.given[0] is None else "WLS"

    @cached_property
    def linear(self) -> Linear:
        equation = self.equation
        return Linear(
            equation.design, equation.basis, self.solved.solution, self.strict, alone=not self.effects
        )

    @property
    def estimates(self) -> Floats:
        return self.linear.coefficients

    @cached_property
    def bread_root(self) -> Floats:
        return self.linear.as_written(self.linear.whitener)

    @cached_property
    def working_problem(self) -> TransformedWorking:
        return TransformedWorking(
            self.columns,
            self.solved,
            self.effects,
            self.is_instrumented,
            self.is_ordinary,
            self.has_second_stage_hat,
        )

    @property
    def is_instrumented(self) -> bool:
        return self.equation.instruments is not None

    @property
    def is_ordinary(self) -> bool:
        """Whether this is plain least squares, as the classical tests of residuals assume."""
        return False

    def without_ambiguous(self) -> Self:
        return replace(self, strict=True)

    def with_own_instruments(self) -> Self:
        """The fit on the formula's instruments themselves, and not on any substitutes, for testing those."""
        if not self.equation.substitutes:
            return self
        equation = replace(self.equation, substitutes=0)
        fit = replace(self, equation=equation, solved=equation.solve(self.columns), covariance=None)
        return fit.with_covariance_like(self)

    # Its columns and rows.

    @property
    def design(self) -> Design:
        return self.equation.design

    @property
    def designs(self) -> list[Design]:
        # A design without columns says which variables the effects need.
        variables = self.effects.levels.variables if self.effects else ()
        return [self.design, Design(replace(self.terms, terms=variables), ())]

    @property
    def absorbed(self) -> tuple[str, ...]:
        return self.effects.levels.names if self.effects else ()

    @property
    def nobs(self) -> int:
        weights = self.columns.weights
        return len(self.sample) if weights is None else int(np.count_nonzero(weights))

    @property
    def weighted_rows(self) -> Rows:
        return self.working.weighted_rows

    def model_columns(self, projected: bool = True) -> pd.DataFrame:
        """The transformed regressors; if `projected`, their first stages' fits."""
        known = ~self.undefined
        working = self.working_problem
        whitened = working.regressors() if projected else working.observed_regressors()
        matrix = whitened @ inverse_root(self.bread_root[known])
        return pd.DataFrame(matrix, self.sample.index, pd.Index(self.names)[known]).iloc[self.residual_rows]

    # How well it fits.

    @property
    def df(self) -> float:
        return self.rank + (self.effects.rank if self.effects else 0)

    @property
    def intercepts_rank(self) -> int:
        """How much of the `df` is for fixed effects, leaving aside any varying slopes."""
        return self.effects.rank_of(self.effects.levels.effects.intercepts) if self.effects else 0

    def df_within(self, clusters: Sequence[Integers]) -> float:
        nested = self.effects.nested_rank(clusters, self.weighted_rows) if self.effects else 0
        return self.df_residual + nested

    @property
    def deviance(self) -> float:
        return self.solved.solution.rss if self.df_residual else 0.0

    @property
    def dispersion(self) -> float:
        return self.deviance / self.df_residual if self.df_residual else np.nan

    @property
    def rss(self) -> float | None:
        return self.solved.solution.rss

    @property
    def log_lik(self) -> float:
        """Two-stage least squares maximises no likelihood."""
        if self.is_instrumented:
            return np.nan
        squares = self.columns.sizes[-1] ** 2
        return float(gaussian_log_lik(self.deviance, self.nobs, self.sample.log_weights, squares))

    def r2_measures(self) -> dict[str, float]:
        """R2 and its kin."""
        constant = bool(self.terms.intercept or (self.effects and self.effects.levels.effects.intercepts))
        total = total_squares(self.problem.y_less_offset, self.sample.weights, constant)
        r2 = r_squared(self.deviance, total)
        return {"r2": r2, "adj_r2": adjusted_r2(r2, self.df, self.nobs, constant)}

    def measures(self) -> dict[str, float]:
        constant = int(self.design.terms.intercept)
        df = self.rank - constant
        slopes = self.solved.solution.whitened[constant:]
        statistic = self.wald(np.eye(self.rank)[constant:], slopes) if df else np.nan
        return {
            **self.r2_measures(),
            "sigma": np.sqrt(self.dispersion),
            "statistic": statistic,
            "p_value": np.nan if self.withheld[constant:].any() else f_tail(statistic, df, self.test_df),
            "df": df,
            "log_lik": self.log_lik,
            **self.criteria,
            "deviance": self.deviance,
            "df_residual": self.df_residual,
            "nobs": self.nobs,
        }

    def fitted(self) -> Floats:
        return self.problem.y - self.working.residuals

    def residuals(self, type: str) -> Floats:
        errors = self.working.residuals
        return errors if type == "response" else errors * np.sqrt(self.problem.weights)

    # Its fixed effects.

    def fixed_effects(self) -> dict[str, pd.Series]:
        """What `fixef` gives."""
        if not self.effects:
            raise ArgumentError(f"this fit of {self.formula} has no fixed effects.")
        values = self.effects.values.copy()
        spans = [self.effects.spans[effect] for effect in self.effects.levels.effects.intercepts]
        for span, level in zip(spans[1:], self.reference_levels):
            shift = values[level]
            values[spans[0]] += shift
            values[span] -= shift
        if spans:
            values[spans[0]] += np.sum(self.equation.shift * self.linear.in_basis)
        levels = self.effects.levels
        values = self.effects.freedom.reported(
            np.where(self.effects.known, values, np.nan)[: levels.effects.levels]
        )
        # A level whose rows all lack weight has no estimate.
        if self.sample.weights is not None:
            levels = levels.at(np.flatnonzero(self.sample.weights))
        return levels.labelled(values)

    @property
    def reference_levels(self) -> list[int]:
        """For each effect after the first, the level that `fixef` puts at zero, if it is not the lowest."""
        return []

    # Its predictions.

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        """The linear predictor. A new level gets its effect's average."""
        values = self.linear.predictor(frame, rows)
        if self.effects:
            located = self.effects.levels.located(frame, rows)
            values += located.total(self.effects.values)
            values += new_level_changes(self.linear, self.columns, self.effects, located, frame, rows)
        return values

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.predictor(frame, rows)

    def predicted(self, type: str, frame: Frame, rows: Rows) -> Floats:
        """Unlike the `means`, these are NaN where the fit does not determine them."""
        values = self.predictor(frame, rows)
        if self.effects and frame is not self.sample.frame:
            located = self.effects.levels.located(frame, rows)
            unlinked = self.effects.unlinked(located) & np.isfinite(values)
            if unlinked.any():
                warn(
                    f"{unlinked.sum():,} of the new rows join levels that no rows of the fit connect"
                    f"{', or need a slope that their level lacks' * located.has_slopes}, so the sum of their "
                    "effects has no estimate and their predictions are NaN."
                )
            unseen = self.effects.unseen(located)
            if np.isinf(values).any():
                # A level that its own slope separates has no estimate, but its predictions have limits.
                empty = np.append(self.effects.levels.effects.counts == 0, [True] * len(located.codes))
                unseen &= np.isfinite(values) | located.in_any(empty)
            values[unlinked | unseen] = np.nan
        return self.inverse_link(values) if type == "response" else values

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        linear = self.linear
        if not self.effects:
            return linear.by_row(lambda z: self.error_of(linear.whitened(z)), frame, rows)
        if self.covariance:
            raise ArgumentError(
                "a sandwich covers the slopes, and not the fixed effects, so these predictions have no "
                "standard errors. Use the fit with its plain covariance."
            )
        # A prediction is its levels' effects at the fitted slopes, plus the slopes times what the effects
        # leave of the row's columns. Those two parts are uncorrelated.
        assert self.columns.swept is not None
        located = self.effects.levels.located(frame, rows)
        swept = np.pad(self.columns.swept[:, : self.design.width], [(0, len(located.codes)), (0, 0)])
        left = np.vstack([np.empty((0, self.design.width)), *linear.columns(frame, rows)]) - located.total(
            swept
        )
        of_slopes = np.square(linear.whitened(left)).sum(axis=1)
        return np.sqrt(self.dispersion * (of_slopes + self.effects.variances(located, self.columns.weights)))

    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        is_linear = self.family.is_linear or type == "link"
        means = self.predictor(frame, rows) if is_linear else self.means(frame, rows)
        rates = weights if is_linear else weights * self.mean_slopes(frame, rows)
        slopes = sum(self.linear.over_rows(lambda z, at: rates[at] @ z, frame, rows))
        return np.append(weights @ means, slopes @ self.linear.whitener)

    def mean_slopes(self, frame: Frame, rows: Rows) -> Floats:
        """The derivative of each row's mean by its linear predictor."""
        return self.family.slope(self.predictor(frame, rows))

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        found = super().row_caveats(sample, positions)
        if not self.effects:
            return found
        own = self.effects.row_caveats(self.effects.levels.located(sample.frame, sample.rows_at(positions)))
        return {text: max(own[text], found.get(text, 0)) for text in own}


def total_squares(y: Floats, weights: Floats | None, centred: bool = True) -> float:
    deviations = y - centred * np.average(y, weights=weights)
    return float(deviations @ (deviations if weights is None else weights * deviations))
