"""The rows that a margin averages over, their predictions at other values, and the table of results."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.contract.capabilities import PREDICTIONS, offers
from formulacv.contract.parametric import Parametric
from formulacv.covariance.sandwich import robust
from formulacv.errors import (
    ArgumentError,
    DataError,
    FitError,
    check_choice,
    listed,
    quoted,
    suggest,
    warn,
)
from formulacv.formula.frame import Frame
from formulacv.formula.functions.groups import PANEL_MEANS
from formulacv.formula.language.syntax import Node, number_text
from formulacv.formula.times import dated, is_time
from formulacv.formula.values import Factor, Floats, Logical, Rows, Value, missing, numbers, take
from formulacv.inference.covariances import parametric
from formulacv.inference.margins.derivatives import is_indicators
from formulacv.inference.margins.hypotheses import Quantities
from formulacv.inference.margins.identification import Identification
from formulacv.inference.margins.table import Margins, Report
from formulacv.inference.margins.weights import row_weights
from formulacv.inference.results import as_list
from formulacv.inputs import Data
from formulacv.resampling.ids import codes
from formulacv.sample.gather import new_rows
from formulacv.sample.sample import Sample

Variables = TypeVar("Variables")
# The columns that name a row of the table, such as its term and its group, with their values.
Labels = Mapping[str, object]
# What R sorts a row of the table by, given its labels and the places of its class and its group.
Rank = Callable[[Labels, int, int], tuple[Any, ...]]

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


def with_covariance(name: str, fit: object, vcov: object) -> Parametric:
    """The fit with the covariance that `vcov` gives, where names mean what they do in marginaleffects."""
    estimate = parametric(name, fit)
    if not estimate.predicts:
        raise PREDICTIONS.unmet(name, estimate)
    if isinstance(vcov, str) and vcov in _COVARIANCES:
        return robust(estimate, **_COVARIANCES[vcov])
    return parametric(name, estimate, vcov)


class _DataFrame(Protocol):
    """A frame from pandas, Polars or the like."""

    @property
    def columns(self) -> object: ...


def in_r_order(variables: Variables, newdata: Data | None) -> tuple[Variables | None, Data | None]:
    """`variables` and `newdata`. A frame in second place is `newdata`, as in R."""
    if not offers(variables, _DataFrame):
        return variables, newdata
    if newdata is not None:
        raise ArgumentError("a frame as the second argument is newdata, as in R, so leave out newdata=.")
    return None, variables


def _by_term(labels: Labels, outcome: int, group: int) -> tuple[Any, ...]:
    return labels["term"], outcome, group, labels["contrast"]


class Scenario(NamedTuple):
    """The rows with some variables set to other values."""

    frame: Frame
    # For each group, the average of the means, and then its derivatives by the whitened coefficients.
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

    fit: Parametric
    sample: Sample
    groups: list[tuple[Labels, Rows, Floats]]
    nodes: list[Node]
    variables: dict[str, Node]
    # The type of prediction that is averaged.
    type: str

    @classmethod
    def of(
        cls, fit: Parametric, newdata: Data | None, by: object, type: str | None, wts: object
    ) -> "Averages":
        types = fit.prediction_types
        type = check_choice("type", type or ("response" if "response" in types else types[0]), types)
        sample = fit.sample
        nodes = [node for design in fit.designs for node in design.terms.predictors]
        if isinstance(newdata, str):
            raise ArgumentError(
                "newdata must be rows of data, such as data.mean(numeric_only=True).to_frame().T."
            )
        if newdata is not None:
            sample = Sample(*new_rows(fit.designs, sample.frame, newdata))
            lost = len(sample.frame) - len(sample)
            if lost or not len(sample):
                raise DataError(f"newdata must have complete rows to average over, but {lost:,} have gaps.")
        # Absorbed effects have a design without columns, and no covariance.
        effects = (node for design in fit.designs if not design.blocks for node in design.terms.predictors)
        absorbed = {name for node in effects for name in node.names()} | fit.grouping_variables
        variables = {
            name_of(leaf): leaf
            for node in nodes
            for leaf in leaves(node, sample.frame)
            if len(fit.sample.frame[leaf]) == len(fit.sample.frame) > 1 and name_of(leaf) not in absorbed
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

    def chosen(self, names: object) -> list[str]:
        """The variables that the user named, which must be in the formula."""
        for name in as_list(names):
            if name not in self.variables:
                hint = suggest(name, self.variables) or f" It has {listed(self.variables)}."
                raise ArgumentError(f"{self.fit.formula} has no variable {name!r} to vary.{hint}")
        return as_list(names)

    def seen(self, variable: Node) -> Value:
        """A variable in the rows that were fitted. In a selection model, only some of them may have it."""
        value = take(self.fit.sample.frame[variable], self.fit.sample.rows)
        gaps = ~np.isfinite(value) if isinstance(value, np.ndarray) else missing(value)
        return take(value, np.flatnonzero(~gaps)) if gaps.any() else value

    def levels(self, variable: Node) -> list[tuple[Any, Value]] | None:
        """If a variable is categorical, the label of each level, and the variable with that in every row."""
        seen = self.seen(variable)
        n = len(self.sample.frame)
        if isinstance(seen, Factor):
            used = np.flatnonzero(seen.counts())
            return [(seen.levels[at], replace(seen, codes=np.full(n, at))) for at in used]
        if isinstance(seen, Logical):
            return [("FALSE", Logical(np.zeros(n))), ("TRUE", Logical(np.ones(n)))]
        parts = (inner for node in self.nodes for inner in node.walk())
        calls = (
            inner
            for inner in parts
            if inner.function in _CATEGORIES or is_indicators(inner, self.sample.frame)
        )
        values = numbers(seen)
        if any(inner.args[0].key == variable.key for inner in calls) or ((values == 0) | (values == 1)).all():
            firsts = np.unique(values, return_index=True)[1]
            return [(values[at], take(seen, np.full(n, at))) for at in firsts] if len(firsts) > 1 else None
        return None

    def settings(self, variable: Node, wanted: object) -> list[tuple[Any, Value]]:
        """The label of each `wanted` value, and the variable with that value in every row."""
        levels = self.levels(variable)
        if levels and wanted is None:
            return levels
        seen = self.seen(variable)
        if isinstance(seen, Factor | Logical):
            known = dict(levels or [])
            labels = [
                str(setting).upper() if isinstance(seen, Logical) else label_text(setting)
                for setting in as_list(wanted)
            ]
            unknown = [label for label in labels if label not in known]
            if unknown:
                raise ArgumentError(f"{variable.text} has no level {unknown[0]!r}. It has {listed(known)}.")
            return [(label, known[label]) for label in labels]
        if wanted is None:
            # Tukey's five numbers, whose hinges are the medians of the halves.
            ordered = np.sort(numbers(seen))
            halves = ordered[: (len(ordered) + 1) // 2], ordered, ordered[len(ordered) // 2 :]
            wanted = np.unique([ordered[0], *map(np.median, halves), ordered[-1]])
        if not all(
            isinstance(setting, int | float | np.number) and np.isfinite(setting)
            for setting in as_list(wanted)
        ):
            raise ArgumentError(
                f"{variable.text} is a number, so it must be set to numbers; got {quoted(wanted)}."
            )
        return [
            (setting, like(seen, np.full(len(self.sample.frame), float(setting))))
            for setting in as_list(wanted)
        ]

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
        """The average prediction in a scenario."""
        return Average(
            scenario.totals, self.identification.of_level(scenario.frame) & (not scenario.absorbed)
        )

    def change(self, low: Scenario, high: Scenario, scale: Floats | float = 1.0) -> Average:
        """The change in the average prediction from one scenario to another."""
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

    def table(
        self,
        found: Sequence[tuple[Labels, Average]],
        report: Report,
        differences: bool,
        rank: Rank = _by_term,
    ) -> Margins:
        if not found:
            raise ArgumentError("variables gives no values to average at.")
        fit = self.fit
        labels: list[Labels] = []
        rows = []
        ranks = []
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
            for place, ((group, *_), total, is_known) in enumerate(zip(self.groups, totals, identified)):
                ranks += [rank(label, outcome, place) for outcome in range(len(classes))]
                labels += [{**outcome, **label, **group} for outcome in classes]
                rows += list(np.where(is_known, total, np.nan).reshape(len(total), -1).T)
        estimates = np.array(rows)[:, 0]
        gradients = np.array(rows)[:, 1:]
        gradients = np.nan_to_num(gradients) if unidentified else gradients
        if unidentified:
            warn(
                f"the margins for {listed(dict.fromkeys(unidentified), 5)} are NaN where the fit does not "
                "determine them, because of fixed effects or collinear columns."
            )
        if fit.undefined.any() and np.isnan(fit.estimates).any() and not self.identification.collinearities:
            warn("some coefficients have no estimate. Margins take them as 0, so read them with care.")
            estimates[~gradients.any(axis=1) & (estimates == 0)] = np.nan
        # The covariance leaves out the absorbed effects, which cancel only in a linear model's slopes.
        has_errors = not fit.absorbed or (differences and fit.family.is_linear)
        return report.table(fit, Quantities(labels, estimates, gradients, ranks), has_errors)


def _members(sample: Sample, by: list[str]) -> list[tuple[Labels, Rows]]:
    """Each group's labels and positions."""
    if not all(isinstance(name, str) for name in by):
        raise ArgumentError("by must be the name of a column, or a list of names.")
    columns = {name: sample.capturing("by", name).vector("by", name) for name in by}
    members: list[Rows] = [slice(None)]
    if columns:
        keys = pd.DataFrame({name: codes("by", column) for name, column in columns.items()})
        members = [at for _, at in sorted(keys.groupby(list(keys), observed=True).indices.items())]
    firsts = [0 if isinstance(at, slice) else at[0] for at in members]
    return [
        ({name: column.iloc[first] for name, column in columns.items()}, at)
        for first, at in zip(firsts, members)
    ]


def leaves(node: Node, frame: Frame) -> Iterator[Node]:
    """The variables in an expression."""
    if (
        node.kind == "member"
        or node.key in frame.table.outside
        or (node.kind == "name" and node.value in frame.table)
    ):
        yield node
    else:
        # The panel's groups in `Between` are no variable that the user wrote.
        args = node.args[:1] if node.function in PANEL_MEANS else node.args
        read = (arg for at, arg in enumerate(args) if not frame.table.ignores(node, at))
        yield from (leaf for arg in read for leaf in leaves(arg, frame))


def name_of(variable: Node) -> str:
    """What the user calls a variable: a column's name without backticks, or else its text."""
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
    """A level or a number, as R writes it in a contrast's label."""
    return label if isinstance(label, str) else number_text(float(label))
