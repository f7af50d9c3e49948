"""Whether ranks are uniform, by the simultaneous band on their ECDF of Säilynoja, Bürkner & Vehtari (2022).

The statistic is the smallest two-sided binomial tail probability at any point of the ECDF. Its distribution
is exact: uniform counts are Poisson counts given their total, and those are followed from bin to bin.
"""

from functools import cache

import numpy as np
from scipy import stats

from ...data.arrays import Floats, Ints


def ecdf_counts(ranks: Ints, bins: int) -> Ints:
    """How many ranks lie in the first bin, the first two, and so on up to all but the last."""
    return np.cumsum(np.bincount(ranks, minlength=bins))[:-1]


def p_value(ranks: Ints, bins: int) -> float:
    """The chance that uniform ranks, from 0 to `bins` − 1, would stray at least as far."""
    tails = _tails(len(ranks), bins)
    return _chance_outside(tails > tails[np.arange(bins - 1), ecdf_counts(ranks, bins)].min() * (1 + 1e-9))


@cache
def band(count: int, bins: int, level: float) -> tuple[Ints, Ints]:
    """The least and most counts at each point between which `p_value` is above `level`."""
    tails = _tails(count, bins)
    candidates = np.unique(tails[(tails > level / bins / 2) & (tails <= level)])
    low, high = -1, len(candidates)
    while high - low > 1:
        middle = (low + high) // 2
        too_narrow = _chance_outside(tails > candidates[middle] * (1 + 1e-9)) > level
        low, high = (low, middle) if too_narrow else (middle, high)
    inside = tails > (candidates[low] * (1 + 1e-9) if low >= 0 else level / bins / 2)
    return inside.argmax(axis=1), count - inside[:, ::-1].argmax(axis=1)


@cache
def _tails(count: int, bins: int) -> Floats:
    """Shaped (points, possible counts)."""
    counts = np.arange(count + 1)
    binomial = stats.binom(count, np.arange(1, bins)[:, None] / bins)
    return 2 * np.minimum(binomial.cdf(counts), binomial.sf(counts - 1))


def _chance_outside(inside: np.ndarray) -> float:
    """Summed where each path first leaves, so that a tiny chance is not lost to rounding."""
    bins, count = len(inside) + 1, inside.shape[1] - 1
    counts, chance = np.arange(count + 1), 0.0
    step, paths = stats.poisson.pmf(counts, count / bins), (counts == 0).astype(float)
    rests = stats.poisson.pmf(count - counts, count * (1 - np.arange(1, bins)[:, None] / bins))
    for allowed, rest in zip(inside, rests, strict=True):
        paths = np.convolve(paths, step)[: count + 1]
        chance += (paths * ~allowed) @ rest
        paths *= allowed
    return min(float(chance / stats.poisson.pmf(count, count)), 1.0)
