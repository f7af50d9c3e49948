"""Eq. 6 without gamma functions.

Under beta priors, a column's posterior weight depends on its own height s alone, given the step n and the
total S of all heights. One brick lower, it is smaller by a ratio of whole numbers and prior counts:

    w(s − 1) / w(s) = (βt + n − s) / (αt + s − 1) · (αd + S − s) / (βd + (K − 1)n − S + s − 1)

With beads there is no distractor rate to learn, and the second factor is 1 / (K − 1).
"""

from typing import Any

from ..kernels.compiling import inlined
from ..kernels.lanes import load, maximum, minimum, spread
from ..kernels.special import Lanes, log

LARGEST_WEIGHT, SMALLEST_WEIGHT = 1e100, 1e-100


@inlined
def ratio_terms(height: Any, total: Any, step: Any, k: Any, beliefs: tuple) -> tuple[Any, Any, Any, Any]:
    """The four terms above, in the order αt, βt, αd, βd, for scalars or lanes."""
    concentration, target, distractor = beliefs
    return (
        concentration * target + (height - 1.0),
        concentration * (1.0 - target) + (step - height),
        concentration * distractor + (total - height),
        concentration * (1.0 - distractor) + ((k - 1.0) * step - total + height - 1.0),
    )


@inlined
def log_odds_and_slopes(
    profile: Any, start: int, end: int, step: int, k: Lanes, beliefs: tuple, beads: bool
) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The leader's log odds, and its slopes in concentration, target belief and distractor belief.

    From `start`, `profile` holds lanes of the tallest height and the total; then, for each depth below the
    tallest, the prior mass of the rivals there and that of the leader.
    """
    concentration, target, distractor = beliefs
    tallest, total, zero = load(profile, start), load(profile, start + 8), spread(0.0)
    weight, slope = spread(1.0), (zero, zero, zero)
    rivals = leader = (spread(SMALLEST_WEIGHT**2), zero, zero, zero)
    for depth, at in enumerate(range(start + 16, end, 16)):
        rivals = _add(rivals, load(profile, at) * weight, slope)
        leader = _add(leader, load(profile, at + 8) * weight, slope)
        # Lanes that have passed their lowest column carry no mass, and need only stay finite.
        a, b, c, d = ratio_terms(maximum(tallest - depth, 1.0), total, step, k, beliefs)
        c, d = maximum(c, 1e-9), maximum(d, 1e-9)
        inverse = 1.0 / (a * b * c * d)
        over_a = b * c * d * inverse
        over_b = a * c * d * inverse
        over_c = a * b * d * inverse
        over_d = a * b * c * inverse
        if beads:
            over_c = over_d = zero
        ratio = b * over_a * (1.0 / (k - 1.0) if beads else c * over_d)
        weight = minimum(maximum(weight * ratio, SMALLEST_WEIGHT), LARGEST_WEIGHT)
        slope = (
            slope[0]
            + (1.0 - target) * over_b
            - target * over_a
            + distractor * over_c
            - (1.0 - distractor) * over_d,
            slope[1] - concentration * (over_a + over_b),
            slope[2] + concentration * (over_c + over_d),
        )
    up, down = 1.0 / leader[0], 1.0 / rivals[0]
    return (
        log(leader[0] * down),
        leader[1] * up - rivals[1] * down,
        leader[2] * up - rivals[2] * down,
        leader[3] * up - rivals[3] * down,
    )


@inlined
def _add(sums: tuple, mass: Lanes, slope: tuple) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return sums[0] + mass, sums[1] + mass * slope[0], sums[2] + mass * slope[1], sums[3] + mass * slope[2]
