"""The model of `nls`: its parameters and settings, and the search for their estimates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd

from formulacv.contract.model import Model
from formulacv.errors import (
    ArgumentError,
    DataError,
    FitError,
    FormulaError,
    check_choice,
    check_count,
    check_flag,
    listed,
    quoted,
    warn,
)
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.fits import attribute
from formulacv.formula.frame import Frame
from formulacv.formula.functions import builtin
from formulacv.formula.language.bars import with_dot
from formulacv.formula.language.claims import Claims
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.language.syntax import Node, literal_text
from formulacv.formula.language.terms import Terms
from formulacv.formula.table import caller_scope
from formulacv.formula.values import Floats, Rows, numbers, take
from formulacv.models.nls.estimate import NlsEstimate
from formulacv.models.nls.expression import Expression, by_row, data_pieces
from formulacv.models.nls.starters import GRID_ROWS, STARTERS, arguments_of, own_start, spelt_out
from formulacv.parallel import serial_blas
from formulacv.sample.problem import Problem
from formulacv.solvers.least_squares import nonlinear
from formulacv.solvers.least_squares.nonlinear import Control, Minimum, Squares

# The claimed term that holds the parts of the formula that are data.
_DATA = "nls"

Bounds = float | Sequence[float] | Mapping[str, float] | None


def read_control(settings: Mapping[str, Any] | None) -> Control:
    """R's `nls.control`, from a dict of some of its settings."""
    if not isinstance(settings, Mapping | None):
        raise ArgumentError(f"control must be a dict, such as {{'maxiter': 200}}; got {quoted(settings)}.")
    given = dict(settings or {})
    # The derivatives are exact or central already.
    check_flag("nDcentral", given.pop("nDcentral", False))
    if given.pop("printEval", False):
        raise ArgumentError("printEval is not supported; the fit's printout has the number of iterations.")
    for name, value in given.items():
        check_choice("a setting of control", name, Control._fields)
        if name == "maxiter":
            given[name] = check_count(name, value, 0)
        elif name == "warnOnly":
            check_flag(name, value)
        elif not (
            isinstance(value, Real) and 0 <= float(value) < np.inf and (value or name == "scaleOffset")
        ):
            raise ArgumentError(f"{name} must be a number above 0; got {quoted(value)}.")
    return Control(**given)


def _read_start(start: object) -> dict[str, float]:
    if not isinstance(start, Mapping | pd.Series) or not len(start):
        raise ArgumentError(
            "start must name each parameter, as in start=dict(a=1, b=0.1), or in quotes "
            f"start = list(a = 1, b = 0.1); got {quoted(start)}."
        )
    values = {}
    for name, value in start.items():
        number = np.ravel(value)
        if len(number) != 1 or number.dtype.kind not in "iuf" or not np.isfinite(number[0]):
            hint = " For a vector, give each item a name of its own." if len(number) > 1 else ""
            raise ArgumentError(f"the start of {name} must be one finite number; got {quoted(value)}.{hint}")
        values[str(name)] = float(number[0])
    return values


