"""The one cross-validation loop: train on some rows and score on others, for each candidate and split."""

from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from formulacv.contract.estimate import Estimate
from formulacv.contract.model import Model
from formulacv.contract.shortcuts import Predictor, Shortcut
from formulacv.errors import ArgumentError, DataError, FormulaCVError, LimitError
from formulacv.formula.language.terms import Terms
from formulacv.memory import check_fits
from formulacv.parallel import run_all, serial_blas
from formulacv.resampling.folds import Folds, Rows
from formulacv.sample.problem import Problem
from formulacv.sample.sample import Sample
from formulacv.selection.engine.fold_errors import FoldErrors, InSample, Results
from formulacv.selection.engine.forecasts import Recursion, steps_ahead
from formulacv.selection.engine.scoring import TRAIN, Scoring, SplitScores
from formulacv.selection.engine.shifted import refuse_shifted_columns

NO_FOLDS = Folds(0, (), "")
# A candidate may be refitted more often than this only if its refits, in all, read at most this many rows.
_MANY_REFITS = 10_000
_MOST_ROWS = 50_000**2


class Point(dict[str, object]):
    """A place in a grid: the value of each variable. `candidate` names what the grid is over."""

    def __init__(self, values: Mapping[str, object] | None = None, candidate: str = "") -> None:
        super().__init__(values or {})
        self.candidate = candidate


@dataclass(frozen=True, eq=False)
class Entry:
    """A candidate, ready to be fitted. `point` is its place in a grid."""

    label: Hashable
    model: Model
    problem: Problem
    point: Point = field(default_factory=Point)
    # Set by the loop, if the test rows are forecasts that build on each other.
    recursion: Recursion | None = None

    def on(self, sample: Sample) -> "Entry":
        """The same candidate on other rows."""
        return replace(self, problem=self.problem.on(sample))

    @property
    def predicting_terms(self) -> Sequence[Terms]:
        """The terms whose values its forecasts read."""
        return self.model.predicting_terms(self.problem.parts)

    def estimate(self) -> Estimate:
        """The fit to all rows."""
        sample = self.problem.sample.fully_learned()
        problem = self.problem if sample is self.problem.sample else self.problem.on(sample)
        return self.model.estimate(self.model.arranged(problem))


@serial_blas()
def cross_validate(
    entries: Sequence[Entry],
    folds: Folds,
    scoring: Scoring,
    n_jobs: int | None = 1,
    *,
    doing: str = "",
    keep_fits: bool = False,
    wholes: bool = True,
) -> FoldErrors:
    """Fit each entry to all rows, and score it on every split. The entries share one sample.

    A model's shortcut fills in what it can, and the rest is refitted. `doing` labels the progress bar.
    Without `wholes`, a fit to all rows is made only if a shortcut needs it.
    """
    sample = entries[0].problem.sample
    if not sample.has_rows and n_jobs not in (None, 1):
        raise ArgumentError("n_jobs does nothing on a Dask DataFrame, which Dask spreads; leave it out.")
    n_jobs = n_jobs if sample.has_rows else 1
    for entry in entries:
        _check_order(entry.model, sample, folds)
    cells = 4 * len(scoring.losses) * len(entries) * len(folds)
    check_fits(
        cells, f"a table of {len(entries):,} candidates in {len(folds):,} splits", "Use fewer of either."
    )
    pending_totals = scoring.totals(sample, folds)
    refuse_shifted_columns(sample, [terms for entry in entries for terms in entry.problem.parts], folds)
    entries = [_forecasting(entry, folds, scoring) for entry in entries] if folds.steps else entries
    shortcuts = [
        entry.recursion.through(shortcut, sample, scoring) if entry.recursion else shortcut
        for entry, shortcut in zip(entries, _shortcuts(entries, folds))
    ]
    totals = pending_totals()
    if not totals.weight[TRAIN].all():
        raise DataError(
            "a training set has no rows of weight above zero; use other folds, or drop those rows."
        )

    start = partial(_start, folds, scoring, keep_fits, wholes)
    # Squared errors that are already known are not worth sending to a worker.
    known = [bool(shortcut and shortcut.squares is not None and scoring.squared) for shortcut in shortcuts]
    jobs = list(zip(entries, shortcuts))
    others = run_all(start, [job for job, done in zip(jobs, known) if not done], n_jobs, doing=doing)
    results = [start(job) if done else next(others) for job, done in zip(jobs, known)]

    for entry, result in zip(entries, results):
        refits = len(result.missing)
        if refits > _MANY_REFITS and refits * len(sample) > _MOST_ROWS:
            with about(entry):
                raise LimitError(
                    f"these folds would refit it {refits:,} times on {len(sample):,} rows, since "
                    "it has no shortcut through them. Use fewer, such as folds=10."
                )
    left = sorted((split, at) for at, result in enumerate(results) for split in result.missing)
    refit = _Refit(
        [replace(entry, model=result.model) for entry, result in zip(entries, results)], folds, scoring
    )
    for scored, (split, at) in zip(run_all(refit, left, n_jobs, doing=doing), left):
        results[at].scored[split] = scored
    return FoldErrors.of(results, totals, sample.retained(folds), scoring, sample)


