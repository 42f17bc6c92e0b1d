"""Multiplies out interactions with patsy's matrix builder, given our own coding of each term."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from formulacv.formula.design.parts import Coded, Part
from formulacv.formula.frame import Frame
from formulacv.formula.values import Floats, Rows

# patsy fills one column at a time across the rows, which is quick only while they stay in the cache.
_CELLS_AT_ONCE = 2**19


@dataclass(frozen=True)
class _Variable:
    """patsy's factor protocol. The data that we pass is the list of evaluated parts."""

    place: int
    origin = None

    def name(self) -> str:
        return str(self.place)

    def eval(self, state: Any, data: list[Any]) -> Any:
        return data[self.place]


class Interactions:
    def __init__(self, blocks: Sequence[Sequence[Part]]) -> None:
        import patsy

        self.parts = list(dict.fromkeys(part for block in blocks for part in block))
        variables = {part: _Variable(place) for place, part in enumerate(self.parts)}
        widths = {part: part.width for part in self.parts}
        infos, contrasts = {}, {}
        for part, variable in variables.items():
            if isinstance(part, Coded):
                infos[variable] = patsy.FactorInfo(
                    variable, "categorical", {}, categories=range(len(part.coding))
                )
                contrasts[part] = patsy.ContrastMatrix(part.coding, [""] * part.width)
            else:
                infos[variable] = patsy.FactorInfo(variable, "numerical", {}, num_columns=widths[part])
        codings = OrderedDict()
        for block in blocks:
            factors = [variables[part] for part in block]
            coded = {variables[part]: contrasts[part] for part in block if isinstance(part, Coded)}
            codings[patsy.Term(factors)] = [
                patsy.SubtermInfo(factors, coded, prod(map(widths.__getitem__, block)))
            ]
        self.width = sum(subterm.num_columns for (subterm,) in codings.values())
        self.info = patsy.DesignInfo(list(map(str, range(self.width))), infos, codings)

    def columns(self, frame: Frame, rows: Rows, n: int) -> Floats:
        import patsy

        values = [self._evaluated(part, frame, rows, n) for part in self.parts]
        out = np.empty((self.width, n)).T
        step = max(_CELLS_AT_ONCE // self.width, 2048)
        for start in range(0, n, step):
            piece = [value[start : start + step] for value in values]
            keep_all = patsy.NAAction("raise", NA_types=[])
            out[start : start + step] = patsy.build_design_matrices([self.info], piece, keep_all)[0]
        return out

    @staticmethod
    def _evaluated(part: Part, frame: Frame, rows: Rows, n: int) -> Any:
        if isinstance(part, Coded):
            return pd.Categorical.from_codes(part.codes(frame, rows), pd.RangeIndex(len(part.coding)))
        columns = np.empty((part.width, n)).T
        part.write(frame, rows, columns)
        return columns
