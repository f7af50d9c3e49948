"""The distribution of (step, correct) at every threshold at once, from one bank of simulated streams.

Given a stream, the chance of still waiting after step t is exp(−A(t) · e^(−b/noise)), where A(t) = Σ over u ≤
t of exp((x(u) + impatience · u) / noise) does not involve the threshold b. So a histogram of A(t) over the
streams serves every b, and the noise is integrated out exactly. Each stream counts as correct by the true
posterior of its choice, which removes more Monte Carlo error.

Few decisions come late, so the bank is halved each time the step doubles. The hazard of each step is taken
from the streams that reach it, and the hazards are chained, so that probabilities still sum to one.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...data.arrays import Floats, Ints, offsets_of
from ..kernels.compiling import inlined, kernel
from ..kernels.lanes import WIDTH, all_below, exponent, floor, if_below, load, power_of_two, spread, store
from ..kernels.special import exp
from .layout import FORCED, World
from .simulator import draw_step, draw_target, grow, weigh_choices

BINS_AN_OCTAVE = 8
# A(t) · e^(−b/noise) below e^−BEFORE stops no one, and above e^AFTER has stopped everyone.
BEFORE, AFTER = 14.0, 3.5
SMALLEST_SHARE = 16
TILE = 256  # streams handled together, so that their state stays in the processor's cache
# A histogram's bin holds, for its lower and its upper edge, four sums over the streams: of 1, of the chance
# of being right now, and, for the streams kept for the next step, of 1 and of the chance of being right then.
_ALL, _NOW, _KEPT, _NEXT = np.tile(np.eye(4), 2)
_LOWER, _TO_UPPER = np.repeat([[1.0, 0.0], [-1.0, 1.0]], 4, axis=1)


@dataclass(frozen=True, eq=False)
class Bank:
    """x(t) and the chance of a correct choice. Step t's streams run from `offsets[t − 1]` to `offsets[t]`."""

    evidence: Floats
    correct: Floats
    offsets: Ints


