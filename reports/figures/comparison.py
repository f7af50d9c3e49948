"""Figures that compare models."""

from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure

from ...fitting.analysis.comparison import Fits, by_name, compare, compare_participants, gains
from .style import COLOURS, GREY, fit_title, k_ticks, look, panel, plain


def plot_comparison(fits: Fits, new_participants: bool = False) -> Figure:
    """Each model's elpd less the best model's, with two standard errors either side."""
    table, prefix = compare(fits), "new_" * new_participants
    gap, error = table[f"{prefix}elpd_diff"], table[f"{prefix}dse"]
    title = "Predicting new participants" if new_participants else "Predicting left-out trials"
    figure = _by_model(
        fits, table, title, "Difference in elpd (± 2 SE)", gap, gap - 2 * error, gap + 2 * error
    )
    figure.axes[0].axvline(0, color=GREY, linewidth=0.7)
    return figure


def plot_prevalence(fits: Fits) -> Figure:
    """The share of the population that follows each model, with its 95% interval."""
    table = compare_participants(fits)[1]
    figure = _by_model(
        fits,
        table,
        "How common each strategy is",
        "Share of the population",
        table["mean"],
        table["lower"],
        table["upper"],
    )
    figure.axes[0].set_xlim(-0.02, 1.02)
    return figure


def plot_gains(fits: Fits, by: Literal["k", "time"] = "time") -> Figure:
    """Where the best model gains: each rival's elpd less its own, per trial, by K or by response time."""
    table, named = gains(fits), by_name(fits)
    table, trials = table[table["by"] == by], next(iter(named.values())).trials
    rivals = list(dict.fromkeys(table["model"]))
    figure, axes = panel(
        f"Rivals against {fit_title(named[table['against'].iloc[0]])}",  # pyright: ignore[reportAttributeAccessIssue]
        "K" if by == "k" else f"Response time ({trials.design.time_unit}), in fifths",
        "elpd a trial (± 2 SE)",
        key=[(fit_title(named[name]), look(at)) for at, name in enumerate(rivals)],
        simulated=trials.source.simulated,
    )
    axes.axhline(0, color=GREY, linewidth=0.7)
    for at, name in enumerate(rivals):
        own = table[table["model"] == name]
        axes.errorbar(own["value"], own["elpd_diff"], 2 * own["dse"], linewidth=1, markersize=3.5, **look(at))
    if by == "k":
        k_ticks(axes, sorted(set(table["value"])), log=False)
    return figure


def _by_model(fits: Fits, table: Any, title: str, label: str, middle: Any, lower: Any, upper: Any) -> Figure:
    named, rows = by_name(fits), -np.arange(len(table))
    labels = [plain(name, 22) + "\n(NOT CONVERGED)" * (not named[name].converged) for name in table["model"]]
    simulated = named[table["model"].iloc[0]].trials.source.simulated
    longest = max(len(line) for label in labels for line in label.splitlines())
    figure, axes = panel(
        title,
        label,
        "",
        height=0.3 * len(table) + 0.3,
        left=0.15 + 0.068 * longest,
        bottom=0.56,
        simulated=simulated,
    )
    axes.hlines(rows, lower, upper, color=COLOURS[0], linewidth=1.5)
    axes.plot(middle, rows, "o", color=COLOURS[0], markersize=4.5)
    axes.set_yticks(rows, labels)
    axes.set_ylim(rows[-1] - 0.6, 0.6)
    axes.locator_params("x", nbins=4)
    return figure
