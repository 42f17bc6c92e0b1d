"""What the estimates of `feols` and `fepois` share: the rows that they drop, and fixest's covariances."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from formulacv.contract.conventions import Conventions
from formulacv.contract.covariance import Covariance
from formulacv.contract.criteria import r_squared
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import count_of
from formulacv.covariance.sandwich import robust, sandwich
from formulacv.errors import ArgumentError, DataError, check_choice
from formulacv.formula.values import Floats
from formulacv.models.fixest.averages import Averages, averages_of
from formulacv.models.fixest.formula import Absorbing
from formulacv.models.transformed.estimate import Transformed
from formulacv.resampling.ids import codes
from formulacv.sample.problem import Problem

if TYPE_CHECKING:
    from formulacv.models.transformed.levels import Levels

FIXEST = Conventions("t", "F", sandwich="HC1", cluster_sandwich="HC1", clusters_as_fixest=True)

_REASONS = ["alone in a level of an effect", "in a level with only zeros", "of weight zero"]
_NAMED: dict[str, Any] = {"iid": None, "hetero": {"type": "HC1"}, "HC1": {"type": "HC1"}}
_NAMED |= {"cluster": {"ways": 1}, "twoway": {"ways": 2}, "DK": {"serial": "DK"}, "NW": {"serial": "HAC"}}


def options_of(cluster: Any, vcov: Any, fixef_rm: str) -> dict[str, Any]:
    """The model's fields for these arguments of the call."""
    dropping = check_choice("fixef_rm", fixef_rm, ["perfect_fit", "none"]) != "none"
    if cluster is not None and vcov is not None:
        raise ArgumentError("give cluster= or vcov=, not both.")
    return {"dropping": dropping, "sandwich": _sandwich(vcov) if cluster is None else {"cluster": cluster}}


def _sandwich(vcov: Any) -> dict[str, Any] | None:
    """The options of `robust` for one of fixest's names of a covariance."""
    if isinstance(vcov, str) and vcov.lstrip().startswith("~"):
        return {"cluster": vcov}
    return _NAMED[check_choice("vcov", "iid" if vcov is None else vcov, _NAMED)]


def _serial(fit: Parametric, type: str, **options: Any) -> Covariance:
    """Driscoll-Kraay or Newey-West for a panel, with fixest's factors, which treat periods as clusters."""
    timed = type == "DK" and options.get("order_by") is not None
    if len(fit.sample.table.indexed_by) != 2 and not timed:
        raise ArgumentError("vcov='DK' and 'NW' need index=['firm', 'year']. For other data, see robust().")
    found = sandwich(fit, type, **options)
    if found.groups:
        (periods,) = found.groups
    else:
        periods = codes("time", fit.sample.table.timed().period[fit.sample.rows][fit.weighted_rows])
    factor = (count := count_of(periods)) / (count - 1) * (fit.nobs - 1) / fit.df_residual
    return replace(found, matrix=found.matrix * factor, df=count - 1)


def rows_to_fit(
    model: Absorbing, problem: Problem, positive: NDArray[np.bool_] | None = None
) -> tuple[Problem, "Levels | None", dict[str, int]]:
    """The problem less the rows that tell nothing of the slopes; its levels; and how many went, and why."""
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
        marks = informative(levels.effects, positive)
    else:
        marks = np.full(len(weights), 3, np.int8)
        counted = weights > 0
        found = informative(levels.effects.at(counted), None if positive is None else positive[counted])
        marks[counted] = 0 if found is None else found
    if marks is None:
        return problem, levels, {}
    kept, *counts = np.bincount(marks, minlength=4).tolist()
    removed = {why: count for why, count in zip(_REASONS, counts) if count}
    if not kept:
        raise DataError(
            f"every row is {' or '.join(removed)}, so nothing is left after absorbing "
            f"{' + '.join(levels.names)}. Absorb fewer effects. If these are instruments, write "
            "y ~ w | x ~ z, or use ivreg."
        )
    levels = levels.at(np.flatnonzero(marks == 0))
    return problem.on(levels.sample), levels, removed


@dataclass(frozen=True, eq=False, repr=False)
class FixestEstimate(Transformed):
    """The estimate of `feols`, and the last step of that of `fepois`."""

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
        return [int(codes[row]) for codes in effects.codes[1:]]

    def with_named_covariance(self, vcov: str, **options: Any) -> Self | None:
        if vcov not in _NAMED or (options and "serial" not in (_NAMED[vcov] or {})):
            return None
        for name in options.keys() - {"lag", "prewhite", "kernel", "bw", "adjust", "order_by"}:
            raise ArgumentError(f"vcov={vcov!r} has no option {name}=; for its lag, give lag=.")
        asked = _NAMED[vcov] | options if options else _NAMED[vcov]
        return replace(self, model=replace(self.model, sandwich=asked), covariance=None).as_asked()

    def as_asked(self) -> Self:
        """This fit with the covariance that its call named."""
        options = dict(self.model.sandwich or {})
        if "serial" in options:
            return self.with_covariance(partial(_serial, type=options.pop("serial"), **options))
        if ways := options.pop("ways", 0):
            # As in fixest, a panel's own index comes before the fixed effects.
            index = self.sample.table.indexed_by
            if len(names := index if len(index) == 2 else self.absorbed) < ways:
                raise ArgumentError(
                    "there are too few fixed effects to cluster by; name the groups in cluster=."
                )
            options["cluster"] = " + ".join(names[:ways])
        return robust(self, **options) if options else self
