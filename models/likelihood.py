"""The likelihood of a set of trials, as the fitting code sees it."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..data.arrays import Flags, Floats, Ints
from .events import Events

type Arrays = Mapping[str, np.ndarray]
type Plan = dict[str, Any]

MOST_ENTRIES = 200_000_000  # of four bytes each, over all of a likelihood's tables
TOLERATED_INTERPOLATION = 0.004  # total variation


@dataclass(frozen=True, eq=False)
class Cells:
    """Sets of trials that share all parameter values.

    `index` gives each trial's cell and `example` one trial of each cell. `fixed[cell, parameter]` holds the
    values of the parameters that are not `free`.
    """

    index: Ints
    example: Ints
    fixed: Floats
    free: Flags

    def __len__(self) -> int:
        return len(self.example)

    def is_zero(self, column: int) -> bool:
        return not self.free[column] and not self.fixed[:, column].any()


@dataclass(frozen=True)
class Resources:
    """What a fit may use: `cache(key, build)`, threads, a progress report, and further simulations."""

    cache: Callable[[Mapping[str, Any], Callable[[], Arrays]], Arrays] = lambda key, build: build()
    cores: int = 1
    progress: Callable[[str, float], None] = lambda stage, share: None
    may_enlarge: bool = True


class Approximation:
    """What an inexact likelihood says about its own error. This base class describes an exact one.

    `values` are draws of every cell's parameters, shaped (draws, cells, parameters). A plan is plain data,
    which `Model.build_likelihood` takes to build the same likelihood again.
    """

    plan: Plan | None = None
    shareable = True  # whether one plan can serve fits to many data sets

    def error(self, values: Floats) -> float:
        """The total variation from the exact distribution, not counting Monte Carlo error."""
        return 0.0

    def outside(self, values: Floats) -> dict[str, float]:
        """The parameters that leave the valid range, with the largest share of a cell's draws that do."""
        return {}

    def refocused(self, values: Floats) -> Plan | None:
        """A plan that serves these values, or None if this one does or none could."""
        return None

    def covering(self, plan: Plan) -> Plan:
        """The plan, with any sizes that these trials would decide fixed, so that others share its tables."""
        return plan

    def halved(self) -> Likelihood | None:
        """The likelihood from half of the simulations, if it rests on any."""
        return None

    def enlarged(self, factor: float) -> Plan | None:
        """A plan with more simulations, if more are allowed."""
        return None


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A compiled log likelihood and its data.

    `kernel(values, *arrays)` takes parameters in natural units, shaped (cells, parameters), and returns the
    sum, its gradient, and the log probability of each event at the place that `slots` gives. `scores` names
    the event: only likelihoods that score the same one can be compared. `without_gradient` has arrays to swap
    in that spare the kernel that work.
    """

    scores: str
    kernel: Any
    arrays: Arrays
    events: Events
    slots: Ints
    approximation: Approximation = Approximation()  # noqa: RUF009
    without_gradient: Arrays = field(default_factory=dict)

    def __call__(self, values: Floats) -> tuple[float, Floats]:
        return self._run(values, {})[:2]

    def total(self, values: Floats) -> float:
        return self._run(values, self.without_gradient)[0]

    def pointwise(self, values: Floats) -> Floats:
        return self.events.pointwise(self._run(values, self.without_gradient)[2][self.slots])

    def _run(self, values: Floats, swapped: Arrays) -> tuple[float, Floats, Floats]:
        return self.kernel(np.array(values, float, order="C"), *{**self.arrays, **swapped}.values())


def total_variation(first: Floats, second: Floats) -> float:
    """Between two densities, from their logs at trials drawn from them: the mean of |p − q| / (p + q)."""
    return float(np.abs(np.tanh((first - second) / 2)).mean())


def more_streams(plan: Plan, factor: float, most: int) -> Plan | None:
    """The plan with its simulations raised by a power of two of at least `factor`, up to `most`."""
    streams = min(plan["streams"] * 2 ** math.ceil(math.log2(factor)), most)
    return {**plan, "streams": streams} if streams > plan["streams"] else None
