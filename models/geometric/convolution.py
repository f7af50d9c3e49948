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
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints, offsets_of, unroll
from ..events import Events, scatter
from ..kernels.compiling import inlined, kernel
from ..kernels.lag import ENDLESS, LAG, LAG_SPREAD, LAPSE, lag_chance, lag_density, log_wait, with_lapses
from ..kernels.lanes import WIDTH, load, spread, store, total
from ..kernels.special import exp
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
        "latest": packed(horizon),
        "exact": packed(events.exact.astype(np.int64), 1),
        "weight": packed(events.weight),
        "guess": packed(events.guess, 1),
        "unbounded": packed(events.unbounded.astype(float)),
        "first_row": packed(terms.first_row),
        "counts": packed(terms.counts),
        "weights": packed(terms.weights),
        "log_factor": packed(terms.log_factor),
        "starts": starts,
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
    a = place - first
    b = place - first - 1
    c = place - first - 2
    d = place - first - 3
    scale = 1 / LOG_SPACING
    slopes = (
        -(b * c + b * d + c * d) / 6 * scale,
        (a * c + a * d + c * d) / 2 * scale,
        -(a * b + a * d + b * d) / 2 * scale,
        (a * b + a * c + b * c) / 6 * scale,
    )
    return first, (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6), slopes


class Slots(NamedTuple):
    """The events in their slots, as `lay_out` gives them."""

    latest: Floats
    exact: Ints
    weight: Floats
    guess: Floats
    unbounded: Floats
    first_row: Ints
    counts: Ints
    weights: Floats
    log_factor: Floats
    starts: Ints
    shortest: Floats
    longest: Floats


@kernel
def convolve(
    values: Floats, rows: Floats, penalties: Floats, free: Ints, row_start: Floats, times: Floats,
    log_widths: Floats, cell_slots: Ints, cell_nodes: Ints, *events: np.ndarray,
) -> tuple[float, Floats, Floats]:  # fmt: skip
    """`rows` and `penalties` are for the values that `nudged` gives."""
    (_, height, coarse), nodes, slots = rows.shape, len(times), Slots(*events)
    gradient, log_mass, result = np.zeros(values.shape), np.empty(len(slots.weight)), 0.0
    fine, by_fine, by_row = np.empty((height, nodes)), np.empty((height, nodes)), np.empty((height, coarse))
    scratch = (
        np.empty(WIDTH),
        np.empty((2, WIDTH, WIDTH)),
        np.empty((WIDTH, nodes)),
        np.empty((WIDTH, 2), np.int64),
    )
    nearest, cubic = np.empty(nodes, np.uint64), np.empty((nodes, 4))
    for node in range(cell_nodes.max()):
        nearest[node], live, _ = _interpolation(times[node], row_start[0], coarse)
        cubic[node, 0], cubic[node, 1], cubic[node, 2], cubic[node, 3] = live
    for cell in range(len(values)):
        base, span = cell * (1 + len(free)), (cell_slots[cell], cell_slots[cell + 1])
        for row in range(height):
            for node in range(cell_nodes[cell]):
                value = 0.0
                for corner in range(4):
                    value += cubic[node, corner] * rows[base, row, nearest[node] + np.uint64(corner)]
                fine[row, node], by_fine[row, node] = value, 0
        by_row[:] = 0
        if len(slots.longest):
            result += _varying_lag(
                values[cell], slots, span, times, log_widths, fine, scratch, log_mass, gradient[cell], by_fine
            )
        else:
            result += _fixed_lag(
                values[cell],
                slots,
                span,
                row_start[0],
                rows[base],
                scratch[0],
                log_mass,
                gradient[cell],
                by_row,
            )
        for row in range(height):
            for node in range(cell_nodes[cell]):
                for corner in range(4):
                    by_row[row, nearest[node] + np.uint64(corner)] += cubic[node, corner] * by_fine[row, node]
        result -= penalties[base]
        for which, column in enumerate(free):
            change, size, probe = spread(0.0), height * coarse, base + 1 + which
            for at in range(0, size, WIDTH):
                change += load(by_row, at) * (load(rows, probe * size + at) - load(rows, base * size + at))
            gradient[cell, column] = (total(change) - penalties[probe] + penalties[base]) / _nudge(
                values[cell, column]
            )
    return result, gradient, log_mass


@inlined
def _score_block(
    lapse: float, slots: Slots, block: int, masses: Floats, log_mass: Floats, gradient: Floats
) -> float:
    """Mix in lapses for eight events. Returns their log likelihood, and turns `masses` into its slopes in
    them.
    """
    weight = load(slots.weight, block)
    logs, by_mass, by_lapse = with_lapses(load(masses, 0), load(slots.guess, block), spread(lapse), weight)
    store(log_mass, block, logs)
    store(masses, 0, by_mass)
    gradient[LAPSE] += total(by_lapse)
    return total(logs * weight)


