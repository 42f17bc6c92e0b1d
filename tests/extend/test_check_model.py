"""Every registered model keeps the invariants, and each invariant catches a model that breaks it."""

import re
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
import pytest

from formulacv import check_model, lm
from formulacv.errors import ArgumentError, CheckError
from formulacv.extend import (
    LEAST_SQUARES,
    Example,
    Model,
    Parametric,
    ParametricFit,
    as_fit,
    register,
    registered,
)
from formulacv.extend.invariants import INVARIANTS
from formulacv.verbs import registry

SHIPPED = [name for name, entry in registered().items() if entry.is_shipped]


@pytest.mark.parametrize("name", SHIPPED)
def test_every_model_keeps_the_invariants(name):
    results = check_model(name)["result"]
    assert (results == "passed").sum() >= 10


@dataclass(frozen=True, eq=False, repr=False)
class Faulty(Model):
    """Least squares, with a fault that should break the invariant of the same name."""

    fault: str = "none"

    function = "faulty"

    def estimate(self, problem):
        x = problem.matrix() if self.fault == "collinear_column" else problem.full_rank_matrix()
        y = problem.y_less_offset
        weights = problem.weights
        penalties = np.zeros(x.shape[1])
        names = np.array(problem.design.names)
        if self.fault == "row_order":
            weights = weights * np.linspace(1, 2, len(y))
        if self.fault == "term_order":
            penalties[1] = 10
        if self.fault == "units":
            penalties[names == "x"] = 10
        if self.fault == "origin":
            penalties[names == "(Intercept)"] = 1
        if self.fault == "zero_weight":
            weights = np.maximum(weights, 0.1)
        if self.fault == "rows_left_out":
            y = y + problem.sample.dropped
        if self.fault == "comparison_equals_loop" and problem.sample.in_fold:
            y = y + 1
        if self.fault == "collinear_column":
            penalties += 1e-6
        bread = np.linalg.inv(x.T @ (x * weights[:, None]) + np.diag(penalties))
        return FaultyEstimate(self, problem, bread @ x.T @ (weights * y), bread)


@dataclass(frozen=True, eq=False, repr=False)
class FaultyEstimate(Parametric):
    slopes: np.ndarray
    bread: np.ndarray

    conventions = LEAST_SQUARES

    def means(self, frame, rows):
        means = self.design.predictor(self.slopes, frame, rows)
        if self.model.fault == "no_leak":
            return means + frame[self.terms.left][rows] / 10
        return means

    def fitted(self):
        return super().fitted() + (self.model.fault == "predict_equals_fitted")

    @property
    def estimates(self):
        return self.slopes

    @property
    def bread_root(self):
        return np.linalg.cholesky(self.bread)

    @property
    def dispersion(self):
        return 100.0 if self.model.fault == "errors_match_sandwich" else 1.0

    @property
    def log_lik(self):
        return self.family_log_lik() - (self.model.fault == "log_score_matches_likelihood")

    def scores(self):
        slopes = self.problem.weights * (self.problem.y - self.fitted())
        factor = 3 if self.model.fault == "errors_match_bootstrap" else 1
        return factor * (self.problem.matrix() * slopes[:, None]) @ self.bread_root

    def with_estimates(self, estimates):
        return replace(self, slopes=estimates)

    def __setstate__(self, state):
        vars(self).update(state)
        if self.model.fault == "pickles":
            vars(self)["slopes"] = self.slopes.round(2)


@as_fit.register(FaultyEstimate)
class FaultyFit(ParametricFit):
    def vcov(self):
        if self._estimate.model.fault == "covariance_reaches_everything":
            return FaultyFit(replace(self._estimate, covariance=None)).plain_vcov()
        return super().vcov()

    def plain_vcov(self):
        return super().vcov()

    def update(self, formula=". ~ .", **changes):
        if self._estimate.model.fault == "update_equals_fresh_fit":
            changes.pop("weights", None)
        return super().update(formula, **changes)

    def predict(self, *args, **options):
        found = super().predict(*args, **options)
        if self._estimate.model.fault == "prediction_errors" and options.get("se_fit"):
            found["se_fit"] *= 2
        return found

    def summary(self):
        return "" if self._estimate.model.fault == "verbs" else super().summary()


def faulty(formula, data, *, fault="none", weights=None, subset=None, offset=None, index=None):
    if fault == "offset_argument":
        offset = None
    if fault == "data_unchanged" and hasattr(data, "loc"):
        data["x"] += 1
    model = Faulty.of(formula, fault=fault)
    problem = model.problem(data, weights=weights, subset=subset, offset=offset, index=index)
    return as_fit(model.estimate(problem))


@pytest.fixture
def registering(monkeypatch):
    """Registers `faulty` with an example, for one test."""

    def with_example(example):
        public = register(Faulty, example)(faulty)
        # A pickle finds the function by its name.
        monkeypatch.setitem(globals(), "faulty", public)
        return public

    with mock.patch.dict(registry._REGISTRY):
        yield with_example


def test_the_model_without_a_fault_passes_every_invariant(registering):
    table = check_model(registering(Example()))
    assert set(table.loc[table["result"] == "passed", "invariant"]) == set(INVARIANTS)


@pytest.mark.parametrize("invariant", INVARIANTS)
def test_each_invariant_catches_its_fault(registering, invariant):
    others = {name: "Not under test." for name in INVARIANTS if name != invariant}
    with pytest.raises(CheckError, match=f": {invariant}: ") as caught:
        check_model(registering(Example(options={"fault": invariant}, exempt=others)))
    # It is the check that fails, and not the faulty model's own code.
    assert not re.search(r"\w+Error: ", str(caught.value))


def test_an_exemption_is_reported_with_its_reason(registering):
    example = Example(options={"fault": "verbs"}, exempt={"verbs": "It prints nothing."})
    table = check_model(registering(example))
    exempt = table[table["result"] == "exempt"]
    assert set(zip(exempt["invariant"], exempt["detail"])) == {("verbs", "It prints nothing.")}


@pytest.mark.parametrize(
    ("example", "words"),
    [
        (Example("y ~ x"), "needs {terms}"),
        (Example(exempt={"unit": "Why."}), "Did you mean 'units'"),
        (Example(exempt={"units": ""}), "needs its reason"),
    ],
)
def test_a_bad_example_is_refused(registering, example, words):
    with pytest.raises(ArgumentError, match=words):
        check_model(registering(example))


def test_a_function_that_is_not_registered_is_refused():
    with pytest.raises(ArgumentError, match="@register"):
        check_model(lambda formula, data: lm(formula, data))


def test_another_seed_is_other_data():
    assert "failed" not in set(check_model("lm", seed=7)["result"])
