"""Least squares with absorbed fixed effects, and with instruments."""

from collections.abc import Sequence
from functools import partial

from formulacv.contract.shortcuts import Shortcut
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.models.fixest.estimate import FixestEstimate, index_of, options_of, rows_to_fit
from formulacv.models.fixest.fit import FeolsFit
from formulacv.models.fixest.formula import Absorbing, with_effects
from formulacv.models.fixest.small_sample import SmallSample
from formulacv.models.several.call import several_models
from formulacv.models.several.sharing import shared_work
from formulacv.models.transformed.columns import Columns, Equation, in_stable_basis
from formulacv.parallel import serial_blas
from formulacv.resampling.folds import Folds
from formulacv.sample.problem import Problem
from formulacv.verbs.registry import Example, register


class Within(Absorbing):
    """The model of `feols`."""

    function = "feols"

    @serial_blas()
    def estimate(self, problem: Problem) -> FixestEstimate:
        work = shared_work(problem, self.count)
        problem, levels, removed = work.rows_to_fit(problem, partial(rows_to_fit, self, problem))
        problem, instruments = self.designs(problem)

        def fit_with(equation: Equation) -> FixestEstimate:
            if levels:
                absorbed = work.absorb(equation, problem, levels)
                return FixestEstimate(self, problem, equation, *absorbed, removed)
            columns = Columns(equation.matrix(problem), problem.sample.weights)
            return FixestEstimate(self, problem, equation, columns, equation.solve(columns))

        return in_stable_basis(fit_with, problem, instruments, absorbing=bool(self.intercepts)).as_asked()

    @classmethod
    def shortcuts(
        cls, models: Sequence["Within"], problems: Sequence[Problem], folds: Folds
    ) -> list[Shortcut | None]:
        from formulacv.models.fixest.folds import shortcut

        return [shortcut(model, problem, folds) for model, problem in zip(models, problems)]


@register(
    Within,
    Example("y ~ {terms} | firm + year"),
    Example("y ~ {terms} | firm[year] + year"),
    Example("y ~ {terms} | firm | dose ~ z", {"cluster": "firm"}),
    Example("y ~ {terms} + sunab(2002 + 100 * (firm %% 3 == 0) + firm %% 2, year) | firm + year"),
)
@several_models
def feols(
    formula: str,
    data: Data | None = None,
    *,
    cluster: Column | None = None,
    vcov: str | None = None,
    se: str | None = None,
    ssc: SmallSample | None = None,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    index: TimeIndex | None = None,
    panel_id: TimeIndex | None = None,
    fixef: str | list[str] | None = None,
    fixef_rm: str = "perfect_fit",
) -> FeolsFit:
    """Fit a linear model with any number of fixed effects, and with instruments.

    The formula is ``y ~ x | firm + region^year | price ~ cost``. After the first bar come the fixed effects,
    where `^` crosses two variables. ``firm[year]`` gives each firm an intercept and a slope on `year`, and
    ``firm[[year]]`` only the slope. Last come any endogenous regressors and their instruments.

    - `cluster` is as in `robust`. `vcov` is "iid" (the default), "hetero", or "cluster" or "twoway" for the
      first one or two effects. It may also be ``"DK(3) ~ year"`` (Driscoll-Kraay), ``"NW(3) ~ firm + year"``
      (Newey-West) or ``"conley(100) ~ lat + lon"``. `se` is its older name.
    - `ssc` sets the small-sample factors.
    - `index`, or fixest's `panel_id`, names the unit and the time, for lags such as ``l(x, 1:2)``.
    - `fixef` lists the fixed effects, if the formula does not.
    - Rows that are alone in a level are dropped and counted, unless `fixef_rm` is "none".

    A column that the effects absorb has a coefficient of NaN. ``sunab(cohort, year)`` is Sun and Abraham's
    event study, for staggered treatment.

    ``sw(a, b)``, ``csw``, ``sw0``, ``csw0``, ``mvsw`` and ``c(y1, y2)`` give a sequence of fits. So does
    `split`, with a fit for each value of a variable; `fsplit` adds the full sample. ``.[controls]`` stands
    for the terms in your Python variable `controls`.

    R: ``fixest::feols(fml, data, cluster = ~ firm)``

    >>> from formulacv import feols, load_data
    >>> fit = feols("invest ~ value + capital | firm + year", load_data("grunfeld"), cluster="firm")
    >>> fit.tidy()[["estimate", "std_error"]].round(4)
             estimate  std_error
    value      0.1167     0.0115
    capital    0.3514     0.0479
    """
    model = Within.of(with_effects(formula, fixef), **options_of(cluster, vcov, fixef_rm, se, ssc))
    index = index_of(index, panel_id)
    problem = model.problem(data, weights=weights, subset=subset, offset=offset, index=index)
    return FeolsFit(model.estimate(problem))
