"""The costed observer and the ideal pace, against closed forms, brute force and a separate recursion."""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special, stats
from support import every_response, likelihood_at, one_condition, value_row

from hickfit.data import Beads, Bricks, InputError, Tokens, make_design
from hickfit.data.streams import Streams
from hickfit.models import Costed, Known, MaxMinusAverage, MaxMinusNext, simulate
from hickfit.models.likelihood import TOLERATED_INTERPOLATION, Resources
from hickfit.models.visible import chains, induction, pace

ODDS = np.log(13 / 7)
UP, DOWN = 0.5 * 0.65, 0.5 * 0.35  # of the target's lead at K = 2
log_costs = st.floats(np.log(2e-4), np.log(0.03)).map(np.exp)
log_growths = st.floats(np.log(1e-6), np.log(3e-3)).map(np.exp)


def world_of(task, k):
    return Known().observer(one_condition(task, k)).worlds[0]


def chain_of(task, k):
    return chains.chain_of(world_of(task, k))


def margins(chain, cost, growth, heights, steps):
    """Shaped (steps from 1, rows of heights)."""
    step, state = np.meshgrid(
        np.arange(1, steps + 1), chains.states_of(heights, chain.context), indexing="ij"
    )
    return induction.margins_at(chain, np.array([[cost, growth]]), step.ravel(), state.ravel()).reshape(
        steps, -1
    )


def gamblers_ruin(threshold):
    """Accuracy and mean steps of stopping at a fixed lead, at K = 2."""
    accuracy = special.expit(ODDS * threshold)
    return accuracy, threshold * (2 * accuracy - 1) / (UP - DOWN)


@cache
def lattice(k, deepest=20):
    """Bricks as the heights of the target and the sorted distractors, above a floor that follows the tallest.

    Returns the heights, the chances of moving from each to each, and the chance that the leader is right.
    """
    rest = itertools.combinations_with_replacement(range(deepest + 1), k - 1)
    heights = np.array(
        [(own, *each) for each in rest for own in range(deepest + 1) if deepest in (own, *each)]
    )
    index = np.zeros((deepest + 1,) * k, int)
    index[tuple(heights.T)] = np.arange(len(heights))
    moves, rates = 0, np.array([0.5] + [0.35] * (k - 1))
    for bricks in itertools.product((0, 1), repeat=k):
        after = heights + bricks
        after = np.maximum(after - after.max(axis=1, keepdims=True) + deepest, 0)
        after[:, 1:].sort()
        chance = np.full(len(heights), np.where(bricks, rates, 1 - rates).prod())
        moves += sparse.csr_array((chance, (index[tuple(after.T)], np.arange(len(after)))), (len(after),) * 2)
    return heights, moves, (heights[:, 0] == deepest) / (heights == deepest).sum(axis=1)


def outcomes(k, hazards):
    """P(step, correct), errors first, from the chance of stopping at each step in each state of `lattice`."""
    heights, moves, right = lattice(k)
    waiting, result = (np.ptp(heights, axis=1) == 0) * 1.0, []
    for hazard in hazards:
        stopping = (waiting := moves @ waiting) * hazard
        result.append([stopping @ (1 - right), stopping @ right])
        if (waiting := waiting - stopping).sum() < 1e-9:
            return np.array(result)
    raise AssertionError("the policy has not stopped")


def expected_cost(k, hazards, cost, growth):
    chances = outcomes(k, hazards)
    step = np.arange(1, len(chances) + 1)
    return chances[:, 0].sum() + chances.sum(axis=1) @ (cost * step + growth * step * (step - 1) / 2)


def lead_of(heights):
    return np.diff(np.sort(heights)[:, -2:])[:, 0]


def at_fixed_lead(k, threshold):
    return itertools.repeat(lead_of(lattice(k)[0]) >= threshold)


@given(log_costs)
def test_constant_cost_gives_walds_test(cost):
    accuracy, steps = gamblers_ruin(thresholds := np.arange(1, 20))
    costs = 1 - accuracy + cost * steps
    chain, leads = chain_of(Bricks(), 2), np.arange(15)
    stops = margins(chain, cost, 0, np.column_stack([leads, 0 * leads]), 300) >= 0
    assert (stops == (leads >= thresholds[costs.argmin()])).all()
    assert induction.least_cost(chain, np.array([[cost, 0]])) == pytest.approx(costs.min(), abs=2e-6)
    bound = induction.bounds(chain, np.array([[cost, 0]]), np.array([1, 30, 300]))[0][0]
    assert bound == pytest.approx(bound[0], abs=1e-3)
    assert np.ceil(bound[0]) == thresholds[costs.argmin()]


