"""Fit and cross-validate a data set that is larger than all the memory of a local Dask cluster.

    python benchmarks/cluster.py [--rows 12000000] [--workers 2] [--memory 500MB]

Each partition is drawn from its own seed whenever it is read, so nothing is stored. The answers are checked
against the normal equations, summed over the same partitions in plain NumPy.
"""

import argparse
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from distributed import Client, LocalCluster

from formulacv import cv_glmnet, cv_lm, lm

PARTITION_ROWS, FOLDS, LEVELS = 200_000, 10, 5
COLUMNS = [f"x{at}" for at in range(1, 11)]
SLOPES = np.array([1, -1, 0.5, 0.25, 0.1, 0, 0, 0, 0, 0])
FORMULA = f"y ~ {' + '.join(COLUMNS)} + g"


def partition(number, rows=PARTITION_ROWS):
    rng = np.random.default_rng(number)
    x, level = rng.random((len(COLUMNS), rows)).T, rng.integers(LEVELS, size=rows)
    return pd.DataFrame(x, columns=COLUMNS).assign(
        y=x @ SLOPES + level / 10 + rng.normal(size=rows),
        g=pd.Categorical.from_codes(level, list("abcde")),
        fold=rng.integers(1, FOLDS + 1, rows),
    )


def cross_products(number):
    """Of [1, x, dummies, y], in each fold of one partition."""
    data = partition(number)
    z = np.column_stack([np.ones(len(data)), data[COLUMNS], pd.get_dummies(data.g, drop_first=True), data.y])
    return np.array([(own := z[data.fold == fold + 1]).T @ own for fold in range(FOLDS)])


def plain_answers(products):
    """The coefficients and the cross-validated MSE."""

    def solve(s):
        return np.linalg.solve(s[:-1, :-1], s[:-1, -1])

    whole = products.sum(axis=0)
    signed = [np.append(-solve(whole - fold), 1) for fold in products]
    return solve(whole), sum(b @ fold @ b for b, fold in zip(signed, products)) / whole[0, 0]


def peak_memory():
    """The most that this process has held, in bytes."""
    if psutil.WINDOWS:
        return psutil.Process().memory_info().peak_wset
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if psutil.MACOS else 1024)


def timed(name, job):
    started = time.perf_counter()
    result = job()
    print(f"{name:<36}{time.perf_counter() - started:6.1f} s", flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=12_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory", default="500MB", help="each worker's limit")
    args = parser.parse_args()
    count = max(args.rows // PARTITION_ROWS, 1)
    data = dd.from_map(partition, range(count), meta=partition(0, rows=0))
    size = count * partition(0).memory_usage().sum()
    limit = args.workers * dask.utils.parse_bytes(args.memory)
    print(f"{count * PARTITION_ROWS:,} rows, {size / 1e9:.2f} GB; the workers may hold {limit / 1e9:.2f} GB")

    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=args.workers, threads_per_worker=1, memory_limit=args.memory, **local
        ) as cluster,
        Client(cluster) as client,
    ):
        timed("drawing the rows once", lambda: data.map_partitions(len).compute())
        fit = timed("lm", lambda: lm(FORMULA, data))
        candidates = [FORMULA, "y ~ x1 + x2", "y ~ poly(x1, 3) + x2 + x3 + g"]
        cv = timed("cv_lm, 3 models, a fold column", lambda: cv_lm(candidates, data, folds="fold"))
        path = timed("cv_glmnet, R's own folds", lambda: cv_glmnet(FORMULA, data, seed=1))
        peaks = client.run(peak_memory).values()
        coefficients, cv_mse = plain_answers(sum(client.gather(client.map(cross_products, range(count)))))

    np.testing.assert_allclose(fit.coef(), coefficients, rtol=0, atol=1e-9)
    np.testing.assert_allclose(cv.table["cv_mse"].iloc[0], cv_mse, rtol=1e-9)
    # The lasso's path ends near least squares, not at it, and its folds are other ones.
    np.testing.assert_allclose(path.cvm.min(), cv_mse, rtol=1e-3)
    print("The answers agree with the normal equations.")
    print(f"Peak memory: {max(peaks) / 1e6:,.0f} MB on a worker, {peak_memory() / 1e6:,.0f} MB on the client")


if __name__ == "__main__":
    main()
