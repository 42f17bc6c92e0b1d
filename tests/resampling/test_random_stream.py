"""R's random stream, against draws recorded by tests/recorded/crossval.R."""

import numpy as np
import pytest

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, RRandom


@pytest.mark.parametrize("r", read_recorded("crossval")["stream"], ids=lambda r: f"{r['seed']} {r['kind']}")
def test_a_long_run_of_draws_is_rs(r):
    rng = RRandom(r["seed"], sample_kind=r["kind"])
    assert rng.runif(4, [0, 2], [1, 2]).tolist() == r["runif"]
    assert_close(rng.rnorm(5, [1, 2], [2, 0, 1]), r["rnorm"], 1e-15)
    for case in r["sample"]:
        for key, replace in [("without", False), ("with", True)]:
            drawn = rng.sample(case["n"], case["size"], replace).tolist()
            assert drawn[:3] + drawn[-3:] == case[key]
    assert rng.runif(1)[0] == r["after"]


def test_a_copy_advances_on_its_own():
    rng = RRandom(3)
    rng.sample(7)
    copy = rng.copy()
    assert np.array_equal(copy.sample(list("abcdef")), rng.sample(list("abcdef")))


@pytest.mark.parametrize(
    "call",
    [
        lambda: RRandom("1"),
        lambda: RRandom(2**31),
        lambda: RRandom(np.nan),
        lambda: RRandom(1).sample(3, 4),
        lambda: RRandom(1).sample([], 1, True),
        lambda: RRandom(1).rnorm(2, sd=-1),
        lambda: RRandom(1).runif(2, 1, 0),
        lambda: RRandom(1).runif(-1),
    ],
)
def test_bad_arguments(call):
    with pytest.raises(FormulaCVError):
        call()
