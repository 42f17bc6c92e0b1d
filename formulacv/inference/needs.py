"""The capabilities that some tests and diagnostics need of an estimate, beyond its standard errors."""

from typing import TYPE_CHECKING, Any, Protocol

import pandas as pd

from formulacv.contract.capabilities import capability, offers, require
from formulacv.contract.estimate import Estimate
from formulacv.formula.values import Floats
from formulacv.resampling.resamples import Integers
from formulacv.verbs.parametric_fit import parametric_of

if TYPE_CHECKING:
    from formulacv.models.plm.panel import Panel
    from formulacv.models.regression.linear import Linear


@capability("a deviance", "Use lrtest or waldtest.")
class HasDeviance(Protocol):
    """An estimate that minimises a deviance or a sum of squares."""

    @property
    def deviance(self) -> float: ...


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


class MayHaveInstruments(Protocol):
    @property
    def is_instrumented(self) -> bool: ...


def has_instruments(estimate: Estimate) -> bool:
    return offers(estimate, MayHaveInstruments) and estimate.is_instrumented


def regression_of(verb: str, fit: object) -> Any:
    """The estimate of a fit that `verb` needs to be generalised linear."""
    return require(verb, parametric_of(verb, fit), GeneralisedLinear)


def panel_of(verb: str, fit: object) -> Any:
    """The estimate of a fit that `verb` needs to be of a panel model."""
    return require(verb, parametric_of(verb, fit), PanelRegression)
