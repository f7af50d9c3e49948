"""Where free directions start. Their order is settled here, because a sampler cannot change it.

The stand-in for the walk is Luce's choice model, P(j | s) ∝ exp(sharpness · cos(s, j) + bias of j), fitted
to the pooled confusions.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ....data import Trials
from ....data.arrays import Floats, Ints, distinct_rows
from .placement import Placement

ATTEMPTS = 24
DULLNESS = 2e-4  # a weak pull on each label's bias, and on sharpness, which leans towards a wide space
GUESSES = 0.01
NUDGE = 1e-6


def rough_angles(placement: Placement, trials: Trials, settings: Ints, held: Mapping[int, float]) -> Floats:
    """The best of many starts, with the angles in `held` fixed."""

    def directions_at(radians: Floats) -> Floats:
        degrees = np.degrees(radians)
        degrees[..., list(held)] = list(held.values())
        return placement.directions(degrees)

    label, coordinate = placement.free.T
    evenly = 2 * np.pi * label / (len(placement.labels) + 1) * (coordinate == 0)
    scattered = np.random.default_rng(0).uniform(0, 2 * np.pi, (ATTEMPTS, len(label)))
    starts = [np.radians(placement.degrees[label, coordinate]), evenly, *scattered]
    return placement.pinned(directions_at(_best(directions_at, starts, trials, settings)), mirror=not held)


def _best(
    directions_at: Callable[[Floats], Floats], starts: Sequence[Floats], trials: Trials, settings: Ints
) -> Floats:
    """The point whose directions fit best."""
    from scipy.optimize import minimize

    first, index = distinct_rows(settings)
    count = len(starts[0])
    labels = len(trials.design.labels)
    stimulus, offered = settings[first, 0], (settings[first, 1:, None] == np.arange(labels)).any(axis=1)
    shares, among = np.zeros(offered.shape), trials.responded
    np.add.at(shares, (index[among], trials.design.label_index(trials.choice)[among]), 1 / among.sum())

    def loss(point: Floats) -> tuple[float, Floats]:
        points = point + NUDGE * np.eye(len(point) + 1, len(point), -1)
        directions = directions_at(points[:, :count])
        sharpness = points[:, count]
        biases = points[:, count + 1 :]
        logits = np.exp(np.minimum(sharpness, 7))[:, None, None] * (directions[:, stimulus] @ directions.mT)
        logits = np.where(offered, logits + biases[:, None], -1e4)
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        chances = (1 - GUESSES) * weights / weights.sum(axis=-1, keepdims=True) + GUESSES / labels
        losses = DULLNESS * ((biases**2).sum(axis=1) + sharpness**2) - (shares * np.log(chances)).sum(
            axis=(1, 2)
        )
        return losses[0], (losses[1:] - losses[0]) / NUDGE

    results = [
        minimize(loss, np.concatenate([start, [1], np.zeros(labels)]), jac=True, method="L-BFGS-B", tol=1e-6)
        for start in starts
    ]
    return min(results, key=lambda result: result.fun).x[:count]
