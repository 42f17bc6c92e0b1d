"""Generalised linear models."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.contract.families import Family, Response
from formulacv.contract.model import Model, written_out
from formulacv.contract.shortcuts import Shortcut
from formulacv.errors import ArgumentError, FitError, check_control, listed
from formulacv.formula.design.design import Design
from formulacv.formula.language.terms import Terms
from formulacv.formula.storage import is_dask
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.regression.fisher import (
    GLM_TOLERANCE,
    at_convergence,
    changed_family,
    not_converged,
    weighted,
)
from formulacv.models.regression.generalised import GlmEstimate, GlmFit
from formulacv.models.regression.linear import Linear, least_squares
from formulacv.models.regression.partitioned import on_partitions
from formulacv.models.regression.separation import (
    LimitingLinear,
    limit,
    separation_message,
    takes_limit,
)
from formulacv.models.regression.warm_start import WarmStart
from formulacv.parallel import serial_blas
from formulacv.resampling.folds import Folds
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.likelihood.irls import score
from formulacv.verbs.registry import register


@dataclass(frozen=True, eq=False, repr=False)
class Generalised(Model):
    """With `limits`, and always in a fold, separation gives the limiting fit, and not an error."""

    limits: bool = field(default=True, kw_only=True)

    function = "glm"
    repeatable = True
    # A search may score some of its columns by Fisher scoring, without calling `estimate`.
    needs_scoring = True

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        return super().of(formula).with_options(**options)

    def with_options(self, **options: Any) -> Self:
        changes: dict[str, Any] = {"family": changed_family(self.family, options)}
        if "separation" in options:
            changes["limits"] = takes_limit(options.pop("separation"))
        return replace(super().with_options(**options), **changes)

    def as_candidate(self, parts: Sequence[Terms]) -> Model:
        return Generalised(written_out(parts[0]), family=self.family)

    @property
    def label(self) -> str:
        return self.formula.right.source.strip() or self.formula.text

    def estimate(self, problem: Problem) -> GlmEstimate:
        return _estimate(self, problem, None)

    @classmethod
    def shortcuts(
        cls, models: Sequence[Model], problems: Sequence[Problem], folds: Folds
    ) -> list[Shortcut | None]:
        if not problems[0].sample.has_rows:
            return [None] * len(models)
        return [WarmStart(model, problem, folds) for model, problem in zip(models, problems)]


@serial_blas()
def _estimate(model: Generalised, given: Problem, start: object) -> GlmEstimate:
    sample = given.sample
    design = given.design
    family = model.family
    if not sample.has_rows:
        return on_partitions(model, given)
    response = family.response(given.terms.left, sample)
    plain = least_squares(weighted(given, response), GLM_TOLERANCE)
    q = plain.orthonormal(sample)
    if start is not None:
        start = q.T @ (response.weights * _starting_predictor(start, design, sample, response, family))
        # Far out the likelihood is flat, and scoring can stop there. So a guess must not lose to our own.
        problem = q, response.y, response.weights, 0.0 if given.offset is None else given.offset, family
        usual = score(*problem)
        guessed = score(*problem, start)
        if usual.deviance + 1e-9 * (abs(usual.deviance) + 0.1) < guessed.deviance:
            start = None
    return scored(model, given, response, plain, q, start)


def scored(
    model: Generalised, given: Problem, response: Response, plain: Linear, q: Floats, start: Floats | None
) -> GlmEstimate:
    """The fit on `plain`'s orthonormal columns `q`, from a guess at their coefficients if there is one."""
    sample = given.sample
    design = given.design
    family = model.family
    problem = q, response.y, response.weights, 0.0 if given.offset is None else given.offset, family
    found = score(*problem, start)
    if start is not None and found.outcome != "converged":
        # A poor guess must not decide the result.
        found = score(*problem)
    if found.direction is not None:
        if not (model.limits or sample.in_fold):
            raise FitError(separation_message(plain, sample, found.direction))
        reached = limit(*problem, found.direction)
        if reached.scoring.outcome == "converged":
            linear = LimitingLinear(design, plain.basis, plain.solution, limit=reached)
            found = replace(found, deviance=reached.scoring.deviance)
            return GlmEstimate(model, given, linear, response, found)
    if found.outcome != "converged":
        raise not_converged(given, family, found)
    return GlmEstimate(model, given, at_convergence(plain, found), response, found)


def _starting_predictor(
    start: object, design: Design, sample: Sample, response: Response, family: Family
) -> Floats:
    """The linear predictor, less any offset, at the user's coefficients. NaN marks an aliased one."""
    if isinstance(start, pd.Series) and set(start.index) == set(design.names) and start.index.is_unique:
        start = start[design.names]
    try:
        values = np.array(start, float).reshape(design.width)
    except (TypeError, ValueError):
        raise ArgumentError(f"start needs {design.width} numbers, for {listed(design.names)}.") from None
    offset = design.offset(sample.frame, sample.rows)
    with np.errstate(all="ignore"):
        eta = design.matrix(sample.frame, sample.rows) @ np.where(np.isnan(values), 0, values)
        deviance = family.deviance(
            response.y, family.mean(eta if offset is None else eta + offset), response.weights
        )
    if not np.isfinite([deviance, eta.sum()]).all():
        raise ArgumentError(
            f"start gives means that the {family.name} family cannot have; change or omit it."
        )
    return eta


@register(Generalised)
def glm(
    formula: str,
    data: Data | None = None,
    *,
    family: str = "gaussian",
    link: str | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    start: ArrayLike | None = None,
    contrasts: dict[str, Any] | None = None,
    separation: str = "error",
    index: TimeIndex | None = None,
    na_action: str = "na.omit",
    control: Mapping[str, object] | None = None,
) -> GlmFit:
    """Fit a generalised linear model, to full convergence.

    `family` is "gaussian", "binomial", "poisson", "Gamma", "inverse.gaussian", "quasibinomial",
    "quasipoisson", "quasi" or "negative.binomial(1.5)", and may be spelt as in R:
    ``"binomial(link = 'probit')"``. A binomial response is 0/1, a logical, a factor of two levels, a share
    (with trials as `weights`) or ``cbind(successes, failures)``. `start` has a first guess for each
    coefficient, which is seldom needed. R's `control`, such as ``dict(maxit=50)``, is taken unless it asks
    to stop before convergence. `na_action` is as in `lm`.

    If some rows can be predicted perfectly, some estimates are infinite. That is an error, unless
    ``separation="limit"`` asks for the limiting fit, whose finite coefficients come from the other rows.

    `data` may be a Dask DataFrame, whose rows then stay on the workers.

    R: ``glm(formula, family, data, weights, subset, start, offset, contrasts)``

    >>> from formulacv import glm, load_data
    >>> fit = glm("I(mpg > 25) ~ weight", load_data("auto"), family="binomial")
    >>> fit.coef().round(4).tolist()
    [9.7041, -0.0037]
    """
    if start is not None and is_dask(data):
        raise ArgumentError("start= is not taken with a Dask DataFrame; leave it out.")
    check_control("glm", control)
    model = Generalised.of(formula, family=family, link=link, separation=separation)
    problem = model.problem(
        data,
        weights=weights,
        subset=subset,
        offset=offset,
        contrasts=contrasts,
        index=index,
        na_action=na_action,
    )
    return GlmFit(_estimate(model, problem, start))