def draw_bank(
    statistic: Callable,
    world: World,
    keys: Ints,
    steps: int,
    full_steps: int,
    choice_noise: float,
    ceiling: float,
) -> Bank:
    """Streams are dropped once x(t) passes `ceiling`, where every observer of interest has stopped."""
    halvings = np.ceil(np.log2(np.maximum(np.arange(1, steps + 1) / full_steps, 1))).astype(int)
    offsets = offsets_of(np.maximum(len(keys) >> halvings, len(keys) // SMALLEST_SHARE))
    evidence = np.full(offsets[-1], FORCED, np.float32)
    correct = np.zeros(offsets[-1], np.float32)
    _fill(statistic, world, keys, offsets, choice_noise, ceiling, evidence, correct)
    return Bank(evidence, correct, offsets)


def distributions(bank: Bank, bounds: Floats, impatiences: Floats, noise: float) -> Floats:
    """P(step, correct), shaped (impatiences, bounds, 2, steps), with errors first."""
    lowest = bounds.min() / noise - BEFORE
    octaves = math.ceil(min(np.ptp(bounds) / noise + BEFORE + AFTER, 690) / math.log(2))
    octave, within = np.divmod(np.arange(octaves * BINS_AN_OCTAVE + 1), BINS_AN_OCTAVE)
    log_edges = lowest + octave * math.log(2) + np.log1p(within / BINS_AN_OCTAVE)
    waiting = np.exp(-np.exp(np.minimum(log_edges[:, None] - bounds / noise, 4)))
    result = np.zeros((len(impatiences), len(bounds), 2, len(bank.offsets) - 1))
    for index, impatience in enumerate(impatiences):
        sums = _histograms(bank.evidence, bank.correct, bank.offsets, impatience, noise, lowest, octaves)
        alive, right_now, kept, right_next = (
            (sums.reshape(-1, len(waiting)) @ waiting).reshape(-1, 4, len(bounds)).swapaxes(0, 1)
        )
        at_risk = np.maximum(kept[:-1], 1e-12)
        hazard = np.clip(1 - alive[1:] / at_risk, 0, 1)
        right = np.clip((right_next[:-1] - right_now[1:]) / at_risk, 0, hazard)
        reached = np.cumprod(np.vstack([np.ones(len(bounds)), 1 - hazard[:-1]]), axis=0)
        result[index, ..., : len(hazard)] = np.stack([(hazard - right) * reached, right * reached]).transpose(
            2, 0, 1
        )
    return result


@kernel
def _fill(
    statistic: Callable, world: World, keys: Ints, offsets: Ints, choice_noise: float, ceiling: float,
    evidence: Floats, correct: Floats,
) -> None:  # fmt: skip
    k = len(world.prior)
    steps = len(offsets) - 1
    context = world.context
    head_start = world.head_start
    tile = np.zeros((TILE, k), np.int64)
    weights = np.zeros(k)
    unrecorded = np.empty(0, np.uint32)
    targets, live = np.empty(TILE, np.int64), np.empty(TILE, np.int64)
    odds = np.exp(np.minimum(-world.token_odds * np.arange(-steps, steps + 1), 500.0))
    for first in range(0, len(keys), TILE):
        count = min(TILE, len(keys) - first)
        for own in range(count):
            live[own] = own
            targets[own] = draw_target(world, keys[first + own], unrecorded, tile[own], weights)
        tile[:] = 0
        for step in range(1, steps + 1):
            watched, count = count, 0
            for index in range(watched):
                own = live[index]
                heights, target, at = tile[own], targets[own], offsets[step - 1] + first + own
                if at >= offsets[step]:
                    break
                leader = grow(heights, draw_step(world, k, target, keys[first + own], step), head_start)
                x = FORCED if step == world.max_steps else statistic(heights, leader, step, context)
                weigh_choices(heights, leader, head_start, choice_noise, weights)
                evidence[at], correct[at] = x, _chance_correct(world, heights, leader, target, weights, odds)
                live[count] = own
                count += x <= ceiling


@inlined
def _chance_correct(
    world: World, heights: Ints, leader: int, target: int, weights: Floats, odds: Floats
) -> float:
    """By the posterior, whose `odds` are tabulated by depth below the leader; for tokens, by the outcome."""
    right = choices = posteriors = 0.0
    for column in range(len(heights)):
        posterior = world.prior[column] * odds[np.uint64(len(odds) // 2 + heights[leader] - heights[column])]
        right += weights[column] * posterior
        choices += weights[column]
        posteriors += posterior
    return right / (choices * posteriors) if world.token_odds else weights[target] / choices


@kernel
def _histograms(
    evidence: Floats,
    correct: Floats,
    offsets: Ints,
    impatience: float,
    noise: float,
    lowest: float,
    octaves: int,
) -> Floats:
    """The four sums at each edge of the bins of A(t), for t from 0 until no stream is left in range.

    A(t) is kept relative to e^lowest, and starts at 1. Bins are even within an octave, so a float's exponent
    and mantissa give a stream's bin without a logarithm.
    """
    steps, bins, top = len(offsets) - 1, octaves * BINS_AN_OCTAVE, 2.0**octaves
    sums, histogram = np.empty((steps + 1, 4, bins + 1)), np.empty(WIDTH * (bins + WIDTH + 1))
    histogram = histogram[-np.int64(histogram.ctypes.data) % 64 // 8 :]  # a bin is then one cache line
    totals, found_in = np.ones(offsets[1]), np.empty((5, TILE))
    # Streams that are out of range go to a spare bin for each lane, so that they do not queue for one.
    spare, precision = bins + load(np.arange(WIDTH) * 1.0, 0), 1 / noise
    lanes = load(_ALL, 0), load(_NOW, 0), load(_KEPT, 0), load(_NEXT, 0), load(_LOWER, 0), load(_TO_UPPER, 0)
    for step in range(steps + 1):
        now, following = offsets[max(step - 1, 0)], offsets[step]
        kept = offsets[step + 1] - following if step < steps else 0
        histogram[:] = 0
        shift, any_left = impatience * step * precision - lowest, False
        count = following - now if step else kept
        for tile in range(0, count, TILE):
            # Finding all bins before adding to any keeps the processor from waiting on each address.
            found = 0
            for first in range(tile, min(tile + TILE, count), WIDTH):
                amount = load(totals, first)
                if all_below(top, amount):
                    continue
                if step:
                    amount += exp(load(evidence, now + first) * precision + shift)
                    store(totals, first, amount)
                amount = if_below(amount, top, amount, spread(top))
                octave = exponent(amount)
                place = (octave + amount * power_of_two(-octave) - 1.0) * BINS_AN_OCTAVE
                keep = 1.0 if first < kept else 0.0
                store(found_in, found, if_below(amount, top, floor(place), spare) * WIDTH)
                store(found_in, TILE + found, place - floor(place))
                store(found_in, 2 * TILE + found, load(correct, now + first))
                store(found_in, 3 * TILE + found, spread(keep))
                store(found_in, 4 * TILE + found, load(correct, following + first if keep else now) * keep)
                found += WIDTH
            for own in range(found):
                counts = (
                    lanes[0]
                    + lanes[1] * found_in[2, own]
                    + lanes[2] * found_in[3, own]
                    + lanes[3] * found_in[4, own]
                )
                at = int(found_in[0, own])
                store(histogram, at, load(histogram, at) + counts * (lanes[4] + lanes[5] * found_in[1, own]))
            any_left |= found > 0
        if not any_left:
            return sums[:step]
        for kind in range(4):
            sums[step, kind, 0] = 0
            for edge in range(bins):
                sums[step, kind, edge] += histogram[edge * WIDTH + kind]
                sums[step, kind, edge + 1] = histogram[edge * WIDTH + 4 + kind]
    return sums
