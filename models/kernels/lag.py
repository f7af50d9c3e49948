"""From decisions to responses: the log-normal lag, and lapses."""

import numpy as np

from ...data.arrays import Floats
from .compiling import inlined
from .lanes import absolute, all_below, if_below, maximum, spread
from .special import NORMAL_PEAK, Lanes, exp, log, normal

LAG, LAG_SPREAD, LAPSE = 3, 4, 5  # their columns among every model's values
ENDLESS = 1e4  # stands for the log of a wait that is infinite, and its negative for one that is none
SMALLEST_MASS = 1e-30


def log_wait(wait: Floats) -> Floats:
    """The log of the time between a decision and a later moment, in the form that the kernels take."""
    return np.where(wait > 1e-9, np.log(np.maximum(wait, 1e-9)), -ENDLESS)


@inlined
def lag_density(
    wait: Lanes, centre: Lanes, sharpness: Lanes, log_factor: Lanes = 0.0
) -> tuple[Lanes, Lanes, Lanes]:
    """The lag's density at a log wait, and its slopes in log lag and log spread.

    `centre` is the log of the median lag, and `sharpness` is 1 / lag_spread. A `log_factor` is
    multiplied in at no cost.
    """
    z = (wait - centre) * sharpness
    density = if_below(
        wait, -0.5 * ENDLESS, 0.0, exp(log_factor - 0.5 * z * z - wait) * (sharpness * NORMAL_PEAK)
    )
    return density, density * z * sharpness, density * (z * z - 1.0)


@inlined
def _lag_below(wait: Lanes, centre: Lanes, sharpness: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    z = (wait - centre) * sharpness
    if all_below(8.5, absolute(z)):
        return if_below(z, 0.0, 0.0, 1.0), spread(0.0), spread(0.0)
    below, density = normal(z)
    return below, -density * sharpness, -density * z


@inlined
def lag_chance(
    shortest: Lanes, longest: Lanes, centre: Lanes, sharpness: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """The chance of a lag between two log waits, and its slopes as for `lag_density`."""
    low, high = _lag_below(shortest, centre, sharpness), _lag_below(longest, centre, sharpness)
    return high[0] - low[0], high[1] - low[1], high[2] - low[2]


@inlined
def with_lapses(decided: Lanes, guessed: Lanes, lapse: Lanes, weight: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """log((1 − lapse) · decided + lapse · guessed), and `weight` × its slopes in decided and lapse."""
    # Interpolation and rounding can leave a mass that should be zero a little below it.
    positive = maximum(decided, 0.0)
    mass = (1.0 - lapse) * positive + lapse * guessed + SMALLEST_MASS
    share = weight / mass
    return log(mass), if_below(decided, 0.0, 0.0, share * (1.0 - lapse)), share * (guessed - positive)
