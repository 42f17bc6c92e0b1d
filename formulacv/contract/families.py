"""R's GLM families, on statsmodels' links and variances."""

import re
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from formulacv.contract.criteria import gaussian_log_lik, sum_of_logs
from formulacv.contract.kinds import CLASSES, COUNT, NUMBER, ResponseKind
from formulacv.errors import ArgumentError, DataError, check_choice, listed, warn
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import EVERY_ROW, Factor, Floats, Matrix, Rows, take
from formulacv.sample.sample import Sample
from formulacv.solvers.likelihood.counts import count_density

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
_NAMES = [*_DISTRIBUTIONS, "quasibinomial", "quasipoisson", "quasi", "negative.binomial"]


@dataclass(frozen=True, eq=False)
class Response:
    """A binomial `y` is a share, and its `weights` count the trials as well as the user's weights."""

    y: Floats
    weights: Floats
    trials: Floats | None = None
    # A factor's levels, which count as 0 and 1. The event is unknown if the data has only one level.
    failure: str | None = None
    event: str | None = None
    # The names of `y`'s columns, if it has one for each of several classes.
    levels: tuple[str, ...] = ()
    # For a censored time: 1 where the event happened at `y`, and 0 where it is only known to come later.
    observed: Floats | None = None

    @property
    def coding(self) -> tuple[str | None, ...]:
        """What `Family.response` needs in order to read other rows in the same way."""
        return self.levels or (self.failure, self.event)

    def at(self, positions: Rows) -> "Response":
        trials = None if self.trials is None else self.trials[positions]
        observed = None if self.observed is None else self.observed[positions]
        return Response(
            self.y[positions],
            self.weights[positions],
            trials,
            self.failure,
            self.event,
            self.levels,
            observed,
        )


