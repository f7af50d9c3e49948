"""The kernel of the simulation-based likelihood.

For each cell, a tensor product of cubic B-splines turns the table into P(step, correct), and

    P(response) = Σ over t of P(t, correct) · P(lag = rt − time of t).
"""

import math

import numpy as np

from ...data.arrays import Flags, Floats, Ints
from ..kernels.compiling import inlined, kernel
from ..kernels.lag import LAG, LAG_SPREAD, LAPSE, lag_chance, lag_density, with_lapses
from ..kernels.lanes import WIDTH, load, spread, store, total
from ..kernels.runs import longest_run
from ..kernels.spline import find_corners, pull_back

REACH = 6.0  # standard deviations of log lag


@inlined
def _interpolate(table: Floats, rows: Ints, weights: Floats, used: int, at_knots: Floats) -> None:
    knots = table.shape[1]
    for at in range(0, used, WIDTH):
        wrong = right = more_wrong = more_right = spread(0.0)  # four sums, so that none waits for the last
        for corner in range(0, len(rows) - 1, 2):
            wrong += load(table, rows[corner] + at) * weights[corner]
            right += load(table, rows[corner] + knots + at) * weights[corner]
            more_wrong += load(table, rows[corner + 1] + at) * weights[corner + 1]
            more_right += load(table, rows[corner + 1] + knots + at) * weights[corner + 1]
        if len(rows) == 1:
            wrong, right = load(table, rows[0] + at), load(table, rows[0] + knots + at)
        store(at_knots, at, wrong + more_wrong)
        store(at_knots, knots + WIDTH + at, right + more_right)


@inlined
def _to_steps(at_knots: Floats, knot: Ints, share: Floats, plain: int, length: int, chances: Floats) -> None:
    """Rows for an error, a correct response and either. The first `plain` steps are knots themselves."""
    steps = len(knot)
    for side in range(2):
        for at in range(0, min(plain, length), WIDTH):
            store(chances, side * steps + at, load(at_knots, side * at_knots.shape[1] + at))
        for step in range(plain, length):
            lower = at_knots[side, knot[step]]
            chances[side, step] = lower + share[step] * (at_knots[side, knot[step] + 1] - lower)
    for at in range(0, length, WIDTH):
        store(chances, 2 * steps + at, load(chances, at) + load(chances, steps + at))


@inlined
def _to_knots(by_chance: Floats, knot: Ints, share: Floats, plain: int, length: int, by_knot: Floats) -> None:
    """The transpose of `_to_steps`."""
    steps, width = len(knot), by_knot.shape[1]
    for side in range(2):
        for at in range(0, width, WIDTH):
            pull = spread(0.0)
            if at < min(plain, length):
                pull = load(by_chance, side * steps + at) + load(by_chance, 2 * steps + at)
            store(by_knot, side * width + at, pull)
        for step in range(plain, length):
            own = by_chance[side, step] + by_chance[2, step]
            if own:
                by_knot[side, knot[step]] += own * (1 - share[step])
                by_knot[side, knot[step] + 1] += own * share[step]


