import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import small_experiment

from hickfit.data import Bricks, Choice, Circle, InputError, read_trials
from hickfit.data.trials import UNKNOWN
from hickfit.fitting import Grid, Proposal, Sampler
from hickfit.fitting.hierarchy.regression import pinned
from hickfit.fitting.hierarchy.structure import Structure
from hickfit.fitting.recovery import uniformity
from hickfit.fitting.recovery.experiments import FromPosterior, FromPrior, Scenario
from hickfit.fitting.recovery.proposals import read_proposal, scenarios
from hickfit.fitting.recovery.quantities import GROUP, quantities
from hickfit.fitting.recovery.summaries import NO_VERDICT, Repeats
from hickfit.models import MaxMinusNext, Race

FIXED = {"impatience": 0, "noise": 0.5, "lag": 0.4, "lag_spread": 0.3, "lapse": 0.01}


def planned(model, assume=None, task=None, **grid):
    grid = {"participants": 4, "trials": 40, "assume": {"m": assume or {}}} | grid
    return scenarios(Proposal(task or Bricks(), {"m": model}, Grid(**grid)), {}, 0)


def on_data(model, frame, **options):
    trials = read_trials(frame, Bricks(), **options)
    model = pinned(model, trials)
    return Scenario(trials, {"m": model}, {"m": FromPrior(model)}, Sampler(), 0)


def test_the_p_value_of_ranks_is_exact():
    """Against every way for 5 ranks to fall in 4 bins."""
    every = np.array(list(itertools.product(range(4), repeat=5)))
    counts, binomial = (every[..., None] <= np.arange(3)).sum(axis=1), stats.binom(5, np.arange(1, 4) / 4)
    worst = np.minimum(binomial.cdf(counts), binomial.sf(counts - 1)).min(axis=1)
    for ranks, own in list(zip(every, worst, strict=True))[::13]:
        assert uniformity.p_value(ranks, 4) == pytest.approx((worst <= own * (1 + 1e-9)).mean())


@given(st.integers(0, 10**6), st.integers(1, 60), st.floats(0.4, 2.5))
def test_ranks_leave_the_band_just_when_they_fail_the_test(seed, count, power):
    ranks = (20 * np.random.default_rng(seed).random(count) ** power).astype(int)
    (lower, upper), counts = uniformity.band(count, 20, 0.05), uniformity.ecdf_counts(ranks, 20)
    assert ((counts < lower) | (counts > upper)).any() == (uniformity.p_value(ranks, 20) <= 0.05)


def test_a_design_is_balanced():
    within, between = {"emphasis": ["speed", "accuracy"]}, {"age": ["young", "old"]}
    grid = Grid(participants=[6, 2], trials=24, k=[[2, 4, 8], [3]], within=within, between=between)
    designs = list(grid.designs(Choice()))
    assert [(each["k"], each["participants"]) for each, _ in designs] == [
        ("2 4 8", 2),
        ("2 4 8", 6),
        ("3", 2),
        ("3", 6),
    ]
    design = designs[1][1].design
    assert set(design.table.value_counts(["participant", "k", "emphasis"])) == {4}
    assert design.table.drop_duplicates("participant")["age"].value_counts().tolist() == [3, 3]
    assert np.bincount(design.target[design.k == 4]).tolist() == [12] * 4


def test_assumed_values_are_the_truth_and_the_fit_does_not_know_them():
    model = MaxMinusNext(**FIXED | {"threshold": "log(k) + (1 | participant)", "noise": "1"})
    assume = {"threshold": {"typical": 3, "log(k)": -0.2, "sd": 0.25}, "noise": "typical"}
    with pytest.raises(InputError, match="noise: its typical value must be a number"):
        planned(model, assume)
    (scenario,) = planned(model, assume | {"noise": 0.4}, participants=400, trials=4, k=[2, 8])
    structure, experiment = Structure(scenario.models["m"], scenario.trials), scenario.experiment("m", 0)
    values = structure.values(experiment.truth.latent[0])[structure.cells.index].reshape(400, 4, -1)
    assert values[..., 2] == pytest.approx(0.4)
    assert values[:, 1, 0] / values[:, 0, 0] == pytest.approx(4**-0.2)
    people = np.log(values[..., 0]).mean(axis=1)
    assert (people.mean(), people.std()) == pytest.approx((np.log(3), 0.25), abs=0.04)
    assert scenario.models["m"].priors == pinned(model, scenario.trials).priors


