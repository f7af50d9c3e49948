"""Long checks at full size, with default settings. `make validate` prints the figures of
docs/validation.md.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import special

from hickfit import fitting, workflows
from hickfit.data import Bricks, Choice, Circle, make_design, read_trials
from hickfit.fitting import compare, fit
from hickfit.fitting.analysis.estimates import cautions
from hickfit.fitting.sampling.refining import shifts
from hickfit.models import CircularDiffusion, CircularWalk, Known, MaxMinusNext, Race, Simplex, simulate

pytestmark = pytest.mark.slow
EMPHASIS = "emphasis + (emphasis | participant)"
WITH_K = "emphasis + log(k) + (emphasis | participant)"
LAGS = {"lag": 0.5, "lag_spread": 0.3, "lapse": 0.01}


def correlation(result, parameter, table, truth, link=np.log):
    """Across participants, between estimates and the truth, each averaged over conditions."""
    rows = fitting.participant_table(result).query("parameter == @parameter")
    cells = table.assign(truth=link(truth), participant=table["participant"].astype(str)).drop_duplicates()
    found = float(
        cells.groupby("participant")["truth"]
        .mean()
        .corr(link(rows["mean"]).groupby(rows["participant"]).mean())
    )
    print(f"{result.name}: {parameter} correlates with the truth at {found:.3f}")
    return found


def contest(fits):
    table = compare(fits).set_index("model")
    print(table[["elpd_diff", "dse", "high_k", "converged"]].round(1))
    assert table["converged"].all()
    return table


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return workflows.demo(tmp_path_factory.mktemp("demo"))


@pytest.mark.xdist_group("demo")
def test_the_demo_finds_its_generating_model(demo):
    table, truth = contest(demo.fits), workflows.demo_trials()[1]
    assert -table.loc["impatient", "elpd_diff"] <= 2 * table.loc["impatient", "dse"]
    assert (table["elpd_diff"] < -4 * table["dse"])[["known", "vague", "constant"]].all()
    design = truth[["participant", "emphasis", "k"]]
    assert correlation(demo.fits["impatient"], "threshold", design, truth["threshold"]) >= 0.95
    assert correlation(demo.fits["impatient"], "impatience", design, truth["impatience"]) >= 0.75
    assert demo.report.stat().st_size < 5e6


@pytest.mark.xdist_group("demo")
def test_doubling_the_simulations_moves_no_group_mean(demo):
    for result in demo.fits.values():
        doubled = replace(result, plan=result.plan | {"streams": 2 * result.plan["streams"]})
        moved = np.abs(
            shifts(
                result.structure,
                result.draws.thin(2000),
                result.build_likelihood(),
                doubled.build_likelihood(),
            )
        ).max()
        print(
            f"{result.name}: {result.plan['streams']:,} streams; doubling moves a mean by at most "
            f"{moved:.3f} SD"
        )
        assert moved <= 0.1


def people(count, cells, seed):
    table = pd.DataFrame(
        [(person, *cell) for person in range(count) for cell, repeats in cells for _ in range(repeats)]
    )
    rng = np.random.default_rng(seed)
    return table, lambda sd: rng.normal(0, sd, count)[table.iloc[:, 0]]


def test_criteria_are_recovered_and_the_ideal_observer_found():
    table, own = people(
        39, [((emphasis, k), 32) for emphasis in ("accuracy", "speed") for k in (2, 4, 8, 12)], 1
    )
    table.columns = ["participant", "emphasis", "k"]
    criterion = special.expit(1.8 + own(0.4) - 0.9 * (table["emphasis"] == "speed").to_numpy())
    trials = simulate(Known(noise=0.25, **LAGS), make_design(Bricks(), table), criterion=criterion)
    fits = [
        fit(Known(criterion=EMPHASIS, impatience=0), trials),
        fit(MaxMinusNext(threshold=EMPHASIS, impatience=0), trials),
    ]
    rival = contest(fits).loc["max-minus-next"]
    assert rival["elpd_diff"] < -4 * rival["dse"]
    assert correlation(fits[0], "criterion", table, criterion, special.logit) >= 0.95


def test_recovery_with_other_rates_other_k_and_unbalanced_cells():
    cells = [
        (("accuracy", 3), 70),
        (("accuracy", 7), 30),
        (("accuracy", 20), 40),
        (("speed", 3), 20),
        (("speed", 7), 60),
        (("speed", 20), 36),
    ]
    table, own = people(39, cells, 2)
    table.columns = ["participant", "emphasis", "k"]
    task = Bricks(target_rate=0.42, distractor_rate=0.3, step=0.15)
    threshold = np.exp(
        1.55 + own(0.25) - 0.45 * (table["emphasis"] == "speed") - 0.05 * np.log(table["k"])
    ).to_numpy()
    impatience = 0.03 * np.exp(own(0.4))
    simulated = simulate(
        MaxMinusNext(noise=0.4, **LAGS), make_design(task, table), threshold=threshold, impatience=impatience
    )
    trials = read_trials(simulated.to_frame()[["participant", "emphasis", "k", "rt", "correct"]], task)
    fits = [fit(MaxMinusNext(threshold=WITH_K), trials), fit(Known(criterion=EMPHASIS, impatience=0), trials)]
    rival = contest(fits).loc["known"]
    assert rival["elpd_diff"] < -4 * rival["dse"]
    assert correlation(fits[0], "threshold", table, threshold) >= 0.95
    assert correlation(fits[0], "impatience", table, impatience) >= 0.75


LINES = Choice(), 25, [((k,), 290) for k in (4, 8, 12)], "k", "log(k) + (1 | participant)"
GABORS = (
    Circle(angle_unit="radians"),
    12,
    [((level,), 161) for level in (1, 2, 3)],
    "level",
    "log(level) + (1 | participant)",
)


@pytest.mark.parametrize(
    ("model", "design", "typical", "measured"),
    [
        (Race, LINES, {"threshold": 3, "quality": 2.2, "rate": 10}, ("pace", "sensitivity")),
        (Simplex, LINES, {"threshold": 3.3, "quality": 1.6, "rate": 17}, ("pace", "sensitivity")),
        (CircularWalk, GABORS, {"threshold": 4, "quality": 1.2, "rate": 25}, ("pace", "precision")),
        (CircularDiffusion, GABORS, {"threshold": 1.2, "quality": 3.5}, ("threshold", "quality")),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_geometric_models_are_recovered_at_the_real_studies_sizes(model, design, typical, measured):
    task, count, cells, predictor, formula = design
    table, own = people(count, cells, 3)
    table.columns = ["participant", predictor]
    truth = {name: value * np.exp(own(0.25)) for name, value in typical.items()}
    truth["quality"] *= table[predictor].to_numpy() ** -0.3
    trials = simulate(model(lag=0.35, lag_spread=0.15, lapse=0.01), make_design(task, table), **truth)
    result = fit(model(quality=formula), trials)
    assert result.converged
    truth |= {
        each.name: each.compute(*(truth[name] for name in each.needs))
        for each in result.model.derived(trials.design)
    }
    for name in measured:
        assert correlation(result, name, table, truth[name]) >= 0.9
    slope = fitting.group_table(result).set_index("term").loc[formula.split()[0]]
    print(f"slope of quality {slope['mean']:.3f} (SD {slope['sd']:.3f}), truly −0.3;", *cautions(result))
    assert abs(slope["mean"] + 0.3) < 3.5 * slope["sd"]
    assert any("ridge" in each for each in cautions(result)) or model in (Race, CircularDiffusion)


def run_study(shared, name, folder):
    outcome = workflows.run(shared / f"studies/{name}.toml", folder)
    return outcome, contest(outcome.fits), outcome.tables["group"].set_index(["model", "parameter", "term"])


def test_real_tokens(shared, tmp_path):
    outcome, table, group = run_study(shared, "tokens", tmp_path)
    print(outcome.tables["conditions"].query("model == 'impatient'").round(2).to_string())
    thresholds = (
        outcome.tables["participants"]
        .query("model == 'impatient' and parameter == 'threshold'")
        .pivot(index="participant", columns="block", values="mean")
    )
    print((thresholds["fast"] < thresholds["slow"]).sum(), "of 22 have a lower threshold in fast blocks")
    assert table.loc["fixed", "elpd_diff"] < -4 * table.loc["fixed", "dse"]
    assert group.loc[("impatient", "threshold", "block[slow]"), "lower"] > 0


def test_real_orientation(shared, tmp_path):
    _, table, group = run_study(shared, "orientation", tmp_path)
    assert table.index[-1] == "walk_without_emphasis"
    for model in ("walk", "diffusion"):
        assert group.loc[(model, "threshold", "isSpeed"), "upper"] < 0
        assert (
            group.loc[(model, "quality", "C(jitter)[45]"), "upper"]
            < group.loc[(model, "quality", "C(jitter)[30]"), "lower"]
            < 0
        )


def test_real_line_lengths(shared, tmp_path):
    assert len(run_study(shared, "line_lengths", tmp_path)[1]) == 2
