"""`boot` of treatment effects, of several quantiles, and of the result of a search."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

import formulacv as fcv
from conftest import assert_close
from formulacv import boot
from formulacv.extend.trials import simulated
from formulacv.sample.sample import Sample

DATA = simulated(1)


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}, {"folds": "fold"}, {"repeats": 2}])
def test_no_fold_of_dml_parts_the_copies_of_a_row(options):
    fit = fcv.dml("y ~ x", DATA, controls="w + z + dose", **options)
    dealt = []
    draw = Sample.draw

    def recording(sample, *arguments):
        folds = draw(sample, *arguments)
        dealt.append((np.arange(len(DATA))[sample.rows], folds))
        return folds

    with mock.patch.object(Sample, "draw", recording):
        outer = boot(
            fit, lambda refit: parted(refit._estimate.sample.rows, refit._estimate.folds), R=2, n_jobs=1
        )
    assert not outer.replicates.any(axis=None)
    # The lasso's own folds are the ones that are dealt to copies.
    assert any(len(set(rows)) < len(rows) for rows, _ in dealt)
    assert not any(parted(rows, folds) for rows, folds in dealt)


def parted(rows, folds):
    """How many rows are on both sides of a split."""
    return sum(len(np.intersect1d(rows[train], rows[test])) for train, test in folds)


def test_vectors_for_the_rows_in_use_follow_them_into_a_resample():
    data = DATA.assign(w=DATA["w"].mask(DATA["year"] == 2003))
    used = data.dropna()
    options = {"controls": "w + z", "learner": fcv.lm}
    named = fcv.dml("y ~ x", data, folds="fold", **options)
    given = fcv.dml("y ~ x", data, folds=used["fold"].to_numpy(), **options)
    assert_close(boot(given, R=4).replicates, boot(named, R=4).replicates)


def test_effects_with_absorbed_units_are_resampled_by_those():
    fit = fcv.rlasso_effects("y ~ x", DATA, controls="w + z | firm")
    assert_close(boot(fit, R=4).replicates, boot(fit, R=4, cluster="firm").replicates)


def test_several_quantiles_share_their_resamples():
    fits = fcv.rq("y ~ x", DATA, tau=[0.26, 0.74])
    found = boot(fits, R=10)
    assert list(found.se().index) == [
        "tau=0.26:(Intercept)",
        "tau=0.26:x",
        "tau=0.74:(Intercept)",
        "tau=0.74:x",
    ]
    assert_close(found.replicates, pd.concat([boot(fit, R=10).replicates for fit in fits], axis=1))
    gaps = boot(fits, lambda refits: refits.coef().loc["x"].diff().iloc[-1], R=10)
    assert_close(gaps.replicates.iloc[:, 0], found.replicates["tau=0.74:x"] - found.replicates["tau=0.26:x"])


@pytest.mark.parametrize("function", [fcv.lm, fcv.glm_nb])
def test_the_result_of_step_is_resampled_with_the_terms_that_it_chose(function):
    chosen = fcv.step(function("count ~ x + w + exposure", DATA), k=12)
    found = boot(chosen, R=5)
    assert_close(found.replicates, boot(function(chosen.formula, DATA), R=5).replicates, rtol=1e-7)
    assert "The search is not repeated" in repr(found)
