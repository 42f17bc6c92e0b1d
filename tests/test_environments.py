"""Processes that are set up unusually: no compiler, no cache, no main thread, or a stdout in a code page."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from conftest import assert_close
from formulacv import parallel
from formulacv.jit import kernel

KERNELS = """
import numpy as np
from formulacv import feols, glmnet, load_data, regsubsets, rq
auto = load_data("auto").iloc[::4]
found = [
    feols("mpg ~ weight | year + origin + cylinders", auto).se(),
    glmnet("mpg ~ weight + year", auto, nlambda=4).coef(s=0.1),
    glmnet("factor(origin) ~ weight + year", auto, family="multinomial", nlambda=3).coef(s=0.1),
    rq("mpg ~ weight", auto).coef(),
    regsubsets("mpg ~ . - name", auto).coef(3),
]
print(*np.concatenate([np.ravel(values) for values in found]))
"""


def run(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, env=os.environ | environment)
    assert (done.returncode, done.stderr.decode("cp1252")) == (0, "")
    return done.stdout.decode("cp1252")


def test_kernels_run_as_plain_python():
    assert_close(run("-c", KERNELS, NUMBA_DISABLE_JIT="1").split(), run("-c", KERNELS).split(), 1e-6)


@pytest.mark.parametrize("method", ["load", "save"])
def test_a_cache_that_fails_costs_only_time(monkeypatch, tmp_path, method):
    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(f"numba.core.caching.IndexDataCacheFile.{method}", fail)
    assert kernel(lambda x: x.sum())(np.ones(3)) == 3


def test_a_thread_that_outlives_the_main_one():
    script = """
import threading
import numpy as np
from formulacv import compare, lm
data = {"x": np.arange(300_000) % 7, "y": np.arange(300_000) % 7 * 2 + np.arange(300_000) % 2}
def work():
    threading.main_thread().join()
    few = {name: values[:50] for name, values in data.items()}
    print(round(lm("y ~ x", data).coef()["x"]), compare(["y ~ 1", "y ~ x"], few, n_jobs=2).best())
threading.Thread(target=work).start()
"""
    assert run("-c", script).strip() == "2 y ~ x"


def test_work_that_a_closing_pool_refuses_is_done_once(monkeypatch):
    class Closing(ThreadPoolExecutor):
        def submit(self, function, item):
            if item == 2:
                self.shutdown()
            return super().submit(function, item)

    done = []
    monkeypatch.setattr(parallel, "_idle", [Closing(1)])
    assert list(parallel.in_threads(lambda k: done.append(k) or k, range(5))) == done == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("call", ["lm(formula, data)", "lm(formula, data).summary()", "cv_lm(formula, data)"])
def test_printing_to_a_code_page(call):
    script = f"""
from formulacv import cv_lm, lm, load_data
data = load_data("auto").rename(columns={{"weight": "\\u03b2"}})
formula = "mpg ~ \\u03b2"
print({call})
"""
    assert r"mpg ~ \u03b2" in run("-c", script, PYTHONIOENCODING="cp1252")


def test_the_command_prints_to_a_code_page(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("y,β\n" + "".join(f"{k % 5},{k % 7}\n" for k in range(30)), "utf-8")
    assert r"\u03b2" in run("-m", "formulacv", str(path), "y ~ β", PYTHONIOENCODING="cp1252")
