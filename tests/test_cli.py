"""The command, as a user runs it."""

import io
import subprocess
import sys

import pandas as pd
import pytest

from conftest import assert_close
from formulacv import cv_lm, kfold, lm, load_data
from formulacv.cli import main

POLY = ["auto", "mpg ~ poly(horsepower, d, raw=TRUE)", "--grid", "d=1:10", "--seed", "17"]


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run


def test_the_main_job_loads_no_compiler_or_plotting():
    command = [sys.executable, "-X", "importtime", "-m", "formulacv", *POLY]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "2274.35   2274.46   2290.24*    18.9848  19.2363" in done.stdout
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert not imported & {"numba", "matplotlib", "statsmodels", "scipy.stats", "dask", "joblib"}


def test_glmnet(run):
    status, out, _ = run("hitters", "Salary ~ .", "--glmnet", 1)
    assert status == 0
    assert "lambda.min   1.84334" in out
    assert "lambda.1se  69.40069" in out
    assert (
        len(
            run(
                "hitters",
                "Salary ~ Hits + Runs",
                "Salary ~ .",
                "--glmnet",
                0,
                "--folds",
                2,
                "--format",
                "csv",
            )[1].splitlines()
        )
        == 3
    )


def test_options_reach_the_comparison(run):
    options = [
        "--folds",
        3,
        "--group",
        "firm",
        "--repeats",
        2,
        "--weights",
        "capital",
        "--subset",
        "year > 1940",
    ]
    _, out, _ = run(
        "grunfeld",
        "invest ~ ns(value, k)",
        *options,
        "--grid",
        "k=1,3",
        "--format",
        "csv",
        "--measure",
        "mae",
    )
    folds = kfold(3, group="firm", repeats=2)
    expected = cv_lm(
        "invest ~ ns(value, k)",
        load_data("grunfeld"),
        grid={"k": [1, 3]},
        folds=folds,
        weights="capital",
        subset="year > 1940",
        type_measure="mae",
    )
    assert_close(pd.read_csv(io.StringIO(out))["cv_mae"], expected.table["cv_mae"])


@pytest.mark.parametrize(
    ("format", "bold"),
    [("markdown", "**2290.24**"), ("latex", r"\textbf{2290.24}"), ("html", "<b>2290.24</b>")],
)
def test_formats(run, format, bold):
    assert bold in run(*POLY, "--format", format)[1]


def test_a_file_and_a_plot(run, tmp_path):
    file, plot = tmp_path / "Cars.CSV", tmp_path / "curve.png"
    load_data("auto").drop(columns="name").to_csv(file, sep=";", decimal=",", index=False)
    assert run(file, *POLY[1:], "--decimal", ",", "--plot", plot) == run(*POLY)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_headers_in_another_letter_case(run, tmp_path):
    file, auto = tmp_path / "cars.csv", load_data("auto").drop(columns="name")
    auto.rename(columns=str.upper).assign(D=1, t=2).to_csv(file, index=False)
    assert run(file, *POLY[1:]) == run(*POLY)
    auto.assign(Year=1).to_csv(file, index=False)
    assert "no column 'YEAR'" in run(file, "mpg ~ YEAR")[2]


def test_a_warning_is_one_line(run):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.filters", [])
        status, _, err = run("auto", "mpg ~ sqrt(year - 75)")
    assert status == 0
    assert err.startswith("formulacv: warning: sqrt(year - 75) is undefined")
    assert err.count("\n") == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["auto"], "FORMULA"),
        (["atuo", "mpg ~ year"], "Did you mean 'auto'?"),
        (["no/such.csv", "y ~ x"], "no file"),
        (["auto", "mpg ~ yaer"], "Did you mean 'year'?"),
        (["auto", "mpg ~ sys.exit(3)"], "no function 'sys.exit'"),
        (["auto", "mpg ~ run(year)"], "no function 'run'"),
        (["auto", "mpg ~ poly(year, d)", "--grid", "1:10"], "NAME=VALUES"),
        (["auto", "mpg ~ poly(year, d)", "--grid", "d=1..10"], "NAME=VALUES"),
        (["auto", "mpg ~ year", "--folds", "2.5"], "whole number"),
        (["auto", "mpg ~ year", "--folds", "loo", "--repeats", "2"], "need a number"),
        (["auto", "mpg ~ year", "--seed", "x"], "--seed"),
        (["auto", "mpg ~ year", "--glmnet", "2"], "alpha"),
        (["auto", "mpg ~ year", "--sep", ";"], "shipped"),
        (["auto", "mpg ~ year", "--plot", "no/such/folder.png"], "cannot save the plot"),
        (["auto", "mpg ~ year", "--plot", "curve.doc"], "cannot save the plot"),
    ],
)
def test_a_mistake_gives_one_message(run, arguments, words):
    status, out, err = run(*arguments)
    assert (status, out, err.count("formulacv: error: ")) == (2, "", 1)
    assert words in err


def test_a_redirected_document_is_utf8(tmp_path, monkeypatch):
    path = tmp_path / "data.csv"
    path.write_text("y,größe\n" + "".join(f"{at % 7},{at}\n" for at in range(30)), "utf-8")
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    assert main([str(path), "y ~ größe", "--format", "markdown"]) == 0
    assert "größe".encode() in stream.buffer.getvalue()


def test_effect_shows_and_plots_each_models_effect(tmp_path, capsys):
    plot = tmp_path / "curve.png"
    options = ["--effect", "year", "--vcov", "HC1", "--format", "csv", "--plot", str(plot)]
    assert main(["auto", "mpg ~ year + mvsw(weight, horsepower)", *options]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out))
    expected = lm("mpg ~ year", load_data("auto")).robust("HC1").tidy().loc["year", ["estimate", "std_error"]]
    assert table[["estimate", "std_error"]].iloc[0].tolist() == pytest.approx(expected.tolist())
    assert len(table) == 4 and plot.stat().st_size > 5000
    assert main(["auto", "mpg ~ year", "--vcov", "HC1"]) == 2
