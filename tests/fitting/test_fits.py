"""Fitting, storing, comparing and predicting, on small simulated experiments."""

import json
import os
import subprocess
import sys
from dataclasses import replace

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import small_experiment

from hickfit import fitting
from hickfit.data import Bricks, InputError, read_trials
from hickfit.fitting import Contrast, compare, disk, fit, load_fit, save_fit
from hickfit.fitting.analysis import comparison, validation
from hickfit.fitting.convergence import Diagnostics
from hickfit.models import MaxMinusNext

pytestmark = pytest.mark.xdist_group("fits")
FORMULA = "emphasis + (1 | participant)"


@pytest.fixture(scope="module")
def experiment():
    frame, threshold = small_experiment(participants=8, repeats=20)
    return frame, threshold, read_trials(frame, Bricks())


@pytest.fixture(scope="module")
def fits(experiment):
    models = {"true": MaxMinusNext(threshold=FORMULA, impatience=0), "flat": MaxMinusNext(impatience=0)}
    return {name: fit(model, experiment[2], name=name) for name, model in models.items()}


def test_the_truth_is_recovered(experiment, fits):
    frame, threshold, _ = experiment
    truth = frame.assign(truth=threshold).groupby(["participant", "emphasis"])["truth"].first()
    found = (
        fitting.participant_table(fits["true"])
        .query("parameter == 'threshold'")
        .set_index(["participant", "emphasis"])
        .loc[truth.index]
    )
    assert fits["true"].converged
    assert ((found["mean"] - truth).abs() < 3.5 * found["sd"]).all()
    assert (found["sd"] < 0.1 * truth).all()


def test_the_posterior_matches_quadrature(experiment):
    """One participant and one free parameter, so the posterior can be summed on a grid."""
    trials = read_trials(experiment[0].query("participant == 'p1' and emphasis == 'speed'").head(8), Bricks())
    result = fit(
        MaxMinusNext(impatience=0, noise=0.5, lag=0.45, lag_spread=0.3, lapse=0.01), trials, draws=2000
    )
    likelihood, grid = result.build_likelihood(), np.linspace(-1, 3, 2001)
    log_posterior = [likelihood(result.structure.values(np.array([at])))[0] for at in grid]
    weights = special.softmax(
        log_posterior + result.structure.coefficient_priors[0].distribution().logpdf(grid)
    )
    sd, draws = np.sqrt(weights @ (grid - weights @ grid) ** 2), result.posterior["threshold"].to_numpy()
    assert draws.mean() == pytest.approx(weights @ grid, abs=0.1 * sd)
    assert draws.std() == pytest.approx(sd, rel=0.08)


def test_draws_depend_on_the_seed_and_not_on_the_cores(experiment):
    def draws(**options):
        return fit(
            MaxMinusNext(impatience=0), experiment[2].take(np.arange(240)), draws=50, max_draws=100, **options
        ).draws.latent

    assert np.array_equal(draws(cores=1), draws(cores=3))
    assert not np.array_equal(draws(seed=1), draws())


def test_a_fit_that_did_not_converge_says_so_everywhere(experiment, fits):
    short = fit(MaxMinusNext(impatience=0), experiment[2], chains=2, draws=50, max_draws=50)
    assert "NOT CONVERGED" in repr(short)
    for table in (
        fitting.group_table,
        fitting.participant_table,
        fitting.condition_table,
        fitting.predictive_checks,
    ):
        assert not table(short)["converged"].any()
    assert compare({"short": short, "true": fits["true"]}).set_index("model")["converged"].to_dict() == {
        "true": True,
        "short": False,
    }


@pytest.mark.parametrize(
    "fault",
    [
        {"r_hat_max": 1.011},
        {"r_hat_max": np.nan},
        {"ess_tail_min": 399},
        {"divergences": 1},
        {"outside": {"noise": 0.2}},
    ],
)
def test_each_criterion_counts(fault):
    sound = Diagnostics(1.01, 400, 400, 0, 1.0, 2000)
    assert sound.converged
    assert not replace(sound, **fault).converged


