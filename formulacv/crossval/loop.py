"""The one cross-validation loop: train on some rows, predict the others, for each candidate and split."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from formulacv.crossval.glm_shortcut import WarmGlm
from formulacv.crossval.shortcuts import Shortcut, shortcuts
from formulacv.crossval.task import Entry, Plain, Task, Trained
from formulacv.errors import DataError, FormulaCVError
from formulacv.formula.terms import Terms
from formulacv.formula.values import EVERY_ROW, Floats
from formulacv.parallel import run_all, serial_blas
from formulacv.resampling.folds import Folds


@dataclass(frozen=True, eq=False)
class Whole:
    """A candidate trained on all rows. `result` is None for a plain fit, which is made again on request."""

    df: float
    criteria: dict[str, float]
    mse: float
    loss: float
    result: Any = None
    winner: Terms | None = None
    separated: bool = False

    @classmethod
    def from_rss(cls, terms: Terms, rank: int, rss: float, task: Task) -> "Whole":
        mse = rss / task.weights.sum()
        return cls(rank, task.criteria(terms, rank, rss=rss), mse, mse)


class Refit(NamedTuple):
    """One candidate on one split. `errors` are the training and test MSE, then the training and test loss."""

    errors: tuple[float, float, float, float]
    predictions: Floats
    unseen: int = 0
    separated: bool = False
    inestimable: int = 0


# What is said under a table of each of `Refit`'s counts.
DOUBTS = {
    "unseen": "Test rows with a level that their training rows lack get the average over levels",
    "inestimable": "Test rows that a rank-deficient fit cannot determine take its NA coefficients as 0",
    "separated": "Training sets with separation give their limiting predictions",
}


@dataclass(frozen=True, eq=False)
class Scores:
    """One candidate's results. `errors` has a row for each split, laid out as in `Refit`."""

    whole: Whole
    errors: Floats
    shortcut: Shortcut | None = None
    refits: dict[int, Refit] = field(default_factory=dict)

    def predictions(self, task: Task, folds: Folds) -> Floats:
        """For the test rows, split after split."""
        if self.shortcut is None:
            return np.concatenate([self.refits[split].predictions for split in range(len(folds))])
        predicted, ends = self.shortcut.predictions(task, folds), np.cumsum(folds.n_test)
        for split, refit in self.refits.items():
            predicted[ends[split] - len(refit.predictions) : ends[split]] = refit.predictions
        return predicted


@serial_blas()
def cross_validate(
    entries: Sequence[Entry], task: Task, folds: Folds, n_jobs: int | None = 1, *, doing: str = ""
) -> list[Scores]:
    """Score every entry on every split. A shortcut fills in what it can, and the rest is refitted."""
    train_weight, test_weight = folds.totals(task.weights)
    if not train_weight.all():
        raise DataError(
            "a training set has no rows of weight above zero; use other folds, or drop those rows."
        )
    plain = task.by_rss(entries)
    quick = shortcuts(plain, task, folds) if plain else {}
    errors = np.full((len(entries), len(folds), 4), np.nan)
    wholes: dict[int, Whole] = {}
    for at, shortcut in quick.items():
        solution = shortcut.linear.solution
        wholes[at] = Whole.from_rss(plain[at], solution.rank, solution.rss, task)
        with np.errstate(invalid="ignore"):
            errors[at, :, ::2] = (shortcut.train_rss / train_weight)[:, None]
            errors[at, :, 1::2] = (shortcut.test_rss / test_weight)[:, None]

    refits: list[dict[int, Refit]] = [{} for _ in entries]
    if not task.family.is_linear:
        plain = {at: one.terms[0] for at, one in enumerate(entries) if isinstance(one.candidate, Plain)}
        warmed = run_all(partial(_warm_refits, task, folds), list(plain.values()), n_jobs, doing=doing)
        for found, at in zip(warmed, plain):
            if found:
                wholes[at], refits[at] = found
                errors[at, list(refits[at])] = np.reshape(
                    [one.errors for one in refits[at].values()], (-1, 4)
                )

    jobs: list[tuple[int, int | None]] = [(at, None) for at in range(len(entries)) if at not in wholes]
    jobs += [(at, split) for split, at in np.argwhere(np.isnan(errors[:, :, 0]).T).tolist()]
    results = run_all(partial(_run, entries, task, folds), jobs, n_jobs, doing=doing)
    for result, (at, split) in zip(results, jobs):
        if isinstance(result, Whole):
            wholes[at] = result
        elif split is not None:
            refits[at][split], errors[at, split] = result, result.errors
    if all(whole.separated for whole in wholes.values()) and not task.sample.in_fold:
        # There is nothing to set them beside, so let the fit say what is wrong.
        task.fit(wholes[0].winner or entries[0].terms[0])
    return [Scores(wholes[at], errors[at], quick.get(at), refits[at]) for at in range(len(entries))]


