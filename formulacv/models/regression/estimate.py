"""What the estimates of lm and glm share: a linear predictor that solves a weighted least-squares problem."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.contract.parametric import Parametric
from formulacv.errors import FitError, warn
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows
from formulacv.models.regression.linear import Linear
from formulacv.sample.sample import Sample

INESTIMABLE = "Test rows that a rank-deficient fit cannot determine take its NA coefficients as 0"


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Parametric):
    """The estimate of an `lm` or a `glm`."""

    linear: Linear

    @property
    @abstractmethod
    def y(self) -> Floats:
        """The response as numbers. A binomial one is a share."""

    @property
    @abstractmethod
    def eta(self) -> Floats:
        """The linear predictor on the fit's own rows."""

    @property
    @abstractmethod
    def deviance(self) -> float: ...

    @property
    def estimates(self) -> Floats:
        return self.linear.coefficients

    @cached_property
    def bread_root(self) -> Floats:
        return self.linear.as_written(self.linear.whitener)

    @property
    def rank(self) -> int:
        return self.linear.solution.rank

    @property
    def undefined(self) -> NDArray[np.bool_]:
        return self.linear.undefined

    @property
    def weighted_rows(self) -> Rows:
        return self.working.weighted_rows

    def means(self, frame: Frame, rows: Rows) -> Floats:
        return self.inverse_link(self.linear.predictor(frame, rows))

    def predicted(self, type: str, frame: Frame, rows: Rows) -> Floats:
        if frame is not self.sample.frame:
            self._check_estimable(frame, rows)
        return self.means(frame, rows) if type == "response" else self.linear.predictor(frame, rows)

    def prediction_errors(self, type: str, frame: Frame, rows: Rows) -> Floats:
        return self.linear.by_row(lambda z: self.error_of(self.linear.whitened(z)), frame, rows)

    def summed_predictions(self, type: str, frame: Frame, rows: Rows, weights: Floats) -> Floats:
        if type == "link":
            return self.linear.total(frame, rows, weights, np.asarray, np.ones_like)
        return self.linear.total(frame, rows, weights, self.inverse_link, self.family.slope)

    def fitted(self) -> Floats:
        return self.inverse_link(self.eta)

    def residuals(self, type: str) -> Floats:
        if type == "response":
            return self.y - self.fitted()
        working = self.working
        if type == "working" or working.weights is None:
            return working.residuals
        # For least squares, Pearson's residuals are the deviance residuals too.
        return np.sqrt(working.weights) * working.residuals

    def restricted(self, weights: Floats, constants: Floats) -> tuple[Floats, Floats]:
        # Restrictions on raw powers are nearly parallel. They keep their digits if they are made orthonormal
        # in the stable basis, over just the columns that they touch.
        linear = self.linear
        weights = weights if linear.basis.to_design is None else weights @ linear.basis.to_design
        touched = weights.any(axis=0)
        q, r = np.linalg.qr(weights[:, touched].T)
        if len(r) < len(weights) or not (np.abs(np.diag(r)) > 0).all():
            raise FitError("these coefficients are too small or too large to test; rescale the variables.")
        return q.T @ linear.whitener[touched], q.T @ linear.in_basis[touched] + np.linalg.solve(
            r.T, constants
        )

    def without_ambiguous(self) -> Self:
        return replace(self, linear=replace(self.linear, strict=True))

    def row_caveats(self, sample: Sample, positions: Rows) -> dict[str, int]:
        rows = sample.rows_at(positions)
        inestimable = self.linear.inestimable(sample.frame, rows)
        if inestimable.any():
            inestimable &= ~np.asarray(self.design.unseen(sample.frame, rows))
        return super().row_caveats(sample, positions) | {INESTIMABLE: int(inestimable.sum())}

    @cached_property
    def influence(self) -> pd.DataFrame:
        """By row, the columns that broom adds: `fitted resid hat sigma cooksd std_resid`."""
        hat = self.working.leverage
        residuals = self.residuals("deviance")
        has_weight = self.problem.weights > 0
        with np.errstate(all="ignore"):
            room = np.where(hat < 1, 1 - hat, np.nan)
            deviance_without = self.deviance - np.where(hat < 1, residuals**2 / room, 0)
            columns = {
                "fitted": self.eta,
                "resid": self.residuals(self.residual_types[0]),
                "hat": hat,
                "sigma": np.sqrt(deviance_without / (self.df_residual - has_weight)),
                "cooksd": (self.residuals("pearson") / room) ** 2 * hat / (self.dispersion * self.rank),
                "std_resid": np.where(has_weight, residuals / np.sqrt(self.dispersion * room), np.nan),
            }
        return pd.DataFrame(columns, index=self.sample.index)

    def _check_estimable(self, frame: Frame, rows: Rows) -> None:
        count = int(self.linear.inestimable(frame, rows).sum())
        if not count:
            return
        if self.linear.strict:
            raise FitError("this resample lacks a level that these predictions need.")
        warn(
            f"{count} of the new rows break a collinearity that the fit's rows have, so their "
            "predictions depend on which column was dropped. They take its coefficient as 0, as in R."
        )
