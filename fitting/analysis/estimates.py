"""Tables of estimates. Intervals are central and hold 95%."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ...data import InputError
from ...data.arrays import Floats, Ints, distinct_rows
from ...data.columns import find_column
from ...models.base import Curve, Derived
from ..contrasts import Contrast
from ..convergence import array_stats
from ..fits import Fit

INTERVAL = (0.025, 0.975)
MOST_DRAWS, CURVE_DRAWS = 4000, 400
MOST_LEVELS = 12  # a numeric predictor with more values is held at its mean
OWN_COLUMNS = (
    "model",
    "parameter",
    "mean",
    "sd",
    "lower",
    "upper",
    "unit",
    "shrinkage",
    "converged",
    "simulated",
)


def summarise(draws: Floats) -> dict[str, Floats]:
    """Along the first axis."""
    lower, upper = np.quantile(draws, INTERVAL, axis=0)
    return {"mean": draws.mean(axis=0), "sd": draws.std(axis=0, ddof=1), "lower": lower, "upper": upper}


def group_table(fit: Fit) -> pd.DataFrame:
    """Coefficients as lme4 defines them, and the SDs and correlations of effects, on the link scale."""
    frames = []
    for name, named in fit.structure.named.items():
        if named.terms:
            draws, axes = fit.posterior[name].to_numpy(), {"chain_axis": 0, "draw_axis": 1}
            with np.errstate(all="ignore"):
                checks = {
                    "r_hat": array_stats.rhat(draws, **axes),
                    "ess_bulk": array_stats.ess(draws, **axes),
                }
            summary = summarise(draws.reshape(-1, draws.shape[-1]))
            link = fit.structure.regressions[named.parameter].parameter.link
            frames.append(
                pd.DataFrame(
                    {"parameter": named.parameter, "term": named.terms, **summary, **checks, "link": link}
                )
            )
    order = list(fit.structure.regressions)
    table = pd.concat(frames, ignore_index=True)
    return stamp(
        fit, table.iloc[np.argsort([order.index(name) for name in table["parameter"]], kind="stable")]
    )


def participant_table(fit: Fit) -> pd.DataFrame:
    """Each participant's parameters in natural units, in each condition that the formula tells apart.

    `shrinkage` is the posterior variance over the variance between participants: 0 where a participant's own
    trials decide the estimate, and 1 where the group's do.
    """
    structure, frames = fit.structure, []
    alone = len(fit.trials.design.participants) == 1
    for name, unit, needs, compute in _quantities(fit):
        if alone or any(
            structure.regressions[each].effects for each in needs if each in structure.regressions
        ):
            rows = Rows(fit, needs, personal=True)
            columns = summarise(compute(*map(rows.values, needs)))
            shrinkage = rows.shrinkage(name) if name in needs else np.nan
            frames.append(rows.labels.assign(parameter=name, **columns, unit=unit, shrinkage=shrinkage))
    return _gather(
        fit, frames, ["participant", "parameter"], ["mean", "sd", "lower", "upper", "unit", "shrinkage"]
    )


def condition_table(fit: Fit) -> pd.DataFrame:
    """The median participant's parameters in natural units: the group's mean, back-transformed."""
    frames = []
    for name, unit, needs, compute in _quantities(fit):
        rows = Rows(fit, needs, personal=False)
        frames.append(
            rows.labels.assign(parameter=name, **summarise(compute(*map(rows.values, needs))), unit=unit)
        )
    return _gather(fit, frames, ["parameter"], ["mean", "sd", "lower", "upper", "unit"])


def contrast_table(fit: Fit, contrasts: Mapping[str, Contrast]) -> pd.DataFrame:
    """Differences for the median participant, in natural units, averaged over other predictors."""
    structure, table, rows = fit.structure, fit.trials.design.table, []
    for name, contrast in contrasts.items():
        if contrast.applies_to(structure.regressions, table):
            regression = structure.regressions[contrast.parameter]
            coefficients = fit.draws.thin(MOST_DRAWS).latent[:, structure.slices[contrast.parameter]]
            sides = []
            for matrix in map(regression.centred, contrast.tables(table)):
                first, index = distinct_rows(matrix)
                weights = np.bincount(index) / len(index)
                sides.append(
                    np.array(
                        [
                            regression.parameter.from_link(matrix[first] @ draw) @ weights
                            for draw in coefficients
                        ]
                    )
                )
            difference = sides[0] - sides[1]
            about = {
                "contrast": name,
                "parameter": contrast.parameter,
                "of": sides[0].mean(),
                "minus": sides[1].mean(),
            }
            rows.append(
                about
                | summarise(difference)
                | {"p_above_zero": (difference > 0).mean(), "unit": regression.parameter.unit}
            )
    columns = ["contrast", "parameter", "of", "minus", "mean", "sd", "lower", "upper", "p_above_zero", "unit"]
    return stamp(fit, pd.DataFrame(rows, columns=columns))


def main_contrasts(fit: Fit) -> dict[str, Contrast]:
    """For each predictor: every level against the first, or its highest value against its lowest."""
    table, contrasts = fit.trials.design.table, {}
    for parameter, regression in fit.structure.regressions.items():
        for name in regression.predictors:
            column = table[find_column(name, table.columns)]
            levels = column.dropna().drop_duplicates().sort_values().tolist()
            numeric = pd.api.types.is_numeric_dtype(column)
            for level in levels[-1:] if numeric else levels[1:MOST_LEVELS]:
                sides = [f"{each:g}" if numeric else each for each in (level, levels[0])]
                contrast = Contrast(parameter=parameter, of={name: level}, minus={name: levels[0]})
                with suppress(InputError):  # moving one column alone may give a level that no trial had
                    if contrast.applies_to(fit.structure.regressions, table):
                        contrasts[f"{parameter} at {name} = {sides[0]}, against {sides[1]}"] = contrast
    return contrasts


def curves(fit: Fit) -> list[tuple[Curve, pd.DataFrame]]:
    """What the model offers to draw for the median participant, with the labels of the conditions."""
    names = [parameter.name for parameter in fit.structure.parameters]
    rows = Rows(fit, names, personal=False)
    values = {name: rows.values(name) for name in names}
    found = [(curve, rows.labels) for curve in fit.model.curves(fit.trials, values)]
    design = fit.trials.design
    rows = Rows(fit, names, personal=False, also=fit.model.condition_columns(design), draws=CURVE_DRAWS)
    values, examples = {name: rows.values(name) for name in names}, design.take(rows.example)
    return found + [
        (curve, rows.labels) for curve in fit.model.curves_by_condition(fit.trials, examples, values)
    ]


def cautions(fit: Fit) -> list[str]:
    """What the model has to say about the posterior, judged on a sample of the participants' cells."""
    structure = fit.structure
    cells = np.unique(np.linspace(0, len(structure.cells) - 1, 100).astype(int))
    values = np.array([structure.values(latent)[cells] for latent in fit.draws.thin(300).latent])
    return fit.model.cautions(
        fit.trials, {each.name: values[..., at] for at, each in enumerate(structure.parameters)}
    )


