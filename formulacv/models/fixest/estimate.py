"""What the estimates of `feols` and `feglm` share: the rows that they drop, and fixest's covariances."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.conventions import Conventions
from formulacv.contract.criteria import r_squared
from formulacv.errors import ArgumentError, DataError, check_choice
from formulacv.formula.values import Floats
from formulacv.inputs import Column, TimeIndex
from formulacv.models.fixest.averages import Averages, averages_of
from formulacv.models.fixest.covariances import Requested
from formulacv.models.fixest.formula import Absorbing
from formulacv.models.fixest.requests import WAYS, Request, is_fixests
from formulacv.models.fixest.small_sample import SmallSample
from formulacv.models.transformed.estimate import Transformed
from formulacv.sample.problem import Problem

if TYPE_CHECKING:
    from formulacv.models.transformed.levels import Levels

FIXEST = Conventions(
    "t",
    "F",
    sandwich="HC1",
    cluster_sandwich="HC1",
    clusters_as_fixest=True,
    vcov_cl_type="HC0",
    resamples_units=True,
)


def options_of(
    cluster: Column | None,
    vcov: str | None,
    fixef_rm: str,
    se: str | None = None,
    ssc: SmallSample | None = None,
) -> dict[str, Any]:
    """The model's fields for these arguments of the call."""
    dropping = check_choice("fixef_rm", fixef_rm, ["perfect_fit", "none"]) != "none"
    request = Request().changed(vcov, cluster, se, ssc)
    return {"dropping": dropping, "sandwich": None if request.is_plain else request}


def index_of(index: TimeIndex | None, panel_id: TimeIndex | None) -> TimeIndex | None:
    """The index, under either of its names."""
    if index is not None and panel_id is not None:
        raise ArgumentError("panel_id= is fixest's name of index=; give only one of them.")
    return panel_id if index is None else index


def rows_to_fit(
    model: Absorbing, problem: Problem, inside: Sequence[NDArray[np.bool_]] = ()
) -> tuple[Problem, "Levels | None", dict[str, int]]:
    """The problem less the rows that tell nothing of the slopes; its levels; and how many went, and why.

    `inside` has a mask for each bound of the response, of the rows that are not at it.
    """
    if not model.count:
        return problem, None, {}
    # These load Numba, which nothing else in a comparison of formulas needs.
    from formulacv.models.transformed.levels import Levels
    from formulacv.solvers.absorb.effects import informative

    levels = Levels.of(model.variables(problem), problem.sample)
    weights = problem.sample.weights
    if not model.dropping:
        return problem, levels, {}
    if weights is None or weights.all():
        marks = informative(levels.effects, inside)
    else:
        marks = np.full(len(weights), 3, np.int8)
        counted = weights > 0
        found = informative(levels.effects.at(counted), [mask[counted] for mask in inside])
        marks[counted] = 0 if found is None else found
    if marks is None:
        levels.check_slopes()
        return problem, levels, {}
    kept, *counts = np.bincount(marks, minlength=4).tolist()
    at_bound = "in a level whose outcome never varies" if len(inside) > 1 else "in a level with only zeros"
    reasons = ["alone in a level of an effect", at_bound, "of weight zero"]
    removed = {why: count for why, count in zip(reasons, counts) if count}
    if not kept:
        raise DataError(
            f"every row is {' or '.join(removed)}, so nothing is left after absorbing "
            f"{' + '.join(levels.names)}. Absorb fewer effects. If these are instruments, write "
            "y ~ w | x ~ z, or use ivreg."
        )
    levels = levels.at(np.flatnonzero(marks == 0))
    levels.check_slopes()
    return problem.on(levels.sample), levels, removed


@dataclass(frozen=True, eq=False, repr=False)
class FixestEstimate(Transformed):
    """The estimate of `feols`, and the last step of that of `feglm`."""

    model: Absorbing
    # How many rows were dropped for each reason, other than missing values.
    removed: dict[str, int] = field(default_factory=dict)

    @property
    def conventions(self) -> Conventions:
        return FIXEST

    @property
    def is_ordinary(self) -> bool:
        return not self.is_instrumented and self.family.is_linear

    def r2_measures(self) -> dict[str, float]:
        within = r_squared(self.deviance, self.columns.squares(self.columns.each[-1]))
        return super().r2_measures() | ({"within_r2": within} if self.effects else {})

    @property
    def names(self) -> list[str]:
        """An instrumented column is named `fit_x`, as in fixest."""
        names = self.design.names
        own = len(self.problem.parts[-2].terms) if self.model.instrumented else 0
        start = int(self.design.terms.intercept)
        stop = sum(self.design.layout.widths[: start + own])
        names = [*names[:start], *(f"fit_{name}" for name in names[start:stop]), *names[stop:]]
        return self.averages.among(names, self.averages.names) if self.averages else names

    @cached_property
    def averages(self) -> Averages | None:
        """What is reported in place of the coefficients of a `sunab()` term."""
        return averages_of(self, self.model.agg)

    def as_reported(self, values: Floats) -> Floats:
        """From an entry or a row for each of the design's columns, one for each of the `names`."""
        return self.averages.of(values) if self.averages else values

    @property
    def estimates(self) -> Floats:
        return self.as_reported(self.linear.coefficients)

    @cached_property
    def bread_root(self) -> Floats:
        return self.as_reported(self.linear.as_written(self.linear.whitener))

    @property
    def coefficient_terms(self) -> list[str]:
        if not self.averages:
            return super().coefficient_terms
        terms = list(self.design.column_terms)
        return self.averages.among(terms, [terms[self.averages.start]] * len(self.averages.names))

    @property
    def reference_levels(self) -> list[int]:
        assert self.effects
        effects = self.effects.levels.effects
        row = np.isfinite(effects.total(self.effects.values)).argmax()
        return [int(effects.codes[effect][row]) for effect in effects.intercepts[1:]]

    def with_named_covariance(self, vcov: str, **options: Any) -> Self | None:
        """`options` may have fixest's `cluster` and `ssc`. If `vcov` is empty, the kind stays as it is."""
        # A type of `robust` is left to that, which also takes it with clusters.
        is_type = vcov and (not is_fixests(vcov) or (vcov.startswith("HC") and options))
        if is_type and "ssc" not in options:
            return None
        current = self.covariance.of if self.covariance else Requested(Request())
        if not isinstance(current, Requested) and not vcov and options.get("cluster") is None:
            raise ArgumentError(
                "this fit's covariance is not one of fixest's, so give vcov= or cluster= too."
            )
        request = (current.request if isinstance(current, Requested) else Request()).changed(
            vcov or None, **options
        )
        model = replace(self.model, sandwich=None if request.is_plain else request)
        return replace(self, model=model, covariance=None).as_asked()

    def as_asked(self) -> Self:
        """This fit with the covariance that its call named."""
        request = self.model.sandwich
        if request is None:
            return self
        if request.kind in WAYS and request.cluster is None:
            # As in fixest, a panel's own index comes before the fixed effects.
            index = self.sample.table.indexed_by
            factors = tuple(dict.fromkeys(self.effects.levels.factor_names)) if self.effects else ()
            names = index if len(index) == 2 >= WAYS[request.kind] else factors
            if len(names) < WAYS[request.kind]:
                raise ArgumentError(
                    "there are too few fixed effects to cluster by; name the groups in cluster=."
                )
            request = replace(request, cluster=" + ".join(names[: WAYS[request.kind]]))
        return self.with_covariance(Requested(request))
