"""A bare formula with a bar. It is kept apart so that other comparisons need not import fixest's models."""

from dataclasses import replace

from formulacv.contract.classes import MULTINOMIAL
from formulacv.contract.model import Model
from formulacv.errors import ArgumentError
from formulacv.models.fixest.feols import Within
from formulacv.models.fixest.fepois import PoissonWithin
from formulacv.models.fixest.formula import Absorbing
from formulacv.models.fixest.generalised import GeneralisedWithin
from formulacv.selection.comparison.setting import Setting


class BareAbsorbing(Within):
    """A formula with a bar, given alone. It becomes `feols`, or `feglm` if the comparison has a family."""

    def within(self, setting: Setting) -> Model:
        family = setting.family
        if family == MULTINOMIAL:
            raise ArgumentError(
                f"{self.label} absorbs effects, which a multinomial model cannot. Write each effect as a "
                "term, as in factor(firm)."
            )
        model_class: type[Absorbing] = Within if family.is_linear else GeneralisedWithin
        if (family.name, family.link) == ("poisson", "log"):
            model_class = PoissonWithin
        return setting.on_target(replace(model_class(**vars(self)), family=family))
