"""Average predictions and marginal effects on the response's scale, with delta-method standard errors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from formulacv.errors import (
    ArgumentError,
    DataError,
    FitError,
    check_fraction,
    checked,
    listed,
    suggest,
    warn,
)
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node, number_text
from formulacv.formula.times import dated, is_time
from formulacv.formula.values import Factor, Floats, Logical, Value, numbers, take
from formulacv.inference.covariances import parametric
from formulacv.inference.results import as_list
from formulacv.parallel import serial_blas
from formulacv.report.tables import Table
from formulacv.resampling.ids import codes
from formulacv.sample.gather import new_rows
from formulacv.sample.sample import Sample
from formulacv.solvers.distributions import critical_value, two_sided_p

# A derivative's step, as a share of the variable's standard deviation.
_STEP = 1e-5
_CATEGORIES = {"factor", "as.factor", "ordered", "as.ordered", "as.character", "C", "i"}
_STEP_FUNCTIONS = {"floor", "ceiling", "round", "trunc", "sign", "findInterval", "as.integer"}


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


@checked
@serial_blas()
def avg_slopes(
    fit: Any,
    variables: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: Any = None,
    vcov: Any = None,
    conf_level: float = 0.95,
    type: str | None = None,
) -> Margins:
    """Each variable's average marginal effect on the mean, through every term that it is in.

    For a number it is the derivative. For a factor, a logical or a 0/1 variable, it is the change from the
    first level. The average is over the fit's rows, with its weights, or over `newdata`; and within each
    group of `by`. For `tobit`, `zeroinfl` and `hurdle`, `type` may name another of `predict`'s types.
    `plot()` draws the result.

    R: ``marginaleffects::avg_slopes(fit, variables = , by = , newdata = , vcov = )``

    >>> from formulacv import avg_slopes, glm, load_data
    >>> fit = glm("health_ins ~ poly(age, 2) * jobclass", load_data("wage"), family="binomial")
    >>> avg_slopes(fit).iloc[:, :4].round(4)
    term      contrast                       estimate  std_error
    age       dY/dX                           -0.0059     0.0007
    jobclass  2. Information - 1. Industrial  -0.1218     0.0164
    """
    over = Averages.of(parametric("avg_slopes", fit, vcov), newdata, by, type)
    names = sorted(over.variables) if variables is None else over.chosen(variables)
    if not names:
        raise ArgumentError(f"{fit.formula} has no variable to take a slope in.")
    effects = {label: totals for name in names for label, totals in _effects(over, over.variables[name])}
    found = [({"term": term, "contrast": contrast}, totals) for (term, contrast), totals in effects.items()]
    return over.table(found, conf_level, differences=True)


@checked
@serial_blas()
def avg_predictions(
    fit: Any,
    variables: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: Any = None,
    vcov: Any = None,
    conf_level: float = 0.95,
    type: str | None = None,
) -> Margins:
    """The average predicted mean: over all the rows, or within each group of `by`.

    `variables` sets every row to each of some values in turn, as in ``{"age": range(20, 70, 5)}``. A name
    alone takes a factor's levels, or a number's extremes and quartiles. `plot()` draws the result.

    R: ``marginaleffects::avg_predictions(fit, variables = , by = , newdata = , vcov = )``

    >>> from formulacv import avg_predictions, glm, load_data
    >>> fit = glm("health_ins ~ poly(age, 2) * jobclass", load_data("wage"), family="binomial")
    >>> avg_predictions(fit, {"age": [25, 50]})[["age", "estimate", "std_error"]].round(4)
    age  estimate  std_error
     25    0.4678     0.0205
     50    0.2370     0.0099
    """
    fit = parametric("avg_predictions", fit, vcov)
    given = variables if isinstance(variables, Mapping) else {}
    names = as_list(variables)
    # R lets `by` repeat the variables that are set.
    over = Averages.of(fit, newdata, [one for one in as_list(by) if one not in names], type)
    settings = [over.settings(over.variables[name], given.get(name)) for name in over.chosen(names)]
    found = []
    for setting in product(*settings):
        frame = over.varied({over.variables[name]: value for name, (_, value) in zip(names, setting)})
        found.append(({name: label for name, (label, _) in zip(names, setting)}, over.totals(frame)))
    return over.table(found, conf_level, differences=False)


@dataclass(frozen=True, eq=False)
class Averages:
    """The rows to average over. `groups` has each group's labels, positions, and weights that sum to one."""

    fit: Any
    sample: Sample
    groups: list[tuple[dict[str, Any], Any, Floats]]
    nodes: list[Node]
    variables: dict[str, Node]

    @classmethod
    def of(cls, fit: Any, newdata: Any, by: Any, type: str | None) -> "Averages":
        fit = fit if type is None else fit.averaging(type)
        sample, nodes = fit.sample, [node for design in fit.designs for node in design.terms.predictors]
        weights = fit.problem.weights
        if isinstance(newdata, str):
            raise ArgumentError(
                "newdata must be rows of data, such as data.mean(numeric_only=True).to_frame().T."
            )
        if newdata is not None:
            sample = Sample(*new_rows(fit.designs, sample.frame, newdata))
            if (lost := len(sample.frame) - len(sample)) or not len(sample):
                raise DataError(f"newdata must have complete rows to average over, but {lost:,} have gaps.")
            weights = np.ones(len(sample))
        # Absorbed effects have a design without columns, and no covariance.
        effects = (node for one in fit.designs if not one.blocks for node in one.terms.predictors)
        absorbed = {name for node in effects for name in node.names()}
        variables = {
            _name(one): one
            for node in nodes
            for one in _leaves(node, sample.frame)
            if len(fit.sample.frame[one]) == len(fit.sample.frame) > 1 and _name(one) not in absorbed
        }
        return cls(fit, sample, _groups(sample, as_list(by), weights), nodes, variables)

    def chosen(self, names: Any) -> list[str]:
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
        calls = (one for node in self.nodes for one in node.walk() if one.function in _CATEGORIES)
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

    def varied(self, values: Mapping[Node, Value]) -> Frame:
        return self.sample.frame.varied(self.nodes, {node.key: value for node, value in values.items()})

    def totals(self, frame: Frame, scale: Any = None) -> Floats:
        """For each group, the average of the means times `scale`, and then its derivatives."""
        for factor in (factor for design in self.fit.designs for factor in design.factors):
            factor.check_known(frame, self.sample.rows)
        scaled = [(at, share if scale is None else share * scale[at]) for _, at, share in self.groups]
        with np.errstate(all="ignore"):
            return np.array([self.fit.total(frame, self.sample.rows_at(at), share) for at, share in scaled])

    def table(self, found: list[tuple[dict[str, Any], Floats]], level: float, differences: bool) -> Margins:
        if not found:
            raise ArgumentError("variables gives no values to average at.")
        fit, labels, rows = self.fit, [], []
        # A fit that predicts several classes has a column for each.
        classes = [{"group": name} for name in fit.fitted().columns] if found[0][1].ndim > 2 else [{}]
        for label, totals in found:
            if np.isnan(totals[:, 0]).any():
                what = label.get("term") or listed(label.values()) or "these rows"
                raise FitError(
                    f"for {what}, some rows' predictions or slopes do not exist, as for sqrt at 0."
                )
            for (group, *_), total in zip(self.groups, totals):
                labels += [one | label | group for one in classes]
                rows += list(total.reshape(len(total), -1).T)
        estimates, gradients = np.array(rows)[:, 0], np.array(rows)[:, 1:]
        if np.isnan(fit.estimates).any():
            warn("some coefficients have no estimate. Margins take them as 0, so read them with care.")
            estimates[~gradients.any(axis=1) & (estimates == 0)] = np.nan
        errors = np.where(np.isnan(estimates), np.nan, fit.error_of(gradients))
        if fit.absorbed and not (differences and fit.family.is_linear):
            # The covariance leaves out the absorbed effects, which cancel only in a linear model's slopes.
            errors = np.full(len(errors), np.nan)
        # As in R, the tests are z tests. Clusters bring their own df.
        df = fit.df_of(gradients) if fit.covariance and fit.covariance.clusters else np.inf
        reach = critical_value(check_fraction("conf_level", level), df) * errors
        with np.errstate(all="ignore"):
            statistics = estimates / np.where(errors > 0, errors, np.nan)
        columns = {"estimate": estimates, "std_error": errors, "statistic": statistics}
        columns |= {"p_value": two_sided_p(statistics, df)}
        columns |= {"conf_low": estimates - reach, "conf_high": estimates + reach}
        return Margins(pd.concat([pd.DataFrame(labels), pd.DataFrame(columns)], axis=1))


