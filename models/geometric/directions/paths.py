"""Walks with von Mises–Fisher steps towards flat bounds: one at a time, and a bank that serves a table.

A walk is followed in a frame whose first axis is the stimulus's direction. `bounds[j]` is alternative j's
direction in that frame, and its last row is the favoured label's.
"""

import math

import numpy as np

from ....data.arrays import Floats, Ints
from ...kernels.compiling import inlined, kernel
from ...kernels.random import uniform
from ..circle import von_mises
from ..reweighting import tally, weigh
from ..walk import QUALITY, START_BIAS, START_SPREAD, THRESHOLD, THRESHOLD_SPREAD

LONGEST = 200_000
HOPELESS = 14.0  # a walk is given up when its chance of ever reaching a bound is below e to minus this


@inlined
def _orient(directions: Floats, stimulus: int, offered: Ints, favoured: int, bounds: Floats) -> None:
    """Mirror the space so that the stimulus points along the first axis."""
    dimensions, size = directions.shape[1], 1 + directions[stimulus, 0]
    for row in range(len(offered) + 1):
        label, overlap = offered[row] if row < len(offered) else favoured, 0.0
        for axis in range(dimensions):
            overlap += directions[label, axis] * directions[stimulus, axis]
        mirrored = (overlap + directions[label, 0]) / size if size > 1e-12 else 0.0
        bounds[row, 0] = overlap
        for axis in range(1, dimensions):
            bounds[row, axis] = mirrored * directions[stimulus, axis] - directions[label, axis]


@inlined
def _fill_normal(vector: Floats, key: int, counter: int) -> int:
    for axis in range(0, len(vector), 2):
        size = math.sqrt(-2 * math.log(uniform(key, counter)))
        angle = 2 * math.pi * uniform(key, counter + 1)
        vector[axis], counter = size * math.cos(angle), counter + 2
        if axis + 1 < len(vector):
            vector[axis + 1] = size * math.sin(angle)
    return counter


@inlined
def _fill_step(step: Floats, quality: float, key: int, counter: int) -> int:
    """A unit step around the first axis, by Wood's (1994) rejection. Returns the next free counter."""
    if len(step) == 2:
        step[0], step[1], counter = von_mises(quality, key, counter)
        return counter
    freedom = len(step) - 1
    mode = 2 * quality / (freedom + math.sqrt(4 * quality * quality + freedom * freedom))
    while True:
        counter, length = _fill_normal(step, key, counter) + 1, 0.0
        for coordinate in step:
            length += coordinate * coordinate
        length = math.sqrt(length)
        divisor, chance = length + mode * step[0], uniform(key, counter - 1)
        cosine = (step[0] + mode * length) / divisor
        if quality * (cosine - mode) + freedom * math.log(length / divisor) >= math.log(chance):
            step[0] = cosine
            for axis in range(1, len(step)):
                step[axis] *= math.sqrt(1 - mode * mode) / divisor
            return counter


@inlined
def _set_out(bounds: Floats, bias: float, scatter: float, key: int, step: Floats, evidence: Floats) -> int:
    """The evidence for each alternative at the start. Returns the first counter that steps may use."""
    if scatter > 0:
        _fill_normal(step, key, 0)
    for axis in range(len(step)):
        step[axis] = bias * bounds[len(evidence), axis] + (scatter * step[axis] if scatter > 0 else 0.0)
    for position in range(len(evidence)):
        evidence[position] = 0
    _take(step, bounds, evidence)
    return len(step) + 1


@inlined
def _take(step: Floats, bounds: Floats, evidence: Floats) -> tuple[int, float]:
    """Add a step to the evidence. Returns the leader, and its evidence."""
    leader, most = 0, -math.inf
    for position in range(len(evidence)):
        value = evidence[position] + step[0] * bounds[position, 0] + step[1] * bounds[position, 1]
        for axis in range(2, len(step)):
            value += step[axis] * bounds[position, axis]
        evidence[position] = value
        leader = position if value > most else leader
        most = max(value, most)
    return leader, most


@inlined
def _is_hopeless(quality: float, threshold: float, bounds: Floats, evidence: Floats) -> bool:
    """Drifting away at a cosine of −c, a walk makes up a gap g with a chance of at most exp(−2κcg)."""
    for position, value in enumerate(evidence):
        if -2 * quality * bounds[position, 0] * (threshold - value) < HOPELESS:
            return False
    return True


@inlined
def _varied(reach: float, key: int) -> float:
    return reach * (uniform(key, -1) - uniform(key, -2))


@kernel
def run(
    values: Floats, cell: Ints, keys: Ints, directions: Floats, space: Ints, k: Ints, offered: Ints,
    stimulus: Ints, favoured: int,
) -> Ints:  # fmt: skip
    """Rows of steps, 0 for a walk that never ends, and choices. A cell has `directions[space[cell]]`."""
    result, step = np.zeros((2, len(keys)), np.int64), np.empty(directions.shape[2])
    bounds, room = np.empty((k.max() + 1, len(step))), np.empty(k.max())
    for trial, key in enumerate(keys):
        row, evidence = cell[trial], room[: k[trial]]
        _orient(directions[space[row]], stimulus[trial], offered[trial, : k[trial]], favoured, bounds)
        counter = _set_out(bounds, values[row, START_BIAS], values[row, START_SPREAD], key, step, evidence)
        quality, threshold = values[row, QUALITY], values[row, THRESHOLD]
        threshold += _varied(values[row, THRESHOLD_SPREAD], key)
        for taken in range(1, LONGEST):
            counter = _fill_step(step, quality, key, counter)
            leader, most = _take(step, bounds, evidence)
            if most >= threshold:
                result[0, trial], result[1, trial] = taken, leader
                break
            if taken % 32 == 0 and _is_hopeless(quality, threshold, bounds, evidence):
                break
    return result


@kernel
def first_passages(
    keys: Ints, directions: Floats, stimulus: int, offered: Ints, favoured: int, bias: float, scatter: float,
    thresholds: Floats, reach: float, qualities: Floats, log_totals: Floats, counts: Floats,
) -> int:  # fmt: skip
    """Add to `counts[step, threshold, choice, quality]`, and return the most steps that a walk ended in.

    Step 0 is for walks that were given up. Each walk goes on through all the thresholds, in rising order.
    Its progress is that along the stimulus's direction. `qualities` fills whole lanes.
    """
    step = np.empty(directions.shape[1])
    evidence = np.empty(len(offered))
    nodes = len(qualities)
    bounds, weights, longest = np.empty((len(offered) + 1, len(step))), np.empty(nodes), 0
    _orient(directions, stimulus, offered, favoured, bounds)
    for walk, key in enumerate(keys):
        node, varied, level, progress = walk % nodes, _varied(reach, key), 0, 0.0
        counter, quality = _set_out(bounds, bias, scatter, key, step, evidence), qualities[node]
        for taken in range(1, len(counts)):
            counter = _fill_step(step, quality, key, counter)
            progress += step[0]
            leader, most = _take(step, bounds, evidence)
            bound = thresholds[level] + varied
            stops = taken == len(counts) - 1 or (
                taken % 32 == 0 and _is_hopeless(quality, bound, bounds, evidence)
            )
            if most < bound and not stops:
                continue
            weigh(qualities, log_totals, node, progress, taken, weights)
            while level < len(thresholds) and (stops or most >= thresholds[level] + varied):
                ended = taken if most >= thresholds[level] + varied else 0
                tally(weights, counts, (ended * len(thresholds) + level) * len(offered) + leader)
                level, longest = level + 1, max(longest, ended)
            if level == len(thresholds):
                break
    return longest
