"""Double machine learning, as in Chernozhukov and others (2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulacv.causal.absorbing import FixedEffects, cluster_ids, on_captured_clusters
from formulacv.causal.effects import Effects, EffectsFit
from formulacv.causal.learners import ROLES, CrossFitting, Learner, Nuisance, read_learners
from formulacv.causal.overlap import check_arms, check_linear, check_predictions
from formulacv.causal.roles import (
    check_apart,
    check_varies,
    columns_of,
    control_formulas,
    effect_formula,
    in_memory,
    right_side,
)
from formulacv.causal.scores import average_effect, partialled
from formulacv.contract.model import Model
from formulacv.errors import (
    ArgumentError,
    check_choice,
    check_fraction,
    listed,
    warn,
)
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.lm import lm
from formulacv.parallel import check_jobs, serial_blas
from formulacv.report.tables import Table
from formulacv.resampling.folds import Folds, Partition
from formulacv.resampling.given import FoldRule, as_scheme
from formulacv.resampling.ids import codes
from formulacv.resampling.schemes import KFold, Scheme, check_repeats
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.resampling.stream import RRandom
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.candidates.penalised import lasso
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register

_MODELS = {"plr": "the partially linear model", "irm": "the interactive model"}
# Past this share of trimmed propensities, the estimate rests on the outcome's model alone in many rows.
_MUCH_TRIMMED = 0.1


@register(None, Example("y ~ {terms}", {"controls": "z + dose", "learner": lm, "folds": "inner_fold"}))
def dml(
    formula: str,
    data: Data | None = None,
    *,
    controls: object,
    learner: object = lasso,
    model: str = "plr",
    instrument: object = None,
    folds: FoldRule = 5,
    repeats: int = 1,
    seed: Seed = None,
    cluster: Column | None = None,
    trim: float = 0.01,
    weights: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    n_jobs: int | None = None,
) -> "DmlFit":
    """The effect of a treatment by double machine learning, in which any model may allow for the controls.

    `formula` is the outcome on the treatment. `controls` and `instrument` are right sides of formulas. The
    controls' dot stands for the columns that have no other role. Fixed effects follow a bar, as in
    ``"x + z | firm"``. A factor that is nested in `cluster` is absorbed too.

    - `model` is "plr", the partially linear model, whose effect is the same for everyone; or "irm", for the
      average effect of a binary treatment. Its propensities are kept between `trim` and 1 - `trim`.
    - `learner` is `lm`, a function such as `lasso` or `rlasso`, a candidate whose dot stands for the
      controls, or a scikit-learn model. Of a list, each variable gets the one with the least out-of-fold
      error. A dict gives the "outcome", the "treatment" and any "instrument" their own.
    - `folds` is as in `cv_lm`, and keeps each `cluster` whole. `repeats` draws several sets of folds, and
      reports the median estimate with a standard error that includes their spread.

    R: ``DoubleML::DoubleMLPLR``, ``DoubleMLPLIV`` and ``DoubleMLIRM``

    >>> from formulacv import dml, load_data
    >>> fit = dml("logwage ~ jobclass", load_data("wage"), controls="poly(age, 3) + education + maritl")
    >>> fit.tidy()[["estimate", "std_error"]].round(4)
                            estimate  std_error
    jobclass2. Information    0.0367     0.0111
    """
    effect = effect_formula(formula)
    table = in_memory("dml", data)
    if check_choice("model", model, _MODELS) == "irm" and instrument is not None:
        raise ArgumentError("instrument= belongs to model='plr'; leave out one of the two.")
    if check_fraction("trim", trim) >= 0.5:
        raise ArgumentError(f"trim must be below 0.5; got {trim!r}.")
    instruments = [] if instrument is None else [Formula(effect.left, right_side("instrument", instrument))]
    on_controls, on_effects = control_formulas(
        controls, [effect, *instruments], table, cluster=cluster, weights=weights
    )
    learners = read_learners(learner, on_controls, ROLES[: 2 + len(instruments)])
    others = (
        on_controls,
        *instruments,
        *on_effects,
        *(part for each in learners for part in each.model.formulas),
    )
    scheme = _scheme(folds, check_repeats(repeats), cluster)
    stream = as_stream(seed)
    options = (model, bool(instruments), learners, scheme, stream.copy(), cluster, trim, check_jobs(n_jobs))
    method = DoubleML(effect, *options, len(on_effects), others=others)
    schemes = [
        scheme,
        *(inner for each in learners for inner in each.model.schemes if isinstance(inner, Scheme)),
    ]
    rows: dict[str, Any] = {"weights": weights, "subset": subset, "index": index}
    return DmlFit(method.estimate(method.problem(table, schemes=schemes, relearn=True, **rows), stream))


def _scheme(folds: object, repeats: int, cluster: Column | None) -> Scheme:
    """The folds for cross-fitting, which keep any clusters whole."""
    scheme = as_scheme(folds)
    if repeats > 1 and not isinstance(folds, Real):
        raise ArgumentError("repeats= goes with a number of folds. In a scheme, write kfold(5, repeats=...).")
    if not isinstance(scheme, KFold):
        return scheme
    group = cluster if scheme.group is None and scheme.draw not in ("caret", "createFolds") else scheme.group
    return replace(scheme, repeats=repeats * scheme.repeats, group=group)


@dataclass(frozen=True, eq=False, repr=False)
class DoubleML(Model):
    """Its other formulas are the controls', any instruments', each fixed effect's, and each learner's."""

    kind: str
    instrumented: bool
    learners: tuple[Learner, ...]
    scheme: Scheme
    stream: RRandom
    cluster: Column | None
    trim: float
    n_jobs: int | None
    n_effects: int

    @property
    def label(self) -> str:
        return f"dml({self.formula.text})"

    @serial_blas()
    def estimate(self, problem: Problem, stream: RRandom | None = None) -> "DmlEstimate":
        """The folds come from `stream`, which moves on as it does in R."""
        problem = on_captured_clusters(problem, self.cluster)
        sample = problem.sample
        weights = problem.weights
        y = problem.y
        learned = problem.parts[2 + self.instrumented + self.n_effects :]
        # Folds that keep groups whole hide a nested factor's levels, whether or not the groups are clusters.
        groups = self.cluster
        if groups is None and isinstance(self.scheme, KFold):
            groups = self.scheme.group
        fixed = self._fixed_effects(problem, groups)
        columns = self._columns(problem, fixed, learned)
        folds = self._folds(problem, stream or self.stream.copy())
        crossing = CrossFitting(
            self.learners,
            learned,
            sample,
            folds,
            self._tuning_scheme(sample, groups),
            self.stream,
            self.n_jobs,
            fixed,
            grouped=groups is not None,
        )
        outcome = str(problem.terms.left)
        interactive = self.kind == "irm"
        nuisances = list[Nuisance]()
        if interactive:
            check_arms(columns, weights, folds)
        for role, name, values in columns:
            nuisances.append(crossing.predict(role, name, values, probability=interactive))
            check_predictions(role, nuisances[-1], fixed.swept(values), weights)
        if interactive:
            _, name, d = columns[0]
            propensities = nuisances[0].predictions
            arms = [
                crossing.predict("outcome", f"{outcome} if {name} = {at}", y, among=d == at) for at in (0, 1)
            ]
            trimmed = ((propensities < self.trim) | (propensities > 1 - self.trim)) @ (1 * (weights > 0))
            by_repeat = zip(
                propensities.clip(self.trim, 1 - self.trim), *(nuisance.predictions for nuisance in arms)
            )
            found = [average_effect(y, d, weights, *repeat) for repeat in by_repeat]
        else:
            arms = [crossing.predict("outcome", outcome, y)]
            trimmed = None
            observed = np.array([y, *(values for *_, values in columns)])
            predicted = np.array([nuisance.predictions for nuisance in (*arms, *nuisances)]).swapaxes(0, 1)
            count = sum(role == "treatment" for role, *_ in columns)
            found = [partialled((observed - repeat).T, weights, count) for repeat in predicted]
        estimates, influence = map(np.array, zip(*found))
        fit = DmlEstimate(
            self, problem, estimates, influence, folds, (*arms, *nuisances), trimmed, fixed_effects=fixed
        )
        outside = np.count_nonzero((np.abs(propensities - 0.5) > 0.5).any(axis=0)) if interactive else 0
        if outside:
            warn(
                f"the learner put {outside:,} propensities below 0 or above 1, where trimming gives rows a "
                "huge weight. For the treatment, prefer lm, lasso or a classifier, which give probabilities."
            )
        if fit.trimmed > _MUCH_TRIMMED * fit.nobs:
            warn(
                f"{fit.trimmed:,} of {fit.nobs:,} propensities were trimmed, so the treated and the others "
                "overlap little, and the average effect is doubtful. Keep to rows that could be either."
            )
        return fit.with_errors(self.cluster)

    def _fixed_effects(self, problem: Problem, groups: Column | None) -> FixedEffects:
        controls = problem.parts[1]
        written = problem.parts[2 + self.instrumented :][: self.n_effects]
        clusters = None if groups is None else cluster_ids(problem.sample, groups)
        fixed = FixedEffects.of(problem, controls, written, clusters)
        if fixed and self.kind == "irm":
            raise ArgumentError(
                f"model='irm' cannot absorb {listed(fixed.names)}, since a propensity is not linear in fixed "
                "effects. Those are what follows a bar, and any factor that is nested in the clusters. Use "
                "model='plr', or control for each cluster's means in their place."
            )
        if fixed and not fixed.taken_out(controls).terms:
            raise ArgumentError(
                "the controls are all fixed effects, so there is nothing to learn; use feols."
            )
        return fixed

    def _columns(
        self, problem: Problem, fixed: FixedEffects, learned: Sequence[Terms]
    ) -> list[tuple[str, str, Floats]]:
        """The role, name and values of each treatment and instrument, once they are known to be usable."""
        effect, controls, *rest = problem.parts
        table = problem.sample.table
        weights = problem.weights
        known = [controls, *learned]
        check_apart("outcome", [[effect.left]], known, table)
        check_varies(f"the outcome {effect.left}", problem.y[weights > 0])
        fixed.within(f"the outcome {effect.left}", problem.y)
        found = []
        for role, terms in [("treatment", effect), *[("instrument", rest[0])] * self.instrumented]:
            check_apart(role, terms.terms, known, table)
            matrix, names = columns_of(problem, terms, role)
            found += [(role, name, column) for name, column in zip(names, matrix.T)]
        count = sum(role == "treatment" for role, *_ in found)
        if self.instrumented and len(found) < 2 * count:
            raise ArgumentError(
                f"{count} treatments need as many instruments, but there are only {len(found) - count}."
            )
        within = [(role, name, fixed.within(f"the {role} {name}", values)) for role, name, values in found]
        matrix = columns_of(problem, fixed.taken_out(controls), "control")[0]
        check_linear(within, fixed.swept(matrix), weights)
        return found

    def _tuning_scheme(self, sample: Sample, groups: Column | None) -> Scheme:
        """What the learners' own folds take after. In a resample, they keep the copies of a row together."""
        if (
            sample.coded_on is None
            or groups is not None
            or len(np.unique(np.asarray(sample.rows))) == len(sample)
        ):
            return self.scheme
        return KFold(10, group=np.arange(len(sample.frame)))

    def _folds(self, problem: Problem, stream: RRandom) -> Folds:
        """A resample's folds are dealt to its distinct rows, so that no learner tests on a row it saw."""
        sample = problem.sample
        if sample.coded_on is None:
            return self._dealt(problem, stream)
        _, firsts, copy_of = np.unique(np.asarray(sample.rows), return_index=True, return_inverse=True)
        dealt = self._dealt(problem.on(sample.at(firsts)), stream)
        ids = dealt.foldid.reshape(len(firsts), -1)[copy_of]
        return Folds(len(sample), tuple(map(Partition.of, ids.T)), dealt.description)

    def _dealt(self, problem: Problem, stream: RRandom) -> Folds:
        sample = problem.sample
        folds = sample.draw(self.scheme, stream, lambda rows: rows.outcome(problem.terms.left))
        if not folds.are_partitions:
            raise ArgumentError(
                "cross-fitting predicts each row once, from all the other folds. Give a number of folds, "
                "kfold(...) or fold ids."
            )
        if self.cluster is None:
            return folds
        clusters = codes("cluster", sample.vector("cluster", self.cluster, ids=True))
        for ids in folds.foldid.reshape(len(sample), -1).T:
            if (ids != ids[np.unique(clusters, return_index=True)[1]][clusters]).any():
                raise ArgumentError(
                    "these folds split a cluster; give a number of folds, which keeps it whole."
                )
        return folds


