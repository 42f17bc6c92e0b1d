"""What a linear mixed model learned."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from formulacv.contract.conventions import Conventions
from formulacv.contract.families import Response
from formulacv.formula.values import Floats, Rows
from formulacv.models.mixed.estimate import MixedEstimate
from formulacv.models.mixed.groups import Group
from formulacv.models.regression.linear import Linear
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.solvers.mixed.differences import hessian, inverse_where_curved, minimum, slopes
from formulacv.solvers.mixed.likelihoods import LinearMixed

if TYPE_CHECKING:
    from formulacv.models.mixed.model import LinearMixedModel


@dataclass(frozen=True, eq=False, repr=False)
class LmerEstimate(MixedEstimate):
    """Its `log_lik` is that of the fit by maximum likelihood, since only that compares between models."""

    model: "LinearMixedModel"
    mixed: LinearMixed
    information: Floats
    # The errors' variance at the mean weight, and that weight.
    variance: float
    mean_weight: float

    conventions = Conventions(
        "t", sandwich="HC1", cluster_sandwich="HC1", margins_have_df=True, plain_errors="Model-based"
    )
    estimator_name = "Mixed"

    @classmethod
    def of(
        cls,
        model: "LinearMixedModel",
        problem: Problem,
        linear: Linear,
        groups: tuple[Group, ...],
        mixed: LinearMixed,
        parameters: Floats,
        mean_weight: float,
    ) -> "LmerEstimate":
        solution = mixed.solve(parameters)
        to_basis = linear.whitener * np.sqrt(mean_weight)
        variance = solution.misfit / mixed.df(model.REML)
        common = (
            linear,
            groups,
            parameters,
            solution.coefficients,
            to_basis,
            mixed.effects(parameters, solution.coefficients)[0],
        )
        return cls(model, problem, *common, mixed, solution.information, variance, mean_weight)

    @property
    def linearised(self) -> LinearMixed:
        return self.mixed

    @cached_property
    def solved_root(self) -> Floats:
        return np.linalg.inv(np.linalg.cholesky(self.information)).T

    @property
    def dispersion(self) -> float:
        return self.variance

    @property
    def sigma(self) -> float:
        """The standard deviation of the error of a row of weight 1."""
        return float(np.sqrt(self.variance * self.mean_weight))

    @cached_property
    def log_lik(self) -> float:
        deviance = partial(self.mixed.deviance, is_restricted=False)
        best = minimum(deviance, self.variance_parameters) if self.model.REML else self.variance_parameters
        return np.nan if best is None else (np.log(self.mixed.weights).sum() - deviance(best)) / 2

    @property
    def own_log_lik(self) -> float:
        """The log-likelihood that the fit maximises, which under REML is the restricted one."""
        if not self.model.REML:
            return self.log_lik
        # The restricted likelihood depends on the fixed columns' units, and R's is for those as written.
        volume = np.linalg.slogdet(self.linear.as_written(self.to_basis)[~self.undefined])[1]
        deviance = self.mixed.deviance(self.variance_parameters, is_restricted=True)
        return float(np.log(self.mixed.weights).sum() - deviance) / 2 + volume

    def log_density(self, sample: Sample, positions: Rows, response: Response, means: Floats) -> Floats:
        """A row of a new group has that group's unknown effects in its error."""
        shares = np.ones(len(means))
        for group, root in zip(self.groups, self.roots):
            codes, _, columns = group.at(sample.frame, sample.rows_at(positions))
            shares += np.square(root.T @ columns).sum(axis=0) * (codes < 0)
        return self.family.log_density(response.y, means, self.variance * shares.reshape(np.shape(means)))

    def plain_df(self, combinations: Floats) -> Floats:
        """Satterthwaite's: those of the chi-squared that is most like the estimated variance."""
        changes, spread = self._covariance_slopes
        gradients = np.einsum("ci,kij,cj->ck", combinations, changes, combinations, optimize=True)
        variances = self.variance * np.square(combinations).sum(axis=1)
        with np.errstate(all="ignore"):
            return 2 * variances**2 / ((gradients @ spread) * gradients).sum(axis=1)

    @cached_property
    def _covariance_slopes(self) -> tuple[Floats, Floats]:
        """The whitened covariance's derivative by each variance parameter, and their own covariance."""
        to_whitened = np.linalg.inv(self.solved_root)

        def deviance(point: Floats) -> float:
            return self.mixed.deviance(point[:-1], self.model.REML, np.exp(point[-1]))

        def covariance(point: Floats) -> Floats:
            information = self.mixed.solve(point[:-1]).information
            return np.exp(point[-1]) * to_whitened @ np.linalg.solve(information, to_whitened.T)

        point = np.append(self.variance_parameters, np.log(self.variance))
        return slopes(covariance, point), 2 * inverse_where_curved(hessian(deviance, point))
