"""A sample that is held back from the search, and a record of each look at it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from formulacv.crossval.candidates import penalised_means
from formulacv.crossval.cv_glmnet import CVGlmnet
from formulacv.crossval.entries import check_measure, set_up
from formulacv.crossval.loop import refit
from formulacv.crossval.task import Candidate, Task
from formulacv.errors import ArgumentError, DataError, check_fraction, warn
from formulacv.formula.design import Design
from formulacv.formula.frame import Frame
from formulacv.formula.parser import Formula
from formulacv.formula.rows import usable_rows
from formulacv.formula.syntax import Node
from formulacv.formula.table import Table as Columns
from formulacv.formula.values import Factor, Floats, Matrix, Rows, numbers
from formulacv.models.families import Family, make_family
from formulacv.models.fit import Fit
from formulacv.models.glm import GlmFit
from formulacv.models.glmnet.fit import GlmnetFit
from formulacv.models.glmnet.inputs import FormulaReader
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.stream import RRandom, as_stream
from formulacv.sample.sample import Sample, gather
from formulacv.sample.tables import Positions, as_rows, deal, rows_at
from formulacv.search.scoring import standard_error
from formulacv.search.subsets import BestSubsets

_WORN = (
    "The held-back rows have been looked at {} times, so this estimate is no longer clean: "
    "any choice made after an earlier look flatters it."
)
_REFIT = "Fit it on .explore, or pass its formula."


@dataclass(frozen=True, repr=False)
class Look(Tabular):
    """One model's error on the held-back rows. `error` is by `measure`, and `se` is its standard error."""

    look: int
    model: str
    n: int
    mse: float
    measure: str
    error: float
    se: float
    notes: tuple[str, ...] = ()

    @property
    def clean(self) -> bool:
        """Whether this was the first look."""
        return self.look == 1

    def __float__(self) -> float:
        return self.error

    def _table(self) -> Table:
        columns = {"n": self.n, "test_mse": self.mse, f"test_{self.measure}": self.error, "test_se": self.se}
        verdict = "This is the first look at the held-back rows." if self.clean else _WORN.format(self.look)
        return Table(pd.DataFrame(columns, [self.model]), notes=[verdict, *self.notes])


