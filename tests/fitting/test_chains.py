"""NUTS on a density whose quantiles are known."""

import numpy as np
import pytest
from scipy import special

from hickfit.fitting.convergence import array_stats
from hickfit.fitting.sampling.chains import Round, run_chains


@pytest.mark.parametrize("near_normal", [False, True])
def test_both_integrators_sample_a_skewed_density(near_normal):
    """Each coordinate is the log of a gamma variate, and the frame fits it badly."""
    shapes = np.linspace(2, 20, 12)

    def density(point):
        return (shapes * point - np.exp(point)).sum(), shapes - np.exp(point)

    frame = np.ones(2), np.array([[0.5, 0.0], [0.2, 0.4]])
    settings = Round(150, 2000, 0.85, np.random.SeedSequence(0), near_normal)
    points, _ = run_chains(density, frame, np.ones((4, len(shapes))), settings, 1, lambda share: None)
    for level in (0.05, 0.5, 0.95):
        below = (special.gammainc(shapes, np.exp(points)) < level).astype(float)
        error = array_stats.mcse(below, chain_axis=0, draw_axis=1)
        assert (np.abs(below.mean(axis=(0, 1)) - level) < 4 * error).all()
