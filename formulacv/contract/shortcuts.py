"""A model's optional way through the folds of a cross-validation, at less cost than refitting it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Protocol

import numpy as np

from formulacv.contract.families import Family, Response
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.resampling.folds import Folds
from formulacv.resampling.resamples import Integers
from formulacv.sample.sample import Sample

if TYPE_CHECKING:
    from formulacv.contract.model import Model


class Predictor(Protocol):
    """What scoring a fit on some rows needs. `Estimate` is one, and says what each member is."""

    @property
    def model(self) -> "Model": ...
    @property
    def family(self) -> Family: ...
    @property
    def caveats(self) -> list[str]: ...
    def view(self, sample: Sample) -> Sample: ...
    def means_at(self, sample: Sample, positions: Rows) -> Floats: ...
    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats: ...
    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]: ...
    def combining(self, predict: "Callable[[Predictor], Floats]") -> Floats: ...


@dataclass(frozen=True, eq=False)
class SplitFit:
    """A shortcut's fit to one training set, of which only the predictions are known."""

    model: "Model"
    predict: Callable[[Sample, Rows], Floats]
    # Gives the mean deviance of the training rows, which only the log score asks for.
    mean_deviance: Callable[[], float] = lambda: np.nan
    notes: tuple[str, ...] = ()

    @property
    def family(self) -> Family:
        return self.model.family

    @property
    def caveats(self) -> list[str]:
        return list(self.notes)

    def view(self, sample: Sample) -> Sample:
        return sample

    def means_at(self, sample: Sample, positions: Rows) -> Floats:
        return self.predict(sample, positions)

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        return self.family.log_density(response.y, means, self.mean_deviance(), response.trials)

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        return {}

    def combining(self, predict: Callable[[Predictor], Floats]) -> Floats:
        return predict(self)


class Shortcut(ABC):
    """One model's fits to every split. Whatever it gives must equal the plain refit."""

    # If they are known at once: the weighted squared errors by side (training, test), split and column of
    # predictions. They are NaN in the splits that have to be refitted.
    squares: Floats | None = None
    # The caveats of the splits' fits, where `squares` stands for those fits.
    caveats: Sequence[str] = ()
    # Whether the splits' fits can predict the rows of any frame, which forecasts from their own lags need.
    predicts_any_frame: ClassVar[bool] = False
    # Optional, to forecast all splits at once: `(frame, rows, splits)` predicts each row by its split's fit.
    means_by_split: Callable[[Frame, Rows, Integers], Floats] | None = None

    @abstractmethod
    def fits(self) -> Generator[Predictor | None, None, None]:
        """The `Estimate` on all rows, and then each split's fit, or None if it has to be refitted."""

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