@given(log_costs, log_growths)
def test_growing_cost_gives_a_bound_that_never_rises_and_beats_every_fixed_one(cost, growth):
    chain, costs = chain_of(Bricks(), 2), np.array([[cost, growth]])
    for bound in induction.bounds(chain, costs, np.arange(1, 200, 7)):
        assert (np.diff(bound[0]) <= 0).all()
        assert bound[0, -1] < bound[0, 0] or cost + growth >= chain.gain.max()
    stops = margins(chain, cost, growth, lattice(2)[0], 1200) >= 0
    assert (np.diff(stops * 1, axis=0) >= 0).all()
    own = expected_cost(2, stops, cost, growth)
    assert own == pytest.approx(induction.least_cost(chain, costs)[0], abs=2e-6)
    for threshold in range(9):
        assert own <= expected_cost(2, at_fixed_lead(2, threshold), cost, growth) + 1e-7


def brute_force(task, k, cost, growth):
    """The margin of any heights and step, by recursion over every continuation of the stream."""
    last, one_each = task.max_steps, [tuple(each) for each in np.eye(k, dtype=int)]
    target, distractor = (each[0] for each in task.rates(one_condition(task, k).table))
    rates = np.where(np.eye(k), target, distractor)

    def likelihoods(heights, step):
        return (
            rates**heights * (1 if task.one_token_a_step else (1 - rates) ** (step - np.array(heights)))
        ).prod(1)

    @cache
    def beliefs(heights, step):
        if not isinstance(task, Tokens):
            weights = task.target_chances(k) * likelihoods(heights, step)
        elif step == last:
            weights = np.equal(heights, max(heights)) * 1.0
        else:
            weights = sum(beliefs(tuple(np.add(heights, each)), step + 1) for each in one_each)
        return weights / weights.sum()

    @cache
    def margin(heights, step):
        waiting = cost + growth * step
        for added in one_each if task.one_token_a_step else itertools.product((0, 1), repeat=k):
            after = tuple(np.add(heights, added))
            best = (
                1
                - beliefs(after, step + 1).max()
                + (min(margin(after, step + 1), 0) if step + 1 < last else 0)
            )
            waiting += beliefs(heights, step) @ likelihoods(added, 1) * best
        return waiting - (1 - beliefs(heights, step).max())

    return margin


@pytest.mark.parametrize(
    ("task", "k"),
    [
        (Tokens(), 2),
        (Tokens(max_steps=8), 4),
        (Beads(target_rate=0.85, max_steps=20), 2),
        (Beads(target_rate=0.5, max_steps=8), 4),
        (Beads(target_rate=0.6, max_steps=9, prior=[0.5, 0.25, 0.25]), 3),
        (Bricks(max_steps=12, prior=[0.3, 0.7]), 2),
    ],
)
def test_the_margin_is_exact(task, k):
    expected, model = brute_force(task, k, 0.004, 0.0007), Costed(cost=0.004, cost_growth=0.0007)
    rng = np.random.default_rng(0)
    for step in rng.integers(1, task.max_steps, 12):
        heights = rng.multinomial(step, [1 / k] * k) if task.one_token_a_step else rng.binomial(step, 0.4, k)
        assert model.evidence_for(task, heights, step) == pytest.approx(
            expected(tuple(heights), step), abs=2e-6
        )


def regrets(k, cost, growth):
    """The share by which the pooled policy, and the best fixed lead, cost more than the exact policy."""
    exact = chains.exact_chain(world_of(Bricks(), k), 10**4)
    least = induction.least_cost(exact, np.array([[cost, growth]]))[0]
    best, pooled = (
        expected_cost(k, margins(chain, cost, growth, lattice(k)[0], 900) >= 0, cost, growth)
        for chain in (exact, chain_of(Bricks(), k))
    )
    assert best == pytest.approx(least, abs=1e-5)
    fixed = min(expected_cost(k, at_fixed_lead(k, each), cost, growth) for each in range(8))
    return pooled / best - 1, fixed / best - 1


def test_the_pooled_policy_has_little_regret():
    pooled, fixed = regrets(3, 0.005, 1e-4)
    assert 0 <= pooled < min(0.002, fixed)


@pytest.mark.slow
@pytest.mark.parametrize("k", [3, 4])
def test_regret_over_the_plausible_costs(k):
    grid = itertools.product((0.001, 0.002, 0.004, 0.008, 0.016, 0.032), (0, 1e-4, 1e-3))
    found = np.array([regrets(k, *costs) for costs in grid])
    print(f"K = {k}: pooled and fixed regret, mean {found.mean(axis=0)}, largest {found.max(axis=0)}")
    assert found.min() > -1e-6
    assert found[:, 0].max() < 0.002


