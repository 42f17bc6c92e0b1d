"""Fixed effects among the controls, which are swept out of every variable and never selected or learned.

A factor is *nested* in the clusters if each of its levels lies within one cluster. Its dummies control for
nothing: a lasso with a clustered penalty never selects one, and a learner never sees a test row's level.
So a nested factor is absorbed, as if it had been written after the bar.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from formulacv.causal.roles import columns_of
from formulacv.covariance.clusters import count_of
from formulacv.errors import ArgumentError, FitError, listed
from formulacv.formula.functions.indicators import Selection
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Factor, Floats, Logical
from formulacv.inference.margins.derivatives import coding_of
from formulacv.inputs import Column
from formulacv.resampling.ids import codes
from formulacv.sample.copies import told_apart
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.least_squares.lstsq import LM_TOLERANCE

if TYPE_CHECKING:
    from formulacv.models.transformed.levels import Levels

Ids = NDArray[np.intp]
Term = tuple[Node, ...]

# A factor counts as nested if this share of the rows have a level that lies within one cluster.
NESTED_SHARE = 0.25


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """The effects to absorb, of which there may be none."""

    sample: Sample
    levels: "Levels | None"
    # The terms of the controls that are absorbed because they are nested in the clusters.
    nested: tuple[Term, ...]

    @classmethod
    def of(
        cls, problem: Problem, controls: Terms, written: Sequence[Terms], clusters: Ids | None
    ) -> "FixedEffects":
        """`written` has a formula for each effect after the bar. `clusters` numbers every row's cluster."""
        sample = problem.sample
        if clusters is not None:
            count_of(clusters[problem.weights > 0])
        nested = [] if clusters is None else _nested_terms(controls, sample, clusters)
        variables = [*(terms.terms[0] for terms in written), *nested]
        effects = cls(sample, _levels(variables, sample) if variables else None, tuple(nested))
        if clusters is not None:
            effects._check_dummies(*columns_of(problem, effects.taken_out(controls), "control"), clusters)
        return effects

    def __bool__(self) -> bool:
        return self.levels is not None

    @property
    def names(self) -> tuple[str, ...]:
        if self.levels is None:
            return ()
        written = self.levels.names[: len(self.levels.names) - len(self.nested)]
        return *written, *("^".join(node.text for node in term) for term in self.nested)

    def taken_out(self, terms: Terms) -> Terms:
        """`terms` without the nested factors."""
        nested = [{node.key for node in term} for term in self.nested]
        kept = tuple(term for term in terms.terms if {node.key for node in term} not in nested)
        return replace(terms, terms=kept) if nested else terms

    def swept(self, values: Floats) -> Floats:
        """A vector or columns less their fit on the effects. A column that those explain is exactly 0."""
        if self.levels is None or not values.size:
            return values
        from formulacv.solvers.absorb.equations import Equations

        equations = Equations(self.levels.effects, self.sample.weights)
        columns = np.array(values.reshape(len(values), -1), float, order="F")
        # Without its mean, a column far from zero is judged by its spread.
        columns -= np.average(columns, axis=0, weights=self.sample.weights)
        lengths_before = equations.sweep(columns)[1]
        columns[:, np.sqrt(equations.weights @ columns**2) < LM_TOLERANCE * lengths_before] = 0
        return columns.reshape(values.shape)

    def within(self, what: str, values: Floats) -> Floats:
        """As `swept`, for a variable that must keep some variation of its own."""
        left = self.swept(values)
        if self and not left.any():
            raise FitError(
                f"the fixed effects of {listed(self.names)} predict {what} perfectly, so there is no "
                "effect to estimate. Leave them out of the controls."
            )
        return left

    def cost(self, clusters: Sequence[Ids] = ()) -> int:
        """The df that the effects use up, besides the intercept's. Those within `clusters` are free."""
        if self.levels is None:
            return 0
        from formulacv.solvers.absorb.equations import Equations
        from formulacv.solvers.absorb.rank import Freedom

        effects = self.levels.effects
        weights = self.sample.weights
        free = [
            at
            for at, levels in enumerate(effects.codes)
            if any(_in_one_cluster(levels, ids).all() for ids in clusters)
        ]
        free_rank = Freedom(Equations(effects.only(free), weights)).rank if free else 1
        return Freedom(Equations(effects, weights)).rank - free_rank

    def _check_dummies(self, controls: Floats, names: Sequence[str], clusters: Ids) -> None:
        """Refuse a nested factor that comes as columns of numbers, which cannot be told to be one factor."""
        covered = np.zeros(len(clusters), bool)
        confined = []
        for name, column in zip(names, controls.T):
            rows = np.flatnonzero(column)
            if len(rows) > 1 and not np.ptp(clusters[rows]) and self.swept(column).any():
                covered[rows] = True
                confined.append(name)
        if len(confined) > 1 and covered.mean() > NESTED_SHARE:
            raise ArgumentError(
                f"the controls {listed(confined, 3)} are each 0 outside one cluster, so the other clusters "
                "say nothing of them. In place of such dummies, absorb their factor after a bar, as in "
                "controls='x + z | firm'."
            )


