"""The plan of a geometric model's likelihood: a rough one, and better ones once the posterior is known."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...data import Trials
from ...data.arrays import Floats
from ..grid import TOLERATED_STRAYS, Grid, Span
from ..kernels import lag
from ..likelihood import TOLERATED_INTERPOLATION, Plan
from . import tables
from .context import Context
from .patch import Patch

if TYPE_CHECKING:
    from .walk import Walk

MOST_NODES, MOST_WAITS, MOST_DETAIL = 8192, 25_000_000, 5
TOLERATED_QUADRATURE, TOLERATED_PATCH = 0.001, 0.003  # total variation
# A patch's SDs, in degrees. A rough one moves until a step would be shorter than SETTLED.
ROUGH_PATCH, NARROWEST, WIDEST, SETTLED = 4.0, 0.25, 20.0, 2.0
# Numbers of parameters. Where the model misfits, a flat patch gets the posterior's width slightly wrong, but
# a curved one costs the square.
ALWAYS_CURVED, MOST_CURVED = 5, 8
NARROW = 0.05  # SD of a logarithm
ROOM, ALONG_RIDGE = 0.25, 1.5  # the posterior reaches further along the ridge than its peak suggests
RATE_ROOM = 2.5  # more again, which costs little: the ridge bends where the rate alone meets an edge


def rough_plan(trials: Trials, names: list[str], spans: Mapping[int, Span], coarseness: float) -> Plan:
    grid = Grid.likely(names, spans, {column: _scaled(span, coarseness) for column, span in spans.items()})
    return {
        "axes": grid.as_plan(),
        "spacing": _allowed(trials, 0.02 * np.nanmedian(trials.rt)),
        "rough": True,
    }


def rough_patch(columns: list[int], centre: Floats) -> Patch:
    return Patch(columns, centre, ROUGH_PATCH * np.eye(len(columns)))


def _scaled(span: Span, factor: float) -> float:
    """Whole numbers, and the rate's shifts along time, cannot be spaced otherwise."""
    return span.spacing if span.spacing == 1 or span is tables.RATE_SPAN else span.spacing * factor


def _allowed(trials: Trials, spacing: Any) -> float:
    """The nearest spacing of the quadrature below this one that fits in memory."""
    ends = [np.nan_to_num(trials.rt), trials.design.deadline, trials.design.rt_range]
    longest = max(np.max(end, where=np.isfinite(end), initial=0) for end in ends)
    finest = max(longest / MOST_NODES, np.nansum(trials.rt) / MOST_WAITS)
    return 2 ** (max(math.floor(4 * math.log2(spacing)), math.ceil(4 * math.log2(finest))) / 4)


class Errors(NamedTuple):
    """Total variations. That of the table includes that of its patch."""

    quadrature: float
    table: float = 0.0
    patch: float = 0.0


@dataclass(frozen=True, eq=False)
class Planner:
    """Plans that serve some draws of every cell's `values`. `errors` measures those of the present plan."""

    model: Walk
    context: Context
    values: Floats
    errors: Callable[[], Errors]

    @property
    def stretched(self) -> Floats:
        return self.context.stretched(self.model, self.values)

    def next_plan(self) -> Plan:
        """The present plan, if it serves."""
        if not self.context.plan.get("rough"):
            return self._corrected()
        return self._moved() or self._fine()

    def _moved(self) -> Plan | None:
        """A rough patch follows the posterior until it holds it."""
        grid, patch = self.context.grid, self.context.patch
        if not patch.columns:
            return None
        centre = patch.around(self.values, NARROWEST, WIDEST).centre
        if np.abs(centre - patch.centre).max() <= SETTLED:
            return None
        return self.context.plan | {
            "patch": rough_patch(patch.columns, centre).as_plan(grid.names),
            "axes": grid.around(self.stretched, grid.spacings, ROOM).as_plan(),
        }

    def _fine(self) -> Plan:
        """The plan that takes over from a rough one."""
        grid, patch, trials = self.context.grid, self.context.patch, self.context.trials
        plan = {key: value for key, value in self.context.plan.items() if key != "rough"}
        variability = self.values[..., lag.LAG_SPREAD]
        # The nodes must resolve the rising edge of the narrowest lags.
        edge = np.quantile(self.values[..., lag.LAG] * variability * np.exp(-1.5 * variability), 0.03)
        plan["spacing"] = _allowed(trials, min(1.4 * edge or np.inf, 0.07 * np.nanmedian(trials.rt)))
        plan |= self.model.simulations(trials, rough=False)
        plan["axes"] = self._axes({column: span.spacing for column, span in grid.spans.items()})
        if narrow := self._narrow():
            plan["axes"] = {name: axis for name, axis in plan["axes"].items() if name not in narrow}
            patch = replace(patch, columns=[grid.names.index(name) for name in narrow])
        if patch.columns:
            plan["patch"] = self._placed(patch, len(patch.columns) <= ALWAYS_CURVED)
        return plan

    def _corrected(self) -> Plan:
        """A fine plan, with whatever is too coarse made finer, and whatever the draws have left moved."""
        grid, patch, plan = self.context.grid, self.context.patch, dict(self.context.plan)
        errors, spacings = self.errors(), grid.spacings
        if errors.quadrature > TOLERATED_QUADRATURE:
            plan["spacing"] = _allowed(self.context.trials, plan["spacing"] / 1.6)
        if errors.table > TOLERATED_INTERPOLATION and "streams" not in plan:
            spacings = {at: min(spacings[at], _scaled(span, 0.7)) for at, span in grid.spans.items()}
            plan["detail"] = min(plan.get("detail", 0) + 1, MOST_DETAIL)
        if spacings != grid.spacings or grid.outside(self.stretched, extensible_only=True):
            plan["axes"] = self._axes(spacings)
        if patch.columns:
            curve = not patch.curved and len(patch.columns) <= MOST_CURVED and errors.patch > TOLERATED_PATCH
            if curve or patch.strays(self.values) > TOLERATED_STRAYS:
                plan["patch"] = self._placed(patch, patch.curved or curve)
        return plan

    def _axes(self, spacings: Mapping[int, float]) -> dict[str, list]:
        """With room along the model's ridge if it declares one, and otherwise all round."""
        grid, values = self.context.grid, self.stretched
        if not self.model.ridge:
            return grid.around(values, spacings, ROOM).as_plan()
        factors = ALONG_RIDGE ** np.array([self.model.ridge.get(name, 0.0) for name in grid.names])
        factors[grid.names.index("rate")] *= RATE_ROOM
        return grid.around(np.concatenate([values * factors, values / factors]), spacings, 0).as_plan()

    def _narrow(self) -> list[str]:
        """The parameters that need no axis after all, being so well measured in every cell at once."""
        grid = self.context.grid
        logs = {
            grid.names[column]: np.log(self.values[..., column])
            for column in grid.axes
            if grid.names[column] in self.model.patchable
        }
        return [name for name, own in logs.items() if own.std() < NARROW and not np.ptp(own, axis=1).any()]

    def _placed(self, patch: Patch, curved: bool) -> dict[str, Any]:
        placed = replace(patch, curved=curved).around(self.values, NARROWEST, WIDEST)
        return placed.as_plan(self.context.grid.names)
