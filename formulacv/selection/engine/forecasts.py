"""Keeps the test window's responses out of forecasts, when the test rows lie after the training rows."""

from collections import Counter
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.shortcuts import Predictor, Shortcut, SplitFit
from formulacv.errors import ArgumentError
from formulacv.formula.calendar.timeline import Integers
from formulacv.formula.forecasts import Means, Paths, is_numeric, shortest_lag, uses
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.resampling.folds import Folds
from formulacv.sample.sample import Sample, chunks
from formulacv.selection.engine.scoring import TEST, Scoring

# As a number of steps: the whole test set is one forecast, however long it is.
ALL_STEPS = 2**62
CARRIED = "Lags that could not be forecast, at a gap or a unit's start, take the last value or the mean"


def uses_lags(sample: Sample, parts: Sequence[Terms]) -> bool:
    """Whether any of the formulas has a lag, a lead or a difference."""
    nodes = (inner for terms in parts for node in terms.variables for inner in node.walk())
    return sample.has_rows and any(sample.table.is_timed(node) and sample.frame.shift(node) for node in nodes)


def steps_ahead(sample: Sample, folds: Folds) -> Integers:
    """For each of `folds.tested`, how many periods it lies after the last of its split's training rows."""
    timeline = sample.table.timeline
    if timeline is not None:
        period = timeline.period[sample.rows]
    else:
        period = np.arange(len(sample)) if folds.unit is None else folds.unit
    trained = np.concatenate([round.training_maxima(period) for round in folds.rounds])
    return period[folds.tested] - np.repeat(trained, folds.n_test)


@dataclass(frozen=True, eq=False)
class Origins:
    """Where the forecasts of some folds start."""

    folds: Folds
    # For each of `folds.tested`, the first period whose response is unknown when that row is forecast.
    first: Integers
    # How many periods ahead the nearest forecast is, and the furthest.
    nearest: int
    steps: int

    @classmethod
    def of(cls, sample: Sample, folds: Folds, window: int | None = None) -> "Origins":
        """With `window`, a test set is forecast that many periods at a time, from all that came before."""
        frame, rows = sample.frame.in_time(sample.rows)
        period = frame.table.timed().period[rows]
        tested = period[folds.tested]
        distinct = np.unique(period)
        earliest = np.minimum.reduceat(tested, folds.n_test.cumsum() - folds.n_test)
        trained = np.concatenate([round.training_maxima(period) for round in folds.rounds])
        # The periods in a gap between training and testing are unknown too.
        after = np.append(distinct, distinct[-1])[distinct.searchsorted(trained, "right")]
        first = np.repeat(np.where(trained < 0, earliest, np.minimum(earliest, after)), folds.n_test)
        if window:
            first += (tested - first) // window * window
        return cls(folds, first, int((tested - first).min()) + 1, int((tested - first).max()) + 1)

    def of_split(self, split: int) -> tuple[Integers, Integers]:
        """A split's test positions, and their first unknown periods."""
        stop = self.folds.n_test[: split + 1].sum()
        own = slice(stop - self.folds.n_test[split], stop)
        return self.folds.tested[own], self.first[own]


