"""When and where a von Mises walk leaves a circle: the rows that `circular-walk` tabulates.

Such a walk is the uniform walk reweighted by exp(κ · displacement) / I0(κ)^n. So one recursion on the radius,
without drift, serves every quality: it gives the step of the exit, and how far beyond the circle it lands.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from ...data.arrays import Floats
from .circle import Series, ring
from .geometry import gamma_densities
from .tables import for_each
from .walk import QUALITY, START_BIAS, START_SPREAD, THRESHOLD, THRESHOLD_SPREAD

QUALITY_SPREAD = THRESHOLD_SPREAD + 1
RINGS, OVERSHOOTS, SPREAD_NODES, RADII = 128, 16, 24, 6
TINY = 1e-280
# Of quality × the start's distance. Reweighting magnifies rounding errors by up to exp(2 · pull).
MOST_PULL = 18.0
_POINTS, _WIDTHS = np.polynomial.legendre.leggauss(SPREAD_NODES)


def _one_step(radii: Floats, edges: Floats, modes: int) -> Floats:
    """From each radius to each ring between edges, weighted by cos(mode · turn): (modes, radii, rings)."""
    radii = np.maximum(radii[:, None], 1e-9)
    angles = np.arccos(np.clip((edges**2 - radii**2 - 1) / (2 * radii), -1, 1))  # of the step, from outwards
    chances, middles = -np.diff(angles) / np.pi, (angles[:, 1:] + angles[:, :-1]) / 2
    if modes == 1:
        return chances[None]
    # Near the centre a ring takes in a wide arc of steps, so the turn is averaged over several.
    radius, ring_at = np.nonzero(chances)
    arcs = middles[radius, ring_at] + np.pi * chances[radius, ring_at] * (np.arange(8)[:, None] - 3.5) / 8
    turns = np.arctan2(np.sin(arcs), radii[radius, 0] + np.cos(arcs))
    moves = np.zeros((modes, *chances.shape))
    moves[:, radius, ring_at] = np.polynomial.chebyshev.chebvander(np.cos(turns), modes - 1).mean(axis=0).T
    return chances * moves


def _computed_steps(radius: float) -> int:
    """After these only the slowest decay is left, and it is continued as a geometric series."""
    return int(3 * radius**2) + 30


def _exits(radius: float, start: float, steps: int, modes: int) -> tuple[Floats, Floats]:
    """The uniform walk's exits, shaped (modes, steps, overshoots), and the radii at which they land."""
    edges = np.append(np.linspace(0, radius, RINGS + 1), radius + np.arange(1, OVERSHOOTS + 1) / OVERSHOOTS)
    middles = np.sqrt((edges[1:] ** 2 + edges[1:] * edges[:-1] + edges[:-1] ** 2) / 3)
    moves = _one_step(middles[:RINGS], edges, modes)
    state = _one_step(np.array([start]), edges, modes)
    exits, computed = np.zeros((modes, steps, OVERSHOOTS)), min(steps, _computed_steps(radius))
    for step in range(computed):
        exits[:, step] = state[:, 0, RINGS:]
        state = state[..., :RINGS] @ moves
    decay = state[0].sum() and state[0, 0, RINGS:].sum() / exits[0, computed - 1].sum()
    exits[0, computed:] = (
        exits[0, computed - 1] * np.maximum(decay ** np.arange(1, steps - computed + 1), TINY)[:, None]
    )
    return exits, middles[RINGS:]


class _Exits:
    """The walk from one start to one circle, which any quality can reweight."""

    def __init__(self, radius: float, share: float, modes: int, times: Floats) -> None:
        steps = int(min(times[-1] + 10 * math.sqrt(times[-1]), 150 * radius**2)) + int(15 * radius**2) + 40
        exits, self.landing = _exits(radius, share * radius, steps, modes)
        self.radius, self.start, self.modes = radius, share * radius, modes
        self.gammas = np.column_stack([gamma_densities(steps, times), np.ones(steps)])
        with np.errstate(divide="ignore"):
            self.signs, self.log_sizes = np.sign(exits), np.log(np.abs(exits))
        self.peaks = self.log_sizes[0].max(axis=1)

    def by_time(self, kappa: float) -> Floats:
        """(modes, overshoots, times and their integral), with the factor exp(κ · landing) taken in."""
        from scipy.special import i0e

        costs = np.arange(1, len(self.peaks) + 1) * (math.log(i0e(kappa)) + kappa)
        used = 1 + np.flatnonzero(self.peaks + kappa * self.radius - costs > -300).max()
        gains = kappa * self.landing - costs[:used, None]
        if self.modes == 1:
            return self._summed(slice(1), gains)
        early = gains[: _computed_steps(self.radius)]  # the other modes are zero from there on
        return np.vstack([self._summed(slice(1), gains), self._summed(slice(1, None), early)])

    def _summed(self, modes: slice, gains: Floats) -> Floats:
        sizes = np.exp(np.maximum(self.log_sizes[modes, : len(gains)] + gains, -320))
        return (self.signs[modes, : len(gains)] * sizes).mT @ self.gammas[: len(gains)]


