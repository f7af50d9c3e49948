"""The numerical error of a geometric model's likelihood."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from ...data.arrays import Floats
from ..grid import TOLERATED_STRAYS
from ..kernels import lag
from ..likelihood import Approximation, Cells, Likelihood, Plan, Resources, more_streams, total_variation
from .context import Context
from .plans import Errors, Planner

if TYPE_CHECKING:
    from .walk import Walk

CHECKED_CELLS = 4


class Quadrature(Approximation):
    """The error of the quadrature over the lag, and of the model's table if it has one."""

    def __init__(self, model: Walk, context: Context) -> None:
        self.model, self.context, self.plan = model, context, context.plan
        self.shareable = not context.patch.columns
        self._measured: dict[bytes, Errors] = {}

    def _errors(self, values: Floats) -> Errors:
        """At the posterior's median but, for a patch's parameters, at a draw further out than most."""
        draw, patch = np.median(values, axis=0), self.context.patch
        if patch.columns:
            outlying = values[np.argsort(patch.distances(values))[len(values) * 3 // 4]]
            draw[:, patch.columns] = outlying[:, patch.columns]
        if draw.tobytes() not in self._measured:
            self._measured[draw.tobytes()] = self._measure(draw)
        return self._measured[draw.tobytes()]

    def _measure(self, draw: Floats) -> Errors:
        """How much a few cells' likelihoods change with nodes twice as dense, and then with rows that are
        worked out in more detail for those cells' own values.
        """
        trials, cells, plan = self.context.trials, self.context.cells, self.context.plan
        some = cells.index[np.random.default_rng(0).integers(len(trials), size=CHECKED_CELLS)]
        chosen = np.union1d(some, np.argmin(draw[:, lag.LAG]))
        rows, finer = np.flatnonzero(np.isin(cells.index, chosen)), {**plan, "spacing": plan["spacing"] / 2}
        used, dense = (self._rebuilt(each).pointwise(draw)[rows] for each in (plan, finer))
        errors, patch = [total_variation(used, dense)], self.context.patch
        _, example, index = np.unique(cells.index[rows], return_index=True, return_inverse=True)
        uncached = Resources(cores=self.context.resources.cores)
        # With only the patch's parameters fixed, the same random numbers serve, and so add little noise.
        detailed = {"detail": plan.get("detail", 0) + 1}
        checks = [(np.zeros_like(cells.free), detailed)] * bool(self.context.grid.axes or patch.columns)
        if patch.columns and not patch.curved:
            checks.append((cells.free & ~np.isin(np.arange(len(cells.free)), patch.columns), {}))
        for free, changes in checks:
            fixed, own = Cells(index, example, draw[chosen], free), {**finer, **changes, "patch": None}
            direct = self.model.build_likelihood(trials.take(rows), fixed, uncached, own)
            errors.append(total_variation(dense, direct.pointwise(draw[chosen])))
        return Errors(*errors)

    def _rebuilt(self, plan: Plan) -> Likelihood:
        return self.model.build_likelihood(
            self.context.trials, self.context.cells, self.context.resources, plan
        )

    def error(self, values: Floats) -> float:
        errors = self._errors(values)
        return errors.quadrature + errors.table

    def outside(self, values: Floats) -> dict[str, float]:
        patch = self.context.patch
        strays = self.context.grid.outside(self.context.stretched(self.model, values))
        for name, beyond in self.model.unreached(values).items():
            if (share := float(beyond.mean(axis=0).max())) > TOLERATED_STRAYS:
                strays[name] = share
        if patch.columns and (share := patch.strays(values)) > TOLERATED_STRAYS:
            strays |= {self.context.grid.names[column]: share for column in patch.columns}
        return strays

    def refocused(self, values: Floats) -> Plan | None:
        plan = Planner(self.model, self.context, values, partial(self._errors, values)).next_plan()
        return None if plan == self.context.plan else plan

    def halved(self) -> Likelihood | None:
        plan = self.context.plan
        return self._rebuilt({**plan, "streams": plan["streams"] // 2}) if "streams" in plan else None

    def enlarged(self, factor: float) -> Plan | None:
        return more_streams(self.context.plan, factor, self.model.most_walks(self.context))
