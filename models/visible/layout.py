"""Where the kernels of this family find their inputs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numba
import numpy as np

from ...data.arrays import Floats, Ints
from ...data.limits import MAX_K
from ..kernels.lag import LAPSE

# Columns of a matrix of values. A rule's own parameters start at OWN.
BOUND, IMPATIENCE, NOISE = range(3)
CHOICE_NOISE, OWN = LAPSE + 1, LAPSE + 2

# Places in a statistic's `context`, which starts with the rule's own parameters. TOKEN_ODDS is the log odds
# that one token adds, PRIOR the chance of each alternative, and EXTRA whatever the rule asked for.
MOST_OWN = 3
TOKEN_ODDS, ONE_TOKEN, PRIOR = MOST_OWN, MOST_OWN + 1, MOST_OWN + 2
EXTRA = PRIOR + MAX_K

# statistic(heights, leader, step, context) -> x(t)
STATISTIC: Any = numba.float64(numba.int64[::1], numba.int64, numba.int64, numba.float64[::1])

FORCED = 1e6  # the evidence at `max_steps`, where an observer still waiting decides
ROUNDING = 1e-9  # a threshold of exp(log(3)) must still be reached by a lead of 3


class World(NamedTuple):
    """One setting of the task, as an observer meets it.

    `head_start` is what the prior adds to each height when the observer picks a leader. `token_odds` is zero
    where the target is the final majority, and `max_steps` where there is none.
    """

    target_rate: float
    distractor_rate: float
    token_odds: float
    one_token: bool
    max_steps: int
    log_odds_bound: bool
    prior: Floats
    head_start: Floats
    context: Floats


@dataclass(frozen=True, eq=False)
class Observer:
    """A rule on a design: its compiled statistic, the worlds it meets, and the world of each trial."""

    statistic: Any
    worlds: list[World]
    world: Ints

    def rows(self) -> list[tuple[World, Ints]]:
        return [(world, np.flatnonzero(self.world == index)) for index, world in enumerate(self.worlds)]
