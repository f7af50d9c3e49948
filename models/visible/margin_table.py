"""The costed observer's margin on each step of the recorded streams, by cubic splines over its two costs.

The exact margin has a kink wherever a state changes sides, and the splines smooth those. A table has a row
for each node and a column for each (step, state) that the streams visit. A cell interpolates only the blocks
of eight columns that its own trials need.
"""

import numpy as np

from ...data.arrays import Floats, Ints
from ..kernels.compiling import kernel
from ..kernels.lanes import WIDTH, load, spread, store
from ..kernels.runs import longest_run
from ..kernels.spline import find_corners

PLANES = 3  # the margin, and its slopes in cost and in cost_growth
NO_TABLE = {
    "margins": np.empty((0, 0), np.float32),
    "axes": np.empty((0, 7)),
    "block_starts": np.empty(0, np.int64),
    "blocks": np.empty(0, np.int64),
    "entry_starts": np.empty(0, np.int64),
    "entries": np.empty((0, 2), np.uint32),
}


def lay_out(cell: Ints, column: Ints, place: Ints, cells: int) -> dict[str, Ints]:
    """The index arrays of `interpolate`, from each step's cell, column and place among the streams."""
    order = np.argsort(cell, kind="stable")
    cell, column, place = cell[order], column[order], place[order]
    width = column.max(initial=0) // WIDTH + 1
    pairs, pair = np.unique(cell * width + column // WIDTH, return_inverse=True)
    block_starts = np.searchsorted(pairs // width, np.arange(cells + 1))
    source = (pair - block_starts[cell]) * PLANES * WIDTH + column % WIDTH
    destination = place // WIDTH * PLANES * WIDTH + place % WIDTH
    return {
        "block_starts": block_starts,
        "blocks": pairs % width * WIDTH,
        "entry_starts": np.searchsorted(cell, np.arange(cells + 1)),
        "entries": np.column_stack([source, destination]).astype(np.uint32),
    }


@kernel
def interpolate(
    values: Floats, margins: Floats, axes: Floats, block_starts: Ints, blocks: Ints, entry_starts: Ints,
    entries: Ints, size: int, gradient: Floats,
) -> tuple[Floats, float]:  # fmt: skip
    """The PLANES of each block of lanes among `size` places, and the penalty for leaving the table."""
    if not len(entry_starts):
        return np.empty(0), 0.0
    corners, found, penalty = 4 ** len(axes), np.zeros(PLANES * size), 0.0
    weights = np.zeros((PLANES, corners))
    rows = np.empty(corners, np.int64)
    slopes = np.empty((len(axes), 8))
    own = np.empty(PLANES * WIDTH * longest_run(block_starts))
    for cell in range(len(values)):
        penalty += find_corners(values, cell, axes, weights[0], rows, slopes, gradient)
        for axis in range(len(axes)):
            for corner in range(corners):
                weight = 1.0
                for other in range(len(axes)):
                    weight *= slopes[other, (corner >> 2 * (len(axes) - 1 - other)) % 4 + 4 * (other == axis)]
                weights[1 + int(axes[axis, 0]), corner] = weight
        rows *= margins.shape[1]
        for block in range(block_starts[cell], block_starts[cell + 1]):
            x = by_cost = by_growth = spread(0.0)
            for corner in range(corners):
                coefficient = load(margins, rows[corner] + blocks[block])
                x += coefficient * weights[0, corner]
                by_cost += coefficient * weights[1, corner]
                by_growth += coefficient * weights[2, corner]
            at = (block - block_starts[cell]) * PLANES * WIDTH
            store(own, at, x)
            store(own, at + WIDTH, by_cost)
            store(own, at + 2 * WIDTH, by_growth)
        for entry in range(np.uint64(entry_starts[cell]), np.uint64(entry_starts[cell + 1])):
            for plane in range(PLANES):
                shift = np.uint64(plane * WIDTH)
                found[entries[entry, 1] + shift] = own[entries[entry, 0] + shift]
    return found, penalty
