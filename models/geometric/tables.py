"""Rows of log density that are too slow to compute on each call, as splines over a grid of parameters."""

import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats, Ints
from ..grid import Axis, Grid, Span, along_axes
from ..kernels.compiling import kernel
from ..kernels.lanes import WIDTH, load, maximum, spread, store
from ..kernels.special import exp, log
from ..kernels.spline import LINEAR, LOG, find_corners
from .convolution import LOG_SPACING, convolve, nudged

RATE_SPAN = Span(LOG, 0.0, (0.5, 150.0), (0.005, 5000.0), LOG_SPACING)


def whole_span(likely: tuple[float, float], limits: tuple[float, float]) -> Span:
    """For a parameter that is a whole number on any one trial: between nodes it mixes the two nearest."""
    return Span(LINEAR, 0.0, likely, limits, 1.0)


@dataclass(frozen=True, eq=False)
class Shape:
    """How a table is laid out: (setting, *axes, row, time).

    A rate only shifts the log density along log time, so it needs no axis of its own, just more times.
    """

    grid: Grid
    rate: int | None
    rows: int
    times: Floats

    @property
    def columns(self) -> list[int]:
        return [column for column in self.grid.axes if column != self.rate]

    def is_whole(self, column: int) -> bool:
        return self.grid.axes[column].scale == LINEAR and self.grid.axes[column].spacing == 1

    @property
    def time_axis(self) -> Axis:
        """In units of the mean gap between steps, where the rate is free."""
        shift = self.grid.axes.get(self.rate, Axis(LOG, 0.0, 0.0, LOG_SPACING, 1))  # pyright: ignore[reportArgumentType, reportCallIssue]
        return replace(
            shift, start=shift.start + math.log(self.times[0]), count=shift.count + len(self.times) - 1
        )

    @property
    def sizes(self) -> tuple[int, ...]:
        counts = (self.grid.axes[column].count + 2 * (not self.is_whole(column)) for column in self.columns)
        return (*counts, self.rows, self.time_axis.count + 2 * (self.rate in self.grid.axes))

    def tabulate(self, fixed: Floats, log_density: Callable[[list[Floats], Floats], Floats]) -> Floats:
        """One setting's coefficients.

        `log_density(nodes, times)` takes each parameter's values, and gives rows at unit rate for every
        combination: shaped (*lengths of the nodes, rows, times).
        """
        nodes = [
            self.grid.axes[column].nodes() if column in self.columns else fixed[[column]]
            for column in range(len(fixed))
        ]
        shifts = self.rate in self.grid.axes
        times = self.time_axis.nodes() * (1 if shifts or self.rate is None else fixed[self.rate])
        table = log_density(nodes, times).reshape(
            *(len(nodes[column]) for column in self.columns), self.rows, -1
        )
        matrices = [
            None if self.is_whole(column) else self.grid.axes[column].to_coefficients()
            for column in self.columns
        ]
        table = along_axes(matrices, table)
        return (table @ self.time_axis.to_coefficients().T if shifts else table).astype(np.float32)

    def arrays(self, tables: list[Floats], setting: Ints, constant_rows: Floats) -> Mapping[str, np.ndarray]:
        """The arguments of `score` that precede those of `convolve`. `constant_rows` is 1 for each row that a
        constant factor of the density goes to."""
        strides = {column: math.prod(self.sizes[at + 1 :]) for at, column in enumerate(self.columns)}
        smooth = {column: stride for column, stride in strides.items() if not self.is_whole(column)}
        smooth |= {self.rate: 1} if self.rate is not None and self.rate in self.grid.axes else {}
        return {
            "table": np.ravel(tables),
            "table_starts": setting * math.prod(self.sizes),
            "smooth": self.grid.for_kernel(smooth),
            "whole": self.grid.for_kernel(
                {column: stride for column, stride in strides.items() if column not in smooth}
            ),
            "sizes": np.array([len(self.times), self.sizes[-1], -1 if self.rate is None else self.rate]),
            "constant_rows": constant_rows,
        }


def for_each(nodes: list[Floats], columns: list[int], compute: Callable[..., Floats]) -> Floats:
    """`compute` at every combination of some parameters' nodes, along leading axes."""
    results = np.array([compute(*each) for each in itertools.product(*(nodes[column] for column in columns))])
    return results.reshape(*(len(nodes[column]) for column in columns), *results.shape[1:])


@kernel
def score(
    values: Floats, powers: Floats, table: Floats, table_starts: Ints, smooth: Floats, whole: Floats,
    sizes: Ints, constant_rows: Floats, *rest: np.ndarray,
) -> tuple[float, Floats, Floats]:  # fmt: skip
    probes, (count, stride, rate), corners = nudged(values, rest[0]), sizes, 4 ** len(smooth)
    rows, penalties = np.empty((len(probes), len(constant_rows), count)), np.zeros(len(probes))
    weights = np.empty(corners)
    places = np.empty(corners, np.int64)
    slopes = np.empty((len(smooth), 8))
    unused = np.zeros(probes.shape)
    shares, offsets = np.empty(2 ** len(whole)), np.empty(2 ** len(whole), np.int64)
    for probe in range(len(probes)):
        for column, power in enumerate(powers):
            probes[probe, column] *= probes[probe, 0] ** power if power else 1.0
        penalties[probe] = find_corners(probes, probe, smooth, weights, places, slopes, unused)
        shares[0], offsets[0] = 1.0, table_starts[probe // (1 + len(rest[0]))]
        for axis in range(len(whole)):
            place, last = probes[probe, int(whole[axis, 0])] - whole[axis, 3], whole[axis, 5] - 1
            inside = min(place, last) if place > 0 else 0.0
            penalties[probe] += 0.5 * (place - inside) ** 2
            node = min(int(inside), int(last) - 1)
            upper = inside - node
            for earlier in range(2**axis):
                offsets[earlier] += node * int(whole[axis, 6])
                shares[earlier + 2**axis], offsets[earlier + 2**axis] = (
                    shares[earlier] * upper,
                    offsets[earlier] + int(whole[axis, 6]),
                )
                shares[earlier] *= 1 - upper
        log_rate = math.log(probes[probe, rate]) if rate >= 0 else 0.0
        for row in range(len(constant_rows)):
            for at in range(0, count, WIDTH):
                top, mixed = spread(-1e300), spread(1e-80)
                for part in range(len(shares)):
                    value, origin = spread(log_rate * constant_rows[row]), offsets[part] + row * stride + at
                    if corners == 1:
                        value += load(table, origin)
                    first = second = third = spread(0.0)  # four sums, so that none waits for the last
                    for corner in range(0, corners - 3, 4):
                        value += load(table, origin + places[corner]) * weights[corner]
                        first += load(table, origin + places[corner + 1]) * weights[corner + 1]
                        second += load(table, origin + places[corner + 2]) * weights[corner + 2]
                        third += load(table, origin + places[corner + 3]) * weights[corner + 3]
                    value += first + second + third
                    highest = maximum(top, value)
                    if len(whole):
                        mixed = mixed * exp(top - highest) + exp(value - highest) * shares[part]
                    top = highest
                store(
                    rows,
                    (probe * len(constant_rows) + row) * count + at,
                    top + log(mixed) if len(whole) else top,
                )
    return convolve(values, rows, penalties, *rest)
