"""`race` against HSSM, and `circular-diffusion` against JEAM, on simulated data: agreement and speed.

The peers need an environment of their own:

    python -m venv .peers && .peers/bin/pip install hssm==0.5.0 jeam==0.1.0 nutpie
    python benchmarks/geometric_against_peers.py .peers/bin/python
"""

import json
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
import pandas as pd
from harness import run_side

# The same priors on both sides, on the log scale: a normal mean, and a half-normal SD between participants.
MEAN_SD, BETWEEN_SD = 0.75, 0.3
RACE = {"threshold": 4.0, "quality": 0.8, "rate": 12.0, "lag": 0.3}
RATES = 12 / (1 + np.exp([0.8, -0.8]))  # the same race, as HSSM's rates for an error and a correct response
DIFFUSION = {"threshold": 1.4, "quality": 2.0, "quality_spread": 0.6, "lag": 0.3}


def best_seconds(call):
    call()
    return min(timeit.repeat(call, number=10, repeat=7)) / 10


def simulate_files(folder):
    from hickfit.data import Choice, Circle, make_design
    from hickfit.models import CircularDiffusion, Race, simulate

    rng, person = np.random.default_rng(0), np.repeat(np.arange(20), 200)
    own = {name: value * np.exp(rng.normal(0, 0.15, 20))[person] for name, value in RACE.items()}
    race = simulate(Race(), make_design(Choice(k=2), {"participant": person}), **own)
    race.to_frame()[["participant", "rt", "correct"]].to_csv(folder / "race.csv", index=False)
    design = make_design(Circle(angle_unit="radians"), {"stimulus": np.zeros(10_000)})
    simulate(CircularDiffusion(**DIFFUSION), design).to_frame().to_csv(folder / "circle.csv", index=False)


def likelihood_of(model, trials, values):
    from hickfit.fitting.hierarchy.structure import Structure
    from hickfit.models.likelihood import Resources

    cells = Structure(model, trials).cells
    matrix = cells.fixed.copy()
    for column, parameter in enumerate(model.declared):
        matrix[:, column] = values.get(parameter.name, matrix[:, column])
    rough = model.build_likelihood(trials, cells, Resources())
    return model.build_likelihood(
        trials, cells, Resources(), rough.approximation.refocused(matrix[None])
    ), matrix


def hickfit_race(folder):
    from hickfit.data import Choice, read_trials
    from hickfit.fitting import fit
    from hickfit.models import Race

    trials = read_trials(folder / "race.csv", Choice(k=2))
    priors = {
        name: {"Intercept": f"normal({np.log(value)}, {MEAN_SD})", "sd": f"half_normal({BETWEEN_SD})"}
        for name, value in RACE.items()
    }
    started = time.perf_counter()
    result = fit(Race(lapse=0, priors=priors), trials, cores=1)
    seconds = time.perf_counter() - started
    likelihood, matrix = likelihood_of(Race(lapse=0, lag_spread=0), trials, RACE)
    np.save(folder / "hickfit_race.npy", likelihood.pointwise(matrix))
    return {"converged": result.converged, "ess": result.diagnostics.ess_bulk_min, "fit_seconds": seconds}


