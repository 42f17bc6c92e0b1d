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

from formulacv.covariance.sandwich import Covariance, sandwich
from formulacv.errors import ArgumentError, FormulaCVError, check_fraction
from formulacv.formula.language.bars import split_formula
from formulacv.formula.language.parser import Formula, parse_expression
from formulacv.formula.language.terms import Terms, updated
from formulacv.formula.values import Floats
from formulacv.models.core.fit import Fit
from formulacv.sample.gather import gather
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value, two_sided_p

Result = TypeVar("Result")

_UNCHANGED: Any = object()
_TIDY = pd.Index(["estimate", "std_error", "statistic", "p_value"])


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
        return self.design.names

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
        reach = critical_value(check_fraction("level", level), self.test_df) * self.se()
        return pd.DataFrame({"conf_low": self.coef() - reach, "conf_high": self.coef() + reach})

    def tidy(self, *, conf_int: bool = False, level: float = 0.95) -> pd.DataFrame:
        """A row a coefficient: `estimate std_error statistic p_value`. R: ``broom::tidy(fit)``."""
        estimates = self.estimates
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = estimates / self._errors
        values = np.array([estimates, self._errors, statistics, two_sided_p(statistics, self.test_df)]).T
        table = pd.DataFrame(values, self._labels.view(), _TIDY.view(), copy=False)
        return pd.concat([table, self.confint(level=level)], axis=1) if conf_int else table

    def robust(
        self, type: str | None = None, *, cluster: Any = None, lag: int | None = None, adjust: bool = False
    ) -> Self:
        """The same fit with a sandwich covariance, which its tests and intervals then use.

        `type` is "HC0" to "HC3" (the default for `lm` and `glm`), or "HAC" with `lag`, for rows in time
        order. `cluster` is a column, a crossing such as ``"region^year"``, a vector, or for multi-way
        clustering a list of them or ``"firm + year"``. With G clusters, t and F tests have G - 1 df.

        R: ``vcovHC(fit, type)``, ``vcovCL(fit, ~ firm + year)``, ``NeweyWest(fit, lag, prewhite = FALSE)``

        >>> from formulacv import lm, load_data
        >>> fit = lm("invest ~ value", load_data("grunfeld"))
        >>> fit.robust(cluster="firm").se().round(4).tolist()
        [12.2662, 0.014]
        """
        of = partial(sandwich, type=type, cluster=cluster, lag=lag, adjust=adjust)
        return replace(self, covariance=replace(of(self), of=of))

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
        parts, sample = gather(
            model.formulas,
            old.table.renewed(data, stale),
            weights=weights,
            subset=subset,
            within=old if old.pinned and data is None else None,
        )
        return replace(self, model=model, problem=Problem(sample, tuple(parts))).refit(parts[0], sample)

    # What follows is for the package's own use.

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

    @cached_property
    def root(self) -> Floats:
        """Takes the effects to the coefficients. Times its own transpose, it is the bread."""
        return np.linalg.cholesky(self.bread()).astype(float)

    @property
    def undefined(self) -> NDArray[np.bool_]:
        """Which coefficients have no estimate."""
        return ~np.isfinite(self.estimates)

    @property
    def leverage(self) -> Floats:
        raise ArgumentError(f"{self.model.label} has no leverages, which HC2 and HC3 need; use HC0 or HC1.")

    @property
    def counted(self) -> Any:
        """The positions of the rows that have weight."""
        return slice(None) if self.sample.weights is None else np.flatnonzero(self.sample.weights)

    def effect_scores(self) -> Floats:
        """The scores of the effects."""
        return self.scores() @ self.root

    def over_scores(self, function: Callable[[Floats, slice], Result]) -> list[Result]:
        """`function` of chunks of the effects' scores, and of their positions."""
        return [function(self.effect_scores(), slice(None))]

    @property
    def test_df(self) -> float:
        """The df of the coefficients' t statistics; infinite where they are z."""
        return np.inf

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
        # With orthonormal combinations, the covariance's rank does not depend on the columns' units.
        q, r = np.linalg.qr(combinations.T)
        values, covariance = np.linalg.solve(r.T, values), q.T @ self.effect_covariance @ q
        if not np.isfinite(covariance).all() or np.linalg.matrix_rank(covariance, rtol=1e-12) < len(values):
            return np.nan
        with np.errstate(over="ignore"):
            return float(values @ np.linalg.solve(covariance, values) / len(values))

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

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self.names)

    def _notes(self) -> list[str]:
        return [f"Standard errors: {self.covariance.label}"] if self.covariance else []

    def _by_column(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values, index=self._labels.view(), name=name, copy=True)
