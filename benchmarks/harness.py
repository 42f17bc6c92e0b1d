"""Times a job and its peers on one data frame, checks their answers, and sets them in a table."""

import json
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

# A call is repeated until it has used this long or run this often.
SECONDS, MOST_RUNS = 1.5, 200
# A first run may import, compile or wait for fresh memory. So a call runs again, unless it took this long.
ONCE_FROM = 8.0

Call = Callable[[pd.DataFrame], Any]


class Missing(Exception):
    """A peer is not installed."""


@dataclass(frozen=True)
class Timing:
    seconds: float
    answer: Any


def best_time(call: Callable[[], Any], least_runs: int = 1) -> Timing:
    times: list[float] = []
    while len(times) < least_runs or (sum(times) < SECONDS and len(times) < MOST_RUNS):
        start = time.perf_counter()
        answer = call()
        times.append(time.perf_counter() - start)
        if times[0] < ONCE_FROM:
            least_runs = max(least_runs, 2)
    return Timing(min(times), answer)


@dataclass(frozen=True)
class Python:
    """A Python peer, whose `call` takes its `module`, the data and any arguments that `given` works out.

    The import and `given` are not timed.
    """

    name: str
    module: str
    call: Callable[..., Any]
    tolerance: float = 1e-6
    given: Callable[[pd.DataFrame], dict[str, Any]] = lambda frame: {}

    def time(self, frame: pd.DataFrame, rscript: str | None) -> Timing:
        try:
            library = import_module(self.module)
        except ImportError as error:
            raise Missing(f"{self.name} is not installed") from error
        given = self.given(frame)
        # Its answer is checked, which says more than a screenful of convergence warnings.
        with warnings.catch_warnings(action="ignore"):
            return best_time(lambda: self.call(library, frame, **given))


@dataclass(frozen=True)
class R:
    """An R expression, in terms of the data frame `d` and the functions of peers.R. `setup` is not timed."""

    code: str
    package: str = "stats"
    tolerance: float = 1e-6
    name: str = "R"
    setup: str = "NULL"

    def time(self, frame: pd.DataFrame, rscript: str | None) -> Timing:
        if rscript is None:
            raise Missing("Rscript was not found; give its path with --rscript")
        order = {"code": self.code, "package": self.package, "setup": self.setup}
        order |= {"seconds": SECONDS, "most_runs": MOST_RUNS, "once_from": ONCE_FROM}
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            order |= _export(frame, folder / "data")
            (folder / "order.json").write_text(json.dumps(order), "utf-8")
            script = Path(__file__).with_name("peers.R")
            done = subprocess.run([rscript, script, folder], capture_output=True, text=True)
            if done.returncode == 3:
                raise Missing(done.stderr.strip())
            if done.returncode:
                raise RuntimeError(done.stderr.strip())
            result = np.fromfile(folder / "result")
        return Timing(result[0], result[1:])


def _export(frame: pd.DataFrame, path: Path) -> dict[str, Any]:
    """Write the columns as doubles, so that R gets the same bits, and say how to read them back."""
    columns = []
    with path.open("wb") as file:
        for name, values in frame.items():
            column = {"name": name, "kind": "number"}
            if not pd.api.types.is_numeric_dtype(values):
                labels = pd.Categorical(values)
                kind = "factor" if values.dtype == "category" else "text"
                column |= {"kind": kind, "levels": list(labels.categories)}
                values = labels.codes + 1.0
            np.ascontiguousarray(values, dtype=float).tofile(file)
            columns.append(column)
    return {"rows": len(frame), "columns": columns}


@dataclass(frozen=True)
class Job:
    """`ours` is one call, or one for each interface. Every call returns the numbers that must agree."""

    title: str
    data: Callable[[], pd.DataFrame]
    ours: Call | Mapping[str, Call]
    peers: Sequence[Python | R]
    # The ratio to reach against the fastest peer, or against each that is named.
    target: float | Mapping[str, float] = 2
    # What our calls get in place of the data. Working it out is not timed.
    given: Call = lambda frame: frame


