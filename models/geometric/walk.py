"""What the 2016 models share: steps that arrive at a rate, a bound, and a lag."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ...data import Design, InputError, Trials
from ...data.arrays import Floats, Ints, distinct_rows
from ..base import Model
from ..events import Events, list_events
from ..grid import Grid, Span
from ..kernels import lag
from ..kernels.compiling import source_digest
from ..kernels.random import draw_keys
from ..likelihood import Approximation, Arrays, Cells, Likelihood, Plan, Resources
from ..parameters import LAG, PER_PARTICIPANT, Parameter
from . import tables
from .convolution import Terms, lay_out, row_times

KVAM_2016 = (
    "Kvam, P. D. (2016). Geometric representations of evidence in models of decision-making. "
    "Department of Psychology, Michigan State University."
)
THRESHOLD, QUALITY, RATE = range(3)
START_BIAS, START_SPREAD, THRESHOLD_SPREAD = range(lag.LAPSE + 1, lag.LAPSE + 4)
MOST_ENTRIES = 100_000_000  # in the tables, and in the trials' quadrature
MOST_NODES = 8192
TOLERATED_ERROR = 0.001
CHECKED_CELLS = 4
ROOM = 0.25  # the posterior reaches further along the ridge than its peak suggests

STEP_RATE = Parameter(
    "rate", "how fast steps arrive (λ)", "steps a second", "log", PER_PARTICIPANT, typical=20.0, spread=1.25
)
# A bound that takes a whole number of steps makes the likelihood lumpy in the threshold, badly so below 4,
# where real data often put it. So in a fit that number varies from trial to trial, by a triangular amount.
VARYING_THRESHOLD = Parameter(
    "threshold_spread", "most that the steps to the bound vary from trial to trial", "steps", "log", 1.0,
    typical=1.0, unset=0.0, zero_allowed=True,
)  # fmt: skip
WALK_LAG = replace(LAG, typical=0.3)


@dataclass(frozen=True, eq=False)
class Context:
    """What a model needs in order to give its rows. `detail` above 0 asks for more terms than usual."""

    trials: Trials
    cells: Cells
    events: Events
    times: Floats
    grid: Grid
    resources: Resources
    plan: Plan

    def tabulated(
        self,
        model: Walk,
        rate: int | None,
        setting: Floats,
        constant_rows: Floats,
        log_density: Callable[..., Floats],
    ) -> tuple[Any, Arrays]:
        """The kernel and arrays for `log_density(setting, nodes, times)`, given each cell's `setting`."""
        shape, cells = tables.Shape(self.grid, rate, len(constant_rows), self.times), self.cells
        fixed = model.stretched(cells.fixed)
        fixed[:, [*self.grid.axes, lag.LAG, lag.LAG_SPREAD, lag.LAPSE]] = 0
        first, index = distinct_rows(np.column_stack([setting, fixed]))
        if len(first) * math.prod(shape.sizes) > MOST_ENTRIES:
            raise InputError(
                f"{model.kind} needs too large a table. Fix one of {', '.join(self.plan['axes'])} with a "
                "number."
            )
        common = [
            source_digest(type(model).__module__),
            np.__version__,
            model.kind,
            len(self.times),
            constant_rows.tolist(),
        ]
        common.append({key: value for key, value in self.plan.items() if key != "spacing"})

        def stored(cell: int) -> Floats:
            def build() -> Arrays:
                return {"table": shape.tabulate(fixed[cell], lambda *grid: log_density(setting[cell], *grid))}

            return self.resources.cache({"table": common, "cell": [*setting[cell], *fixed[cell]]}, build)[
                "table"
            ]

        self.resources.progress("tabulating", 0)
        with ThreadPoolExecutor(self.resources.cores) as pool:
            built = list(pool.map(stored, first))
        return tables.score, {"powers": model.powers, **shape.arrays(built, index, constant_rows)}


