"""A Gaussian approximation to the posterior. It gives the starts, and the coordinates in which to sample."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse, special
from scipy.sparse.linalg import splu

from ...data.arrays import Floats, offsets_of
from ..hierarchy import transport
from ..hierarchy.structure import Draws, Group, Structure


@dataclass(frozen=True, eq=False)
class Guide:
    """The latent vector's centre, the likelihood's `information` about it, and each group's covariance.

    A *point* is what the sampler moves: coefficients, log SDs, logit partial correlations, then z.
    """

    structure: Structure
    latent: Floats
    information: Any
    covariances: list[Floats]

    @cached_property
    def prior_precision(self) -> Any:
        """Block diagonal, and laid out by hand, as SciPy's general routines would slow a small fit."""
        precisions = np.array([prior.arguments[-1] ** -2.0 for prior in self.structure.coefficient_priors])
        entries = [precisions]
        columns = [np.arange(len(precisions))]
        widths = [np.ones(len(precisions), int)]
        for group, covariance in zip(self.structure.groups, self.covariances, strict=True):
            places = np.arange(group.start, group.end).reshape(-1, group.width)
            entries.append(np.tile(np.linalg.inv(covariance).ravel(), len(places)))
            columns.append(np.tile(places, group.width).ravel())
            widths.append(np.full(places.size, group.width))
        parts = np.concatenate(entries), np.concatenate(columns), offsets_of(np.concatenate(widths))
        return sparse.csr_array(parts, (self.structure.size,) * 2)

    def log_prior(self, latent: Floats) -> tuple[float, Floats]:
        """The value and slope of a normal stand-in for the prior."""
        offset = latent.copy()
        offset[: self.structure.coefficients] -= [
            prior.location for prior in self.structure.coefficient_priors
        ]
        slope = -(self.prior_precision @ offset)
        return 0.5 * slope @ offset, slope

    def solve(self, vectors: Floats) -> Floats:
        """The approximate posterior covariance times `vectors`."""
        # Reversed, the effects are eliminated before the coefficients, and the factors stay sparse.
        reverse = sparse.csc_array((self.information + self.prior_precision)[::-1, ::-1])
        return splu(reverse, permc_spec="NATURAL", diag_pivot_thresh=0).solve(vectors[::-1])[::-1]

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:
        """The arguments of the transport kernels, after the four that are sampled."""
        remaining, size = self.information, self.structure.size
        precisions = [np.empty(0)]
        pulls = [np.empty(0)]
        crosses = [sparse.csr_array((0, size))]
        for group, covariance in reversed(list(zip(self.structure.groups, self.covariances, strict=True))):
            blocks = diagonal_blocks(remaining, group)
            cross = remaining[group.start : group.end, : group.start]
            posterior = blocks + np.linalg.inv(covariance)
            effects = self.latent[group.start : group.end].reshape(len(blocks), -1, 1)
            precisions.insert(0, np.ravel(blocks))
            pulls.insert(0, (posterior @ effects).ravel() + cross @ self.latent[: group.start])
            crosses.insert(
                0, sparse.csr_array((cross.data, cross.indices, cross.indptr), (cross.shape[0], size))
            )
            # Earlier groups see the information that is left once this one's effects are integrated out.
            spread = sparse.bsr_array(
                (np.linalg.inv(posterior), np.arange(len(blocks)), np.arange(len(blocks) + 1))
            )
            remaining = sparse.csr_array(remaining[: group.start, : group.start] - cross.T @ spread @ cross)
        return {
            **transport.layout_arrays(self.structure),
            "precision": np.concatenate(precisions),
            "pull": np.concatenate(pulls),
            **transport.sparse_arrays("cross", sparse.vstack(crosses, format="csr")),
        }

    @cached_property
    def splits(self) -> list[int]:
        structure = self.structure
        return np.cumsum(
            [structure.coefficients, len(structure.sd_priors), len(structure.partial_shapes)]
        ).tolist()

    def shared_point(self, coefficients: Floats, covariances: list[Floats]) -> Floats:
        """A point without its z."""
        groups = zip(covariances, self.structure.groups, strict=True)
        partials = [
            value for covariance, group in groups for value in transport.to_partials(covariance, group.pairs)
        ]
        log_sds = [np.log(np.diag(covariance)) / 2 for covariance in covariances]
        return np.concatenate([coefficients, *log_sds, special.logit(np.clip(partials, 1e-6, 1 - 1e-6))])

    @cached_property
    def frame(self) -> tuple[Floats, Floats]:
        """The centre of a point without its z, and a root of its covariance."""
        count, groups = self.structure.coefficients, self.structure.groups
        centre = self.shared_point(self.latent[:count], self.covariances)
        root = np.diag(np.concatenate([
            np.ones(count),
            *(np.full(group.width, min(0.4, len(group.levels) ** -0.5)) for group in groups),
            *(np.full(len(group.pairs), min(0.8, 2 * len(group.levels) ** -0.5)) for group in groups),
        ]))  # fmt: skip
        root[:count, :count] = np.linalg.cholesky(self.solve(np.eye(self.structure.size, count))[:count])
        return centre, root

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Points from the approximation."""
        (centre, root), effects = self.frame, self.structure.size - self.structure.coefficients
        return np.hstack(
            [
                centre + rng.standard_normal((count, len(centre))) @ root.T,
                rng.standard_normal((count, effects)),
            ]
        )

    def unfold(self, points: Floats) -> Draws:
        """The draws that points stand for."""
        coefficients, log_sd, partial, z = map(
            np.ascontiguousarray, np.split(points.reshape(-1, points.shape[-1]), self.splits, axis=1)
        )
        sd, arrays = np.exp(log_sd), tuple(self.arrays.values())
        latent, correlation = np.empty((len(sd), self.structure.size)), np.empty(partial.shape)
        for at, parts in enumerate(zip(coefficients, sd, special.expit(partial), z, strict=True)):
            latent[at], correlation[at] = transport.forward(*parts, *arrays)[2:]
        return Draws(*(part.reshape(*points.shape[:-1], part.shape[1]) for part in (latent, sd, correlation)))

    def conditional(self, group: Group, latent: Floats, covariance: Floats) -> tuple[Floats, Floats, Floats]:
        """For each level of a group, with L and R as in `transport`: L, R, and R⁻¹Lᵀa as a column."""
        earlier = self.structure.groups[: self.structure.groups.index(group)]
        first = self.structure.coefficients
        start, width = sum(len(each.levels) * each.width**2 for each in earlier), group.width
        precision = self.arrays["precision"][start:][: len(group.levels) * width**2].reshape(-1, width, width)
        pull = (self.arrays["pull"] - self._cross @ latent)[group.start - first : group.end - first]
        root = np.linalg.cholesky(covariance)
        factor = np.linalg.cholesky(np.eye(width) + root.T @ precision @ root)
        return root, factor, np.linalg.solve(factor, root.T @ pull.reshape(-1, width, 1))

    @cached_property
    def _cross(self) -> Any:
        parts = tuple(self.arrays[f"cross_{part}"] for part in ("entries", "columns", "rows"))
        return sparse.csr_array(parts, (len(self.arrays["pull"]), self.structure.size))

    def locate(self, draw: Draws) -> Floats:
        """The point that stands for one draw: the inverse of `unfold`."""
        covariances = self.structure.covariances(draw.sd, draw.correlation)
        parts = [self.shared_point(draw.latent[: self.structure.coefficients], covariances)]
        for group, covariance in zip(self.structure.groups, covariances, strict=True):
            root, factor, centre = self.conditional(group, draw.latent, covariance)
            v = np.linalg.solve(root, draw.latent[group.start : group.end].reshape(-1, group.width, 1))
            parts.append((factor.mT @ v - centre).ravel())
        return np.concatenate(parts)


def diagonal_blocks(matrix: Any, group: Group) -> Floats:
    own = matrix[group.start : group.end, group.start : group.end].tocoo()
    blocks = np.zeros((len(group.levels), group.width, group.width))
    level, row = np.divmod(own.row, group.width)
    other, column = np.divmod(own.col, group.width)
    blocks[level[level == other], row[level == other], column[level == other]] = own.data[level == other]
    return blocks


def first_guess(structure: Structure, starts: Mapping[str, float]) -> Guide:
    """Every participant at the model's starts, pulled towards a prior where the user made it narrow."""
    latent = np.zeros(structure.size)
    for name, regression in structure.regressions.items():
        parameter = regression.parameter
        for at, (prior, level) in enumerate(zip(regression.priors, regression.columns.level, strict=True)):
            start = parameter.to_link(starts.get(name, parameter.typical)) if level else 0.0
            start, reach = parameter.nearest(start, prior.location), 2 * prior.arguments[-1]
            latent[structure.slices[name].start + at] = np.clip(
                start, prior.location - reach, prior.location + reach
            )
    scales = np.array([_typical_sd(prior) for prior in structure.sd_priors])
    covariances = structure.covariances(scales, np.zeros(len(structure.partial_shapes)))
    return Guide(structure, latent, None, covariances)


def unguided(structure: Structure) -> Guide:
    """The guide under which z is the usual non-centred effect."""
    return replace(
        first_guess(structure, {}),
        latent=np.zeros(structure.size),
        information=sparse.csr_array((structure.size,) * 2),
    )


def _typical_sd(prior: Any) -> float:
    if prior.family == "lognormal":
        return float(np.exp(prior.location))
    return 0.7 * (1 / prior.arguments[0] if prior.family == "exponential" else prior.arguments[-1])