class Holdback(Tabular):
    """Hold back a `fraction` of the rows. Search on `explore`, then score the final model with `evaluate`.

    The rows are those of ``split(data, (1 - fraction, fraction))``. `group` holds back whole groups.
    Every look is kept in `looks`, and only the first is clean.

    R: ``explore <- sample(n, floor((1 - fraction) * n))``, and self-restraint.

    >>> from formulacv import Holdback, lm, load_data
    >>> held = Holdback(load_data("auto"), 0.5, seed=1)
    >>> round(held.evaluate(lm("mpg ~ horsepower", held.explore)).mse, 2)
    23.27
    >>> held.looks[["model", "clean"]]
                     model  clean
    look
    1     mpg ~ horsepower   True
    """

    def __init__(
        self, data: Any, fraction: float = 0.25, *, seed: int | RRandom = 1, group: Any = None
    ) -> None:
        self._columns = Columns(data)
        self._frame = self._columns.data
        self._hashes: dict[str, Any] = {}
        self._data, sample = as_rows(data)
        share, self._stream = check_fraction("fraction", fraction), as_stream(seed).copy()
        self._explored, self._held = deal(sample, [1 - share, share], as_stream(seed), group)
        self._looks: list[Look] = []

    @property
    def explore(self) -> Any:
        """The rows to search on, as the same type as the data."""
        return rows_at(self._data, self._explored)

    @property
    def looks(self) -> pd.DataFrame:
        """A row for each look so far: `model n mse measure error se clean`."""
        names = ["look", "model", "n", "mse", "measure", "error", "se", "clean"]
        rows = [[getattr(look, name) for name in names] for look in self._looks]
        return pd.DataFrame(rows, columns=names).set_index("look")

    def evaluate(
        self,
        model: Any,
        *,
        type_measure: str = "mse",
        weights: Any = None,
        family: str | None = None,
        link: str | None = None,
        s: Any = None,
        size: int | str | None = None,
    ) -> Look:
        """Score `model` on the held-back rows, and record the look. From the second look on, this warns.

        `model` is a fit on `explore`: from `lm`, `glm`, `step`, `glmnet` or `cv_glmnet` (at lambda `s`), or
        `regsubsets` (at `size`). One that was trained on held-back rows is refused. It may also be a
        formula or a candidate of `compare`, which is then trained on `explore`, with `family` and `link`.

        A fit's `weights` and `subset` carry over if they were given by name. `weights` is a column, or a
        vector for all of the data.
        """
        untrained = isinstance(model, str | Candidate)
        for name, value, applies, kind in [
            ("s", s, isinstance(model, GlmnetFit | CVGlmnet), "a glmnet fit"),
            ("size", size, isinstance(model, BestSubsets), "a regsubsets result"),
            ("family", family, untrained, "a formula or candidate"),
            ("link", link, untrained, "a formula or candidate"),
        ]:
            if value is not None and not applies:
                raise ArgumentError(f"{name}= is for {kind}; leave it out.")
        if untrained:
            options = {"weights": weights, "family": family or "gaussian", "link": link}
            scored = self._trained_here(model, type_measure, options)
        else:
            scored = self._as_fitted(self._fitted(model, s, size), type_measure, weights)
        self._looks.append(look := scored.look(len(self._looks) + 1, len(self._held)))
        if not look.clean:
            warn(_WORN.format(look.look))
        return look

    def _trained_here(self, model: Any, measure: str, options: dict[str, Any]) -> "_Scored":
        (entry,), task = set_up(model, self._frame, seed=self._stream, type_measure=measure, **options)
        held = np.isin(np.arange(len(self._frame))[task.sample.rows], self._held)
        train, test = np.flatnonzero(~held), np.flatnonzero(held)
        if not task.weights[train].any() or not task.weights[test].any():
            raise DataError("the model needs complete rows, of weight above zero, in both parts of the data.")
        _, found = refit(entry, task, train, test)
        notes = ["The fit has separation, and gives its limiting predictions."] * found.separated
        return _Scored(str(entry.label), task, test, found.predictions, found.unseen, notes)

    def _fitted(self, model: Any, s: Any, size: Any) -> "_Fitted":
        if isinstance(model, GlmnetFit | CVGlmnet):
            found = _penalised(model, s)
        elif isinstance(model, BestSubsets):
            design = model.full.design
            label = f"{design.terms.text}, size {size if isinstance(size, int) else model.best(size)}"
            found = _Fitted(label, design, model.task.sample, partial(model.predictor, size=size))
        elif isinstance(model, Fit):
            sample, linear = model.sample, model.linear
            found = _Fitted(
                model.terms.text, linear.design, sample, lambda *at: model.mean(linear.predictor(*at))
            )
            if isinstance(model, GlmFit):
                response = sample.response(model.terms.left)
                failure = response.used_levels()[0] if isinstance(response, Factor) else None
                found = replace(found, family=model.family, failure=failure)
        else:
            raise ArgumentError(
                "model must be one fit, formula or candidate; for a comparison, pass its .fit(). "
                f"Got {type(model).__name__}."
            )
        self._check_rows(found)
        return found

    def _check_rows(self, found: "_Fitted") -> None:
        """Refuse a fit on other rows than `explore`'s. They are known by value, since labels get reset."""
        theirs, ours, n = found.sample.frame.table, self._columns, len(found.sample)
        shared = [
            name for name in ours.columns if ours.columns.count(name) == theirs.columns.count(name) == 1
        ]
        used = {name for node in found.design.terms.variables for name in node.names()}
        for name in set(shared) - self._hashes.keys():
            self._hashes[name] = _hashed(ours, name)

        def counts(names: list[str]) -> Iterator[Any]:
            """How often each distinct row occurs in the fit, in `explore`, and in the held-back part."""
            hashes = (
                np.concatenate([_hashed(theirs, name)[found.sample.rows], self._hashes[name]])
                for name in names
            )
            kind = pd.factorize(reduce(lambda a, b: a * np.uint64(1_000_003) ^ b, hashes))[0]
            parts = (kind[:n], kind[n:][self._explored], kind[n:][self._held])
            return (np.bincount(part, minlength=len(kind)) for part in parts)

        # Whole rows tell apart those that agree in the model's columns, but the others may have been edited.
        for names in filter(None, (shared, [name for name in shared if name in used])):
            fitted, explored, held = counts(names)
            if leaked := int(np.clip(fitted - explored, 0, held).sum()):
                raise DataError(f"{found.label} was trained on {leaked:,} of the held-back rows. {_REFIT}")
        if used & set(shared) and (strange := int(fitted[explored == 0].sum())):
            raise DataError(
                f"{strange:,} rows of {found.label} are not in .explore. If you changed a column there, the "
                "held-back rows lack the change; write it in the formula."
            )

    def _as_fitted(self, fitted: "_Fitted", measure: str, weights: Any) -> "_Scored":
        terms, family, notes = fitted.design.terms, fitted.family, []
        check_measure(measure, family)
        weighed, subset = fitted.sample.given
        if weights is None and not isinstance(weighed, str | None):
            raise ArgumentError(
                "the fit's weights were a vector, so the held-back rows have none. Pass weights=, as a "
                "column or as a vector for all of the data."
            )
        if not isinstance(subset, str | None):
            notes.append("The fit's subset was a vector, so all of the held-back rows are scored.")
        # Every row is evaluated, so that an event keeps its meaning if the held-back rows have one class.
        _, usable = gather(
            [Formula(terms.left, Node("literal", 1.0))],
            fitted.sample.frame.table.renewed(self._frame, []),
            weights=weighed if weights is None else weights,
            subset=subset if isinstance(subset, str) else None,
        )
        frame, among = fitted.sample.frame.applied_to(self._frame), np.arange(len(self._frame))[usable.rows]
        if not np.isin(among, self._held).any():
            raise DataError("no held-back row has a response and a weight, and meets the fit's subset.")
        rows = usable_rows(frame, terms.predictors, terms.predictors, among[np.isin(among, self._held)])
        kept = usable.weights_at(np.flatnonzero(np.isin(among, np.asarray(rows))))
        task = Task(Sample(frame, rows, kept, in_fold=True), family, measure, terms.left, {}, self._stream)
        predicted, response = fitted.predict(frame, rows), frame[terms.left]
        if isinstance(response, Factor) and fitted.failure not in (None, response.used_levels()[0]):
            if len(response.used_levels()) > 2 or fitted.failure not in response.used_levels():
                raise DataError(
                    f"the fit's response has other levels than {terms.left.text} has here. {_REFIT}"
                )
            predicted = 1 - predicted
        elif isinstance(response, Matrix) and len(response.suffixes) == 2 and fitted.events_second:
            predicted = 1 - predicted
        unseen = int(np.sum(fitted.design.unseen(frame, rows)))
        return _Scored(fitted.label, task, np.arange(len(task.sample)), predicted, unseen, notes)

    def _table(self) -> Table:
        count = len(self._looks)
        sizes = f"{len(self._explored):,} rows to explore, {len(self._held):,} held back"
        notes = [f"{sizes}; seed {self._stream.seed}."]
        notes.append(
            ["No looks yet.", "One look, which is clean."][count]
            if count < 2
            else f"{count} looks: every estimate after the first is no longer clean."
        )
        return Table(self.looks.drop(columns="mse").reset_index(), notes=notes, index=False)


