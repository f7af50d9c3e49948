"""Unit steps in von Mises directions, until the walk leaves a circle (the paper's orientation example)."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ...data import Design
from ...data.arrays import Flags, Floats, Ints
from ...data.tasks import wrapped
from ...data.trials import UNKNOWN
from ..base import Decisions, Derived
from ..grid import Span
from ..kernels.compiling import kernel
from ..kernels.random import uniform
from ..kernels.spline import LOG
from ..likelihood import Arrays, Cells
from ..parameters import LAG_SPREAD, LAPSE, PER_PARTICIPANT, Parameter
from .circle import START, START_SPANS, Circular, set_out, von_mises
from .circular_exits import MOST_PULL, QUALITY_SPREAD, log_density
from .context import Context
from .convolution import Terms
from .tables import RATE_SPAN
from .walk import (
    PACE,
    PRECISION,
    QUALITY,
    RATE,
    START_BIAS,
    START_SPREAD,
    STEP_RATE,
    THRESHOLD,
    THRESHOLD_SPREAD,
    VARYING_THRESHOLD,
    WALK_LAG,
)

LONGEST = 10_000_000


class CircularWalk(Circular):
    """The report is the direction of the first position beyond the circle of radius `threshold`.

    The paper expects larger errors to be slower with no variability across trials. They are not: that takes
    `quality_spread`.

    With a fixed radius the likelihood jumps at 1 and is lumpy near 2 and 3, where one more step is needed,
    and real data press into that range. So in a fit the radius varies from trial to trial, by a triangular
    amount of at most `threshold_spread`: one step, unless another number is given.
    """

    kind = "circular-walk"
    target_accept = 0.93
    description = (
        "takes unit steps around the stimulus's direction until it leaves a circle, and reports where"
    )
    equations = (
        "Unit steps arrive at exponential intervals, at the rate λ. Their directions are von Mises around "
        "the stimulus, with the concentration κ = quality. The report is the angle of the first position "
        "at least threshold from the centre, give or take a triangular amount of at most threshold_spread.",
    )
    declared = (
        Parameter(
            "threshold",
            "radius of the bound",
            "steps",
            "log",
            PER_PARTICIPANT,
            typical=4.0,
            spread=0.5,
            effect=0.4,
            variation=0.3,
        ),
        Parameter(
            "quality", "concentration of the steps' directions", "κ", "log", PER_PARTICIPANT, typical=0.8
        ),
        replace(STEP_RATE, typical=30.0),
        WALK_LAG,
        LAG_SPREAD,
        LAPSE,
        *START,
        VARYING_THRESHOLD,
        Parameter(
            "quality_spread",
            "SD across trials of each coordinate of the vector κ",
            "κ",
            "log",
            0.0,
            typical=0.25,
            spread=0.8,
            unset=0.0,
            zero_allowed=True,
        ),
    )

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        steps, error = _run(np.ascontiguousarray(values), cell, keys, self.bearings(design))
        time = np.where(
            steps > 0, np.random.default_rng(keys[:4]).standard_gamma(steps) / values[cell, RATE], np.inf
        )
        return Decisions(
            time, np.full(len(keys), UNKNOWN), design.target.copy(), wrapped(error), {"steps": steps}
        )

    def spans(self, cells: Cells) -> dict[str, Span]:
        return START_SPANS | {
            "threshold": Span(LOG, 1.0, (1, 8), (0, 30), 0.07),
            "quality": Span(LOG, 0.15, (0.1, 3), (0, 40), 0.15),
            "rate": RATE_SPAN,
            "quality_spread": Span(LOG, 0.15, (0, 0.8), (0, 4), 0.15),
        }

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        return self.tabulated(context, RATE, 3 if context.cells.is_zero(QUALITY_SPREAD) else 5, log_density)

    def unreached(self, values: Floats) -> dict[str, Flags]:
        share = np.tanh(np.hypot(values[..., START_BIAS], values[..., START_SPREAD]))
        start = share * (values[..., THRESHOLD] + values[..., THRESHOLD_SPREAD])
        return {"quality": values[..., QUALITY] * start > MOST_PULL}

    def derived(self, design: Design) -> tuple[Derived, ...]:
        return PACE, PRECISION


@kernel
def _run(values: Floats, cell: Ints, keys: Ints, bearings: Floats) -> tuple[Ints, Floats]:
    steps, errors = np.zeros(len(keys), np.int64), np.zeros(len(keys))
    for trial, key in enumerate(keys):
        row = cell[trial]
        radius = max(
            values[row, THRESHOLD] + values[row, THRESHOLD_SPREAD] * (uniform(key, -1) - uniform(key, -2)), 0
        )
        quality, heading, along, across, counter = set_out(
            values, row, values[row, QUALITY], values[row, QUALITY_SPREAD], bearings[trial], key
        )
        along, across = along * radius, across * radius
        for step in range(1, LONGEST):
            cosine, sine, counter = von_mises(quality, key, counter)
            along, across = along + cosine, across + sine
            if along * along + across * across >= radius * radius - 1e-9:
                steps[trial], errors[trial] = step, heading + math.atan2(across, along)
                break
    return steps, errors
