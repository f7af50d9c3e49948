"""The times at which a model gives its rows of log density, and interpolation between them.

They are evenly spaced in log t, and before the first a row goes on as a power of t. That overshoots a density
which is already bending, and a sampler would chase the probability so made. So the times start early enough.
"""

import math
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints
from ..kernels.compiling import inlined, kernel
from ..kernels.lanes import WIDTH, padded

LOG_SPACING = 0.1
EVEN_FROM = 0.001  # seconds
STEPS_BEFORE = 0.1  # the most that a walk is expected to have taken by the first time
# In log t, back from the first even time. Straight lines across these gaps err on the low side.
EARLY_GAPS = 0.3 * 1.6 ** np.arange(WIDTH)


class RowTimes(NamedTuple):
    """The first `early` of the `times` are far apart."""

    times: Floats
    early: int

    def reach(self, horizon: Floats) -> Ints:
        """How many of the times serve to interpolate up to each horizon, in whole lanes."""
        return np.minimum(self.early + _even_count(horizon, self.times[self.early]), len(self.times))


def row_times(horizon: float, fastest: float | None) -> RowTimes:
    """Where a rate shifts the rows along time, up to the `fastest`, all the times must be even."""
    first = EVEN_FROM if fastest is None else min(STEPS_BEFORE / fastest, 4 * EVEN_FROM)
    early = -np.cumsum(EARLY_GAPS)[::-1] if fastest is None else []
    even = LOG_SPACING * np.arange(int(_even_count(np.array(horizon), first)))
    return RowTimes(first * np.exp(np.append(early, even)), len(early))


def _even_count(horizon: Floats, first: float) -> Ints:
    return padded(np.ceil(np.log(np.maximum(horizon / first, 10)) / LOG_SPACING + 3).astype(np.int64))


@inlined
def interpolation(time: float, times: Floats, early: int) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The first of four row times around a time, their weights, and those weights' slopes in log t."""
    if time < times[early]:
        first = 0
        while time > times[first + 1]:
            first += 1
        scale = 1 / math.log(times[first + 1] / times[first])
        share = scale * math.log(time / times[first])
        return first, (1 - share, share, 0.0, 0.0), (-scale, scale, 0.0, 0.0)
    place = min(early + math.log(time / times[early]) / LOG_SPACING, len(times) - 1.0)
    first = min(max(int(place) - 1, early), len(times) - 4)
    a = place - first
    b = place - first - 1
    c = place - first - 2
    d = place - first - 3
    scale = 1 / LOG_SPACING
    slopes = (
        -(b * c + b * d + c * d) / 6 * scale,
        (a * c + a * d + c * d) / 2 * scale,
        -(a * b + a * d + b * d) / 2 * scale,
        (a * b + a * c + b * c) / 6 * scale,
    )
    return first, (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6), slopes


@kernel
def interpolation_matrix(nodes: Floats, times: Floats, early: int) -> Floats:
    matrix = np.zeros((len(nodes), len(times)))
    for node, time in enumerate(nodes):
        first, live, _ = interpolation(time, times, early)
        for corner in range(4):
            matrix[node, first + corner] = live[corner]
    return matrix
