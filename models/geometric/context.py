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
from ...data.arrays import Floats, distinct_rows
from ..events import Events
from ..grid import Grid
from ..kernels import lag
from ..kernels.compiling import source_digest
from ..likelihood import Arrays, Cells, Plan, Resources
from . import tables

if TYPE_CHECKING:
    from .walk import Walk

MOST_ENTRIES = 100_000_000  # of four bytes each, over all tables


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

    def tabulated(
        self,
        model: Walk,
        rate: int | None,
        setting: Floats,
        constant_rows: Floats,
        log_density: Callable[..., Floats],
    ) -> tuple[Any, Arrays]:
        """The kernel and arrays for `log_density(setting, nodes, times)`, given each cell's `setting`."""
        shape = tables.Shape(self.grid, rate, len(constant_rows), self.times)
        fixed = model.stretched(self.cells.fixed)
        fixed[:, [*self.grid.axes, lag.LAG, lag.LAG_SPREAD, lag.LAPSE]] = 0
        first, index = distinct_rows(np.column_stack([setting, fixed]))
        if len(first) * math.prod(shape.sizes) > MOST_ENTRIES:
            free = ", ".join(self.plan["axes"])
            raise InputError(f"{model.kind} needs too large a table. Fix one of {free} with a number.")
        key = {
            "source": [source_digest(type(model).__module__), np.__version__, model.kind],
            "shape": [len(self.times), constant_rows.tolist()],
            "plan": {name: value for name, value in self.plan.items() if name != "spacing"},
        }

        def stored(cell: int) -> Floats:
            def build() -> Arrays:
                return {"table": shape.tabulate(fixed[cell], partial(log_density, setting[cell]))}

            return self.resources.cache(key | {"cell": [*setting[cell], *fixed[cell]]}, build)["table"]

        self.resources.progress("tabulating", 0)
        with ThreadPoolExecutor(self.resources.cores) as pool:
            built = list(pool.map(stored, first))
        return tables.score, {"powers": model.powers, **shape.arrays(built, index, constant_rows)}
