"""From the density of decisions to the likelihood of responses, for every geometric model.

A model gives each cell some rows G[m](t), at times evenly spaced in log t, and each event some weights, with

    log f(t, response) = Σ over m of weight[m] · G[m](t).

For a choice that is one row; on a circle, a few terms of a Fourier series. The lag is then integrated out by
the trapezoid rule, which converges exponentially for such smooth integrands. Its nodes are evenly spaced in
t, but crowd towards t = 0, where a density may start abruptly.

The rows are cheap beside the sum over trials, so their slopes come from nudging each free parameter in turn.
"""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...data.arrays import Floats, Ints, offsets_of, unroll
from ..events import Events, scatter
from ..kernels.compiling import inlined, kernel
from ..kernels.lag import ENDLESS, LAG, LAG_SPREAD, LAPSE, lag_chance, log_wait, with_lapses
from ..kernels.lanes import WIDTH, if_below, load, spread, store, total
from ..kernels.special import NORMAL_PEAK, exp
from ..likelihood import Arrays, Cells

LOG_SPACING = 0.1  # of the rows' times; before the first, rows are extended as powers of t
CROWDING, CROWDED_NODES = 2.0, 16
REACH = 5.5  # standard deviations of log lag
NUDGE = 1e-6


@dataclass(frozen=True, eq=False)
class Terms:
    """For each event, the first of its rows and their weights, and the log of a constant factor."""

    first_row: Ints
    weights: Floats
    counts: Ints
    log_factor: Floats


def row_times(events: Events, earliest: float) -> Floats:
    count = math.log(max(events.horizon.max(), 10 * earliest) / earliest) / LOG_SPACING + 3
    return earliest * np.exp(LOG_SPACING * np.arange(math.ceil(count / WIDTH) * WIDTH))


