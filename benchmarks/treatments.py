"""The job for double machine learning. Both sides cross-fit on the same five folds, and tune on ten."""

from typing import Any

import numpy as np
import pandas as pd
from harness import Job, Python
from jobs import estimates
from samples import regression

import formulacv as fcv


def treated() -> pd.DataFrame:
    frame = regression(10_000, 200)
    d = frame["x1"] - frame["x2"] + frame["x11"] + np.random.default_rng(2).standard_normal(len(frame))
    return frame.assign(d=d, y=frame["y"] + d / 2)


def doubleml(library: Any, frame: pd.DataFrame) -> Any:
    from sklearn.linear_model import LassoCV

    data, learners = library.DoubleMLData(frame, "y", "d"), [LassoCV(cv=10), LassoCV(cv=10)]
    model = library.DoubleMLPLR(data, *learners, draw_sample_splitting=False)
    model.set_sample_splitting(list(fcv.kfold(5).split(frame))).fit(n_jobs_cv=2)
    return model.coef, model.se


TREATMENT_JOBS = {
    "dml": Job(
        "`dml` with a lasso, 10,000 x 200",
        treated,
        lambda d: estimates(fcv.dml("y ~ d", d, controls=".")),
        [Python("DoubleML", "doubleml", doubleml, 0.01)],
        5,
    )
}
