"""Simulation-based calibration of every built-in model and likelihood, as docs/validation.md gives it.

    python benchmarks/calibration.py [CASE …] [--out results/calibration] [--repeats 100] [--cores N]

Each case is a `hickfit recover --calibrate` with a report of its own, so a stopped run goes on where it was.
After changing a model, delete its folder there. To add a case, add a line to cases.py.
The exit code is 1 if a right model fails or the wrong one passes.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
from cases import CASES as BUILT_IN
from cases import STREAMS, laid_out, narrowed

from hickfit import models
from hickfit.data import Bricks
from hickfit.fitting import Study
from hickfit.fitting.recovery.summaries import FALSE_ALARMS
from hickfit.workflows import recover

PARTICIPANTS, TRIALS = 4, 50
FEWEST_CONVERGED = 0.95


class LateClock(models.MaxMinusNext):
    """Wrong on purpose: the likelihood takes every step to have appeared 50 ms later than it did."""

    kind = "late-clock"

    def build_likelihood(self, trials, cells, resources, plan=None):
        late = replace(trials.design, task=Bricks(first_step_at=0.25))
        return super().build_likelihood(replace(trials, design=late), cells, resources, plan)


# From 12 participants, the sampler takes longer steps by another integrator.
MANY = (models.MaxMinusNext(), Bricks(), STREAMS[1] | {"participants": 12, "trials": 24})
CASES = BUILT_IN | {"max-minus-next, 12 people": MANY, "wrong": (LateClock(), *STREAMS)}


def calibrate(name, out, default_priors, **options):
    model, task, layout = CASES[name]
    trials = laid_out((model, task, {"participants": PARTICIPANTS, "trials": TRIALS} | layout))
    study = Study(trials, {model.kind: model if default_priors else narrowed(model, trials.design)}, name)
    folder = out / (name.replace(", ", "-") + "-default-priors" * default_priors)
    tables = recover(study, folder, calibrate=True, **options).tables
    fits, estimates, ranks = tables["fits"], tables["estimates"].dropna(subset="true"), tables["calibration"]
    covered = estimates["true"].between(estimates["lower"], estimates["upper"])
    seconds = tables["experiments"]["seconds"].sum()
    return {
        "case": name,
        "repeats": len(fits),
        "converged": fits["converged"].mean(),
        "replaced": tables["experiments"]["rejected"].sum(),
        "quantities": len(ranks),
        "p_adjusted": ranks["p_adjusted"].min(),
        "coverage": covered.mean(),
        "least": tables["recovery"]["coverage"].min(),
        "most": tables["recovery"]["coverage"].max(),
        "seconds": seconds / len(fits),
        "over_fit": seconds / fits["fit_seconds"].sum() - 1,
        "over_chains": seconds / fits["chain_seconds"].sum() - 1,
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("cases", nargs="*", help="the starts of cases' names; all by default")
    parser.add_argument("--out", type=Path, default=Path("results/calibration"))
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--default-priors", action="store_true", help="in place of narrower ones")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--scheduler")
    options = vars(parser.parse_args())
    starts, rows = tuple(options.pop("cases")) or ("",), []
    if not (names := [name for name in CASES if name.startswith(starts)]):
        parser.error(f"no such case. Choose from: {'; '.join(CASES)}")
    for name in names:
        print(name, file=sys.stderr)
        rows.append(calibrate(name, **options))
    table = pd.DataFrame(rows).set_index("case")
    print(table.to_string(float_format="{:.3g}".format))
    as_expected = (table["p_adjusted"] > FALSE_ALARMS) == (table.index != "wrong")
    return int(not (as_expected.all() and table["converged"].min() >= FEWEST_CONVERGED))


if __name__ == "__main__":
    sys.exit(main())
