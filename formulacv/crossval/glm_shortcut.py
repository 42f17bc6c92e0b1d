"""Cross-validates a glm on columns that are built once, starting each fold from the fit to all the rows.

Scoring runs to full convergence, so this equals the plain refit. That is used instead for a candidate whose
span depends on the training rows, and for a split that loses rank or does not converge.
"""

from dataclasses import dataclass, replace

import numpy as np

from formulacv.crossval.shortcuts import whole_fits
from formulacv.crossval.task import Task
from formulacv.formula.terms import Terms
from formulacv.formula.values import Floats
from formulacv.resampling.folds import Rows
from formulacv.solvers.irls import score


@dataclass(frozen=True, eq=False)
class WarmGlm:
    task: Task
    q: Floats
    offset: Floats | float
    start: Floats

    @classmethod
    def of(cls, terms: Terms, task: Task) -> "WarmGlm | None":
        """None if the candidate does not qualify."""
        weighted = replace(task, sample=replace(task.sample, weights=task.weights))
        linear = whole_fits({0: terms}, weighted).get(0)
        # A glm keeps columns that are too nearly collinear for least squares.
        if linear is None or linear.solution.rank < linear.design.width:
            return None
        q, offset = linear.orthonormal(task.sample), linear.design.offset(task.sample.frame, task.sample.rows)
        shift = 0.0 if offset is None else offset
        found = score(q, task.y, task.weights, shift, task.family)
        return cls(task, q, shift, found.coefficients) if found.outcome == "converged" else None

    def means(self, train: Rows) -> Floats | None:
        """Every row's predicted mean, after training at the positions `train`."""
        task, q = self.task, self.q.T.take(train, axis=1).T
        weights, offset = task.weights[train], np.broadcast_to(self.offset, len(self.q))
        if np.linalg.eigvalsh((q.T * weights) @ q).min(initial=1) < 1e-6:
            return None
        found = score(q, task.y[train], weights, offset[train], task.family, self.start)
        means = self.means_at(found.coefficients)
        return means if found.outcome == "converged" and not np.isnan(means).any() else None

    def means_at(self, coefficients: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.task.family.mean(self.q @ coefficients + self.offset)
