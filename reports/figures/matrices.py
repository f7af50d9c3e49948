"""Statistics of pairs of labels, such as confusions, against their posterior predictions."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .style import COLOURS, GREY, label_ticks, panel

SIDE = 2.6  # inches


def plot_matrix(title: str, rows: Any, simulated: bool) -> Figure:
    """A disc with the area of each observed share, inside or around a ring with that of its prediction."""
    stimuli, responses = rows["series"].unique(), rows.sort_values("x")["label"].unique()
    x = pd.Index(responses).get_indexer(rows["label"])
    y = pd.Index(stimuli).get_indexer(rows["series"])
    dot = {"linestyle": "", "marker": "o"}
    key = [
        ("data", dot | {"color": COLOURS[5]}),
        ("data, missed", dot | {"color": COLOURS[4]}),
        ("predicted", dot | {"color": "black", "markerfacecolor": "none"}),
    ]
    longest = min(max(map(len, stimuli)), 9)
    figure, axes = panel(
        title, "Response", "Stimulus", key=key, height=SIDE, left=0.4 + 0.065 * longest, bottom=0.68,
        simulated=simulated,
    )  # fmt: skip
    full = (0.98 * 72 * SIDE / max(len(stimuli), len(responses))) ** 2
    colours = np.where(rows["outside"], COLOURS[4], COLOURS[5])
    axes.scatter(x, y, full * rows["observed"], c=colours.tolist(), linewidths=0)
    axes.scatter(x, y, full * rows["predicted"], facecolors="none", edgecolors="black", linewidths=0.6)
    label_ticks(axes.xaxis, dict(enumerate(responses)))
    label_ticks(axes.yaxis, dict(enumerate(stimuli)))
    axes.set(xlim=(-0.5, len(responses) - 0.5), ylim=(len(stimuli) - 0.5, -0.5))
    axes.grid(color=GREY, alpha=0.15, linewidth=0.5)
    axes.set_axisbelow(True)
    return figure
