"""Works out the covariance that a `Request` asks for, with fixest's small-sample factors."""

from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from formulacv.contract.capabilities import offers
from formulacv.contract.covariance import Covariance
from formulacv.contract.parametric import Parametric
from formulacv.covariance.clusters import count_of, groupings
from formulacv.covariance.sandwich import sandwich
from formulacv.errors import ArgumentError, DataError
from formulacv.models.fixest.requests import Request
from formulacv.resampling.ids import codes, periods_of


class AbsorbsIntercepts(Protocol):
    """An estimate that may have fixed effects."""

    @property
    def intercepts_rank(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Requested:
    """A request as a function of a fit, so that it serves first stages and refits too."""

    request: Request

    def __call__(self, fit: Parametric) -> Covariance:
        request = self.request
        factors = request.factors
        found, groups = _unadjusted(fit, request)
        n = fit.nobs
        df = fit.df_residual
        if factors.K_fixef == "none":
            df += fit.intercepts_rank if offers(fit, AbsorbsIntercepts) else 0
        elif factors.K_fixef == "nonnested" and found.clusters:
            df = fit.df_within(found.groups)
        factor = 1.0
        if factors.K_adj and request.kind not in ("HC2", "HC3"):
            factor = (n if request.kind in ("hetero", "conley") else n - 1) / df
        if factors.G_adj and groups:
            factor *= groups / (groups - 1)
        if factors.t_df == "min":
            df = found.df if found.clusters else groups - 1 if groups else df
        elif not isinstance(factors.t_df, str):
            df = factors.t_df
        return replace(found, matrix=found.matrix * factor, df=df)


def _unadjusted(fit: Parametric, request: Request) -> tuple[Covariance, int]:
    """The covariance without the factor for K; and the G whose factor it lacks too, or 0."""
    if request.kind == "iid":
        variance = fit.dispersion * fit.df_residual / (fit.nobs - 1)
        return Covariance(variance * np.eye(fit.rank), "IID", fit.df_residual), 0
    if request.kind == "hetero":
        return replace(sandwich(fit, "HC0"), label="heteroskedasticity-robust (HC1)", short="HC1"), 0
    if request.kind in ("HC2", "HC3"):
        return sandwich(fit, request.kind), 0
    if request.kind == "conley":
        from formulacv.covariance.conley import conley

        return conley(fit, *request.variables, **request.options), 0
    if request.kind in ("DK", "NW"):
        return _serial(fit, request)
    return _clustered(fit, request)


def _clustered(fit: Parametric, request: Request) -> tuple[Covariance, int]:
    factors = request.factors
    if factors.G_df == "conventional" and factors.G_adj and len(groupings(request.cluster, fit.sample)) > 1:
        from formulacv.covariance.each_grouping import with_own_factors

        return with_own_factors(fit, request.cluster), 0
    found = sandwich(fit, "HC0", request.cluster)
    count = int(found.df) + 1
    return replace(found, matrix=found.matrix * (count - 1) / count), count


def _serial(fit: Parametric, request: Request) -> tuple[Covariance, int]:
    """Driscoll-Kraay, or Newey-West within a panel's units or on one series; and the number of periods."""
    options = dict(request.options)
    if request.variables and "order_by" in options:
        raise ArgumentError("give the time after the tilde or in order_by=, not both.")
    if len(request.variables) == 2:
        table = fit.sample.table.with_index(request.variables)
        frame = fit.sample.frame.applied_to(table)
        fit = replace(fit, problem=fit.problem.at(replace(fit.sample, frame=frame)))
    elif request.variables:
        options["order_by"] = request.variables[0]
    sample = fit.sample
    time = options.get("order_by")
    if time is None and not sample.table.indexed_by:
        raise ArgumentError(
            "vcov='DK' and 'NW' need index=['firm', 'year'], or each row's time after a tilde, as in "
            "'DK ~ year', 'NW ~ firm + year' or, for one series, 'NW ~ year'."
        )
    if request.kind == "DK":
        found = sandwich(fit, "DK", **options)
        return found, count_of(found.groups[0])
    if time is None:
        periods = codes("time", sample.table.timed().period[sample.rows][fit.weighted_rows])
    else:
        periods = periods_of(sample.capturing("vcov", time).vector("vcov", time).iloc[fit.weighted_rows])
    if time is not None or len(sample.table.indexed_by) == 1:
        if count_of(periods) < len(periods):
            raise DataError(
                "Newey-West on one series needs one row for each time, and some times have several. For a "
                "panel, name the unit too, as in 'NW ~ firm + year'."
            )
        if not options.keys() & {"lag", "bw", "kernel", "prewhite"}:
            # fixest takes the lag that would suit prewhitened scores, though it does not prewhiten them.
            options["lag"] = sandwich(fit, "HAC", prewhite=1, **options).lag
    return sandwich(fit, "HAC", **options), count_of(periods)
