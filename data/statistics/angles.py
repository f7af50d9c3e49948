"""Statistics of continuous reports, in the user's unit of angle."""

from dataclasses import replace

import numpy as np

from ..arrays import Floats
from ..tasks import Circle
from . import times
from .base import Split, Statistic, View, midpoints, no_x

ERROR_EDGES = np.linspace(-np.pi, np.pi, 26)


def _unit(split: Split) -> float:
    task = split.observed.design.task
    assert isinstance(task, Circle)
    return task.period / (2 * np.pi)


def _errors(view: View) -> Floats:
    assert view.trials.error is not None
    return view.trials.error


def _size_edges(split: Split) -> Floats:
    """Quintiles of the observed size of errors."""
    assert split.observed.error is not None
    return np.nanquantile(np.abs(split.observed.error), np.linspace(0, 1, 6))


def _time_by_error(view: View) -> Floats:
    inner = view.split.remember(_size_edges)[1:-1]
    return view.mean(view.trials.rt, None, np.searchsorted(inner, np.abs(_errors(view))), len(inner) + 1)


STATISTICS = (
    Statistic(
        "mean_error",
        "Mean size of error",
        "Absolute error ({angle})",
        lambda view: view.mean(np.abs(_errors(view))) * _unit(view.split),
        x=no_x,
    ),
    *(
        replace(each, x=no_x, log_x_too=False)
        for each in (times.MEAN_TIME, times.QUANTILES, times.SD_TIME, times.TIMEOUTS)
    ),
    Statistic(
        "error_distribution",
        "Distribution of errors",
        "Share of responses",
        lambda view: view.shares(_errors(view), ERROR_EDGES, view.trials.responded),
        x_label="Error ({angle})",
        x=lambda split: midpoints(ERROR_EDGES) * _unit(split),
        pooled=True,
        personal=False,
    ),
    Statistic(
        "time_by_error",
        "Mean time by size of error",
        "Mean time ({time})",
        _time_by_error,
        x_label="Absolute error ({angle})",
        x=lambda split: midpoints(split.remember(_size_edges)) * _unit(split),
        pooled=True,
    ),
    Statistic(
        "time_distribution",
        "Distribution of times",
        "Share of responses",
        lambda view: view.shares(view.trials.rt, view.split.time_edges, view.trials.responded),
        x_label="Time ({time})",
        x=lambda split: midpoints(split.time_edges),
        pooled=True,
        personal=False,
    ),
)
