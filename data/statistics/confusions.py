"""Statistics of which stimulus drew which response, where the data name both."""

from functools import partial

import numpy as np

from ..arrays import Floats, Ints
from .base import Split, Statistic, View, ratio

MOST_LABELS = 64
FEWEST_TIMED = 10  # trials, for a confusion's mean time


def _stimuli(split: Split) -> tuple[Ints, Ints]:
    """The labels that were shown, and each trial's place among them."""
    design = split.observed.design
    return np.unique(design.label_index(design.target), return_inverse=True)


def _responses(split: Split) -> Ints:
    return np.setdiff1d(split.observed.design.alternatives, -1)


def _stimulus_names(split: Split) -> list[str]:
    return [split.observed.design.labels[at] for at in split.remember(_stimuli)[0]]


def _response_names(split: Split) -> list[str]:
    return [split.observed.design.labels[at] for at in split.remember(_responses)]


def _applies(split: Split) -> bool:
    design = split.observed.design
    return split.choices_known and 0 < len(design.labels) <= MOST_LABELS and bool((design.target >= 0).all())


def _possible(split: Split) -> np.ndarray:
    """Which responses were ever on offer with each stimulus."""
    (shown, stimulus), design = split.remember(_stimuli), split.observed.design
    possible = np.zeros((len(shown), len(design.labels) + 1), bool)
    possible[stimulus[:, None], design.alternatives] = True
    return possible[:, split.remember(_responses)]


def _by_pair(view: View, values: Floats | None) -> Floats:
    """Sums, or counts, shaped (who, condition, stimulus, response)."""
    shown, stimulus = view.split.remember(_stimuli)
    responses = view.split.remember(_responses)
    chosen = np.searchsorted(responses, view.trials.design.label_index(view.trials.choice))
    index, shape = view.cells(stimulus * len(responses) + chosen, len(shown) * len(responses))
    among = view.trials.responded
    sums = np.bincount(index[among], None if values is None else values[among], np.prod(shape))
    return sums.reshape(*shape[:2], len(shown), len(responses))


def _confusions(view: View) -> Floats:
    counts = _by_pair(view, None)
    return ratio(counts, counts.sum(axis=-1, keepdims=True) * view.split.remember(_possible))


def _confusion_times(view: View) -> Floats:
    counts = _by_pair(view, None)
    return ratio(_by_pair(view, view.trials.rt), counts * (counts >= FEWEST_TIMED))


def _by_stimulus(view: View, values: np.ndarray, among: np.ndarray) -> Floats:
    shown, stimulus = view.split.remember(_stimuli)
    return view.mean(
        values, among, view.split.k_index * len(shown) + stimulus, len(view.split.ks) * len(shown)
    )


def _k_names(split: Split) -> list[str]:
    return [f"K = {k}" for k in split.ks] if len(split.ks) > 1 else [""]


def _accuracy(view: View) -> Floats:
    return _by_stimulus(view, view.trials.correct, view.trials.marked)


def _time(view: View) -> Floats:
    return _by_stimulus(view, view.trials.rt, view.trials.responded)


_pooled = partial(Statistic, pooled=True, personal=False, applies=_applies)
_of_stimuli = partial(_pooled, x_label="Stimulus", x_names=_stimulus_names, series=_k_names)
_of_pairs = partial(_pooled, x_label="Response", x_names=_response_names, series=_stimulus_names)

STATISTICS = (
    _of_pairs("confusions", "Confusions", "Share of responses", _confusions, shape="matrix"),
    _of_pairs(
        "confusion_times", "Times of confusions", "Mean time ({time})", _confusion_times, shape="pairs"
    ),
    _of_stimuli("accuracy_by_stimulus", "Accuracy for each stimulus", "Share correct", _accuracy),
    _of_stimuli("time_by_stimulus", "Mean time for each stimulus", "Mean time ({time})", _time),
)
