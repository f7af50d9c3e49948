"""What every model must do, with each of its likelihoods and options."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from support import every_response, likelihood_at, one_condition

from hickfit.data import Beads, Bricks, Choice, Circle, Tokens
from hickfit.data.trials import UNKNOWN
from hickfit.models import (
    CircularDiffusion,
    CircularWalk,
    Costed,
    Directions,
    Known,
    MaxMinusAverage,
    MaxMinusNext,
    Race,
    Simplex,
    StoppingRule,
    Vague,
    simulate,
)
from hickfit.models.base import KINDS


class MaxMinusThird(StoppingRule):
    kind = "max-minus-third"

    @staticmethod
    def statistic(heights, step):
        return heights[0] - heights[min(2, len(heights) - 1)] + 0.01 * step


class Case(NamedTuple):
    model: object
    task: object
    k: int | None
    values: dict
    self_paced: bool = False
    columns: tuple = ()


LAGS = {"lag": 0.4, "lag_spread": 0.3, "lapse": 0.04}
LEAD = {"threshold": 3.1, "impatience": 0.07, "noise": 0.47}
ODDS = {"criterion": 0.78, "impatience": 0.05, "noise": 0.33}
COSTS = {"cost": 0.0083, "cost_growth": 0.00021, "noise": 0.017}
COUNTS = {"threshold": 3.3, "quality": 1.1, "rate": 13.0} | LAGS
WALK = {"threshold": 3.4, "quality": 0.8, "rate": 14.0} | LAGS
DRIFT = {"threshold": 1.4, "quality": 1.9} | LAGS
RADIANS = Circle(angle_unit="radians")
STRENGTHS = (("p", 0.5), ("q", 0.3), ("r", 0.2))
COLOURS = ["red", "yellow", "green", "blue"]
VECTORS = {"1": [1, 0, 0], "2": [1, 2, 0], "3": [0, -1, 2]}

CASES = {}
for how in ("stream", "simulated"):
    CASES |= {
        f"next, K=2, {how}": Case(MaxMinusNext(likelihood=how), Bricks(), 2, LEAD | LAGS),
        f"next, K=32, {how}": Case(
            MaxMinusNext(likelihood=how, noise=0.5),
            Bricks(),
            32,
            {"threshold": 2.1, "impatience": 0.07} | LAGS,
        ),
        f"next, softmax, {how}": Case(
            MaxMinusNext(likelihood=how, noise=0.5, impatience=0.1),
            Bricks(),
            4,
            {"threshold": 3.0, "choice_noise": 0.8} | LAGS,
        ),
        f"average, {how}": Case(
            MaxMinusAverage(likelihood=how), Bricks(target_rate=0.6, distractor_rate=0.3), 5, LEAD | LAGS
        ),
        f"known, prior, {how}": Case(Known(likelihood=how), Bricks(prior=[0.5, 0.3, 0.2]), 3, ODDS | LAGS),
        f"known, tokens, {how}": Case(Known(likelihood=how), Tokens(first_step_at=0), 3, ODDS | LAGS),
        f"known, self-paced beads, {how}": Case(
            Known(likelihood=how), Beads(target_rate=0.6, max_steps=20), 3, ODDS | {"lapse": 0.04}, True
        ),
        f"vague, {how}": Case(
            Vague(likelihood=how, impatience=0.05, noise=0.35),
            Bricks(),
            4,
            {"criterion": 0.78, "concentration": 37.0} | LAGS,
        ),
        f"vague, beads, {how}": Case(
            Vague(likelihood=how, impatience=0.05, noise=0.35),
            Beads(target_rate=0.6),
            3,
            {"criterion": 0.9, "target_belief": 0.56} | LAGS,
        ),
        f"costed, {how}": Case(Costed(likelihood=how), Bricks(), 5, COSTS | LAGS),
        f"costed, tokens, {how}": Case(
            Costed(likelihood=how, cost_growth=0.001),
            Tokens(first_step_at=0),
            3,
            {"cost": 0.017, "noise": 0.03} | LAGS,
        ),
        f"costed, self-paced beads, {how}": Case(
            Costed(likelihood=how, cost=0.01, noise=0.1),
            Beads(target_rate=0.6, max_steps=20, prior=[0.5, 0.25, 0.25]),
            3,
            {"cost_growth": 0.0023, "choice_noise": 0.5, "lapse": 0.04},
            True,
        ),
        f"own rule, {how}": Case(MaxMinusThird(likelihood=how), Bricks(), 4, LEAD | LAGS),
    }
CASES |= {
    "vague, all beliefs, stream": Case(
        Vague(),
        Bricks(prior=[0.2, 0.3, 0.5]),
        3,
        ODDS
        | LAGS
        | {"concentration": 20.0, "target_belief": 0.55, "distractor_belief": 0.3, "choice_noise": 0.5},
    ),
    "race, K=2": Case(Race(), Choice(), 2, COUNTS),
    "race, K=32": Case(Race(), Choice(), 32, COUNTS | {"quality": 2.5, "rate": 30.0}),
    "race, starts": Case(
        Race(favoured="2", start_bias="1"), Choice(), 4, COUNTS | {"start_bias": 0.3, "start_spread": 0.6}
    ),
    "race, strengths": Case(Race(strengths=["p", "q", "r"]), Choice(), 3, COUNTS, columns=STRENGTHS),
    "simplex, K=2": Case(Simplex(), Choice(), 2, COUNTS | {"quality": 0.5}),
    "simplex, varying threshold": Case(
        Simplex(threshold_spread=1), Choice(), 5, COUNTS | {"threshold": 1.4, "rate": 5.0}
    ),
    "simplex, K=32": Case(Simplex(), Choice(), 32, COUNTS | {"quality": 2.5, "rate": 30.0}),
    "simplex, starts": Case(
        Simplex(favoured="2", start_bias="1"), Choice(), 3, COUNTS | {"start_bias": -0.6, "start_spread": 1.4}
    ),
    "simplex, strengths": Case(Simplex(strengths=["p", "q", "r"]), Choice(), 3, COUNTS, columns=STRENGTHS),
    "directions, hue": Case(
        Directions(space={"colours": "hue"}, threshold_spread=1), Choice(labels=COLOURS), 4, WALK
    ),
    "directions, starts in 3-D": Case(
        Directions(space={"vectors": VECTORS}, favoured="2", threshold=2.6, quality=1.3, start_spread=0.8),
        Choice(),
        3,
        {"rate": 14.0, "start_bias": 0.7} | LAGS,
    ),
    "directions, arc": Case(
        Directions(space={"values": {1: 10, 2: 20, 3: 25, 4: 40}}, threshold=3.4, quality=4, arc="1"),
        Choice(),
        4,
        {"rate": 6.0, "arc": 100.0} | LAGS,
    ),
    "walk": Case(CircularWalk(), RADIANS, None, WALK),
    "walk, varying radius": Case(
        CircularWalk(threshold_spread=1),
        RADIANS,
        None,
        WALK | {"threshold": 1.3, "quality": 2.0, "rate": 5.0},
    ),
    "walk, varying quality": Case(CircularWalk(), RADIANS, None, WALK | {"quality_spread": 0.4}),
    "walk, varying start": Case(CircularWalk(), RADIANS, None, WALK | {"start_spread": 0.45}),
    "walk, biased start": Case(
        CircularWalk(favoured=2.0, start_bias="1", threshold=3.4),
        RADIANS,
        None,
        {"quality": 0.8, "rate": 14.0, "start_bias": 0.33} | LAGS,
    ),
    "walk, varying start, precise": Case(
        CircularWalk(threshold=5.0, quality=5.0), RADIANS, None, {"rate": 14.0, "start_spread": 0.5} | LAGS
    ),
    "diffusion, varying start, precise": Case(
        CircularDiffusion(threshold=3.0), RADIANS, None, {"quality": 7.0, "start_spread": 0.5} | LAGS
    ),
    "diffusion": Case(CircularDiffusion(), RADIANS, None, DRIFT),
    "diffusion, varying quality": Case(CircularDiffusion(), RADIANS, None, DRIFT | {"quality_spread": 1.2}),
    "diffusion, both starts": Case(
        CircularDiffusion(favoured=2.0, start_bias="1"),
        RADIANS,
        None,
        DRIFT | {"start_bias": -0.27, "start_spread": 0.3},
    ),
}

WINDOW, LAST, TICK = 4.0, 20.0, 0.02
SIMULATED = 200_000


def cases(names):
    """A case's tests run in one process, which then builds its likelihood once."""
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]
    )


