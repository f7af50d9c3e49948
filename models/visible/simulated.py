"""The likelihood of time and accuracy alone, averaged over simulated streams.

A first, rough table covers the prior. Once the fit knows where the posterior lies, it asks for a plan that
spends its nodes and streams there, and again if the posterior presses on an edge or the error is too large.
"""

from __future__ import annotations

import hashlib
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data import InputError, Trials
from ...data.arrays import Floats, Ints, offsets_of, unroll
from ...data.problems import listing
from ..events import Events, list_events
from ..kernels.compiling import source_digest
from ..kernels.lag import ENDLESS
from ..kernels.lanes import WIDTH
from ..likelihood import Approximation, Arrays, Cells, Likelihood, Plan, Resources
from .given_stream import step_waits
from .grid import Axis, Span
from .interpolation import score
from .layout import BOUND, LAG, LAPSE, NOISE, Observer
from .tables import Recipe, padded, tabulate, time_knots

SCORES = "accuracy and time"
MOST_SETTINGS = 64
MOST_ENTRIES = 200_000_000  # of four bytes each, over all tables
ROUGH_STREAMS, FEWEST_STREAMS, MOST_STREAMS = 2**13, 2**17, 2**23
STREAMS_A_TRIAL = 64
TOLERATED_ERROR = 0.004  # total variation from interpolation
TOLERATED_STRAYS = 0.01  # the share of a cell's draws that may lie outside the table


def check_settings(count: int) -> None:
    if count > MOST_SETTINGS:
        raise InputError(
            f"the trials have {count:,} combinations of K and rates, and the simulated likelihood takes "
            f"{MOST_SETTINGS} at most. Round the rates with `derive`, or give the streams."
        )


def build(
    trials: Trials,
    cells: Cells,
    observer: Observer,
    names: Sequence[str],
    spans: Mapping[str, Span],
    identity: Mapping[str, str],
    resources: Resources,
    plan: Plan | None,
) -> Likelihood:
    k = trials.design.k
    events = list_events(trials, cells.index, np.where(trials.correct, 1, k - 1) / k)
    free = {
        column: spans[names[column]]
        for column in np.flatnonzero(cells.free).tolist()
        if not LAG <= column <= LAPSE
    }
    if plan is None:
        rough = {
            column: span.cover(
                *np.sort(span.coordinate(span.likely)), span.spacing * (1 if column == BOUND else 2)
            )
            for column, span in free.items()
        }
        plan = _plan(names, rough, ROUGH_STREAMS, seed=0)
    return Tabulated(trials, cells, events, observer, names, free, identity, resources, plan).likelihood(
        "full"
    )


def _plan(names: Sequence[str], axes: Mapping[int, Axis], streams: int, seed: int) -> Plan:
    return {
        "axes": {names[column]: list(astuple(axis)) for column, axis in axes.items()},
        "streams": streams,
        "seed": seed,
    }


