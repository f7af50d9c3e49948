"""Walks on the simplex lattice: one at a time, and a bank that serves every quality.

With counts n_j after n steps, the evidence for j is n_j − (n − n_j)/(K − 1), so the bound at a whole
threshold b is reached when K · n_j − n ≥ b · (K − 1).
"""

import math

import numpy as np

from ...data.arrays import Floats, Ints
from ..kernels.compiling import inlined, kernel
from ..kernels.random import uniform
from .reweighting import tally, weigh
from .walk import QUALITY, START_BIAS, START_SPREAD, THRESHOLD, THRESHOLD_SPREAD

LONGEST = 10_000_000
SLICES = 1024  # of the unit interval, for each of which the first position that it can give is looked up


@inlined
def _whole(value: float, chance: float) -> int:
    """The whole number below or above, so that the mean is `value`."""
    return math.floor(value + chance)


@inlined
def _start(counts: Ints, favoured: int, bias: int, head_start: int, key: int) -> tuple[int, int]:
    """Set the counts before the first step. Returns their sum and the leader, ties being drawn by lot."""
    taken, leader, best = 0, 0, -math.inf
    for position in range(len(counts)):
        chance = uniform(key, -4 - position) if head_start or bias else 0.0
        counts[position] = bias * (position == favoured) + head_start * (chance < 0.5)
        taken += counts[position]
        if counts[position] + chance % 0.5 > best:
            leader, best = position, counts[position] + chance % 0.5
    return taken, leader


@inlined
def _step(cumulative: Floats, row: int, count: int, chance: float) -> int:
    position = 0
    for earlier in range(count - 1):
        position += chance >= cumulative[row, earlier]
    return position


@kernel
def run(values: Floats, cell: Ints, keys: Ints, k: Ints, strength: Floats, favoured: Ints) -> Ints:
    """Rows of steps, choices and whole thresholds. A walk that starts beyond a bound takes one step."""
    result = np.zeros((3, len(keys)), np.int64)
    room = np.zeros(k.max(), np.int64)
    cumulative = np.zeros((1, k.max()))
    for trial, key in enumerate(keys):
        row, count, counts, weights = cell[trial], k[trial], room[: k[trial]], 0.0
        varied = values[row, THRESHOLD_SPREAD] * (uniform(key, -40) - uniform(key, -41))
        level = result[2, trial] = max(_whole(values[row, THRESHOLD] + varied, uniform(key, -1)), 1)
        quality, bound = values[row, QUALITY] * values[row, THRESHOLD] / level, level * (count - 1)
        for position in range(count):
            weights += math.exp(quality * strength[trial, position]) if strength[trial, position] else 1.0
            cumulative[0, position] = weights
        bias = _whole(values[row, START_BIAS], uniform(key, -2))
        head_start = _whole(values[row, START_SPREAD], uniform(key, -3))
        taken, leader = _start(counts, favoured[trial], bias, head_start, key)
        for step in range(1, LONGEST):
            position = _step(cumulative, 0, count, uniform(key, step) * weights)
            counts[position] += 1
            leader = position if counts[position] > counts[leader] else leader
            if count * counts[leader] - taken - step >= bound:
                result[0, trial], result[1, trial] = step, leader
                break
    return result


@kernel
def first_passages(
    keys: Ints, strength: Floats, kind: Ints, favoured: int, bias: int, head_start: int, qualities: Floats,
    level: int, steps: int,
) -> Floats:  # fmt: skip
    """Weighted counts of walks to a whole threshold, shaped (steps + 1, kinds, qualities).

    Step 0 is for walks that had not ended by the last step. `qualities` fills whole lanes.
    """
    count, nodes, kinds = len(strength), len(qualities), kind.max() + 1
    cumulative, log_totals = np.empty((nodes, count)), np.empty(nodes)
    first = np.empty((nodes, SLICES), np.uint8)
    for node in range(nodes):
        odds = np.exp(qualities[node] * strength)
        cumulative[node], log_totals[node] = np.cumsum(odds) / odds.sum(), math.log(odds.sum())
        for at in range(SLICES):
            first[node, at] = _step(cumulative, node, count, at / SLICES)
        cumulative[node, -1] = math.inf
    result = np.zeros((steps + 1, kinds, nodes))
    counts = np.zeros(count, np.int64)
    weights = np.empty(nodes)
    for walk, key in enumerate(keys):
        taken, leader = _start(counts, favoured, bias, head_start, key)
        node, gathered = np.uint64(walk % nodes), 0.0
        for step in range(1, steps + 1):
            chance = uniform(key, step)
            position = np.uint64(first[node, np.uint32(chance * SLICES)])
            while chance >= cumulative[node, position]:
                position += np.uint64(1)
            counts[position] += 1
            gathered += strength[position]
            # Only a start beyond the bound lets another alternative win than the one that has just gained.
            gained = position if step > 1 or counts[position] > counts[leader] else np.uint64(leader)
            ended = count * counts[gained] - taken - step >= level * (count - 1)
            if ended or step == steps:
                weigh(qualities, log_totals, node, gathered, step, weights)
                tally(weights, result, step * ended * kinds + kind[gained])
                break
    return result
