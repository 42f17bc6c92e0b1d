"""What would change if each row were left out. For a glm, these are the usual one-step approximations."""

from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import check_choice
from formulacv.formula.values import Floats
from formulacv.inference.diagnostics.auxiliary import weighted
from formulacv.models.regression.fit import check_fit
from formulacv.solvers.distributions import two_sided_p


class Influence:
    """As in R, rows without weight are left out, and a row of leverage 1 has NaN."""

    def __init__(self, name: str, fit: Any) -> None:
        self.fit = fit = check_fit(name, fit)
        self.rows = fit.counted
        self.measures = fit.influence().iloc[self.rows]
        self.hat, self.sigma = (self.measures[name].to_numpy() for name in ("hat", "sigma"))
        self.room = np.where(self.hat < 1, 1 - self.hat, np.nan)
        self.deviance, self.pearson = fit.deviance_residuals[self.rows], fit.pearson_residuals[self.rows]

    def _series(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values, self.measures.index, name=name)

    def rstandard(self, type: str) -> pd.Series:
        if check_choice("type", type, ["sd.1", "deviance", "pearson", "predictive"]) == "predictive":
            return self._series(self.pearson / self.room, "rstandard")
        residuals = self.pearson if type == "pearson" else self.deviance
        return self._series(residuals / np.sqrt(self.fit.dispersion * self.room), "rstandard")

    def rstudent(self) -> pd.Series:
        size = np.sqrt(self.deviance**2 + self.hat * self.pearson**2 / self.room)
        return self._series(np.sign(self.deviance) * size / self._scale, "rstudent")

    @property
    def _scale(self) -> Any:
        return self.sigma if self.fit.family.has_dispersion else 1.0

    def dfbeta(self, scaled: bool) -> pd.DataFrame:
        fit, root = self.fit, self.fit.root[~self.fit.undefined]
        moves = weighted(fit.working[0], fit.working_columns())[self.rows] @ root.T
        moves *= np.nan_to_num(self.deviance / self.room)[:, None]
        if scaled:
            moves /= np.outer(self.sigma, np.linalg.norm(root, axis=1))
        return pd.DataFrame(moves, self.measures.index, pd.Index(fit.names)[~fit.undefined])

    def dffits(self) -> pd.Series:
        return self._series(self.deviance * np.sqrt(self.hat) / (self.sigma * self.room), "dffit")

    def covratio(self) -> pd.Series:
        df, squares = self.fit.df_residual, self.deviance**2 / (self.sigma**2 * self.room)
        return self._series(1 / (self.room * ((df - 1 + squares) / df) ** self.fit.rank), "cov_r")

    def cooks_distance(self) -> pd.Series:
        return self.measures["cooksd"].rename("cook_d")

    def table(self) -> pd.DataFrame:
        """Every measure, and whether any passes Belsley, Kuh and Welsch's rule of thumb."""
        from scipy.special import fdtri

        betas, others = self.dfbeta(True).add_prefix("dfb_"), [self.dffits(), self.covratio()]
        table = pd.concat([betas, *others, self.cooks_distance(), self.measures["hat"]], axis=1)
        k, df = self.fit.rank, self.fit.df_residual
        return table.assign(
            influential=(betas.abs() > 1).any(axis=1)
            | (table["dffit"].abs() > 3 * np.sqrt(k / df))
            | ((1 - table["cov_r"]).abs() > 3 * k / df)
            | (table["cook_d"] > fdtri(k, df, 0.5))
            | (table["hat"] > 3 * k / (k + df))
        )

    def outliers(self, cutoff: float, most: int) -> pd.DataFrame:
        """The rows whose studentised residual is significant by Bonferroni's bound, or else the largest."""
        t = self.rstudent().dropna()
        p_value = two_sided_p(
            t.to_numpy(), self.fit.df_residual - 1 if self.fit.usual_test == "F" else np.inf
        )
        table = t.to_frame().assign(p_value=p_value, bonferroni_p=np.minimum(len(t) * p_value, 1))
        table = table.sort_values("p_value", kind="stable")
        return table.head(min(max(int((table["bonferroni_p"] <= cutoff).sum()), 1), most))
