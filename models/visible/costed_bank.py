"""The costed observer's distribution of (step, correct), from a bank of streams that holds their states.

Each stream carries its chance of still waiting, for eight pairs of costs at a time, so the noise is
integrated out exactly. As in `bank`, each step's hazard is taken from the streams that reach it.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from ...data.arrays import Floats, Ints
from ..kernels.compiling import kernel
from ..kernels.lanes import WIDTH, all_below, load, minimum, spread, store
from ..kernels.special import exp
from .bank import TILE, Bank
from .chains import Chain, chain_of
from .induction import solve
from .layout import FORCED, ROUNDING, World

FORGOTTEN = 1e-6  # a stream's chance of still waiting, below which it is dropped


def against_costs(
    statistic: Callable, world: World, draw: Callable, costs: Floats, growths: Floats, noises: Floats
) -> Iterator[Floats]:
    """A `tables.Distribute`."""
    pairs = np.array([*itertools.product(growths, costs)])[:, ::-1]
    tables = distributions(chain_of(world), draw(statistic, world, ceiling=FORCED / 2), pairs, noises)
    return iter(tables.reshape(len(noises), len(growths), len(costs), 2, -1))


def distributions(chain: Chain, bank: Bank, costs: Floats, noises: Floats) -> Floats:
    """P(step, correct), shaped (noises, costs, 2, steps), with errors first."""
    steps = len(bank.offsets) - 1
    first_rows = np.repeat(np.arange(1, steps + 1) * chain.stride, np.diff(bank.offsets))
    # Only the rows that the streams visit need a hazard. A forced decision gets the place after the last.
    visited, forced = np.zeros(steps * chain.stride + len(chain), bool), bank.evidence >= FORCED
    rows = first_rows + np.where(forced, 0, bank.evidence).astype(np.int64)
    visited[rows] = True
    places = np.where(forced, visited.sum(), np.cumsum(visited)[rows] - 1).astype(np.uint32)
    result = np.empty((len(noises), len(costs), 2, steps), np.float32)
    for batch, margins in solve(chain, costs, steps):
        needed = margins[visited]
        for index, noise in enumerate(noises):
            at_risk, stopping, right = _sums(needed, noise, places, bank.correct, bank.offsets)
            at_risk = np.maximum(at_risk, 1e-300)
            reached = np.cumprod(np.vstack([np.ones(WIDTH), 1 - (stopping / at_risk)[:-1]]), axis=0)
            chances = np.stack([stopping - right, right]) * (reached * (at_risk > 1e-300) / at_risk)
            result[index, batch] = chances.transpose(2, 0, 1)[: batch.stop - batch.start]
    return result


@kernel
def _sums(margins: Floats, noise: float, places: Ints, correct: Floats, offsets: Ints) -> Floats:
    """For each step and pair of costs, sums over the streams: of waiting, stopping, and being right."""
    steps, staying = len(offsets) - 1, np.zeros((len(margins) + 1) * WIDTH)
    for at in range(0, margins.size, WIDTH):
        store(staying, at, exp(-exp(minimum((load(margins, at) + ROUNDING) * (1 / noise), 4.0))))
    sums = np.zeros((3, steps, WIDTH))
    waiting = np.empty(TILE * WIDTH)
    live = np.empty(TILE, np.uint64)
    for first in range(0, offsets[1], TILE):
        count = min(TILE, offsets[1] - first)
        waiting[:], live[:] = 1, np.arange(TILE)
        for step in range(steps):
            start, watched, count = np.uint64(offsets[step] + first), count, 0
            while watched and start + live[watched - 1] >= offsets[step + 1]:
                watched -= 1
            at_risk = stopping = right = spread(0.0)
            for index in range(watched):
                own = live[np.uint64(index)]
                before = load(waiting, index * WIDTH)
                after = before * load(staying, np.int64(places[start + own]) * WIDTH)
                at_risk += before
                stopping += before - after
                right += (before - after) * correct[start + own]
                store(waiting, count * WIDTH, after)
                live[np.uint64(count)] = own
                count += not all_below(after, FORGOTTEN)
            for kind, amount in enumerate((at_risk, stopping, right)):
                store(sums, (kind * steps + step) * WIDTH, load(sums, (kind * steps + step) * WIDTH) + amount)
            if not count:
                break
    return sums