@dataclass(frozen=True, eq=False)
class _Fitted:
    """What scoring needs of a model that is already trained."""

    label: str
    design: Design
    sample: Sample
    predict: Callable[[Frame, Rows], Floats]
    family: Family = make_family("gaussian")  # noqa: RUF009  (it is frozen)
    # The level of a factor response that is not the event.
    failure: Any = None
    # glmnet's event is the second column of counts, and glm's the first.
    events_second: bool = False


class _Scored(NamedTuple):
    label: str
    task: Task
    positions: Positions
    predicted: Floats
    unseen: int
    notes: list[str]

    def look(self, number: int, held: int) -> Look:
        task, at, notes = self.task, self.positions, []
        if len(at) < held:
            notes.append(f"{held - len(at):,} of the {held:,} rows are incomplete or outside the subset.")
        if self.unseen:
            notes.append(
                f"Rows with a level that the fit lacks get the average over levels: {self.unseen:,}."
            )
        mse, error = (task.mean_loss(self.predicted, at, measure) for measure in ("mse", task.measure))
        se = standard_error(task, self.predicted, at)
        return Look(number, self.label, len(at), mse, task.measure, error, se, (*notes, *self.notes))


def _penalised(model: GlmnetFit | CVGlmnet, s: Any) -> _Fitted:
    path = model.glmnet_fit if isinstance(model, CVGlmnet) else model
    if not isinstance(path.reader, FormulaReader) or path.has_offset:
        raise ArgumentError(
            "a glmnet fit must come from a formula, with any offset in it, to be read from the data."
        )
    s = "lambda.1se" if s is None and path is not model else s
    if s is None or np.ndim(s):
        raise ArgumentError("s must be the one lambda to score; a whole path would be many looks at once.")
    design = path.reader.design
    predict = partial(penalised_means, model.coef(s).to_numpy(), design, path.family)
    label = f"glmnet({design.terms.text}, s = {s})"
    return _Fitted(
        label, design, path.reader.sample, predict, make_family(path.family), path.classes[0], True
    )


def _hashed(table: Columns, name: str) -> Any:
    """A hash of each value in a column, whatever its storage type."""
    try:
        value = table.value(name)
    except DataError:
        return np.zeros(len(table), np.uint64)
    if not isinstance(value, Factor):
        return pd.util.hash_array(numbers(value))
    # Codes are the same whether they are stored as numbers or as categories.
    codes = pd.to_numeric(np.array(value.levels, object), errors="coerce").astype(float)
    return pd.util.hash_array(
        value.labels() if np.isnan(codes).any() else np.append(codes, np.nan)[value.codes]
    )
