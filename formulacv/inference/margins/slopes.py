"""Average predictions and marginal effects on the response's scale, with delta-method standard errors."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from formulacv.errors import ArgumentError, FitError, check_choice, checked
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Factor, Floats, Logical, numbers
from formulacv.inference.margins.averages import (
    Average,
    Averages,
    Labels,
    Scenario,
    in_r_order,
    label_text,
    like,
    name_of,
    with_covariance,
)
from formulacv.inference.margins.derivatives import jumps_in, step_sizes
from formulacv.inference.margins.table import Margins, Report, Transform
from formulacv.inference.results import as_list
from formulacv.inputs import Data
from formulacv.parallel import serial_blas

# R's names for the kinds of slope, and its labels.
_SLOPES = {"dydx": "dY/dX", "eyex": "eY/eX", "eydx": "eY/dX", "dyex": "dY/eX"}


@checked
@serial_blas()
def avg_slopes(
    fit: object,
    variables: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: Data | None = None,
    wts: object = None,
    vcov: object = None,
    conf_level: float = 0.95,
    type: str | None = None,
    hypothesis: object = None,
    df: float | str | None = None,
    transform: Transform = None,
    slope: str = "dydx",
) -> Margins:
    """Each variable's average marginal effect on the mean, through every term that it is in.

    For a number it is the derivative. For a factor, a logical or a 0/1 variable, it is the change from the
    first level. It is NaN if fixed effects or collinear columns leave it undetermined.

    The average is over the fit's rows or over `newdata`, and within each group of `by`. Rows count by the
    fit's weights and binomial trials, or else by `wts`: a column, a vector, or False to count them alike.
    For `tobit`, `zeroinfl` and `hurdle`, `type` may name another of `predict`'s types. `plot()` draws the
    result. As in R, a frame in second place is `newdata`.

    - `slope` is "dydx", the elasticity "eyex", or a semi-elasticity: "eydx" is the slope over the prediction,
      and "dyex" is the slope times the variable. A category keeps its change.
    - `hypothesis` tests the table's rows against a number, or against each other. It may be an equation such
      as ``"b1 = b2"``, a weight for each row, or a comparison such as ``"~ pairwise"``, ``"~ sequential"``
      or ``"ratio ~ reference | term"``. Rows count in R's order, with a warning if the table's differs.
    - `df` gives t tests: a number, or "residual".
    - `transform` is a function, "exp" or "ln", for the estimates and their limits.

    R: ``marginaleffects::avg_slopes(fit, variables = , by = , newdata = , wts = , vcov = )``

    >>> from formulacv import avg_slopes, glm, load_data
    >>> fit = glm("health_ins ~ poly(age, 2) * jobclass", load_data("wage"), family="binomial")
    >>> avg_slopes(fit).iloc[:, :4].round(4)
    term      contrast                       estimate  std_error
    age       dY/dX                           -0.0059     0.0007
    jobclass  2. Information - 1. Industrial  -0.1218     0.0164
    """
    check_choice("slope", slope, _SLOPES)
    variables, newdata = in_r_order(variables, newdata)
    fit = with_covariance("avg_slopes", fit, vcov)
    over = Averages.of(fit, newdata, by, type, wts)
    names = sorted(over.variables) if variables is None else over.chosen(variables)
    if not names:
        raise ArgumentError(f"{fit.formula} has no variable to take a slope in.")
    effects = {
        label: effect for name in names for label, effect in _effects(over, over.variables[name], slope)
    }
    found = [({"term": term, "contrast": contrast}, effect) for (term, contrast), effect in effects.items()]
    return over.table(
        found, Report(conf_level, hypothesis, df, transform), differences=not slope.startswith("ey")
    )


@checked
@serial_blas()
def avg_predictions(
    fit: object,
    variables: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: Data | None = None,
    wts: object = None,
    vcov: object = None,
    conf_level: float = 0.95,
    type: str | None = None,
    hypothesis: object = None,
    df: float | str | None = None,
    transform: Transform = None,
) -> Margins:
    """The average predicted mean: over all the rows, or within each group of `by`.

    `variables` sets every row to each of some values in turn, as in ``{"age": range(20, 70, 5)}``. A name
    alone takes a factor's levels, or a number's extremes and quartiles. The other options are those of
    `avg_slopes`.

    R: ``marginaleffects::avg_predictions(fit, variables = , by = , newdata = , wts = , vcov = )``

    >>> from formulacv import avg_predictions, glm, load_data
    >>> fit = glm("health_ins ~ poly(age, 2) * jobclass", load_data("wage"), family="binomial")
    >>> avg_predictions(fit, {"age": [25, 50]})[["age", "estimate", "std_error"]].round(4)
    age  estimate  std_error
     25    0.4678     0.0205
     50    0.2370     0.0099
    """
    variables, newdata = in_r_order(variables, newdata)
    fit = with_covariance("avg_predictions", fit, vcov)
    given = variables if isinstance(variables, Mapping) else {}
    names = as_list(variables)
    # R lets `by` repeat the variables that are set.
    over = Averages.of(fit, newdata, [column for column in as_list(by) if column not in names], type, wts)
    settings = [over.settings(over.variables[name], given.get(name)) for name in over.chosen(names)]
    found = []
    for setting in product(*settings):
        scenario = over.scenario({over.variables[name]: value for name, (_, value) in zip(names, setting)})
        found.append(({name: label for name, (label, _) in zip(names, setting)}, over.level(scenario)))
    # R sorts the numbers, keeps a factor's levels in their order, and takes the columns of `by` in theirs.
    levels = {name: [label for label, _ in over.levels(over.variables[name]) or []] for name in names}
    are_groups_first = bool(as_list(by)) and as_list(by)[0] not in names

    def rank(labels: Labels, outcome: int, group: int) -> tuple[Any, ...]:
        values = [
            levels[name].index(label) if isinstance(label, str) else label for name, label in labels.items()
        ]
        return (outcome, group, values) if are_groups_first else (outcome, values, group)

    return over.table(found, Report(conf_level, hypothesis, df, transform), differences=False, rank=rank)


def _effects(over: Averages, variable: Node, slope: str) -> Iterator[tuple[tuple[str, str], Average]]:
    """Each of a variable's marginal effects, under its term and its contrast."""
    name = name_of(variable)
    frame = over.sample.frame
    levels = over.levels(variable)
    if levels:
        base, *others = (over.scenario({variable: value}) for _, value in levels)
        for (label, _), other in zip(levels[1:], others):
            yield (name, f"{label_text(label)} - {label_text(levels[0][0])}"), over.change(base, other)
        return
    value = frame[variable]
    x = numbers(value)
    parts = {part.key: part for node in over.nodes for part in jumps_in(node, variable, frame)}
    held = [part for key, part in parts.items() if key != variable.key]
    if variable.key not in parts:
        # It enters only through jumps, whose derivative says nothing.
        if all(isinstance(frame[part], Factor | Logical) for part in held):
            yield from (effect for part in held for effect in _effects(over, part, slope))
        else:
            yield (name, "+1"), over.change(over.scenario({}), over.scenario({variable: like(value, x + 1)}))
        return
    seen = numbers(over.seen(variable))
    steps = step_sizes(frame, over.nodes, variable, held, spread=seen.std() or abs(seen[0]) or 1)
    ends = [x - steps, x + steps]
    scale = 1 / (ends[1] - ends[0])[over.sample.rows]
    if slope.endswith("ex"):
        scale = scale * x[over.sample.rows]

    def at_ends(scale: Floats) -> tuple[Scenario, Scenario]:
        below, above = (over.scenario({variable: like(value, end)}, held, scale) for end in ends)
        return below, above

    effect = (
        _relative(over, at_ends, scale) if slope.startswith("ey") else over.change(*at_ends(scale), scale)
    )
    yield (name, _SLOPES[slope]), effect


def _relative(
    over: Averages, at_ends: Callable[[Floats], tuple[Scenario, Scenario]], scale: Floats
) -> Average:
    """The average of each row's slope over its prediction. Both of those move with the coefficients."""
    rows = over.sample.rows
    frames = [over.sample.frame, *(end.frame for end in at_ends(scale))]
    means, low, high = (over.fit.predicted(over.type, frame, rows) for frame in frames)
    if (means == 0).any():
        raise FitError("some rows' predictions are 0, so they have no elasticity; use slope='dydx'.")
    by_class = []
    # A fit that predicts several classes has a column for each, with elasticities of its own.
    for at in np.ndindex(means.shape[1:]):
        column = (..., *at)
        relative = scale / means[column]
        change = over.change(*at_ends(relative), relative)
        level = over.scenario({}, scale=(high - low)[column] * relative / means[column])
        totals = change.totals[column]
        totals[:, 1:] -= level.totals[column][:, 1:]
        by_class.append(totals)
    totals = np.stack(by_class, axis=-1).reshape(change.totals.shape)
    return Average(totals, change.identified & over.level(level).identified)
