"""Any outside model of one series as a candidate."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import Response
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError, FormulaCVError, checked, quoted
from formulacv.formula.calendar.timeline import Timeline
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_formula
from formulacv.formula.values import Floats, Rows, numbers
from formulacv.models.series.span import Placed, Span
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.verbs import forecasts
from formulacv.verbs.fit import Fit, as_fit

_PERIODS_IN_YEAR = {4: "Q", 12: "M"}


class Trained(Protocol):
    """What the user's function returns."""

    def forecast(self, steps: int, /) -> object:
        """A number for each of the next `steps` periods."""


@checked
def forecaster(formula: str, function: Callable[[pd.Series], Trained]) -> Model:
    """Any model that forecasts one series, as a candidate for `compare` under `rolling`.

    `formula` names the series, as in ``"log(y) ~ 1"``. In each window, `function` gets the training series,
    with a value or NaN for every period, and returns anything with ``forecast(steps)``. If that also has
    `fittedvalues`, as statsmodels' results do, the table has a training error. A forecaster has no df or AIC.

    R: ``forecast::tsCV(y, function(y, h) forecast(ets(y), h = h))``

    >>> from statsmodels.tsa.exponential_smoothing.ets import ETSModel
    >>> from formulacv import compare, forecaster, load_data, rolling
    >>> smoothed = forecaster("infl ~ 1", lambda y: ETSModel(y).fit(disp=False))
    >>> compare(smoothed, load_data("macro"), folds=rolling(horizon=20)).table["cv_mse"].round(1).tolist()
    [5.7]
    """
    parsed = parse_formula(formula)
    if parsed.right.text != "1":
        raise parsed.right.error("a forecaster is given only its own series, so write 1 here.")
    if not callable(function):
        raise ArgumentError(f"function must take a series and return a fitted model; got {quoted(function)}.")
    return Forecaster(parsed, Pickled(function))


@dataclass(frozen=True, eq=False, repr=False)
class Forecaster(Model):
    train: Pickled

    needs_order = True

    @property
    def label(self) -> str:
        name = getattr(self.train.item, "__name__", "")
        return f"{name if name.isidentifier() else 'forecaster'}({self.formula.text})"

    def estimate(self, problem: Problem) -> "ForecasterEstimate":
        span = Span.of(problem, "a forecaster")
        return ForecasterEstimate(
            self, problem, span, Pickled(self.trained(span.spread(problem.y), problem, span))
        )

    def trained(self, values: Floats, problem: Problem, span: Span) -> Trained:
        """The user's model of a series that starts where the span does."""
        index = _regular_times(problem.sample.table.timed(), span.first_row, len(values))
        model = _blaming(self.train.item, pd.Series(values, index, name=problem.terms.left.text))
        if not callable(getattr(model, "forecast", None)):
            raise ArgumentError(
                f"the function returned a {type(model).__name__}, which has no forecast(steps). Return the "
                "fitted model, as in lambda y: ETSModel(y).fit(disp=False)."
            )
        return model  # type: ignore[return-value]


@dataclass(frozen=True, eq=False, repr=False)
class ForecasterEstimate(Estimate):
    model: Forecaster
    span: Span
    trained: Pickled

    def means(self, frame: Frame, rows: Rows) -> Floats:
        placed = self.span.place(frame, rows)
        periods = placed.periods
        length = self.span.length
        means = np.where(periods < 0, np.nan, self._fitted[periods.clip(0, length - 1)])
        for first in np.unique(placed.first_unknown[periods >= length]):
            own = placed.first_unknown == first
            steps = periods[own] - first
            model = self.trained.item if first == length else self._trained_to(first, placed)
            means[own] = _forecasts(model, int(steps.max()) + 1)[steps]
        return means

    def forecast_errors(self, frame: Frame, rows: Rows) -> Floats:
        return np.full(len(self.span.place(frame, rows).periods), np.nan)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        raise ArgumentError(
            "a forecaster gives no density, so it has no log_score. Use another type_measure."
        )

    @property
    def rss(self) -> float:
        # Periods without a fitted value, as an autoregression's first are, do not count in the mean.
        return float(pd.Series(self.residuals("response") ** 2).mean()) * len(self.sample)

    @cached_property
    def _fitted(self) -> Floats:
        """The model's own fitted values, which end where the span does, with NaN for any that it lacks."""
        own = np.ravel(getattr(self.trained.item, "fittedvalues", ())).astype(float)[-self.span.length :]
        return np.append(np.full(self.span.length - len(own), np.nan), own)

    def _trained_to(self, stop: int, placed: Placed) -> Trained:
        """An outside model cannot be moved on without fitting it again, on the periods up to `stop`."""
        rows = placed.rows_in(np.arange(self.span.length, stop))
        later = np.where(rows < 0, np.nan, numbers(placed.history[self.terms.left])[rows])
        return self.model.trained(np.append(self.span.spread(self.problem.y), later), self.problem, self.span)


@as_fit.register(ForecasterEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class ForecasterFit(Fit):
    """The fit of a `forecaster`. Its `forecast` has no SEs; ask its `estimator` for those."""

    _estimate: ForecasterEstimate

    forecast = forecasts.forecast

    @property
    def estimator(self) -> Trained:
        """What the function returned."""
        return self._estimate.trained.item


def _regular_times(timeline: Timeline, first_row: int, count: int) -> pd.Index:
    """An index that statsmodels can extend: the data's own kind of period, quarters or months, or a range."""
    first = timeline.times.iloc[first_row]
    if isinstance(first, pd.Period) and first.freqstr[0] not in "BY":
        return pd.period_range(first, periods=count)
    _, times, frequency = timeline.calendar
    if frequency in _PERIODS_IN_YEAR:
        year, season = divmod(int(timeline.by_row(times)[first_row] * frequency + 0.25), int(frequency))
        if pd.Timestamp.min.year < year < pd.Timestamp.max.year:
            january = pd.Period(year=year, month=1, freq=_PERIODS_IN_YEAR[int(frequency)])
            return pd.period_range(january + season, periods=count)
    return pd.RangeIndex(count)


def _forecasts(model: Trained, steps: int) -> Floats:
    found = np.ravel(_blaming(model.forecast, steps))  # type: ignore[call-overload]
    if found.dtype.kind not in "iuf" or len(found) != steps:
        raise FitError(
            f"forecast({steps}) must give {steps} numbers; got {len(found)} of type {found.dtype}."
        )
    if np.isnan(found).any():
        raise FitError(f"forecast({steps}) gave NaN. Some models do that if the series has a missing period.")
    return found


def _blaming(function: Callable[..., object], argument: object) -> object:
    """Call the user's code. Its error becomes ours, so that a comparison can name the window."""
    try:
        return function(argument)
    except FormulaCVError:
        raise
    except Exception as error:
        raise FitError(f"the forecaster raised {type(error).__name__}: {error}") from error
