"""Where the solvers choose their method by a size, both methods give the right answer.

Each test moves a threshold, or sizes its input, so that it falls on each side. The limits of the Schur
complement and of the exact nullity are in `test_absorb.py`.
"""

from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import linprog
from scipy.sparse import csr_array

from formulacv.errors import LimitError
from formulacv.solvers import moments, quantile
from formulacv.solvers.absorb import effects, envelope, equations
from formulacv.solvers.elnet import df, path, plugin_lasso
from formulacv.solvers.least_squares import subsets, triangles
from formulacv.solvers.least_squares.downdating import without_blocks
from formulacv.solvers.least_squares.lstsq import solve
from formulacv.solvers.likelihood import counts, irls, newton

NEVER = 10**12


def regression(rows, columns):
    random = np.random.default_rng(1)
    x = random.normal(size=(rows, columns))
    return x, x[:, 0] - x[:, 1] / 2 + random.normal(size=rows)


def spy(owner, name):
    return mock.patch.object(owner, name, wraps=getattr(owner, name))


def assert_is_triangle_of(triangle, matrix):
    assert_array_equal(triangle, np.triu(triangle))
    assert_allclose(triangle.T @ triangle, matrix.T @ matrix, atol=1e-10)


@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize("rows", [3, 10, 11, 200])
def test_a_triangle_by_numpy_by_cholesky_and_by_lapack(monkeypatch, small, rows):
    monkeypatch.setattr(triangles, "_SMALL", rows * 5 - (not small))
    matrix = regression(rows, 5)[0]
    with spy(triangles, "small_triangle") as by_numpy, spy(triangles, "_by_cholesky") as by_cholesky:
        assert_is_triangle_of(triangles.triangle(matrix.copy()), matrix)
    assert by_numpy.called == small
    assert by_cholesky.called == (not small and rows > 10)


@pytest.mark.parametrize("in_halves", [True, False])
def test_triangles_merge_at_once_or_in_halves(monkeypatch, in_halves):
    monkeypatch.setattr(triangles, "_CHUNK_CELLS", 25 - in_halves)
    matrix = regression(120, 5)[0]
    parts = [triangles.small_triangle(part) for part in np.split(matrix, 6)]
    with spy(triangles, "in_threads") as threads:
        assert_is_triangle_of(triangles.merged(*parts), matrix)
    assert threads.called == in_halves


@pytest.mark.parametrize("count", [1, 4])
@pytest.mark.parametrize(
    ("limits", "threaded"),
    [
        ({"_SMALL": NEVER}, False),
        ({"_SMALL": 0}, False),
        ({"_SMALL": 0, "_THREADED_WORK": 0}, True),
        ({"_CHUNK_CELLS": 60}, True),
        ({"_MOST_CHUNK_CELLS": 60}, True),
    ],
    ids=["stacked", "in turn", "on threads", "merged as they come", "merged at the end"],
)
def test_each_block_gets_its_triangle(limits, threaded, count):
    matrix = regression(900, 5)[0]
    block = np.arange(900) % count
    with mock.patch.multiple(triangles, **limits), spy(triangles, "in_threads") as threads:
        factors = triangles.block_triangles(lambda rows: matrix[rows].copy(), 900, 5, block, count)
    assert threads.called == threaded
    assert len(factors) == count
    for number, factor in enumerate(factors):
        assert_is_triangle_of(factor, matrix[block == number])


@pytest.mark.parametrize("left_out", [0, 3, 4, 20])
def test_downdating_by_a_block_with_fewer_or_more_rows_than_columns(left_out):
    x, y = regression(60, 4)
    matrix = np.c_[x, y]
    downdated = without_blocks(solve(triangles.small_triangle(matrix)), [matrix[:left_out]], np.arange(5))
    slopes = np.linalg.lstsq(x[left_out:], y[left_out:], rcond=None)[0]
    squares = (y - x @ slopes) ** 2
    assert_allclose(downdated[0], [squares[left_out:].sum(), squares[:left_out].sum(), *slopes])


class Logit:
    def start(self, y, weights):
        return 2 * y - 1

    def mean(self, eta):
        return 1 / (1 + np.exp(-eta))

    def deviance_at(self, y, eta, mu, weights):
        return 2 * weights @ (np.logaddexp(0, eta) - y * eta)

    def working(self, y, eta, mu):
        return mu * (1 - mu), (y - mu) / (mu * (1 - mu))

    def escape(self, y):
        return 2 * y - 1