class Walk(Model):
    """A subclass gives its simulator, and rows of log density for `convolution`."""

    citation = KVAM_2016
    cited_as = "Kvam, 2016"
    earliest: ClassVar[float] = 0.002  # seconds; before this, the density of decisions is a power of time

    @property
    def powers(self) -> Floats:
        """A table's axis for each parameter is over that parameter times this power of the threshold."""
        return np.zeros(len(self.declared))

    def stretched(self, values: Floats) -> Floats:
        return values * values[..., [THRESHOLD]] ** self.powers

    def scores(self, trials: Trials) -> tuple[str, Floats]:
        """The event that is scored, and each response's probability or density on a guess."""
        raise NotImplementedError

    def spans(self, cells: Cells) -> dict[str, Span]:
        """How to tabulate over each parameter; empty if the rows are computed directly."""
        return {}

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        """A kernel, the arrays that it takes before those of `convolve`, and the events' terms."""
        raise NotImplementedError

    def simulations(self, trials: Trials, rough: bool) -> Plan:
        """The part of a plan that says how many walks to simulate, if the rows rest on any."""
        return {}

    def performance(self, error: Floats | None, correct: np.ndarray) -> float:
        """How well a set of trials went, for `starts` to match."""
        return float(np.nanmean(np.cos(error)) if error is not None else correct.mean())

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

    def starts(self, trials: Trials) -> dict[str, float]:
        """The quality that gives the observed accuracy, at the pace of the observed times."""
        rng, responded = np.random.default_rng(0), trials.responded
        design, parameters = (
            trials.design.take(rng.integers(len(trials), size=500)),
            self.parameters(trials.design),
        )
        settings = {each.name: self.settings.get(each.name, each.default) for each in parameters}
        typical: dict[str, Any] = {
            each.name: each.typical if isinstance(settings[each.name], str) else settings[each.name]
            for each in parameters
        }
        observed = self.performance(trials.error, trials.correct[responded])
        candidates = []
        for quality in typical["quality"] * np.geomspace(0.2, 5, 9):
            values: Any = typical | {"quality": quality}
            made = self.decide(
                design,
                np.array([list(values.values())]),
                np.zeros(len(design), np.int64),
                draw_keys(rng, len(design)),
            )
            candidates.append(
                (
                    abs(self.performance(made.error, made.choice == made.target) - observed),
                    np.median(made.time),
                    values,
                )
            )
        _, time, values = min(candidates, key=lambda each: each[0])
        early, middle = np.quantile(trials.rt[responded], [0.05, 0.5])
        return self.slowed(values, (middle - 0.7 * early) / time) | {"lag": 0.7 * early}

    def build_likelihood(
        self, trials: Trials, cells: Cells, resources: Resources, plan: Plan | None = None
    ) -> Likelihood:
        names, spans = [each.name for each in self.declared], self.spans(cells)
        varies = cells.free | (cells.free[THRESHOLD] & (self.powers != 0))
        free = {column: spans[name] for column, name in enumerate(names) if varies[column] and name in spans}
        if plan is None:
            rough = Grid.likely(names, free, {column: _spacing(span, 2) for column, span in free.items()})
            plan = {
                "axes": rough.as_plan(),
                "spacing": _allowed(trials, 0.02 * np.nanmedian(trials.rt)),
                "rough": True,
            }
            plan |= self.simulations(trials, rough=True)
        scores, guess = self.scores(trials)
        events = list_events(
            trials, distinct_rows(np.column_stack([cells.index, self.alike(trials.design)]))[1], guess
        )
        context = Context(
            trials,
            cells,
            events,
            row_times(events, self.earliest),
            Grid.from_plan(names, free, plan["axes"]),
            resources,
            plan,
        )
        kernel, arrays, terms = self.rows(context)
        slots, layout = lay_out(events, cells, terms, plan["spacing"], self.earliest)
        return Likelihood(scores, kernel, {**arrays, **layout}, events, slots, Quadrature(self, context))

    def alike(self, design: Design) -> Floats | Ints:
        """Whatever, within a cell, changes the distribution of times."""
        return np.zeros(len(design))

    def cautions(self, trials: Trials, values: Mapping[str, Floats]) -> list[str]:
        pairs = [np.log(values[name]).mean(axis=1) for name in ("threshold", "rate") if name in values]
        if (
            len(pairs) < 2
            or min(each.std() for each in pairs) < 1e-9
            or (correlation := np.corrcoef(np.array(pairs))[0, 1]) < 0.7
        ):
            return []
        combinations = " and ".join(each.name for each in self.derived(trials.design))
        return [
            "Threshold, rate and quality trade off along a ridge (the first two correlate at "
            f"{correlation:.2f} in the posterior), so each alone depends on its prior. The data measure "
            f"{combinations} much better."
        ]


def _spacing(span: Span, factor: float) -> float:
    """Whole numbers, and the rate's shifts along time, cannot be spaced otherwise."""
    return span.spacing if span.spacing == 1 or span is tables.RATE_SPAN else span.spacing * factor


