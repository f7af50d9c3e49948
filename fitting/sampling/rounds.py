"""Sampling that goes on until the draws have converged and the likelihood is accurate enough for them."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...data.arrays import Floats
from ...models.likelihood import Likelihood, Plan, Resources
from ..convergence import MOST_SHIFT, Diagnostics, diagnose, group_level
from ..hierarchy.structure import Draws, Structure
from ..options import Sampler
from .chains import Round, run_chains
from .climbing import centre_on_mass, climb, from_draws, highest_peak
from .density import compile_density
from .guide import Guide

MOST_FRESH_STARTS = 3  # after divergences, each with smaller steps
MOST_PLANS, MOST_LATER_PLANS = 10, 5  # before sampling, and after it has begun
MOST_RESCUES = 2
MANY_LEVELS = 12  # of every group, from which SDs are measured well enough to leave no funnel
SHIFT_DRAWS, MOST_VALUES, MOST_AT_ONCE = 1000, 20_000_000, 100_000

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
    guide, likelihood = _settle(guide, build, first_plan, rng, resources)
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
        diagnostics, plan = _appraise(structure, likelihood, pooled, diagnostics, kept, resources)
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


def _settle(
    guide: Guide,
    build: Callable[[Plan | None], Likelihood],
    first_plan: Plan | None,
    rng: np.random.Generator,
    resources: Resources,
) -> tuple[Guide, Likelihood]:
    """Find the peak, and a likelihood that is accurate around it."""
    likelihood = build(first_plan)
    for attempt in range(MOST_PLANS):
        resources.progress("finding the peak", 0)
        guide, values = approach(guide, likelihood, rng, widely=not attempt)
        if first_plan and not attempt and not likelihood.approximation.outside(values):
            break  # its error was measured when it was made, and is measured again after sampling
        if (plan := likelihood.approximation.refocused(values)) is None:
            break
        log.debug("new plan: %s", plan)
        likelihood = build(plan)
    return guide, likelihood


def approach(
    guide: Guide, likelihood: Likelihood, rng: np.random.Generator, widely: bool = False
) -> tuple[Guide, Floats]:
    """The guide moved to the posterior, and draws from it of every cell's parameters.

    Only a search made `widely` looks for other peaks.
    """
    guide = centre_on_mass((highest_peak if widely else climb)(guide, likelihood), likelihood, rng)
    return guide, some_values(guide.structure, guide.unfold(guide.draw(rng, 200)))


def some_values(structure: Structure, draws: Draws) -> Floats:
    """Every cell's parameters, at as many of the draws as fit comfortably in memory."""
    return structure.values(
        draws.latent[:: 1 + len(draws.latent) * structure.cells.fixed.size // MOST_VALUES]
    )


def _stuck(log_densities: Floats) -> np.ndarray:
    """Chains in a mode so much lower than the best chain's that it holds no probability worth sampling."""
    means = log_densities.mean(axis=1)
    return means < means.max() - 2 * log_densities[np.argmax(means)].std() - 10


def _frame_of(points: Floats, old: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    pooled = points.reshape(-1, points.shape[-1])
    weight = len(pooled) / (len(pooled) + 10 * pooled.shape[1])
    covariance = weight * np.atleast_2d(np.cov(pooled.T)) + (1 - weight) * old[1] @ old[1].T
    return pooled.mean(axis=0), np.linalg.cholesky(covariance)


def _appraise(
    structure: Structure,
    likelihood: Likelihood,
    draws: Draws,
    diagnostics: Diagnostics,
    settled: Sampled | None,
    resources: Resources,
) -> tuple[Diagnostics, Plan | None]:
    """Add the likelihood's own error, and give a better plan if that error matters.

    Monte Carlo error is measured once for each table, and carried over from the `settled` round.
    """
    approximation = likelihood.approximation
    if approximation.plan is None:
        return diagnostics, None
    values = some_values(structure, draws)
    diagnostics = replace(
        diagnostics, interpolation_error=approximation.error(values), outside=approximation.outside(values)
    )
    shift = settled.diagnostics.monte_carlo_shift if settled else 0.0
    if resources.may_enlarge and not settled and (halved := approximation.halved()) is not None:
        shift = float(np.abs(shifts(structure, draws, likelihood, halved, resources.cores)).max())
    plan = approximation.refocused(values)
    if plan is None and shift > MOST_SHIFT:
        plan = approximation.enlarged((shift / (0.8 * MOST_SHIFT)) ** 2)
    return replace(diagnostics, monte_carlo_shift=shift), plan


def shifts(structure: Structure, draws: Draws, used: Likelihood, other: Likelihood, cores: int = 1) -> Floats:
    """How far each group-level mean would move under another likelihood, in posterior SDs.

    This is importance reweighting of the same draws, to first order in the log weights.
    """

    def log_weights_of(chunk: Floats) -> list[float]:
        return [other.total(values) - used.total(values) for values in structure.values(chunk)]

    chunks = np.array_split(draws.latent, 1 + len(draws.latent) * structure.cells.fixed.size // MOST_AT_ONCE)
    with ThreadPoolExecutor(cores) as pool:
        log_weights = np.concatenate(list(pool.map(log_weights_of, chunks)))
    shared = group_level(structure, draws)
    return (
        (log_weights - log_weights.mean()) @ (shared / np.maximum(shared.std(axis=0), 1e-300)) / len(shared)
    )