def in_sample(
    entries: Sequence[Entry],
    scoring: Scoring,
    n_jobs: int | None = 1,
    *,
    doing: str = "",
    keep_fits: bool = False,
) -> FoldErrors:
    """The fits to all rows alone."""
    return cross_validate(entries, NO_FOLDS, scoring, n_jobs, doing=doing, keep_fits=keep_fits)


def hold_out(
    entries: Sequence[Entry],
    scoring: Scoring,
    train: Rows,
    test: Rows,
    n_jobs: int | None = 1,
    doing: str = "",
    steps: int = 0,
) -> tuple[FoldErrors, FoldErrors]:
    """The fits to the positions `train` with their criteria, and the errors of those same fits at `test`."""
    sample = entries[0].problem.sample
    part = sample.part(train)
    trained = in_sample([entry.on(part) for entry in entries], scoring, n_jobs, doing=doing, keep_fits=True)
    return trained, score(trained.fits, sample, test, scoring, steps)


def score(
    fits: Sequence[Estimate], sample: Sample, test: Rows, scoring: Scoring, steps: int = 0
) -> FoldErrors:
    """The errors of fits that are already trained, at some positions of a sample.

    With `steps`, the test rows are the future, and are forecast up to that many periods at a time.
    """
    folds = Folds.one(len(sample), test[:0], test, steps)
    scoring = replace(scoring, training=False)
    results = []
    for fit in fits:
        if fit.model.needs_order and not steps:
            raise _out_of_order(fit.model)
        parts = [design.terms for design in fit.designs] if steps else []
        recursion = Recursion.needed(sample, parts, folds, scoring, steps, fit.model.needs_order)
        scores = _scored(fit, sample, folds, 0, scoring, recursion)()
        results.append(Results(InSample(fit), fit.model, {0: scores}))
    return FoldErrors.of(results, scoring.totals(sample, folds)(), folds, scoring, sample)


def _check_order(model: Model, sample: Sample, folds: Folds) -> None:
    """Refuse folds that do not train on the past and test on the future, if the model needs ordered rows."""
    if not (model.needs_order and len(folds)):
        return
    if not (folds.steps and sample.has_rows):
        raise _out_of_order(model)
    sample.table.timed()
    if steps_ahead(sample, folds).min() < 1:
        raise _out_of_order(model)


def _out_of_order(model: Model) -> ArgumentError:
    return ArgumentError(
        f"{model.label} needs its rows in order of time, so it can only be tested on periods after those "
        "that it was trained on. Use folds=rolling(), or for a single split time=."
    )


def _forecasting(entry: Entry, folds: Folds, scoring: Scoring) -> Entry:
    """The entry with its `recursion`, if its forecasts build on each other."""
    with about(entry):
        recursion = Recursion.needed(entry.problem.sample, entry.predicting_terms, folds, scoring)
        return replace(entry, recursion=recursion)


