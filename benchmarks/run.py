"""Time formulacv beside R, scikit-learn, statsmodels and glmstar, and print the results as Markdown.

docs/performance.md has the method. Progress goes to stderr, with each peer's time and distance from our
answer. The exit status is 1 if a peer failed or disagreed.
"""

import argparse
import platform
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from fnmatch import fnmatch
from importlib import metadata
from pathlib import Path

import floors
import psutil
from averaging import AVERAGING_JOBS
from censored import CENSORED_JOBS
from costs import COSTS, HEADER
from flexible import FLEXIBLE_JOBS
from forecasters import FORECASTER_JOBS
from harness import Row, markdown, measure, report
from jobs import JOBS
from outcomes import OUTCOME_JOBS
from panels import PANEL_JOBS
from treatments import TREATMENT_JOBS

from formulacv.parallel import cores

PACKAGES = ["formulacv", "numpy", "scipy", "pandas", "numba", "scikit-learn", "statsmodels", "glmstar"]
PACKAGES += ["DoubleML", "pyfixest", "mixedlm"]
JOBS |= TREATMENT_JOBS | PANEL_JOBS | OUTCOME_JOBS | FLEXIBLE_JOBS | AVERAGING_JOBS | CENSORED_JOBS
JOBS |= FORECASTER_JOBS
# Each table's jobs. A job goes in the first that it matches.
TOPICS = {
    "Comparisons": "cv-* confint",
    "Linear and generalised linear fits": "lm-* glm-* predict robust-*",
    "Penalised regression": "glmnet-* nested-glmnet dml*",
    "Searches and the bootstrap": "regsubsets* step* nested-* boot",
    "Time series": "lags-* arima-* var-*",
    "Panels and instruments": "fe* plm-* ivreg",
    "Other outcomes": "outcome-*",
    "Smooths and mixed models": "gam-* lmer-*",
    "After a fit": "after-*",
}
R_VERSIONS = """
peers <- c("glmnet", "boot", "leaps", "sandwich", "fixest", "plm", "AER", "MASS", "pscl", "nnet", "quantreg")
peers <- c(peers, "mgcv", "lme4", "survival", "maxLik", "forecast", "vars")
have <- intersect(peers, .packages(all.available = TRUE))
versions <- sapply(have, function(name) format(packageVersion(name)))
cat(paste("R", getRversion()), paste(have, versions), basename(extSoftVersion()["BLAS"]), sep = ", ")
"""


def machine(rscript: str | None) -> str:
    processor = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = [f"Python {platform.python_version()}"]
    for name in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{name} {metadata.version(name)}")
    memory = psutil.virtual_memory().total / 2**30
    lines = [f"{processor}, {cores()} cores, {memory:.0f} GiB, {platform.system()}", ", ".join(versions)]
    if rscript:
        lines.append(subprocess.check_output([rscript, "-"], input=R_VERSIONS, text=True))
    return "\n".join(f"- {line}" for line in lines)


def main(arguments: list[str] | None = None) -> int:
    names = [*JOBS, *COSTS, "floors"]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"jobs: {', '.join(names)}")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help='a name, or a pattern such as "glmnet-*"')
    parser.add_argument("--rscript", default="Rscript", metavar="PATH", help="default: Rscript on the PATH")
    options = parser.parse_args(arguments)
    patterns, rscript = options.jobs or ["*"], shutil.which(options.rscript)
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no job matches {pattern!r}; choose from {', '.join(names)}")

    about = machine(rscript)
    rows: dict[str, list[Row]] = {topic: [] for topic in TOPICS}
    costs: list[list[str]] = []
    least: list[list[str]] = []
    for name in (name for name in names if any(fnmatch(name, pattern) for pattern in patterns)):
        print(name, end=": ", file=sys.stderr, flush=True)
        start, progress = time.perf_counter(), ""
        if name in COSTS:
            costs += COSTS[name]()
        elif name == "floors":
            least = floors.floors()
        else:
            topic = next(
                topic for topic, own in TOPICS.items() if any(fnmatch(name, one) for one in own.split())
            )
            rows[topic] += measure(JOBS[name], rscript)
            progress = rows[topic][-1].progress()
        print(f"{time.perf_counter() - start:.0f} s in all{progress}", file=sys.stderr)

    sections = [f"## {topic}\n\n{report(own)}" for topic, own in rows.items() if own]
    if costs:
        sections.append(f"## Start-up, memory and scaling\n\n{markdown(HEADER, costs)}")
    if least:
        sections.append(f"## Floors\n\n{markdown(floors.HEADER, least)}")
    print(*sections, about, sep="\n\n")
    return int(not all(row.sound for own in rows.values() for row in own))


if __name__ == "__main__":
    sys.exit(main())
