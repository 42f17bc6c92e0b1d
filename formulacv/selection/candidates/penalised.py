"""`cv_glmnet`, and the same search as a candidate for `compare`."""

import inspect
from dataclasses import dataclass, replace
from functools import partial
from operator import mul
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError, check_choice, check_count, check_flag, listed, warn
from formulacv.formula.language.parser import parse_formula
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.glmnet.criteria import BY_CRITERIA
from formulacv.models.glmnet.estimate import CUT_SHORT
from formulacv.models.glmnet.inputs import FormulaInput, read_problem
from formulacv.models.glmnet.model import ElasticNet
from formulacv.models.glmnet.options import Options, penalties, shares
from formulacv.resampling.folds import Folds
from formulacv.resampling.given import FoldRule, GivenIds, as_scheme
from formulacv.resampling.schemes import Scheme
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.sample.problem import Problem
from formulacv.selection.candidates.path import CVGlmnet
from formulacv.selection.candidates.tuned_path import PICKS, TunedPath
from formulacv.selection.comparison.setting import Setting, as_inner_folds, check_inner_folds
from formulacv.selection.engine.fold_errors import estimate
from formulacv.selection.engine.loop import Entry, cross_validate
from formulacv.selection.engine.losses import LOSSES, Loss, read_losses
from formulacv.selection.engine.scoring import Scoring
from formulacv.solvers.elnet.path import FAMILIES
from formulacv.verbs.registry import Example, register


@register(None, Example(options={"foldid": "inner_fold", "thresh": 1e-20}))
def cv_glmnet(
    x: Any = None,
    y: Any = None,
    *,
    formula: str | None = None,
    data: Data | None = None,
    weights: Column | None = None,
    offset: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    type_measure: str = "default",
    folds: FoldRule | None = None,
    nfolds: int | None = None,
    foldid: Column | None = None,
    grouped: bool = True,
    seed: Seed = None,
    keep: bool = False,
    **options: Any,
) -> CVGlmnet:
    """Fit a ridge, lasso or elastic net, and cross-validate it along its path of lambdas.

    The data, and all the options of the fit (`family`, `alpha`, `lambda_`, `penalty_factor` and so on),
    are as in `glmnet`. The folds are those that R draws after ``set.seed(seed)``: ten, unless you give
    R's `nfolds` or `foldid`, or `folds`, which also takes "loo", a column or a scheme such as `kfold`.

    `type_measure` is "mse" (the gaussian default), "deviance" (that of the other families) or "mae", and
    for classes also "class", or "auc" if there are two. It may also be "rmse" or your own function.
    ``grouped=False`` takes the SE from rows instead of folds. R's `keep` is not needed, since the result
    always has `foldid` and `fit_preval`.

    `alpha` may be a list, whose members share the folds; the result is that of the best. With ``relax=True``,
    lambda and gamma are picked together.

    A gaussian fit also takes a formula with a Dask DataFrame, whose rows then stay on the workers.

    R: ``set.seed(1); cv.glmnet(model.matrix(Salary ~ ., hitters)[, -1], hitters$Salary)``

    >>> from formulacv import cv_glmnet, load_data
    >>> cv = cv_glmnet("Salary ~ .", load_data("hitters"), seed=1)
    >>> round(cv.lambda_min, 4), round(cv.lambda_1se, 4)
    (1.8433, 69.4007)
    """
    check_flag("keep", keep)
    own = list(inspect.signature(cv_glmnet).parameters)[2:-1]
    checked = _for_each_alpha(options.pop("alpha", 1.0), options, own)
    asked = {"folds": folds, "nfolds": nfolds, "foldid": foldid}
    given = [name for name, value in asked.items() if value is not None]
    if len(given) > 1:
        raise ArgumentError(f"{' and '.join(given)} both set the folds; give only one of them.")
    if nfolds is not None:
        check_count("nfolds", nfolds, 2)
    if foldid is not None and not hasattr(foldid, "__len__"):
        raise ArgumentError(f"foldid must be a fold id for each row, or a column's name; got {foldid!r}.")
    scheme = GivenIds(foldid, "foldid") if foldid is not None else as_scheme(asked[given[0]] if given else 10)
    stream = as_stream(seed)
    rows = {"weights": weights, "offset": offset, "subset": subset, "index": index}
    problem = read_problem(x, y, formula, data, checked[0].family, [scheme], **rows)
    nets = [ElasticNet.for_problem(problem, choice) for choice in checked]
    net = nets[0]
    inner = as_inner_folds(scheme)
    model = Penalised(net.formula, "cv_glmnet", checked, "lambda.1se", inner, type_measure, family=net.family)
    drawn = problem.sample.draw(scheme, stream, problem.outcome)
    return CVGlmnet(model.search(nets, problem, drawn, check_flag("grouped", grouped)))


