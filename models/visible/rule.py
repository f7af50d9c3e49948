"""The 2009 models are one model with a pluggable statistic."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ...data import Design, InputError, Task, Trials, make_design
from ...data.arrays import Floats, Ints, distinct_rows
from ...data.limits import MAX_STEPS
from ...data.problems import Problems
from ...data.streams import Streams
from ...data.tasks import HiddenTargetTask, StreamTask
from ..base import Curve, Decisions, Model, Pace
from ..grid import Span
from ..kernels.random import draw_keys
from ..likelihood import Cells, Likelihood, Plan, Resources
from ..parameters import LAG, LAG_SPREAD, LAPSE, PER_PARTICIPANT, SHARED, Parameter
from . import chains, given_stream, pace, simulated, simulator, tables, watching
from .layout import EXTRA, ONE_TOKEN, OWN, PRIOR, TOKEN_ODDS, Observer, World, compile_statistic
from .watching import NO_POLICY, Showing

BROWN_2009 = (
    "Brown, S., Steyvers, M., & Wagenmakers, E.-J. (2009). Observing evidence accumulation during "
    "multi-alternative decisions. Journal of Mathematical Psychology. doi:10.1016/j.jmp.2009.09.002"
)
STOPPING = (
    "Stop at the first step t with x(t) + noise · G(t) ≥ b − impatience · t, where each G(t) is a fresh "
    "standard Gumbel draw, and choose the leader."
)

THRESHOLD = Parameter(
    "threshold", "evidence needed to stop (b)", "evidence", "log", PER_PARTICIPANT, typical=3.0, spread=0.75
)
CRITERION = Parameter(
    "criterion", "posterior probability needed to stop (c)", "probability", "logit", PER_PARTICIPANT,
    typical=0.85, spread=1.5, effect=1.0, variation=1.0,
)  # fmt: skip
IMPATIENCE = Parameter(
    "impatience", "fall of the threshold on each step", "evidence a step", "log", PER_PARTICIPANT,
    typical=0.03, spread=1.25, unset=0.0, zero_allowed=True,
)  # fmt: skip
NOISE = Parameter(
    "noise", "scale of the Gumbel noise in each step's evidence", "evidence", "log", SHARED,
    typical=0.5, spread=0.6, variation=0.3, unset=0.0, zero_allowed=True,
)  # fmt: skip
CHOICE_NOISE = Parameter(
    "choice_noise", "temperature of the softmax over heights", "bricks or tokens", "log", 0.0,
    typical=0.4, spread=0.8, unset=0.0, zero_allowed=True,
)  # fmt: skip
COMMON = (IMPATIENCE, NOISE, LAG, LAG_SPREAD, LAPSE, CHOICE_NOISE)


class Rule(Model):
    """An observer who stops when a statistic x(t) of the heights, plus noise, reaches a falling threshold.

    A subclass gives `evidence(heights, leader, step, context)`, which numba compiles. The simulator and both
    likelihoods follow from it.
    """

    citation = BROWN_2009
    cited_as = "Brown et al., 2009"
    usual_task = "bricks"
    declared = (THRESHOLD, *COMMON)
    likelihoods = ("stream", "simulated")
    evidence: ClassVar[Callable[[Ints, int, int, Floats], float]]
    ideal: ClassVar[bool] = False  # x(t) is log odds, and the prior counts in picking the leader
    distribute: ClassVar[tables.Distribute] = staticmethod(tables.against_thresholds)
    has_ideal = True

    @classmethod
    def compiled(cls) -> Any:
        return compile_statistic(cls.evidence)

    def extra(self, task: StreamTask, k: int, odds: float) -> Floats:
        """Any further constants for `evidence`, which finds them in its context from EXTRA on."""
        return np.empty(0)

    def evidence_unit(self, design: Design) -> float:
        """Roughly how much one more brick or token for the leader adds to x(t)."""
        return 1.0

    def spans(self, design: Design) -> dict[str, Span]:
        """How to tabulate over each parameter that shapes the decision."""
        return simulated.common_spans(self.parameters(design), typical_decision(design)[1])

    def check_task(self, task: Task) -> None:
        if not isinstance(task, StreamTask):
            raise InputError(
                f"{self.kind} watches a stream of evidence, and the {task.kind} task shows none. "
                "Use the bricks, tokens or beads task, or a geometric model."
            )

    def uses_streams(self, design: Design) -> bool:
        return self.likelihood == "stream" or (self.likelihood is None and design.streams is not None)

    def check(self, trials: Trials) -> None:
        design, problems = trials.design, Problems()
        if self.likelihood == "stream" and design.streams is None:
            problems.add(
                'likelihood = "stream" needs recorded streams. Give the stream column, or remove the line.'
            )
        if self.settings.get("noise") == 0:
            problems.add(
                f"noise = 0 makes the likelihood flat between whole leads, so no {self.declared[0].name} can "
                "be estimated. Leave noise to be estimated, or fix it at a small value such as "
                f"{0.3 * self.declared[2].typical:.2g}."
            )
        for name in ("lag", "lag_spread"):
            if design.self_paced and self.settings.get(name, 0) != 0:
                problems.add(f"times are counts of steps, so there is no {name}. Remove its line.")
            if not design.self_paced and self.settings.get(name) == 0:
                problems.add(
                    f"{name} = 0 would put every response at one moment within a step. Leave it to be "
                    'estimated, or give times as counts of steps with rt_unit = "steps".'
                )
        if np.isfinite(longest := design.rt_range[1]) and design.steps_by(longest).max() > MAX_STEPS:
            problems.add(
                f"rt_range reaches past {MAX_STEPS:,} steps, the limit. Lower its end, or write inf."
            )
        if not self.uses_streams(design):
            with problems.collect():
                simulated.check_settings(len(distinct_rows(self.conditions(design))[0]))
        problems.raise_any()

    def scaled(self, design: Design) -> dict[str, dict[str, float]]:
        """The fields of the parameters' default priors that depend on the task."""
        lead, steps = typical_decision(design)
        unit = self.evidence_unit(design)
        urgent = not isinstance(design.task, HiddenTargetTask)
        return {
            "threshold": {"typical": unit * lead, "spread": 1.0 if urgent else 0.75},
            "criterion": {"spread": 3.0 if urgent else 1.5, "variation": 2.0 if urgent else 1.0},
            "impatience": {"typical": unit * lead / steps * (0.5 if urgent else 0.2)},
            "noise": {"typical": unit * max(0.5, lead / 6)},
        }

    def parameters(self, design: Design) -> tuple[Parameter, ...]:
        changes: dict[str, dict[str, Any]] = self.scaled(design)
        if design.self_paced:
            changes |= {"lag": {"default": 0.0}, "lag_spread": {"default": 0.0}}
        return tuple(replace(each, **changes.get(each.name, {})) for each in self.declared)

    def conditions(self, design: Design) -> Floats:
        return np.array([design.k, *stream_task(design).rates(design.table)]).T

    def condition_columns(self, design: Design) -> list[str]:
        rates = (getattr(design.task, name, None) for name in ("target_rate", "distractor_rate"))
        return ["k", *(rate for rate in rates if isinstance(rate, str))]

    def starts(self, trials: Trials) -> dict[str, float]:
        """The threshold that would give the observed pace, and noise wide enough to smooth the search."""
        design, typical = trials.design, {each.name: each.typical for each in self.parameters(trials.design)}
        lead, steps = typical_decision(design)
        observed = design.steps_by(np.nan_to_num(trials.rt))[trials.responded].mean()
        bound = self.evidence_unit(design) * lead * np.sqrt(max(observed, 1) / steps)
        return {
            "threshold": bound,
            "criterion": 1 / (1 + np.exp(-min(bound, 6))),
            "noise": 1.3 * typical["noise"],
        }

    def observer(self, design: Design) -> Observer:
        return Observer(self.compiled(), *self.worlds(design))

    def worlds(self, design: Design) -> tuple[list[World], Ints]:
        """The settings of the task that occur, and the setting of each trial."""
        k_settles_rates = self.condition_columns(design) == ["k"]
        examples, world = design.by_k if k_settles_rates else distinct_rows(self.conditions(design))
        task = stream_task(design)
        return [self._world(task, *each) for each in self.conditions(design.take(examples))], world

    def _world(self, task: StreamTask, k: float, target_rate: float, distractor_rate: float) -> World:
        prior = task.target_chances(int(k))
        odds = (
            float(task.token_log_odds(target_rate, distractor_rate))
            if isinstance(task, HiddenTargetTask)
            else 0.0
        )
        head_start = np.log(prior / prior.max()) / odds if self.ideal and odds else np.zeros(len(prior))
        context = np.append(np.zeros(EXTRA), self.extra(task, int(k), odds))
        context[[TOKEN_ODDS, ONE_TOKEN]] = odds, task.one_token_a_step
        context[PRIOR : PRIOR + len(prior)] = prior
        rates = float(target_rate), float(distractor_rate)
        return World(
            *rates, odds, task.one_token_a_step, task.max_steps or 0, self.ideal, prior, head_start, context
        )

    def evidence_for(self, task: StreamTask, heights: Sequence[int], step: int) -> Floats:
        """x(t) with each column in turn as the leader. For an ideal observer these are its log odds.

        Example: `Known().evidence_for(Bricks(), [3, 7], 10)`.
        """
        design = make_design(task, {"k": [len(heights)]})
        context = self.observer(design).worlds[0].context
        for at, own in enumerate(self.parameters(design)[OWN:]):
            context[at] = self.settings.get(
                own.name, own.default(design)[0] if callable(own.default) else own.unset
            )
        return np.array(
            [type(self).evidence(np.array(heights), column, step, context) for column in range(len(heights))]
        )

    def watch(self, world: World, values: Floats, showing: Showing, trials: Ints) -> None:
        """Fill in the showing's result for some of its trials."""
        is_lead = getattr(type(self), "evidence", None) is watching.lead  # a user's rule has none
        watching.watch(self.compiled(), is_lead, world, NO_POLICY, values, showing, trials)

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        result = np.empty((4, len(design)), np.int64)
        showing = Showing(cell, keys, design.target, *_recorded(design), result)
        for world, trials in self.observer(design).rows():
            self.watch(world, np.ascontiguousarray(values), showing, trials)
        steps, choice, target, lead = result
        first, step = design.clock
        time = np.where(steps > 0, first + (steps - 1) * step, np.inf)
        return Decisions(time, choice, target, latent={"steps": steps, "lead": lead})

    def shown(self, design: Design, keys: Ints, lengths: Ints) -> Streams:
        streams = Streams(np.empty(lengths.sum(), np.uint32), lengths)
        for world, trials in self.observer(design).rows():
            simulator.unfold(
                world, trials, keys, design.target, *_recorded(design), streams.steps, streams.offsets
            )
        return streams

    def build_likelihood(
        self, trials: Trials, cells: Cells, resources: Resources, plan: Plan | None = None
    ) -> Likelihood:
        design = trials.design
        if self.uses_streams(design):
            return self.stream_likelihood(trials, cells, plan)
        identity = {"kind": self.kind, "module": type(self).__module__, "definition": self.definition()}
        names, observer = [each.name for each in self.declared], self.observer(design)
        return simulated.build(
            trials,
            cells,
            observer,
            type(self).distribute,
            names,
            self.spans(design),
            identity,
            resources,
            plan,
        )

    def stream_likelihood(self, trials: Trials, cells: Cells, plan: Plan | None) -> Likelihood:
        design, refit = trials.design, bool(cells.free[OWN:].any())
        # Passing rt_range depends on steps after the response. Any draw of them from the task is as good as
        # the recorded ones would have been, since the response could not depend on them.
        keys = draw_keys(np.random.default_rng(0), len(design))
        return given_stream.build(
            trials, cells, self.observer(design), lambda lengths: self.shown(design, keys, lengths), refit
        )

    def paces(
        self, examples: Design, values: Floats, seed: np.random.SeedSequence, resources: Resources
    ) -> Pace:
        observer = self.observer(examples)
        chains.check_worlds(observer.worlds)
        return pace.measure(self.watch, observer, values, seed, resources)

    def cautions(self, trials: Trials, values: Mapping[str, Floats]) -> list[str]:
        if (trials.design.k == 2).all() and isinstance(trials.design.task, HiddenTargetTask):
            return [
                "With only two alternatives, known and both max-minus rules are one model, in different "
                "units."
            ]
        return []

    def curves(self, trials: Trials, values: Mapping[str, Floats]) -> list[Curve]:
        steps = np.linspace(1, steps_to_draw(trials), 20)
        bound = CRITERION.to_link(values["criterion"]) if self.ideal else values["threshold"]
        falling = bound[..., None] - values["impatience"][..., None] * steps
        return [
            Curve("Threshold over time", "Step", "Log odds" if self.ideal else "Evidence", steps, falling)
        ]