def lay_out(
    events: Events, cells: Cells, terms: Terms, spacing: float, earliest: float
) -> tuple[Ints, Arrays]:
    """Each event's slot, and the arguments of `convolve` that follow the rows."""
    cell, horizon = cells.index[events.trial], events.horizon
    place = (
        np.arange(math.ceil((horizon.max() / spacing + CROWDED_NODES + 1) / WIDTH) * WIDTH) - CROWDED_NODES
    ) / CROWDING
    plunge = np.exp(
        -place - 5.5
    )  # the first few nodes reach down to 1e-9 of a spacing, for gamma shapes below 1
    times = spacing * CROWDING * np.logaddexp(0, place - plunge)
    lengths = -(-np.searchsorted(times, horizon) // WIDTH) * WIDTH
    slots, cell_slots = events.slots_by_cell(cell, horizon)
    packed = partial(scatter, slots, cell_slots[-1])
    fixed_lag = cells.is_zero(LAG) or cells.is_zero(LAG_SPREAD)
    lengths = lengths * (not fixed_lag)
    starts, cell_nodes = offsets_of(packed(lengths)), np.zeros(len(cells), np.int64)
    np.maximum.at(cell_nodes, cell, lengths)
    event, node = unroll(lengths)
    waits = []
    for end in (events.earliest, events.latest):
        waits.append(np.full(starts[-1], -ENDLESS, np.float32))
        waits[-1][starts[slots][event] + node] = log_wait(
            np.where(np.isinf(end), 0, end)[event] - times[node]
        )
    return slots, {
        "free": np.array(
            [column for column in np.flatnonzero(cells.free) if not LAG <= column <= LAPSE], np.int64
        ),
        "row_start": np.array([earliest]),
        "times": times,
        "log_widths": math.log(spacing) - np.logaddexp(0, plunge - place) + np.log1p(plunge),
        "cell_slots": cell_slots,
        "cell_nodes": cell_nodes,
        "starts": starts,
        "latest": packed(horizon),
        "exact": packed(events.exact.astype(np.int64), 1),
        "weight": packed(events.weight),
        "guess": packed(events.guess, 1),
        "unbounded": packed(events.unbounded.astype(float)),
        "first_row": packed(terms.first_row),
        "counts": packed(terms.counts),
        "weights": packed(terms.weights),
        "log_factor": packed(terms.log_factor),
        "shortest": waits[0][: starts[-1] * (not events.exact.all())].copy(),
        "longest": waits[1],
    }


@kernel
def nudged(values: Floats, free: Ints) -> Floats:
    """Each cell's values, followed by a copy for each free parameter in which that one is a little larger."""
    probes = np.empty((len(values) * (1 + len(free)), values.shape[1]))
    for probe in range(len(probes)):
        cell, which = divmod(probe, 1 + len(free))
        for column in range(values.shape[1]):
            probes[probe, column] = values[cell, column]
        if which:
            probes[probe, free[which - 1]] += _nudge(values[cell, free[which - 1]])
    return probes


@inlined
def _nudge(value: float) -> float:
    return NUDGE * max(abs(value), 0.01)


@inlined
def _interpolation(
    time: float, earliest: float, count: int
) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The first of four row times around a time, their cubic weights, and those weights' slopes in log t."""
    place = min(math.log(time / earliest) / LOG_SPACING, count - 1.0)
    if place < 0:
        return 0, (1 - place, place, 0.0, 0.0), (-1 / LOG_SPACING, 1 / LOG_SPACING, 0.0, 0.0)
    first = min(max(int(place) - 1, 0), count - 4)
    a, b, c, d, scale = (
        place - first,
        place - first - 1,
        place - first - 2,
        place - first - 3,
        1 / LOG_SPACING,
    )
    slopes = (
        -(b * c + b * d + c * d) / 6 * scale,
        (a * c + a * d + c * d) / 2 * scale,
        -(a * b + a * d + b * d) / 2 * scale,
        (a * b + a * c + b * c) / 6 * scale,
    )
    return first, (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6), slopes


@kernel
def convolve(
    values: Floats, rows: Floats, penalties: Floats, free: Ints, row_start: Floats, times: Floats,
    log_widths: Floats, cell_slots: Ints, cell_nodes: Ints, starts: Ints, latest: Floats, exact: Ints,
    weight: Floats, guess: Floats, unbounded: Floats, first_row: Ints, counts: Ints, weights: Floats,
    log_factor: Floats, shortest: Floats, longest: Floats,
) -> tuple[float, Floats, Floats]:  # fmt: skip
    """`rows` and `penalties` are for the values that `nudged` gives."""
    (_, height, coarse), nodes, zero = rows.shape, len(times), spread(0.0)
    gradient, log_mass, result, penalty = np.zeros(values.shape), np.empty(len(weight)), zero, 0.0
    fine, by_fine, by_row = np.empty((height, nodes)), np.empty((height, nodes)), np.empty((height, coarse))
    nearest, cubic = np.empty(nodes, np.uint64), np.empty((nodes, 4))
    for node in range(nodes if len(longest) else 0):
        nearest[node], live, _ = _interpolation(times[node], row_start[0], coarse)
        cubic[node, 0], cubic[node, 1], cubic[node, 2], cubic[node, 3] = live
    masses, lag_slopes, parts, windows = (
        np.empty(WIDTH),
        np.empty((2, WIDTH, WIDTH)),
        np.empty((WIDTH, nodes)),
        np.empty((WIDTH, 2), np.int64),
    )
    density = 1 / (times[-1] - times[-2])
    for cell in range(len(values)):
        base, used = cell * (1 + len(free)), cell_nodes[cell]
        for row in range(height):
            for node in range(used):
                at, value = nearest[node], 0.0
                for corner in range(4):
                    value += cubic[node, corner] * rows[base, row, at + np.uint64(corner)]
                fine[row, node], by_fine[row, node] = value, 0
        by_row[:] = 0
        lag, variability = values[cell, LAG], values[cell, LAG_SPREAD]
        centre, sharpness = spread(math.log(max(lag, 1e-9))), spread(1 / max(variability, 1e-9))
        longest_lag, shortest_lag = lag * math.exp(REACH * variability), lag * math.exp(-REACH * variability)
        by_centre = by_spread = by_lapse = zero
        for block in range(cell_slots[cell], cell_slots[cell + 1], WIDTH):
            for lane in range(WIDTH):
                slot, mass, centre_slope, spread_slope = block + lane, zero, zero, zero
                row, count, origin = first_row[slot], counts[slot], starts[slot]
                if not len(longest):  # the lag is fixed
                    masses[lane] = lag_slopes[0, lane, 0] = 0.0
                    if latest[slot] > lag:
                        first, live, slopes = _interpolation(latest[slot] - lag, row_start[0], coarse)
                        value, slope = log_factor[slot], 0.0
                        for term in range(count):
                            for corner in range(4):
                                value += (
                                    weights[slot, term]
                                    * live[corner]
                                    * rows[base, row + term, first + corner]
                                )
                                slope += (
                                    weights[slot, term]
                                    * slopes[corner]
                                    * rows[base, row + term, first + corner]
                                )
                        masses[lane] = math.exp(max(value, -200))
                        lag_slopes[0, lane, 0] = -masses[lane] * slope / (latest[slot] - lag)
                    continue
                low = (latest[slot] - longest_lag) * density if exact[slot] else 0.0
                low = int(low + CROWDED_NODES - 1) // WIDTH * WIDTH if low > 2 * CROWDING else 0
                high = min(
                    int(max(latest[slot] - shortest_lag, 0) * density) + CROWDED_NODES + 2,
                    starts[slot + 1] - origin,
                )
                windows[lane, 0], windows[lane, 1] = low, high
                for node in range(low, high, WIDTH):
                    log_part, wait = load(log_widths, node) + log_factor[slot], load(longest, origin + node)
                    for term in range(count):
                        log_part += load(fine, (row + term) * nodes + node) * weights[slot, term]
                    if exact[slot]:
                        z = (wait - centre) * sharpness
                        part = if_below(
                            wait,
                            -0.5 * ENDLESS,
                            0.0,
                            exp(log_part - 0.5 * z * z - wait) * (sharpness * NORMAL_PEAK),
                        )
                        centre_slope += part * z * sharpness
                        spread_slope += part * (z * z - 1.0)
                    else:
                        decided, chance = (
                            exp(log_part),
                            lag_chance(load(shortest, origin + node), wait, centre, sharpness),
                        )
                        part = decided * chance[0]
                        centre_slope += decided * chance[1]
                        spread_slope += decided * chance[2]
                    mass += part
                    store(parts, lane * nodes + node, part)
                masses[lane] = total(mass) + unbounded[slot]
                store(lag_slopes, lane * WIDTH, centre_slope)
                store(lag_slopes, (WIDTH + lane) * WIDTH, spread_slope)

            logs, by_mass, lapse_slope = with_lapses(
                load(masses, 0), load(guess, block), spread(values[cell, LAPSE]), load(weight, block)
            )
            store(log_mass, block, logs)
            result += logs * load(weight, block)
            by_lapse += lapse_slope
            store(masses, 0, by_mass if len(longest) else by_mass * load(masses, 0))
            store(lag_slopes, WIDTH * WIDTH, load(lag_slopes, WIDTH * WIDTH) if len(longest) else by_mass)
            for lane in range(WIDTH):
                slot, pull = block + lane, masses[lane]
                if not len(longest):
                    if latest[slot] > lag:
                        first, live, _ = _interpolation(latest[slot] - lag, row_start[0], coarse)
                        gradient[cell, LAG] += lag_slopes[1, 0, lane] * lag_slopes[0, lane, 0]
                        for term in range(counts[slot]):
                            for corner in range(4):
                                by_row[first_row[slot] + term, first + corner] += (
                                    pull * weights[slot, term] * live[corner]
                                )
                    continue
                by_centre += load(lag_slopes, lane * WIDTH) * pull
                by_spread += load(lag_slopes, (WIDTH + lane) * WIDTH) * pull
                for term in range(counts[slot]):
                    at, share = (first_row[slot] + term) * nodes, pull * weights[slot, term]
                    for node in range(windows[lane, 0], windows[lane, 1], WIDTH):
                        store(
                            by_fine,
                            at + node,
                            load(by_fine, at + node) + load(parts, lane * nodes + node) * share,
                        )

        gradient[cell, LAG] += total(by_centre) / max(lag, 1e-9)
        gradient[cell, LAG_SPREAD], gradient[cell, LAPSE] = total(by_spread * sharpness), total(by_lapse)
        for row in range(height):
            for node in range(used):
                for corner in range(4):
                    by_row[row, nearest[node] + np.uint64(corner)] += cubic[node, corner] * by_fine[row, node]
        penalty += penalties[base]
        for which, column in enumerate(free):
            change, size = zero, height * coarse
            for at in range(0, size, WIDTH):
                change += load(by_row, at) * (
                    load(rows, (base + 1 + which) * size + at) - load(rows, base * size + at)
                )
            gradient[cell, column] = (total(change) - penalties[base + 1 + which] + penalties[base]) / _nudge(
                values[cell, column]
            )
    return total(result) - penalty, gradient, log_mass
