"""The additive model, and how it is fitted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from formulacv.contract.families import Response
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError, LimitError, check_choice, listed
from formulacv.formula.values import Floats
from formulacv.memory import check_fits
from formulacv.models.gam.estimate import GamEstimate, knows_dispersion
from formulacv.models.gam.options import Request
from formulacv.models.gam.smooths import MAX_COLUMNS, Smooth
from formulacv.models.regression.fisher import changed_family, weighted
from formulacv.models.regression.linear import Linear, least_squares
from formulacv.models.regression.separation import off_the_edge, separation_message
from formulacv.parallel import in_threads, serial_blas
from formulacv.sample.problem import Problem
from formulacv.sample.sample import chunks
from formulacv.solvers.least_squares.lstsq import lengths, solve
from formulacv.solvers.least_squares.triangles import merged, small_triangle, triangle
from formulacv.solvers.likelihood.irls import score
from formulacv.solvers.smooths.criteria import Criterion, PredictionError, RestrictedLikelihood
from formulacv.solvers.smooths.penalised import PenalisedGlm, PenalisedSquares, inverse_root
from formulacv.solvers.smooths.search import Chosen, best_on_grid, minimised

METHODS = ("GCV.Cp", "REML")
_CANONICAL = {("binomial", "logit"), ("poisson", "log"), ("Gamma", "inverse"), ("inverse.gaussian", "1/mu^2")}


@dataclass(frozen=True, eq=False, repr=False)
class Additive(Model):
    """A generalised linear model with smooth terms, whose smoothness is chosen by `method`."""

    method: str = "GCV.Cp"
    knots: dict[str, tuple[float, ...]] = field(default_factory=dict, kw_only=True)
    # The smoothing parameters, if they are held and not chosen.
    smoothing: Floats | None = field(default=None, kw_only=True)

    function = "gam"
    claims = frozenset({"s", "te", "ti"})

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        return super().of(formula).with_options(**options)

    def with_options(self, **options: Any) -> Self:
        family = changed_family(self.family, options)
        knots = _read_knots(options.pop("knots")) if "knots" in options else self.knots
        return replace(super().with_options(**options), family=family, knots=knots)

    @serial_blas()
    def estimate(self, problem: Problem) -> GamEstimate:
        response = self.family.response(problem.terms.left, problem.sample)
        linear = least_squares(weighted(problem, response))
        smooths, blocks = self._smooths(problem, response)
        blocks = [linear.orthonormal(problem.sample), *blocks]
        shapes = block_diag(
            np.zeros((0, linear.solution.rank)), *(smooth.shapes for smooth in smooths for _ in smooth.labels)
        )
        offset = 0.0 if problem.offset is None else problem.offset
        rows = _triangle(blocks, response.y - offset, response.weights)
        to_columns, shapes, unknown = _well_scaled(rows, shapes)
        sizes = np.exp([np.log(shape[shape > 0]).mean() for shape in shapes])
        shapes /= sizes[:, None]
        held = None if self.smoothing is None else np.log(self.smoothing * sizes)
        free = int(np.count_nonzero(~shapes.any(axis=0)))
        count = int(np.count_nonzero(response.weights))
        if not to_columns.size:
            raise FitError(f"{problem.terms.text} has no term to estimate.")
        if count <= free:
            raise FitError(
                f"{problem.terms.text} has {free} coefficients with no penalty, for only {count} rows. Use "
                "fewer terms."
            )
        criterion = self._criterion(response, count, free)
        is_separated = False
        products = rows[:, :-1].T @ rows[:, :-1]
        if self.family.is_linear:
            squares = PenalisedSquares(rows[:, :-1] @ to_columns, rows[:, -1])
            logs = best_on_grid(squares, criterion, shapes, np.zeros(len(shapes))) if held is None else held
            chosen = minimised(squares, criterion, shapes, logs, is_held=held is not None)
        else:
            kept = slice(None) if response.weights.all() else np.flatnonzero(response.weights)
            columns = np.hstack(blocks)[kept]
            glm = self._glm(
                columns @ to_columns, response.at(kept), np.broadcast_to(offset, response.y.shape)[kept]
            )
            glm, start, is_separated = _started(glm, free, linear, problem)
            if held is None:
                chosen = _scored(glm, criterion, shapes, start)
            else:
                chosen = minimised(glm, criterion, shapes, held, start, is_held=True)
            if chosen:
                weights = glm.expected_weights(chosen.solved.coefficients)
                products = columns.T @ (columns * weights[:, None])
                chosen = _with_information(chosen, glm.gram(weights))
        if chosen is None:
            raise _not_converged(problem)
        smoothing = chosen.penalties.sum(axis=1) / shapes.sum(axis=1) / sizes
        parts = tuple(smooths), to_columns, unknown, chosen, products, smoothing, is_separated
        return GamEstimate(self, problem, response, linear, *parts)

    def _glm(self, columns: Floats, response: Response, offset: Floats) -> PenalisedGlm:
        family = self.family
        is_canonical = (family.distribution, family.link) in _CANONICAL and np.isinf(family.theta)
        return PenalisedGlm(columns, response.y, response.weights, offset, family, is_canonical)

    def _smooths(self, problem: Problem, response: Response) -> tuple[list[Smooth], list[Floats]]:
        """The smooths, and their blocks of columns on the problem's rows."""
        sample = problem.sample
        frame = sample.frame
        requests = [Request.of(term, frame) for term in problem.terms.claimed]
        smoothed = {variable.text for request in requests for variable in request.variables}
        if strays := sorted(self.knots.keys() - smoothed):
            raise ArgumentError(f"knots names {listed(strays)}, which no smooth has as a variable.")
        # In a resample, every column must keep the meaning that it has in the whole sample.
        seen = sample.rows if sample.coded_on is None else sample.coded_on
        if sample.coded_on is None and not response.weights.all():
            seen = sample.rows_at(np.flatnonzero(response.weights))
        smooths = []
        blocks: list[Floats] = []
        for request in requests:
            smooth, curves = Smooth.learned(request, frame, seen, self.knots)
            smooths.append(smooth)
            blocks += smooth.blocks(frame, sample.rows, curves if seen is sample.rows else None)
        labels = [label for smooth in smooths for label in smooth.labels]
        for label in {label for label in labels if labels.count(label) > 1}:
            raise ArgumentError(f"{problem.terms.text} has the smooth {label} twice; keep one of them.")
        width = problem.design.width + sum(block.shape[1] for block in blocks)
        if width > MAX_COLUMNS:
            raise LimitError(f"gam takes up to {MAX_COLUMNS:,} columns, and this has {width:,}. Lower k.")
        check_fits(4 * len(sample) * width, f"the design of {problem.terms.text}", "Lower k.")
        return smooths, blocks

    def _criterion(self, response: Response, count: int, free: int) -> Criterion:
        if self.method != "REML":
            return PredictionError(count, knows_dispersion(self.family))
        gamma_weights = response.weights[response.weights > 0] if self.family.name == "Gamma" else None
        return RestrictedLikelihood(count, knows_dispersion(self.family), free, gamma_weights)


