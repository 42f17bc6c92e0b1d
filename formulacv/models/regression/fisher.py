"""What comes before and after a glm's Fisher scoring, wherever its rows are."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from formulacv.contract.families import Family, Response, make_family
from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.models.regression.linear import Linear
from formulacv.sample.problem import Problem
from formulacv.solvers.likelihood.irls import Scoring

GLM_TOLERANCE = 1e-11


def changed_family(family: Family, options: dict[str, Any]) -> Family:
    """The family after any `family` and `link` among some options, which are taken out of them."""
    if not options.keys() & {"family", "link"}:
        return family
    name = options.pop("family", None) or re.sub(r'(, )?link = "[^"]*"', "", family.text)
    return make_family(name, options.pop("link", None))


def family_residuals(family: Family, response: Response, eta: Floats, type: str) -> Floats:
    """The residuals at a linear predictor, of the type "deviance", "pearson", "working" or "response"."""
    y = response.y
    mu = eta if family.is_linear else family.mean(eta)
    if type == "response":
        return y - mu
    if type == "deviance":
        return np.sign(y - mu) * np.sqrt(np.maximum(response.weights * family.unit_deviance(y, mu), 0))
    weights, residuals = family.working(y, eta, mu)
    if type == "working":
        return residuals
    return np.sign(y - mu) * np.abs(residuals) * np.sqrt(response.weights * weights)


def weighted(problem: Problem, response: Response) -> Problem:
    """The least-squares problem of a glm's response, in which trials count as weights."""
    if response.trials is not None:
        problem = problem.at(replace(problem.sample, weights=response.weights))
    return problem.having(y=response.y)


def at_convergence(plain: Linear, found: Scoring) -> Linear:
    """`plain` with the estimates, rotated so that its columns are orthonormal under the working weights."""
    before = plain.solution
    solution = replace(
        before,
        r=found.root @ before.r,
        whitened=found.root @ found.coefficients,
        dependent=found.root @ before.dependent,
    )
    return Linear(plain.design, plain.basis, solution)


def not_converged(problem: Problem, family: Family, found: Scoring) -> FitError:
    return FitError(
        f"{problem.terms.text} did not converge in {found.iterations} steps. The best fit may lie on "
        f"the edge of what the {family.link} link allows; try the family's usual link, or fewer terms."
    )
