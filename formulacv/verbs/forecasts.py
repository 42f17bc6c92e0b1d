"""The method `forecast`, which the fits of series share, and what it works out."""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Protocol

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import capability, offers
from formulacv.contract.estimate import Estimate
from formulacv.contract.parametric import Parametric
from formulacv.errors import (
    ArgumentError,
    DataError,
    LimitError,
    check_count,
    check_fraction,
    listed,
)
from formulacv.formula.calendar.later_times import following
from formulacv.formula.calendar.timeline import Timeline, own_timeline
from formulacv.formula.forecasts import given_columns, longest_lag
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.table import Table
from formulacv.formula.values import EVERY_ROW, Floats, Rows, missing, numbers
from formulacv.inputs import Data
from formulacv.report.drawn import DrawnFrame
from formulacv.sample.gather import new_rows
from formulacv.solvers.distributions import critical_value
from formulacv.verbs.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_AHEAD = 100_000
_USUAL_AHEAD = 10


@capability("a distribution for its forecasts", "Use predict, with the coming periods as newdata.")
class Forecasting(Protocol):
    """An estimate that knows how far off its forecasts are likely to be."""

    def forecast_errors(self, frame: Frame, rows: Rows) -> Floats:
        """The SD of the error of the `means` for some later periods, with the estimates taken as known."""


def forecast(
    self: Fit, h: int | None = None, newdata: Data | None = None, *, level: float | Iterable[float] = 0.95
) -> pd.DataFrame:
    """Forecasts of the `h` periods after the last that was fitted: `fit se_fit lwr upr`, by period.

    `newdata` gives any regressors for those periods, in order. `h` is by default its number of rows, or else
    ten periods, or two years of seasonal data. Several values of `level` give columns such as `lwr_80`. As in
    R, the SEs leave out the uncertainty of the estimates. The result's `plot()` draws a fan chart.

    R: ``forecast::forecast(fit, h = , xreg = , level = )``
    """
    return forecast_table(self._estimate, h, newdata, level)


def forecast_table(
    estimate: Estimate, h: int | None, newdata: Data | None, level: float | Iterable[float], skipped: int = 0
) -> pd.DataFrame:
    """The table of `fit.forecast`. The first `skipped` periods are passed over."""
    levels = [check_fraction("level", each) for each in (level if isinstance(level, Iterable) else [level])]
    future = _future(estimate, h, newdata, skipped)
    frame, rows = new_rows(estimate.designs, estimate.sample.frame, future, estimate.means)
    means = np.full(len(future), np.nan)
    means[rows] = estimate.means(frame, rows)
    if np.isnan(means).any():
        raise _unknown(estimate, frame, future.index, int(np.isnan(means).argmax()))
    if offers(estimate, Forecasting):
        errors = estimate.forecast_errors(frame, EVERY_ROW)
    else:
        errors = _errors_through_lags(estimate, frame, means)
    columns = {"fit": means, "se_fit": errors}
    for each in levels:
        ending = f"_{100 * each:g}" if len(levels) > 1 else ""
        reach = critical_value(each, np.inf) * errors
        columns |= {f"lwr{ending}": means - reach, f"upr{ending}": means + reach}
    timeline = estimate.sample.table.timed()
    times = pd.Index(timeline.times.iloc[estimate.sample.rows])
    past = pd.Series(estimate.response_on(estimate.sample).y, times, name=estimate.terms.left.text)
    draw = partial(_fan_chart, past.iloc[np.argsort(timeline.period[estimate.sample.rows])], levels)
    return DrawnFrame.of(pd.DataFrame(columns, future.index), draw)


def _future(estimate: Estimate, h: int | None, newdata: Data | None, skipped: int) -> pd.DataFrame:
    """A row for each coming period, with the regressors that `newdata` gives, and without the response."""
    sample = estimate.sample
    timeline = sample.table.timed()
    if timeline.units is not None:
        raise ArgumentError(
            "forecast is for one series. For a panel, give predict the units' coming periods."
        )
    given = pd.DataFrame() if newdata is None else Table(newdata).whole()
    frequency = timeline.calendar.frequency
    usual = len(given) or (int(2 * frequency) if frequency >= 2 else _USUAL_AHEAD)
    h = usual if h is None else check_count("h", h)
    if h > MOST_AHEAD:
        raise LimitError(f"h={h:,} is past the limit of {MOST_AHEAD:,} periods.")
    if len(given) > h:
        raise ArgumentError(f"newdata has {len(given)} rows, but h={h}. Leave out h, or the later rows.")
    rows = np.arange(len(timeline))[sample.rows]
    times = following(timeline, rows[timeline.period[rows].argmax()], skipped + h)[skipped:]
    _check_times(given, times, timeline)
    response = estimate.terms.left
    needed = given_columns(sample.frame, _predictors(estimate), response, h)
    if newdata is not None and not given_columns(sample.frame, _predictors(estimate), response, MOST_AHEAD):
        raise ArgumentError("this fit has no regressors to be given, so leave out newdata, and pass h.")
    if lacking := [name for name in needed if name not in given]:
        raise _needs_future(lacking)
    return given.reset_index(drop=True).reindex(range(h))[needed].set_axis(times)


