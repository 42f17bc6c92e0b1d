"""What every model provides, and its optional shortcuts. `docs/architecture.md` shows how to add one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from formulacv.errors import ArgumentError
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import Formula
from formulacv.formula.values import Floats, Rows
from formulacv.models.core.families import GAUSSIAN, Family
from formulacv.models.core.fit import Fit, Predictor
from formulacv.resampling.folds import Folds
from formulacv.resampling.schemes import Scheme
from formulacv.sample.gather import as_table, gather
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample


class Limits(NamedTuple):
    """The values at which a response is censored."""

    left: float
    right: float


@dataclass(frozen=True, eq=False)
class Predicted(Predictor):
    """A shortcut's fit to a training set, of which only the predictions are known."""

    model: "Model"
    predict: Callable[[Sample, Rows], Floats]
    deviance: Callable[[], float] = lambda: np.nan
    notes: tuple[str, ...] = ()

    @property
    def mean_deviance(self) -> float:
        return self.deviance()

    @property
    def remarks(self) -> list[str]:
        return list(self.notes)

    def means_at(self, sample: Sample, positions: Rows) -> Floats:
        return self.predict(sample, positions)


class Shortcut(ABC):
    """One model's way through all the splits at less cost than refitting it."""

    # If they are known at once: the weighted squared errors by side (training, test), split and column of
    # predictions. They are NaN in the splits that have to be refitted.
    squares: Floats | None = None
    # The remarks of the splits' fits, where `squares` stands for those.
    remarks: Sequence[str] = ()
    # Whether the splits' fits can predict the rows of any frame, which forecasts from their own lags need.
    predicts_any_frame: ClassVar[bool] = False
    # Optional, to forecast all splits at once: `(frame, rows, splits)` predicts each row by its split's fit.
    means_by_split: Any = None

    @abstractmethod
    def fits(self) -> Generator[Any, None, None]:
        """The `Fit` to all rows, and then a `Predictor` for each split, or None if it has to be refitted."""

    def predictions(self, sample: Sample, folds: Folds) -> Floats:
        """For the test rows, split after split, with NaN in the splits that have to be refitted."""
        _, *fits = self.fits()
        assert self.squares is not None
        found = np.full((len(folds.tested), self.squares.shape[-1]), np.nan)
        for fit, stop, count in zip(fits, folds.n_test.cumsum(), folds.n_test):
            if fit:
                own = slice(stop - count, stop)
                found[own] = fit.means_at(sample, folds.tested[own]).reshape(count, -1)
        return found


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """A way to get a fit from rows, with any tuning inside. Only `fit` has to be written."""

    formula: Formula
    # Any further formulas whose variables the model needs, such as the limits of a search.
    others: tuple[Formula, ...] = field(default=(), kw_only=True)
    # The response's distribution, which gives the deviance and the log score.
    family: Family = field(default=GAUSSIAN, kw_only=True)

    # Whether fitting again is quick and gives the same fit, so that a comparison need not keep it.
    repeatable: ClassVar[bool] = False
    # Whether a fit to log(y) or sqrt(y) can be smeared into a prediction of y's mean.
    transforms_back: ClassVar[bool] = True
    # Whether a term such as `scale(x)` learns only from the rows that meet `subset`, as in fixest.
    subset_first: ClassVar[bool] = False

    @abstractmethod
    def fit(self, problem: Problem) -> Fit:
        """Fit to all of the problem's rows. Its terms are this model's formulas, expanded."""

    def problem(self, data: Any, **options: Any) -> Problem:
        """This model's formulas on the user's data. The options are those of `gather`, such as `weights`."""
        parts, sample = gather(self.formulas, data, subset_first=self.subset_first, **options)
        return Problem(sample, tuple(parts))

    def fit_to(self, data: Any, contrasts: Any = None, **options: Any) -> Any:
        """The fit to the user's data. The options are those of `problem`."""
        return self.fit(self.problem(as_table(data).with_contrasts(contrasts), **options))

    def without_data(self, name: str, options: dict[str, Any]) -> Self:
        """This model as a candidate, unless its function was given one of the options that need data."""
        if given := [option for option, value in options.items() if value is not None]:
            raise ArgumentError(
                f"{name} takes {given[0]}= only with data; pass it to compare, for all the candidates."
            )
        return self

    @property
    def formulas(self) -> tuple[Formula, ...]:
        return self.formula, *self.others

    @property
    def label(self) -> str:
        """The model's name in a table."""
        return f"{type(self).__name__}({self.formula.text})"

    @property
    def likelihood_kind(self) -> Hashable:
        """Two models' likelihoods share a scale only if this is the same for both."""
        return self.family.discrete

    def given(self, values: dict[str, Any]) -> Self:
        """This model with some names in its formulas fixed, as at one point of a grid."""
        return self.rewritten(lambda formula: formula.given(values))

    def rewritten(self, change: Callable[[Formula], Formula]) -> Self:
        """This model with a change made to each of its formulas."""
        first, *others = map(change, self.formulas)
        return replace(self, formula=first, others=tuple(others))

    # For models that tune themselves.

    @property
    def schemes(self) -> list[Scheme | int]:
        """The folds that it tunes on. A number stands for that many folds of the comparison's own kind."""
        return []

    @property
    def given_fits(self) -> tuple[Fit, ...]:
        """The fits that its members stand for, whose data, weights and index a comparison takes over."""
        return ()

    def within(self, setting: Any) -> "Model":
        """This model with what it leaves to a comparison, such as its inner folds, filled in."""
        return setting.on_target(self)

    def winner(self, fit: Fit) -> "tuple[Model, Problem] | None":
        """For a search, the plain model that it chose, whose own CV error would flatter the search."""
        return None

    # For speed. Whatever a shortcut gives must equal the plain refit.

    @classmethod
    def shortcuts(
        cls, models: Sequence[Self], problems: Sequence[Problem], folds: Folds
    ) -> Sequence[Shortcut | None]:
        """A quicker way through the splits for each of several models of this class, or None."""
        return [None] * len(models)

    def smoother(self, problem: Problem, frame: Frame) -> Callable[[Floats], tuple[float, Floats]] | None:
        """Optional: a map from many responses at once (a row each) to the df and the frame's predictions."""
        return None

    def for_splits(self, fit: Fit) -> "Model":
        """The model to refit in each split, given its fit to all rows. A path keeps that fit's points."""
        return self

    def __repr__(self) -> str:
        return self.label
