"""Sampling that goes on until the draws have converged and the likelihood is accurate enough for them."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...data.arrays import Floats
from ...models.likelihood import Likelihood, Plan, Resources
from ..convergence import Diagnostics, diagnose
from ..hierarchy.structure import Draws
from ..options import Sampler
from .chains import Round, run_chains
from .climbing import from_draws
from .density import compile_density
from .guide import Guide
from .refining import SHIFT_DRAWS, appraise, settle

MOST_FRESH_STARTS = 3  # after divergences, each with smaller steps
MOST_LATER_PLANS = 5  # once sampling has begun
MOST_RESCUES = 2
MANY_LEVELS = 12  # of every group, from which SDs are measured well enough to leave no funnel

log = logging.getLogger("hickfit")


@dataclass(frozen=True, eq=False)
class Sampled:
    draws: Draws
    stats: dict[str, np.ndarray]
    diagnostics: Diagnostics
    likelihood: Likelihood
    chain_seconds: float  # processor time in NUTS, over all rounds


def sample(
    guide: Guide,
    build: Callable[[Plan | None], Likelihood],
    sampler: Sampler,
    target_accept: float,
    seed: np.random.SeedSequence,
    resources: Resources,
    first_plan: Plan | None = None,
) -> Sampled:
    structure, rng = guide.structure, np.random.default_rng(seed)
    guide, likelihood = settle(guide, build, first_plan, rng, resources)
    frame, centre = guide.frame, np.pad(guide.frame[0], (0, structure.size - structure.coefficients))
    starts = (guide.draw(rng, sampler.chains) + centre) / 2
    many = min((len(group.levels) for group in structure.groups), default=0) >= MANY_LEVELS
    kept: Sampled | None = None
    fresh_starts = plans = rescues = seconds = 0
    while True:
        resources.progress("compiling", 0)
        density, have = compile_density(guide, likelihood), kept.draws.sd.shape[1] if kept else 0
        count = min(have or sampler.draws, max(sampler.max_draws, sampler.draws) - have)
        accept = 1 - (1 - target_accept) * 0.4**fresh_starts
        settings = Round(sampler.tune, count, accept, seed.spawn(1)[0], many and not fresh_starts)
        advance = partial(resources.progress, "sampling")
        started = time.process_time()
        points, stats = run_chains(density, frame, starts, settings, resources.cores, advance)
        seconds += time.process_time() - started
        resources.progress("checking", 0)
        draws = guide.unfold(points)
        if (stuck := _stuck(stats["lp"])).any() and rescues < MOST_RESCUES:
            log.debug("chains stuck at %s", stats["lp"].mean(axis=1))
            good = points[~stuck].reshape(-1, points.shape[-1])
            starts = good[rng.choice(len(good), sampler.chains, replace=False)]
            kept = None
            rescues = rescues + 1
            continue
        if kept:
            draws = Draws(*(np.concatenate(pair, axis=1) for pair in zip(kept.draws, draws, strict=True)))
            stats = {name: np.concatenate([kept.stats[name], stats[name]], axis=1) for name in stats}
        diagnostics = diagnose(structure, draws, int(stats["diverging"].sum()))
        pooled = draws.thin(SHIFT_DRAWS)
        settled = kept.diagnostics if kept else None
        diagnostics, plan = appraise(structure, likelihood, pooled, diagnostics, settled, resources)
        log.debug("%s; %.1f steps of %.2f", diagnostics, stats["n_steps"].mean(), stats["step_size"].mean())
        kept = Sampled(draws, stats, diagnostics, likelihood, seconds)

        if plan is not None and plans < MOST_LATER_PLANS:
            log.debug("new plan: %s", plan)
            likelihood, kept, plans = build(plan), None, plans + 1
        elif diagnostics.divergences and fresh_starts < MOST_FRESH_STARTS:
            kept, fresh_starts = None, fresh_starts + 1
        elif diagnostics.mixed or have + count >= sampler.max_draws:
            return kept
        # Chains go on from where they were, in coordinates fitted to what has been learnt.
        guide = from_draws(structure, likelihood, pooled)
        starts = np.array(
            [guide.locate(Draws(*(part[chain, -1] for part in draws))) for chain in range(sampler.chains)]
        )
        frame = _frame_of(points[..., : len(frame[0])], frame)


def _stuck(log_densities: Floats) -> np.ndarray:
    """Chains in a mode so much lower than the best chain's that it holds no probability worth sampling."""
    means = log_densities.mean(axis=1)
    return means < means.max() - 2 * log_densities[np.argmax(means)].std() - 10


def _frame_of(points: Floats, old: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    pooled = points.reshape(-1, points.shape[-1])
    weight = len(pooled) / (len(pooled) + 10 * pooled.shape[1])
    covariance = weight * np.atleast_2d(np.cov(pooled.T)) + (1 - weight) * old[1] @ old[1].T
    return pooled.mean(axis=0), np.linalg.cholesky(covariance)
