"""lmtest's tables of coefficients. Its tests have the same names in the package itself."""

from typing import Any, ClassVar

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError
from formulacv.formula.values import Floats
from formulacv.inference.covariances import parametric
from formulacv.inference.needs import PanelRegression
from formulacv.inference.results import HypothesisTests
from formulacv.r._stats import _chosen
from formulacv.r._summary import _r_table
from formulacv.report.summary import coeftest_print
from formulacv.report.tables import Printout
from formulacv.verbs.coefficients import wald_intervals

_TIDY = ["estimate", "std_error", "statistic", "p_value"]


class Coeftest(HypothesisTests):
    """A frame that prints as R's. Its columns go by R's headings, or by `tidy`'s."""

    # The fit that was tested, with its covariance, and the df of the tests.
    _metadata: ClassVar[list[str]] = ["_fit", "_df"]

    def __getitem__(self, key: object) -> Any:
        return super().__getitem__(
            self.columns[_TIDY.index(key)] if isinstance(key, str) and key in _TIDY else key
        )

    def tidy(self, *, conf_int: bool = False, level: float = 0.95) -> pd.DataFrame:
        """The table under broom's headings. R: ``broom::tidy(coeftest(fit))``."""
        table = pd.DataFrame(self.to_numpy(copy=True), self.index, _TIDY)
        return pd.concat([table, self.confint(level=level)], axis=1) if conf_int else table

    def confint(self, *, level: float = 0.95) -> pd.DataFrame:
        """Intervals with the tests' covariance and df. R: ``confint(coeftest(fit))``."""
        return wald_intervals(self._fit, level, self._df)[~np.isnan(self._fit.estimates)]

    def __repr__(self) -> str:
        if self.shape[1] != len(_TIDY):
            return super().__repr__()
        return coeftest_print(self.tidy(), self.columns[2][0])

    def _repr_html_(self) -> str:
        return Printout(repr(self))._repr_html_()


def _prepared(
    name: str, x: object, vcov: object, df: float | None, options: dict[str, Any]
) -> tuple[Parametric, float | Floats]:
    """The fit with the given covariance, and the df of its tests. R's option `vcov.` may be `vcov_`."""
    fit = parametric(name, x, options.pop("vcov_", vcov), **options)
    is_panel = offers(fit, PanelRegression)
    if df is None and is_panel:
        # R tests any plm by t, even one whose summary has z.
        return fit, fit.coefficient_df if np.isfinite(fit.coefficient_df).any() else fit.denominator_df
    if df is None:
        # R tests any glm by z, even one whose summary has t.
        return fit, fit.coefficient_df if fit.covariance or fit.conventions.joint_test == "F" else np.inf
    if not isinstance(df, int | float | np.number) or not df >= 0:
        raise ArgumentError(f"df must be a number of degrees of freedom, or np.inf; got {df!r}.")
    return fit, df or np.inf


def coeftest(x: object, vcov: object = None, df: float | None = None, **options: Any) -> Coeftest:
    """The coefficients' tests. `vcov` is a matrix, or a function of the fit that gets the other options."""
    fit, test_df = _prepared("coeftest", x, vcov, df, options)
    table = Coeftest(_r_table(fit, test_df))
    table._fit = fit
    table._df = test_df
    return table


def coefci(
    x: object,
    parm: object = None,
    level: float = 0.95,
    vcov: object = None,
    df: float | None = None,
    **options: Any,
) -> pd.DataFrame:
    """The confidence intervals that go with `coeftest`."""
    fit, test_df = _prepared("coefci", x, vcov, df, options)
    return _chosen(wald_intervals(fit, level, test_df), parm)
