"""The ideal observer who knows the rates exactly (Section 4.1)."""

import math

import numpy as np

from ...data import Design, Tokens, Trials
from ...data.arrays import Floats, Ints
from ...data.tasks import StreamTask
from . import majority
from .layout import EXTRA, PRIOR, TOKEN_ODDS
from .rule import COMMON, CRITERION, STOPPING, Rule, token_odds
from .simulator import LONGEST


class Known(Rule):
    """Stop when the posterior probability of the leader reaches `criterion` (the paper's c).

    Eq. 3 is a softmax of the heights times log[θt(1 − θd) / θd(1 − θt)], weighted by the prior of Eq. 1. Its
    last line is printed with f_h in the denominator, where f_k is meant. In the tokens task the posterior is
    that of the final majority.
    """

    kind = "known"
    description = "is the ideal observer who knows the rates, and stops when the leader is probable enough"
    equations = (
        "x(t) = log odds that the leader is the target, given the true rates (Eq. 3), and b = "
        "logit(criterion).",
        STOPPING,
    )
    declared = (CRITERION, *COMMON)
    ideal = True

    @staticmethod
    def evidence(heights: Ints, leader: int, step: int, context: Floats) -> float:
        if context[TOKEN_ODDS] == 0:
            return majority.look_up(heights, context[EXTRA:])
        tallest, rivals = 0, 1e-300
        for column in range(len(heights)):
            tallest = max(tallest, heights[column])
        for column in range(len(heights)):
            rivals += (
                context[PRIOR + column] * context[EXTRA + tallest - heights[column]] * (column != leader)
            )
        return math.log(context[PRIOR + leader] * context[EXTRA + tallest - heights[leader]] / rivals)

    def extra(self, task: StreamTask, k: int, odds: float) -> Floats:
        """The posterior weight of a column at each depth below the tallest; for tokens, the posterior."""
        if isinstance(task, Tokens):
            return majority.tabulate(k, task.max_steps or 0)
        return np.exp(np.maximum(-odds * np.arange(LONGEST + 1), -600))

    def check(self, trials: Trials) -> None:
        super().check(trials)
        if isinstance(task := trials.design.task, Tokens):
            majority.check_size(int(trials.design.k.max()), task.max_steps or 0)

    def evidence_unit(self, design: Design) -> float:
        return token_odds(design)
