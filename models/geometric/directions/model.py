"""Any directions, von Mises–Fisher steps, and a flat bound for each alternative."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from types import MappingProxyType
from typing import Any

import numpy as np

from ....data import Design, InputError, Trials
from ....data.arrays import Floats, Ints, distinct_rows
from ....data.problems import listing
from ....data.trials import UNKNOWN
from ...base import Decisions, Derived
from ...grid import Span
from ...kernels.random import draw_keys
from ...kernels.spline import LINEAR, LOG
from ...likelihood import Arrays, Cells, Plan
from ...parameters import LAG_SPREAD, LAPSE, PER_PARTICIPANT, SHARED, Parameter
from ...spaces import Space
from ..choosing import Chooser, choices_known
from ..context import Context
from ..convolution import Terms, latest_by_row
from ..geometry import Geometry
from ..tables import RATE_SPAN
from ..walk import (
    MOST_WALKS,
    PACE,
    PRECISION,
    QUALITY,
    RATE,
    STEP_RATE,
    THRESHOLD,
    VARYING_THRESHOLD,
    WALK_LAG,
)
from . import paths
from .bank import FLOOR, PLACING, ROUGH_FLOOR, Bank
from .options import DirectionOptions
from .placement import ANGLE_NAME, ARC, Placement, angle_parameter, place, values_in
from .search import rough_angles

MOST_SETTINGS = 2048
ROUGH_WALKS, FEWEST_WALKS, WALKS_A_TRIAL = 2**13, 2**18, 512
RIVAL_ARCS = (130, 280)
# With the rate free, data cannot rule out any large threshold, where walks are long to simulate and chains
# mix badly. So its prior does.
ON_RIDGE: dict[str, Any] = {"typical": 3.0, "spread": 0.3}
ENDLESS_SHARE = 0.005  # of a stimulus's walks, from which the report mentions that some never end

WALKING = (
    Parameter(
        "threshold", "distance to each bound", "steps", "log", PER_PARTICIPANT,
        typical=4.0, spread=0.5, effect=0.4, variation=0.3,
    ),
    Parameter("quality", "concentration of the steps' directions", "κ", "log", PER_PARTICIPANT, typical=1.0),
    STEP_RATE,
    WALK_LAG,
    LAG_SPREAD,
    LAPSE,
    Parameter(
        "start_bias", "distance of the start towards the favoured label", "steps", "identity", 0.0,
        typical=0.0, spread=0.5, effect=0.3, variation=0.3, unset=0.0,
    ),
    Parameter(
        "start_spread", "SD across trials of each coordinate of the start", "steps", "log", 0.0,
        typical=0.7, spread=0.5, effect=0.3, variation=0.25, unset=0.0, zero_allowed=True,
    ),
    VARYING_THRESHOLD,
)  # fmt: skip


class Directions(Chooser):
    """A step towards one alternative is also evidence for those that point near it (Eq. 1).

    `space` takes the keys of a study file's [models.NAME.space] table. An arc adds the parameter `arc`, and
    each free direction adds `angle_LABEL`.

    Example: `Directions(space={"angles": {"red": 0, "yellow": 60, "green": 120, "blue": 240}})`.
    """

    kind = "directions"
    description = (
        "takes unit steps around the stimulus's direction in a psychological space, and chooses the "
        "alternative whose bound it reaches"
    )
    equations = (
        "Unit steps arrive at exponential intervals, at the rate λ. Their directions are von Mises–Fisher "
        "around the stimulus's, with the concentration κ = quality. The evidence for an alternative is the "
        "position's projection on its direction. The walk stops when the largest evidence reaches the "
        "threshold, give or take a triangular amount of at most threshold_spread, and chooses that "
        "alternative.",
    )
    declared = (*WALKING, ARC)
    Options = DirectionOptions
    takes_other_stimuli = True
    target_accept = 0.95
    coarseness = 1.3
    patchable = ("arc",)
    ridge = MappingProxyType({"threshold": 1.0, "quality": -1.0, "rate": 1.5})

    def __init__(self, **settings: Any) -> None:
        # Which angles exist depends on the labels, so they are checked against the trials.
        priors = settings.get("priors")
        named = dict.fromkeys([*settings, *(priors if isinstance(priors, Mapping) else ())])
        angles = [angle_parameter(name) for name in named if ANGLE_NAME.fullmatch(name)]
        vars(self)["declared"] = (*WALKING, *[ARC] * ("arc" in named), *angles)
        super().__init__(**settings)

    def options_in_words(self) -> list[str]:
        others = [each for each in super().options_in_words() if not each.startswith("space = ")]
        return [self.options.space.in_words(), *others]

    def placed(self, design: Design) -> Directions:
        if (space := self.options.space) is None or space.column is None:
            return self
        given = space.model_dump(exclude_defaults=True, exclude={"column"})
        given["values"] = values_in(space.column, design) | space.values
        return self.changed(space=given)

    def placement(self, design: Design) -> Placement:
        if not design.labels:
            raise InputError(
                "directions needs to know which alternatives were on offer. Give the choice and target "
                "columns, and labels = [...] under [task] or an alternatives column."
            )
        if (space := self.placed(design).options.space) is None:
            raise InputError(
                "directions needs a space. Add a table [models.NAME.space] with a line such as "
                'angles = { a = 0, b = 90 }, colours = "hue" or free = true.'
            )
        return place(space, design.labels)

    def parameters(self, design: Design) -> tuple[Parameter, ...]:
        placement = self.placement(design)
        placing = {each.name: each for each in placement.parameters}
        if strays := [each.name for each in self.declared[PLACING:] if each.name not in placing]:
            raise InputError(
                f"this space has no parameter {listing(strays)}. It has: {listing(placing) or 'none'}. "
                "An arc needs values or a column, and an angle needs its label to be free."
            )
        # Closer alternatives take straighter steps to be told apart as well.
        gap = 2 * np.pi / len(design.labels)
        if not len(placement.free):
            typical = [self.settings.get(name) for name in placing]
            arc = np.array([each if isinstance(each, float) else ARC.typical for each in typical])
            directions = placement.directions(arc)[np.unique(design.alternatives[design.alternatives >= 0])]
            cosines = directions @ directions.T - 3 * np.eye(len(directions))
            gap = np.median(np.arccos(np.clip(cosines.max(axis=1), -1, 1)))
        quality = replace(WALKING[QUALITY], typical=float(np.clip(1.2 / (gap**2 + 1e-9), 0.5, 100)))
        threshold = WALKING[THRESHOLD]
        if isinstance(self.settings.get("rate", STEP_RATE.default), str):
            threshold = replace(threshold, **ON_RIDGE)
        return (threshold, quality, *WALKING[QUALITY + 1 :], *placing.values())

    def conditions(self, design: Design) -> Floats:
        return _settings(design, np.maximum(design.target, 0)).astype(float)

    def check(self, trials: Trials) -> None:
        super().check(trials)
        design, placement = trials.design, self.placement(trials.design)
        if not choices_known(trials) or (design.target == UNKNOWN).any():
            raise InputError("directions needs each trial's stimulus and choice. Give both columns.")
        self.favoured_label(design)
        settings = _settings(design, design.target)
        settings = settings[distinct_rows(settings)[0]]
        if len(settings) > MOST_SETTINGS:
            raise InputError(
                f"the trials have {len(settings):,} combinations of a stimulus and alternatives, and "
                f"directions takes {MOST_SETTINGS:,} at most. Round the stimuli with `derive`."
            )
        for name, setting in self.settings.items():
            if ANGLE_NAME.fullmatch(name) and isinstance(setting, str) and setting.strip() != SHARED:
                raise InputError(f'{name} is estimated once, for the group. Give it "1" or a number.')
        if unused := [design.labels[at] for at in set(placement.free[:, 0]) - set(settings.ravel())]:
            raise InputError(f"no trial has {listing(unused)}, so its direction cannot be free. Unlist it.")
        if not len(placement.free):
            _check_geometry(placement, settings, trials)

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        rng = np.random.default_rng(keys[:4])
        target = self.draw_targets(design, rng)
        first, space = distinct_rows(values[:, PLACING:])
        directions = self.placement(design).directions(values[first, PLACING:])
        steps, choice = paths.run(
            np.ascontiguousarray(values), cell, keys, directions, space, design.k, design.alternatives,
            design.label_index(target), self.favoured_label(design),
        )  # fmt: skip
        time = np.where(steps > 0, rng.standard_gamma(steps) / values[cell, RATE], np.inf)
        return Decisions(time, choice, target, latent={"steps": steps})

    def typical_values(self, trials: Trials) -> dict[str, float]:
        typical = super().typical_values(trials)
        if len(self.placement(trials.design).free):
            typical |= _searched_angles(self, trials)
        return typical

    def rival_peaks(self, peak: Mapping[str, float]) -> list[dict[str, float]]:
        """A wide arc, whose ends are confused, is a mode apart, and so is a walk of a step or two."""
        rivals = []
        for arc in RIVAL_ARCS if "arc" in peak else ():
            if abs(math.log(ratio := arc / peak["arc"])) > 0.2:
                rivals.append({"arc": ratio, "quality": ratio**-2})
        if "threshold" in peak:
            ratio = (1.1 if peak["threshold"] > 2 else 4.5) / peak["threshold"]
            rivals.append({name: ratio**power for name, power in self.ridge.items()})
        return rivals

    def canonical(self, design: Design, values: Mapping[str, Floats]) -> dict[str, Floats]:
        placement = self.placement(design)
        names = [each.name for each in placement.parameters]
        if not len(placement.free) or not values.keys() >= set(names):
            return {}
        drawn = placement.directions(np.column_stack([values[name] for name in names]))
        return dict(zip(names, np.transpose([placement.pinned(each) for each in drawn]), strict=True))

    def spans(self, cells: Cells) -> dict[str, Span]:
        return {
            "threshold": Span(LOG, 1.5, (0, 7), (0, 40), 0.09),
            "quality": Span(LOG, 0.15, (0.2, 50), (0, 3000), 0.24),
            "rate": RATE_SPAN,
            "start_bias": Span(LINEAR, 0.0, (-1.5, 1.5), (-12, 12), 0.5),
            "start_spread": Span(LOG, 1.0, (0, 2), (0, 12), 0.17),
            "arc": Span(LOG, 0.0, (105, 300), (2, 350), 0.2),
        }

    def simulations(self, trials: Trials, rough: bool) -> Plan:
        count = len(distinct_rows(self.conditions(trials.design))[0])
        wanted = max(WALKS_A_TRIAL * len(trials) / count, FEWEST_WALKS // (1 + (count > 64)))
        return {
            "streams": ROUGH_WALKS * (4 if count <= 16 else 1) if rough else 2 ** math.ceil(math.log2(wanted))
        }

    def most_walks(self, context: Context) -> int:
        """Every setting, start, arc and point of a patch takes walks of its own."""
        tables = len(distinct_rows(self.conditions(context.trials.design))[0]) * len(context.patch.points)
        tables *= math.prod(axis.count for column, axis in context.grid.axes.items() if column > RATE)
        return 2 ** int(math.log2(2 * MOST_WALKS / tables))

    def rows(self, context: Context) -> tuple[Any, Arrays, Terms]:
        design, events = context.trials.design, context.events
        placement, settings = self.placement(design), _settings(design, design.target)
        any_response, favoured = not events.specific.all(), self.favoured_label(design)
        rows = int(design.k.max()) + any_response
        place = (settings[:, 1:] == design.label_index(context.trials.choice)[:, None]).argmax(axis=1)
        terms = Terms.single(np.where(events.specific, place[events.trial], rows - 1))
        needed = latest_by_row(events, context.cells, terms, np.ones(len(events), bool))
        plan, floor = context.plan, ROUGH_FLOOR if context.plan.get("rough") else FLOOR
        bank = Bank(placement, favoured, plan["streams"], floor, plan.get("detail", 0), rows, any_response)
        about = [favoured, any_response, *(np.asarray(each).tolist() for each in vars(placement).values())]
        setting = settings[context.cells.example].astype(float)
        kernel, arrays = context.tabulated(
            self, RATE, setting, np.ones(rows), bank.log_density, needed=needed, about=about
        )
        return kernel, arrays, terms

    def derived(self, design: Design) -> tuple[Derived, ...]:
        return PACE, PRECISION

    def spaces(self, trials: Trials, values: Mapping[str, Floats]) -> list[Space]:
        design, rng = trials.design, np.random.default_rng(0)
        draws = np.stack([each.mean(axis=1) for each in values.values()], axis=-1)
        typical = dict(zip(values, np.median(draws, axis=0), strict=True))
        placement = self.placement(design)
        middle = placement.directions(np.median(draws[:, PLACING:], axis=0))
        offered = np.isin(np.arange(len(design.labels)), design.alternatives)
        shown = np.unique(design.label_index(design.target))
        geometry = Geometry(middle[offered])
        start = typical["start_bias"] * middle[self.favoured_label(design)]
        walks = [
            (int(label), geometry.walk(middle[label], typical["quality"], typical["threshold"], rng, start))
            for label in shown[np.unique(np.linspace(0, len(shown) - 1, 6).round().astype(int))]
            for _ in range(2)
        ]
        directions = placement.directions(draws[:, PLACING:])
        return [Space(design.labels, offered, directions, values["threshold"].mean(axis=1), walks)]

    def cautions(self, trials: Trials, values: Mapping[str, Floats]) -> list[str]:
        design, rng = trials.design, np.random.default_rng(0)
        if not design.off_offer.any():  # a walk drifts towards its stimulus's own bound
            return super().cautions(trials, values)
        design = design.take(rng.choice(np.flatnonzero(design.off_offer), 4000))
        typical = np.array([[np.median(each) for each in values.values()]])
        endless = np.isinf(self.decide(design, typical, np.zeros(4000, np.int64), draw_keys(rng, 4000)).time)
        labels = design.label_index(design.target)
        shares = {design.labels[at]: endless[labels == at].mean() for at in np.unique(labels)}
        worst = [f"{label} ({share:.0%})" for label, share in shares.items() if share > ENDLESS_SHARE]
        caution = (
            f"The space is open on one side, so some walks never end: those for {listing(worst)}. They "
            "count as trials with no response."
        )
        return super().cautions(trials, values) + [caution] * bool(worst)


@lru_cache(1)  # a fit asks twice, and the search takes seconds
def _searched_angles(model: Directions, trials: Trials) -> dict[str, float]:
    placement = model.placement(trials.design)
    names = [each.name for each in placement.parameters]
    given = (model.settings.get(name) for name in names)
    held = {at: value for at, value in enumerate(given) if isinstance(value, float)}
    angles = rough_angles(placement, trials, _settings(trials.design, trials.design.target), held)
    return dict(zip(names, angles.tolist(), strict=True))


def _settings(design: Design, target: Ints) -> Ints:
    """For each trial, the label of its stimulus and then those on offer, sorted, with −1 for none."""
    return np.column_stack([design.label_index(target), -np.sort(-design.alternatives, axis=1)])


def _check_geometry(placement: Placement, settings: Ints, trials: Trials) -> None:
    """Refuse fixed directions under which some responses could never be told apart, or were left out."""
    directions = placement.directions(np.full(len(placement.parameters), ARC.typical))
    cosines, labels, design = directions @ directions.T, placement.labels, trials.design
    unlimited = np.isinf(design.deadline).any() and np.isinf(design.rt_range[1])
    for stimulus, *padded in settings:
        offered = [label for label in padded if label >= 0]
        if len(twins := np.argwhere(np.triu(cosines[np.ix_(offered, offered)], 1) > 1 - 1e-10)):
            first, second = (labels[offered[at]] for at in twins[0])
            raise InputError(f"'{first}' and '{second}' are on offer together, but have the same direction.")
        if unlimited and "no response" in trials.source.excluded and cosines[stimulus, offered].max() < 1e-9:
            raise InputError(
                f"'{labels[stimulus]}' points away from all its alternatives, so its walks may never end, "
                "and trials with no response cannot be left out. Give a deadline under [data]."
            )
