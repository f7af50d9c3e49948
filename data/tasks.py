"""The tasks that participants perform, and what each one shows them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field, model_validator

from .arrays import Floats
from .columns import find_column
from .limits import MAX_K, MAX_STEPS
from .problems import InputError, suggest
from .settings import Settings

if TYPE_CHECKING:
    from .statistics import Statistic

type Label = Annotated[str, BeforeValidator(str)]
type Rate = Annotated[float, Field(gt=0, lt=1)] | str
type Steps = Annotated[int, Field(ge=1, le=MAX_STEPS)]


class Task(Settings):
    """What the participant was asked to do."""

    kind: ClassVar[str]
    roles: ClassVar[tuple[str, ...]] = ("participant", "rt")

    def as_dict(self) -> dict[str, Any]:
        return {"kind": self.kind, **self.model_dump(mode="json", exclude_none=True)}

    def statistics(self) -> tuple[Statistic, ...]:
        """The descriptive statistics that suit this task, for observed and simulated trials alike."""
        raise NotImplementedError


class Circle(Task):
    """A continuous report of an angle. On a half circle, such as orientation, opposite angles are equal."""

    kind = "circle"
    roles = (*Task.roles, "stimulus", "response", "error")

    angle_unit: Literal["degrees", "radians"]
    half_circle: bool = False

    @property
    def period(self) -> float:
        """The angle, in the user's unit, after which a report repeats."""
        return (360.0 if self.angle_unit == "degrees" else 2 * np.pi) / (2 if self.half_circle else 1)

    def statistics(self) -> tuple[Statistic, ...]:
        from .statistics import angles

        return angles.STATISTICS


def wrapped(radians: Floats) -> Floats:
    """The same angles, in (−π, π]."""
    return np.pi - (np.pi - radians) % (2 * np.pi)


class DiscreteTask(Task):
    """A choice among K alternatives. A trial with fewer alternatives than `labels` offers the first K."""

    roles = (*Task.roles, "k", "choice", "target", "correct", "alternatives")

    k: Annotated[int, Field(ge=2, le=MAX_K)] | None = None
    labels: tuple[Label, ...] | None = None

    @model_validator(mode="after")
    def _labels_are_distinct(self) -> Self:
        if self.labels and len(set(self.labels)) < len(self.labels):
            raise InputError("labels has a label twice. List each alternative once, in order.")
        return self

    def statistics(self) -> tuple[Statistic, ...]:
        from .statistics import choices

        return choices.STATISTICS


class Choice(DiscreteTask):
    """A choice among K alternatives whose evidence the experimenter cannot see."""

    kind = "choice"

    def statistics(self) -> tuple[Statistic, ...]:
        from .statistics import confusions

        return (*super().statistics(), *confusions.STATISTICS)


