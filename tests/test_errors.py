"""Each mistake gets one message that names the cause and the fix. tests/errors.txt holds them all.

After changing a message on purpose, run this file as a script to write that snapshot again.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import formulacv

SNAPSHOT = Path(__file__).with_name("errors.txt")
MISTAKES = """
lm("mpg ~ poly(horsepwer, 2)", auto)
lm("mpg ~ Weight", auto)
lm("mpg ~ ploy(weight, 2)", auto)
lm("mpg ~ poly(weight, 2, rwa = TRUE)", auto)
lm("mpg ~ poly(weight, 2.5)", auto)
lm("mpg ~ poly(origin, 3)", auto)
lm("mpg ~ log(weight + year", auto)
lm("mpg ~ weight +", auto)
lm("mpg ~ model year", auto)
lm("mpg = weight", auto)
lm("mpg ~ weight − year", auto)
lm("mpg ~ weight, data = auto", auto)
lm("lm(mpg ~ weight, data = auto)", auto)
lm("mpg + weight", auto)
lm("~ weight", auto)
lm(auto, "mpg ~ weight")
lm("mpg ~ weight", "auto")
lm("mpg ~ weight")
lm("mpg ~ weight | origin", auto)
lm("mpg ~ weight + (1 | origin)", auto)
lm("mpg ~ s(weight)", auto)
lm("mpg ~ L(weight, 1)", auto)
lm("mpg ~ 1 / weight", auto)
lm("mpg ~ 2 * weight", auto)
lm("mpg ~ weight^0.5", auto)
lm("mpg ~ year + weight > 3000", auto)
lm("mpg ~ I(origin == c(1, 2))", auto)
lm("mpg ~ relevel(factor(origin), '4')", auto)
lm("mpg ~ log(name)", auto)
lm("name ~ weight", auto)
lm("cbind(mpg, year) ~ weight", auto)
lm("mpg ~ factor(origin)", auto, subset="origin == 1")
lm("mpg ~ log(origin - 1)", auto)
lm("mpg ~ I(weight^50)", auto)
lm("Hits ~ I(Salary - mean(Salary))", hitters)
lm("mpg ~ weight + year", auto.assign(year=np.nan))
lm("mpg ~ weight", auto.head(0))
lm("mpg ~ weight", auto.rename(columns={"year": "weight"}))
lm("mpg ~ weight", as_text(auto["weight"].astype(str).replace("3504", "?")))
lm("mpg ~ weight", as_text(auto["weight"].map("{:,}".format)))
lm("mpg ~ weight", as_text(auto["weight"].map("{:,.2f}".format)))
lm("mpg ~ weight", as_text(auto["mpg"].astype(str).str.replace(".", ",")))
lm("mpg ~ weight", as_text("$" + auto["weight"].astype(str)))
lm("mpg ~ weight", as_text(auto["weight"].astype(str)))
lm("mpg ~ weight", auto, weights="origin - 2")
lm("mpg ~ weight", auto, weights="wieght")
lm("mpg ~ weight", auto, weights=[1, 2, 3])
lm("mpg ~ weight", auto, subset=[0, 1, 2])
lm("mpg ~ weight", auto, subset="year > 99")
lm("mpg ~ centred(weight)", auto).predict(auto.head())
cv_lm("mpg ~ centred(weight)", auto)
lm("mpg ~ factor(origin)", auto).predict({"origin": [4]})
lm("mpg ~ weight + year", auto).predict({"weight": [3000]})
lm("mpg ~ weight", auto).predict({"weight": ["heavy"]})
lm("mpg ~ weight", auto).robust("HC9")
lm("mpg ~ weight", auto).robust("DK")
lm("mpg ~ weight", auto).robust("HC1", lag=2)
lm("Hits ~ Runs", hitters).robust(cluster="Salary")
lm("mpg ~ I(weight == 3504)", auto).robust("HC3")
anova(lm("Hits ~ Runs", hitters), lm("Hits ~ Runs + Salary", hitters))
anova(lm("Hits ~ Runs", hitters).robust())
linear_hypothesis(lm("Hits ~ Runs + Walks", hitters), "Runs = Wlaks")
linear_hypothesis(lm("Hits ~ Runs + Walks", hitters), "Runs * Walks = 1")
linear_hypothesis(lm("Hits ~ Runs + Walks", hitters), ["Runs = 0", "Runs = 1"])
linear_hypothesis(lm("Hits ~ Runs + Walks", hitters).robust(cluster="League"), ["Runs", "Walks"])
glm("mpg ~ weight", auto, family="binomial")
glm("mpg ~ weight", auto, family="logit")
glm("mpg ~ weight", auto, family="poisson", link="probit")
glm("I(weight > 3000) ~ weight", auto, family="binomial")
cv_lm("mpg ~ weight", auto, folds=400)
cv_lm("mpg ~ weight", auto, folds=1)
cv_lm("mpg ~ weight", auto, folds="fold")
cv_lm("mpg ~ weight", auto, folds=np.ones(392))
cv_lm("Hits ~ Runs", hitters, folds="Salary")
cv_lm("mpg ~ weight", auto, folds=kfold(5, group="origin"))
cv_lm("mpg ~ weight", auto, folds=rolling("year", initial=13))
cv_lm("mpg ~ weight", auto, folds=rolling(auto["year"].astype(str).radd("1/1/")))
cv_lm("mpg ~ weight", auto, seed=None)
cv_lm("mpg ~ weight", auto, type_measure="auc")
cv_lm("mpg ~ weight", auto, grid={"d": [1, 2]})
cv_lm("mpg ~ poly(weight, year)", auto, grid={"year": [1, 2]})
cv_lm("mpg ~ poly(weight, d)", auto, grid={"d": range(10**12)})
cv_lm(["mpg ~ weight", "year ~ weight"], auto)
cv_lm("mpg ~ poly(origin, 2)", auto, folds="origin")
cv_lm([], auto)
compare(lasso("mpg ~ weight", alpha=0.5), auto)
compare(estimator("mpg ~ weight", dict), auto)
feols("mpg ~ weight | origin[year]", auto)
feols("mpg ~ sw(weight, year) | origin", auto)
feols("c(mpg, year) ~ weight | origin", auto)
feols("mpg ~ sunab(cylinders, year) | origin", auto)
feols("mpg ~ weight | origin | year", auto)
feols("mpg ~ weight | origin * year", auto)
feols("mpg ~ weight | orign", auto)
feols("mpg ~ weight | row", auto.assign(row=range(392)))
feols("mpg ~ 1 | origin | weight ~ I(origin == 1)", auto)
feols("mpg ~ weight | origin | weight ~ year", auto)
feols("mpg ~ I(weight^50) | origin + year", auto)
feols("mpg ~ weight", auto, vcov="cluster")
feols("mpg ~ weight | origin", auto).iplot()
feols("mpg ~ weight | origin", auto).diagnostics()
feols("mpg ~ weight", auto).fixef()
fepois("I(mpg - 20) ~ weight | origin", auto)
fepois("mpg ~ 1 | origin | weight ~ year", auto)
fepois("I(mpg * (cylinders != 3)) ~ I(cylinders == 3) | year", auto)
cv_glm("I(mpg > 25) ~ weight | origin", auto, family="binomial")
ivreg("mpg ~ weight + year | cylinders", auto)
ivreg("mpg ~ year | weight ~ cylinders", auto)
plm("mpg ~ weight", auto, index=["origin", "year"])
plm("mpg ~ weight", auto, index="origin", model="fixed")
plm("mpg ~ weight", auto, index="origin", model="fd", effect="twoways")
plm("mpg ~ weight", auto, index="origin", weights="year")
plm("mpg ~ weight + year", auto, index="origin", model="random")
compare(plm("mpg ~ weight", auto, index="origin", model="fd"))
phtest(lm("mpg ~ weight", auto), plm("mpg ~ weight", auto, index="origin"))
pftest(plm("mpg ~ weight", auto, index="origin", model="pooling"), plm("mpg ~ weight", auto, index="origin"))
"""


def messages():
    auto = formulacv.load_data("auto")
    scope = {name: getattr(formulacv, name) for name in formulacv.__all__}
    scope |= {"np": np, "pd": pd, "auto": auto, "hitters": formulacv.load_data("hitters")}
    scope |= {"as_text": lambda column: auto.assign(weight=column), "centred": lambda v: v - v.mean()}
    blocks = []
    for mistake in MISTAKES.strip().splitlines():
        try:
            eval(mistake, scope)
            blocks.append(f">>> {mistake}\nNO ERROR\n")
        except formulacv.FormulaCVError as error:
            blocks.append(f">>> {mistake}\n{type(error).__name__}: {error}\n")
    return "\n".join(blocks)


def test_every_message():
    text = messages()
    assert "NO ERROR" not in text
    assert text == SNAPSHOT.read_text("utf-8")


if __name__ == "__main__":
    SNAPSHOT.write_text(messages(), "utf-8")
