"""One table's densities, for one stimulus and one set of alternatives, from simulated walks."""

import math
from dataclasses import dataclass

import numpy as np

from ....data.arrays import Floats
from ...kernels.random import draw_keys
from ..geometry import gamma_densities
from ..reweighting import chances_of, in_whole_lanes
from ..tables import for_each
from ..walk import QUALITY, START_BIAS, START_SPREAD, THRESHOLD, THRESHOLD_SPREAD
from . import paths
from .placement import Placement

PLACING = THRESHOLD_SPREAD + 1  # the column of the first parameter that moves a direction
# Where no walk ended, a row still gets this probability for each unit of log time, which is about what one
# walk would give it. Splines ring at a deeper cliff, the more so on a rough grid, and make probability.
FLOOR, ROUGH_FLOOR = 1e-6, 1e-5


@dataclass(frozen=True, eq=False)
class Bank:
    """`rows` is the largest K, or one more where the last row is for any response."""

    placement: Placement
    favoured: int
    walks: int
    floor: float
    seed: int
    rows: int
    any_response: bool

    def log_density(self, setting: Floats, nodes: list[Floats], times: Floats) -> Floats:
        """Shaped (thresholds, qualities, biases, spreads, placings, rows, times), at unit rate.

        `setting` is the stimulus's label and then those on offer, padded with −1. All of a setting's nodes
        share their random numbers, so that its table is smooth.
        """
        labels = setting[setting >= 0].astype(np.int64)
        qualities = in_whole_lanes(nodes[QUALITY])
        rng = np.random.default_rng([self.seed, *labels])
        keys = draw_keys(rng, self.walks // len(qualities) * len(qualities))
        log_totals = _log_totals(qualities, self.placement.degrees.shape[1] + 1)
        steps = int(times[-1] + 10 * math.sqrt(times[-1])) + 20

        def by_time(bias: float, scatter: float, *placing: float) -> Floats:
            counts = np.zeros((steps, len(nodes[THRESHOLD]), len(labels) - 1, len(qualities)))
            directions = self.placement.directions(np.array(placing))
            used = paths.first_passages(
                keys, directions, labels[0], labels[1:], self.favoured, bias,
                scatter, nodes[THRESHOLD], nodes[THRESHOLD_SPREAD][0], qualities, log_totals, counts,
            )  # fmt: skip
            chances = chances_of(counts[: used + 1, ..., : len(nodes[QUALITY])])
            densities = np.tensordot(chances, gamma_densities(used, times), (0, 0))
            return self._rows(densities.swapaxes(1, 2), times)

        table = for_each(nodes, [START_BIAS, START_SPREAD, *range(PLACING, len(nodes))], by_time)
        return np.moveaxis(table, (-4, -3), (0, 1))

    def _rows(self, densities: Floats, times: Floats) -> Floats:
        """From densities shaped (thresholds, qualities, choices, times)."""
        rows = np.zeros((*densities.shape[:2], self.rows, len(times)), np.float32)
        rows[:, :, : densities.shape[2]] = np.log(densities + self.floor / times)
        if self.any_response:
            rows[:, :, -1] = np.log(densities.sum(axis=2) + self.floor / times)
        return rows


def _log_totals(qualities: Floats, dimensions: int) -> Floats:
    """The log of the mean of exp(κ · cosine) over all directions."""
    from scipy.special import ive

    kappa, order = np.maximum(qualities, 1e-6), dimensions / 2 - 1
    return math.lgamma(order + 1) - order * np.log(kappa / 2) + np.log(ive(order, kappa)) + kappa