@dataclass(frozen=True, eq=False)
class Recursion:
    """How one candidate's test rows are forecast, when they need lags of the response that are unknown."""

    origins: Origins
    parts: Sequence[Terms]

    @classmethod
    def needed(
        cls,
        sample: Sample,
        parts: Sequence[Terms],
        folds: Folds,
        scoring: Scoring,
        window: int | None = None,
        has_state: bool = False,
    ) -> "Recursion | None":
        """None if the test rows can be predicted as they stand. Any other look ahead is refused.

        A model that `has_state`, such as an ARIMA, must be told where each `window` of forecasts starts.
        """
        if not folds.steps or not sample.has_rows:
            return None
        key = (Origins, folds, window)
        if key not in sample.cache and (has_state or uses_lags(sample, parts)):
            sample.cache[key] = Origins.of(sample, folds, window)
        origins: Origins | None = sample.cache.get(key)
        steps = origins.steps if origins else folds.steps
        for left in (terms.left for terms in parts) if origins else ():
            lead = -min((back for _, back in uses(sample.frame, left)), default=0)
            if origins and lead > origins.nearest:
                raise left.error(
                    f"{left.text} looks {lead} periods ahead, so the training rows hold responses that are "
                    f"not yet known when the first forecast is made. Use folds=rolling(gap={lead - 1})."
                )
        # Every formula is checked, since `_feeds` also refuses.
        feeding = [_feeds(sample.frame, terms.left, terms.predictors, steps) for terms in parts]
        if origins is None or not (any(feeding) or (has_state and np.ptp(origins.first))):
            return None
        if any("density" in loss.needs for loss in scoring.losses):
            raise ArgumentError(
                "log_score needs a density, and a forecast that builds on earlier forecasts has none. Use "
                "another type_measure, or horizon=1."
            )
        return cls(origins, parts)

    def forecast(self, fit: Predictor, sample: Sample, split: int) -> tuple[Predictor, Counter[str]]:
        """A stand-in for `fit` that knows its forecasts of a split's test rows; and any caveats."""
        view = fit.view(sample)
        test, first = self.origins.of_split(split)
        caveats = Counter[str]()
        frame, rows = view.frame.in_time(view.rows_at(test))
        starts, origin = np.unique(first, return_inverse=True)

        def forecast(own: Predictor) -> Floats:
            parts = [design.terms for design in own.designs] if isinstance(own, Estimate) else self.parts
            response = (own.terms if isinstance(own, Estimate) else parts[0]).left
            predictors = [node for terms in parts for node in terms.predictors]
            # A search may have chosen a model with no such lags.
            if not _feeds(frame, response, predictors, self.origins.steps):
                if not (own.model.needs_order and len(starts) > 1):
                    return own.means_at(view, test)
                placed = Paths(frame, response, starts, starts - 1).at(np.asarray(rows), origin)
                return own.means_at(Sample(placed), EVERY_ROW)
            # Each point of a path of fits, such as each lambda, builds on its own forecasts.
            shape = own.means_at(view, test[:1]).shape[1:]
            width = int(np.prod(shape))
            path = (origin[:, None] * width + np.arange(width)).ravel()
            means = _means(own, width)
            each = np.asarray(rows).repeat(width)
            ahead, carried = _run(frame, response, predictors, each, path, starts.repeat(width), means)
            caveats[CARRIED] = max(caveats[CARRIED], carried // width)
            return means(ahead, EVERY_ROW, path).reshape(len(test), *shape)

        found = fit.combining(forecast)
        order = np.argsort(test)
        known = SplitFit(
            fit.model, lambda _, at: found[order[test.searchsorted(np.asarray(at), sorter=order)]]
        )
        return known, +caveats

    def through(self, shortcut: Shortcut | None, sample: Sample, scoring: Scoring) -> Shortcut | None:
        """A shortcut whose test errors are those of forecasts, or None if it cannot give them."""
        if shortcut is None or not shortcut.predicts_any_frame:
            return None
        if shortcut.squares is None or not scoring.squared or shortcut.means_by_split is None:
            return _Forecasting(shortcut)
        folds = self.origins.folds
        terms = self.parts[0]
        squares = shortcut.squares.copy()
        split = np.repeat(np.arange(len(folds)), folds.n_test)
        known = ~np.isnan(squares[TEST, split, 0])
        if not known.any():
            return None
        splits, at, path = np.unique(split[known], return_index=True, return_inverse=True)

        by_split = shortcut.means_by_split

        def means(frame: Frame, rows: Rows, on: Integers) -> Floats:
            return by_split(frame, rows, splits[on])

        test = folds.tested[known]
        first = self.origins.first[known][at]
        ahead, carried = _run(
            sample.frame, terms.left, terms.predictors, np.asarray(sample.rows_at(test)), path, first, means
        )
        response = scoring.response(sample).at(test)
        found = np.full(len(split), np.nan)
        found[known] = means(ahead, EVERY_ROW, path)
        with np.errstate(over="ignore", invalid="ignore"):
            squares[TEST, splits, 0] = np.bincount(path, response.weights * (response.y - found[known]) ** 2)
        # A split with no forecast goes to the plain refit, which says why.
        squares[:, np.isnan(squares[TEST, :, 0])] = np.nan
        return _Forecasting(shortcut, squares, [*shortcut.caveats, *[CARRIED] * carried], found)


@dataclass(frozen=True, eq=False)
class _Forecasting(Shortcut):
    """Another shortcut's fits, without its test errors, which took the lags as known."""

    inner: Shortcut
    squares: Floats | None = None
    caveats: Sequence[str] = ()
    # The forecasts of the test rows, which are known whenever `squares` is.
    found: Floats | None = None

    def fits(self) -> Generator[Predictor | None, None, None]:
        return self.inner.fits()

    def predictions(self, sample: Sample, folds: Folds) -> Floats:
        assert self.found is not None
        return self.found[:, None].copy()


def _run(
    frame: Frame,
    response: Node,
    predictors: list[Node],
    rows: Integers,
    path: Integers,
    first: Integers,
    means: Means,
) -> tuple[Frame, int]:
    """A frame of `rows`, with forecasts for the unknown lags; and how many of those had to be carried."""
    last = first.copy()
    np.maximum.at(last, path, frame.table.timed().period[rows] - 1)
    paths = Paths(frame, response, first, last)
    paths.run(predictors, means, carry=True)
    ahead = paths.at(rows, path)
    for node in predictors:
        ahead[node]
    return ahead, int((paths.carried & paths.was_read).sum())


def _means(fit: Predictor, width: int) -> Means:
    """A fit's predictions for rows on many paths. With several points, each path takes its own point's."""

    def means(frame: Frame, rows: Rows, path: Integers) -> Floats:
        among = Sample(frame, rows)
        if width == 1:
            return fit.means_at(among, EVERY_ROW).ravel()
        pieces = (
            np.take_along_axis(fit.means_at(among, np.arange(at.start, at.stop)), path[at, None] % width, 1)
            for at in chunks(len(path), width)
        )
        return np.concatenate(list(pieces)).ravel()

    return means


def _feeds(frame: Frame, response: Node, predictors: Sequence[Node], steps: int) -> bool:
    """Whether forecasts `steps` ahead build on earlier ones. Other uses of later responses are refused."""
    latest: dict[str, int] = {}
    for name, back in uses(frame, response):
        # A constant of the caller's is no part of what is forecast.
        if len(frame.table.outside.get(name, frame)) > 1:
            latest[name] = min(back, latest.get(name, back))
    found = [(node, *use) for node in predictors for use in uses(frame, node, response)]
    # In log(gdp / pop) ~ log(pop), the formula itself says that pop is known.
    known = {name for _, name, back in found if back == latest.get(name)}
    unknown = latest.keys() - known or latest.keys()
    for node, name, back in found:
        if (name is None and back < 1) or (name in unknown and back - latest[name] < 1):
            raise node.error(
                f"{node.text} uses the response's value in the period that is being forecast, or a later "
                f"one. Only its past can predict it, as in L({response.text}, 1:2)."
            )
        if name in unknown and back - latest[name] < steps:
            raise node.error(
                f"{node.text} is not known {steps} periods ahead, and forecasts can stand in only for lags "
                f"of the response as it is written. Use L({response.text}), a longer lag, or horizon=1."
            )
    if shortest_lag(frame, predictors, response) >= steps:
        return False
    if not is_numeric(frame[response]):
        raise response.error(
            f"a forecast of {response.text} is a probability, which cannot stand in for a class in its lags. "
            "Make the response numbers, such as 0 and 1, or use horizon=1."
        )
    return True
