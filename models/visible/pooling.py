"""The approximate chain for many alternatives, by state aggregation.

Heights are summed up in two numbers: the lead over the runner-up, and the *crowd*, which is the log of all
rivals' posterior over the runner-up's. Together they give the leader's posterior. How the rivals share the
rest is forgotten. The chances of moving between these pools are counted on a fixed set of simulated streams.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse

from ...data.arrays import Floats, Ints
from ..kernels.compiling import inlined, kernel
from ..kernels.random import draw_keys, pick, uniform
from .layout import World
from .simulator import LONGEST, TARGET_COUNTER, draw_step, grow

CROWD_BINS = 10  # to each unit of its square root, since a rival that is far behind must stay so in the chain
STREAMS = 2**16
FEWEST_VISITS = 100  # a rarer pool joins the nearest at the same lead
SETTLED, FOLLOWED = 5.0, 16  # past these log odds against the runner-up, one stream in 16 is followed
FURTHEST = 3  # bins of lead that one step can cross
# A table holds a bin of lead in log odds, the numbers of bins and of depths, each depth's weight, and then
# each pool's state.
LEAD_WIDTH, LEADS, CROWDS, DEPTHS, WEIGHTS = range(5)


@inlined
def _weight(heights: Ints, column: int, tallest: int, prior: Floats, table: Floats) -> float:
    return prior[column] * table[WEIGHTS + min(tallest - heights[column], int(table[DEPTHS]) - 1)]


@inlined
def _crowd_bin(rivals: float) -> int:
    return int(CROWD_BINS * math.sqrt(math.log(max(rivals, 1.0))))


@inlined
def _summarise(heights: Ints, prior: Floats, table: Floats) -> tuple[int, int, float, float]:
    """The pool, the tallest height, and the posterior weights of the leader and of all columns."""
    tallest, best, second, total = 0, 0.0, 0.0, 0.0
    for column in range(len(heights)):
        tallest = max(tallest, heights[column])
    for column in range(len(heights)):
        weight = _weight(heights, column, tallest, prior, table)
        best, second, total = max(best, weight), max(second, min(best, weight)), total + weight
    lead = min(int(math.log(best / second) / table[LEAD_WIDTH] + 0.5), int(table[LEADS]) - 1)
    crowd = min(_crowd_bin((total - best) / second), int(table[CROWDS]) - 1)
    return lead * int(table[CROWDS]) + crowd, tallest, best, total


@inlined
def look_up(heights: Ints, prior: Floats, table: Floats) -> Any:
    return table[WEIGHTS + int(table[DEPTHS]) + _summarise(heights, prior, table)[0]]


def pool(world: World, deepest: int) -> tuple[Any, Floats, Floats, Floats, Floats]:
    """The moves, errors, gains and leads of a `Chain`, and the table for `look_up`."""
    bins_a_lead = 1 if np.ptp(world.prior) == 0 else 2  # an unequal prior makes leads fractional
    leads, crowds = deepest * bins_a_lead + 1, _crowd_bin(len(world.prior) - 1.0) + 1
    weights = np.exp(-world.token_odds * np.arange(2 * deepest + 1))
    table = np.append([world.token_odds / bins_a_lead, leads, crowds, len(weights)], weights)
    counts, errors, gains, first = _count(world, table, draw_keys(np.random.default_rng(0), STREAMS))

    visits = counts.sum(axis=(1, 2))
    common = (visits >= FEWEST_VISITS)[1:].reshape(leads, crowds)
    distance = np.where(common[:, None], np.abs(np.arange(crowds)[:, None] - np.arange(crowds)), crowds)
    nearest = np.arange(leads)[:, None] * crowds + distance.argmin(axis=2)
    # A lead at which no pool is common ends the chain.
    kept, state = np.unique(np.where(common.any(axis=1)[:, None], nearest, common.size), return_inverse=True)
    state = np.append(0, 1 + state.ravel())
    going = np.append(True, np.repeat(common.any(axis=1), crowds))

    origin, shift, crowd = np.nonzero(counts * going[:, None, None])
    lead = np.where(origin, origin - 1, first) // crowds + shift - FURTHEST
    size = len(kept) + 1
    totals = np.maximum(np.bincount(state, visits, size), 1)
    shares = counts[origin, shift, crowd] / totals[state[origin]]
    moves = sparse.csr_array((shares, (state[origin], state[1 + lead * crowds + crowd])), (size, size))
    error, gain = (np.bincount(state, each * going, size) / totals for each in (errors, gains))
    return moves, error, gain, np.append(first, kept) // crowds / bins_a_lead, np.append(table, state[1:])


@kernel
def _count(world: World, table: Floats, keys: Ints) -> tuple[Floats, Floats, Floats, int]:
    """For the start and then each pool: moves by change of lead and new crowd, and sums of errors and gains.
    Last comes the pool of the empty display.
    """
    prior, leads, crowds = world.prior, int(table[LEADS]), int(table[CROWDS])
    counts = np.zeros((leads * crowds + 1, 2 * FURTHEST + 1, crowds))
    errors = np.zeros(len(counts))
    gains = np.zeros(len(counts))
    heights = np.zeros(len(prior), np.int64)
    head_start, start = world.head_start, _summarise(heights, prior, table)
    for stream in range(len(keys)):
        end = min(int(SETTLED / table[LEAD_WIDTH]) + 1, leads - 1) if stream % FOLLOWED else leads - 1
        target = pick(prior, uniform(keys[stream], TARGET_COUNTER))
        heights[:] = 0
        (here, _, best, total), row, leader = start, 0, np.argmax(prior)
        for step in range(1, (world.max_steps or LONGEST) + 1):
            errors[row] += 1 - best / total
            following = grow(heights, draw_step(world, len(prior), target, keys[stream], step), head_start)
            there, tallest, best, total = _summarise(heights, prior, table)
            counts[row, there // crowds - here // crowds + FURTHEST, there % crowds] += 1
            # Only a change of leader gains anything, since each column's posterior is a martingale.
            gains[row] += (best - _weight(heights, leader, tallest, prior, table)) / total
            here, row, leader = there, there + 1, following
            if here // crowds >= end:
                break
    return counts, errors, gains, start[0]
