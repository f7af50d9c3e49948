"""A simulated observer, who watches streams until a rule says to stop.

Many trials are watched side by side, each in a slot, so that the loops over slots become SIMD instructions. A
trial that ends hands its slot to the next. Its draws depend on its key alone, and never on its slot.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints
from ...data.limits import MAX_K
from ..kernels.compiling import inlined, kernel
from ..kernels.lanes import WIDTH, load, store
from ..kernels.random import advanced, pick, uniform
from ..kernels.special import log
from .layout import BOUND, CHOICE_NOISE, FORCED, IMPATIENCE, NOISE, OWN, ROUNDING, Policy, World
from .simulator import (
    CHOICE_COUNTER,
    COUNTERS,
    LONGEST,
    brick_falls,
    draw_step,
    draw_target,
    grow,
    weigh_choices,
)

SLOTS = 32 * WIDTH
WAITING = -1
NO_POLICY = Policy(np.empty((0, 0)), 0, np.empty(0, np.int64), LONGEST)


class Showing(NamedTuple):
    """Trials that can be watched. A trial's steps start at its offset in `recorded`, and go on from its key.

    `result` gets rows of steps (0 if the observer never stopped), choices, targets and leads at the decision.
    Any further rows get the heights.
    """

    cell: Ints
    keys: Ints
    targets: Ints
    recorded: Ints
    offsets: Ints
    result: Ints


# Rows of whole numbers, with a column for each slot. HEIGHTS is the first of K rows.
TRIAL, KEY, TARGET, STEP, STEP_KEY, GROWN, LEAD, SECOND, OUTCOME, ENDED, HEIGHTS = range(11)
# Rows of real numbers, which start with BOUND, IMPATIENCE and NOISE.
EVIDENCE, CHANCE, REALS = range(NOISE + 1, NOISE + 4)


def lead(heights: Ints, leader: int, step: int, context: Floats) -> float:
    """The statistic that `watch` tracks in any case, and so need not call."""
    tallest = second = 0
    for column in range(len(heights)):
        tallest, second = _top_two(tallest, second, heights[column])
    return tallest - second


@inlined
def _top_two(tallest: int, second: int, height: int) -> tuple[int, int]:
    return max(tallest, height), max(second, min(tallest, height))


def watch(
    statistic: Callable, is_lead: bool, world: World, policy: Policy, values: Floats, showing: Showing,
    trials: Ints,
) -> None:  # fmt: skip
    """On some of the trials, stop when x(t) + noise · Gumbel ≥ b − impatience · t, and pick the leader."""
    k = len(world.prior)
    scratch = _rows(HEIGHTS + k, np.int64), _rows(REALS, float), np.zeros(k, np.int64), np.zeros(k)
    _run(statistic, is_lead, world, policy, values, showing, trials, *scratch, world.context.copy())


def _rows(count: int, kind: type) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector straddles two."""
    spacious = np.zeros(count * SLOTS + WIDTH, kind)
    return spacious[-spacious.ctypes.data % 64 // 8 :][: count * SLOTS].reshape(count, SLOTS)


@kernel
def _run(
    statistic: Callable, is_lead: bool, world: World, policy: Policy, values: Floats, showing: Showing,
    trials: Ints, whole: Ints, real: Floats, heights: Ints, weights: Floats, context: Floats,
) -> None:  # fmt: skip
    count = len(trials)
    begun, live, noisy = 0, min(count, SLOTS), False
    endings = live
    for slot in range(live):
        whole[ENDED, slot] = slot
    while live:
        for index in range(endings - 1, -1, -1):
            slot = whole[ENDED, index]
            if whole[STEP, slot]:
                _finish(whole, slot, world, values, showing, heights, weights)
            if begun < count:
                _begin(whole, real, slot, trials[begun], world, policy, values, showing, heights, weights)
                begun, noisy = begun + 1, noisy | (real[NOISE, slot] > 0)
            else:
                live -= 1
                _move(whole, real, live, slot)
        _step(whole, live, world, showing)
        if is_lead:
            for slot in range(live):
                real[EVIDENCE, slot] = FORCED if whole[STEP, slot] == world.max_steps else whole[LEAD, slot]
        else:
            for slot in range(live):
                real[EVIDENCE, slot] = _weigh(
                    whole, slot, statistic, world, policy, values, showing, heights, context
                )
        if noisy:
            _add_noise(whole, real, live)
        endings = _list_endings(whole, real, live, policy.steps)


@inlined
def _begin(
    whole: Ints, real: Floats, slot: int, trial: int, world: World, policy: Policy, values: Floats,
    showing: Showing, heights: Ints, weights: Floats,
) -> None:  # fmt: skip
    key, row, target = showing.keys[trial], showing.cell[trial], showing.targets[trial]
    recorded = showing.recorded[showing.offsets[trial] : showing.offsets[trial + 1]]
    if target < 0 or (world.token_odds == 0 and len(recorded) < world.max_steps):
        target = draw_target(world, key, recorded, heights, weights)
    bound, impatience = values[row, BOUND], values[row, IMPATIENCE]
    if len(policy.margins):
        bound = impatience = 0.0
    elif world.log_odds_bound:
        bound = math.log(bound / (1 - bound))
    whole[TRIAL, slot], whole[KEY, slot], whole[TARGET, slot], whole[STEP, slot] = trial, key, target, 0
    real[BOUND, slot], real[IMPATIENCE, slot] = bound - ROUNDING, impatience
    real[NOISE, slot] = values[row, NOISE]
    for column in range(len(heights)):
        whole[HEIGHTS + column, slot] = 0


@inlined
def _finish(
    whole: Ints, slot: int, world: World, values: Floats, showing: Showing, heights: Ints, weights: Floats
) -> None:
    result = showing.result
    trial, leader = whole[TRIAL, slot], _read(whole, slot, world, heights)
    choice, choice_noise = leader, values[showing.cell[trial], CHOICE_NOISE]
    if choice_noise > 0 or world.log_odds_bound or not whole[LEAD, slot]:  # else one alternative leads alone
        weigh_choices(heights, leader, world.head_start, choice_noise, weights)
        choice = pick(weights, uniform(whole[KEY, slot], CHOICE_COUNTER))
    result[0, trial], result[1, trial] = whole[OUTCOME, slot], choice
    result[2, trial], result[3, trial] = whole[TARGET, slot], whole[LEAD, slot]
    for row in range(4, len(result)):
        result[row, trial] = heights[row - 4]


@inlined
def _move(whole: Ints, real: Floats, source: int, slot: int) -> None:
    for row in range(len(whole)):
        if row != ENDED:
            whole[row, slot] = whole[row, source]
    for row in range(REALS):
        real[row, slot] = real[row, source]


@inlined
def _step(whole: Ints, live: int, world: World, showing: Showing) -> None:
    """Add a step to the heights, and find each lead."""
    k, target, step, step_key = len(world.prior), whole[TARGET], whole[STEP], whole[STEP_KEY]
    grown, leads, seconds = whole[GROWN], whole[LEAD], whole[SECOND]
    for slot in range(live):
        step[slot] += 1
        step_key[slot] = advanced(whole[KEY, slot], step[slot] * COUNTERS)
    for slot in range(live):
        leads[slot] = seconds[slot] = 0
    fresh_bricks = not (world.one_token or len(showing.recorded))
    for slot in range(0 if fresh_bricks else live):
        trial = whole[TRIAL, slot]
        at = showing.offsets[trial] + step[slot] - 1
        if at < showing.offsets[trial + 1]:
            grown[slot] = showing.recorded[at]
        else:
            grown[slot] = draw_step(world, k, target[slot], whole[KEY, slot], step[slot])
    for column in range(k):
        heights = whole[HEIGHTS + column]
        if fresh_bricks:
            for slot in range(live):
                heights[slot] += brick_falls(world, column, target[slot], step_key[slot])
        else:
            for slot in range(live):
                heights[slot] += (grown[slot] >> column) & 1
        for slot in range(live):
            leads[slot], seconds[slot] = _top_two(leads[slot], seconds[slot], heights[slot])
    for slot in range(live):
        leads[slot] -= seconds[slot]


@inlined
def _read(whole: Ints, slot: int, world: World, heights: Ints) -> int:
    """Copy one slot's heights, and return their leader."""
    for column in range(len(heights)):
        heights[column] = whole[HEIGHTS + column, slot]
    return grow(heights, 0, world.head_start)


@inlined
def _weigh(
    whole: Ints, slot: int, statistic: Callable, world: World, policy: Policy, values: Floats,
    showing: Showing, heights: Ints, context: Floats,
) -> float:  # fmt: skip
    """x(t), by the rule's statistic."""
    trial, step = whole[TRIAL, slot], whole[STEP, slot]
    if step == world.max_steps:
        return FORCED
    for own in range(OWN, values.shape[1]):
        context[own - OWN] = values[showing.cell[trial], own]
    x = statistic(heights, _read(whole, slot, world, heights), step, context)
    if len(policy.margins):
        return float(policy.margins[step * policy.stride + int(x), policy.column[trial]])
    return x


@inlined
def _add_noise(whole: Ints, real: Floats, live: int) -> None:
    evidence, chances, noise = real[EVIDENCE], real[CHANCE], real[NOISE]
    for slot in range(live):
        chances[slot] = uniform(whole[STEP_KEY, slot], MAX_K)
    for at in range(0, live, WIDTH):
        store(evidence, at, load(evidence, at) - load(noise, at) * log(-log(load(chances, at))))


@inlined
def _list_endings(whole: Ints, real: Floats, live: int, longest: int) -> int:
    """Write the slots whose trials have ended to the row ENDED, and count them."""
    step, outcome, ended, count = whole[STEP], whole[OUTCOME], whole[ENDED], 0
    for slot in range(live):
        stops = real[EVIDENCE, slot] >= real[BOUND, slot] - real[IMPATIENCE, slot] * step[slot]
        outcome[slot] = step[slot] if stops else WAITING if step[slot] < longest else 0
    for slot in range(live):
        ended[np.uint64(count)] = slot
        count += outcome[slot] != WAITING
    return count
