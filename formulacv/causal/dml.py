"""Double machine learning, as in Chernozhukov and others (2018)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from formulacv.causal.absorbing import FixedEffects, cluster_ids
from formulacv.causal.effects import Effects, EffectsFit
from formulacv.causal.learners import ROLES, CrossFitting, Learner, Nuisance, is_binary, read_learners
from formulacv.causal.overlap import check_linear, check_predictions
from formulacv.causal.roles import (
    check_apart,
    check_varies,
    columns_of,
    control_formulas,
    effect_formula,
    in_memory,
    right_side,
)
from formulacv.contract.model import Model
from formulacv.errors import (
    ArgumentError,
    DataError,
    FitError,
    check_choice,
    check_fraction,
    listed,
    warn,
)
from formulacv.formula.language.parser import Formula
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats
from formulacv.models.lm import lm
from formulacv.parallel import check_jobs, serial_blas
from formulacv.report.tables import Table
from formulacv.resampling.folds import Folds
from formulacv.resampling.given import as_scheme
from formulacv.resampling.ids import codes
from formulacv.resampling.schemes import KFold, Scheme, check_repeats
from formulacv.resampling.stream import RRandom, as_stream
from formulacv.sample.problem import Problem
from formulacv.selection.candidates.penalised import lasso
from formulacv.solvers.least_squares.lstsq import lengths
from formulacv.verbs.fit import as_fit
from formulacv.verbs.registry import Example, register

_MODELS = {"plr": "the partially linear model", "irm": "the interactive model"}
# Past this share of trimmed propensities, the estimate rests on the outcome's model alone in many rows.
_MUCH_TRIMMED = 0.1


@register(None, Example("y ~ {terms}", {"controls": "z + dose", "learner": lm, "folds": "inner_fold"}))
def dml(
    formula: str,
    data: Any = None,
    *,
    controls: Any,
    learner: Any = lasso,
    model: str = "plr",
    instrument: Any = None,
    folds: Any = 5,
    repeats: int = 1,
    seed: int | RRandom = 1,
    cluster: Any = None,
    trim: float = 0.01,
    weights: Any = None,
    subset: Any = None,
    index: Any = None,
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
    effect, table = effect_formula(formula), in_memory("dml", data)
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
        *(one for each in learners for one in each.model.formulas),
    )
    scheme, stream = _scheme(folds, check_repeats(repeats), cluster), as_stream(seed)
    options = (model, bool(instruments), learners, scheme, stream.copy(), cluster, trim, check_jobs(n_jobs))
    method = DoubleML(effect, *options, len(on_effects), others=others)
    schemes = [scheme, *(one for each in learners for one in each.model.schemes if isinstance(one, Scheme))]
    rows = {"weights": weights, "subset": subset, "index": index}
    return DmlFit(method.estimate(method.problem(table, schemes=schemes, relearn=True, **rows), stream))


def _scheme(folds: Any, repeats: int, cluster: Any) -> Scheme:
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
    cluster: Any
    trim: float
    n_jobs: int | None
    n_effects: int

    @property
    def label(self) -> str:
        return f"dml({self.formula.text})"

    @serial_blas()
    def estimate(self, problem: Problem, stream: RRandom | None = None) -> "DmlEstimate":
        """The folds come from `stream`, which moves on as it does in R."""
        problem = replace(problem, sample=problem.sample.capturing("cluster", self.cluster))
        sample, weights, y = problem.sample, problem.weights, problem.y
        learned = problem.parts[2 + self.instrumented + self.n_effects :]
        # Folds that keep groups whole hide a nested factor's levels, whether or not the groups are clusters.
        groups = getattr(self.scheme, "group", None) if self.cluster is None else self.cluster
        fixed = self._fixed_effects(problem, groups)
        columns = self._columns(problem, fixed, learned)
        folds = self._folds(problem, stream or self.stream.copy())
        crossing = CrossFitting(
            self.learners,
            learned,
            sample,
            folds,
            self.scheme,
            self.stream,
            self.n_jobs,
            fixed,
            grouped=groups is not None,
        )
        outcome, interactive, nuisances = str(problem.terms.left), self.kind == "irm", list[Nuisance]()
        if interactive:
            _check_arms(columns, weights, folds)
        for role, name, values in columns:
            nuisances.append(crossing.predict(role, name, values, probability=interactive))
            check_predictions(role, nuisances[-1], fixed.swept(values), weights)
        if interactive:
            ((_, name, d),), propensities = columns, nuisances[0].predictions
            arms = [
                crossing.predict("outcome", f"{outcome} if {name} = {at}", y, among=d == at) for at in (0, 1)
            ]
            trimmed = ((propensities < self.trim) | (propensities > 1 - self.trim)) @ (1 * (weights > 0))
            by_repeat = zip(propensities.clip(self.trim, 1 - self.trim), *(one.predictions for one in arms))
            found = [_average_effect(y, d, weights, *one) for one in by_repeat]
        else:
            arms, trimmed = [crossing.predict("outcome", outcome, y)], None
            observed = np.array([y, *(values for *_, values in columns)])
            predicted = np.array([one.predictions for one in (*arms, *nuisances)]).swapaxes(0, 1)
            count = sum(role == "treatment" for role, *_ in columns)
            found = [_partialled((observed - one).T, weights, count) for one in predicted]
        estimates, influence = map(np.array, zip(*found))
        fit = DmlEstimate(
            self, problem, estimates, influence, folds, (*arms, *nuisances), trimmed, fixed_effects=fixed
        )
        if interactive and (outside := np.count_nonzero((np.abs(propensities - 0.5) > 0.5).any(axis=0))):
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

    def _fixed_effects(self, problem: Problem, groups: Any) -> FixedEffects:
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
        table, weights, known = problem.sample.table, problem.weights, [controls, *learned]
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

    def _folds(self, problem: Problem, stream: RRandom) -> Folds:
        sample = problem.sample
        clusters: Any = None
        if self.cluster is not None:
            clusters = codes("cluster", sample.vector("cluster", self.cluster, ids=True))
        folds = sample.draw(self.scheme, stream, lambda rows: rows.outcome(problem.terms.left))
        if not folds.are_partitions:
            raise ArgumentError(
                "cross-fitting predicts each row once, from all the other folds. Give a number of folds, "
                "kfold(...) or fold ids."
            )
        for ids in folds.foldid.reshape(len(sample), -1).T if clusters is not None else ():
            if (ids != ids[np.unique(clusters, return_index=True)[1]][clusters]).any():
                raise ArgumentError(
                    "these folds split a cluster; give a number of folds, which keeps it whole."
                )
        return folds


def _check_arms(columns: Sequence[tuple[str, str, Floats]], weights: Floats, folds: Folds) -> None:
    _, name, d = columns[0]
    if len(columns) > 1 or not is_binary(d):
        raise DataError(
            "model='irm' needs one treatment that is 0 or 1, a logical or a factor of two levels. "
            "For any other, use model='plr'."
        )
    for arm in (0, 1):
        if min(one.totals(1.0 * (d == arm) * (weights > 0))[0].min() for one in folds.rounds) < 2:
            raise DataError(
                f"a training set has fewer than 2 rows in which {name} is {arm}. Spread them over the "
                "folds, with folds=kfold(5, strata=...)."
            )


def _partialled(residuals: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """The effects and their influence, from the residuals of the outcome, treatments and any instruments."""
    root = np.sqrt(weights)[:, None]
    units = lengths(residuals * root) + np.finfo(float).tiny
    y, d, z = np.split(residuals * root / units, [1, 1 + count], axis=1)
    if z.shape[1] > count:
        # As in DoubleML, a first stage with instruments to spare has an intercept.
        z = np.c_[root / lengths(root), z]
        z = z @ np.linalg.lstsq(z, d, None)[0]
    slope = (z if z.size else d).T @ d
    if np.linalg.matrix_rank(slope, tol=1e-12) < count:
        raise FitError(
            "given the controls, the instruments do not move each treatment separately; add one that does."
            if z.size
            else "given the controls, the treatments are collinear; leave one out."
        )
    pulls = np.linalg.solve(slope, (z if z.size else d).T).T
    effects, back = pulls.T @ y, units[0] / units[1 : 1 + count]
    return effects[:, 0] * back, pulls * (y - d @ effects) * back


def _average_effect(
    y: Floats, d: Floats, weights: Floats, propensity: Floats, untreated: Floats, treated: Floats
) -> tuple[Floats, Floats]:
    """By the doubly robust score."""
    scores = (
        treated - untreated + d * (y - treated) / propensity - (1 - d) * (y - untreated) / (1 - propensity)
    )
    shares = weights / weights.sum()
    return np.array([shares @ scores]), (shares * (scores - shares @ scores))[:, None]


@dataclass(frozen=True, eq=False, repr=False)
class DmlEstimate(Effects):
    model: DoubleML
    folds: Folds
    nuisances: tuple[Nuisance, ...]
    # How many propensities were trimmed in each repeat, if the model has any.
    trims: Any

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
            (one.name, label, error, 1 - error / one.variance if one.variance else np.nan, at == one.best)
            for one in self._estimate.nuisances
            for at, (label, error) in enumerate(zip(one.labels, one.errors))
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
    def foldid(self) -> Any:
        """The fold in which each row was predicted, from 1; under repeats, a column for each."""
        return self._estimate.folds.foldid

    def predictions(self) -> pd.DataFrame:
        """The out-of-fold predictions of each variable, averaged over any repeats. None is trimmed."""
        values = np.transpose([one.predictions.mean(axis=0) for one in self._estimate.nuisances])
        return pd.DataFrame(
            values, self._estimate.sample.index, [one.name for one in self._estimate.nuisances]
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
        notes += dict.fromkeys(f"{doubt}." for one in estimate.nuisances for doubt in one.caveats)
        used = table.pop("used")
        picks = [] if used.all() else [(int(at), "cv_mse") for at in np.flatnonzero(used)]
        errors = Table(table, picks, notes, index=False, legend="the learner that was used")
        return heading, ["Out-of-fold errors:", errors.to_text()]
