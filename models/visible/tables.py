"""Tables of P(step, correct) over a grid of parameters, as spline coefficients."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...data.arrays import Floats, Ints
from ..grid import Axis, along_axes
from ..kernels.lanes import padded
from ..kernels.random import draw_keys
from ..likelihood import Arrays
from .bank import AFTER, Bank, distributions, draw_bank
from .layout import BOUND, CHOICE_NOISE, IMPATIENCE, MOST_OWN, NOISE, OWN, World

CHUNK = 2**21  # steps of streams that one thread holds at a time, before thinning
FINE_STEPS = 32

# distribute(statistic, world, draw, bounds, impatiences, noises) gives `bank.distributions` for each noise.
# draw(statistic, world, ceiling=…) gives the bank.
type Distribute = Callable[..., Iterator[Floats]]


@dataclass(frozen=True, eq=False)
class Recipe:
    """Everything that decides one table. `axes` are by column of `fixed`, and the bank is whole for
    `full_steps`. The table's axes are in falling order of column, so the threshold's nodes lie side by side.
    """

    world: World
    fixed: Floats
    axes: Mapping[int, Axis]
    knots: Ints
    full_steps: int
    streams: int
    seed: int

    @property
    def columns(self) -> list[int]:
        return sorted(self.axes, reverse=True)

    @property
    def shape(self) -> tuple[int, ...]:
        return (*(self.axes[column].count + 2 for column in self.columns), 2, padded(len(self.knots)))


def time_knots(steps: int, smooth: bool) -> Ints:
    """The steps at which probabilities are kept: all of them, or 16 an octave once they change slowly."""
    knots = [1]
    while knots[-1] < steps:
        knots.append(
            knots[-1] + (2 ** (knots[-1].bit_length() - 5) if smooth and knots[-1] >= FINE_STEPS else 1)
        )
    return np.array(knots)


def from_knots(knots: Ints) -> Floats:
    """The matrix that interpolates linearly from knots to steps."""
    return np.array([np.interp(np.arange(1, knots[-1] + 1), knots, unit) for unit in np.eye(len(knots))])


def tabulate(distribute: Distribute, recipe: Recipe, cores: int, progress: Callable[[float], None]) -> Arrays:
    """Coefficients from all streams and from half of them, and the error of interpolation.

    The error is the total variation from the same streams' own distribution, midway between nodes, where it
    is largest. It is mapped over impatience and threshold, at the middle of the other axes.
    """
    size = min(max(CHUNK // recipe.full_steps, 1024), recipe.streams // 2)
    chunks = recipe.streams // size
    probe = {column: axis.midpoints() for column, axis in recipe.axes.items()}
    for column in probe.keys() - {BOUND, IMPATIENCE}:
        axis = probe[column]
        probe[column] = replace(axis, start=axis.start + axis.count // 2 * axis.spacing, count=1)

    def run(chunk: int) -> tuple[Floats, Floats]:
        keys = draw_keys(np.random.default_rng([recipe.seed, len(recipe.world.prior), chunk]), size)
        banks = _Banks(keys, int(recipe.knots[-1]), recipe.full_steps)
        return _at_nodes(distribute, recipe, recipe.axes, banks), _at_nodes(distribute, recipe, probe, banks)

    full, half, direct = np.float32(0), np.float32(0), np.float32(0)
    with ThreadPoolExecutor(cores) as pool:
        for batch in itertools.batched(range(chunks), cores):
            for chunk, (nodes, probed) in zip(batch, pool.map(run, batch), strict=True):
                full, direct = full + nodes / chunks, direct + probed / chunks
                half = half + nodes * (2 / chunks) if chunk % 2 else half
                progress((chunk + 1) / chunks)

    to_coefficients = [recipe.axes[column].to_coefficients() for column in recipe.columns]
    to_probe = [recipe.axes[column].to_midpoints() for column in recipe.columns]
    to_probe = [
        matrix if column in (BOUND, IMPATIENCE) else matrix[[len(matrix) // 2]]
        for column, matrix in zip(recipe.columns, to_probe, strict=True)
    ]
    full = along_axes(to_coefficients, np.asarray(full))
    half = along_axes(to_coefficients, np.asarray(half))
    difference = (along_axes(to_probe, full) - direct)[..., : len(recipe.knots)] @ from_knots(recipe.knots)
    return {"full": full, "half": half, "error": np.abs(difference).sum(axis=(-2, -1)) / 2}


def against_thresholds(
    statistic: Callable, world: World, draw: Callable, bounds: Floats, impatiences: Floats, noises: Floats
) -> Iterator[Floats]:
    bounds = np.log(bounds / (1 - bounds)) if world.log_odds_bound else bounds
    bank = draw(statistic, world, ceiling=bounds.max() + (AFTER + 1) * noises.max())
    return (distributions(bank, bounds, impatiences, noise) for noise in noises)


@dataclass(eq=False)
class _Banks:
    """Banks from one set of keys. The last is kept, since the probes of a table can often use it again."""

    keys: Ints
    steps: int
    full_steps: int
    last: tuple[tuple, float, Bank] | None = None

    def draw(self, choice_noise: float, statistic: Callable, world: World, ceiling: float) -> Bank:
        setting = choice_noise, *world.context[:MOST_OWN]
        if self.last is None or self.last[0] != setting or self.last[1] < ceiling:
            bank = draw_bank(statistic, world, self.keys, self.steps, self.full_steps, choice_noise, ceiling)
            self.last = setting, ceiling, bank
        return self.last[2]


def _at_nodes(distribute: Distribute, recipe: Recipe, axes: Mapping[int, Axis], banks: _Banks) -> Floats:
    def nodes(column: int) -> Floats:
        return axes[column].nodes() if column in axes else recipe.fixed[[column]]

    world, steps = recipe.world, int(recipe.knots[-1])
    # A knot's value is the mean of the steps around it, weighted so that no probability is lost.
    to_knots = np.zeros((steps, padded(len(recipe.knots))))
    to_knots[:, : len(recipe.knots)] = (hats := from_knots(recipe.knots)).T / hats.sum(axis=1)
    slices = []
    for *own, choice_noise in itertools.product(
        *map(nodes, range(len(recipe.fixed) - 1, CHOICE_NOISE - 1, -1))
    ):
        context = world.context.copy()
        context[: len(recipe.fixed) - OWN] = own[::-1]
        draw = partial(banks.draw, choice_noise)
        for table in distribute(
            world._replace(context=context), draw, *map(nodes, (BOUND, IMPATIENCE, NOISE))
        ):
            slices.append((table.reshape(-1, steps) @ to_knots).astype(np.float32))
    return np.array(slices).reshape(*(axes[column].count for column in recipe.columns), 2, -1)
