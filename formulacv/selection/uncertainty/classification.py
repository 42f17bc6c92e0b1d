"""How well out-of-fold probabilities tell classes apart, and whether they mean what they say."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_count
from formulacv.formula.values import Floats
from formulacv.selection.engine.fold_errors import FoldErrors


@dataclass(frozen=True, eq=False)
class Classified:
    """For each tested row and class, its probability and its weight. Repeats share a row's weight."""

    probabilities: Floats
    counts: Floats
    classes: Sequence[str | int | None]

    @classmethod
    def each(cls, errors: FoldErrors, of_classes: bool, places: list[int]) -> "list[Classified]":
        """One for the candidate at each of `places`."""
        response = errors.scoring.response(errors.sample).at(errors.folds.tested)
        if not of_classes and not np.isin(response.y, [0, 1]).all():
            raise ArgumentError(
                "this needs a response with two classes. Compare with family='binomial', or make the "
                "response 0 or 1, as in I(y > 0)."
            )

        def by_class(values: Floats) -> Floats:
            return values if response.levels else np.c_[1 - values, values]

        counts = by_class(response.y) * response.weights[:, None] / len(errors.folds.rounds)
        classes = (0, 1) if None in response.coding else response.coding
        predictions = errors.predictions()
        return [cls(by_class(predictions[:, at]), counts, classes) for at in places]

    def _two(self) -> tuple[Floats, Floats, Floats]:
        """The probability of the event, and the weights of the non-events and the events."""
        if len(self.classes) > 2:
            raise ArgumentError(
                f"this needs two classes, and there are {len(self.classes)}. Use confusion() with no "
                "threshold, or compare models of one class against the rest."
            )
        return self.probabilities[:, 1], self.counts[:, 0], self.counts[:, 1]

    def roc(self) -> pd.DataFrame:
        """The shares of non-events and of events above each threshold."""
        probability, others, events = self._two()
        if not (events.any() and others.any()):
            raise DataError("the tested rows are all of one class, so there is no ROC curve.")
        values, rank = np.unique(-probability, return_inverse=True)
        fpr, tpr = (np.append(0, np.bincount(rank, weights).cumsum()) for weights in (others, events))
        return pd.DataFrame(
            {"threshold": np.append(-values, -np.inf), "fpr": fpr / fpr[-1], "tpr": tpr / tpr[-1]}
        )

    def confusion(self, threshold: float) -> pd.DataFrame:
        """The weight of each true class, in rows, by the class that is predicted."""
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise ArgumentError(f"threshold must be a probability, from 0 to 1; got {threshold!r}.")
        likeliest = len(self.classes) > 2 and threshold == 0.5
        called = self.probabilities.argmax(axis=1) if likeliest else self._two()[0] > threshold
        counts = np.array([np.bincount(called, weights, len(self.classes)) for weights in self.counts.T])
        return pd.DataFrame(
            counts if (counts % 1).any() else counts.astype(int),
            pd.Index(self.classes, name="truth"),
            pd.Index(self.classes, name="predicted"),
        )

    def calibration(self, bins: int) -> pd.DataFrame:
        """The mean probability and the share of events, in bins of about equal weight."""
        probability, _, events = self._two()
        weights = self.counts.sum(axis=1)
        rank = np.unique(probability, return_inverse=True)[1]
        # Rows with one probability stay in one bin, which is that of their middle.
        share = np.bincount(rank, weights) / weights.sum()
        place = ((share.cumsum() - share / 2) * min(check_count("bins", bins), 1e9)).astype(int)
        columns = {"n": weights, "predicted": weights * probability, "observed": events}
        table = pd.DataFrame(columns).groupby(place[rank]).sum().query("n > 0").reset_index(drop=True)
        return table.assign(
            predicted=table["predicted"] / table["n"], observed=table["observed"] / table["n"]
        )
