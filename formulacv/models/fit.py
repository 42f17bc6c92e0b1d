"""What lm and glm fits share: coefficients, their uncertainty, influence and prediction."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.covariance.sandwich import Covariance, sandwich
from formulacv.errors import ArgumentError, FitError, FormulaCVError, check_choice, check_fraction, warn
from formulacv.formula.frame import Frame
from formulacv.formula.parser import Formula, parse_expression, parse_formula
from formulacv.formula.terms import Terms, updated
from formulacv.formula.values import Floats, Rows
from formulacv.models import exports
from formulacv.models.criteria import information_criteria
from formulacv.models.linear import Linear
from formulacv.report.tables import Printout
from formulacv.sample.sample import Sample, gather, new_rows
from formulacv.solvers.distributions import critical_value, two_sided_p

_UNCHANGED: Any = object()
_TIDY = pd.Index(["estimate", "std_error", "statistic", "p_value"])


@dataclass(frozen=True, eq=False, repr=False)
class Fit(ABC):
    """A fitted model. `linear`, `sample` and `covariance` are for the package's own use."""

    linear: Linear
    sample: Sample
    covariance: Covariance | None = field(default=None, kw_only=True)

    @property
    def terms(self) -> Terms:
        return self.linear.design.terms

    @property
    def formula(self) -> str:
        """The formula as R prints it, with any dot written out. R: ``formula(fit)``."""
        return self.terms.formula().text if self.terms.dotted else self.terms.text

    @property
    def rank(self) -> int:
        """The number of coefficients that could be estimated."""
        return self.linear.solution.rank

    @property
    def nobs(self) -> int:
        """The number of rows used, less those of zero weight."""
        return self.sample.nobs

    @property
    def df_residual(self) -> int:
        return self.nobs - self.rank

    def coef(self) -> pd.Series:
        """The coefficients; NaN for a column that is collinear with earlier ones. R: ``coef(fit)``."""
        return self._by_column(self.linear.as_written(self.linear.working), "estimate")

    def vcov(self) -> pd.DataFrame:
        """The coefficients' covariance matrix. R: ``vcov(fit)``, or the sandwich of `robust`."""
        root, names = self.linear.as_written(self.linear.whitener), self.linear.design.names
        matrix = root @ self.effect_covariance @ root.T
        matrix[self.linear.undefined] = np.nan
        return pd.DataFrame((matrix + matrix.T) / 2, index=names, columns=names)

    def se(self) -> pd.Series:
        """The standard errors. R: ``sqrt(diag(vcov(fit)))``."""
        return self._by_column(self._errors, "std_error")

    def confint(self, *, level: float = 0.95) -> pd.DataFrame:
        """Confidence intervals, as columns `conf_low` and `conf_high`. R: ``confint(fit)``."""
        reach = critical_value(check_fraction("level", level), self.test_df) * self.se()
        return pd.DataFrame({"conf_low": self.coef() - reach, "conf_high": self.coef() + reach})

    def tidy(self, *, conf_int: bool = False, level: float = 0.95) -> pd.DataFrame:
        """A row a coefficient: `estimate std_error statistic p_value`. R: ``broom::tidy(fit)``."""
        estimates = self.linear.as_written(self.linear.working)
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = estimates / self._errors
        values = np.array([estimates, self._errors, statistics, two_sided_p(statistics, self.test_df)]).T
        table = pd.DataFrame(values, self._names.view(), _TIDY.view(), copy=False)
        return pd.concat([table, self.confint(level=level)], axis=1) if conf_int else table

    def fitted(self) -> pd.Series:
        """The fitted means, under the data's row labels. R: ``fitted(fit)``."""
        return self._by_row(self.mean(self.eta), "fitted")

    def hatvalues(self) -> pd.Series:
        """Each row's leverage. R: ``hatvalues(fit)``."""
        return self._by_row(self.leverage, "hat")

    def augment(self) -> pd.DataFrame:
        """The rows used, with `.fitted .resid .hat .sigma .cooksd .std_resid`. R: ``broom::augment(fit)``."""
        added = {f".{name}": column.to_numpy() for name, column in self._influence().items()}
        return self.sample.frame.table.data.iloc[self.sample.rows].assign(**added)

    def robust(
        self, type: str | None = None, *, cluster: Any = None, lag: int | None = None, adjust: bool = False
    ) -> Self:
        """The same fit with a sandwich covariance, which its tests and intervals then use.

        `type` is "HC0" to "HC3" (the default), or "HAC" with `lag`, for rows in time order. `cluster` is a
        column, a vector, or a list of them for multi-way clustering.

        R: ``vcovHC(fit, type)``, ``vcovCL(fit, ~ firm + year)``, ``NeweyWest(fit, lag, prewhite = FALSE)``

        >>> from formulacv import lm, load_data
        >>> fit = lm("invest ~ value", load_data("grunfeld"))
        >>> fit.robust(cluster="firm").se().round(4).tolist()
        [12.2662, 0.014]
        """
        return replace(self, covariance=sandwich(self, type, cluster, lag, adjust))

    def update(
        self, formula: str = ". ~ .", *, data: Any = None, weights: Any = _UNCHANGED, subset: Any = _UNCHANGED
    ) -> Self:
        """Refit with changes. A dot stands for that side of the old formula. The covariance is the plain one.

        A fit from a comparison, a validation or a resample keeps to its rows, unless you pass `data`.

        R: ``update(fit, . ~ . + x)``

        >>> from formulacv import lm, load_data
        >>> lm("mpg ~ weight * year", load_data("auto")).update("log(.) ~ . - weight:year").formula
        'log(mpg) ~ weight + year'
        """
        change = parse_formula(formula)
        # Whatever the changes name is read from the caller anew.
        written = [*change.sides]
        for text in (weights, subset):
            # A column's name need not be an expression, and any other fault is reported by the refit.
            with suppress(FormulaCVError):
                written += [parse_expression(text)] if isinstance(text, str) else []
        nodes = [node for outer in written for node in outer.walk()]
        stale = [*(node.key for node in nodes), *(node.value for node in nodes if node.function)]
        weights, subset = (
            old if new is _UNCHANGED else new for old, new in zip(self.sample.given, [weights, subset])
        )
        return self._updated(updated(self.terms, change).formula(), stale, data, weights, subset)

    def _updated(self, formula: Formula, stale: list[str], data: Any, weights: Any, subset: Any) -> Self:
        table = self.sample.frame.table.renewed(data, stale)
        within = self.sample if self.sample.pinned and data is None else None
        (terms,), sample = gather([formula], table, weights=weights, subset=subset, within=within)
        fit = self.refit(terms, sample)
        # In a resample that has lost a level, no coefficient may change its meaning.
        factors = fit.linear.design.factors if sample.coded_on is not None else []
        lost = any(len(np.unique(one.codes(sample.frame, sample.rows))) < len(one.levels) for one in factors)
        return replace(fit, linear=replace(fit.linear, strict=True)) if lost else fit

    def plot(self, axes: Any = None) -> Any:
        """The four diagnostic panels; returns their axes. R: ``plot(fit)``."""
        from formulacv.report.plots import diagnostics

        frame = self._influence()
        if self.sample.weights is not None:
            frame = frame[self.sample.weights > 0]
        return diagnostics(frame, rank=self.rank, axes=axes)

    def plot_fit(self, x: str | None = None, ax: Any = None) -> Any:
        """The fitted curve over the data, against column `x`; returns the axes.

        `x` may be left out if the formula has only one. Others are held at their median or mode.
        """
        return exports.plot_curves({self.terms.text: self}, x, ax)

    def to_statsmodels(self) -> Any:
        """The same fit, with the same covariance, as a statsmodels result. Aliased columns are left out."""
        return exports.to_statsmodels(self)

    @abstractmethod
    def summary(self) -> Printout: ...

    @abstractmethod
    def glance(self) -> pd.Series: ...

    def _repr_html_(self) -> str:
        return Printout(repr(self))._repr_html_()

    # maketables' plug-in hooks.

    @property
    def __maketables_coef_table__(self) -> pd.DataFrame:
        return exports.coefficient_table(self)

    def __maketables_stat__(self, key: str) -> Any:
        return exports.table_statistic(self, key)

    @property
    def __maketables_depvar__(self) -> str:
        return str(self.terms.response)

    # What follows is for the package's own use.

    @abstractmethod
    def refit(self, terms: Terms, sample: Sample) -> Self:
        """The same kind of model, for other terms or rows."""

    @abstractmethod
    def mean(self, eta: Floats) -> Floats:
        """The response's mean at these values of the linear predictor."""

    @property
    @abstractmethod
    def y(self) -> Floats: ...

    @property
    @abstractmethod
    def deviance(self) -> float: ...

    @property
    @abstractmethod
    def dispersion(self) -> float: ...

    @property
    @abstractmethod
    def log_lik(self) -> float: ...

    @property
    @abstractmethod
    def parameters(self) -> int:
        """The coefficients, and the dispersion if the likelihood estimates it."""

    @property
    @abstractmethod
    def test_df(self) -> float:
        """The df of the coefficients' t statistics; infinite where they are z."""

    @property
    @abstractmethod
    def working(self) -> tuple[Floats | None, Floats]:
        """The weights and residuals of the least-squares problem that the fit solves."""

    @property
    @abstractmethod
    def deviance_residuals(self) -> Floats: ...

    @cached_property
    def eta(self) -> Floats:
        return self.linear.predictor(self.sample.frame, self.sample.rows)

    @property
    def pearson_residuals(self) -> Floats:
        weights, residuals = self.working
        return residuals if weights is None else np.sqrt(weights) * residuals

    @property
    def criteria(self) -> dict[str, float]:
        return information_criteria(self.log_lik, self.parameters, self.nobs)

    @property
    def effect_covariance(self) -> Floats:
        """The covariance of the coefficients of the orthonormal columns, where no digits are lost."""
        return self.covariance.matrix if self.covariance else self.dispersion * np.eye(self.rank)

    @cached_property
    def leverage(self) -> Floats:
        hat, weights = self.linear.leverage(self.sample.frame, self.sample.rows), self.working[0]
        hat = hat if weights is None else np.where(weights > 0, hat, 0) * weights
        return np.where(hat > 1 - 1e-12, 1.0, hat)

    def wald(self, combinations: Floats, values: Floats) -> float:
        """The F statistic for combinations of the effects being zero; NaN if their covariance is singular."""
        # With orthonormal combinations, the covariance's rank does not depend on the columns' units.
        q, r = np.linalg.qr(combinations.T)
        values, covariance = np.linalg.solve(r.T, values), q.T @ self.effect_covariance @ q
        if not np.isfinite(covariance).all() or np.linalg.matrix_rank(covariance, rtol=1e-12) < len(values):
            return np.nan
        with np.errstate(over="ignore"):
            return float(values @ np.linalg.solve(covariance, values) / len(values))

    def _spread_of(self, combinations: Floats) -> Floats:
        """The standard error of each row's combination of the effects."""
        weighed = (
            self.covariance.matrix @ combinations.T if self.covariance else self.dispersion * combinations.T
        )
        with np.errstate(invalid="ignore"):
            return np.sqrt((weighed * combinations.T).sum(axis=0))

    @cached_property
    def _errors(self) -> Floats:
        root = self.linear.as_written(self.linear.whitener)
        # Scaled, so that a column in tiny units does not overflow when squared.
        unit = np.abs(root).max(axis=1, initial=np.finfo(float).tiny)
        return np.where(self.linear.undefined, np.nan, unit * self._spread_of(root / unit[:, None]))

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self.linear.design.names)

    def _influence(self) -> pd.DataFrame:
        hat, residuals = self.leverage, self.deviance_residuals
        with np.errstate(all="ignore"):
            room = np.where(hat < 1, 1 - hat, np.nan)
            left = self.deviance - np.where(hat < 1, residuals**2 / room, 0)
            columns = {
                "fitted": self.eta,
                "resid": self.residuals().to_numpy(),
                "hat": hat,
                "sigma": np.sqrt(left / np.float64(self.df_residual - 1)),
                "cooksd": (self.pearson_residuals / room) ** 2 * hat / (self.dispersion * self.rank),
                "std_resid": residuals / np.sqrt(self.dispersion * room),
            }
        return pd.DataFrame(columns, index=self.sample.index)

    @abstractmethod
    def residuals(self) -> pd.Series: ...

    def _residuals(self, type: str) -> pd.Series:
        kinds = {
            "response": lambda: self.y - self.mean(self.eta),
            "deviance": lambda: self.deviance_residuals,
            "pearson": lambda: self.pearson_residuals,
            "working": lambda: self.working[1],
        }
        return self._by_row(kinds[check_choice("type", type, kinds)](), "residual")

    def predicted(self, newdata: Any, with_se: bool) -> tuple[Floats, pd.Index]:
        """The linear predictor and, in a second row if asked, its SE; NaN where the data is incomplete."""
        places: Rows = slice(None)
        if newdata is None:
            frame, rows, index = self.sample.frame, self.sample.rows, self.sample.index
        else:
            frame, rows = new_rows(self.linear.design, self.sample.frame, newdata)
            index, places = frame.table.data.index, rows
            self._check_estimable(frame, rows)
        values = np.full((2 if with_se else 1, len(index)), np.nan)
        values[0, places] = self.linear.predictor(frame, rows)
        if with_se:
            values[1, places] = self.linear.by_row(
                lambda z: self._spread_of(self.linear.whitened(z)), frame, rows
            )
        return values, index

    def _check_estimable(self, frame: Frame, rows: Rows) -> None:
        if count := int(self.linear.inestimable(frame, rows).sum()):
            if self.linear.strict:
                raise FitError("this resample lacks a level that these predictions need.")
            warn(
                f"{count} of the new rows break a collinearity that the fit's rows have, so their "
                "predictions depend on which column was dropped. They take its coefficient as 0, as in R."
            )

    def _call(self, function: str, *options: str) -> str:
        named = (
            f"{name} = {given if isinstance(given, str) else '<vector>'}"
            for name, given in zip(["subset", "weights"], self.sample.given[::-1])
            if given is not None
        )
        return f"{function}({', '.join([f'formula = {self.terms.text}', *options, *named])})"

    def _notes(self) -> list[str]:
        return [f"Standard errors: {self.covariance.label}"] if self.covariance else []

    def _by_column(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values, index=self._names.view(), name=name, copy=True)

    def _by_row(self, values: Floats, name: str) -> pd.Series:
        return pd.Series(values, index=self.sample.index, name=name, copy=True)


def check_fit(name: str, fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise ArgumentError(f"{name} needs a fit from lm or glm; got {type(fit).__name__}.")
    return fit
