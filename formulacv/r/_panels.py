"""The functions of fixest and plm that are methods here."""

from typing import Any

import numpy as np
import pandas as pd

import formulacv
from formulacv.contract.capabilities import offers
from formulacv.errors import ArgumentError, check_choice, check_flag, checked
from formulacv.formula.table import Table
from formulacv.inference.covariances import parametric
from formulacv.inference.needs import PanelRegression, absorbed_effects, panel_of
from formulacv.inputs import Data, TimeIndex
from formulacv.r._stats import _call, _unwrapped
from formulacv.r._summary import _r_table, in_equation, named_equation
from formulacv.verbs.fit import estimate_of


@checked
def fixef(object: object, effect: str | None = None, type: str = "level") -> Any:
    """The absorbed effects. A `plm` fit gives one Series, of `type` "level", "dfirst" or "dmean"."""
    found = _call("fixef", object)
    if not offers(estimate_of("fixef", object), PanelRegression):
        if effect or type != "level":
            raise ArgumentError("effect= and type= are for plm fits; take the effect that you want by name.")
        return found
    object = panel_of("fixef", object)
    names = {way: name for way, name in zip(["individual", "time"], object.panel.names) if name in found}
    name = names[check_choice("effect", effect or next(iter(names)), names)]
    own = found[name]
    if check_choice("type", type, ["level", "dfirst", "dmean"]) == "dfirst":
        return own.iloc[1:] - own.iloc[0]
    if type == "dmean":
        effects = absorbed_effects(object)
        counts = effects.levels.effects.at(object.weighted_rows).counts[
            effects.spans[list(found).index(name)]
        ]
        return own - np.average(own, weights=counts[counts > 0])
    # The levels of one effect are those at the first level of the other.
    return own + sum(other.iloc[0] for other in found.values() if other is not own)


def coeftable(object: object, vcov: object = None, **options: Any) -> pd.DataFrame:
    """The table of coefficients. `vcov` is a name such as "hetero", or give `cluster`."""
    fit = _unwrapped(object)
    equation, vcov = named_equation(fit, vcov, options)
    return in_equation(fit, _r_table(parametric("coeftable", fit, vcov, **options)), equation)


def se(object: object, vcov: object = None, **options: Any) -> pd.Series:
    """The standard errors of `coeftable`."""
    return coeftable(object, vcov, **options)["Std. Error"]


@checked
def ercomp(
    object: object,
    data: Data | None = None,
    effect: str | None = None,
    method: str | None = None,
    *,
    index: TimeIndex | None = None,
) -> pd.DataFrame:
    """The variance components of a random-effects fit, or of a formula's by plm's `random_method`."""
    if isinstance(object, str):
        fit = formulacv.plm(
            object,
            data,
            model="random",
            effect=effect or "individual",
            random_method=method or "swar",
            index=index,
        )
        return fit.ercomp()
    if any(option is not None for option in (data, effect, method, index)):
        raise ArgumentError("a fit has its own components. For others, write ercomp(formula(fit), data).")
    return _call("ercomp", object)


@checked
def pdata_frame(x: Data, index: TimeIndex | None = None, drop_index: bool = True) -> pd.DataFrame:
    """The frame with its unit and time as its index, where `plm`, lags and formulas find them.

    With ``drop_index=False`` they also stay as columns, as they do by default in R.
    """
    table = Table(x)
    table = table.with_index(table.columns[:2] if index is None else index)
    if len(table.indexed_by) != 2:
        raise ArgumentError("index must name the unit and the time, as in index=['firm', 'year'].")
    table.timed()
    return table.whole().set_index(list(table.indexed_by), drop=check_flag("drop_index", drop_index))


@checked
def Between(x: pd.Series, effect: str = "individual", *, na_rm: bool = False) -> pd.Series:
    """For each row of a column of `pdata_frame`, the mean of its unit, or with `effect` "time" its period."""
    means = between(x, effect, na_rm=na_rm)
    return means.reindex(x.index.get_level_values(int(effect == "time"))).set_axis(x.index)


@checked
def between(x: pd.Series, effect: str = "individual", *, na_rm: bool = False) -> pd.Series:
    """The same means, with one for each unit or period."""
    if not (isinstance(x, pd.Series) and x.index.nlevels == 2 and x.dtype.kind in "iufb"):
        raise ArgumentError("this needs a numeric column of a panel, such as pdata_frame(data)['x'].")
    level = int(check_choice("effect", effect, ["individual", "time"]) == "time")
    groups = x.groupby(level=level, observed=True)
    return groups.mean().where((groups.count() == groups.size()) | check_flag("na_rm", na_rm))


@checked
def Within(x: pd.Series, effect: str = "individual", *, na_rm: bool = False) -> pd.Series:
    """Each value less its `Between`."""
    return x - Between(x, effect, na_rm=na_rm).to_numpy()
