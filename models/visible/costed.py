"""The ideal observer who pays for each step: the open question of the paper's Section 8."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...data import Design, InputError, Trials, make_design
from ...data.arrays import Floats, Ints, distinct_rows
from ...data.problems import Problems, listing
from ...data.tasks import StreamTask
from ..base import Curve
from ..grid import Span
from ..kernels.lanes import WIDTH
from ..kernels.spline import LOG
from ..likelihood import Cells, Likelihood, Plan
from ..parameters import LAG, LAG_SPREAD, LAPSE, PER_PARTICIPANT, Parameter
from . import chains, costed_bank, costed_stream, induction, simulated
from .chains import chain_of
from .costed_stream import COSTS
from .layout import Policy, World
from .rule import CHOICE_NOISE, NOISE, Rule, steps_to_draw, typical_decision
from .simulator import LONGEST
from .watching import Showing, watch

COST = Parameter(
    "cost", "cost of one more step, where an error costs 1", "errors a step", "log", PER_PARTICIPANT,
    typical=0.0075, spread=0.8, zero_allowed=True,
)  # fmt: skip
COST_GROWTH = Parameter(
    "cost_growth", "rise of that cost on each step", "errors a step squared", "log", PER_PARTICIPANT,
    typical=0.0001, spread=1.25, unset=0.0, zero_allowed=True,
)  # fmt: skip
MARGIN_NOISE = replace(
    NOISE,
    meaning="scale of the Gumbel noise in the worth of waiting",
    unit="errors",
    typical=0.015,
    spread=0.8,
)
LOST_IN_NOISE = 0.1
FIRST_STEPS = 128  # of a simulation's policy, which is solved further for the trials that outlast it


class Costed(Rule):
    """Stop when one more step, at `cost` + `cost_growth` · t, is not worth the errors that it would save.

    The policy comes from backward induction. It is exact for K = 2, tokens and beads. For bricks with more
    columns, and for beads with too many states, heights are pooled (see `pooling`).

    Example: `Costed(cost="emphasis + log(k) + (emphasis | participant)", cost_growth=0)`.
    """

    kind = "costed"
    cited_as = "after Brown et al., 2009"
    description = (
        "is the ideal observer who weighs an error against the cost of waiting, and stops when stopping is "
        "the better bet"
    )
    equations = (
        "An error costs 1, and waiting after step t costs cost + cost_growth · t. x(t) = the expected cost "
        "of waiting and then acting optimally, minus that of stopping, by backward induction.",
        "The induction is exact for two alternatives, for tokens, and for beads with up to "
        f"{chains.MOST_EXACT:,} states; otherwise it pools the states that have the same lead and a similar "
        "posterior.",
        "Stop at the first step t with x(t) + noise · G(t) ≥ 0, where each G(t) is a fresh standard Gumbel "
        "draw, and choose the leader.",
    )
    declared = (COST, COST_GROWTH, MARGIN_NOISE, LAG, LAG_SPREAD, LAPSE, CHOICE_NOISE)
    ideal = True
    target_accept = 0.93  # on the log scale, a small cost has a plain on one side and a wall on the other
    distribute = staticmethod(costed_bank.against_costs)
    evidence = staticmethod(chains.state_statistic)  # x(t) is looked up by the state

    def worlds(self, design: Design) -> tuple[list[World], Ints]:
        worlds, world = super().worlds(design)
        return [each._replace(log_odds_bound=False, context=chain_of(each).context) for each in worlds], world

    def check(self, trials: Trials) -> None:
        problems = Problems()
        with problems.collect():
            chains.check_worlds(super().worlds(trials.design)[0])
        with problems.collect():
            super().check(trials)
        problems.raise_any()

    def scaled(self, design: Design) -> dict[str, dict[str, float]]:
        steps = typical_decision(design)[1]
        cost = 0.15 / steps  # Wald's test then stops at about the typical lead
        return {
            "cost": {"typical": cost},
            "cost_growth": {"typical": 0.3 * cost / steps},
            "noise": {"typical": 0.065 / np.sqrt(steps)},
        }

    def spans(self, design: Design) -> dict[str, Span]:
        cost, growth, noise = (each.typical for each in self.parameters(design)[:3])
        return {
            "cost": Span(LOG, cost / 20, (0, 8 * cost), (0, 2), 0.14),
            "cost_growth": Span(LOG, growth / 8, (0, 30 * growth), (0, 2), 0.25),
        } | simulated.noise_spans(noise)

    def starts(self, trials: Trials) -> dict[str, float]:
        """A cost that would give about the observed pace, and noise wide enough to smooth the search."""
        design = trials.design
        cost, _, noise = (each.typical for each in self.parameters(design)[:3])
        observed = design.steps_by(np.nan_to_num(trials.rt))[trials.responded].mean()
        return {"cost": cost * np.sqrt(typical_decision(design)[1] / max(observed, 1)), "noise": 1.5 * noise}

    def evidence_for(self, task: StreamTask, heights: Sequence[int], step: int) -> Floats:
        """x(t), which is the same for every column. Waiting is the better bet where it is negative.

        Example: `Costed(cost=0.005).evidence_for(Bricks(), [3, 7], 10)`.
        """
        costs = [self.settings.get(each.name, each.unset) for each in (COST, COST_GROWTH)]
        if not all(isinstance(each, float) for each in costs):
            raise InputError("cost and cost_growth need numbers here, as in Costed(cost=0.005).")
        if not 1 <= step < (task.max_steps or LONGEST):
            raise InputError(f"the observer can wait on steps 1 to {(task.max_steps or LONGEST) - 1:,} only.")
        if min(heights) < 0 or (sum(heights) != step if task.one_token_a_step else max(heights) > step):
            raise InputError(f"the {task.kind} task cannot show the heights {list(heights)} at step {step}.")
        chain = chain_of(self.worlds(make_design(task, {"k": [len(heights)]}))[0][0])
        state = chains.states_of(np.array([heights]), chain.context)
        return np.full(len(heights), induction.margins_at(chain, np.array([costs]), np.array([step]), state))

    def watch(self, world: World, values: Floats, showing: Showing, trials: Ints) -> None:
        """Each pair of costs gets its own induction."""
        chain, steps = chain_of(world), min(FIRST_STEPS, world.max_steps or LONGEST)
        columns = np.empty(len(showing.keys), np.int64)
        while len(trials):
            cells, cell = np.unique(showing.cell[trials], return_inverse=True)
            first, pair = distinct_rows(values[cells][:, COSTS])
            order = np.argsort(pair[cell], kind="stable")
            trials, pair = trials[order], pair[cell][order]
            columns[trials] = pair % WIDTH
            for batch, margins in induction.solve(chain, values[cells[first]][:, COSTS], steps):
                own = trials[slice(*np.searchsorted(pair, [batch.start, batch.stop]))]
                policy = Policy(margins, chain.stride, columns, steps)
                watch(self.compiled(), False, world, policy, values, showing, own)
            trials = trials[(showing.result[0, trials] == 0) & (steps < LONGEST)]
            steps = min(3 * steps, world.max_steps or LONGEST)

    def stream_likelihood(self, trials: Trials, cells: Cells, plan: Plan | None) -> Likelihood:
        design, names = trials.design, [each.name for each in self.declared]
        plain = super().stream_likelihood(trials, cells, plan)
        return costed_stream.build(plain, cells, self.observer(design), names, self.spans(design), plan)

    def cautions(self, trials: Trials, values: Mapping[str, Floats]) -> list[str]:
        pooled = sorted(
            {len(each.prior) for each in self.worlds(trials.design)[0] if not chain_of(each).exact}
        )
        approximate = (
            f"At K = {listing(pooled)} the observer's policy is approximate: it attends only to the lead and "
            "to the leader's probability."
        )
        steps = trials.design.steps_by(np.nan_to_num(trials.rt))[trials.responded].mean()
        paid = steps * (values["cost"] + values["cost_growth"] * steps / 2)
        share = np.mean(np.median(paid / values["noise"], axis=0) < LOST_IN_NOISE)
        lost = (
            f"For {share:.0%} of participants and conditions, a whole trial's waiting costs under "
            f"{LOST_IN_NOISE:.0%} of the noise, so it is the noise that ends those trials. Read those costs "
            "as upper limits, and compare this model with a rule that has a threshold."
        )
        return [approximate] * bool(pooled) + [lost] * bool(share > 0.2)

    def curves(self, trials: Trials, values: Mapping[str, Floats]) -> list[Curve]:
        return []

    def curves_by_condition(
        self, trials: Trials, examples: Design, values: Mapping[str, Floats]
    ) -> list[Curve]:
        last = min(round(steps_to_draw(trials)), (self.observer(examples).worlds[0].max_steps or LONGEST) - 1)
        if last < 2:
            return []
        steps = np.unique(np.linspace(1, last, 40).round().astype(int))
        costs = np.stack([values["cost"], values["cost_growth"]], axis=-1)
        found = np.empty((2, *costs.shape[:2], len(steps)))
        for world, cells in self.observer(examples).rows():
            bounds = induction.bounds(chain_of(world), costs[:, cells].reshape(-1, 2), steps)
            found[:, :, cells] = np.reshape(bounds, (2, -1, len(cells), len(steps)))
        return [
            Curve("Implied bound, as a lead", "Step", "Lead over the runner-up", steps, found[0]),
            Curve("Implied bound, as a probability", "Step", "Leader's probability", steps, found[1]),
        ]
