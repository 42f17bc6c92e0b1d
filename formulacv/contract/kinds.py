"""The kinds of response. A response's kind decides how predictions of it are measured."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ResponseKind:
    """What a response is, such as a count, and what follows from that for a comparison."""

    # What a message calls it.
    noun: str
    default_measure: str = "mse"
    # The only measures that mean anything for it, if some do not.
    only_measures: tuple[str, ...] = ()

    def takes(self, measure: str) -> bool:
        """Whether a measure of this name means anything for such a response."""
        return not self.only_measures or measure in self.only_measures

    @property
    def has_squared_error(self) -> bool:
        """Whether a table has the MSE, and the R2 that follows from it, whatever else is asked for."""
        return self.takes("mse")


NUMBER = ResponseKind("a number")
COUNT = ResponseKind("a count")
CLASSES = ResponseKind("classes")
# A censored row's time is only a lower bound, so its distance from a prediction is no error.
CENSORED_TIME = ResponseKind("a censored time", "log_score", ("log_score",))
# A row that was not selected has no outcome, and the errors of the others alone would ignore the selection.
SELECTED_OUTCOME = ResponseKind("an outcome that only selected rows have", "log_score", ("log_score",))