@dataclass(frozen=True)
class Row:
    title: str
    ours: float
    times: dict[str, float]
    gaps: dict[str, float]
    # The peers that were skipped, failed or disagree, with the reason.
    faults: dict[str, tuple[str, str]]
    target: float | Mapping[str, float]

    @property
    def sound(self) -> bool:
        return all(kind == "skipped" for kind, _ in self.faults.values())

    def progress(self) -> str:
        peers = (
            f"; {name} {duration(self.times[name])}, off by {gap:.0e}" for name, gap in self.gaps.items()
        )
        return f"; ours {duration(self.ours)}{''.join(peers)}"

    def cells(self) -> list[str]:
        times = self.times if self.sound else {}
        fastest = min(times, key=times.__getitem__, default=None)
        python = min(times.keys() - {"R"}, key=times.__getitem__, default=None)
        verdict = "no ratio"
        named = isinstance(self.target, Mapping)
        targets = self.target if named else {fastest: self.target}
        if targets.keys() <= times.keys():
            met = all(times[peer] / self.ours >= target for peer, target in targets.items())
            verdict = "met" if met else "**missed**"
        return [
            self.title,
            duration(self.ours),
            self.ratio("R") if "R" in times else self.faults.get("R", [""])[0],
            f"{self.ratio(python)} {python}" if python else "",
            ", ".join(f"{target:g}x" + f" {peer}" * named for peer, target in targets.items()),
            verdict,
        ]

    def ratio(self, peer: str) -> str:
        """Rounded down, so that a miss never prints as its target."""
        factor = self.times[peer] / self.ours
        return f"{int(factor):,}x" if factor >= 10 else f"{int(factor * 10) / 10}x"


def gap(ours: Any, theirs: Any) -> float:
    """The largest relative difference. A value below a thousandth of the largest counts as that large."""
    ours, theirs = np.ravel(np.asarray(ours, float)), np.ravel(np.asarray(theirs, float))
    if ours.shape != theirs.shape or not np.isfinite([ours, theirs]).all() or not ours.any():
        return np.inf
    return float(np.max(np.abs(ours - theirs) / np.maximum(np.abs(ours), np.abs(ours).max() / 1000)))


def measure(job: Job, rscript: str | None) -> list[Row]:
    """A row for each of our interfaces."""
    frame = job.data()
    calls = job.ours if isinstance(job.ours, Mapping) else {"": job.ours}
    # Our first run may import or compile, so it is never the only one.
    given = job.given(frame)
    ours = {label: best_time(partial(call, given), 2) for label, call in calls.items()}
    theirs, absent = {}, {}
    for peer in job.peers:
        try:
            theirs[peer.name] = peer.time(frame, rscript)
        except Missing as error:
            absent[peer.name] = ("skipped", str(error))
        except Exception as error:
            absent[peer.name] = ("failed", f"{job.title}: {peer.name} failed with {error!r}")

    rows = []
    for label, timing in ours.items():
        title = f"{job.title}, {label}" if label else job.title
        gaps = {name: gap(timing.answer, peer.answer) for name, peer in theirs.items()}
        wrong = {
            peer.name: ("disagrees", f"{title}: {peer.name} is {off:.1e} away; {peer.tolerance:g} is allowed")
            for peer in job.peers
            if (off := gaps.get(peer.name, 0)) > peer.tolerance
        }
        times = {name: peer.seconds for name, peer in theirs.items()}
        rows.append(Row(title, timing.seconds, times, gaps, absent | wrong, job.target))
    return rows


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *rows])


def report(rows: Sequence[Row]) -> str:
    header = ["Job", "formulacv", "Against R", "Against the fastest in Python", "Target", "Verdict"]
    notes = dict.fromkeys(f"- {kind.title()}: {why}." for row in rows for kind, why in row.faults.values())
    return "\n\n".join([markdown(header, [row.cells() for row in rows]), "\n".join(notes)]).strip()