@dataclass(frozen=True, eq=False, repr=False)
class Nonlinear(Model):
    """The right side of its formula is arithmetic. The names in `start` are its parameters."""

    start: Mapping[str, float] | None = None
    control: Mapping[str, Any] | None = None
    algorithm: str = "default"
    lower: Bounds = None
    upper: Bounds = None
    # The caller's own functions that the formula names.
    functions: Mapping[str, Pickled] = field(default_factory=dict, kw_only=True)

    function = "nls"
    repeatable = True

    def __post_init__(self) -> None:
        if self.algorithm == "plinear":
            raise ArgumentError(
                "algorithm='plinear' is not supported. Write the linear parameters in the formula, as in "
                "y ~ a * exp(k * x), and give each a start."
            )
        check_choice("algorithm", self.algorithm, ["default", "port"])
        if self.algorithm != "port" and not (self.lower is None and self.upper is None):
            raise ArgumentError("lower and upper need algorithm='port'. Without it, R would ignore them.")
        read_control(self.control)
        if self.start is not None:
            object.__setattr__(self, "start", _read_start(self.start))

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        parsed = parse_formula(formula)
        if parsed.left is None:
            raise FormulaError(f"{parsed.text} has no response; put it before the ~, as in y ~ a * x^b.")
        return cls(parsed, functions=_callers_functions(parsed.right), **options)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The parameters."""
        right = self.formula.right
        if self.start is not None:
            names = tuple(self.start)
        elif right.bare.function in STARTERS:
            _, *parameters = arguments_of(right.bare).values()
            names = tuple(node.value for node in parameters if node.kind == "name")
            if len(set(names)) < len(parameters):
                raise right.error(
                    "to start itself, it needs a name for each parameter. Otherwise give start=."
                )
        else:
            raise ArgumentError(
                f"nls needs start=, with a value for each parameter of {right.text}, as in "
                f"start=dict(a=1, b=0.1). Only these curves start themselves: {listed(STARTERS, 20)}."
            )
        if absent := [name for name in names if name not in right.mentions.names]:
            raise ArgumentError(f"start has {listed(absent)}, which {right.text} does not; leave it out.")
        if self.formula.left and not self.formula.left.mentions.names.isdisjoint(names):
            raise self.formula.left.error("the response cannot have a parameter; move it to the right side.")
        return names

    @cached_property
    def formulas(self) -> tuple[Formula, ...]:
        """The response, and one claimed term whose arguments are the parts that have no parameter."""
        pieces = [node for piece in data_pieces(self._curve, self.names) for node in by_row(piece)]
        right = self.formula.right
        labels = ("data",) * len(pieces)
        term = replace(right, kind="call", value=_DATA, args=tuple(pieces), labels=labels, spelling=None)
        return (Formula(self.formula.left, term, claims=Claims(frozenset([_DATA]))),)

    def rewritten(self, change: Callable[[Formula], Formula]) -> Self:
        return replace(self, formula=change(self.formula))

    def written(self, parts: Sequence[Terms]) -> str:
        return self.text

    def as_candidate(self, parts: Sequence[Terms]) -> Self:
        return self

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        """A dot stands for that side as it is written. Parameters that are gone leave `start`."""
        change, *others = changes
        dots = [node for node in change.right.walk() if node.kind == "name" and node.value == "."]
        if others or len(dots) > 1 or _drops_a_term(change.right):
            raise ArgumentError(
                "the right side of nls is arithmetic, and has no terms to drop. Fit the smaller model with "
                "its own formula, and compare the two fits, as with anova."
            )
        assert self.formula.left
        sides = [(change.left, self.formula.left), (change.right, self.formula.right)]
        left, right = (_in_place_of_dot(new, old) if new else old for new, old in sides)
        start = {name: value for name, value in (self.start or {}).items() if name in right.mentions.names}
        functions = _callers_functions(right) | dict(self.functions)
        return replace(self, formula=Formula(left, right), start=start or None, functions=functions)

    @property
    def written_options(self) -> list[str]:
        """The bounds alone, since the other options say how to search, and not what to estimate."""
        given = {"lower": self.lower, "upper": self.upper}
        return [
            f"{name} = {literal_text(tuple(limits.tolist()))}"
            for (name, option), limits in zip(given.items(), self.bounds if self.algorithm == "port" else ())
            if option is not None
        ]

    @property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower and the upper bound of each parameter."""
        lower = self._read_bounds("lower", self.lower, -np.inf)
        upper = self._read_bounds("upper", self.upper, np.inf)
        if (lower > upper).any():
            raise ArgumentError(f"lower is above upper for {listed(compress(self.names, lower > upper))}.")
        return lower, upper

    def on_rows(self, frame: Frame, rows: Rows) -> Expression:
        """The right side, ready to evaluate on some rows."""
        return Expression(self._curve, self.names, self.functions, frame, rows)

    def squares(self, problem: Problem) -> Squares:
        """The weighted sum of squares, over the rows whose weight is above zero."""
        sample = problem.sample
        if sample.weights is None:
            means, gradients = self.on_rows(sample.frame, sample.rows).for_search()
            y = problem.y
            return Squares(lambda values: y - means(values), gradients, float(np.linalg.norm(y)))
        kept = np.flatnonzero(sample.weights)
        means, gradients = self.on_rows(sample.frame, sample.rows_at(kept)).for_search()
        roots = np.sqrt(sample.weights[kept])
        y = problem.y[kept]
        return Squares(
            lambda values: roots * (y - means(values)),
            lambda values: roots * gradients(values),
            float(np.linalg.norm(roots * y)),
        )

    @serial_blas()
    def estimate(self, problem: Problem) -> NlsEstimate:
        sample = problem.sample
        if not sample.has_rows:
            raise ArgumentError("nls needs its rows in memory. Pass data.compute().")
        if sample.nobs < len(self.names):
            raise DataError(f"{sample.nobs} rows cannot give {len(self.names)} parameters; use fewer.")
        control = read_control(self.control)
        lower, upper = self.bounds
        start = (
            np.array([*self.start.values()]) if self.start else self._own_start(problem).clip(lower, upper)
        )
        if outside := list(compress(self.names, (start < lower) | (start > upper))):
            raise ArgumentError(f"the start of {listed(outside)} is outside lower and upper; move it inside.")
        found = nonlinear.minimise(self.squares(problem), start, control, lower, upper)
        if found.ending != nonlinear.CONVERGED:
            fault = self._fault(found, start, control)
            if not control.warnOnly or found.ending in (nonlinear.UNDEFINED, nonlinear.SINGULAR):
                raise FitError(fault)
            if not sample.in_fold:
                warn(fault)
        return NlsEstimate(self, problem, found)

    @cached_property
    def _curve(self) -> Node:
        return spelt_out(self.formula.right)

    def _read_bounds(self, side: str, given: Bounds, open_end: float) -> Floats:
        if isinstance(given, Mapping | pd.Series):
            for name in given.keys():  # noqa: SIM118
                check_choice(f"a name in {side}", name, self.names)
            given = [given.get(name, open_end) for name in self.names]
        limits = np.ravel(open_end if given is None else given)
        if (
            limits.dtype.kind not in "iuf"
            or len(limits) not in (1, len(self.names))
            or np.isnan(limits).any()
        ):
            raise ArgumentError(
                f"{side} must be one number, one for each of {listed(self.names)}, or a dict; "
                f"got {quoted(given)}."
            )
        return np.broadcast_to(limits.astype(float), len(self.names))

    def _own_start(self, problem: Problem) -> Floats:
        call = self.formula.right.bare
        sample = problem.sample
        x = numbers(take(sample.frame.variable(arguments_of(call)["input"]), sample.rows))
        # Rows that are spread evenly over the input's order.
        order = np.flatnonzero(problem.weights)
        order = order[np.lexsort((problem.y[order], x[order]))]
        kept = order[np.linspace(0, len(order) - 1, min(len(order), GRID_ROWS)).astype(np.intp)]
        curve = self.on_rows(sample.frame, sample.rows_at(kept))
        start = own_start(call, curve, x[kept], problem.y[kept], problem.weights[kept])
        if start is None:
            raise FitError(f"{call.function} found no start for these data. Give start= yourself.")
        return start

    def _fault(self, found: Minimum, start: Floats, control: Control) -> str:
        """Why a search failed, and what to do about it."""

        def shown(values: Floats) -> str:
            return ", ".join(f"{name} = {value:.4g}" for name, value in zip(self.names, values))

        place = f"on the way from the start, at {shown(found.parameters)}"
        place = place if found.steps else f"at the start, {shown(start)}"
        if found.ending == nonlinear.UNDEFINED:
            return f"the model or its gradient is missing or infinite {place}. Try another start."
        if found.ending == nonlinear.SINGULAR:
            idle = listed(compress(self.names, found.collinear))
            return (
                f"singular gradient {place}: a change in {idle} does nothing there that the other parameters "
                "cannot do. Try another start, away from 0, or leave out a parameter that is not needed."
            )
        if found.ending == nonlinear.UNFINISHED:
            return (
                f"nls did not converge from the start, {shown(start)}, within maxiter = {control.maxiter}. "
                "Try a start nearer to the answer, or control=dict(maxiter=500)."
            )
        return f"nls did not converge: no step lowers the sum of squares {place}. Try another start."


def _callers_functions(right: Node) -> dict[str, Pickled]:
    calls = (node for node in right.walk() if node.kind == "call")
    unknown = {node.value for node in calls if not (builtin(node.function) or node.function in STARTERS)}
    found = {name: attribute(caller_scope(), name) for name in unknown}
    return {name: Pickled(item) for name, item in found.items() if callable(item)}


def _drops_a_term(change: Node) -> bool:
    """Whether an update is as in ``. - x``, which would subtract a variable where R's users drop a term."""
    if change.kind != "chain" or change.args[0].text != ".":
        return False
    return any(
        sign == "-" and arg.kind in ("name", "call") for sign, arg in zip(change.value, change.args[1:])
    )


def _in_place_of_dot(new: Node, old: Node) -> Node:
    needs_brackets = old.kind in ("chain", "unary") and new.kind in ("chain", "unary")
    return with_dot(new, Node("group", None, (old,)) if needs_brackets else old)
