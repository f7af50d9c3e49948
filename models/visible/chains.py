"""A task as a Markov chain over what an ideal observer believes, for backward induction.

A state is each column's depth below the tallest, or for tokens the heights, in any order of the columns that
have the same prior. Where those are too many, states are pooled (see `pooling`). A chain ends where the
runner-up's odds fall below NEGLIGIBLE, and is exact to that.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse, special

from ...data import InputError
from ...data.arrays import Floats, Ints
from ..kernels.compiling import inlined, kernel
from ..kernels.random import uniform
from . import majority, pooling
from .layout import EXTRA, PRIOR, TOKEN_ODDS, World
from .simulator import LONGEST

NEGLIGIBLE = 1e-6
MOST_DEPTH = 200
MOST_EXACT = 20_000  # states of the beads task
MOST_CHAINS = 64
# A context from EXTRA on: whether states are pooled, the greatest depth told apart, and the states' table.
POOLED, DEEPEST, TABLE = EXTRA, EXTRA + 1, EXTRA + 2


@dataclass(frozen=True, eq=False)
class Chain:
    """State 0 is the start. The rest are in rising order of step for tokens, and otherwise of `lead`.

    `moves` holds the chance of each next state, `error` that of an error on stopping, and `gain` how much one
    more step is expected to lower `error`. For tokens, step t's states run from `levels[t]`. `context` lets
    `state_of` find a state.
    """

    moves: Any
    error: Floats
    gain: Floats
    lead: Floats
    levels: Ints
    world: World
    context: Floats

    @property
    def max_steps(self) -> int:
        return self.world.max_steps

    def __len__(self) -> int:
        return len(self.error)

    @property
    def exact(self) -> bool:
        return not self.context[POOLED]

    @property
    def stride(self) -> int:
        """A table over steps and states has a row `step · stride + state`."""
        return 0 if len(self.levels) else len(self)

    @cached_property
    def foresight(self) -> int:
        """The steps after which no state's expected error is left to gain from."""
        error, steps = self.error, 0
        while error.max() > NEGLIGIBLE and steps < (self.max_steps or LONGEST):
            error, steps = self.moves @ error, steps + 1
        return steps

    @cached_property
    def visits(self) -> Floats:
        """How often an observer who never stops is expected in each state."""
        here = np.eye(1, len(self))[0]
        visits = np.zeros(len(self))
        onward = self.moves.T.tocsr()
        for _ in range(self.max_steps or self.foresight):
            here = onward @ here
            visits += here
        return visits

    @cached_property
    def reach(self) -> Ints:
        """If only the first n states are worth waiting in, only the first `reach[n]` are a step earlier."""
        origin, following = self.moves.nonzero()
        reach = np.zeros(len(self) + 1, np.int64)
        np.maximum.at(reach, following + 1, origin + 1)
        reach[0] = np.flatnonzero(self.gain > 0).max(initial=0) + 1
        return np.maximum.accumulate(reach)


@inlined
def state_of(heights: Ints, context: Floats) -> Any:
    table = context[TABLE:]
    if context[POOLED]:
        return pooling.look_up(heights, context[PRIOR:EXTRA], table)
    states = len(table) // 2
    return table[states + np.searchsorted(table[:states], _code(heights, context))]


def state_statistic(heights: Ints, leader: int, step: int, context: Floats) -> float:
    """`state_of` in the form of a rule's evidence."""
    return state_of(heights, context)


@inlined
def _code(heights: Ints, context: Floats) -> float:
    """A hash of the state."""
    tallest, code = 0, 0.0
    for column in range(len(heights)):
        tallest = max(tallest, heights[column])
    for column in range(len(heights)):
        place = heights[column]
        if context[TOKEN_ODDS]:
            place = min(tallest - place, int(context[DEEPEST]))
        code += np.floor(uniform(int(context[PRIOR + column] * 2.0**40), place) * 2.0**47)
    return code


@kernel
def _codes(heights: Ints, context: Floats) -> Floats:
    return np.array([_code(heights[row], context) for row in range(len(heights))])


@kernel
def states_of(heights: Ints, context: Floats) -> Ints:
    """The state of each row of heights."""
    return np.array([int(state_of(heights[row], context)) for row in range(len(heights))])


def check_worlds(worlds: list[World]) -> None:
    """Raise InputError if the ideal observer's policy is out of reach."""
    if len(worlds) > MOST_CHAINS:
        raise InputError(
            f"the trials have {len(worlds):,} combinations of K and rates, and the best policy is found for "
            f"{MOST_CHAINS} at most. Round the rates with `derive`."
        )
    for world in worlds:
        if not world.token_odds:
            majority.check_size(len(world.prior), world.max_steps)
        elif _deepest(world) > MOST_DEPTH:
            raise InputError(
                f"at rates of {world.target_rate:g} and {world.distractor_rate:g}, the best policy would "
                f"have to cover leads above {MOST_DEPTH}, the limit. Give the task a max_steps below that."
            )


