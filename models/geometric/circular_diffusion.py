"""The circular walk's limit for small steps: Brownian motion with drift in a disc (Smith, 2016).

With unit diffusion, radius a and drift μ, Girsanov's theorem gives the density of a report θ at time t as

    f(t, θ) = g(t / a²) / (2π a²) · exp(a μ cos θ − μ² t / 2),

where g is the density of the driftless exit time from the unit disc. If the drift vector varies across trials
as a round normal with SD η, the exponential becomes exp((η² a² + 2 a μ cos θ − μ² t) / 2v) / v, with v = 1 +
η² t.
"""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from ...data import Design
from ...data.arrays import Floats, Ints
from ...data.tasks import wrapped
from ...data.trials import UNKNOWN
from ..base import Decisions, Derived
from ..grid import Span
from ..kernels.compiling import inlined, kernel
from ..kernels.lanes import WIDTH, load, spread, store
from ..kernels.random import uniform
from ..kernels.special import Lanes, exp, log, polynomial
from ..kernels.spline import LOG
from ..likelihood import Arrays, Cells
from ..parameters import LAG_SPREAD, LAPSE, PER_PARTICIPANT, Parameter
from .circle import START, START_SPANS, Circular, Series, is_centred, set_out, von_mises
from .context import Context
from .convolution import Terms, convolve, nudged
from .disc_exits import SLOWEST_DECAY, exit_modes, log_density
from .walk import KVAM_2016, QUALITY, THRESHOLD, WALK_LAG

SMITH_2016 = (
    "Smith, P. L. (2016). Diffusion theory of decision making in continuous report. Psychological Review."
)
QUALITY_SPREAD = 2
KNEE = 0.15
QUANTILES = 8192
NEAR_ENOUGH, LARGEST_PULL = 1e-4, 1.5
_HALF_TURN = np.cos((np.arange(64) + 0.5) * np.pi / 64) - 1


class CircularDiffusion(Circular):
    """The report is where the process first meets the circle. It has no `rate`, which could not be
    identified.

    A `circular-walk` of radius R, concentration κ and rate λ approaches this model with threshold R / √(λ/2)
    and quality κ · √(λ/2).
    """

    kind = "circular-diffusion"
    citation = f"{KVAM_2016}\n{SMITH_2016}"
    description = "drifts and diffuses in a disc until it meets the edge, and reports where"
    equations = (
        "Evidence is a two-dimensional Brownian motion of unit diffusion, with a drift of length quality "
        "towards the stimulus (Smith, 2016). The report is the angle at which it first meets the circle of "
        "radius threshold.",
    )
    declared = (
        Parameter(
            "threshold", "radius of the bound (a)", "√s", "log", PER_PARTICIPANT, typical=1.3, spread=0.75
        ),
        Parameter("quality", "length of the drift vector (μ)", "1/√s", "log", PER_PARTICIPANT, typical=2.0),
        Parameter(
            "quality_spread",
            "SD across trials of each coordinate of the drift (η)",
            "1/√s",
            "log",
            0.0,
            typical=0.7,
            spread=0.8,
            unset=0.0,
            zero_allowed=True,
        ),
        WALK_LAG,
        LAG_SPREAD,
        LAPSE,
        *START,
    )

    def slowed(self, values: dict[str, float], factor: float) -> dict[str, float]:
        return values | {
            "threshold": values["threshold"] * factor**0.5,
            "quality": values["quality"] / factor**0.5,
        }

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        time, error = _run(np.ascontiguousarray(values), cell, keys, self.bearings(design), _exit_quantiles())
        return Decisions(time, np.full(len(keys), UNKNOWN), design.target.copy(), wrapped(error))

    def spans(self, cells: Cells) -> dict[str, Span]:
        if is_centred(cells):
            return {}
        return START_SPANS | {
            "threshold": Span(LOG, 0.0, (0.5, 3), (0.1, 15), 0.12),
            "quality": Span(LOG, 0.4, (0, 6), (0, 40), 0.15),
        }

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        if not is_centred(context.cells):
            return self.tabulated(context, None, 2, log_density)
        series = Series.of(2, 0, not context.events.specific.all())
        arrays = {
            "series": _exit_series(),
            "any_response": np.array([len(series.any_orders)]),
        }
        return _score, arrays, self.terms(context, series)

    def derived(self, design: Design) -> tuple[Derived, ...]:
        return (
            Derived(
                "precision",
                "threshold × quality, the concentration of reports",
                "κ",
                ("threshold", "quality"),
                np.multiply,
            ),
        )


