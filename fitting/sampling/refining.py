"""Making a likelihood accurate where the posterior is: before sampling, and after each round."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ...data.arrays import Floats
from ...models.likelihood import Likelihood, Plan, Resources
from ..convergence import MOST_SHIFT, Diagnostics, group_level
from ..hierarchy.structure import Draws, Structure
from .climbing import centre_on_mass, climb, highest_peak
from .guide import Guide

MOST_PLANS = 10
SHIFT_DRAWS, MOST_VALUES, MOST_AT_ONCE = 1000, 20_000_000, 100_000

log = logging.getLogger("hickfit")


def settle(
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


def appraise(
    structure: Structure,
    likelihood: Likelihood,
    draws: Draws,
    diagnostics: Diagnostics,
    settled: Diagnostics | None,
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
    shift = settled.monte_carlo_shift if settled else 0.0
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