@dataclass(eq=False)
class Tabulated(Approximation):
    trials: Trials
    cells: Cells
    events: Events
    observer: Observer
    names: Sequence[str]
    spans: Mapping[int, Span]
    identity: Mapping[str, str]
    resources: Resources
    plan: Plan  # pyright: ignore[reportIncompatibleVariableOverride, reportGeneralTypeIssues]

    @cached_property
    def axes(self) -> dict[int, Axis]:
        return {
            column: Axis(*self.plan["axes"][self.names[column]])
            for column in sorted(self.spans, reverse=True)
        }

    @cached_property
    def lengths(self) -> Ints:
        return self.trials.design.take(self.events.trial).steps_by(self.events.horizon)

    @cached_property
    def recipes(self) -> list[Recipe]:
        first = self.observer.worlds[0]
        steps = max(128, 2 ** int(self.lengths.max()).bit_length())
        # With one token a step the lead's parity alternates, and a forced decision is a spike: keep every step.
        smooth = not (first.one_token or first.max_steps)
        knots = time_knots(
            steps
            if smooth
            else min(steps // 2 if self.lengths.max() < 64 else steps, first.max_steps or steps),
            smooth,
        )
        full_steps = 2 ** math.ceil(math.log2(max(1.3 * np.median(self.lengths[: len(self.trials)]), 16)))
        recipes = []
        for world, rows in self.observer.rows():
            fixed = np.where(self.cells.free, 0, self.cells.fixed[self.cells.index[rows[0]]])
            fixed[LAG : LAPSE + 1] = 0
            recipes.append(
                Recipe(world, fixed, self.axes, knots, full_steps, self.plan["streams"], self.plan["seed"])
            )
        return recipes

    def _entries(self, axes: Mapping[int, Axis]) -> int:
        return len(self.recipes) * math.prod(replace(self.recipes[0], axes=axes).shape)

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

        return self.resources.cache(
            key, lambda: tabulate(self.observer.statistic, recipe, self.resources.cores, progress)
        )

    def likelihood(self, which: str) -> Likelihood:
        if self._entries(self.axes) > MOST_ENTRIES:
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
        strides = [math.prod(shape[at + 1 : -2]) for at in range(len(self.axes))]
        axes = [
            (column, *astuple(axis), stride)
            for (column, axis), stride in zip(self.axes.items(), strides, strict=True)
        ]
        knots = self.recipes[0].knots
        place = np.interp(np.arange(1, padded(knots[-1]) + 1), knots, np.arange(len(knots)))
        slots, layout = self._lay_out()
        arrays = {
            "table": self.table.reshape(-1, shape[-1]),
            "axes": np.array(axes, float).reshape(-1, 7),
            "table_starts": self.observer.world[self.cells.example] * math.prod(shape[:-1]),
            "knot": place.astype(np.int64),
            "share": place % 1,
            **layout,
        }
        return Likelihood(SCORES, score, arrays, self.events, slots, self)

    def _lay_out(self) -> tuple[Ints, Arrays]:
        """Events by cell, and each event's waits, both padded to whole blocks of lanes."""
        events, lengths, cell = self.events, self.lengths, self.cells.index[self.events.trial]
        counts = np.bincount(cell)
        cell_slots, slots = offsets_of(-(-counts // WIDTH) * WIDTH), np.empty(len(events), np.int64)
        owner, rank = unroll(counts)
        slots[np.lexsort((lengths, cell))] = cell_slots[owner] + rank

        def packed(values: np.ndarray, filler: int = 0) -> np.ndarray:
            array = np.full(cell_slots[-1], filler, values.dtype)
            array[slots] = values
            return array

        starts, cell_steps = offsets_of(packed(-(-lengths // WIDTH) * WIDTH)), np.ones(len(counts), np.int64)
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

    def _places(self, values: Floats, column: int) -> Floats:
        """Where values lie along an axis, in nodes."""
        axis = self.axes[column]
        return (self.spans[column].coordinate(values[..., column]) - axis.start) / axis.spacing

    def error(self, values: Floats) -> float:
        world, errors = self.observer.world[self.cells.example], self.errors
        at = [
            np.clip(self._places(values, column), 0, size - 1).astype(int)
            for column, size in zip(self.axes, errors.shape[1:], strict=True)
        ]
        by_cell = errors[(np.broadcast_to(world, values.shape[:2]), *at)].mean(axis=0)
        return float(by_cell[self.cells.index].mean())

    def outside(self, values: Floats) -> dict[str, float]:
        shares = {}
        for column, axis in self.axes.items():
            places = self._places(values, column)
            shares[self.names[column]] = float(
                ((places < -1e-6) | (places > axis.count - 1 + 1e-6)).mean(axis=0).max()
            )
        return {name: share for name, share in shares.items() if share > TOLERATED_STRAYS}

    def refocused(self, values: Floats) -> Plan | None:
        rough, strays = self.plan["streams"] == ROUGH_STREAMS, self.outside(values)
        coarse = self._roughest(values) if not rough and self.error(values) > TOLERATED_ERROR else []
        if not (rough or strays or coarse):
            return None
        noise = np.quantile(values[..., NOISE], 0.25)
        axes = {}
        for column, span in self.spans.items():
            spacing = self.axes[column].spacing / (math.sqrt(2) if column in coarse else 1)
            if rough:
                spacing = span.spacing
            if column == BOUND:
                # The threshold acts on the scale of the noise.
                natural = 2 ** (math.floor(2 * math.log2(0.8 * noise)) / 2)
                spacing = natural if rough else min(spacing, natural)
            low, high = np.quantile(span.coordinate(values[..., column]), [0.002, 0.998], axis=0)
            margin = spacing * (3 if self.names[column] in strays else 1) + 0.1 * (high.max() - low.min())
            axes[column] = span.cover(low.min() - margin, high.max() + margin, spacing)
        wanted = STREAMS_A_TRIAL * len(self.trials) / len(self.recipes)
        streams = max(
            self.plan["streams"], min(max(2 ** math.ceil(math.log2(wanted)), FEWEST_STREAMS), MOST_STREAMS)
        )
        # The rough table is cheap: follow the posterior with it until it holds the posterior's bulk.
        if (
            rough
            and max(strays.values(), default=0) > 0.5
            and axes != self.axes
            and not self.plan.get("moved")
        ):
            axes = {
                column: self.spans[column].cover(
                    min(axis.start, axes[column].start), max(axis.end, axes[column].end), axis.spacing
                )
                for column, axis in self.axes.items()
            }
            return _plan(self.names, axes, ROUGH_STREAMS, self.plan["seed"]) | {"moved": True}
        at_limits = all(self._at_limit(values, self.names.index(name)) for name in strays)
        if not rough and (
            (at_limits and not coarse) or axes == self.axes or self._entries(axes) > MOST_ENTRIES
        ):
            return None
        return _plan(self.names, axes, streams, self.plan["seed"])

    def _at_limit(self, values: Floats, column: int) -> bool:
        """Whether the draws that leave an axis all do so where it cannot be extended."""
        span, axis, places = self.spans[column], self.axes[column], self._places(values, column)
        floor, ceiling = np.sort(span.coordinate(span.limits))
        beyond = ((places < 0) & (axis.start > floor + 1e-9)) | (
            (places > axis.count - 1) & (axis.end < ceiling)
        )
        return bool(beyond.mean(axis=0).max() <= TOLERATED_STRAYS)

    def _roughest(self, values: Floats) -> list[int]:
        """The axes along which the table has the largest fourth differences, near these values."""
        middle, world = np.median(values, axis=0), self.observer.world[self.cells.example]
        nearest = [
            np.clip(np.round(self._places(middle, column)) + 1, 2, axis.count - 1).astype(int)
            for column, axis in self.axes.items()
        ]
        roughness = {}
        for at, column in enumerate(self.axes):
            stencil = [
                self.table[(world, *nearest[:at], nearest[at] + step, *nearest[at + 1 :])]
                for step in range(-2, 3)
            ]
            roughness[column] = np.abs(np.diff(stencil, 4, axis=0)).sum()
        return [column for column, size in roughness.items() if size >= 0.5 * max(roughness.values())]

    def halved(self) -> Likelihood:
        return replace(self).likelihood("half")

    def enlarged(self, factor: float) -> Plan | None:
        streams = min(self.plan["streams"] * 2 ** math.ceil(math.log2(factor)), MOST_STREAMS)
        return {**self.plan, "streams": streams} if streams > self.plan["streams"] else None
