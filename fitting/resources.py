"""The machine's side of a fit: cores, seeds and progress bars."""

import hashlib
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from threadpoolctl import threadpool_limits

from ..data import InputError
from ..models.likelihood import Resources
from .disk import cached


def usable_cores(cores: int | None) -> int:
    if cores is not None and cores < 1:
        raise InputError(f"cores must be 1 or more, not {cores}.")
    affinity = getattr(os, "sched_getaffinity", None)  # Linux only
    return cores or (len(affinity(0)) if affinity else os.cpu_count() or 1)


def check_seed(seed: int) -> None:
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}.")


def derive_seed(seed: int, *purposes: str) -> np.random.SeedSequence:
    """A seed for one purpose, such as a model's name, that no other purpose's draws can disturb."""
    check_seed(seed)
    return np.random.SeedSequence(
        [seed, *(int(hashlib.sha256(each.encode()).hexdigest()[:8], 16) for each in purposes)]
    )


@contextmanager
def working(title: str, cores: int | None = None, progress: bool = False) -> Iterator[Resources]:
    """Resources for a piece of work. BLAS gets one thread, so that results do not depend on the cores."""
    with threadpool_limits(1), _progress_bar(title, progress) as report:
        yield Resources(cached, usable_cores(cores), report)


@contextmanager
def _progress_bar(title: str, shown: bool) -> Iterator[Callable[[str, float], None]]:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    hidden = not (shown and (console.is_terminal or console.is_jupyter))
    if hidden:
        yield lambda stage, share: None
        return
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task(title, total=1)
        yield lambda stage, share: bar.update(
            task, description=f"{title}: {stage}", completed=min(share, 0.999)
        )
