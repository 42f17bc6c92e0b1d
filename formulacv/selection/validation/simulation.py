"""The bias-variance decomposition, by simulation from a known truth."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from formulacv.compat import snapshot
from formulacv.errors import ArgumentError, DataError, FitError, check_count, checked
from formulacv.formula.api import constant
from formulacv.formula.frame import Frame
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.table import Table as Columns
from formulacv.formula.values import Floats
from formulacv.inputs import Data
from formulacv.parallel import check_jobs, run_all
from formulacv.report.tables import Table, Tabular
from formulacv.resampling.schemes import KFold
from formulacv.resampling.seeds import Seed, as_stream
from formulacv.sample.sample import Sample
from formulacv.selection.comparison.entries import set_up
from formulacv.selection.comparison.grids import list_candidates, name_candidates
from formulacv.selection.comparison.table import candidate_axis, in_sample_columns, labelled, least
from formulacv.selection.engine.fold_errors import mean_and_se
from formulacv.selection.engine.loop import Entry, in_sample, score
from formulacv.selection.engine.scoring import Scoring

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The most simulated values to hold at once.
_BATCH = 2**21


@checked
def bias_variance(
    candidates: object,
    data: Data | None,
    *,
    truth: object,
    sd: object = 1.0,
    grid: dict[str, Any] | None = None,
    test: Data | None = None,
    R: int = 200,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> "BiasVariance":
    """Simulate `R` training sets from a known model, and split each candidate's test MSE into three parts.

    - `candidates` and `grid` are as in `compare`. Their response is simulated as `truth` plus normal noise.
    - `data` holds the predictors, which stay fixed. Or it is a function that takes an `RRandom` and draws
      them afresh for each training set.
    - `truth` and the noise's `sd` are each a number, an R expression or a function of the predictors' frame.
    - `test` holds the predictors at which errors are measured: by default `data`, or its first draw.

    The test MSE is the expectation over the test rows' own noise, so it is exactly the sum of the parts.

    R: ``replicate(R, {y <- truth + rnorm(n, 0, sd); predict(lm(formula), test)})``

    >>> import numpy as np
    >>> from formulacv import bias_variance
    >>> x = {"x": np.linspace(0, 3, 50)}
    >>> bias_variance("y ~ poly(x, d)", x, truth="sin(2 * x)", sd=0.5, grid={"d": range(1, 9)}).best()
    'd=3'
    """
    check_jobs(n_jobs)
    count = check_count("R", R, 2)
    stream = as_stream(seed)
    candidates = list(candidates) if isinstance(candidates, Iterator) else candidates
    listed = list_candidates(name_candidates(candidates), grid)
    responses = {part.left for _, model, _ in listed for part in model.formulas}
    names = {node.value if node and node.kind == "name" else None for node in responses}
    if len(names) > 1 or None in names:
        raise ArgumentError(
            "every formula needs the same plain name before its ~, which is the one simulated."
        )
    world = _World(str(names.pop()), truth, sd)
    inner = stream.copy()
    fixed = None if callable(data) else world.at(data)

    def drawn() -> _Points:
        """The predictors of a training set."""
        return world.at(data(stream) if callable(data) else data)

    tested = world.at(test) if test is not None else fixed or drawn()
    first = drawn() if fixed is None else fixed
    # Rows that are both trained and tested on appear once, since a panel cannot have a period twice.
    further = None if tested is fixed else tested
    noiseless = _joined(world.response, first.frame, first.mean, further)
    entries, setting = set_up(candidates, noiseless, KFold(10), grid=grid, seed=inner)
    sample = entries[0].problem.sample
    n = len(first.mean)
    if sample.dropped:
        raise DataError(f"{sample.dropped:,} rows of the predictors are incomplete; drop them first.")
    part = sample.part(np.arange(n))
    smoothers = {
        at: entry.model.smoother(entry.problem.on(part), part.frame)
        for at, entry in enumerate(entries)
        if fixed
    }
    others = [at for at in range(len(entries)) if not smoothers.get(at)]
    refit = partial(_refitted, [entries[at] for at in others], setting.scoring, world.response, further)

    def samples() -> Iterator[list[tuple[_Points, Floats]]]:
        step = max(_BATCH // (len(sample) * max(len(others), 1)), 1)
        for start in range(0, count, step):
            size = min(step, count - start)
            if fixed:
                ys = stream.rnorm(size * len(fixed.mean), fixed.mean, fixed.sd).reshape(size, -1)
                yield [(fixed, y) for y in ys]
            else:
                each = (drawn() if start + at else first for at in range(size))
                yield [(points, stream.rnorm(len(points.mean), points.mean, points.sd)) for points in each]

    tallies = [_Tally(tested.mean) for _ in entries]
    for batch in samples():
        ys = np.array([y for _, y in batch]) if smoothers else np.empty(0)
        for at, smoother in smoothers.items():
            if smoother:
                df, predicted = smoother(ys)
                train = np.mean((ys - predicted[:, :n]) ** 2, axis=1)
                tallies[at].add(np.full(len(ys), df), train, predicted[:, n:] if further else predicted)
        jobs = [(points.frame, y) for points, y in batch] if others else []
        for found in run_all(refit, jobs, n_jobs, doing="Simulating"):
            for at, (df, train, predicted) in zip(others, found):
                tallies[at].add(np.array([df]), np.array([train]), predicted[None])
    rows = [tally.row(float(np.mean(tested.sd**2))) for tally in tallies]
    table = labelled(entries, {name: np.array([row[name] for row in rows]) for name in rows[0]})
    design = "the same predictors" if fixed else "fresh predictors"
    note = f"{count:,} training sets of {len(first.mean):,} rows with {design}; "
    return BiasVariance(
        table, *candidate_axis(entries), f"{note}{len(tested.mean):,} test rows; seed {stream.seed}."
    )


@dataclass(frozen=True, eq=False)
class _Points:
    """Some rows of predictors, with the response's true mean and noise at each."""

    frame: pd.DataFrame
    mean: Floats
    sd: Floats


