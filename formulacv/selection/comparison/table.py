"""From the errors by split to a table's columns, and to each criterion's pick."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import TypeAlias

import numpy as np
import pandas as pd

from formulacv.contract.criteria import adjusted_r2, information_criteria, r_squared
from formulacv.errors import FitError
from formulacv.formula.values import Floats
from formulacv.report.cells import is_number
from formulacv.report.labels import labels
from formulacv.selection.engine.fold_errors import FoldErrors, estimate, mean_and_se
from formulacv.selection.engine.loop import Entry
from formulacv.selection.engine.losses import LOSSES, Loss, density_kind, mse_first
from formulacv.selection.engine.scoring import TEST

CRITERIA = ("adj_r2", "aic", "aicc", "bic")

# A table, or its columns by name.
Columns: TypeAlias = Mapping[str, Floats] | pd.DataFrame


@dataclass(frozen=True, eq=False)
class Judge:
    """Picks from a table's columns. `barred` are the criteria whose values share no scale, and why not."""

    losses: tuple[Loss, ...]
    nobs: int
    barred: dict[str, str]

    @classmethod
    def of(cls, errors: FoldErrors) -> "Judge":
        barred = {}
        has_likelihood = [not np.isnan(whole.log_lik).all() for whole in errors.wholes]
        if len(errors.kinds(density_kind, has_likelihood)) > 1:
            barred = dict.fromkeys(CRITERIA[1:], "a density and a probability share no scale")
        elif len(errors.kinds(attrgetter("likelihood_kind"), has_likelihood)) > 1:
            barred = dict.fromkeys(CRITERIA, "the candidates differ in their order of differencing")
        for loss in errors.scoring.losses:
            if len(errors.kinds(loss.kind)) > 1:
                barred[loss.name] = "it means different things for these models"
        return cls(errors.scoring.losses, errors.totals.nobs, barred)

    @property
    def error(self) -> str:
        """The name of the column that decides."""
        return f"cv_{self.losses[0].name}"

    def oriented(self, name: str, values: Floats, df: Floats) -> Floats:
        """Values of a criterion such that less is better, with NaN for any that cannot be picked."""
        measure = self._measure(name)
        larger = name in ("r2", "adj_r2", "win_rate") or any(
            loss.name == measure and loss.larger_is_better for loss in self.losses
        )
        # A saturated model is never a pick.
        return np.where((df >= self.nobs) | (measure in self.barred), np.nan, -values if larger else values)

    def _measure(self, name: str) -> str:
        """The measure that a column or a criterion goes by."""
        if name in ("cv_adjusted", "win_rate", "1se"):
            return self.losses[0].name if name != "win_rate" or self.losses[0].name in self.barred else name
        return name.partition("_")[2] if name.startswith(("cv_", "train_", "test_", "validation_")) else name

    def pick(self, columns: Columns, criterion: str) -> int | None:
        """A column's pick, or for "1se" the fewest df within one SE of the best CV error."""
        df = np.asarray(columns["df"])
        name = self.error if criterion == "1se" else criterion
        if name in CRITERIA and name not in columns:
            return None
        loss = self.oriented(name, np.asarray(columns[name]), df)
        best = least(loss)
        if best is None or criterion != "1se":
            return best
        if np.isnan(df).all():
            return None
        close = np.flatnonzero(loss <= loss[best] + np.nan_to_num(np.asarray(columns["cv_se"])[best]))
        # A candidate with no df, such as a tree, counts as the most complex.
        return int(close[np.lexsort((loss[close], np.nan_to_num(df[close], nan=np.inf)))[0]])

    def picks(self, columns: Columns, criteria: Sequence[str]) -> dict[str, int]:
        """The pick of each criterion that has one."""
        found = {name: self.pick(columns, name) for name in criteria}
        return {name: at for name, at in found.items() if at is not None}

    def required(self, columns: Columns, criterion: str, what: str = "candidate") -> int:
        """A criterion's pick, or an error that says why it has none."""
        at = self.pick(columns, criterion)
        if at is None:
            reason = self.barred.get(self._measure(criterion), "each lacks it, or is saturated")
            raise FitError(f"no {what} can be picked by {criterion}: {reason}.")
        return at


def least(values: Floats) -> int | None:
    """The position of the least value. Values equal but for rounding go to the first."""
    if not (values < np.inf).any():
        return None
    lowest = np.nanmin(values)
    return int(np.argmax(values <= (lowest + 1e-12 * abs(lowest) if lowest > -np.inf else lowest)))