def _deepest(world: World) -> int:
    odds = math.log(world.prior.max() / world.prior.min() / NEGLIGIBLE)
    return min(math.ceil(odds / world.token_odds), (world.max_steps or LONGEST) + 1)


def chain_of(world: World) -> Chain:
    """The exact chain for K = 2, tokens and beads, and the pooled one for bricks or for too many states."""
    rates = world.target_rate, world.distractor_rate, world.token_odds
    return _chain(*rates, world.one_token, world.max_steps, tuple(world.prior))


@lru_cache(MOST_CHAINS)
def _chain(
    target_rate: float, distractor_rate: float, odds: float, one_token: bool, max_steps: int, prior: tuple
) -> Chain:
    chances, context = np.array(prior), np.zeros(TABLE)
    context[TOKEN_ODDS], context[PRIOR : PRIOR + len(prior)] = odds, prior
    head_start = np.log(chances / chances.max()) / (odds or 1)
    world = World(
        target_rate, distractor_rate, odds, one_token, max_steps, False, chances, head_start, context
    )
    check_worlds([world])
    if one_token or len(prior) == 2:
        exact = exact_chain(world, MOST_EXACT if odds else majority.MOST_STATES)
        if exact is not None:
            return exact
    *parts, table = pooling.pool(world, _deepest(world))
    context[POOLED] = True
    return Chain(*parts, np.empty(0, np.int64), world, np.append(context, table))  # pyright: ignore[reportCallIssue]


def exact_chain(world: World, most: int) -> Chain | None:
    """Every state that the task can reach, unless they are more than `most`."""
    k, tokens = len(world.prior), not world.token_odds
    context = np.append(world.context[:EXTRA], [False, 0 if tokens else _deepest(world)])
    steps = np.eye(k, dtype=np.int64) if world.one_token else np.array([*itertools.product((0, 1), repeat=k)])
    found = [np.zeros((1, k), np.int64)]
    codes = _codes(found[0], context)
    while len(found[-1]) and len(found) <= (world.max_steps or LONGEST):
        after = (found[-1][:, None] + steps).reshape(-1, k)
        if not tokens:
            after = np.maximum(after - after.max(axis=1, keepdims=True) + int(context[DEEPEST]), 0)
        new, first = np.unique(_codes(after, context), return_index=True)
        fresh = ~np.isin(new, codes)
        found.append(after[first[fresh]])
        if len(codes := np.append(codes, new[fresh])) > most:
            return None

    heights = np.concatenate(found)
    lead = _leads(world, heights)
    order = np.lexsort((lead, heights.sum(axis=1) if tokens else np.arange(len(heights)) > 0))
    heights, lead, codes = heights[order], lead[order], codes[order]
    by_code = np.argsort(codes)
    context = np.concatenate([context, codes[by_code], by_code])

    after = heights[:, None] + steps
    following = _codes(after.reshape(-1, k), context).reshape(len(heights), -1)
    if tokens:
        error = majority.errors(heights, world.max_steps)
        chances = np.full(following.shape, 1 / k)
    else:
        beliefs = posterior(world, heights)
        error, chances = 1 - beliefs.max(axis=1), beliefs @ _step_chances(world, steps)
        chances[np.diff(np.sort(heights)[:, -2:])[:, 0] >= context[DEEPEST]] = 0
    origin, step = np.nonzero(np.isin(following, codes) & (chances > 0))
    onward = by_code[np.searchsorted(codes[by_code], following[origin, step])]
    moves = sparse.csr_array((chances[origin, step], (origin, onward)), (len(heights),) * 2)
    errors_after = error[onward] if tokens else 1 - posterior(world, after[origin, step]).max(axis=1)
    gain = np.bincount(origin, chances[origin, step] * (error[origin] - errors_after), len(heights))
    levels = np.searchsorted(heights.sum(axis=1), np.arange((world.max_steps + 2) * tokens))
    return Chain(moves, error, np.where(gain > 1e-14, gain, 0), lead, levels, world, context)


def posterior(world: World, heights: Ints) -> Floats:
    """The chance that each column of each row is the hidden target."""
    return special.softmax(np.log(world.prior) + world.token_odds * heights, axis=-1)


def _leads(world: World, heights: Ints) -> Floats:
    """How far the most probable column is ahead of the next, in bricks or tokens."""
    return np.diff(np.sort(heights + world.head_start)[:, -2:])[:, 0].round(9)


def _step_chances(world: World, steps: Ints) -> Floats:
    """The chance of each step, shaped (targets, steps)."""
    rates = np.where(np.eye(len(world.prior)), world.target_rate, world.distractor_rate)[:, None]
    return np.where(steps, rates, 1 if world.one_token else 1 - rates).prod(axis=2)
