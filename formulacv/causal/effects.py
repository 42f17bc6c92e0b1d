"""Estimated effects with their influence functions, from which every standard error follows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, NoReturn, Self

import numpy as np
import pandas as pd

from formulacv.causal.absorbing import FixedEffects, cluster_ids
from formulacv.contract.conventions import Conventions
from formulacv.contract.covariance import Covariance
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import clustered
from formulacv.covariance.sandwich import sandwich
from formulacv.errors import ArgumentError, check_flag, check_fraction
from formulacv.formula.values import Floats
from formulacv.inputs import Column
from formulacv.models.transformed.levels import Levels
from formulacv.report.summary import coefficient_lines, dropped_lines
from formulacv.report.tables import Printout
from formulacv.solvers.least_squares.lstsq import lengths
from formulacv.verbs.coefficients import covariance_notes
from formulacv.verbs.parametric_fit import ParametricFit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Enough to give a joint critical value to two decimals.
_DRAWS = 200_000
_DRAWS_AT_ONCE = 5000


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
    predicts = False

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of the fixed effects among the controls."""
        return self.fixed_effects.names

    @property
    def effect_levels(self) -> Levels | None:
        return self.fixed_effects.levels

    def measures(self) -> dict[str, float]:
        return {"nobs": self.nobs}

    @property
    def conventions(self) -> Conventions:
        return Conventions("z unless clustered")

    def with_errors(self, cluster: Column | None) -> Self:
        """With the default covariance."""
        if cluster is None:
            return self.with_covariance(sandwich)
        return self.with_covariance(
            partial(clustered, cluster=cluster, type="HC0", cadjust=self.adjusts_clusters)
        )

    def with_covariance(self, covariance_of: Callable[[Parametric], Covariance]) -> Self:
        """The median, over the repeats, of the variance plus the squared distance from the estimate."""
        found: list[Covariance] = []
        matrices = []
        for at, estimates in enumerate(self.repeats):
            alone = replace(self, repeats=self.repeats[at, None], influence=self.influence[at, None])
            found.append(covariance_of(alone))
            units = np.diag(alone.bread_root) / np.diag(self.bread_root)
            gap = (estimates - self.estimates) / np.diag(self.bread_root)
            matrices.append(self._inflated(found[-1]) * np.outer(units, units) + np.outer(gap, gap))
        # Medians of single entries need not make a covariance matrix, so the correlations are the mean's.
        mean = np.mean(matrices, axis=0)
        medians = np.diag(np.median(matrices, axis=0))
        means = np.diag(mean)
        units = np.sqrt(np.divide(medians, means, out=np.ones(len(mean)), where=medians * means > 0))
        return replace(
            self, covariance=replace(found[0], matrix=mean * np.outer(units, units), of=covariance_of)
        )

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
    def coefficient_terms(self) -> list[str]:
        return self.design.column_terms[1:]

    @cached_property
    def bread_root(self) -> Floats:
        # Influence functions need no bread. This only frees the estimates of their units.
        return np.diag(lengths(self.influence[0]) + np.finfo(float).tiny)

    def row_influence(self, combinations: Floats) -> Floats:
        # The first repeat's influence shows well enough which rows matter.
        return (self.influence[0] / np.diag(self.bread_root))[self.weighted_rows] @ combinations.T

    def scores(self) -> Floats:
        if len(self.repeats) > 1:
            raise ArgumentError("each repeat has its own scores; use the fit's robust(), which pools them.")
        return self.influence[0] / np.diag(self.bread_root)

    def means(self, *_: object) -> NoReturn:
        raise ArgumentError(
            f"{self.model.label} estimates effects, and cannot predict. For that, use rlasso or lasso."
        )

    # Nor can it stand in a comparison.
    candidate = means


@dataclass(frozen=True, eq=False, repr=False)
class EffectsFit(ParametricFit):
    """A fit from `dml` or `rlasso_effects`. It has no predictions, and its `robust` has no leverages."""

    _estimate: Effects

    @property
    def absorbed(self) -> tuple[str, ...]:
        """The names of the fixed effects among the controls."""
        return self._estimate.absorbed

    def confint(self, *, level: float = 0.95, method: str | None = None, joint: bool = False) -> pd.DataFrame:
        """Confidence intervals. With `joint`, they cover all the effects at once with probability `level`.

        R: ``confint(fit, joint = TRUE)``

        >>> from formulacv import load_data, rlasso_effects
        >>> fit = rlasso_effects("logwage ~ jobclass + health", load_data("wage"), controls="age + education")
        >>> fit.confint(joint=True).round(3)
                                conf_low  conf_high
        jobclass2. Information     0.009      0.061
        health2. >=Very Good       0.056      0.112
        """
        apart = super().confint(level=level, method=method)
        if not check_flag("joint", joint) or self.rank == 1:
            return apart
        critical = _joint_critical(
            self._estimate.whitened_covariance, self._estimate.test_df, check_fraction("level", level)
        )
        reach = np.where(self._estimate.withheld, np.nan, critical)
        return pd.DataFrame({"conf_low": -reach * self.se(), "conf_high": reach * self.se()}).add(
            self._estimate.estimates, axis=0
        )

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Each effect with its 95% interval; returns the axes. R: ``plot(fit)``."""
        from formulacv.report.plots.estimates import dots_and_bars

        measure = f"Effect on {self._estimate.terms.left}, with 95% interval"
        return dots_and_bars(self.tidy(conf_int=True), measure, ax)

    def summary(self) -> Printout:
        """A printout of the effects, and of how the controls were allowed for."""
        heading, notes = self._described()
        table = coefficient_lines(self.tidy(), "z" if self._estimate.test_df == np.inf else "t")[1:]
        absorbed = [f"Fixed effects: {', '.join(self._estimate.absorbed)}"] if self._estimate.absorbed else []
        lines = [heading, *absorbed, *dropped_lines(self._estimate.sample.dropped), ""]
        lines += [*table, *covariance_notes(self._estimate), "", *notes]
        return Printout("\n".join(lines))

    def _described(self) -> tuple[str, Sequence[str]]:
        """What goes above the table of effects, and below it."""
        raise NotImplementedError


def _joint_critical(covariance: Floats, df: float, level: float) -> float:
    """The quantile of the largest of correlated t statistics, by a simulation that is the same every time."""
    errors = np.sqrt(np.diag(covariance))
    stream = np.random.default_rng(1)
    sizes, axes = np.linalg.eigh(covariance / np.outer(errors, errors))
    root = (axes * np.sqrt(sizes.clip(0))) @ axes.T
    draws = (stream.standard_normal((_DRAWS_AT_ONCE, len(root))) for _ in range(_DRAWS // _DRAWS_AT_ONCE))
    largest = np.concatenate([np.abs(some @ root).max(axis=1) for some in draws])
    if df < np.inf:
        largest /= np.sqrt(stream.chisquare(df, _DRAWS) / df)
    return float(np.quantile(largest, level))