def _read_knots(knots: object) -> dict[str, tuple[float, ...]]:
    usage = "knots must map each variable to its distinct knots, as in {'month': [0.5, 12.5]}."
    try:
        read = {name: tuple(sorted(map(float, places))) for name, places in dict(knots or {}).items()}  # type: ignore[call-overload]
    except (TypeError, ValueError):
        raise ArgumentError(usage) from None
    if not all(np.isfinite(places).all() and np.diff(places).all() for places in read.values()):
        raise ArgumentError(usage)
    return read


def _triangle(blocks: Sequence[Floats], y: Floats, weights: Floats) -> Floats:
    """The triangle of the weighted columns and response."""
    roots = np.sqrt(weights)

    def of_chunk(at: slice) -> Floats:
        columns = np.vstack([*(block[at].T for block in blocks), y[at]])
        columns *= roots[at]
        return triangle(columns.T)

    return merged(*in_threads(of_chunk, chunks(len(y), sum(block.shape[1] for block in blocks))))


def _well_scaled(rows: Floats, shapes: Floats) -> tuple[Floats, Floats, np.ndarray]:
    """Columns to solve in, as combinations of the model's; their penalties; and the model's lost columns.

    The columns with no penalty come first, and are made orthonormal. One that is collinear with earlier ones
    is lost, as the line of s(x) is beside x. The others keep their own directions, and get a length of 1.
    """
    is_free = shapes.sum(axis=0) == 0
    free = solve(small_triangle(rows[:, np.append(is_free, True)]))
    sizes = lengths(rows[:, :-1][:, ~is_free])
    sizes = np.where(sizes > 0, sizes, 1)
    to_columns = np.zeros((len(is_free), free.rank + len(sizes)))
    to_columns[is_free, : free.rank] = free.spread(np.eye(free.rank))
    to_columns[~is_free, free.rank :] = np.diag(1 / sizes)
    scaled = np.hstack([np.zeros((len(shapes), free.rank)), shapes[:, ~is_free] / sizes**2])
    unknown = np.zeros(len(is_free), bool)
    unknown[is_free] = free.aliased
    return to_columns, scaled, unknown


