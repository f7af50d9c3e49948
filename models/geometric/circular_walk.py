"""Unit steps in von Mises directions, until the walk leaves a circle (the paper's orientation example).

Such a walk is the uniform walk reweighted by exp(κ · displacement) / I0(κ)^n. So one recursion on the radius,
without drift, serves every quality: it gives the step of the exit, and how far beyond the circle it lands.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...data import Design
from ...data.arrays import Floats, Ints
from ...data.trials import UNKNOWN
from ..base import Decisions, Derived
from ..grid import Span
from ..kernels.compiling import kernel
from ..kernels.random import uniform
from ..kernels.spline import LOG
from ..likelihood import Arrays, Cells
from ..parameters import LAG_SPREAD, LAPSE, PER_PARTICIPANT, Parameter
from .circle import (
    MODES,
    START,
    START_SPANS,
    TINY,
    Circular,
    Series,
    floored,
    ring,
    set_out,
    start_weights,
    von_mises,
    wrapped,
)
from .context import Context
from .convolution import Terms
from .geometry import gamma_densities
from .tables import RATE_SPAN, for_each
from .walk import (
    PACE,
    QUALITY,
    RATE,
    START_BIAS,
    START_SPREAD,
    STEP_RATE,
    THRESHOLD,
    THRESHOLD_SPREAD,
    VARYING_THRESHOLD,
    WALK_LAG,
)

QUALITY_SPREAD = THRESHOLD_SPREAD + 1
RINGS, OVERSHOOTS, SPREAD_NODES, RADII = 128, 16, 24, 6
LONGEST = 10_000_000
_POINTS, _WIDTHS = np.polynomial.legendre.leggauss(SPREAD_NODES)


class CircularWalk(Circular):
    """The report is the direction of the first position beyond the circle of radius `threshold`.

    The paper expects larger errors to be slower with no variability across trials. They are not: that takes
    `quality_spread`.

    With a fixed radius the likelihood jumps at 1 and is lumpy near 2 and 3, where one more step is needed,
    and real data press into that range. So in a fit the radius varies from trial to trial, by a triangular
    amount of at most `threshold_spread`: one step, unless another number is given.
    """

    kind = "circular-walk"
    target_accept = 0.93
    description = (
        "takes unit steps around the stimulus's direction until it leaves a circle, and reports where"
    )
    equations = (
        "Unit steps arrive at exponential intervals, at the rate λ. Their directions are von Mises around "
        "the stimulus, with the concentration κ = quality. The report is the angle of the first position "
        "at least threshold from the centre, give or take a triangular amount of at most threshold_spread.",
    )
    declared = (
        Parameter(
            "threshold",
            "radius of the bound",
            "steps",
            "log",
            PER_PARTICIPANT,
            typical=4.0,
            spread=0.5,
            effect=0.4,
            variation=0.3,
        ),
        Parameter(
            "quality", "concentration of the steps' directions", "κ", "log", PER_PARTICIPANT, typical=0.8
        ),
        replace(STEP_RATE, typical=30.0),
        WALK_LAG,
        LAG_SPREAD,
        LAPSE,
        *START,
        VARYING_THRESHOLD,
        Parameter(
            "quality_spread",
            "SD across trials of each coordinate of the vector κ",
            "κ",
            "log",
            0.0,
            typical=0.25,
            spread=0.8,
            unset=0.0,
            zero_allowed=True,
        ),
    )

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        steps, error = _run(np.ascontiguousarray(values), cell, keys, self.bearings(design))
        time = np.where(
            steps > 0, np.random.default_rng(keys[:4]).standard_gamma(steps) / values[cell, RATE], np.inf
        )
        return Decisions(
            time, np.full(len(keys), UNKNOWN), design.target.copy(), wrapped(error), {"steps": steps}
        )

    def spans(self, cells: Cells) -> dict[str, Span]:
        return START_SPANS | {
            "threshold": Span(LOG, 1.0, (1, 8), (0, 30), 0.07),
            "quality": Span(LOG, 0.15, (0.1, 3), (0, 40), 0.15),
            "rate": RATE_SPAN,
            "quality_spread": Span(LOG, 0.15, (0, 0.8), (0, 4), 0.15),
        }

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        return self.tabulated(context, RATE, 3 if context.cells.is_zero(QUALITY_SPREAD) else 5, _log_density)

    def derived(self, design: Design) -> tuple[Derived, ...]:
        return (
            PACE,
            Derived(
                "precision",
                "threshold × quality, about the concentration of reports",
                "κ",
                ("threshold", "quality"),
                np.multiply,
            ),
        )


@kernel
def _run(values: Floats, cell: Ints, keys: Ints, bearings: Floats) -> tuple[Ints, Floats]:
    steps, errors = np.zeros(len(keys), np.int64), np.zeros(len(keys))
    for trial, key in enumerate(keys):
        row = cell[trial]
        radius = max(
            values[row, THRESHOLD] + values[row, THRESHOLD_SPREAD] * (uniform(key, -1) - uniform(key, -2)), 0
        )
        quality, heading, along, across, counter = set_out(
            values, row, values[row, QUALITY], values[row, QUALITY_SPREAD], bearings[trial], key
        )
        along, across = along * radius, across * radius
        for step in range(1, LONGEST):
            cosine, sine, counter = von_mises(quality, key, counter)
            along, across = along + cosine, across + sine
            if along * along + across * across >= radius * radius - 1e-9:
                steps[trial], errors[trial] = step, heading + math.atan2(across, along)
                break
    return steps, errors


def _one_step(radii: Floats, edges: Floats, modes: int) -> Floats:
    """From each radius to each ring between edges, weighted by cos(mode · turn): (modes, radii, rings)."""
    radii = np.maximum(radii[:, None], 1e-9)
    angles = np.arccos(np.clip((edges**2 - radii**2 - 1) / (2 * radii), -1, 1))  # of the step, from outwards
    chances, middles = -np.diff(angles) / np.pi, (angles[:, 1:] + angles[:, :-1]) / 2
    # Near the centre a ring takes in a wide arc of steps, so the turn is averaged over several.
    arcs = (
        middles[..., None] + np.pi * chances[..., None] * (np.arange(8) - 3.5) / 8
        if modes > 1
        else middles[..., None]
    )
    turns = np.arctan2(np.sin(arcs), radii[..., None] + np.cos(arcs))
    return np.array([chances * np.cos(mode * turns).mean(axis=-1) for mode in range(modes)])


def _exits(radius: float, start: float, steps: int, modes: int) -> tuple[Floats, Floats]:
    """The uniform walk's exits, shaped (modes, steps, overshoots), and the radii at which they land.

    After 3 · radius² steps only the slowest decay is left, and it is continued as a geometric series.
    """
    edges = np.append(np.linspace(0, radius, RINGS + 1), radius + np.arange(1, OVERSHOOTS + 1) / OVERSHOOTS)
    middles = np.sqrt((edges[1:] ** 2 + edges[1:] * edges[:-1] + edges[:-1] ** 2) / 3)
    moves, state = _one_step(middles[:RINGS], edges, modes), _one_step(np.array([start]), edges, modes)
    exits, computed = np.zeros((modes, steps, OVERSHOOTS)), min(steps, int(3 * radius**2) + 30)
    for step in range(computed):
        exits[:, step] = state[:, 0, RINGS:]
        state = state[..., :RINGS] @ moves
    decay = state[0].sum() and state[0, 0, RINGS:].sum() / exits[0, computed - 1].sum()
    exits[0, computed:] = (
        exits[0, computed - 1] * np.maximum(decay ** np.arange(1, steps - computed + 1), TINY)[:, None]
    )
    return exits, middles[RINGS:]


def _log_density(series: Series, nodes: list[Floats], times: Floats) -> Floats:
    """Shaped (thresholds, qualities, biases, start spreads, quality spreads, rows, times)."""
    from scipy.special import i0e

    (error, _), centred = series.angles, not (nodes[START_BIAS].any() or nodes[START_SPREAD].any())
    cosine = np.cos(error[:, :1])

    def for_start(radius: float, bias: float, start_spread: float) -> Floats:
        share, concentration = ring(bias, start_spread)
        if centred and radius <= 1:  # one step decides, and lands in the middle of the first overshoot
            radius = 1 - 0.5 / OVERSHOOTS
        steps = int(min(times[-1] + 10 * math.sqrt(times[-1]), 150 * radius**2)) + int(15 * radius**2) + 40
        exits, landing = _exits(radius, share * radius, steps, 1 if centred else MODES)
        gammas, count = np.vstack([gamma_densities(steps, times).T, np.ones(steps)]), np.arange(1, steps + 1)

        with np.errstate(divide="ignore"):
            signs, log_sizes = np.sign(exits), np.log(np.abs(exits))
        peaks = log_sizes[0].max(axis=1)

        def by_time(kappa: float) -> Floats:
            """(modes, overshoots, times and their integral), with the factor exp(κ · landing) taken in."""
            costs = count * (math.log(i0e(kappa)) + kappa)
            used = 1 + np.flatnonzero(peaks + kappa * radius - costs > -300).max()
            sizes = np.exp(np.maximum(log_sizes[:, :used] + (kappa * landing - costs[:used, None]), -320))
            return (signs[:, :used] * sizes).mT @ gammas[:, :used].T

        def for_quality(quality: float, quality_spread: float) -> Floats:
            if quality_spread < 1e-9:
                weights = start_weights(series, quality * share * radius, concentration, len(exits))
                weights = weights[..., None] * np.exp(quality * landing * (cosine - 1))[:, None, None]
                density = weights.reshape(*error.shape, -1) @ by_time(quality).reshape(-1, len(gammas))
            else:
                # Over the vector's direction the average is a Bessel function; over its length, a quadrature.
                low, high = max(quality - 6 * quality_spread, 0), quality + 6 * quality_spread
                merged = np.abs(landing * np.exp(1j * error[:, :1]) + quality / quality_spread**2)
                density = 0
                for kappa, width in zip(low + (_POINTS + 1) * (high - low) / 2, _WIDTHS, strict=True):
                    log_weights = kappa * (merged - landing) - (kappa**2 + quality**2) / (
                        2 * quality_spread**2
                    )
                    density = (
                        density
                        + ((width * kappa * i0e(kappa * merged) * np.exp(log_weights)) @ by_time(kappa)[0])[
                            :, None
                        ]
                    )
            density = np.asarray(density)
            return density[..., :-1] / (2 * np.pi * density[..., -1:].mean(axis=0, keepdims=True))

        return for_each(nodes, [QUALITY, QUALITY_SPREAD], for_quality)

    radii, mixing = _radii(nodes[THRESHOLD], nodes[THRESHOLD_SPREAD][0])

    def for_thresholds(bias: float, start_spread: float) -> Floats:
        known, rows = {}, []
        for weights in mixing:  # neighbouring thresholds share most of their radii, and only those are kept
            known = {
                at: known[at] if at in known else for_start(radii[at], bias, start_spread)
                for at in np.flatnonzero(weights)
            }
            densities = np.log(floored(sum(weights[at] * each for at, each in known.items()), centred))
            rows.append([[series.rows(each) for each in by_spread] for by_spread in densities])
        return np.array(rows)

    return for_each(nodes, [START_BIAS, START_SPREAD], for_thresholds).transpose(2, 3, 0, 1, 4, 5, 6)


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
