"""Linear panel models: each transforms the columns within or between units, and then fits least squares."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from formulacv.errors import ArgumentError, DataError, FitError, check_choice, checked
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.language.terms import Terms
from formulacv.formula.values import Floats, Rows
from formulacv.models.core.criteria import adjusted_r2, r_squared
from formulacv.models.plm.panel import Panel
from formulacv.models.plm.random import predicted_effects, quasi_demeaned, swamy_arora
from formulacv.models.transformed.columns import Columns, Equation, in_stable_basis
from formulacv.models.transformed.fit import total_squares
from formulacv.models.transformed.two_parts import TwoPartFit, TwoParts
from formulacv.parallel import serial_blas
from formulacv.report.panels import plm_summary
from formulacv.report.tables import Printout
from formulacv.sample.gather import as_table
from formulacv.sample.problem import Problem
from formulacv.solvers.least_squares.lstsq import lengths

WAYS = {"individual": (0,), "time": (1,), "twoways": (0, 1)}
_TITLES = {
    "within": "Within Model",
    "random": "Random Effect Model\n   (Swamy-Arora's transformation)",
    "fd": "First-Difference Model",
    "between": "Between Model",
    "pooling": "Pooling Model",
}


@checked
def plm(
    formula: str,
    data: Any,
    *,
    index: Any = None,
    model: str = "within",
    effect: str = "individual",
    subset: Any = None,
    weights: Any = None,
) -> "PlmFit":
    """Fit a linear model to a panel.

    - `index` names the unit and the time. By default it is the frame's own index if that has two levels, and
      otherwise the first two columns. If it names only the unit, each unit's rows are in order of time.
    - `model` is "within" (fixed effects), "random" (with Swamy and Arora's variances), "fd" (first
      differences), "between" or "pooling". The first and the last take `weights`, which act as in `lm`.
    - `effect` is "individual", "time" or "twoways".

    The formula may have ``lag(x, 1)`` and ``diff(x)``, and instruments after a bar as in `ivreg`. As in R,
    the unit and the time are factors there, and `fitted`, `residuals` and R2 are those of the transformed
    regression.

    R: ``plm::plm(formula, data, index = c("firm", "year"), model = "within")``

    >>> from formulacv import load_data, plm
    >>> plm("invest ~ value + capital", load_data("grunfeld"), index=["firm", "year"]).coef().round(4)
    value      0.1101
    capital    0.3100
    Name: estimate, dtype: float64
    """
    chosen = PanelModel.of(
        formula, kind=check_choice("model", model, _TITLES), effect=check_choice("effect", effect, WAYS)
    )
    if (model, effect) in [("fd", "time"), ("fd", "twoways"), ("between", "twoways")]:
        raise ArgumentError(f"model={model!r} has no effect={effect!r}; use 'individual', or model='within'.")
    if model == "random" and chosen.others:
        raise ArgumentError("random effects with instruments are not supported; use model='within'.")
    return chosen.fit_to(_indexed(data, index), weights=weights, subset=subset)


def _indexed(data: Any, index: Any) -> Any:
    """The table with a unit and a time, by plm's rules."""
    table = as_table(data)
    if index is None and (table.indexed_by or table.index.nlevels == 2):
        return table
    table = table.with_index(table.columns[:2] if index is None else index)
    if len(table.indexed_by) == 2:
        return table
    (unit,), frame = table.indexed_by, table.whole()
    time = pd.Series(0, frame.index).groupby(table.series(unit).to_numpy()).cumcount() + 1
    return as_table(frame.assign(**{".time": time.to_numpy()})).with_index([unit, ".time"])


def _with_factors(terms: Terms, index: tuple[str, ...]) -> Terms:
    """In plm the unit and the time are factors, so `year` gives dummies and `as.numeric(year)` codes.

    With no `index`, this puts the terms back as they were written.
    """

    def read(node: Node, bare: bool = True) -> Node:
        if node.function == "factor" and node.args and node.text == node.args[0].text:
            node = node.args[0]
        if node.kind == "name" and node.value in index and bare:
            return replace(
                node, kind="call", value="factor", args=(node,), labels=(None,), spelling=node.text
            )
        args = tuple(read(arg, node.function in ("as.numeric", "as.integer")) for arg in node.args)
        return node if args == node.args else replace(node, args=args)

    return replace(terms, terms=tuple(tuple(map(read, term)) for term in terms.terms))


