"""All of a model's regressions as one sparse linear map, from coefficients and effects to cells.

The latent vector holds every coefficient, then each group's effects, level by level.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ...data import Trials
from ...data.arrays import Floats, Ints, distinct_rows, offsets_of
from ...models import Model
from ...models.likelihood import Cells
from ...models.parameters import Parameter
from .priors import Prior
from .regression import Effects, Regression, resolve, sd_name


@dataclass(frozen=True, eq=False)
class Group:
    """One grouping's effects on all parameters. They fill the latent vector from `start`."""

    name: str
    members: list[tuple[str, Effects]]
    start: int

    @property
    def levels(self) -> list[str]:
        return self.members[0][1].levels

    @property
    def width(self) -> int:
        return sum(len(effects.block) for _, effects in self.members)

    @property
    def end(self) -> int:
        return self.start + len(self.levels) * self.width

    @cached_property
    def block(self) -> Ints:
        """For each effect, the first of those that it is correlated with."""
        starts = offsets_of(np.array([len(effects.block) for _, effects in self.members]))
        return np.concatenate(
            [
                start + np.array(effects.block)
                for start, (_, effects) in zip(starts, self.members, strict=False)
            ]
        )

    @property
    def pairs(self) -> list[tuple[int, int]]:
        return [(row, column) for row in range(self.width) for column in range(self.block[row], row)]


@dataclass(frozen=True, eq=False)
class Named:
    """A variable of the posterior: `index` into one of the flat arrays of `Draws`, with its labels."""

    parameter: str
    source: str
    index: Ints
    coords: dict[str, list[str]]
    terms: list[str]  # as tables name them; none for the effects of single levels


