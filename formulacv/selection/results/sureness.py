"""The methods of a comparison that say how sure it is. The work is done in `uncertainty/`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, check_fraction
from formulacv.parallel import check_jobs
from formulacv.resampling.schemes import check_repeats
from formulacv.selection.results.findings import Findings
from formulacv.selection.uncertainty.accuracy import clark_west, diebold_mariano
from formulacv.selection.uncertainty.classification import Classified
from formulacv.selection.uncertainty.confidence_set import set_p_values
from formulacv.selection.uncertainty.nested import nested_interval
from formulacv.selection.uncertainty.scores import check_row_losses


class Sureness(Findings):
    """The tests, intervals and confidence set of a comparison."""

    def confidence_set(self, level: float = 0.9) -> pd.DataFrame:
        """Which candidates cannot be told from the best: `p_value` and `in_set` for each.

        This is Hansen, Lunde and Nason's model confidence set. It holds the candidate with the least
        expected error, with a chance of about `level` or more. It allows for groups and for time order if
        the folds do, and it is the same at every call.

        R: ``MCS::MCSprocedure(losses, statistic = "TR")``, which bootstraps. This draws from a normal or a t.

        >>> from formulacv import cv_lm, load_data
        >>> cv = cv_lm("mpg ~ poly(horsepower, d)", load_data("auto"), grid={"d": [1, 2, 3]})
        >>> cv.confidence_set()["in_set"].to_dict()
        {'d=1': False, 'd=2': True, 'd=3': True}
        """
        inside = self._set_p_values > 1 - check_fraction("level", level)
        return pd.DataFrame({"p_value": self._set_p_values, "in_set": inside}, self.table.index)

    def confint(self, level: float = 0.9, *, repeats: int = 50, n_jobs: int | None = None) -> pd.DataFrame:
        """An interval for the error of each candidate's fit to all rows: `estimate lower upper`.

        This is Bates, Hastie and Tibshirani's nested cross-validation, on the log scale for a positive
        loss. Each of the `repeats` costs 55 fits for ten folds, but least squares needs no refits. To tell
        candidates apart use `confidence_set`, since intervals that overlap may still hide a clear gap.

        R: ``nestedcv::nested_cv``, from the paper's authors.

        >>> from formulacv import cv_lm, load_data
        >>> cv_lm("mpg ~ poly(horsepower, 2)", load_data("auto")).confint().round(1).to_numpy()
        array([[19.2, 16.2, 22.9]])
        """
        check_row_losses(self.setting.loss)
        if self.folds.steps or self.setting.scheme.opaque:
            raise ArgumentError(
                "confint deals the rows into new folds at random, which would ignore the order or the reason "
                "of these splits. Use confidence_set or dm_test, or compare with folds=kfold(...)."
            )
        self.folds.tested  # noqa: B018  (refused at once if the rows are not in memory)
        setting = replace(self.setting, scheme=self.setting.scheme.for_interval())
        draw = partial(setting.draw, self.errors.sample, setting.stream.copy())
        repeats = check_repeats(repeats)
        level = check_fraction("level", level)
        ends = nested_interval(self.entries, setting.scoring, draw, repeats, level, check_jobs(n_jobs))
        return pd.DataFrame(ends, self.table.index, ["estimate", "lower", "upper"])

    def dm_test(
        self,
        a: Hashable,
        b: Hashable,
        *,
        nested: bool = False,
        alternative: str | None = None,
        h: int | None = None,
    ) -> pd.Series:
        """Diebold and Mariano's test that two candidates forecast equally well: `statistic df p_value gap`.

        `gap` is the error of `a` less that of `b`. `alternative` is "two.sided", "less" (`a` is better) or
        "greater". `h` is how far ahead the forecasts reach, by default as `rolling` made them. Rows of one
        period or group count as one.

        If one model is the other with more terms, pass ``nested=True`` for Clark and West's one-sided test
        that those terms matter. Its `gap` is what the larger model would gain if it knew its coefficients.

        R: ``forecast::dm.test(errors_a, errors_b, h = 1)``

        >>> from formulacv import cv_lm, load_data, rolling
        >>> models = {"a": "invest ~ value", "b": "invest ~ value + capital"}
        >>> cv = cv_lm(models, load_data("grunfeld"), folds=rolling("year"))
        >>> cv.dm_test("a", "b")[["statistic", "p_value"]].round(3).tolist()
        [2.144, 0.061]
        """
        pair = [self._place(a), self._place(b)]
        if not nested:
            self._check_one_scale(pair)
            return diebold_mariano(self.errors, pair, alternative or "two.sided", h)
        if alternative is not None:
            raise ArgumentError("Clark and West's test is one-sided; leave out alternative= or nested=.")
        first, second = self.table["df"].iloc[pair]
        if first == second:
            raise ArgumentError(f"{a} and {b} have the same df, so neither is nested in the other.")
        return clark_west(self.errors, pair[::-1] if first > second else pair, h)

    def roc(self, label: Hashable = None) -> pd.DataFrame:
        """A candidate's ROC curve, by default the best one's, from its out-of-fold probabilities.

        Each row has a `threshold`, and the shares of non-events (`fpr`) and of events (`tpr`) above it.

        R: ``pROC::coords(pROC::roc(y, p))``
        """
        return self._classified([label])[0].roc()

    def confusion(self, label: Hashable = None, threshold: float = 0.5) -> pd.DataFrame:
        """Counts of the true classes, in rows, by those predicted out of fold at `threshold`.

        Rows count by their weights, and repeats are averaged. Of several classes, the likeliest is predicted.

        R: ``table(y, p > threshold)``

        >>> from formulacv import cv_glm, load_data
        >>> cv = cv_glm("I(mpg > 25) ~ weight", load_data("auto"), family="binomial")
        >>> cv.confusion().to_numpy().tolist()
        [[200, 36], [30, 126]]
        """
        return self._classified([label])[0].confusion(threshold)

    def calibration(self, label: Hashable = None, bins: int = 10) -> pd.DataFrame:
        """The mean out-of-fold probability beside the share of events, in `bins` of about equal size.

        The columns are `n predicted observed`. R: ``caret::calibration(y ~ p)``, whose bins have equal width.
        """
        return self._classified([label])[0].calibration(bins)

    def _classified(self, labels: Sequence[Hashable]) -> list[Classified]:
        places = [self._place(label) for label in labels]
        return Classified.each(self.errors, self.setting.target_family.of_classes, places)

    @cached_property
    def _set_p_values(self) -> np.ndarray:
        self._check_one_scale(range(len(self.entries)))
        return set_p_values(self.errors)

    def _check_one_scale(self, places: Sequence[int]) -> None:
        """Refuse candidates whose deciding losses mean different things."""
        if len(self.errors.kinds(self.setting.loss.kind, np.isin(range(len(self.entries)), places))) > 1:
            raise FitError(
                f"{self.measure} means different things for these models, so they cannot be compared by it. "
                "Put another measure first in type_measure."
            )
