"""The decorator that lets `feols` and its kin fit several models in one call."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from formulacv.errors import ArgumentError
from formulacv.formula.language.stepwise import each_formula, has_several_responses, is_stepwise, with_macros
from formulacv.formula.table import caller_scope
from formulacv.inputs import Column, Data
from formulacv.models.several.fits import Fits, Made, Member
from formulacv.models.several.sharing import sharing_work
from formulacv.models.several.splits import Split
from formulacv.sample.gather import as_table


def several_models(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds `split`, `fsplit` and fixest's shorthand for several formulas. It goes under `register`."""

    @wraps(function)
    def call(
        formula: str,
        data: Data | None = None,
        *more: Any,
        split: Column | None = None,
        fsplit: Column | None = None,
        **options: Any,
    ) -> Any:
        if more:
            # This names any further argument that came by position, such as feglm's family.
            options = inspect.signature(function).bind(formula, data, *more, **options).arguments
            del options["formula"], options["data"]
        if isinstance(formula, str) and ".[" in formula:
            formula = with_macros(formula, caller_scope())
        if split is not None and fsplit is not None:
            raise ArgumentError("give split= or fsplit=, not both. fsplit= adds the full sample.")
        by = fsplit if split is None else split
        is_several = is_stepwise(formula) or has_several_responses(formula)
        if by is None and not is_several:
            return function(formula, data, **options)

        formulas = each_formula(formula) if is_several else [formula.strip()]
        table = as_table(data)
        parts = None if by is None else Split.of(by, table, options.get("subset"))
        members: list[Member] = []
        with sharing_work():
            if split is None:
                # The largest models tend to come last, and sweep at once the columns that the others need.
                fits = {text: function(text, table, **options) for text in dict.fromkeys(formulas[::-1])}
                label = "" if parts is None else "Full sample"
                members += [Member(text, label, Made(fits[text])) for text in formulas]
        if parts is not None:
            by_formula = [parts.members(function, text, options) for text in formulas]
            members += [member for of_part in zip(*by_formula) for member in of_part]
        return Fits(tuple(members), "" if parts is None else parts.name)

    signature = inspect.signature(function)
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Any)
        for name in ("split", "fsplit")
    ]
    call.__signature__ = signature.replace(parameters=[*signature.parameters.values(), *added])  # type: ignore[attr-defined]
    return call
