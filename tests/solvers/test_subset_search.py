from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import hadamard

from formulacv.errors import ArgumentError, FitError, LimitError
from formulacv.files.datasets import load_data
from formulacv.solvers.least_squares.subsets import METHODS, best_subsets

KINDS = [
    "noise",
    "sparse",
    "equal",
    "correlated",
    "opposed",
    "collinear",
    "scaled",
    "powers",
    "wide",
    "precise",
]


def draw(kind, seed, p=9):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(p - 1 if kind == "wide" else 40, p))
    beta = {"noise": np.zeros(p), "sparse": np.arange(p) % 4 == 0, "equal": np.ones(p)}.get(
        kind, rng.normal(size=p)
    )
    if kind in ("correlated", "opposed"):
        x += 5 * rng.normal(size=(40, 1))
    if kind == "opposed":  # Pairs that help only together, which forward search misses.
        beta = (-1.0) ** np.arange(p) * (np.arange(p) < 4)
    if kind == "collinear":
        x[:, 2], x[:, 4], x[:, 5], x[:, 7] = x[:, 0] - x[:, 1], 3, 0, x[:, 3]
    if kind == "powers":
        x = rng.uniform(1, 4, (40, 1)) ** (np.arange(p) % 6 + 1) + x * (np.arange(p) >= 6)
    y = x @ beta + rng.normal(size=len(x)) * (1e-5 if kind == "precise" else 1)
    return x * 10.0 ** rng.integers(-100, 100, p) if kind == "scaled" else x, y


def search(x, y, nvmax, method="exhaustive", forced=0):
    triangle = np.linalg.qr(np.c_[np.ones(len(y)), x, y], "r")
    which = best_subsets(triangle, 1 + forced, nvmax, method)
    chosen = [[*range(forced), *np.flatnonzero(row) + forced] for row in which]
    return SimpleNamespace(which=which, rss=np.array([refit(x, y, columns) for columns in chosen]))


def refit(x, y, columns):
    """The RSS of a plain fit, or infinity if a column is aliased."""
    design = np.c_[np.ones(len(y)), x[:, list(columns)]]
    design /= np.maximum(np.abs(design).max(axis=0), 1e-300)
    coef, _, rank, _ = np.linalg.lstsq(design, y, rcond=1e-10)
    return np.sum((y - design @ coef) ** 2) if rank == design.shape[1] else np.inf


def brute_force(x, y, nvmax, forced=0):
    free = range(forced, x.shape[1])
    sizes = range(1, min(nvmax, len(free)) + 1)
    best = [min(refit(x, y, [*range(forced), *s]) for s in combinations(free, size)) for size in sizes]
    return [rss for rss in best if rss < np.inf]


def assert_rss(got, expected, y):
    assert got == pytest.approx(expected, rel=1e-8, abs=1e-20 * (y @ y))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_exhaustive_search_equals_brute_force_at_every_nvmax(kind, seed):
    x, y = draw(kind, seed)
    forced = seed % 3
    expected = brute_force(x, y, 9, forced)
    for nvmax in range(1, 11):
        found = search(x, y, nvmax, forced=forced)
        assert_rss(found.rss, expected[:nvmax], y)
        assert found.which.sum(axis=1).tolist() == list(range(1, len(found.rss) + 1))


@given(st.sampled_from(KINDS), st.integers(0, 10**6), st.integers(2, 4))
def test_few_of_many_columns_equal_brute_force(kind, seed, nvmax):
    x, y = draw(kind, seed, p=12)
    assert_rss(search(x, y, nvmax).rss, brute_force(x, y, nvmax), y)


