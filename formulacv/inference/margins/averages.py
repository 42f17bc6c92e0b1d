"""The rows that a margin averages over, their predictions at other values, and the table of results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.covariance.sandwich import robust
from formulacv.errors import (
    ArgumentError,
    DataError,
    FitError,
    check_choice,
    check_fraction,
    listed,
    suggest,
    warn,
)
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node, number_text
from formulacv.formula.times import dated, is_time
from formulacv.formula.values import Factor, Floats, Logical, Value, numbers, take
from formulacv.inference.covariances import parametric
from formulacv.inference.margins.derivatives import is_indicators
from formulacv.inference.margins.identification import Identification
from formulacv.inference.margins.weights import row_weights
from formulacv.inference.results import as_list
from formulacv.report.tables import Table
from formulacv.resampling.ids import codes
from formulacv.sample.gather import new_rows
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value, two_sided_p

_CATEGORIES = {"factor", "as.factor", "ordered", "as.ordered", "as.character", "C"}
# The names that marginaleffects has for sandwich's functions, as arguments of `robust`.
_ANDREWS = {"type": "HAC", "kernel": "Quadratic Spectral", "bw": "Andrews", "adjust": True}
_COVARIANCES: dict[str, dict[str, Any]] = {
    "HAC": _ANDREWS,
    "kernHAC": _ANDREWS | {"prewhite": 1},
    "NeweyWest": {"type": "HAC", "prewhite": 1},
    "HC": {"type": "HC3"},
    "robust": {"type": "HC3"},
    "stata": {"type": "HC2"},
}


class Margins(pd.DataFrame):
    """A frame of estimates with their intervals, which `plot` draws."""

    @property
    def _constructor(self) -> Any:
        return Margins

    def __repr__(self) -> str:
        return Table(self, index=False).to_text(120) if len(self) else super().__repr__()

    def plot(self, ax: Any = None) -> Any:
        """The estimates with their intervals; returns the axes."""
        from formulacv.report.plots.margins import margins_plot

        return margins_plot(self, ax)


def with_covariance(name: str, fit: Any, vcov: Any) -> Any:
    """The fit with the covariance that `vcov` gives, where names mean what they do in marginaleffects."""
    if isinstance(vcov, str) and vcov in _COVARIANCES:
        return robust(parametric(name, fit), **_COVARIANCES[vcov])
    return parametric(name, fit, vcov)


class Scenario(NamedTuple):
    """The rows with some variables set to other values."""

    frame: Frame
    # For each group, the average of the means, and then its derivatives by the fit's effects.
    totals: Floats
    # Whether fixed effects absorb one of the variables that were set.
    absorbed: bool


class Average(NamedTuple):
    """For each group, a margin followed by its derivatives, and whether the fit determines it."""

    totals: Floats
    identified: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Averages:
    """The rows to average over. `groups` has each group's labels, positions, and weights that sum to one."""

    fit: Any
    sample: Sample
    groups: list[tuple[dict[str, Any], Any, Floats]]
    nodes: list[Node]
    variables: dict[str, Node]
    # The type of prediction that is averaged.
    type: str

    @classmethod
    def of(cls, fit: Any, newdata: Any, by: Any, type: str | None, wts: Any) -> "Averages":
        types = fit.prediction_types
        type = check_choice("type", type or ("response" if "response" in types else types[0]), types)
        sample, nodes = fit.sample, [node for design in fit.designs for node in design.terms.predictors]
        if isinstance(newdata, str):
            raise ArgumentError(
                "newdata must be rows of data, such as data.mean(numeric_only=True).to_frame().T."
            )
        if newdata is not None:
            sample = Sample(*new_rows(fit.designs, sample.frame, newdata))
            if (lost := len(sample.frame) - len(sample)) or not len(sample):
                raise DataError(f"newdata must have complete rows to average over, but {lost:,} have gaps.")
        # Absorbed effects have a design without columns, and no covariance.
        effects = (node for one in fit.designs if not one.blocks for node in one.terms.predictors)
        absorbed = {name for node in effects for name in node.names()}
        variables = {
            name_of(one): one
            for node in nodes
            for one in _leaves(node, sample.frame)
            if len(fit.sample.frame[one]) == len(fit.sample.frame) > 1 and name_of(one) not in absorbed
        }
        members = _members(sample, as_list(by))
        weights = row_weights(fit, sample, wts, alone=len(members) == len(sample))
        groups = [
            (labels, at, weights[at] / weights[at].sum()) for labels, at in members if weights[at].any()
        ]
        return cls(fit, sample, groups, nodes, variables, type)

    @cached_property
    def identification(self) -> Identification:
        return Identification(self.fit, self.sample, [(at, shares) for _, at, shares in self.groups])

    def chosen(self, names: Any) -> list[str]:
        if isinstance(names, pd.DataFrame):
            raise ArgumentError("the second argument is variables, and not R's newdata; write newdata=.")
        for name in as_list(names):
            if name not in self.variables:
                hint = suggest(name, self.variables) or f" It has {listed(self.variables)}."
                raise ArgumentError(f"{self.fit.formula} has no variable {name!r} to vary.{hint}")
        return as_list(names)

    def seen(self, variable: Node) -> Value:
        """A variable in the rows that were fitted."""
        return take(self.fit.sample.frame[variable], self.fit.sample.rows)

    def levels(self, variable: Node) -> list[tuple[Any, Value]] | None:
        """If a variable is categorical, the label of each level, and the variable with that in every row."""
        seen, n = self.seen(variable), len(self.sample.frame)
        if isinstance(seen, Factor):
            used = np.flatnonzero(seen.counts())
            return [(seen.levels[at], replace(seen, codes=np.full(n, at))) for at in used]
        if isinstance(seen, Logical):
            return [("FALSE", Logical(np.zeros(n))), ("TRUE", Logical(np.ones(n)))]
        parts = (one for node in self.nodes for one in node.walk())
        calls = (one for one in parts if one.function in _CATEGORIES or is_indicators(one, self.sample.frame))
        values = numbers(seen)
        if any(one.args[0].key == variable.key for one in calls) or ((values == 0) | (values == 1)).all():
            firsts = np.unique(values, return_index=True)[1]
            return [(values[at], take(seen, np.full(n, at))) for at in firsts] if len(firsts) > 1 else None
        return None

    def settings(self, variable: Node, wanted: Any) -> list[tuple[Any, Value]]:
        if (levels := self.levels(variable)) and wanted is None:
            return levels
        if isinstance(seen := self.seen(variable), Factor | Logical):
            known = dict(levels or [])
            labels = [
                str(one).upper() if isinstance(seen, Logical) else label_text(one) for one in as_list(wanted)
            ]
            if unknown := [label for label in labels if label not in known]:
                raise ArgumentError(f"{variable.text} has no level {unknown[0]!r}. It has {listed(known)}.")
            return [(label, known[label]) for label in labels]
        if wanted is None:
            # Tukey's five numbers, whose hinges are the medians of the halves.
            ordered = np.sort(numbers(seen))
            halves = ordered[: (len(ordered) + 1) // 2], ordered, ordered[len(ordered) // 2 :]
            wanted = np.unique([ordered[0], *map(np.median, halves), ordered[-1]])
        if not all(isinstance(one, int | float | np.number) and np.isfinite(one) for one in as_list(wanted)):
            raise ArgumentError(
                f"{variable.text} is a number, so it must be set to numbers; got {wanted!r:.60}."
            )
        return [(one, like(seen, np.full(len(self.sample.frame), float(one)))) for one in as_list(wanted)]

    def scenario(
        self, values: Mapping[Node, Value], held: Sequence[Node] = (), scale: Floats | None = None
    ) -> Scenario:
        """With some variables at other `values`, and the parts that are `held` as they were."""
        frame = self.sample.frame
        if values:
            kept = {node.key: frame[node] for node in held}
            frame = frame.varied(self.nodes, {node.key: value for node, value in values.items()} | kept)
        return Scenario(frame, self._totals(frame, scale), any(map(self.identification.absorbs, values)))

    def level(self, scenario: Scenario) -> Average:
        return Average(
            scenario.totals, self.identification.of_level(scenario.frame) & (not scenario.absorbed)
        )

    def change(self, low: Scenario, high: Scenario, scale: Floats | float = 1.0) -> Average:
        identified = self.identification.of_change(low.frame, high.frame, scale)
        return Average(high.totals - low.totals, identified & (not high.absorbed))

    def _totals(self, frame: Frame, scale: Floats | None) -> Floats:
        """For each group, the average of the means times `scale`, and then its derivatives."""
        for factor in (factor for design in self.fit.designs for factor in design.factors):
            factor.check_known(frame, self.sample.rows)
        scaled = [(at, share if scale is None else share * scale[at]) for _, at, share in self.groups]
        with np.errstate(all="ignore"):
            return np.array(
                [
                    self.fit.summed_predictions(self.type, frame, self.sample.rows_at(at), share)
                    for at, share in scaled
                ]
            )

    def table(self, found: list[tuple[dict[str, Any], Average]], level: float, differences: bool) -> Margins:
        if not found:
            raise ArgumentError("variables gives no values to average at.")
        fit, labels, rows = self.fit, [], []
        # A fit that predicts several classes has a column for each.
        classes = (
            [{"group": name} for name in fit.response_on(fit.sample).levels]
            if found[0][1].totals.ndim > 2
            else [{}]
        )
        unidentified = []
        for label, (totals, identified) in found:
            what = label.get("term") or listed(label.values()) or "these rows"
            if np.isnan(totals[identified, 0]).any():
                raise FitError(
                    f"for {what}, some rows' predictions or slopes do not exist, as for sqrt at 0."
                )
            if not identified.all():
                unidentified.append(what)
            for (group, *_), total, is_known in zip(self.groups, totals, identified):
                labels += [one | label | group for one in classes]
                rows += list(np.where(is_known, total, np.nan).reshape(len(total), -1).T)
        estimates, gradients = np.array(rows)[:, 0], np.array(rows)[:, 1:]
        gradients = np.nan_to_num(gradients) if unidentified else gradients
        if unidentified:
            warn(
                f"the margins for {listed(dict.fromkeys(unidentified), 5)} are NaN where the fit does not "
                "determine them, because of fixed effects or collinear columns."
            )
        if np.isnan(fit.estimates).any() and not self.identification.collinearities:
            warn("some coefficients have no estimate. Margins take them as 0, so read them with care.")
            estimates[~gradients.any(axis=1) & (estimates == 0)] = np.nan
        errors = np.where(np.isnan(estimates), np.nan, fit.error_of(gradients))
        if fit.absorbed and not (differences and fit.family.is_linear):
            # The covariance leaves out the absorbed effects, which cancel only in a linear model's slopes.
            errors = np.full(len(errors), np.nan)
        # As in R, the tests are z tests. Clusters bring their own df.
        df = fit.df_of(gradients) if fit.covariance and fit.covariance.clusters else np.inf
        if fit.covariance and fit.covariance.groups and not fit.covariance.clusters:
            # Under Driscoll and Kraay's covariance, too few periods may inform an average.
            df = np.where(np.isnan(fit.df_of(gradients)), np.nan, df)
        reach = critical_value(check_fraction("conf_level", level), df) * errors
        with np.errstate(all="ignore"):
            statistics = estimates / np.where(errors > 0, errors, np.nan)
        columns = {"estimate": estimates, "std_error": errors, "statistic": statistics}
        columns |= {"p_value": two_sided_p(statistics, df)}
        columns |= {"conf_low": estimates - reach, "conf_high": estimates + reach}
        return Margins(pd.concat([pd.DataFrame(labels), pd.DataFrame(columns)], axis=1))


def _members(sample: Sample, by: list[Any]) -> list[tuple[dict[str, Any], Any]]:
    """Each group's labels and positions."""
    if not all(isinstance(name, str) for name in by):
        raise ArgumentError("by must be the name of a column, or a list of names.")
    columns = {name: sample.capturing("by", name).vector("by", name) for name in by}
    members: list[Any] = [slice(None)]
    if columns:
        keys = pd.DataFrame({name: codes("by", column) for name, column in columns.items()})
        members = [at for _, at in sorted(keys.groupby(list(keys), observed=True).indices.items())]
    return [({name: column.iloc[at[0]] for name, column in columns.items()}, at) for at in members]


def _leaves(node: Node, frame: Frame) -> Iterator[Node]:
    """The variables in an expression."""
    if (
        node.kind == "member"
        or node.key in frame.table.outside
        or (node.kind == "name" and node.value in frame.table)
    ):
        yield node
    else:
        read = (arg for at, arg in enumerate(node.args) if not frame.table.ignores(node, at))
        yield from (leaf for arg in read for leaf in _leaves(arg, frame))


def name_of(variable: Node) -> str:
    return variable.value if variable.kind == "name" else variable.text


def like(value: Value, values: Floats) -> Value:
    """Other numbers, of the type that `value` has, such as dates."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "iuf":
        return values
    if is_time(value):
        return dated(value, values)
    raise ArgumentError(
        "a margin needs a variable of numbers, dates or categories; name those with variables=."
    )


def label_text(label: Any) -> str:
    return label if isinstance(label, str) else number_text(float(label))