@pytest.mark.parametrize("chunk_rows", [300, 299, 16])
def test_scoring_in_one_chunk_or_several(monkeypatch, chunk_rows):
    monkeypatch.setattr(irls, "_CHUNK_CELLS", 0)
    monkeypatch.setattr(irls, "_LEAST_CHUNK_ROWS", chunk_rows)
    x, latent = regression(300, 3)
    q = np.linalg.qr(x)[0]
    y = 1.0 * (latent > 0)
    with spy(irls, "in_threads") as threads:
        fit = irls.score(q, y, np.ones(300), x[:, 2], Logit())
    assert threads.called == (chunk_rows < 300)
    mu = Logit().mean(q @ fit.coefficients + x[:, 2])
    assert_allclose((y - mu) @ q, 0, atol=1e-10)
    assert_allclose(fit.root.T @ fit.root, (q.T * mu * (1 - mu)) @ q, atol=1e-7)
    assert_allclose(fit.deviance, -2 * stats.bernoulli.logpmf(y, mu).sum())


@pytest.mark.parametrize(("most_cells", "outcome"), [(120, "separated"), (119, "stuck")])
def test_a_linear_programme_finds_separation_only_in_a_small_sample(monkeypatch, most_cells, outcome):
    monkeypatch.setattr(irls, "MAX_ITERATIONS", 1)
    monkeypatch.setattr(irls, "_MOST_PROGRAMME_CELLS", most_cells)
    q = np.linalg.qr(regression(40, 3)[0])[0]
    assert irls.score(q, 1.0 * (q[:, 0] > 0), np.ones(40), 0.0, Logit()).outcome == outcome


@pytest.mark.parametrize(("chunk_rows", "threaded"), [(90, False), (12, False), (10, True)])
def test_newtons_sums_in_one_chunk_in_a_few_and_on_threads(monkeypatch, chunk_rows, threaded):
    monkeypatch.setattr(newton, "_CHUNK", chunk_rows)
    x = regression(90, 3)[0]
    y = np.arange(90) % 5
    slopes = np.array([0.3, -0.2, 0.1])
    objective = newton.Objective(
        lambda predictors, y: counts.count_density(predictors, y, np.inf),
        [newton.LinearPredictor(x.T, slice(None))],
        y,
        np.full(90, 1 / 90),
    )
    with spy(newton, "in_threads") as threads:
        point = objective.at(slopes)
    assert threads.called == threaded
    mu = np.exp(x @ slopes)
    assert_allclose(point.value, stats.poisson.logpmf(y, mu).mean())
    assert_allclose(point.gradient, (y - mu) @ x / 90)
    assert_allclose(point.information, (x.T * mu) @ x / 90)


@pytest.mark.parametrize("theta", [2.0, 99.0, 100.0])
@pytest.mark.parametrize(("largest", "evaluations"), [(8, 9), (30, 20)])
def test_the_count_density_by_a_table_of_counts_or_row_by_row(largest, evaluations, theta):
    y = np.append(np.arange(19) % 4, largest)
    eta = np.linspace(-1, 2, 20)
    with spy(counts, "_gamma_terms") as gammas:
        density = counts.count_density([eta], y, theta)
    assert len(gammas.call_args.args[0]) == evaluations
    assert_allclose(density.value, stats.nbinom.logpmf(y, theta, theta / (theta + np.exp(eta))))


@pytest.mark.parametrize("all_rows", [True, False])
def test_a_quantile_regression_on_all_the_rows_or_on_those_near_the_fit(monkeypatch, all_rows):
    monkeypatch.setattr(quantile, "_FEW", 400 + all_rows)
    x, y = regression(400, 3)
    q = np.linalg.qr(x)[0]
    solver = quantile.Quantiles(q.T, y, np.ones(400))
    with spy(solver, "_descend") as descents:
        vertex = solver.solve(0.3)
    assert isinstance(descents.call_args_list[0].args[3], slice) == all_rows
    dual = linprog(-y, A_eq=q.T, b_eq=np.zeros(3), bounds=(0.3 - 1, 0.3))
    assert_allclose(vertex.coefficients, -dual.eqlin.marginals)


def test_the_plug_in_lasso_from_cross_products_or_from_rows(monkeypatch):
    x, y = regression(80, 100)
    fits = []
    for most_columns in (100, 99):
        monkeypatch.setattr(plugin_lasso, "_MOST_GRAM_COLUMNS", most_columns)
        with spy(plugin_lasso, "path_from_moments") as by_moments:
            fits.append(plugin_lasso.Centred(x, np.ones(80)).lasso(y, plugin_lasso.Penalty(post=False)))
        assert by_moments.called == (most_columns == 100)
    assert fits[0].selected[0]
    assert_allclose(fits[0].slopes, fits[1].slopes, atol=1e-8)


def elastic_net(columns, alpha, lambdas):
    limits = np.full(columns, np.inf)
    return path.Settings(
        "gaussian", alpha, np.ones(columns), -limits, limits, np.array(lambdas), thresh=1e-20
    )


