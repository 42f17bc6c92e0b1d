"""The bootstrap, of a fit or of any statistic."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from formulacv.contract.capabilities import offers
from formulacv.contract.parametric import Parametric
from formulacv.errors import (
    ArgumentError,
    DataError,
    check_choice,
    check_count,
    check_fraction,
    checked,
    listed,
    quoted,
    suggest,
    warn,
)
from formulacv.formula.values import Floats
from formulacv.inference.bootstrap.intervals import (
    acceleration_of,
    jackknife_influence,
    order_statistic,
    regression_influence,
    tail_shares,
)
from formulacv.inference.bootstrap.replicates import FAULTS, Coefficients
from formulacv.inference.bootstrap.statistics import OfData, SeveralFits, Statistic, estimator_for
from formulacv.inference.needs import PanelRegression, absorbed_levels, panel_of
from formulacv.inputs import Column, Data
from formulacv.memory import check_fits
from formulacv.parallel import check_jobs, run_all
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.ids import codes
from formulacv.resampling.resamples import Integers, Resamples
from formulacv.resampling.schemes import Lookup
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.resampling.stream import RRandom
from formulacv.sample.copies import is_within
from formulacv.sample.tables import as_rows
from formulacv.solvers.distributions import critical_value
from formulacv.verbs.fit import Fit
from formulacv.verbs.parametric_fit import parametric_of

if TYPE_CHECKING:
    from formulacv.models.plm.estimate import PlmEstimate

# Ours, and boot.ci's shorter spellings.
_METHODS = {name: name for name in ("percentile", "basic", "normal", "bca")}
_METHODS |= {"perc": "percentile", "norm": "normal", "BCa": "bca"}
_MOST_PANELS = 12


@checked
def boot(
    data: Data | Fit,
    statistic: Callable[..., object] | None = None,
    R: int = 999,
    *,
    seed: Seed = None,
    strata: Column | None = None,
    cluster: Column | None = None,
    n_jobs: int | None = None,
) -> "Bootstrap":
    """Resample the rows `R` times, as R's `boot` does, and recompute a fit's coefficients or a statistic.

    - `data` is any fit with standard errors, whose rows keep their weights and whose terms keep their knots
      and bases; or a frame, Series or array. The quantiles of one `rq` call share their resamples.
    - `statistic` takes the resampled data (for a fit, the refitted model), or else the data and row numbers
      from 0. It returns a number, or a vector, Series or dict of them.
    - `strata` resamples within each stratum, and `cluster` whole clusters. Each is a column or a vector.
      A fit from `robust(cluster=)` is resampled by its clusters, and one from `robust("HAC", lag=)` in
      blocks of `lag + 1` consecutive rows, as by R's `tsboot`. Otherwise `plm`, `feols` and `fepois` fits are
      resampled by their index's units, or else by the effect with the most levels.

    What a resample cannot estimate, as when it loses a factor level, is NaN there, and is counted.

    R: ``set.seed(1); boot(data, function(d, i) coef(lm(formula, d[i, ])), R = 999)``

    >>> from formulacv import boot, lm, load_data
    >>> auto = load_data("auto")
    >>> boot(lm("mpg ~ horsepower", auto), R=1000, seed=1).se().round(4).tolist()
    [0.8439, 0.0074]
    >>> boot(auto, lambda d: {"median": d["mpg"].median()}).confint()
            conf_low  conf_high
    median      21.0       24.0
    """
    check_jobs(n_jobs)
    count = check_count("R", R, 2)
    stream = as_stream(seed)
    fits = _estimates_in(data)
    if not callable(statistic) and not (statistic is None and fits):
        raise ArgumentError(
            "boot needs a fit such as lm's or glm's, or data and a function of it, as in "
            "boot(data, lambda d: d['x'].mean()); "
            f"got {type(data).__name__} and statistic={quoted(statistic)}."
        )
    estimator: Coefficients | Statistic
    if fits:
        resamples = _resamples_for(fits[0], count, strata, cluster, stream)
        several = _several(data)
        estimator = estimator_for(fits, several, statistic, resamples)
    else:
        assert statistic
        rows, sample = as_rows(data)
        lookup = sample.capturing("cluster", cluster, strata).vector
        resamples = _resamples(count, len(sample), lookup, strata, _clusters(lookup, cluster), 1, stream)
        estimator = OfData(rows, statistic, resamples)
    check_fits(3 * count * len(estimator.original), f"a table of {count:,} replicates", "Lower R.")
    found: list[tuple[Floats, Integers]] = []
    for batch in resamples.batches(stream):
        jobs = [batch[at : at + estimator.per_job] for at in range(0, len(batch), estimator.per_job)]
        found += run_all(estimator, jobs, n_jobs, doing="Resampling")
    values, status = map(np.concatenate, zip(*found))
    result = Bootstrap(values, status, estimator)
    if result.incomplete:
        warn(" ".join(result._faults()))
    return result


def _estimates_in(data: Data | Fit) -> list[Parametric]:
    """The estimate of a fit, or of each of several; none if `data` is not a fit."""
    if isinstance(data, Fit | Parametric):
        return [parametric_of("boot", data)]
    several = _several(data)
    estimates = [] if several is None else [parametric_of("boot", fit) for fit in several.fits]
    for estimate in estimates[1:]:
        estimates[0].sample.check_same_rows(estimate.sample)
    return estimates


def _several(data: Data | Fit) -> SeveralFits | None:
    """The result, if it is several fits side by side. An average has `fits` too, but is itself one."""
    return data if offers(data, SeveralFits) and not isinstance(data, Fit) else None


def _resamples_for(
    fit: Parametric, count: int, strata: Column | None, cluster: Column | None, stream: RRandom
) -> Resamples:
    """Resamples of a fit's rows. Without a `cluster`, its covariance or its panel says what to draw."""
    if fit.model.needs_order:
        raise ArgumentError(
            f"{fit.title} needs its rows in order of time, and boot would draw them at random. Use its own "
            "standard errors, or robust('HAC')."
        )
    block = 1
    covariance = fit.covariance
    if cluster is None and covariance:
        if len(covariance.clusters) > 1:
            raise ArgumentError(
                "the fit is clustered in several ways; name the one to resample with cluster=."
            )
        if not covariance.in_row_order:
            raise ArgumentError(
                "boot draws blocks of rows in their own order, which is not this covariance's. Sort the "
                "data by time and use robust('HAC'), or name what to resample with cluster=."
            )
        cluster = next(iter(covariance.clusters), None)
        # Two rows then share a block about as often as Newey and West's weight for their distance.
        block = 1 + (covariance.lag or 0)
    lookup = fit.sample.capturing("cluster", cluster, strata).vector
    unit = _clusters(lookup, cluster)
    if block == 1 and unit is None:
        unit = _own_units(fit)
    if offers(fit, PanelRegression) and not fit.is_of_levels:
        _check_whole_units(panel_of("boot", fit), unit)
    return _resamples(count, len(fit.sample), lookup, strata, unit, block, stream)