@pytest.mark.parametrize("kind", KINDS)
def test_forward_search_adds_the_best_column(kind):
    x, y = draw(kind, 1)
    found, before = search(x, y, 9, "forward"), set()
    assert len(found.rss) == len(brute_force(x, y, 9))
    for row, rss in zip(found.which, found.rss):
        assert_rss(rss, min(refit(x, y, {*before, j}) for j in set(range(9)) - before), y)
        assert before < set(np.flatnonzero(row))
        before = set(np.flatnonzero(row))


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "wide"])
def test_backward_search_drops_the_least_useful_column(kind):
    x, y = draw(kind, 1)
    found = search(x, y, 9, "backward")
    sets = [set(np.flatnonzero(row)) for row in found.which]
    assert sets[-1] == ({0, 1, 3, 6, 8} if kind == "collinear" else set(range(9)))
    for smaller, larger, rss in zip(sets, sets[1:], found.rss):
        assert smaller < larger
        assert_rss([rss, rss], [refit(x, y, smaller), min(refit(x, y, larger - {j}) for j in larger)], y)
    assert_rss(search(x, y, 3, "backward").rss, found.rss[:3], y)


def test_the_three_searches_give_the_textbook_models_of_hitters():
    hitters = load_data("hitters").dropna()
    y = hitters.pop("Salary").to_numpy()
    x = hitters.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    seven = {m: set(x.columns[search(x.to_numpy(float), y, 19, m).which[6]]) for m in METHODS}
    shared = {"Hits", "Walks", "Division", "PutOuts"}
    assert seven["exhaustive"] == shared | {"CAtBat", "CHits", "CHmRun"}
    assert seven["forward"] == shared | {"AtBat", "CRBI", "CWalks"}
    assert seven["backward"] == shared | {"AtBat", "CRuns", "CWalks"}


@pytest.mark.parametrize("method", METHODS)
def test_aliased_forced_columns_change_nothing(method):
    x, y = draw("correlated", 2)
    plain = search(x, y, 8, method, forced=1)
    padded = search(np.c_[np.zeros(40), np.ones(40), x[:, 0], x], y, 8, method, forced=4)
    assert (plain.which == padded.which).all()


@pytest.mark.parametrize("method", METHODS)
def test_of_two_equal_columns_the_first_is_taken(method):
    x, y = draw("equal", 3)
    assert not search(np.c_[x, 3 * x[:, :3]], y, 9, method).which[:, 9:].any()


@pytest.mark.parametrize("method", METHODS)
def test_without_usable_candidates_there_are_no_sizes(method):
    y = draw("noise", 0)[1]
    assert search(np.ones((40, 2)), y, 8, method).which.shape == (0, 2)
    assert search(np.ones((40, 0)), y, 8, method).which.shape == (0, 0)


def test_ties_and_exact_fits_do_not_make_the_search_visit_every_subset():
    x = hadamard(64)[:, 1:42].astype(float)
    assert search(x[:, :40], x.sum(axis=1), 40).rss == pytest.approx(64 * np.arange(40, 0, -1))
    x = np.random.default_rng(1).normal(size=(100, 40))
    assert search(x, x[:, 3] - x[:, 7], 40).which[1:, [3, 7]].all()
    assert not search(x, np.zeros(100), 40).rss.any()


def test_more_columns_than_rows():
    x = np.random.default_rng(1).normal(size=(30, 2000))
    y = 5 * x[:, 1500] + x[:, 0]
    found = search(x, y, 100, "forward")
    assert np.flatnonzero(found.which[1]).tolist() == [0, 1500]
    assert len(found.rss) == 29
    with pytest.raises(FitError, match="method='forward'"):
        search(x[:, :30], y, 8, "backward")


@pytest.mark.parametrize(
    ("n", "p", "nvmax", "reach"), [(200, 51, 51, 9), (200, 100, 8, 6), (30, 45, 20, 10), (9, 1001, 2, 1)]
)
def test_too_large_a_search_is_refused(n, p, nvmax, reach):
    data = np.random.default_rng(1).normal(size=(n, p + 1))
    with pytest.raises(LimitError, match=f"up to {reach}; got {nvmax}.*method='forward'"):
        search(data[:, 1:], data[:, 0], nvmax)


def test_an_unknown_method_is_refused():
    with pytest.raises(ArgumentError, match="Did you mean 'forward'"):
        search(*draw("noise", 0), 3, "forwards")
