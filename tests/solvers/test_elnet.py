"""The solver against its definition, and each shortcut against the plain way."""

import subprocess
import sys
import threading
from concurrent.futures import CancelledError
from dataclasses import replace
from unittest import mock

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from formulacv.models.glmnet.problem import Arrays
from formulacv.parallel import in_threads
from formulacv.solvers import moments
from formulacv.solvers.elnet import kernel
from formulacv.solvers.elnet import path as elnet
from formulacv.solvers.elnet.df import trace_from_moments, trace_from_rows
from formulacv.solvers.elnet.path import Rows, Settings, mean_of, path_from_moments


@st.composite
def problems(draw, families=("gaussian", "binomial", "poisson"), shapes=((60, 7), (25, 40))):
    rng = np.random.default_rng(draw(st.integers(0, 2**20)))
    family, (n, p) = draw(st.sampled_from(families)), draw(st.sampled_from(shapes))
    x = (rng.normal(size=(n, p)) + rng.normal(size=(n, 1))) * (rng.random((n, p)) < 0.7)
    eta = x[:, 0] - x[:, 1] / 2
    x *= rng.uniform(0.2, 5, p)
    x[:, 4] += 2
    y = {
        "gaussian": 3 + eta + rng.normal(size=n),
        "binomial": rng.binomial(3, mean_of("binomial", eta)) / 3,
        "poisson": rng.poisson(np.exp(eta / 2)) * 1.0,
    }[family]
    weights = rng.integers(0, 6, n) / 2 if draw(st.booleans()) else np.ones(n)
    offset = rng.normal(size=n) / 3 * draw(st.booleans())
    factor = np.r_[draw(st.lists(st.sampled_from([1, 0, 3, np.inf]), min_size=2, max_size=2)), np.ones(p - 2)]
    settings = Settings(
        family,
        alpha=draw(st.sampled_from([1, 0.5, 0])),
        penalty_factor=factor,
        lower_limits=np.full(p, draw(st.sampled_from([-np.inf, -0.05, 0]))),
        upper_limits=np.full(p, draw(st.sampled_from([np.inf, 0.1]))),
        nlambda=8,
        lambda_min_ratio=0.05,
        standardize=draw(st.booleans()),
        intercept=draw(st.booleans()),
    )
    return x, y, weights, offset, settings


def all_slopes(path, p):
    slopes = np.zeros((len(path.lambda_), p))
    slopes[:, path.columns] = path.slopes
    return slopes


def scales(x, y, weights, offset, settings):
    """The SDs of the columns and of a gaussian response, as the objective defines them."""
    share, left = weights / weights.sum(), y - offset
    x_scale = np.sqrt(share @ (x - share @ x) ** 2) if settings.standardize else np.ones(x.shape[1])
    y_scale = np.sqrt(share @ (left - settings.intercept * (share @ left)) ** 2)
    return share, x_scale, y_scale if settings.family == "gaussian" else 1


def assert_same_path(one, other, p):
    assert one.sweeps == other.sweeps
    assert_allclose(all_slopes(one, p), all_slopes(other, p), atol=1e-9)
    for field in ["lambda_", "intercept", "dev_ratio", "null_deviance"]:
        assert_allclose(getattr(one, field), getattr(other, field), rtol=1e-9, atol=1e-9)


@given(problems(shapes=((60, 7), (25, 40), (25, 500))), st.booleans())
def test_solutions_meet_their_optimality_conditions(problem, as_sparse):
    x, y, weights, offset, settings = problem
    settings = replace(settings, thresh=1e-20, maxit=10**7)
    path = Rows(sparse.csr_array(x) if as_sparse else x).path(y, weights, offset, settings, len(y))
    share, x_scale, y_scale = scales(*problem)
    factor, kept = settings.relative_factors(), np.isfinite(settings.penalty_factor)
    assert path.converged
    for lambda_, intercept, slopes in [*zip(path.lambda_, path.intercept, all_slopes(path, x.shape[1]))][1:]:
        residual = share * (y - mean_of(settings.family, offset + intercept + x @ slopes))
        pull = x.T @ residual / x_scale - lambda_ * factor * (1 - settings.alpha) * slopes * x_scale / y_scale
        lasso = lambda_ * factor * settings.alpha
        can_rise, can_fall = slopes < settings.upper_limits - 1e-12, slopes > settings.lower_limits + 1e-12
        assert (pull - np.where(slopes >= 0, lasso, -lasso))[kept & can_rise].max(initial=0) < 1e-7
        assert (pull - np.where(slopes > 0, lasso, -lasso))[kept & can_fall].min(initial=0) > -1e-7
        assert_allclose(slopes, slopes.clip(settings.lower_limits, settings.upper_limits) * kept, atol=1e-15)
        assert abs(residual.sum() if settings.intercept else intercept) < 1e-7


