"""`hickfit fit` and `hickfit simulate`, which need no study file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import models
from ..data import Circle, InputError, Trials, make_design
from ..data.limits import MAX_TRIALS
from ..data.tasks import TASKS, task_from_dict
from ..fitting.resources import check_seed
from ..fitting.study import read_model, study_from_dict
from ..models.base import KINDS, model_from_dict
from ..reports.spreadsheets import csv_bytes
from .folder import write_file
from .messages import command_line
from .rules import load_rules

if TYPE_CHECKING:
    from .running import Outcome


def fit(
    data: str | Path,
    kinds: Sequence[str],
    out: str | Path,
    *,
    task: str | None = None,
    settings: Mapping[str, Any] | None = None,
    columns: Mapping[str, str] | None = None,
    rt_unit: str = "s",
    keep: str | None = None,
    seed: int = 0,
    cores: int | None = None,
    rules: str | Path | None = None,
    progress: bool = True,
) -> Outcome:
    """Fit and report one model of each kind. `settings` go to the task, or to each model that has them."""
    load_rules(rules)
    task_table, tables = _share_out(task, kinds, settings or {})
    options = {"file": str(data), "rt_unit": rt_unit, "columns": dict(columns or {}), "keep": keep}
    study = study_from_dict({"data": options, "task": task_table, "models": tables}, Path(), "the options")
    command = command_line(
        "fit", data, model=list(kinds), set=_pairs(settings), column=_pairs(columns), task=task,
        rt_unit=rt_unit, keep=keep, rules=rules, seed=seed, out=out,
    )  # fmt: skip
    from .running import run

    return run(study, out, seed=seed, cores=cores, progress=progress, command=command)


def simulate(
    kind: str,
    settings: Mapping[str, Any],
    trials: int,
    out: str | Path | None = None,
    *,
    k: Sequence[int] = (),
    task: str | None = None,
    streams: bool = False,
    seed: int = 0,
    rules: str | Path | None = None,
) -> Trials:
    """Simulate `trials` trials for each K. Unset noise, lag, lapse and impatience are zero."""
    load_rules(rules)
    check_seed(seed)
    task_table, tables = _share_out(task, [kind], settings)
    chosen = task_from_dict(task_table)
    if not 1 <= trials <= (most := 20 * MAX_TRIALS // max(len(k), 1)):
        raise InputError(f"--trials must be from 1 to {most:,}.")
    if isinstance(chosen, Circle) and k:
        raise InputError("a continuous report has no alternatives. Remove --k.")
    table = {"k": np.repeat(k, trials)} if k else {"participant": np.full(trials, "1")}
    simulated = models.simulate(
        read_model(tables[kind], Path()), make_design(chosen, table), seed=seed, streams=streams
    )
    if out is not None:
        write_file(out, csv_bytes(simulated.to_frame().drop(columns="participant")))
    return simulated


def _pairs(table: Mapping[str, Any] | None) -> list[str]:
    return [f"{name}={value}" for name, value in (table or {}).items()]


def _share_out(
    task: str | None, kinds: Sequence[str], settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The tables of a study file. A setting that nothing has goes to every model, to be refused there."""
    classes = {kind: type(model_from_dict({"kind": kind})) for kind in kinds}
    task_table: dict[str, Any] = {"kind": task or KINDS[kinds[0]].usual_task}
    task_table |= {"angle_unit": "radians"} if task_table["kind"] == "circle" else {}
    tables: dict[str, Any] = {kind: {"kind": kind} for kind in kinds}
    for name, value in _nested(settings).items():
        if task_table["kind"] in TASKS and name in TASKS[task_table["kind"]].model_fields:
            task_table[name] = value
            continue
        owners = [
            kind
            for kind, model in classes.items()
            if name in (*(each.name for each in model.declared), *model.Options.model_fields)
        ]
        for kind in owners or kinds:
            tables[kind][name] = value
    return task_table, tables


def _nested(settings: Mapping[str, Any]) -> dict[str, Any]:
    """With `space.colours = "hue"` as a table, the way that TOML would read it."""
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        head, dot, rest = name.partition(".")
        if dot and not isinstance(nested.setdefault(head, {}), dict):
            raise InputError(f"{head} is set both as a value and as a table. Remove one.")
        nested[head] = nested[head] | {rest: value} if dot else value
    return nested