def test_comparison_agrees_with_arviz(fits):
    ours = compare(fits).set_index("model")
    theirs = az.compare({name: each.datatree for name, each in fits.items()}, round_to="none")
    assert list(ours.index) == list(theirs.index) == ["true", "flat"]
    assert ours["elpd"].to_numpy() == pytest.approx(theirs["elpd"].to_numpy(), abs=0.3)
    assert ours["dse_trials"].to_numpy() == pytest.approx(theirs["dse"].to_numpy(), rel=0.01)
    assert ours["weight"].to_numpy() == pytest.approx(theirs["weight"].to_numpy(), abs=0.01)
    assert ours.loc["flat", "elpd_diff"] < -3 * ours.loc["flat", "dse"]


def test_clustered_standard_error_is_that_of_the_participants_sums():
    pointwise, who = np.repeat([1.0, 2, 4, 9], 50), np.repeat(range(4), 50)
    assert comparison.standard_error(pointwise, who) == pytest.approx(
        4 * stats.sem(np.bincount(who, pointwise))
    )


def test_predicting_a_new_participant_matches_a_refit_without_them(experiment, fits):
    trials, whole = experiment[2], fits["true"]
    others = fit(whole.model, trials.take(np.flatnonzero(trials.design.participant != 0)))
    structure, likelihood, rng = whole.structure, whole.build_likelihood(), np.random.default_rng(0)
    draws, scores = others.draws.thin(2000), []
    for coefficients, sd in zip(
        np.repeat(draws.latent[:, : structure.coefficients], 5, axis=0),
        np.repeat(draws.sd, 5, axis=0),
        strict=True,
    ):
        latent = np.append(coefficients, np.tile(rng.normal(0, sd), 8))
        scores.append(likelihood.pointwise(structure.values(latent))[trials.design.participant == 0].sum())
    assert float(validation.assess(whole)["new_elpd"][0]) == pytest.approx(
        special.logsumexp(scores) - np.log(len(scores)), abs=0.5
    )


def test_prevalence_is_dirichlet_where_each_person_is_certain():
    shares, membership = comparison._mixture(np.array([[0, -99.0]] * 7 + [[-99.0, 0]] * 3))
    assert shares.mean(axis=0) == pytest.approx([8 / 12, 4 / 12], abs=0.01)
    assert membership[:, 0] == pytest.approx([1] * 7 + [0] * 3)


def test_only_like_fits_are_compared(fits):
    with pytest.raises(InputError, match="different events"):
        compare({"a": fits["true"], "b": replace(fits["flat"], scores="accuracy and time")})
    with pytest.raises(InputError, match="same trials"):
        compare(
            {"a": fits["true"], "b": replace(fits["flat"], trials=fits["flat"].trials.take(np.arange(9)))}
        )


def test_a_contrast_is_in_natural_units(fits):
    intercept, speed = fits["true"].posterior["threshold"].to_numpy().reshape(-1, 2).T
    contrast = Contrast(parameter="threshold", of={"emphasis": "accuracy"}, minus={"emphasis": "speed"})
    assert fitting.contrast_table(fits["true"], {"care": contrast})["mean"][0] == pytest.approx(
        np.mean(np.exp(intercept) - np.exp(intercept + speed))
    )
    assert fitting.contrast_table(fits["flat"], {"care": contrast}).empty


def test_checks_pass_the_true_model_and_flag_the_wrong_one(fits):
    true, flat = (
        fitting.predictive_checks(each, by="emphasis").query("participant == ''") for each in fits.values()
    )
    assert true["outside"].mean() < 0.1
    assert flat.query("statistic == 'mean_time'")["outside"].all()


def test_predictions_replay_the_recorded_streams(fits):
    observed, replicate = fits["true"].trials.design.streams, next(fitting.predict(fits["true"]))
    everyone = np.arange(len(replicate))
    shorter = np.minimum(observed.lengths, replicate.design.streams.lengths)
    assert np.array_equal(
        observed.take(everyone, shorter).steps, replicate.design.streams.take(everyone, shorter).steps
    )
    assert (replicate.design.streams.lengths > observed.lengths).any()
    assert replicate.source.simulated


def test_prior_predictions_follow_the_priors(experiment):
    def mean_time(location):
        model = MaxMinusNext(
            impatience=0,
            priors={"threshold": {"Intercept": f"normal({location}, 0.1)", "sd": "half_normal(0.1)"}},
        )
        return np.mean([each.rt.mean() for each in fitting.predict_prior(model, experiment[2], draws=5)])

    assert mean_time(1.8) > 2 * mean_time(0.5)


