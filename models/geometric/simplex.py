"""Relative evidence: K directions with the cosine −1/(K − 1), and a walk on their lattice."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np

from ...data import Design, InputError, Trials
from ...data.arrays import Floats, Ints, distinct_rows
from ..base import Decisions, Derived
from ..grid import Span, along_axes
from ..kernels.lanes import WIDTH
from ..kernels.random import draw_keys
from ..kernels.spline import LOG
from ..likelihood import Arrays, Cells, Plan
from ..parameters import LAG_SPREAD, LAPSE, PER_PARTICIPANT, Parameter
from . import lattice_paths
from .convolution import Terms
from .counters import CHOICE_QUALITY, COUNTING, Counters
from .geometry import gamma_densities
from .tables import RATE_SPAN, whole_span
from .walk import QUALITY, RATE, START_BIAS, START_SPREAD, STEP_RATE, THRESHOLD, WALK_LAG, Context

MOST_SETTINGS = 128
ROUGH_WALKS, FEWEST_WALKS, WALKS_A_TRIAL = 2**15, 2**21, 256


class Simplex(Counters):
    """A step for one alternative takes 1/(K − 1) from each of the others: max-minus-average on counts.

    On any one trial the threshold and head starts are whole numbers of steps. A threshold of 2.3 is 2 on 70%
    of trials and 3 on the rest, and one below 1 acts as 1. The favoured alternative starts `start_bias` steps
    ahead. Each alternative, independently, starts `start_spread` steps ahead on half of the trials.
    """

    kind = "simplex"
    description = (
        "weighs each alternative against the others, and chooses the first whose balance reaches a threshold"
    )
    equations = (
        COUNTING,
        "The walk stops when an alternative's count, less the mean count of the others, reaches the threshold. "
        "A threshold between two whole numbers is one or the other from trial to trial.",
    )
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
    )

    def check(self, trials: Trials) -> None:
        super().check(trials)
        if (count := len(distinct_rows(self.conditions(trials.design))[0])) > MOST_SETTINGS:
            raise InputError(
                f"the trials have {count:,} combinations of K and strengths, and simplex takes {MOST_SETTINGS} at most. "
                "Round the strengths with `derive`, or use race."
            )

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        rng = np.random.default_rng(keys[:4])
        target, favoured = self.draw_targets(design, rng), self.favoured(design)
        favoured = np.where(favoured.any(axis=1), favoured.argmax(axis=1), -1)
        steps, choice = lattice_paths.run(
            np.ascontiguousarray(values), cell, keys, design.k, self.log_strengths(design, target), favoured
        )
        time = np.where(steps > 0, rng.standard_gamma(steps) / values[cell, RATE], np.inf)
        return Decisions(time, choice, target, latent={"steps": steps})

    def spans(self, cells: Cells) -> dict[str, Span]:
        return {
            "threshold": whole_span((0, 10), (0, 40)),
            "quality": Span(LOG, 0.2, (0, 5), (0, 30), 0.12),
            "rate": RATE_SPAN,
            "start_bias": whole_span((-2, 2), (-12, 12)),
            "start_spread": whole_span((0, 4), (0, 12)),
        }

    def simulations(self, trials: Trials, rough: bool) -> Plan:
        wanted = WALKS_A_TRIAL * len(trials) / len(distinct_rows(self.conditions(trials.design))[0])
        return {"streams": ROUGH_WALKS if rough else max(2 ** math.ceil(math.log2(wanted)), FEWEST_WALKS)}

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        kinds = self.kinds(context.trials.design)
        setting, rows = (
            kinds.as_columns()[context.cells.example],
            kinds.count.shape[1] + (not context.events.specific.all()),
        )
        log_density = partial(_log_density, context.plan["streams"], rows)
        return *context.tabulated(self, RATE, setting, np.ones(rows), log_density), self.terms(context, kinds)

    def derived(self, design: Design) -> tuple[Derived, ...]:
        return (
            Derived(
                "pace",
                "threshold² / rate, the walk's time scale",
                "s",
                ("threshold", "rate"),
                lambda threshold, rate: threshold**2 / rate,
            ),
            Derived(
                "sensitivity",
                "threshold × quality",
                "log odds of being right, at K = 2",
                ("threshold", "quality"),
                np.multiply,
            ),
        )


def _log_density(walks: int, rows: int, setting: Floats, nodes: list[Floats], times: Floats) -> Floats:
    """Shaped (thresholds, qualities, biases, spreads, rows, times)."""
    strength, favoured, count = setting.reshape(3, -1)
    kind = np.repeat(np.arange(len(count)), count.astype(int))
    place = int(np.argmax(favoured[kind])) if favoured.any() else -1
    (levels, to_thresholds), (biases, to_biases), (starts, to_spreads) = (
        _whole_numbers(nodes[column]) for column in (THRESHOLD, START_BIAS, START_SPREAD)
    )
    qualities = nodes[QUALITY]
    # The spare lanes draw at lower qualities, whose longer walks fill in the tails.
    padded = np.append(qualities, qualities.min() * np.linspace(0.5, 1, -len(qualities) % WIDTH))
    steps = (
        int(min(times[-1] + 10 * math.sqrt(times[-1]), 12 * len(kind) * levels[-1] ** 2))
        + 20
        + 2 * levels[-1]
    )
    keys = draw_keys(np.random.default_rng(len(kind)), walks)[: walks // len(padded) * len(padded)]
    gammas, table = gamma_densities(steps, times), []
    for bias, head_start in itertools.product(biases, starts):
        chances = lattice_paths.first_passages(
            keys, strength[kind], kind, place, bias, head_start, padded, levels[0], levels[-1], steps
        )
        table.append(np.moveaxis(chances[..., : len(qualities)], (3, 2), (1, 2)) @ gammas)
    by_kind = np.moveaxis(np.reshape(table, (len(biases), len(starts), *table[0].shape)), (0, 1), (2, 3))
    by_kind = along_axes([to_thresholds, None, to_biases, to_spreads], by_kind)
    densities = np.zeros((*by_kind.shape[:4], len(count) + 1, len(times)))
    densities[..., : by_kind.shape[4], :] = by_kind / count[: by_kind.shape[4], None]
    densities[..., -1, :] = by_kind.sum(axis=4)
    return np.log(densities[..., :rows, :] + 1e-40)


def _whole_numbers(values: Floats) -> tuple[list[int], Floats]:
    """The whole numbers that some values lie among, and the matrix that mixes them."""
    levels = np.arange(math.floor(values.min() + 1e-9), math.ceil(values.max() - 1e-9) + 1)
    return levels.tolist(), np.maximum(1 - np.abs(values[:, None] - levels), 0)
