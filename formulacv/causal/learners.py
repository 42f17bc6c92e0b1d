"""Reads `dml`'s learners as candidates, and gets their out-of-fold predictions from the engine."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from formulacv.causal.absorbing import FixedEffects
from formulacv.contract.capabilities import offers
from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.estimate import UNSEEN, Estimate
from formulacv.contract.families import GAUSSIAN, make_family
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FormulaCVError, check_choice
from formulacv.formula.language.bars import with_dot
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats
from formulacv.models.glm import glm
from formulacv.models.lm import lm
from formulacv.resampling.folds import Folds, Listed
from formulacv.resampling.schemes import Scheme
from formulacv.resampling.stream import RRandom
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.candidates.estimator import ScikitModel, estimator
from formulacv.selection.comparison.entries import entries_of
from formulacv.selection.comparison.fits import as_candidate
from formulacv.selection.comparison.grids import bare_model
from formulacv.selection.comparison.setting import Setting, scoring_for
from formulacv.selection.engine.loop import cross_validate
from formulacv.selection.engine.losses import LOSSES
from formulacv.verbs.fit import Fit, estimate_of

ROLES = ("outcome", "treatment", "instrument")
_BINOMIAL = make_family("binomial")
# Whatever is being predicted joins the data under this name.
_TARGET = Node("name", "(target)")
# Past this share of test rows with a level that their training rows lack, the factor is all but left out.
_MOST_UNSEEN = 0.9


@dataclass(frozen=True, eq=False)
class Learner:
    """A candidate that predicts from the controls, and the roles of the variables that it may predict."""

    label: str
    model: Model
    roles: Sequence[str]


def read_learners(given: object, controls: Formula, roles: Sequence[str]) -> tuple[Learner, ...]:
    """From one learner, a list, or a dict with either for each role."""
    groups = [(given, roles)]
    if isinstance(given, Mapping):
        groups = [(entry, [check_choice("a key of learner", role, roles)]) for role, entry in given.items()]
        missing = [role for role in roles if role not in given]
        if missing:
            raise ArgumentError(f"learner is a dict, so it needs an entry for the {missing[0]!r} too.")
    dot = Node("group", None, (controls.right,))
    found = []

    def on_controls(formula: Formula) -> Formula:
        return Formula(controls.left, with_dot(formula.right, dot))

    for learners, own in groups:
        learners = list(learners) if isinstance(learners, list | tuple) else [learners]
        if not learners:
            raise ArgumentError("the list of learners is empty; give at least one.")
        seen = Counter[str]()
        for label, model in (_candidate(learner, f"{controls.left} ~ .") for learner in learners):
            seen[label] += 1
            label += f" ({seen[label]})" * (seen[label] > 1)
            found.append(Learner(label, model.rewritten(on_controls), own))
    return tuple(found)


def _candidate(learner: object, formula: str) -> tuple[str, Model]:
    """A learner's label and its model, in whose formulas a dot stands for the controls."""
    if learner is lm or learner is glm:
        return "lm", bare_model(formula)
    found = learner
    if hasattr(learner, "decision_function") and not hasattr(learner, "predict_proba"):
        raise ArgumentError(
            f"{type(learner).__name__} predicts labels, but a learner must predict means or probabilities. "
            "Wrap it in scikit-learn's CalibratedClassifierCV."
        )
    if hasattr(learner, "fit") and not isinstance(learner, Model | Fit):
        found = estimator(formula, cast(ScikitModel, learner))
    elif callable(learner):
        try:
            found = learner(formula)
        except (FormulaCVError, TypeError) as error:
            raise ArgumentError(
                f"the learner {getattr(learner, '__name__', learner)} does not make a candidate from a "
                f"formula alone, as lasso does: {error}"
            ) from None
    found = estimate_of("dml", found) if isinstance(found, Fit) else found
    fits = (
        [found] if isinstance(found, Estimate) else found.member_estimates if isinstance(found, Model) else []
    )
    if any(given is not None for fit in fits for given in fit.sample.given):
        raise ArgumentError("a learner cannot have its own weights or subset; pass those to dml instead.")
    found = as_candidate(found) if isinstance(found, Estimate) else found
    found = bare_model(found) if isinstance(found, str) and "~" in found else found
    if not isinstance(found, Model):
        raise ArgumentError(
            "a learner is lm, a function such as lasso (not in quotes), a candidate or a scikit-learn "
            f"model; got {found!r}."
        )
    if found.family == MULTINOMIAL:
        raise ArgumentError(
            f"a learner predicts one number for each row, and {found.label} predicts classes."
        )
    for left in (part.left for part in found.formulas if part.left and part.left.kind != "name"):
        if f"{left} ~ ." != formula:
            raise left.error(
                "a learner predicts each variable as it is, so its response cannot be transformed. Write "
                "y ~ . here, and transform the outcome in dml's own formula."
            )
    own = f"{found.formula.left} ~ ."
    return found.label.replace(f"({own})", "").replace(f"({own}, ", "("), found


@dataclass(frozen=True, eq=False)
class Nuisance:
    """A variable's out-of-fold predictions by the best learner, a row a repeat, and each one's error."""

    name: str
    predictions: Floats
    labels: list[str]
    errors: Floats
    variance: float
    caveats: list[str]

    @property
    def best(self) -> int:
        return int(self.errors.argmin())


