"""Mixed models, and how they are fitted."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag

from formulacv.contract.families import Family, make_family
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError, FormulaError, check_flag
from formulacv.formula.values import EVERY_ROW, Floats, Rows
from formulacv.models.mixed.generalised import GlmerEstimate
from formulacv.models.mixed.groups import Group, read_groups
from formulacv.models.mixed.linear import LmerEstimate
from formulacv.models.regression.fisher import changed_family, weighted
from formulacv.models.regression.linear import Linear, least_squares
from formulacv.models.regression.separation import off_the_edge, separation_message
from formulacv.parallel import serial_blas
from formulacv.sample.problem import Problem
from formulacv.solvers.likelihood.irls import score
from formulacv.solvers.mixed.differences import hessian, minimum
from formulacv.solvers.mixed.likelihoods import GeneralisedMixed, LinearMixed, Shape
from formulacv.solvers.mixed.structure import Structure

# A variance parameter below this is zero. Its variance is under 1e-10 of the errors'.
_ZERO = 1e-5
# Beyond this, the effects vary 200,000 times as much as the errors, and rounding starts to decide the fit.
_NO_ERRORS = 13.0
_APPROXIMATIONS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Mixed(Model):
    """A model with random terms."""

    claims = frozenset({"|", "||"})

    def _parts(self, problem: Problem) -> tuple[Linear, tuple[Group, ...], Structure, Shape, Rows]:
        """The fixed terms, the groups, their structure and shape; and the positions that have weight."""
        if not problem.terms.claimed:
            plain = "lm" if self.family.is_linear else "glm"
            raise FormulaError(f"{problem.terms.text} has no random term, such as (1 | firm). Use {plain}.")
        response = self.family.response(problem.terms.left, problem.sample)
        linear = least_squares(weighted(problem, response))
        kept = EVERY_ROW if response.weights.all() else np.flatnonzero(response.weights)
        sample = problem.sample if kept is EVERY_ROW else problem.sample.at(kept)
        groups, groupings = read_groups(problem.terms, sample, has_errors=self.family.is_linear)
        shape = Shape(tuple(group.widths for group in groups))
        return linear, tuple(groups), Structure(groupings), shape, kept


@dataclass(frozen=True, eq=False, repr=False)
class LinearMixedModel(Mixed):
    """lme4's `lmer`. Its variances are estimated by restricted maximum likelihood, unless `REML` is False."""

    REML: bool = True

    function = "lmer"

    def __post_init__(self) -> None:
        check_flag("REML", self.REML)

    @serial_blas()
    def estimate(self, problem: Problem) -> LmerEstimate:
        linear, groups, structure, shape, kept = self._parts(problem)
        y = problem.y_less_offset[kept]
        weights = problem.weights[kept]
        if linear.solution.rss <= 1e-24 * (weights @ y**2) or len(y) <= linear.solution.rank + 1:
            raise FitError(f"the fixed terms of {problem.terms.text} leave no variance to estimate.")
        # At a mean weight of 1, the parameters are of about the size that the search expects.
        unit = weights.mean()
        fixed = linear.orthonormal(problem.sample)[kept] * np.sqrt(unit)
        mixed = LinearMixed(structure, shape, fixed, y, weights / unit)
        parameters = least_deviance(mixed, self.REML, shape.start, problem)
        return LmerEstimate.of(self, problem, linear, groups, mixed, parameters, unit)


@dataclass(frozen=True, eq=False, repr=False)
class GeneralisedMixedModel(Mixed):
    """lme4's `glmer`, by Laplace's approximation."""

    family: Family = field(default=make_family("binomial"), kw_only=True)

    function = "glmer"

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        return super().of(formula).with_options(**options)

    def with_options(self, **options: Any) -> Self:
        family = changed_family(self.family, options)
        return replace(super().with_options(**options), family=family)

    @serial_blas()
    def estimate(self, problem: Problem) -> GlmerEstimate:
        family = self.family
        if family.has_dispersion:
            remedy = (
                "Use lmer." if family.is_linear else "For extra variance, give each row a level of its own."
            )
            raise ArgumentError(f"glmer takes the binomial and poisson families; got {family.text}. {remedy}")
        linear, groups, structure, shape, kept = self._parts(problem)
        sample = problem.sample
        response = family.response(problem.terms.left, sample).at(kept)
        fixed = linear.orthonormal(sample)[kept]
        offset = np.zeros(len(fixed)) if problem.offset is None else problem.offset[kept]
        y = response.y
        plain = score(fixed, y, response.weights, offset, family)
        is_separated = plain.direction is not None
        if plain.direction is not None:
            if not (sample.in_fold or sample.coded_on is not None):
                raise FitError(separation_message(linear, sample, plain.direction, has_limit=False))
            y = off_the_edge(y, family)
            plain = score(fixed, y, response.weights, offset, family)
        effects = np.zeros(structure.matrix.shape[1])
        mixed = GeneralisedMixed(structure, shape, fixed, y, response.weights, offset, family, effects)
        parameters, coefficients = _by_laplace(mixed, plain.coefficients, problem)
        return GlmerEstimate.of(self, problem, linear, groups, mixed, parameters, coefficients, is_separated)


def least_deviance(mixed: LinearMixed, is_restricted: bool, start: Floats, problem: Problem) -> Floats:
    """The variance parameters of a linear mixed model."""
    found = minimum(partial(mixed.deviance, is_restricted=is_restricted), start)
    if found is None or np.abs(found).max() > _NO_ERRORS:
        raise FitError(
            f"{problem.terms.text} did not converge, or its effects leave no error. Use fewer random terms."
        )
    return np.where(np.abs(found) < _ZERO, 0, found)


def _by_laplace(mixed: GeneralisedMixed, coefficients: Floats, problem: Problem) -> tuple[Floats, Floats]:
    """The variance parameters and the coefficients, which are searched for together."""
    parameters = mixed.shape.start
    count = len(parameters)
    # Linear approximations come near the answer cheaply, and say on what scale to vary the coefficients.
    for _ in range(_APPROXIMATIONS):
        mixed.deviance(parameters, coefficients)
        linearised = mixed.linearised(parameters, coefficients)
        found = minimum(partial(linearised.deviance, is_restricted=False, variance=1.0), parameters)
        parameters = parameters if found is None else found
        solution = linearised.solve(parameters)
        coefficients = solution.coefficients
        mixed.effects = linearised.effects(parameters, coefficients)[0]
    whitener = np.linalg.inv(np.linalg.cholesky(solution.information)).T

    def deviance(point: Floats) -> float:
        return mixed.deviance(point[:count], coefficients + whitener @ point[count:])

    of_variances = hessian(partial(mixed.deviance, coefficients=coefficients), parameters)
    curvature = block_diag(of_variances, 2 * np.eye(len(coefficients)))
    start = np.append(parameters, np.zeros(len(coefficients)))
    found = minimum(deviance, start, curvature) if np.isfinite(curvature).all() else None
    if found is None:
        raise FitError(
            f"{problem.terms.text} did not converge. Simplify the random terms, or use the usual link."
        )
    return np.where(np.abs(found[:count]) < _ZERO, 0, found[:count]), coefficients + whitener @ found[count:]
