"""Observed statistics (points) against their posterior predictions (lines and bands)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...data import InputError
from ...data.problems import suggest
from ...data.statistics import Statistic
from ...data.statistics.base import Split
from ...fitting.analysis.prediction import predictive_checks
from ...fitting.fits import Fit
from ..wording import with_units
from .matrices import plot_matrix
from .style import FONT, GREY, draw_bars, fit_title, k_ticks, label_ticks, look, name_ticks, panel, plain

LOG_K = "log_k"
UNJOINED: dict[str, Any] = {"linestyle": ""}
DASHES = ("-", "--", ":")


def plot_check(
    fit: Fit,
    statistic: str = "mean_time",
    *,
    against: str | None = None,
    participant: str = "",
    by: Sequence[str] | None = None,
    condition: str | None = None,
) -> Figure:
    """One statistic for the group, or for one participant. `against` is "log_k" or another statistic's name.

    Points are the data, with within-participant standard errors. Bands are 95% predictive intervals.
    A matrix shows one `condition`, by default the first.
    """
    checks = predictive_checks(fit, by)
    if participant not in set(checks["participant"].unique()):
        raise InputError(
            f"there is no participant '{participant}'. {suggest(participant, fit.trials.design.participants)}"
        )
    checks = checks[checks["participant"] == participant]
    rows, about = _select(fit, checks, statistic)
    title = fit_title(fit) + f", participant {participant}" * bool(participant)
    conditions = list(rows["condition"].unique())
    if about.shape == "matrix":
        if (shown := condition or conditions[0]) not in conditions:
            raise InputError(f"there is no condition '{shown}'. {suggest(shown, conditions)}")
        title += f": {shown}" * (shown != "all")
        return plot_matrix(title, rows[rows["condition"] == shown], fit.trials.source.simulated)
    if about.shape == "pairs":
        return _against_observed(fit, title, rows, about)
    listed = about.axes(Split(fit.trials))[0]
    series = [name for name in listed if name in set(rows["series"])]
    if rows["x"].nunique() <= 1 and against in (None, LOG_K):
        return _by_condition(fit, title, rows, about, series)
    return _curves(fit, title, checks, statistic, series, against)


def _by_condition(fit: Fit, title: str, rows: Any, about: Statistic, series: list[str]) -> Figure:
    conditions = list(rows["condition"].unique())
    y_label = with_units(about.label, fit.trials.design)
    key = [(name, look(at) | UNJOINED) for at, name in enumerate(series) if name]
    figure, axes = panel(title, "", y_label, key=key, bottom=0.56, simulated=fit.trials.source.simulated)
    for at, name in enumerate(series):
        part = rows[rows["series"] == name]
        x = pd.Index(conditions).get_indexer(part["condition"]) + 0.11 * (at - (len(series) - 1) / 2)
        _draw(axes, x, part, look(at), joined=False)
    name_ticks(axes, conditions)
    return figure


def _curves(
    fit: Fit, title: str, checks: Any, statistic: str, series: list[str], against: str | None
) -> Figure:
    rows, about = _select(fit, checks, statistic)
    design, conditions = fit.trials.design, list(rows["condition"].unique())
    x_label = "K (log scale)" if against == LOG_K else with_units(about.x_label, design)
    other = None
    if against not in (None, LOG_K):
        other, other_about = _select(fit, checks, against)
        x_label = with_units(other_about.label, design)
    kinds = list(dict.fromkeys(name.split()[0] if "%" in name else name for name in series))
    dashed = 1 < len(kinds) <= len(DASHES)
    by_series = len(conditions) == 1 and dashed
    key = [(name, look(at)) for at, name in enumerate(conditions) if name != "all"]
    kind_looks = [
        (look(at) if by_series else {"color": GREY, "marker": "o"}) | _dash(at)
        for at in range(len(kinds) * dashed)
    ]
    key += zip(kinds, kind_looks, strict=False)
    figure, axes = panel(
        title,
        x_label,
        with_units(about.label, design),
        key=key,
        right=0.4 if len(series) > 3 else 0.14,
        bottom=0.68 if about.x_names else 0.46,
        simulated=fit.trials.source.simulated,
    )
    for (own, name), part in rows.groupby(["condition", "series"], sort=False):
        kind = kinds.index(name.split()[0] if "%" in name else name) if dashed else 0
        style = look(kind if by_series else conditions.index(own)) | _dash(kind)
        if other is None:
            _draw(axes, part["x"].to_numpy(), part, style, joined=True)
        else:
            paired = part[["condition", "x"]].merge(other, how="left")
            _draw(
                axes,
                paired["predicted"].to_numpy(),
                part,
                style,
                len(part) > 1,
                paired["observed"].to_numpy(),
            )
        if len(series) > 3 and own == conditions[0] and not kind:
            axes.text(
                1.01,
                part["predicted"].iloc[-1],
                plain(name.split()[-1]),
                transform=axes.get_yaxis_transform(),
                size=FONT - 2,
                va="center",
            )
    if other is None and about.x_label == "K":
        k_ticks(axes, sorted(rows["x"].unique()), log=against == LOG_K)
    elif other is None and about.x_names:
        label_ticks(axes.xaxis, dict(zip(rows["x"], rows["label"], strict=True)))
    return figure


def plot_participant_checks(
    fit: Fit, statistic: str = "mean_time", by: Sequence[str] | None = None
) -> Figure:
    """Every participant's observed values against their predictions, with 95% predictive intervals."""
    checks = predictive_checks(fit, by)
    rows, about = _select(fit, checks[checks["participant"] != ""], statistic)
    return _against_observed(fit, about.title if fit.converged else fit_title(fit), rows, about)


