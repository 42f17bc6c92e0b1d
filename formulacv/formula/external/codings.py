"""patsy's contrasts, such as `Diff` and `Sum(omit="a")`, and those that users write for patsy.

A *coder* is an object with patsy's methods `code_without_intercept` and `code_with_intercept`. Each takes a
factor's levels, and gives a matrix with a row for each level. The second serves where R would use a dummy for
every level, as in a model with no intercept.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from formulacv.contrasts import KINDS, Contrast, as_contrast
from formulacv.errors import ArgumentError, DataError, FormulaError, check_choice, listed, suggest
from formulacv.formula.external.pickled import Pickled
from formulacv.formula.language.syntax import literal_text

_NAMES = ["Treatment", "Sum", "Helmert", "Poly", "Diff"]
_MODULES = ["", "patsy.", "patsy.contrasts.", "patsy.builtins."]
# Each way to write one of patsy's contrasts, and the name of its class.
PATSY_CONTRASTS = {module + name: name for module in _MODULES for name in _NAMES}


@dataclass(frozen=True)
class PatsyContrast(Contrast):
    """A coder, which becomes a plain `Contrast` once the factor's levels are known."""

    kind: str = "patsy"
    coder: Pickled = field(kw_only=True)

    def for_levels(
        self, every: Sequence[str], used: Sequence[str], full: bool, in_fold: bool
    ) -> Contrast | None:
        """The coding of the `used` levels, among `every` level that the factor has. None means dummies.

        A `full` coding has a column for each level, and so spans the intercept.
        """
        import patsy

        coder = self.coder.item
        if type(coder) is patsy.Treatment:
            base = _chosen_level("reference", coder.reference, every, used, in_fold)
            return None if full else Contrast("treatment", base)
        if len(used) < 2:
            return None if full else Contrast("treatment")
        # The columns are named as R names those of its own contrasts.
        names: list[str] | None = [str(at) for at in range(1, len(used))]
        if type(coder) is patsy.Sum and coder.omit is not None:
            omitted = _chosen_level("omit", coder.omit, every, used, in_fold) or used[-1]
            coder = patsy.Sum(omitted)
            names = [level for level in used if level != omitted]
        elif type(coder) is patsy.Poly:
            coder = patsy.Poly(_scores(coder.scores, every, used))
            names = ["." + "LQC"[at] if at < 3 else f"^{at + 1}" for at in range(len(used) - 1)]
        elif type(coder) not in (patsy.Sum, patsy.Helmert, patsy.Diff):
            names = None
        try:
            code = coder.code_with_intercept if full else coder.code_without_intercept
            with np.errstate(all="ignore"):
                coded = code(list(used))
            matrix = np.asarray(coded.matrix, float)
        except Exception as error:
            raise FormulaError(f"the contrast raised {type(error).__name__}: {error}") from error
        if len(matrix) != len(used) or not np.isfinite(matrix).all():
            raise DataError(
                f"the contrast does not give a row of finite numbers for each of the {len(used)} levels; "
                "choose another."
            )
        suffixes = coded.column_suffixes if names is None else [".mean"] * full + names
        return Contrast("matrix", rows=tuple(map(tuple, matrix.tolist())), names=tuple(suffixes))


def is_coder(item: object) -> bool:
    """Whether this is a coder, a coder's class, or the patsy `ContrastMatrix` that a coder returns."""
    return hasattr(item, "code_without_intercept") or hasattr(item, "column_suffixes")


def find_coder(name: str, functions: Mapping[str, Pickled]) -> object | None:
    """The user's coder of that name, or else patsy's, or else None."""
    if name in functions and is_coder(functions[name].item):
        return functions[name].item
    if name not in PATSY_CONTRASTS:
        return None
    import patsy

    return getattr(patsy, PATSY_CONTRASTS[name])


def from_coder(coder: object, /, *positional: object, **named: object) -> Contrast:
    """The contrast of anything that `is_coder`. A class is first called with the other arguments."""
    if isinstance(coder, type):
        try:
            coder = coder(*positional, **named)
        except Exception as error:
            raise FormulaError(f"the contrast raised {type(error).__name__}: {error}") from error
    elif positional or named:
        raise FormulaError("this contrast is already made, so it takes no arguments.")
    if hasattr(coder, "matrix") and hasattr(coder, "column_suffixes"):
        return Contrast("matrix", rows=as_contrast(coder.matrix).rows, names=tuple(coder.column_suffixes))
    return PatsyContrast(coder=Pickled(coder))


def given_contrast(given: object) -> Contrast:
    """A value of the `contrasts=` argument: one of R's or patsy's names, a matrix, or a coder."""
    if isinstance(given, str):
        name = given.removesuffix("()")
        if name in PATSY_CONTRASTS:
            given = find_coder(name, {})
        else:
            check_choice("a contrast's name", given, [*(f"contr.{kind}" for kind in KINDS), *_NAMES])
    return from_coder(given) if is_coder(given) else as_contrast(given)


def _chosen_level(
    argument: str, choice: object, every: Sequence[str], used: Sequence[str], in_fold: bool
) -> str | None:
    """The level that `choice` names, or else is the position of, counting from 0 as patsy does.

    It is None if there is no choice, or if a training set lacks that level.
    """
    if choice is None:
        return None
    if isinstance(choice, np.generic):
        choice = choice.item()
    label = literal_text(choice) if isinstance(choice, Real) else str(choice)
    # R labels the float 100000 as 1e+05, and the integer in full.
    if label not in every and isinstance(choice, Real) and not isinstance(choice, bool):
        label = literal_text(float(choice))
    if label not in every and isinstance(choice, int) and -len(every) <= choice < len(every):
        label = every[choice]
    if label in used:
        return label
    if in_fold:
        return None
    hint = suggest(label, used) or f" The levels are {listed(used)}."
    raise ArgumentError(f"{argument} is {choice!r}, which is not a level in the rows used.{hint}")


def _scores(scores: Sequence[float] | None, every: Sequence[str], used: Sequence[str]) -> list[object] | None:
    """`Poly`'s scores for the levels in use, in a new list, since patsy would change an array in place."""
    if scores is None:
        return None
    given = np.ravel(scores).tolist()
    if len(given) == len(every):
        given = [score for score, level in zip(given, every) if level in used]
    if len(given) != len(used) or len(set(given)) < len(given):
        raise ArgumentError(f"scores must be a different number for each level: {listed(used)}.")
    return given
