"""The kernel of every tabulated geometric model: a cell's rows from the table, and their slopes back.

A row is the log of a mixture of parts, each a cubic spline over the smooth parameters. The parts are the
whole numbers on either side of some parameters, or else the points of a patch. The rate shifts a row in time.
"""

import math
from typing import NamedTuple

import numpy as np

from ...data.arrays import Floats, Ints
from ..kernels.compiling import inlined, kernel, uncounted
from ..kernels.lanes import WIDTH, if_below, load, maximum, spread, store, total
from ..kernels.special import exp, log
from ..kernels.spline import find_corners, pull_back
from .convolution import Layout, score_cell, scratch_for
from .patch import fill_shares

# Beyond a patch's vertices some weights are negative. Below this share of its largest part, a mixture then
# falls off as a hyperbola, and so stays above zero.
SOFT_FLOOR = 0.02


class Parts(NamedTuple):
    """Where one cell's rows lie in the table. `slopes` are those of the shares, in each of `columns`."""

    offsets: Ints
    shares: Floats
    slopes: Floats
    pulls: Floats
    columns: Ints


class Corners(NamedTuple):
    """The splines around one cell, as `find_corners` gives them, with the slope in each one's weight."""

    weights: Floats
    places: Ints
    slopes: Floats
    pulls: Floats


@kernel
def _corners_for(axes: Floats) -> Corners:
    count = 4 ** len(axes)
    return Corners(np.empty(count), np.empty(count, np.int64), np.empty((len(axes), 8)), np.empty(count))


@kernel
def score(
    values: Floats, powers: Floats, patch_columns: Ints, patch_centre: Floats, patch_weights: Floats,
    patch_pairs: Ints, table: Floats, order: Ints, row_starts: Ints, smooth: Floats, shift: Floats,
    whole: Floats, sizes: Ints, constant_rows: Floats, *arrays: np.ndarray,
) -> tuple[float, Floats, Floats]:  # fmt: skip
    layout, (count, size, rate), stretched = Layout(*arrays), sizes, values.copy()
    gradient, log_mass, result = np.zeros(values.shape), np.empty(len(layout.weight)), 0.0
    height, number = layout.row_reach.shape[1], max(2 ** len(whole), len(patch_pairs))
    columns = np.empty(len(whole) + len(patch_columns), np.int64)
    for axis in range(len(columns)):
        columns[axis] = whole[axis, 0] if len(whole) else patch_columns[axis]
    parts = Parts(
        np.empty(number, np.int64), np.empty(number), np.empty((number, len(columns))), np.empty(number),
        columns,
    )  # fmt: skip
    corners, steps, scratch = _corners_for(smooth), _corners_for(shift), scratch_for(layout)
    rows, by_row = np.zeros((height, count)), np.zeros((height, count))
    # For each row and part: its spline before the shift, its value, and the row's slope in its share
    work, line = np.zeros((3, height, number, count + WIDTH)), np.zeros((2, count + 2 * WIDTH))
    sums, floor = np.empty(len(corners.pulls) + 4), SOFT_FLOOR if len(patch_columns) else 0.0
    for turn, cell in enumerate(order):
        for column, power in enumerate(powers):
            stretched[cell, column] *= values[cell, 0] ** power if power else 1.0
        for axes, own in ((smooth, corners), (shift, steps)):
            result -= find_corners(stretched, cell, axes, own.weights, own.places, own.slopes, gradient)
            own.pulls[:] = 0
        parts.pulls[:] = 0
        if len(whole):
            result -= _whole_numbers(stretched, cell, whole, parts, gradient)
        elif turn == 0 or _differs(values, cell, order[turn - 1], columns):
            fill_shares(
                values, cell, columns, patch_centre, patch_weights, patch_pairs, parts.shares, parts.slopes
            )
            for part in range(number):
                parts.offsets[part] = part * size
        # Beyond its axis the rate must stop where the shift does, or it would make probability.
        log_rate = math.log(stretched[cell, rate]) if rate >= 0 and not len(shift) else 0.0
        for step in range(4 * len(shift)):
            log_rate += steps.weights[step] * _log_rate_at(shift, steps.places[step])
        for row, reach in enumerate(layout.row_reach[cell]):
            if reach:
                _look_up(table, row_starts[cell, row], row, reach, parts, corners, steps, work)
                _mix(row, reach, parts.shares, floor, log_rate * constant_rows[row], work, rows)
        result += score_cell(values, cell, rows, layout, scratch, log_mass, gradient, by_row)
        if not len(layout.free):
            continue
        for row, reach in enumerate(layout.row_reach[cell]):
            if reach:
                start = row_starts[cell, row]
                pull = _pull(table, start, row, reach, parts, corners, steps, work, by_row, line)
                for step in range(4 * len(shift)):
                    steps.pulls[step] += pull * constant_rows[row] * _log_rate_at(shift, steps.places[step])
        for axes, own in ((smooth, corners), (shift, steps)):
            pull_back(cell, axes, own.pulls, own.slopes, sums, gradient)
        for axis, column in enumerate(columns):
            for part in range(number):
                gradient[cell, column] += parts.pulls[part] * parts.slopes[part, axis]
        for column, power in enumerate(powers):
            if power:
                pull = gradient[cell, column] * stretched[cell, column]
                gradient[cell, 0] += pull * power / values[cell, 0]
                gradient[cell, column] *= values[cell, 0] ** power
    return result, gradient, log_mass


