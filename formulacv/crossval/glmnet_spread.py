"""Gaussian `cv_glmnet` on a Dask DataFrame: each partition gives each fold's moments, and those merge."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from formulacv.crossval.cv_glmnet import CVGlmnet, concluded, measure_for
from formulacv.crossval.folds_spread import Splitter, deal, fold_column
from formulacv.crossval.glmnet_folds import curve_from_moments
from formulacv.errors import ArgumentError
from formulacv.formula.design import Design
from formulacv.memory import check_fits
from formulacv.models.glmnet.api import settings_for
from formulacv.models.glmnet.fit import finished
from formulacv.models.glmnet.inputs import FormulaReader, problem_of
from formulacv.models.glmnet.options import Options
from formulacv.models.lm_spread import check_levels
from formulacv.models.spread import Absent, survey
from formulacv.sample.sample import Sample
from formulacv.solvers.moments import Moments, merge


def cross_validate_spread(
    formula: str,
    data: Any,
    options: Options,
    type_measure: str,
    grouped: bool,
    *,
    weights: Any,
    offset: Any,
    subset: Any,
    folds: Any,
    seed: Any,
) -> CVGlmnet:
    for refused, asked in [
        (options.family != "gaussian", f"family={options.family!r}"),
        (options.engine != "native", f"engine={options.engine!r}"),
        (type_measure == "mae", "type_measure='mae'"),
        (not grouped, "grouped=False"),
    ]:
        if refused:
            raise ArgumentError(
                f"{asked} needs every row in memory; a Dask DataFrame gives only the gaussian fit and its "
                "MSE by fold. Leave the option out, or call compute() on the data first."
            )
    named = {"weights": weights, "subset": subset, "offset": offset, "folds": fold_column(folds, seed)}
    (terms,), spread = survey([formula], data, **named)
    design = spread.stand_in.design(terms)
    problem = problem_of(terms, spread.stand_in, "gaussian", design)
    # Any fault in the options should be found before the long pass.
    ample = replace(problem, y=np.arange(2.0), weights=None, offset=None)
    settings, dealt = settings_for(ample, options), deal(folds, spread, seed)
    count = dealt.splitter.count
    what = f"the cross-products of {design.width:,} columns in {count} folds"
    check_fits(2 * count * design.width**2, what, "Use fewer terms or folds.")

    parts = spread.reduce(partial(_moments, design, dealt.splitter), _merged, dealt.drawn)
    # Two values with the response's spread meet the checks that its rows would.
    whole = merge(parts)
    y = whole.origin[-1] + np.sqrt([0, whole.scatter[-1, -1]])
    settings_for(replace(ample, y=y[: whole.nobs]), options)
    counted = dealt.counted([part.rows for part in parts])
    measure = measure_for(type_measure, "gaussian", counted)
    scored, curve = curve_from_moments(parts, settings)
    assert isinstance(problem.reader, FormulaReader)
    problem = replace(problem, reader=replace(problem.reader, sample=Absent.of(spread)))
    return concluded(finished(scored, problem), curve, measure, counted, grouped)


def _moments(design: Design, splitter: Splitter, sample: Sample, drawn: Any) -> list[Moments]:
    check_levels(design, sample)
    problem = problem_of(design.terms, sample, "gaussian", design)
    return problem.moments_by(splitter(sample, drawn), splitter.count)


def _merged(parts: list[list[Moments]]) -> list[Moments]:
    return [merge(fold) for fold in zip(*parts)]