@dataclass(frozen=True, eq=False, repr=False)
class DmlEstimate(Effects):
    """The estimate of `dml`, with its folds and its learners' predictions."""

    model: DoubleML
    folds: Folds
    nuisances: tuple[Nuisance, ...]
    # How many propensities were trimmed in each repeat, if the model has any.
    trims: Floats | None

    adjusts_clusters = False

    estimator_name = "DML"

    @property
    def trimmed(self) -> int:
        """How many propensities were trimmed; under repeats, the most in any."""
        return 0 if self.trims is None else int(self.trims.max())


@as_fit.register(DmlEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class DmlFit(EffectsFit):
    """What `dml` returns."""

    _estimate: DmlEstimate

    @property
    def learners(self) -> pd.DataFrame:
        """For each variable and learner, the out-of-fold `cv_mse` and `cv_r2`, and whether it was `used`."""
        rows = [
            (
                nuisance.name,
                label,
                error,
                1 - error / nuisance.variance if nuisance.variance else np.nan,
                at == nuisance.best,
            )
            for nuisance in self._estimate.nuisances
            for at, (label, error) in enumerate(zip(nuisance.labels, nuisance.errors))
        ]
        return pd.DataFrame(rows, columns=["predicted", "learner", "cv_mse", "cv_r2", "used"])

    @property
    def trimmed(self) -> int:
        """How many propensities were trimmed; under repeats, the most in any."""
        return self._estimate.trimmed

    @property
    def by_repeat(self) -> pd.DataFrame:
        """The estimates from each set of folds."""
        return pd.DataFrame(
            self._estimate.repeats,
            pd.RangeIndex(1, len(self._estimate.repeats) + 1),
            self._estimate.names,
            copy=True,
        )

    @property
    def foldid(self) -> np.ndarray:
        """The fold in which each row was predicted, from 1; under repeats, a column for each."""
        return self._estimate.folds.foldid

    def predictions(self) -> pd.DataFrame:
        """The out-of-fold predictions of each variable, averaged over any repeats. None is trimmed."""
        values = np.transpose([nuisance.predictions.mean(axis=0) for nuisance in self._estimate.nuisances])
        return pd.DataFrame(
            values, self._estimate.sample.index, [nuisance.name for nuisance in self._estimate.nuisances]
        )

    def _described(self) -> tuple[str, Sequence[str]]:
        estimate = self._estimate
        model = estimate.model
        table = self.learners
        heading = (
            f"Double machine learning of {estimate.terms.left} in {_MODELS[model.kind]}, "
            f"from {self.nobs:,} rows"
        )
        notes = [f"Cross-fitting: {estimate.folds.description}."]
        if model.instrumented:
            notes.append(f"Instruments: {model.others[1].right}.")
        if estimate.trims is not None:
            most = "up to " * bool(np.ptp(estimate.trims))
            notes.append(
                f"Propensities trimmed to [{model.trim:g}, {1 - model.trim:g}]: {most}{self.trimmed:,}."
            )
        notes += dict.fromkeys(f"{caveat}." for nuisance in estimate.nuisances for caveat in nuisance.caveats)
        used = table.pop("used")
        picks = [] if used.all() else [(int(at), "cv_mse") for at in np.flatnonzero(used)]
        errors = Table(table, picks, notes, index=False, legend="the learner that was used")
        return heading, ["Out-of-fold errors:", errors.to_text()]
