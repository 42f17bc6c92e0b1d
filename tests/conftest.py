import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from hypothesis import settings

from formulacv.verbs.fit import estimate_of

PROJECT = Path(__file__).parents[1]
# The scripts that recorded R's answers, and those answers.
RECORDED = PROJECT / "tests" / "recorded"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def read_recorded(name):
    """What tests/recorded/NAME.R wrote."""
    return json.loads((RECORDED / f"{name}.json").read_text("utf-8"))


def assert_close(ours, theirs, rtol=1e-9, atol=0):
    """Equal values, in any container; None, as R's NA is recorded, matches NaN."""
    np.testing.assert_allclose(np.asarray(ours, float), np.asarray(theirs, float), rtol=rtol, atol=atol)


def no_shortcuts():
    """A context in which every model is refitted in every split."""
    return mock.patch("formulacv.selection.engine.loop._shortcuts", lambda entries, _: [None] * len(entries))


@pytest.fixture(scope="session")
def recorded():
    return read_recorded


def inner(fit):
    """The estimate inside a fit, for a test of the package's own workings."""
    return estimate_of("the test", fit)
