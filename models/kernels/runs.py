"""Ragged arrays in kernels."""

from ...data.arrays import Ints
from .compiling import inlined


@inlined
def longest_run(offsets: Ints) -> int:
    """`np.diff(offsets).max()`, which would take numba a second to compile."""
    longest = 0
    for at in range(len(offsets) - 1):
        longest = max(longest, offsets[at + 1] - offsets[at])
    return longest
