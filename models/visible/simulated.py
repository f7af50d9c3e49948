"""The likelihood of time and accuracy alone, averaged over simulated streams.

A first, rough table covers the prior. Once the fit knows where the posterior lies, it asks for a plan that
spends its nodes and streams there, and again if the posterior presses on an edge or the error is too large.
"""

from __future__ import annotations

import hashlib
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...data import InputError, Trials
from ...data.arrays import Floats, Ints, offsets_of, unroll
from ...data.limits import MAX_STEPS
from ...data.problems import listing
from ..events import Events, list_events, scatter
from ..grid import Grid, Span
from ..kernels.compiling import source_digest
from ..kernels.lag import ENDLESS, LAG, LAPSE
from ..kernels.lanes import padded
from ..kernels.spline import LINEAR, LOG, LOGIT
from ..likelihood import (
    MOST_ENTRIES,
    TOLERATED_INTERPOLATION,
    Approximation,
    Arrays,
    Cells,
    Likelihood,
    Plan,
    Resources,
    more_streams,
)
from ..parameters import Parameter
from .given_stream import step_waits
from .interpolation import score
from .layout import BOUND, NOISE, Observer
from .tables import Distribute, Recipe, tabulate, time_knots

SCORES = "accuracy and time"
MOST_SETTINGS = 64
ROUGH_STREAMS, FEWEST_STREAMS, MOST_STREAMS = 2**13, 2**16, 2**23
STREAMS_A_TRIAL = 64
# For each step that a typical participant watched, which keeps the SD of their log likelihood under 0.1
STREAMS_A_STEP, MOST_FOR_ONE = 150, 2**19


def check_settings(count: int) -> None:
    if count > MOST_SETTINGS:
        raise InputError(
            f"the trials have {count:,} combinations of K and rates, and the simulated likelihood takes "
            f"{MOST_SETTINGS} at most. Round the rates with `derive`, or give the streams."
        )


def common_spans(parameters: Sequence[Parameter], typical_steps: float) -> dict[str, Span]:
    """Spans for the parameters that every rule has, scaled by their priors. Most axes reach down to zero."""
    typical = {parameter.name: parameter.typical for parameter in parameters}
    noise = typical["noise"]
    threshold = typical.get("threshold", 0)
    impatience = typical["impatience"]
    return {
        "threshold": Span(LINEAR, 0.0, (0, 4 * threshold), (0, 40 * threshold), noise / 2),
        "criterion": Span(LOGIT, 0.0, (0.1, 0.9995), (1e-4, 1 - 1e-12), noise / 2),
        "impatience": Span(
            LOG, noise / typical_steps / 2, (0, 12 * impatience), (0, 2000 * impatience), 0.25
        ),
    } | noise_spans(noise)


def noise_spans(noise: float) -> dict[str, Span]:
    return {
        "noise": Span(LOG, 0.0, (noise / 3, 4 * noise), (noise / 12, 60 * noise), 0.25),
        "choice_noise": Span(LOG, 0.3, (0, 2), (0, 100), 0.2),
    }


def build(
    trials: Trials,
    cells: Cells,
    observer: Observer,
    distribute: Distribute,
    names: Sequence[str],
    spans: Mapping[str, Span],
    identity: Mapping[str, str],
    resources: Resources,
    plan: Plan | None,
) -> Likelihood:
    k = trials.design.k
    events = list_events(trials, cells.index, np.where(trials.correct, 1, k - 1) / k)
    tabulated = [column for column in np.flatnonzero(cells.free).tolist() if not LAG <= column <= LAPSE]
    free = {column: spans[names[column]] for column in reversed(tabulated)}
    if plan is None:
        spacings = {column: span.spacing * (1 if column == BOUND else 2) for column, span in free.items()}
        plan = {"axes": Grid.likely(names, free, spacings).as_plan(), "streams": ROUGH_STREAMS, "seed": 0}
    grid = Grid.from_plan(names, free, plan["axes"])
    tables = Tabulated(trials, cells, events, observer, distribute, grid, identity, resources, plan)
    return tables.likelihood("full")