def hssm_race(folder):
    import arviz as az
    import hssm
    from hssm.likelihoods.analytical import logp_poisson_race

    data = pd.read_csv(folder / "race.csv").assign(response=lambda table: 2 * table["correct"] - 1)
    exact = logp_poisson_race(
        data[["rt", "response"]].to_numpy(), *RATES, RACE["threshold"], RACE["threshold"], RACE["lag"]
    )
    np.save(folder / "hssm_race.npy", exact.eval())

    def varying(name, centre):
        between = {"name": "Normal", "mu": 0, "sigma": {"name": "HalfNormal", "sigma": BETWEEN_SD}}
        prior = {
            "Intercept": {"name": "Normal", "mu": np.log(centre), "sigma": MEAN_SD},
            "1|participant": between,
        }
        return {"name": name, "formula": f"{name} ~ 1 + (1|participant)", "link": "log", "prior": prior}

    centres = {
        "r1": RATES[0],
        "r2": RATES[1],
        "k1": RACE["threshold"],
        "k2": RACE["threshold"],
        "t": RACE["lag"],
    }
    started = time.perf_counter()
    model = hssm.HSSM(
        data,
        model="poisson_race",
        include=[varying(*pair) for pair in centres.items()],
        p_outlier=None,
        lapse=None,
    )
    trace = model.sample(
        sampler="nutpie", chains=2, cores=1, tune=300, draws=400, random_seed=0, progressbar=False
    )
    seconds = time.perf_counter() - started
    shared = [name for name in trace.posterior.data_vars if name.endswith(("_Intercept", "_sigma"))]
    summary = az.summary(trace, var_names=shared, round_to="none")
    return {
        "r_hat": float(summary["r_hat"].max()),
        "ess": float(summary["ess_bulk"].min()),
        "fit_seconds": seconds,
    }


def hickfit_diffusion(folder):
    from hickfit.data import Circle, read_trials
    from hickfit.models import CircularDiffusion

    trials = read_trials(folder / "circle.csv", Circle(angle_unit="radians"))
    fixed, matrix = likelihood_of(
        CircularDiffusion(lapse=0, lag_spread=0, quality_spread="1"), trials, DIFFUSION
    )
    np.save(folder / "hickfit_diffusion.npy", fixed.pointwise(matrix))
    varying, wider = likelihood_of(
        CircularDiffusion(quality_spread="1"), trials, DIFFUSION | {"lag_spread": 0.15}
    )
    return {
        "ms": 1e3 * best_seconds(lambda: fixed(matrix)),
        "ms_with_lag_spread": 1e3 * best_seconds(lambda: varying(wider)),
    }


def jeam_diffusion(folder):
    from jeam.Models.Circular import CircularDiffusionModel

    data, model = pd.read_csv(folder / "circle.csv"), CircularDiffusionModel()
    arguments = (
        data["rt"].to_numpy(),
        data["error"].to_numpy(),
        np.array([DIFFUSION["quality"], 0.0]),
        DIFFUSION["lag"],
        DIFFUSION["threshold"],
    )

    def value():
        return model.joint_lpdf(*arguments, s_v=DIFFUSION["quality_spread"])

    np.save(folder / "jeam_diffusion.npy", value())
    return {"ms": 1e3 * best_seconds(value)}


def agreement(folder, ours, theirs):
    first, second = np.load(folder / f"{ours}.npy"), np.load(folder / f"{theirs}.npy")
    gaps = np.abs(first - second)[second > -15]
    return (
        f"log densities differ by {np.median(gaps):.1e} at the median and {gaps.max():.1e} at most, on "
        f"{len(gaps):,} trials"
    )


def main(peers):
    with tempfile.TemporaryDirectory() as name:
        simulate_files(folder := Path(name))
        ours = run_side(__file__, "hickfit_diffusion", folder)
        theirs = run_side(__file__, "jeam_diffusion", folder, python=peers)
        print("circular-diffusion, value and gradient:", ours, "\nJEAM, value:", theirs)
        print(
            f"{theirs['ms'] / ours['ms']:.1f} times as fast;",
            agreement(folder, "hickfit_diffusion", "jeam_diffusion"),
            flush=True,
        )
        print("race:", ours := run_side(__file__, "hickfit_race", folder), flush=True)
        print("HSSM:", theirs := run_side(__file__, "hssm_race", folder, python=peers))
        rates = [side["ess"] / side["fit_seconds"] for side in (ours, theirs)]
        print(
            f"{rates[0]:.1f} against {rates[1]:.2f} effective draws a second, or {rates[0] / rates[1]:.0f} "
            "times as many;"
        )
        print(agreement(folder, "hickfit_race", "hssm_race"))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](Path(sys.argv[2])))) if sys.argv[2:] else main(sys.argv[1])
