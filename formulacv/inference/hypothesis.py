"""Wald tests of linear restrictions on the coefficients."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from formulacv.errors import ArgumentError, FitError, FormulaError, check_choice, checked, listed, suggest
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Floats
from formulacv.models.core.parametric import Parametric
from formulacv.solvers.distributions import f_tail


@checked
def linear_hypothesis(
    fit: Parametric, hypotheses: str | Sequence[str], *, test: str | None = None
) -> pd.Series:
    """Test linear restrictions together, using the fit's robust covariance if it has one.

    Each is an equation in the coefficients' names, such as ``"a = 2*b + 1"``; a bare name means ``= 0``.
    `test` is "F" (the default for `lm`) or "Chisq" (for `glm`).

    R: ``car::linearHypothesis(fit, hypotheses, vcov. =)``

    >>> from formulacv import linear_hypothesis, lm, load_data
    >>> fit = lm("invest ~ value + capital", load_data("grunfeld"))
    >>> linear_hypothesis(fit.robust("HC1"), "value = capital").round(4).tolist()
    [4.9191, 1.0, 217.0, 0.0276]
    """
    if not isinstance(fit, Parametric):
        raise ArgumentError(
            f"linear_hypothesis needs a fit with standard errors, such as lm's; got {type(fit).__name__}."
        )
    test = check_choice("test", test or fit.usual_test, ["F", "Chisq"])
    equations = list(hypotheses) if pd.api.types.is_list_like(hypotheses) else [hypotheses]
    if not equations or not all(isinstance(equation, str) for equation in equations):
        raise ArgumentError("hypotheses must be one or more equations as text, such as ['a = b', 'c = 0'].")
    names, aliased = fit.names, fit.undefined
    rows = np.array([_restriction(str(equation), names) for equation in equations])
    if (undefined := rows[:, :-1].any(axis=0) & aliased).any():
        raise FitError(
            f"{names[undefined.argmax()]} is collinear with other columns, so it cannot be tested."
        )
    if np.linalg.matrix_rank(rows[:, :-1]) < len(equations):
        raise ArgumentError(
            "the hypotheses repeat or contradict each other, or name no coefficient; drop one."
        )
    df, statistic = len(rows), fit.wald(*fit.restricted(rows[:, :-1], rows[:, -1]))
    if np.isnan(statistic):
        raise FitError(
            f"the covariance is singular for these {df} restrictions: too few clusters or residuals."
        )
    p_value = f_tail(statistic, df, fit.denominator_df if test == "F" else np.inf)
    values = [statistic * (1 if test == "F" else df), df, fit.denominator_df, p_value]
    label = test + (f", {fit.covariance.label}" if fit.covariance else "")
    return pd.Series(values, ["statistic", "df", "df_residual", "p_value"], float, name=label)


def _restriction(equation: str, names: list[str]) -> Floats:
    """The weights on the coefficients, then the constant, of "left - right = 0"."""
    # Names are not R expressions (`poly(x, 2)1`), so they are put in backticks before parsing.
    squeezed = ["".join(name.split()) for name in names]
    spellings = (r"\s*".join(map(re.escape, name)) for name in sorted(set(squeezed), key=len, reverse=True))

    def place(found: re.Match[str]) -> str:
        among, name = (names, found[0]) if found[0] in names else (squeezed, "".join(found[0].split()))
        if among.count(name) > 1:
            raise ArgumentError(
                f"more than one coefficient is named {found[0]!r}; rename a column or a level."
            )
        return f"`{among.index(name)}`"

    marked = re.sub(rf"(?<![\w.])(?:{'|'.join(spellings)})(?![\w.:(])", place, equation)
    sides = re.split("==?", re.sub(r"(?<=[\d.])\s+`", " * `", marked))
    try:
        if len(sides) > 2:
            raise FormulaError("more than one =")
        left, right = (_linear(parse_expression(side), len(names)) for side in [*sides, "0"][:2])
    except FormulaError:
        unknown = re.search(r"[^\W\d][^-+*/=`]*", re.sub(r"(?<=\d)[eE]", "", marked))
        hint = unknown and suggest(unknown[0].strip(), names)
        raise ArgumentError(
            f"cannot read the hypothesis {equation!r} as one linear equation in the coefficients."
            + (hint or f" They are {listed(names)}.")
        ) from None
    return left - right


def _linear(node: Node, width: int) -> Floats:
    values = np.zeros(width + 1)
    if node.kind == "literal" and isinstance(node.value, float) and np.isfinite(node.value):
        values[-1] = node.value
    elif node.kind == "name" and node.value.isdecimal() and int(node.value) < width:
        values[int(node.value)] = 1
    elif node.kind == "group" or (node.kind == "unary" and node.value in "+-"):
        values = _linear(node.args[0], width) * (-1 if node.value == "-" else 1)
    elif node.kind == "chain":
        values = _linear(node.args[0], width)
        for sign, arg in zip(node.value, node.args[1:]):
            other = _linear(arg, width)
            if sign in ("+", "-"):
                values = values + other if sign == "+" else values - other
            elif sign == "*" and not (values[:-1].any() and other[:-1].any()):
                values = values * other[-1] if values[:-1].any() else other * values[-1]
            elif sign == "/" and other[-1] and not other[:-1].any():
                values = values / other[-1]
            else:
                raise FormulaError("not linear")
    else:
        raise FormulaError("not linear")
    return values
