"""Names for the kinds of array that the solvers take and return."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import sparray

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
# Row and level numbers in 32 bits, which take half the memory.
Unsigned = NDArray[np.uint32]
Mask = NDArray[np.bool_]
Positions = NDArray[np.intp] | slice
# A dense or a sparse matrix. It is quoted so that SciPy is not imported until it is needed.
Matrix: TypeAlias = "Floats | sparray"
