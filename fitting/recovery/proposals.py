"""A study that has no data yet: reading its file, and the scenarios that it stands for."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...data import InputError, Task, Trials
from ...data.columns import find_column
from ...data.problems import Problems, suggest
from ...models import Model
from ..fits import Fit
from ..hierarchy.regression import pinned, predictors_of, resolve
from ..hierarchy.structure import Structure
from ..options import Sampler
from ..study import Study, check_names, data_options, read_parts, read_toml, study_from_dict, table
from .assumptions import assuming
from .designs import Grid
from .experiments import FromPosterior, FromPrior, Origin, Scenario

MOST_LEVELS = 12  # of a predictor that is taken from data


@dataclass(frozen=True, eq=False)
class Proposal:
    """A study without data: the task, the models, and the designs to try. `text` is its file."""

    task: Task
    models: Mapping[str, Model]
    grid: Grid = field(default_factory=Grid)
    title: str = "A planned study"
    sampler: Sampler = field(default_factory=Sampler)
    text: str = ""

    def overridden(self, settings: Mapping[str, Any]) -> Proposal:
        return replace(self, grid=Grid(**self.grid.model_dump() | dict(settings)))

    def check(self) -> None:
        problems = Problems()
        check_names(self.models, problems)
        for name in self.grid.assume.keys() - self.models.keys():
            problems.add(f"[plan.assume.{name}] names no model. {suggest(name, self.models)}")
        problems.raise_any()


def read_proposal(path: str | Path) -> Proposal:
    """Read a study file for `plan`. If it has data, their design gives the defaults of its [plan] table."""
    path, problems, grid = Path(path), Problems(), Grid()
    settings, text = read_toml(path)
    task, sampler, models, _ = read_parts(settings, path.parent, path.name, problems)
    problems.raise_any()
    like = (
        _like(study_from_dict(settings, path.parent, path.name)) if _has_data(settings, path.parent) else {}
    )
    with problems.collect(f"{path.name}, [plan]"):
        given = table(settings, "plan")
        named = {name for part in ("within", "between") for name in table(given, part)}
        for part in like.keys() & {"within", "between"}:
            given[part] = {name: each for name, each in like[part].items() if name not in named} | table(
                given, part
            )
        grid = Grid(**like | given)
    problems.raise_any()
    assert task is not None
    return Proposal(task, models, grid, str(settings.get("title", Proposal.title)), sampler, text)


def _has_data(settings: Mapping[str, Any], folder: Path) -> bool:
    if "file" not in (data := table(settings, "data")):
        return False
    file = data_options(data, folder)["file"]
    return file.exists() or bool(glob.glob(str(file), recursive=True))  # noqa: PTH207


def _like(study: Study) -> dict[str, Any]:
    """The settings of a grid that copy a study's conditions and limits on time."""
    design = study.trials.design
    like: dict[str, Any] = {"within": {}, "between": {}, "streams": design.streams is not None}
    like |= {"longest": design.lapse_window, "self_paced": design.self_paced}
    if design.k.any():
        like["k"] = np.unique(design.k).tolist()
    if np.isfinite(design.deadline).all():
        like["deadline"] = float(np.median(design.deadline))
    predictors = predictors_of(resolve(model, study.trials) for model in study.models.values())
    names = {find_column(name, design.table.columns) for name in predictors}
    for name in sorted(names - {"k", "participant"}):
        column = design.table[name]
        if column.nunique() <= MOST_LEVELS:
            part = "within" if column.groupby(design.participant).nunique().max() > 1 else "between"
            levels = column.drop_duplicates().sort_values()
            like[part][name] = levels.astype(float if pd.api.types.is_numeric_dtype(column) else str).tolist()
    return like


def scenarios(proposal: Proposal, fits: Mapping[str, Fit], seed: int) -> list[Scenario]:
    """A scenario for each design. The truth comes from the populations of `fits`, if there are any."""
    if fits and proposal.grid.assume:
        raise InputError("--fits and [plan.assume] both say what is true. Leave one of them out.")
    problems, made = Problems(), []
    for label, trials in proposal.grid.designs(proposal.task):
        models, origins = {}, {}
        for name, model in proposal.models.items():
            with problems.collect(f"[models.{name}]"):
                models[name] = _pinned(model, trials)
            with problems.collect(f"[models.{name}]" if fits else f"[plan.assume.{name}]"):
                if name in models and fits:
                    origins[name] = _population(fits[name], Structure(models[name], trials))
                elif name in models:
                    origins[name] = FromPrior(assuming(model, trials, proposal.grid.assume.get(name, {})))
        problems.raise_any()
        made.append(Scenario(trials, models, origins, proposal.sampler, seed, label))
    return made


def _pinned(model: Model, trials: Trials) -> Model:
    try:
        return pinned(model, trials)
    except InputError as error:
        advice = ' To add a condition, write within = { emphasis = ["speed", "accuracy"] } under [plan].'
        raise InputError(*(each + advice * ("no column" in each) for each in error.problems)) from None


def _population(fit: Fit, structure: Structure) -> Origin:
    def terms(own: Structure) -> dict[str, list[str]]:
        return {name: each.terms for name, each in own.named.items()}

    if terms(fit.structure) != terms(structure):
        raise InputError(
            "its fit has other terms than it does on the planned design. Give the plan the conditions and "
            "formulas that the fit had, or leave out --fits."
        )
    return FromPosterior.of(fit, same_participants=False)
