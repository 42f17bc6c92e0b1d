"""The likelihoods of Heckman's model, in which a probit decides whether a row's outcome is seen."""

import numpy as np

from formulacv.solvers.arrays import Floats
from formulacv.solvers.likelihood.censored import LOG_ROOT_TWO_PI, log_normal_tail
from formulacv.solvers.likelihood.newton import Density


def probit_density(predictors: list[Floats], selected: Floats) -> Density:
    """The log probability of being selected (1) or not (0)."""
    signs = 2 * selected - 1
    value, ratio, bend = log_normal_tail(signs * predictors[0])
    return Density(value, [signs * ratio], [bend])


def selection_density(predictors: list[Floats], observed: Floats) -> Density:
    """`observed` has the outcome and whether it was seen.

    The predictors are the probit's, the outcome's mean, the log of sigma, and the inverse tanh of rho.
    """
    y, seen = observed.T
    index, mean = predictors[:2]
    log_sigma, angle = (float(constant[:1].sum()) for constant in predictors[2:])
    rate = np.exp(-log_sigma)
    sinh = np.sinh(angle)
    cosh = np.cosh(angle)
    errors = seen * (y - mean) * rate
    # Given its error, a row is selected with the probability Phi(shifted). For the others it is Phi(-index).
    by_index = seen * (cosh + 1) - 1
    shifted = by_index * index + sinh * errors
    by_angle = seen * sinh * index + cosh * errors
    tail, ratio, bend = log_normal_tail(shifted)
    # The derivatives by the standardised error, which carry over to the mean and to sigma.
    slope = seen * ratio * sinh - errors
    curvature = seen * (bend * sinh * sinh - 1)
    with_index = seen * bend * (sinh * cosh)
    with_angle = seen * (bend * by_angle * sinh + ratio * cosh)
    mixed = curvature * errors + slope
    return Density(
        tail - 0.5 * errors * errors - seen * (log_sigma + LOG_ROOT_TWO_PI),
        [ratio * by_index, -slope * rate, -slope * errors - seen, ratio * by_angle],
        [
            bend * by_index * by_index,
            -with_index * rate,
            -with_index * errors,
            bend * by_index * by_angle + seen * ratio * sinh,
            curvature * (rate * rate),
            mixed * rate,
            -with_angle * rate,
            mixed * errors,
            -with_angle * errors,
            bend * by_angle * by_angle + seen * ratio * shifted,
        ],
    )
