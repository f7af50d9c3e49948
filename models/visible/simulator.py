"""Streams of evidence: drawing their targets and steps, and finding their leaders."""

import math

from ...data.arrays import Floats, Ints
from ...data.limits import MAX_K, MAX_STEPS
from ..kernels.compiling import inlined, kernel
from ..kernels.random import advanced, pick, uniform
from .layout import ROUNDING, World

LONGEST = 10 * MAX_STEPS
# Each step has a counter for every column and one for the noise. Step 0's go to the target and the choice.
COUNTERS, TARGET_COUNTER, CHOICE_COUNTER = MAX_K + 1, 0, 1


@inlined
def brick_falls(world: World, column: int, target: int, step_key: int) -> bool:
    """`step_key` is the trial's key, advanced to the step's first counter."""
    rate = world.target_rate if column == target else world.distractor_rate
    return uniform(step_key, column) < rate


@inlined
def draw_step(world: World, k: int, target: int, key: int, step: int) -> int:
    """The bit mask of the alternatives that grow."""
    step_key = advanced(key, step * COUNTERS)
    if not world.one_token:
        grown = 0
        for column in range(k):
            grown |= int(brick_falls(world, column, target, step_key)) << column
        return grown
    chance = uniform(step_key, 0)
    if world.token_odds == 0:
        return 1 << int(chance * k)
    if chance < world.target_rate:
        return 1 << target
    other = min(int((chance - world.target_rate) / world.distractor_rate), k - 2)
    return 1 << (other + (other >= target))


@inlined
def grow(heights: Ints, grown: int, head_start: Floats) -> int:
    """Add a step to the heights, and return the first of the leaders."""
    leader, best = 0, -math.inf
    for column in range(len(heights)):
        heights[column] += (grown >> column) & 1
        score = heights[column] + head_start[column]
        leader, best = (column, score) if score > best else (leader, best)
    return leader


@inlined
def weigh_choices(
    heights: Ints, leader: int, head_start: Floats, choice_noise: float, weights: Floats
) -> None:
    """Relative chances of each choice: shared by the leaders, or a softmax over heights."""
    best = heights[leader] + head_start[leader]
    if choice_noise > 0:
        for column in range(len(heights)):
            weights[column] = math.exp(min((heights[column] - heights[leader]) / choice_noise, 500))
    else:
        for column in range(len(heights)):
            weights[column] = heights[column] + head_start[column] >= best - ROUNDING


@inlined
def draw_target(world: World, key: int, recorded: Ints, heights: Ints, weights: Floats) -> int:
    """A target from the prior, or the final majority of the stream that goes on from `recorded`."""
    if world.token_odds > 0:
        return pick(world.prior, uniform(key, TARGET_COUNTER))
    heights[:] = 0
    leader = 0
    for step in range(1, world.max_steps + 1):
        grown = recorded[step - 1] if step <= len(recorded) else draw_step(world, len(heights), 0, key, step)
        leader = grow(heights, grown, world.head_start)
    weigh_choices(heights, leader, world.head_start, 0.0, weights)
    return pick(weights, uniform(key, TARGET_COUNTER))


@kernel
def unfold(
    world: World, trials: Ints, keys: Ints, targets: Ints, recorded: Ints, offsets: Ints, out: Ints,
    out_offsets: Ints,
) -> None:  # fmt: skip
    """Write to `out` the first steps of the streams that `watch` sees with the same keys."""
    for trial in trials:
        for step in range(1, out_offsets[trial + 1] - out_offsets[trial] + 1):
            if offsets[trial] + step <= offsets[trial + 1]:
                grown = recorded[offsets[trial] + step - 1]
            else:
                grown = draw_step(world, len(world.prior), max(targets[trial], 0), keys[trial], step)
            out[out_offsets[trial] + step - 1] = grown