@pytest.mark.parametrize("by_moments", [True, False])
@pytest.mark.parametrize("screened", [True, False])
def test_the_lasso_is_optimal_with_and_without_screening(monkeypatch, screened, by_moments):
    monkeypatch.setattr(path, "SCREENED_FROM", 31 - screened)
    x, y = regression(50, 30)
    settings = elastic_net(30, 1, [0.5, 0.3, 0.2])
    rows = path.Rows(x)
    assert ("sketch" in rows.parts) == screened
    if by_moments:
        fit = path.path_from_moments(moments.of_rows(x, y), settings)
    else:
        fit = rows.path(y, np.ones(50), None, settings, 50)
    residuals = y - fit.intercept[-1] - x[:, fit.columns] @ fit.slopes[-1]
    gradient = residuals @ x / x.std(axis=0) / 50
    assert np.abs(gradient).max() == pytest.approx(0.2)
    assert_allclose((gradient[fit.columns] * fit.slopes[-1]), 0.2 * np.abs(fit.slopes[-1]))


@pytest.mark.parametrize("columns", [8, 30])
def test_a_ridges_df_on_tall_and_wide_data_and_past_the_largest_spectrum(monkeypatch, columns):
    x, y = regression(20, columns)
    settings = elastic_net(columns, 0, [0.5])
    fit = path.Rows(x).path(y, np.ones(20), None, settings, 20)
    trace = df.trace_from_rows(fit, settings, x, np.ones(20), None)
    eigenvalues = np.linalg.eigvalsh(np.corrcoef(x.T))
    monkeypatch.setattr(df, "LARGEST_SPECTRUM", min(20, columns))
    assert trace.at(0, 1.0) == pytest.approx(1 + (eigenvalues / (eigenvalues + 0.5)).sum())
    monkeypatch.setattr(df, "LARGEST_SPECTRUM", min(20, columns) - 1)
    assert np.isnan(trace.at(0, 1.0))


@pytest.mark.parametrize(
    ("any_nvmax_columns", "most_subsets", "most_columns", "allowed"),
    [(6, 0, 0, True), (5, 21, 6, True), (5, 20, 6, False), (5, 21, 5, False)],
)
def test_exhaustive_search_runs_up_to_its_limits(any_nvmax_columns, most_subsets, most_columns, allowed):
    triangle = triangles.small_triangle(np.column_stack(regression(200, 6)))
    limits = {
        "ANY_NVMAX_COLUMNS": any_nvmax_columns,
        "MAX_SUBSETS": most_subsets,
        "MAX_COLUMNS": most_columns,
    }
    with mock.patch.multiple(subsets, **limits):
        if allowed:
            assert np.flatnonzero(subsets.best_subsets(triangle, 0, 2)[1]).tolist() == [0, 1]
        else:
            with pytest.raises(LimitError, match="nvmax up to 1"):
                subsets.best_subsets(triangle, 0, 2)


def two_way_equations():
    random = np.random.default_rng(2)
    codes = [random.integers(30, size=400), random.integers(8, size=400)]
    dummies = np.c_[np.eye(30)[codes[0]], np.eye(8)[codes[1]]]
    return equations.Equations(effects.Effects.of(codes, [30, 8])), dummies


@pytest.mark.parametrize("tall", [True, False])
def test_effects_are_swept_out_in_one_piece_or_on_threads(monkeypatch, tall):
    monkeypatch.setattr(effects, "TALL", 400 - tall)
    monkeypatch.setattr(equations, "TALL", 400 - tall)
    x = regression(400, 5)[0]
    swept = np.array(x, order="F")
    with spy(effects, "in_threads") as threads:
        normal_equations, dummies = two_way_equations()
        normal_equations.sweep(swept)
    assert threads.called == tall
    assert (normal_equations.pieces > 1) == tall
    assert_allclose(swept, x - dummies @ np.linalg.lstsq(dummies, x, rcond=None)[0], atol=1e-9)


@pytest.mark.parametrize("most_entries", [NEVER, 0])
def test_the_schur_complement_with_short_and_long_indices(monkeypatch, most_entries):
    monkeypatch.setattr(equations, "_MOST_32_BIT_ENTRIES", most_entries)
    normal_equations, dummies = two_way_equations()
    leading, others = np.split(dummies, [30], axis=1)
    residuals = others - leading @ np.linalg.lstsq(leading, others, rcond=None)[0]
    assert_allclose(normal_equations._complement[0].toarray(), residuals.T @ residuals, atol=1e-10)


@pytest.mark.parametrize(("crowded_above", "last_rows"), [(10, []), (2, [0]), (0, list(range(25)))])
def test_an_envelope_solves_with_no_crowded_rows_some_or_all(monkeypatch, crowded_above, last_rows):
    monkeypatch.setattr(envelope, "_CROWDED", crowded_above)
    matrix = 30 * np.eye(25) - np.eye(25, k=1) - np.eye(25, k=-1)
    matrix[0, 1:] = matrix[1:, 0] = -1
    factored = envelope.Envelope(csr_array(matrix))
    assert factored.order[25 - len(last_rows) :].tolist() == last_rows
    factored.factor(np.ones(25))
    right = regression(25, 4)[0]
    assert_allclose(matrix @ factored.solve(right), right)
