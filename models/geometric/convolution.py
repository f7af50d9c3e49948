"""From the density of decisions to the likelihood of responses, for every geometric model.

A model gives each cell some rows G[m](t), at the times of `row_times`, and each event some weights, with

    log f(t, response) = Σ over m of weight[m] · G[m](t).

For a choice that is one row; on a circle, a few terms of a Fourier series. The lag is then integrated out by
the trapezoid rule, which converges exponentially for such smooth integrands. Its nodes are evenly spaced in
t, but crowd towards t = 0, where a density may start abruptly.

Only the rows that a cell's events need are used, and only as far in time as they need them.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints, offsets_of, unroll
from ..events import Events, scatter
from ..kernels.bands import band_of, times_band
from ..kernels.compiling import inlined, kernel, uncounted
from ..kernels.lag import ENDLESS, LAG, LAG_SPREAD, LAPSE, lag_chance, lag_density, log_wait, with_lapses
from ..kernels.lanes import WIDTH, load, padded, spread, store, total
from ..kernels.special import exp
from ..likelihood import Arrays, Cells
from .row_times import RowTimes, interpolation, interpolation_matrix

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

    @classmethod
    def single(cls, row: Ints, log_factor: Floats | float = 0.0) -> "Terms":
        """One row for each event."""
        return cls(row, np.ones((len(row), 1)), np.ones(len(row), np.int64), np.zeros(len(row)) + log_factor)


class Layout(NamedTuple):
    """The arguments that every geometric kernel ends with. Those from `latest` on have a slot an event.

    A cell needs `row_reach[cell, row]` of a row's times, and `row_nodes[cell, row]` of the nodes. `free` has
    the columns whose slopes come through the rows. If it is empty, that work is skipped.
    """

    free: Ints
    row_times: Floats
    early: Ints
    times: Floats
    log_widths: Floats
    to_nodes: Ints
    to_node_entries: Floats
    from_nodes: Ints
    from_node_entries: Floats
    cell_slots: Ints
    row_reach: Ints
    row_nodes: Ints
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


def latest_by_row(events: Events, cells: Cells, terms: Terms, values: np.ndarray) -> np.ndarray:
    """The largest of the events' values for each cell and row, and 0 where no event needs the row."""
    event, term = unroll(terms.counts)
    row = terms.first_row[event] + term
    largest = np.zeros((len(cells), row.max() + 1), values.dtype)
    np.maximum.at(largest, (cells.index[events.trial[event]], row), values[event])
    return largest


def lay_out(
    events: Events, cells: Cells, terms: Terms, spacing: float, rows: RowTimes
) -> tuple[Ints, Arrays]:
    """Each event's slot, and the fields of a `Layout`."""
    cell, horizon = cells.index[events.trial], events.horizon
    nodes = np.arange(padded(math.ceil(horizon.max() / spacing + CROWDED_NODES + 1)))
    place = (nodes - CROWDED_NODES) / CROWDING
    plunge = np.exp(-place - 5.5)  # the first nodes reach down to 1e-9 of a spacing, for gamma shapes below 1
    times = spacing * CROWDING * np.logaddexp(0, place - plunge)
    lengths = padded(np.searchsorted(times, horizon))
    slots, cell_slots = events.slots_by_cell(cell, horizon)
    packed = partial(scatter, slots, cell_slots[-1])
    fixed_lag = cells.is_zero(LAG) or cells.is_zero(LAG_SPREAD)
    lengths = lengths * (not fixed_lag)
    starts = offsets_of(packed(lengths))
    reach = rows.reach(np.maximum(horizon, times[np.maximum(lengths - 1, 0)]))
    to_nodes = interpolation_matrix(times, *rows)
    event, node = unroll(lengths)
    waits = []
    for end in (events.earliest, events.latest):
        waits.append(np.full(starts[-1], -ENDLESS, np.float32))
        waits[-1][starts[slots][event] + node] = log_wait(
            np.where(np.isinf(end), 0, end)[event] - times[node]
        )
    layout = Layout(
        np.array([column for column in np.flatnonzero(cells.free) if not LAG <= column <= LAPSE], np.int64),
        rows.times,
        np.array([rows.early]),
        times,
        math.log(spacing) - np.logaddexp(0, plunge - place) + np.log1p(plunge),
        *band_of(to_nodes),
        *band_of(to_nodes.T),
        cell_slots=cell_slots,
        row_reach=latest_by_row(events, cells, terms, reach),
        row_nodes=latest_by_row(events, cells, terms, lengths),
        latest=packed(horizon),
        exact=packed(events.exact.astype(np.int64), 1),
        weight=packed(events.weight),
        guess=packed(events.guess, 1),
        unbounded=packed(events.unbounded.astype(float)),
        first_row=packed(terms.first_row),
        counts=packed(terms.counts),
        weights=packed(terms.weights),
        log_factor=packed(terms.log_factor),
        starts=starts,
        shortest=waits[0][: starts[-1] * (not events.exact.all())].copy(),
        longest=waits[1],
    )
    return slots, layout._asdict()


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


