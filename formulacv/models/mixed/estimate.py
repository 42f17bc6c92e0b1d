"""What a mixed model learned."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy import sparse

from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import cluster_ids
from formulacv.errors import ArgumentError, DataError
from formulacv.formula.design.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column
from formulacv.models.mixed.groups import Group
from formulacv.models.regression.linear import Linear
from formulacv.sample.copies import is_within
from formulacv.sample.sample import Sample, chunks
from formulacv.solvers.mixed.likelihoods import LinearMixed
from formulacv.solvers.mixed.structure import Structure

NEW_GROUP = "Test rows in a group that their training rows lack get a random effect of 0"
SINGULAR = "Training fits in which a variance is 0, or a correlation is 1 or -1"
# As in lme4, a fit is singular if some direction's effects vary less than this, relative to the errors.
_SINGULAR_BELOW = 1e-4


@dataclass(frozen=True, eq=False, repr=False)
class MixedEstimate(Parametric):
    """Its coefficients are the fixed effects. Its predictions add the random effects' conditional modes."""

    linear: Linear
    groups: tuple[Group, ...]
    variance_parameters: Floats
    # The coefficients of the solver's fixed columns, and what takes those to the basis's.
    solved: Floats
    to_basis: Floats
    # The standardised effects.
    modes: Floats
    # Whether `predict` leaves out the random effects, and whether it takes a new level's to be 0.
    is_of_population: bool = field(default=False, kw_only=True)
    allows_new_levels: bool = field(default=False, kw_only=True)

    @property
    @abstractmethod
    def linearised(self) -> LinearMixed:
        """The linear mixed model that the fit solves, which for `glmer` is that of its last step."""

    @property
    @abstractmethod
    def solved_root(self) -> Floats:
        """A root of the bread of the `solved` coefficients."""

    # The random effects.

    @cached_property
    def roots(self) -> list[Floats]:
        """For each group, a root of the covariance of its scaled columns' effects, at a dispersion of 1."""
        return self.linearised.shape.roots(self.variance_parameters)

    @cached_property
    def scaled_effects(self) -> list[Floats]:
        """For each group, the effects of its scaled columns, by column and level."""
        sizes = [grouping.size for grouping in self.linearised.structure.groupings]
        parts = np.split(self.modes, np.cumsum(sizes)[:-1])
        return [root @ part.reshape(len(root), -1) for root, part in zip(self.roots, parts)]

    @property
    def covariances(self) -> list[Floats]:
        """For each group, the covariance of its effects."""
        written = (group.scaling @ root for group, root in zip(self.groups, self.roots))
        return [self.dispersion * root @ root.T for root in written]

    @property
    def is_singular(self) -> bool:
        return any(np.linalg.svd(root, compute_uv=False)[-1] < _SINGULAR_BELOW for root in self.roots)

    # Predictions.

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        eta = self.linear.predictor_of(self.to_basis @ self.solved, frame, rows)
        if self.is_of_population:
            return eta
        own = self.linearised.structure.groupings
        sample = self.sample
        is_own = sample.has_rows and frame is sample.frame and rows is sample.rows and len(eta) == self.nobs
        groupings = own if is_own else [group.at(frame, rows) for group in self.groups]
        for (codes, _, columns), effects in zip(groupings, self.scaled_effects):
            eta += (columns * effects[:, codes]).sum(axis=0) * (codes >= 0)
        return eta

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.inverse_link(self.predictor(frame, rows))

    def predicted(self, type: str, frame: Frame, rows: Rows) -> Floats:
        is_strict = frame is not self.sample.frame and not (self.allows_new_levels or self.is_of_population)
        for group in self.groups if is_strict else ():
            if (group.levels.codes(frame, rows) < 0).any():
                raise DataError(
                    f"the new data has a level of {group.name} that the fit never saw. To give it an effect "
                    "of 0, pass allow_new_levels=True."
                )
        return self.means(frame, rows) if type == "response" else self.predictor(frame, rows)

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        """These allow for the uncertainty of both kinds of effect, but take the variances as known."""
        whitener = self.to_basis @ self.solved_root
        if self.is_of_population:
            return self.linear.by_row(lambda z: self.error_of(z @ whitener), frame, rows)
        mixed = self.linearised
        factorised = mixed.factorised(self.roots)
        # How the standardised effects give way as each whitened coefficient grows.
        shifts = mixed.effects(self.variance_parameters, self.solved)[1] @ self.solved_root
        fixed = np.vstack(self.linear.over_rows(lambda z, _: z @ whitener, frame, rows) or [whitener[:0]])
        groupings = [group.at(frame, rows) for group in self.groups]
        pairs = zip(groupings, self.roots)
        random = Structure([own._replace(columns=root.T @ own.columns) for own, root in pairs]).matrix
        variances = self.error_of(fixed - random @ shifts) ** 2
        for at in chunks(len(fixed), factorised.root.shape[0]):
            variances[at] += self.dispersion * factorised.quadratic_forms(sparse.csr_array(random[at].T))
        return np.sqrt(variances)

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        codes = [group.levels.codes(sample.frame, sample.rows_at(positions)) for group in self.groups]
        return super().row_caveats(sample, positions) | {NEW_GROUP: int((np.min(codes, axis=0) < 0).sum())}

    @property
    def caveats(self) -> list[str]:
        return [SINGULAR] if self.is_singular else []

    @property
    def designs(self) -> list[Design]:
        if self.is_of_population:
            return [replace(self.design, terms=replace(self.terms, claimed=()))]
        return [self.design, *(design for group in self.groups for design in group.designs)]

    @property
    def grouping_variables(self) -> frozenset[str]:
        nodes = (node for group in self.groups for node in group.levels.variables)
        return frozenset() if self.is_of_population else frozenset().union(*(node.names() for node in nodes))

    # The fixed effects.

    @cached_property
    def estimates(self) -> Floats:
        return self.linear.as_written(self.to_basis @ self.solved)

    @cached_property
    def bread_root(self) -> Floats:
        return self.linear.as_written(self.to_basis @ self.solved_root)

    @property
    def coefficient_terms(self) -> list[str]:
        return list(self.design.column_terms)

    def with_estimates(self, estimates: Floats) -> Self:
        known = ~self.undefined
        change = np.linalg.solve(self.bread_root[known], (estimates - self.estimates)[known])
        return replace(self, solved=self.solved + self.solved_root @ change)

    def scores(self) -> Floats:
        """Only their sums over whole groups are independent of each other."""
        mixed = self.linearised
        random = mixed.structure.matrix @ mixed.structure.times(self.roots, self.modes)
        residuals = mixed.y - mixed.fixed @ self.solved - random
        scores = np.zeros((len(self.sample), self.rank))
        scores[self.weighted_rows] = (mixed.fixed * (mixed.weights * residuals)[:, None]) @ self.solved_root
        return scores

    def clusters_for(self, type: str | None, cluster: Column | None) -> Column | None:
        """Without clusters of the user's, they are the outermost groups."""
        return self.independent_units if cluster is None else cluster

    @cached_property
    def independent_units(self) -> pd.Series:
        groupings = self.linearised.structure.groupings
        outermost = min(range(len(groupings)), key=lambda at: groupings[at].levels)
        if not all(is_within(grouping.codes, groupings[outermost].codes) for grouping in groupings):
            raise ArgumentError(
                "the fit's groupings are crossed, so it has no independent groups to cluster by or to "
                "resample. Use its own standard errors."
            )
        group = self.groups[outermost]
        codes = np.full(len(self.sample), -1)
        codes[self.weighted_rows] = groupings[outermost].codes
        return pd.Series(codes, self.sample.index, name=group.name)

    def check_clusters(self, groupings: Sequence[object]) -> None:
        for way in groupings:
            ids = cluster_ids(self, way)
            for group, grouping in zip(self.groups, self.linearised.structure.groupings):
                if not is_within(grouping.codes, ids):
                    raise ArgumentError(
                        f"each level of {group.name} must lie within one cluster, and does not."
                    )

    @property
    def weighted_rows(self) -> Rows:
        weights = self.response_on(self.sample).weights
        return slice(None) if weights.all() else np.flatnonzero(weights)

    @property
    def nobs(self) -> int:
        return len(self.linearised.y)

    @cached_property
    def df(self) -> float:
        """The effective df, which lie between those of pooling and those of fixed effects."""
        return self.linearised.effective_df(self.variance_parameters)

    @property
    def parameters(self) -> float:
        return self.rank + len(self.variance_parameters) + self.family.scale_parameters

    @property
    def df_residual(self) -> float:
        return self.nobs - self.parameters