class Draws(NamedTuple):
    """Flat draws, along any leading axes."""

    latent: Any
    sd: Any
    correlation: Any

    def thin(self, count: int) -> Draws:
        """At most `count` of the chains' draws, evenly spaced, along one axis."""
        chains, length = self.latent.shape[:2]
        rows = np.unique(np.linspace(0, chains * length - 1, count).astype(int))
        return Draws(*(part[rows // length, rows % length] for part in self))


class Structure:
    def __init__(self, model: Model, trials: Trials) -> None:
        self.model, resolved = model, resolve(model, trials)
        self.parameters: tuple[Parameter, ...] = model.parameters(trials.design)
        self.regressions = {name: each for name, each in resolved.items() if isinstance(each, Regression)}
        self.fixed = {name: each for name, each in resolved.items() if not isinstance(each, Regression)}
        starts = offsets_of(np.array([len(each.priors) for each in self.regressions.values()]))
        self.slices = {name: slice(*starts[at : at + 2]) for at, name in enumerate(self.regressions)}
        self.coefficients = self.size = int(starts[-1])

        members: dict[str, list[tuple[str, Effects]]] = {}
        for name, regression in self.regressions.items():
            for effects in regression.effects:
                members.setdefault(effects.group, []).append((name, effects))
        self.groups: list[Group] = []
        for name in sorted(members, key=lambda name: len(members[name][0][1].levels)):
            self.groups.append(Group(name, members[name], self.size))
            self.size = self.groups[-1].end

        everything = [effects for group in members.values() for _, effects in group]
        keys = [trials.design.participant, model.conditions(trials.design), *self.fixed.values()]
        keys += [each.columns.matrix for each in (*self.regressions.values(), *everything)]
        example, index = distinct_rows(np.column_stack([*keys, *(effects.level for effects in everything)]))
        values = [
            self.fixed[each.name][example] if each.name in self.fixed else np.full(len(example), each.typical)
            for each in self.parameters
        ]
        free = np.array([each.name in self.regressions for each in self.parameters])
        self.cells = Cells(index, example, np.column_stack(values), free)

    @cached_property
    def matrix(self) -> Any:
        """Row cell · P + p gives parameter p of a cell on its link scale, or is empty if p is fixed."""
        example, order = self.cells.example, {each.name: at for at, each in enumerate(self.parameters)}
        blocks = []
        for name, regression in self.regressions.items():
            columns = np.arange(self.coefficients)[self.slices[name]]
            blocks.append((name, columns[None], regression.columns.matrix[example] - regression.centre))
        for group in self.groups:
            at = group.start
            for name, effects in group.members:
                columns = at + effects.level[example, None] * group.width + np.arange(len(effects.block))
                blocks.append((name, columns, effects.columns.matrix[example]))
                at += len(effects.block)
        cell = np.arange(len(example))[:, None] * len(order)
        entries = [
            np.broadcast_arrays(cell + order[name], columns, values) for name, columns, values in blocks
        ]
        rows, columns, values = (
            np.concatenate([entry[part].ravel() for entry in entries]) for part in range(3)
        )
        matrix = sparse.csr_array((values, (rows, columns)), shape=(len(example) * len(order), self.size))
        matrix.eliminate_zeros()
        return matrix

    def links(self, latent: Floats) -> Floats:
        """Every cell's free parameters on their link scales, shaped (…, cells, parameters)."""
        flat = (self.matrix @ latent.reshape(-1, self.size).T).T
        return flat.reshape(*latent.shape[:-1], *self.cells.fixed.shape)

    def natural(self, links: Floats) -> Floats:
        values = np.empty(links.shape)
        for at, parameter in enumerate(self.parameters):
            values[..., at] = (
                parameter.from_link(links[..., at]) if self.cells.free[at] else self.cells.fixed[:, at]
            )
        return values

    def values(self, latent: Floats) -> Floats:
        """Every cell's parameters in natural units."""
        return self.natural(self.links(latent))

    @property
    def coefficient_priors(self) -> list[Prior]:
        return [prior for regression in self.regressions.values() for prior in regression.priors]

    @property
    def sd_priors(self) -> list[Prior]:
        return [prior for group in self.groups for _, effects in group.members for prior in effects.sd_priors]

    @property
    def partial_shapes(self) -> Floats:
        """LKJ(η) is independent Beta(a, a) partial correlations on a C-vine (Lewandowski et al., 2009)."""
        shapes = []
        for group in self.groups:
            etas = [
                effects.correlation_prior.arguments[0] for _, effects in group.members for _ in effects.block
            ]
            sizes = np.bincount(group.block)[group.block]
            shapes += [
                etas[row] + (sizes[row] - 2 - column + group.block[row]) / 2 for row, column in group.pairs
            ]
        return np.array(shapes, float)

    @cached_property
    def uncentre(self) -> Floats:
        """The matrix that turns rows of the sampler's coefficients into lme4's."""
        matrix = np.eye(self.coefficients)
        for name, regression in self.regressions.items():
            matrix[self.slices[name], self.slices[name].start] -= regression.centre
        return matrix

    @cached_property
    def named(self) -> dict[str, Named]:
        """The posterior's variables: `threshold`, `threshold_participant`, and its `_sd` and `_cor`."""
        named = {}
        for name, regression in self.regressions.items():
            terms = regression.columns.names
            index = np.arange(self.coefficients)[self.slices[name]]
            named[name] = Named(name, "coefficients", index, {f"{name}_term": terms}, terms)
        sds = correlations = 0
        for group in self.groups:
            dimension, at = re.sub(r"\W+", "_", group.name), 0
            dimension += "_level" * (dimension in ("chain", "draw", "term", "trial") or dimension in named)
            for name, effects in group.members:
                stem = f"{name}_{dimension}"
                terms = effects.columns.names
                width = len(effects.block)
                coords = {f"{stem}_term": terms}
                index = (
                    group.start + at + np.arange(len(group.levels))[:, None] * group.width + np.arange(width)
                )
                named[stem] = Named(name, "latent", index, {dimension: group.levels, **coords}, [])
                titles = [sd_name(term, group.name) for term in terms]
                named[f"{stem}_sd"] = Named(name, "sd", sds + np.arange(width), coords, titles)
                if pairs := [
                    f"{terms[column - at]}, {terms[row - at]}"
                    for row, column in group.pairs
                    if at <= row < at + width
                ]:
                    titles = [f"cor({pair} | {group.name})" for pair in pairs]
                    index = correlations + np.arange(len(pairs))
                    named[f"{stem}_cor"] = Named(name, "correlation", index, {f"{stem}_pair": pairs}, titles)
                at, sds, correlations = at + width, sds + width, correlations + len(pairs)
        return named

    def label(self, draws: Draws) -> dict[str, Any]:
        """Flat draws, as arrays or PyTensor variables, by name."""
        flat = draws._asdict() | {"coefficients": draws.latent[..., : self.coefficients] @ self.uncentre}
        return {name: flat[each.source][..., each.index] for name, each in self.named.items()}

    def flatten(self, labelled: Mapping[str, Floats]) -> Draws:
        """The inverse of `label`."""
        leading = labelled[next(iter(self.named))].shape[:-1]
        sizes = {"latent": self.size, "sd": len(self.sd_priors), "correlation": len(self.partial_shapes)}
        flat = {source: np.empty((*leading, size)) for source, size in sizes.items()}
        for name, each in self.named.items():
            flat.get(each.source, flat["latent"])[..., each.index] = labelled[name]
        flat["latent"][..., : self.coefficients] = flat["latent"][..., : self.coefficients] @ np.linalg.inv(
            self.uncentre
        )
        return Draws(**flat)

    def covariances(self, sd: Floats, correlation: Floats) -> list[Floats]:
        """Each group's covariance matrix, from one draw."""
        matrices, sds, correlations = [], iter(sd), iter(correlation)
        for group in self.groups:
            matrix, scale = np.eye(group.width), np.fromiter(sds, float, group.width)
            for row, column in group.pairs:
                matrix[row, column] = matrix[column, row] = next(correlations)
            matrices.append(matrix * np.outer(scale, scale))
        return matrices
