"""What the bootstrap computes afresh on each resample: the caller's statistic, or a refit's coefficients."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, FormulaCVError, quoted
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.values import Floats
from formulacv.inference.bootstrap.replicates import (
    FAILED,
    LOST,
    RELABELLED,
    SEPARATED,
    UNDEFINED,
    Coefficients,
    GlmCoefficients,
)
from formulacv.inference.needs import GeneralisedLinear, quantile_of, regression_of
from formulacv.inputs import Data
from formulacv.parallel import run_all
from formulacv.resampling.resamples import Integers, Resamples
from formulacv.sample.copies import resample
from formulacv.sample.tables import rows_at
from formulacv.verbs.fit import Fit, as_fit
from formulacv.verbs.refits import refit_to


class SeveralFits(Protocol):
    """A dataclass of fits to the same rows, such as `rq` returns for several quantiles."""

    @property
    def fits(self) -> tuple[Fit, ...]: ...


def estimator_for(
    fits: Sequence[Parametric],
    several: SeveralFits | None,
    statistic: Callable[..., object] | None,
    resamples: Resamples,
) -> "Coefficients | Statistic":
    """What gives a `statistic` of the fits on each resample, or else their coefficients."""
    if statistic is not None:
        return OfFits(fits, several, statistic, resamples)
    first = fits[0]
    if several is None and offers(first, GeneralisedLinear) and first.nested_model is first.model:
        quick = Coefficients if first.is_least_squares else GlmCoefficients
        return quick(regression_of("boot", first), resamples)
    return Refits(fits, resamples, labelled=several is not None)


class Statistic(ABC):
    """Values that are worked out from the positions of a resample's rows. A subclass gives `_evaluate`."""

    per_job = 25
    # The fit whose coefficients the values are, if they are.
    fit: Parametric | None = None

    def __init__(self, resamples: Resamples) -> None:
        self.resamples = resamples
        self.original = _as_series(self._evaluate(np.arange(resamples.n)))

    def __call__(self, drawn: Integers) -> tuple[Floats, Integers]:
        values, status = zip(*(self._on(self.resamples.rows(units)) for units in drawn))
        return np.array(values), np.array(status)

    def left_out(self) -> Floats:
        """The values without each unit in turn."""
        return np.array(list(run_all(self._without, range(self.resamples.units), 1, doing="Jackknife")))

    def _without(self, unit: int) -> Floats:
        return self._on(self.resamples.rows(np.delete(np.arange(self.resamples.units), unit)))[0]

    @abstractmethod
    def _evaluate(self, positions: Integers) -> object:
        """A number, or a vector, Series or dict of them."""

    def _on(self, positions: Integers) -> tuple[Floats, int]:
        labels = self.original.index
        nothing = np.full(len(self.original), np.nan)
        try:
            result = self._evaluate(positions)
        except FormulaCVError:
            return nothing, FAILED
        if isinstance(result, Mapping | pd.Series | pd.DataFrame):
            result = _as_series(result)
            if not result.index.equals(labels):
                if not labels.is_unique or len(result) != len(labels) or set(result.index) != set(labels):
                    return nothing, RELABELLED
                result = result.reindex(labels)
        values = _numbers(result)
        if len(values) != len(labels):
            return nothing, RELABELLED
        finite = np.isfinite(values)
        if finite.all():
            return values, 0
        return np.where(finite, values, np.nan), UNDEFINED * bool(np.isfinite(self.original[~finite]).any())


class OfData(Statistic):
    """The caller's function of the resampled data, or of the data and the row numbers."""

    def __init__(self, data: Data | None, function: Callable[..., object], resamples: Resamples) -> None:
        self.data = data
        self.function = Pickled(function)
        self.takes_rows = _required_arguments(function) == 2
        super().__init__(resamples)

    def _evaluate(self, positions: Integers) -> object:
        if self.takes_rows:
            return self.function.item(self.data, positions)
        return self.function.item(rows_at(self.data, positions))


class OfFits(Statistic):
    """The caller's function of the refitted model. It gets `several` fits as it gave them."""

    def __init__(
        self,
        fits: Sequence[Parametric],
        several: SeveralFits | None,
        function: Callable[..., object],
        resamples: Resamples,
    ) -> None:
        self.fits = fits
        self.several = several
        self.function = Pickled(function)
        super().__init__(resamples)

    def _evaluate(self, positions: Integers) -> object:
        refits = tuple(as_fit(_refitted(fit, positions, self.resamples)) for fit in self.fits)
        if self.several is None:
            return self.function.item(refits[0])
        return self.function.item(replace(self.several, fits=refits))  # type: ignore[type-var]


class Refits(Statistic):
    """The coefficients of models that are fitted afresh. If `labelled`, each name says which fit it is of."""

    def __init__(self, fits: Sequence[Parametric], resamples: Resamples, labelled: bool) -> None:
        self.fit = fits[0]
        # The model of a comparison spends no time on a covariance, or on dropping rows.
        self.fits = [replace(fit, model=fit.model.as_candidate(fit.problem.parts)) for fit in fits]
        self.prefixes = [_prefix(fit) if labelled else "" for fit in fits]
        super().__init__(resamples)

    def _evaluate(self, positions: Integers) -> pd.Series:
        refits = [_refitted(fit, positions, self.resamples) for fit in self.fits]
        names = [prefix + name for prefix, refit in zip(self.prefixes, refits) for name in refit.names]
        return pd.Series(np.concatenate([refit.estimates for refit in refits]), names)

    def _on(self, positions: Integers) -> tuple[Floats, int]:
        try:
            values = self._evaluate(positions).reindex(self.original.index).to_numpy()
        except (FormulaCVError, np.linalg.LinAlgError):
            # A user's own model may invert a matrix that is singular in a resample that lacks a level.
            return np.full(len(self.original), np.nan), FAILED
        own = values[np.isfinite(self.original)]
        return values, SEPARATED if np.isinf(own).any() else LOST * bool(np.isnan(own).any())


def _prefix(fit: Parametric) -> str:
    """What sets the coefficients of one of several fits apart from the others'."""
    quantile = quantile_of(fit)
    return f"{fit.formula}: " if quantile is None else f"tau={quantile:g}:"


def _refitted(fit: Parametric, positions: Integers, resamples: Resamples) -> Parametric:
    """The fit's model on the rows at some positions, which may repeat."""
    refit = refit_to(fit, resample(fit.sample, positions, resamples.cluster))
    # Without its baseline, a factor's coefficients would keep their names and change their meaning.
    return refit.without_ambiguous() if refit.rank < fit.rank else refit


def _required_arguments(function: Callable[..., object]) -> int:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 1
    return sum(
        parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        for parameter in parameters
    )


def _as_series(result: object) -> pd.Series:
    """What a statistic returned, with R's labels t1, t2 and so on if it has none."""
    result = result.stack() if isinstance(result, pd.DataFrame) else result
    if isinstance(result, pd.Series):
        return pd.Series(_numbers(result), result.index)
    if isinstance(result, Mapping):
        return pd.Series(
            _numbers([_numbers(value, single=True)[0] for value in result.values()]), list(result)
        )
    values = _numbers(result)
    return pd.Series(values, [f"t{at + 1}" for at in range(len(values))])


def _numbers(result: object, single: bool = False) -> Floats:
    try:
        values = np.array([] if result is None else np.nan if result is pd.NA else result, float).ravel()
    except (TypeError, ValueError):
        values = np.empty(0)
    if not len(values) or (single and len(values) > 1):
        raise ArgumentError(
            f"statistic must return a number, or a vector, Series or dict of numbers; got {quoted(result)}."
        )
    return values