@dataclass(frozen=True, eq=False)
class CrossFitting:
    """Learners on one sample and one set of folds. `parts` has the terms of all their formulas in turn."""

    learners: Sequence[Learner]
    parts: Sequence[Terms]
    sample: Sample
    folds: Folds
    scheme: Scheme
    stream: RRandom
    n_jobs: int | None
    fixed: FixedEffects
    # Whether the folds keep groups of rows whole.
    grouped: bool

    def predict(
        self,
        role: str,
        name: str,
        values: Floats,
        *,
        among: NDArray[np.bool_] | None = None,
        probability: bool = False,
    ) -> Nuisance:
        """Predict `values` in every row. Only the rows that `among` marks are trained on and scored."""
        observed = values
        values = self.fixed.swept(observed)
        binary = is_binary(values)
        learned, within = self._within
        sample = self._with_columns(within | {_TARGET.value: values})
        # Read as two classes, a binary variable can also go to a classifier.
        reader = _BINOMIAL if binary else GAUSSIAN
        losses = (LOSSES["mse"],)
        scoring = scoring_for(partial(reader.response, _TARGET), losses)
        family = _BINOMIAL if probability else GAUSSIAN
        setting = Setting(losses, scoring, _TARGET, reader, family, self.scheme, self.stream)
        parts = [
            replace(terms, response=_TARGET, variables=(_TARGET, *terms.variables[1:])) for terms in learned
        ]
        rows = [(f"{learner.label} for {name}", learner.model, dict[str, Any]()) for learner in self.learners]
        pairs = [
            (learner.label, replace(entry, model=learner.model.within(setting)))
            for learner, entry in zip(self.learners, entries_of(rows, Problem(sample, tuple(parts))))
            if role in learner.roles and (binary or not _classifies(learner.model))
        ]
        if not pairs and self.fixed:
            raise ArgumentError(
                f"a classifier cannot predict {name} once fixed effects are swept out of it; use a regressor."
            )
        if not pairs:
            raise ArgumentError(
                f"a classifier cannot predict {name}, which is not 0 or 1. Give each its own kind, as in "
                "learner={'outcome': regressor, 'treatment': classifier}."
            )
        labels, entries = zip(*pairs)
        folds = self.folds
        weights = entries[0].problem.weights
        if among is not None:
            rounds = (
                Listed(tuple((train[among[train]], test) for train, test in round_))
                for round_ in folds.rounds
            )
            folds = replace(folds, rounds=tuple(rounds))
            weights = weights * among
        scoring = replace(scoring, training=False)
        found = cross_validate(entries, folds, scoring, self.n_jobs, doing="Cross-fitting", wholes=False)
        predictions = np.empty((len(folds.rounds), folds.n, len(entries)))
        predictions[np.arange(len(folds.tested)) // folds.n, folds.tested] = found.predictions()
        # Only the variation within the effects' levels counts.
        for repeat in predictions if self.fixed else ():
            repeat[:] = self.fixed.swept(repeat)
        shares = weights / weights.sum()
        errors = shares @ np.mean((predictions - values[:, None]) ** 2, axis=0)
        best = int(errors.argmin())
        variance = shares @ (values - shares @ values) ** 2
        if self.grouped and found.caveats[best].get(UNSEEN, 0) > _MOST_UNSEEN * len(folds.tested):
            raise ArgumentError(
                f"the learner {labels[best]} has a factor whose levels lie within clusters, so it cannot "
                "control for them in the test rows. Absorb it in the controls, as in controls='x + z | firm'."
            )
        caveats = [caveat for caveat, count in found.caveats[best].items() if count]
        labels = tuple("logit" if probability and label == "lm" else label for label in labels)
        return Nuisance(
            name, predictions[..., best] + (observed - values), list(labels), errors, variance, caveats
        )

    @cached_property
    def _within(self) -> tuple[list[Terms], dict[str, Floats]]:
        """The learners' terms, joined by their own columns with the effects swept out; and those columns.

        A linear learner needs only the swept columns. A tree needs the plain ones, to find a bend in them.
        """
        if not self.fixed:
            return list(self.parts), {}
        parts = []
        columns: dict[str, Floats] = {}
        for terms in map(self.fixed.taken_out, self.parts):
            design = self.sample.design(terms)
            swept = self.fixed.swept(design.matrix(self.sample.frame, self.sample.rows))
            own = {f"{name} (within)": column for name, column in zip(design.names, swept.T) if column.any()}
            nodes = [Node("name", name) for name in own]
            added = [(node,) for node in nodes]
            parts.append(replace(terms, terms=(*terms.terms, *added), variables=(*terms.variables, *nodes)))
            columns |= own
        return parts, columns

    def _with_columns(self, columns: dict[str, Floats]) -> Sample:
        """The sample with more variables, which are given for its own rows."""
        sample = self.sample
        padded = {name: np.full(len(sample.frame), np.nan) for name in columns}
        for name, values in columns.items():
            padded[name][sample.rows] = values
        table = sample.table.capturing([Node("name", name) for name in padded], padded)
        # With an origin it counts as a training set, about whose fit a model raises no warnings.
        return replace(sample, frame=sample.frame.on(table), origin=sample.rows)


class _MayClassify(Protocol):
    """A model that may predict only classes, as a scikit-learn classifier does."""

    @property
    def classifies(self) -> bool: ...


def _classifies(model: Model) -> bool:
    return offers(model, _MayClassify) and model.classifies


def is_binary(values: Floats) -> bool:
    """Whether every value is 0 or 1."""
    return bool(((values == 0) | (values == 1)).all())
