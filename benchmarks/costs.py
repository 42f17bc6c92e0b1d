"""Start-up, memory and scaling, each measured in a fresh process against a limit instead of a peer."""

import compileall
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from harness import best_time, duration
from samples import regression, workers

import formulacv as fcv

HEADER = ["Measure", "formulacv", "Against", "Result", "Limit", "Verdict"]
README_COMMAND = ["auto", "mpg ~ poly(horsepower, d, raw=TRUE)", "--grid", "d=1:10", "--seed", "17"]
ROWS, COLUMNS = 5_000_000, 40
# The aims are about five seconds to compile and about ten times the time; "about" allows a fifth more.
COMPILE_SECONDS, TENFOLD_TIME = 6, 12
STATUS = Path("/proc/self/status")


def row(title: str, ours: str, against: str, result: float, limit: float, unit: str = "x") -> list[str]:
    verdict = "met" if result <= limit else "**missed**"
    return [title, ours, against, f"{result:.2f}{unit}", f"{limit:g}{unit}", verdict]


def python(*arguments: str, cache: str | None = None) -> None:
    """Run a new interpreter, whose compiled kernels are in the folder `cache`."""
    environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
    subprocess.run([sys.executable, *arguments], env=environment, check=True, stdout=subprocess.DEVNULL)


def uncached(*arguments: str) -> None:
    with tempfile.TemporaryDirectory() as cache:
        python(*arguments, cache=cache)


def startup() -> list[list[str]]:
    """No kernel is compiled beforehand, so a wait for Numba would show."""
    # pip writes the bytecode when it installs a package, as it did for pandas. A checkout may have none.
    compileall.compile_dir(Path(fcv.__file__).parent, quiet=2)
    pandas = best_time(lambda: python("-c", "import pandas"), 5).seconds
    rows = []
    for title, arguments, limit in [
        ("`import formulacv`", ["-c", "import formulacv"], 1.5),
        ("`from formulacv import cv_lm`", ["-c", "from formulacv import cv_lm"], 1.5),
        ("The README's command", ["-m", "formulacv", *README_COMMAND], 3),
    ]:
        ours = best_time(partial(uncached, *arguments), 5).seconds
        rows.append(row(title, duration(ours), f"`import pandas`, {duration(pandas)}", ours / pandas, limit))
    return rows


def compiling() -> list[list[str]]:
    code = "from formulacv import cv_glmnet, load_data; cv_glmnet('Salary ~ .', load_data('hitters'))"
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        python("-c", code, cache=cache)
        first = time.perf_counter() - start
        later = best_time(lambda: python("-c", code, cache=cache), 3).seconds
    title = "A script's first `cv_glmnet` after installing"
    return [
        row(
            title,
            duration(first),
            f"later runs, {duration(later)}",
            first - later,
            COMPILE_SECONDS,
            " s more",
        )
    ]


def resident(field: str) -> int:
    """Linux's count of this process's bytes in memory: VmRSS now, or VmHWM at its highest."""
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", STATUS.read_text())[0])


def _tall(name: str) -> list[list[str]]:
    call = partial(getattr(fcv, name), "y ~ .")
    frame = regression(ROWS, COLUMNS)
    # Loading libraries is not a cost of the rows.
    call(frame.head(20_000))
    rows = []
    if STATUS.exists():
        # Forget the peak of drawing the data.
        STATUS.with_name("clear_refs").write_text("5")
        before = resident("VmRSS")
        call(frame)
        peak, dense = resident("VmHWM") - before, 8 * ROWS * COLUMNS
        title = f"`{name}`, {ROWS:,} x {COLUMNS}: peak memory beyond the input"
        rows.append(
            row(title, f"{peak / 1e6:,.0f} MB", f"dense design, {dense / 1e6:,.0f} MB", peak / dense, 0.5)
        )
    else:
        print("Skipped: peak memory is read from /proc, which only Linux has.", file=sys.stderr)
    whole, tenth = (best_time(partial(call, frame.head(n)), 2).seconds for n in (ROWS, ROWS // 10))
    title = f"`{name}`, {ROWS:,} x {COLUMNS}: time"
    against = f"a tenth of the rows, {duration(tenth)}"
    return [*rows, row(title, duration(whole), against, whole / tenth, TENFOLD_TIME)]


def _absorbed(effects: str) -> list[list[str]]:
    if not STATUS.exists():
        return []
    frame = workers(10_000_000)[["y", "x1", "x2", *dict.fromkeys(["firm", *re.findall(r"\w+", effects)])]]
    call = partial(fcv.feols, f"y ~ x1 + x2 | {effects}", cluster="firm")
    call(workers(200_000))
    STATUS.with_name("clear_refs").write_text("5")
    before, used = resident("VmRSS"), 8 * frame.size
    call(frame)
    peak = resident("VmHWM") - before + used
    title = f"`feols`, 10,000,000 rows, {effects}, clustered: peak memory with the input"
    return [row(title, f"{peak / 1e6:,.0f} MB", f"columns used, {used / 1e6:,.0f} MB", peak / used, 3)]


def tall(name: str, measure: Callable[[str], list[list[str]]] = _tall) -> list[list[str]]:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(measure, name).result()


COSTS: dict[str, Callable[[], list[list[str]]]] = {
    "startup": startup,
    "compile": compiling,
    "memory-lm": partial(tall, "lm"),
    "memory-cv-lm": partial(tall, "cv_lm"),
    "memory-cv-glmnet": partial(tall, "cv_glmnet"),
    "memory-feols": partial(tall, "worker + firm", _absorbed),
    "memory-feols-slopes": partial(tall, "worker[year] + firm", _absorbed),
}
