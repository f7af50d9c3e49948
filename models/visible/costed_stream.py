"""The costed observer's likelihood given the stream: its table of margins, and that table's error."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data import InputError
from ...data.arrays import Floats, Ints, distinct_rows, unroll
from ..grid import Grid, Span, along_axes
from ..kernels.lanes import WIDTH, padded
from ..likelihood import (
    MOST_ENTRIES,
    TOLERATED_INTERPOLATION,
    Approximation,
    Cells,
    Likelihood,
    Plan,
    total_variation,
)
from . import margin_table
from .chains import Chain, chain_of
from .induction import margins_at
from .layout import COST, COST_GROWTH, FORCED, Observer

COSTS = [COST, COST_GROWTH]
PROBES = 6  # draws at which the error is measured


@dataclass(frozen=True, eq=False)
class Steps:
    """The steps on which the observer may wait: each one's place in the arrays, and whose it is."""

    place: Ints
    cell: Ints
    world: Ints
    step: Ints
    state: Ints


def build(
    plain: Likelihood,
    cells: Cells,
    observer: Observer,
    names: Sequence[str],
    spans: Mapping[str, Span],
    plan: Plan | None,
) -> Likelihood:
    """`plain` is the likelihood of `given_stream`, with each step's state in place of its evidence."""
    evidence = plain.arrays["evidence"].copy()
    place = np.flatnonzero(np.abs(evidence) < FORCED)
    block, step = (each[place // WIDTH] for each in unroll(np.diff(plain.arrays["starts"])))
    cell = plain.arrays["cell"][block * WIDTH + place % WIDTH]
    steps = Steps(
        place, cell, observer.world[cells.example][cell], step + 1, evidence[place].astype(np.int64)
    )
    evidence[place] = 0
    plain = replace(plain, arrays={**plain.arrays, "evidence": evidence})

    free = {column: spans[names[column]] for column in COSTS if cells.free[column]}
    first = Grid.likely(names, free, {column: span.spacing for column, span in free.items()})
    grid = Grid.from_plan(names, free, plan["axes"]) if plan else first
    return Splined(plain, steps, [chain_of(world) for world in observer.worlds], grid).likelihood(cells)


@dataclass(eq=False)
class Splined(Approximation):
    plain: Likelihood
    steps: Steps
    chains: list[Chain]
    grid: Grid

    def likelihood(self, cells: Cells) -> Likelihood:
        steps, axes = self.steps, self.grid.axes
        first, column = distinct_rows(np.column_stack([steps.world, steps.step, steps.state]))
        self.width = padded(max(len(first), 1))
        if self._entries(self.grid) > MOST_ENTRIES:
            raise InputError(
                "these streams visit too many states for a table over both costs. Fix cost_growth with a "
                "number, or trim the longest trials with rt_range."
            )
        nodes = (axes[at].nodes() if at in axes else cells.fixed[:1, at] for at in COSTS)
        costs = np.array([*itertools.product(*nodes)])
        table = np.zeros((len(costs), self.width), np.float32)
        for world, chain in enumerate(self.chains):
            own = np.flatnonzero(steps.world[first] == world)
            table[:, own] = margins_at(
                chain, costs, steps.step[first[own]], steps.state[first[own]], np.float32
            )
        table = table.reshape(*(axis.count for axis in axes.values()), self.width)
        table = along_axes([axis.to_coefficients() for axis in axes.values()], table)
        strides = {at: math.prod(table.shape[index + 1 : -1]) for index, at in enumerate(axes)}
        self.arrays = {
            **self.plain.arrays,
            "margins": table.reshape(-1, self.width),
            "axes": self.grid.for_kernel(strides),
            **margin_table.lay_out(steps.cell, column, steps.place, len(cells)),
        }
        self.plan = {"axes": self.grid.as_plan()} if axes else None
        return replace(self.plain, arrays=self.arrays, approximation=self)

    def _entries(self, grid: Grid) -> int:
        return self.width * math.prod(axis.count + 2 for axis in grid.axes.values())

    def exact(self, values: Floats) -> Floats:
        """Each trial's log likelihood, by induction at every cell's own costs."""
        steps, evidence = self.steps, self.plain.arrays["evidence"].copy()
        first, pair = distinct_rows(values[:, COSTS])
        batch = pair[steps.cell] // WIDTH
        examples, group = distinct_rows(np.column_stack([steps.world, batch]))
        members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group)))
        for example, own in zip(examples, members, strict=False):
            costs = values[first[batch[example] * WIDTH :][:WIDTH]][:, COSTS]
            margins = margins_at(self.chains[steps.world[example]], costs, steps.step[own], steps.state[own])
            evidence[steps.place[own]] = margins[pair[steps.cell[own]] % WIDTH, np.arange(len(own))]
        no_threshold = values.copy()
        no_threshold[:, COSTS] = 0
        return replace(self.plain, arrays={**self.plain.arrays, "evidence": evidence}).pointwise(no_threshold)

    def error(self, values: Floats) -> float:
        splined = replace(self.plain, arrays=self.arrays)
        probes = values[np.unique(np.linspace(0, len(values) - 1, PROBES).astype(int))]
        return float(np.mean([total_variation(splined.pointwise(at), self.exact(at)) for at in probes]))

    def outside(self, values: Floats) -> dict[str, float]:
        return self.grid.outside(values)

    def refocused(self, values: Floats) -> Plan | None:
        grid, strays = self.grid, self.grid.outside(values, extensible_only=True)
        excess = 0 if strays or not grid.axes else self.error(values) / TOLERATED_INTERPOLATION
        if not strays and excess <= 0.8:
            return None
        finer = 2 if excess > 1.6 else 1 if strays else math.sqrt(2)
        focused = grid.around(values, {at: axis.spacing / finer for at, axis in grid.axes.items()}, room=0.25)
        return (
            None if focused == grid or self._entries(focused) > MOST_ENTRIES else {"axes": focused.as_plan()}
        )
