"""Makes the sample for some formulas. This is where the caller's variables are captured."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from formulacv.compat import snapshot
from formulacv.errors import ArgumentError, DataError, FormulaError, LimitError
from formulacv.formula.calendar.timeline import Timeline
from formulacv.formula.design.design import Design
from formulacv.formula.forecasts import fill_with_forecasts
from formulacv.formula.frame import Frame
from formulacv.formula.functions.groups import PANEL_MEANS, with_panel_groups
from formulacv.formula.functions.lags import TIMED
from formulacv.formula.language.parser import Formula, parse_formula
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import OFFSET_ARGUMENT, OFFSET_VECTOR, Terms, expand
from formulacv.formula.rows import complete_rows, rows_of_formulas
from formulacv.formula.storage import is_dask
from formulacv.formula.table import Table, caller_scope
from formulacv.formula.values import EVERY_ROW, Factor, Floats, Rows, Value
from formulacv.inputs import Column, Data, TimeIndex
from formulacv.resampling.given import GivenIds
from formulacv.resampling.schemes import INDEX_TIME, Rolling, Scheme
from formulacv.sample.arguments import as_series, as_weights, check_weights, expression, subset_rows
from formulacv.sample.missing import with_na_action
from formulacv.sample.partitioned.passes import PartitionedTable
from formulacv.sample.partitioned.sample import partitioned_sample
from formulacv.sample.sample import Sample

# A factor under the dot that has more levels than this may be refused as an id.
_FEW_LEVELS = 500


def as_table(data: Data | None) -> Table:
    """The user's data, in memory or in Dask's partitions, as a table."""
    if isinstance(data, Table):
        return data
    return PartitionedTable.of(data) if is_dask(data) else Table(data)


def gather(
    formulas: Sequence[str | Formula],
    data: Data | None,
    *,
    weights: Column | None = None,
    subset: Column | None = None,
    offset: Column | None = None,
    index: TimeIndex | None = None,
    schemes: Sequence[Scheme] = (),
    relearn: bool = False,
    within: Sample | None = None,
    subset_first: bool = False,
    needs_time: bool = False,
    na_action: str = "na.omit",
) -> tuple[list[Terms], Sample]:
    """Expand the formulas and find the rows that are complete for all of them.

    `schemes` are the ways in which rows will be held out, the outer one first. As in R, a term such as
    `scale(x)` learns from every row of the data; with `subset_first`, from those that meet `subset`; and with
    `relearn`, from the sample's alone. `within` is a sample of the same data, whose rows are the only ones to
    use. `index` names the time, or the unit and the time, for `sample.table.timeline`. Without it, lags and
    a model that `needs_time` go by the time that the folds roll over.
    """
    table = as_table(data).with_index(index)
    parsed = [_with_offset(_with_response(formula), offset, table) for formula in formulas]
    parsed = [knowing_panel(formula, table) for formula in parsed]
    arguments = [("weights", weights), ("subset", subset)]
    arguments += [("folds", column) for scheme in schemes for column in scheme.columns]
    options = [expression(*argument, table) for argument in arguments]
    nodes = [*(side for formula in parsed for side in formula.sides), *filter(None, options)]
    table = table.capturing(nodes, None if offset is None else {**caller_scope(), OFFSET_VECTOR: offset})
    # A column of fold ids is no predictor, so the dot leaves it out.
    ids = options[2] if schemes and isinstance(schemes[0], GivenIds) else None
    columns = table.columns
    if ids and ids.kind == "name":
        columns = [name for name in columns if name != ids.value]
    expanded = [expand(_knowing_columns(formula, table), columns) for formula in parsed]
    if schemes:
        _refuse_earlier_fits(expanded, table)
    mentioning_time = (node for node in nodes if TIMED & node.mentions.functions)
    timed = [piece for node in mentioning_time for piece in node.walk() if table.is_timed(piece)]
    if isinstance(table, PartitionedTable):
        for node in timed:
            raise node.error(f"{node.function}() cannot cross Dask's partitions. Make the column first.")
        partitioned = partitioned_sample(table, expanded, [*arguments, ("offset", offset)], ids, relearn)
        return expanded, with_na_action(partitioned, na_action, subset)

    if table.indexed_by:
        table.timed()
    elif (timed or needs_time) and schemes and table.timeline is None:
        table = _timed_by(schemes[0], table)
    among = EVERY_ROW if within is None else within.rows
    sample = rows_for(Frame(table), expanded, weights, subset, among, subset_first)
    sample = with_na_action(sample, na_action, subset)
    for formula, terms in zip(parsed, expanded):
        _refuse_ids(formula, terms, sample)
        if timed:
            _refuse_lag_zero(terms, sample.frame)
    if within is None and not (schemes or relearn):
        return expanded, sample
    relearn = relearn or (within is not None and within.frame.relearning)
    frame = sample.frame
    if relearn and not isinstance(sample.rows, slice):
        frame = frame.relearned(sample.rows)
    # Errors in scale(y) can be added up only if every fold means the same by it.
    frame = frame.fixing([terms.left for terms in expanded]) if schemes else frame
    return expanded, replace(
        sample,
        frame=frame,
        pinned=relearn or within is not None,
        coded_on=None if within is None else within.coded_on,
    )


def rows_for(
    frame: Frame,
    formulas: Sequence[Terms],
    weigh_by: object,
    subset: Column | None,
    within: Rows = EVERY_ROW,
    subset_first: bool = False,
) -> Sample:
    """The sample of a frame's rows that meet `subset`, and are complete for the formulas and weights."""
    weights = None if weigh_by is None else as_weights(Sample(frame).argument("weights", weigh_by))
    condition = None if subset is None else Sample(frame).argument("subset", subset)
    chosen, undecided = (EVERY_ROW, 0) if condition is None else subset_rows(condition, subset, len(frame))
    if subset_first and not isinstance(chosen, slice):
        frame = frame.relearned(chosen, training=False)
    if not isinstance(within, slice):
        chosen = within if isinstance(chosen, slice) else within[np.isin(within, chosen)]
        undecided = 0
        if not len(chosen):
            raise DataError(
                "subset is true for none of the rows to use. For a refit, pass data= to leave them."
            )
    among = chosen
    if weights is not None and np.isnan(weights[chosen]).any():
        among = np.arange(len(frame))[chosen][~np.isnan(weights[chosen])]
        if not len(among):
            raise DataError("the weights are missing in every row.")
    rows = rows_of_formulas(frame, formulas, among)
    kept = None if weights is None else weights[rows]
    if kept is not None:
        check_weights(kept)
    dropped = undecided + (0 if rows is chosen else len(Sample(frame, chosen)) - len(Sample(frame, rows)))
    return Sample(frame, rows, kept, dropped, (_kept(weigh_by, weights), _kept(subset, condition)))


