"""`lmer` and `glmer`, and the fit that they return."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from formulacv.contract.criteria import information_criteria
from formulacv.errors import ArgumentError, check_flag
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.mixed.estimate import MixedEstimate
from formulacv.models.mixed.linear import LmerEstimate
from formulacv.models.mixed.model import GeneralisedMixedModel, LinearMixedModel
from formulacv.report.mixed import mixed_summary
from formulacv.report.summary import dropped_lines
from formulacv.report.tables import Printout
from formulacv.verbs.coefficients import covariance_notes, statistic_letter
from formulacv.verbs.fit import as_fit, by_partition
from formulacv.verbs.parametric_fit import ParametricFit
from formulacv.verbs.registry import Example, register


@as_fit.register(MixedEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class MixedFit(ParametricFit):
    """What `glmer` returns. `coef` gives the fixed effects, and `df` is the effective df."""

    _estimate: MixedEstimate

    def fixef(self) -> pd.Series:
        """The fixed effects. R: ``fixef(fit)``."""
        return self.coef()

    def ranef(self) -> dict[str, pd.DataFrame]:
        """For each grouping factor, its levels' random effects. R: ``ranef(fit)``."""
        estimate = self._estimate
        return {
            group.name: pd.DataFrame((group.scaling @ effects).T, group.levels.names, group.column_names)
            for group, effects in zip(estimate.groups, estimate.scaled_effects)
        }

    def variances(self) -> pd.DataFrame:
        """A row for each variance and covariance: `grp var1 var2 vcov sdcor`.

        `sdcor` is a standard deviation, or where `var2` is given a correlation.

        R: ``as.data.frame(VarCorr(fit))``
        """
        return pd.DataFrame(self._variance_rows(), columns=["grp", "var1", "var2", "vcov", "sdcor"])

    @property
    def is_singular(self) -> bool:
        """Whether a variance is 0, or a correlation is 1 or -1. R: ``isSingular(fit)``."""
        return self._estimate.is_singular

    @by_partition
    def predict(
        self,
        newdata: Data | None = None,
        *,
        re_form: str | None = None,
        allow_new_levels: bool = False,
        **options: Any,
    ) -> pd.Series | pd.DataFrame:
        """As for any fit with standard errors. The predictions have each group's random effects.

        ``re_form="NA"`` leaves those out. A level that the fit never saw is an error, unless
        `allow_new_levels` gives it effects of 0.

        R: ``predict(fit, newdata, re.form = NA, allow.new.levels)``
        """
        if re_form is not None and str(re_form).replace(" ", "") not in ("NA", "nan", "<NA>", "~0"):
            raise ArgumentError(
                f"re_form must be None, for every random effect, or 'NA', for none; got {re_form!r}."
            )
        allows = check_flag("allow_new_levels", allow_new_levels)
        estimate = self._estimate
        if allows or re_form is not None:
            estimate = replace(estimate, is_of_population=re_form is not None, allows_new_levels=allows)
        return ParametricFit(estimate).predict(newdata, **options)

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``, with lmerTest's df and p-values."""
        estimate = self._estimate
        counts = {group.name: len(group.levels.keys) for group in estimate.groups}
        notes = [*dropped_lines(estimate.sample.dropped), *covariance_notes(estimate)]
        if self.is_singular:
            notes.append("The fit is singular: a variance is 0, or a correlation is 1 or -1.")
        tables = self.variances(), counts, self.tidy(), statistic_letter(estimate), self.glance()
        return Printout(mixed_summary(self._heading(), self.formula, *tables, notes))

    def _heading(self) -> list[str]:
        family = self._estimate.family
        return [
            "Generalized linear mixed model fit by maximum likelihood (Laplace Approximation)",
            f" Family: {family.title}  ( {family.link} )",
        ]

    def _variance_rows(self) -> Iterator[tuple[str, str | None, str | None, float, float]]:
        estimate = self._estimate
        for group, covariance in zip(estimate.groups, estimate.covariances):
            names = group.column_names
            deviations = np.sqrt(covariance.diagonal())
            for start, width in zip(np.cumsum([0, *group.widths]), group.widths):
                own = range(start, start + width)
                for at in own:
                    yield group.name, names[at], None, covariance[at, at], deviations[at]
                for first, second in combinations(own, 2):
                    correlation = covariance[first, second] / (
                        deviations[first] * deviations[second] or np.nan
                    )
                    yield group.name, names[first], names[second], covariance[first, second], correlation


