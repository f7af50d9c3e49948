"""A design (what was shown to whom) and trials (a design with its responses)."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from .arrays import Flags, Floats, Ints, distinct_rows
from .columns import natural_order
from .limits import MAX_K, MAX_TRIALS
from .problems import InputError
from .streams import Streams
from .tasks import Choice, Circle, DiscreteTask, StreamTask, Task

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Design:
    """Everything about a set of trials that was settled before the responses.

    `table` has a row a trial, with `participant`, `k` and any predictors. Alternatives are known by their
    position among those on offer, and `offered[trial, position]` indexes `labels`. `target` is a position,
    or UNKNOWN where a simulation should draw it. A target at position K or beyond was shown, but is not on
    offer. `stimulus` is an angle in radians of a full circle.
    Times are in seconds, or in steps where sampling is self-paced. Lapses fall anywhere in
    (0, `lapse_window`].
    """

    task: Task
    table: pd.DataFrame
    target: Ints
    deadline: Floats
    lapse_window: float
    labels: tuple[str, ...] = ()
    offered: Ints | None = None
    stimulus: Floats | None = None
    streams: Streams | None = None
    rt_range: tuple[float, float] = (0.0, np.inf)
    self_paced: bool = False

    def __len__(self) -> int:
        return len(self.table)

    @cached_property
    def k(self) -> Ints:
        """The number of alternatives on each trial; 0 for a continuous report."""
        return self.table["k"].to_numpy(np.int64) if "k" in self.table else np.zeros(len(self), np.int64)

    @cached_property
    def by_k(self) -> tuple[Ints, Ints]:
        """The first trial of each K, in rising order, and each trial's place among those."""
        return distinct_rows(self.k[:, None])

    @cached_property
    def participants(self) -> list[str]:
        return natural_order(self.table["participant"].unique())

    @cached_property
    def participant(self) -> Ints:
        """Each trial's index into `participants`."""
        return pd.Index(self.participants).get_indexer(pd.Index(self.table["participant"]))

    @property
    def time_unit(self) -> str:
        return "steps" if self.self_paced else "s"

    @cached_property
    def clock(self) -> tuple[Floats, Floats]:
        """Each trial's time of the first step and time between steps."""
        if isinstance(self.task, StreamTask) and not self.self_paced:
            return self.task.clock(self.table)
        return np.ones(len(self)), np.ones(len(self))

    def steps_by(self, time: Floats | float) -> Ints:
        """How many steps of each trial had appeared by a finite time."""
        first, step = self.clock
        steps = np.floor((time - first) / step + 1 + 1e-9)
        return np.clip(steps, 0, getattr(self.task, "max_steps", None) or 2**31).astype(np.int64)

    @cached_property
    def alternatives(self) -> Ints:
        """The index into `labels` of each trial's alternatives, shaped (trials, largest K), or UNKNOWN."""
        positions = np.arange(self.k.max())
        offered = positions if self.offered is None else self.offered[:, : len(positions)]
        return np.where(positions < self.k[:, None], offered, UNKNOWN)

    @property
    def off_offer(self) -> Flags:
        """The trials whose stimulus is none of the alternatives, and so have no right answer."""
        return self.target >= self.k

    def label_index(self, position: Ints) -> Ints:
        """The index into `labels` of one position on each trial."""
        if self.offered is None:
            return position
        return np.where(position == UNKNOWN, UNKNOWN, self.offered[np.arange(len(self)), position])

    def take(self, rows: Ints) -> Self:
        """The design of some trials, which may repeat."""
        return replace(
            self,
            table=self.table.iloc[rows].reset_index(drop=True),
            target=self.target[rows],
            deadline=self.deadline[rows],
            offered=None if self.offered is None else self.offered[rows],
            stimulus=None if self.stimulus is None else self.stimulus[rows],
            streams=None if self.streams is None else self.streams.take(rows),
        )


@dataclass(frozen=True)
class Source:
    """Where trials came from, and what was left out on the way. `place` names a trial's row for a message."""

    name: str = "a table"
    rows: int = 0
    excluded: Mapping[str, int] = field(default_factory=dict)
    notes: Sequence[str] = ()
    simulated: bool = False
    place: Callable[[int], str] = field(default=lambda row: f"row {row + 1}", compare=False, repr=False)


