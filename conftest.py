"""Settings for the tests and the docstring examples alike."""

import os
import sys
from pathlib import Path

import matplotlib
import pytest

from formulacv.resampling.seeds import no_shared_stream

matplotlib.use("Agg")

# Numba does not lock its cache, so each of pytest-xdist's workers gets its own.
if worker := os.environ.get("PYTEST_XDIST_WORKER"):
    os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent / ".numba_cache" / worker)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture(autouse=True)
def forget_set_seed():
    with no_shared_stream():
        yield