@inlined
def _log_rate_at(shift: Floats, place: int) -> float:
    """At the middle of one of the rate's B-splines."""
    return shift[0, 3] + shift[0, 4] * (place - 1)


@inlined
def _differs(values: Floats, cell: int, other: int, columns: Ints) -> bool:
    differs = False
    for column in columns:
        differs |= values[cell, column] != values[other, column]
    return differs


@uncounted
def _whole_numbers(values: Floats, cell: int, whole: Floats, parts: Parts, gradient: Floats) -> float:
    """Fill in the parts of parameters that are rounded. Returns the penalty for leaving the table."""
    penalty = 0.0
    for part in range(len(parts.shares)):
        parts.offsets[part], parts.shares[part] = 0, 1.0
        for axis in range(len(whole)):
            parts.slopes[part, axis] = 1.0
    for axis, column in enumerate(parts.columns):
        place, last = values[cell, column] - whole[axis, 3], whole[axis, 5] - 1
        inside = min(place, last) if place > 0 else 0.0
        penalty += 0.5 * (place - inside) ** 2
        gradient[cell, column] -= place - inside
        node = min(int(inside), int(last) - 1)
        for part in range(len(parts.shares)):
            up = (part >> axis) & 1
            share = inside - node if up else 1 - inside + node
            parts.offsets[part] += (node + up) * int(whole[axis, 6])
            parts.shares[part] *= share
            for other in range(len(whole)):
                parts.slopes[part, other] *= (2 * up - 1) * (inside == place) if other == axis else share
    return penalty


@inlined
def _origin(work: Floats, layer: int, row: int, part: int) -> int:
    return ((layer * work.shape[1] + row) * work.shape[2] + part) * work.shape[3]


@uncounted
def _look_up(
    table: Floats, start: int, row: int, reach: int, parts: Parts, corners: Corners, steps: Corners,
    work: Floats,
) -> None:  # fmt: skip
    """Each part's spline, and then its value once shifted in time."""
    weights, places, spare = corners.weights, corners.places, WIDTH * (len(steps.weights) > 1)
    for part in range(len(parts.offsets)):
        source, spline = start + parts.offsets[part] + steps.places[0], _origin(work, 0, row, part)
        for at in range(0, reach + spare, WIDTH):
            first = load(table, source + at) if len(weights) == 1 else spread(0.0)
            second = third = fourth = spread(0.0)  # four sums, so that none waits for the last
            for corner in range(0, len(weights) - 3, 4):
                first += load(table, source + at + places[corner]) * weights[corner]
                second += load(table, source + at + places[corner + 1]) * weights[corner + 1]
                third += load(table, source + at + places[corner + 2]) * weights[corner + 2]
                fourth += load(table, source + at + places[corner + 3]) * weights[corner + 3]
            store(work, spline + at, (first + second) + (third + fourth))
        for at in range(0, reach, WIDTH):
            value = spread(0.0)
            for step, weight in enumerate(steps.weights):
                value += load(work, spline + at + step) * weight
            store(work, _origin(work, 1, row, part) + at, value)


