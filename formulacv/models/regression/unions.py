"""Finds the columns that several candidates share, so that each is built and factored only once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from formulacv.formula.design.design import Block, Layout, crossed, product_key
from formulacv.formula.design.parts import Numeric, Part
from formulacv.formula.design.stable import Basis, shared_span
from formulacv.formula.frame import Frame
from formulacv.formula.polynomial_basis import Newton
from formulacv.formula.values import Floats
from formulacv.models.regression.linear import Linear, basis_tolerance, check_range
from formulacv.sample.problem import Problem
from formulacv.solvers.least_squares.lstsq import solve
from formulacv.solvers.least_squares.triangles import small_triangle


class Member(NamedTuple):
    """A candidate's fit to all rows."""

    number: int
    problem: Problem
    linear: Linear
    # The union's columns that the fit kept, and then its response.
    columns: list[int]


@dataclass(eq=False)
class Union:
    """The distinct columns, then the distinct responses, of several candidates."""

    candidates: dict[int, tuple[Problem, Basis, list[int]]] = field(default_factory=dict)
    blocks: list[Block] = field(default_factory=list)
    places: dict[Hashable, int] = field(default_factory=dict)
    width: int = 0
    # What it would cost to factor the candidates one by one.
    apart: int = 0
    # A problem for each distinct response and set of offsets, since those are taken off the response.
    by_response: dict[tuple[str, ...], Problem] = field(default_factory=dict)

    @property
    def layout(self) -> Layout:
        return Layout(self.blocks)

    @property
    def responses(self) -> list[Problem]:
        return list(self.by_response.values())

    def add(self, number: int, problem: Problem, basis: Basis, frame: Frame) -> bool:
        """Take a candidate in, unless the union would cost more to factor than its members apart."""
        blocks = basis.layout.blocks
        keys = [list(map(product_key, crossed([_keys(part, frame) for part in block]))) for block in blocks]
        new = [(block, own) for block, own in zip(blocks, keys) if not self.places.keys() >= set(own)]
        width = self.width + sum([len(own) for _, own in new])
        apart = self.apart + basis.layout.width**2
        if self.candidates and width > 48 and width**2 > 2 * apart:
            return False
        for block, own in new:
            self.blocks.append(block)
            for at, key in enumerate(own, self.width):
                self.places.setdefault(key, at)
            self.width += len(own)
        self.apart = apart
        self.by_response.setdefault(_response(problem), problem)
        self.candidates[number] = problem, basis, [self.places[key] for own in keys for key in own]
        return True

    def fitted(self, whole: Floats) -> list[Member]:
        """Each candidate's fit, widest first, from the triangle of all the rows."""
        members = []
        responses = {key: at for at, key in enumerate(self.by_response, self.width)}
        for number, (problem, basis, columns) in self.candidates.items():
            response = responses[_response(problem)]
            check_range(chosen := whole.take([*columns, response], axis=1), problem.design)
            solution = solve(chosen if _leading(columns) else small_triangle(chosen), basis_tolerance(basis))
            kept = columns if solution.rank == len(columns) else [columns[at] for at in solution.kept]
            members.append(
                Member(number, problem, Linear(problem.design, basis, solution), [*kept, response])
            )
        return members


def unions(problems: Sequence[Problem]) -> list[Union]:
    """Of the candidates whose span is the same whichever rows they learn from."""
    found = [Union()]
    rows = problems[0].sample.exemplar
    known: dict[str, Newton] = {}
    # Widest first, so that nested candidates find their columns already there.
    for number, problem in sorted(enumerate(problems), key=lambda item: -item[1].design.width):
        basis = shared_span(problem.design, rows.frame, rows.rows, known)
        if basis and not found[-1].add(number, problem, basis, rows.frame):
            found.append(Union())
            found[-1].add(number, problem, basis, rows.frame)
    return [union for union in found if union.candidates]


def nests(members: Sequence[Member], most: int = 100) -> list[list[Member]]:
    """Groups of up to `most`, in which each has the first's leading columns, as lower degrees have."""
    found: list[list[Member]] = []
    for member in members:
        *columns, response = member.columns
        # Only the latest few are tried, so that the time stays in proportion to the candidates.
        for nest in found[-8:]:
            *longer, same = nest[0].columns
            if same == response and len(nest) < most and longer[: len(columns)] == columns:
                nest.append(member)
                break
        else:
            found.append([member])
    return found


def with_columns(stack: Floats, columns: list[int]) -> Floats:
    """Some columns of a stack of triangles, made triangular again but for the last."""
    chosen = stack.take(columns, axis=-1)
    return chosen if _leading(columns[:-1]) else small_triangle(chosen)


def _leading(columns: list[int]) -> bool:
    return columns == list(range(len(columns)))


def _response(problem: Problem) -> tuple[str, ...]:
    return tuple([node.key for node in (problem.terms.left, *problem.terms.offsets)])


def _keys(part: Part, frame: Frame) -> Sequence[Hashable]:
    """A lag is the same column whichever term asks for it, as `L(y, 1:2)` and `L(y, 1:3)` do."""
    if isinstance(part, Numeric) and (shift := frame.shift(part.node)) and len(shift.lags) == part.width:
        (source,) = frame.sources(part.node)
        return [("lag", source.key, k, shift.order) for k in shift.lags]
    return part.keys
