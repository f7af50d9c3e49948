"""How well one fit predicts what it has not seen: a trial left out, or a whole participant."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import xarray as xr

from ...data.arrays import Floats
from ...models.likelihood import Likelihood, Resources
from ..fits import Fit
from ..hierarchy.structure import Draws
from ..resources import derive_seed, working
from ..storage import ASSESSMENT
from .smoothing import leave_out

MOST_DRAWS, MOST_ENTRIES = 2000, 200_000_000
CHUNK = 128  # trials
POPULATION_DRAWS, EFFECT_DRAWS = 500, 5


def assess(fit: Fit, cores: int | None = None, progress: bool = False) -> xr.Dataset:
    """PSIS-LOO for each trial and for each participant, and each draw's total log likelihood.

    The result is kept with the fit, and stored with it.
    """
    if ASSESSMENT in fit.memo:
        return fit.memo[ASSESSMENT]
    likelihood = fit.build_likelihood(cores)
    with working(fit.name, cores, progress) as resources, ThreadPoolExecutor(min(resources.cores, 2)) as pool:
        people = pool.submit(_marginal_by_participant, fit, likelihood)
        variables = pool.submit(leave_trials_out, fit, likelihood, resources).result()
        if (marginal := people.result()) is not None:
            elpd, pareto_k, _ = leave_out(marginal, 1)
            variables |= {"new_elpd": ("participant", elpd), "new_pareto_k": ("participant", pareto_k)}
    fit.memo[ASSESSMENT] = xr.Dataset(
        variables, {"trial": fit.trials.ids, "participant": fit.trials.design.participants}
    )
    return fit.memo[ASSESSMENT]


def leave_trials_out(
    fit: Fit, likelihood: Likelihood, resources: Resources, most_draws: int = MOST_DRAWS
) -> dict[str, tuple[str, Floats]]:
    """The part of an assessment that concerns single trials, each array with the name of its dimension."""
    draws = fit.draws.thin(min(most_draws, max(MOST_ENTRIES // len(fit.trials), 1000)))
    efficiency = min(1, fit.diagnostics.ess_bulk_min / len(draws.latent))
    efficiency = max(efficiency, 0.1) if np.isfinite(efficiency) else 1
    pointwise, chunks = fit.log_likelihood(likelihood, draws.latent), []
    for start in range(0, len(fit.trials), CHUNK):
        resources.progress("cross-validating", start / len(fit.trials))
        chunks.append(leave_out(pointwise[:, start : start + CHUNK], efficiency))
    rows = zip(("elpd", "pareto_k", "p"), np.hstack(chunks), strict=True)
    return {name: ("trial", values) for name, values in rows} | {
        "log_likelihood": ("sample", pointwise.sum(axis=1, dtype=float))
    }


def _marginal_by_participant(fit: Fit, likelihood: Likelihood) -> Floats | None:
    """log p(a participant's trials | the population), shaped (draws, participants).

    Their effects are integrated out by importance sampling from the guide. The draw's own effects are one of
    the samples, which makes the reciprocal, the weight that leaving them out needs, unbiased.
    """
    structure, design = fit.structure, fit.trials.design
    personal = [each for each in structure.groups if _within(each.members[0][1].level, design.participant)]
    if (
        len(design.participants) < 3
        or len(personal) > 1
        or any(len(each.levels) > len(design.participants) for each in personal)
    ):
        return None

    def by_participant(latent: Floats) -> Floats:
        return np.bincount(design.participant, likelihood.pointwise(structure.values(latent)))

    draws = [Draws(*each) for each in zip(*fit.draws.thin(POPULATION_DRAWS), strict=True)]
    if not personal:
        return np.array([by_participant(draw.latent) for draw in draws])
    group = personal[0]
    guide = fit.guide(likelihood)
    rng = np.random.default_rng(derive_seed(fit.seed, "new"))
    level, marginals = np.empty(len(design.participants), int), []
    level[design.participant] = group.members[0][1].level
    for draw in draws:
        covariance = structure.covariances(draw.sd, draw.correlation)[structure.groups.index(group)]
        root, factor, centre = guide.conditional(group, draw.latent, covariance)
        z = rng.standard_normal((len(level), group.width, EFFECT_DRAWS))
        z[..., :1] = (
            factor.mT
            @ np.linalg.solve(root, draw.latent[group.start : group.end].reshape(-1, group.width, 1))
            - centre
        )
        v = np.linalg.solve(factor.mT, centre + z)
        log_weights = (
            (z**2 - v**2).sum(axis=1) / 2 - np.log(np.linalg.diagonal(factor)).sum(axis=1, keepdims=True)
        )[level]
        latent = draw.latent.copy()
        for at, effects in enumerate(np.moveaxis(root @ v, -1, 0)):
            latent[group.start : group.end] = effects.ravel()
            log_weights[:, at] += by_participant(latent)
        marginals.append(np.logaddexp.reduce(log_weights, axis=1) - np.log(EFFECT_DRAWS))
    return np.array(marginals)


def _within(level: np.ndarray, participant: np.ndarray) -> bool:
    """Whether each of a group's levels belongs to one participant."""
    owner = np.empty(level.max() + 1, int)
    owner[level] = participant
    return bool((owner[level] == participant).all())