@cache
def _exit_series() -> Floats:
    """log g(s) + 1/2s + SLOWEST_DECAY · s + 2 log y, which is smooth and bounded, in powers of 2y − 1.

    Here y = s / (s + KNEE). As s → 0, g(s) → exp(−1/2s) / s², which fixes the value at y = 0.
    """
    y = (1 - np.cos(np.linspace(0.75, 3.09, 400))) / 2
    s = np.minimum(KNEE * y / (1 - y), 150)
    y = s / (s + KNEE)
    smooth = np.log(exit_modes(s)[0]) + 0.5 / s + SLOWEST_DECAY * s + 2 * np.log(y)
    fitted = Chebyshev.fit(
        2 * np.append(y, 0) - 1, np.append(smooth, -2 * math.log(KNEE)), 13, domain=[-1, 1]
    )
    return np.asarray(fitted.convert(kind=Polynomial).coef)


@cache
def _exit_quantiles() -> Floats:
    """Exit times at evenly spaced values of the logit of the distribution function, from −18 to 18."""
    times = np.geomspace(0.02, 9, 40_000)
    below = np.cumsum(masses := exit_modes(times)[0] * np.gradient(times)) - masses / 2
    above = np.cumsum(masses[::-1])[::-1] - masses / 2
    return np.interp(np.linspace(-18, 18, QUANTILES + 1), np.log(np.abs(below / above)), times)


@kernel
def _run(
    values: Floats, cell: Ints, keys: Ints, bearings: Floats, quantiles: Floats
) -> tuple[Floats, Floats]:
    """A walk on spheres, which has no time step to bias it.

    From any point, the exit from a small disc around it has a von Mises angle and an independent time, drawn
    by thinning the driftless time. From the centre, a weak drift needs only one disc.
    """
    times, errors = np.zeros(len(keys)), np.zeros(len(keys))
    for trial, key in enumerate(keys):
        row, radius = cell[trial], values[cell[trial], THRESHOLD]
        drift, heading, along, across, counter = set_out(
            values, row, values[row, QUALITY], values[row, QUALITY_SPREAD], bearings[trial], key
        )
        pull = drift * radius
        while along * along + across * across < (1 - NEAR_ENOUGH) ** 2:
            disc = min(1 - math.sqrt(along * along + across * across), LARGEST_PULL / max(pull, 1e-9))
            cosine, sine, counter = von_mises(pull * disc, key, counter)
            while True:
                chance = uniform(key, counter)
                keep = uniform(key, counter + 1)
                counter = counter + 2
                place = min(max((math.log(chance / (1 - chance)) + 18) / 36, 0), 1 - 1e-9) * QUANTILES
                time = quantiles[int(place)] + (place - int(place)) * (
                    quantiles[int(place) + 1] - quantiles[int(place)]
                )
                cost = (pull * disc) ** 2 * time / 2
                if keep < 1 - cost or keep < math.exp(-cost):
                    break
            along, across = along + disc * cosine, across + disc * sine
            times[trial] += time * (disc * radius) ** 2
        errors[trial] = heading + math.atan2(across, along)
    return times, errors


@inlined
def _log_mean_exp_cos(x: Lanes) -> Lanes:
    """log I0(x), by the trapezoid rule."""
    mean = spread(0.0)
    for drop in _HALF_TURN:
        mean += exp(x * drop)
    return x + log(mean * (1 / len(_HALF_TURN)))


@kernel
def _score(
    values: Floats, series: Floats, any_response: Ints, *rest: np.ndarray
) -> tuple[float, Floats, Floats]:
    probes, times = nudged(values, rest[0]), rest[1]
    count, height = len(times), 2 + any_response[0]
    rows = np.empty((len(probes), height, count))
    for probe in range(len(probes)):
        radius = probes[probe, THRESHOLD]
        drift = probes[probe, QUALITY]
        variance = probes[probe, QUALITY_SPREAD] ** 2
        for at in range(0, count, WIDTH):
            time, origin = load(times, at), probe * height * count + at
            s, widened = time * radius**-2, 1.0 + variance * time
            y = s / (s + KNEE)
            level = (
                polynomial(series, 2.0 * y - 1.0)
                - 0.5 / s
                - SLOWEST_DECAY * s
                - log(y * y * widened * radius**2)
            )
            level += (variance * radius**2 - drift**2 * time) / (2.0 * widened)
            store(rows, origin, level - math.log(2 * math.pi))
            store(rows, origin + count, radius * drift / widened)
            if any_response[0]:
                store(rows, origin + 2 * count, level + _log_mean_exp_cos(radius * drift / widened))
    return convolve(values, rows, np.zeros(len(probes)), *rest)
