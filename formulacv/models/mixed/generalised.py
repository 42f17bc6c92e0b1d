"""What a generalised linear mixed model learned."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from formulacv.contract.conventions import Conventions
from formulacv.formula.values import Floats
from formulacv.models.mixed.estimate import MixedEstimate
from formulacv.models.mixed.groups import Group
from formulacv.models.regression.fisher import family_residuals
from formulacv.models.regression.linear import Linear
from formulacv.models.regression.separation import SEPARATED
from formulacv.report.labels import glm_name
from formulacv.sample.problem import Problem
from formulacv.solvers.mixed.differences import hessian, inverse_where_curved
from formulacv.solvers.mixed.likelihoods import GeneralisedMixed, LinearMixed

if TYPE_CHECKING:
    from formulacv.models.mixed.model import GeneralisedMixedModel


@dataclass(frozen=True, eq=False, repr=False)
class GlmerEstimate(MixedEstimate):
    model: "GeneralisedMixedModel"
    mixed: GeneralisedMixed
    last_step: LinearMixed
    # Laplace's deviance, measured from the saturated model's.
    laplace: float
    is_separated: bool

    conventions = Conventions(plain_errors="Model-based")
    prediction_types = ("link", "response")
    residual_types = ("deviance", "pearson", "working", "response")

    @classmethod
    def of(
        cls,
        model: "GeneralisedMixedModel",
        problem: Problem,
        linear: Linear,
        groups: tuple[Group, ...],
        mixed: GeneralisedMixed,
        parameters: Floats,
        coefficients: Floats,
        is_separated: bool,
    ) -> "GlmerEstimate":
        laplace = mixed.deviance(parameters, coefficients)
        common = linear, groups, parameters, coefficients, linear.whitener, mixed.effects
        return cls(
            model, problem, *common, mixed, mixed.linearised(parameters, coefficients), laplace, is_separated
        )

    @property
    def estimator_name(self) -> str:
        return f"Mixed {glm_name(self.family.name, self.family.link)}"

    @property
    def linearised(self) -> LinearMixed:
        return self.last_step

    @cached_property
    def solved_root(self) -> Floats:
        """As in lme4, it comes from the Hessian by the coefficients and the variances together."""
        information = self.last_step.solve(self.variance_parameters).information
        whitener = np.linalg.inv(np.linalg.cholesky(information)).T
        count = len(self.variance_parameters)
        # A copy, since each trial moves the effects that the next starts from.
        mixed = replace(self.mixed, effects=self.modes)

        def deviance(point: Floats) -> float:
            return mixed.deviance(point[:count], self.solved + whitener @ point[count:])

        bends = hessian(deviance, np.append(self.variance_parameters, np.zeros(len(self.solved)))) / 2
        crossed = bends[:count, count:]
        left = bends[count:, count:] - crossed.T @ inverse_where_curved(bends[:count, :count]) @ crossed
        return whitener @ np.linalg.inv(np.linalg.cholesky(left)).T

    @property
    def rank(self) -> int:
        return len(self.solved)

    @property
    def undefined(self) -> np.ndarray:
        return self.linear.undefined

    def residuals(self, type: str) -> Floats:
        eta = self.predictor(self.sample.frame, self.sample.rows)
        return family_residuals(self.family, self.response_on(self.sample), eta, type)

    @property
    def caveats(self) -> list[str]:
        return super().caveats + [SEPARATED] * self.is_separated

    @cached_property
    def log_lik(self) -> float:
        conditional = self.mean_deviance * self.mixed.weights.sum()
        return self.family_log_lik() - (self.laplace - conditional) / 2
