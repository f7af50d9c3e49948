"""What the 2016 models share: steps that arrive at a rate, a bound, and a lag."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from ...data import Design, InputError, Trials
from ...data.arrays import Flags, Floats, Ints, distinct_rows
from ..base import Derived, Model
from ..events import list_events
from ..grid import Grid, Span
from ..kernels import lag
from ..kernels.random import draw_keys
from ..likelihood import Arrays, Cells, Likelihood, Plan, Resources
from ..parameters import LAG, PER_PARTICIPANT, Parameter
from .accuracy import Quadrature
from .context import Context
from .convolution import Terms, lay_out
from .plans import rough_patch, rough_plan
from .row_times import row_times

KVAM_2016 = (
    "Kvam, P. D. (2016). Geometric representations of evidence in models of decision-making. "
    "Department of Psychology, Michigan State University."
)
THRESHOLD, QUALITY, RATE = range(3)
START_BIAS, START_SPREAD, THRESHOLD_SPREAD = range(lag.LAPSE + 1, lag.LAPSE + 4)
MOST_WALKS = 2**26
MOST_OF_THE_TIME = 0.85

STEP_RATE = Parameter(
    "rate", "how fast steps arrive (λ)", "steps a second", "log", PER_PARTICIPANT, typical=20.0, spread=1.25
)
# A bound that takes a whole number of steps makes the likelihood lumpy in the threshold, badly so below 4,
# where real data often put it. So in a fit that number varies from trial to trial, by a triangular amount.
VARYING_THRESHOLD = Parameter(
    "threshold_spread", "most that the steps to the bound vary from trial to trial", "steps", "log", 1.0,
    typical=1.0, unset=0.0, zero_allowed=True,
)  # fmt: skip
PACE = Derived(
    "pace", "threshold² / rate, the walk's time scale", "s", ("threshold", "rate"),
    lambda threshold, rate: threshold**2 / rate,
)  # fmt: skip
PRECISION = Derived(
    "precision", "threshold × quality, about the concentration of final directions", "κ",
    ("threshold", "quality"), np.multiply,
)  # fmt: skip
WALK_LAG = replace(LAG, typical=0.3)


class Walk(Model):
    """A subclass gives its simulator, and rows of log density for `convolution`."""

    citation = KVAM_2016
    cited_as = "Kvam, 2016"
    # A table's axis for each of these is over that parameter times this power of the threshold.
    powers: ClassVar[Mapping[str, float]] = {}
    # The power of a common factor by which each parameter moves along a ridge, where a table's axes have one.
    ridge: ClassVar[Mapping[str, float]] = {}
    coarseness: ClassVar[float] = 2  # a rough table's spacings, over those of a fine one
    patchable: ClassVar[tuple[str, ...]] = ()  # whose axes give way to a patch, if they are well measured

    def powers_of(self, names: Sequence[str]) -> Floats:
        return np.array([self.powers.get(name, 0.0) for name in names])

    def scores(self, trials: Trials) -> tuple[str, Floats]:
        """The event that is scored, and each response's probability or density on a guess."""
        raise NotImplementedError

    def spans(self, cells: Cells) -> dict[str, Span]:
        """How to tabulate over each parameter; empty if the rows are computed directly."""
        return {}

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        """A kernel, the arrays that it takes before those of `convolve`, and the events' terms."""
        raise NotImplementedError

    def unreached(self, values: Floats) -> dict[str, Flags]:
        """By the parameter to blame, the values for which the rows are not the model's."""
        return {}

    def simulations(self, trials: Trials, rough: bool) -> Plan:
        """The part of a plan that says how many walks to simulate, if the rows rest on any."""
        return {}

    def most_walks(self, context: Context) -> int:
        """How many a plan may ask for."""
        return MOST_WALKS

    def slowed(self, values: dict[str, float], factor: float) -> dict[str, float]:
        """The values at which the same decisions take `factor` times as long."""
        return values | {"rate": values["rate"] / factor}

    def check(self, trials: Trials) -> None:
        design = trials.design
        if isinstance(self.settings.get("threshold_spread"), str):
            raise InputError("threshold_spread cannot be estimated. Give it a number.")
        limited = design.rt_range != (0, np.inf) or np.isfinite(design.deadline).any()
        if limited and 0 in (self.settings.get("lag"), self.settings.get("lag_spread")):
            raise InputError(
                "a deadline or rt_range needs a lag that varies. Leave lag and lag_spread above 0."
            )

    def typical_values(self, trials: Trials) -> dict[str, float]:
        """Every parameter's fixed number, or else a likely one."""
        settings = {
            each: self.settings.get(each.name, each.default) for each in self.parameters(trials.design)
        }
        return {
            each.name: value if isinstance(value, float) else each.typical for each, value in settings.items()
        }

    def starts(self, trials: Trials) -> dict[str, float]:
        """The quality that gives the observed accuracy, at the pace of the observed times."""
        rng = np.random.default_rng(0)
        design = trials.design.take(rng.integers(len(trials), size=500))
        typical = self.typical_values(trials)
        candidates = [typical | {"quality": typical["quality"] * each} for each in np.geomspace(0.2, 5, 9)]
        cell = np.zeros(len(design), np.int64)
        runs = [
            self.decide(design, np.array([[*each.values()]]), cell, draw_keys(rng, len(cell)))
            for each in candidates
        ]
        observed = _performance(trials.error, trials.correct[trials.responded])
        best = np.argmin([abs(_performance(run.error, run.choice == run.target) - observed) for run in runs])
        early, middle = np.nanquantile(trials.rt, [0.05, 0.5])
        slower = (middle - 0.7 * early) / np.median(runs[best].time[np.isfinite(runs[best].time)])
        return self.slowed(candidates[best], slower) | {"lag": 0.7 * early}

    def build_likelihood(
        self, trials: Trials, cells: Cells, resources: Resources, plan: Plan | None = None
    ) -> Likelihood:
        names = [each.name for each in self.parameters(trials.design)]
        spans = self.spans(cells)
        varies = cells.free | (cells.free[THRESHOLD] & (self.powers_of(names) != 0))
        free = {column: spans[name] for column, name in enumerate(names) if varies[column] and name in spans}
        if plan is None:
            plan = rough_plan(trials, names, free, self.coarseness) | self.simulations(trials, rough=True)
            # What has no span, and is no part of the lag, is covered by a patch.
            if rest := [
                at for at in np.flatnonzero(varies).tolist() if at > lag.LAPSE and spans and at not in free
            ]:
                centre = np.array([*self.typical_values(trials).values()])[rest]
                plan["patch"] = rough_patch(rest, centre).as_plan(names)
        free = {column: span for column, span in free.items() if names[column] in plan["axes"]}
        scores, guess = self.scores(trials)
        _, alike = distinct_rows(np.column_stack([cells.index, self.alike(trials.design)]))
        events = list_events(trials, alike, guess)
        grid = Grid.from_plan(names, free, plan["axes"])
        rates = [axis.nodes()[-1] for column, axis in grid.axes.items() if names[column] == "rate"]
        times = row_times(events.horizon.max(), max(rates, default=None))
        context = Context(trials, cells, events, times.times, grid, resources, plan)
        kernel, arrays, terms = self.rows(context)
        slots, layout = lay_out(events, cells, terms, plan["spacing"], times)
        unsloped = {"free": layout["free"][:0]}
        return Likelihood(
            scores, kernel, {**arrays, **layout}, events, slots, Quadrature(self, context), unsloped
        )

    def alike(self, design: Design) -> Floats | Ints:
        """Whatever, within a cell, changes the distribution of times."""
        return np.zeros(len(design))

    def cautions(self, trials: Trials, values: Mapping[str, Floats]) -> list[str]:
        return [*_about_lag(trials, values["lag"]), *self._about_ridge(trials, values)]

    def _about_ridge(self, trials: Trials, values: Mapping[str, Floats]) -> list[str]:
        logs = [
            np.log(values[name]) - np.log(values[name]).mean(axis=0)
            for name in ("threshold", "rate")
            if name in values
        ]
        if len(logs) < 2 or min(each.std() for each in logs) < 1e-9:
            return []
        correlation = np.median(
            (logs[0] * logs[1]).mean(axis=0) / (logs[0].std(axis=0) * logs[1].std(axis=0))
        )
        if correlation < 0.7:
            return []
        combinations = " and ".join(each.name for each in self.derived(trials.design))
        return [
            "Threshold, rate and quality trade off along a ridge (the first two correlate at "
            f"{correlation:.2f} in a participant's posterior), so each alone depends on its prior. The data "
            f"measure {combinations} much better."
        ]


def _about_lag(trials: Trials, lag: Floats) -> list[str]:
    share = np.median(lag, axis=1) / np.nanmedian(trials.rt)
    if not np.ptp(share) or np.quantile(share, 0.99) < MOST_OF_THE_TIME:
        return []
    return [
        f"In some of the posterior the lag takes over {MOST_OF_THE_TIME:.0%} of a typical response time, so "
        "the times may say little about decisions, and chains mix slowly. If you know the lag roughly, "
        "narrow its prior."
    ]


def _performance(error: Floats | None, correct: np.ndarray) -> float:
    """How well some trials went: the mean cosine of their errors, or their accuracy."""
    return float(np.nanmean(np.cos(error)) if error is not None else correct.mean())
