"""What `feols` and `fepois` share: the rows that they drop, their printout and the event-study plot."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.covariance.clusters import count_of
from formulacv.covariance.sandwich import sandwich
from formulacv.covariance.scored import Covariance
from formulacv.errors import ArgumentError, DataError, check_choice
from formulacv.formula.design.parts import Dummies
from formulacv.formula.language.parser import Formula
from formulacv.models.fixest.formula import Absorbing
from formulacv.models.transformed.fit import Transformed
from formulacv.report.panels import fixest_summary
from formulacv.report.tables import Printout
from formulacv.resampling.ids import codes
from formulacv.sample.problem import Problem

if TYPE_CHECKING:
    from formulacv.models.transformed.levels import Levels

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


def _serial(fit: Any, type: str, **options: Any) -> Covariance:
    """Driscoll-Kraay or Newey-West for a panel, with fixest's factors, which treat periods as clusters."""
    timed = type == "DK" and options.get("order_by") is not None
    if len(fit.sample.table.indexed_by) != 2 and not timed:
        raise ArgumentError("vcov='DK' and 'NW' need index=['firm', 'year']. For other data, see robust().")
    found = sandwich(fit, type, **options)
    if found.groups:
        (periods,) = found.groups
    else:
        periods = codes("time", fit.sample.table.timed().period[fit.sample.rows][fit.counted])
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

    levels, weights = Levels.of(model.variables(problem), problem.sample), problem.sample.weights
    if not model.dropping:
        return problem, levels, {}
    if weights is None or weights.all():
        marks = informative(levels.effects, positive)
    else:
        marks, counted = np.full(len(weights), 3, np.int8), weights > 0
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
class FixestFit(Transformed):
    # How many rows were dropped for each reason, other than missing values.
    removed: dict[str, int] = field(default_factory=dict)

    robust_type = cluster_type = "HC1"
    clusters_as_fixest = True
    title: ClassVar[str]

    def summary(self) -> Printout:
        """fixest's printout, with a count of the rows and columns that were left out. R: ``summary(fit)``."""
        table, about = self.tidy(), {"Observations": f"{self.nobs:,}"}
        if (weights := self.sample.given[0]) is not None:
            about["Weights"] = weights if isinstance(weights, str) else "<vector>"
        if self.terms.offsets:
            about["Offset"] = " + ".join(one.args[0].text for one in self.terms.offsets)
        if self.model.instrumented:
            about |= dict(zip(["Endogenous", "Instruments"], map(str, self.model.parts[-1].sides)))
        if self.effects:
            sizes = (np.count_nonzero(self.effects.levels.effects.counts[at]) for at in self.effects.spans)
            about["Fixed-effects"] = ",  ".join(f"{name}: {n:,}" for name, n in zip(self.absorbed, sizes))
        about["Standard-errors"] = self.covariance.label if self.covariance else "IID"
        text = fixest_summary(
            title="TSLS" if self.model.instrumented else self.title,
            response=self.terms.left.text,
            about=about,
            coefficients=table,
            statistic="z" if self.test_df == np.inf else "t",
            measures=self.footer,
            removed={"with missing values": self.sample.dropped} | self.removed,
            tests=self.diagnostics() if self.model.instrumented else None,
            notes=self._notes()[bool(self.covariance) :],
        )
        return Printout(text)

    def iplot(self, ax: Any = None, *, level: float = 0.95) -> Any:
        """The coefficients of the first `i()` term with their intervals, as in an event study.

        The reference levels are drawn at zero. Returns the axes.

        R: ``iplot(fit)``
        """
        from formulacv.report.plots.events import event_study

        terms = zip(self.design.blocks, np.cumsum([0, *self.design.layout.widths]))
        for (part, *others), start in ((block, start) for block, start in terms if block):
            selection: Any = getattr(part, "contrast", None)
            if isinstance(part, Dummies) and len(others) == selection.multiplied:
                table = self.tidy(conf_int=True, level=level).iloc[start : start + part.width]
                table.index = pd.Index([part.levels[at] for at in part.chosen])
                # A level that keep= leaves out is no reference.
                unkept = replace(selection, keeps=((),) * len(selection.keeps))
                shown = [one for one in part.levels if selection.takes(one) or not unkept.takes(one)]
                variable = self.sample.frame.inputs(part.node)[0].text
                return event_study(table, shown, variable, self.terms.left.text, level, ax)
        raise ArgumentError(
            "iplot draws an i() term, such as i(year, treated, ref = 1980), and there is none."
        )

    # What follows is for the package's own use.

    @property
    @abstractmethod
    def footer(self) -> dict[str, float]:
        """The measures that the printout ends with."""

    @property
    def names(self) -> list[str]:
        """An instrumented column is named `fit_x`, as in fixest."""
        names, own = self.design.names, len(self.problem.parts[-2].terms) if self.model.instrumented else 0
        start = int(self.design.terms.intercept)
        stop = sum(self.design.layout.widths[: start + own])
        return [*names[:start], *(f"fit_{name}" for name in names[start:stop]), *names[stop:]]

    @property
    def reference_levels(self) -> list[int]:
        assert self.effects
        effects = self.effects.levels.effects
        row = np.isfinite(effects.total(self.effects.values)).argmax()
        return [int(codes[row]) for codes in effects.codes[1:]]

    def with_named(self, vcov: str, **options: Any) -> Any:
        if vcov not in _NAMED or (options and "serial" not in (_NAMED[vcov] or {})):
            return super().with_named(vcov, **options)
        for name in options.keys() - {"lag", "prewhite", "kernel", "bw", "adjust", "order_by"}:
            raise ArgumentError(f"vcov={vcov!r} has no option {name}=; for its lag, give lag=.")
        asked = _NAMED[vcov] | options if options else _NAMED[vcov]
        return replace(self, model=replace(self.model, sandwich=asked), covariance=None).as_asked()

    def as_asked(self) -> Any:
        """This fit with the covariance that its call named."""
        options = dict(self.model.sandwich or {})
        if "serial" in options:
            of: Any = partial(_serial, type=options.pop("serial"), **options)
            return replace(self, covariance=replace(of(self), of=of))
        if ways := options.pop("ways", 0):
            # As in fixest, a panel's own index comes before the fixed effects.
            index = self.sample.table.indexed_by
            if len(names := index if len(index) == 2 else self.absorbed) < ways:
                raise ArgumentError(
                    "there are too few fixed effects to cluster by; name the groups in cluster=."
                )
            options["cluster"] = " + ".join(names[:ways])
        return self.robust(**options) if options else self

    def candidate(self) -> Any:
        return replace(super().candidate(), dropping=False, sandwich=None)

    def changed(self, changes: Sequence[Formula]) -> Any:
        return self.model.changed(self.terms, changes)
