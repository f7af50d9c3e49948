"""Tables over parameters that are too many for a grid, such as free directions.

P such parameters, in degrees, get a table at each of the P + 1 vertices of a simplex that has the posterior's
mean and shape, and densities between are mixed by their barycentric weights. A `curved` patch adds the
midpoints of the edges, and is quadratic. The weights sum to one, so probability does too, everywhere.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...data.arrays import Floats, Ints
from ..kernels.compiling import inlined

FARTHEST = 3.0  # times the distance of the vertices, beyond which a draw has left the patch
WIDER = 1.3  # than its draws, for a patch that is not curved


@dataclass(frozen=True, eq=False)
class Patch:
    """`root` times its transpose is the covariance of the vertices, which lie around `centre`."""

    columns: list[int]
    centre: Floats
    root: Floats
    curved: bool = False

    @classmethod
    def from_plan(cls, names: Sequence[str], plan: Mapping[str, Any] | None) -> Patch:
        if plan is None:
            return cls([], np.zeros(0), np.zeros((0, 0)))
        columns = [list(names).index(name) for name in plan["centre"]]
        return cls(columns, np.array([*plan["centre"].values()]), np.array(plan["root"]), plan["curved"])

    def as_plan(self, names: Sequence[str]) -> dict[str, Any]:
        centre = {
            names[column]: float(value) for column, value in zip(self.columns, self.centre, strict=True)
        }
        return {"centre": centre, "root": self.root.tolist(), "curved": self.curved}

    def around(self, values: Floats, narrowest: float, widest: float) -> Patch:
        """The patch of some draws, shaped (draws, cells, parameters), within limits on its SDs."""
        draws = values[:, 0, self.columns]
        variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(draws.T, bias=True)))
        root = axes * np.sqrt(np.clip(variances, narrowest**2, widest**2)) @ axes.T
        return replace(self, centre=draws.mean(axis=0), root=root * (2 if self.curved else WIDER))

    def distances(self, values: Floats) -> Floats:
        """How far each draw is from the centre, as a multiple of the vertices' distance."""
        offsets = np.linalg.solve(self.root, _turn(values[:, 0, self.columns] - self.centre).T)
        return np.sqrt((offsets**2).mean(axis=0))

    def strays(self, values: Floats) -> float:
        """The share of draws that have left the patch."""
        return float((self.distances(values) > FARTHEST).mean())

    @cached_property
    def _vertices(self) -> Floats:
        count = len(self.columns)
        basis = np.linalg.qr(np.eye(count + 1) - 1 / (count + 1))[0][:, :count]
        return self.centre + np.sqrt(count + 1) * basis @ self.root.T

    @cached_property
    def _pairs(self) -> Ints:
        """The two vertices that each point lies midway between."""
        count = len(self._vertices)
        return np.column_stack(np.triu_indices(count) if self.curved else np.diag_indices(count))

    @property
    def points(self) -> Floats:
        return self._vertices[self._pairs].mean(axis=1)

    def arrays(self) -> dict[str, np.ndarray]:
        """The arguments of `fill_shares` that describe the patch."""
        to_weights = np.linalg.inv(
            np.column_stack([self._vertices - self.centre, np.ones(len(self._vertices))])
        )
        return {
            "patch_columns": np.array(self.columns, np.int64),
            "patch_centre": self.centre,
            "patch_weights": np.ascontiguousarray(to_weights.T),
            "patch_pairs": self._pairs,
        }


def _turn(degrees: Any) -> Any:
    """The same angle, from −180 to 180."""
    return (degrees + 180) % 360 - 180


_compiled_turn = inlined(_turn)


@inlined
def _barycentric(
    values: Floats, cell: int, columns: Ints, centre: Floats, to_weights: Floats, vertex: int
) -> float:
    weight = to_weights[vertex, len(columns)]
    for axis, column in enumerate(columns):
        weight += to_weights[vertex, axis] * _compiled_turn(values[cell, column] - centre[axis])
    return weight


@inlined
def fill_shares(
    values: Floats,
    cell: int,
    columns: Ints,
    centre: Floats,
    to_weights: Floats,
    pairs: Ints,
    shares: Floats,
    slopes: Floats,
) -> None:
    """Each point's weight, and that weight's slope in each of the patch's parameters."""
    for point in range(len(pairs)):
        one, other = pairs[point, 0], pairs[point, 1]
        first = _barycentric(values, cell, columns, centre, to_weights, one)
        second = _barycentric(values, cell, columns, centre, to_weights, other)
        if len(pairs) == len(to_weights):
            shares[point], by_first, by_second = first, 1.0, 0.0
        elif one == other:
            shares[point], by_first, by_second = first * (2 * first - 1), 4 * first - 1, 0.0
        else:
            shares[point], by_first, by_second = 4 * first * second, 4 * second, 4 * first
        for axis in range(len(columns)):
            slopes[point, axis] = by_first * to_weights[one, axis] + by_second * to_weights[other, axis]
