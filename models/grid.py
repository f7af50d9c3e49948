"""The nodes at which a likelihood is tabulated, and cubic B-splines between them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace

import numpy as np

from ..data.arrays import Floats
from .kernels.spline import LINEAR, LOG, LOGIT, RECIPROCAL

FEWEST_NODES, MOST_NODES = 5, 160
TOLERATED_STRAYS = 0.01  # the share of a cell's draws that may lie outside a table


@dataclass(frozen=True)
class Span:
    """How to tabulate over one parameter: a scale, a first range, the widest allowed, and a spacing."""

    scale: int
    shift: float
    likely: tuple[float, float]
    limits: tuple[float, float]
    spacing: float

    def coordinate(self, value: Floats | Sequence[float]) -> Floats:
        value = np.asarray(value, float)
        if self.scale == LOGIT:
            return np.log(value / (1 - value))
        return (
            value
            if self.scale == LINEAR
            else np.log((value if self.scale == LOG else 1 / value) + self.shift)
        )

    @property
    def bounds(self) -> Floats:
        return np.sort(self.coordinate(self.limits))

    def cover(self, low: float, high: float, spacing: float) -> Axis:
        """Nodes over a range of coordinates, on a lattice that similar data sets will share."""
        floor, ceiling = self.bounds
        low, high = np.clip([low, high], floor, ceiling)
        while (high - low) / spacing > MOST_NODES:
            spacing *= math.sqrt(2)
        first = math.floor((low - floor) / spacing + 1e-9)
        last = math.ceil((high - floor) / spacing - 1e-9)
        first = max(0, first - max(0, FEWEST_NODES - 1 - last + first) // 2)
        return Axis(
            self.scale,
            self.shift,
            float(floor + first * spacing),
            spacing,
            max(last - first + 1, FEWEST_NODES),
        )


@dataclass(frozen=True)
class Axis:
    scale: int
    shift: float
    start: float
    spacing: float
    count: int

    @property
    def end(self) -> float:
        return self.start + (self.count - 1) * self.spacing

    def midpoints(self) -> Axis:
        return replace(self, start=self.start + self.spacing / 2, count=self.count - 1)

    def nodes(self) -> Floats:
        """The parameter's value at each node."""
        at = self.start + self.spacing * np.arange(self.count)
        if self.scale == LOGIT:
            return 1 / (1 + np.exp(-at))
        shifted = np.maximum(np.exp(at) - self.shift, 0) if self.scale != LINEAR else at
        return 1 / np.maximum(shifted, 1e-12) if self.scale == RECIPROCAL else shifted

    def to_coefficients(self) -> Floats:
        """The matrix that turns values at the nodes into the coefficients of a not-a-knot spline."""
        system = np.zeros((self.count + 2, self.count + 2))
        for node in range(self.count):
            system[node, node : node + 3] = np.array([1, 4, 1]) / 6
        system[-2, :5] = system[-1, -5:] = 1, -4, 6, -4, 1
        return np.linalg.inv(system)[:, : self.count]

    def to_midpoints(self) -> Floats:
        """The matrix that turns coefficients into values halfway between the nodes."""
        return (
            sum(
                weight * np.eye(self.count - 1, self.count + 2, at)
                for at, weight in enumerate([1, 23, 23, 1])
            )
            / 48
        )  # pyright: ignore[reportReturnType]


@dataclass(frozen=True)
class Grid:
    """A table's axes, by column of the parameters' values, which are shaped (…, cells, parameters)."""

    names: Sequence[str]
    spans: Mapping[int, Span]
    axes: Mapping[int, Axis]

    @classmethod
    def from_plan(cls, names: Sequence[str], spans: Mapping[int, Span], plan: Mapping[str, list]) -> Grid:
        return cls(names, spans, {column: Axis(*plan[names[column]]) for column in spans})

    @classmethod
    def likely(cls, names: Sequence[str], spans: Mapping[int, Span], spacings: Mapping[int, float]) -> Grid:
        ranges = {column: np.sort(span.coordinate(span.likely)) for column, span in spans.items()}
        return cls(
            names,
            spans,
            {
                column: spans[column].cover(low, high, spacings[column])
                for column, (low, high) in ranges.items()
            },
        )

    @property
    def spacings(self) -> dict[int, float]:
        return {column: axis.spacing for column, axis in self.axes.items()}

    def as_plan(self) -> dict[str, list]:
        return {self.names[column]: list(astuple(axis)) for column, axis in self.axes.items()}

    def for_kernel(self, strides: Mapping[int, int]) -> Floats:
        """The rows that `kernels.spline` takes, for the axes that have a stride."""
        return np.array(
            [(column, *astuple(self.axes[column]), stride) for column, stride in strides.items()], float
        ).reshape(-1, 7)

    def places(self, values: Floats, column: int) -> Floats:
        """Where values lie along an axis, in nodes."""
        axis = self.axes[column]
        return (self.spans[column].coordinate(values[..., column]) - axis.start) / axis.spacing

    def outside(self, values: Floats, extensible_only: bool = False) -> dict[str, float]:
        """The parameters whose draws leave the table, with the largest share of a cell's draws that do."""
        shares = {}
        for column, axis in self.axes.items():
            places, (floor, ceiling) = self.places(values, column), self.spans[column].bounds
            below = (places < -1e-6) & (not extensible_only or axis.start > floor + 1e-9)
            above = (places > axis.count - 1 + 1e-6) & (not extensible_only or axis.end < ceiling)
            shares[self.names[column]] = float((below | above).mean(axis=0).max())
        return {name: share for name, share in shares.items() if share > TOLERATED_STRAYS}

    def around(self, values: Floats, spacings: Mapping[int, float], room: float = 0.1) -> Grid:
        """A grid that holds these draws, with `room` as a share of their range, and more if they strayed."""
        axes, strays = {}, self.outside(values)
        for column, span in self.spans.items():
            low, high = np.quantile(span.coordinate(values[..., column]), [0.002, 0.998], axis=0)
            margin = spacings[column] * (3 if self.names[column] in strays else 1) + room * (
                high.max() - low.min()
            )
            axes[column] = span.cover(low.min() - margin, high.max() + margin, spacings[column])
        return replace(self, axes=axes)

    def joined(self, other: Grid) -> Grid:
        """This grid, extended over another's ranges."""
        ends = {
            column: (
                min(axis.start, other.axes[column].start),
                max(axis.end, other.axes[column].end),
                axis.spacing,
            )
            for column, axis in self.axes.items()
        }
        return replace(self, axes={column: self.spans[column].cover(*each) for column, each in ends.items()})


def along_axes(matrices: Sequence[Floats | None], table: Floats) -> Floats:
    """The table with a matrix applied to each of its first axes, or None to leave one as it is."""
    for axis, matrix in enumerate(matrices):
        if matrix is not None:
            rows = table.reshape(-1, table.shape[axis], math.prod(table.shape[axis + 1 :]))
            table = (matrix.astype(table.dtype) @ rows).reshape(
                *table.shape[:axis], -1, *table.shape[axis + 1 :]
            )
    return table