def lasso(formula: str, *, s: str | ArrayLike = "lambda.min", folds: FoldRule = 10, **options: Any) -> Model:
    """A lasso for `compare`, whose lambda is chosen by `cv_glmnet` inside each training fold.

    `s` is "lambda.min" or "lambda.1se". `folds` are the inner folds: a scheme, or a number of them, which
    keep to the comparison's groups or time order. `s` may also be "aic", "aicc", "bic" or a lambda, which
    need no folds. Other options, such as `penalty_factor` and `type_measure`, go to `cv_glmnet`.

    R: ``predict(cv.glmnet(x[train, ], y[train]), x[test, ], s = "lambda.min")`` in each fold.

    >>> from formulacv import compare, lasso, load_data
    >>> compare(lasso("Salary ~ .", s="lambda.1se"), load_data("hitters"), folds=5).table["df"].tolist()
    [7.0]
    """
    return _penalised("lasso", formula, 1.0, s, folds, options)


def ridge(formula: str, *, s: str | ArrayLike = "lambda.min", folds: FoldRule = 10, **options: Any) -> Model:
    """A ridge regression for `compare`. The options are those of `lasso`.

    R: ``cv.glmnet(x[train, ], y[train], alpha = 0)`` in each fold.

    >>> from formulacv import compare, load_data, ridge
    >>> compare(ridge("Salary ~ ."), load_data("hitters"), folds=5).table["df"].round(1).tolist()
    [13.9]
    """
    return _penalised("ridge", formula, 0.0, s, folds, options)


def elastic_net(
    formula: str,
    *,
    alpha: ArrayLike = 0.5,
    s: str | ArrayLike = "lambda.min",
    folds: FoldRule = 10,
    **options: Any,
) -> Model:
    """An elastic net for `compare`. Of a list of alphas, the best by inner CV or by `s` is used.

    The other options are those of `lasso`.

    R: ``cv.glmnet(x[train, ], y[train], alpha = a, foldid = inner)`` for each `a`, in each fold.

    >>> from formulacv import compare, elastic_net, load_data
    >>> cv = compare(elastic_net("Salary ~ .", alpha=[0.1, 0.5, 1]), load_data("hitters"), folds=5)
    >>> cv.fit().glmnet_fit.alpha
    0.1
    """
    return _penalised("elastic_net", formula, alpha, s, folds, options)


def _for_each_alpha(alpha: object, options: dict[str, Any], own: list[str]) -> tuple[Options, ...]:
    alphas = dict.fromkeys(shares("alpha", alpha).tolist()) if np.iterable(alpha) else [alpha]
    return tuple(Options.named({**options, "alpha": mix}, own) for mix in alphas)


def _penalised(
    name: str, formula: str, alpha: object, s: str | ArrayLike, folds: object, options: dict[str, Any]
) -> Model:
    if taken := [
        option for option in ("alpha", "family", "weights", "subset", "index", "seed") if option in options
    ]:
        advice = "use elastic_net" if "alpha" in taken else "pass it to compare, for all the candidates"
        raise ArgumentError(f"{name} does not take {taken[0]}=; {advice}.")
    measure = options.pop("type_measure", "default")
    own = ["s", "folds", "type_measure"]
    checked = _for_each_alpha(alpha, options, own)
    if isinstance(s, str):
        s = check_choice("s", s.lower(), [*PICKS, *BY_CRITERIA])
    elif len(checked) * len(lambdas := penalties("s", s)) * len(checked[0].gammas or [1]) > 1:
        raise ArgumentError(
            "a number as s stands for one fit, so give one lambda, one alpha and any one gamma."
        )
    else:
        s = float(lambdas[0])
    return Penalised(parse_formula(formula), name, checked, s, check_inner_folds(folds), measure)


