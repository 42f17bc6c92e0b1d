"""Least squares on a time series, as the dynlm package has it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.errors import ArgumentError, DataError, warn
from formulacv.formula.calendar.moments import Moment, time_bound
from formulacv.formula.calendar.timeline import Timeline, own_timeline
from formulacv.formula.frame import Frame
from formulacv.formula.language.bars import split_formula
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.table import caller_scope
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.ivreg import IvEstimate, IvFit, TwoStage
from formulacv.models.lm import LeastSquares, LinearEstimate, LinearFit
from formulacv.report.tables import Printout
from formulacv.resampling.schemes import INDEX_TIME
from formulacv.sample.gather import as_table
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.verbs import forecasts
from formulacv.verbs.fit import as_fit
from formulacv.verbs.refits import SomeEstimate
from formulacv.verbs.registry import Example, register


class Dynamic(LeastSquares):
    function = "dynlm"

    @classmethod
    def of(cls, formula: str, **options: Any) -> Any:
        """With a bar, the model is one of two stages."""
        parts = split_formula(formula)
        model = cls(parts[0]) if len(parts) == 1 else DynamicTwoStage.of(formula)
        main, *others = _with_r_lags(model.formulas)
        return replace(model, formula=main, others=tuple(others), **options)

    def estimate(self, problem: Problem) -> "DynamicEstimate":
        problem = _in_time_order(problem)
        return DynamicEstimate(self, problem, super().estimate(problem).linear)

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        return super().updated(parts, _with_r_lags(changes))


class DynamicTwoStage(TwoStage):
    function = "dynlm"

    def estimate(self, problem: Problem) -> "DynamicIvEstimate":
        found = super().estimate(_in_time_order(problem))
        return DynamicIvEstimate(self, found.problem, found.equation, found.columns, found.solved)

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        return super().updated(parts, _with_r_lags(changes))


@register(Dynamic, Example(options={"index": ["firm", "year"]}))
def dynlm(
    formula: str,
    data: Data | None = None,
    *,
    start: object = None,
    end: object = None,
    index: TimeIndex | None = None,
    weights: Column | None = None,
    subset: str | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
) -> "DynamicFit | DynamicIvFit":
    """Fit a linear model to a time series, with `L(x, k)`, `d(x, k)`, `trend()` and `season()`.

    The time is the frame's index of periods or dates, or the column that `index` names. `start` and `end` are
    the first and last periods to fit, as ``"1962Q1"``, ``(1962, 1)``, a number or a date. Lags may reach
    back before `start`. The rows can come in any order, and the residuals come in order of time. A Series
    of your own that the formula names is matched by its times. Instruments follow a bar, as in `ivreg`.

    R: ``dynlm::dynlm(formula, data, start = c(1962, 1), end = c(2000, 4))``

    >>> from formulacv import dynlm, load_data
    >>> dynlm("unemp ~ L(unemp, 1:2)", load_data("macro"), start="1962Q1").coef().round(3).tolist()
    [0.227, 1.665, -0.703]
    """
    parts = split_formula(formula)
    model = Dynamic.of(formula)
    table = as_table(_with_series(data, parts) if index is None else data)
    table = table.with_contrasts(contrasts).with_index(index)
    try:
        timeline = table.timed()
    except DataError as error:
        raise DataError(f"dynlm: {error}") from None
    period, times, _ = timeline.calendar
    if times.dtype.kind == "M" and (gaps := period.max() + 1 - len(period)):
        warn(
            f"the dates skip {gaps:,} periods, and a lag that falls on one is missing. To "
            "lag by rows, as R's zoo does, number the rows in a column and pass that as index=."
        )
    bounds = {name: given for name, given in [("start", start), ("end", end)] if given is not None}
    if bounds:
        if not isinstance(subset, str | None):
            raise ArgumentError("beside start= or end=, subset must be a condition such as 'x > 0'.")
        conditions = [_bound(name, given, timeline) for name, given in bounds.items()]
        within = " & ".join(conditions)
        if not Sample(Frame(table)).argument("start", within).values.any():  # type: ignore[union-attr]
            first, last = (
                _label(timeline, row) for row in timeline.order[timeline.sorted_periods >= 0][[0, -1]]
            )
            raise ArgumentError(
                f"no period lies between start and end. The data runs from {first} to {last}."
            )
        subset = within if subset is None else f"({subset}) & {within}"
    estimate = model.estimate(model.problem(table, weights=weights, subset=subset, offset=offset))
    return DynamicFit(estimate) if isinstance(estimate, DynamicEstimate) else DynamicIvFit(estimate)


def _in_time_order(problem: Problem) -> Problem:
    """Tests of serial correlation, and Newey-West errors, go by the order of the rows."""
    sample = problem.sample
    timeline = sample.table.timed()
    period = timeline.period[sample.rows]
    if timeline.units is not None or sample.pinned or (period[1:] >= period[:-1]).all():
        return problem
    order = np.argsort(period)
    return problem.on(sample.at(order))


class DynamicEstimate(LinearEstimate):
    """It differs from that of `lm` only in how it is printed."""


class DynamicIvEstimate(IvEstimate):
    """It differs from that of `ivreg` only in how it is printed."""


@as_fit.register(DynamicEstimate)
class DynamicFit(LinearFit):
    """What `dynlm` returns. It has all the methods of an `lm` fit, and `forecast`."""

    forecast = forecasts.forecast

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        return Printout(_dated(self._estimate, LinearFit(_within_span(self._estimate)).summary().text))

    def __repr__(self) -> str:
        return _dated(self._estimate, super().__repr__())


@as_fit.register(DynamicIvEstimate)
class DynamicIvFit(IvFit):
    """What `dynlm` returns with instruments. It has all the methods of an `ivreg` fit, and `forecast`."""

    forecast = forecasts.forecast

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        return Printout(_dated(self._estimate, IvFit(_within_span(self._estimate)).summary().text))

    def __repr__(self) -> str:
        return _dated(self._estimate, super().__repr__())


def _within_span(estimate: SomeEstimate) -> SomeEstimate:
    """As in R, the periods that the lags use up at either end are not counted as missing."""
    sample = estimate.sample
    period = sample.table.timed().period
    used = period[sample.rows]
    between = np.count_nonzero((period >= used.min()) & (period <= used.max())) - len(sample)
    return estimate.on(replace(sample, dropped=min(sample.dropped, max(int(between), 0))))


def _dated(estimate: Estimate, printout: str) -> str:
    """A printout under the heading of a time series."""
    timeline = estimate.sample.table.timed()
    rows = np.arange(len(timeline))[estimate.sample.rows]
    first, last = (_label(timeline, rows[pick(timeline.period[rows])]) for pick in (np.argmin, np.argmax))
    kind = "zoo" if timeline.calendar.time.dtype.kind == "M" else "ts"
    heading = f'\nTime series regression with "{kind}" data:\nStart = {first}, End = {last}\n'
    return heading + printout.replace(INDEX_TIME, "time()")


def _with_series(data: object, formulas: Sequence[Formula]) -> Any:
    """The data, joined by time with the caller's own series that the formula names, as in R."""
    frame = data.to_frame() if isinstance(data, pd.Series) else data
    scope = caller_scope()
    if frame is not None and not isinstance(frame, pd.DataFrame):
        return frame
    names = [name for formula in formulas for side in formula.sides for name in side.names()]
    names = [name for name in names if frame is None or name not in frame]
    found = {name: one for name in names if isinstance(one := scope.get(name), pd.Series)}
    series = {name: column for name, column in found.items() if own_timeline(column.index) is not None}
    parts = [] if frame is None else [frame]
    if not series or any(own_timeline(part.index) is None for part in parts):
        return frame
    parts += [column.to_frame(name) for name, column in series.items()]
    if len({(part.index.dtype.kind == "M", getattr(part.index.dtype, "freq", None)) for part in parts}) > 1:
        raise DataError("the series differ in their kind of index or their frequency; convert them to one.")
    for part in parts:
        as_table(part).timed()
    return pd.concat(parts, axis=1, sort=True)


