"""The fits in an output folder: reused if they are current, and otherwise made and stored."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ..data import InputError
from ..fitting.analysis.validation import assess
from ..fitting.execution import attempt, executor
from ..fitting.fits import Fit, fit
from ..fitting.hierarchy.regression import pinned
from ..fitting.storage import fit_bytes, fit_key, load_fit, load_if_current
from ..fitting.study import Study
from ..models import Model
from ..reports.blocks import file_name
from .folder import Folder
from .messages import say


def about_study(study: Study, command: str) -> dict[str, Any]:
    """What a stored fit keeps so that its report can be made again."""
    contrasts = {name: contrast.model_dump() for name, contrast in study.contrasts.items()}
    return {"title": study.title, "contrasts": contrasts, "command": command, "text": study.text}


def fit_file(name: str) -> str:
    return f"fits/{file_name(name)}.nc"


def current_fits(
    folder: Folder, study: Study, about: dict[str, Any], seed: int, cores: int | None, scheduler: str | None,
    progress: bool,
) -> Iterator[tuple[str, Fit | str]]:  # fmt: skip
    """Each model's fit, or why it failed: from the folder if it is current there, or else made and stored.

    Here the models take turns, as the chains and tables of one fill the cores.
    """

    def kept(name: str, result: Fit, age: str) -> Fit:
        if result.study != about:
            result = replace(result, study=about)
            folder.write({fit_file(name): fit_bytes(result)})
        state = "converged" if result.converged else f"NOT CONVERGED ({'; '.join(result.diagnostics.faults)})"
        say(progress, f"{name}: {state}, {age}")
        return result

    jobs, remote = {}, scheduler is not None
    for name, model in study.models.items():
        key = fit_key(name, pinned(model, study.trials), study.trials, study.sampler, seed)
        if stored := load_if_current(folder.path / fit_file(name), key):
            yield name, kept(name, stored, "reused")
        else:
            jobs[name] = partial(attempt, partial(_fitted, study, name, seed, cores, progress, remote))
    with executor(1, scheduler) as workers:
        for name, result in workers.each(jobs):
            yield name, result if isinstance(result, str) else kept(name, result, f"{result.seconds:.0f} s")


def _fitted(study: Study, name: str, seed: int, cores: int | None, progress: bool, remote: bool) -> Fit:
    """A remote worker also cross-validates, as it has the tables. Here the draws are stored first."""
    options = {"name": name, "seed": seed, "cores": cores, "progress": progress and not remote}
    result = fit(study.models[name], study.trials, **options, **study.sampler.model_dump())
    return assessed(result, cores, False) if remote else result


def assessed(result: Fit, cores: int | None, progress: bool) -> Fit:
    assess(result, cores, progress)
    return result


def given_fits(fits: str | Path | Mapping[str, Fit], models: Mapping[str, Model]) -> dict[str, Fit]:
    """A fit for each model, from those given or from the folder that `run` wrote."""
    if not isinstance(fits, Mapping):
        paths = {name: Path(fits) / fit_file(name) for name in models}
        fits = {name: load_fit(path) for name, path in paths.items() if path.exists()}
    if missing := [name for name in models if name not in fits]:
        raise InputError(
            *(
                f"--fits has no fit of '{name}'. Give the --out folder of a hickfit run of it."
                for name in missing
            )
        )
    return {name: fits[name] for name in models}


def unconverged(sources: Mapping[str, Fit | str]) -> list[str]:
    return [name for name, fit in sources.items() if isinstance(fit, Fit) and not fit.converged]