@kernel
def convolve(
    values: Floats, rows: Floats, penalties: Floats, *arrays: np.ndarray
) -> tuple[float, Floats, Floats]:
    """The likelihood from rows in closed form, worked out for the values that `nudged` gives.

    Such rows are cheap beside the sum over trials, so their slopes are finite differences.
    """
    (_, height, count), layout = rows.shape, Layout(*arrays)
    gradient, log_mass, result = np.zeros(values.shape), np.empty(len(layout.weight)), 0.0
    by_row, scratch = np.empty((height, count)), scratch_for(layout)
    for cell in range(len(values)):
        base = cell * (1 + len(layout.free))
        result += score_cell(values, cell, rows[base], layout, scratch, log_mass, gradient, by_row)
        result -= penalties[base]
        for which, column in enumerate(layout.free):
            change, size, probe = spread(0.0), height * count, base + 1 + which
            for row in range(layout.row_reach.shape[1]):
                for at in range(row * count, row * count + layout.row_reach[cell, row], WIDTH):
                    change += load(by_row, at) * (
                        load(rows, probe * size + at) - load(rows, base * size + at)
                    )
            gradient[cell, column] = (total(change) - penalties[probe] + penalties[base]) / _nudge(
                values[cell, column]
            )
    return result, gradient, log_mass


@kernel
def scratch_for(layout: Layout) -> tuple:
    height, nodes = layout.row_nodes.shape[1], len(layout.times)
    return (
        np.empty((height, nodes)),
        np.empty((height, nodes)),
        np.empty(WIDTH),
        np.empty((2, WIDTH, WIDTH)),
        np.empty((WIDTH, nodes)),
        np.empty((WIDTH, 2), np.int64),
    )


@uncounted
def score_cell(
    values: Floats, cell: int, rows: Floats, layout: Layout, scratch: tuple, log_mass: Floats,
    gradient: Floats, by_row: Floats,
) -> float:  # fmt: skip
    """One cell's log likelihood. Fills in its slopes in the lag's parameters, and `by_row` in the rows."""
    span, height = (layout.cell_slots[cell], layout.cell_slots[cell + 1]), layout.row_reach.shape[1]
    if not len(layout.longest):
        for row in range(height):
            for at in range(0, layout.row_reach[cell, row], WIDTH):
                store(by_row, row * by_row.shape[1] + at, spread(0.0))
        return _fixed_lag(values[cell], layout, span, rows, scratch[2], log_mass, gradient[cell], by_row)
    fine, by_fine = scratch[:2]
    for row in range(height):
        reach, nodes = layout.row_reach[cell, row], layout.row_nodes[cell, row]
        times_band(layout.to_nodes, layout.to_node_entries, rows, reach, fine, nodes, row)
        for at in range(0, nodes, WIDTH):
            store(by_fine, row * by_fine.shape[1] + at, spread(0.0))
    result = _varying_lag(values[cell], layout, span, scratch, log_mass, gradient[cell])
    for row in range(height if len(layout.free) else 0):
        reach, nodes = layout.row_reach[cell, row], layout.row_nodes[cell, row]
        times_band(layout.from_nodes, layout.from_node_entries, by_fine, nodes, by_row, reach, row)
    return result


