"""Where a simulated experiment's truth comes from, and the trials that it gives."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ...data import InputError, Trials
from ...data.arrays import Floats
from ...data.problems import listing
from ...data.trials import UNKNOWN
from ...models import Model
from ...models.simulation import respond
from ..analysis.prediction import draw_prior
from ..disk import digest
from ..fits import Fit
from ..hierarchy.structure import Draws, Structure
from ..options import Sampler
from ..resources import derive_seed
from ..sampling.guide import unguided
from ..storage import fit_key

KEPT_DRAWS = 400  # of a posterior
MOST_REJECTIONS = 200
SLOWEST = 5  # times the lapse window, which is the longest time in the study


@dataclass(frozen=True, eq=False)
class FromPrior:
    """Truths from the priors of a model, which may be narrower than those that it is fitted with."""

    model: Model

    def draw(self, structure: Structure, trials: Trials, rng: np.random.Generator, count: int) -> Draws:
        own = Structure(self.model, trials)
        labelled = own.label(draw_prior(own, rng, count))
        intercepts = {name: labelled[name][:, 0] for name in own.regressions}
        for name, values in self.model.canonical(trials.design, intercepts).items():
            regression = structure.regressions[name]
            labelled[name][:, 0] = regression.parameter.nearest(values, regression.priors[0].location)
        return structure.flatten(labelled)

    def identity(self) -> Any:
        return self.model.as_dict()


@dataclass(frozen=True, eq=False)
class FromPosterior:
    """Truths from a fit's draws, by variable. Without its participants' effects, new ones are drawn."""

    variables: Mapping[str, Floats]
    same_participants: bool

    @classmethod
    def of(cls, fit: Fit, same_participants: bool) -> FromPosterior:
        labelled = fit.structure.label(fit.draws.thin(KEPT_DRAWS))
        kept = [name for name, each in fit.structure.named.items() if each.terms or same_participants]
        return cls({name: labelled[name] for name in kept}, same_participants)

    def draw(self, structure: Structure, trials: Trials, rng: np.random.Generator, count: int) -> Draws:
        rows = rng.integers(len(next(iter(self.variables.values()))), size=count)
        blank = {name: np.zeros((count, *each.index.shape)) for name, each in structure.named.items()}
        draws = structure.flatten(blank | {name: each[rows] for name, each in self.variables.items()})
        if self.same_participants:
            return draws
        guide, first = unguided(structure), structure.coefficients
        shared = [
            guide.shared_point(latent[:first], structure.covariances(sd, correlation))
            for latent, sd, correlation in zip(*draws, strict=True)
        ]
        return guide.unfold(np.hstack([shared, rng.standard_normal((count, structure.size - first))]))

    def identity(self) -> Any:
        return {name: digest(each.tolist()) for name, each in self.variables.items()}


type Origin = FromPrior | FromPosterior


@dataclass(frozen=True, eq=False)
class Experiment:
    """Simulated trials, their one draw of the truth, and why any earlier draws were set aside."""

    trials: Trials
    truth: Draws
    rejected: Mapping[str, int]
    seed: int


@dataclass(frozen=True, eq=False)
class Scenario:
    """A design, the models to fit on it with their defaults written out, and an origin for each one's truth.

    Of `trials`, only the design and the kind of response count. `label` tells one design from another, as
    columns of the tables. Calibration needs `fixed_window`, so that no lapse depends on other trials.
    """

    trials: Trials
    models: Mapping[str, Model]
    origins: Mapping[str, Origin]
    sampler: Sampler
    seed: int
    label: Mapping[str, Any] = field(default_factory=dict)
    fixed_window: bool = False

    def key(self) -> str:
        """A hash of all that decides the scenario's results."""
        parts = {
            name: [fit_key(name, model, self.trials, self.sampler, self.seed), self.origins[name].identity()]
            for name, model in self.models.items()
        }
        return digest([parts, dict(self.label), self.fixed_window])

    def alone(self, name: str) -> Scenario:
        return replace(self, models={name: self.models[name]}, origins={name: self.origins[name]})

    def experiment(self, name: str, repeat: int | str) -> Experiment:
        """The trials of one repeat. Draws that give no usable experiment are replaced.

        That is judged from the trials alone, so the posterior given those that remain is unchanged.
        """
        rng = np.random.default_rng(derive_seed(self.seed, digest(dict(self.label)), name, str(repeat)))
        model, design, rejected = self.models[name], self.trials.design, Counter()
        structure = Structure(model, self.trials)
        for _ in range(MOST_REJECTIONS):
            truth = self.origins[name].draw(structure, self.trials, rng, 1)
            values = structure.values(truth.latent[0])
            same_rng = copy.deepcopy(rng)
            trials = respond(model, design, values, structure.cells.index, rng)
            if not (fault := _unusable(trials)):
                # In a real study the window for lapses reaches the longest time. Beyond it, a trial would
                # rest on the noisy tail of a table alone, which stalls the chains of a rival.
                if not self.fixed_window and (longest := float(np.nanmax(trials.rt))) > design.lapse_window:
                    widened = replace(design, lapse_window=longest)
                    trials = respond(model, widened, values, structure.cells.index, same_rng)
                return Experiment(self._as_recorded(trials), truth, dict(rejected), int(rng.integers(2**32)))
            rejected[fault] += 1
        raise InputError(
            f"{MOST_REJECTIONS} experiments in a row simulated from {name} were unusable: "
            f"{listing(rejected)}. Narrow its priors, or simulate from a fit."
        )

    def _as_recorded(self, trials: Trials) -> Trials:
        """A study that kept only accuracy must not be refitted as if it had the choices."""
        kept_choices = (self.trials.choice != UNKNOWN).any()
        return trials if kept_choices else replace(trials, choice=np.full(len(trials), UNKNOWN))


def _unusable(trials: Trials) -> str:
    design = trials.design
    if (~trials.responded & (np.isinf(design.deadline) | (design.deadline > design.rt_range[1]))).any():
        return "a trial never got a response" + " within rt_range" * (design.rt_range != (0, np.inf))
    if not trials.responded.any():
        return "every trial timed out"
    if np.nanmax(trials.rt) > SLOWEST * design.lapse_window:
        return f"a response took over {SLOWEST * design.lapse_window:.3g} {design.time_unit}"
    return ""
