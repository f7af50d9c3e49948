"""Statistics of choices among K alternatives: the analyses of Brown et al. (2009), Sections 5 and 7."""

import numpy as np

from ..arrays import Floats, Ints
from . import times
from .base import Split, Statistic, View, midpoints, no_x, ratio


def hick_line(values: Floats, ks: Ints) -> tuple[Floats, Floats]:
    """The intercept and slope of the least-squares line on log2 K, along the last axis."""
    bits = np.where(np.isnan(values), np.nan, np.log2(ks))
    count = np.sum(~np.isnan(values), axis=-1, keepdims=True)
    mean_bits, mean = (ratio(np.nansum(each, axis=-1, keepdims=True), count) for each in (bits, values))
    slope = ratio(
        *(
            np.nansum((bits - mean_bits) * each, axis=-1, keepdims=True)
            for each in (values - mean, bits - mean_bits)
        )
    )
    return mean - slope * mean_bits, slope


def transmitted_by_accuracy(accuracy: Floats, k: Ints) -> Floats:
    """Bits transmitted if errors are spread evenly. Eq. 8, as printed, is log2 K minus this."""
    return np.log2(k) + _times_log2(accuracy, accuracy) + _times_log2(1 - accuracy, (1 - accuracy) / (k - 1))


def information(view: View) -> Floats:
    """The mutual information of target and choice, from the confusion matrix where there is one."""
    trials, ks = view.trials, view.split.ks
    if (
        not view.split.choices_known
        or (view.split.observed.design.target < 0)[view.split.observed.responded].any()
    ):
        return transmitted_by_accuracy(view.mean(trials.correct, trials.marked), ks)
    index, shape = view.cells()
    size = max(ks.max(), trials.design.target.max() + 1)
    among = trials.responded
    pairs, joint = np.unique(
        ((index * size + trials.design.target) * size + trials.choice)[among], return_counts=True
    )
    cell, target, choice = pairs // size**2, pairs // size, pairs // size**2 * size + pairs % size
    total = np.bincount(cell, joint, np.prod(shape))
    expected = np.bincount(target, joint)[target] * np.bincount(choice, joint)[choice] / total[cell]
    return ratio(np.bincount(cell, joint * np.log2(joint / expected), np.prod(shape)), total).reshape(shape)


def _times_log2(weight: Floats, value: Floats) -> Floats:
    return weight * np.log2(np.where(value > 0, value, 1))


def _outcomes(view: View) -> tuple[np.ndarray, np.ndarray]:
    return view.trials.correct, view.trials.marked & ~view.trials.correct


def _several_k(split: Split) -> bool:
    return len(split.ks) > 1


STATISTICS = (
    times.MEAN_TIME,
    Statistic(
        "accuracy",
        "Accuracy",
        "Share correct",
        lambda view: view.mean(view.trials.correct, view.trials.marked),
    ),
    Statistic(
        "hick_intercept",
        "Intercept of Hick's law",
        "Intercept ({time})",
        lambda view: hick_line(times.mean_time(view), view.split.ks)[0],
        x=no_x,
        applies=_several_k,
    ),
    Statistic(
        "hick_slope",
        "Slope of Hick's law",
        "Slope ({time} a bit)",
        lambda view: hick_line(times.mean_time(view), view.split.ks)[1],
        x=no_x,
        applies=_several_k,
    ),
    times.QUANTILES,
    Statistic(
        "quantile_slopes",
        "Hick slope of each quantile",
        "Slope ({time} a bit)",
        lambda view: hick_line(times.quantiles(view), view.split.ks)[1],
        x_label="Quantile",
        x=lambda split: np.array(times.LEVELS),
        applies=_several_k,
    ),
    times.SD_TIME,
    Statistic(
        "information",
        "Transmitted information",
        "Bits",
        information,
        pooled=True,
        against=("mean_time",),
        log_x_too=True,
    ),
    Statistic(
        "outcome_quantiles",
        "Quantiles of correct and error times",
        "Time ({time})",
        lambda view: np.concatenate(
            [view.time_quantiles((0.1, 0.5, 0.9), among) for among in _outcomes(view)], axis=2
        ),
        series=tuple(
            f"{outcome} {level}" for outcome in ("correct", "error") for level in ("10%", "50%", "90%")
        ),
        pooled=True,
        personal=False,
    ),
    Statistic(
        "time_distribution",
        "Distribution of correct and error times",
        "Share of responses",
        lambda view: np.stack(
            [view.shares(view.trials.rt, view.split.time_edges, among) for among in _outcomes(view)], axis=2
        ),
        x_label="Time ({time})",
        x=lambda split: midpoints(split.time_edges),
        series=("correct", "error"),
        pooled=True,
        personal=False,
    ),
    times.TIMEOUTS,
)