def _shortcuts(entries: Sequence[Entry], folds: Folds) -> list[Shortcut | None]:
    """Models of one class are asked together, so that they can share their work."""
    places = defaultdict(list)
    for at, entry in enumerate(entries):
        places[type(entry.model)].append(at)
    found: dict[int, Shortcut | None] = {}
    for kind, own in places.items():
        found |= zip(
            own, kind.shortcuts([entries[at].model for at in own], [entries[at].problem for at in own], folds)
        )
    return [found[at] for at in range(len(entries))]


def _start(
    folds: Folds, scoring: Scoring, keep_fit: bool, needed: bool, job: tuple[Entry, Shortcut | None]
) -> Results:
    """An entry's fit to all rows, and its results in the splits that its shortcut covers."""
    entry, shortcut = job
    model = entry.model
    sample = entry.problem.sample
    if not (shortcut or needed):
        return Results(InSample(None), model, {}, range(len(folds)))
    with about(entry), closing(shortcut.fits() if shortcut else _just(entry)) as fits:
        fit = next(fits)
        assert isinstance(fit, Estimate)
        whole = InSample.of(fit, model, scoring, keep_fit or not model.repeatable)
        if shortcut and shortcut.squares is not None and scoring.squared:
            missing = np.isnan(shortcut.squares[TRAIN, :, 0]).nonzero()[0].tolist()
            return Results(whole, model.for_splits(fit), {}, missing, shortcut)
        pending = {
            at: _scored(trained, sample, folds, at, scoring, entry.recursion)
            for at, trained in enumerate(fits)
            if trained
        }
        scored = {split: result() for split, result in pending.items()}
    return Results(whole, model.for_splits(fit), scored, [at for at in range(len(folds)) if at not in scored])


def _just(entry: Entry) -> Generator[Predictor | None, None, None]:
    """What stands for a shortcut's fits where there is none: the fit to all rows, and no split's."""
    yield entry.estimate()


class _Refit:
    """The plain refit of one entry on one split. Entries in a row share the split's training sample."""

    def __init__(self, entries: Sequence[Entry], folds: Folds, scoring: Scoring) -> None:
        self.entries = entries
        self.folds = folds
        self.scoring = scoring
        self.latest: dict[int, Sample] = {}

    def __call__(self, job: tuple[int, int]) -> SplitScores:
        split, at = job
        entry = self.entries[at]
        sample = entry.problem.sample
        with about(entry, lambda: self._training(sample, split)):
            part = self.latest.get(split) or sample.training(*self.folds.find(split))
            self.latest = {split: part}
            fit = entry.model.estimate(entry.model.arranged(entry.problem.on(part)))
            return _scored(fit, sample, self.folds, split, self.scoring, entry.recursion)()

    def _training(self, sample: Sample, split: int) -> str:
        """How an error names a split's training rows: by their last period, if they are a rolling window."""
        timeline = sample.table.timeline if self.folds.steps else None
        if timeline is None:
            return f"trained without fold {split + 1}"
        round, number = self.folds.find(split)
        rows = np.arange(len(timeline))[sample.rows_at(round[number][0])]
        return f"trained up to {timeline.times.iloc[rows[timeline.period[rows].argmax()]]}"


def _scored(
    fit: Predictor, sample: Sample, folds: Folds, split: int, scoring: Scoring, recursion: Recursion | None
) -> Callable[[], SplitScores]:
    """What gives a fit's results on a split. On Dask, one pass serves all that are waiting."""
    tester, caveats = recursion.forecast(fit, sample, split) if recursion else (None, Counter())
    result = scoring.on_split(fit, sample, *folds.find(split), tester)
    caveats.update(fit.caveats)
    return lambda: result()._replace(caveats=result().caveats + caveats)


@contextmanager
def about(entry: Entry, *place: str | Callable[[], str]) -> Iterator[None]:
    """Says which candidate an error comes from. A `place` that takes work to name may be a function."""
    try:
        yield
    except FormulaCVError as error:
        words = [*filter(None, [str(entry.label)]), *(part() if callable(part) else part for part in place)]
        if not words:
            raise
        raise type(error)(f"{', '.join(words)}: {error}") from error.__cause__