class _World(NamedTuple):
    """The known model that the responses are drawn from."""

    response: str
    truth: object
    sd: object

    def at(self, data: Data | None) -> _Points:
        table = Columns(data)
        if not len(table):
            raise DataError("the predictors have no rows; pass a data frame or a dict of columns.")
        mean = _on_rows("truth", self.truth, table)
        sd = _on_rows("sd", self.sd, table)
        if sd.min() < 0:
            raise ArgumentError(f"sd must be 0 or more; got {sd.min():g}.")
        return _Points(table.whole(), mean, sd)


def _joined(response: str, train: pd.DataFrame, y: Floats, tested: _Points | None) -> pd.DataFrame:
    """The training rows, then any other test rows, whose response is never used."""
    if tested is None:
        return train.assign(**{response: y})
    both = pd.concat([train, tested.frame])
    both[response] = np.concatenate([y, tested.mean])
    return both


def _on_rows(name: str, given: object, table: Columns) -> Floats:
    """A number, an expression or a function, as a value for each row."""
    if isinstance(given, str) and not parse_expression(given).names():
        given = constant(given)
    elif isinstance(given, str):
        given = Sample(Frame(table)).capturing(name, given).vector(name, given)
    elif callable(given):
        given = given(snapshot(table.whole()))
    elif not isinstance(given, Real):
        raise ArgumentError(
            f"{name} must be a number, an R expression or a function; got {type(given).__name__}."
        )
    try:
        values = np.broadcast_to(np.ravel(np.asarray(given, float)), len(table))
    except (TypeError, ValueError):
        values = np.array([np.nan])
    if not np.isfinite(values).all():
        raise DataError(f"{name} must give a finite number for each of the {len(table):,} rows.")
    return values


def _refitted(
    entries: Sequence[Entry],
    scoring: Scoring,
    response: str,
    tested: _Points | None,
    drawn: tuple[pd.DataFrame, Floats],
) -> list[tuple[float, float, Floats]]:
    """Each entry's df, training MSE and test predictions, for one training set."""
    frame, y = drawn
    own = entries[0].problem.sample.table
    table = own.renewed(_joined(response, frame, y, tested), []).with_index(own.indexed_by)
    train, test = np.split(np.arange(len(table)), [len(y)])
    whole = Sample(Frame(table, train))
    part = Sample(whole.frame, train, origin=whole.rows)
    trained = in_sample([entry.on(part) for entry in entries], scoring, keep_fits=True)
    errors = score(trained.fits, whole, test if tested else train, scoring)
    columns = in_sample_columns(trained)
    return list(zip(columns["df"], columns["train_mse"], errors.predictions().T))


class _Tally:
    """One candidate's running sums. Predictions are measured from the first set's, to keep their digits."""

    def __init__(self, truth: Floats) -> None:
        self.truth = truth
        self.total = np.zeros(len(truth))
        self.squares = 0.0
        self.origin = truth
        self.sets: list[Floats] = []

    def add(self, df: Floats, train: Floats, predicted: Floats) -> None:
        if not self.sets:
            self.origin = predicted[0].copy()
        moved = predicted - self.origin
        self.total += moved.sum(axis=0)
        self.squares += float(np.mean(moved**2, axis=1).sum())
        self.sets.append(np.c_[df, train, np.mean((predicted - self.truth) ** 2, axis=1)])

    def row(self, noise: float) -> dict[str, float]:
        sets = np.concatenate(self.sets)
        df, train, test = sets.mean(axis=0)
        errors = mean_and_se(sets, np.ones(len(sets)))[1]
        mean = self.total / len(sets)
        return {
            "df": df,
            "bias2": float(np.mean((mean + self.origin - self.truth) ** 2)),
            "variance": self.squares / len(sets) - float(np.mean(mean**2)),
            "noise": noise,
            "train_mse": train,
            "test_mse": test + noise,
            "test_se": errors[2],
        }


@dataclass(frozen=True, eq=False, repr=False)
class BiasVariance(Tabular):
    """What `bias_variance` returns. `table` has `df bias2 variance noise train_mse test_mse test_se`."""

    table: pd.DataFrame
    x: list[Any]
    xlabel: str
    description: str

    def best(self) -> Hashable:
        """The label of the candidate with the least test MSE."""
        at = least(self.table["test_mse"].to_numpy())
        if at is None:
            raise FitError("no candidate has a test MSE, since a term is undefined for some of the rows.")
        return self.table.index[at]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Squared bias, variance and noise, with the test MSE that they sum to; returns the axes."""
        from formulacv.report.plots.searches import decomposition

        return decomposition(self.x, self.table, xlabel=self.xlabel, ax=ax)

    def _table(self) -> Table:
        best = least(self.table["test_mse"].to_numpy())
        picks = set() if best is None or len(self.table) == 1 else {(best, "test_mse")}
        notes = [self.description, "test_mse is bias2 + variance + noise; test_se is its simulation error."]
        return Table(self.table.loc[:, "df":], picks, notes, legend="the least")
