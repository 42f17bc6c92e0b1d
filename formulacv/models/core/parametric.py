"""A fit with coefficients and their covariance. Every SE, interval, test and sandwich follows from those."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.covariance.clusters import sums_by
from formulacv.covariance.informing import covariance_notes, few_inform, settled
from formulacv.covariance.sandwich import sandwich
from formulacv.covariance.scored import Covariance, wald_f
from formulacv.errors import ArgumentError, FormulaCVError, check_choice, check_fraction
from formulacv.formula.frame import Frame
from formulacv.formula.language.bars import split_formula
from formulacv.formula.language.parser import Formula, parse_expression
from formulacv.formula.language.terms import Terms, updated
from formulacv.formula.values import Floats, Rows
from formulacv.models.core.fit import Fit
from formulacv.report.labels import labels
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value, two_sided_p

Result = TypeVar("Result")

_UNCHANGED: Any = object()
_TIDY = ("estimate", "std_error", "statistic", "p_value")


@dataclass(frozen=True, eq=False, repr=False)
class Parametric(Fit):
    """A subclass gives its `estimates`, `bread` and `scores`.

    Covariances are worked out for the *effects*: the combinations of the coefficients whose bread is the
    identity. Nearly collinear columns, such as raw powers, then lose no digits.
    """

    covariance: Covariance | None = field(default=None, kw_only=True)

    # The defaults of `robust` without and with clusters, and of `linear_hypothesis`.
    robust_type: ClassVar[str] = "HC0"
    cluster_type: ClassVar[str] = "HC0"
    usual_test: ClassVar[str] = "Chisq"
    # Whether multi-way clustering takes the least G for every grouping, and is made positive semi-definite.
    clusters_as_fixest: ClassVar[bool] = False
    # Whether `root` comes from an information matrix, and so shows how collinear the columns are.
    has_bread: ClassVar[bool] = True

    @property
    @abstractmethod
    def estimates(self) -> Floats:
        """The coefficients, in the order of `names`."""

    def bread(self) -> Floats:
        """The inverse of the information matrix, at a dispersion of 1."""
        raise NotImplementedError

    def scores(self) -> Floats:
        """A row for each row of the sample: the gradient of its weighted log-likelihood."""
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        return list(self.design.names)

    @property
    def dispersion(self) -> float:
        return 1.0

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated."""
        return self.root.shape[1]

    @property
    def df(self) -> float:
        return self.rank

    @property
    def df_residual(self) -> int:
        return self.nobs - self.rank

    def df_within(self, clusters: Sequence[NDArray[np.intp]]) -> int:
        """The residual df for a covariance with these clusters, which may hold some of the parameters."""
        return self.df_residual

    def coef(self) -> pd.Series:
        """The coefficients; NaN for a column that is collinear with earlier ones. R: ``coef(fit)``."""
        return self._by_column(self.estimates, "estimate")

    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix. R: ``vcov(fit)``, or the sandwich of `robust`."""
        matrix = self.root @ self.effect_covariance @ self.root.T
        matrix[self.undefined] = np.nan
        return pd.DataFrame((matrix + matrix.T) / 2, index=self.names, columns=self.names)

    def se(self) -> pd.Series:
        """The standard errors. R: ``sqrt(diag(vcov(fit)))``."""
        return self._by_column(self._errors, "std_error")

    def confint(self, *, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals, as columns `conf_low` and `conf_high`. R: ``confint(fit)``."""
        return self.intervals(level, self.coefficient_df)

    def tidy(self, *, conf_int: bool = False, level: float = 0.95) -> pd.DataFrame:
        """A row a coefficient: `estimate std_error statistic p_value`. R: ``broom::tidy(fit)``."""
        estimates = self.estimates
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = estimates / self._errors
        p_values = two_sided_p(statistics, self.coefficient_df)
        values = np.array([estimates, self._errors, statistics, p_values]).T
        table = pd.DataFrame(values, labels(self.names), labels(_TIDY), copy=False)
        return pd.concat([table, self.confint(level=level)], axis=1) if conf_int else table

    def robust(
        self,
        type: str | None = None,
        *,
        cluster: Any = None,
        lag: int | None = None,
        prewhite: bool | int = False,
        kernel: str | None = None,
        bw: float | str | None = None,
        adjust: bool = False,
        order_by: Any = None,
    ) -> Self:
        """The same fit with a sandwich covariance, which its tests and intervals then use.

        `type` is "HC0" to "HC4"; the default for `lm` and `glm` is "HC3".

        `cluster` is a column, a crossing such as ``"region^year"``, a vector, or for multi-way clustering a
        list of them or ``"firm + year"``. With G clusters, t and F tests have G - 1 df. If G is small, use
        the type "CR2", which gives each coefficient Satterthwaite's df. A coefficient that only one or two
        clusters inform keeps its SE, but has no p-value or interval.

        "HAC" is Newey and West's, with their automatic lag unless you give `lag`. Name a `kernel` for
        Andrews' estimator, whose bandwidth `bw` is a number, "Andrews" or "NeweyWest". "DK" is Driscoll and
        Kraay's, for panels. `order_by` gives the rows' times, and `adjust` multiplies by n / (n - p).

        R: ``vcovHC``, ``vcovCL``, ``NeweyWest``, ``kernHAC``, ``plm::vcovSCC``, ``estimatr::lm_robust``

        >>> from formulacv import lm, load_data
        >>> fit = lm("invest ~ value", load_data("grunfeld"))
        >>> fit.robust(cluster="firm").se().round(4).tolist()
        [12.2662, 0.014]
        """
        serial: Any = {"lag": lag, "prewhite": prewhite, "kernel": kernel, "bw": bw, "adjust": adjust}
        of: Any = partial(sandwich, type=type, cluster=cluster, order_by=order_by, **serial)
        return settled(replace(self, covariance=replace(of(self), of=of)))

    def update(
        self, formula: str = ". ~ .", *, data: Any = None, weights: Any = _UNCHANGED, subset: Any = _UNCHANGED
    ) -> Self:
        """Refit with changes. A dot stands for that side of the old formula. The covariance is the plain one.

        A fit from a comparison, a validation or a resample keeps to its rows, unless you pass `data`.

        R: ``update(fit, . ~ . + x)``

        >>> from formulacv import lm, load_data
        >>> lm("mpg ~ weight * year", load_data("auto")).update("log(.) ~ . - weight:year").formula
        'log(mpg) ~ weight + year'
        """
        changes, old = split_formula(formula), self.sample
        # Whatever the changes name is read from the caller anew.
        written = [side for change in changes for side in change.sides]
        for text in (weights, subset):
            # A column's name need not be an expression, and any other fault is reported by the refit.
            with suppress(FormulaCVError):
                written += [parse_expression(text)] if isinstance(text, str) else []
        nodes = [node for outer in written for node in outer.walk()]
        stale = [*(node.key for node in nodes), *(node.value for node in nodes if node.function)]
        weights, subset = (
            kept if new is _UNCHANGED else new for kept, new in zip(old.given, [weights, subset])
        )
        model = self.changed(changes)
        problem = model.problem(
            old.table.renewed(data, stale),
            weights=weights,
            subset=subset,
            within=old if old.pinned and data is None else None,
        )
        return replace(self, model=model, problem=problem).refit(problem.terms, problem.sample)

    # What follows is for the package's own use.

    @property
    def usual_errors(self) -> str:
        """What a table calls the standard errors of a fit that has no `covariance` of its own."""
        return "IID"

    def check_clusters(self, ways: Any) -> None:
        """Refuse any of these groupings that the fit's rows cannot be clustered by."""

    def with_named(self, vcov: str, **options: Any) -> Self:
        """This fit with the covariance that R's `vcov` names: a type, or clusters as in "~ firm"."""
        if vcov.lstrip().startswith("~"):
            return self.robust(cluster=vcov, **options)
        return self.robust(vcov, **options)

    def changed(self, changes: Sequence[Formula]) -> Any:
        """The model that `update` refits, given its formula cut at the bars."""
        if len(changes) > 1:
            raise changes[1].right.error(
                f"{self.formula} has no part after a bar, so an update cannot have one."
            )
        return replace(self.model, formula=updated(self.terms, changes[0]).formula())

    def refit(self, terms: Terms, sample: Sample) -> Any:
        """The same kind of model, for other terms or rows."""
        return self.model.fit(Problem(sample, (terms, *self.problem.parts[1:])))

    @property
    def for_tests(self) -> Any:
        """The model in which terms are dropped, so that its deviances are on this fit's scale."""
        return self.model

    @cached_property
    def root(self) -> Floats:
        """Takes the effects to the coefficients. Times its own transpose, it is the bread."""
        return np.linalg.cholesky(self.bread()).astype(float)

    @property
    def undefined(self) -> NDArray[np.bool_]:
        """Which coefficients have no estimate."""
        return ~np.isfinite(self.estimates)

    @property
    def owners(self) -> list[str]:
        """The term that each coefficient belongs to, or "". Its name may have a prefix, such as a class's."""
        terms = {name: term for one in self.designs for name, term in zip(one.names, one.column_terms)}
        endings = (
            [name, *(name[at + 1 :] for at, char in enumerate(name) if char in ":_")] for name in self.names
        )
        return [next((terms[end] for end in ends if end in terms), "") for ends in endings]

    @property
    def is_least_squares(self) -> bool:
        """Whether the estimates minimise a sum of squares, as the classical tests of residuals assume."""
        return False

    @property
    def leverage(self) -> Floats:
        raise ArgumentError(f"{self.model.label} has no leverages, which HC2 to HC4 need; use HC0 or HC1.")

    @property
    def working(self) -> tuple[Floats | None, Floats]:
        """The weights and residuals of the least-squares problem that the fit solves, if it solves one."""
        raise ArgumentError(
            f"{self.model.label} has no hat matrix, which HC2, HC3 and CR2 need; use HC0 or HC1."
        )

    def working_columns(self, clusters: NDArray[np.intp] | None = None) -> Floats:
        """That problem's columns, orthonormal under its weights, starting with those of the effects.

        Absorbed columns follow. Those that each lie within one of the `clusters` may be left out.
        """
        raise NotImplementedError

    def working_rows(self, clusters: NDArray[np.intp] | None = None) -> tuple[Floats | None, Floats, Floats]:
        """`working` and `working_columns` together, for a fit that can get both in one pass."""
        return *self.working, self.working_columns(clusters)

    def score_sums(self, groups: NDArray[np.intp]) -> Floats:
        """The effects' scores, summed by group. `groups` is for the rows that have weight."""
        return sums_by(groups, self.effect_scores()[self.counted])

    def working_sums(self, groups: NDArray[np.intp], direction: Floats) -> list[Floats]:
        """By group, the working columns' inner products with the residuals, and with one combination."""
        (weights, residuals, z), rows = self.working_rows(groups), self.counted
        z = z[rows]
        sides = residuals[rows], z[:, : len(direction)] @ direction
        return [sums_by(groups, z, one if weights is None else one * weights[rows]) for one in sides]

    def with_estimates(self, estimates: Floats) -> Self:
        """This fit at other estimates, for predicting only."""
        raise ArgumentError(f"{self.model.label} cannot give the standard errors of its predictions.")

    def averaging(self, type: str) -> Self:
        """This fit with margins that average another type of its predictions."""
        check_choice("type", type, ["response"])
        return self

    def total(self, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        """The weighted sum of some rows' means, and then its derivative by each effect."""

        def at(step: Floats) -> Floats:
            return weights @ self.with_estimates(self.estimates + step).means(frame, rows)

        # A thousandth of a standard error, within which any mean is as good as linear.
        size = 1e-3 * np.sqrt(self.dispersion)
        slopes = [(at(size * step) - at(-size * step)) / (2 * size) for step in self.root.T]
        return np.array([weights @ self.means(frame, rows), *slopes])

    @property
    def counted(self) -> Any:
        """The positions of the rows that have weight."""
        return slice(None) if self.sample.weights is None else np.flatnonzero(self.sample.weights)

    def effect_scores(self) -> Floats:
        """The scores of the effects."""
        return self.scores() @ self.root

    def row_pulls(self, combinations: Floats) -> Floats:
        """How far an error in each row that has weight moves each combination of the effects, in a column.

        In least squares it is the transpose of (X'WX)^-1 X'W; a glm's errors are in units of their
        standard deviation. By default all rows pull alike.
        """
        return np.ones((self.nobs, len(combinations)))

    def over_scores(self, function: Callable[[Floats, slice], Result]) -> list[Result]:
        """`function` of chunks of the effects' scores, and of their positions."""
        return [function(self.effect_scores(), slice(None))]

    @property
    def test_df(self) -> float:
        """The df of the coefficients' t statistics; infinite where they are z."""
        return np.inf

    def intervals(self, level: float, df: Any) -> pd.DataFrame:
        reach, estimates = critical_value(check_fraction("level", level), df) * self._errors, self.estimates
        reach[self.withheld] = np.nan
        return pd.DataFrame(
            {"conf_low": estimates - reach, "conf_high": estimates + reach}, labels(self.names)
        )

    @property
    def tests_as_lm(self) -> bool:
        """Whether R's general functions give F and t. They give chi-squared and z for all but lm.

        Here a covariance with its own df, such as a clustered one, keeps them.
        """
        return self.usual_test == "F"

    def df_of(self, combinations: Floats) -> Any:
        """The df of t for each row's combination of the effects. Under CR2, each has its own.

        It is NaN where too few clusters inform the combination, which then has no p-value or interval.
        """
        return self._df_of(combinations, few_inform(self, self.covariance, combinations))

    def _df_of(self, combinations: Floats, withheld: NDArray[np.bool_]) -> Any:
        own = self.covariance and self.covariance.df_of
        df = own(combinations) if own else self.test_df
        return np.where(withheld, np.nan, df) if withheld.any() else df

    @cached_property
    def withheld(self) -> NDArray[np.bool_]:
        """Which coefficients too few clusters inform for a test."""
        return few_inform(self, self.covariance, self.root) & ~self.undefined

    @cached_property
    def coefficient_df(self) -> Any:
        return self._df_of(self.root, self.withheld)

    @property
    def denominator_df(self) -> float:
        """The df of an F test's denominator."""
        return self.covariance.df if self.covariance else self.df_residual

    @property
    def effect_covariance(self) -> Floats:
        return self.covariance.matrix if self.covariance else self.dispersion * np.eye(self.rank)

    def restricted(self, weights: Floats, constants: Floats) -> tuple[Floats, Floats]:
        """`weights @ coefficients + constants`, as combinations of the effects and as values."""
        known = ~self.undefined
        return weights[:, known] @ self.root[known], weights[:, known] @ self.estimates[known] + constants

    def wald(self, combinations: Floats, values: Floats) -> float:
        """The F statistic for combinations of the effects being zero; NaN if their covariance is singular."""
        return wald_f(self.effect_covariance, combinations, values)

    def error_of(self, combinations: Floats) -> Floats:
        """The standard error of each row's combination of the effects."""
        weighed = (
            self.covariance.matrix @ combinations.T if self.covariance else self.dispersion * combinations.T
        )
        with np.errstate(invalid="ignore"):
            return np.sqrt((weighed * combinations.T).sum(axis=0))

    @cached_property
    def _errors(self) -> Floats:
        # Scaled, so that a column in tiny units does not overflow when squared.
        unit = np.abs(self.root).max(axis=1, initial=np.finfo(float).tiny)
        return np.where(self.undefined, np.nan, unit * self.error_of(self.root / unit[:, None]))

    def _notes(self) -> list[str]:
        return covariance_notes(self.covariance, self.names, self.withheld) if self.covariance else []

    def _by_column(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(np.array(values), index=labels(self.names), name=name, copy=False)
