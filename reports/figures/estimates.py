"""Figures of one model's estimates."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data import InputError
from ...data.problems import suggest
from ...data.reading.files import cell_text
from ...fitting.analysis import efficiency, estimates, sensitivity
from ...fitting.fits import Fit
from ..wording import number
from .style import COLOURS, FONT, GREY, draw_bars, fit_title, look, panel, plain

MOST_CONDITIONS = 8


def condition_names(labels: Any) -> list[str]:
    """One name for each row of a table of predictors."""

    def name(column: str, value: Any) -> str:
        return value if isinstance(value, str) else f"{column} = {cell_text(float(f'{value:.3g}'))}"

    return [
        ", ".join(name(*pair) for pair in row.items() if not pd.isna(pair[1]))
        for row in labels.to_dict("records")
    ] or [""] * len(labels)


def predictors_in(table: Any) -> list[str]:
    """The columns of an estimates table that hold predictors."""
    columns = list(table.columns)
    return [
        name
        for name in columns[columns.index("parameter") + 1 : columns.index("mean")]
        if table[name].notna().any()
    ]


def plot_participants(fit: Fit, parameter: str) -> Figure:
    """Each participant's estimate and 95% interval, in rising order, with the median participant as a line.

    With more than four conditions, the first and last of each factor's combinations stand for the rest.
    """
    people, typical = estimates.participant_table(fit), estimates.condition_table(fit)
    if parameter not in set(people["parameter"]):
        raise InputError(
            f"'{parameter}' does not vary by participant. {suggest(parameter, people['parameter'].unique())}"
        )
    people, typical = (table[table["parameter"] == parameter] for table in (people, typical))
    columns = [name for name in predictors_in(people) if set(people[name]) <= set(typical[name])]
    people, typical = (table.assign(condition=condition_names(table[columns])) for table in (people, typical))
    conditions = list(typical["condition"].unique())
    if len(conditions) > 4:
        half = len(conditions) // 2
        conditions = [conditions[at] for at in (0, half - 1, half, -1)]
    order = people.groupby("participant")["mean"].mean().sort_values().index
    pooled = people["shrinkage"].median()
    figure, axes = panel(
        f"{parameter}: {fit_title(fit)}" if fit.converged else f"NOT CONVERGED: {parameter}",
        "Participants, in order" + ("" if np.isnan(pooled) else f" (shrinkage {pooled:.0%})"),
        people["unit"].iloc[0],
        key=[(name, look(at)) for at, name in enumerate(conditions) if name],
        simulated=fit.trials.source.simulated,
        bottom=0.68,
    )
    for at, name in enumerate(conditions):
        style = look(at)
        _draw_people(
            axes, people[people["condition"] == name], order, style, 0.18 * (at - (len(conditions) - 1) / 2)
        )
        axes.axhline(
            typical.loc[typical["condition"] == name, "mean"].mean(), color=style["color"], linewidth=0.6
        )
    _name_people(axes, order)
    return figure


def plot_efficiency(fit: Fit) -> Figure:
    """Each participant's slowdown and 95% interval, in rising order, with the ideal observer as a line."""
    people = efficiency.efficiency_table(fit)
    order = pd.Index(people.sort_values("mean")["participant"])
    figure, axes = panel(
        f"Slowdown: {fit_title(fit)}" if fit.converged else "NOT CONVERGED: slowdown",
        "Participants, in order",
        "Steps over the ideal's",
        key=[("ideal observer at the same accuracy", {"color": GREY})],
        simulated=fit.trials.source.simulated,
        bottom=0.68,
    )
    _draw_people(axes, people, order, look(0))
    axes.axhline(1, color=GREY, linewidth=0.8)
    _name_people(axes, order)
    return figure


def _draw_people(axes: Axes, rows: Any, order: pd.Index, style: dict[str, Any], shift: float = 0.0) -> None:
    x, dense = order.get_indexer(rows["participant"]) + shift, len(order) > 150
    faint = {"color": style["color"], "alpha": 0.45, "linewidth": 0.8, "rasterized": dense}
    draw_bars(axes, x, rows["lower"], rows["upper"], **faint)
    axes.plot(x, rows["mean"], linestyle="", markersize=2.6, markeredgewidth=0, rasterized=dense, **style)


