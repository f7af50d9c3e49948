"""From any model's decisions to trials: lag, lapses, deadlines and truncation."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..data import Design, InputError, Trials
from ..data.arrays import Flags, Floats, Ints
from ..data.limits import MAX_STEPS
from ..data.problems import Problems, suggest
from ..data.trials import UNKNOWN, Source
from .base import Model
from .kernels.lag import LAG, LAPSE
from .kernels.random import draw_keys

MOST_REDRAWS = 100


def simulate(
    model: Model, design: Design, *, seed: int = 0, streams: bool = False, **values: ArrayLike
) -> Trials:
    """Simulate responses on a design.

    Parameters take the model's fixed numbers, or else `values`: one number, or one for each trial. Unset
    noise, lag, lapse and impatience are zero. `streams=True` keeps the evidence shown before each response.

    Example: `simulate(MaxMinusNext(threshold=3), make_design(Bricks(), {"k": [2, 4] * 500}), seed=1)`.
    """
    model.check_task(design.task)
    problems = Problems()
    parameters = model.placed(design).parameters(design.take(design.by_k[0]))  # priors do not matter here
    names = [parameter.name for parameter in parameters]
    for name in values.keys() - names:
        problems.add(f"{model.kind} has no parameter '{name}'. {suggest(name, names)}")
    columns = []
    for parameter in parameters:
        unset = parameter.default(design) if callable(parameter.default) else parameter.unset
        value = values.get(parameter.name, model.settings.get(parameter.name, unset))
        if value is None or isinstance(value, str):
            problems.add(
                f"{parameter.name} needs a number to simulate with, such as {parameter.typical:.2g}."
            )
        elif np.shape(value) not in ((), (len(design),)) or not parameter.allows(np.asarray(value, float)):
            problems.add(f"{parameter.name} must be {parameter.domain}: one number, or one for each trial.")
        columns.append(value)
    problems.raise_any()
    matrix = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, columns))).astype(float)
    cell = np.arange(len(design)) if len(matrix) > 1 else np.zeros(len(design), np.int64)
    trials = respond(model, design, matrix, cell, np.random.default_rng(seed), streams)
    if (~trials.responded & np.isinf(design.deadline)).any():
        raise InputError(
            "some simulated trials never reached a response within the limits on time. "
            "Lower the threshold, or give the design a deadline."
        )
    return trials


def respond(
    model: Model, design: Design, values: Floats, cell: Ints, rng: np.random.Generator, streams: bool = False
) -> Trials:
    """Simulated trials, given each trial's row of `values`. Those outside `rt_range` are drawn again."""
    model = model.placed(design)
    drawn = _attempt(model, design, values, cell, rng)
    rows = np.flatnonzero(_is_trimmed(design, drawn["rt"]))
    for _ in range(MOST_REDRAWS - 1):
        if not len(rows):
            break
        part = design.take(rows)
        for name, array in _attempt(model, part, values, cell[rows], rng).items():
            drawn[name][rows] = array
        rows = rows[_is_trimmed(part, drawn["rt"][rows])]
    rt, choice, target, keys = (drawn.pop(name) for name in ("rt", "choice", "target", "keys"))
    rt[rows] = np.inf
    responded = np.isfinite(rt) & (rt <= design.deadline)
    error = drawn.pop("error", None)
    design = replace(design, target=target)
    if streams or design.streams is not None:
        seen = design.steps_by(np.where(np.isfinite(rt), np.minimum(rt, design.deadline), 0))
        design = replace(design, streams=model.shown(design, keys, np.minimum(seen, MAX_STEPS)))
    return Trials(
        design,
        rt=np.where(responded, rt, np.nan),
        choice=np.where(responded, choice, UNKNOWN),
        correct=responded & (choice == target) & (error is None),
        error=None if error is None else np.where(responded, error, np.nan),
        latent=drawn,
        source=Source(f"a simulation of {model.kind}", len(design), simulated=True),
    )


def _is_trimmed(design: Design, rt: Floats) -> Flags:
    low, high = design.rt_range
    return np.where(rt > design.deadline, design.deadline > high, (rt < low) | (rt > high))


def _attempt(
    model: Model, design: Design, values: Floats, cell: Ints, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    keys = draw_keys(rng, len(design))
    decisions = model.decide(design, values, cell, keys)
    rt, choice = decisions.time, decisions.choice
    lag, lag_spread, lapse = values[cell if len(values) > 1 else [0], LAG : LAPSE + 1].T
    if lag.any() and not design.self_paced:
        rt = rt + (lag * np.exp(lag_spread * rng.standard_normal(len(design))) if lag_spread.any() else lag)
    guesses = np.flatnonzero(rng.random(len(design)) < lapse) if lapse.any() else np.arange(0)
    moment, response = 1 - rng.random((2, len(guesses)))
    rt[guesses] = np.ceil(moment * design.lapse_window) if design.self_paced else moment * design.lapse_window
    drawn = {"rt": rt, "choice": choice, "target": decisions.target, "keys": keys, **decisions.latent}
    if decisions.error is None:
        choice[guesses] = np.ceil(response * design.k[guesses]) - 1
    else:
        decisions.error[guesses] = (2 * response - 1) * np.pi
        drawn["error"] = decisions.error
    return drawn
