"""How much the priors matter: power-scaling (Kallioinen et al., 2024), through ArviZ."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...data.arrays import Floats
from ..convergence import array_stats
from ..fits import Fit
from ..hierarchy.priors import Prior
from ..hierarchy.regression import AVERAGE, sd_name
from ..hierarchy.structure import Draws
from .validation import assess

POWERS = (0.99, 1.01)
SENSITIVE = 0.05  # ArviZ's threshold


@dataclass(frozen=True, eq=False)
class Marginal:
    """A group-level parameter that has a prior of its own, and its draws."""

    parameter: str
    term: str
    prior: Prior
    draws: Floats


def marginals(fit: Fit, draws: Draws) -> list[Marginal]:
    structure, found = fit.structure, []
    for name, regression in structure.regressions.items():
        terms = [
            AVERAGE if term == "Intercept" and regression.centre.any() else term
            for term in regression.columns.names
        ]
        found += [
            Marginal(name, *each)
            for each in zip(terms, regression.priors, draws.latent[:, structure.slices[name]].T, strict=True)
        ]
    sds = iter(draws.sd.T)
    for group in structure.groups:
        for name, effects in group.members:
            pairs = zip(effects.columns.names, effects.sd_priors, strict=True)
            found += [Marginal(name, sd_name(term, group.name), prior, next(sds)) for term, prior in pairs]
    return found


def prior_sensitivity(fit: Fit) -> pd.DataFrame:
    """How far each marginal moves when the priors, or the likelihood, are raised to a power near 1."""
    log_likelihood = assess(fit)["log_likelihood"].to_numpy()
    found = marginals(fit, fit.draws.thin(len(log_likelihood)))
    log_prior = sum(each.prior.distribution().logpdf(each.draws) for each in found)
    table = pd.DataFrame(
        [(fit.name, each.parameter, each.term, str(each.prior)) for each in found],
        columns=["model", "parameter", "term", "prior"],
    )
    for name, component in (("prior_sensitivity", log_prior), ("likelihood_sensitivity", log_likelihood)):
        weights = [np.exp(array_stats.power_scale_lw(np.asarray(component), power)) for power in POWERS]
        weights = [each / each.sum() for each in weights]
        table[name] = [
            float(
                array_stats.power_scale_sense(each.draws[None], weights[0][None], weights[1][None], *POWERS)
            )
            for each in found
        ]
    by_prior, by_data = table["prior_sensitivity"] > SENSITIVE, table["likelihood_sensitivity"] > SENSITIVE
    table["diagnosis"] = np.select(
        [by_prior & by_data, by_prior], ["prior and data both matter", "rests on the prior"], ""
    )
    return table.assign(converged=fit.converged)