@given(problems(families=["gaussian"], shapes=((60, 7), (25, 40), (25, 500))))
def test_cross_products_give_the_path_of_the_rows(problem):
    x, y, weights, offset, settings = problem
    parts = [moments.of_rows(x[k::3], (y - offset)[k::3], weights[k::3]) for k in range(3)]
    by_rows = Rows(x).path(y, weights, offset, settings, len(y))
    assert_same_path(path_from_moments(moments.merge(parts), settings), by_rows, x.shape[1])


@given(problems())
def test_sparse_storage_gives_the_dense_path(problem):
    x, y, *rest = problem
    paths = [Rows(matrix).path(y, *rest, len(y)) for matrix in (x, sparse.csr_array(x))]
    assert_same_path(*paths, x.shape[1])


@given(problems())
def test_rows_without_weight_play_no_part(problem):
    x, y, weights, offset, settings = problem
    x[:3], weights[:3] = 1e4, 0
    masked = Rows(x).path(y, weights, offset, settings, len(y) - 3)
    assert_same_path(
        masked, Rows(x[3:]).path(y[3:], weights[3:], offset[3:], settings, len(y) - 3), x.shape[1]
    )


def test_the_series_for_exp_and_log_are_good_to_rounding():
    exp, log = numba.njit(lambda x: kernel.exp(x)), numba.njit(lambda x: kernel.log_above_half(x))
    x, shares = np.r_[np.linspace(-250, 250, 2001), np.linspace(-1, 1, 2001)], np.linspace(0.5, 1, 2001)
    assert (abs(list(map(exp, x)) / np.exp(x) - 1) < 3e-16 * (2 + abs(x))).all()
    assert [exp(-np.inf), exp(np.inf)] == [exp(-250.0), exp(250.0)]
    assert_allclose(list(map(log, shares)), np.log(shares), atol=3e-16, rtol=0)


@given(problems(shapes=[(400, 30), (25, 40)]))
def test_bounds_on_the_gradients_change_nothing(problem):
    # Sparse columns are always measured. Lambdas that lie close let the bounds skip most dense ones.
    x, y, weights, offset, settings = problem
    rest = y, weights, offset, replace(settings, nlambda=60), len(y)
    assert_same_path(Rows(x).path(*rest), Rows(sparse.csc_array(x)).path(*rest), x.shape[1])


@given(problems(families=("binomial", "poisson")))
def test_a_folds_own_copy_gives_the_path_of_the_shared_matrix(problem):
    x, y, weights, offset, settings = problem
    arrays, train = Arrays(x, range(x.shape[1]), y, weights, offset), np.r_[3 : len(y), 7, 7, 9]
    with mock.patch.object(Arrays, "_worth_copying", False):
        shared = arrays.path(settings, "native", train)
    assert_same_path(arrays.path(settings, "native", train), shared, x.shape[1])


@given(problems(shapes=[(30, 520)]))
def test_the_single_precision_sketch_changes_nothing(problem):
    x, y, *rest = problem
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(elnet, "_sketch", lambda dense: {})
        plain = Rows(x).path(y, *rest, len(y))
    sketched = Rows(x).path(y, *rest, len(y))
    assert_array_equal(sketched.lambda_, plain.lambda_)
    assert_array_equal(sketched.slopes, plain.slopes)


