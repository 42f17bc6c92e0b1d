"""The capabilities that some tests and diagnostics need of an estimate, beyond its standard errors."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol, cast

import pandas as pd

from formulacv.contract.capabilities import capability, offers, require
from formulacv.contract.estimate import Estimate
from formulacv.errors import ArgumentError
from formulacv.formula.values import Floats, Rows
from formulacv.resampling.resamples import Integers
from formulacv.verbs.parametric_fit import parametric_of

if TYPE_CHECKING:
    from formulacv.formula.frame import Frame
    from formulacv.models.plm.estimate import PlmEstimate
    from formulacv.models.plm.panel import Panel
    from formulacv.models.regression.estimate import Regression
    from formulacv.models.regression.linear import Linear
    from formulacv.models.transformed.absorbed import Absorbed
    from formulacv.models.transformed.levels import Levels


@capability("a deviance", "Use lrtest or waldtest.")
class HasDeviance(Protocol):
    """An estimate that minimises a deviance or a sum of squares."""

    @property
    def deviance(self) -> float: ...


@capability("a null deviance", "For each term, use Anova.")
class HasNullDeviance(Protocol):
    """An estimate that knows the deviance of its model without any terms, and that model's residual df."""

    @property
    def null_deviance(self) -> float: ...
    @property
    def df_null(self) -> float: ...


@capability(
    "the single linear predictor of lm or glm", "Use one of those, with dummies for any fixed effects."
)
class GeneralisedLinear(Protocol):
    """An estimate whose mean is a function of one design's columns, as `Regression` describes."""

    @property
    def linear(self) -> "Linear": ...
    @property
    def y(self) -> Floats: ...
    @property
    def eta(self) -> Floats: ...
    @property
    def influence(self) -> pd.DataFrame: ...


@capability("the units and periods of a panel model", "Fit it with plm; model='pooling' is least squares.")
class PanelRegression(Protocol):
    """An estimate that transforms its columns within or between the units of a panel, as plm's does."""

    @property
    def panel(self) -> "Panel": ...
    @property
    def is_of_levels(self) -> bool: ...
    def check_groups(self, ids: Integers) -> None: ...


class HasEquations(Protocol):
    """An estimate of two equations, whose coefficients' names start with their equation's."""

    @property
    def equation_names(self) -> tuple[str, ...]: ...
    def of_equation(self, table: pd.DataFrame, name: str) -> pd.DataFrame: ...


class MayHaveInstruments(Protocol):
    """An estimate that may be by two-stage least squares."""

    @property
    def is_instrumented(self) -> bool: ...


class MayAbsorb(Protocol):
    """An estimate that sweeps any fixed effects out of its columns, and keeps what it learned of them."""

    @property
    def effects(self) -> "Absorbed | None": ...


class KnowsLevels(Protocol):
    """An estimate that keeps only the levels of its fixed effects, as those of treatment effects do."""

    @property
    def effect_levels(self) -> "Levels | None": ...


@capability("transformed columns", "Use model_matrix with a formula and its data.")
class TransformsColumns(Protocol):
    """An estimate by least squares on columns that are not simply its design's."""

    def model_columns(self, projected: bool = True) -> pd.DataFrame: ...


class OfQuantile(Protocol):
    """An estimate of a quantile. Its likelihood is only a device for fitting, so its ratios test nothing."""

    @property
    def tau(self) -> float: ...


class SolvedColumns(Protocol):
    """An estimate, or a part of one, whose linear predictor knows which of its columns are collinear."""

    @property
    def linear(self) -> "Linear": ...


class HasPredictor(Protocol):
    """An estimate that keeps its one linear predictor apart."""

    @property
    def part(self) -> SolvedColumns: ...


class HasPredictors(Protocol):
    """An estimate with several linear predictors, such as one for the counts and one for the zeros."""

    @property
    def parts(self) -> "Sequence[SolvedColumns]": ...


class IsCurve(Protocol):
    """An estimate whose formula is arithmetic in named parameters, and so has no terms."""

    def whitened_gradients(self, frame: "Frame", rows: Rows) -> Floats: ...


def has_instruments(estimate: Estimate) -> bool:
    return offers(estimate, MayHaveInstruments) and estimate.is_instrumented


def check_refittable(verb: str, estimate: Estimate) -> None:
    """Refuse an estimate whose model tunes itself on folds, which only its own call can draw."""
    if offers(estimate, IsCurve):
        raise ArgumentError(
            f"{verb} cannot change the terms of {estimate.title}, whose formula is arithmetic. Fit the other "
            "model with its own formula, and compare the two fits."
        )
    if estimate.model.schemes:
        raise ArgumentError(
            f"{verb} cannot change the terms of {estimate.model.label}, which tunes itself by "
            "cross-validation. Use update, and compare the fits."
        )


def quantile_of(estimate: Estimate) -> float | None:
    """The quantile that an estimate is of, or None if it is of a mean."""
    return estimate.tau if offers(estimate, OfQuantile) else None


def misfit_of(estimate: Estimate) -> float:
    """The deviance if there is one, and otherwise minus twice the log-likelihood."""
    return estimate.deviance if offers(estimate, HasDeviance) else -2 * estimate.log_lik


def linear_predictors(estimate: Estimate) -> "list[Linear]":
    """Each distinct linear predictor that an estimate shows. A user's own model may show none."""
    parts: Sequence[SolvedColumns] = []
    if offers(estimate, HasPredictors):
        parts = estimate.parts
    elif offers(estimate, HasPredictor):
        parts = [estimate.part]
    elif offers(estimate, SolvedColumns):
        parts = [estimate]
    return list({id(part.linear.solution): part.linear for part in parts}.values())


def absorbed_effects(estimate: Estimate) -> "Absorbed":
    """The fixed effects of an estimate whose `absorbed` names some."""
    if offers(estimate, MayAbsorb) and estimate.effects:
        return estimate.effects
    raise ArgumentError(f"this needs the fixed effects, which {estimate.title} does not keep. Use feols.")


def absorbed_levels(estimate: Estimate) -> "Levels | None":
    """The levels of an estimate's fixed effects, or None if it shows none."""
    if offers(estimate, KnowsLevels):
        return estimate.effect_levels
    return estimate.effects.levels if offers(estimate, MayAbsorb) and estimate.effects else None


def regression_of(verb: str, fit: object) -> "Regression":
    """The estimate of a fit that `verb` needs to be generalised linear."""
    return cast("Regression", require(verb, parametric_of(verb, fit), GeneralisedLinear))


def panel_of(verb: str, fit: object) -> "PlmEstimate":
    """The estimate of a fit that `verb` needs to be of a panel model."""
    return cast("PlmEstimate", require(verb, parametric_of(verb, fit), PanelRegression))
