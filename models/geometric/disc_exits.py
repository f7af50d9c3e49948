"""When and where Brownian motion leaves a disc: the rows that `circular-diffusion` tabulates.

Drift reweights a driftless path by exp(μ · (end − start) − μ² t / 2). A strong drift thus magnifies exits on
the far side, which are so rare without it that their eigenfunction series cancels to rounding error. There
the density is taken from its limit for short times.
"""

import math
from functools import cache, lru_cache, partial

import numpy as np

from ...data.arrays import Floats
from .circle import Series, ring
from .tables import for_each
from .walk import QUALITY, START_BIAS, START_SPREAD, THRESHOLD

SLOWEST_DECAY = 2.404825557695773**2 / 2  # from the first zero of J0
MODES, ZEROS = 128, 40  # enough for the first of SERIES_TIMES
TRUSTED = 1e-8  # the least density that is well above the series' error
SERIES_TIMES = np.geomspace(0.004, 50, 96)
TURNS = np.arange(256) * np.pi / 128  # from the start's direction to the exit's


@cache
def _zeros(modes: int) -> Floats:
    from scipy.special import jn_zeros

    return np.array([jn_zeros(mode, ZEROS) for mode in range(modes)])


def exit_modes(times: Floats, share: float = 0.0, modes: int = 1) -> Floats:
    """Fourier modes of the driftless exit from the unit disc, starting a `share` of the way out."""
    from scipy.special import jv

    zeros, mode = _zeros(modes), np.arange(modes)[:, None]
    amplitudes = zeros * jv(mode, zeros * share) / jv(mode + 1, zeros)
    decays = np.exp(np.maximum(-(zeros[..., None] ** 2) / 2 * times, -600))
    return (amplitudes[..., None] * decays).sum(axis=1)


def _log_limit(times: Floats, share: float) -> Floats:
    """The density as t → 0, shaped (turns, times): the heat kernel's flux through the bound's tangent."""
    along = share * np.cos(TURNS)[:, None]
    return np.log((1 - along) / (2 * np.pi * times**2)) - (1 + share**2 - 2 * along) / (2 * times)


@lru_cache(512)  # a table asks for the same starts at every threshold
def _correction(share: float) -> Floats:
    """log(density / limit) at SERIES_TIMES. Before the series can be trusted, it is proportional to t."""
    mode = np.arange(MODES)
    waves = np.cos(np.outer(TURNS, mode)) * np.where(mode > 0, 2, 1) / (2 * np.pi)
    density = waves @ exit_modes(SERIES_TIMES, share, MODES)
    correction = np.log(np.maximum(density, 1e-300)) - _log_limit(SERIES_TIMES, share)
    first = np.argmax(density > TRUSTED, axis=1)[:, None]
    early = np.take_along_axis(correction, first, axis=1) * SERIES_TIMES / SERIES_TIMES[first]
    return np.where(np.arange(len(SERIES_TIMES)) < first, early, correction)


def _log_exits(times: Floats, share: float) -> Floats:
    """The driftless density on the unit disc, shaped (turns, times)."""
    from scipy.interpolate import CubicSpline

    held = np.minimum(times, SERIES_TIMES[-1])
    inside = np.maximum(held, SERIES_TIMES[0])
    correction = CubicSpline(np.log(SERIES_TIMES), _correction(share), axis=1)(np.log(inside))
    return _log_limit(held, share) + correction * (held / inside) - SLOWEST_DECAY * (times - held)


def _rows_for(
    series: Series, qualities: Floats, times: Floats, radius: float, bias: float, start_spread: float
) -> Floats:
    """Shaped (qualities, rows, times). The start's direction is averaged over with positive weights only."""
    from scipy.special import i0

    (share, concentration), (error, bearing) = ring(bias, start_spread), np.array(series.angles)[..., None]
    starts = np.exp(concentration * np.cos(error - TURNS - bearing)) / (len(TURNS) * i0(concentration))
    ahead = 1 + np.cos(error[:, :1] - TURNS)  # of the hindmost start, in units of its distance
    log_exits = _log_exits(times / radius**2, share) - 2 * math.log(radius)
    exits, rows = np.exp(np.maximum(log_exits - log_exits[0], -300)), []
    for drift in qualities:
        pull = drift * radius * share
        weights = (starts * np.exp(np.maximum(-pull * ahead, -300))).reshape(-1, len(TURNS))
        averaged = np.log(weights @ exits).reshape(*error.shape[:2], -1) + pull + log_exits[0]
        rows.append(series.rows(averaged + drift * radius * np.cos(error) - drift**2 * times / 2))
    return np.array(rows)


def log_density(series: Series, nodes: list[Floats], times: Floats) -> Floats:
    """For a start off the centre: shaped (thresholds, qualities, biases, spreads, rows, times)."""
    rows_for = partial(_rows_for, series, nodes[QUALITY], times)
    return for_each(nodes, [THRESHOLD, START_BIAS, START_SPREAD], rows_for).transpose(0, 3, 1, 2, 4, 5)
