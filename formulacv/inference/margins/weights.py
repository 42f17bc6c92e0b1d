"""How much each row counts in a margin's average."""

import numpy as np

from formulacv.contract.parametric import Parametric
from formulacv.errors import ArgumentError, DataError, FormulaCVError
from formulacv.formula.values import Floats, Matrix
from formulacv.sample.sample import Sample


def row_weights(fit: Parametric, sample: Sample, wts: object, alone: bool) -> Floats:
    """`wts`, or else the fit's weights times any binomial trials. If each row is `alone`, none are needed."""
    if wts is False:
        return np.ones(len(sample))
    if wts is not None and wts is not True:
        return _given(sample, wts)
    if sample is fit.sample:
        return fit.problem.weights * _trials(fit, sample)
    if alone:
        return np.ones(len(sample))
    weighed_by = fit.sample.given[0]
    remedy = "Give newdata those columns, or pass wts=: a column, a vector, or False to count the rows alike."
    if not isinstance(weighed_by, str | None):
        raise ArgumentError(
            "the fit's weights were a vector, so newdata has none. Pass wts=: a column, a vector, or False "
            "to count the rows alike."
        )
    try:
        weights = np.ones(len(sample)) if weighed_by is None else sample.weights_from(weighed_by)
        weights = weights * _trials(fit, sample)
    except FormulaCVError as error:
        reason = str(error).splitlines()[0]
        raise ArgumentError(
            f"the average needs each new row's weight or trials, but {reason} {remedy}"
        ) from None
    return _checked("the weights or trials in newdata", weights)


def _trials(fit: Parametric, sample: Sample) -> Floats | float:
    """A response of several classes, such as ``cbind(successes, failures)``, holds counts."""
    fitted = fit.sample.frame[fit.terms.left]
    if not (fit.family.of_classes and isinstance(fitted, Matrix)) or len(fitted.suffixes) == 1:
        return 1.0
    counts = sample.response(fit.terms.left)
    assert isinstance(counts, Matrix)
    return counts.at(slice(None)).sum(axis=1)


def _given(sample: Sample, wts: object) -> Floats:
    """The user's `wts`, for each row of the sample."""
    column = sample.capturing("wts", wts).vector("wts", wts)
    if column.dtype.kind not in "iufb":
        raise DataError("wts must be numbers, or False to count the rows alike.")
    return _checked("wts", column.to_numpy(float, na_value=np.nan))


def _checked(name: str, weights: Floats) -> Floats:
    if not (np.isfinite(weights).all() and (weights >= 0).all() and weights.any()):
        raise DataError(f"{name} must be finite and not negative in every row, and above zero in some.")
    return weights
