"""Estimated effects with their influence functions, from which every standard error follows."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
import pandas as pd

from formulacv.causal.absorbing import FixedEffects, cluster_ids
from formulacv.covariance.clusters import clustered
from formulacv.covariance.sandwich import sandwich
from formulacv.covariance.scored import Covariance
from formulacv.errors import ArgumentError, check_flag, check_fraction
from formulacv.formula.values import Floats
from formulacv.models.core.parametric import Parametric
from formulacv.report.summary import coefficient_lines, dropped_lines
from formulacv.report.tables import Printout
from formulacv.solvers.least_squares.lstsq import lengths

# Enough to give a joint critical value to two decimals.
_DRAWS, _DRAWS_AT_ONCE = 200_000, 5000


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Parametric):
    """The treatments' effects. The controls' coefficients are not estimated, so it cannot predict."""

    # By repeat and treatment.
    repeats: Floats
    # By repeat, row and treatment: each row's part in the estimate's error.
    influence: Floats
    fixed_effects: FixedEffects = field(kw_only=True)

    # Whether the default clustered covariance has the factor G / (G - 1).
    adjusts_clusters: ClassVar[bool] = True
    has_bread = False

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of the fixed effects among the controls."""
        return self.fixed_effects.names

    def confint(self, *, level: float = 0.95, joint: bool = False) -> pd.DataFrame:
        """Confidence intervals. With `joint`, they cover all the effects at once with probability `level`.

        R: ``confint(fit, joint = TRUE)``

        >>> from formulacv import load_data, rlasso_effects
        >>> fit = rlasso_effects("logwage ~ jobclass + health", load_data("wage"), controls="age + education")
        >>> fit.confint(joint=True).round(3)
                                conf_low  conf_high
        jobclass2. Information     0.009      0.061
        health2. >=Very Good       0.056      0.112
        """
        if not check_flag("joint", joint) or self.rank == 1:
            return super().confint(level=level)
        reach = _joint_critical(self.effect_covariance, self.test_df, check_fraction("level", level))
        return pd.DataFrame({"conf_low": -reach * self.se(), "conf_high": reach * self.se()}).add(
            self.estimates, axis=0
        )

    def robust(self, type: str | None = None, **options: Any) -> Self:
        """The same estimates with another covariance, such as one clustered in two ways.

        The options are those of `lm`'s `robust`, less the types that need leverages.
        """
        return self._pooled(lambda one: Parametric.robust(one, type, **options).covariance)

    def glance(self) -> pd.Series:
        """The number of rows, and what else describes the fit as a whole."""
        return pd.Series({"nobs": self.nobs}, dtype=float)

    def summary(self) -> Printout:
        """A printout of the effects, and of how the controls were allowed for."""
        heading, notes = self._described()
        table = coefficient_lines(self.tidy(), "z" if self.test_df == np.inf else "t")[1:]
        absorbed = [f"Fixed effects: {', '.join(self.absorbed)}"] if self.absorbed else []
        lines = [heading, *absorbed, *dropped_lines(self.sample.dropped), ""]
        lines += [*table, *self._notes(), "", *notes]
        return Printout("\n".join(lines))

    # What follows is for the package's own use.

    @abstractmethod
    def _described(self) -> tuple[str, Sequence[str]]:
        """What goes above the table of effects, and below it."""

    def with_errors(self, cluster: Any) -> Self:
        """With the default covariance."""
        if cluster is None:
            return self._pooled(sandwich)
        return self._pooled(partial(clustered, cluster=cluster, type="HC0", cadjust=self.adjusts_clusters))

    def _pooled(self, covariance_of: Callable[[Any], Any]) -> Self:
        """The median, over the repeats, of the variance plus the squared distance from the estimate."""
        found: list[Covariance] = []
        matrices = []
        for at, estimates in enumerate(self.repeats):
            one = replace(self, repeats=self.repeats[at, None], influence=self.influence[at, None])
            found.append(covariance_of(one))
            units = np.diag(one.root) / np.diag(self.root)
            gap = (estimates - self.estimates) / np.diag(self.root)
            matrices.append(self._inflated(found[-1]) * np.outer(units, units) + np.outer(gap, gap))
        # Medians of single entries need not make a covariance matrix, so the correlations are the mean's.
        mean = np.mean(matrices, axis=0)
        medians, means = np.diag(np.median(matrices, axis=0)), np.diag(mean)
        units = np.sqrt(np.divide(medians, means, out=np.ones(len(mean)), where=medians * means > 0))
        return replace(self, covariance=replace(found[0], matrix=mean * np.outer(units, units)))

    def _inflated(self, covariance: Covariance) -> Floats:
        """The matrix, corrected for the degrees of freedom that the fixed effects use up."""
        if not self.fixed_effects:
            return covariance.matrix
        clusters = [cluster_ids(self.sample, way) for way in covariance.clusters]
        return covariance.matrix * self.nobs / (self.nobs - self.fixed_effects.cost(clusters))

    @property
    def estimates(self) -> Floats:
        return np.median(self.repeats, axis=0)

    @property
    def names(self) -> list[str]:
        return self.design.names[1:]

    @property
    def owners(self) -> list[str]:
        return self.design.column_terms[1:]

    @cached_property
    def root(self) -> Floats:
        # Influence functions need no bread. This only frees the effects of their units.
        return np.diag(lengths(self.influence[0]) + np.finfo(float).tiny)

    def effect_scores(self) -> Floats:
        if len(self.repeats) > 1:
            raise ArgumentError("each repeat has its own scores; use the fit's robust(), which pools them.")
        return self.influence[0] / np.diag(self.root)

    @property
    def test_df(self) -> float:
        return self.covariance.df if self.covariance and self.covariance.clusters else np.inf

    def means(self, *_: Any) -> NoReturn:
        raise ArgumentError(
            f"{self.model.label} estimates effects, and cannot predict. For that, use rlasso or lasso."
        )

    # Nor can it stand in a comparison.
    candidate = means


def _joint_critical(covariance: Floats, df: float, level: float) -> float:
    """The quantile of the largest of correlated t statistics, by a simulation that is the same every time."""
    errors, stream = np.sqrt(np.diag(covariance)), np.random.default_rng(1)
    sizes, axes = np.linalg.eigh(covariance / np.outer(errors, errors))
    root = (axes * np.sqrt(sizes.clip(0))) @ axes.T
    draws = (stream.standard_normal((_DRAWS_AT_ONCE, len(root))) for _ in range(_DRAWS // _DRAWS_AT_ONCE))
    largest = np.concatenate([np.abs(some @ root).max(axis=1) for some in draws])
    if df < np.inf:
        largest /= np.sqrt(stream.chisquare(df, _DRAWS) / df)
    return float(np.quantile(largest, level))
