"""Draws from distributions, against those that tests/recorded/draws.R recorded and against theory."""

from statistics import NormalDist

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from conftest import assert_close, read_recorded
from formulacv import FormulaCVError, RRandom, dynlm, r

R = read_recorded("draws")
N = 200_000
SIGMA = [[1, 0.5, 0.2], [0.5, 3, -1], [0.2, -1, 2]]
RUNS = {
    "bernoulli": lambda rng: rng.rbinom(N, 1, 0.3),
    "few_trials": lambda rng: rng.rbinom(N, [0, 5, 59, 1000], [0, 0.5, 0.98, 1, 0.01]),
    "coins": lambda rng: rng.rbinom(N, 100, 0.5),
    "many_trials": lambda rng: rng.rbinom(N, [60, 300, 1000, 1e6], [0.5, 0.11, 0.8]),
    "rare": lambda rng: rng.rpois(N, [0, 0.2, 3, 9.99]),
    "twenty": lambda rng: rng.rpois(N, 20),
    "frequent": lambda rng: rng.rpois(N, [10, 10.5, 3, 150, 1e6]),
    "exponential": lambda rng: rng.rexp(N, [1, 2.5]),
    "small_shapes": lambda rng: rng.rgamma(N, [0, 0.05, 0.5, 0.99], 2),
    "shapes": lambda rng: rng.rgamma(N, [1, 1.5, 3.686, 3.7, 13, 13.1, 500], scale=3),
    "chisq": lambda rng: rng.rchisq(N, [1, 2, 3, 10, 50]),
    "noncentral_chisq": lambda rng: rng.rchisq(N, [0, 1, 4], [0, 2, 30, 0.5]),
    "t": lambda rng: rng.rt(N, [1, 3, 10, 30, np.inf]),
    "noncentral_t": lambda rng: rng.rt(1000, 5, 1.5),
    "f": lambda rng: rng.rf(N, [1, 4, np.inf], [3, 20, 100, np.inf]),
    "noncentral_f": lambda rng: rng.rf(1000, 3, 12, 2),
    "tied": lambda rng: rng.sample(7, 1000, True, [1, 2, 1, 0, 2, 1, 1]),
    "even": lambda rng: rng.sample(2, 1000, True, [0.5, 0.5]),
    "most_inverted": lambda rng: rng.sample(200, 1000, True, 10 + np.arange(1, 201) % 7),
    "fewest_aliased": lambda rng: rng.sample(201, 1000, True, 10 + np.arange(1, 202) % 7),
    "aliased": lambda rng: rng.sample(1000, N, True, np.arange(1, 1001) % 13),
    "evenly_aliased": lambda rng: rng.sample(300, 1000, True, [0.1] * 300),
    "widely_aliased": lambda rng: rng.sample(40_000, 1000, True, np.arange(1, 40_001) % 13),
    "aliased_by_rounding": lambda rng: rng.sample(1000, 1000, True, np.arange(1, 1001) % 13),
    "one": lambda rng: rng.sample(500, 1, prob=range(1, 501)),
    "shuffled": lambda rng: rng.sample(9, prob=[3, 1, 1, 2, 3, 1, 2, 2, 1]),
    "taken": lambda rng: rng.sample(3000, 2000, prob=np.arange(1, 3001) % 11),
    "normals": lambda rng: rng.rmvnorm(50, [1, 2, 3], SIGMA),
    "by_svd": lambda rng: rng.rmvnorm(50, sigma=SIGMA, method="svd"),
    "by_chol": lambda rng: rng.rmvnorm(50, [1, 2, 3], SIGMA, method="chol"),
    "independent": lambda rng: rng.rmvnorm(5, [1, 2]),
    "arma": lambda rng: rng.arima_sim({"ar": [0.9, -0.4], "ma": [0.3, 0.2]}, 100, sd=2),
    "ma": lambda rng: rng.arima_sim({"ma": -0.7}, 50),
    "noise": lambda rng: rng.arima_sim({}, 20),
    "summed": lambda rng: rng.arima_sim({"order": (1, 2, 0), "ar": 0.7}, 50),
    "heavy": lambda rng: rng.arima_sim({"ar": 0.5}, 50, rand_gen=rng.rt, df=5, n_start=7),
    "given": lambda rng: rng.arima_sim(
        {"ar": 0.5, "ma": 1}, 4, innov=range(1, 6), n_start=3, start_innov=[2, -1, 3]
    ),
}


@pytest.mark.parametrize("name", R)
def test_a_run_of_draws_is_rs_and_leaves_the_stream_where_r_does(name):
    rng = RRandom(11, sample_kind="Rounding" if name.endswith("rounding") else "Rejection")
    x = np.ravel(RUNS[name](rng))
    assert len(x) == R[name]["length"]
    assert_close(x[:5], R[name]["first"], 1e-11)
    assert_close(np.sqrt(np.abs(x)) @ (np.arange(1, len(x) + 1) % 97), R[name]["sum"], 1e-11)
    assert_close(rng.runif(1), R[name]["after"], 1e-13)