def _clusters(lookup: Lookup, cluster: Column | None) -> Integers | None:
    """Each row's cluster, numbered in order of appearance."""
    return None if cluster is None else codes("cluster", lookup("cluster", cluster, True), sort=False)


def _own_units(fit: Parametric) -> Integers | None:
    """What a panel model is drawn by: the index's units, or else the effect with the most levels.

    Drawing rows would leave a short panel's units with copies of one row, which say nothing of the slopes.
    """
    sample = fit.sample
    table = sample.table
    levels = absorbed_levels(fit)
    ids: object
    if fit.independent_units is not None:
        ids = fit.independent_units
    elif offers(fit, PanelRegression):
        ids = fit.panel.groups[0].codes
    elif levels is None and not fit.conventions.resamples_units:
        return None
    elif len(table.indexed_by) == 2:
        ids = sample.vector("index", table.indexed_by[0], True)
    elif not table.indexed_by and table.index.nlevels == 2:
        ids = sample.index.get_level_values(0)
    elif levels is not None:
        effects = levels.effects
        ids = effects.codes[np.argmax([np.count_nonzero(effects.counts[span]) for span in effects.spans])]
    else:
        return None
    return codes("the index's unit", pd.Series(ids), sort=False)


def _check_whole_units(fit: "PlmEstimate", cluster: Integers | None) -> None:
    """Refuse draws that would split a unit, whose rows the panel model transforms together."""
    if cluster is None or not is_within(fit.panel.groups[0].codes, cluster):
        raise ArgumentError(
            f"boot refits model={fit.model.kind!r} to whole units, and these draws would split some. "
            f"Pass cluster={fit.panel.names[0]!r}."
        )


