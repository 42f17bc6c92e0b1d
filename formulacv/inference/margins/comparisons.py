"""Average changes in the predicted mean, between two values of a variable."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, pairwise
from numbers import Real
from typing import Any

import numpy as np

from formulacv.errors import ArgumentError, FitError, check_choice, checked, quoted
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Floats, Value, numbers
from formulacv.inference.margins.averages import (
    Average,
    Averages,
    Scenario,
    in_r_order,
    label_text,
    like,
    with_covariance,
)
from formulacv.inference.margins.table import Margins, Report, Transform
from formulacv.inference.results import as_list
from formulacv.inputs import Data
from formulacv.parallel import serial_blas

# R's labels for a change from one value to another, and for a step that has a name.
_LABELS = {
    "difference": ("{1} - {0}", "{}"),
    "ratio": ("mean({1}) / mean({0})", "mean({})"),
    "lnratio": ("ln(mean({1}) / mean({0}))", "mean({})"),
}
_PAIRS: dict[str, Any] = {
    "reference": lambda levels: [(levels[0], level) for level in levels[1:]],
    "sequential": pairwise,
    "pairwise": lambda levels: combinations(levels, 2),
}


@checked
@serial_blas()
def avg_comparisons(
    fit: object,
    variables: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    comparison: str = "difference",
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
    """How the average predicted mean changes when a variable does.

    By default a number rises by 1 in each row, and a category goes from the first level to each other.
    A dict of `variables` gives each another change:

    - For a number: a step such as 10, a pair of values, "sd" or "2sd" around the mean, "iqr" or "minmax".
    - For a category: a pair of levels, "reference", "sequential" or "pairwise".

    `comparison` is the "difference" of the two averages, their "ratio", or its log, "lnratio". As in R, each
    is tested against 0, so test a ratio by its log, or pass ``hypothesis=1``. With ``transform="exp"``, a log
    ratio and its interval become the ratio's. The other options are those of `avg_slopes`.

    R: ``marginaleffects::avg_comparisons(fit, variables = , comparison = , by = , newdata = , wts = )``

    >>> from formulacv import avg_comparisons, glm, load_data
    >>> fit = glm("health_ins ~ poly(age, 2) * jobclass", load_data("wage"), family="binomial")
    >>> avg_comparisons(fit, {"age": [25, 50]}).iloc[:, :4].round(4)
    term  contrast  estimate  std_error
    age   50 - 25    -0.2308     0.0246
    """
    # R has a second name for each, such as "lnratioavg", which means the same here.
    comparison = comparison.removesuffix("avg") if isinstance(comparison, str) else comparison
    between, stepped = _LABELS[check_choice("comparison", comparison, _LABELS)]
    variables, newdata = in_r_order(variables, newdata)
    fit = with_covariance("avg_comparisons", fit, vcov)
    over = Averages.of(fit, newdata, by, type, wts)
    found = []
    given = variables if isinstance(variables, Mapping) else {}
    for name in sorted(over.variables) if variables is None else over.chosen(variables):
        for labels, low, high in _changes(over, over.variables[name], given.get(name)):
            contrast = (between if len(labels) == 2 else stepped).format(*map(label_text, labels))
            change = over.change(low, high)
            if comparison != "difference":
                identified = change.identified & over.level(low).identified & over.level(high).identified
                change = Average(change.totals, identified)
                log = comparison == "lnratio"
                change.totals[identified] = _ratio(low.totals[identified], high.totals[identified], log)
            found.append(({"term": name, "contrast": contrast}, change))
    if not found:
        raise ArgumentError(f"{fit.formula} has no variable to change.")
    table = over.table(
        found, Report(conf_level, hypothesis, df, transform), differences=comparison == "difference"
    )
    is_ratio = comparison == "lnratio" and transform in ("exp", np.exp)
    table.attrs["comparison"] = "ratio" if is_ratio else comparison
    return table


def _changes(over: Averages, variable: Node, how: Any) -> Iterator[tuple[Sequence[Any], Scenario, Scenario]]:
    """Each change's labels, and the rows before and after it."""

    def set_to(value: Value) -> Scenario:
        return over.scenario({variable: value})

    levels = over.levels(variable)
    name = f"the change in {variable.text}"
    labels = None
    if levels and not np.ndim(how):
        pairs = _PAIRS[check_choice(name, "reference" if how is None else how, _PAIRS)]
        for (first, low), (second, high) in pairs([(label, set_to(value)) for label, value in levels]):
            yield (first, second), low, high
        return
    if how is None or (isinstance(how, Real) and np.isfinite(float(how))):
        value = over.sample.frame[variable]
        step = 1.0 if how is None else float(how)
        moved = like(value, numbers(value) + step)
        yield [f"+{label_text(step)}"], over.scenario({}), set_to(moved)
        return
    if isinstance(how, str):
        x = numbers(over.seen(variable))
        reach = np.array([-1, 1]) * x.std(ddof=1)
        spans = {
            "sd": (["(x - sd/2)", "(x + sd/2)"], x.mean() + reach / 2),
            "2sd": (["(x - sd)", "(x + sd)"], x.mean() + reach),
            "iqr": (["Q1", "Q3"], np.quantile(x, [0.25, 0.75])),
            "minmax": (["Min", "Max"], [x.min(), x.max()]),
        }
        labels, how = spans[check_choice(name, how, spans)]
    if len(as_list(how)) != 2:
        raise ArgumentError(
            f"{name} must be a step, a pair of values or a name such as 'sd'; got {quoted(how)}."
        )
    ends = over.settings(variable, how)
    # As in R, numbers go from the less to the greater, and levels in the order given.
    (first, before), (second, after) = ends if levels else sorted(ends, key=lambda end: end[0])
    yield labels or (first, second), set_to(before), set_to(after)


def _ratio(low: Floats, high: Floats, log: bool) -> Floats:
    """Each of these has an average first, and then its derivatives."""
    with np.errstate(all="ignore"):
        ratio = high[:, :1] / low[:, :1]
        of_log = high[:, 1:] / high[:, :1] - low[:, 1:] / low[:, :1]
    if log and (ratio <= 0).any():
        raise FitError("the two averages differ in sign, so their ratio has no log; use their difference.")
    return np.concatenate([np.log(ratio), of_log] if log else [ratio, ratio * of_log], axis=1)