def in_sample(entry: Entry, task: Task) -> Whole:
    """Train on all of the task's rows, and score on the same."""
    trained = entry.candidate.train(entry.terms, replace(task, limits=True))
    df, predicted = trained.df(), task.predictions(trained, EVERY_ROW)
    fitted = trained.predict(task.sample.rows) if task.scales else predicted
    criteria = task.criteria(trained.design.terms, df, fitted=fitted)
    return Whole(
        df,
        criteria,
        task.mean_loss(predicted, EVERY_ROW, "mse"),
        task.mean_loss(predicted, EVERY_ROW),
        None if isinstance(entry.candidate, Plain) or trained.separated else trained.result,
        trained.winner,
        trained.separated,
    )


def refit(entry: Entry, task: Task, train: Any, test: Any) -> tuple[Trained, Refit]:
    """Train at the positions `train`, with every term learned from them alone, and score at `test`."""
    part = task.part(train)
    trained = entry.candidate.train(entry.terms, part)
    predicted = task.predictions(trained, train)
    if np.isnan(predicted[test]).any():
        raise DataError("some test rows have no prediction: a learned term, or the link, is undefined there.")
    rows = task.sample.rows_at(test)
    unseen = np.asarray(trained.design.unseen(part.sample.frame, rows))
    doubts = int(unseen.sum()), trained.separated, int((trained.inestimable(rows) & ~unseen).sum())
    return trained, Refit(_errors(task, predicted, train, test), predicted[test], *doubts)


def _errors(task: Task, predicted: Floats, train: Any, test: Any) -> tuple[float, float, float, float]:
    measures = dict.fromkeys(["mse", task.measure])
    errors = [task.mean_loss(predicted[at], at, measure) for measure in measures for at in (train, test)]
    return errors[0], errors[1], errors[-2], errors[-1]


def _warm_refits(task: Task, folds: Folds, terms: Terms) -> tuple[Whole, dict[int, Refit]] | None:
    """A plain glm's results on all the rows, and in the splits that need no rebuilding."""
    if (model := WarmGlm.of(terms, task)) is None:
        return None
    found = {}
    for split, (train, test) in enumerate(folds):
        if (means := model.means(train)) is not None:
            found[split] = Refit(_errors(task, means, train, test), means[test])
    fitted, df = model.means_at(model.start), len(model.start)
    mse, _, loss, _ = _errors(task, fitted, EVERY_ROW, EVERY_ROW)
    return Whole(df, task.criteria(terms, df, fitted=fitted), mse, loss), found


def _run(entries: Sequence[Entry], task: Task, folds: Folds, job: tuple[int, int | None]) -> Whole | Refit:
    entry, split = entries[job[0]], job[1]
    try:
        return in_sample(entry, task) if split is None else refit(entry, task, *folds[split])[1]
    except FormulaCVError as error:
        place = "" if split is None else f", trained without fold {split + 1}"
        raise type(error)(f"{entry.label}{place}: {error}") from error.__cause__