def new_sample(
    old: Sample,
    formulas: Sequence[Terms],
    data: Data | None,
    weights: Column | None = None,
    within: Rows = EVERY_ROW,
) -> Sample:
    """Rows of other data to score models on, read with all that the terms learned on `old` frozen.

    The weights and the subset carry over if they were given by name.
    """
    weighed, subset = old.given
    if weights is None and not isinstance(weighed, str | None):
        raise ArgumentError(
            "the weights were a vector, so the new rows have none. Pass weights=, as a column or as a vector "
            "for all of the data."
        )
    weights = weighed if weights is None else weights
    subset = subset if isinstance(subset, str) else None
    frame = Sample(old.frame.applied_to(data)).capturing("weights", weights).frame
    # A variable that the formula removes with a minus is not needed.
    needed = [replace(terms, variables=(terms.left, *terms.predictors)) for terms in formulas]
    return replace(rows_for(frame, needed, weights, subset, within), origin=within)


def new_rows(
    designs: Sequence[Design],
    frame: Frame,
    newdata: Data | None,
    means: Callable[[Frame, Rows], Floats] | None = None,
) -> tuple[Frame, Rows]:
    """New data as a frame with everything learned frozen, and the rows that can be predicted.

    `means` forecasts the response where the new data lacks it, for the lags of later rows.
    """
    new = frame.applied_to(newdata)
    predictors = [node for design in designs for node in design.terms.predictors]
    if means and new.reaches_back:
        fill_with_forecasts(new, designs[0].terms.left, predictors, means)
    rows = complete_rows(new, predictors)
    for factor in (factor for design in designs for factor in design.factors):
        factor.check_known(new, rows)
    return new, rows


