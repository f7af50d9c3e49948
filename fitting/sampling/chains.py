"""One round of NUTS, by nutpie."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np
import nutpie
from nutpie.compiled_pyfunc import from_pyfunc

from ...data.arrays import Floats
from .density import Density

STATS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
}


@dataclass(frozen=True)
class Round:
    tune: int
    draws: int
    target_accept: float
    seed: np.random.SeedSequence


def run_chains(
    density: Density,
    frame: tuple[Floats, Floats],
    starts: Floats,
    settings: Round,
    cores: int,
    advance: Callable[[float], None],
) -> tuple[Floats, dict[str, np.ndarray]]:
    """Points shaped (chains, draws, size), and the sampler's statistics under ArviZ's names.

    The sampler moves in the `frame`, which undoes the correlations among the group-level parameters. Each
    chain is a run of its own, with its own seed and start, so the draws do not depend on `cores`.
    """
    (centre, root), stop, done = frame, Event(), [0] * len(starts)
    shared, length = len(centre), settings.tune + settings.draws

    def to_point(position: Floats) -> Floats:
        point = np.array(position)
        point[..., :shared] = centre + position[..., :shared] @ root.T
        return point

    def log_density(position: Floats) -> tuple[float, Floats]:
        value, slope = density(to_point(position))
        slope[:shared] = slope[:shared] @ root
        return float(value), slope

    def run(chain: int, seed: int) -> Any:
        start = np.append(np.linalg.solve(root, starts[chain, :shared] - centre), starts[chain, shared:])

        def record(position: Floats) -> dict[str, Floats]:
            done[chain] += 1
            return {"position": np.array(position)}

        def begin(attempt: int) -> Floats:
            return start + 1e-3 * np.random.default_rng(attempt).standard_normal(len(start))

        model = from_pyfunc(
            len(start),
            lambda: log_density,
            lambda *seeds: record,
            [np.dtype(float)],
            [start.shape],
            ["position"],
            make_initial_point_fn=begin,
        )
        sampler = nutpie.sample(
            model, chains=1, cores=1, tune=settings.tune, draws=settings.draws, seed=seed, blocking=False,
            target_accept=settings.target_accept, maxdepth=8, progress_bar=False, save_warmup=False,
        )  # fmt: skip
        while not stop.is_set():
            try:
                return sampler.wait(timeout=0.1)
            except TimeoutError:
                advance(sum(done) / (length * len(starts)))
        return sampler.cancel()

    with ThreadPoolExecutor(cores) as pool:
        try:
            traces = list(
                pool.map(run, range(len(starts)), settings.seed.generate_state(len(starts)).tolist())
            )
        finally:
            stop.set()
    stats = {
        name: np.concatenate([trace["sample_stats"][key] for trace in traces]) for name, key in STATS.items()
    }
    return to_point(np.concatenate([trace["posterior"]["position"] for trace in traces])), stats