@as_fit.register(LmerEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class LmerFit(MixedFit):
    """What `lmer` returns. It has the methods of a `MixedFit`, and its `tidy` has Satterthwaite's `df`."""

    _estimate: LmerEstimate

    @property
    def sigma(self) -> float:
        """The errors' standard deviation. R: ``sigma(fit)``."""
        return self._estimate.sigma

    @property
    def log_lik(self) -> float:
        """As in R, this and the criteria of `glance` are the restricted ones for a fit by REML.

        `anova`, `lrtest`, `step` and comparisons refit by maximum likelihood.
        """
        return self._estimate.own_log_lik

    def tidy(
        self, *, conf_int: bool = False, level: float = 0.95, exponentiate: bool = False
    ) -> pd.DataFrame:
        table = super().tidy(conf_int=conf_int, level=level, exponentiate=exponentiate)
        table.insert(3, "df", self._estimate.coefficient_df)
        return table

    def glance(self) -> pd.Series:
        estimate = self._estimate
        criteria = information_criteria(self.log_lik, estimate.parameters, self.nobs)
        return pd.Series(
            {"sigma": self.sigma, "df": self.df, "log_lik": self.log_lik, **criteria, "nobs": self.nobs}
        )

    def _heading(self) -> list[str]:
        method = "REML" if self._estimate.model.REML else "maximum likelihood"
        tests = "" if self._estimate.covariance else ". t-tests use Satterthwaite's method"
        return [f"Linear mixed model fit by {method}{tests}"]

    def _variance_rows(self) -> Iterator[tuple[str, str | None, str | None, float, float]]:
        yield from super()._variance_rows()
        yield "Residual", None, None, self.sigma**2, self.sigma


_RESTRICTED = {"units": "The restricted likelihood depends on the fixed columns' units."}
_EXEMPT = {
    "prediction_errors": "Its se_fit also has the uncertainty of the random effects.",
    "log_score_matches_likelihood": "Its likelihood is for new groups, and its log score for the known ones.",
}


@register(
    LinearMixedModel,
    Example("y ~ {terms} + (1 | firm)", exempt=_EXEMPT | _RESTRICTED),
    Example("y ~ {terms} + (dose | firm)", {"REML": False}, exempt=_EXEMPT),
)
def lmer(
    formula: str,
    data: Data | None = None,
    *,
    REML: bool = True,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    index: TimeIndex | None = None,
) -> LmerFit:
    """Fit a linear mixed model, in which some coefficients differ at random between groups.

    `(1 | g)` is a random intercept, `(x | g)` adds a slope that is correlated with it, and `(x || g)` one
    that is not. `(1 | a/b)` nests `b` in `a`, and `(1 | a) + (1 | b)` crosses them.
    `weights` are precisions. A variance of 0 is no error, and `is_singular` reports it.

    R: ``lmerTest::lmer(formula, data, REML, subset, weights, offset)``

    >>> from formulacv import lmer, load_data
    >>> lmer("invest ~ value + (1 | firm)", load_data("grunfeld")).tidy()[["estimate", "df"]].round(2)
                 estimate     df
    (Intercept)    -32.70  10.30
    value            0.17  42.58
    """
    model = LinearMixedModel.of(formula, REML=REML)
    problem = model.problem(
        data, weights=weights, subset=subset, offset=offset, contrasts=contrasts, index=index
    )
    return LmerFit(model.estimate(problem))


@register(GeneralisedMixedModel, Example("count ~ {terms} + (1 | firm)", {"family": "poisson"}, _EXEMPT))
def glmer(
    formula: str,
    data: Data | None = None,
    *,
    family: str,
    link: str | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    contrasts: dict[str, Any] | None = None,
    index: TimeIndex | None = None,
) -> MixedFit:
    """Fit a mixed model of the binomial or poisson `family`, by Laplace's approximation to its likelihood.

    The random terms are as in `lmer`, and the response and the links as in `glm`.

    R: ``lme4::glmer(formula, data, family, subset, weights, offset)``

    >>> from formulacv import glmer, load_data
    >>> fit = glmer("I(mpg > 25) ~ log(weight) + (1 | year)", load_data("auto"), family="binomial")
    >>> fit.coef().round(1).tolist()
    [121.9, -15.6]
    """
    model = GeneralisedMixedModel.of(formula, family=family, link=link)
    problem = model.problem(
        data, weights=weights, subset=subset, offset=offset, contrasts=contrasts, index=index
    )
    return MixedFit(model.estimate(problem))
