"""Ridge, lasso and elastic-net regression along a path of penalties."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.glmnet.fit import GlmnetFit
from formulacv.models.glmnet.inputs import read_problem
from formulacv.models.glmnet.model import ElasticNet
from formulacv.models.glmnet.options import Options
from formulacv.verbs.registry import Example, register


@register(None, Example(options={"lambda_": 0.02, "thresh": 1e-20}))
def glmnet(
    x: Any = None,
    y: Any = None,
    *,
    formula: str | None = None,
    data: Data | None = None,
    family: str = "gaussian",
    alpha: float = 1.0,
    weights: Column | None = None,
    offset: Column | None = None,
    subset: Column | None = None,
    index: TimeIndex | None = None,
    lambda_: ArrayLike | None = None,
    nlambda: int | None = None,
    lambda_min_ratio: float | None = None,
    penalty_factor: ArrayLike | Mapping[str, float] | None = None,
    lower_limits: ArrayLike | Mapping[str, float] | None = None,
    upper_limits: ArrayLike | Mapping[str, float] | None = None,
    standardize: bool = True,
    intercept: bool | None = None,
    thresh: float = 1e-7,
    maxit: int = 100_000,
    dfmax: int | None = None,
    relax: bool = False,
    gamma: ArrayLike | None = None,
    engine: str = "native",
    exclude: object = None,
) -> GlmnetFit:
    """Fit a lasso (`alpha` = 1), a ridge (0) or an elastic net (between) at each of many lambdas.

    Pass ``(formula, data)``, or ``(x, y)`` with `x` an array, a numeric frame or a SciPy sparse matrix.

    - `family` is "gaussian", "binomial", "poisson" or "multinomial". A binomial response has two classes,
      the second being the event, or is two columns of counts, the events second. A multinomial one has any
      number of classes, or a column of counts for each.
    - `weights`, `offset` and `subset` are vectors or, beside a formula, also expressions.
    - `index` orders the rows for lags, as in `lm`.
    - `lambda_` is your own sequence. Otherwise `nlambda` (100) values run from the least that keeps every
      column out to `lambda_min_ratio` of that (0.0001; 0.01 if columns outnumber rows), and may stop early.
    - `penalty_factor` (0 leaves a column unpenalised; infinity leaves it out), `lower_limits` and
      `upper_limits` are each a number, a vector, or a dict by column or term.
    - `exclude` leaves columns out. It names columns or terms, or numbers the columns from 1 as R does.
    - `standardize` penalises each coefficient in units of its column's SD. Results keep the data's units.
    - `intercept` is True unless the formula removes it.
    - `thresh` is how small a change ends the iteration, and `maxit` limits the sweeps of the whole path.
    - `dfmax` ends the automatic sequence at the first fit that has more columns than that.
    - ``relax=True`` also refits each lambda's columns with no penalty. A blend takes `gamma` of the penalised
      fit and the rest of that one; `table` has those for 0, 0.25, 0.5, 0.75 and 1, unless you give others.
    - ``engine="glmnet"`` runs glmnet's own core, from the glmstar package.

    R: ``glmnet(model.matrix(Salary ~ ., hitters)[, -1], hitters$Salary)``

    >>> from formulacv import glmnet, load_data
    >>> fit = glmnet("Salary ~ .", load_data("hitters"))
    >>> len(fit.lambda_), fit.coef(100).loc[lambda b: b != 0].index.tolist()
    (80, ['(Intercept)', 'Hits', 'Walks', 'CRuns', 'CRBI', 'PutOuts'])
    """
    options = Options(
        family=family,
        alpha=alpha,
        lambda_=lambda_,
        nlambda=nlambda,
        lambda_min_ratio=lambda_min_ratio,
        penalty_factor=penalty_factor,
        lower_limits=lower_limits,
        upper_limits=upper_limits,
        standardize=standardize,
        intercept=intercept,
        thresh=thresh,
        maxit=maxit,
        dfmax=dfmax,
        relax=relax,
        gamma=gamma,
        engine=engine,
        exclude=exclude,
    )
    problem = read_problem(
        x, y, formula, data, family, weights=weights, offset=offset, subset=subset, index=index
    )
    return GlmnetFit(ElasticNet.for_problem(problem, options).estimate(problem))
