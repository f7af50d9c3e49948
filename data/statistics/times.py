"""Statistics of response times, for every task."""

import numpy as np

from ..arrays import Floats
from .base import Statistic, View, ratio

LEVELS = (0.1, 0.3, 0.5, 0.7, 0.9)
LEVEL_NAMES = tuple(f"{level:.0%}" for level in LEVELS)


def mean_time(view: View) -> Floats:
    return view.mean(view.trials.rt)


def quantiles(view: View) -> Floats:
    return view.time_quantiles(LEVELS, view.trials.responded)


def sd_time(view: View) -> Floats:
    (index, shape), responded = view.cells(), view.trials.responded
    counts = np.bincount(index[responded], minlength=np.prod(shape)).reshape(shape)
    squares = view.mean((view.trials.rt - mean_time(view).ravel()[index]) ** 2)
    return np.sqrt(squares * ratio(counts, counts - 1))


MEAN_TIME = Statistic("mean_time", "Mean response time", "Mean time ({time})", mean_time, log_x_too=True)
QUANTILES = Statistic(
    "quantiles", "Quantiles of response time", "Time ({time})", quantiles, series=LEVEL_NAMES
)
SD_TIME = Statistic("sd_time", "SD of response time", "SD of time ({time})", sd_time, against=("mean_time",))
TIMEOUTS = Statistic(
    "timeouts",
    "Trials that passed the deadline",
    "Share of trials",
    lambda view: view.mean(~view.trials.responded, np.ones(len(view.trials), bool)),
    applies=lambda split: bool(np.isfinite(split.observed.design.deadline).any()),
)
