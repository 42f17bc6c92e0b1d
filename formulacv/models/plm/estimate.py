"""The estimate of a linear panel model, and the fit that users get."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from formulacv.contract.conventions import Conventions
from formulacv.contract.criteria import adjusted_r2, r_squared
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError, FitError
from formulacv.formula.frame import Frame
from formulacv.formula.language.syntax import Node
from formulacv.formula.values import Floats, Rows
from formulacv.inputs import Column
from formulacv.models.plm.panel import Panel
from formulacv.models.plm.random import Variances, predicted_effects
from formulacv.models.transformed.estimate import Transformed, total_squares
from formulacv.models.transformed.fit import TransformedFit
from formulacv.report.panels import plm_summary
from formulacv.report.tables import Printout
from formulacv.resampling.resamples import Integers
from formulacv.verbs.fit import as_fit

if TYPE_CHECKING:
    from formulacv.models.plm.plm import PanelModel
    from formulacv.models.transformed.levels import Levels

WAYS = {"individual": (0,), "time": (1,), "twoways": (0, 1)}
TITLES = {
    "within": "Within Model",
    "random": "Random Effect Model",
    "fd": "First-Difference Model",
    "between": "Between Model",
    "pooling": "Pooling Model",
}
_AUTHORS = {"swar": "Swamy-Arora", "walhus": "Wallace-Hussain", "amemiya": "Amemiya", "nerlove": "Nerlove"}
_NAMES = {
    "within": "Within",
    "random": "Random effects",
    "between": "Between",
    "fd": "First differences",
    "pooling": "Pooled OLS",
}


@dataclass(frozen=True, eq=False, repr=False)
class PlmEstimate(Transformed):
    model: "PanelModel"
    panel: Panel = field(kw_only=True)
    # For random effects: the variance of the errors, and of each effect by its place in the index.
    variances: Variances | None = field(default=None, kw_only=True)

    @property
    def estimator_name(self) -> str:
        name = _NAMES[self.model.kind]
        return f"{name.removesuffix(' OLS')} 2SLS" if self.is_instrumented else name

    @property
    def conventions(self) -> Conventions:
        # As in R, random effects and instruments give z tests, unless there are clusters to count.
        is_normal = self.model.kind == "random" or self.is_instrumented
        return Conventions(
            "z unless clustered" if is_normal else "t",
            "F",
            cluster_sandwich="HC1",
            confint_is_normal=True,
            model_matrix="transformed",
        )

    def fitted(self) -> Floats:
        return self.columns.matrix[:, -1] - self.working.residuals

    def clusters_for(self, type: str | None, cluster: Column | None) -> Column | None:
        if type in ("HAC", "DK"):
            self.check_groups(self.panel.groups[1].codes)
        if type is not None or cluster is not None:
            return cluster
        unit, time = self.panel.names
        return time if (self.model.kind, self.model.effect) == ("between", "time") else unit

    @property
    def residual_rows(self) -> Rows:
        return self.weighted_rows if self.model.kind in ("fd", "between") else slice(None)

    @property
    def nested_model(self) -> Model:
        return replace(self.model, variances=self.variances)

    @property
    def is_of_levels(self) -> bool:
        """Whether the residuals are those of the response itself."""
        return self.model.kind in ("within", "pooling")

    @property
    def is_ordinary(self) -> bool:
        """R's tests of residuals refit any panel model as a pooled one, so only that gives their answer."""
        return self.model.kind == "pooling" and not self.model.others

    @property
    def log_lik(self) -> float:
        return super().log_lik if self.is_of_levels else np.nan

    @property
    def rss(self) -> float | None:
        return super().rss if self.is_of_levels else None

    def r2_measures(self) -> dict[str, float]:
        """plm's R2 is the squared correlation of the transformed response with its fitted values."""
        y = self.columns.matrix[:, -1]
        (total, shared), (_, fitted) = np.cov(
            y, y - self.working.residuals, aweights=self.columns.weights, ddof=0
        )
        r2 = 1 - r_squared(shared**2, total * fitted) if fitted > 1e-20 * total else 0.0
        return {"r2": r2, "adj_r2": adjusted_r2(r2, self.df, self.nobs)}

    def check_groups(self, ids: Integers) -> None:
        """A between model has one row for each group of means, so no cluster or period may split a group."""
        if self.model.kind == "between":
            groups = self.panel.groups[way := WAYS[self.model.effect][0]]
            if (ids[groups.first][groups.codes] != ids).any():
                raise ArgumentError(
                    f"a between model has one row for each {self.panel.names[way]}, so its covariance cannot "
                    "use clusters or periods that vary within one. Use robust('HC1')."
                )

    def check_clusters(self, groupings: Sequence[object]) -> None:
        for way in groupings if self.model.kind == "between" else ():
            self.check_groups(
                pd.factorize(self.sample.capturing("cluster", way).vector("cluster", way, True))[0]
            )

    def df_within(self, clusters: Sequence[Integers]) -> float:
        """plm counts the slopes alone."""
        return self.nobs - self.rank

    def predictor(self, frame: Frame, rows: Rows) -> Floats:
        if self.model.kind == "fd":
            raise FitError(
                "a first-difference model predicts changes, and not the response. For those, see fitted(), "
                "or fit lm('d(y) ~ d(x)', data, index=...)."
            )
        return super().predictor(frame, rows)

    @property
    def unwrapped(self) -> Self:
        return replace(self, model=replace(self.model, adds_effects=False))

    def means(self, frame: Frame, rows: Rows) -> Floats:
        values = super().means(frame, rows)
        for name, levels, effects in self._random_effects if self.model.adds_effects else ():
            # New rows that do not name their unit are of a new one, whose effect is 0.
            if name in frame.table:
                values += levels.located(frame, rows).total(np.append(effects, 0))
        return values

    @cached_property
    def _random_effects(self) -> list[tuple[str, "Levels", Floats]]:
        """For each effect: its name, its levels, and their predicted effects."""
        from formulacv.models.transformed.levels import Levels

        assert self.variances
        ways = WAYS[self.model.effect]
        names = [self.panel.names[way] for way in ways]
        levels = [Levels.of([(Node("name", name),)], self.sample) for name in names]
        residuals = self.problem.y - self.predictor(self.sample.frame, self.sample.rows)
        codes = [own.effects.codes[0].astype(np.intp) for own in levels]
        ratios = [self.variances[way] / self.variances[None] for way in ways]
        return list(zip(names, levels, predicted_effects(residuals, codes, ratios)))


