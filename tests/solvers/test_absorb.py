"""The solver for absorbed effects, against least squares on the dummies themselves."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conftest import assert_close
from formulacv.errors import FitError
from formulacv.solvers.absorb import equations, peeling
from formulacv.solvers.absorb.effects import Effects, informative
from formulacv.solvers.absorb.equations import Equations
from formulacv.solvers.absorb.rank import Freedom
from formulacv.solvers.least_squares import lstsq


@st.composite
def panels(draw, most=4):
    """Effects that may be sparse, disconnected, nested or tied, with weights that may be zero."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, blocks = draw(st.integers(1, 120)), draw(st.integers(1, 4))
    block, factors = random.integers(blocks, size=n), []
    for _ in range(draw(st.integers(1, most))):
        size, kind = draw(st.integers(1, 14)), draw(st.sampled_from(["free", "apart", "nested", "tied"]))
        codes = random.integers(size, size=n)
        if kind == "apart":
            codes += size * block
        elif kind == "nested" and factors:
            codes = factors[-1] // 2
        elif kind == "tied" and len(factors) > 1:
            codes = factors[0] + factors[1]
        factors.append(codes)
    weights = np.exp(2 * random.normal(size=n)) * (random.random(n) > draw(st.sampled_from([0, 0.2])))
    weights[0] += 1
    effects = Effects.of(factors, [one.max() + 2 for one in factors])
    return effects, weights if draw(st.booleans()) else None, random


def dummies(effects):
    return effects.total(np.eye(effects.levels))


def residuals(effects, weights, columns):
    root = np.ones((effects.n, 1)) if weights is None else np.sqrt(weights)[:, None]
    return root * (
        columns - dummies(effects) @ np.linalg.lstsq(root * dummies(effects), root * columns, 1e-10)[0]
    )


def chain(n=3000, firms=300, seed=0):
    """Workers who move only to the next firm, which conjugate gradients alone solve slowly."""
    random = np.random.default_rng(seed)
    worker = np.arange(n) // 6
    firm = worker * firms // (n // 6) + (random.random(n) < 0.3)
    return Effects.of([worker, firm, random.integers(5, size=n)], [n // 6, firms + 1, 5]), random


@settings(max_examples=150)
@given(panels())
def test_swept_columns_are_the_residuals_from_the_dummies(panel):
    effects, weights, random = panel
    columns = np.asfortranarray(random.normal(size=(effects.n, 5)) + 3)
    swept = columns.copy("F")
    found, _ = Equations(effects, weights).sweep(swept)
    root = 1 if weights is None else np.sqrt(weights)[:, None]
    assert_close(root * swept, residuals(effects, weights, columns), 0, 1e-6)
    assert_close(swept + effects.total(found), columns, 0, 1e-9)


@settings(max_examples=400)
@given(panels(5))
def test_the_rank_and_the_identified_predictions_are_those_of_the_dummies(panel):
    effects, weights, random = panel
    used = dummies(effects)[slice(None) if weights is None else weights > 0]
    freedom = Freedom(Equations(effects, weights))
    assert freedom.rank == np.linalg.matrix_rank(used)
    present = [span.start + np.flatnonzero(freedom.present[span]) for span in effects.spans]
    new = Effects(tuple(random.choice(levels, 30).astype(np.uint32) for levels in present), effects.sizes)
    outside = np.abs(dummies(new) - dummies(new) @ np.linalg.pinv(used, 1e-10) @ used).max(axis=1) > 1e-8
    assert list((np.abs(new.total(freedom.probes)) > 1e-5).any(axis=1)) == list(outside)


@given(panels(2))
def test_two_effects_get_the_zeros_that_lm_gives_their_dummies(panel):
    effects, _, random = panel
    y, solver = random.normal(size=(effects.n, 1)), Equations(effects)
    ours = Freedom(solver).referenced(solver.sweep(y.copy())[0][:, 0])
    kept = effects.counts > 0
    kept[[span.start + kept[span].argmax() for span in effects.spans[1:]]] = False
    solution = lstsq.solve(np.linalg.qr(np.column_stack([dummies(effects)[:, kept], y]), "r"))
    assert_close(ours[kept], solution.spread(solution.whitened), 0, 1e-7)


@given(panels(), st.booleans())
def test_singletons_and_levels_of_zeros_are_dropped_until_none_is_left(panel, poisson):
    effects, _, random = panel
    positive, kept = random.random(effects.n) < (0.5 if poisson else 1), np.ones(effects.n, bool)
    for _ in range(effects.n):
        rows = dummies(effects) * kept[:, None]
        kept &= ~rows[:, (rows.sum(axis=0) == 1) | (positive @ rows == 0)].any(axis=1)
    marks = informative(effects, [positive] if poisson else [])
    assert kept.all() if marks is None else list(marks == 0) == list(kept)


@pytest.mark.parametrize("entries", [2**26, 0])
def test_a_weakly_linked_panel_is_solved_with_or_without_a_factorisation(entries, monkeypatch):
    monkeypatch.setattr(equations, "_MOST_ENTRIES", entries)
    effects, random = chain()
    weights, columns = random.random(effects.n), np.asfortranarray(random.normal(size=(effects.n, 6)))
    columns[:, 0] = 1e6 * effects.total(random.normal(size=effects.levels))
    solver, swept = Equations(effects, weights), columns.copy("F")
    solver.sweep(swept)
    assert bool(solver.factored) == bool(entries)
    assert_close(np.sqrt(weights)[:, None] * swept, residuals(effects, weights, columns), 0, 1e-6)


def test_tall_columns_are_swept_in_pieces():
    random = np.random.default_rng(0)
    effects = Effects.of([random.integers(size, size=150_000) for size in (7, 9000, 300)], [7, 9000, 300])
    columns = np.asfortranarray(random.normal(size=(effects.n, 2)))
    Equations(effects).sweep(columns)
    assert max(np.abs(np.bincount(levels, columns[:, 1])).max() for levels in effects.codes) < 1e-5


def test_a_solver_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(equations, "_MOST_ENTRIES", 0)
    monkeypatch.setattr(equations, "MAX_STEPS", 20)
    effects, random = chain()
    with pytest.raises(FitError, match="did not converge"):
        Equations(effects).sweep(random.normal(size=(effects.n, 1)))


def test_the_rank_of_a_gravity_model_is_exact_and_a_tangled_one_is_bounded(monkeypatch):
    exporter, importer, year = np.indices((6, 6, 4)).reshape(3, -1)
    effects = Effects.of([6 * exporter + importer, 4 * exporter + year, 4 * importer + year], [36, 24, 24])
    rank = np.linalg.matrix_rank(dummies(effects))
    assert Freedom(Equations(effects)).rank == rank == 84 - 15
    monkeypatch.setattr(peeling, "_BUDGET", 0)
    assert Freedom(Equations(effects)).rank == 84 - 12
