"""Rows of log density that are too slow to compute on each call, as splines over a grid of parameters."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Flags, Floats, Ints
from ..grid import Axis, Grid, Span, along_axes
from ..kernels.lanes import WIDTH
from ..kernels.spline import LINEAR, LOG
from .row_times import LOG_SPACING

RATE_SPAN = Span(LOG, 0.0, (0.5, 150.0), (0.005, 5000.0), LOG_SPACING)


def whole_span(likely: tuple[float, float], limits: tuple[float, float]) -> Span:
    """For a parameter that is a whole number on any one trial: between nodes it mixes the two nearest."""
    return Span(LINEAR, 0.0, likely, limits, 1.0)


@dataclass(frozen=True, eq=False)
class Shape:
    """How a table is laid out: (row, *axes, time), for each setting.

    A rate only shifts the log density along log time, so it needs no axis of its own, just more times.
    """

    grid: Grid
    rate: int | None
    rows: int
    times: Floats

    @property
    def columns(self) -> list[int]:
        return [column for column in self.grid.axes if column != self.rate]

    @property
    def shifts(self) -> bool:
        return self.rate in self.grid.axes

    def is_whole(self, column: int) -> bool:
        return self.grid.axes[column].scale == LINEAR and self.grid.axes[column].spacing == 1

    @property
    def time_axis(self) -> Axis:
        """In units of the mean gap between steps. Only a free rate has one."""
        shift = self.grid.axes[self.rate]  # pyright: ignore[reportArgumentType]
        return replace(
            shift, start=shift.start + math.log(self.times[0]), count=shift.count + len(self.times) - 1
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        counts = (self.grid.axes[column].count + 2 * (not self.is_whole(column)) for column in self.columns)
        return (self.rows, *counts, self.time_axis.count + 2 if self.shifts else len(self.times))

    def tabulate(self, fixed: Floats, log_density: Callable[[list[Floats], Floats], Floats]) -> Floats:
        """One setting's coefficients.

        `log_density(nodes, times)` takes each parameter's values, and gives rows at unit rate for every
        combination: shaped (*lengths of the nodes, rows, times).
        """
        nodes = [
            self.grid.axes[column].nodes() if column in self.columns else fixed[[column]]
            for column in range(len(fixed))
        ]
        rate = 1 if self.rate is None else fixed[self.rate]
        times = self.time_axis.nodes() if self.shifts else self.times * rate
        table = log_density(nodes, times).reshape(
            *(len(nodes[column]) for column in self.columns), self.rows, -1
        )
        matrices = [
            None if self.is_whole(column) else self.grid.axes[column].to_coefficients()
            for column in self.columns
        ]
        table = along_axes(matrices, table)
        table = table @ self.time_axis.to_coefficients().T if self.shifts else table
        return np.moveaxis(table, -2, 0).astype(np.float32, order="C")

    def arrays(
        self, tables: list[list[Floats]], setting: Ints, kept: Flags, constant_rows: Floats
    ) -> Mapping[str, np.ndarray]:
        """The table's arguments to `lookup.score`, from each setting's table at each point of a patch.

        Those tables have only the rows that are `kept[setting]`. `constant_rows` is 1 for each row that a
        constant factor of the density goes to.
        """
        sizes = self.sizes[1:]
        strides = {column: math.prod(sizes[at + 1 :]) for at, column in enumerate(self.columns)}
        whole = {column: stride for column, stride in strides.items() if self.is_whole(column)}
        rows = [row.ravel() for own in tables for parts in zip(*own, strict=True) for row in parts]
        row_starts = (np.cumsum(kept).reshape(kept.shape) - 1) * len(tables[0]) * math.prod(sizes)
        return {
            "table": np.concatenate([*rows, np.zeros(WIDTH, np.float32)]),  # lanes read past the last time
            "order": np.argsort(setting, kind="stable"),  # cells that share a table keep it in the cache
            "row_starts": row_starts[setting],
            "smooth": self.grid.for_kernel({key: each for key, each in strides.items() if key not in whole}),
            "shift": self.grid.for_kernel({key: 1 for key in self.grid.axes if key == self.rate}),
            "whole": self.grid.for_kernel(whole),
            "sizes": np.array([len(self.times), math.prod(sizes), -1 if self.rate is None else self.rate]),
            "constant_rows": constant_rows,
        }


def for_each(nodes: list[Floats], columns: list[int], compute: Callable[..., Floats]) -> Floats:
    """`compute` at every combination of some parameters' nodes, along leading axes."""
    results = np.array([compute(*each) for each in itertools.product(*(nodes[column] for column in columns))])
    return results.reshape(*(len(nodes[column]) for column in columns), *results.shape[1:])
