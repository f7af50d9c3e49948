"""Absolute evidence: orthogonal directions, which make a race of independent Poisson counters."""

import math
from typing import Any

import numpy as np

from ...data import Design
from ...data.arrays import Floats, Ints
from ..base import Decisions, Derived
from ..kernels.compiling import inlined, kernel
from ..kernels.lanes import WIDTH, absolute, load, maximum, spread, store
from ..kernels.special import LOG_2, Lanes, exp, log
from ..likelihood import Arrays
from ..parameters import LAG_SPREAD, LAPSE, PER_PARTICIPANT, Parameter
from .context import Context
from .convolution import Terms, convolve, nudged
from .counters import CHOICE_QUALITY, COUNTING, Counters
from .gamma import log_tail
from .walk import QUALITY, RATE, START_BIAS, START_SPREAD, STEP_RATE, THRESHOLD, WALK_LAG


class Race(Counters):
    """The first counter to reach `threshold` wins, so each finishes after a gamma time, of any real shape.

    The favoured alternative's threshold is smaller by the factor exp(−start_bias). On half of the trials,
    independently of the others, a counter's threshold is smaller by the factor exp(−start_spread).
    """

    kind = "race"
    description = "counts steps for each alternative, and chooses the first to reach a threshold"
    equations = (
        COUNTING,
        "Alternative j finishes after a Gamma(threshold, λ · p_j) time, where p_j is its chance of a step, "
        "and the first to finish is chosen.",
    )
    declared = (
        Parameter("threshold", "counts needed", "steps", "log", PER_PARTICIPANT, typical=4.0, spread=0.75),
        CHOICE_QUALITY,
        STEP_RATE,
        WALK_LAG,
        LAG_SPREAD,
        LAPSE,
        Parameter(
            "start_bias",
            "head start of the favoured alternative",
            "log ratio of thresholds",
            "identity",
            0.0,
            typical=0.0,
            spread=0.5,
            effect=0.3,
            variation=0.3,
            unset=0.0,
        ),
        Parameter(
            "start_spread",
            "head start that a counter has on half of the trials",
            "log ratio of thresholds",
            "log",
            0.0,
            typical=0.4,
            spread=0.7,
            unset=0.0,
            zero_allowed=True,
        ),
    )

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        rng = np.random.default_rng(keys[:4])
        target = self.draw_targets(design, rng)
        time = np.empty(len(design))
        choice = np.empty(len(design), np.int64)
        _run(
            rng,
            np.ascontiguousarray(values),
            cell,
            design.k,
            self.log_strengths(design, target),
            self.favoured(design),
            time,
            choice,
        )
        return Decisions(time, choice, target)

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        kinds, example = self.kinds(context.trials.design), context.cells.example
        arrays = {
            "kinds": np.stack(
                [kinds.strength[example], kinds.favoured[example], kinds.count[example]], axis=-1
            ),
            "any_response": np.array([not context.events.specific.all()], np.int64),
        }
        return _score, arrays, self.terms(context, kinds)

    def derived(self, design: Design) -> tuple[Derived, ...]:
        return (
            Derived(
                "pace",
                "time in which the threshold's worth of steps arrives",
                "s",
                ("threshold", "rate"),
                np.divide,
            ),
            Derived(
                "sensitivity",
                "quality × √threshold",
                "d′ × √2",
                ("threshold", "quality"),
                lambda threshold, quality: quality * np.sqrt(threshold),
            ),
        )


@kernel
def _run(
    rng: Any,
    values: Floats,
    cell: Ints,
    k: Ints,
    strength: Floats,
    favoured: np.ndarray,
    time: Floats,
    choice: Ints,
) -> None:
    for trial in range(len(cell)):
        row, best, weights = cell[trial], math.inf, 0.0
        for position in range(k[trial]):
            shape = values[row, THRESHOLD] * (
                math.exp(-values[row, START_BIAS]) if favoured[trial, position] else 1.0
            )
            if values[row, START_SPREAD] > 0 and rng.random() < 0.5:
                shape *= math.exp(-values[row, START_SPREAD])
            weight = (
                math.exp(values[row, QUALITY] * strength[trial, position])
                if strength[trial, position]
                else 1.0
            )
            finish, weights = rng.standard_gamma(shape) / weight, weights + weight
            if finish < best:
                best, choice[trial] = finish, position
        time[trial] = best * weights / values[row, RATE]


@inlined
def _log_sum(a: Lanes, b: Lanes) -> Lanes:
    return maximum(a, b) + log(1.0 + exp(-absolute(a - b)))


@inlined
def _counter(shape: float, log_gamma: float, log_x: Lanes, x: Lanes) -> tuple[Lanes, Lanes]:
    """log(t · density) and log(survival) of a gamma time t, at x = rate · t."""
    log_kernel = shape * log_x - x - log_gamma
    return log_kernel, log_tail(shape, x, log_kernel)


@kernel
def _score(
    values: Floats, kinds: Floats, any_response: Ints, *rest: np.ndarray
) -> tuple[float, Floats, Floats]:
    """An alternative wins at t with its own density times the survival of all the others."""
    probes, times = nudged(values, rest[0]), rest[1]
    width = kinds.shape[1]
    count = len(times)
    log_times = np.log(times)
    height = width + any_response[0]
    rows, survival = np.zeros((len(probes), height, count)), np.empty(count)
    for probe in range(len(probes)):
        cell, origin, weights = probe // (1 + len(rest[0])), probe * height * count, 0.0
        for kind in range(width):
            weights += kinds[cell, kind, 2] * math.exp(probes[probe, QUALITY] * kinds[cell, kind, 0])
        survival[:] = 0
        for kind in range(width):
            if not kinds[cell, kind, 2]:
                break
            log_rate = math.log(probes[probe, RATE] / weights) + probes[probe, QUALITY] * kinds[cell, kind, 0]
            shape = probes[probe, THRESHOLD] * math.exp(-probes[probe, START_BIAS] * kinds[cell, kind, 1])
            ahead, rate = shape * math.exp(-probes[probe, START_SPREAD]), math.exp(log_rate)
            log_gammas = math.lgamma(shape), math.lgamma(ahead)
            for at in range(0, count, WIDTH):
                log_x, x = load(log_times, at) + log_rate, load(times, at) * rate
                density, tail = _counter(shape, log_gammas[0], log_x, x)
                if ahead != shape:
                    other = _counter(ahead, log_gammas[1], log_x, x)
                    density = _log_sum(density, other[0]) - LOG_2
                    tail = _log_sum(tail, other[1]) - LOG_2
                store(rows, origin + kind * count + at, density - tail - load(log_times, at))
                store(survival, at, load(survival, at) + tail * kinds[cell, kind, 2])
        for at in range(0, count, WIDTH):
            either = spread(-1e300)
            for kind in range(width):
                if kinds[cell, kind, 2]:
                    wins = load(rows, origin + kind * count + at) + load(survival, at)
                    store(rows, origin + kind * count + at, wins)
                    if any_response[0]:
                        either = _log_sum(either, wins + log(spread(kinds[cell, kind, 2])))
            if any_response[0]:
                store(rows, origin + width * count + at, either)
    return convolve(values, rows, np.zeros(len(probes)), *rest)
