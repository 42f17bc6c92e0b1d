"""Reads a model that is written as its call, such as `hurdle(y ~ x | z, dist = "negbin")`."""

from formulacv.errors import check_choice
from formulacv.formula.api import constant
from formulacv.formula.language.syntax import Node
from formulacv.models.outcomes.base import Outcome
from formulacv.models.outcomes.glm_nb import Negbin
from formulacv.models.outcomes.hurdle import Hurdle
from formulacv.models.outcomes.multinom import Multinomial
from formulacv.models.outcomes.polr import Ordered
from formulacv.models.outcomes.rq import Quantile
from formulacv.models.outcomes.tobit import Censored
from formulacv.models.outcomes.zeroinfl import Inflated

_MODELS: dict[str, type[Outcome]] = {
    model.function: model for model in (Negbin, Inflated, Hurdle, Censored, Ordered, Multinomial, Quantile)
}


def called(node: Node) -> Outcome | None:
    """None if the node is not such a call."""
    if not (model := _MODELS.get(node.function.replace(".", "_"))):
        return None
    options, known = {}, model.defaults()
    for label, value in zip(node.labels[1:], node.args[1:]):
        if not label or not known or len(values := constant(value.text)) != 1:
            example = "".join(f", {name} = {usual!r}" for name, usual in list(known.items())[:1])
            raise value.error(
                f"write {model.function}(y ~ x{example}), with a name and one value for any option."
            )
        options[check_choice(f"an option of {model.function}", label.replace(".", "_"), known)] = values[0]
    return model.of(node.args[0].text, **options)
