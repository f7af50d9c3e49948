"""One look for all figures: small panels that a page can lay out side by side or, on a phone, in a column."""

import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, NullLocator

from ...fitting.fits import Fit

# Okabe and Ito's palette, which people with any common colour blindness can tell apart
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "os^Dv<P"
GREY = "#777777"
WIDTH, FONT = 3.7, 8.5  # inches, points


def look(index: int) -> dict[str, Any]:
    return {
        "color": COLOURS[index % len(COLOURS)],
        "marker": MARKERS[(index + index // len(COLOURS)) % len(MARKERS)],
    }


def plain(text: object, width: int = 60) -> str:
    """The user's text, which matplotlib must not read as mathematics."""
    text = str(text)
    return (text if len(text) <= width else f"{text[: width - 1]}…").replace("$", r"\$")


def fit_title(fit: Fit) -> str:
    return fit.name + " (NOT CONVERGED)" * (not fit.converged)


def panel(
    title: str, x_label: str, y_label: str, *, simulated: bool,
    key: Sequence[tuple[str, dict[str, Any]]] = (),
    height: float = 1.9, left: float = 0.62, right: float = 0.14, bottom: float = 0.46,
) -> tuple[Figure, Axes]:  # fmt: skip
    """Margins are in inches, and fixed: automatic layout would triple the time that a report takes."""
    columns = max(1, min(len(key), int(54 / (max((len(label) for label, _ in key), default=0) + 6))))
    top = 0.3 + 0.17 * -(-len(key) // columns)
    total = height + top + bottom
    figure = Figure((WIDTH, total))
    axes = figure.add_axes((left / WIDTH, bottom / total, 1 - (left + right) / WIDTH, height / total))
    figure.text(
        0.02,
        1 - 0.08 / total,
        plain(title, 38 if simulated else 46),
        va="top",
        size=FONT + 0.5,
        weight="bold",
    )
    if simulated:
        figure.text(0.01, 0.04 / total, "simulated", size=FONT - 2, color=GREY)
    if key:
        handles = [Line2D([], [], markersize=4, linewidth=1.2, **style) for _, style in key]
        figure.legend(
            handles,
            [plain(label, 48).lstrip("_") for label, _ in key],
            loc="upper left",
            bbox_to_anchor=(0.01, 1 - 0.23 / total),
            ncols=columns,
            frameon=False,
            fontsize=FONT - 1,
            borderpad=0,
            borderaxespad=0.2,
            labelspacing=0.3,
            columnspacing=1.2,
            handlelength=1.8,
        )
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize=FONT - 0.5, length=2.5, pad=2)
    for axis, label in ((axes.xaxis, x_label), (axes.yaxis, y_label)):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_label_text(plain(label), size=FONT)
    axes.xaxis.set_label_coords(0.5, -(bottom - 0.22) / height)
    axes.yaxis.set_label_coords(-(left - 0.17) / (WIDTH - left - right), 0.5)
    axes.set_title("", y=1)  # a fixed place spares matplotlib from measuring everything to find one
    return figure, axes


def draw_bars(axes: Axes, x: Any, lower: Any, upper: Any, **style: Any) -> None:
    """Upright bars as one broken line, which is far smaller in SVG than a line for each."""
    ends = np.column_stack([lower, upper, np.full(len(x), np.nan)]).ravel()
    axes.plot(np.repeat(x, 3), ends, **style)


def name_ticks(axes: Axes, labels: Sequence[str]) -> None:
    """Categories along x, from 0. A name that all share, as in "jitter = 15", moves to the axis."""
    named = re.compile(r"(?:^|(?<=, ))([^,=]+) = ")
    width, names = max(44 // len(labels), 7), {tuple(named.findall(label)) for label in labels}
    if len(names) == 1 and (shared := names.pop()):
        axes.xaxis.set_label_text(plain(", ".join(shared)))
        labels = [named.sub("", label) for label in labels]
    axes.set_xticks(
        range(len(labels)),
        [plain(textwrap.fill(label, width, max_lines=3, placeholder="…")) for label in labels],
    )
    axes.tick_params("x", labelsize=FONT - 0.5 - 1.5 * (len(labels) > 4))
    axes.set_xlim(-0.5, len(labels) - 0.5)


def label_ticks(axis: Axis, labels: Mapping[Any, str]) -> None:
    """The user's labels at their places, turned where they would not fit side by side."""
    names = [plain(label, 9) for label in labels.values()]
    crowded = axis is axis.axes.xaxis and len(names) * (max(map(len, names)) + 1) > 44
    step = -(-len(names) // 24)
    axis.set_ticks(
        list(labels)[::step], names[::step], rotation=90 * crowded, size=FONT - 0.5 - 1.5 * crowded
    )


def k_ticks(axes: Axes, ks: Sequence[float], log: bool) -> None:
    if log:
        axes.set_xscale("log", base=2)
        axes.xaxis.set_minor_locator(NullLocator())
    shown = (
        ks
        if len(ks) <= 7
        else [
            k
            for k in ks
            if k in ((2, 3, 4, 6, 8, 12, 16, 24, 32) if log else range(0, 33, 2 + 2 * (ks[-1] > 16)))
        ]
    )
    axes.set_xticks(shown, [f"{k:g}" for k in shown])