def test_power_scaling_finds_a_prior_that_decides(experiment):
    model = MaxMinusNext(
        impatience=0, threshold=FORMULA, priors={"threshold": {"emphasis": "normal(0.3, 0.02)"}}
    )
    table = fitting.prior_sensitivity(fit(model, experiment[2])).set_index("term")
    assert table.loc["emphasis[speed]", "prior_sensitivity"] > 0.2


def test_arviz_and_pymc_see_the_users_labels(fits):
    assert "threshold[emphasis[speed]]" in az.summary(fits["true"].datatree, var_names="threshold").index
    model = fits["true"].pymc_model
    assert model.coords["participant"][0] == "p1"
    assert np.isfinite(model.compile_logp()(model.initial_point()))


def test_a_stored_fit_predicts_compares_and_reports_in_a_new_process(fits, tmp_path):
    for name, each in fits.items():
        save_fit(replace(each, memo={}), tmp_path / f"{name}.nc")
    program = (
        "from hickfit.fitting import *; from hickfit.reports import write_report\nfits = "
        "[load_fit('true.nc'), load_fit('flat.nc')]\ncompare(fits).to_csv('c.csv'); "
        "next(predict(fits[0])).to_frame().to_csv('p.csv'); write_report(fits, 'r.html')"
    )
    subprocess.run([sys.executable, "-W", "error", "-c", program], cwd=tmp_path, check=True)
    assert pd.read_csv(tmp_path / "c.csv")["elpd"].to_numpy() == pytest.approx(
        compare(fits)["elpd"].to_numpy()
    )
    assert pd.read_csv(tmp_path / "p.csv")["rt"].to_numpy() == pytest.approx(
        next(fitting.predict(fits["true"])).rt
    )
    assert "predicts best" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert load_fit(tmp_path / "true.nc").trials.to_frame().equals(fits["true"].trials.to_frame())


def test_a_faulty_stored_fit_is_refused(fits, tmp_path):
    save_fit(fits["true"], path := tmp_path / "fit.nc")
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(fits["true"].trials.rt.tobytes()[:64]) + 3] ^= 1
    for content in (whole[: len(whole) // 2], b"not a fit", bytes(flipped)):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            load_fit(path)
    for change, message in (
        ({"format": 99}, "newer hickfit"),
        ({"model": {"kind": "os.system"}}, "not a kind of model"),
    ):
        path.write_bytes(whole)
        with h5py.File(path, "r+") as file:
            file.attrs["hickfit"] = json.dumps(json.loads(file.attrs["hickfit"]) | change)
        with pytest.raises(InputError, match=message):
            load_fit(path)


def test_the_cache_builds_once_and_again_after_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("HICKFIT_CACHE", str(tmp_path))
    built = []

    def table(key):
        return disk.cached(key, lambda: built.append(key) or {"table": np.arange(1000.0)})["table"]

    table({"source": 1}), table({"source": 1})
    (path,) = disk.cache_folder().iterdir()
    whole = path.read_bytes()
    for damaged in (b"", whole[:999], whole[:4000] + b"x" + whole[4001:]):
        path.write_bytes(damaged)
        assert table({"source": 1}).tolist() == list(range(1000))
    table({"source": 2})
    assert len(built) == 5


def test_a_table_grows_to_hold_the_posterior():
    """This threshold lies far beyond the first table, which covers the prior."""
    frame = small_experiment(
        participants=1, repeats=60, ks=(2,), streams=False, threshold=19.0, impatience=0.2
    )[0]
    result = fit(MaxMinusNext(impatience=0.2, noise=0.5), read_trials(frame, Bricks()))
    assert result.converged
    assert fitting.condition_table(result)["mean"][0] == pytest.approx(19, rel=0.06)


@pytest.mark.slow
def test_the_first_run_after_installing_gives_the_same_draws(tmp_path):
    script = """
from hickfit.data import Choice, make_design
from hickfit.fitting import fit
from hickfit.models import Race, simulate
design = make_design(Choice(), {"participant": [1, 2, 3] * 40, "k": [2, 4, 8, 12] * 30})
trials = simulate(Race(threshold=4, quality=1.5, rate=15, lag=0.3, lag_spread=0.25), design)
print(fit(Race(), trials, draws=50, max_draws=50).draws.latent.sum().hex())"""
    empty = {"NUMBA_CACHE_DIR": str(tmp_path / "numba"), "PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    command = [sys.executable, "-c", script]
    first, second = (subprocess.check_output(command, env=os.environ | empty) for _ in range(2))
    assert first == second
