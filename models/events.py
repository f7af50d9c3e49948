"""What a likelihood must give the probability of, once deadlines and `rt_range` are allowed for."""

from dataclasses import dataclass

import numpy as np

from ..data import Trials
from ..data.arrays import Flags, Floats, Ints, distinct_rows, offsets_of, unroll
from .kernels.lanes import padded


@dataclass(frozen=True, eq=False)
class Events:
    """The log likelihood is Σ weight · log P(event).

    The first events are the trials themselves: a density at the time `latest` if `exact`, and otherwise a
    response in (`earliest`, `latest`], which may be infinite. The rest are the chances of passing `rt_range`,
    with negative weights; `divisor` points to each trial's, or is −1. `specific` says whether an event also
    names the response that `trial` gave. `guess` is the event's probability on a lapse.
    """

    trial: Ints
    earliest: Floats
    latest: Floats
    exact: Flags
    specific: Flags
    weight: Floats
    guess: Floats
    divisor: Ints

    def __len__(self) -> int:
        return len(self.trial)

    @property
    def unbounded(self) -> Flags:
        return np.isinf(self.latest)

    @property
    def horizon(self) -> Floats:
        """The last time at which a decision matters. An unbounded event is one minus an earlier one."""
        return np.where(self.unbounded, self.earliest, self.latest)

    def slots_by_cell(self, cell: Ints, rank: np.ndarray) -> tuple[Ints, Ints]:
        """Each event's slot when cells are padded to whole lanes, and where each cell's slots start."""
        counts = np.bincount(cell)
        starts, slots = offsets_of(padded(counts)), np.empty(len(self), np.int64)
        owner, place = unroll(counts)
        slots[np.lexsort((rank, cell))] = starts[owner] + place
        return slots, starts

    def pointwise(self, log_mass: Floats) -> Floats:
        """Each trial's log likelihood from the events' log probabilities."""
        own = log_mass[: len(self.divisor)]
        return own if len(self) == len(own) else own - np.append(log_mass, 0)[self.divisor]


def list_events(trials: Trials, alike: Ints, guess_share: Floats) -> Events:
    """Trials that are `alike` have the same distribution of times. A guess matches with `guess_share`."""
    design, responded = trials.design, trials.responded
    (low, high), deadline = design.rt_range, design.deadline
    if design.self_paced:
        low, high, deadline = max(np.ceil(low) - 1, 0), np.floor(high), np.floor(deadline)
    # A deadline inside the range keeps its timed-out trials, so nothing is lost at the slow end.
    high = np.where(deadline > high, high, np.inf)
    truncated = np.flatnonzero((low > 0) | np.isfinite(high))
    first, shared = distinct_rows(np.column_stack([alike, high, *design.clock])[truncated])
    examples, none = truncated[first], np.zeros(len(first), bool)
    divisor = np.full(len(trials), -1)
    divisor[truncated] = len(trials) + shared

    earliest = np.append(
        np.where(responded, trials.rt - design.self_paced, deadline), np.full(len(first), low)
    )
    latest = np.append(np.where(responded, trials.rt, np.inf), high[examples])
    exact = np.append(responded & (not design.self_paced), none)
    window = design.lapse_window
    timing = (
        np.where(exact, latest <= window, np.minimum(latest, window) - np.minimum(earliest, window)) / window
    )
    return Events(
        trial=np.append(np.arange(len(trials)), examples),
        earliest=earliest,
        latest=latest,
        exact=exact,
        specific=np.append(responded, none),
        weight=np.append(np.ones(len(trials)), -np.bincount(shared, minlength=len(first))),
        guess=timing * np.append(np.where(responded, guess_share, 1), np.ones(len(first))),
        divisor=divisor,
    )


def scatter(slots: Ints, count: int, values: np.ndarray, filler: float = 0) -> np.ndarray:
    """The events' values at their slots, among `count`."""
    array = np.full((count, *values.shape[1:]), filler, values.dtype)
    array[slots] = values
    return array