def _name_people(axes: Axes, order: pd.Index) -> None:
    axes.set_xticks([])
    if len(order) <= 45:
        for at, name in enumerate(order):
            axes.text(
                at,
                -0.02,
                plain(name, 8),
                transform=axes.get_xaxis_transform(),
                rotation=90,
                ha="center",
                va="top",
                size=FONT - 3,
            )


def plot_curves(fit: Fit) -> list[Figure]:
    """The functions that the model implies for the median participant, such as threshold over time."""
    figures = []
    for curve, labels in estimates.curves(fit):
        names, summary = condition_names(labels), estimates.summarise(curve.y)
        shown = np.unique(np.linspace(0, len(names) - 1, MOST_CONDITIONS).round().astype(int))
        # Colour follows the first predictor and dashes the rest, so that a row of K reads as one family.
        first = pd.factorize(labels.iloc[shown, 0])[0] if labels.shape[1] > 1 else np.arange(len(shown))
        dashes = pd.Series(first).groupby(first).cumcount()
        styles = [
            {"color": look(int(own))["color"], "linestyle": ("-", "--", "-.", ":")[dash % 4]}
            for own, dash in zip(first, dashes, strict=True)
        ]
        key = [(names[row], style) for row, style in zip(shown, styles, strict=True) if names[row]]
        title = curve.title if fit.converged else f"NOT CONVERGED: {curve.title}"
        figure, axes = panel(
            title, curve.x_label, curve.y_label, key=key, simulated=fit.trials.source.simulated
        )
        for row, style in zip(shown, styles, strict=True):
            axes.fill_between(
                curve.x,
                summary["lower"][row],
                summary["upper"][row],
                color=style["color"],
                alpha=0.13,
                linewidth=0,
            )
            axes.plot(curve.x, summary["mean"][row], linewidth=1.1, **style)
        figures.append(figure)
    return figures


def plot_priors(fit: Fit) -> Figure:
    """Prior against posterior for each group-level parameter, each on its own link scale."""
    found = sensitivity.marginals(fit, fit.draws.thin(estimates.MOST_DRAWS))[:40]
    key = [("prior", {"color": GREY}), ("posterior", {"color": COLOURS[0]})]
    title = "Prior and posterior" if fit.converged else "NOT CONVERGED: prior and posterior"
    figure, axes = panel(
        title,
        "",
        "",
        key=key,
        height=0.42 * len(found),
        left=0.1,
        bottom=0.18,
        simulated=fit.trials.source.simulated,
    )
    axes.set(xlim=(0, 1), ylim=(1 - len(found) - 0.3, 0.75))
    axes.set_axis_off()
    for row, each in enumerate(found):
        prior = each.prior.distribution()
        low = 0 if each.term.startswith("sd(") else min(prior.ppf(0.02), each.draws.min())
        high = max(prior.ppf(0.98), each.draws.max())
        counts, edges = np.histogram(each.draws, 20)
        x = np.linspace(low, high, 60)
        places = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
        for at, heights, colour in ((x, prior.pdf(x), GREY), (places, np.pad(counts, 1), COLOURS[0])):
            axes.fill_between(
                0.5 + 0.5 * (at - low) / (high - low),
                -row,
                0.62 * heights / heights.max() - row,
                color=colour,
                alpha=0.35 if colour == GREY else 0.9,
                linewidth=0.4,
            )
        axes.text(
            0, 0.2 - row, f"{plain(each.parameter, 28)}\n{plain(each.term, 33)}", size=FONT - 2, va="center"
        )
        for place, value, side in ((0.5, low, "left"), (1, high, "right")):
            axes.text(place, -row - 0.04, number(value, 2), size=FONT - 3, ha=side, va="top", color=GREY)
    return figure
