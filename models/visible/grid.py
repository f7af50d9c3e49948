"""The nodes at which a simulated likelihood is tabulated, and cubic B-splines between them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...data.arrays import Floats
from ..kernels.compiling import inlined
from ..parameters import Parameter

# Nodes are evenly spaced in v, logit(v), log(v + shift) or log(1/v + shift).
LINEAR, LOGIT, LOG, RECIPROCAL = range(4)
FEWEST_NODES, MOST_NODES = 5, 160


@dataclass(frozen=True)
class Span:
    """How to tabulate over one parameter: a scale, a first range to try, the widest allowed, and a spacing."""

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

    def cover(self, low: float, high: float, spacing: float) -> Axis:
        """Nodes over a range of coordinates, on a lattice that similar data sets will share."""
        floor, ceiling = np.sort(self.coordinate(self.limits))
        low, high = np.clip([low, high], floor, ceiling)
        while (high - low) / spacing > MOST_NODES:
            spacing *= math.sqrt(2)
        first, last = math.floor((low - floor) / spacing + 1e-9), math.ceil((high - floor) / spacing - 1e-9)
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


def common_spans(parameters: Sequence[Parameter], typical_steps: float) -> dict[str, Span]:
    """Spans for the parameters that every rule has, scaled by their priors. Most axes reach down to zero."""
    typical = {parameter.name: parameter.typical for parameter in parameters}
    noise, threshold, impatience = typical["noise"], typical.get("threshold", 0), typical["impatience"]
    return {
        "threshold": Span(LINEAR, 0.0, (0, 4 * threshold), (0, 40 * threshold), noise / 2),
        "criterion": Span(LOGIT, 0.0, (0.1, 0.9995), (1e-4, 1 - 1e-12), noise / 2),
        "impatience": Span(
            LOG, noise / typical_steps / 2, (0, 12 * impatience), (0, 2000 * impatience), 0.25
        ),
        "noise": Span(LOG, 0.0, (noise / 3, 4 * noise), (noise / 12, 60 * noise), 0.25),
        "choice_noise": Span(LOG, 0.3, (0, 2), (0, 100), 0.2),
    }


@inlined
def locate(value: float, scale: int, shift: float) -> tuple[float, float]:
    """A value's coordinate, and the coordinate's slope."""
    if scale == LINEAR:
        return value, 1.0
    if scale == LOGIT:
        return math.log(value / (1 - value)), 1 / (value * (1 - value))
    if scale == LOG:
        return math.log(value + shift), 1 / (value + shift)
    return math.log(1 / value + shift), -1 / (value + shift * value * value)


@inlined
def spline_weights(x: float) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The four cubic B-splines that are live a fraction x past a node, and their slopes."""
    y = 1 - x
    weights = y * y * y / 6, 2 / 3 - x * x * (1 - x / 2), 2 / 3 - y * y * (1 - y / 2), x * x * x / 6
    return weights, (-y * y / 2, x * (1.5 * x - 2), y * (2 - 1.5 * y), x * x / 2)