@inlined
def _score_block(
    lapse: float, slots: Layout, block: int, masses: Floats, log_mass: Floats, gradient: Floats
) -> float:
    """Mix in lapses for eight events. Returns their log likelihood; `masses` gets its slopes."""
    weight = load(slots.weight, block)
    logs, by_mass, by_lapse = with_lapses(load(masses, 0), load(slots.guess, block), spread(lapse), weight)
    store(log_mass, block, logs)
    store(masses, 0, by_mass)
    gradient[LAPSE] += total(by_lapse)
    return total(logs * weight)


@inlined
def _density_at(time: float, rows: Floats, slots: Layout, slot: int) -> float:
    if time <= 0:
        return 0.0
    first, live, _ = interpolation(time, slots.row_times, slots.early[0])
    value = slots.log_factor[slot]
    for term in range(slots.counts[slot]):
        for corner in range(4):
            value += (
                slots.weights[slot, term] * live[corner] * rows[slots.first_row[slot] + term, first + corner]
            )
    return math.exp(max(value, -200))


@inlined
def _fixed_lag(
    values: Floats, slots: Layout, span: tuple[int, int], rows: Floats, masses: Floats, log_mass: Floats,
    gradient: Floats, by_row: Floats,
) -> float:  # fmt: skip
    """One cell's log likelihood, where each decision came exactly `lag` before its response."""
    result = 0.0
    for block in range(span[0], span[1], WIDTH):
        for lane in range(WIDTH):
            masses[lane] = _density_at(slots.latest[block + lane] - values[LAG], rows, slots, block + lane)
        densities = load(masses, 0)
        result += _score_block(values[LAPSE], slots, block, masses, log_mass, gradient)
        store(masses, 0, load(masses, 0) * densities)
        for slot in range(block, block + WIDTH):
            time = slots.latest[slot] - values[LAG]
            if time > 0:
                first, live, slopes = interpolation(time, slots.row_times, slots.early[0])
                for term in range(slots.counts[slot]):
                    row, pull = slots.first_row[slot] + term, masses[slot - block] * slots.weights[slot, term]
                    for corner in range(4):
                        by_row[row, first + corner] += pull * live[corner]
                        gradient[LAG] -= pull * slopes[corner] * rows[row, first + corner] / time
    return result


@inlined
def _varying_lag(
    values: Floats, slots: Layout, span: tuple[int, int], scratch: tuple, log_mass: Floats, gradient: Floats
) -> float:
    """One cell's log likelihood, summing for each event over the nodes that its lag can reach."""
    fine, by_fine, masses, lag_slopes, parts, windows = scratch
    times = slots.times
    log_widths = slots.log_widths
    nodes = len(slots.times)
    zero = spread(0.0)
    lag, variability, nodes_a_second = values[LAG], values[LAG_SPREAD], 1 / (times[-1] - times[-2])
    centre, sharpness = spread(math.log(lag)), spread(1 / variability)
    longest_lag = lag * math.exp(REACH * variability)
    shortest_lag = lag * math.exp(-REACH * variability)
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
                log_decided = load(log_widths, node) + slots.log_factor[slot]
                wait = load(slots.longest, origin + node)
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
            for term in range(slots.counts[slot] if len(slots.free) else 0):
                at, share = (slots.first_row[slot] + term) * nodes, pull * slots.weights[slot, term]
                for node in range(windows[lane, 0], windows[lane, 1], WIDTH):
                    store(
                        by_fine,
                        at + node,
                        load(by_fine, at + node) + load(parts, lane * nodes + node) * share,
                    )
    gradient[LAG] = total(by_centre) / lag
    gradient[LAG_SPREAD] = total(by_spread) / variability
    return result
