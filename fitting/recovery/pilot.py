"""One table for all of a scenario's repeats.

A small fit would spend most of its time simulating a table around its own posterior. So a few experiments
that are not among the repeats show where posteriors fall, and one plan covers them all. Each repeat still
checks that the plan serves it, and makes its own if not.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ...models.likelihood import Arrays, Plan
from ..disk import cached
from ..hierarchy.structure import Structure
from ..resources import derive_seed, working
from ..sampling.guide import first_guess
from ..sampling.refining import MOST_PLANS, approach, some_values
from .experiments import Scenario

EXPERIMENTS = 4  # from each model
TRUTHS = 1000


def shared_plan(scenario: Scenario, name: str) -> Plan | None:
    """The plan with which a model's fits should start, or None if it has no table to share."""
    model, rng = scenario.models[name], np.random.default_rng(derive_seed(scenario.seed, name, "pilot"))
    structure, tables, plan = Structure(model, scenario.trials), [], None
    truths = some_values(structure, scenario.origins[name].draw(structure, scenario.trials, rng, TRUTHS))
    experiments = [
        scenario.experiment(origin, f"pilot {at}").trials
        for origin in scenario.models
        for at in range(EXPERIMENTS)
    ]
    guides = [first_guess(structure, model.starts(trials)) for trials in experiments]

    def noted(key: Mapping[str, Any], build: Callable[[], Arrays]) -> Arrays:
        tables.append(key)
        return cached(key, build)

    with working(name, 1) as resources:
        resources = replace(resources, cache=noted)
        first = model.build_likelihood(experiments[0], structure.cells, resources)
        if not tables or not first.approximation.shareable:
            return None
        for _ in range(MOST_PLANS):
            values, approximations = [truths], []
            for at, trials in enumerate(experiments):
                likelihood = model.build_likelihood(trials, structure.cells, resources, plan)
                guides[at], drawn = approach(guides[at], likelihood, rng)
                values.append(drawn)
                approximations.append(likelihood.approximation)
            if (better := approximations[-1].refocused(np.concatenate(values))) is None:
                break
            plan = reduce(lambda so_far, each: each.covering(so_far), approximations, better)
    return plan