@dataclass(frozen=True, eq=False, repr=False)
class PanelModel(TwoParts):
    kind: str = "within"
    effect: str = "individual"
    # Variances of random effects to hold fixed, in place of estimates.
    variances: Any = None
    # Whether the means add the predicted random effects of known units and periods, as in a comparison.
    adds_effects: bool = False

    @property
    def label(self) -> str:
        return f"plm({self.text}, {self.kind}{f', {self.effect}' * (self.effect != 'individual')})"

    def within(self, setting: Any) -> Any:
        if self.kind == "fd":
            raise ArgumentError(
                "a first-difference model predicts changes, and not the response. Compare formulas in "
                "differences instead, such as d(y) ~ d(x), with index=."
            )
        return super().within(setting)

    @serial_blas()
    def fit(self, problem: Problem) -> "PlmFit":
        if problem.sample.weights is not None and self.kind not in ("within", "pooling"):
            raise ArgumentError(f"model={self.kind!r} takes no weights; only 'within' and 'pooling' do.")
        problem, panel = Panel.complete(problem)
        problem = replace(problem, parts=tuple(_with_factors(terms, panel.names) for terms in problem.parts))
        if self.kind == "within":
            return self._within(problem, panel)
        fit_with = partial(self._transformed, problem, panel)
        return in_stable_basis(fit_with, problem, self.instruments(problem), absorbing=False)

    def _transformed(self, problem: Problem, panel: Panel, equation: Equation) -> "PlmFit":
        matrix, weights, variances = equation.matrix(problem), problem.sample.weights, None
        before, ways = lengths(matrix), WAYS[self.effect]
        if self.kind == "random":
            variances = self.variances or swamy_arora(equation, matrix, panel, ways)
            quasi_demeaned(matrix, panel, variances)
        elif self.kind == "between":
            # Each group's means stand in its first row, and the other rows have no weight.
            groups, weights = panel.groups[ways[0]], np.zeros(len(matrix))
            weights[groups.first], matrix[groups.first] = 1, groups.means(matrix)
            before *= np.sqrt(weights.mean())
        elif self.kind == "fd":
            earlier = panel.earlier()
            if not (weights := (earlier >= 0).astype(float)).any():
                raise DataError("no unit has two periods in a row, so there are no first differences.")
            matrix -= matrix[earlier]
            matrix[:, [at for at, name in enumerate(equation.names) if name == "(Intercept)"]] = 1
            if equation.basis.to_design is not None and problem.terms.intercept:
                # The differences have lost whatever constant the basis took off a column.
                equation.basis.to_design[0, 1:] = 0
        columns = Columns(matrix, weights, before if self.kind in ("between", "fd") else None)
        return PlmFit(self, problem, equation, columns, equation.solve(columns), None, panel, variances)

    def _within(self, problem: Problem, panel: Panel) -> "PlmFit":
        from formulacv.models.transformed.absorbed import absorb
        from formulacv.models.transformed.levels import Levels

        problem = problem.having(design=problem.sample.design(replace(problem.terms, intercept=True)))
        levels = Levels.of([(Node("name", panel.names[way]),) for way in WAYS[self.effect]], problem.sample)

        def fit_with(equation: Equation) -> PlmFit:
            return PlmFit(self, problem, equation, *absorb(equation, problem, levels), panel)

        return in_stable_basis(fit_with, problem, self.instruments(problem, intercept=True), absorbing=True)


