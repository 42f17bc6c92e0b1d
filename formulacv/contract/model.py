"""A model: the formulas and options that say how to fit, before there is any data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, NoReturn, Self, final

from formulacv.contract.estimate import Estimate
from formulacv.contract.families import GAUSSIAN, Family
from formulacv.contract.shortcuts import Shortcut
from formulacv.errors import ArgumentError, UnknownOptionError, listed, suggest
from formulacv.formula.frame import Frame
from formulacv.formula.language.claims import Claims
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.language.syntax import Node, literal_text
from formulacv.formula.language.terms import Terms, updated
from formulacv.formula.values import Floats
from formulacv.inputs import Data
from formulacv.resampling.folds import Folds
from formulacv.resampling.schemes import Scheme
from formulacv.sample.gather import as_table, gather
from formulacv.sample.problem import Problem

if TYPE_CHECKING:
    from formulacv.selection.comparison.setting import Setting


class Limits(NamedTuple):
    """The values at which a response is censored."""

    left: float
    right: float


class OfDifferences(NamedTuple):
    """The kind of a likelihood that is of a series' differences, and so of other data than its levels."""

    # The kind that it would be for the levels, which is still that of a forecast's density.
    of_levels: Hashable
    # What sets these differences apart from others.
    differences: Hashable