every_case = cases(CASES)


def design_of(case):
    design = one_condition(case.task, case.k, self_paced=case.self_paced, lapse_window=WINDOW)
    design = replace(design, table=design.table.assign(**dict(case.columns)))
    if case.model.likelihoods and case.model.likelihood != "simulated":
        streams = case.model.shown(design, np.array([5]), design.steps_by(2 * LAST))
        design = replace(design, streams=streams)
    return design


def fewer_streams(case):
    return (
        {"streams": 2**15}
        if case.model.likelihood == "simulated"
        else {"streams": 2**18}
        if case.model.kind == "directions"
        else {}
    )


@cache
def distribution(name, rt_range=(0, np.inf), deadline=np.inf):
    """Each (time bin, response)'s probability, with errors merged where only accuracy is scored."""
    case = CASES[name]
    design = replace(design_of(case), rt_range=rt_range, deadline=np.array([deadline]))
    tick = 1 if case.self_paced else TICK
    times = np.arange(1, LAST + 1) if case.self_paced else np.arange(tick / 2, LAST, tick)
    kept = (times >= rt_range[0]) & (times <= min(rt_range[1], deadline))
    trials = every_response(design, times[kept])
    if np.isfinite(deadline):
        trials = trials.take(np.append(np.arange(len(trials)), 0))
        trials.rt[-1] = np.nan
    likelihood, values = likelihood_at(case.model, trials, case.values, **fewer_streams(case))
    pointwise = np.exp(likelihood.pointwise(values))
    late = pointwise[-1] if np.isfinite(deadline) else 0
    chances = np.zeros((len(times), len(trials) // kept.sum()))
    chances[kept] = pointwise[trials.responded].reshape(kept.sum(), -1) * tick
    chances *= 1 if case.k else 2 * np.pi / chances.shape[1]
    # Where there is next to no probability, its logarithm is rounding error. Gradients leave that out.
    likelihood.arrays["weight"][likelihood.slots[: len(trials)][pointwise < 1e-7]] = 0
    return (
        chances[:, 1::-1] if likelihood.scores == "accuracy and time" else chances,
        late,
        likelihood,
        values,
    )


def histogram(case, trials, chances):
    """Simulated and expected shares, in bins coarse enough to be well filled."""
    responded, responses = trials.responded, chances.shape[1]
    if case.k is None:
        response = ((trials.error[responded] + np.pi) / (2 * np.pi) * responses).astype(int) // 4
        chances = chances.reshape(len(chances), -1, 4).sum(axis=2)
    else:
        response = (trials.correct if case.model.likelihood == "simulated" else np.minimum(trials.choice, 3))[
            responded
        ]
        chances = np.column_stack([chances[:, :3], chances[:, 3:].sum(axis=1)])
    by_time = np.cumsum(chances.sum(axis=1))
    coarse = np.minimum(10 * by_time / by_time[-1], 9).astype(int)
    fine = trials.rt[responded] - 1 if case.self_paced else trials.rt[responded] / TICK
    observed, expected = np.zeros((2, 10, chances.shape[1]))
    np.add.at(
        observed,
        (coarse[np.minimum(fine, len(coarse) - 1).astype(int)], response.astype(int)),
        1 / len(trials),
    )
    np.add.at(expected, coarse, chances)
    return observed, expected


def replicated(case, **changes):
    design = design_of(case).take(np.zeros(SIMULATED, int))
    if case.model.likelihood == "simulated":  # which averages over targets
        changes["target"] = np.full(SIMULATED, UNKNOWN)
    return simulate(case.model, replace(design, **changes), seed=1, **case.values)


def test_every_kind_has_a_case():
    built_in = {kind for kind, model in KINDS.items() if model.__module__.startswith("hickfit.")}
    assert built_in <= {case.model.kind for case in CASES.values()}


@every_case
def test_probability_sums_to_one(name):
    assert distribution(name)[0].sum() == pytest.approx(1, abs=2e-3)


@every_case
def test_likelihood_matches_simulator(name):
    # Sampling error alone gives a total variation of about 0.4 · √(80 / 200,000) = 0.008 over the 80 bins.
    observed, expected = histogram(CASES[name], replicated(CASES[name]), distribution(name)[0])
    assert np.abs(observed - expected).sum() / 2 < 0.012


@every_case
def test_gradient_matches_finite_differences(name):
    case, (*_, likelihood, values) = CASES[name], distribution(name)
    gradient = likelihood(values)[1]
    for column, parameter in enumerate(case.model.declared):
        if parameter.name in case.values:
            nudge = 1e-6 * values * (np.arange(values.shape[1]) == column)
            slope = (likelihood(values + nudge)[0] - likelihood(values - nudge)[0]) / (2 * nudge[0, column])
            assert gradient[0, column] == pytest.approx(slope, rel=1e-3, abs=1e-3), parameter.name


@every_case
def test_the_value_is_the_same_without_the_gradient(name):
    *_, likelihood, values = distribution(name)
    assert likelihood.total(values) == likelihood(values)[0]


@every_case
def test_same_seed_same_trials(name):
    case = CASES[name]
    design = design_of(case).take(np.zeros(200, int))
    first, again, other = (simulate(case.model, design, seed=seed, **case.values) for seed in (3, 3, 4))
    assert first.to_frame().equals(again.to_frame())
    assert not np.array_equal(first.rt, other.rt)


LIMITED = [
    "next, K=2, stream",
    "next, K=2, simulated",
    "known, self-paced beads, stream",
    "known, self-paced beads, simulated",
    "costed, self-paced beads, stream",
]
LIMITED += [
    "race, starts",
    "simplex, strengths",
    "directions, hue",
    "walk",
    "diffusion, varying quality",
    "diffusion, both starts",
]


@cases(LIMITED)
@pytest.mark.parametrize(
    ("rt_range", "deadline"), [((0.7, 2.0), np.inf), ((0, np.inf), 1.2), ((0.7, np.inf), 2.0)]
)
def test_truncation_and_censoring(name, rt_range, deadline):
    case = CASES[name]
    if case.self_paced:
        rt_range, deadline = (round(3 * rt_range[0]), 3 * rt_range[1]), np.floor(3 * deadline)
    chances, late, likelihood, values = distribution(name, rt_range, deadline)
    assert chances.sum() + late == pytest.approx(1, abs=2e-3)
    trials = replicated(case, rt_range=rt_range, deadline=np.full(SIMULATED, deadline))
    observed, expected = histogram(case, trials, chances)
    assert np.abs(observed - expected).sum() / 2 < 0.012
    assert 1 - trials.responded.mean() == pytest.approx(late, abs=0.006)
    direction = 1e-6 * values * [each.name in case.values for each in case.model.declared]
    change = (likelihood(values + direction)[0] - likelihood(values - direction)[0]) / 2
    assert (likelihood(values)[1] * direction).sum() == pytest.approx(change, rel=1e-3, abs=1e-8)