@uncounted
def _mix(
    row: int, reach: int, shares: Floats, floor: float, constant: float, work: Floats, rows: Floats
) -> None:
    for at in range(0, reach, WIDTH):
        top = load(work, _origin(work, 1, row, 0) + at)
        if len(shares) > 1:
            mixed = spread(1e-80)
            for part in range(1, len(shares)):
                top = maximum(top, load(work, _origin(work, 1, row, part) + at))
            for part, share in enumerate(shares):
                size = exp(load(work, _origin(work, 1, row, part) + at) - top)
                store(work, _origin(work, 2, row, part) + at, size)
                mixed += size * share
            divisor = if_below(mixed, floor, 2 * floor - mixed, mixed)
            for part in range(len(shares)):
                place = _origin(work, 2, row, part) + at
                size = load(work, place)
                store(work, place, size / divisor)
                # Below the floor, the row also follows its largest part by more than that part's share.
                own = if_below(size, 1 - 1e-15, 0.0, 1.0 - mixed / divisor)
                store(work, _origin(work, 1, row, part) + at, own)
            top += log(if_below(mixed, floor, floor * floor / divisor, mixed))
        store(rows, row * rows.shape[1] + at, top + constant)


@uncounted
def _pull(
    table: Floats, start: int, row: int, reach: int, parts: Parts, corners: Corners, steps: Corners,
    work: Floats, by_row: Floats, line: Floats,
) -> float:  # fmt: skip
    """Add a row's slopes to the pulls of the parts and corners. Returns the slope in a constant."""
    constant, spare, second = spread(0.0), WIDTH * (len(steps.weights) > 1), line.shape[1]
    for at in range(0, reach, WIDTH):
        constant += load(by_row, row * by_row.shape[1] + at)
    for part, share in enumerate(parts.shares):
        by_share = spread(0.0)
        for at in range(0, reach, WIDTH):
            by_value = load(by_row, row * by_row.shape[1] + at)
            if len(parts.shares) > 1:
                ratio = load(work, _origin(work, 2, row, part) + at)
                by_share += by_value * ratio
                by_value *= ratio * share + load(work, _origin(work, 1, row, part) + at)
            store(line, WIDTH + at, by_value)
        store(line, WIDTH + reach, spread(0.0))
        parts.pulls[part] += total(by_share)
        for step in range(len(steps.weights)):
            pull = spread(0.0)
            for at in range(0, reach, WIDTH):
                pull += load(line, WIDTH + at) * load(work, _origin(work, 0, row, part) + at + step)
            steps.pulls[step] += total(pull)
        for at in range(0, reach + spare, WIDTH):
            by_spline = spread(0.0)
            for step, weight in enumerate(steps.weights):
                by_spline += load(line, WIDTH + at - step) * weight
            store(line, second + at, by_spline)
        source, places = start + parts.offsets[part] + steps.places[0], corners.places
        for corner in range(0, len(places) - 3, 4):
            a = b = c = d = spread(0.0)
            for at in range(0, reach + spare, WIDTH):
                by_spline = load(line, second + at)
                a += load(table, source + at + places[corner]) * by_spline
                b += load(table, source + at + places[corner + 1]) * by_spline
                c += load(table, source + at + places[corner + 2]) * by_spline
                d += load(table, source + at + places[corner + 3]) * by_spline
            for offset, pull in enumerate((total(a), total(b), total(c), total(d))):
                corners.pulls[corner + offset] += pull
    return total(constant)