@dataclass(frozen=True, eq=False, repr=False)
class Model(ABC):
    """A way to get an `Estimate` from rows, with any tuning inside. Only `estimate` has to be written.

    A subclass's positional fields are its *options*, and are named as its public function names them.
    """

    formula: Formula
    # Any further formulas whose variables the model needs, such as a second part, or the limits of a search.
    others: tuple[Formula, ...] = field(default=(), kw_only=True)
    # The response's distribution, which gives the deviance and the log score.
    family: Family = field(default=GAUSSIAN, kw_only=True)

    # The public function that fits it, if there is one.
    function: ClassVar[str] = ""
    # Whether fitting again is quick and gives the same fit, so that a comparison need not keep it.
    repeatable: ClassVar[bool] = False
    # Whether a fit to log(y) or sqrt(y) can be smeared into a prediction of y's mean.
    transforms_back: ClassVar[bool] = True
    # Whether a term such as `scale(x)` learns only from the rows that meet `subset`, as in fixest.
    subset_first: ClassVar[bool] = False
    # Its special terms: names of functions such as "s", and "|" or "||" for a bar in brackets. They are not
    # evaluated, and arrive in `problem.terms.claimed`. Every other model refuses them.
    claims: ClassVar[frozenset[str]] = frozenset()

    @abstractmethod
    def estimate(self, problem: Problem) -> Estimate:
        """Fit to all of the problem's rows. Its terms are this model's formulas, expanded."""

    def problem(
        self, data: Data | None, *, contrasts: Mapping[str, Any] | None = None, **rows: Any
    ) -> Problem:
        """This model's formulas on the user's data. `rows` are options of `gather`, such as `weights`."""
        table = as_table(data).with_contrasts(contrasts)
        parts, sample = gather(self.formulas, table, subset_first=self.subset_first, **rows)
        return self.arranged(Problem(sample, tuple(parts)))

    @property
    def needs_order(self) -> bool:
        """Whether it reads its rows as a series. If so, they arrive in order of time, and are never shuffled.

        A subclass says so with ``needs_order = True``.
        """
        return False

    @final
    def arranged(self, problem: Problem) -> Problem:
        """The problem as `estimate` takes it, which is in order of time if this model needs that."""
        return problem.in_time_order() if self.needs_order else problem

    # Its formulas. A model whose formula has bars overrides the first five.

    @classmethod
    def of(cls, formula: str, **options: Any) -> Self:
        """The model for a formula as the user wrote it."""
        return cls(parse_formula(formula), **options)

    @property
    def text(self) -> str:
        """The formula with all its parts, as `of` reads it."""
        return self.formula.text

    def written(self, parts: Sequence[Terms]) -> str:
        """The formula as R prints it for a fit with these terms, which is with any dot written out."""
        return parts[0].formula().text if parts[0].dotted else parts[0].text

    def updated(self, parts: Sequence[Terms], changes: Sequence[Formula]) -> Self:
        """This model after R's `update`. `parts` are its terms, and `changes` is cut at the bars."""
        if len(changes) > 1:
            raise changes[1].right.error(
                f"{self.text} has no part after a bar, so an update cannot have one."
            )
        return replace(self, formula=updated(parts[0], changes[0]).formula())

    def as_candidate(self, parts: Sequence[Terms]) -> "Model":
        """What a fit of this model, with these terms, stands for in a comparison or a resample."""
        return replace(self, formula=written_out(parts[0]))

    @property
    def formulas(self) -> tuple[Formula, ...]:
        """All of its formulas, marked with the terms that it claims."""
        formulas = (self.formula, *self.others)
        if not self.claims:
            return formulas
        return tuple(replace(formula, claims=Claims(frozenset(self.claims))) for formula in formulas)

    def rewritten(self, change: Callable[[Formula], Formula]) -> Self:
        """This model with a change made to each of its formulas."""
        first, *others = map(change, self.formulas)
        return replace(self, formula=first, others=tuple(others))

    def given(self, values: dict[str, Any]) -> Self:
        """This model with some names in its formulas fixed, as at one point of a grid."""
        return self.rewritten(lambda formula: formula.given(values))

    # Its options.

    @classmethod
    def defaults(cls) -> dict[str, Any]:
        """Each option's default."""
        return {option.name: option.default for option in fields(cls)[1:] if not option.kw_only}

    def with_options(self, **options: Any) -> Self:
        """This model with some of its options changed."""
        known = self.defaults() if self.function else {}
        for name in options.keys() - known.keys():
            hint = suggest(name, known) or (f" It has {listed(known)}." if known else "")
            raise UnknownOptionError(f"{self.label} has no option {name!r} to change.{hint}")
        return replace(self, **options)

    @property
    def written_options(self) -> list[str]:
        """The options that differ from their defaults, as R writes them."""
        changed = (name for name, default in self.defaults().items() if getattr(self, name) != default)
        return [f"{name.replace('_', '.')} = {literal_text(getattr(self, name))}" for name in changed]

    # In a comparison.

    @property
    def label(self) -> str:
        """The model's name in a table."""
        return f"{self.function or type(self).__name__}({', '.join([self.text, *self.written_options])})"

    @property
    def likelihood_kind(self) -> Hashable:
        """Two models' likelihoods share a scale only if this is the same for both."""
        return self.family.discrete

    def predicting_terms(self, parts: Sequence[Terms]) -> Sequence[Terms]:
        """Of its formulas' terms, those whose values a forecast reads in the period that it is for."""
        return parts

    @property
    def quantile(self) -> float:
        """The quantile at which the pinball loss scores its predictions."""
        return 0.5

    def without_data(self, options: Mapping[str, object]) -> Self:
        """This model as a candidate, unless its function was given one of the options that need data."""
        if given := [option for option, value in options.items() if value is not None]:
            function = self.label.partition("(")[0]
            raise ArgumentError(
                f"{function} takes {given[0]}= only with data; pass it to compare, for all the candidates."
            )
        return self

    # For models that tune themselves.

    @property
    def schemes(self) -> list[Scheme | int]:
        """The folds that it tunes on. A number stands for that many folds of the comparison's own kind."""
        return []

    @property
    def member_estimates(self) -> tuple[Estimate, ...]:
        """The fits that its members stand for, whose data, weights and index a comparison takes over."""
        return ()

    def within(self, setting: "Setting") -> "Model":
        """This model with what it leaves to a comparison, such as its inner folds, filled in."""
        return setting.on_target(self)

    def winner(self, estimate: Estimate) -> "tuple[Model, Problem] | None":
        """For a search, the plain model that it chose, whose own CV error would flatter the search."""
        return None

    # For speed. Whatever these give must equal the plain refit.

    @classmethod
    def shortcuts(
        cls, models: Sequence[Self], problems: Sequence[Problem], folds: Folds
    ) -> Sequence[Shortcut | None]:
        """A quicker way through the splits for each of several models of this class, or None."""
        return [None] * len(models)

    def smoother(self, problem: Problem, frame: Frame) -> Callable[[Floats], tuple[float, Floats]] | None:
        """A map from many responses at once (a row each) to the df and the frame's predictions, or None."""
        return None

    def for_splits(self, estimate: Estimate) -> "Model":
        """The model to refit in each split, given its fit to all rows. A path keeps that fit's points."""
        return self

    def fit(self, *_: object, **__: object) -> NoReturn:
        """Users hold a model only as a candidate, and may try to fit it as they would in scikit-learn."""
        raise ArgumentError(
            f"{self.label} is a candidate, which a comparison fits. Write compare(candidate, data).fit()."
        )

    def __repr__(self) -> str:
        return self.label


def written_out(terms: Terms) -> Formula:
    """The formula without its dot. A variable that it removes is still named, since its gaps drop rows."""
    formula = terms.formula()
    used = {node.key for node in (terms.left, *terms.predictors)}
    removed = [node for node in terms.variables if node.key not in used]
    right = Node("chain", ("-",) * len(removed), (formula.right, *removed)) if removed else formula.right
    return replace(formula, right=right)
