"""What `simplex` and `race` share: each step is a count for one of K alternatives."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...data import Design, InputError, Trials
from ...data.arrays import Flags, Floats, Ints
from ...data.columns import find_column
from ...data.settings import Settings
from ...data.tasks import Label
from ...data.trials import UNKNOWN
from ..parameters import PER_PARTICIPANT, Parameter
from .choosing import Chooser, choices_known
from .context import Context
from .convolution import Terms

CHOICE_QUALITY = Parameter(
    "quality",
    "how strongly steps favour the target",
    "log odds against one distractor",
    "log",
    PER_PARTICIPANT,
    typical=1.0,
)
COUNTING = (
    "Steps arrive at exponential intervals, at the rate λ. Each counts for one alternative: the target is "
    "exp(quality) times as likely as any distractor or, where strengths are given, alternative j has a "
    "chance proportional to its strength to the power quality."
)


class CounterOptions(Settings):
    """`strengths` names a column for each alternative. `favoured` is the label that `start_bias` favours."""

    strengths: tuple[str, ...] = ()
    favoured: Label | None = None


@dataclass(frozen=True, eq=False)
class Kinds:
    """Alternatives that a model cannot tell apart form one kind. Arrays are (trials, kinds), zero-padded.

    `of` gives the kind of each of a trial's positions.
    """

    strength: Floats
    favoured: Flags
    count: Ints
    of: Ints

    def as_columns(self) -> Floats:
        return np.column_stack([self.strength, self.favoured, self.count])


class Counters(Chooser):
    Options = CounterOptions

    def check(self, trials: Trials) -> None:
        super().check(trials)
        if (self.is_biased or self.options.strengths) and not choices_known(trials):
            raise InputError(
                "start_bias and strengths need to know which alternative was chosen. Give the choice column, "
                "and labels under [task] or an alternatives column."
            )

    def log_strengths(self, design: Design, target: Ints) -> Floats:
        """Shaped (trials, positions). By default the target's is 1 and the others' 0."""
        positions, names = np.arange(design.k.max()), self.options.strengths
        if not names:
            return (positions == target[:, None]).astype(float)
        if len(names) < len(positions):
            raise InputError(
                f"strengths names {len(names)} columns, but K reaches {len(positions)}. Name one for each."
            )
        columns = [
            pd.to_numeric(design.table[find_column(name, design.table.columns)], errors="coerce")
            for name in names
        ]
        values = np.where(positions < design.k[:, None], np.column_stack(columns[: len(positions)]), 1)
        if not (valid := (values > 0) & np.isfinite(values)).all():
            raise InputError(
                f"the strength '{names[np.argmin(valid.all(axis=0))]}' must be a number above 0 on every "
                "trial that offers it."
            )
        return np.log(values)

    def favoured(self, design: Design) -> Flags:
        """Shaped (trials, positions): where the favoured label is on offer."""
        return design.alternatives == self.favoured_label(design)

    def kinds(self, design: Design) -> Kinds:
        offered = np.arange(design.k.max()) < design.k[:, None]
        strength = self.log_strengths(design, np.maximum(design.target, 0))
        strength = strength - np.where(offered, strength, -np.inf).max(axis=1, keepdims=True)
        favoured = self.favoured(design) & self.is_biased
        trial = np.arange(len(design))[:, None]
        order = np.lexsort((-strength, ~favoured, ~offered))
        ordered = np.stack([strength[trial, order], favoured[trial, order]])
        fresh = np.diff(ordered, axis=-1, prepend=np.nan).any(axis=0) & offered
        of = np.empty(offered.shape, np.int64)
        of[trial, order] = np.cumsum(fresh, axis=1) - 1
        shape, (row, position) = (len(design), of.max() + 1), np.nonzero(offered)
        kinds = Kinds(np.zeros(shape), np.zeros(shape, bool), np.zeros(shape, np.int64), of)
        kinds.strength[row, of[offered]] = strength[offered]
        kinds.favoured[row, of[offered]] = favoured[offered]
        np.add.at(kinds.count, (row, of[row, position]), 1)
        return kinds

    def conditions(self, design: Design) -> Floats:
        return self.kinds(design).as_columns()

    def terms(self, context: Context, kinds: Kinds) -> Terms:
        """A row for one alternative of each kind, then one for any response if an event needs it."""
        trials, events, design = context.trials, context.events, context.trials.design
        target, several = np.maximum(design.target, 0), np.zeros(len(trials))
        chosen = trials.choice
        if not choices_known(trials):
            chosen = np.where(trials.correct, target, target == 0)
            several = np.log(np.where(trials.correct, 1, design.k - 1))
        row = np.where(events.specific, kinds.of[events.trial, chosen[events.trial]], kinds.count.shape[1])
        return Terms.single(row, several[events.trial] * events.specific)

    def draw_targets(self, design: Design, rng: np.random.Generator) -> Ints:
        """Where the design has no target and there are strengths, it is the strongest alternative."""
        target = super().draw_targets(design, rng)
        if not self.options.strengths:
            return target
        strongest = np.where(design.alternatives >= 0, self.log_strengths(design, target), -np.inf).argmax(
            axis=1
        )
        return np.where(design.target == UNKNOWN, strongest, design.target)
