"""Recorded evidence: which alternatives grew on each step of each trial."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .arrays import Ints, offsets_of, unroll


@dataclass(frozen=True, eq=False)
class Streams:
    """The steps of all trials, end to end. Bit j of a step is set if alternative j grew on it."""

    steps: Ints
    lengths: Ints

    @cached_property
    def offsets(self) -> Ints:
        return offsets_of(self.lengths)

    def take(self, trials: Ints, lengths: Ints | None = None) -> Self:
        """The streams of some trials, each cut to at most `lengths`."""
        kept = self.lengths[trials] if lengths is None else np.minimum(self.lengths[trials], lengths)
        trial, step = unroll(kept)
        return type(self)(self.steps[self.offsets[trials][trial] + step], kept)

    def heights(self, k: int, after: Ints) -> Ints:
        """Heights of the first `k` alternatives after a number of steps, shaped (*after.shape, k).

        The last axis of `after` runs over trials. A stream that has ended stays as it was.
        """
        starts = self.offsets[:-1]
        ends = starts + np.clip(after, 0, self.lengths)
        heights = np.empty((k, *ends.shape), np.int32)
        total = np.zeros(len(self.steps) + 1, np.int32)
        for column in range(k):
            np.cumsum((self.steps >> column) & 1, out=total[1:], dtype=np.int32)
            heights[column] = total[ends] - total[starts]
        return np.moveaxis(heights, 0, -1)
