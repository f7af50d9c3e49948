"""Trials simulated from a posterior or a prior, and their statistics beside the observed ones."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd

from ...data import Trials
from ...data.arrays import Floats
from ...data.statistics.base import Split, Summariser, conditions_among, ratio
from ...models import Model
from ...models.simulation import respond
from ..fits import Fit
from ..hierarchy.priors import Prior
from ..hierarchy.regression import predictors_of
from ..hierarchy.structure import Draws, Structure
from ..resources import derive_seed, working
from ..sampling.guide import unguided
from .estimates import INTERVAL

REPLICATES = 200


def predict(fit: Fit, draws: int = 100) -> Iterator[Trials]:
    """Posterior predictive trials on the fit's design, one set for each of `draws` draws.

    Recorded streams are replayed, and continued from the task where they end.
    """
    seeds = derive_seed(fit.seed, "predict").spawn(draws)
    for latent, seed in zip(fit.draws.thin(draws).latent, seeds, strict=False):
        yield _replicate(fit.model, fit.structure, fit.trials, latent, seed)


def predict_prior(model: Model, trials: Trials, draws: int = 100, seed: int = 0) -> Iterator[Trials]:
    """Prior predictive trials on the design of `trials`, each set with a population of its own.

    A trial on which the observer would wait longer than the simulator does has no response.
    """
    structure, sequence = Structure(model, trials), derive_seed(seed, "prior")
    for latent, own in zip(
        draw_prior(structure, np.random.default_rng(sequence), draws).latent,
        sequence.spawn(draws),
        strict=True,
    ):
        yield _replicate(model, structure, trials, latent, own)


def draw_prior(structure: Structure, rng: np.random.Generator, count: int) -> Draws:
    def drawn(priors: Sequence[Prior]) -> Floats:
        return (
            np.array([prior.distribution().rvs(count, random_state=rng) for prior in priors])
            .reshape(-1, count)
            .T
        )

    shapes = structure.partial_shapes
    partial = rng.beta(shapes, shapes, (count, len(shapes)))
    z = rng.standard_normal((count, structure.size - structure.coefficients))
    parts = (
        drawn(structure.coefficient_priors),
        np.log(np.abs(drawn(structure.sd_priors))),
        np.log(partial / (1 - partial)),
        z,
    )
    return unguided(structure).unfold(np.hstack(parts))


def _replicate(
    model: Model, structure: Structure, trials: Trials, latent: Floats, seed: np.random.SeedSequence
) -> Trials:
    return respond(
        model, trials.design, structure.values(latent), structure.cells.index, np.random.default_rng(seed)
    )


def conditions_of(fits: Iterable[Fit]) -> list[str]:
    """The predictors in some fits' formulas by which to split statistics."""
    fits = list(fits)
    return conditions_among(predictors_of(fit.structure.regressions for fit in fits), fits[0].trials)


def predictive_checks(
    fit: Fit, by: Sequence[str] | str | None = None, cores: int | None = None, progress: bool = False
) -> pd.DataFrame:
    """The rows of `describe`, each with its posterior predictive mean, SD and central 95% interval.

    `by` defaults to the predictors in the model's formulas. `outside` marks an observed value beyond its
    interval.

    Example: `predictive_checks(fit).query("participant == '' and outside")`.
    """
    by = conditions_of([fit]) if by is None else [by] if isinstance(by, str) else by
    if (key := ("checks", *by)) not in fit.memo:
        summariser, structure = Summariser(Split(fit.trials, by), latent=True), fit.structure
        table, latent = summariser.table(), fit.draws.thin(REPLICATES).latent
        replicates = np.empty((len(latent), len(table)), np.float32)
        seeds = derive_seed(fit.seed, "predict").spawn(len(latent))
        with (
            working(fit.name, cores, progress) as resources,
            ThreadPoolExecutor(min(resources.cores, 4)) as pool,
        ):
            vectors = pool.map(
                lambda *draw: summariser.vector(_replicate(fit.model, structure, fit.trials, *draw)),
                latent,
                seeds,
            )
            for at, vector in enumerate(vectors):
                replicates[at] = vector
                resources.progress("predicting", at / len(latent))
        table = table.assign(**_intervals(replicates))
        is_latent = table["statistic"].isin([each.name for each in summariser.statistics if each.latent])
        table.loc[is_latent, "observed"] = np.nan  # simulated trials know theirs, but a stored fit does not
        slack = 1e-6 * (1 + table["observed"].abs())  # replicates are held in single precision
        table["outside"] = (table["observed"] < table["lower"] - slack) | (
            table["observed"] > table["upper"] + slack
        )
        fit.memo[key] = table[
            table["observed"].notna() | (is_latent & table["predicted"].notna())
        ].reset_index(drop=True)
    table = fit.memo[key].assign(converged=fit.converged)
    return pd.concat([pd.DataFrame({"model": fit.name}, index=table.index), table], axis=1)


def _intervals(replicates: Floats) -> dict[str, Floats]:
    """Over the replicates in which a statistic is defined. Intervals round outwards to a replicate."""
    count = np.sum(~np.isnan(replicates), axis=0)
    count = np.where(count >= len(replicates) / 4, count, 0)
    mean = ratio(np.nansum(replicates, axis=0, dtype=float), count)
    ordered = np.sort(replicates, axis=0)
    ranks = np.floor(INTERVAL[0] * (count - 1)), np.ceil(INTERVAL[1] * (count - 1))
    lower, upper = (
        np.where(count, ordered[rank.astype(int), np.arange(len(count))], np.nan).astype(float)
        for rank in ranks
    )
    return {
        "predicted": mean,
        "sd": np.sqrt(ratio(np.nansum((replicates - mean) ** 2, axis=0), count - 1)),
        "lower": lower,
        "upper": upper,
    }
