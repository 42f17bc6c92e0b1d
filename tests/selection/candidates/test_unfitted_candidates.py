"""A candidate is fitted by a comparison, and says so to anyone who calls its own fit."""

import pytest
from sklearn.linear_model import Ridge

import formulacv as f

FORMULA = "mpg ~ weight + year"
CANDIDATES = [f.stack([FORMULA, "mpg ~ 1"]), f.best_of([FORMULA, "mpg ~ 1"]), f.estimator(FORMULA, Ridge())]
CANDIDATES += [make(FORMULA) for make in (f.lasso, f.ridge, f.rlasso, f.pcr, f.stepwise)]


@pytest.mark.parametrize("candidate", CANDIDATES, ids=str)
def test_fitting_a_candidate_gives_the_remedy(candidate):
    auto = f.load_data("auto")
    for arguments, options in [([auto], {}), ([], {"data": auto}), ([auto, auto["mpg"]], {})]:
        with pytest.raises(f.FormulaCVError, match=r"compare\(candidate, data\)\.fit"):
            candidate.fit(*arguments, **options)
