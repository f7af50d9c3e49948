"""Helpers that several test modules share."""

from dataclasses import replace

import numpy as np
import pandas as pd

from hickfit.data import Bricks, Circle, Trials, make_design
from hickfit.data.arrays import distinct_rows
from hickfit.fitting.sampling.refining import MOST_PLANS
from hickfit.models import MaxMinusNext, simulate
from hickfit.models.likelihood import Cells, Resources


def value_row(model, design, values):
    """All of a model's parameters in order, with the unset ones as a simulation takes them."""
    unset = {
        p.name: p.default(design)[0] if callable(p.default) else p.unset for p in model.parameters(design)
    }
    return np.array(list((unset | dict(model.settings) | values).values()), float)


def likelihood_at(model, trials, values, free=None, **plan):
    """The likelihood as a fit would settle on it for these values, and the matrix of values.

    The parameters named in `values` are free unless `free` lists others.
    """
    example, index = distinct_rows(model.conditions(trials.design))
    matrix = np.array(
        [value_row(model, trials.design.take(example[[at]]), values) for at in range(len(example))]
    )
    is_free = np.array(
        [p.name in (values if free is None else free) for p in model.parameters(trials.design)]
    )
    cells = Cells(index, example, matrix.copy(), is_free)
    likelihood = model.build_likelihood(trials, cells, Resources())
    for _ in range(1 if plan else MOST_PLANS):
        if (focused := likelihood.approximation.refocused(matrix[None])) is None:
            break
        likelihood = model.build_likelihood(trials, cells, Resources(), focused | plan)
    return likelihood, matrix


def every_response(design, times, angles=32):
    """The design's first trial with each time and each response, responses varying fastest."""
    circle = isinstance(design.task, Circle)
    count = angles if circle else design.k[0]
    design = design.take(np.zeros(len(times) * count, int))
    response, rt = np.tile(np.arange(count), len(times)), np.repeat(times, count).astype(float)
    if circle:
        return Trials(
            design, rt, design.target, np.zeros(len(rt), bool), (response + 0.5) * 2 * np.pi / count - np.pi
        )
    return Trials(design, rt, response, response == design.target)


def one_condition(task, k=None, count=1, **options):
    """Identical trials whose target is the first alternative."""
    table = {"k": [k] * count} if k else {"stimulus": [0.7] * count}
    design = make_design(task, table, **options)
    return replace(design, target=np.zeros(count, int)) if k else design


def small_experiment(
    participants=6, repeats=15, seed=0, ks=(2, 4), streams=True, model=None, task=None, **values
):
    """A simulated table of bricks trials, as a user's file would hold it, and each trial's true threshold."""
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([range(participants), ["accuracy", "speed"], ks, range(repeats)])
    table = index.to_frame(index=False, name=["participant", "emphasis", "k", "trial"])
    threshold = 4 * np.exp(
        rng.normal(0, 0.2, participants)[table["participant"]] - 0.5 * (table["emphasis"] == "speed")
    )
    table["participant"] = "p" + (table["participant"] + 1).astype(str)
    values = {
        "threshold": threshold.to_numpy(),
        "noise": 0.5,
        "lag": 0.45,
        "lag_spread": 0.3,
        "lapse": 0.01,
    } | values
    trials = simulate(
        model or MaxMinusNext(), make_design(task or Bricks(), table), seed=seed, streams=streams, **values
    )
    return trials.to_frame().drop(columns="steps"), threshold.to_numpy()
