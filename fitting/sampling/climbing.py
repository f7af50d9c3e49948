"""Moving a guide to the posterior: to its peak, to its mass, or to its draws."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ...data.arrays import Floats
from ...models.likelihood import Likelihood
from ..hierarchy.structure import Draws, Structure
from .guide import Guide, diagonal_blocks, first_guess

NUDGE = 1e-5
MOST_STEPS, AVERAGED_STEPS = 60, 30
LARGEST_MOVE = 0.7  # of any cell's parameter in one step, on its link scale


def climb(guide: Guide, likelihood: Likelihood) -> Guide:
    """Find the peak by Fisher scoring, with the groups' covariances updated as in EM."""
    structure, latent, covariances = guide.structure, guide.latent, guide.covariances
    for step in range(MOST_STEPS):
        slope, information = _slope_and_information(structure, likelihood, latent)
        guide = Guide(structure, latent, information, covariances)
        slope += guide.log_prior(latent)[1]
        move = guide.solve(slope)
        if step >= 8 and slope @ move < 0.05 + 0.002 * structure.size:
            break
        move, here = _limited(structure, move), _height(guide, likelihood, latent)
        shorter = (latent + move / 2**halvings for halvings in range(8))
        latent = next((each for each in shorter if _height(guide, likelihood, each) > here), latent)
        if step >= 3:
            covariances = _update_covariances(guide, latent)
    return guide


def highest_peak(guide: Guide, likelihood: Likelihood) -> Guide:
    """Climb, and then climb again from wherever the model says that another peak may lie."""
    structure, guide = guide.structure, climb(guide, likelihood)
    typical = np.median(structure.values(guide.latent), axis=0)
    free = {
        each.name: typical[at] for at, each in enumerate(structure.parameters) if structure.cells.free[at]
    }
    peaks = [guide]
    for factors in structure.model.rival_peaks(free):
        latent = guide.latent.copy()
        for name in factors.keys() & free:
            latent[structure.slices[name]] += (
                np.log(factors[name]) * structure.regressions[name].columns.level
            )
        peaks.append(climb(replace(guide, latent=latent), likelihood))
    return max(peaks, key=lambda each: _height(each, likelihood, each.latent))


def _height(guide: Guide, likelihood: Likelihood, latent: Floats) -> float:
    return likelihood.total(guide.structure.values(latent)) + guide.log_prior(latent)[0]


def centre_on_mass(guide: Guide, likelihood: Likelihood, rng: np.random.Generator) -> Guide:
    """Move from the peak to where the posterior's mass is, as variational inference would.

    At the joint peak, weakly measured effects overfit and drag the shared parameters with them. Averaging the
    slope and information over mirrored draws of the effects undoes that.
    """
    structure = guide.structure
    for step in range(AVERAGED_STEPS if structure.groups else 0):
        shared = guide.shared_point(guide.latent[: structure.coefficients], guide.covariances)
        z = rng.standard_normal(structure.size - structure.coefficients)
        pair = [
            _slope_and_information(structure, likelihood, guide.unfold(np.append(shared, side * z)).latent)
            for side in (1, -1)
        ]
        slope, information = ((first + second) / 2 for first, second in zip(*pair, strict=True))
        gain = 0.6 if step < AVERAGED_STEPS / 2 else 0.25
        guide = replace(guide, information=guide.information + gain / 2 * (information - guide.information))
        latent = guide.latent + _limited(
            structure, gain * guide.solve(slope + guide.log_prior(guide.latent)[1])
        )
        guide = replace(guide, latent=latent, covariances=_update_covariances(guide, latent))
    return guide


def _limited(structure: Structure, move: Floats) -> Floats:
    units = [max(1, parameter.effect) for parameter in structure.parameters]  # an angle may be in degrees
    return move * min(1, LARGEST_MOVE / max(np.abs(structure.links(move) / units).max(), 1e-12))


def from_draws(structure: Structure, likelihood: Likelihood, draws: Draws) -> Guide:
    """A guide that matches posterior draws, given along one axis."""
    some = np.linspace(0, len(draws.latent) - 1, 12).astype(int)
    information = sum(
        _slope_and_information(structure, likelihood, draws.latent[at])[1] for at in some
    ) / len(some)
    covariances = structure.covariances(np.median(draws.sd, axis=0), draws.correlation.mean(axis=0))
    return Guide(structure, draws.latent.mean(axis=0), information, covariances)


def _slope_and_information(
    structure: Structure, likelihood: Likelihood, latent: Floats
) -> tuple[Floats, Any]:
    """The log likelihood's gradient, and the sum over trials of the outer product of theirs."""
    links, cells = structure.links(latent), structure.cells
    values, width = structure.natural(links), links.shape[1]
    base, scores, stretch = likelihood.pointwise(values), {}, np.zeros(links.shape)
    for column in np.flatnonzero(cells.free):
        nudged = structure.natural(links + NUDGE * np.eye(width)[column])
        scores[column] = (likelihood.pointwise(nudged) - base) / NUDGE
        stretch[:, column] = (nudged - values)[:, column] / NUDGE
    blocks = np.zeros((len(cells), width, width))
    for row, first in scores.items():
        for column, second in scores.items():
            blocks[:, row, column] = np.bincount(cells.index, first * second)
    by_cell = sparse.bsr_array((blocks, np.arange(len(cells)), np.arange(len(cells) + 1)))
    slope = structure.matrix.T @ (likelihood(values)[1] * stretch).ravel()
    return slope, sparse.csr_array(structure.matrix.T @ by_cell @ structure.matrix)


def _update_covariances(guide: Guide, latent: Floats) -> list[Floats]:
    """Each group's second moments, with one imaginary level at the prior's typical size."""
    updated, typical = [], first_guess(guide.structure, {}).covariances
    for group, covariance, prior in zip(guide.structure.groups, guide.covariances, typical, strict=True):
        effects = latent[group.start : group.end].reshape(-1, group.width)
        doubt = np.linalg.inv(diagonal_blocks(guide.information, group) + np.linalg.inv(covariance))
        moments = (effects.T @ effects + doubt.sum(axis=0) + prior) / (len(effects) + 1)
        updated.append(moments * (group.block[:, None] == group.block))
    return updated
