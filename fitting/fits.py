"""Fitting one model, and the fit that results."""

from __future__ import annotations

import copy
import platform
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import xarray as xr

from ..data import Trials
from ..data.arrays import Floats
from ..models import Model
from ..models.likelihood import Likelihood, Plan, Resources
from .convergence import Diagnostics
from .hierarchy.regression import pinned
from .hierarchy.structure import Draws, Structure
from .options import Sampler
from .resources import derive_seed, working
from .sampling.climbing import from_draws
from .sampling.guide import Guide, first_guess

if TYPE_CHECKING:
    import pymc

PACKAGES = ("hickfit", "pymc", "pytensor", "nutpie", "arviz", "numba", "numpy")


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model's posterior on a set of trials.

    `model` has every default formula and prior written out. `draws` are shaped (chain, draw, …). `plan`
    rebuilds a simulated likelihood, and `scores` names the event that it scores. `study` is what `hickfit
    run` was asked.
    """

    name: str
    model: Model
    trials: Trials
    posterior: xr.Dataset
    sample_stats: xr.Dataset
    diagnostics: Diagnostics
    scores: str
    plan: Plan | None
    sampler: Sampler
    seed: int
    seconds: float
    versions: Mapping[str, str]
    study: Mapping[str, Any] = field(default_factory=dict)
    memo: dict[Any, Any] = field(default_factory=dict)  # results computed from the fit, by the analysis

    def __repr__(self) -> str:
        state = "converged" if self.converged else f"NOT CONVERGED: {'; '.join(self.diagnostics.faults)}"
        return f"<Fit '{self.name}' of {self.model.kind} to {self.trials!r}, {state}>"

    @property
    def converged(self) -> bool:
        return self.diagnostics.converged

    def renamed(self, name: str) -> Fit:
        """The same fit, sharing all that has been computed from it, under another name."""
        if name == self.name:
            return self
        twin = copy.copy(self)
        vars(twin).update(name=name, fitted_as=self.fitted_as)
        return twin

    @cached_property
    def fitted_as(self) -> str:
        """The name from which the fit's seed was derived."""
        return self.name

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.model, self.trials)

    @cached_property
    def draws(self) -> Draws:
        return self.structure.flatten({str(name): array.to_numpy() for name, array in self.posterior.items()})

    def build_likelihood(self, cores: int | None = None) -> Likelihood:
        """The likelihood that was sampled. Its tables are large, so the fit does not hold on to it."""
        with working(self.name, cores) as resources:
            return self.model.build_likelihood(self.trials, self.structure.cells, resources, self.plan)

    def guide(self, likelihood: Likelihood) -> Guide:
        return from_draws(self.structure, likelihood, self.draws.thin(1000))

    def log_likelihood(self, likelihood: Likelihood, latent: Floats) -> Floats:
        """Each trial's log likelihood at draws along one axis, in single precision."""
        result = np.empty((len(latent), len(self.trials)), np.float32)
        for at, draw in enumerate(latent):
            result[at] = likelihood.pointwise(self.structure.values(draw))
        return result

    @cached_property
    def datatree(self) -> xr.DataTree:
        """The fit for ArviZ, with the log likelihood of every draw and trial."""
        latent, coords = self.draws.latent, {"trial": self.trials.ids}
        pointwise = self.log_likelihood(self.build_likelihood(), latent.reshape(-1, latent.shape[-1]))
        scored = {"response": (("chain", "draw", "trial"), pointwise.reshape(*latent.shape[:2], -1))}
        groups = {
            "posterior": self.posterior,
            "sample_stats": self.sample_stats,
            "log_likelihood": xr.Dataset(scored, {**self.sample_stats.coords, **coords}),
            "observed_data": xr.Dataset({"response": ("trial", self.trials.rt)}, coords),
        }
        return xr.DataTree.from_dict(groups)

    @cached_property
    def pymc_model(self) -> pymc.Model:
        """The PyMC model, which has the variables of `posterior` as deterministics."""
        from .sampling.density import pymc_model

        likelihood = self.build_likelihood()
        return pymc_model(self.guide(likelihood), likelihood)


def fit(
    model: Model,
    trials: Trials,
    *,
    name: str | None = None,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
    **sampler: int,
) -> Fit:
    """Sample a model's posterior until it converges, or reaches `max_draws` a chain.

    The draws depend on `seed` and `name`, and not on `cores`. `sampler` takes `chains`, `tune`, `draws` and
    `max_draws`. Check `converged` on the result.

    Example: `fit(MaxMinusNext(threshold="emphasis + log(k) + (emphasis | participant)"), trials)`.
    """
    name, settings = name or model.kind, Sampler(**sampler)
    with working(name, cores, progress) as resources:
        return fit_with(resources, pinned(model, trials), trials, name, seed, settings).fit


class Fitted(NamedTuple):
    fit: Fit
    likelihood: Likelihood
    chain_seconds: float


def fit_with(
    resources: Resources, model: Model, trials: Trials, name: str, seed: int, settings: Sampler,
    first_plan: Plan | None = None,
) -> Fitted:  # fmt: skip
    """Fit a model whose defaults are written out. A `first_plan` is kept only if it serves the posterior."""
    started = time.perf_counter()
    sequence = derive_seed(seed, name)
    structure = Structure(model, trials)
    from .sampling.rounds import sample

    def build(plan: Plan | None) -> Likelihood:
        return model.build_likelihood(trials, structure.cells, resources, plan)

    guide = first_guess(structure, model.starts(trials))
    sampled = sample(guide, build, settings, model.target_accept, sequence, resources, first_plan)
    posterior = label_draws(structure, sampled.draws)
    stats = {key: (("chain", "draw"), array) for key, array in sampled.stats.items()}
    result = Fit(
        name,
        model,
        trials,
        posterior,
        xr.Dataset(stats, {axis: posterior[axis] for axis in ("chain", "draw")}),
        sampled.diagnostics,
        sampled.likelihood.scores,
        sampled.likelihood.approximation.plan,
        settings,
        seed,
        time.perf_counter() - started,
        _versions(),
    )
    vars(result)["structure"] = structure
    return Fitted(result, sampled.likelihood, sampled.chain_seconds)


@cache
def _versions() -> Mapping[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in PACKAGES}}


def label_draws(structure: Structure, draws: Draws) -> xr.Dataset:
    """Draws shaped (chain, draw, …) as named variables, with the user's labels as coordinates."""
    coords: dict[str, Any] = dict(zip(("chain", "draw"), map(np.arange, draws.latent.shape[:2]), strict=True))
    variables = {}
    for name, array in structure.label(draws).items():
        coords |= structure.named[name].coords
        variables[name] = ("chain", "draw", *structure.named[name].coords), array
    return xr.Dataset(variables, coords)
