"""Choose an elastic net's penalty by cross-validation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.crossval.glmnet_folds import Curve, curve, se_by_rows
from formulacv.crossval.splits import draw_folds
from formulacv.errors import ArgumentError, FitError, check_choice, check_count, warn
from formulacv.formula.storage import is_dask
from formulacv.models.glmnet.api import settings_for
from formulacv.models.glmnet.fit import GlmnetFit, finished
from formulacv.models.glmnet.inputs import read_problem
from formulacv.models.glmnet.options import Options
from formulacv.models.glmnet.problem import Problem
from formulacv.models.partitions import lazily
from formulacv.report.markup import heading
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.folds import Folds
from formulacv.solvers.elnet.state import Floats, Integers

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PICKS = ("lambda.min", "lambda.1se")
_MEASURES = ("default", "deviance", "mse", "mae", "class", "auc")


@dataclass(frozen=True, eq=False, repr=False)
class CVGlmnet(Tabular):
    """An elastic-net path with its cross-validated error, as `cv_glmnet` returns it."""

    glmnet_fit: GlmnetFit
    curve: Curve
    type_measure: str
    folds: Folds | None
    remarks: tuple[str, ...] = ()

    @property
    def lambda_(self) -> Floats:
        return self.glmnet_fit.lambda_

    @property
    def nzero(self) -> Integers:
        return self.glmnet_fit.nzero

    @property
    def cvm(self) -> Floats:
        """The cross-validated error at each lambda."""
        return self.curve.error.copy()

    @property
    def cvsd(self) -> Floats:
        """The standard error of `cvm`."""
        return self.curve.se.copy()

    @property
    def foldid(self) -> Any:
        """The fold in which each row was tested, from 1; under repeats, a column for each."""
        return None if self.folds is None else self.folds.foldid

    @cached_property
    def index(self) -> dict[str, int]:
        """The rows of `table` that "lambda.min" and "lambda.1se" stand for."""
        loss = -self.curve.error if self.type_measure == "auc" else self.curve.error
        # Equal errors can differ in their last bits, and a tie must go to the larger lambda.
        least = np.nanmin(loss)
        best = int(np.argmax(loss <= least + 4e-15 * abs(least)))
        within = int(np.argmax(loss <= loss[best] + np.nan_to_num(self.curve.se[best])))
        return dict(zip(PICKS, [best, within]))

    @property
    def lambda_min(self) -> float:
        """The largest lambda that has the best cross-validated error."""
        return float(self.lambda_[self.index["lambda.min"]])

    @property
    def lambda_1se(self) -> float:
        """The largest lambda whose error is within one SE of the best."""
        return float(self.lambda_[self.index["lambda.1se"]])

    @cached_property
    def table(self) -> pd.DataFrame:
        """The in-sample criteria and the cross-validated error at each lambda."""
        return self._with_errors(self.glmnet_fit.table)

    def summary(self) -> pd.DataFrame:
        """The rows of `table` at lambda.min and lambda.1se, without the cost of all the others.

        R: ``print(cv)``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).summary()["nzero"].to_dict()
        {'lambda.min': 15, 'lambda.1se': 6}
        """
        return self._with_errors(self.glmnet_fit.scored.table(list(self.index.values()))).set_axis(PICKS)

    def coef(self, s: Any = "lambda.1se") -> Any:
        """The coefficients at `s`: "lambda.1se", "lambda.min", a lambda, or a list of any of these.

        R: ``coef(cv, s = "lambda.min")``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).coef("lambda.min")[["Hits", "Walks"]].round(2)
        Hits     6.19
        Walks    5.15
        Name: lambda.min, dtype: float64
        """
        return _renamed(self.glmnet_fit.coef(self._lambdas(s)), s)

    def predict(self, new: Any, s: Any = "lambda.1se", *, type: str = "link", newoffset: Any = None) -> Any:
        """Predictions for `new` at `s`, which is as in `coef`. The rest is as in `glmnet`'s `predict`.

        A Dask DataFrame gives a lazy result.

        R: ``predict(cv, newx, s = "lambda.min")``

        >>> from formulacv import cv_glmnet, load_data
        >>> hitters = load_data("hitters")
        >>> cv_glmnet("Salary ~ .", hitters).predict(hitters.head(2), s="lambda.min").round().tolist()
        [195.0, 408.0]
        """
        if is_dask(new) and newoffset is None:
            light = replace(self, folds=None)
            return lazily(partial(light.predict, s=s, type=type), new)
        return _renamed(self.glmnet_fit.predict(new, self._lambdas(s), type=type, newoffset=newoffset), s)

    def plot(self, ax: Axes | None = None) -> Axes:
        """The error against lambda, with both picks. `glmnet_fit.plot()` draws the coefficients.

        R: ``plot(cv)``

        >>> from formulacv import cv_glmnet, load_data
        >>> cv_glmnet("Salary ~ .", load_data("hitters")).plot().get_ylabel()
        'CV MSE'
        """
        from formulacv.report.path_plots import cv_curve

        label, (best, within) = heading(f"cv_{self.type_measure}"), self.index.values()
        return cv_curve(self.lambda_, self.cvm, self.cvsd, self.nzero, best, within, ylabel=label, ax=ax)

    def notes(self) -> list[str]:
        """The lines under a printout."""
        notes = [*self.glmnet_fit.notes(), *self.remarks]
        best, lambdas = self.index["lambda.min"], self.lambda_
        given = self.glmnet_fit.scored.settings.lambda_ is not None
        if len(lambdas) > 1 and best == len(lambdas) - 1 and lambdas[-1] > 0:
            notes.append(
                "lambda.min is at the path's edge, the smallest lambda tried, so a smaller one may do "
                "better. Pass a lambda_ that goes lower."
            )
        elif len(lambdas) > 1 and best == 0:
            meaning = "a larger one may do better" if given else "the penalised columns do not help"
            notes.append(f"lambda.min is at the path's edge, the largest lambda tried, so {meaning}.")
        return notes

    def _with_errors(self, table: pd.DataFrame) -> pd.DataFrame:
        at = table.index.to_numpy()
        return table.assign(**{f"cv_{self.type_measure}": self.curve.error[at], "cv_se": self.curve.se[at]})

    def _lambdas(self, s: Any) -> Any:
        if isinstance(s, str):
            return self.lambda_[self.index[check_choice("s", s.replace("lambda_", "lambda."), PICKS)]]
        return [self._lambdas(one) for one in s] if isinstance(s, list | tuple) else s

    def _table(self) -> Table:
        hidden = ["r2"] if self.glmnet_fit.family == "gaussian" else ["r2", "adj_r2"]
        return Table(self.summary().drop(columns=hidden), notes=self.notes())


def cv_glmnet(
    x: Any = None,
    y: Any = None,
    *,
    formula: str | None = None,
    data: Any = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    type_measure: str = "default",
    folds: Any = None,
    nfolds: int | None = None,
    foldid: Any = None,
    grouped: bool = True,
    seed: Any = 1,
    **options: Any,
) -> CVGlmnet:
    """Fit a ridge, lasso or elastic net, and cross-validate it along its path of lambdas.

    The data, and all the options of the fit (`family`, `alpha`, `lambda_`, `penalty_factor` and so on),
    are as in `glmnet`. The folds are those that R draws after ``set.seed(seed)``: ten, unless you give
    R's `nfolds` or `foldid`, or `folds`, which also takes "loo", a column or a scheme such as `kfold`.

    `type_measure` is "mse" (the gaussian default), "deviance" (that of the other families) or "mae", and
    for a binomial fit also "class" or "auc". ``grouped=False`` takes the SE from rows instead of folds.

    A gaussian fit also takes a formula with a Dask DataFrame, whose rows then stay on the workers.

    R: ``set.seed(1); cv.glmnet(model.matrix(Salary ~ ., hitters)[, -1], hitters$Salary)``

    >>> from formulacv import cv_glmnet, load_data
    >>> cv = cv_glmnet("Salary ~ .", load_data("hitters"), seed=1)
    >>> round(cv.lambda_min, 4), round(cv.lambda_1se, 4)
    (1.8433, 69.4007)
    """
    own = ["weights", "offset", "subset", "type_measure", "folds", "nfolds", "foldid", "grouped", "seed"]
    checked = Options.named(options, own)
    asked = {"folds": folds, "nfolds": nfolds, "foldid": foldid}
    given = [name for name, value in asked.items() if value is not None]
    if len(given) > 1:
        raise ArgumentError(f"{' and '.join(given)} both set the folds; give only one of them.")
    if nfolds is not None:
        check_count("nfolds", nfolds, 2)
    if foldid is not None and not hasattr(foldid, "__len__"):
        raise ArgumentError(f"foldid must be a fold id for each row, or a column's name; got {foldid!r}.")
    if not isinstance(grouped, bool | np.bool_):
        raise ArgumentError(f"grouped must be True or False; got {grouped!r}.")
    scheme = asked[given[0]] if given else 10
    inputs = [one for one in (formula, x, y, data) if one is not None]
    if len(inputs) == 2 and isinstance(inputs[0], str) and is_dask(inputs[1]):
        from formulacv.crossval.glmnet_spread import cross_validate_spread

        rows = {"weights": weights, "offset": offset, "subset": subset, "folds": scheme, "seed": seed}
        return cross_validate_spread(inputs[0], inputs[1], checked, type_measure, bool(grouped), **rows)
    problem, lookup = read_problem(x, y, formula, data, checked.family, weights, offset, subset, tested=True)

    def as_named(name: str, value: Any) -> Any:
        return lookup(name if foldid is None else "foldid", value)

    drawn = draw_folds(scheme, len(problem.y), seed, as_named, problem.y)
    return cross_validate(problem, checked, drawn, type_measure, grouped=bool(grouped))


def cross_validate(
    problem: Problem, options: Options, folds: Folds, type_measure: str = "default", *, grouped: bool = True
) -> CVGlmnet:
    """`cv_glmnet` on numbers that have been read, and folds that have been drawn."""
    settings = settings_for(problem, options)
    measure = measure_for(type_measure, options.family, folds)
    scored, found = curve(problem, settings, options.engine, folds, measure, grouped)
    return concluded(finished(scored, problem), found, measure, folds, grouped)


def concluded(fit: GlmnetFit, found: Curve, measure: str, folds: Folds, grouped: bool) -> CVGlmnet:
    """The result for a curve, if the curve is of any use."""
    if not np.isfinite(found.error).any():
        raise FitError("the test error is infinite at every lambda. Check the test rows for extreme values.")
    by_row = se_by_rows(folds.rounds[0], measure, grouped)
    remarks = [f"Cross-validation: {folds.description}." + " The SE is from single rows." * by_row]
    if found.cut_short:
        remarks.append(
            f"In {found.cut_short} of {len(folds)} training fits the solver reached its limit of maxit = "
            f"{fit.scored.settings.maxit:,} sweeps, so the errors at the smallest lambdas are those of a "
            "larger one. Raise maxit or thresh."
        )
        warn(remarks[-1])
    return CVGlmnet(fit, found, measure, folds, tuple(remarks))


def measure_for(asked: str, family: str, folds: Folds) -> str:
    """The measure to use. Where R falls back on another with a warning, so does this."""
    default = "mse" if family == "gaussian" else "deviance"
    if check_choice("type_measure", asked, _MEASURES) in ("class", "auc") and family != "binomial":
        warn(f'type_measure="{asked}" needs family="binomial"; using "{default}" instead.')
    elif asked == "auc" and any(splits.n_test.mean() < 10 for splits in folds.rounds):
        warn('type_measure="auc" needs 10 rows a fold; using "deviance" instead. Use fewer folds to keep it.')
    elif asked != "default":
        return asked
    return default


def _renamed(values: Any, s: Any) -> Any:
    """Label values by the names of the picks, where `s` gave those."""
    if isinstance(values, pd.Series) and isinstance(s, str):
        return values.rename(s)
    if isinstance(values, pd.DataFrame) and isinstance(s, list | tuple):
        return values.set_axis(pd.Index(s, name="lambda"), axis=1)
    return values
