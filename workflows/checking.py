"""`hickfit check`: the study as hickfit understands it, without fitting or loading PyMC."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from ..data import Trials
from ..data.statistics.base import Split, Summariser, conditions_among
from ..fitting.hierarchy.regression import Regression, predictors_of, resolve
from ..fitting.study import Study, read_study
from ..reports.spreadsheets import csv_bytes
from .folder import write_file
from .rules import load_rules

SHOWN = {
    "mean_time": "mean time",
    "accuracy": "accuracy",
    "mean_error": "mean error",
    "tallest_chosen": "leader chosen",
    "lead_at_response": "lead",
    "timeouts": "timed out",
}


def check(
    study: str | Path | Study, out: str | Path | None = None, *, rules: str | Path | None = None
) -> str:
    """Raise InputError with every problem, or describe the trials and the priors in force.

    `out` gets the trials as understood, as CSV.
    """
    load_rules(rules)
    if isinstance(study, Study):
        study.check()
    else:
        study = read_study(study)
    if out is not None:
        write_file(out, csv_bytes(study.trials.to_frame()))
    resolved = {name: resolve(model, study.trials) for name, model in study.models.items()}
    predictors = predictors_of(resolved.values())
    lines = [*_trials(study.trials), "", _cells(study.trials, conditions_among(predictors, study.trials))]
    for name, parameters in resolved.items():
        lines += [
            "",
            f"Model {name} ({study.models[name].kind}), with the priors in force on the link scale:",
        ]
        for parameter, part in parameters.items():
            if isinstance(part, Regression):
                lines.append(f"  {part.parameter.link}({parameter}) ~ {part.formula}")
                lines += [f"      {term} ~ {prior}" for term, prior in part.priors_in_force().items()]
            else:
                lines.append(f"  {parameter} = {', '.join(f'{value:g}' for value in np.unique(part)[:8])}")
    return "\n".join([*lines, "", "No problems found."])


def _trials(trials: Trials) -> Iterator[str]:
    design, source, each = trials.design, trials.source, np.bincount(trials.design.participant)
    yield (
        f"{len(trials):,} {'SIMULATED ' * source.simulated}trials of the {design.task.kind} task from "
        f"{len(each):,} participant(s), with {each.min():,} to {each.max():,} each, in the {source.rows:,} "
        f"rows of {source.name}."
    )
    yield from (f"Excluded: {count:,} {reason}" for reason, count in source.excluded.items())
    if late := np.count_nonzero(~trials.responded):
        yield f"Censored at the deadline: {late:,}"
    yield from (f"Note: {note}" for note in source.notes)


def _cells(trials: Trials, by: list[str]) -> str:
    split = Split(trials, by)
    summariser = Summariser(split)
    summariser.statistics = [each for each in summariser.statistics if each.name in SHOWN]
    shape = len(split.conditions), len(split.ks)
    table = pd.DataFrame(
        {
            "condition": np.repeat(split.conditions, shape[1]),
            "K": np.tile(split.ks, shape[0]),
            "trials": np.bincount(split.condition * shape[1] + split.k_index, minlength=np.prod(shape)),
            **{
                SHOWN[each.name]: array[0].ravel()
                for each, array in zip(summariser.statistics, summariser.arrays(trials), strict=True)
            },
        }
    )
    table = table[table["trials"] > 0].drop(columns=[] if split.ks.any() else ["K"])
    return (
        "Means over participants (times in "
        f"{trials.design.time_unit}):\n{table.to_string(index=False, float_format='{:.3f}'.format)}"
    )
