"""An estimate with coefficients and their covariance, from which every SE, test and sandwich follows."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self, TypeVar, final

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.contract.capabilities import HAT_MATRIX
from formulacv.contract.conventions import MAXIMUM_LIKELIHOOD, Conventions
from formulacv.contract.covariance import Covariance
from formulacv.contract.estimate import Estimate
from formulacv.contract.informing import few_inform
from formulacv.contract.model import Model
from formulacv.contract.working import WorkingProblem
from formulacv.errors import ArgumentError
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column
from formulacv.report.labels import labels
from formulacv.resampling.resamples import Integers
from formulacv.solvers.group_sums import sums_by

Result = TypeVar("Result")

# With fewer periods and fixed effects, Driscoll and Kraay's t test rejects 14% to 26% of true nulls.
LEAST_PERIODS = 6


@dataclass(frozen=True, eq=False, repr=False)
class Parametric(Estimate):
    """A subclass gives its `estimates`, its `bread_root`, and either `scores` or a `working_problem`.

    Covariances are worked out for the *whitened* coefficients: the combinations whose bread is the identity.
    Nearly collinear columns, such as raw powers, then lose no digits.
    """

    # A sandwich that is in use. Without one, the covariance is the bread times the dispersion.
    covariance: Covariance | None = field(default=None, kw_only=True)

    @property
    @abstractmethod
    def estimates(self) -> Floats:
        """The coefficients, in the order of `names`; NaN for one that cannot be estimated."""

    @property
    @abstractmethod
    def bread_root(self) -> Floats:
        """A matrix that, times its transpose, is the *bread*: the inverse information at a dispersion of 1.

        It takes the whitened coefficients to the `estimates`. A Cholesky factor of the bread will do.
        """

    def scores(self) -> Floats:
        """For each row of the sample, the gradient of its weighted log-likelihood, times `bread_root`.

        Like the bread, it is at a dispersion of 1.
        """
        return self.working.scores()

    @property
    def working_problem(self) -> WorkingProblem | None:
        """The least-squares problem that the fit solves, if it solves one."""
        return None

    def with_estimates(self, estimates: Floats) -> Self:
        """This fit at other estimates, for predicting only. Margins and the SEs of predictions need it."""
        raise ArgumentError(f"{self.title} cannot give the standard errors of its predictions.")

    @property
    def conventions(self) -> Conventions:
        return MAXIMUM_LIKELIHOOD

    @property
    def dispersion(self) -> float:
        """What the bread is multiplied by to give the covariance, such as the errors' variance."""
        return 1.0

    # For a model whose coefficients are not simply one for each column of its design.

    @property
    def names(self) -> list[str]:
        """The name of each of the `estimates`."""
        if len(self.estimates) != self.design.width:
            raise ArgumentError(
                f"{type(self).__name__} has {len(self.estimates)} estimates for {self.design.width} columns, "
                "so it needs a property `names`."
            )
        return list(self.design.names)

    @property
    def coefficient_terms(self) -> list[str]:
        """The term that each coefficient belongs to, or "". Its name may have a prefix, such as a class's."""
        terms = {
            name: term for design in self.designs for name, term in zip(design.names, design.column_terms)
        }

        def term_of(name: str) -> str:
            endings = [name, *(name[at + 1 :] for at, char in enumerate(name) if char in ":_")]
            return next((terms[ending] for ending in endings if ending in terms), "")

        return [term_of(name) for name in self.names]

    def by_coefficient(self, values: Floats, name: str) -> pd.Series | pd.DataFrame:
        """A value for each of the `names`, laid out as R's `coef` is."""
        return pd.Series(np.array(values), index=labels(self.names), name=name, copy=False)

    @property
    def undefined(self) -> NDArray[np.bool_]:
        """Which coefficients have no finite estimate."""
        return ~np.isfinite(self.estimates)

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated."""
        return self.bread_root.shape[1]

    @property
    def df(self) -> float:
        return self.rank

    @property
    def parameters(self) -> float:
        """What AIC counts. Without a `dispersion`, any scale is one of the `estimates`, and so is in `df`."""
        return self.df + (self.family.scale_parameters and self.dispersion != 1)

    @property
    def maximises_likelihood(self) -> bool:
        return not self.model.schemes

    @property
    def df_residual(self) -> float:
        """The rows less the `df`, which may be an effective one."""
        return self.nobs - self.df

    # For a model with rules of its own for clusters, refits or intervals.

    def df_within(self, clusters: Sequence[Integers]) -> float:
        """The residual df for a covariance with these clusters, which may hold some of the parameters."""
        return self.df_residual

    def check_clusters(self, groupings: Sequence[object]) -> None:
        """Refuse any of these groupings that the fit's rows cannot be clustered by."""

    def clusters_for(self, type: str | None, cluster: Column | None) -> Column | None:
        """The clusters that a call of `robust` with these arguments means."""
        return cluster

    def with_covariance(self, covariance_of: "Callable[[Parametric], Covariance]") -> Self:
        """This fit with a covariance, which remembers how to make the same kind for another fit."""
        fit = replace(self, covariance=replace(covariance_of(self), of=covariance_of))
        if not fit.sample.has_rows:
            # This takes a pass over Dask's partitions, which a pickle could not make.
            fit.withheld  # noqa: B018
        return fit

    def row_influence(self, combinations: Floats) -> Floats:
        """How far an error in each of the `weighted_rows` moves each whitened combination, in a column.

        In least squares it is the transpose of (X'WX)^-1 X'W; a glm's errors are in units of their standard
        deviation. Without a working problem, all rows are taken to be alike.
        """
        problem = self.working_problem
        if problem is None:
            return np.ones((self.nobs, len(combinations)))
        influence = problem.combined(combinations)
        if problem.weights is not None:
            influence *= np.sqrt(problem.weights * self.problem.weights)[:, None]
        return influence[self.weighted_rows]

    @property
    def nested_model(self) -> Model:
        """The model in which terms are dropped for a test, so that its deviances are on this fit's scale."""
        return self.model

    @property
    def nested_df_residual(self) -> float:
        """The residual df whose differences `anova` tests. A penalised fit's are fewer than `df_residual`."""
        return self.df_residual

    def plain_df(self, combinations: Floats) -> float | Floats:
        """The df of t for each row's whitened combination, when no sandwich is in use."""
        return self.test_df

    @property
    def independent_units(self) -> pd.Series | None:
        """Each row's unit, if the model itself says that only whole units are independent of each other."""
        return None

    def without_ambiguous(self) -> Self:
        """This fit with no estimate for any column in a collinearity, so that none changes its meaning."""
        return self

    def prediction_range(self, type: str) -> tuple[float, float]:
        """The least and the most that a type of prediction can be, within which its intervals are kept."""
        return -np.inf, np.inf

    def inverse_link(self, eta: Floats) -> Floats:
        """The means at some predictions of the type "link", for a model that has that type."""
        return eta if self.family.is_linear else self.family.mean(eta)

    # For speed or accuracy. A subclass may have a better way to the same numbers.

    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        """The weighted sum of some rows' predictions, then its derivative by each whitened coefficient."""

        def total(estimate: Parametric) -> Floats:
            return weights @ estimate.predicted(type, frame, rows)

        return np.array([total(self), *self._derivatives(total)])

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        """The standard errors of some rows' predictions, by the delta method."""
        gradients = np.stack(self._derivatives(lambda other: other.predicted(type, frame, rows)), axis=-1)
        return self.error_of(gradients.reshape(-1, self.rank)).reshape(gradients.shape[:-1])

    def restricted(self, weights: Floats, constants: Floats) -> tuple[Floats, Floats]:
        """`weights @ estimates + constants`, as combinations of the whitened coefficients and as values."""
        known = ~self.undefined
        weights = weights[:, known]
        return weights @ self.bread_root[known], weights @ self.estimates[known] + constants

    # What follows from the above.

    @final
    def coefficients(self) -> pd.Series | pd.DataFrame:
        return self.by_coefficient(self.estimates, "estimate")

    @final
    @property
    def working(self) -> WorkingProblem:
        """The `working_problem`, for what cannot do without one."""
        problem = self.working_problem
        if problem is None:
            raise HAT_MATRIX.unmet("this", self)
        return problem

    @final
    @property
    def is_least_squares(self) -> bool:
        """Whether the estimates minimise a sum of squared residuals, as the classical tests assume."""
        problem = self.working_problem
        return problem is not None and problem.is_least_squares

    @final
    def over_scores(self, function: Callable[[Floats, slice], Result]) -> list[Result]:
        """`function` of each chunk of the `scores`, and of the chunk's positions."""
        problem = self.working_problem
        return problem.over_scores(function) if problem else [function(self.scores(), slice(None))]

    @final
    def score_sums(self, groups: Integers) -> Floats:
        """The `scores`, summed by group. `groups` is for the `weighted_rows`."""
        problem = self.working_problem
        return problem.score_sums(groups) if problem else sums_by(groups, self.scores()[self.weighted_rows])

    def with_covariance_like(self, other: "Parametric") -> Self:
        """This fit with another's kind of covariance, if that one has a sandwich."""
        covariance = other.covariance
        return self.with_covariance(covariance.of) if covariance and covariance.of else self

    @final
    @property
    def whitened_covariance(self) -> Floats:
        return self.covariance.matrix if self.covariance else self.dispersion * np.eye(self.rank)

    @final
    @property
    def denominator_df(self) -> float:
        """The df of an F test's denominator."""
        return self.covariance.df if self.covariance else self.df_residual

    @final
    @property
    def test_df(self) -> float:
        """The df of the coefficients' t statistics; infinite where they are z."""
        uses_t = {
            "z": False,
            "t": True,
            "t unless robust": not self.covariance,
            "z unless clustered": bool(self.covariance and self.covariance.clusters),
        }
        return self.denominator_df if uses_t[self.conventions.statistic] or self.sums_periods else np.inf

    @final
    @property
    def sums_periods(self) -> bool:
        """Whether the covariance is Driscoll and Kraay's, which rests on one sum for each period.

        Its tests are t and F for every model. With few periods, z would reject far too often.
        """
        return bool(self.covariance and self.covariance.groups and not self.covariance.clusters)

    @final
    @property
    def tests_as_lm(self) -> bool:
        """Whether R's general functions give F and t. They give chi-squared and z for all but lm.

        Here least squares keeps them under a covariance with its own df, and any model under Driscoll-Kraay.
        """
        conventions = self.conventions
        has_own_df = self.denominator_df != self.df_residual
        return self.sums_periods or (
            conventions.joint_test == "F" and (conventions.known_to_lmtest or has_own_df)
        )

    @final
    @property
    def has_too_few_periods(self) -> bool:
        """Whether the covariance is Driscoll and Kraay's, over too few periods for any test."""
        return self.sums_periods and self.denominator_df + 1 < LEAST_PERIODS

    @final
    def untestable(self, combinations: Floats) -> NDArray[np.bool_]:
        """For each row's whitened combination, whether it rests on too few clusters or periods to test."""
        if self.has_too_few_periods:
            return np.ones(len(combinations), bool)
        return few_inform(self, combinations)

    @final
    def df_of(self, combinations: Floats) -> float | Floats:
        """The df of t for each row's combination of the whitened coefficients. Under CR2 each has its own.

        It is NaN where too few clusters inform the combination, which then has no p-value or interval.
        """
        return self._df_of(combinations, self.untestable(combinations))

    @final
    @cached_property
    def withheld(self) -> NDArray[np.bool_]:
        """Which coefficients too few clusters inform for a test."""
        return self.untestable(self.bread_root) & ~self.undefined

    @final
    @cached_property
    def coefficient_df(self) -> float | Floats:
        return self._df_of(self.bread_root, self.withheld)

    @final
    def error_of(self, combinations: Floats) -> Floats:
        """The standard error of each row's combination of the whitened coefficients."""
        columns = combinations.T
        weighed = self.covariance.matrix @ columns if self.covariance else self.dispersion * columns
        with np.errstate(invalid="ignore"):
            return np.sqrt((weighed * columns).sum(axis=0))

    @final
    def covariance_of(self, combinations: Floats) -> Floats:
        """The covariance of the rows' combinations of the whitened coefficients."""
        weighed = combinations @ self.covariance.matrix if self.covariance else self.dispersion * combinations
        return weighed @ combinations.T

    @final
    @cached_property
    def standard_errors(self) -> Floats:
        # Scaled, so that a column in tiny units does not overflow when squared.
        unit = np.abs(self.bread_root).max(axis=1, initial=np.finfo(float).tiny)
        return np.where(self.undefined, np.nan, unit * self.error_of(self.bread_root / unit[:, None]))

    @final
    def wald(self, combinations: Floats, values: Floats) -> float:
        """The F statistic for whitened combinations being zero; NaN if their covariance is singular."""
        # With orthonormal combinations, the covariance's rank does not depend on the columns' units.
        q, r = np.linalg.qr(combinations.T)
        values = np.linalg.solve(r.T, values)
        covariance = self.covariance_of(q.T)
        if not np.isfinite(covariance).all():
            return np.nan
        if np.linalg.matrix_rank(covariance, 1e-12 * np.linalg.norm(covariance, 2)) < len(values):
            return np.nan
        with np.errstate(over="ignore"):
            return float(values @ np.linalg.solve(covariance, values) / len(values))

    def _df_of(self, combinations: Floats, withheld: NDArray[np.bool_]) -> float | Floats:
        own = self.covariance.df_of if self.covariance else self.plain_df
        df = own(combinations) if own else self.test_df
        return np.where(withheld, np.nan, df) if withheld.any() else df

    def _derivatives(self, function: "Callable[[Parametric], Floats]") -> list[Floats]:
        """A function's derivative by each whitened coefficient, from central differences."""
        # A thousandth of a standard error, within which any mean is as good as linear.
        size = 1e-3 * np.sqrt(self.dispersion)

        def at(step: Floats) -> Floats:
            return function(self.with_estimates(self.estimates + size * step))

        return [(at(step) - at(-step)) / (2 * size) for step in self.bread_root.T]
