"""A response of two columns: a time, and whether the event happened then or the row was censored."""

import numpy as np

from formulacv.contract.families import Family, Response
from formulacv.contract.kinds import CENSORED_TIME
from formulacv.errors import DataError
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import EVERY_ROW, Floats, Matrix
from formulacv.sample.sample import Sample


class Durations(Family):
    """Right-censored times of any distribution. The estimate gives its own `log_density` and `log_lik`."""

    kind = CENSORED_TIME
    has_dispersion = False
    text = "censored times"

    def response(self, node: Node, sample: Sample, *coding: str | None) -> Response:
        """The times are `y`, and the events are `observed`."""
        value = sample.response(node)
        if not (isinstance(value, Matrix) and len(value.suffixes) == 2):
            raise node.error("a censored time has two columns, as in Surv(time, event).", DataError)
        time, observed = value.at(EVERY_ROW).T
        if (time <= 0).any():
            raise node.error(f"the times must be above 0; {node.text} has {time.min():g}.", DataError)
        if not np.isin(observed, (0, 1)).all():
            raise node.error("the second column must be 1 for an event, or 0 if censored.", DataError)
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        return Response(time, weights, observed=observed)

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """NaN, since it depends on the distribution."""
        return np.nan * (y - mu)


DURATIONS = Durations("durations", "log", "durations")
