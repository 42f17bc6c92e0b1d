"""Reads fixest's ways to ask for a covariance, such as "hetero", "~ firm" and "DK(3) ~ year"."""

from dataclasses import dataclass, field, replace
from typing import Any

from formulacv.errors import ArgumentError, check_choice
from formulacv.formula.language.parser import parse_expression
from formulacv.formula.language.syntax import Node
from formulacv.inputs import Column
from formulacv.models.fixest.small_sample import SmallSample

# How many effects each name clusters by.
WAYS = {"cluster": 1, "twoway": 2, "threeway": 3, "fourway": 4}
_KINDS = ["iid", "hetero", "HC2", "HC3", *WAYS, "DK", "NW", "conley"]
_SYNONYMS = {"normal": "iid", "standard": "iid", "white": "hetero", "hc1": "hetero"}
_SYNONYMS |= {"driscoll_kraay": "DK", "newey_west": "NW"} | {kind.lower(): kind for kind in _KINDS}
# The options that go in each kind's brackets, and those that may be given beside it.
_BRACKETED = {"DK": ["lag"], "NW": ["lag"], "conley": ["cutoff", "pixel", "distance"]}
_OF_SERIAL = ["lag", "prewhite", "kernel", "bw", "adjust", "order_by"]
_BESIDE = {"DK": _OF_SERIAL, "NW": _OF_SERIAL, "conley": _BRACKETED["conley"]}
# How many variables may follow each kind's tilde.
_VARIABLES = {"DK": [1], "NW": [1, 2], "conley": [2], "cluster": [1, 2, 3, 4]}
_VARIABLES |= {kind: [ways] for kind, ways in WAYS.items() if ways > 1}


@dataclass(frozen=True, eq=False)
class Request:
    """A kind of covariance, with the variables after its tilde, its options and its small-sample factors."""

    kind: str = "iid"
    variables: tuple[str, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)
    # The groups of `cluster=`, which may be vectors.
    cluster: Column | None = None
    factors: SmallSample = field(default_factory=SmallSample)

    @property
    def is_plain(self) -> bool:
        return self.kind == "iid" and self.factors == SmallSample()

    def changed(
        self,
        vcov: object = None,
        cluster: Column | None = None,
        se: object = None,
        ssc: object = None,
        **options: Any,
    ) -> "Request":
        """This request after a call with these arguments. What they leave out stays as it is."""
        if se is not None and vcov is not None:
            raise ArgumentError("se= is an older name of vcov=; give only one of them.")
        if not (ssc is None or isinstance(ssc, SmallSample)):
            raise ArgumentError(f"ssc must come from ssc(), as in ssc=ssc(K_adj=False); got {ssc!r}.")
        name = se if vcov is None else vcov
        request = self if name is None else _read(name)
        if cluster is not None:
            if name is not None and (request.kind not in WAYS or request.variables or request.cluster):
                raise ArgumentError(f"give cluster= or {'se' if vcov is None else 'vcov'}=, not both.")
            request = Request("cluster", cluster=cluster)
        for option in options.keys() - _BESIDE.get(request.kind, []):
            hint = "; for its lag, give lag=" * (request.kind in ("DK", "NW"))
            raise ArgumentError(f"vcov={request.kind!r} has no option {option}={hint}.")
        if name is not None:
            for option in options.keys() & request.options.keys():
                raise ArgumentError(f"{option} is given twice, in {name!r} and as {option}=.")
        return replace(request, options=request.options | options, factors=ssc or self.factors)


def is_fixests(vcov: str) -> bool:
    """Whether this text asks for a covariance in fixest's way, and does not name a type of `robust`."""
    return "~" in vcov or vcov.partition("(")[0].strip().lower() in _SYNONYMS


def _read(vcov: object) -> Request:
    if not isinstance(vcov, str):
        raise ArgumentError(
            f"vcov must be text, such as 'hetero', '~ firm' or 'DK(3) ~ year'; got {type(vcov).__name__}."
        )
    head, tilde, tail = (part.strip() for part in vcov.partition("~"))
    if tilde and not head:
        return Request("cluster", cluster=vcov)
    name = head.partition("(")[0].strip()
    kind = check_choice("vcov", _SYNONYMS.get(name.lower(), name), _KINDS)
    variables = _summands(parse_expression(tail)) if tilde else []
    if tilde and len(variables) not in _VARIABLES.get(kind, []):
        counts = " or ".join(map(str, _VARIABLES.get(kind, [0])))
        raise ArgumentError(f"vcov={name!r} takes {counts} variables after a tilde; got {len(variables)}.")
    if kind in WAYS and variables:
        return Request("cluster", cluster=f"~ {tail}")
    names = tuple(node.value if node.kind == "name" else node.text for node in variables)
    return Request(kind, names, _options(parse_expression(head), kind))


def _summands(node: Node) -> list[Node]:
    return list(node.args) if node.kind == "chain" and set(node.value) == {"+"} else [node]


def _options(call: Node, kind: str) -> dict[str, Any]:
    """The arguments of a call such as `conley(100, distance = "spherical")`, matched as R matches them."""
    known = _BRACKETED.get(kind, [])
    unnamed = (name for name in known if name not in call.labels)
    options = {}
    for label, argument in zip(call.labels, call.args):
        name = label or next(unnamed, "")
        if name not in known:
            raise argument.error(f"{kind} takes {', '.join(known) or 'no options'}.", ArgumentError)
        if argument.kind != "literal":
            raise argument.error(
                f"write {name} out, as a number that is not negative or as text.", ArgumentError
            )
        value = argument.value
        options[name] = int(value) if isinstance(value, float) and value.is_integer() else value
    return {name: value for name, value in options.items() if value is not None}