def _with_r_lags(formulas: Sequence[Formula]) -> Sequence[Formula]:
    calls_lag = any("lag" in side.mentions.functions for formula in formulas for side in formula.sides)
    if not calls_lag or callable(caller_scope().get("lag")):
        return formulas
    return [
        Formula(formula.left and _with_r_lag(formula.left), _with_r_lag(formula.right))
        for formula in formulas
    ]


def _with_r_lag(node: Node) -> Node:
    """In dynlm, `lag` is R's own, so that ``lag(x, -1)`` is the past."""
    args = tuple(map(_with_r_lag, node.args))
    if node.kind == "call" and node.value == "lag":
        return replace(node, value="stats::lag", args=args, spelling=node.text)
    return node if args == node.args else replace(node, args=args)


def _bound(name: str, given: Moment | float, timeline: Timeline) -> str:
    """A condition on the time. As text, it still holds when the fit is updated or compared on other data."""
    edge = time_bound(name, given, timeline, last=name == "end")
    written = f"'{edge}'" if isinstance(edge, str) else f"{edge:.12g}"
    return f"{INDEX_TIME} {'<=' if name == 'end' else '>='} {written}"


def _label(timeline: Timeline, row: int) -> str:
    """A row's time as R prints it, such as 1962(1) for the first quarter or month."""
    _, times, frequency = timeline.calendar
    time = timeline.by_row(times)[row]
    if times.dtype.kind == "M":
        return str(pd.Timestamp(time)).removesuffix(" 00:00:00")
    if frequency < 2 or frequency % 1:
        return f"{time:.10g}"
    year, season = divmod(int(time * frequency + 0.25), int(frequency))
    return f"{year}({season + 1})"
