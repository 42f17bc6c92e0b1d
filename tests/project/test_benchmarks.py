"""The benchmark harness gives a ratio only for answers that agree. No test here looks at a time."""

import re
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest

from conftest import PROJECT

FOLDER = PROJECT / "benchmarks"


@pytest.fixture
def harness(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    module = import_module("harness")
    monkeypatch.setattr(module, "MOST_RUNS", 1)
    return module


def first_row(table):
    lines = [line for line in table.splitlines() if line.startswith("|")]
    row = [cell.strip() for cell in lines[2].split("|")[1:-1]]
    return dict(zip(["Job", "formulacv", "R", "Python", "Target", "Verdict"], row, strict=True))


def against(harness, answer, module="math"):
    """A job that statsmodels gets right, and to which a second peer gives `answer()`."""
    right = harness.Python("statsmodels", "math", lambda library, frame: [1, 2])
    other = harness.Python("glmstar", module, lambda library, frame: answer())
    return harness.Job("sum", lambda: None, lambda frame: [1, 2], [right, other])


def test_a_job_runs_without_r_and_says_so(harness, capsys, tmp_path):
    status = import_module("run").main(["cv-auto", "--rscript", str(tmp_path / "Rscript")])
    printed = capsys.readouterr().out
    row = first_row(printed)
    assert status == 0
    assert row["R"] == "skipped" and "Rscript was not found" in printed
    assert re.fullmatch(r"[\d.]+x (scikit-learn|statsmodels)", row["Python"])
    assert f"numpy {np.__version__}" in printed


def test_other_folds_are_caught(harness, capsys, monkeypatch):
    jobs = import_module("jobs")
    reseeded = replace(jobs.JOBS["cv-auto"], ours=lambda d: jobs.cv_mse(jobs.AUTO, d, grid=jobs.TEN, seed=2))
    monkeypatch.setitem(jobs.JOBS, "cv-auto", reseeded)
    assert import_module("run").main(["cv-auto", "--rscript", "no-such-program"]) == 1
    printed = capsys.readouterr().out
    assert first_row(printed)["Python"] == "" and re.search("Disagrees: .* statsmodels is", printed)


@pytest.mark.parametrize("answer", [[1, 2.0001], [1, np.nan], [1], [2, 1], []])
def test_one_disagreement_withholds_the_ratio(harness, answer):
    table = harness.report(harness.measure(against(harness, lambda: answer), None))
    row = first_row(table)
    assert (row["Python"], row["Verdict"]) == ("", "no ratio")
    assert "1e-06 is allowed" in table


def test_a_failure_withholds_the_ratio(harness):
    table = harness.report(harness.measure(against(harness, lambda: 1 / 0), None))
    assert first_row(table)["Python"] == "" and "glmstar failed" in table
    assert "ZeroDivisionError" in table


def test_a_missing_peer_leaves_the_others(harness):
    table = harness.report(harness.measure(against(harness, list, module="no_such_module"), None))
    assert first_row(table)["Python"].endswith("x statsmodels")
    assert "glmstar is not installed" in table


@pytest.mark.parametrize(
    ("fastest", "ratio", "verdict"), [(2, "2.0x", "met"), (1.99, "1.9x", "**missed**"), (59.9, "59x", "met")]
)
def test_the_ratio_is_to_the_fastest_peer(harness, fastest, ratio, verdict):
    row = harness.Row("job", 1, {"R": 100, "glmstar": fastest}, gaps={}, faults={}, target=2)
    assert row.cells()[-4:] == ["100x", f"{ratio} glmstar", "2x", verdict]
    assert replace(row, target={"R": 101}).cells()[-2:] == ["101x R", "**missed**"]


def test_an_unknown_job_is_refused(harness, capsys):
    with pytest.raises(SystemExit):
        import_module("run").main(["cv-atuo"])
    assert "no job matches 'cv-atuo'" in capsys.readouterr().err