@inlined
def _density_at(time: float, earliest: float, rows: Floats, slots: Slots, slot: int) -> float:
    if time <= 0:
        return 0.0
    first, live, _ = _interpolation(time, earliest, rows.shape[1])
    value = slots.log_factor[slot]
    for term in range(slots.counts[slot]):
        for corner in range(4):
            value += (
                slots.weights[slot, term] * live[corner] * rows[slots.first_row[slot] + term, first + corner]
            )
    return math.exp(max(value, -200))


@inlined
def _fixed_lag(
    values: Floats, slots: Slots, span: tuple[int, int], earliest: float, rows: Floats, masses: Floats,
    log_mass: Floats, gradient: Floats, by_row: Floats,
) -> float:  # fmt: skip
    """One cell's log likelihood, where each decision came exactly `lag` before its response."""
    result = 0.0
    for block in range(span[0], span[1], WIDTH):
        for lane in range(WIDTH):
            masses[lane] = _density_at(
                slots.latest[block + lane] - values[LAG], earliest, rows, slots, block + lane
            )
        densities = load(masses, 0)
        result += _score_block(values[LAPSE], slots, block, masses, log_mass, gradient)
        store(masses, 0, load(masses, 0) * densities)
        for slot in range(block, block + WIDTH):
            time = slots.latest[slot] - values[LAG]
            if time > 0:
                first, live, slopes = _interpolation(time, earliest, rows.shape[1])
                for term in range(slots.counts[slot]):
                    row, pull = slots.first_row[slot] + term, masses[slot - block] * slots.weights[slot, term]
                    for corner in range(4):
                        by_row[row, first + corner] += pull * live[corner]
                        gradient[LAG] -= pull * slopes[corner] * rows[row, first + corner] / time
    return result


@inlined
def _varying_lag(
    values: Floats, slots: Slots, span: tuple[int, int], times: Floats, log_widths: Floats, fine: Floats,
    scratch: tuple, log_mass: Floats, gradient: Floats, by_fine: Floats,
) -> float:  # fmt: skip
    """One cell's log likelihood, summing for each event over the nodes that its lag can reach."""
    (masses, lag_slopes, parts, windows), nodes, zero = scratch, len(times), spread(0.0)
    lag, variability, nodes_a_second = values[LAG], values[LAG_SPREAD], 1 / (times[-1] - times[-2])
    centre, sharpness = spread(math.log(lag)), spread(1 / variability)
    longest_lag, shortest_lag = lag * math.exp(REACH * variability), lag * math.exp(-REACH * variability)
    result, by_centre, by_spread = 0.0, zero, zero
    for block in range(span[0], span[1], WIDTH):
        for lane in range(WIDTH):
            slot, mass, centre_slope, spread_slope = block + lane, zero, zero, zero
            row, origin, exact = slots.first_row[slot], slots.starts[slot], slots.exact[slot]
            soonest = (slots.latest[slot] - longest_lag) * nodes_a_second if exact else 0.0
            low = int(soonest + CROWDED_NODES - 1) // WIDTH * WIDTH if soonest > 2 * CROWDING else 0
            high = int(max(slots.latest[slot] - shortest_lag, 0) * nodes_a_second) + CROWDED_NODES + 2
            windows[lane, 0], windows[lane, 1] = low, min(high, slots.starts[slot + 1] - origin)
            for node in range(low, windows[lane, 1], WIDTH):
                log_decided, wait = (
                    load(log_widths, node) + slots.log_factor[slot],
                    load(slots.longest, origin + node),
                )
                for term in range(slots.counts[slot]):
                    log_decided += load(fine, (row + term) * nodes + node) * slots.weights[slot, term]
                if exact:
                    part = lag_density(wait, centre, sharpness, log_decided)
                else:
                    decided = exp(log_decided)
                    chance = lag_chance(load(slots.shortest, origin + node), wait, centre, sharpness)
                    part = decided * chance[0], decided * chance[1], decided * chance[2]
                mass += part[0]
                centre_slope += part[1]
                spread_slope += part[2]
                store(parts, lane * nodes + node, part[0])
            masses[lane] = total(mass) + slots.unbounded[slot]
            store(lag_slopes, lane * WIDTH, centre_slope)
            store(lag_slopes, (WIDTH + lane) * WIDTH, spread_slope)
        result += _score_block(values[LAPSE], slots, block, masses, log_mass, gradient)
        for lane in range(WIDTH):
            slot, pull = block + lane, masses[lane]
            by_centre += load(lag_slopes, lane * WIDTH) * pull
            by_spread += load(lag_slopes, (WIDTH + lane) * WIDTH) * pull
            for term in range(slots.counts[slot]):
                at, share = (slots.first_row[slot] + term) * nodes, pull * slots.weights[slot, term]
                for node in range(windows[lane, 0], windows[lane, 1], WIDTH):
                    store(
                        by_fine,
                        at + node,
                        load(by_fine, at + node) + load(parts, lane * nodes + node) * share,
                    )
    gradient[LAG], gradient[LAG_SPREAD] = total(by_centre) / lag, total(by_spread) / variability
    return result
