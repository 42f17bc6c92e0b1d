"""The functions of car that textbooks use."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from formulacv.errors import ArgumentError, check_fraction, checked
from formulacv.inference.covariances import car_covariance, estimated, parametric
from formulacv.inference.diagnostics.auxiliary import least_squares_fit
from formulacv.inference.diagnostics.residuals import breusch_pagan, variance_columns
from formulacv.inference.hypothesis import check_singular, delta_method, linear_hypothesis
from formulacv.inputs import Data


@checked
def linearHypothesis(
    model: object,
    hypothesis_matrix: object,
    rhs: ArrayLike | None = None,
    *,
    test: str | None = None,
    vcov: object = None,
    vcov_: object = None,
    white_adjust: bool | str = False,
    singular_ok: bool = True,
) -> pd.Series:
    """`linear_hypothesis`, in which `white_adjust` is True for HC3, or a type such as "hc1".

    Without `singular_ok`, a fit with collinear columns is refused even if the test does not involve them.
    """
    fit = parametric("linearHypothesis", model, car_covariance("linearHypothesis", white_adjust, vcov, vcov_))
    check_singular(fit, singular_ok)
    return linear_hypothesis(fit, hypothesis_matrix, rhs, test=test or ("F" if fit.tests_as_lm else "Chisq"))


@checked
def matchCoefs(model: object, pattern: str) -> list[str]:
    """The names of the coefficients in which a regular expression is found."""
    try:
        return list(filter(re.compile(pattern).search, parametric("matchCoefs", model).names))
    except (re.error, TypeError) as error:
        raise ArgumentError(f"pattern must be a regular expression; got {pattern!r}: {error}.") from None


@checked
def hccm(model: object, type: str = "hc3") -> pd.DataFrame:
    """White's covariance, of `type` "hc0" to "hc4"."""
    return estimated(parametric("hccm", model, str(type).upper()))


@checked
def ncvTest(model: object, var_formula: str | None = None, *, data: Data | None = None) -> pd.Series:
    """The score test that the variance does not change with the fitted values, or with `var_formula`."""
    fit = least_squares_fit("ncvTest", model)
    fitted = fit.problem.y - fit.working.residuals
    columns = fitted if var_formula is None else variance_columns(fit, var_formula, data)
    return breusch_pagan(fit, columns, studentize=False)


@checked
def deltaMethod(
    object: object,
    g: str,
    vcov: object = None,
    *,
    vcov_: object = None,
    parameterNames: Sequence[str] | None = None,
    level: float = 0.95,
) -> pd.Series:
    """A function of the coefficients, such as ``"-b1 / (2 * b2)"``, with its SE and interval."""
    fit = parametric("deltaMethod", object, vcov if vcov_ is None else vcov_)
    names = fit.names if parameterNames is None else list(parameterNames)
    if np.shape(names) != (len(fit.names),):
        raise ArgumentError(f"parameterNames needs a name for each of the {len(fit.names)} coefficients.")
    g = re.sub(r"(?<![\w(.])Intercept\b", "(Intercept)", g)
    return delta_method(fit, g, names, check_fraction("level", level))
