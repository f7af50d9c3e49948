"""One round of NUTS, by nutpie."""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Any

import numpy as np
import nutpie
import pyarrow
from nutpie.compiled_pyfunc import from_pyfunc

from ...data.arrays import Floats
from ...models.kernels.compiling import kernel
from .density import Density

GIL_WAS_HELD = 0  # PyGILState_LOCKED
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
    """A `near_normal` posterior is integrated exactly as far as it is normal, which allows longer steps."""

    tune: int
    draws: int
    target_accept: float
    seed: np.random.SeedSequence
    near_normal: bool = False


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
    (centre, root), stop, done = map(np.ascontiguousarray, frame), Event(), [0] * len(starts)
    shared, length = len(centre), settings.tune + settings.draws

    def log_density(position: Floats) -> tuple[float, Floats]:
        value, slope = density(_to_point(position, centre, root))
        return float(value), _to_frame(slope, root)

    def run(chain: int, seed: int) -> Any:
        start = np.append(np.linalg.solve(root, starts[chain, :shared] - centre), starts[chain, shared:])

        def record(position: Floats) -> dict[str, Floats]:
            done[chain] += 1
            # Python sets up and tears down a thread's state on each call from Rust, at a cost that rivals a
            # small model's gradient. An extra claim on that state keeps it from the first draw to the last.
            if done[chain] == 1:
                ctypes.pythonapi.PyGILState_Ensure()
            if done[chain] == length:
                ctypes.pythonapi.PyGILState_Release(GIL_WAS_HELD)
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
            target_accept=settings.target_accept, maxdepth=8, exact_normal_trajectory=settings.near_normal,
            progress_bar=False, return_raw_trace=True,
        )  # fmt: skip
        while not stop.is_set():
            try:
                return _columns(sampler.wait(timeout=0.1), settings.tune)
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
    stats = {name: np.array([trace[name] for trace in traces]) for name in traces[0]}
    points = stats.pop("position")
    points[..., :shared] = centre + points[..., :shared] @ root.T
    return points, stats


def _columns(trace: Any, tune: int) -> dict[str, np.ndarray]:
    """One chain's positions and statistics after tuning. Going through ArviZ would slow a small fit."""
    (draws,), (stats,) = trace.get_arrow_trace()
    positions = pyarrow.array(draws.column("position")).flatten().to_numpy().reshape(draws.num_rows, -1)
    return {"position": positions[tune:]} | {
        name: pyarrow.array(stats.column(key)).to_numpy(zero_copy_only=False)[tune:]
        for name, key in STATS.items()
    }


@kernel
def _to_point(position: Floats, centre: Floats, root: Floats) -> Floats:
    point = position.copy()
    for row in range(len(centre)):
        point[row] = centre[row]
        for column in range(row + 1):
            point[row] += root[row, column] * position[column]
    return point


@kernel
def _to_frame(slope: Floats, root: Floats) -> Floats:
    """The transpose of `_to_point`, in place. `root` is lower triangular."""
    for column in range(len(root)):
        slope[column] *= root[column, column]
        for row in range(column + 1, len(root)):
            slope[column] += root[row, column] * slope[row]
    return slope
