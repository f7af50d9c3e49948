"""What a geometric model is given in order to build its likelihood."""

from __future__ import annotations

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...data import InputError, Trials
from ...data.arrays import Flags, Floats, distinct_rows
from ...data.problems import listing
from ..events import Events
from ..grid import Grid
from ..kernels import lag
from ..kernels.compiling import source_digest
from ..likelihood import MOST_ENTRIES, Arrays, Cells, Plan, Resources
from . import lookup, tables
from .patch import Patch

if TYPE_CHECKING:
    from .walk import Walk


@dataclass(frozen=True, eq=False)
class Context:
    """A `plan` with `detail` above 0 asks for more terms than usual."""

    trials: Trials
    cells: Cells
    events: Events
    times: Floats
    grid: Grid
    resources: Resources
    plan: Plan

    @property
    def patch(self) -> Patch:
        return Patch.from_plan(self.grid.names, self.plan.get("patch"))

    def stretched(self, model: Walk, values: Floats) -> Floats:
        """Parameters as the table's axes measure them."""
        return values * values[..., :1] ** model.powers_of(self.grid.names)

    def tabulated(
        self,
        model: Walk,
        rate: int | None,
        setting: Floats,
        constant_rows: Floats,
        log_density: Callable[..., Floats],
        *,
        needed: Flags | None = None,
        about: Any = None,
    ) -> tuple[Any, Arrays]:
        """The kernel and arrays for `log_density(setting, nodes, times)`, given each cell's `setting`.

        `needed[cell, row]` spares memory. `about` is whatever else the density depends on, as plain data.
        """
        shape, patch = tables.Shape(self.grid, rate, len(constant_rows), self.times), self.patch
        needed = np.ones((len(self.cells), len(constant_rows)), bool) if needed is None else needed
        fixed = self.stretched(model, self.cells.fixed)
        fixed[:, [*self.grid.axes, *patch.columns, lag.LAG, lag.LAG_SPREAD, lag.LAPSE]] = 0
        first, index = distinct_rows(np.column_stack([setting, fixed]))
        kept = np.zeros((len(first), needed.shape[1]), bool)
        np.logical_or.at(kept, index, needed)
        if kept.sum() * len(patch.points) * math.prod(shape.sizes[1:]) > MOST_ENTRIES:
            free = listing(self.grid.names[column] for column in (*self.grid.axes, *patch.columns))
            raise InputError(f"{model.kind} needs too large a table. Fix one of {free} with a number.")
        key = {
            "source": [source_digest(type(model).__module__), np.__version__, model.kind, about],
            "shape": [len(self.times), constant_rows.tolist()],
            "plan": {name: value for name, value in self.plan.items() if name not in ("spacing", "patch")},
        }

        def stored(cell: int, point: Floats) -> Floats:
            values = fixed[cell].copy()
            values[patch.columns] = point

            def build() -> Arrays:
                return {"table": shape.tabulate(values, partial(log_density, setting[cell]))}

            table = self.resources.cache(key | {"cell": [*setting[cell], *values]}, build)["table"]
            return table[np.flatnonzero(kept[index[cell]])]

        with ThreadPoolExecutor(self.resources.cores) as pool:
            pending, built = [pool.map(partial(stored, cell), patch.points) for cell in first], []
            try:
                for at_points in pending:
                    self.resources.progress("tabulating", len(built) / len(first))
                    built.append(list(at_points))
            finally:
                pool.shutdown(cancel_futures=True)
        arrays = {"powers": model.powers_of(self.grid.names), **patch.arrays()}
        return lookup.score, arrays | dict(shape.arrays(built, index, kept, constant_rows))
