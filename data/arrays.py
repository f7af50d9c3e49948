"""Names that say what an array holds, and the index arithmetic of ragged ones."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[Any]
type Ints = NDArray[Any]
type Flags = NDArray[np.bool_]


def offsets_of(lengths: Ints) -> Ints:
    """Where each of several runs starts when they are laid end to end, then where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def unroll(lengths: Ints) -> tuple[Ints, Ints]:
    """For runs laid end to end: the run that each element belongs to, and its place in that run."""
    run = np.repeat(np.arange(len(lengths)), lengths)
    return run, np.arange(len(run)) - offsets_of(lengths)[run]


def distinct_rows(matrix: NDArray) -> tuple[Ints, Ints]:
    """The first row of each set of equal rows, in sorted order, and the set that each row belongs to."""
    code = np.zeros(len(matrix), np.int64)
    for column in matrix.T:
        levels, level = np.unique(column, return_inverse=True)
        if len(levels) > 1:
            code = np.unique(code * len(levels) + level, return_inverse=True)[1]
    return np.unique(code, return_index=True)[1], code