def _resamples(
    count: int,
    n: int,
    lookup: Lookup,
    strata: Column | None,
    unit: Integers | None,
    block: int,
    stream: RRandom,
) -> Resamples:
    """`count` resamples of `n` rows, drawn by `unit` or in blocks, within any strata."""
    if block > 1 and strata is not None:
        raise ArgumentError("a Newey-West fit is resampled in blocks of rows, so leave out strata=.")
    if block > max(n / 2, 1):
        raise DataError(f"{n:,} rows are too few to resample in blocks of {block:,}; lower the fit's lag.")
    stratum = np.zeros(n, int) if strata is None else codes("strata", lookup("strata", strata, True))
    if unit is not None:
        by_row = stratum
        stratum = stratum[np.unique(unit, return_index=True)[1]]
        if (stratum[unit] != by_row).any():
            raise ArgumentError("each cluster must lie in one stratum; leave out strata= or cluster=.")
    if np.bincount(stratum, minlength=1).max() < 2:
        units = ("rows" if unit is None else "clusters") + " in some stratum" * (strata is not None)
        raise DataError(f"there is nothing to resample: the bootstrap needs at least 2 {units}.")
    return Resamples(count, stratum, unit, stream.copy(), block)


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Tabular):
    """What `boot` returns."""

    # The replicates, with those that separation makes infinite.
    values: Floats
    status: Integers
    estimator: Coefficients | Statistic

    @cached_property
    def replicates(self) -> pd.DataFrame:
        """A row for each resample, NaN where it has no finite value. R: ``b$t``."""
        finite = np.where(np.isinf(self.values), np.nan, self.values)
        return pd.DataFrame(finite, columns=self.estimator.original.index)

    @property
    def original(self) -> pd.Series:
        """The values on the data itself. R: ``b$t0``."""
        return self.estimator.original.rename("estimate")

    @property
    def incomplete(self) -> int:
        """How many resamples lack some value that the data has."""
        return int(np.count_nonzero(self.status))

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a value: `estimate bias std_error`, the 95% percentile limits, the `replicates` used."""
        limits = self._limits(0.95, "percentile")[0]
        return pd.concat([self.original, self.bias(), self.se(), limits], axis=1).assign(
            replicates=self.replicates.count().to_numpy()
        )

    def se(self) -> pd.Series:
        """The standard errors. R: ``apply(b$t, 2, sd)``."""
        return self.replicates.std().rename("std_error")

    def bias(self) -> pd.Series:
        """The replicates' mean less the original. R: ``colMeans(b$t) - b$t0``."""
        return (self.bagged() - self.original.to_numpy()).rename("bias")

    def vcov(self) -> pd.DataFrame:
        """The replicates' covariance, each pair over the resamples that have both. R: ``cov(b$t)``."""
        return self.replicates.cov()

    def bagged(self, method: str = "mean") -> pd.Series:
        """The replicates' "mean" or "median". R: ``colMeans(b$t)``."""
        return self.replicates.agg(check_choice("method", method, ["mean", "median"])).rename("bagged")

    def confint(self, *, level: float = 0.95, method: str = "percentile") -> pd.DataFrame:
        """Intervals by `method` "percentile", "basic", "normal" or "bca", as `conf_low` and `conf_high`.

        As in R, BCa's acceleration comes from regressing the replicates on the rows' frequencies, or from
        the jackknife if there are fewer resamples than rows.

        R: ``boot.ci(b, conf = level, type = "bca", index = j)``
        """
        method = _METHODS[check_choice("method", method, _METHODS)]
        if method == "bca" and self.estimator.resamples.block > 1:
            raise ArgumentError("a BCa interval is not defined for blocks of rows; use method='percentile'.")
        limits, extreme = self._limits(check_fraction("level", level), method)
        if extreme:
            warn(f"the limits for {listed(extreme)} are the outermost replicates, and too narrow; raise R.")
        undefined = limits.index[
            limits["conf_low"].isna().to_numpy() & (self.replicates.count() > 1).to_numpy()
        ]
        if len(undefined):
            warn(
                f"{listed(undefined)} has no {method} interval, since its replicates lie all to one side of "
                "the estimate, or no row's influence can be found. Use method='percentile'."
            )
        return limits

    def plot(self, which: Hashable | Sequence[Hashable] = None, *, axes: Any = None) -> Any:
        """Histograms of the replicates, with the estimate and the 95% percentile interval; returns the axes.

        `which` names the values to draw: by default the first twelve. R: ``plot(b, index = j)``.
        """
        from formulacv.report.plots.searches import histograms

        labels = list(self.replicates.columns)
        places = np.flatnonzero(self.replicates.count() > 0)[:_MOST_PANELS].tolist()
        if which is not None:
            chosen = list(which) if isinstance(which, list | pd.Index) else [which]
            for label in (label for label in chosen if label not in labels):
                hint = suggest(label, labels) or f" There are {listed(labels)}."
                raise ArgumentError(f"which must name bootstrapped values; got {label!r}.{hint}")
            places = [labels.index(label) for label in chosen]
        if not places:
            raise ArgumentError("there are no replicates to draw.")
        return histograms(self.replicates.iloc[:, places], self.table.iloc[places], axes)

    @cached_property
    def _acceleration(self) -> Floats:
        influence = regression_influence(self.replicates.to_numpy(), self.estimator.resamples)
        lacking = np.isnan(influence[0]) & (self.replicates.count() > 1).to_numpy()
        if lacking.any():
            jackknife = jackknife_influence(
                self.original.to_numpy(), self.estimator.left_out(), self.estimator.resamples
            )
            influence[:, lacking] = jackknife[:, lacking]
        return acceleration_of(influence)

    def _limits(self, level: float, method: str) -> tuple[pd.DataFrame, list[Hashable]]:
        """The limits, and the labels of those that the replicates do not reach past."""
        limits = np.full((self.replicates.shape[1], 2), np.nan)
        extreme = []
        for at, ((label, original), column) in enumerate(zip(self.original.items(), self.values.T)):
            values = np.sort(column[np.isfinite(column) if method == "normal" else ~np.isnan(column)])
            if len(values) < 2:
                continue
            if method == "normal":
                reach = critical_value(level, np.inf) * values.std(ddof=1)
                limits[at] = 2 * original - values.mean() + np.array([-reach, reach])
            elif values[0] == values[-1] == original:
                limits[at] = original
            else:
                shares = tail_shares(
                    values, original, level, self._acceleration[at] if method == "bca" else None
                )
                limits[at] = [order_statistic(values, share) for share in shares]
                if min(shares[0], 1 - shares[1]) * (len(values) + 1) < 1 - 1e-9:
                    extreme.append(label)
                if method == "basic":
                    limits[at] = 2 * original - limits[at, ::-1]
        return pd.DataFrame(limits, self.replicates.columns, ["conf_low", "conf_high"]), extreme

    def _faults(self) -> list[str]:
        counts = {words: np.count_nonzero(self.status & bit) for bit, words in FAULTS.items()}
        notes = [f"{n:,} of {len(self.status):,} resamples {words}." for words, n in counts.items() if n]
        advice = "Each value is summarised over the resamples that can estimate it."
        if np.isinf(self.values).any():
            advice += " Percentile limits count the infinite estimates too, but the SE and bias cannot."
        return [*notes, advice] if notes else []

    def _table(self) -> Table:
        resamples = self.estimator.resamples
        drawn = f"{resamples.n:,} rows"
        if resamples.cluster is not None:
            drawn = f"{resamples.units:,} clusters ({drawn})"
        if resamples.block > 1:
            drawn += f" in blocks of {resamples.block:,}"
        strata = resamples.stratum.max()
        if strata:
            drawn += f" within {strata + 1:,} strata"
        notes = [f"{resamples.count:,} resamples of {drawn}, seed {resamples.stream.seed}."]
        notes.append("The limits are the 95% percentile interval.")
        fit = self.estimator.fit
        if fit is not None:
            notes.insert(0, f"Model: {fit.formula}")
        if fit is not None and fit.search:
            notes.append("The terms are those that step chose. The search is not repeated in each resample.")
        shown = self.table if self.incomplete else self.table.drop(columns="replicates")
        return Table(shown, notes=notes + self._faults())
