"""The job of a specification curve: every subset of ten controls."""

import numpy as np
import pandas as pd
from harness import Job, R

import formulacv as fcv

CONTROLS = [f"c{at}" for at in range(10)]
LOOP = """{
  subsets <- unlist(lapply(0:10, \\(k) combn(paste0("c", 0:9), k, simplify = FALSE)), recursive = FALSE)
  found <- sapply(subsets, \\(controls) {
    fit <- lm(reformulate(c("x", controls), "y"), d)
    c(coef(fit)[[2]], sqrt(sandwich::vcovHC(fit, "HC1")[2, 2]))
  })
  c(sort(found[1, ]), sort(found[2, ]))
}"""


def confounded() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    controls = rng.standard_normal((5000, 10))
    x = controls @ np.linspace(-0.3, 0.4, 10) + rng.standard_normal(5000)
    y = x / 2 + controls @ np.linspace(0.2, 0, 10) + rng.standard_normal(5000)
    return pd.DataFrame(controls, columns=CONTROLS).assign(x=x, y=y)


def curve(d: pd.DataFrame) -> np.ndarray:
    effects = fcv.cv_lm(f"y ~ x + mvsw({', '.join(CONTROLS)})", d).effects("x", vcov="HC1")
    return np.r_[np.sort(effects["estimate"]), np.sort(effects["std_error"])]


TITLE = "1,024 subsets on 5,000 rows, with CV, the set and robust `effects`, beside `lm` and `vcovHC` alone"
AVERAGING_JOBS = {"cv-effects": Job(TITLE, confounded, curve, [R(LOOP, "sandwich")], 4)}