@dataclass(frozen=True)
class Family:
    name: str
    link: str
    distribution: str
    # A count's variance is mean + mean^2 / theta.
    theta: float = np.inf

    @property
    def kind(self) -> ResponseKind:
        """What sort of response it is for."""
        return CLASSES if self.of_classes else COUNT if self.discrete else NUMBER

    @property
    def is_linear(self) -> bool:
        return (self.name, self.link) == ("gaussian", "identity")

    @property
    def has_dispersion(self) -> bool:
        return self.name not in ("binomial", "poisson")

    @property
    def scale_parameters(self) -> int:
        """How many parameters the likelihood has besides the coefficients."""
        return int(self.has_dispersion and not self.discrete)

    @property
    def title(self) -> str:
        """The name in a summary."""
        return self.name

    @property
    def discrete(self) -> bool:
        """Whether the likelihood is a probability, and not a density."""
        return self.distribution in ("binomial", "poisson")

    @property
    def of_classes(self) -> bool:
        return self.distribution in ("binomial", "multinomial")

    @property
    def text(self) -> str:
        usual = self.name != "quasi" and self.link == _DISTRIBUTIONS[self.distribution][1][0]
        return self.name if usual else f'{self.name}(link = "{self.link}")'

    @cached_property
    def statsmodels(self) -> Any:
        from statsmodels.genmod import families

        link = getattr(families.links, _LINKS[self.link][0])()
        return getattr(families, _DISTRIBUTIONS[self.distribution][0])(link, check_link=False)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "statsmodels"}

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
        return np.asarray(eta).clip(low, high)

    def slope(self, eta: Floats) -> Floats:
        """The mean's derivative."""
        return self.statsmodels.link.inverse_deriv(self._bounded(eta))

    def working(self, y: Floats, eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
        if (self.distribution, self.link) in (("binomial", "logit"), ("poisson", "log")):
            # Under a canonical link the slope is the variance.
            slope = mu if self.link == "log" else mu * (1 - mu)
            weights = slope.copy()
        else:
            slope = self.slope(eta)
            weights = slope**2 / self.statsmodels.variance(mu)
        if self.distribution == "binomial" and weights.min() < 1e-9:
            # Past its bound a well-fitted row's weight would stop falling, and would hold the others back.
            weights[(np.abs(y - mu) < 1e-12) & (self._bounded(eta) != eta)] *= 1e-12
        return weights, (y - mu) / slope

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        """Each row's deviance at weight 1. The arguments broadcast."""
        if self.distribution == "gaussian":
            return (y - mu) ** 2
        if self.distribution == "inverse.gaussian":
            return (y - mu) ** 2 / (y * mu**2)
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.distribution == "poisson":
                return 2 * (_y_log_ratio(y, mu) - (y - mu))
            if self.distribution == "Gamma":
                # A quasi family allows y = 0, whose deviance is defined only up to a constant. This is R's.
                return 2 * ((y - mu) / mu - np.log((y + (y == 0)) / mu))
            if (y * (1 - y)).any():
                return 2 * (_y_log_ratio(y, mu) + _y_log_ratio(1 - y, 1 - mu))
            # For zeros and ones, one logarithm does the work of the general form's two.
            return -2 * np.log(np.abs(mu - (1 - y)))

    def deviance(self, y: Floats, mu: Floats, weights: Floats) -> float:
        if self.distribution != "gaussian" and (
            mu.min() <= 0 or (self.distribution == "binomial" and mu.max() >= 1)
        ):
            return np.nan
        return float(weights @ self.unit_deviance(y, mu))

    def deviance_at(self, y: Floats, eta: Floats, mu: Floats, weights: Floats) -> float:
        # No mean has a negative square root, although the square of such an eta would pass for one.
        return np.nan if self.link == "sqrt" and eta.min() <= 0 else self.deviance(y, mu, weights)

    def escape(self, y: Floats) -> Floats | None:
        if not self.discrete or self.link in ("identity", "sqrt", "inverse"):
            return None
        return ((y == 1) & (self.link != "log")).astype(float) - (y == 0)

    def log_density(self, y: Floats, mu: Floats, dispersion: Any, trials: Floats | None = None) -> Floats:
        """Each row's log density or log probability. For a share of `trials`, it is that of the count."""
        from scipy.special import gammaln, xlogy

        with np.errstate(all="ignore"):
            if self.name == "binomial":
                size = 1.0 if trials is None else trials
                n = np.round(size)
                k = np.round(size * y)
                ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
                return ways + xlogy(k, mu) + xlogy(n - k, 1 - mu)
            if self.name == "poisson":
                return np.where(_whole(y), xlogy(y, mu) - mu - gammaln(y + 1), np.nan)
            if self.name == "Gamma":
                shape = np.divide(1, dispersion)
                return shape * (np.log(shape * y / mu) - y / mu) - np.log(y) - gammaln(shape)
            factor = {"gaussian": 1.0, "inverse.gaussian": y**3}.get(self.name, np.nan)
            return -(self.unit_deviance(y, mu) / dispersion + np.log(2 * np.pi * dispersion * factor)) / 2

    def log_lik(self, response: Response, mu: Floats, deviance: float) -> float:
        """R's log-likelihood. Gaussian weights are precisions; other weights count rows, or trials."""
        w = response.weights
        if self.name == "gaussian":
            return float(gaussian_log_lik(deviance, int(np.count_nonzero(w)), sum_of_logs(w)))
        trials = None
        if self.name == "binomial":
            trials = w if response.trials is None or response.trials.max() <= 1 else response.trials
            w = np.divide(w, trials, out=np.zeros_like(w), where=trials > 0)
        return float(w @ np.where(w > 0, self.log_density(response.y, mu, deviance / w.sum(), trials), 0))

    def response(
        self, node: Node, sample: Sample, failure: str | None = None, event: str | None = None, /
    ) -> Response:
        """The response as numbers, checked against the family's range.

        With the `failure` and `event` of a fit's response, a factor in other rows is read as the fit read it.
        """
        value = sample.response(node)
        weights = np.ones(len(sample)) if sample.weights is None else sample.weights
        trials = None
        if self.distribution == "binomial" and isinstance(value, Factor):
            failure, event = _classes(
                node, sample, value, [one for one in (failure, event) if one is not None]
            )
            y = (value.codes_in([failure]) != 0).astype(float)
        elif self.distribution == "binomial" and isinstance(value, Matrix) and len(value.suffixes) == 2:
            counts = value.at(EVERY_ROW)
            if counts.min() < 0:
                raise node.error("the counts of successes and failures cannot be negative.", DataError)
            trials = counts.sum(axis=1)
            y = counts[:, 0] / np.where(trials > 0, trials, 1)
            weights = weights * trials
            if not weights.any():
                raise node.error("no row has any trials.", DataError)
        else:
            y = sample.numeric_response(node)
        outside, rule = {
            "gaussian": (np.zeros(1, bool), ""),
            "binomial": ((y < 0) | (y > 1), "between 0 and 1, a factor, or cbind(successes, failures)"),
            "poisson": (y < 0, "0 or more"),
            "Gamma": (y < 0, "0 or more") if self.name == "quasi" else (y <= 0, "above 0"),
            "inverse.gaussian": (y <= 0, "above 0"),
        }[self.distribution]
        if outside.any():
            raise node.error(
                f"a {self.name} response must be {rule}; {node.text} has {y[outside][0]:g}.", DataError
            )
        if (
            self.name in ("binomial", "poisson")
            and not sample.in_fold
            and not _whole(y * weights if self.name == "binomial" else y).all()
        ):
            warn(
                f"{node.text} does not give whole counts, which the {self.name} likelihood needs; "
                f"try quasi{self.name}."
            )
        return Response(y, weights, trials, failure, event)


GAUSSIAN = Family("gaussian", "identity", "gaussian")


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """As in R, a summary estimates a dispersion too, unless theta itself was `estimated`."""

    estimated: bool = False

    @property
    def has_dispersion(self) -> bool:
        return not self.estimated

    @property
    def title(self) -> str:
        return f"Negative Binomial({round(self.theta, 4):.10g})"

    @property
    def text(self) -> str:
        link = "" if self.link == "log" else f', link = "{self.link}"'
        return f"{self.name}({self.theta:g}{link})"

    @cached_property
    def statsmodels(self) -> Any:
        from statsmodels.genmod import families

        link = getattr(families.links, _LINKS[self.link][0])()
        return families.NegativeBinomial(link, 1 / self.theta, check_link=False)

    def working(self, y: Floats, eta: Floats, mu: Floats) -> tuple[Floats, Floats]:
        slope = mu if self.link == "log" else self.slope(eta)
        return slope / mu * slope / (1 + mu / self.theta), (y - mu) / slope

    def unit_deviance(self, y: Floats, mu: Floats) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * (_y_log_ratio(y, mu) - (y + self.theta) * np.log1p((y - mu) / (mu + self.theta)))

    def log_density(
        self, y: Floats, mu: Floats, dispersion: float | Floats, trials: Floats | None = None
    ) -> Floats:
        with np.errstate(all="ignore"):
            found = count_density([np.log(mu)], y, self.theta).value
        return np.where(mu == 0, np.where(y == 0, 0, -np.inf), found)


def _classes(node: Node, sample: Sample, value: Factor, known: list[str]) -> tuple[str, str | None]:
    """The level that is failure and the one that is the event, of which the first or both may be `known`."""
    counts = value.counts(EVERY_ROW if sample.weights is None else np.flatnonzero(sample.weights))
    present = [level for level, count in zip(value.levels, counts) if count]
    if len(present) == 1 and not known:
        # A fold or a resample with one class reads it as all the rows do.
        whole = take(sample.frame[node], EVERY_ROW if sample.coded_on is None else sample.coded_on)
        assert isinstance(whole, Factor)
        known = list(both) if len(both := whole.used_levels()) == 2 else [both[0]]
    others = Factor(np.flatnonzero(counts), value.levels).codes_in(known) < 0
    levels = [*known, *compress(present, others)]
    if len(levels) > 2 and len(known) == 2:
        raise node.error(
            f"{node.text} has {levels[2]!r}, but the fit's classes are {listed(known)}.", DataError
        )
    if len(levels) > 2:
        raise node.error(
            f"a binomial response has two classes, but {node.text} has {len(levels):,}: {listed(levels, 5)}. "
            f'Use multinom or polr, or say which is the event, as in I({node.text} != "{levels[0]}").',
            DataError,
        )
    return levels[0], levels[1] if len(levels) > 1 else None


def _y_log_ratio(y: Floats, mu: Floats) -> Floats:
    # Where y is 0 the ratio becomes 1. Arithmetic is much quicker than `where` on a mask with no pattern.
    zero = y == 0
    return y * np.log(y / (mu + zero) + zero)


def _whole(values: Floats) -> Any:
    return np.abs(values - np.round(values)) < 1e-3


def make_family(family: object, link: str | None = None) -> Family:
    """From R's spellings: "binomial", "binomial(link = 'probit')", "quasi(link = log, variance = mu)"."""
    if not isinstance(family, str):
        raise ArgumentError(f"family must be a name as text, one of {listed(_NAMES)}; got {family!r}.")
    name, _, inside = re.sub(r"[\s'\"]|MASS::", "", family).partition("(")
    name = {known.lower(): known for known in _NAMES}.get(name.lower().replace("_", "."), name)
    if name == "multinomial":
        raise ArgumentError("glm has no multinomial family; use multinom, or polr for ordered classes.")
    check_choice("family", name, _NAMES)
    options = {}
    known = {"quasi": ["link", "variance"], "negative.binomial": ["theta", "link"]}.get(name, ["link"])
    for usual, option in zip([*known, ""], filter(None, inside.removesuffix(")").split(","))):
        key, _, value = option.rpartition("=")
        options[check_choice("a family's option", key or usual, known)] = value
    if link is not None and options.setdefault("link", link) != link:
        raise ArgumentError(f"family={family!r} and link={link!r} disagree; give the link once.")
    if name == "quasi":
        variance = check_choice("variance", options.get("variance", "constant"), _VARIANCES)
        return Family(
            name, check_choice("link", options.get("link", "identity"), _LINKS), _VARIANCES[variance]
        )
    distribution = "poisson" if name == "negative.binomial" else name.removeprefix("quasi")
    links = _DISTRIBUTIONS[distribution][1]
    link = check_choice(f"the {name} link", options.get("link", links[0]), links)
    if name == "negative.binomial":
        return NegativeBinomial(name, link, distribution, _theta(options.get("theta", "")))
    return Family(name, link, distribution)


def _theta(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < np.inf:
            return float(text)
    raise ArgumentError(
        "this family needs a theta above 0, as in 'negative.binomial(1.5)'. To estimate theta, use glm_nb."
    )
