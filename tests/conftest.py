import json
from pathlib import Path

import matplotlib
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def recorded():
    """recorded("lm") is what tests/r/lm.R wrote."""
    return lambda name: json.loads((Path(__file__).parent / "r" / f"{name}.json").read_text("utf-8"))
