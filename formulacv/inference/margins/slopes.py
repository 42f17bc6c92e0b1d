"""Average predictions and marginal effects on the response's scale, with delta-method standard errors."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from formulacv.errors import (
    ArgumentError,
    checked,
)
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Factor, Logical, numbers
from formulacv.inference.margins.averages import (
    Average,
    Averages,
    Margins,
    in_r_order,
    label_text,
    like,
    name_of,
    with_covariance,
)
from formulacv.inference.margins.derivatives import jumps_in, step_sizes
from formulacv.inference.results import as_list
from formulacv.parallel import serial_blas


@checked
@serial_blas()
def avg_slopes(
    fit: object,
    variables: str | Sequence[str] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: object = None,
    wts: object = None,
    vcov: object = None,
    conf_level: float = 0.95,
    type: str | None = None,
) -> Margins:
    """Each variable's average marginal effect on the mean, through every term that it is in.

    For a number it is the derivative. For a factor, a logical or a 0/1 variable, it is the change from the
    first level. It is NaN if fixed effects or collinear columns leave it undetermined.

    The average is over the fit's rows or over `newdata`, and within each group of `by`. Rows count by the
    fit's weights and binomial trials, or else by `wts`: a column, a vector, or False to count them alike.
    For `tobit`, `zeroinfl` and `hurdle`, `type` may name another of `predict`'s types. `plot()` draws the
    result. As in R, a frame in second place is `newdata`.

    R: ``marginaleffects::avg_slopes(fit, variables = , by = , newdata = , wts = , vcov = )``

    >>> from formulacv import avg_slopes, glm, load_data
    >>> fit = glm("health_ins ~ poly(age, 2) * jobclass", load_data("wage"), family="binomial")
    >>> avg_slopes(fit).iloc[:, :4].round(4)
    term      contrast                       estimate  std_error
    age       dY/dX                           -0.0059     0.0007
    jobclass  2. Information - 1. Industrial  -0.1218     0.0164
    """
    variables, newdata = in_r_order(variables, newdata)
    fit = with_covariance("avg_slopes", fit, vcov)
    over = Averages.of(fit, newdata, by, type, wts)
    names = sorted(over.variables) if variables is None else over.chosen(variables)
    if not names:
        raise ArgumentError(f"{fit.formula} has no variable to take a slope in.")
    effects = {label: effect for name in names for label, effect in _effects(over, over.variables[name])}
    found = [({"term": term, "contrast": contrast}, effect) for (term, contrast), effect in effects.items()]
    return over.table(found, conf_level, differences=True)


@checked
@serial_blas()
def avg_predictions(
    fit: object,
    variables: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    by: str | Sequence[str] | None = None,
    newdata: object = None,
    wts: object = None,
    vcov: object = None,
    conf_level: float = 0.95,
    type: str | None = None,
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
    return over.table(found, conf_level, differences=False)


def _effects(over: Averages, variable: Node) -> Iterator[tuple[tuple[str, str], Average]]:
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
            yield from (effect for part in held for effect in _effects(over, part))
        else:
            yield (name, "+1"), over.change(over.scenario({}), over.scenario({variable: like(value, x + 1)}))
        return
    seen = numbers(over.seen(variable))
    steps = step_sizes(frame, over.nodes, variable, held, spread=seen.std() or abs(seen[0]) or 1)
    ends = [x - steps, x + steps]
    scale = 1 / (ends[1] - ends[0])[over.sample.rows]
    below, above = (over.scenario({variable: like(value, end)}, held, scale) for end in ends)
    yield (name, "dY/dX"), over.change(below, above, scale)