def _allowed(trials: Trials, spacing: Any) -> float:
    """The nearest spacing of the quadrature below this one that fits in memory."""
    design = trials.design
    ends = [np.nan_to_num(trials.rt), design.deadline, design.rt_range]
    longest = max(np.max(end, where=np.isfinite(end), initial=0) for end in ends)
    finest = max(longest / MOST_NODES, np.nansum(trials.rt) / (MOST_ENTRIES / 4))
    return 2 ** (max(math.floor(4 * math.log2(spacing)), math.ceil(4 * math.log2(finest))) / 4)


@dataclass(eq=False)
class Quadrature(Approximation):
    """The error of the quadrature over the lag, and of the model's table if it has one."""

    model: Walk
    context: Context

    def __post_init__(self) -> None:
        self.plan = self.context.plan

    def _errors(self, values: Floats) -> tuple[float, float]:
        """The total variation due to the quadrature and to the rows, on the trials of a few cells.

        Each is half the mean change in a trial's likelihood: with nodes twice as dense, and then also with
        rows that are worked out in more detail for the cell's own values.
        """
        trials, cells, plan = self.context.trials, self.context.cells, self.context.plan
        draw, rng = np.median(values, axis=0), np.random.default_rng(0)
        chosen = np.union1d(
            cells.index[rng.integers(len(trials), size=CHECKED_CELLS)], np.argmin(draw[:, lag.LAG])
        )
        rows = np.flatnonzero(np.isin(cells.index, chosen))
        _, example, index = np.unique(cells.index[rows], return_index=True, return_inverse=True)
        some, quiet = (
            Cells(index, example, cells.fixed[chosen], cells.free),
            Resources(self.context.resources.cache),
        )
        direct = replace(some, fixed=draw[chosen], free=np.zeros_like(cells.free))
        finer = {**plan, "spacing": plan["spacing"] / 2}
        whole = self.model.build_likelihood(trials, cells, quiet, plan).pointwise(draw)[rows]
        dense = self.model.build_likelihood(trials, cells, quiet, finer).pointwise(draw)[rows]
        exact = dense
        if self.context.grid.axes:
            exact = self.model.build_likelihood(
                trials.take(rows),
                direct,
                Resources(cores=self.context.resources.cores),
                {**finer, "detail": 1},
            ).pointwise(draw[chosen])
        return float(np.abs(np.tanh((whole - dense) / 2)).mean()), float(
            np.abs(np.tanh((dense - exact) / 2)).mean()
        )

    def error(self, values: Floats) -> float:
        return sum(self._measured(values))

    def _measured(self, values: Floats) -> tuple[float, float]:
        if getattr(self, "_last", (None,))[0] is not values:
            self._last = values, self._errors(values)
        return self._last[1]

    def outside(self, values: Floats) -> dict[str, float]:
        return self.context.grid.outside(self.model.stretched(values))

    def refocused(self, values: Floats) -> Plan | None:
        grid, plan, stretched = self.context.grid, dict(self.context.plan), self.model.stretched(values)
        spacings = {column: axis.spacing for column, axis in grid.axes.items()}
        if plan.pop("rough", False):
            spacings = {column: span.spacing for column, span in grid.spans.items()}
            plan |= self.model.simulations(self.context.trials, rough=False)
            variability = values[..., lag.LAG_SPREAD]
            width = np.quantile(values[..., lag.LAG] * variability * np.exp(-1.5 * variability), 0.03)
            plan["spacing"] = _allowed(
                self.context.trials, min(1.4 * width or np.inf, 0.07 * np.nanmedian(self.context.trials.rt))
            )
        else:
            quadrature, rows = self._measured(values)
            if quadrature > TOLERATED_ERROR:
                plan["spacing"] = _allowed(self.context.trials, plan["spacing"] / 1.6)
            if rows > 4 * TOLERATED_ERROR and "streams" not in plan:
                spacings = {
                    column: min(spacing, _spacing(grid.spans[column], 0.7))
                    for column, spacing in spacings.items()
                }
        if (
            "rough" in self.context.plan
            or spacings != {column: axis.spacing for column, axis in grid.axes.items()}
            or grid.outside(stretched, extensible_only=True)
        ):
            plan["axes"] = grid.around(stretched, spacings, ROOM).as_plan()
        return None if plan == self.context.plan else plan

    def halved(self) -> Likelihood | None:
        if "streams" not in (plan := self.context.plan):
            return None
        context = self.context
        return self.model.build_likelihood(
            context.trials, context.cells, context.resources, {**plan, "streams": plan["streams"] // 2}
        )

    def enlarged(self, factor: float) -> Plan | None:
        plan = self.context.plan
        streams = min(plan["streams"] * 2 ** math.ceil(math.log2(factor)), 2**26)
        return {**plan, "streams": streams} if streams > plan["streams"] else None