class StreamTask(DiscreteTask):
    """Evidence arrives in plain view, one step at a time.

    Step t appears at `first_step_at` + (t − 1) · `step` seconds on the clock of the response time.
    `target_code` is the label that always stands for the target, in streams coded relative to it.
    """

    roles = (*DiscreteTask.roles, "stream")
    one_token_a_step: ClassVar[bool] = True

    step: Annotated[float, Field(gt=0)] | str = 0.2
    first_step_at: float | None = None
    max_steps: Steps | None = None
    target_code: Label | None = None

    def clock(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        """Each trial's time of the first step and time between steps, in seconds."""
        step = self._per_trial("step", table, below=np.inf)
        return step if self.first_step_at is None else np.full(len(table), self.first_step_at), step

    def rates(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        """Each trial's chance that the target, and that any one distractor, grows on a step."""
        raise NotImplementedError

    def target_chances(self, k: int) -> Floats:
        """The chance that each alternative is the target, before any evidence."""
        return np.full(k, 1 / k)

    def statistics(self) -> tuple[Statistic, ...]:
        from .statistics import leaders

        return (*super().statistics(), *leaders.STATISTICS)

    def _per_trial(self, setting: str, table: pd.DataFrame, below: float = 1.0) -> Floats:
        value = getattr(self, setting)
        if not isinstance(value, str):
            return np.full(len(table), float(value))
        column = table[find_column(value, table.columns)]
        values = np.asarray(pd.to_numeric(column, errors="coerce"), float)
        if not (valid := (values > 0) & (values < below)).all():
            wanted = "a probability between 0 and 1" if below == 1 else "a positive number of seconds"
            raise InputError(
                f"column '{value}' gives the task's {setting} and holds '{column[~valid].iloc[0]}'. "
                f"Every trial needs {wanted}."
            )
        return values


class Tokens(StreamTask):
    """Each of `max_steps` tokens jumps to one alternative at random. Name the one that will get most."""

    kind = "tokens"

    max_steps: Steps | None = 15

    def rates(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        even = 1 / table["k"].to_numpy(float)
        return even, even


class HiddenTargetTask(StreamTask):
    """A target is drawn first, with the chances in `prior` (Eq. 1), and then gets evidence faster."""

    prior: tuple[Annotated[float, Field(gt=0, lt=1)], ...] | None = None

    @model_validator(mode="after")
    def _prior_is_a_distribution(self) -> Self:
        if self.prior and abs(sum(self.prior) - 1) > 0.011:
            raise InputError(f"prior sums to {sum(self.prior):g}. Give probabilities that sum to 1.")
        if self.prior and self.target_code:
            raise InputError("prior needs streams that name the alternatives. Remove prior or target_code.")
        return self

    def target_chances(self, k: int) -> Floats:
        if self.prior is None:
            return super().target_chances(k)
        if k > len(self.prior):
            raise InputError(f"prior lists {len(self.prior)} alternatives, but K reaches {k}. List them all.")
        return np.array(self.prior[:k]) / sum(self.prior[:k])

    def token_log_odds(self, target_rate: Any, distractor_rate: Any) -> Any:
        """How much one more brick or bead adds to an alternative's log odds of being the target."""
        raise NotImplementedError


class Bricks(HiddenTargetTask):
    """Bricks fall independently on K columns, and faster on the target (Brown et al., 2009)."""

    kind = "bricks"
    one_token_a_step = False

    target_rate: Rate = 0.5
    distractor_rate: Rate = 0.35

    def rates(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        target = self._per_trial("target_rate", table)
        distractor = self._per_trial("distractor_rate", table)
        if (target <= distractor).any():
            raise InputError("target_rate must be above distractor_rate on every trial. Are they swapped?")
        return target, distractor

    def token_log_odds(self, target_rate: Any, distractor_rate: Any) -> Any:
        return np.log(target_rate * (1 - distractor_rate) / (distractor_rate * (1 - target_rate)))


class Beads(HiddenTargetTask):
    """Beads are drawn from one of K urns, whose own colour comes up at `target_rate`. Name the urn."""

    kind = "beads"

    target_rate: Rate

    def rates(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        target, k = self._per_trial("target_rate", table), table["k"].to_numpy(float)
        if (target <= 1 / k).any():
            raise InputError("target_rate must be above 1/K: it is the share of an urn's own colour.")
        return target, (1 - target) / (k - 1)

    def token_log_odds(self, target_rate: Any, distractor_rate: Any) -> Any:
        return np.log(target_rate / distractor_rate)


TASKS: dict[str, type[Task]] = {task.kind: task for task in (Bricks, Tokens, Beads, Choice, Circle)}


def task_from_dict(settings: Mapping[str, Any]) -> Task:
    """The task that a study file's [task] table describes."""
    rest = dict(settings)
    if (kind := str(rest.pop("kind", ""))) not in TASKS:
        fault = f"'{kind}' is not a kind of task" if kind else "'kind' is missing"
        raise InputError(f"{fault}. {suggest(kind, TASKS)}")
    return TASKS[kind](**rest)