def _started(
    glm: PenalisedGlm, free: int, linear: Linear, problem: Problem
) -> tuple[PenalisedGlm, Floats, bool]:
    """The problem to solve, the fit of its `free` columns as a start, and whether those separate the rows."""
    columns = glm.columns[:, :free]
    plain = score(columns, glm.y, glm.weights, glm.offset, glm.family)
    direction = plain.direction
    sample = problem.sample
    if direction is not None and not (sample.in_fold or sample.coded_on is not None):
        count = linear.solution.rank
        if np.abs(direction[count:]).max(initial=0) < 1e-6 * np.abs(direction).max():
            raise FitError(separation_message(linear, sample, direction[:count], has_limit=False))
        raise FitError(
            f"separation in {problem.terms.text}: the straight-line part of a smooth predicts some rows "
            "perfectly, so the estimates are infinite. Drop that smooth, or those rows."
        )
    if direction is not None:
        glm = replace(glm, y=off_the_edge(glm.y, glm.family))
        plain = score(columns, glm.y, glm.weights, glm.offset, glm.family)
    if plain.outcome != "converged":
        raise _not_converged(problem)
    return glm, np.append(plain.coefficients, np.zeros(glm.columns.shape[1] - free)), direction is not None


def _not_converged(problem: Problem) -> FitError:
    return FitError(f"{problem.terms.text} did not converge. Lower k, or try the family's usual link.")


def _with_information(chosen: Chosen, information: Floats) -> Chosen | None:
    """The fit with the expected information, from which mgcv takes the covariance and the edf."""
    root = inverse_root(information, chosen.solved.penalty)
    if root is None:
        return None
    return chosen._replace(solved=chosen.solved._replace(information=information, root=root))


def _scored(glm: PenalisedGlm, criterion: Criterion, shapes: Floats, coefficients: Floats) -> Chosen | None:
    """The search for a family other than the normal, from a start for its coefficients."""
    # The grid is searched on least-squares approximations, each better than the one before.
    rough = (
        replace(criterion, gamma_weights=None) if isinstance(criterion, RestrictedLikelihood) else criterion
    )
    logs = np.zeros(len(shapes))
    for _ in range(2):
        logs = best_on_grid(glm.linearised(coefficients), rough, shapes, logs)
        solved = glm.solve(np.exp(logs) @ shapes, coefficients)
        if solved is None:
            return None
        coefficients = solved.coefficients
    return minimised(glm, criterion, shapes, logs, coefficients)
