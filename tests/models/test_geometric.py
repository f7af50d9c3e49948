"""The 2016 models against closed forms and each other."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from support import every_response, likelihood_at, one_condition

from hickfit.data import Beads, Choice, Circle, InputError, make_design
from hickfit.fitting.hierarchy.structure import Structure
from hickfit.models import (
    CircularDiffusion,
    CircularWalk,
    Geometry,
    MaxMinusAverage,
    Race,
    Simplex,
    simulate,
    solve_lattice,
)
from hickfit.models.likelihood import Resources

RADIANS = Circle(angle_unit="radians")
TIMES = np.arange(0.31, 6, 0.02)
FIXED_LAG = {"lag": 0.3}


def density(model, design, values, times=TIMES):
    likelihood, matrix = likelihood_at(
        model, every_response(design, times), values, free=[name for name in values if name != "lag_spread"]
    )
    return np.exp(likelihood.pointwise(matrix)).reshape(len(times), -1)


@given(st.integers(2, 32))
def test_directions_have_the_papers_cosines(k):
    assert Geometry.simplex(k).directions.shape == (k, k - 1)
    assert Geometry.simplex(k).cosines == pytest.approx(np.where(np.eye(k), 1, -1 / (k - 1)))
    assert Geometry.orthogonal(k).cosines == pytest.approx(np.eye(k))


def test_given_directions_follow_equation_1():
    geometry = Geometry.from_angles([0, 60, 180])
    assert geometry.evidence(2 * geometry.directions[0]) == pytest.approx([2, 1, -2])
    assert geometry.reached([2, 0], [2, 1.5, 1]).tolist() == [True, False, False]


@given(st.integers(1, 6), st.floats(0.52, 0.95))
def test_two_alternatives_are_the_gamblers_ruin(threshold, p):
    solved, odds = solve_lattice(Geometry.simplex(2), threshold, [p, 1 - p]), (p / (1 - p)) ** threshold
    assert solved.choices[0] == pytest.approx(odds / (1 + odds))
    assert solved.mean_steps == pytest.approx(threshold / (2 * p - 1) * (odds - 1) / (odds + 1))


def test_a_biased_start_moves_the_gamblers_odds():
    assert solve_lattice(Geometry.simplex(2), 4, [0.5, 0.5], start=[1, 0]).choices == pytest.approx(
        [5 / 8, 3 / 8]
    )


def test_a_start_beyond_a_bound_is_refused():
    with pytest.raises(InputError, match="start"):
        solve_lattice(Geometry.simplex(2), 1, [0.5, 0.5], start=[2, 0])


def test_simplex_is_max_minus_average_on_counts():
    solved, count = solve_lattice(Geometry.simplex(4), 3, [0.4, 0.2, 0.2, 0.2]), 100_000
    walked = simulate(Simplex(threshold=3, quality=np.log(2), rate=1), one_condition(Choice(), 4, count))
    counted = simulate(MaxMinusAverage(threshold=3), one_condition(Beads(target_rate=0.4), 4, count))
    for trials in (walked, counted):
        steps = trials.latent["steps"]
        assert steps.mean() == pytest.approx(solved.mean_steps, abs=4 * steps.std() / count**0.5)
        assert trials.correct.mean() == pytest.approx(solved.choices[0], abs=2 / count**0.5)


@pytest.mark.parametrize(("k", "threshold"), [(2, 4), (3, 3), (5, 2)])
def test_simplex_likelihood_matches_the_markov_chain(k, threshold):
    chances = special.softmax(0.73 * (np.arange(k) == 0))
    exact = solve_lattice(Geometry.simplex(k), threshold, chances).density(TIMES - 0.3, 11.3)
    tabulated = density(
        Simplex(),
        one_condition(Choice(), k),
        {"threshold": threshold, "quality": 0.73, "rate": 11.3} | FIXED_LAG,
    )
    assert np.abs(tabulated - exact).sum() * 0.02 / 2 < 0.002


def test_the_orthogonal_walk_is_the_race():
    exact = solve_lattice(Geometry.orthogonal(3), 4, special.softmax([0.9, 0, 0])).density(TIMES - 0.3, 9)
    assert density(
        Race(), one_condition(Choice(), 3), {"threshold": 4, "quality": 0.9, "rate": 9} | FIXED_LAG
    ) == pytest.approx(exact, abs=1e-4)


@given(st.integers(2, 32), st.floats(0.6, 30), st.floats(0.1, 3))
def test_race_is_a_race_of_gamma_times(k, threshold, quality):
    rate, times = 4 * threshold, np.array([0.1, 0.3, 0.7, 1.5])
    own, other = (
        stats.gamma(threshold, scale=1 / (rate * chance))
        for chance in special.softmax(quality * (np.arange(k) == 0))[:2]
    )
    wins = [
        own.pdf(times) * other.sf(times) ** (k - 1),
        other.pdf(times) * own.sf(times) * other.sf(times) ** (k - 2),
    ]
    found = density(
        Race(),
        one_condition(Choice(), k),
        {"threshold": threshold, "quality": quality, "rate": rate} | FIXED_LAG,
        times + 0.3,
    )
    assert found[:, :2] == pytest.approx(np.transpose(wins), rel=2e-3, abs=1e-9)


@pytest.mark.parametrize(("shape", "spread"), [(2.5, 0.05), (2.5, 0.6), (0.6, 0.25)])
def test_the_lag_is_integrated_out_accurately(shape, spread):
    own, other = stats.gamma(shape, scale=1 / 7.5), stats.gamma(shape, scale=1 / 2.5)
    times, lag = np.array([0.35, 0.6, 1.4]), stats.lognorm(spread, scale=0.3)
    exact = [
        integrate.quad(lambda t, rt=rt: own.pdf(t) * other.sf(t) * lag.pdf(rt - t), 0, rt, points=[rt - 0.3])[
            0
        ]
        for rt in times
    ]
    values = {"threshold": shape, "quality": np.log(3), "rate": 10, "lag": 0.3, "lag_spread": spread}
    assert density(Race(), one_condition(Choice(), 2), values, times)[:, 0] == pytest.approx(exact, rel=1e-3)


def test_diffusion_has_the_known_mean_time_and_von_mises_reports():
    times = np.arange(0.3025, 9, 0.005)
    joint = (
        density(
            CircularDiffusion(), one_condition(RADIANS), {"threshold": 1.5, "quality": 1.2} | FIXED_LAG, times
        )
        * 0.005
    )
    errors = (np.arange(32) + 0.5) * np.pi / 16 - np.pi
    assert joint.sum(axis=0) == pytest.approx(stats.vonmises.pdf(errors, 1.8), rel=1e-4)
    assert (times - 0.3) @ joint.sum(axis=1) * np.pi / 16 == pytest.approx(
        1.5 / 1.2 * special.i1(1.8) / special.i0(1.8), rel=1e-4
    )


def test_the_walk_approaches_the_diffusion_as_steps_shrink():
    design, distances = one_condition(RADIANS), []
    limit = density(CircularDiffusion(), design, {"threshold": 1.3, "quality": 1.6} | FIXED_LAG)
    for radius in (3, 9, 27):
        rate = 2 * (radius / 1.3) ** 2
        walk = density(
            CircularWalk(threshold=radius, quality=1.6 / (rate / 2) ** 0.5, rate=rate), design, FIXED_LAG
        )
        distances.append(np.abs(walk - limit).sum() * 0.02 * np.pi / 32)
    assert distances[1] < distances[0] / 2.5
    assert distances[2] < min(distances[1] / 2.5, 0.03)


def test_larger_errors_are_slower_only_if_quality_varies():
    """The reference simulation gives 10.48, 10.46 and 10.45 steps for small, middling and large errors."""
    design = make_design(RADIANS, {"stimulus": np.zeros(300_000)})

    def steps_by_error(**values):
        trials = simulate(CircularWalk(threshold=4.5, quality=0.9, rate=1), design, **values)
        third = np.searchsorted(np.quantile(np.abs(trials.error), [1 / 3, 2 / 3]), np.abs(trials.error))
        return np.bincount(third, trials.latent["steps"]) / np.bincount(third)

    assert steps_by_error() == pytest.approx([10.48, 10.46, 10.45], abs=0.08)
    assert np.diff(steps_by_error(quality_spread=0.4)).min() > 0.1  # four standard errors


def test_even_a_rough_simplex_table_makes_no_probability():
    """At K = 2 every one of these walks ends in time. Weights left to chance would miss 1 by about 0.01."""
    model, rng = Simplex(lag=0.3, lag_spread=0.3, lapse=0), np.random.default_rng(0)
    trials = every_response(one_condition(Choice(), 2), np.arange(0.01, 14, 0.02))
    cells = Structure(model, trials).cells
    likelihood = model.build_likelihood(trials, cells, Resources())
    for threshold, sensitivity, pace in rng.uniform([1, 0.5, 0.1], [7, 11, 0.25], (50, 3)):
        values = cells.fixed.copy()
        values[:, :3] = threshold, sensitivity / threshold, threshold**2 / pace
        assert 0.02 * np.exp(likelihood.pointwise(values)).sum() == pytest.approx(1, abs=0.003)


@pytest.mark.parametrize("threshold", [0.3, 1.0, 3.0])
@pytest.mark.parametrize(
    ("model", "pace", "values"),
    [
        (Race(), "rate", [20.0, 800.0, 40_000.0]),
        (Simplex(threshold_spread=1), "rate", [60.0, 800.0]),
        (CircularWalk(threshold_spread=1), "rate", [200.0, 4000.0]),
        (CircularDiffusion(), "threshold", [0.02, 0.1]),
    ],
    ids=lambda each: getattr(each, "kind", ""),
)
def test_very_quick_decisions_make_no_probability(model, pace, values, threshold):
    circle = model.usual_task == "circle"
    design = one_condition(RADIANS) if circle else one_condition(Choice(), 4)
    for value in values:
        setting = {"threshold": threshold, "quality": 5.0, "lag": 0.4, "lag_spread": 0.3, pace: value}
        chances = density(model, design, setting, np.arange(0.01, 4, 0.02)) * 0.02
        assert 0.5 < chances.sum() * (2 * np.pi / chances.shape[1] if circle else 1) < 1.01


def test_a_walk_too_precise_for_its_start_is_flagged():
    trials, values = every_response(one_condition(RADIANS), TIMES[:5]), {"threshold": 5.0, "rate": 20.0}
    for quality, flagged in ((4.0, set()), (12.0, {"quality"})):
        setting = values | {"quality": quality, "start_spread": 0.5, "lag": 0.2}
        likelihood, matrix = likelihood_at(CircularWalk(), trials, setting, free=["lag"], detail=0)
        assert set(likelihood.approximation.outside(matrix[None])) == flagged


def test_a_lag_that_may_explain_the_times_alone_is_named():
    trials = every_response(one_condition(RADIANS), np.array([0.6]))

    def cautions(*lags):
        return CircularWalk().cautions(trials, {"lag": np.array(lags)[:, None]})

    assert "narrow its prior" in cautions(0.3, 0.4, 0.55)[0]
    assert cautions(0.3, 0.35, 0.4) == cautions(0.55, 0.55, 0.55) == []
