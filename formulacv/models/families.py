"""R's GLM families, on statsmodels' links, variances and deviances."""

import re
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from formulacv.errors import ArgumentError, DataError, check_choice, listed, warn
from formulacv.formula.syntax import Node
from formulacv.formula.values import EVERY_ROW, Factor, Floats, Matrix
from formulacv.models.criteria import gaussian_log_lik, sum_of_logs
from formulacv.sample.sample import Sample

# R's name: statsmodels' name, and bounds on eta that keep the mean a hair inside its range.
_LINKS = {
    "identity": ("Identity", -np.inf, np.inf),
    "log": ("Log", -300, 300),
    "inverse": ("InversePower", -np.inf, np.inf),
    "1/mu^2": ("InverseSquared", -np.inf, np.inf),
    "sqrt": ("Sqrt", -np.inf, np.inf),
    "logit": ("Logit", -30, 30),
    "probit": ("Probit", -7.5, 7.5),
    "cloglog": ("CLogLog", -30, 3.4),
    "cauchit": ("Cauchy", -1e12, 1e12),
}
# Each distribution's name in statsmodels, and its links, the default first.
_DISTRIBUTIONS = {
    "gaussian": ("Gaussian", ["identity", "log", "inverse"]),
    "binomial": ("Binomial", ["logit", "probit", "cloglog", "cauchit", "log", "identity"]),
    "poisson": ("Poisson", ["log", "identity", "sqrt"]),
    "Gamma": ("Gamma", ["inverse", "log", "identity"]),
    "inverse.gaussian": ("InverseGaussian", ["1/mu^2", "inverse", "log", "identity"]),
}
_VARIANCES = dict(zip(["constant", "mu(1-mu)", "mu", "mu^2", "mu^3"], _DISTRIBUTIONS))
_NAMES = [*_DISTRIBUTIONS, "quasibinomial", "quasipoisson", "quasi"]


@dataclass(frozen=True, eq=False)
class Response:
    """A binomial `y` is a share, and its `weights` count the trials as well as the user's weights."""

    y: Floats
    weights: Floats
    trials: Floats | None = None