def _levels(terms: Sequence[Term], sample: Sample) -> "Levels":
    # This imports Numba, which takes a while.
    from formulacv.models.transformed.levels import Levels

    return Levels.of(terms, sample)


def _nested_terms(controls: Terms, sample: Sample, clusters: Ids) -> list[Term]:
    """The terms that are nested factors, or nested crossings of factors."""
    found = []
    for term, label in zip(controls.terms, controls.labels):
        factors = tuple(node for node in term if isinstance(sample.frame[node], Factor | Logical))
        if not factors:
            continue
        levels = _levels([factors], sample).effects.codes[0]
        # A level of one row is no more use without clusters than with them.
        nested = _in_one_cluster(levels, clusters) & (np.bincount(levels)[levels] > 1)
        if nested.mean() <= NESTED_SHARE:
            continue
        # In i(firm, x), the factor itself carries the slopes.
        codings = [coding_of(sample.frame[node]) for node in factors]
        has_slopes = any(isinstance(coding, Selection) and coding.multiplied for coding in codings)
        if len(factors) < len(term) or has_slopes:
            raise factors[0].error(
                f"the slopes of {label} each belong to one cluster, so the other clusters say nothing of "
                "them. Leave that term out, and absorb the factor after a bar, as in "
                "controls='x + z | firm'.",
                ArgumentError,
            )
        found.append(term)
    return found


def _in_one_cluster(levels: NDArray[np.integer], clusters: Ids) -> NDArray[np.bool_]:
    """For each row, whether all the rows of its level are in its cluster."""
    some_cluster = np.zeros(levels.max() + 1, np.intp)
    some_cluster[levels] = clusters
    strays = np.bincount(levels, clusters != some_cluster[levels])
    return strays[levels] == 0


def on_captured_clusters(problem: Problem, cluster: Column | None) -> Problem:
    """The problem, on a sample that can read `cluster` and any fold ids for its own rows."""
    sample = problem.sample.capturing("cluster", cluster)
    if sample.coded_on is not None:
        # A vector with a value for each row that was fitted must follow those rows into a resample.
        sample = replace(sample, origin=sample.coded_on)
    return replace(problem, sample=sample)


def cluster_ids(sample: Sample, cluster: Column | None) -> Ids:
    """A number for each row's cluster."""
    column = sample.capturing("cluster", cluster).vector("cluster", cluster, ids=True)
    # A row of no weight needs no cluster.
    used = slice(None) if sample.weights is None else sample.weights > 0
    ids = np.full(len(sample), -1, np.intp)
    ids[used] = told_apart(codes("cluster", column[used]), sample, used)
    return ids
