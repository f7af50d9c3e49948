"""Figures of recovery, calibration and planning. Each takes rows of the tables of the same name."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from ...data.arrays import Floats, Ints
from ...fitting.recovery.repeats import RANKED
from ...fitting.recovery.uniformity import band, ecdf_counts
from ..figures.style import COLOURS, FONT, GREY, look, panel, plain

MOST_POINTS, MOST_BARS = 500, 120


def plot_recovery(estimates: pd.DataFrame, title: str, scale: str) -> Figure:
    """True against estimated values of one quantity, with 90% intervals where there is room for them."""
    shown = estimates.sample(min(len(estimates), MOST_POINTS), random_state=0)
    styles = {
        True: {"color": COLOURS[0], "marker": "o", "linestyle": "", "alpha": 0.6},
        False: {"color": COLOURS[1], "marker": "x", "linestyle": ""},
    }
    key = [] if shown["converged"].all() else [("not converged", styles[False])]
    figure, axes = panel(title, f"True {scale}", "Posterior mean", simulated=True, key=key)
    for converged, style in styles.items():
        own = shown[shown["converged"] == converged]
        if len(shown) <= MOST_BARS:
            axes.vlines(
                own["true"], own["lower"], own["upper"], color=style["color"], linewidth=0.6, alpha=0.35
            )
        axes.plot(own["true"], own["mean"], markersize=2.5 if converged else 4, **style)
    ends = [shown[["true", "mean"]].min(axis=None), shown[["true", "mean"]].max(axis=None)]
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    return figure


def plot_ranks(ranks: Ints, title: str, level: float) -> Figure:
    """The ranks' ECDF less the uniform one, in the band that uniform ranks leave with chance `level`."""
    bins, count = RANKED + 1, len(ranks)
    figure, axes = panel(title, "Rank of the truth, as a share", "ECDF − uniform", simulated=True, height=1.4)
    at = np.arange(1, bins) / bins
    lower, upper = band(count, bins, level)
    counts = ecdf_counts(ranks, bins)
    axes.fill_between(at, lower / count - at, upper / count - at, color="#e4e7ea", linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.7)
    strays = bool(((counts < lower) | (counts > upper)).any())
    axes.plot(at, counts / count - at, color=COLOURS[strays], linewidth=1.2)
    axes.set_xlim(0, 1)
    return figure


def plot_confusion(confusion: pd.DataFrame) -> Figure:
    """The share of each model's experiments in which each model predicted best."""
    rows = list(dict.fromkeys(confusion["model"]))
    columns = list(dict.fromkeys([*rows, *confusion["chosen"]]))
    shares = confusion.pivot_table("share", "model", "chosen").reindex(index=rows, columns=columns)
    figure, axes = _matrix("Model recovery", shares.to_numpy(), rows, columns, "Blues", 0, "{:.0%}")
    axes.xaxis.set_label_text("Predicted best")
    axes.yaxis.set_label_text("Simulated from")
    return figure


def plot_trade_offs(correlations: Floats, names: Sequence[str], title: str) -> Figure:
    """The lower triangle of a matrix of posterior correlations."""
    lower = np.where(np.tri(len(names), k=-1, dtype=bool), correlations, np.nan)[1:, :-1]
    return _matrix(title, lower, names[1:], names[:-1], "RdBu_r", -1, "{:.1f}")[0]


def _matrix(
    title: str, values: Floats, rows: Sequence[str], columns: Sequence[str], colours: str, lowest: float,
    form: str,
) -> tuple[Figure, Axes]:  # fmt: skip
    room = 0.062 * min(max(map(len, [*rows, *columns])), 22)
    size = FONT - 1 - 1.5 * (len(columns) > 7)
    figure, axes = panel(title, "", "", simulated=True, left=room + 0.4, bottom=0.75 * room + 0.45)
    axes.pcolormesh(values, cmap=colours, vmin=lowest, vmax=1, edgecolors="white", linewidth=0.5)
    for (row, column), value in np.ndenumerate(values if len(columns) <= 10 else np.empty((0, 0))):
        if np.isfinite(value):
            label = form.format(value).replace("-0.0", "0.0").replace("-", "−")
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column + 0.5, row + 0.5, label, ha="center", va="center", size=size, color=colour)
    slanted = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(np.arange(len(columns)) + 0.5, [plain(each, 22) for each in columns], **slanted)
    axes.set_yticks(np.arange(len(rows)) + 0.5, [plain(each, 22) for each in rows])
    axes.tick_params(labelsize=size, length=0)
    axes.spines[:].set_visible(False)
    axes.invert_yaxis()
    return figure, axes


def plot_designs(
    rows: pd.DataFrame, column: str, title: str, y_label: str, target: float | None = None
) -> Figure:
    """A measure against trials, for each number of participants. With a `target` it is a chance."""
    sizes, counts = sorted(set(rows["participants"])), sorted(set(rows["trials"]))
    key = [(f"{size:,} people", look(at)) for at, size in enumerate(sizes)]
    figure, axes = panel(title, "Trials a participant", y_label, simulated=True, key=key)
    for at, size in enumerate(sizes):
        own = rows[rows["participants"] == size]
        place = own["trials"] * 1.03 ** (at - (len(sizes) - 1) / 2)
        axes.plot(place, own[column], markersize=4, linewidth=1.2, **look(at))
        if target is not None:
            axes.vlines(place, own["lower"], own["upper"], color=look(at)["color"], linewidth=0.7)
    axes.set_xscale("log")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_xticks(counts, [f"{count:,}" for count in counts])
    axes.set_xlim(counts[0] / 1.25, counts[-1] * 1.25)
    axes.set_ylim(0, 1.03 if target is not None else 1.08 * rows[column].max())
    if target is not None:
        axes.axhline(target, color=GREY, linewidth=0.7, linestyle="--")
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure
