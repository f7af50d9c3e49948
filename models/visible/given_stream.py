"""The exact likelihood of a response, given the stream that was shown.

With Gumbel noise the hazard of step t is h(t) = exp((x(t) + impatience · t − b) / noise), and the chance of
still waiting after it is S(t) = exp(−Σ h). Then

    P(response) = Σ over t of (S(t − 1) − S(t)) · P(choice | heights at t) · P(lag = rt − time of t).

Events are packed eight to a block, by length, so that one pass over the steps serves eight trials.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...data import Design, Trials
from ...data.arrays import Flags, Floats, Ints, offsets_of, unroll
from ...data.streams import Streams
from ..events import Events, list_events, scatter
from ..kernels.compiling import inlined, kernel
from ..kernels.lag import ENDLESS, LAG, LAG_SPREAD, LAPSE, lag_chance, lag_density, log_wait, with_lapses
from ..kernels.lanes import (
    WIDTH,
    all_below,
    gather,
    if_below,
    load,
    maximum,
    minimum,
    padded,
    spread,
    store,
    total,
)
from ..kernels.runs import longest_run
from ..kernels.special import Lanes, exp, log
from ..likelihood import Cells, Likelihood
from . import margin_table
from .beliefs import log_odds_and_slopes
from .layout import BOUND, CHOICE_NOISE, COST, COST_GROWTH, FORCED, IMPATIENCE, NOISE, OWN, Observer, World
from .simulator import grow, weigh_choices

SCORES = "the choice and its time, given the stream"
CERTAIN = 30.0  # a log hazard at which stopping is certain
SCRATCH = 7 * WIDTH  # what the backward pass needs of each step


def build(
    trials: Trials, cells: Cells, observer: Observer, continued: Callable[[Ints], Streams], refit: bool
) -> Likelihood:
    """`continued(lengths)` gives streams of any length. `refit` recomputes x(t) on each call."""
    design, consistent = trials.design, trials.consistent
    assert design.streams is not None
    events = list_events(trials, np.arange(len(trials)), np.bitwise_count(consistent) / design.k)
    lengths = design.take(events.trial).steps_by(events.horizon)
    lengths[: len(trials)] = np.minimum(lengths[: len(trials)], design.streams.lengths)
    needed = np.zeros(len(trials), np.int64)
    np.maximum.at(needed, events.trial, lengths)
    streams = continued(needed)

    slots, count = _pack(events.exact, lengths)
    packed = partial(scatter, slots, count)
    starts = offsets_of(packed(lengths, 0).reshape(-1, WIDTH).max(axis=1))
    event, step = unroll(lengths)
    place = (starts[slots // WIDTH][event] + step) * WIDTH + slots[event] % WIDTH
    size, first_place = starts[-1] * WIDTH, starts[slots // WIDTH] * WIDTH + slots % WIDTH
    responses = np.where(events.specific, consistent[events.trial], (1 << design.k[events.trial]) - 1)

    evidence, chosen, spans = np.full(size, -FORCED), np.zeros(size), np.zeros(size, np.int64)
    replays = []
    for index, world in enumerate(observer.worlds):
        own = np.flatnonzero(observer.world[events.trial] == index)
        trial = events.trial[own]
        replays.append(
            (world, streams.steps, streams.offsets[trial], lengths[own], responses[own], first_place[own])
        )
        _replay(observer.statistic, cells.fixed, cells.index[trial], evidence, chosen, spans, *replays[-1])
    depths = spans.reshape(-1, WIDTH).max(axis=1, initial=0) + 1
    soft = not cells.is_zero(CHOICE_NOISE)
    choice_starts = offsets_of(2 * WIDTH * depths * soft)
    belief_starts = offsets_of(2 * WIDTH * (depths + 1) * refit)
    choice_profile, belief_profile = (
        np.zeros(each[-1], np.float32) for each in (choice_starts, belief_starts)
    )
    for replay in replays if soft or refit else ():
        _profile(choice_profile, choice_starts, belief_profile, belief_starts, *replay)

    shortest = np.full(size * (not events.exact.all()), -ENDLESS)
    longest = np.full(size, -ENDLESS)
    waits = step_waits(design, events, event, step)
    longest[place] = waits[1]
    if len(shortest):
        shortest[place] = waits[0]
    first = observer.worlds[0]
    arrays = {
        "flags": np.array([first.log_odds_bound, first.one_token], np.int64),
        "starts": starts,
        "exact": packed(events.exact, False)[::WIDTH].astype(np.int64),
        "cell": packed(cells.index[events.trial]),
        "k": packed(design.k[events.trial].astype(float), 2),
        "weight": packed(events.weight, 0),
        "guess": packed(events.guess, 1),
        "unbounded": packed(events.unbounded.astype(float), 0),
        "evidence": evidence,
        "chosen": chosen.astype(np.float32),
        "shortest": shortest,
        "longest": longest,
        "choice_profile": choice_profile,
        "choice_starts": choice_starts,
        "belief_profile": belief_profile,
        "belief_starts": belief_starts,
        **margin_table.NO_TABLE,
    }
    return Likelihood(SCORES, score, arrays, events, slots)


def step_waits(design: Design, events: Events, event: Ints, step: Ints) -> tuple[Floats, Floats]:
    """The log of the shortest and the longest lag by which a decision at a step (from 0) meets an event."""
    first, between = (each[events.trial[event]] for each in design.clock)
    time = first + step * between
    waits = [
        log_wait(np.where(np.isinf(end), -np.inf, end)[event] - time)
        for end in (events.earliest, events.latest)
    ]
    if design.self_paced:
        waits = [np.where(end[event] >= time, ENDLESS, -ENDLESS) for end in (events.earliest, events.latest)]
        waits[1][events.unbounded[event]] = -ENDLESS
    return waits[0], waits[1]


def _pack(exact: Flags, lengths: Ints) -> tuple[Ints, int]:
    """Each event's slot, such that no block mixes densities with probabilities, and the number of slots."""
    slots, count = np.empty(len(exact), np.int64), 0
    for members in (np.flatnonzero(exact), np.flatnonzero(~exact)):
        slots[members[np.argsort(lengths[members], kind="stable")]] = count + np.arange(len(members))
        count += padded(len(members))
    return slots, count


