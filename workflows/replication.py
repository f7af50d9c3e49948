"""`hickfit replicate`: the simulations of Brown, Steyvers & Wagenmakers (2009) and of Kvam (2016)."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..data import Bricks, InputError, make_design
from ..data.statistics.choices import transmitted_by_accuracy
from ..data.statistics.times import LEVEL_NAMES, LEVELS
from ..fitting.resources import derive_seed, working
from ..models import Known, MaxMinusAverage, MaxMinusNext, Model, Vague, simulate
from ..reports.replication import replication_files
from .folder import output_folder
from .replication_walks import walk_jobs

KS = range(2, 13)
CHUNK, MOST_DECISIONS = 250_000, 100_000_000
OBSERVERS = (
    *(model(criterion=criterion) for model in (Known, Vague) for criterion in (0.6, 0.8)),
    *(MaxMinusNext(threshold=threshold) for threshold in (2, 3)),
    MaxMinusAverage(threshold=3),
)


def replicate(
    out: str | Path,
    *,
    decisions: int = 1_000_000,
    seed: int = 0,
    cores: int | None = None,
    progress: bool = True,
) -> Path:
    """Write a report with both papers' model figures, and their claims beside hickfit's results."""
    if not 1000 <= decisions <= MOST_DECISIONS:
        raise InputError(f"decisions must be from 1,000 to {MOST_DECISIONS:,}.")
    models, ks = zip(*product(OBSERVERS, KS), strict=True)
    rows = []
    with output_folder(out) as folder:
        folder.hold_for("replicate")
        folder.claim(["report.html"])
        with (
            working("replicating", cores, progress) as resources,
            ThreadPoolExecutor(resources.cores) as pool,
        ):
            pending = [pool.submit(job) for job in walk_jobs(decisions, seed, KS)]
            for row in pool.map(partial(_summary, decisions=decisions, seed=seed), models, ks):
                rows.append(row)
                resources.progress("simulating", len(rows) / len(ks))
        walks = pd.DataFrame([row for job in pending for row in job.result()])
        folder.write_report(replication_files(pd.DataFrame(rows), walks, seed))
    return Path(out) / "report.html"


def _summary(model: Model, k: int, decisions: int, seed: int) -> dict[str, Any]:
    seeds = derive_seed(seed, repr(model), str(k)).generate_state(-(-decisions // CHUNK))
    design = make_design(Bricks(), {"k": np.full(min(decisions, CHUNK), k)})
    steps = []
    correct = []
    for own in seeds.tolist():
        trials = simulate(model, design, seed=own)
        steps.append(trials.latent["steps"].astype(np.int16))
        correct.append(trials.correct)
    times = np.concatenate(steps)[:decisions]
    accuracy = np.concatenate(correct)[:decisions].mean()
    return {
        "model": model.kind,
        "threshold": next(iter(model.settings.values())),
        "k": k,
        "decisions": decisions,
        "mean_steps": times.mean(),
        "sd_steps": times.std(),
        "accuracy": accuracy,
        "bits": transmitted_by_accuracy(np.array(accuracy), np.array(k)),
        **dict(zip(LEVEL_NAMES, np.quantile(times, LEVELS), strict=True)),
        "simulated": True,
    }
