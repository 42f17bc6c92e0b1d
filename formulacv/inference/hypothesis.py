"""Wald tests of linear restrictions on the coefficients."""

import re
from itertools import compress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.contract.parametric import Parametric
from formulacv.errors import (
    ArgumentError,
    FitError,
    FormulaError,
    check_choice,
    check_flag,
    checked,
    listed,
    suggest,
)
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.language.syntax import Node
from formulacv.formula.table import Table
from formulacv.formula.values import Floats, numbers
from formulacv.inference.covariances import parametric
from formulacv.inference.results import result
from formulacv.solvers.distributions import critical_value, f_tail


@checked
def linear_hypothesis(
    fit: object,
    hypotheses: object,
    rhs: ArrayLike | None = None,
    *,
    test: str | None = None,
    vcov: object = None,
) -> pd.Series:
    """Test linear restrictions together, using the fit's robust covariance if it has one.

    Each is an equation in the coefficients' names, such as ``"a = 2*b + 1"``; a bare name means ``= 0``.
    Or give a matrix with a column for each coefficient, and the `rhs` that its rows should equal.
    `test` is "F" (the default for `lm`, and under Driscoll and Kraay's covariance) or "Chisq" (for `glm`).

    R: ``car::linearHypothesis(fit, hypotheses, rhs, vcov. =)``

    >>> from formulacv import linear_hypothesis, lm, load_data
    >>> fit = lm("invest ~ value + capital", load_data("grunfeld"))
    >>> linear_hypothesis(fit.robust("HC1"), "value = capital").round(4).tolist()
    [4.9191, 1.0, 217.0, 0.0276]
    """
    fit = parametric("linear_hypothesis", fit, vcov)
    usual = "F" if fit.sums_periods else fit.conventions.joint_test
    return wald_test(fit, *restrictions(fit, hypotheses, rhs), test or usual)


def check_singular(fit: Parametric, singular_ok: bool) -> None:
    """Refuse a fit with collinear columns, unless those are allowed."""
    if not check_flag("singular_ok", singular_ok) and (lacking := unestimated(fit)):
        raise FitError(
            f"{lacking[0]} has no estimate, so this test cannot be made. Drop it, or pass singular_ok=True."
        )


def unestimated(fit: Parametric) -> list[str]:
    """The coefficients that cannot be tested for lack of an estimate.

    A parameter of no term that lacks only its standard error, as a two-step heckit's sigma does, is not one.
    """
    if not fit.undefined.any():
        return []
    is_incidental = np.isfinite(fit.estimates) & (np.array(fit.coefficient_terms) == "")
    return list(compress(fit.names, fit.undefined & ~is_incidental))


def wald_test(fit: Parametric, weights: Floats, constants: Floats, test: str) -> pd.Series:
    """Of `weights @ coefficients + constants` being zero."""
    df = len(weights)
    df_residual = fit.denominator_df
    statistic = wald_statistic(fit, weights, constants)
    if df == 1 and fit.covariance and fit.covariance.df_of:
        df_residual = fit.covariance.df_of(fit.restricted(weights, constants)[0])[0]
    by_f = check_choice("test", test, ["F", "Chisq"]) == "F"
    known = ~fit.undefined
    withheld = fit.untestable(weights[:, known] @ fit.bread_root[known]).any()
    note = "; no p-value, since too few clusters or periods inform it" if withheld else ""
    return result(
        test + (f", {fit.covariance.label}" if fit.covariance else "") + note,
        statistic=statistic * (1 if by_f else df),
        df=df,
        df_residual=df_residual,
        p_value=np.nan if withheld else f_tail(statistic, df, df_residual if by_f else np.inf),
    )


def wald_statistic(fit: Parametric, weights: Floats, constants: Floats) -> float:
    """The F form."""
    statistic = fit.wald(*fit.restricted(weights, constants))
    if np.isnan(statistic):
        raise FitError(
            f"the covariance is singular for these {len(weights)} restrictions: "
            "too few clusters or residuals."
        )
    return statistic


def restrictions(fit: Parametric, hypotheses: object, rhs: ArrayLike | None = None) -> tuple[Floats, Floats]:
    """Equations or a matrix, as the `weights` and `constants` of `wald_test`."""
    names = fit.names
    given = np.asarray(hypotheses, object)
    if given.size and all(isinstance(item, str) for item in given.flat):
        rows = np.array([_restriction(str(equation), names) for equation in given.flat])
    else:
        try:
            rows = np.atleast_2d(np.asarray(hypotheses, float))
        except (TypeError, ValueError):
            rows = np.empty((0, 0))
        if rows.shape[1:] == (np.count_nonzero(~fit.undefined),):
            # As in R, the matrix may leave out the coefficients that have no estimate.
            rows = rows @ np.eye(len(names))[~fit.undefined]
        if rows.shape[1:] != (len(names),) or not len(rows) or not np.isfinite(rows).all():
            raise ArgumentError(
                "hypotheses must be one or more equations as text, such as ['a = b', 'c = 0'], or a matrix "
                f"with a column for each of the {len(names)} coefficients."
            )
        rows = np.column_stack([rows, np.zeros(len(rows))])
    if rhs is not None:
        if np.size(rhs) not in (1, len(rows)) or np.asarray(rhs).dtype.kind not in "iuf":
            raise ArgumentError(f"rhs must have a number for each of the {len(rows)} hypotheses.")
        rows[:, -1] -= np.ravel(rhs)
    undefined = rows[:, :-1].any(axis=0) & fit.undefined
    if undefined.any():
        at = undefined.argmax()
        cause = (
            "has no standard error" if np.isfinite(fit.estimates[at]) else "is collinear with other columns"
        )
        raise FitError(f"{names[at]} {cause}, so it cannot be tested.")
    if np.linalg.matrix_rank(rows[:, :-1]) < len(rows):
        raise ArgumentError(
            "the hypotheses repeat or contradict each other, or name no coefficient; drop one."
        )
    return rows[:, :-1], rows[:, -1]


def delta_method(fit: Parametric, expression: str, names: list[str], level: float) -> pd.Series:
    """An R expression in the coefficients, which go by `names`, with its SE and a normal interval."""
    steps = 1e-4 * np.sqrt(fit.dispersion) * fit.bread_root.T
    points = pd.DataFrame(fit.estimates + np.vstack([np.zeros(steps.shape[1]), steps, -steps]))
    try:
        values = numbers(Frame(Table(points)).variable(parse_expression(with_places(expression, names))))
    except FormulaError:
        raise ArgumentError(
            f"cannot read {expression!r} as an expression in the coefficients. They are {listed(names)}."
        ) from None
    gradient = np.subtract(*np.split(values[1:], 2)) / (2e-4 * np.sqrt(fit.dispersion))
    estimate = values[0]
    error = fit.error_of(gradient[None])[0]
    low, high = estimate + critical_value(level, np.inf) * error * np.array([-1, 1])
    return result(expression, estimate=estimate, std_error=error, conf_low=low, conf_high=high)


def with_places(text: str, names: list[str]) -> str:
    """The text with each coefficient's place for its name."""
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

    marked = re.sub(rf"(?<![\w.])(?:{'|'.join(spellings)})(?![\w.:(])", place, text)
    return re.sub(r"``(\d+)``", r"`\1`", marked)


def _restriction(equation: str, names: list[str]) -> Floats:
    """The weights on the coefficients, then the constant, of "left - right = 0"."""
    marked = with_places(equation, names)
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
    """The weights on `width` coefficients, then the constant, of an expression that is linear in them."""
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
