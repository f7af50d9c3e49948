"""One bank of walks for every quality, by multiple importance sampling.

Walks are drawn at each quality in turn. Each counts at every quality by its likelihood ratio to the mixture,
exp(quality · progress − log_total · steps) over the sum of those, so a table is smooth in quality.
"""

import numpy as np

from ...data.arrays import Floats
from ..kernels.compiling import inlined
from ..kernels.lanes import WIDTH, load, minimum, spread, store, total
from ..kernels.special import exp


def in_whole_lanes(qualities: Floats) -> Floats:
    """The spare lanes draw at lower qualities, whose longer walks fill in the tails."""
    return np.append(qualities, qualities.min() * np.linspace(0.5, 1, -len(qualities) % WIDTH))


@inlined
def weigh(
    qualities: Floats, log_totals: Floats, node: int, progress: float, steps: int, weights: Floats
) -> None:
    """Fill in the `weights` of a walk that was drawn at the quality `node`."""
    own, everything = qualities[node] * progress - log_totals[node] * steps, spread(0.0)
    for at in range(0, len(qualities), WIDTH):
        ratio = exp(minimum(load(qualities, at) * progress - load(log_totals, at) * steps - own, 300.0))
        store(weights, at, ratio)
        everything += ratio
    scale = 1 / total(everything)
    for at in range(0, len(qualities), WIDTH):
        store(weights, at, load(weights, at) * scale)


@inlined
def tally(weights: Floats, counts: Floats, row: int) -> None:
    """Add a walk's weights to a row of `counts`, whose last axis is the qualities."""
    origin = row * len(weights)
    for at in range(0, len(weights), WIDTH):
        store(counts, origin + at, load(counts, origin + at) + load(weights, at))


def chances_of(counts: Floats) -> Floats:
    """From counts shaped (steps, …, choices, qualities), where step 0 holds the walks that were given up.

    Weights sum to one only on average, and a fit to thousands of trials would chase the difference.
    """
    return counts[1:] / counts.sum(axis=(0, -2), keepdims=True)