@given(problems())
def test_df_is_the_trace_of_the_hat_matrix(problem):
    x, y, weights, offset, settings = problem
    settings = replace(settings, alpha=min(settings.alpha, 0.9))
    path = Rows(x).path(y, weights, offset, settings, len(y))
    share, x_scale, y_scale = scales(*problem)
    slopes, lambda_ = all_slopes(path, x.shape[1])[-1], path.lambda_[-1]
    inside = (slopes > settings.lower_limits + 1e-12) & (slopes < settings.upper_limits - 1e-12)
    free, ones = (slopes != 0) & inside, int(settings.intercept)
    mean = mean_of(settings.family, offset + path.intercept[-1] + x @ slopes)
    q = share * {"gaussian": 1, "binomial": mean * (1 - mean), "poisson": mean}[settings.family]
    z = np.hstack([np.ones((len(y), ones)), (x / x_scale)[:, free]])
    ridge = np.r_[
        np.zeros(ones), lambda_ * (1 - settings.alpha) / y_scale * settings.relative_factors()[free]
    ]
    hat = z @ np.linalg.solve(z.T * q @ z + np.diag(ridge), z.T * q)

    traces = [trace_from_rows(path, settings, matrix, weights, offset) for matrix in (x, sparse.csr_array(x))]
    if settings.family == "gaussian":
        traces.append(trace_from_moments(path, settings, moments.of_rows(x, y - offset, weights)))
    for trace in traces:
        assert_allclose(trace.at(len(path.lambda_) - 1, y_scale), hat.trace(), rtol=1e-8)


def test_moments_keep_their_digits_far_from_zero_and_a_constant_stays_constant():
    rng = np.random.default_rng(1)
    near = np.column_stack([rng.integers(0, 1024, 200) / 1024, np.zeros(200)])
    y, weights = rng.normal(size=200), rng.random(200)
    far = near + np.array([2.0**40, 0.1])
    merged = moments.merge([moments.of_rows(far[k::7], y[k::7], weights[k::7]) for k in range(7)])
    plain = np.cov(np.column_stack([near, y]).T, aweights=weights, ddof=0) * weights.sum()
    assert_allclose(merged.scatter, plain, rtol=1e-11, atol=0)


def test_squared_errors_from_moments_are_those_of_the_rows():
    rng = np.random.default_rng(2)
    x, y, weights, slopes = (
        rng.normal(size=(30, 5)),
        rng.normal(size=30),
        rng.random(30),
        rng.normal(size=(3, 2)),
    )
    columns, intercept = np.array([1, 4]), np.arange(3.0)
    plain = weights @ (y[:, None] - intercept - x[:, columns] @ slopes.T) ** 2
    assert_allclose(moments.of_rows(x, y, weights).squared_errors(columns, intercept, slopes), plain)


@given(problems())
def test_pausing_after_every_sweep_changes_nothing(problem):
    x, y, weights, offset, settings = problem
    whole = Rows(x).path(y, weights, offset, settings, len(y))
    with mock.patch("formulacv.solvers.elnet.path._READS_PER_SLICE", 0):
        assert_same_path(Rows(x).path(y, weights, offset, settings, len(y)), whole, x.shape[1])


def test_a_path_in_a_thread_stops_once_the_caller_is_interrupted():
    x = np.random.default_rng(0).normal(size=(50, 3))
    limit = np.full(3, np.inf)
    running, stopped = threading.Event(), []

    def work(item):
        if item == 0:
            running.wait(10)
            raise KeyboardInterrupt
        running.set()
        with pytest.raises(CancelledError):
            for _ in range(100_000):
                Rows(x).path(
                    1.0 * (x[:, 0] > 0),
                    np.ones(50),
                    None,
                    Settings("binomial", 1, np.ones(3), -limit, limit),
                    50,
                )
        stopped.append(item)

    with mock.patch("formulacv.parallel.cores", lambda: 2), pytest.raises(KeyboardInterrupt):
        list(in_threads(work, [0, 1]))
    assert stopped == [1]


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_kept_threads_serve_nested_calls_and_a_forked_process():
    script = """
import os
from formulacv.parallel import in_threads
total = lambda: sum(in_threads(lambda n: sum(in_threads(abs, range(n))), range(20)))
assert total() == total() == 1140
if not os.fork():
    os._exit(total() != 1140)
assert os.wait()[1] == 0
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
