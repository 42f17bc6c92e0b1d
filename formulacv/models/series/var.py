"""Vector autoregressions, as the vars package has them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self, cast

import numpy as np
import pandas as pd

from formulacv.contract.estimate import Estimate, Search
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, LimitError, check_choice, check_count, checked
from formulacv.formula.lag_terms import lag_of, summed
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.language.terms import Terms, expand
from formulacv.inputs import Column, Data
from formulacv.models.series.r_calls import system_and_regressors
from formulacv.models.series.var_columns import TRENDS, System
from formulacv.models.series.var_estimate import VarEstimate
from formulacv.models.series.var_fit import VarFit
from formulacv.report.tables import Table, Tabular
from formulacv.sample.gather import as_table
from formulacv.sample.problem import Problem
from formulacv.verbs.registry import Example, register

if TYPE_CHECKING:
    from formulacv.selection.comparison.setting import Setting

MOST_LAGS = 1000
_CRITERIA = ("AIC", "HQ", "SC", "FPE")


@dataclass(frozen=True, eq=False, repr=False)
class VectorAutoregression(Model):
    """The model of `VAR`. Its three formulas have the series, their lags, and any other regressors.

    With the lags in a formula, the candidates of a comparison all leave out the periods that those use up.
    """

    p: int | None = None
    type: str = "const"
    season: int | None = None
    exogen: str | None = None
    lag_max: int | None = None
    ic: str | None = None
    # Whether its likelihood and its df are those of the first equation, as they must be in a comparison.
    of_first: bool = field(default=False, kw_only=True)

    function = "VAR"
    needs_order = True

    def __post_init__(self) -> None:
        check_choice("type", self.type, TRENDS)
        for name, least in {"p": 1, "season": 2, "lag_max": 1}.items():
            if getattr(self, name) is not None:
                vars(self)[name] = check_count(name, getattr(self, name), least)
        if self.ic is not None:
            check_choice("ic", self.ic, _CRITERIA)
        if (self.p and self.lag_max) or (self.ic and not self.lag_max):
            raise ArgumentError("give either p, or lag_max for the criterion ic to choose p.")
        if self.longest_lag > MOST_LAGS:
            raise LimitError(f"a VAR can have at most {MOST_LAGS:,} lags; got {self.longest_lag:,}.")
        if not isinstance(self.exogen, str | None):
            raise ArgumentError("with a formula, exogen is one too, as in exogen='~ oil + season()'.")

    @property
    def longest_lag(self) -> int:
        return self.lag_max or self.p or 1

    @property
    def formulas(self) -> tuple[Formula, ...]:
        response = self.formula.left
        if response is None:
            return (self.formula,)
        series = [response, *expand(self.formula).predictors]
        lags = [lag_of(node, lag) for lag in range(1, self.longest_lag + 1) for node in series]
        outside = parse_formula(f"~ {(self.exogen or '1').lstrip('~ ')}")
        # A grid or a fit may have fixed some names in the regressors, which still print as they did.
        outside = next((other for other in self.others if other.right.text == outside.right.text), outside)
        return self.formula, Formula(response, summed(lags)), Formula(response, outside.right)

    def rewritten(self, change: Callable[[Formula], Formula]) -> Self:
        return replace(self, formula=change(self.formula), others=(change(self.formulas[-1]),))

    def predicting_terms(self, parts: Sequence[Terms]) -> Sequence[Terms]:
        return parts[2:]

    def within(self, setting: "Setting") -> Model:
        return setting.on_target(replace(self, of_first=True))

    def estimate(self, problem: Problem) -> VarEstimate:
        system = System.of(problem, self.longest_lag, self.type, self.season)
        if not self.lag_max:
            return VarEstimate.of(self, problem, system)
        orders = LagOrders.of(system)
        p = int(orders.selection[f"{self.ic or 'AIC'}(n)"])
        chosen = replace(self, p=p, lag_max=None, ic=None)
        return replace(VarEstimate.of(chosen, problem, replace(system, order=p)), search=Search(self, orders))

    def winner(self, estimate: Estimate) -> tuple[Model, Problem] | None:
        return (estimate.model, estimate.problem) if self.lag_max else None


@dataclass(frozen=True, eq=False, repr=False)
class LagOrders(Tabular):
    """What `VARselect` returns. `criteria` has a column for each number of lags."""

    criteria: pd.DataFrame

    @classmethod
    def of(cls, system: System) -> "LagOrders":
        """The criteria of each order up to the system's, all on its rows."""
        n = len(system.span.periods)
        count = len(system.names)
        columns = {}
        for order in range(system.order, 0, -1):
            solved = replace(system, order=order).solved()
            width = len(solved.coefficients)
            log_determinant = np.linalg.slogdet(solved.squares / n)[1]
            penalties = np.array([2, 2 * np.log(np.log(n)), np.log(n)]) * count * width / n
            prediction_error = ((n + width) / (n - width)) ** count * np.exp(log_determinant)
            columns[order] = [*(log_determinant + penalties), prediction_error]
        return cls(pd.DataFrame(columns, [f"{name}(n)" for name in _CRITERIA]).sort_index(axis=1))

    @property
    def selection(self) -> pd.Series:
        """The number of lags that each criterion picks."""
        return self.criteria.idxmin(axis=1)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each number of lags."""
        return self.criteria.T.rename_axis("p")

    def _table(self) -> Table:
        picks = {(order - 1, name) for name, order in self.selection.items()}
        return Table(self.table.reset_index(), picks, index=False, legend="each criterion's pick")


_WHOLE_SYSTEM = "Its likelihood is the whole system's. In a comparison it is the first equation's."
_OF_ALL_SERIES = "Every series is a response, so its units change the system's likelihood."


@register(
    VectorAutoregression,
    Example(
        options={"index": "period", "p": 2},
        terms=("x", "w"),
        exempt={"log_score_matches_likelihood": _WHOLE_SYSTEM, "units": _OF_ALL_SERIES},
    ),
)
def VAR(
    formula: object = None,
    data: Data | int | None = None,
    type: str = "const",
    season: int | None = None,
    exogen: object = None,
    lag_max: int | None = None,
    ic: str | None = None,
    *,
    p: int | None = None,
    y: object = None,
    index: str | None = None,
    subset: Column | None = None,
) -> VarFit:
    """Fit a vector autoregression: each series on `p` lags of them all, by least squares.

    ``VAR("y ~ x + z", data, p=2)`` is a system of those three series. Or pass a frame of the series, as in
    R: ``VAR(frame, p=2)``. The first is the one that `forecast`, `fitted` and a comparison are about.

    - `type` adds "const", "trend", "both" or "none". `season` adds centred dummies for that many seasons.
    - `exogen` has other regressors: a formula such as ``"~ oil"``, or beside a frame their values.
    - `p` is 1 by default. With `lag_max`, it is chosen by `ic`: "AIC" (the default), "HQ", "SC" or "FPE".

    R: ``vars::VAR(y, p, type, season, exogen, lag.max, ic)``

    >>> from formulacv import VAR, load_data
    >>> fit = VAR("unemp ~ tbilrate", load_data("macro"), p=2)
    >>> fit.coef().round(2)
              unemp.l1  tbilrate.l1  unemp.l2  tbilrate.l2  const
    unemp         1.60        -0.02     -0.66         0.04   0.21
    tbilrate     -0.43         0.96      0.44        -0.01   0.16
    """
    options = {"type": type, "season": season, "lag_max": lag_max, "ic": ic}
    if not isinstance(formula, str):
        series, p = _as_r_takes(formula, y, data, p, "p")
        text, frame, outside = system_and_regressors(series, exogen)
        return VAR(text, frame, p=p, exogen=outside, index=index, subset=subset, **options)  # type: ignore[arg-type]
    if y is not None:
        raise ArgumentError("with a formula, the series are in data=, and not in y=.")
    table = as_table(cast(Data | None, data)).with_index(index)
    model = VectorAutoregression.of(
        _without_dot(formula, table.columns, table.indexed_by), p=p, exogen=exogen, **options
    )
    estimate = model.estimate(model.problem(table, subset=subset))
    if estimate.search:
        # As in R, the order that was chosen is fitted to all the periods that it can use.
        chosen = estimate.model
        estimate = replace(chosen.estimate(chosen.problem(table, subset=subset)), search=estimate.search)
    return VarFit(estimate)


@checked
def VARselect(
    formula: object = None,
    data: Data | int | None = None,
    type: str = "const",
    season: int | None = None,
    exogen: object = None,
    *,
    lag_max: int | None = None,
    y: object = None,
    index: str | None = None,
    subset: Column | None = None,
) -> LagOrders:
    """Four criteria for each number of lags up to `lag_max`, which is 10 by default, all on the same periods.

    The other arguments are those of `VAR`. The result has `selection` and `criteria`.

    R: ``vars::VARselect(y, lag.max, type, season, exogen)``

    >>> from formulacv import VARselect, load_data
    >>> VARselect("unemp ~ tbilrate", load_data("macro"), lag_max=4).selection.to_dict()
    {'AIC(n)': 4, 'HQ(n)': 2, 'SC(n)': 2, 'FPE(n)': 4}
    """
    if not isinstance(formula, str):
        formula, lag_max = _as_r_takes(formula, y, data, lag_max, "lag_max")
        data = y = None
    most = 10 if lag_max is None else lag_max
    path = VAR(formula, data, type, season, exogen, most, y=y, index=index, subset=subset).path
    assert isinstance(path, LagOrders)
    return path


def _as_r_takes(
    first: object, y: object, second: object, lags: int | None, name: str
) -> tuple[object, int | None]:
    """The series and the number of lags. R's call has them first and second, or under their names."""
    if (first is None) == (y is None) or (second is not None and lags is not None):
        raise ArgumentError(f"pass a formula and its data, or else the series and then {name}, each once.")
    return y if first is None else first, lags if second is None else check_count(name, second)


def _without_dot(formula: str, columns: Sequence[str], index: Sequence[str]) -> str:
    """The formula with any dot written out as the columns, other than the time."""
    terms = expand(parse_formula(formula), [name for name in columns if name not in index])
    return terms.formula().text if terms.dotted else formula