@dataclass(frozen=True, eq=False)
class Trials:
    """A design and its responses.

    `rt` is NaN where the deadline passed first. `choice` is a position, or UNKNOWN where only `correct` was
    kept. `error` is the angle from the stimulus to the report, in radians of a full circle. `latent` holds
    what only a simulation knows, such as the `steps` that each decision took. `row` is each trial's place
    among the rows that were read.
    """

    design: Design
    rt: Floats
    choice: Ints
    correct: Flags
    error: Floats | None = None
    latent: Mapping[str, np.ndarray] = field(default_factory=dict)
    row: Ints | None = None
    source: Source = field(default_factory=Source)

    def __len__(self) -> int:
        return len(self.rt)

    def __repr__(self) -> str:
        kind = f"{'simulated ' if self.source.simulated else ''}{self.design.task.kind}"
        return f"<Trials: {len(self):,} {kind} trials from {len(self.design.participants)} participant(s)>"

    @property
    def responded(self) -> Flags:
        return ~np.isnan(self.rt)

    @property
    def marked(self) -> Flags:
        """The responses that were right or wrong."""
        return self.responded & ~self.design.off_offer

    @property
    def ids(self) -> Ints:
        return np.arange(len(self)) if self.row is None else self.row

    @property
    def consistent(self) -> Ints:
        """A bit for each alternative that the response may have been: all of them if there was none."""
        everything, target = (1 << self.design.k) - 1, 1 << np.clip(self.design.target, 0, MAX_K)
        by_accuracy = np.where(self.correct, target, everything & ~target)
        given = np.where(self.choice == UNKNOWN, by_accuracy, 1 << np.maximum(self.choice, 0))
        return np.where(self.responded, given, everything)

    def take(self, rows: Ints) -> Self:
        """Some of the trials."""
        names = ("rt", "choice", "correct", "error")
        arrays = {name: getattr(self, name)[rows] for name in names if getattr(self, name) is not None}
        latent = {name: values[rows] for name, values in self.latent.items()}
        return replace(self, design=self.design.take(rows), row=self.ids[rows], latent=latent, **arrays)

    def fingerprint(self) -> str:
        """Equal for two sets of trials that hold the same responses under the same limits on time."""
        design = self.design
        parts = [self.rt, self.consistent, design.participant, design.k, design.deadline, design.rt_range]
        parts += [design.lapse_window, () if self.error is None else self.error]
        return hashlib.sha256(b"".join(np.asarray(part, float).tobytes() for part in parts)).hexdigest()

    def to_frame(self) -> pd.DataFrame:
        """The trials as understood: a column for each role, in the user's labels, then the other columns."""
        design, task = self.design, self.design.task
        roles: dict[str, Any] = {"participant": design.table["participant"]}
        if isinstance(task, DiscreteTask):
            roles["k"] = design.k
        roles["rt"] = self.rt
        if "steps" in self.latent:
            roles["steps"] = self.latent["steps"]
        if isinstance(task, Circle) and self.error is not None:
            unit = task.period / (2 * np.pi)
            if design.stimulus is not None:
                roles["stimulus"] = design.stimulus * unit
                roles["response"] = (design.stimulus + self.error) % (2 * np.pi) * unit
            roles["error"] = self.error * unit
        else:
            roles |= self._choice_columns()
        if np.isfinite(design.deadline).any():
            roles["deadline"] = design.deadline
        if self.source.simulated:
            roles["simulated"] = True
        others = design.table.drop(columns=list(roles), errors="ignore")
        return pd.concat([pd.DataFrame(roles), others], axis=1)

    def _choice_columns(self) -> dict[str, Any]:
        design, labels = self.design, np.array([*self.design.labels, None], object)
        columns: dict[str, Any] = {}
        if design.labels:
            columns["choice"] = labels[design.label_index(self.choice)]
            columns["target"] = labels[design.label_index(design.target)]
        columns["correct"] = pd.Series(self.correct, dtype="Int8").where(self.marked)
        if design.offered is not None:
            offers = zip(design.offered, design.k, strict=True)
            columns["alternatives"] = [" ".join(labels[row[:k]]) for row, k in offers]
        if design.streams is not None:
            columns["stream"] = [self._stream_text(trial, design.streams) for trial in range(len(self))]
        return columns

    def _stream_text(self, trial: int, streams: Streams) -> str:
        design = self.design
        steps = streams.steps[streams.offsets[trial] : streams.offsets[trial + 1]].tolist()
        if not getattr(design.task, "one_token_a_step", False):
            return " ".join(f"{step:0{design.k[trial]}b}"[::-1] for step in steps)
        offered = range(MAX_K) if design.offered is None else design.offered[trial]
        return " ".join(design.labels[offered[step.bit_length() - 1]] for step in steps)


def make_design(
    task: Task,
    table: pd.DataFrame | Mapping[str, Any],
    *,
    self_paced: bool = False,
    deadline: float = np.inf,
    lapse_window: float = 20.0,
) -> Design:
    """A design to simulate on, from a table with a row a trial and columns such as `participant` and `k`.

    For a `Choice`, columns `target` and `alternatives` may give labels, as in a data file.

    Example: `make_design(Bricks(), {"k": [2, 4, 8, 12] * 100})`.
    """
    frame = pd.DataFrame(table).reset_index(drop=True)
    if not 0 < len(frame) <= 20 * MAX_TRIALS:
        raise InputError(f"a design needs between 1 and {20 * MAX_TRIALS:,} trials, not {len(frame):,}.")
    frame["participant"] = frame["participant"].astype("str") if "participant" in frame else "1"
    labels: tuple[str, ...] = ()
    target, offered = np.full(len(frame), UNKNOWN), None
    if isinstance(task, Choice) and ("target" in frame or "alternatives" in frame):
        from .reading.choices import read_offers

        frame["k"], labels, offered, target = read_offers(frame, task)
    elif isinstance(task, DiscreteTask):
        if "k" not in frame:
            frame["k"] = task.k or len(task.labels or ())
        if not frame["k"].isin(range(2, MAX_K + 1)).all():
            raise InputError(f"every trial needs a whole number k from 2 to {MAX_K}.")
        most = int(frame["k"].to_numpy().max())
        labels = task.labels or tuple(str(number + 1) for number in range(most))
        if len(labels) < most:
            raise InputError(f"K reaches {most}, but the task has {len(labels)} labels. List them all.")
    stimulus = None
    if isinstance(task, Circle) and "stimulus" in frame:
        stimulus = frame["stimulus"].to_numpy(float) % task.period * 2 * np.pi / task.period
    return Design(
        task,
        frame,
        stimulus=stimulus,
        target=target,
        offered=offered,
        deadline=np.full(len(frame), float(deadline)),
        lapse_window=lapse_window,
        labels=labels,
        self_paced=self_paced,
    )