@kernel
def score(
    values: Floats, table: Floats, axes: Floats, table_starts: Ints, knot: Ints, share: Floats,
    cell_steps: Ints, cell_slots: Ints, starts: Ints, outcome: Ints, exact: Ints, weight: Floats,
    guess: Floats, unbounded: Floats, shortest: Floats, longest: Floats, sloped: Flags,
) -> tuple[float, Floats, Floats]:  # fmt: skip
    """`table` has a row for each node and outcome. Step t lies `share[t]` of the way past `knot[t]`.

    A cell's events fill the slots from `cell_slots[cell]`, padded to whole blocks. An event's `outcome` is
    0 for an error, 1 for correct and 2 for either; its waits run from `starts[slot]`.
    """
    corners, steps, knots, zero = 4 ** len(axes), len(knot), table.shape[1], spread(0.0)
    gradient = np.zeros(values.shape)
    log_mass = np.empty(len(weight))
    masses = np.zeros(len(weight))
    weights = np.empty(corners)
    rows = np.empty(corners, np.int64)
    slopes = np.empty((len(axes), 8))
    pulls, sums = np.empty(corners), np.empty(corners)
    at_knots, by_knot = np.zeros((2, knots + WIDTH)), np.zeros((2, knots + WIDTH))
    chances, by_chance = np.zeros((3, steps)), np.zeros((3, steps))
    most_slots = longest_run(cell_slots)
    timings = np.empty(most_slots * longest_run(starts))
    lag_slopes = np.empty(2 * WIDTH * most_slots)
    result, penalty, opens = zero, 0.0, np.empty(len(weight), np.int64)
    plain = 0
    while plain < steps and knot[plain + WIDTH - 1] == plain + WIDTH - 1:
        plain += WIDTH
    for cell in range(len(values)):
        length, first, last = cell_steps[cell], cell_slots[cell], cell_slots[cell + 1]
        used = min(knot[length - 1] + 2, knots)
        penalty += find_corners(values, cell, axes, weights, rows, slopes, gradient)
        for corner in range(corners):
            rows[corner] = (table_starts[cell] + 2 * rows[corner]) * knots
        _interpolate(table, rows, weights, used, at_knots)
        _to_steps(at_knots, knot, share, plain, length, chances)

        lag = max(values[cell, LAG], 1e-9)
        sharpness = spread(1 / max(values[cell, LAG_SPREAD], 1e-9))
        centre, origin = spread(math.log(lag)), starts[first]
        reach = math.log(lag) + REACH * values[cell, LAG_SPREAD]
        for slot in range(first, last):
            mass = by_centre = by_spread = zero
            offset, opens[slot] = outcome[slot] * steps - starts[slot], starts[slot]
            # Steps so long before the response that no lag could bridge the gap are passed over.
            while exact[slot] and opens[slot] < starts[slot + 1] and longest[opens[slot] + WIDTH - 1] > reach:
                opens[slot] += WIDTH
            for at in range(opens[slot], starts[slot + 1], WIDTH):
                if exact[slot]:
                    timing, centre_slope, spread_slope = lag_density(load(longest, at), centre, sharpness)
                else:
                    timing, centre_slope, spread_slope = lag_chance(
                        load(shortest, at), load(longest, at), centre, sharpness
                    )
                chance = load(chances, offset + at)
                mass += chance * timing
                by_centre += chance * centre_slope
                by_spread += chance * spread_slope
                store(timings, at - origin, timing)
            masses[slot] = total(mass) + unbounded[slot]
            store(lag_slopes, 2 * WIDTH * (slot - first), by_centre)
            store(lag_slopes, 2 * WIDTH * (slot - first) + WIDTH, by_spread)

        by_lapse = by_centre = by_spread = zero
        for slot in range(first, last, WIDTH):
            logs, by_mass, lapse_slope = with_lapses(
                load(masses, slot), load(guess, slot), spread(values[cell, LAPSE]), load(weight, slot)
            )
            store(log_mass, slot, logs)
            store(masses, slot, by_mass)
            result += logs * load(weight, slot)
            by_lapse += lapse_slope
        if not sloped[0]:
            continue
        for side in range(3):
            for at in range(0, length, WIDTH):
                store(by_chance, side * steps + at, zero)
        for slot in range(first, last):
            by_mass, offset = spread(masses[slot]), outcome[slot] * steps - starts[slot]
            by_centre += by_mass * load(lag_slopes, 2 * WIDTH * (slot - first))
            by_spread += by_mass * load(lag_slopes, 2 * WIDTH * (slot - first) + WIDTH)
            for at in range(opens[slot], starts[slot + 1], WIDTH):
                store(
                    by_chance,
                    offset + at,
                    load(by_chance, offset + at) + by_mass * load(timings, at - origin),
                )
        gradient[cell, LAG] = total(by_centre) / lag
        gradient[cell, LAG_SPREAD] = total(by_spread * sharpness)
        gradient[cell, LAPSE] = total(by_lapse)

        _to_knots(by_chance, knot, share, plain, length, by_knot)
        for corner in range(corners):
            wrong = right = zero
            for at in range(0, used, WIDTH):
                wrong += load(table, rows[corner] + at) * load(by_knot, at)
                right += load(table, rows[corner] + knots + at) * load(by_knot, knots + WIDTH + at)
            pulls[corner] = total(wrong + right)
        pull_back(cell, axes, pulls, slopes, sums, gradient)
    return total(result) - penalty, gradient, log_mass
