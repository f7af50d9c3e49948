"""The page of `hickfit replicate`, and the 2009 paper's model figures, redrawn from simulations."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

from ...data.statistics.times import LEVEL_NAMES
from ...models import Known, Race
from ..blocks import Block, Gallery, figures, heading, note, page, table, text
from ..figures.style import COLOURS, k_ticks, look, panel
from ..spreadsheets import sheet_files
from .claims import LINEAR, Claim, claims
from .walk_claims import walk_claims
from .walk_figures import walk_figures

OBSERVER_NOTE = (
    f"A relation counts as linear from an R² of {LINEAR}. The heights in the worked examples appear only in "
    "a figure; these ones fit the printed values. The paper's data are not public, so its Figures 5 and 6, "
    "its tables and the top row of Figure 7 cannot be redrawn."
)
WALK_NOTE = (
    "The paper prints no numbers, and the verdicts on colour depend on hickfit's choice of angles. They are "
    "medians over nine settings: thresholds of 2, 4 and 8, with qualities of 0.4, 0.8 and 1.6. The others "
    "are at 4 and 0.8."
)
MODELS = ("known", "vague", "max-minus-next")
LABELS = {
    "k": "K",
    "log_k": "K (log scale)",
    "mean_steps": "Mean decision time (steps)",
    "sd_steps": "SD of decision time (steps)",
    "accuracy": "Accuracy",
    "bits": "Transmitted information (bits)",
    "quantiles": "Quantiles of decision time (steps)",
}


class Panel(NamedTuple):
    y: str
    x: str


FIGURES = {
    "2": (
        "Mean time and accuracy",
        [Panel("mean_steps", "k"), Panel("mean_steps", "log_k"), Panel("accuracy", "k")],
    ),
    "3": (
        "Distributions of time",
        [Panel("quantiles", "k"), Panel("quantiles", "log_k"), Panel("sd_steps", "mean_steps")],
    ),
    "7": ("Transmitted information", [Panel("bits", "log_k"), Panel("bits", "mean_steps")]),
}


def replication_files(simulations: pd.DataFrame, walks: pd.DataFrame, seed: int) -> dict[str, bytes]:
    gallery = Gallery(with_pdf=True)
    found = {2009: list(claims(simulations)), 2016: list(walk_claims(walks))}
    sections = {"The 2009 paper's claims": list(_claims(found[2009], OBSERVER_NOTE))}
    for number in ("2", "3", "4", "7"):
        sections[f"2009, Figure {number}"] = list(_figure(number, simulations, gallery))
    sections["The 2016 paper's claims"] = list(_claims(found[2016], WALK_NOTE))
    sections["2016, the figures"] = list(walk_figures(walks, gallery, seed))
    subtitle = (
        f"{simulations['decisions'].iloc[0]:,} decisions for each model, K and criterion of {Known.citation} "
        f"{walks['walks'].max():,} walks for each setting of {Race.citation} The seed was {seed}."
    )
    html = page(
        "The two papers, replicated",
        subtitle,
        "Every number from hickfit here is simulated or computed.",
        sections,
    )
    listed = pd.concat([pd.DataFrame(each).assign(paper=year) for year, each in found.items()])
    tables = {"simulations": simulations, "walks": walks, "claims": listed}
    return {"report.html": html, **sheet_files(tables), **gallery.files()}


def _claims(found: list[Claim], remark: str) -> Iterator[Block]:
    yield text(
        f"Of {len(found)} published numbers and claims about the models, "
        f"{sum(not each.agrees for each in found)} are not borne out."
    )
    yield note(f"hickfit follows the paper's equations, and is tuned to none of these claims. {remark}")
    rows = (
        [each.section, each.published, each.found, "agrees" if each.agrees else "DIFFERS"] for each in found
    )
    yield table(
        "▲ marks a discrepancy.",
        ["Section", "The paper", "hickfit", "Verdict"],
        rows,
        (not each.agrees for each in found),
    )


def _figure(number: str, simulations: Any, gallery: Gallery) -> Iterator[Block]:
    if number == "4":
        yield figures(
            [
                gallery.add(
                    _priors(), "The vague observer's two beta priors, centred on 0.35 and 0.5.", "figure-4"
                )
            ]
        )
        return
    title, panels = FIGURES[number]
    for model in MODELS:
        yield heading(f"{title}: {model}")
        rows = simulations[simulations["model"] == model]
        yield figures(
            gallery.add(
                _panel(model, rows, each),
                f"{LABELS[each.y]} against {LABELS[each.x]}, for {model}.",
                f"figure-{number}",
                model,
                *each,
            )
            for each in panels
        )


def _panel(model: str, simulations: Any, axes_of: Panel) -> Figure:
    runs, symbol = list(simulations.groupby("threshold")), "Δ" if model == "max-minus-next" else "c"
    key = [(f"{symbol} = {threshold:g}", look(at)) for at, (threshold, _) in enumerate(runs)]
    figure, axes = panel(model, LABELS[axes_of.x], LABELS[axes_of.y], key=key, simulated=True)
    for at, (_, rows) in enumerate(runs):
        for column in LEVEL_NAMES if axes_of.y == "quantiles" else [axes_of.y]:
            weight: dict[str, Any] = (
                {"linewidth": 0.6, "marker": ""}
                if column in LEVEL_NAMES and column != "50%"
                else {"linewidth": 1.4}
            )
            axes.plot(rows[axes_of.x.removeprefix("log_")], rows[column], markersize=3, **look(at) | weight)
    if axes_of.x.endswith("k"):
        k_ticks(axes, sorted(set(simulations["k"])), log=axes_of.x == "log_k")
    axes.set_ylim(0, 1 if axes_of.y == "accuracy" else None)
    return figure


def _priors() -> Figure:
    lines = [("target, Beta(50, 50)", 50, "-"), ("distractors, Beta(35, 65)", 35, ":")]
    key: list[Any] = [
        (label, {"color": colour, "linestyle": dash})
        for (label, _, dash), colour in zip(lines, COLOURS, strict=False)
    ]
    figure, axes = panel("Vague knowledge of the rates", "Rate", "Density", key=key, simulated=False)
    rates = np.linspace(0, 1, 300)
    for (_, alpha, _), (_, style) in zip(lines, key, strict=True):
        axes.plot(rates, stats.beta.pdf(rates, alpha, 100 - alpha), **style)
    return figure
