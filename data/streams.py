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

    def leaders(self, k: int) -> tuple[Ints, Ints]:
        """After each step: the tallest height minus the next, and a bit for each of the tallest."""
        tallest, second = np.zeros((2, len(self.steps)), np.int16)
        heights = [self._column(column) for column in range(k)]
        for height in heights:
            second = np.maximum(second, np.minimum(tallest, height))
            tallest = np.maximum(tallest, height)
        return tallest - second, sum(
            (height == tallest) * np.uint32(1 << at) for at, height in enumerate(heights)
        )  # pyright: ignore[reportReturnType]

    def _column(self, column: int) -> Ints:
        """One alternative's height after each step. The running total may wrap; its differences do not."""
        total = np.zeros(len(self.steps) + 1, np.int16)
        np.cumsum((self.steps >> column).astype(np.int16) & 1, out=total[1:])
        return total[1:] - np.repeat(total[self.offsets[:-1]], self.lengths)
