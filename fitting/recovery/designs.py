"""Designs that have no data yet: a study file's [plan] table."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from ...data import Circle, InputError, Task, Trials, make_design
from ...data.limits import MAX_K, MAX_TRIALS
from ...data.settings import Settings
from ...data.streams import Streams
from ...data.tasks import DiscreteTask, StreamTask
from ...data.trials import UNKNOWN, Source

USUAL_KS = (2, 4, 8, 12)
MOST_DESIGNS = 200


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _sets(value: Any) -> Any:
    return value if any(isinstance(each, list | tuple) for each in _listed(value)) else [_listed(value)]


type Counts = Annotated[
    tuple[Annotated[int, Field(ge=1)], ...], BeforeValidator(_listed), Field(min_length=1)
]
type Ks = Annotated[tuple[Annotated[int, Field(ge=2, le=MAX_K)], ...], Field(min_length=1)]
type Levels = Annotated[tuple[str | float, ...], Field(min_length=1)]


class Grid(Settings):
    """The designs to try: every combination of `participants`, `trials` for each, `k` and `streams`.

    docs/recovery.md describes each setting.
    """

    participants: Counts = (10, 20, 40)
    trials: Counts = (64, 128, 256)
    k: Annotated[tuple[Ks, ...], BeforeValidator(_sets), Field(min_length=1)] | None = None
    streams: Annotated[tuple[bool, ...], BeforeValidator(_listed), Field(min_length=1)] = (False,)
    within: dict[str, Levels] = Field(default_factory=dict)
    between: dict[str, Levels] = Field(default_factory=dict)
    deadline: Annotated[float, Field(gt=0)] | None = None
    longest: Annotated[float, Field(gt=0)] = 20.0
    self_paced: bool = False
    assume: dict[str, dict[str, Any]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _is_within_limits(self) -> Self:
        if max(self.participants) * max(self.trials) > MAX_TRIALS:
            raise InputError(f"the largest design has more than {MAX_TRIALS:,} trials, the limit.")
        if math.prod(map(len, (self.participants, self.trials, self.k or [0], self.streams))) > MOST_DESIGNS:
            raise InputError(f"the grid has more than {MOST_DESIGNS} designs, the limit.")
        if twice := (self.within.keys() & self.between.keys()) | (
            {"participant", "k"} & (self.within | self.between).keys()
        ):
            raise InputError(f"'{min(twice)}' is set twice. Take it out of within or between.")
        return self

    def designs(self, task: Task) -> Iterator[tuple[dict[str, Any], Trials]]:
        """Each design's label, and stand-in trials on it."""
        if any(self.streams) and not isinstance(task, StreamTask):
            raise InputError(f"the {task.kind} task has no streams to record. Remove streams.")
        if self.self_paced and not isinstance(task, StreamTask):
            raise InputError(f"the {task.kind} task has no steps to pace. Remove self_paced.")
        if isinstance(task, DiscreteTask):
            fixed = task.k or len(task.labels or ())
            sets = self.k or [(fixed,) if fixed else USUAL_KS]
        elif self.k:
            raise InputError(f"the {task.kind} task has no alternatives to count. Remove k.")
        else:
            sets = [()]
        distinct = dict.fromkeys(tuple(sorted(set(each))) for each in sets)
        sizes = itertools.product(sorted(set(self.participants)), sorted(set(self.trials)))
        for ks, streams, (people, count) in itertools.product(distinct, sorted(set(self.streams)), sizes):
            label = {"participants": people, "trials": count, "k": " ".join(map(str, ks)), "streams": streams}
            yield label, self._stand_in(task, people, count, ks, streams)

    def _stand_in(self, task: Task, people: int, count: int, ks: tuple[int, ...], streams: bool) -> Trials:
        """Trials go round the cells, and participants round the groups. The responses are placeholders."""
        cells = _crossed({**({"k": ks} if ks else {}), **self.within})
        groups = _crossed(self.between)
        if count < len(cells) or people < len(groups):
            raise InputError(
                f"{people} participant(s) with {count} trial(s) cannot fill {len(groups)} group(s) of "
                f"{len(cells)} cell(s). Raise the smallest number of participants or trials."
            )
        person, trial = np.divmod(np.arange(people * count), count)
        parts = cells.iloc[trial % len(cells)], groups.iloc[person % len(groups)]
        table = pd.concat([part.reset_index(drop=True) for part in parts], axis=1)
        table = table.assign(participant=person + 1)
        rng = np.random.default_rng(0)
        if isinstance(task, Circle) and "stimulus" not in table:
            table["stimulus"] = rng.uniform(0, task.period, len(table))
        design = make_design(
            task,
            table,
            self_paced=self.self_paced,
            deadline=self.deadline or np.inf,
            lapse_window=self.longest,
        )
        if streams:  # a simulation goes on from where recorded streams end, and keeps the whole
            design = replace(design, streams=Streams(np.empty(0, np.uint32), np.zeros(len(table), np.int64)))
        if ks and not isinstance(task, StreamTask):
            design = replace(design, target=(trial // len(cells) + person) % design.k)
        return Trials(
            design,
            rt=np.ones(len(table)),
            choice=np.full(len(table), 0 if ks else UNKNOWN),
            correct=np.zeros(len(table), bool),
            error=None if ks else np.zeros(len(table)),
            source=Source("a planned design", len(table), simulated=True),
        )


def _crossed(factors: Mapping[str, tuple]) -> pd.DataFrame:
    return pd.DataFrame(list(itertools.product(*factors.values())), columns=list(factors))
