"""How fast a rule decides, beside the fastest observer who is as accurate."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ...data.arrays import Floats, Ints
from ...data.trials import UNKNOWN
from ..base import Pace
from ..kernels.compiling import source_digest
from ..kernels.lag import LAG, LAPSE
from ..kernels.random import draw_keys
from ..likelihood import Arrays, Resources
from . import chains, costed_bank, induction
from .bank import draw_bank
from .layout import FORCED, Observer, World, compile_statistic
from .simulator import LONGEST
from .watching import Showing

DECISIONS = 1_500_000  # simulated in all, within these limits for each draw of each cell:
FEWEST_DECISIONS, MOST_DECISIONS = 16, 100
IDEAL_STREAMS = 2**16


def measure(
    watch: Callable, observer: Observer, values: Floats, seed: np.random.SeedSequence, resources: Resources
) -> Pace:
    """`watch` is `Rule.watch`, and `values` are shaped (draws, cells, parameters)."""
    draws, cells = values.shape[:2]
    count = int(np.clip(DECISIONS // (draws * cells), FEWEST_DECISIONS, MOST_DECISIONS)) // 2
    frontiers = [_cached_frontier(world, resources) for world in observer.worlds]
    seeds = seed.spawn(cells)
    draw = np.tile(np.repeat(np.arange(draws), count), 2)
    unrecorded = np.full(len(draw), UNKNOWN), np.empty(0, np.uint32), np.zeros(len(draw) + 1, np.int64)

    def of_cell(cell: int) -> Floats:
        world = observer.worlds[observer.world[cell]]
        keys = draw_keys(np.random.default_rng(seeds[cell]), len(draw))
        decisions = np.empty((4 + len(world.prior), len(draw)), np.int64)
        watch(
            world, values[:, cell].copy(), Showing(draw, keys, *unrecorded, decisions), np.arange(len(draw))
        )
        halves = _outcomes(world, decisions).reshape(2, 2, draws, count).mean(axis=-1)
        accuracy, steps = np.stack([halves.mean(axis=1), halves[:, 0]], axis=1) @ _smoother(values[:, cell])
        best = frontiers[observer.world[cell]]
        return np.array([accuracy, steps, np.interp(accuracy, best["accuracy"], best["steps"])])

    with ThreadPoolExecutor(resources.cores) as pool:
        return Pace(*np.stack(list(pool.map(of_cell, range(cells))), axis=-1))


def _outcomes(world: World, decisions: Ints) -> Floats:
    """Rows whose means are the accuracy and the mean steps, with as little Monte Carlo error as may be.

    `luck` is a martingale at the decision, so its mean is zero and it serves as a control variate.
    """
    (taken, choice, target, _), heights = decisions[:4], np.ascontiguousarray(decisions[4:].T)
    steps = np.where(taken, taken, LONGEST)
    trial = np.arange(len(heights))
    k = len(world.prior)
    if world.token_odds:
        beliefs = chains.posterior(world, heights)
        right = beliefs[trial, choice]
        ahead = (k * (beliefs * heights).sum(axis=1) - heights.sum(axis=1)) / (k - 1)
        luck = ahead - (world.target_rate - world.distractor_rate) * steps
    else:
        chain = chains.chain_of(world)
        leading = 1 - chain.error[chains.states_of(heights, chain.context)]
        right = np.where(heights[trial, choice] == heights.max(axis=1), leading, choice == target)
        luck = k * heights.var(axis=1) - steps * (1 - 1 / k)
    outcomes, centred = np.array([right, steps]), luck - luck.mean()
    return outcomes - np.outer(outcomes @ centred / max(centred @ centred, 1e-12), luck)


def _smoother(values: Floats) -> Floats:
    """The matrix that fits a surface over one cell's draws, so that they share their simulated decisions.

    The surface is linear in each parameter that varies, and quadratic in their logarithms.
    """
    varying = np.delete(values, np.s_[LAG : LAPSE + 1], axis=1)
    varying = varying[:, np.ptp(varying, axis=0) > 1e-9 * varying.max(axis=0)]
    plain, logs = ((each - each.mean(axis=0)) / each.std(axis=0) for each in (varying, np.log(varying)))
    first, second = np.triu_indices(logs.shape[1])
    terms = np.column_stack([np.ones(len(values)), plain, logs, logs[:, first] * logs[:, second]])
    return terms @ np.linalg.pinv(terms, 1e-3)


def _cached_frontier(world: World, resources: Resources) -> Arrays:
    rates = [
        world.target_rate,
        world.distractor_rate,
        world.one_token,
        world.max_steps,
        *world.prior.tolist(),
    ]
    key = {"frontier": rates, "source": [source_digest(__name__), np.__version__]}
    return resources.cache(key, lambda: frontier(chains.chain_of(world)))


def frontier(chain: chains.Chain) -> Arrays:
    """Rising accuracies, and the fewest mean steps that give each. Between them, policies are mixed.

    The best policy at a constant cost of waiting is the fastest at its own accuracy.
    """
    costs = np.geomspace(1.01 * chain.gain.max() + 1e-6, 1e-6, 400 if chain.exact else 96)
    if chain.exact:  # the least cost is error + cost · steps, so its slope in the cost is the steps
        least, nudged = (induction.least_cost(chain, np.outer(costs * by, [1, 0])) for by in (1, 1 + 1e-4))
        steps = (nudged - least) / (1e-4 * costs)
        accuracy = 1 - least + costs * steps
    else:  # a pooled chain misjudges its own policy by more than that policy falls short
        world = chain.world._replace(context=chain.context)
        keys, length = draw_keys(np.random.default_rng(1), IDEAL_STREAMS), world.max_steps or chain.foresight
        bank = draw_bank(
            compile_statistic(chains.state_statistic),
            world,
            keys,
            length,
            max(length // 12, 16),
            0.0,
            FORCED / 2,
        )
        chances = costed_bank.distributions(chain, bank, np.outer(costs, [1, 0]), np.array([1e-12]))[0]
        chances = chances / chances.sum(axis=(1, 2), keepdims=True, dtype=float)
        accuracy = chances[:, 1].sum(axis=1)
        steps = chances.sum(axis=1) @ np.arange(1, length + 1)
    better = np.append(True, np.diff(np.maximum.accumulate(accuracy)) > 1e-9)
    return {"accuracy": accuracy[better], "steps": steps[better]}