def stream_task(design: Design) -> StreamTask:
    assert isinstance(design.task, StreamTask)
    return design.task


def steps_to_draw(trials: Trials) -> float:
    """The step by which nearly all responses had been made."""
    return max(float(np.quantile(trials.design.steps_by(np.nan_to_num(trials.rt)), 0.95)), 2)


def token_odds(design: Design) -> float:
    """The log odds that one more token gives an ideal observer, on a typical trial."""
    task = stream_task(design)
    if isinstance(task, HiddenTargetTask):
        return float(np.median(task.token_log_odds(*task.rates(design.table))))
    return 1.6 / np.sqrt((task.max_steps or 1) / 2)  # the logistic approximation to Φ, halfway through


def typical_decision(design: Design) -> tuple[float, float]:
    """A lead at which people might stop, and the steps that it takes. These scale the default priors."""
    task = stream_task(design)
    if not isinstance(task, HiddenTargetTask):
        return 1.3 * np.sqrt(task.max_steps or 1), (task.max_steps or 1) / 2
    target, distractor = task.rates(design.table)
    lead = max(2.0, 1.85 / token_odds(design))  # about 86% sure between two
    return lead, min(lead / float(np.median(target - distractor)), task.max_steps or MAX_STEPS)


def _recorded(design: Design) -> tuple[Ints, Ints]:
    if design.streams is None:
        return np.empty(0, np.uint32), np.zeros(len(design) + 1, np.int64)
    return design.streams.steps, design.streams.offsets