def test_the_functions_of_formulacv_r_share_the_stream_that_set_seed_starts():
    r.set_seed(11)
    twin = RRandom(11)
    RUNS["heavy"](twin)
    assert_close(RUNS["heavy"](r)[:5], R["heavy"]["first"])
    assert r.rnorm(2, sd=3).tolist() == twin.rnorm(2, sd=3).tolist()
    assert r.sample(9, prob=range(1, 10)).tolist() == twin.sample(9, prob=range(1, 10)).tolist()
    assert r.runif(1) == twin.runif(1)
    with pytest.raises(FormulaCVError, match="Did you mean 'lambda_'"):
        r.rpois(3, lambd=2)


def test_draws_one_at_a_time_are_those_of_one_call():
    rng = RRandom(2)
    assert [rng.rt(1, 3)[0] for _ in range(300)] == RRandom(2).rt(300, 3).tolist()
    assert rng.rpois(0, 2).tolist() == []


def test_the_kernels_normal_quantile_is_right_in_every_range():
    from formulacv.jit import kernel
    from formulacv.resampling.variates.continuous import normal_quantile

    levels = [1e-18, 1e-12, 1e-10, 0.01, 0.075, 0.3, 0.5, 0.93, 1 - 1e-13]
    quantile = kernel(lambda level: normal_quantile(level))
    assert_close(list(map(quantile, levels)), list(map(NormalDist().inv_cdf, levels)), 1e-14)


def test_more_trials_than_r_has_integers_for_are_still_binomial():
    size = 10**11
    assert stats.kstest(RRandom(1).rbinom(20_000, size, 0.3), stats.binom(size, 0.3).cdf).pvalue > 0.01
    assert abs(RRandom(1).rbinom(20_000, size, 2 / size).mean() - 2) < 0.03


def test_weights_of_any_size_are_each_drawn_once():
    assert RRandom(1).sample(list("abcd"), 3, prob=[1e-30, 1, 0, 1e-60]).tolist() == ["b", "a", "d"]


@pytest.mark.parametrize("method", ["eigen", "chol"])
def test_a_singular_covariance_gives_collinear_normals(method):
    x = RRandom(1).rmvnorm(2000, sigma=np.outer([1, 2, 3], [1, 2, 3]), method=method)
    assert_close(x[:, 2], 3 * x[:, 0], atol=1e-6)
    assert abs(x[:, 1].std() - 2) < 0.1


def test_a_simulated_series_has_times_for_its_lags():
    series = RRandom(1).arima_sim({"ar": 0.6}, 5000)
    assert abs(dynlm("y ~ L(y)", series.rename("y")).coef().iloc[1] - 0.6) < 0.03


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rng: rng.rbinom(2, 1.5, 0.5), "whole number"),
        (lambda rng: rng.rbinom(2, 1, 1.5), "from 0 to 1"),
        (lambda rng: rng.rpois(2, -1), "0 or more"),
        (lambda rng: rng.rpois(2, 1e30), "at most"),
        (lambda rng: rng.rpois(2, [1, np.nan]), "none missing"),
        (lambda rng: rng.rexp(2, 0), "above 0"),
        (lambda rng: rng.rexp(2, []), "at least one"),
        (lambda rng: rng.rgamma(2, 1, 2, 3), "not both"),
        (lambda rng: rng.rt(2, 0), "above 0"),
        (lambda rng: rng.sample(3, prob=[1, 2]), "each of the 3"),
        (lambda rng: rng.sample(3, prob=[1, 2, 0]), "too few"),
        (lambda rng: rng.sample(2, 1, True, [0, 0]), "too few"),
        (lambda rng: rng.rmvnorm(2), "mean or sigma"),
        (lambda rng: rng.rmvnorm(2, [0, 0], SIGMA), "3 rows"),
        (lambda rng: rng.rmvnorm(2, sigma=[[1, 2], [0, 1]]), "symmetric"),
        (lambda rng: rng.rmvnorm(2, sigma=[[1, 2], [2, 1]]), "eigenvalue -1"),
        (lambda rng: rng.arima_sim({"ar": [0.5, 0.5]}, 9), "not stationary"),
        (lambda rng: rng.arima_sim({"AR": 0.5}, 9), "Did you mean 'ar'"),
        (lambda rng: rng.arima_sim({"order": (1, 0, 0)}, 9), "to agree"),
        (lambda rng: rng.arima_sim({}, 9, innov=[1, 2]), "needs 9"),
        (lambda rng: rng.arima_sim({}, 9, sdd=2), "Did you mean 'sd'"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(FormulaCVError, match=message):
        call(RRandom(1))


def test_sample_of_a_frame_says_how_to_draw_rows():
    with pytest.raises(FormulaCVError, match="draws its columns"):
        RRandom(1).sample(pd.DataFrame({"x": [1, 2, 3]}))