def _groups(sample: Sample, by: list[Any], weights: Floats) -> list[tuple[dict[str, Any], Any, Floats]]:
    if not all(isinstance(name, str) for name in by):
        raise ArgumentError("by must be the name of a column, or a list of names.")
    columns = {name: sample.capturing("by", name).vector("by", name) for name in by}
    members: list[Any] = [slice(None)]
    if columns:
        keys = pd.DataFrame({name: codes("by", column) for name, column in columns.items()})
        members = [at for _, at in sorted(keys.groupby(list(keys), observed=True).indices.items())]
    return [
        ({name: column.iloc[at[0]] for name, column in columns.items()}, at, weights[at] / weights[at].sum())
        for at in members
        if weights[at].any()
    ]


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


def _effects(over: Averages, variable: Node) -> Iterator[tuple[tuple[str, str], Floats]]:
    name, frame = _name(variable), over.sample.frame
    if levels := over.levels(variable):
        base, *others = (over.totals(over.varied({variable: value})) for _, value in levels)
        for (label, _), totals in zip(levels[1:], others):
            yield (name, f"{label_text(label)} - {label_text(levels[0][0])}"), totals - base
        return
    value, seen = frame[variable], numbers(over.seen(variable))
    x, steps = numbers(value), [one for node in over.nodes for one in _steps_in(node, variable, frame)]
    held = {one: frame[one] for one in steps if one.key != variable.key}
    if all(one.key != variable.key for one in steps):
        # It enters only through steps, whose derivative says nothing.
        if all(isinstance(one, Factor | Logical) for one in held.values()):
            yield from (effect for one in held for effect in _effects(over, one))
        else:
            yield (name, "+1"), over.totals(over.varied({variable: like(value, x + 1)})) - over.totals(frame)
        return
    step: Any = _STEP * (seen.std() or abs(seen[0]) or 1)
    if seen.min() > 0 and any(node.key != variable.key and _mentions(node, variable) for node in over.nodes):
        # A log or a power bends sharply near zero.
        step = np.clip(10 * _STEP * x, 1e-6 * step, step)
    up, down = x + step, x - step
    scale = 1 / (up - down)[over.sample.rows]
    above, below = (
        over.totals(over.varied({variable: like(value, one)} | held), scale) for one in (up, down)
    )
    yield (name, "dY/dX"), above - below


def _name(variable: Node) -> str:
    return variable.value if variable.kind == "name" else variable.text


def _steps_in(node: Node, variable: Node, frame: Frame) -> Iterator[Node]:
    """The outermost steps in a variable; and the variable itself, wherever it is outside any step."""
    if node.key == variable.key:
        yield node
    elif _mentions(node, variable):
        stepped = node.function in _STEP_FUNCTIONS or (node.kind == "chain" and "%/%" in node.value)
        if stepped or (isinstance(frame[node], Factor | Logical) and node.function != "i"):
            yield node
        else:
            yield from (one for arg in node.args for one in _steps_in(arg, variable, frame))


def _mentions(node: Node, variable: Node) -> bool:
    return any(one.key == variable.key for one in node.walk())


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
