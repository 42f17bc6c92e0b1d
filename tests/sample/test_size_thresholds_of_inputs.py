"""Code that reads data or draws rows is sometimes chosen by size. Both sides of each threshold must agree."""

import numpy as np
import pandas as pd
import pytest

from conftest import assert_close
from formulacv import RRandom, lm, memory, model_matrix, read_data
from formulacv.errors import DataError, LimitError
from formulacv.formula import rows
from formulacv.formula.calendar.timeline import Timeline
from formulacv.formula.design import design
from formulacv.resampling import resamples, stream
from formulacv.resampling.ids import codes


def mixed_columns(n=40):
    random = np.random.default_rng(0)
    kinds = ["float64", "float32", "int64", "uint8", "Int64", "bool"]
    data = pd.DataFrame({kind: pd.Series(random.integers(0, 5, n)).astype(kind) for kind in kinds})
    data["gappy"] = np.where(np.arange(n) % 9, random.normal(size=n), np.nan)
    data["id"] = 2**60 + np.arange(n) % 3
    data["text"] = random.choice(["a", "b"], n)
    return data


def test_columns_checked_in_threads_give_the_same_design(monkeypatch):
    data = mixed_columns()
    formula = "~ . + factor(id)"
    expected = model_matrix(formula, data)
    monkeypatch.setattr(rows, "_TALL", 5)
    pd.testing.assert_frame_equal(model_matrix(formula, data), expected, check_exact=True)
    fit = lm("gappy ~ float32 + uint8", data)
    assert_close(fit.predict(data.astype({"uint8": str})).loc[expected.index], fit.fitted())
    with pytest.raises(DataError, match="is infinite in 35"):
        model_matrix(formula, data.assign(float64=np.inf))


@pytest.mark.parametrize("n", [8192, 8193, 20_000])
def test_poly_is_orthonormal_in_one_piece_or_several(n):
    columns = model_matrix("~ 0 + poly(x, 3)", {"x": np.random.default_rng(0).exponential(size=n)})
    assert_close(columns.T @ columns, np.eye(3), atol=1e-10)
    assert_close(columns.sum(), np.zeros(3), atol=1e-9)


def test_only_a_large_design_is_checked_against_memory(monkeypatch):
    data = {"g": np.arange(1200) % 600, "x": np.arange(1200.0)}
    monkeypatch.setattr(memory, "memory_limit", lambda: 1000)
    assert model_matrix("~ factor(g)", data).shape == (1200, 600)
    monkeypatch.setattr(memory, "ALWAYS_FITS", 100)
    assert model_matrix("~ x", data).shape == (1200, 2)
    with pytest.raises(LimitError, match="widest term"):
        model_matrix("~ factor(g)", data)
    monkeypatch.setattr(design, "ALWAYS_FITS", 100)
    with pytest.raises(LimitError, match="Use fewer rows"):
        model_matrix("~ x", data)


@pytest.mark.parametrize("spread", [3, 200])
def test_lags_in_dense_and_in_sparse_panels(spread):
    units = np.repeat(np.arange(60), 3)
    times = (units * 7) % spread + np.tile([0, 1, 3], 60)
    row_of = {cell: row for row, cell in enumerate(zip(units, times))}
    expected = [row_of.get((unit, time - 1), -1) for unit, time in zip(units, times)]
    assert Timeline(pd.Series(times), pd.Series(units)).earlier(1).tolist() == expected


@pytest.mark.parametrize("step", [1, 2, 1000])
def test_ids_that_lie_close_or_far_apart_are_numbered_in_order(step):
    ranks = np.arange(50) * 7 % 10
    assert codes("id", step * ranks - 3).tolist() == ranks.tolist()


@pytest.mark.parametrize("sample_kind", ["Rejection", "Rounding"])
@pytest.mark.parametrize("n", [300, 70_000])
def test_the_compiled_shuffle_draws_as_the_plain_one(n, sample_kind, monkeypatch):
    drawn = []
    for limit in (0, n):
        monkeypatch.setattr(stream, "_COMPILE_ABOVE", limit)
        random = RRandom(3, sample_kind=sample_kind)
        drawn.append([*random.sample(n), *random.runif(1)])
    assert drawn[0] == drawn[1]


def test_sampling_on_each_side_of_the_size_at_which_r_changes_its_method():
    # R: set.seed(1); tail(sample(n, 9000), 2)
    assert RRandom(1).sample(10**7, 9000)[-2:].tolist() == [8106446, 7496666]
    assert RRandom(1).sample(10**7 + 1, 9000)[-2:].tolist() == [9363927, 4393865]


@pytest.mark.parametrize("limit", ["_CACHED", "_BATCH", "_IN_MEMORY"])
def test_resamples_do_not_depend_on_the_size_of_the_pieces(limit, monkeypatch):
    def drawn():
        return np.vstack(list(resamples.Resamples(20, np.arange(30) % 2, None, RRandom(1)).batches()))

    expected = drawn()
    monkeypatch.setattr(resamples, limit, 7)
    assert np.array_equal(drawn(), expected)


@pytest.mark.parametrize("n", [50, 4200])
def test_a_text_file_read_in_one_chunk_or_several(n, tmp_path):
    """With 256 columns a chunk has 4,096 rows. Two columns change their type in the last row."""
    names = ",".join(f"c{at}" for at in range(256))
    lines = [names, *["1,2" + ",3" * 254] * (n - 1), "1.5," + ",3" * 254]
    (tmp_path / "wide.csv").write_text("\n".join(lines))
    data = read_data(tmp_path / "wide.csv")
    assert data.shape == (n, 256)
    assert_close(data.iloc[-2:, :3], [[1, 2, 3], [1.5, np.nan, 3]])