def _timed_by(scheme: Scheme, table: Table) -> Table:
    """With no other index, lags go by the time that the folds roll over."""
    time = scheme.time if isinstance(scheme, Rolling) else None
    if isinstance(time, str) and time == INDEX_TIME:
        raise ArgumentError("rolling needs a time: name its column, as in rolling('year'), or pass index=.")
    if time is None or (isinstance(time, str) and time in table):
        return table.with_index(time)
    table.timeline = Timeline(as_series(Sample(Frame(table)).argument("time", time)).rename("time"))
    return table


def _with_response(formula: str | Formula) -> Formula:
    parsed = formula if isinstance(formula, Formula) else parse_formula(formula)
    if parsed.left is None:
        raise FormulaError(f"{parsed.text} has no response; put it before the ~, as in y ~ x.")
    return parsed


def _with_offset(formula: Formula, offset: Column | None, table: Table) -> Formula:
    """As a term, an offset is checked like any other, and `predict` reads it from the new data."""
    if offset is None:
        return formula
    inner = expression("offset", offset, table)
    inner = inner or Node("name", OFFSET_VECTOR, source=OFFSET_VECTOR, end=len(OFFSET_VECTOR))
    spelling = f"offset({inner.text})"
    term = replace(
        inner, kind="call", value=OFFSET_ARGUMENT, args=(inner,), labels=(None,), spelling=spelling
    )
    right = replace(formula.right, kind="chain", value=("+",), args=(formula.right, term), labels=())
    return replace(formula, right=right)


def knowing_panel(formula: Formula, table: Table) -> Formula:
    """The formula, in which plm's `Between` and `Within` know the panel's unit and time."""
    if not any(PANEL_MEANS & side.mentions.functions for side in formula.sides):
        return formula
    index = table.indexed_by or tuple(table.index.names)
    if len(index) != 2 or None in index:
        return formula
    left = formula.left and with_panel_groups(formula.left, index)
    return replace(formula, left=left, right=with_panel_groups(formula.right, index))


def _knowing_columns(formula: Formula, table: Table) -> Formula:
    """The formula, with what its claimed terms need in order to tell `by = g` from `k = size`."""
    if not formula.claims.names:
        return formula
    columns = {node.key for node in formula.right.walk() if node.kind == "name" and node.value in table}
    columns |= {key for key, value in table.outside.items() if len(value) == len(table)}
    return replace(formula, claims=replace(formula.claims, columns=frozenset(columns)))


def _kept(given: object, value: Value | None) -> object:
    """What a refit needs of an argument. A Series keeps its labels, for data that comes in another order."""
    if isinstance(given, pd.Series):
        return snapshot(given)
    return given if isinstance(given, str) else value


def _refuse_earlier_fits(formulas: Sequence[Terms], table: Table) -> None:
    """An earlier fit's values would carry the test rows' responses into the predictors."""
    predictors = (node for terms in formulas for node in terms.predictors) if table.of_fits else ()
    for node in (inner for outer in predictors for inner in outer.walk()):
        if node.key in table.of_fits:
            raise node.error(
                f"{node.text} comes from a fit that saw every row, so it cannot be cross-validated. "
                "Put that fit's own terms in the formula instead."
            )


def _refuse_lag_zero(terms: Terms, frame: Frame) -> None:
    """A lag of 0 would put the response among its own predictors."""
    for node in filter(frame.table.is_timed, terms.predictors):
        shift = frame.shift(node)
        if shift and 0 in shift.lags and frame.sources(node)[0].bare.key == terms.left.bare.key:
            raise node.error(
                f"lag 0 in {node.text} is the response itself. Start at lag 1. Since 1:0 counts down, a "
                "model with no lags needs a formula of its own."
            )


def _refuse_ids(formula: Formula, terms: Terms, sample: Sample) -> None:
    """A column of ids that came in by the dot would take minutes to fit, and would explain nothing."""
    for node in terms.predictors if terms.dotted and len(sample) > _FEW_LEVELS else ():
        value = sample.frame[node]
        if not isinstance(value, Factor) or node.kind != "name" or node.value in formula.right.names():
            continue
        alone = np.count_nonzero(value.counts(sample.rows) == 1)
        if alone > max(_FEW_LEVELS, len(sample) / 2):
            raise node.error(
                f"the dot takes in {node.text}, which looks like an id: {alone:,} of its levels have one row "
                f"each. Write . - {node.text}, or name it in the formula if you do want a dummy for each.",
                LimitError,
            )
