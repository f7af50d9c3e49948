"""What the circular models share: reports as Fourier series, and starts off the centre.

A start off the centre lies on a ring, a fraction tanh √(start_bias² + start_spread²) of the way to the bound.
Its direction is von Mises around the favoured angle, with the concentration 4 · start_bias / √(…): even where
there is only spread, and within about 30° of it, on a full circle, where there is only bias.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...data import Circle, Design, InputError, Task, Trials
from ...data.arrays import Floats, Ints
from ...data.settings import Settings
from ..grid import Span
from ..kernels.compiling import inlined
from ..kernels.random import uniform
from ..kernels.spline import LINEAR, LOG
from ..likelihood import Arrays, Cells
from ..parameters import Parameter
from .context import Context
from .convolution import Terms
from .walk import START_BIAS, START_SPREAD, Walk

FULL_BIAS = 4.0
START = (
    Parameter(
        "start_bias",
        "pull of the start towards the favoured angle",
        "atanh of a share of the radius",
        "identity",
        0.0,
        typical=0.0,
        spread=0.2,
        effect=0.15,
        variation=0.1,
        unset=0.0,
    ),
    Parameter(
        "start_spread",
        "distance of the start from the centre, in any direction",
        "atanh of a share of the radius",
        "log",
        0.0,
        typical=0.25,
        spread=0.5,
        effect=0.3,
        variation=0.25,
        unset=0.0,
        zero_allowed=True,
    ),
)
START_SPANS = {
    "start_bias": Span(LINEAR, 0.0, (-0.4, 0.4), (-1.05, 1.05), 0.1),
    "start_spread": Span(LOG, 0.5, (0, 0.6), (0, 1.05), 0.1),
}


class CircleOptions(Settings):
    """`favoured` is the angle that `start_bias` favours, in the task's unit."""

    favoured: float = 0.0


