"""The fit of `zeroinfl` or `hurdle`."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError, check_choice, quoted
from formulacv.inputs import Data
from formulacv.memory import check_fits
from formulacv.models.outcomes.base import written_call
from formulacv.models.outcomes.likelihood import LikelihoodFit
from formulacv.models.outcomes.zeros import ZerosEstimate
from formulacv.report.outcomes import zeros_print, zeros_summary
from formulacv.report.tables import Printout
from formulacv.solvers.distributions import two_sided_p
from formulacv.verbs.fit import as_fit, by_partition
from formulacv.verbs.rows import over_rows


@as_fit.register(ZerosEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class ZerosFit(LikelihoodFit):
    """What `zeroinfl` and `hurdle` return."""

    _estimate: ZerosEstimate

    @property
    def theta(self) -> float:
        """The count part's variance is ``mean + mean^2 / theta``. It is infinite for the Poisson."""
        return self._estimate.theta

    @property
    def zero_theta(self) -> float:
        """That of a hurdle with ``zero_dist="negbin"``; otherwise NaN. R: ``fit$theta["zero"]``."""
        return self._estimate.zero_theta

    def coef(self, model: str = "full") -> pd.Series:
        """The coefficients of both parts, or of the "count" or "zero" `model`. R: ``coef(fit, model)``."""
        return self._estimate.of_equation(super().coef(), model)

    def se(self, model: str = "full") -> pd.Series:
        """The standard errors, laid out as `coef` is. R: ``sqrt(diag(vcov(fit, model)))``."""
        return self._estimate.of_equation(super().se(), model)

    def vcov(self, model: str = "full") -> pd.DataFrame:
        """The covariance of the coefficients that `coef` gives. R: ``vcov(fit, model)``."""
        rows = self._estimate.of_equation(super().vcov(), model)
        return self._estimate.of_equation(rows.T, model)

    @by_partition
    def predict(
        self,
        newdata: Data | None = None,
        *,
        type: str | None = None,
        at: ArrayLike | None = None,
        **uncertainty: Any,
    ) -> pd.Series | pd.DataFrame:
        """Predictions of a `type`, NaN for an incomplete row. R: ``predict(fit, newdata, type, at)``.

        "response" is the mean, and "count" is the mean of the count part. "zero" is the probability of an
        excess zero; in a hurdle model, it is the ratio of "response" to "count". Those three can have
        `se_fit` and an `interval`. "prob" has a column of probabilities for each count in `at`, by default
        from 0 to the largest that was fitted.
        """
        estimate = self._estimate
        if check_choice("type", type or "response", [*estimate.prediction_types, "prob"]) != "prob":
            if at is not None:
                raise ArgumentError("at= names the counts of type='prob'; leave it out.")
            return super().predict(newdata, type=type, **uncertainty)
        if uncertainty:
            raise ArgumentError(f"type='prob' has no {next(iter(uncertainty))}=; leave it out.")
        counts = _counts_at(range(estimate.objective.y.max() + 1) if at is None else at)
        check_fits(
            len(counts) * len(estimate.sample), f"a table of {len(counts):,} counts", "Name fewer with at=."
        )
        return pd.DataFrame(*over_rows(estimate, partial(estimate.probabilities, counts), newdata), counts)

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        count, zero = (estimate.of_equation(self.tidy(), part) for part in estimate.equation_names)
        notes = self._notes()
        if estimate.estimates_theta:
            count.loc["Log(theta)"] = self._test_of(-1)
        if estimate.model.zero_extras:
            zero.loc["Log(theta)"] = self._test_of(estimate.n_coefficients)
            notes.append(f"The zero part's theta is {self.zero_theta:.4f}.")
        text = zeros_summary(
            [count, zero],
            self._unpadded().residuals().iloc[estimate.weighted_rows],
            notes,
            log_lik=self.log_lik,
            df=estimate.parameters,
            steps=estimate.maximum.steps,
            **self._printed(),
        )
        return Printout(text)

    def __repr__(self) -> str:
        return zeros_print([self.coef("count"), self.coef("zero")], **self._printed())

    def _test_of(self, at: int) -> list[float]:
        """A row of the summary, for a parameter that is not among the coefficients."""
        estimate = self._estimate
        value = estimate.values[at]
        error = estimate.error_of(estimate.whole_root[[at]])[0]
        return [value, error, value / error, float(two_sided_p(value / error, np.inf))]

    def _printed(self) -> dict[str, Any]:
        """What both printouts show."""
        estimate = self._estimate
        titles = [
            f"Count model coefficients ({estimate.titles[0]}{estimate.model.dist} with log link):",
            f"{estimate.titles[1]} model coefficients ({estimate.zero_title} link):",
        ]
        return {
            "call": written_call(estimate),
            "titles": titles,
            "theta": estimate.extra_measures().get("theta"),
        }


def _counts_at(at: Any) -> Any:
    check_fits(4 * len(at) if isinstance(at, range) else 0, "this table of counts", "Name fewer with at=.")
    counts = np.atleast_1d(at)
    if counts.ndim > 1 or counts.dtype.kind not in "iuf" or not ((counts >= 0) & (counts % 1 == 0)).all():
        raise ArgumentError(f"at must be whole numbers, 0 or more, such as range(5); got {quoted(at)}.")
    return counts.astype(np.intp)