@dataclass(frozen=True)
class Family:
    name: str
    link: str
    distribution: str

    @property
    def is_linear(self) -> bool:
        return (self.name, self.link) == ("gaussian", "identity")

    @property
    def has_dispersion(self) -> bool:
        return self.name not in ("binomial", "poisson")

    @property
    def text(self) -> str:
        usual = self.name != "quasi" and self.link == _DISTRIBUTIONS[self.distribution][1][0]
        return self.name if usual else f'{self.name}(link = "{self.link}")'

    @cached_property
    def statsmodels(self) -> Any:
        from statsmodels.genmod import families

        link = getattr(families.links, _LINKS[self.link][0])()
        with warnings.catch_warnings(action="ignore"):
            return getattr(families, _DISTRIBUTIONS[self.distribution][0])(link, check_link=False)

    def __getstate__(self) -> dict[str, str]:
        return {"name": self.name, "link": self.link, "distribution": self.distribution}

    def start(self, y: Floats, weights: Floats) -> Floats:
        if self.distribution == "binomial":
            y = (weights * y + 0.5) / (weights + 1)
        elif self.distribution == "poisson":
            y = y + 0.1
        elif self.link != "identity":
            y = (
                np.where(y > 0, y, np.abs(y).mean())
                if self.link != "inverse"
                else np.where(y == 0, y.mean(), y)
            )
        return self.statsmodels.link(y)

    def mean(self, eta: Floats) -> Floats:
        return self.statsmodels.link.inverse(self._bounded(eta))

    def _bounded(self, eta: Floats) -> Floats:
        _, low, high = _LINKS[self.link]
        return np.minimum(np.maximum(eta, low), high)

    def slope(self, eta: Floats) -> Floats:
        """The mean's derivative."""
        return self.statsmodels.link.inverse_deriv(self._bounded(eta))

    def working(self, y: Floats, eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
        variance = self.statsmodels.variance(mu)
        canonical = (self.distribution, self.link) in (("binomial", "logit"), ("poisson", "log"))
        slope = variance if canonical else self.slope(eta)
        weights = variance.copy() if canonical else slope**2 / variance
        if self.distribution == "binomial" and weights.min() < 1e-9:
            # Past its bound a well-fitted row's weight would stop falling, and would hold the others back.
            weights[(np.abs(y - mu) < 1e-12) & (self._bounded(eta) != eta)] *= 1e-12
        return weights, (y - mu) / slope

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        if self.distribution == "binomial" and not (y * (1 - y)).any():
            # For zeros and ones, one logarithm does the work of the general form's two.
            return -2 * np.log(np.abs(mu - (1 - y)))
        return self.statsmodels._resid_dev(y, mu)

    def deviance(self, y: Floats, mu: Floats, weights: Floats) -> float:
        if self.distribution != "gaussian" and (
            mu.min() <= 0 or (self.distribution == "binomial" and mu.max() >= 1)
        ):
            return np.nan
        return float(weights @ self.unit_deviance(y, mu))

    def escape(self, y: Floats) -> Floats | None:
        if self.distribution not in ("binomial", "poisson") or self.link in ("identity", "sqrt", "inverse"):
            return None
        return ((y == 1) & (self.link != "log")).astype(float) - (y == 0)

    def log_lik(self, response: Response, mu: Floats, deviance: float) -> float:
        """R's log-likelihood, in which a dispersion is the deviance over the total weight."""
        from scipy.special import gammaln, xlogy

        y, w = response.y, response.weights
        if self.name.startswith("quasi"):
            return np.nan
        if self.name == "gaussian":
            return float(gaussian_log_lik(deviance, int(np.count_nonzero(w)), sum_of_logs(w)))
        if self.name == "poisson":
            return float(w @ (xlogy(y, mu) - mu - gammaln(y + 1))) if _whole(y) else np.nan
        if self.name == "binomial":
            size = w if response.trials is None or response.trials.max() <= 1 else response.trials
            n, k = np.round(size), np.round(size * y)
            terms = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + xlogy(k, mu) + xlogy(n - k, 1 - mu)
            return float(np.divide(w, size, out=np.zeros_like(w), where=size > 0) @ terms)
        with np.errstate(all="ignore"):
            shape = w.sum() / deviance
            if self.name == "Gamma":
                return float(w @ (shape * (np.log(shape * y / mu) - y / mu) - np.log(y) - gammaln(shape)))
            return float(-(w.sum() * (1 + np.log(2 * np.pi / shape)) + 3 * w @ np.log(y)) / 2)

    def response(self, node: Node, sample: Sample) -> Response:
        """The response as numbers, checked against the family's range."""
        value = sample.response(node)
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        trials = None
        if self.distribution == "binomial" and isinstance(value, Factor):
            # Taken from every row, so that a fold with one class keeps its meaning.
            levels = sample.frame[node].used_levels() if sample.in_fold else value.used_levels()
            y = (value.codes_in(levels) > 0).astype(float)
            if len(levels) > 2 and not sample.in_fold:
                warn(f"{node.text} has the levels {listed(levels)}; as in R, all but the first are success.")
        elif self.distribution == "binomial" and isinstance(value, Matrix) and len(value.suffixes) == 2:
            counts = value.at(EVERY_ROW)
            if counts.min() < 0:
                raise node.error("the counts of successes and failures cannot be negative.", DataError)
            trials = counts.sum(axis=1)
            y, weights = counts[:, 0] / np.where(trials > 0, trials, 1), weights * trials
            if not weights.any():
                raise node.error("no row has any trials.", DataError)
        else:
            y = sample.numeric_response(node)
        outside, rule = {
            "gaussian": (np.zeros(1, bool), ""),
            "binomial": ((y < 0) | (y > 1), "between 0 and 1, a factor, or cbind(successes, failures)"),
            "poisson": (y < 0, "0 or more"),
        }.get(self.distribution, (y <= 0, "above 0"))
        if outside.any():
            raise node.error(
                f"a {self.name} response must be {rule}; {node.text} has {y[outside][0]:g}.", DataError
            )
        if (
            not self.has_dispersion
            and not sample.in_fold
            and not _whole(y * weights if self.name == "binomial" else y)
        ):
            warn(
                f"{node.text} does not give whole counts, which the {self.name} likelihood needs; "
                f"try quasi{self.name}."
            )
        return Response(y, weights, trials)


def _whole(values: Floats) -> bool:
    return bool((np.abs(values - np.round(values)) < 1e-3).all())


def make_family(family: Any, link: str | None = None) -> Family:
    """From R's spellings: "binomial", "binomial(link = 'probit')", "quasi(link = log, variance = mu)"."""
    if not isinstance(family, str):
        raise ArgumentError(f"family must be a name as text, one of {listed(_NAMES)}; got {family!r}.")
    name, _, inside = re.sub(r"[\s'\"]", "", family).partition("(")
    name = {known.lower(): known for known in _NAMES}.get(name.lower().replace("_", "."), name)
    check_choice("family", name, _NAMES)
    options = {}
    for usual, option in zip(["link", "variance", ""], filter(None, inside.removesuffix(")").split(","))):
        key, _, value = option.rpartition("=")
        options[
            check_choice("a family's option", key or usual, ["link", "variance"][: 1 + (name == "quasi")])
        ] = value
    if link is not None and options.setdefault("link", link) != link:
        raise ArgumentError(f"family={family!r} and link={link!r} disagree; give the link once.")
    if name == "quasi":
        variance = check_choice("variance", options.get("variance", "constant"), _VARIANCES)
        return Family(
            name, check_choice("link", options.get("link", "identity"), _LINKS), _VARIANCES[variance]
        )
    distribution = name.removeprefix("quasi")
    links = _DISTRIBUTIONS[distribution][1]
    return Family(name, check_choice(f"the {name} link", options.get("link", links[0]), links), distribution)