def test_a_pilots_population_gives_new_participants():
    (scenario,) = planned(MaxMinusNext(**FIXED), participants=500, trials=4)
    structure = Structure(scenario.models["m"], scenario.trials)
    pilot = {"threshold": np.array([[1.0]]), "threshold_participant_sd": np.array([[0.3]])}
    draws = FromPosterior(pilot, False).draw(structure, scenario.trials, np.random.default_rng(0), 2)
    people = quantities(scenario.models["m"], structure, scenario.trials.design, draws)["participant"].values
    assert (people.mean(), people.std()) == pytest.approx((1, 0.3), abs=0.03)
    assert abs(np.corrcoef(people[..., 0])[0, 1]) < 0.15


def test_derived_quantities_are_each_participants_own():
    (scenario,) = planned(Race(), task=Choice())
    model, trials = scenario.models["m"], scenario.trials
    structure = Structure(model, trials)
    draws = scenario.origins["m"].draw(structure, trials, np.random.default_rng(0), 3)
    level = quantities(model, structure, trials.design, draws)["participant"]
    own = {parameter: level.values[..., at] for at, (parameter, _) in enumerate(level.names)}
    for each in model.derived(trials.design):
        assert own[each.name] == pytest.approx(each.compute(*(np.exp(own[name]) for name in each.needs)))


def test_unusable_draws_are_replaced_and_counted():
    (scenario,) = planned(MaxMinusNext(**FIXED), {"threshold": {"average": "normal(4, 1)", "sd": 0}})
    experiments = [scenario.experiment("m", repeat) for repeat in range(6)]
    assert sum(sum(each.rejected.values()) for each in experiments) > 0
    assert all(each.trials.responded.all() and each.trials.rt.max() <= 100 for each in experiments)
    (hopeless,) = planned(
        MaxMinusNext(**FIXED), {"threshold": {"typical": 9000, "sd": 0}}, participants=2, trials=4
    )
    with pytest.raises(InputError, match=r"never got a response.*Narrow its priors"):
        hopeless.experiment("m", 0)


def test_an_experiment_records_what_the_study_did():
    frame = small_experiment(participants=3)[0]
    full = on_data(MaxMinusNext(**FIXED), frame, deadline=60.0)
    plain = on_data(MaxMinusNext(**FIXED), frame.drop(columns=["choice", "target", "stream"]))
    rich, poor = (replace(each, fixed_window=True).experiment("m", 0).trials for each in (full, plain))
    assert (rich.choice[rich.responded] != UNKNOWN).all() and (poor.choice == UNKNOWN).all()
    assert poor.design.streams is None and poor.correct.any() and not poor.correct.all()
    assert poor.design.lapse_window == plain.trials.design.lapse_window != poor.rt.max()
    rows = np.arange(len(rich))
    both = np.minimum(rich.design.streams.lengths, full.trials.design.streams.lengths)
    assert (
        rich.design.streams.take(rows, both).steps == full.trials.design.streams.take(rows, both).steps
    ).all()


def test_the_window_for_lapses_reaches_the_longest_time_unless_it_is_fixed():
    assume = {"threshold": 4, "impatience": 0.001, "noise": 0.3, "lapse": 0.2}
    (scenario,) = planned(MaxMinusNext(), assume, participants=2, trials=2000, longest=15)
    widened, fixed = (
        replace(scenario, fixed_window=each).experiment("m", 0).trials for each in (False, True)
    )
    window, lapses = widened.design.lapse_window, widened.rt != fixed.rt
    assert fixed.design.lapse_window == 15 < window == widened.rt.max()
    assert lapses.mean() == pytest.approx(0.2, abs=0.1)
    assert stats.kstest(widened.rt[lapses] / window, "uniform").pvalue > 0.001


def test_the_key_changes_with_whatever_decides_a_repeat():
    model = MaxMinusNext(**FIXED)
    (base,) = planned(model)
    others = [
        *planned(model, {"threshold": 3}),
        *planned(model, streams=True),
        *planned(MaxMinusNext(**FIXED | {"noise": 0.4})),
        replace(base, seed=1),
        replace(base, fixed_window=True),
        replace(base, sampler=Sampler(tune=201)),
    ]
    assert len({each.key() for each in (base, *others)}) == 7
    assert planned(model, participants=[4, 9])[0].key() == base.key()


