"""`hickfit demo`: the whole job, on a simulated copy of the 2009 experiment."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..data import Bricks, InputError, make_design
from ..fitting.resources import derive_seed
from ..models import MaxMinusNext, simulate
from ..reports.spreadsheets import csv_bytes
from .folder import output_folder

if TYPE_CHECKING:
    from .running import Outcome

BLOCK_LENGTH, KS = 32, (2, 4, 8, 12)


def demo_trials(participants: int = 39, seed: int = 0, blocks: int = 8) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulated trials on the paper's design, with time and accuracy only, and each trial's true parameters.

    The group's values were chosen to come near the leads of the paper's Table 2 and its mean of 21 steps.
    """
    rng = np.random.default_rng(derive_seed(seed, "demo"))
    person, block, _ = np.indices((participants, blocks, BLOCK_LENGTH)).reshape(3, -1)
    speed = (block < blocks // 2) == (person % 2 == 0)
    k = rng.permuted(np.tile(KS, (participants * blocks, BLOCK_LENGTH // len(KS))), axis=1).ravel()
    table = pd.DataFrame(
        {
            "participant": person + 1,
            "block": block + 1,
            "emphasis": np.where(speed, "speed", "accuracy"),
            "k": k,
        }
    )

    def own(sd: float) -> np.ndarray:
        return rng.normal(0, sd, participants)[person]

    truth = {
        "threshold": 4.25 * (k / 2) ** -0.04 * np.exp(own(0.25) + speed * (-0.56 + own(0.12))),
        "impatience": 0.03 * np.exp(own(0.4)),
        "lag": 0.55 * np.exp(own(0.2)),
    }
    model = MaxMinusNext(noise=0.4, lag_spread=0.3, lapse=0.01)
    trials = simulate(model, make_design(Bricks(), table), seed=int(rng.integers(2**32)), **truth)
    observed = table.assign(rt=trials.rt.round(3), correct=trials.correct.astype(int), simulated=True)
    return observed, table.assign(**truth, **model.settings)


def demo(out: str | Path, *, seed: int = 0, cores: int | None = None, progress: bool = True) -> Outcome:
    """Write `study.toml`, `trials.csv` and `true_values.csv` to a folder, and run the study there."""
    from .running import run

    trials, truth = demo_trials(seed=seed)
    truth = truth.drop(columns="block").drop_duplicates().sort_values(["participant", "emphasis", "k"])
    study = (files("hickfit.workflows") / "demo.toml").read_bytes()
    with output_folder(out) as folder:
        try:
            folder.write(
                {
                    "study.toml": study,
                    "trials.csv": csv_bytes(trials),
                    "true_values.csv": csv_bytes(truth.assign(simulated=True)),
                }
            )
        except InputError as error:
            raise InputError(f"{error} To run a study that you have edited, use hickfit run.") from None
    return run(Path(out) / "study.toml", out, seed=seed, cores=cores, progress=progress)