def in_sample_columns(errors: FoldErrors) -> dict[str, Floats]:
    """The columns that need only the fits to all rows: the df, the criteria and the training errors."""
    totals = errors.totals
    losses = errors.scoring.losses
    df = np.hstack([whole.df for whole in errors.wholes])
    log_lik = np.hstack([whole.log_lik for whole in errors.wholes])
    parameters = np.hstack([whole.parameters for whole in errors.wholes])
    means = _training_means(errors)
    nobs = np.hstack([np.full(np.shape(whole.df), whole.nobs) for whole in errors.wholes])
    criteria = information_criteria(log_lik, parameters, nobs)
    if LOSSES["mse"] in losses:
        mse = means[losses.index(LOSSES["mse"])]
        r2 = r_squared(mse, totals.whole_variance)
        columns = {
            "df": df,
            "r2": r2,
            "adj_r2": adjusted_r2(r2, df, totals.nobs),
            **criteria,
            "train_mse": mse,
        }
    else:
        columns = {"df": df, **criteria}
    return columns | {f"train_{loss.name}": loss.finished(mean) for loss, mean in zip(losses, means)}


def _training_means(errors: FoldErrors) -> Floats:
    return np.hstack([whole.sums for whole in errors.wholes]) / errors.totals.whole_weight  # type: ignore[misc]


def cv_columns(errors: FoldErrors, asked: int = 1) -> dict[str, Floats]:
    """The whole table, with the CV errors of the first `asked` losses."""
    columns = in_sample_columns(errors)
    judge = Judge.of(errors)
    loss = errors.loss
    rounds = errors.rounds()
    name = judge.error
    df = columns["df"]
    columns[name], columns["cv_se"], by_round = estimate(loss, rounds)
    columns |= dict.fromkeys(["cv_adjusted", "cv_gap", "cv_gap_se"], np.full(len(df), np.nan))
    if not loss.of_fold and errors.folds.are_partitions:
        columns["cv_adjusted"] = _adjusted(errors, by_round.mean(axis=0))
    best = judge.pick(columns, name)
    if best is not None:
        slope = loss.slope(by_round.mean(axis=0))
        sign = -1 if loss.larger_is_better else 1
        with np.errstate(invalid="ignore"):
            paired = ((losses * slope, weights) for losses, weights in rounds)
            gaps = [mean_and_se(losses - losses[:, best, None], weights) for losses, weights in paired]
            columns["cv_gap"] = sign * (columns[name] - columns[name][best]) + 0.0
        columns["cv_gap_se"] = np.mean(gaps, axis=0)[1]
    if len(rounds) > 1:
        picks = (least(judge.oriented(name, means, df)) for means in by_round)
        winners = [at for at in picks if at is not None]
        columns["win_rate"] = np.bincount(np.array(winners, int), minlength=len(df)) / len(rounds)
    for at, other in enumerate(errors.scoring.losses[1:asked], 1):
        columns[f"cv_{other.name}"] = estimate(other, errors.rounds(at))[0]
    return columns


def held_out_columns(errors: FoldErrors, part: str) -> dict[str, Floats]:
    """Each loss on the test rows of a single split, and the SE of the first, named for that `part`."""
    means = dict(zip(errors.scoring.losses, errors.means[:, TEST, 0]))
    columns = {f"{part}_{loss.name}": loss.finished(means[loss]) for loss in mse_first(errors.scoring.losses)}
    se = np.nan * means[errors.loss] if errors.loss.of_fold else estimate(errors.loss, errors.rounds())[1]
    return columns | {f"{part}_se": se}


def _adjusted(errors: FoldErrors, mean: Floats) -> Floats:
    """cv.glm's second delta, which allows for each training set being smaller than the sample."""
    weight = errors.totals.weight
    used = weight[TEST] > 0
    with np.errstate(invalid="ignore"):
        on_all = (errors.means[0] * (weight / weight.sum(axis=0))[..., None])[:, used].sum(axis=0)
        optimism = _training_means(errors)[0] - weight[TEST, used] @ on_all / weight[TEST].sum()
        return errors.loss.finished(mean + optimism)


def labelled(entries: Sequence[Entry], columns: dict[str, Floats]) -> pd.DataFrame:
    """The table: the grid's variables, then `columns`, a row for each entry."""
    names = dict.fromkeys(name for entry in entries for name in entry.point)
    grid = {
        f"grid_{name}" if name in columns else name: [entry.point.get(name) for entry in entries]
        for name in names
    }
    values = {
        at: column if name in grid else np.array(column)
        for at, (name, column) in enumerate((grid | columns).items())
    }
    table = pd.DataFrame(values, labels(entry.label for entry in entries), copy=False)
    table.columns = labels(grid | columns)
    return table


def is_one_grid(entries: Sequence[Entry]) -> bool:
    """Whether the entries are one candidate over a grid, so that the grid's values name them."""
    return bool(entries[0].point) and len({entry.point.candidate for entry in entries}) == 1


def candidate_axis(entries: Sequence[Entry]) -> tuple[list, str]:
    """The candidates' places in a plot (a lone grid variable's numbers, or labels), and the axis's name."""
    if is_one_grid(entries) and len(entries[0].point) == 1:
        (name,) = entries[0].point
        values = [entry.point[name] for entry in entries]
        if all(map(is_number, values)):
            return values, name
    return [str(entry.label) for entry in entries], ""
