"""A fit by least squares on transformed columns, with any instruments and absorbed effects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.covariance.scored import inverse_root
from formulacv.errors import ArgumentError, check_choice, warn
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.language.bars import joined_text
from formulacv.formula.values import Floats, Rows
from formulacv.models.core.criteria import adjusted_r2, gaussian_log_lik, r_squared
from formulacv.models.regression.fit import FromLinear, call_text
from formulacv.models.regression.linear import Linear
from formulacv.models.transformed.columns import Columns, Equation, Solved
from formulacv.models.transformed.new_levels import new_level_changes
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import f_tail

if TYPE_CHECKING:
    # Importing it loads Numba, which a fit without effects does not need.
    from formulacv.models.transformed.absorbed import Absorbed


@dataclass(frozen=True, eq=False, repr=False)
class Transformed(FromLinear):
    """What `feols`, `fepois`, `plm` and `ivreg` return."""

    equation: Equation
    columns: Columns
    solved: Solved
    effects: "Absorbed | None" = field(default=None)
    # Whether every column in a collinearity lacks an estimate, and not just the last.
    strict: bool = field(default=False, kw_only=True)

    usual_test = "F"
    # How the call is spelt in printouts.
    function: ClassVar[str]

    @property
    def formula(self) -> str:
        """The formula with all its parts. R: ``formula(fit)``."""
        return joined_text(
            [self.terms.formula() if self.terms.dotted else self.model.formula, *self.model.parts]
        )

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of the fixed effects."""
        return self.effects.levels.names if self.effects else ()

    def fitted(self) -> pd.Series:
        """The fitted values, effects included, under the data's row labels. R: ``fitted(fit)``."""
        return self._by_row(self.problem.y - self.errors, "fitted")

    def residuals(self, type: str = "response") -> pd.Series:
        """The response less the fitted values. The `type` "pearson" or "deviance" weighs them.

        R: ``resid(fit, type)``
        """
        if check_choice("type", type, ["response", "pearson", "deviance"]) == "response":
            return self._by_row(self.errors, "residual")
        return self._by_row(self.errors * np.sqrt(self.problem.weights), "residual")

    def predict(self, newdata: Any = None, *, type: str = "response") -> pd.Series:
        """Predictions on the "response" scale or the "link" scale, which differ only for `fepois`.

        They are NaN for a row that is incomplete, or has a level of an effect that is new or was dropped.

        R: ``predict(fit, newdata, type)``
        """
        as_it_is = check_choice("type", type, ["response", "link"]) == "link" or self.family.is_linear
        values, index = self.over(self.known_predictor, newdata)
        return pd.Series(values if as_it_is else np.exp(values), index, name="fit", copy=False)

    def fixef(self) -> dict[str, pd.Series]:
        """The fixed effects, as a Series for each.

        All but the first have a level at zero: the first row's, as in fixest, or for `plm` the earliest.

        R: ``fixef(fit)``
        """
        if not self.effects:
            raise ArgumentError(f"this fit of {self.formula} has no fixed effects.")
        values, (first, *others) = self.effects.values.copy(), self.effects.spans
        for span, level in zip(others, self.reference_levels):
            values[first] += (shift := values[level])
            values[span] -= shift
        values[first] += np.sum(self.equation.shift * self.linear.working)
        # A level whose rows all lack weight has no estimate.
        levels, weights = self.effects.levels, self.sample.weights
        return (levels if weights is None else levels.at(np.flatnonzero(weights))).labelled(values)

    def diagnostics(self) -> pd.DataFrame:
        """Tests of the instruments: their strength, Wu and Hausman's of endogeneity, and Sargan's.

        The first two are F tests that use the fit's kind of covariance. Sargan's assumes equal variances,
        and is NaN unless there are more instruments than endogenous regressors. With several of those, a
        last row has Cragg and Donald's statistic of their joint strength, which assumes equal variances too.

        R: ``summary(fit, diagnostics = TRUE)``
        """
        if not self.equation.instruments:
            raise ArgumentError(f"{self.formula} has no instruments to test.")
        from formulacv.models.transformed.instruments import instrument_tests

        return instrument_tests(self)

    def glance(self) -> pd.Series:
        """One row of R2, sigma, the test of all the slopes, and any criteria. R: ``broom::glance(fit)``."""
        constant, effects = int(self.design.terms.intercept), self.solved.solution.effects
        df = self.rank - constant
        statistic = self.wald(np.eye(self.rank)[constant:], effects[constant:]) if df else np.nan
        df_under = self.test_df if self.test_df == np.inf else self.denominator_df
        values = {
            **self.r2_measures,
            "sigma": np.sqrt(self.dispersion),
            "statistic": statistic,
            "p_value": np.nan if self.withheld[constant:].any() else f_tail(statistic, df, df_under),
            "df": df,
            "log_lik": self.log_lik,
            **self.criteria,
            "deviance": self.deviance,
            "df_residual": self.df_residual,
            "nobs": self.nobs,
        }
        return pd.Series(values, dtype=float)

    @property
    def __maketables_fixef_string__(self) -> str | None:
        return "+".join(self.absorbed) or None

    # What follows is for the package's own use.

    @property
    def reference_levels(self) -> list[int]:
        """For each effect after the first, the level that `fixef` puts at zero, if it is not the lowest."""
        return []

    @cached_property
    def linear(self) -> Linear:  # type: ignore[override]
        equation, solution = self.equation, self.solved.solution
        return Linear(equation.design, equation.basis, solution, self.strict, alone=not self.effects)

    def strictly(self) -> Self:
        return replace(self, strict=True)

    @property
    def design(self) -> Design:
        return self.equation.design

    @property
    def designs(self) -> list[Design]:
        # A design without columns says which variables the effects need.
        variables = self.effects.levels.variables if self.effects else ()
        return [self.design, Design(replace(self.terms, terms=variables), ())]

    @property
    def nobs(self) -> int:
        """The number of rows in the regression, less those of zero weight."""
        weights = self.columns.weights
        return len(self.sample) if weights is None else int(np.count_nonzero(weights))

    @property
    def counted(self) -> Any:
        return slice(None) if self.nobs == len(self.sample) else np.flatnonzero(self.columns.weights)  # type: ignore[arg-type]

    @property
    def df(self) -> float:
        return self.rank + (self.effects.rank if self.effects else 0)

    @property
    def df_residual(self) -> int:
        return self.nobs - int(self.df)

    def df_within(self, clusters: Sequence[NDArray[np.intp]]) -> int:
        return self.df_residual + (self.effects.nested_rank(clusters, self.counted) if self.effects else 0)

    @property
    def test_df(self) -> float:
        return self.denominator_df

    @property
    def tests_as_lm(self) -> bool:
        return self.usual_test == "F" and self.denominator_df != self.df_residual

    @property
    def deviance(self) -> float:
        return self.solved.solution.rss if self.df_residual else 0.0

    @property
    def dispersion(self) -> float:
        return self.deviance / self.df_residual if self.df_residual else np.nan

    @property
    def rss(self) -> Any:
        return self.solved.solution.rss

    @property
    def log_lik(self) -> float:
        """Two-stage least squares maximises no likelihood."""
        if self.equation.instruments:
            return np.nan
        return float(
            gaussian_log_lik(self.deviance, self.nobs, self.sample.log_weights, self.columns.sizes[-1] ** 2)
        )

    @property
    def r2_measures(self) -> dict[str, Any]:
        """R2 and its kin."""
        constant = bool(self.effects or self.terms.intercept)
        total = total_squares(self.problem.y_less_offset, self.sample.weights, constant)
        r2 = r_squared(self.deviance, total)
        return {"r2": r2, "adj_r2": adjusted_r2(r2, self.df, self.nobs, constant)}

    @property
    def errors(self) -> Floats:
        """The residuals of the transformed regression."""
        return self.columns.values(self.solved.residual)

    @property
    def working(self) -> tuple[Floats | None, Floats]:
        return self.columns.weights, self.errors

    @property
    def slope_columns(self) -> Floats:
        """The regressors made orthonormal, with any effects swept out and any first stages applied."""
        return self.columns.values(self.solved.orthonormal)

    def effect_scores(self) -> Floats:
        pulls, scores = self.errors, self.slope_columns
        if self.columns.weights is not None:
            pulls *= self.columns.weights
        scores *= pulls[:, None]
        return scores

    def row_pulls(self, combinations: Floats) -> Floats:
        pulls = self.columns.values(self.solved.orthonormal @ combinations.T)
        if self.columns.weights is not None:
            pulls *= np.sqrt(self.columns.weights * self.problem.weights)[:, None]
        return pulls[self.counted]

    def working_columns(self, clusters: NDArray[np.intp] | None = None) -> Floats:
        if self.equation.instruments:
            raise ArgumentError(
                "two-stage least squares has no hat matrix, which this needs; use HC0 or HC1."
            )
        if not self.effects:
            return self.slope_columns
        nested = [] if clusters is None else self.effects.nested([clusters], self.counted)
        return np.hstack([self.slope_columns, self.effects.orthonormal(nested, self.columns.weights)])

    @cached_property
    def leverage(self) -> Floats:
        columns, solved = self.columns, self.solved
        actual = columns.values(solved.regressors @ self.linear.whitener)
        hat = np.einsum("ij,ij->i", actual, self.slope_columns)
        hat *= 1 if columns.weights is None else columns.weights
        return hat + (self.effects.leverage(columns.weights) if self.effects else 0)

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

    def total(self, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        means, linear = self.means(frame, rows), self.linear
        pulls = weights if self.family.is_linear else weights * means
        slopes = sum(linear.over_rows(lambda z, at: pulls[at] @ z, frame, rows))
        return np.append(weights @ means, slopes @ linear.whitener)

    def known_predictor(self, frame: Frame, rows: Rows) -> Floats:
        """The linear predictor, NaN where the fit does not determine it."""
        values = self.predictor(frame, rows)
        if self.effects and frame is not self.sample.frame:
            located = self.effects.levels.located(frame, rows)
            if (unlinked := self.effects.unlinked(located) & np.isfinite(values)).any():
                warn(
                    f"{unlinked.sum():,} of the new rows join levels that no rows of the fit connect, so the "
                    "sum of their effects has no estimate and their predictions are NaN."
                )
            values[unlinked | self.effects.unseen(located)] = np.nan
        return values

    def doubts(self, sample: Sample, positions: Rows) -> dict[str, int]:
        found = super().doubts(sample, positions)
        if self.effects:
            located = self.effects.levels.located(sample.frame, sample.rows_at(positions))
            own = self.effects.doubts(located)
            found = {text: max(own[text], found.get(text, 0)) for text in own}
        return found

    def model_columns(self, projected: bool = True) -> pd.DataFrame:
        """The transformed regressors; if `projected`, their first stages' fits."""
        known, solved = ~self.undefined, self.solved
        whitened = solved.orthonormal if projected else solved.regressors @ self.linear.whitener
        matrix = self.columns.values(whitened @ inverse_root(self.root[known]))
        return pd.DataFrame(matrix, self.sample.index, pd.Index(self.names)[known]).iloc[self.shown_rows]

    def narrowed(self, **point: Any) -> tuple[Any, str]:
        return super().narrowed(**point)[0], self.formula

    def _notes(self) -> list[str]:
        plain = bool(self.equation.instruments and self.covariance and self.covariance.bare)
        note = "The diagnostic tests use the plain covariance. For robust ones, give vcov= as a function."
        return super()._notes() + [note] * plain

    def _call(self, *options: str) -> str:
        return call_text(self.function, self.formula, self.sample, *options)


def total_squares(y: Floats, weights: Floats | None, centred: bool = True) -> float:
    deviations = y - centred * np.average(y, weights=weights)
    return float(deviations @ (deviations if weights is None else weights * deviations))
