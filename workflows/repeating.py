"""Running the repeats of `recover` and `plan`, and keeping each in the output folder as it finishes."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from ..data import InputError
from ..data.problems import suggest
from ..fitting.execution import Executor, attempt, executor
from ..fitting.recovery.experiments import Scenario
from ..fitting.recovery.pilot import shared_plan
from ..fitting.recovery.repeats import run_repeat
from ..fitting.recovery.summaries import Repeats
from ..models import Model
from ..reports.blocks import file_name
from .folder import Folder
from .messages import say

USUAL_REPEATS, MOST_REPEATS = 20, 10_000
QUIET_SECONDS = 10  # between lines of progress


@dataclass(frozen=True, eq=False)
class Recovered:
    """What `recover` or `plan` made. `verdicts` are the report's opening sentences."""

    report: Path
    tables: Mapping[str, pd.DataFrame]
    verdicts: list[str]
    converged: bool  # every fit did


def chosen(models: Mapping[str, Model], names: Sequence[str]) -> dict[str, Model]:
    """The models that are named, or all of them."""
    names = [names] if isinstance(names, str) else names
    if unknown := [name for name in names if name not in models]:
        raise InputError(*(f"the study has no model '{name}'. {suggest(name, models)}" for name in unknown))
    return {name: model for name, model in models.items() if not names or name in names}


def check_repeats(repeats: int) -> None:
    if not 1 <= repeats <= MOST_REPEATS:
        raise InputError(f"repeats must be from 1 to {MOST_REPEATS:,}, not {repeats}.")


def repeat_all(
    folder: Folder, scenarios: Sequence[Scenario], repeats: int, cores: int, scheduler: str | None,
    progress: bool,
) -> list[Repeats]:  # fmt: skip
    """A file's name holds a hash of all that decides it, so those that are there and whole are reused."""
    stems = [
        {name: f"repeats/{file_name(name)}-{scenario.key()[:12]}" for name in scenario.models}
        for scenario in scenarios
    ]
    cases = [(scenario, own, name) for scenario, own in zip(scenarios, stems, strict=True) for name in own]
    for scenario, _, name in cases:  # refuse at once a model that gives no usable experiment
        scenario.experiment(name, 0)
    with executor(cores, scheduler) as workers:
        work = partial(_kept, folder, workers, progress)
        pilots = {f"{own[name]}-pilot.json": partial(_pilot, scenario, name) for scenario, own, name in cases}
        plans = work(pilots, "Models prepared")
        jobs = {
            f"{own[name]}-{repeat + 1}.json": partial(
                run_repeat,
                scenario,
                name,
                repeat,
                {each: plans[f"{own[each]}-pilot.json"]["plan"] for each in own},
            )
            for repeat in range(repeats)
            for scenario, own, name in cases
        }
        records = work(jobs, "Repeats done")
    return [
        Repeats(
            scenario, {name: [records[f"{own[name]}-{at + 1}.json"] for at in range(repeats)] for name in own}
        )
        for scenario, own in zip(scenarios, stems, strict=True)
    ]


def _pilot(scenario: Scenario, name: str) -> dict[str, Any]:
    """Wide priors can need too large a table to share. Each repeat then makes its own."""
    plan = attempt(partial(shared_plan, scenario, name))
    return {"plan": None, "unshared": plan} if isinstance(plan, str) else {"plan": plan}


def _kept(
    folder: Folder, workers: Executor, progress: bool, jobs: Mapping[str, Callable[[], Any]], title: str
) -> dict[str, Any]:
    """Every job's result, as it reads back from its file."""
    results = {file: json.loads(content) for file in jobs if (content := folder.read(file)) is not None}
    folder.claim(missing := {file: job for file, job in jobs.items() if file not in results})
    if results:
        say(progress, f"{title}: {len(results):,} of {len(jobs):,}, reused")
    started = said = time.monotonic()
    for done, (file, result) in enumerate(workers.each(missing), 1):
        folder.write({file: (content := json.dumps(result).encode())})
        results[file] = json.loads(content)
        if (now := time.monotonic()) - said > QUIET_SECONDS or done == len(missing):
            left, said = timedelta(seconds=round((now - started) * (len(missing) / done - 1))), now
            say(
                progress, f"{title}: {len(results):,} of {len(jobs):,}" + f", about {left} to go" * bool(left)
            )
    return results