def _start_weights(series: Series, pull: float, concentration: float, modes: int) -> Floats:
    """What each Fourier mode of the driftless exit angle contributes, shaped (errors, bearings, modes).

    Drift reweights a path by exp(μ · (end − start)). Averaged over the start's direction, where `pull` is |μ|
    times its distance, the second factor and the von Mises density merge into one of a complex concentration.
    """
    from scipy.special import i0, iv

    (error, bearing), mode = series.angles, np.arange(modes)
    merged = concentration * np.exp(1j * bearing[0]) - pull
    sizes = iv(mode, np.abs(merged)[:, None]) * np.where(mode > 0, 2, 1) / (2 * np.pi * i0(concentration))
    return sizes * np.cos((error - np.angle(merged))[..., None] * mode)


def _density(
    series: Series, exits: _Exits, concentration: float, quality: float, quality_spread: float
) -> Floats:
    """Shaped (errors, bearings, times). `concentration` is that of the start's direction."""
    error = series.angles[0]
    if quality_spread < 1e-9:
        quality = min(quality, MOST_PULL / max(exits.start, 1e-9))
        weights = _start_weights(series, quality * exits.start, concentration, exits.modes)
        towards = np.exp(quality * exits.landing * (np.cos(error[:, :1]) - 1))
        weights = (weights[..., None] * towards[:, None, None]).reshape(error.size, -1)
        density = weights @ exits.by_time(quality).reshape(weights.shape[1], -1)
        density = density.reshape(*error.shape, -1)
    else:
        density = _over_qualities(exits, error[:, :1], quality, quality_spread)[:, None]
    return density[..., :-1] / (2 * np.pi * density[..., -1:].mean(axis=0, keepdims=True))


def _over_qualities(exits: _Exits, error: Floats, quality: float, spread: float) -> Floats:
    """Over the vector's direction the average is a Bessel function; over its length, a quadrature."""
    from scipy.special import i0e

    low, high = max(quality - 6 * spread, 0), quality + 6 * spread
    merged = np.abs(exits.landing * np.exp(1j * error) + quality / spread**2)
    density = np.zeros((len(error), exits.gammas.shape[1]))
    for kappa, width in zip(low + (_POINTS + 1) * (high - low) / 2, _WIDTHS, strict=True):
        log_weights = kappa * (merged - exits.landing) - (kappa**2 + quality**2) / (2 * spread**2)
        density += (width * kappa * i0e(kappa * merged) * np.exp(log_weights)) @ exits.by_time(kappa)[0]
    return density


def _floored(density: Any, centred: bool) -> Floats:
    """A start's Fourier series is cut short, and so ripples around zero where reports hardly ever fall."""
    return np.abs(density) + TINY + (0 if centred else 1e-6 * np.abs(density).max(axis=-3, keepdims=True))


def _rows_for_start(
    series: Series, nodes: list[Floats], times: Floats, bias: float, start_spread: float
) -> Floats:
    """Shaped (thresholds, qualities, quality spreads, rows, times)."""
    centred = not (nodes[START_BIAS].any() or nodes[START_SPREAD].any())
    share, concentration = ring(bias, start_spread)
    radii, mixing = _radii(nodes[THRESHOLD], nodes[THRESHOLD_SPREAD][0])
    if centred:  # within a radius of 1 one step decides, and lands in the middle of the first overshoot
        radii = np.where(radii <= 1, 1 - 0.5 / OVERSHOOTS, radii)
    known: dict[int, Any] = {}
    rows = []
    for weights in mixing:  # neighbouring thresholds share most of their radii, and only those are kept
        known = {at: known.get(at) for at in np.flatnonzero(weights).tolist()}
        for at in [at for at, densities in known.items() if densities is None]:
            pull = min(nodes[QUALITY].max() * share * radii[at], MOST_PULL)
            exits = _Exits(radii[at], share, 1 if centred else int(12 + 2 * pull), times)
            known[at] = for_each(
                nodes, [QUALITY, QUALITY_SPREAD], partial(_density, series, exits, concentration)
            )
        densities = np.log(_floored(sum(weights[at] * each for at, each in known.items()), centred))
        rows.append([[series.rows(each) for each in by_spread] for by_spread in densities])
    return np.array(rows)


def log_density(series: Series, nodes: list[Floats], times: Floats) -> Floats:
    """Shaped (thresholds, qualities, biases, start spreads, quality spreads, rows, times)."""
    rows = for_each(nodes, [START_BIAS, START_SPREAD], partial(_rows_for_start, series, nodes, times))
    return rows.transpose(2, 3, 0, 1, 4, 5, 6)


def _radii(thresholds: Floats, reach: float) -> tuple[Floats, Floats]:
    """Radii, and the share of each threshold's trials that has each."""
    if reach == 0:
        return np.maximum(thresholds, 1e-3), np.eye(len(thresholds))
    # The jump at a radius of 1 falls between two of them.
    places = np.arange(
        math.floor((thresholds.min() - 1) / reach - 1) * RADII,
        math.ceil((thresholds.max() - 1) / reach + 1) * RADII,
    )
    radii = 1 + (places + 0.5) * reach / RADII
    return np.maximum(radii, 1e-3), np.maximum(1 - np.abs(radii - thresholds[:, None]) / reach, 0) / RADII
