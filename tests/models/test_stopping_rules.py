"""The 2009 models against the paper, closed forms, brute force and a separate simulator."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from support import every_response, likelihood_at, one_condition

from hickfit.data import Beads, Bricks, Choice, InputError, Tokens, make_design
from hickfit.data.streams import Streams
from hickfit.data.trials import UNKNOWN
from hickfit.models import Known, MaxMinusAverage, MaxMinusNext, StoppingRule, Vague, simulate


def posterior(model, task, heights, step, own=()):
    """Each column's probability of being the target, by the model's own statistic."""
    model = type(model)(
        **dict(zip(("concentration", "target_belief", "distractor_belief"), own, strict=False))
    )
    return special.expit(model.evidence_for(task, heights, step))


@pytest.mark.parametrize(
    ("heights", "known", "vague"),
    [
        ([3, 7], [0.078, 0.923], [0.094, 0.906]),
        ([3, 7, 1, 2], [0.073, 0.867, 0.021, 0.039], [0.052, 0.898, 0.019, 0.031]),
    ],
)
def test_worked_examples(heights, known, vague):
    """Sections 4.1.1 and 4.2.1 of the paper."""
    assert posterior(Known(), Bricks(), heights, 10) == pytest.approx(known, abs=1e-3)
    assert posterior(Vague(), Bricks(), heights, 10, (100, 0.5, 0.35)) == pytest.approx(vague, abs=1e-3)


@given(
    st.lists(st.integers(0, 25), min_size=2, max_size=8),
    st.floats(2, 500),
    st.floats(0.3, 0.8),
    st.floats(0.1, 0.5),
)
def test_equations_1_3_and_6(heights, concentration, target, distractor):
    s, n, k = np.array(heights), 25, len(heights)
    prior = np.arange(1, k + 1) / (k * (k + 1) / 2)
    task, rest = Bricks(prior=prior.tolist()), s.sum() - s
    known = stats.binom.logpmf(s, n, 0.5) - stats.binom.logpmf(s, n, 0.35)
    vague = special.betaln(concentration * target + s, concentration * (1 - target) + n - s)
    vague += special.betaln(
        concentration * distractor + rest, concentration * (1 - distractor) + (k - 1) * n - rest
    )
    assert posterior(Known(), task, heights, n) == pytest.approx(
        special.softmax(known + np.log(prior)), abs=1e-9
    )
    own = concentration, target, distractor
    assert posterior(Vague(), task, heights, n, own) == pytest.approx(
        special.softmax(vague + np.log(prior)), abs=1e-9
    )


def test_vague_beads_integrates_the_urns_rate():
    s, n = np.array([5, 2, 1]), 8
    weights = special.betaln(12 + s, 8 + n - s) - (n - s) * np.log(2)
    assert posterior(Vague(), Beads(target_rate=0.6), s, n, (20, 0.6, 0.2)) == pytest.approx(
        special.softmax(weights)
    )


@pytest.mark.parametrize("heights", [(3, 2), (4, 0), (2, 1, 1), (2, 2, 0), (2, 1, 0, 0)])
def test_tokens_posterior_is_that_of_the_final_majority(heights):
    k, wins = len(heights), []
    for rest in itertools.product(range(k), repeat=9 - sum(heights)):
        final = np.array(heights) + np.bincount(rest, minlength=k)
        wins.append((final[0] == final.max()) / (final == final.max()).sum())
    assert posterior(Known(), Tokens(max_steps=9), heights, sum(heights))[0] == pytest.approx(np.mean(wins))


def test_settled_majority_has_finite_log_odds_above_all_others():
    settled, nearly = (posterior(Known(), Tokens(), heights, sum(heights))[0] for heights in [(8, 0), (7, 0)])
    assert nearly < settled < 1


def test_every_row_of_the_reference_simulations(shared):
    """Each of 99 rows gives several statistics, so a limit of 4.5 standard errors is passed by chance 1 time
    in 500.
    """
    kinds = {model.kind: model for model in (Known, Vague, MaxMinusNext, MaxMinusAverage)}
    for row in pd.read_csv(shared / "reference/bricks_simulations.csv").itertuples():
        model, count = kinds[row.rule], 40_000
        trials = simulate(
            model(**{model.declared[0].name: row.threshold}),
            make_design(Bricks(), {"k": [row.k] * count}),
            seed=row.Index,
        )
        steps, widen = trials.latent["steps"], np.sqrt(1 + row.trials / count)
        assert steps.mean() == pytest.approx(
            row.mean_steps, abs=4.5 * widen * row.sd_steps / row.trials**0.5
        ), row
        assert trials.correct.mean() == pytest.approx(row.accuracy, abs=4.5 * widen * row.accuracy_se), row
        assert steps.std() == pytest.approx(row.sd_steps, rel=0.04), row
        for level in (10, 30, 50, 70, 90):
            quantile = getattr(row, f"q{level}")
            assert (steps < quantile).mean() - 0.012 <= level / 100 <= (steps <= quantile).mean() + 0.012, row


def test_a_threshold_of_exp_log_3_is_reached_by_a_lead_of_3():
    design = make_design(Bricks(), {"k": [4] * 500})
    rounded, exact = (simulate(MaxMinusNext(threshold=value), design) for value in (np.nextafter(3, 4), 3))
    assert np.array_equal(rounded.rt, exact.rt)
    assert set(exact.latent["lead"]) == {3}


def exact_recursion(threshold, impatience, noise, steps):
    """P(step, correct) at K = 2, from the Markov chain of the target's height less the distractor's."""
    lead = np.arange(-steps, steps + 1)
    waiting, result = (lead == 0).astype(float), []
    for step in range(1, steps + 1):
        waiting = np.convolve(waiting, [0.5 * 0.35, 0.5 * 0.35 + 0.5 * 0.65, 0.5 * 0.65], "same")
        stopping = waiting * stats.gumbel_r.sf(threshold - impatience * step - np.abs(lead), scale=noise)
        result.append([stopping @ (1 - np.sign(lead)) / 2, stopping @ (1 + np.sign(lead)) / 2])
        waiting -= stopping
    return np.array(result)


def tabulated(model, k, values, steps):
    """The simulated likelihood's P(step, correct), as a fit of 2,500 trials at this K would build it."""
    design = one_condition(Bricks(), k, self_paced=True)
    probes = every_response(design, np.arange(1, steps + 1))
    probes = probes.take(np.flatnonzero(probes.choice < 2))
    typical = simulate(model, design.take(np.zeros(2500, int)), **values)
    padding = probes.take(2 * (np.minimum(typical.latent["steps"], steps) - 1))
    rows = np.append(np.arange(len(probes)), padding.ids // k * 2)
    likelihood, matrix = likelihood_at(model, probes.take(rows), values)
    return np.exp(likelihood.pointwise(matrix))[: len(probes)].reshape(steps, 2)[:, ::-1]


@pytest.mark.parametrize("values", [(3.37, 0.027, 0.43), (2.21, 0.004, 0.19)])
def test_simulated_likelihood_agrees_with_exact_recursion(values):
    named = dict(zip(("threshold", "impatience", "noise"), values, strict=True))
    distance = np.abs(tabulated(MaxMinusNext(), 2, named, 120) - exact_recursion(*values, 120)).sum() / 2
    print(f"total variation {distance:.4f}")
    assert distance < 0.005


def plain_simulation(statistic, k, bound, impatience, noise, count, steps, seed=0):
    """P(step, correct) from a simulator that shares no code with hickfit's."""
    rng, result = np.random.default_rng(seed), np.zeros((steps, 2))
    heights, rates = np.zeros((count, k), np.int16), np.array([0.5] + [0.35] * (k - 1), np.float32)
    for step in range(1, steps + 1):
        heights += rng.random(heights.shape, np.float32) < rates
        stop = statistic(heights, step) + noise * rng.gumbel(size=len(heights)) >= bound - impatience * step
        tallest = heights[stop] == heights[stop].max(axis=1, keepdims=True)
        right = (tallest[:, 0] / tallest.sum(axis=1)).sum()
        result[step - 1], heights = (stop.sum() - right, right), heights[~stop]
    return result / count


def plain_lead(heights, step):
    return np.diff(np.sort(heights)[:, -2:])[:, 0]


def plain_average(heights, step):
    return heights.max(axis=1) - np.sort(heights)[:, :-1].mean(axis=1)


def plain_odds(log_weights):
    def statistic(heights, step):
        weights = log_weights(np.sort(heights).astype(float), step)
        return weights[:, -1] - special.logsumexp(weights[:, :-1], axis=1)

    return statistic


def plain_vague(s, n):
    rest = s.sum(axis=1, keepdims=True) - s
    return special.betaln(35 + s, 35 + n - s) + special.betaln(
        24.5 + rest, 45.5 + (s.shape[1] - 1) * n - rest
    )


@pytest.mark.slow
@pytest.mark.parametrize("k", [3, 8, 12])
@pytest.mark.parametrize(
    ("model", "statistic", "values"),
    [
        (MaxMinusNext(), plain_lead, {"threshold": 3.83, "impatience": 0.021, "noise": 0.37}),
        (MaxMinusNext(), plain_lead, {"threshold": 2.43, "impatience": 0.057, "noise": 0.17}),
        (MaxMinusAverage(), plain_average, {"threshold": 4.61, "impatience": 0.033, "noise": 0.53}),
        (
            Known(),
            plain_odds(lambda s, n: s * np.log(13 / 7)),
            {"criterion": 0.813, "impatience": 0.013, "noise": 0.27},
        ),
        (
            Vague(impatience=0.02),
            plain_odds(plain_vague),
            {"criterion": 0.77, "noise": 0.29, "concentration": 70.0},
        ),
    ],
    ids=["next", "next, sharp", "average", "known", "vague"],
)
def test_simulated_likelihood_agrees_with_a_large_direct_simulation(model, statistic, values, k):
    bound = values.get("threshold") or special.logit(values["criterion"])
    impatience = (values | dict(model.settings))["impatience"]
    direct = plain_simulation(statistic, k, bound, impatience, values["noise"], 1_000_000, 200)
    distance = np.abs(tabulated(model, k, values, 200) - direct).sum() / 2
    print(f"total variation {distance:.4f}")
    assert distance < 0.01


@given(
    st.integers(2, 5),
    st.integers(0, 10**6),
    st.floats(0.5, 6),
    st.floats(0, 0.3),
    st.floats(0.1, 2),
    st.sampled_from([0, 0.7]),
)
def test_stream_likelihood_is_the_sum_over_decision_steps(
    k, seed, threshold, impatience, noise, choice_noise
):
    rng = np.random.default_rng(seed)
    bricks, times = rng.random((30, k)) < 0.4, rng.uniform(0.05, 6, 3)
    design = replace(
        one_condition(Bricks(), k),
        streams=Streams((bricks @ 2 ** np.arange(k)).astype(np.uint32), np.array([30])),
    )
    heights, step = bricks.cumsum(axis=0), np.arange(1, 31)
    hazard = stats.gumbel_r.sf(threshold - impatience * step - plain_lead(heights, step), scale=noise)
    stopping = hazard * np.append(1, np.cumprod(1 - hazard)[:-1])
    weights = (
        np.exp(heights / choice_noise) if choice_noise else heights == heights.max(axis=1, keepdims=True)
    )
    lags = stats.lognorm.pdf(times[:, None] - 0.2 * step, 0.3, scale=0.5)
    expected = 0.97 * (lags * stopping) @ (weights / weights.sum(axis=1, keepdims=True)) + 0.03 / (
        k * design.lapse_window
    )
    values = {
        "threshold": threshold,
        "impatience": impatience,
        "noise": noise,
        "lag": 0.5,
        "lag_spread": 0.3,
        "lapse": 0.03,
    }
    likelihood, matrix = likelihood_at(
        MaxMinusNext(choice_noise=choice_noise), every_response(design, times), values
    )
    assert np.exp(likelihood.pointwise(matrix)) == pytest.approx(expected.ravel(), rel=1e-6)


def test_an_error_of_unknown_choice_sums_over_the_distractors():
    values = {"threshold": 2.5, "noise": 0.5, "lag": 0.4, "lag_spread": 0.3, "lapse": 0.05}
    design = one_condition(Bricks(), 4)
    trials = every_response(
        replace(design, streams=MaxMinusNext().shown(design, np.array([3]), np.array([20]))), [2.1]
    )
    named, matrix = likelihood_at(MaxMinusNext(), trials, values)
    merged = likelihood_at(MaxMinusNext(), replace(trials, choice=np.full(4, UNKNOWN)), values)[0]
    assert np.exp(merged.pointwise(matrix))[1] == pytest.approx(np.exp(named.pointwise(matrix))[1:].sum())


def test_models_that_make_no_sense_for_a_task_are_refused():
    with pytest.raises(InputError, match="tokens jump at random"):
        Vague().check_task(Tokens())
    with pytest.raises(InputError, match="shows none"):
        MaxMinusNext().check_task(Choice())
    with pytest.raises(InputError, match="states"):
        Known().check(simulate(MaxMinusNext(threshold=2), make_design(Tokens(max_steps=200), {"k": [2, 20]})))


def test_bad_settings_are_all_named():
    with pytest.raises(InputError, match=r"(?s)Did you mean 'threshold'.*lapse = 1.5 is impossible"):
        MaxMinusNext(treshold=3, lapse=1.5)


def test_an_own_rule_that_fails_says_where():
    class Third(StoppingRule):
        kind = "third"

        @staticmethod
        def statistic(heights, step):
            return heights[0] - heights[2]

    with pytest.raises(InputError, match="fails for the heights"):
        simulate(Third(threshold=3), make_design(Bricks(), {"k": [2, 4]}))