@dataclass(frozen=True, eq=False, repr=False)
class Penalised(Model):
    """An elastic net whose lambda, and whose alpha if there are several, is chosen as `s` says."""

    name: str
    options: tuple[Options, ...]
    s: str | float
    folds: Scheme | int
    measure: Any
    setting: Setting | None = None

    @property
    def label(self) -> str:
        s = self.s if isinstance(self.s, str) else f"s = {self.s:g}"
        name = "relaxed " * self.options[0].relax + self.name
        return f"{name}({self.formula.text}{f', {s}' * (s != 'lambda.min')})"

    @property
    def schemes(self) -> list[Scheme | int]:
        return [self.folds] * (self.s in PICKS)

    def within(self, setting: Setting) -> Model:
        # One that stands for a fit keeps that fit's family.
        family = self.family if self.name == "cv_glmnet" or self.setting else setting.family
        if family.text not in FAMILIES:
            raise ArgumentError(
                f"{self.name} needs one of the families {listed(FAMILIES)}, with its usual link."
            )
        return setting.on_target(replace(self, family=family, setting=setting.tuning(self.folds)))

    def estimate(self, problem: Problem) -> Estimate:
        assert self.setting
        nets = [
            ElasticNet(self.formula, replace(choice, family=self.family.name), family=self.family)
            for choice in self.options
        ]
        own = nets[0].input(problem)
        if self.s not in PICKS:
            gamma = None if isinstance(self.s, str) else next(iter(self.options[0].gammas), None)
            fits = [replace(net.estimate(own).at_point(self.s, gamma)[0], model=self) for net in nets]
            return min(fits, key=lambda fit: fit.criteria[str(self.s)]) if len(fits) > 1 else fits[0]
        return self.search(nets, own, self.setting.inner_folds(problem.sample))

    def search(
        self, nets: list[ElasticNet], problem: FormulaInput, folds: Folds, grouped: bool = True
    ) -> TunedPath:
        """Cross-validate each alpha's path on the same folds, and keep the best."""
        sign = -1 if (loss := self._loss(folds)).larger_is_better else 1
        paths = [self._path(net, problem, folds, loss, grouped) for net in nets]
        best = min(paths, key=lambda path: sign * path.error[path.index["lambda.min"]])
        return replace(best, rivals=tuple(path for path in paths if path is not best))

    def _path(
        self, net: ElasticNet, problem: FormulaInput, folds: Folds, loss: Loss, grouped: bool
    ) -> TunedPath:
        """By cv.glmnet's rules."""
        # Single rows' losses are kept only if the SE needs them.
        by_rows = not grouped or any(
            len(round) == 1 or folds.n < 3 * len(round) or folds.ordered for round in folds.rounds
        )
        scoring = Scoring(problem.response, (loss,), training=False, keep_rows=by_rows)
        errors = cross_validate([Entry("", net, problem)], folds, scoring)
        (fit,) = errors.fits
        rounds = errors.rounds(grouped=grouped)
        if loss.of_fold and (trials := problem.coded[0].trials) is not None:
            # R weighs a fold's AUC by its rows, however many trials they hold.
            rows = problem.weights * (trials > 0)
            rounds = [
                (areas, round.totals(rows)[1] * (used > 0))
                for (areas, used), round in zip(rounds, folds.rounds)
            ]
        error, se, _ = estimate(loss, rounds, count_all=True)
        if not np.isfinite(error).any():
            raise FitError(
                "the test error is infinite at every lambda. Check the test rows for extreme values."
            )
        single = not loss.of_fold and (not grouped or errors.by_rows())
        notes = [f"Cross-validation: {folds.description}." + " The SE is from single rows." * single]
        if count := errors.caveats[0][CUT_SHORT]:
            notes.append(
                f"In {count} of {len(folds)} training fits the solver reached its limit of maxit = "
                f"{net.options.maxit:,} sweeps, so the errors at the smallest lambdas are those of a "
                "larger one. Raise maxit or thresh."
            )
            warn(notes[-1])
        return TunedPath(self, fit.problem, fit, loss, error, se, errors.folds, tuple(notes), self.s)

    def _loss(self, folds: Folds) -> Loss:
        """Where R falls back on another measure with a warning, so does this."""
        asked = self.measure
        binomial = self.family.name == "binomial"
        default = "mse" if self.family.is_linear else "deviance"
        if not callable(asked):
            known = [name for name, known_loss in LOSSES.items() if "density" not in known_loss.needs]
            check_choice("type_measure", asked, ["default", *known])
        if asked in ("class", "auc") and self.family.distribution not in LOSSES[asked].only:
            warn(f'type_measure="{asked}" needs family="binomial"; using "{default}" instead.')
            asked = default
        elif asked == "auc" and any(splits.n_test.mean() < 10 for splits in folds.rounds):
            warn('type_measure="auc" needs 10 rows a fold; using "deviance" instead. Use fewer folds.')
            asked = default
        (loss,) = read_losses(default if asked == "default" else asked, self.family)
        # cv.glmnet counts the errors of both classes.
        return replace(loss, final=partial(mul, 2)) if binomial and asked in ("mse", "mae") else loss