@kernel
def _replay(
    statistic: Callable, values: Floats, cell: Ints, evidence: Floats, chosen: Floats, spans: Ints,
    world: World, steps: Ints, starts: Ints, lengths: Ints, responses: Ints, places: Ints,
) -> None:  # fmt: skip
    """For each step: x(t), the chance that the leader is the response, and the range of the heights."""
    k, context = len(world.prior), world.context.copy()
    heights, weights = np.zeros(k, np.int64), np.zeros(k)
    for event in range(len(starts)):
        for own in range(OWN, values.shape[1]):
            context[own - OWN] = values[cell[event], own]
        heights[:] = 0
        for step in range(1, lengths[event] + 1):
            leader = grow(heights, steps[starts[event] + step - 1], world.head_start)
            at = places[event] + (step - 1) * WIDTH
            evidence[at] = FORCED if step == world.max_steps else statistic(heights, leader, step, context)
            weigh_choices(heights, leader, world.head_start, 0.0, weights)
            for column in range(k):
                chosen[at] += weights[column] * ((responses[event] >> column) & 1)
            chosen[at] /= weights.sum()
            spans[at] = heights.max() - heights.min()


@kernel
def _profile(
    choices: Floats, choice_starts: Ints, beliefs: Floats, belief_starts: Ints,
    world: World, steps: Ints, starts: Ints, lengths: Ints, responses: Ints, places: Ints,
) -> None:  # fmt: skip
    """For each step, what lies at each depth below the tallest, for `_softmax` and `log_odds_and_slopes`."""
    heights = np.zeros(len(world.prior), np.int64)
    for event in range(len(starts)):
        heights[:] = 0
        for step in range(lengths[event]):
            leader = grow(heights, steps[starts[event] + step], world.head_start)
            row = places[event] // WIDTH + step
            lane = places[event] % WIDTH
            tallest = heights.max()
            if len(beliefs):
                beliefs[belief_starts[row] + lane] = tallest
                beliefs[belief_starts[row] + WIDTH + lane] = heights.sum()
            for column in range(len(heights)):
                at = 2 * WIDTH * (tallest - heights[column]) + lane
                if len(choices):
                    choices[choice_starts[row] + at] += 1
                    choices[choice_starts[row] + at + WIDTH] += (responses[event] >> column) & 1
                if len(beliefs):
                    beliefs[belief_starts[row] + at + WIDTH * (2 + (column == leader))] += world.prior[column]


