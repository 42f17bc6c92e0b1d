"""What all the candidates of one comparison share, and what a candidate that tunes itself takes from it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real

from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.families import Family, Response
from formulacv.contract.kinds import NUMBER, ResponseKind
from formulacv.contract.model import Limits, Model
from formulacv.errors import ArgumentError, check_count
from formulacv.formula.language.syntax import Node
from formulacv.resampling.folds import Folds
from formulacv.resampling.given import GivenIds, GivenSplits, as_scheme
from formulacv.resampling.schemes import KFold, Scheme
from formulacv.resampling.stream import RRandom
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.rescaled import Rescaled
from formulacv.selection.comparison.scales import Difference, Scale
from formulacv.selection.comparison.summed import Summed
from formulacv.selection.engine.losses import LOSSES, Loss
from formulacv.selection.engine.scoring import Scoring


@dataclass(frozen=True, eq=False)
class Setting:
    """The response, measures and folds of one comparison."""

    # The losses that were asked for, and the scoring of those and of the MSE, if the response has one.
    losses: tuple[Loss, ...]
    scoring: Scoring
    # The response that errors are measured in, and the family that reads it.
    target: Node
    target_family: Family
    # The family of a candidate that has none of its own.
    family: Family
    scheme: Scheme
    # The stream as the caller passed it, from which inner folds are drawn afresh.
    stream: RRandom
    # How to reach the target from each response that is something else.
    scales: dict[str, Scale] = field(default_factory=dict)
    # Where the response is censored for scoring, if every candidate censors it there.
    limits: Limits | None = None
    # How to sum each response that is a difference back to its levels.
    sums: dict[str, Difference] = field(default_factory=dict)

    @property
    def loss(self) -> Loss:
        """The loss that decides."""
        return self.losses[0]

    def on_target(self, model: Model, *, flexible: bool = False) -> Model:
        """A model that predicts the target. A `flexible` one's residuals understate its errors."""
        assert model.formula.left
        if self.target_family == MULTINOMIAL != model.family:
            raise ArgumentError(
                f"{model.label} predicts one number for each row, but others predict a probability for each "
                "class. Compare it apart from them, or give it family='multinomial'."
            )
        kind = self.target_family.kind
        if not kind.has_squared_error and model.family.kind != kind:
            raise ArgumentError(
                f"{model.label} predicts {model.family.kind.noun}, but others predict {kind.noun}. Compare "
                "it apart from them."
            )
        difference = self.sums.get(model.formula.left.key)
        scale = self.scales.get((difference.levels if difference else model.formula.left).key)
        if (difference or scale) and not model.transforms_back:
            raise ArgumentError(
                f"{model.label} cannot be put on the scale of {self.target.text}; give all one response."
            )
        formula, *others = model.formulas
        if difference:
            model = Summed(formula, model, difference, others=tuple(others))
        if scale:
            setting = self if flexible and scale.curve else None
            model = Rescaled(formula, model, scale, setting, others=tuple(others))
        return model

    def draw(self, sample: Sample, stream: RRandom) -> Folds:
        """The scheme's folds for these rows."""
        return sample.draw(self.scheme, stream, lambda rows: rows.outcome(self.target))

    def tuning(self, folds: Scheme | int) -> "Setting":
        """The setting inside a candidate that tunes on `folds`. A number of them follows the outer scheme."""
        scheme = self.scheme.inner(folds) if isinstance(folds, int) else folds
        return replace(
            self,
            scheme=scheme,
            losses=self.losses[:1],
            scoring=scoring_for(self.scoring.read, self.losses[:1], self.target_family.kind),
        )

    def inner_folds(self, sample: Sample) -> Folds:
        """Folds for a training set, drawn from the start of the stream."""
        try:
            return self.draw(sample, self.stream.copy())
        except ArgumentError as error:
            raise ArgumentError(f"in its own tuning, which the candidate's folds= sets: {error}") from None


def scoring_for(
    read: Callable[[Sample], Response], losses: Sequence[Loss], kind: ResponseKind = NUMBER
) -> Scoring:
    """The scoring of these losses, and also of the MSE if a response of this kind has one."""
    always = [LOSSES["mse"]] if kind.has_squared_error else []
    return Scoring(read, tuple(dict.fromkeys([*losses, *always])))


def check_inner_folds(folds: object) -> Scheme | int:
    """Folds that a candidate draws inside each training set, which fixed ids or a splitter's cannot be."""
    if isinstance(folds, Real):
        return check_count("the number of folds", folds, 2)
    if not isinstance(folds, Scheme | str):
        raise ArgumentError(
            f"a candidate's own folds must be a number, 'loo', a column or a scheme; got {folds!r}."
        )
    return as_scheme(folds)


def as_inner_folds(scheme: Scheme) -> Scheme | int:
    """How a fit that was tuned on `scheme` tunes as a candidate. Random or fixed rows are redrawn."""
    if isinstance(scheme, KFold) and scheme.group is scheme.strata is None and scheme.repeats == 1:
        return scheme.k
    fixed = isinstance(scheme, GivenSplits) or (
        isinstance(scheme, GivenIds) and not isinstance(scheme.ids, str)
    )
    return 10 if fixed else scheme
