"""A converged fit of 39 simulated participants, against pm.Simulator with SMC for one of them.

python benchmarks/bricks_against_smc.py
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import run_side

KS, STEP, LAG, NOISE = (2, 4, 8, 12), 0.2, 0.55, 0.4


def hickfit_side(path):
    from hickfit.data import Bricks, read_trials
    from hickfit.fitting import fit
    from hickfit.models import MaxMinusNext

    model = MaxMinusNext(threshold="emphasis + log(k) + (emphasis | participant)")
    result = fit(model, read_trials(path, Bricks()), cores=1)
    return {"converged": result.converged, "r_hat": round(result.diagnostics.r_hat_max, 3)}


def summaries(rt, correct, k):
    """For each K: the mean and SD of log time, and accuracy."""
    return np.ravel(
        [(np.log(rt[k == n]).mean(), np.log(rt[k == n]).std(), correct[k == n].mean()) for n in KS]
    )


def numpy_simulator(rng, threshold, impatience, k):
    """Max-minus-next, vectorised over the trials that are still waiting. The first column is the target."""
    rates = np.where(np.arange(max(KS)) < k[:, None], 0.35, 0.0)
    rates[:, 0] = 0.5
    heights, waiting = np.zeros(rates.shape), np.arange(len(k))
    steps, correct = np.zeros(len(k)), np.zeros(len(k), bool)
    for step in range(1, 1001):
        heights += rng.random(heights.shape) < rates
        second, tallest = np.partition(heights, -2, axis=1)[:, -2:].T
        stop = (tallest - second + NOISE * rng.gumbel(size=len(waiting)) >= threshold - impatience * step) | (
            step == 1000
        )
        steps[waiting[stop]] = step
        correct[waiting[stop]] = (heights[stop] + 0.1 * rng.random((stop.sum(), max(KS)))).argmax(axis=1) == 0
        heights, rates, waiting = heights[~stop], rates[~stop], waiting[~stop]
        if not len(waiting):
            break
    return steps * STEP + LAG, correct


def smc_side(path, epsilon):
    """Two parameters, with noise and lag given, 12 summary statistics, and 2 chains of 500 particles.

    The summaries' own sampling SD is about 0.06. An `epsilon` of 0.03 adds a quarter to their variance; 0.08
    nearly triples it, and so is quick but gives too wide a posterior.
    """
    import arviz as az
    import pymc as pm

    own = pd.read_csv(path).query("participant == 1")
    k = own["k"].to_numpy()

    def simulate(rng, threshold, impatience, size=None):
        return summaries(*numpy_simulator(rng, threshold, impatience, k), k)

    with pm.Model():
        threshold = pm.LogNormal("threshold", np.log(3), 0.75)
        impatience = pm.LogNormal("impatience", np.log(0.03), 1.25)
        observed = summaries(own["rt"].to_numpy(), own["correct"].to_numpy(), k)
        pm.Simulator("summaries", simulate, threshold, impatience, epsilon=float(epsilon), observed=observed)
        trace = pm.sample_smc(500, chains=2, cores=1, random_seed=0, progressbar=False)
    summary = az.summary(trace, round_to="none")
    return {
        "r_hat": round(float(summary["r_hat"].max()), 3),
        "threshold_sd": round(float(summary["sd"].iloc[0]), 2),
    }


def main():
    from hickfit.workflows import demo_trials

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "trials.csv"
        demo_trials()[0].to_csv(path, index=False)
        print("hickfit, first run:", run_side(__file__, "hickfit_side", path), flush=True)
        ours = run_side(__file__, "hickfit_side", path)
        print("hickfit, 39 participants, warm caches:", ours, flush=True)
        for epsilon in (0.03, 0.08):
            peer = run_side(__file__, "smc_side", path, epsilon)
            print(f"pm.Simulator with SMC, one participant, epsilon {epsilon}:", peer)
            share = ours["seconds"] / peer["seconds"]
            print(
                f"  hickfit takes {share:.2f} of that time: {39 / share:.0f} times as fast a participant.",
                flush=True,
            )


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:]))) if sys.argv[1:] else main()