@as_fit.register(PlmEstimate)
@dataclass(frozen=True, eq=False, repr=False)
class PlmFit(TransformedFit):
    """What `plm` returns. As in R, `fitted`, `residuals` and R2 are those of the transformed regression."""

    _estimate: PlmEstimate

    def ercomp(self) -> pd.DataFrame:
        """The variance components of a random-effects fit: `var std_dev share`. R: ``ercomp(fit)``."""
        variances = self._estimate.variances
        if not variances:
            raise ArgumentError("only a fit with model='random' has variance components.")
        names = {None: "idiosyncratic", 0: "individual", 1: "time"}
        values = pd.Series({names[way]: value for way, value in variances.items()})
        return pd.DataFrame({"var": values, "std_dev": values**0.5, "share": values / values.sum()})

    def summary(self) -> Printout:
        """R's printout of ``summary(fit)``."""
        estimate = self._estimate
        kind = estimate.model.kind
        effect = estimate.model.effect
        lead = "Twoways effects " if effect == "twoways" else f"Oneway ({effect}) effect "
        method = f"\n   ({_AUTHORS[estimate.model.random_method]}'s transformation)" * (kind == "random")
        theta = None
        if estimate.variances and effect != "twoways":
            theta = estimate.panel.groups[WAYS[effect][0]].theta(estimate.variances, WAYS[effect][0])
        text = plm_summary(
            title=lead * (kind != "pooling") + TITLES[kind] + method,
            call=self._call_text(),
            sizes=estimate.panel.groups[0].sizes,
            periods=len(estimate.panel.groups[1].sizes),
            components=self.ercomp() if estimate.variances else None,
            theta=theta,
            residuals=self.residuals(),
            coefficients=self.tidy(),
            tests=self._instrument_tests(),
            total=total_squares(estimate.columns.matrix[:, -1], estimate.columns.weights),
            whole=self.glance(),
            wald_df=estimate.test_df,
            dropped=estimate.sample.dropped,
            notes=self._notes(),
        )
        return Printout(text)

    def _call_text(self, *options: str) -> str:
        model = self._estimate.model
        effect = [f'effect = "{model.effect}"'] * (model.effect != "individual")
        method = [f'random.method = "{model.random_method}"'] * (model.random_method != "swar")
        method += [f'inst.method = "{model.inst_method}"'] * (model.inst_method != "bvk")
        return super()._call_text(*effect, f'model = "{model.kind}"', *method)