@pytest.mark.slow
@pytest.mark.parametrize(("cost", "growth"), [(0.003, 0), (0.008, 0), (0.003, 1e-4)])
def test_no_fixed_threshold_does_better_among_twelve(cost, growth):
    design = make_design(Bricks(), {"k": [12] * 100_000})

    def costs(model):
        trials = simulate(model, design)
        step = trials.latent["steps"]
        return ~trials.correct + cost * step + growth * step * (step - 1) / 2

    own = costs(Costed(cost=cost, cost_growth=growth))
    rivals = [MaxMinusNext(threshold=each) for each in range(1, 6)]
    rivals += [Known(criterion=each) for each in (0.4, 0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9)]
    excess = min((costs(rival) - own for rival in rivals), key=np.mean)
    error = excess.std() / len(excess) ** 0.5
    print(f"cost {own.mean():.4f}; the best fixed threshold adds {excess.mean():.4f} (SE {error:.4f})")
    assert excess.mean() > -2 * error


def test_each_trial_is_simulated_at_its_own_costs_however_long_it_takes():
    cost = np.geomspace(1e-4, 0.03, 11)[np.arange(3300) % 11]
    trials = simulate(Costed(), make_design(Bricks(), {"k": [2] * len(cost)}), cost=cost)
    accuracy, steps = gamblers_ruin(thresholds := np.arange(1, 20))
    assert (trials.latent["lead"] == thresholds[(1 - accuracy + np.outer(cost, steps)).argmin(axis=1)]).all()
    assert trials.latent["steps"].max() > 128


@pytest.mark.parametrize("free", [("cost", "cost_growth"), ("cost",), ("cost_growth",), ()])
def test_stream_likelihood_is_the_sum_over_decision_steps(free):
    values = {
        "cost": 0.0043,
        "cost_growth": 2.3e-4,
        "noise": 0.02,
        "lag": 0.5,
        "lag_spread": 0.3,
        "lapse": 0.03,
    }
    bricks, times = np.random.default_rng(1).random((40, 4)) < 0.4, np.linspace(0.5, 8, 12)
    streams = Streams((bricks @ 2 ** np.arange(4)).astype(np.uint32), np.array([40]))
    design, heights = replace(one_condition(Bricks(), 4), streams=streams), bricks.cumsum(axis=0)
    hazard = stats.gumbel_r.sf(
        -margins(chain_of(Bricks(), 4), 0.0043, 2.3e-4, heights, 40).diagonal(), scale=0.02
    )
    stopping, leaders = hazard * np.append(1, np.cumprod(1 - hazard)[:-1]), heights == heights.max(1)[:, None]
    lags = stats.lognorm.pdf(times[:, None] - 0.2 * np.arange(1, 41), 0.3, scale=0.5)
    expected = 0.97 * (lags * stopping) @ (leaders / leaders.sum(1)[:, None]) + 0.03 / (
        4 * design.lapse_window
    )

    likelihood, matrix = likelihood_at(Costed(), every_response(design, times), values, ("noise", *free))
    splined = np.exp(likelihood.pointwise(matrix))
    assert np.abs(splined - expected.ravel()).sum() / 2 / splined.sum() < TOLERATED_INTERPOLATION
    assert np.exp(likelihood.approximation.exact(matrix)) == pytest.approx(expected.ravel(), rel=1e-6)


@pytest.mark.parametrize("k", [2, pytest.param(4, marks=pytest.mark.slow)])
def test_simulated_likelihood_agrees_with_exact_recursion(k):
    values = {"cost": 0.0053, "cost_growth": 1.3e-4, "noise": 0.013}
    x = margins(chain_of(Bricks(), k), 0.0053, 1.3e-4, lattice(k)[0], 300)
    expected = outcomes(k, stats.gumbel_r.sf(-x, scale=0.013))[:100]
    probes = every_response(one_condition(Bricks(), k, self_paced=True), np.arange(1, 101))
    likelihood, matrix = likelihood_at(Costed(), probes, values)
    distance = np.abs(np.exp(likelihood.pointwise(matrix)).reshape(100, k)[:, 1::-1] - expected).sum() / 2
    print(f"total variation {distance:.4f}")
    assert distance < 0.008


def test_what_is_out_of_reach_is_refused():
    def trials(task, **table):
        return simulate(MaxMinusNext(threshold=2), make_design(task, table))

    with pytest.raises(InputError, match="states"):
        Costed().check(trials(Tokens(max_steps=200), k=[2, 20]))
    with pytest.raises(InputError, match="max_steps below"):
        Costed().check(trials(Bricks(distractor_rate=0.495), k=[2]))
    with pytest.raises(InputError, match="65 combinations"):
        Costed().check(trials(Bricks(target_rate="p"), k=2, p=np.linspace(0.5, 0.7, 65)))
    with pytest.raises(InputError, match="cannot show"):
        Costed(cost=0.01).evidence_for(Tokens(), [3, 9], 4)


