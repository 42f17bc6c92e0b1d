"""How well out-of-fold probabilities tell two classes apart, and whether they mean what they say."""

from dataclasses import dataclass
from numbers import Real

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, DataError, check_count
from formulacv.formula.values import Floats
from formulacv.selection.engine.fold_errors import FoldErrors


@dataclass(frozen=True, eq=False)
class Classified:
    """For each tested row, its probability and its weight in each class. Repeats share a row's weight."""

    probability: Floats
    events: Floats
    others: Floats
    classes: list[str] | list[int]

    @classmethod
    def each(cls, errors: FoldErrors, binomial: bool, places: list[int]) -> "list[Classified]":
        response = errors.scoring.response(errors.sample).at(errors.folds.tested)
        if not binomial and not np.isin(response.y, [0, 1]).all():
            raise ArgumentError(
                "this needs a response with two classes. Compare with family='binomial', or make the "
                "response 0 or 1, as in I(y > 0)."
            )
        weights, named = response.weights / len(errors.folds.rounds), response.event is not None
        classes = [str(response.failure), str(response.event)] if named else [0, 1]
        columns = errors.predictions()[:, places].T
        return [cls(one, weights * response.y, weights * (1 - response.y), classes) for one in columns]

    def roc(self) -> pd.DataFrame:
        if not (self.events.any() and self.others.any()):
            raise DataError("the tested rows are all of one class, so there is no ROC curve.")
        values, rank = np.unique(-self.probability, return_inverse=True)
        fpr, tpr = (np.append(0, np.bincount(rank, one).cumsum()) for one in (self.others, self.events))
        return pd.DataFrame(
            {"threshold": np.append(-values, -np.inf), "fpr": fpr / fpr[-1], "tpr": tpr / tpr[-1]}
        )

    def confusion(self, threshold: float) -> pd.DataFrame:
        if not isinstance(threshold, Real) or not 0 <= threshold <= 1:
            raise ArgumentError(f"threshold must be a probability, from 0 to 1; got {threshold!r}.")
        called = self.probability > threshold
        counts = np.array([np.bincount(called, one, 2) for one in (self.others, self.events)])
        return pd.DataFrame(
            counts if (counts % 1).any() else counts.astype(int),
            pd.Index(self.classes, name="truth"),
            pd.Index(self.classes, name="predicted"),
        )

    def calibration(self, bins: int) -> pd.DataFrame:
        weights = self.events + self.others
        rank = np.unique(self.probability, return_inverse=True)[1]
        # Rows with one probability stay in one bin, which is that of their middle.
        share = np.bincount(rank, weights) / weights.sum()
        place = ((share.cumsum() - share / 2) * min(check_count("bins", bins), 1e9)).astype(int)
        columns = {"n": weights, "predicted": weights * self.probability, "observed": self.events}
        table = pd.DataFrame(columns).groupby(place[rank]).sum().query("n > 0").reset_index(drop=True)
        return table.assign(
            predicted=table["predicted"] / table["n"], observed=table["observed"] / table["n"]
        )