@inlined
def _softmax(profile: Floats, start: int, end: int, decay: Lanes) -> tuple[Lanes, Lanes]:
    """The chance of the response when each brick below the tallest scales a column's odds by `decay`, and
    its slope in log `decay`. For each depth, `profile` counts all columns, then those that match."""
    power, everything = spread(1.0), spread(1e-100)
    matching = everything_slope = matching_slope = spread(0.0)
    for depth, at in enumerate(range(start, end, 2 * WIDTH)):
        here, match = load(profile, at) * power, load(profile, at + WIDTH) * power
        everything, everything_slope = everything + here, everything_slope + here * depth
        matching, matching_slope = matching + match, matching_slope + match * depth
        power = maximum(power * decay, 1e-80)
    chance = matching / everything
    return chance, (matching_slope - chance * everything_slope) / everything


@kernel
def score(
    values: Floats, flags: Ints, starts: Ints, exact: Ints, cell: Ints, k: Floats, weight: Floats,
    guess: Floats, unbounded: Floats, evidence: Floats, chosen: Floats, shortest: Floats, longest: Floats,
    choice_profile: Floats, choice_starts: Ints, belief_profile: Floats, belief_starts: Ints,
    margins: Floats, axes: Floats, block_starts: Ints, blocks: Ints, entry_starts: Ints, entries: Ints,
) -> tuple[float, Floats, Floats]:  # fmt: skip
    log_odds_bound = flags[0]
    beads = flags[1] > 0
    soft = len(choice_profile) > 0
    refit = len(belief_profile) > 0
    columns, zero = values.shape[1], spread(0.0)
    gradient = np.zeros(values.shape)
    log_mass = np.empty(len(cell))
    slopes = np.zeros(columns * WIDTH)
    scratch, result = np.empty(SCRATCH * (longest_run(starts) + 1)), zero
    costed = len(entry_starts) > 0
    found, penalty = margin_table.interpolate(
        values, margins, axes, block_starts, blocks, entry_starts, entries, len(evidence), gradient
    )
    for block in range(len(exact)):
        slot, first = block * WIDTH, starts[block]
        bound, bound_slope = gather(values, cell, slot, BOUND), spread(1.0)
        if log_odds_bound:
            bound, bound_slope = log(bound / (1.0 - bound)), 1.0 / (bound * (1.0 - bound))
        impatience = gather(values, cell, slot, IMPATIENCE)
        if costed:
            bound = impatience = zero
        precision = 1.0 / gather(values, cell, slot, NOISE)
        lag = maximum(gather(values, cell, slot, LAG), 1e-9)
        centre = log(lag)
        sharpness = 1.0 / maximum(gather(values, cell, slot, LAG_SPREAD), 1e-9)
        coldness = 1.0 / maximum(gather(values, cell, slot, CHOICE_NOISE), 1e-9) if soft else zero
        decay, beliefs = exp(-coldness), (zero, zero, zero)
        if refit:
            beliefs = (
                gather(values, cell, slot, OWN),
                gather(values, cell, slot, OWN + 1),
                gather(values, cell, slot, OWN + 2),
            )

        waiting, hazards, mass, length = spread(1.0), zero, load(unbounded, slot), 0
        by_centre = by_spread = by_decay = zero
        for row in range(first, starts[block + 1]):
            at, kept, step = row * WIDTH, length * SCRATCH, length + 1
            x, choice, choice_slope = load(evidence, at), load(chosen, at), zero
            if refit:
                fresh = log_odds_and_slopes(
                    belief_profile,
                    belief_starts[row],
                    belief_starts[row + 1],
                    step,
                    load(k, slot),
                    beliefs,
                    beads,
                )
                x = if_below(x * x, FORCED, fresh[0], x)
                store(scratch, kept + 4 * WIDTH, fresh[1])
                store(scratch, kept + 5 * WIDTH, fresh[2])
                store(scratch, kept + 6 * WIDTH, fresh[3])
            if costed:
                x += load(found, margin_table.PLANES * at)
                store(scratch, kept + 4 * WIDTH, load(found, margin_table.PLANES * at + WIDTH))
                store(scratch, kept + 5 * WIDTH, load(found, margin_table.PLANES * at + 2 * WIDTH))
            if soft:
                choice, choice_slope = _softmax(
                    choice_profile, choice_starts[row], choice_starts[row + 1], decay
                )
            log_hazard = minimum((x + impatience * step - bound) * precision, CERTAIN)
            hazard = exp(log_hazard)
            hazards += hazard
            remaining = exp(-hazards)
            stopping = if_below(hazard, 1e-5, waiting * hazard * (1.0 - 0.5 * hazard), waiting - remaining)
            if exact[block]:
                timing, centre_slope, spread_slope = lag_density(load(longest, at), centre, sharpness)
            else:
                timing, centre_slope, spread_slope = lag_chance(
                    load(shortest, at), load(longest, at), centre, sharpness
                )
            responding = stopping * choice
            mass += responding * timing
            by_centre += responding * centre_slope
            by_spread += responding * spread_slope
            by_decay += stopping * choice_slope * timing
            store(scratch, kept, log_hazard)
            store(scratch, kept + WIDTH, hazard)
            store(scratch, kept + 2 * WIDTH, remaining * choice * timing)
            store(scratch, kept + 3 * WIDTH, responding * timing)
            waiting, length = remaining, step
            if all_below(waiting, 1e-35):
                break

        # Raising h(u) moves mass to step u from every later step.
        later = by_evidence = by_impatience = by_noise = by_first = by_second = by_third = zero
        for step in range(length, 0, -1):
            kept = (step - 1) * SCRATCH
            pull = load(scratch, kept + WIDTH) * (load(scratch, kept + 2 * WIDTH) - later)
            later += load(scratch, kept + 3 * WIDTH)
            by_evidence += pull
            by_impatience += pull * step
            by_noise += pull * load(scratch, kept)
            if refit or costed:
                by_first += pull * load(scratch, kept + 4 * WIDTH)
                by_second += pull * load(scratch, kept + 5 * WIDTH)
            if refit:
                by_third += pull * load(scratch, kept + 6 * WIDTH)

        lapse, weights = gather(values, cell, slot, LAPSE), load(weight, slot)
        logs, by_mass, by_lapse = with_lapses(mass, load(guess, slot), lapse, weights)
        store(log_mass, slot, logs)
        result += logs * weights
        by_hazard = by_mass * precision
        store(slopes, BOUND * WIDTH, -by_hazard * by_evidence * bound_slope)
        store(slopes, IMPATIENCE * WIDTH, by_hazard * by_impatience)
        store(slopes, NOISE * WIDTH, -by_hazard * by_noise)
        store(slopes, LAG * WIDTH, by_mass * by_centre / lag)
        store(slopes, LAG_SPREAD * WIDTH, by_mass * by_spread * sharpness)
        store(slopes, LAPSE * WIDTH, by_lapse)
        store(slopes, CHOICE_NOISE * WIDTH, by_mass * by_decay * coldness * coldness)
        if costed:
            store(slopes, COST * WIDTH, by_hazard * by_first)
            store(slopes, COST_GROWTH * WIDTH, by_hazard * by_second)
        if refit:
            store(slopes, OWN * WIDTH, by_hazard * by_first)
            store(slopes, (OWN + 1) * WIDTH, by_hazard * by_second)
            store(slopes, (OWN + 2) * WIDTH, by_hazard * by_third)
        for lane in range(WIDTH):
            owner = cell[slot + lane]
            for column in range(columns):
                gradient[owner, column] += slopes[column * WIDTH + lane]
    return total(result) - penalty, gradient, log_mass