def _check_times(given: pd.DataFrame, times: pd.Index, timeline: Timeline) -> None:
    """If new rows say when they are, that must be the coming periods, in order."""
    own = own_timeline(given.index)
    name = timeline.times.name
    if name in given or (name in given.index.names and name is not None):
        own = Timeline(Table(given).series(str(name)))
    if own is None or not len(given):
        return
    expected = timeline.continued(Timeline(times[: len(given)].to_series())).period[len(timeline) :]
    wrong = np.flatnonzero(timeline.continued(own).period[len(timeline) :] != expected)
    if len(wrong):
        raise DataError(
            f"row {wrong[0] + 1} of newdata is for {own.times.iloc[wrong[0]]}, but the forecast there is for "
            f"{times[wrong[0]]}. Give the periods that follow the fit's, in order."
        )


def _predictors(estimate: Estimate) -> list[Node]:
    return [node for design in estimate.designs for node in design.terms.predictors]


def _needs_future(names: list[str], when: str = "") -> DataError:
    return DataError(
        f"the forecast needs the future of {listed(names)}{when}. Give it in newdata=, or forecast all the "
        "series together with VAR."
    )


def _unknown(estimate: Estimate, frame: Frame, times: pd.Index, row: int) -> DataError:
    """Why the forecast in a row cannot be made."""
    absent = [node for node in _predictors(estimate) if missing(frame.variable(node))[row]]
    if names := given_columns(estimate.sample.frame, absent, estimate.terms.left, row + 1):
        return _needs_future(names, f", which is missing for the forecast of {times[row]}")
    cause = (
        f"{absent[0].text} is missing there" if absent else "the data says nothing of that period's season"
    )
    return DataError(f"there is no forecast of {times[row]}, because {cause}.")


def _errors_through_lags(estimate: Estimate, frame: Frame, means: Floats) -> Floats:
    """The SD of a regression's forecast errors, in which earlier errors come back through the lags.

    A model that is not linear in its lags is taken to be linear near its forecasts.
    """
    assert isinstance(estimate, Parametric)
    slopes = _slopes_by_lag(estimate, frame, means)
    # The covariance of the latest errors, the newest first.
    latest = np.zeros((slopes.shape[1],) * 2)
    variances = np.empty(len(means))
    for step, own in enumerate(slopes):
        crossed = latest @ own
        variances[step] = own @ crossed + estimate.dispersion
        if len(own):
            latest[1:, 1:] = latest[:-1, :-1].copy()
            latest[0, 1:] = latest[1:, 0] = crossed[:-1]
            latest[0, 0] = variances[step]
    return np.sqrt(variances)


def _slopes_by_lag(estimate: Parametric, frame: Frame, means: Floats) -> Floats:
    """The derivative of each forecast by the earlier ones: a row for each step, and a column for each lag."""
    response = estimate.terms.left
    longest = max((longest_lag(frame, node, response) for node in _predictors(estimate)), default=0)
    lags = int(np.clip(longest, 0, len(means) - 1))
    slopes = np.zeros((len(means), lags))
    if not lags:
        return slopes
    whole, rows = frame.in_time(EVERY_ROW)
    values = numbers(whole[response]).copy()
    steps = np.arange(len(means))
    size = 1e-3 * np.sqrt(estimate.dispersion) or 1.0

    def moved(by: Floats) -> Floats:
        values[rows] = means + by
        frame.assume(response.bare, values.copy())
        return estimate.means(frame, EVERY_ROW)

    # With every `lags`-th forecast moved, each later one sees just one that has moved among its lags.
    for first in range(lags):
        move = size * (steps % lags == first)
        slopes[steps, (steps - first - 1) % lags] = (moved(move) - moved(-move)) / (2 * size)
    return slopes


def _fan_chart(past: pd.Series, levels: list[float], table: pd.DataFrame, ax: "Axes | None" = None) -> "Axes":
    from formulacv.report.plots.forecasts import fan_chart

    return fan_chart(past, table, levels, ax)