def _against_observed(fit: Fit, title: str, rows: Any, about: Statistic) -> Figure:
    label = with_units(about.label, fit.trials.design)
    inside, outside = (look(at) | UNJOINED for at in range(2))
    key = [("inside its interval", inside), (f"outside ({rows['outside'].mean():.0%})", outside)]
    figure, axes = panel(
        title, f"Observed: {label}", "Predicted", key=key, simulated=fit.trials.source.simulated
    )
    dense = len(rows) > 600  # as vectors, thousands of marks would swell the page
    for part, style in ((rows[~rows["outside"]], inside), (rows[rows["outside"]], outside)):
        faint = {"color": style["color"], "alpha": 0.25, "linewidth": 0.6, "rasterized": dense}
        draw_bars(axes, part["observed"], part["lower"], part["upper"], **faint)
        axes.plot(
            part["observed"], part["predicted"], markersize=2, markeredgewidth=0, rasterized=dense, **style
        )
    ends = [rows["observed"].min(), rows["observed"].max()]
    axes.plot(ends, ends, color="black", linewidth=0.7)
    return figure


def _select(fit: Fit, checks: Any, name: str) -> tuple[Any, Statistic]:
    rows = checks[checks["statistic"] == name]
    if not len(rows):
        raise InputError(
            f"there is no statistic '{name}' for these trials. {suggest(name, checks['statistic'].unique())}"
        )
    return rows, next(each for each in fit.trials.design.task.statistics() if each.name == name)


def _dash(kind: int) -> dict[str, Any]:
    return {"linestyle": DASHES[kind]} | (
        {"markerfacecolor": "white"} if kind == 1 else {"marker": "x"} if kind else {}
    )


def _draw(axes: Axes, x: Any, rows: Any, style: dict[str, Any], joined: bool, observed_x: Any = None) -> None:
    lower, upper, colour = rows["lower"].to_numpy(), rows["upper"].to_numpy(), style["color"]
    if joined:
        axes.fill_between(x, lower, upper, color=colour, alpha=0.22, linewidth=0)
        axes.plot(
            x, rows["predicted"].to_numpy(), color=colour, linewidth=1, linestyle=style.get("linestyle", "-")
        )
    else:
        axes.vlines(x, lower, upper, color=colour, alpha=0.3, linewidth=9)
        axes.plot(x, rows["predicted"].to_numpy(), "_", color=colour, markersize=9)
    x = x if observed_x is None else observed_x
    observed = rows["observed"].to_numpy()
    error = rows["se"].to_numpy()
    if np.isfinite(error).any():
        draw_bars(axes, x, observed - error, observed + error, color=colour, linewidth=0.9)
    axes.plot(x, observed, markersize=2.5 if len(x) > 12 else 3.8, markeredgewidth=0.7, **style | UNJOINED)
