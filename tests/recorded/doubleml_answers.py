"""Records the DoubleML package's answers for tests/causal/test_dml.py. Run it from the project's root.

It needs DoubleML and scikit-learn, and takes nothing from formulacv: the folds are in the record.
"""

import json
from pathlib import Path


def main():
    import doubleml
    import numpy as np
    import pandas as pd
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

    auto = pd.read_csv("data/auto.csv").head(390)
    auto = auto.assign(late=1.0 * (auto["year"] > 76), group=np.arange(390) // 13)
    rng = np.random.default_rng(1)
    by_row = [rng.permutation(390) % 5 for _ in range(3)]
    by_group = (rng.permutation(30) % 5)[auto["group"]]
    leaves = {"max_depth": 3, "min_samples_leaf": 20, "random_state": 0}
    tree, classes = DecisionTreeRegressor(**leaves), DecisionTreeClassifier(**leaves)
    line, logit = LinearRegression(), LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12)

    def answer(kind, learners, treatment, folds=by_row[:1], **roles):
        controls = ["horsepower", "acceleration", "origin"]
        data = doubleml.DoubleMLData(auto, "mpg", treatment, controls, **roles)
        model = kind(data, *learners, draw_sample_splitting=False)
        splits = [[(np.flatnonzero(one != k), np.flatnonzero(one == k)) for k in range(5)] for one in folds]
        groups = auto["group"].to_numpy()
        clusters = [[[[np.unique(groups[rows])] for rows in split] for split in splits[0]]]
        model.set_sample_splitting(splits, clusters if "cluster_cols" in roles else None).fit()
        errors = {name: np.ravel(loss).tolist() for name, loss in model.nuisance_loss.items()}
        return {"estimate": model.all_coef[0].tolist(), "se": model.all_se[0].tolist(), "errors": errors}

    plr, pliv, irm = doubleml.DoubleMLPLR, doubleml.DoubleMLPLIV, doubleml.DoubleMLIRM
    recorded = {
        "version": doubleml.__version__,
        "by_row": np.array(by_row).tolist(),
        "by_group": by_group.tolist(),
        "plr": answer(plr, [line, line], "weight"),
        "plr-trees": answer(plr, [tree, tree], "weight"),
        "plr-classifier": answer(plr, [tree, classes], "late"),
        "plr-repeats": answer(plr, [tree, tree], "weight", by_row),
        "plr-clusters": answer(plr, [tree, tree], "weight", [by_group], cluster_cols="group"),
        "iv": answer(pliv, [tree] * 3, "weight", z_cols="displacement"),
        "iv-two": answer(pliv, [tree] * 3, "weight", z_cols=["displacement", "cylinders"]),
        "irm": answer(irm, [line, logit], "late"),
        "irm-trees": answer(irm, [tree, classes], "late"),
    }
    Path("tests/recorded/doubleml.json").write_text(json.dumps(recorded) + "\n", "utf-8")


if __name__ == "__main__":
    main()