@dataclass(frozen=True, eq=False, repr=False)
class PlmFit(TwoPartFit):
    """What `plm` returns."""

    panel: Any = None
    # For random effects: the variance of the errors, and of each effect by its place in the index.
    variances: Any = None

    cluster_type = "HC1"
    function = "plm"

    def fitted(self) -> pd.Series:
        """The fitted values of the transformed regression. R: ``fitted(fit)``."""
        return self._by_row(self.columns.matrix[:, -1] - self.errors, "fitted")

    def robust(self, type: str | None = None, *, cluster: Any = None, **options: Any) -> Any:
        """As for any fit, but with no arguments it clusters by unit, as R's ``vcovHC(fit, type = "sss")``."""
        if type is None and cluster is None:
            unit, time = self.panel.names
            cluster = time if (self.model.kind, self.model.effect) == ("between", "time") else unit
        if type in ("HAC", "DK"):
            self.check_groups(self.panel.groups[1].codes)
        return super().robust(type, cluster=cluster, **options)

    def ercomp(self) -> pd.DataFrame:
        """The variance components of a random-effects fit: `var std_dev share`. R: ``ercomp(fit)``."""
        if not self.variances:
            raise ArgumentError("only a fit with model='random' has variance components.")
        names = {None: "idiosyncratic", 0: "individual", 1: "time"}
        values = pd.Series({names[way]: value for way, value in self.variances.items()})
        return pd.DataFrame({"var": values, "std_dev": values**0.5, "share": values / values.sum()})

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        kind, effect, units = self.model.kind, self.model.effect, self.panel.groups[0]
        lead = "Twoways effects " if effect == "twoways" else f"Oneway ({effect}) effect "
        theta = None
        if self.variances and effect != "twoways":
            theta = self.panel.groups[WAYS[effect][0]].theta(self.variances, WAYS[effect][0])
        text = plm_summary(
            title=lead * (kind != "pooling") + _TITLES[kind],
            call=self._call(),
            sizes=units.sizes,
            periods=len(self.panel.groups[1].sizes),
            components=self.ercomp() if self.variances else None,
            theta=theta,
            residuals=self.residuals(),
            coefficients=self.tidy(),
            tests=self.diagnostics() if self.equation.instruments else None,
            total=total_squares(self.columns.matrix[:, -1], self.columns.weights),
            whole=self.glance(),
            wald_df=self.test_df,
            dropped=self.sample.dropped,
            notes=self._notes(),
        )
        return Printout(text)

    # What follows is for the package's own use.

    @property
    def shown_rows(self) -> Any:
        return self.counted if self.model.kind in ("fd", "between") else slice(None)

    @property
    def test_df(self) -> float:
        """As in R, random effects and instruments give z tests, unless there are clusters to count."""
        normal = self.model.kind == "random" or self.equation.instruments
        return (
            np.inf if normal and not (self.covariance and self.covariance.clusters) else self.denominator_df
        )

    def changed(self, changes: Any) -> Any:
        written = tuple(_with_factors(terms, ()) for terms in self.problem.parts)
        return TwoPartFit.changed(replace(self, problem=replace(self.problem, parts=written)), changes)

    @property
    def for_tests(self) -> Any:
        return replace(self.model, variances=self.variances)

    @property
    def is_of_levels(self) -> bool:
        """Whether the residuals are those of the response itself."""
        return self.model.kind in ("within", "pooling")

    @property
    def is_least_squares(self) -> bool:
        """R's tests of residuals refit any panel model as a pooled one, so only that gives their answer."""
        return self.model.kind == "pooling" and not self.model.others

    @property
    def log_lik(self) -> float:
        return super().log_lik if self.is_of_levels else np.nan

    @property
    def rss(self) -> Any:
        return super().rss if self.is_of_levels else None

    @property
    def r2_measures(self) -> dict[str, Any]:
        """plm's R2 is the squared correlation of the transformed response with its fitted values."""
        y = self.columns.matrix[:, -1]
        (total, shared), (_, fitted) = np.cov(y, y - self.errors, aweights=self.columns.weights, ddof=0)
        r2 = 1 - r_squared(shared**2, total * fitted) if fitted > 1e-20 * total else 0.0
        return {"r2": r2, "adj_r2": adjusted_r2(r2, self.df, self.nobs)}

    def check_groups(self, ids: Any) -> None:
        """A between model has one row for each group of means, so no cluster or period may split a group."""
        if self.model.kind == "between":
            groups = self.panel.groups[way := WAYS[self.model.effect][0]]
            if (ids[groups.first][groups.codes] != ids).any():
                raise ArgumentError(
                    f"a between model has one row for each {self.panel.names[way]}, so its covariance cannot "
                    "use clusters or periods that vary within one. Use robust('HC1')."
                )

    def check_clusters(self, ways: Any) -> None:
        for way in ways if self.model.kind == "between" else ():
            self.check_groups(
                pd.factorize(self.sample.capturing("cluster", way).vector("cluster", way, True))[0]
            )

    def df_within(self, clusters: Any) -> int:
        """plm counts the slopes alone."""
        return self.nobs - self.rank

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        if self.model.kind == "fd":
            raise FitError(
                "a first-difference model predicts changes, and not the response. For those, see fitted(), "
                "or fit lm('d(y) ~ d(x)', data, index=...)."
            )
        return super().predictor(frame, rows)

    def candidate(self) -> Any:
        return replace(super().candidate(), adds_effects=self.model.kind == "random")

    @property
    def shown(self) -> "PlmFit":
        return replace(self, model=replace(self.model, adds_effects=False))

    def means(self, frame: Frame, rows: Rows) -> Floats:
        values = super().means(frame, rows)
        for name, levels, effects in self._random_effects if self.model.adds_effects else ():
            # New rows that do not name their unit are of a new one, whose effect is 0.
            if name in frame.table:
                values += levels.located(frame, rows).total(np.append(effects, 0))
        return values

    @cached_property
    def _random_effects(self) -> list[tuple[str, Any, Floats]]:
        """For each effect: its name, its levels, and their predicted effects."""
        from formulacv.models.transformed.levels import Levels

        ways = WAYS[self.model.effect]
        names = [self.panel.names[way] for way in ways]
        levels = [Levels.of([(Node("name", name),)], self.sample) for name in names]
        residuals = self.problem.y - self.predictor(self.sample.frame, self.sample.rows)
        codes = [own.effects.codes[0].astype(np.intp) for own in levels]
        ratios = [self.variances[way] / self.variances[None] for way in ways]
        return list(zip(names, levels, predicted_effects(residuals, codes, ratios)))

    def _by_row(self, values: NDArray[np.float64], name: str) -> pd.Series:
        return super()._by_row(values, name).iloc[self.shown_rows]

    def _call(self, *options: str) -> str:
        effect = [f'effect = "{self.model.effect}"'] * (self.model.effect != "individual")
        return super()._call(*effect, f'model = "{self.model.kind}"')
