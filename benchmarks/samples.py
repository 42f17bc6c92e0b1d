"""The benchmarks' data: the shipped sets, and larger ones drawn from a fixed seed."""

import numpy as np
import pandas as pd

import formulacv as fcv


def auto() -> pd.DataFrame:
    return fcv.load_data("auto").drop(columns="name")


def wage() -> pd.DataFrame:
    return fcv.load_data("wage")


def hitters() -> pd.DataFrame:
    """The 263 complete rows, with the salary as `y`."""
    return fcv.load_data("hitters").dropna().rename(columns={"Salary": "y"}).reset_index(drop=True)


def regression(rows: int, columns: int, family: str = "gaussian", correlation: float = 0) -> pd.DataFrame:
    """`y` and standard normal columns, equally correlated, of which the first ten matter."""
    rng = np.random.default_rng(1)
    x = rng.standard_normal((columns, rows))
    if correlation:
        x = np.sqrt(1 - correlation) * x + np.sqrt(correlation) * rng.standard_normal(rows)
    signal = (np.linspace(1, 0.1, 10) * np.tile([1, -1], 5)) @ x[:10]
    frame = pd.DataFrame(x.T, columns=[f"x{j + 1}" for j in range(columns)], copy=False)
    if family == "binomial":
        frame["y"] = (signal + rng.logistic(size=rows) > 0).astype(float)
    elif family == "multinomial":
        frame["y"] = (
            np.c_[0 * signal, signal, x[1] - x[2], -signal / 2] + rng.gumbel(size=(rows, 4))
        ).argmax(axis=1)
    elif family == "poisson":
        frame["y"] = rng.poisson(np.exp(signal / 4)).astype(float)
    else:
        frame["y"] = signal + 2 * rng.standard_normal(rows)
    return frame


def collinear(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{f"x{j}": frame[f"x{j - 20}"] - frame[f"x{j - 30}"] for j in range(50, 550, 50)})


def rare_dummies(frame: pd.DataFrame) -> pd.DataFrame:
    """Each is 1 in about six rows, so some are separated in all the rows, and more in a training set."""
    rng = np.random.default_rng(2)
    return frame.assign(**{f"x{j}": 1.0 * (rng.random(len(frame)) < 6 / len(frame)) for j in range(101, 131)})


def workers(rows: int, mobile: bool = True) -> pd.DataFrame:
    """Workers over ten years, at a firm for each hundred rows. `y` and `count` depend on `x1` and `x2`.

    `mobile` workers draw a new firm every year. The others move in one year of ten, to a firm nearby.
    """
    rng, people, firms = np.random.default_rng(1), rows // 10, rows // 100
    firm = rng.integers(firms, size=(people, 10))
    if not mobile:
        moves = rng.integers(-5, 6, (people, 10)) * (rng.random((people, 10)) < 0.1)
        firm = (firm[:, :1] + moves.cumsum(axis=1)) % firms
    order = rng.permutation(rows)
    worker, year, firm = order // 10, order % 10, firm.ravel()[order]
    effects = rng.standard_normal(people)[worker] + rng.standard_normal(firms)[firm] + year / 10
    x1, x2 = rng.standard_normal(rows) + effects / 2, rng.standard_normal(rows)
    signal = x1 - x2 / 2 + effects
    y, count = signal + rng.standard_normal(rows), rng.poisson(np.exp(signal / 3)).astype(float)
    columns = {"y": y, "count": count, "x1": x1, "x2": x2, "worker": worker, "firm": firm, "year": year}
    return pd.DataFrame(columns, copy=False)


def panel(rows: int, levels: int = 30, text: bool = False) -> pd.DataFrame:
    """A curve in `x`, slopes in `z` and `w`, factors `g` and `h` (five levels), and 1,000 `firm`s."""
    rng = np.random.default_rng(1)
    x, (z, w, noise) = rng.uniform(0, 10, rows), rng.standard_normal((3, rows))
    g, h, firm = (rng.integers(count, size=rows) for count in (levels, 5, 1000))
    y = np.sin(x) + z * (1 + h / 5) - w / 2 + rng.standard_normal(levels)[g] + noise
    frame = pd.DataFrame({"y": y, "x": x, "z": z, "w": w, "firm": firm})
    for name, codes, count in [("g", g, levels), ("h", h, 5)]:
        labels = pd.Categorical.from_codes(codes, [f"{name}{code:03}" for code in range(count)])
        frame[name] = labels.astype("str") if text else labels
    return frame


def outcomes(rows: int) -> pd.DataFrame:
    """Twelve columns, and a response for each kind of outcome."""
    frame, rng = regression(rows, 12), np.random.default_rng(2)
    signal = frame[["x1", "x2", "x3", "x4"]] @ [0.5, -0.4, 0.3, 0.2]
    utilities = np.c_[0 * signal, signal, frame["x2"] - frame["x5"], -signal] + rng.gumbel(size=(rows, 4))
    return frame.assign(
        count=rng.negative_binomial(2, 2 / (2 + np.exp(1 + signal))),
        zeros=rng.poisson(np.exp(1 + signal)) * (frame["x5"] + rng.logistic(size=rows) < 1),
        hours=np.maximum(frame["y"] + 1, 0),
        grade=pd.cut(
            2 * signal + rng.logistic(size=rows), [-np.inf, -1.5, 0, 1.5, np.inf], labels=list("abcd")
        ),
        choice=pd.Categorical.from_codes(utilities.argmax(axis=1), list("abcd")),
    )