@dataclass(eq=False)
class Tabulated(Approximation):
    trials: Trials
    cells: Cells
    events: Events
    observer: Observer
    distribute: Distribute
    grid: Grid
    identity: Mapping[str, str]
    resources: Resources
    plan: Plan  # pyright: ignore[reportIncompatibleVariableOverride, reportGeneralTypeIssues]

    @cached_property
    def lengths(self) -> Ints:
        return self.trials.design.take(self.events.trial).steps_by(self.events.horizon)

    @cached_property
    def sizes(self) -> tuple[int, int]:
        """The last step that matters, and that to which the bank is whole, unless the plan sets them."""
        longest, typical = int(self.lengths.max()), np.median(self.lengths[: len(self.trials)])
        full_steps = 2 ** math.ceil(math.log2(max(1.3 * typical, 16)))
        return max(longest, self.plan.get("horizon", 0)), self.plan.get("full_steps", full_steps)

    @cached_property
    def recipes(self) -> list[Recipe]:
        first, (longest, full_steps) = self.observer.worlds[0], self.sizes
        steps = max(128, 2 ** longest.bit_length())
        # With one token a step the lead's parity alternates, and a forced decision is a spike: keep every
        # step.
        smooth = not (first.one_token or first.max_steps)
        knots = time_knots(
            steps if smooth else min(steps // 2 if longest < 64 else steps, first.max_steps or steps),
            smooth,
        )
        recipes = []
        for world, rows in self.observer.rows():
            fixed = np.where(self.cells.free, 0, self.cells.fixed[self.cells.index[rows[0]]])
            fixed[LAG : LAPSE + 1] = 0
            recipes.append(
                Recipe(
                    world, fixed, self.grid.axes, knots, full_steps, self.plan["streams"], self.plan["seed"]
                )
            )
        return recipes

    def _entries(self, grid: Grid) -> int:
        return len(self.recipes) * math.prod(replace(self.recipes[0], axes=grid.axes).shape)

    def _table(self, index: int) -> Arrays:
        recipe, module = self.recipes[index], self.identity["module"]
        own_source = source_digest(module) if module.startswith("hickfit.") and module in sys.modules else ""
        world = b"".join(np.asarray(part, float).tobytes() for part in recipe.world)
        key: dict[str, Any] = {
            **{name: self.identity[name] for name in ("kind", "definition")},
            "source": [source_digest(__name__), own_source, np.__version__],
            "world": hashlib.sha256(world).hexdigest(),
            "plan": [self.plan, recipe.fixed.tolist(), recipe.knots.tolist(), recipe.full_steps],
        }

        def progress(share: float) -> None:
            self.resources.progress("simulating", (index + share) / len(self.recipes))

        distribute = partial(self.distribute, self.observer.statistic)
        return self.resources.cache(key, lambda: tabulate(distribute, recipe, self.resources.cores, progress))

    def likelihood(self, which: str) -> Likelihood:
        if self._entries(self.grid) > MOST_ENTRIES:
            raise InputError(
                f"estimating {listing(self.plan['axes'])} together needs too large a table for the simulated "
                "likelihood. Fix one of them with a number, or give the streams."
            )
        shape = self.recipes[0].shape
        self.table = np.empty((len(self.recipes), *shape), np.float32)
        errors = []
        for index in range(len(self.recipes)):
            stored = self._table(index)
            self.table[index] = stored[which]
            errors.append(stored["error"])
        self.errors = np.array(errors)
        strides = {column: math.prod(shape[at + 1 : -2]) for at, column in enumerate(self.grid.axes)}
        knots = self.recipes[0].knots
        place = np.interp(np.arange(1, padded(knots[-1]) + 1), knots, np.arange(len(knots)))
        slots, layout = self._lay_out()
        arrays = {
            "table": self.table.reshape(-1, shape[-1]),
            "axes": self.grid.for_kernel(strides),
            "table_starts": self.observer.world[self.cells.example] * math.prod(shape[:-1]),
            "knot": place.astype(np.int64),
            "share": place % 1,
            **layout,
            "sloped": np.array([True]),
        }
        return Likelihood(SCORES, score, arrays, self.events, slots, self, {"sloped": np.array([False])})

    def _lay_out(self) -> tuple[Ints, Arrays]:
        """Events by cell, and each event's waits, both padded to whole blocks of lanes."""
        events, lengths, cell = self.events, self.lengths, self.cells.index[self.events.trial]
        slots, cell_slots = events.slots_by_cell(cell, lengths)
        packed = partial(scatter, slots, cell_slots[-1])
        starts = offsets_of(packed(padded(lengths)))
        cell_steps = np.ones(len(self.cells), np.int64)
        np.maximum.at(cell_steps, cell, lengths)
        event, step = unroll(lengths)
        waits = np.full((2, starts[-1]), -ENDLESS)
        waits[:, starts[slots][event] + step] = step_waits(self.trials.design, events, event, step)
        return slots, {
            "cell_steps": cell_steps,
            "cell_slots": cell_slots,
            "starts": starts,
            "outcome": packed(np.where(events.specific, self.trials.correct[events.trial], 2)),
            "exact": packed(events.exact.astype(np.int64)),
            "weight": packed(events.weight),
            "guess": packed(events.guess, 1),
            "unbounded": packed(events.unbounded.astype(float)),
            "shortest": waits[0].copy(),
            "longest": waits[1].copy(),
        }

    def error(self, values: Floats) -> float:
        world, errors = self.observer.world[self.cells.example], self.errors
        at = [
            np.clip(self.grid.places(values, column), 0, size - 1).astype(int)
            for column, size in zip(self.grid.axes, errors.shape[1:], strict=True)
        ]
        by_cell = errors[(np.broadcast_to(world, values.shape[:2]), *at)].mean(axis=0)
        return float(by_cell[self.cells.index].mean())

    def outside(self, values: Floats) -> dict[str, float]:
        return self.grid.outside(values)

    def refocused(self, values: Floats) -> Plan | None:
        grid, rough = self.grid, self.plan["streams"] == ROUGH_STREAMS
        strays = grid.outside(values, extensible_only=True)
        coarse = self._roughest(values) if not rough and self.error(values) > TOLERATED_INTERPOLATION else []
        if not (rough or strays or coarse):
            return None
        spacings = {
            column: grid.spans[column].spacing
            if rough
            else axis.spacing / (math.sqrt(2) if column in coarse else 1)
            for column, axis in grid.axes.items()
        }
        if BOUND in spacings and grid.spans[BOUND].scale != LOG:  # a threshold acts on the noise's scale
            natural = 2 ** (math.floor(2 * math.log2(0.8 * np.quantile(values[..., NOISE], 0.25))) / 2)
            spacings[BOUND] = natural if rough else min(spacings[BOUND], natural)
        focused = grid.around(values, spacings)
        # The rough table is cheap, so it follows the posterior once before a fine one is made.
        if rough and max(strays.values(), default=0) > 0.5 and not self.plan.get("moved"):
            return {**self.plan, "axes": grid.joined(focused).as_plan(), "moved": True}
        if not rough and (focused == grid or self._entries(focused) > MOST_ENTRIES):
            return None
        streams = max(self.plan["streams"], self._wanted_streams())
        return {"axes": focused.as_plan(), "streams": streams, "seed": self.plan["seed"]}

    def _wanted_streams(self) -> int:
        """For each table: enough for the group's posterior, and for one participant's likelihood."""
        count, tables = len(self.trials), len(self.recipes)
        watched = np.median(np.bincount(self.trials.design.participant, self.lengths[:count]))
        for_one = min(STREAMS_A_STEP * watched / tables, MOST_FOR_ONE)
        wanted = np.clip(max(STREAMS_A_TRIAL * count / tables, for_one), FEWEST_STREAMS, MOST_STREAMS)
        return 2 ** math.ceil(math.log2(wanted))

    def _roughest(self, values: Floats) -> list[int]:
        """The axes along which the table has the largest fourth differences, near these values."""
        middle, world = np.median(values, axis=0), self.observer.world[self.cells.example]
        nearest = [
            np.clip(np.round(self.grid.places(middle, column)) + 1, 2, axis.count - 1).astype(int)
            for column, axis in self.grid.axes.items()
        ]
        roughness = {}
        for at, column in enumerate(self.grid.axes):
            stencil = [
                self.table[(world, *nearest[:at], nearest[at] + step, *nearest[at + 1 :])]
                for step in range(-2, 3)
            ]
            roughness[column] = np.abs(np.diff(stencil, 4, axis=0)).sum()
        return [column for column, size in roughness.items() if size >= 0.5 * max(roughness.values())]

    def covering(self, plan: Plan) -> Plan:
        horizon = min(int(1.5 * self.lengths.max()), MAX_STEPS)  # other trials may run somewhat longer
        full_steps = max(self.sizes[1], plan.get("full_steps", 0))
        return {**plan, "horizon": max(horizon, plan.get("horizon", 0)), "full_steps": full_steps}

    def halved(self) -> Likelihood:
        return replace(self).likelihood("half")

    def enlarged(self, factor: float) -> Plan | None:
        return more_streams(self.plan, factor, MOST_STREAMS)
