"""Statistics of the display around the response: Tables 1 and 2 of Brown et al. (2009)."""

import numpy as np

from ..arrays import Flags, Floats, Ints, unroll
from .base import Split, Statistic, View, midpoints, ratio

LOOKING_BACK = np.arange(7)
LEAD_BANDS = ("lead 0–1", "lead 2–3", "lead 4+")
FEWEST_AT_RISK = 30


def _display(view: View) -> tuple[Ints, Ints, Ints, Ints]:
    """The steps seen by the end of each trial, where its steps start, and each step's lead and leaders."""
    if "display" not in view.memo:
        trials, design = view.trials, view.trials.design
        assert design.streams is not None
        end = np.where(
            trials.responded, trials.rt, np.where(np.isfinite(design.deadline), design.deadline, 0)
        )
        streams = design.streams.take(np.arange(len(trials)), design.steps_by(end))
        lead, leaders = streams.leaders(int(design.k.max()))
        # The last element stands for the empty display, on which all are tied.
        view.memo["display"] = (
            streams.lengths,
            streams.offsets[:-1],
            np.append(lead, 0),
            np.append(leaders, 2**32 - 1),
        )
    return view.memo["display"]


def _tallest_chosen(view: View, back: int) -> Flags:
    seen, starts, _, leaders = _display(view)
    if "consistent" not in view.memo:
        view.memo["consistent"] = view.trials.consistent
    return leaders[np.where(seen > back, starts + seen - back - 1, -1)] & view.memo["consistent"] > 0


def _by_lag(view: View) -> Floats:
    """Trials shorter than the lag are left out: before the first step, any choice is of a tallest column."""
    seen, same = _display(view)[0], np.zeros(len(view.trials), int)
    shares = [
        view.mean(_tallest_chosen(view, back), view.trials.responded & (seen > back), same, 1)
        for back in LOOKING_BACK.tolist()
    ]
    return np.concatenate(shares, axis=-1)


def _lead_at_response(view: View) -> Floats:
    seen, starts, lead, _ = _display(view)
    return view.mean(lead[np.where(seen > 0, starts + seen - 1, -1)])


def _step_edges(split: Split) -> Floats:
    trials = split.observed
    last = np.quantile(trials.design.steps_by(np.nan_to_num(trials.rt)), 0.95)
    return 0.5 + np.arange(0, last + 1, max(np.ceil(last / 12), 1))


def _hazard(view: View) -> Floats:
    """The share of steps, by step and lead, after which the response came before the next."""
    (seen, _, lead, _), edges = _display(view), view.split.remember(_step_edges)
    trial, step = unroll(seen)
    bins, bands = len(edges), len(LEAD_BANDS)  # one bin more, for the steps beyond the last edge
    place = np.minimum(lead[:-1] // 2, bands - 1) * bins + np.minimum(
        step // int(edges[1] - edges[0]), bins - 1
    )
    index = view.split.condition[trial] * bands * bins + place
    size = len(view.split.conditions) * bands * bins
    last = np.cumsum(seen)[view.trials.responded & (seen > 0)] - 1
    at_risk = np.bincount(index, minlength=size)
    return ratio(np.bincount(index[last], minlength=size), at_risk * (at_risk >= FEWEST_AT_RISK)).reshape(
        -1, bins
    )[:, :-1]


def _recorded(split: Split) -> bool:
    return split.observed.design.streams is not None


def _chosen_known(split: Split) -> bool:
    return _recorded(split) and (split.choices_known or split.ks.max() == 2)


STATISTICS = (
    Statistic(
        "tallest_chosen",
        "Choices of the tallest, at the response",
        "Share of choices",
        lambda view: view.mean(_tallest_chosen(view, 0)),
        applies=_chosen_known,
    ),
    Statistic(
        "tallest_by_lag",
        "Choices of the tallest, some steps earlier",
        "Share of choices",
        _by_lag,
        x_label="Steps before the response",
        x=lambda split: LOOKING_BACK,
        applies=_chosen_known,
    ),
    Statistic(
        "lead_at_response", "Lead at the response", "Tallest minus next", _lead_at_response, applies=_recorded
    ),
    Statistic(
        "lead_at_decision",
        "Expected lead at the decision",
        "Tallest minus next",
        lambda view: view.mean(view.trials.latent.get("lead", np.full(len(view.trials), np.nan))),
        latent=True,
    ),
    Statistic(
        "hazard",
        "Hazard of responding, by step and lead",
        "Chance on a step",
        _hazard,
        x_label="Step",
        x=lambda split: midpoints(split.remember(_step_edges)),
        series=LEAD_BANDS,
        pooled=True,
        personal=False,
        applies=_recorded,
    ),
)