@dataclass(frozen=True)
class Series:
    """log f as Σ a · cos(p · error + q · bearing), where bearing is the favoured angle less the stimulus.

    The first rows are for a given report; the rest, with p = 0, for any report.
    """

    orders: tuple[tuple[int, int], ...]
    any_orders: tuple[int, ...]

    @classmethod
    def of(cls, harmonics: int, bearings: int, any_response: bool) -> "Series":
        orders = [
            (p, q)
            for p in range(harmonics)
            for q in range(-bearings * (p > 0), bearings + 1)
            if p + q < harmonics
        ]
        return cls(tuple(orders), tuple(range(bearings + 1)) * any_response)

    @property
    def constant_rows(self) -> Floats:
        return np.array(
            [*(order == (0, 0) for order in self.orders), *(q == 0 for q in self.any_orders)], float
        )

    def basis(self, error: Floats, bearing: Floats) -> Floats:
        p, q = np.transpose(self.orders)
        return np.cos(error[..., None] * p + bearing[..., None] * q)

    @cached_property
    def angles(self) -> tuple[Floats, Floats]:
        """Errors and bearings at which to compute a density, each shaped (errors, bearings)."""
        bearings = 2 * max(q for _, q in self.orders) + 1
        errors = (np.arange(64) + 0.5) * np.pi / 32 if bearings > 1 else (np.arange(48) + 0.5) * np.pi / 48
        return tuple(np.meshgrid(errors, np.arange(bearings // 2 + 1) * 2 * np.pi / bearings, indexing="ij"))  # pyright: ignore[reportReturnType]

    def rows(self, log_density: Floats) -> Floats:
        """From a density at `angles`, shaped (errors, bearings, times)."""
        basis, to_rows, to_bearings = self._projections
        rows, marginal = to_rows @ log_density.reshape(len(basis), -1), _integrate(log_density)
        # Cutting the series short must not make or lose probability, which a fit would chase.
        rows[: len(to_bearings)] += to_bearings @ (
            marginal - _integrate((basis @ rows).reshape(log_density.shape))
        )
        return np.vstack([rows, (to_bearings @ marginal)[: len(self.any_orders)]])

    @cached_property
    def _projections(self) -> tuple[Floats, Floats, Floats]:
        error, bearing = self.angles
        basis = self.basis(error, bearing).reshape(error.size, -1)
        # Reports near the stimulus are the common ones, so the least squares lean towards them.
        weight = (1.05 + np.cos(error)).ravel() ** 1.5
        to_bearings = np.linalg.inv(np.cos(np.outer(bearing[0], np.arange(bearing.shape[1]))))
        return basis, np.linalg.pinv(basis * weight[:, None]) * weight, to_bearings


def _integrate(log_density: Floats) -> Floats:
    """Over the first axis, which is evenly spaced errors."""
    top = log_density.max(axis=0)
    return top + np.log(2 * np.pi * np.exp(np.maximum(log_density - top, -200)).mean(axis=0))


class Circular(Walk):
    usual_task = "circle"
    Options = CircleOptions

    def check_task(self, task: Task) -> None:
        if not isinstance(task, Circle):
            raise InputError(
                f"{self.kind} describes a continuous report, and the {task.kind} task is a choice. "
                'Write kind = "circle" under [task], or use a model of choices.'
            )

    def is_set(self, name: str) -> bool:
        return self.settings.get(name, 0) != 0

    def check(self, trials: Trials) -> None:
        super().check(trials)
        if self.is_set("start_bias") and trials.design.stimulus is None:
            raise InputError(
                "start_bias needs the stimulus on each trial, and not only the error. Give its column."
            )
        if self.is_set("quality_spread") and (self.is_set("start_bias") or self.is_set("start_spread")):
            raise InputError(
                "quality_spread cannot be fitted together with start_bias or start_spread. Compare them as "
                "rival models."
            )

    def scores(self, trials: Trials) -> tuple[str, Floats]:
        return "the report and its time", np.full(len(trials), 1 / (2 * np.pi))

    def bearings(self, design: Design) -> Floats:
        assert isinstance(design.task, Circle)
        stimulus = np.zeros(len(design)) if design.stimulus is None else design.stimulus
        return self.options.favoured * 2 * np.pi / design.task.period - stimulus

    def alike(self, design: Design) -> Floats | Ints:
        return self.bearings(design) * self.is_set("start_bias")

    def terms(self, context: Context, series: Series) -> Terms:
        trials, events = context.trials, context.events
        assert trials.error is not None
        bearing = self.bearings(trials.design)[events.trial]
        weights = np.zeros((len(events), len(series.orders)))
        weights[:, : len(series.any_orders)] = np.cos(np.outer(bearing, series.any_orders))
        weights[events.specific] = series.basis(trials.error[events.trial], bearing)[events.specific]
        counts = np.where(events.specific, len(series.orders), len(series.any_orders))
        return Terms(np.where(events.specific, 0, len(series.orders)), weights, counts, np.zeros(len(events)))

    def tabulated(
        self, context: Context, rate: int | None, harmonics: int, log_density: Callable[..., Floats]
    ) -> tuple[Any, Arrays, Terms]:
        """`log_density(series, nodes, times)` gives the rows. A centred start needs few `harmonics`."""
        cells, detail = context.cells, context.plan.get("detail", 0)
        bearings = 0 if cells.is_zero(START_BIAS) else 4 + detail
        series = Series.of(
            (harmonics if is_centred(cells) else 6) + 2 * detail, bearings, not context.events.specific.all()
        )
        compute = partial(log_density, series)
        kernel, arrays = context.tabulated(
            self, rate, np.zeros((len(cells), 1)), series.constant_rows, lambda _, *grid: compute(*grid)
        )
        return kernel, arrays, self.terms(context, series)


def is_centred(cells: Cells) -> bool:
    return cells.is_zero(START_BIAS) and cells.is_zero(START_SPREAD)


def ring(bias: Any, spread: Any) -> tuple[Any, Any]:
    """The start's distance as a share of the radius, and the concentration of its direction."""
    distance = math.sqrt(bias * bias + spread * spread)
    return math.tanh(distance), FULL_BIAS * bias / max(distance, 1e-300)


compiled_ring = inlined(ring)


@inlined
def von_mises(concentration: float, key: int, counter: int) -> tuple[float, float, int]:
    """The cosine and sine of a von Mises angle, by Best and Fisher's rejection, and the next free counter."""
    if concentration < 1e-6:
        angle = 2 * math.pi * uniform(key, counter)
        return math.cos(angle), math.sin(angle), counter + 1
    half = 0.5 / concentration
    envelope = half + math.sqrt(1 + half * half)
    while True:
        side = 2 * uniform(key, counter) - 1
        chance = uniform(key, counter + 1)
        counter = counter + 2
        z = math.cos(math.pi * side)
        cosine = min(max((1 + envelope * z) / (envelope + z), -1.0), 1.0)
        gap = concentration * (envelope - cosine)
        if gap * (2 - gap) > chance or math.log(gap / chance) + 1 >= gap:
            return cosine, math.copysign(math.sqrt(1 - cosine * cosine), side), counter


@inlined
def set_out(
    values: Floats, row: int, quality: float, quality_spread: float, bearing: float, key: int
) -> tuple[float, float, float, float, int]:
    """A trial's quality and heading, its start along and across that heading as shares of the radius, and the
    next free counter. The quality's vector varies as a round normal."""
    heading, (share, concentration) = 0.0, compiled_ring(values[row, START_BIAS], values[row, START_SPREAD])
    if quality_spread > 0:
        size = quality_spread * math.sqrt(-2 * math.log(uniform(key, 0)))
        angle = 2 * math.pi * uniform(key, 1)
        along, across = quality + size * math.cos(angle), size * math.sin(angle)
        quality, heading = math.hypot(along, across), math.atan2(across, along)
    if share == 0:
        return quality, heading, 0.0, 0.0, 2
    cosine, sine, counter = von_mises(abs(concentration), key, 2)
    direction = bearing + math.atan2(sine, cosine) + math.pi * (concentration < 0) - heading
    return quality, heading, share * math.cos(direction), share * math.sin(direction), counter