def test_a_pooled_policy_and_costs_lost_in_noise_are_flagged():
    def cautions(task, ks, cost=0.01):
        trials = simulate(MaxMinusNext(threshold=2), make_design(task, {"k": ks}))
        values = {"cost": cost, "cost_growth": cost / 100, "noise": 0.02}
        return Costed().cautions(trials, {name: np.full((5, 2), each) for name, each in values.items()})

    assert cautions(Bricks(), [2]) == cautions(Tokens(), [2, 4]) == []
    assert "upper limits" in cautions(Tokens(), [2], cost=1e-5)[0]
    assert "K = 3, 4 " in cautions(Bricks(), [2, 3, 4])[0]
    assert "K = 12 " in cautions(Beads(target_rate=0.4), [3, 12])[0]


def pace_of(model, task, k, draws=400):
    design = one_condition(task, k)
    values = np.tile(value_row(model, design, {}), (draws, 1, 1))
    found = model.paces(design, values, np.random.SeedSequence(0), Resources())
    return found.accuracy[0].mean(), found.steps[0].mean(), found.ideal_steps[0].mean()


def test_the_frontier_at_two_alternatives_is_walds():
    accuracy, steps = gamblers_ruin(np.arange(1, 10))
    assert np.interp(accuracy, *pace.frontier(chain_of(Bricks(), 2)).values()) == pytest.approx(
        steps, rel=1e-3
    )


@pytest.mark.parametrize("k", [3, pytest.param(4, marks=pytest.mark.slow)])
def test_the_pooled_frontier_is_near_the_exact_one(k):
    world, accuracy = world_of(Bricks(), k), np.linspace(0.45, 0.99, 28)
    exact = np.interp(accuracy, *pace.frontier(chains.exact_chain(world, 10**4)).values())
    error = np.abs(np.interp(accuracy, *pace.frontier(chains.chain_of(world)).values()) / exact - 1).max()
    print(f"largest relative error {error:.4f}")
    assert error < 0.015


@pytest.mark.parametrize(
    ("model", "task", "k"),
    [
        (MaxMinusNext(threshold=3), Bricks(), 2),
        (Costed(cost=0.006), Bricks(), 4),
        (Costed(cost=0.02), Tokens(), 3),
        (Costed(cost=0.02), Beads(target_rate=0.6, max_steps=10, prior=[0.5, 0.25, 0.25]), 3),
    ],
)
def test_an_ideal_observer_has_no_slowdown(model, task, k):
    _, steps, ideal_steps = pace_of(model, task, k)
    assert steps / ideal_steps == pytest.approx(1, abs=0.012)


def test_the_pace_of_a_noisy_rule_is_that_of_the_exact_recursion():
    heights = lattice(3)[0]
    x = heights.max(axis=1) - np.sort(heights)[:, :2].mean(axis=1)
    chances = outcomes(3, (stats.gumbel_r.sf(5 - 0.05 * step - x, scale=0.8) for step in range(1, 300)))
    accuracy, steps, ideal_steps = pace_of(
        MaxMinusAverage(threshold=5, impatience=0.05, noise=0.8), Bricks(), 3
    )
    assert accuracy == pytest.approx(chances[:, 1].sum(), abs=0.003)
    assert steps == pytest.approx(chances.sum(axis=1) @ np.arange(1, len(chances) + 1), rel=0.012)
    assert steps > 1.1 * ideal_steps


def test_paces_follow_each_draw_of_the_parameters():
    design, lead = one_condition(Bricks(), 2), lead_of(lattice(2)[0])
    drawn = [4, 0.05, 0.6] * np.exp(np.random.default_rng(0).normal(0, [0.12, 0.4, 0.2], (200, 3)))
    expected = []
    for threshold, impatience, noise in drawn:
        hazards = stats.gumbel_r.sf(threshold - impatience * np.arange(1, 600)[:, None] - lead, scale=noise)
        chances = outcomes(2, hazards)
        ideal_steps = np.interp(chances[:, 1].sum(), *gamblers_ruin(np.arange(1, 12)))
        expected.append(chances.sum(axis=1) @ np.arange(1, len(chances) + 1) / ideal_steps)
    found = MaxMinusNext().paces(
        design, np.pad(drawn, [(0, 0), (0, 4)])[:, None], np.random.SeedSequence(0), Resources()
    )
    slowdown = (found.steps / found.ideal_steps)[0, :, 0]
    assert slowdown.mean() == pytest.approx(np.mean(expected), abs=0.005)
    assert slowdown.std() == pytest.approx(np.std(expected), rel=0.15)
    assert np.corrcoef(slowdown, expected)[0, 1] > 0.95
