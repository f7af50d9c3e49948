"""Relative evidence: K directions with the cosine −1/(K − 1), and a walk on their lattice."""

import itertools
import math
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from ...data import Design, InputError, Trials
from ...data.arrays import Floats, Ints, distinct_rows
from ..base import Decisions, Derived
from ..grid import Span, along_axes
from ..kernels.random import draw_keys
from ..kernels.spline import LOG
from ..likelihood import Arrays, Cells, Plan
from ..parameters import LAG_SPREAD, LAPSE, PER_PARTICIPANT, Parameter
from . import lattice_paths
from .context import Context
from .convolution import Terms
from .counters import CHOICE_QUALITY, COUNTING, Counters
from .geometry import gamma_densities
from .reweighting import chances_of, in_whole_lanes
from .tables import RATE_SPAN, whole_span
from .walk import (
    PACE,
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

MOST_SETTINGS = 128
ROUGH_WALKS, FEWEST_WALKS, WALKS_A_TRIAL = 2**15, 2**18, 128


class Simplex(Counters):
    """A step for one alternative takes 1/(K − 1) from each of the others: max-minus-average on counts.

    A whole threshold b is exactly the paper's walk. For any other, each trial rounds b up or down at random,
    to n, and stretches the lattice so that n steps reach b. As for any lattice that stands for a diffusion,
    quality then scales with the step, b/n, and the rate with its inverse square. In a fit, `threshold_spread`
    also varies n, though not b. Without the stretch and the spread, real data give a mode near each whole
    number.

    The favoured alternative starts `start_bias` steps ahead. Each alternative, independently, starts
    `start_spread` steps ahead on half of the trials. Both are rounded at random in the same way.
    """

    kind = "simplex"
    description = (
        "weighs each alternative against the others, and chooses the first whose balance reaches a threshold"
    )
    equations = (
        COUNTING,
        "The walk stops when an alternative's count, less the mean count of the others, reaches the "
        "threshold. On each trial the threshold b is n steps of size b/n, where n is b, give or take a "
        "triangular amount of at most threshold_spread, rounded up or down at random; quality is "
        "multiplied by that size, and the rate divided by its square.",
    )
    powers = MappingProxyType({"quality": 1.0, "rate": -2.0})
    declared = (
        Parameter(
            "threshold",
            "lead needed over the mean of the others",
            "steps",
            "log",
            PER_PARTICIPANT,
            typical=3.5,
            spread=0.5,
            effect=0.4,
            variation=0.3,
        ),
        CHOICE_QUALITY,
        STEP_RATE,
        WALK_LAG,
        LAG_SPREAD,
        LAPSE,
        Parameter(
            "start_bias",
            "head start of the favoured alternative",
            "steps",
            "identity",
            0.0,
            typical=0.0,
            spread=0.7,
            unset=0.0,
        ),
        Parameter(
            "start_spread",
            "head start that an alternative has on half of the trials",
            "steps",
            "log",
            0.0,
            typical=0.7,
            spread=0.5,
            variation=0.3,
            unset=0.0,
            zero_allowed=True,
        ),
        VARYING_THRESHOLD,
    )

    def check(self, trials: Trials) -> None:
        super().check(trials)
        if (count := len(distinct_rows(self.conditions(trials.design))[0])) > MOST_SETTINGS:
            raise InputError(
                f"the trials have {count:,} combinations of K and strengths, and simplex takes "
                f"{MOST_SETTINGS} at most. Round the strengths with `derive`, or use race."
            )

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        rng = np.random.default_rng(keys[:4])
        target, favoured = self.draw_targets(design, rng), self.favoured(design)
        favoured = np.where(favoured.any(axis=1), favoured.argmax(axis=1), -1)
        steps, choice, level = lattice_paths.run(
            np.ascontiguousarray(values), cell, keys, design.k, self.log_strengths(design, target), favoured
        )
        rate = values[cell, RATE] * (level / values[cell, THRESHOLD]) ** 2
        return Decisions(
            np.where(steps > 0, rng.standard_gamma(steps) / rate, np.inf),
            choice,
            target,
            latent={"steps": steps},
        )

    def spans(self, cells: Cells) -> dict[str, Span]:
        return {
            "threshold": whole_span((0, 8), (0, 40))
            if cells.is_zero(THRESHOLD_SPREAD)
            else Span(LOG, 1.5, (0, 7), (0, 40), 0.09),
            "quality": Span(LOG, 0.5, (0, 12), (0, 100), 0.12),
            "rate": RATE_SPAN,
            "start_bias": whole_span((-2, 2), (-12, 12)),
            "start_spread": whole_span((0, 4), (0, 12)),
        }

    def simulations(self, trials: Trials, rough: bool) -> Plan:
        wanted = WALKS_A_TRIAL * len(trials) / len(distinct_rows(self.conditions(trials.design))[0])
        return {"streams": ROUGH_WALKS if rough else max(2 ** math.ceil(math.log2(wanted)), FEWEST_WALKS)}

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        kinds = self.kinds(context.trials.design)
        setting = kinds.as_columns()[context.cells.example]
        rows = kinds.count.shape[1] + (not context.events.specific.all())
        with ThreadPoolExecutor(context.resources.cores) as pool:  # one for all settings' levels
            log_density = partial(_log_density, context.plan["streams"], rows, pool)
            kernel, arrays = context.tabulated(self, RATE, setting, np.ones(rows), log_density)
        return kernel, arrays, self.terms(context, kinds)

    def derived(self, design: Design) -> tuple[Derived, ...]:
        return (
            PACE,
            Derived(
                "sensitivity",
                "threshold × quality",
                "log odds of being right, at K = 2",
                ("threshold", "quality"),
                np.multiply,
            ),
        )


def _log_density(
    walks: int, rows: int, pool: Executor, setting: Floats, nodes: list[Floats], times: Floats
) -> Floats:
    """Shaped (thresholds, qualities, biases, spreads, rows, times), in units of a one-level lattice."""
    strength, favoured, count = setting.reshape(3, -1)
    kind = np.repeat(np.arange(len(count)), count.astype(int))
    place = int(np.argmax(favoured[kind])) if favoured.any() else -1
    levels, to_thresholds = _whole_numbers(nodes[THRESHOLD], nodes[THRESHOLD_SPREAD][0])
    biases, to_biases = _whole_numbers(nodes[START_BIAS])
    starts, to_spreads = _whole_numbers(nodes[START_SPREAD])
    qualities = in_whole_lanes(nodes[QUALITY])
    keys = draw_keys(np.random.default_rng(len(kind)), walks)[: walks // len(qualities) * len(qualities)]
    table = np.zeros((len(levels), len(nodes[QUALITY]), len(biases), len(starts), len(count), len(times)))

    def fill(at: int) -> None:
        level = max(levels[at], 1)
        scaled = times * level**2
        steps = int(min(scaled[-1] + 10 * math.sqrt(scaled[-1]), 12 * len(kind) * level**2)) + 20 + 2 * level
        gammas = level**2 * gamma_densities(steps, scaled)
        for (bias_at, bias), (start_at, start) in itertools.product(enumerate(biases), enumerate(starts)):
            counts = lattice_paths.first_passages(
                keys, strength[kind], kind, place, bias, start, qualities / level, level, steps
            )
            chances = chances_of(counts[..., : len(nodes[QUALITY])])
            table[at, :, bias_at, start_at, : kind.max() + 1] = chances.T @ gammas

    list(pool.map(fill, reversed(range(len(levels)))))  # the highest take most of the time
    table = along_axes([to_thresholds, None, to_biases, to_spreads], table)
    densities = np.concatenate(
        [table / np.maximum(count, 1)[:, None], table.sum(axis=4, keepdims=True)], axis=4
    )
    return np.log(densities[..., :rows, :] + 1e-40)


def _whole_numbers(values: Floats, reach: float = 0) -> tuple[list[int], Floats]:
    """The whole numbers that values come to, after a triangular amount and rounding, and their shares."""
    levels = np.arange(math.floor(values.min() - reach + 1e-9), math.ceil(values.max() + reach - 1e-9) + 1)
    amounts = np.linspace(-1, 1, 801)
    shares = np.maximum(1 - np.abs(values[:, None, None] + reach * amounts - levels[:, None]), 0)
    return levels.tolist(), np.average(shares, axis=-1, weights=1 - np.abs(amounts))