def test_the_confusion_matrix_counts_every_repeat():
    def record(gaps, converged=True):
        fits = [
            {
                "fitted": name,
                "converged": converged,
                "failed": False,
                "elpd": gap - 100,
                "elpd_diff": gap,
                "dse": 3,
            }
            for name, gap in zip("ab", gaps, strict=True)
        ]
        return {"fits": fits}

    failed = {"fits": [{"fitted": name, "converged": False, "failed": name == "b"} for name in "ab"]}
    (scenario,) = planned(MaxMinusNext(**FIXED))
    scenario = replace(scenario, models=dict.fromkeys("ab"))
    records = [record([0, -20]), record([0, -5]), record([-9, 0], converged=False), failed]
    table = Repeats(scenario, {"a": records}).confusion.set_index("chosen")
    assert table[["count", "clear", "not_converged"]].T.to_dict("list") == {
        "a": [2, 1, 0],
        "b": [1, 1, 1],
        NO_VERDICT: [1, 0, 1],
    }
    assert table.loc["a", ["share", "lower", "upper"]].tolist() == pytest.approx([0.5, 0.15, 0.85], abs=0.001)


def test_recovery_is_summed_up_as_defined():
    """Participants' estimates here follow each experiment's mean and reverse the order within it."""

    def record(shift):
        rows = [
            {"level": "participant", "unit": str(at), "true": shift + at, "mean": shift + 2.5 - at}
            for at in range(3)
        ]
        rows.append({"level": GROUP, "unit": "", "true": shift, "mean": shift - 0.1})
        common = {"parameter": "threshold", "term": "Intercept", "sd": 0.3, "rank": 0}
        estimates = [row | common | {"lower": row["mean"] - 0.6, "upper": row["mean"] + 0.6} for row in rows]
        return {"fits": [{"fitted": "m", "converged": shift > 0}], "estimates": estimates}

    (scenario,) = planned(MaxMinusNext(**FIXED))
    repeats = Repeats(scenario, {"m": [record(0), record(10), record(20)]})
    people, group = repeats.recovery.to_dict("records")
    assert [people[key] for key in ("bias", "coverage", "correlation")] == pytest.approx([0.5, 1 / 3, -1])
    assert (people["measured"], people["not_converged"], group["measured"]) == (False, 1, True)
    assert group["contraction"] == pytest.approx(1 - (1.2 / (2 * 1.645 * 0.75)) ** 2, abs=0.02)
    assert repeats.ranks.query("level == 'participant'")["unit"].tolist() == ["1", "2", "0"]


def test_a_plan_copies_the_design_of_data_if_there_are_any(tmp_path):
    (tmp_path / "study.toml").write_text(
        '[data]\nfile = "trials.csv"\n[task]\nkind = "bricks"\n'
        '[models.m]\nkind = "max-minus-next"\nthreshold = "emphasis + age"\n[plan]\ntrials = 12'
    )
    with pytest.raises(InputError, match=r"no column 'emphasis'.*under \[plan\]"):
        scenarios(read_proposal(tmp_path / "study.toml"), {}, 0)
    frame = small_experiment(ks=(3, 5))[0]
    frame.assign(age=pd.factorize(frame["participant"])[0] % 2).to_csv(tmp_path / "trials.csv", index=False)
    grid = read_proposal(tmp_path / "study.toml").grid
    assert (grid.k, grid.trials, grid.streams) == (((3, 5),), (12,), (True,))
    assert (grid.within, grid.between) == ({"emphasis": ("accuracy", "speed")}, {"age": (0, 1)})


@pytest.mark.parametrize(
    ("task", "grid", "message"),
    [
        (Choice(), {"streams": True}, "no streams to record"),
        (Circle(angle_unit="degrees"), {"k": [2]}, "no alternatives"),
        (Bricks(), {"trials": 3}, "cannot fill"),
        (Bricks(), {"participants": 10**6}, "the limit"),
        (Bricks(), {"k": [1, 2]}, "k = 1 is not allowed"),
        (Bricks(), {"within": {"k": [2]}}, "set twice"),
        (Bricks(), {"assume": {"treshold": 3}}, "Did you mean 'threshold'"),
        (Bricks(), {"assume": {"threshold": {"log(k)": 1}}}, "matches no term"),
        (Bricks(), {"assume": {"threshold": {"sd": -1}}}, "below 0"),
    ],
)
def test_a_faulty_plan_says_what_is_wrong(task, grid, message):
    with pytest.raises(InputError, match=message):
        planned(MaxMinusNext(), task=task, **grid)
