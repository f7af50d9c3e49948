"""Reading trials: from a table of text, through filters and checks, to `Trials`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..arrays import Flags, Floats, Ints
from ..columns import find_column, match_column
from ..expressions import evaluate, names_in, parse, select
from ..limits import MAX_TRIALS
from ..problems import InputError, Problems
from ..tasks import Choice, Circle, DiscreteTask, HiddenTargetTask, StreamTask, Task
from ..trials import UNKNOWN, Design, Source, Trials
from . import angles, choices, times, values
from .files import TextTable, cell_text, read_table
from .options import DataOptions, Tabular
from .roles import assign_roles, participant_ids, wanted_columns
from .stream_text import attach_steps

# A guess may come later than a deadline, so the window for lapses reaches past it.
PAST_DEADLINE = 1.25
ONE_PERSON = "There is no participant column, so all trials were taken to be one person's."
ACCURACY_ONLY = (
    "The data do not say which alternatives were on offer, so a choice counts only as right or wrong. To use "
    "the choices, list labels = [...] in order under [task], or give an alternatives column."
)


def read_trials(source: Tabular, task: Task, **options: Any) -> Trials:
    """Read and check trials from a data frame, a file, or a glob such as `"raw/*.csv"`.

    The options are those of a study file's [data] table. Raises InputError, listing every problem found.

    Example: `read_trials("trials.csv", Bricks(), rt_unit="ms", columns={"participant": "subject"})`.
    """
    settings = DataOptions(**options)
    if settings.rt_unit == "steps" and not isinstance(task, StreamTask):
        raise InputError(f'the {task.kind} task has no steps. Write rt_unit = "s" or "ms".')
    table = read_table(source, wanted_columns(task, settings), settings.sheet)
    if settings.steps is not None:
        table = attach_steps(table, settings.steps)
        settings = settings.model_copy(update={"columns": {**settings.columns, "stream": "stream"}})
    table = _derive(table, settings)
    roles, identity = assign_roles(table, task, settings)

    rows, excluded = np.arange(len(table)), {}
    if settings.keep:
        problems = Problems()
        with problems.collect("keep"):
            rows = rows[select(settings.keep, _typed_columns(table, settings, settings.keep))]
        problems.raise_any()
        excluded[f"left out by keep ({settings.keep})"] = len(table) - len(rows)
    name = "a data frame" if isinstance(source, pd.DataFrame) else Path(source).name
    marked = match_column("simulated", table.cells.columns)
    simulated = settings.simulated or bool(
        marked and table.cells[marked].str.lower().isin(["true", "1"]).any()
    )
    files, lines = table.file, table.row
    notes = () if identity or simulated or "participant" in settings.columns else (ONE_PERSON,)
    origin = Source(
        name, len(table), excluded, notes, simulated, lambda row: f"{files[row]}, row {lines[row]}"
    )
    return _read_rows(table.take(rows), rows, origin, task, settings, roles, identity)


def _read_rows(
    table: TextTable,
    rows: Ints,
    origin: Source,
    task: Task,
    options: DataOptions,
    roles: Mapping[str, str],
    identity: list[str],
) -> Trials:
    problems = Problems()
    rt = np.where(values.is_missing(table.cells[roles["rt"]]), np.nan, 1)
    deadline = np.full(len(table), np.inf)
    with problems.collect():
        unit = rf"(?<=\d)\s*{options.rt_unit}$"  # people type "512 ms"
        bare = table.cells[roles["rt"]].str.replace(unit, "", regex=True)
        table = replace(table, cells=table.cells.assign(**{roles["rt"]: bare}))
        rt = values.numbers(table, roles["rt"], options.decimal)
        who = table.cells[identity[0]].to_numpy() if identity else table.file
        times.check_unit(table, roles["rt"], rt, pd.factorize(who)[0], options)
    with problems.collect("deadline"):
        deadline = _deadlines(table, options)
    answered = (
        choices.has_answer(table, roles, task)
        if isinstance(task, DiscreteTask)
        else angles.has_answer(table, roles)
    )
    responded = answered & (rt <= deadline)
    # The reasons rest on the times; if those are in doubt, keep every row that has one, to check the rest.
    reasons = _reasons_to_exclude(table, roles, rt, answered, deadline, options, trim=not problems.found)
    kept, excluded = np.ones(len(table), bool), dict(origin.excluded)
    for reason, applies in reasons.items():
        excluded[reason] = int(np.count_nonzero(kept & applies))
        kept &= ~applies
    origin = replace(origin, excluded={reason: count for reason, count in excluded.items() if count})
    if not (kept & responded).any():
        counts = "; ".join(f"{count:,} {reason}" for reason, count in origin.excluded.items())
        problems.add(
            f"{origin.name}: no responses are left. Of {origin.rows:,} rows: {counts or 'all are late'}."
        )
        problems.raise_any()
    if kept.sum() > MAX_TRIALS:
        raise InputError(f"{origin.name} has {kept.sum():,} trials; the limit is {MAX_TRIALS:,}. Use `keep`.")
    table, responded = table.take(kept), responded[kept]
    rt = times.to_model_time(np.where(responded, rt[kept], np.nan), options)
    deadline = times.to_model_time(deadline[kept], options)

    frame = _predictors(table, roles, options)
    with problems.collect():
        frame["participant"] = participant_ids(table, identity, options.sessions)
    times_are_sound, trials = not problems.found, None
    with problems.collect():
        design = _timed_design(task, frame, rt, deadline, options)
        trials = Trials(design, rt, design.target, responded, row=rows[kept], source=origin)
        trials = _add_responses(trials, table, roles, options)
        if times_are_sound:
            trials = _on_step_grid(trials)
            times.check_steps(table, roles["rt"], roles.get("stream"), trials)
            times.check_steps_shown(table, trials)
    problems.raise_any()
    assert trials is not None
    return trials


def _reasons_to_exclude(
    table: TextTable,
    roles: Mapping[str, str],
    rt: Floats,
    answered: Flags,
    deadline: Floats,
    options: DataOptions,
    trim: bool,
) -> dict[str, Flags]:
    silent = ~answered | np.isnan(rt)
    timed_out = np.isfinite(deadline) & ~(answered & (rt <= deadline))
    reasons = {
        "not a trial (no response, and nothing shown)": silent & _nothing_shown(table, roles, ~silent),
        "no response": silent & ~np.isfinite(deadline),
        "a time without a response, before the deadline": ~answered & (rt > 0) & (rt < 0.95 * deadline),
        "time of zero or less": answered & (rt <= 0),
    }
    if options.rt_range and trim:
        low, high = options.rt_range
        outside = np.where(timed_out, deadline > high, (rt < low) | (rt > high))
        reasons[f"time outside rt_range ({low:g} to {high:g} {options.rt_unit})"] = outside
    return reasons


def _nothing_shown(table: TextTable, roles: Mapping[str, str], answered: Flags) -> Flags:
    """Rows, such as instructions, that lack what even a trial with no response has."""
    shown = [roles[role] for role in ("k", "target", "stimulus", "stream", "alternatives") if role in roles]
    if shown:
        return np.all([values.is_missing(table.cells[column]) for column in shown], axis=0)
    blanks = [
        values.is_missing(table.cells[column]) for column in table.cells if column not in roles.values()
    ]
    unanswered = values.is_missing(table.cells[roles["correct"]]) if "correct" in roles else True
    return unanswered & np.any(
        [np.zeros(len(table), bool), *(each for each in blanks if not each[answered].any())], axis=0
    )


def _deadlines(table: TextTable, options: DataOptions) -> Floats:
    if not isinstance(options.deadline, str):
        return np.full(len(table), options.deadline or np.inf)
    column = find_column(options.deadline, table.cells.columns)
    deadline = values.numbers(table, column, options.decimal)
    table.refuse(deadline <= 0, column, "is not a deadline. Leave the cell empty for a trial without one.")
    return np.where(np.isnan(deadline), np.inf, deadline)


def _derive(table: TextTable, options: DataOptions) -> TextTable:
    problems = Problems()
    for name, expression in options.derive.items():
        with problems.collect(f"derive, {name}"):
            column = evaluate(expression, _typed_columns(table, options, expression))
            text = pd.Series([cell_text(value) for value in column.tolist()], dtype="str")
            text = text.str.replace(r"^(-?\d+)\.(\d+)$", rf"\1{options.decimal or '.'}\2", regex=True)
            table = replace(
                table, cells=table.cells.assign(**{match_column(name, table.cells) or name: text})
            )
    problems.raise_any()
    return table


def _typed_columns(table: TextTable, options: DataOptions, expression: str) -> pd.DataFrame:
    """The columns that an expression reads, by their own names or by their roles."""
    columns = {}
    for name in names_in(parse(expression)):
        mapped = options.columns.get(name) if match_column(name, table.cells) is None else None
        column = find_column(mapped if isinstance(mapped, str) else name, table.cells)
        columns[name] = values.typed(table, column, options.decimal)
    return pd.DataFrame(columns, index=table.cells.index)


def _predictors(table: TextTable, roles: Mapping[str, str], options: DataOptions) -> pd.DataFrame:
    """Every column but the responses, for formulas to use."""
    responses = {roles.get(role) for role in ("rt", "choice", "correct", "response", "error", "stream")}
    columns = {}
    for column in table.cells:
        if column not in responses:
            try:
                columns[column] = values.typed(table, column, options.decimal)
            except InputError:  # an ambiguous number matters only if a formula reads it, and is refused there
                columns[column] = table.cells[column]
    return pd.DataFrame(columns, index=table.cells.index)


def _timed_design(
    task: Task, frame: pd.DataFrame, rt: Floats, deadline: Floats, options: DataOptions
) -> Design:
    latest_deadline = deadline[np.isfinite(deadline)].max(initial=0)
    window = float(max(np.nanmax(rt), PAST_DEADLINE * latest_deadline))
    low, high = times.to_model_time(np.array(options.rt_range or (0, np.inf)), options)
    return Design(
        task,
        frame,
        target=np.full(len(frame), UNKNOWN),
        deadline=deadline,
        lapse_window=window,
        rt_range=(float(low), float(high)),
        self_paced=options.rt_unit == "steps",
    )


def _add_responses(
    trials: Trials, table: TextTable, roles: Mapping[str, str], options: DataOptions
) -> Trials:
    design, task = trials.design, trials.design.task
    if isinstance(task, Circle):
        stimulus, error = angles.read_angles(table, roles, task, trials.responded, options.decimal)
        return replace(trials, design=replace(design, stimulus=stimulus), error=error)
    assert isinstance(task, DiscreteTask)
    read = choices.read_choices(table, roles, task, trials.responded)
    frame = design.table.assign(k=read.k)
    if isinstance(task, StreamTask):
        task.rates(frame)
    if isinstance(task, HiddenTargetTask):
        task.target_chances(int(read.k.max()))
    design = replace(
        design,
        table=frame,
        target=read.target,
        labels=read.labels,
        offered=read.offered,
        streams=read.streams,
    )
    trials = replace(trials, design=design, choice=read.choice, correct=read.correct)
    unplaced = isinstance(task, Choice) and "choice" in roles and not read.labels
    return _noted(trials, ACCURACY_ONLY) if unplaced else trials


def _noted(trials: Trials, note: str) -> Trials:
    return replace(trials, source=replace(trials.source, notes=(*trials.source.notes, note)))


def _on_step_grid(trials: Trials) -> Trials:
    """Times that all fall exactly on a step are counts of steps: a density for them would be infinite."""
    if (phase := times.step_grid_phase(trials)) is None:
        return trials
    design = trials.design
    steps = np.where(trials.responded, design.steps_by(np.nan_to_num(trials.rt) + 1e-4), np.nan)
    if phase or np.nanmin(steps) < 1 or np.isfinite(design.deadline).any() or design.rt_range != (0, np.inf):
        raise InputError(
            f"{trials.source.name}: every response time falls at the same moment within a step, so the lag's "
            'spread cannot be estimated. Give times as counts of steps, with rt_unit = "steps".'
        )
    note = "Every response time falls exactly on a step, so times were read as counts of steps, with no lag."
    design = replace(design, self_paced=True, lapse_window=float(np.nanmax(steps)))
    return _noted(replace(trials, design=design, rt=steps), note)
