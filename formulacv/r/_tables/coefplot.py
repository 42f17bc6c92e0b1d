"""The arguments of fixest's `coefplot` and `iplot`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from formulacv.errors import ArgumentError, check_flag, check_fraction, checked
from formulacv.inference.tables.plots import coefficient_plot, event_plot
from formulacv.inference.tables.readers import read_columns, without_prefix
from formulacv.inference.tables.terms import in_order_of_appearance
from formulacv.inputs import Column
from formulacv.r._tables import fixest_names
from formulacv.report.plots.axes import literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@checked
def iplot(
    *fits: object,
    i_select: int = 1,
    vcov: object = None,
    cluster: Column | None = None,
    dict: Mapping[str, str] | None = None,
    keep: object = None,
    drop: object = None,
    order: object = None,
    ci_level: float | None = None,
    level: float | None = None,
    pt_join: bool = False,
    ref_line: bool | float = True,
    main: str | None = None,
    xlab: str | None = None,
    ylab: str | None = None,
    xlim: Sequence[float] | None = None,
    ylim: Sequence[float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The event-study plot of an `i()` term, for one fit, a list, or a dict whose keys make the legend.

    `keep`, `drop` and `order` go by the levels. `level` is another name for `ci_level`. Returns the axes.

    R: ``fixest::iplot(list(fit1, fit2))``

    >>> from formulacv.r import feols, iplot, load_data
    >>> fit = feols("invest ~ i(year, value, ref = 1940) | firm + year", load_data("grunfeld"))
    >>> iplot({"IID": fit, "Robust": fit.robust()}, main="Investment", ci_level=0.9).get_title()
    'Investment'
    """
    columns = fixest_names.with_covariances("iplot", read_columns("iplot", fits, False), vcov, cluster)
    name = fixest_names.Dictionary(dict, False)

    def choose(levels: list[str]) -> list[str]:
        return list(fixest_names.chosen({level: name(level) for level in levels}, keep, drop, order))

    ax = event_plot(
        columns,
        _level(ci_level, level),
        ax,
        which=i_select,
        choose=choose,
        label=name,
        joined=check_flag("pt_join", pt_join),
        reference_line=ref_line,
    )
    return _finished(ax, main, xlab, ylab, xlim, ylim)


@checked
def coefplot(
    *fits: object,
    vcov: object = None,
    cluster: Column | None = None,
    horiz: bool = False,
    dict: Mapping[str, str] | None = None,
    keep: object = None,
    drop: object = None,
    order: object = None,
    ci_level: float | None = None,
    level: float | None = None,
    main: str | None = None,
    xlab: str | None = None,
    ylab: str | None = None,
    xlim: Sequence[float] | None = None,
    ylim: Sequence[float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each coefficient with its interval, for any results that a table takes. Returns the axes.

    `dict`, `keep`, `drop` and `order` are as in `etable`. `level` is another name for `ci_level`.

    R: ``fixest::coefplot(list(fit1, fit2))``

    >>> from formulacv.r import coefplot, lm, load_data
    >>> fit = lm("invest ~ value + capital", load_data("grunfeld"))
    >>> [tick.get_text() for tick in coefplot([fit, fit.robust()], drop="Constant").get_xticklabels()]
    ['value', 'capital']
    """
    columns = fixest_names.with_covariances("coefplot", read_columns("coefplot", fits, False), vcov, cluster)
    columns = fixest_names.with_shared_interactions([without_prefix(column) for column in columns])
    name = fixest_names.Dictionary(dict, False)
    labels = fixest_names.chosen(
        {term: name(term) for term in in_order_of_appearance(columns)}, keep, drop, order
    )
    horizontal = check_flag("horiz", horiz)
    ax = coefficient_plot(columns, labels, _level(ci_level, level), ax, label=name, horizontal=horizontal)
    return _finished(ax, main, xlab, ylab, xlim, ylim)


def _level(ci_level: float | None, level: float | None) -> float:
    if ci_level is not None and level is not None:
        raise ArgumentError("give ci_level= or level=, not both.")
    given = level if ci_level is None else ci_level
    return 0.95 if given is None else check_fraction("ci_level", given)


def _finished(ax: Axes, main: Any, xlab: Any, ylab: Any, xlim: Any, ylim: Any) -> Axes:
    if main:
        # It goes above any note on missing intervals.
        ax.set_title(literal(main), y=1.06 if ax.get_title("left") else None)
    if xlab is not None:
        ax.set_xlabel(literal(xlab))
    if ylab is not None:
        ax.set_ylabel(literal(ylab))
    for name, limits in {"xlim": xlim, "ylim": ylim}.items():
        if limits is not None:
            try:
                low, high = map(float, limits)
            except (TypeError, ValueError):
                raise ArgumentError(f"{name} must be two numbers; got {limits!r}.") from None
            ax.set(**{name: (low, high)})
    return ax