class Rows:
    """The rows of a table: sets of trials over which some parameters' links are averaged.

    They are split by those parameters' predictors, and `also` by some columns. `example` has a trial of each.
    """

    def __init__(
        self,
        fit: Fit,
        parameters: Sequence[str],
        personal: bool,
        also: Sequence[str] = (),
        draws: int = MOST_DRAWS,
    ) -> None:
        self.fit = fit
        self.personal = personal
        self.draws = fit.draws.thin(draws)
        design = fit.trials.design
        regressions = [
            fit.structure.regressions[name] for name in parameters if name in fit.structure.regressions
        ]
        columns = {
            name: design.table[find_column(name, design.table.columns)]
            for each in regressions
            for name in each.predictors
        }
        split = [find_column(name, design.table.columns) for name in also]
        present = {column.name for column in columns.values()}
        columns |= {name: design.table[name] for name in split if name not in present}
        if personal:
            columns.pop("participant", None)
        held = [
            name
            for name, column in columns.items()
            if name.lower() != "k"
            and column.name not in split
            and pd.api.types.is_numeric_dtype(column)
            and column.nunique() > MOST_LEVELS
        ]
        codes: list[Ints] = [
            pd.factorize(column, sort=True)[0] for name, column in columns.items() if name not in held
        ]
        first, self.index = distinct_rows(np.column_stack([design.participant * personal, *codes]))
        self.example = first
        shares = 1 / np.bincount(self.index)[self.index]
        self.average = sparse.csr_array((shares, (self.index, np.arange(len(design)))))
        labels: dict[str, Any] = (
            {"participant": design.table["participant"].to_numpy()[first]} if personal else {}
        )
        labels |= {
            name: self.average @ column.to_numpy(float) if name in held else column.to_numpy()[first]
            for name, column in columns.items()
        }
        self.labels = pd.DataFrame(labels, index=range(len(first)))
        self.labels.columns = [f"{name}_predictor" if name in OWN_COLUMNS else name for name in labels]

    def _weights(self, name: str) -> Any:
        """The matrix from the latent vector to each row's link."""
        structure, cell = self.fit.structure, self.fit.structure.cells.index
        column = [each.name for each in structure.parameters].index(name)
        return self.average @ structure.matrix[cell * len(structure.parameters) + column]

    def _links(self, name: str) -> Floats:
        used = self.fit.structure.size if self.personal else self.fit.structure.coefficients
        return self.draws.latent[:, :used] @ self._weights(name)[:, :used].T

    def values(self, name: str) -> Floats:
        """Shaped (draws, rows)."""
        structure = self.fit.structure
        if name in structure.fixed:
            count = len(self.draws.latent)
            return np.broadcast_to(self.average @ structure.fixed[name], (count, len(self.labels)))
        return structure.regressions[name].parameter.from_link(self._links(name))

    def shrinkage(self, name: str) -> Floats:
        structure, draws = self.fit.structure, self.draws
        covariances = structure.covariances(
            np.sqrt((draws.sd**2).mean(axis=0)), draws.correlation.mean(axis=0)
        )
        weights, between = self._weights(name), np.zeros(len(self.labels))
        for group, covariance in zip(structure.groups, covariances, strict=True):
            own = weights[:, group.start : group.end]
            between += (
                (own @ sparse.kron(sparse.eye_array(len(group.levels)), covariance)).multiply(own).sum(axis=1)
            )
        return np.minimum(self._links(name).var(axis=0) / np.where(between > 0, between, np.nan), 1)


def _quantities(fit: Fit) -> Iterator[tuple[str, str, tuple[str, ...], Any]]:
    regressions = fit.structure.regressions
    plain = [
        Derived(name, "", each.parameter.unit, (name,), lambda value: value)
        for name, each in regressions.items()
    ]
    for each in (*plain, *fit.model.derived(fit.trials.design)):
        if regressions.keys() & each.needs:
            yield each.name, each.unit, each.needs, each.compute


def _gather(fit: Fit, frames: list[pd.DataFrame], first: list[str], last: list[str]) -> pd.DataFrame:
    table = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=first + last)
    return stamp(fit, table[[*first, *(name for name in table if name not in first + last), *last]])


def stamp(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    """Every row says which fit it is from, and whether that can be trusted."""
    table = table.assign(model=fit.name, converged=fit.converged).reset_index(drop=True)
    return table[["model", *(name for name in table if name != "model")]]
