"""Posterior predictive checks, for the group and for each participant."""

from collections.abc import Iterator
from typing import Any

from ...data.statistics import Statistic
from ..answer import describe_cell, distance
from ..blocks import Block, Gallery, figures, fold, heading, note, table
from ..figures.checks import LOG_K, plot_check, plot_participant_checks
from ..figures.style import fit_title
from ..results import Results
from ..wording import interval, number, with_units

MOST_FLAGGED = 150  # rows a model on the page; checks.csv has them all


def checks(results: Results, gallery: Gallery) -> Iterator[Block]:
    design, fits = results.trials.design, results.ranked
    group = {name: rows[rows["participant"] == ""] for name, rows in results.checks.items()}
    statistics = [
        each for each in design.task.statistics() if each.name in set(group[fits[0].name]["statistic"])
    ]
    observable = [each for each in statistics if not each.latent]
    yield note(
        "Points are the data, with within-participant standard errors. Lines are a model's predictions for "
        "these participants, and bands their 95% intervals, so about one point in twenty falls outside by "
        "chance."
        + " Recorded streams were replayed and, where they end at the response, continued from the task."
        * (design.streams is not None)
    )

    def outside(name: str, statistic: Statistic) -> Any:
        return group[name].loc[group[name]["statistic"] == statistic.name, "outside"]

    yield table(
        "Group values outside their interval. ▲ marks a statistic of which the first model misses over a "
        "fifth.",
        ["Statistic", *map(fit_title, fits)],
        (
            [
                each.title,
                *(f"{outside(fit.name, each).sum()} of {len(outside(fit.name, each))}" for fit in fits),
            ]
            for each in observable
        ),
        (outside(fits[0].name, each).mean() > 0.2 for each in observable),
    )
    yield fold(
        "Each value outside its interval",
        (_flagged(results, fit_title(fit), group[fit.name], observable) for fit in fits),
    )
    for statistic in statistics:
        rows = group[fits[0].name]
        for view, words in _views(statistic, rows[rows["statistic"] == statistic.name]):
            drawn = [plot_check(fit, statistic.name, by=results.by, **view) for fit in fits]
            limits = [figure.axes[0].get_ylim() for figure in drawn]
            pictures = []
            for fit, figure in zip(fits, drawn, strict=True):
                if statistic.shape != "matrix":
                    figure.axes[0].set_ylim(min(low for low, _ in limits), max(high for _, high in limits))
                missed = outside(fit.name, statistic)
                result = (
                    "predictions only"
                    if statistic.latent
                    else f"{missed.sum()} of {len(missed)} observed values fall outside their interval"
                )
                alt = f"{statistic.title}{words}, under {fit_title(fit)}: {result}."
                pictures.append(gallery.add(figure, alt, "check", statistic.name, *view.values(), fit.name))
            yield heading(statistic.title + words)
            if statistic.latent:
                yield note("The decision itself is not observed, so there are no points.")
            if statistic.shape == "matrix":
                yield note(
                    "Areas are shares of a stimulus's responses. Where a disc fills its ring, they agree."
                )
            yield figures(pictures)
    if len(design.participants) > 1:
        yield from _participants(results, [each for each in observable if each.personal], gallery)


def _views(statistic: Statistic, rows: Any) -> list[tuple[dict[str, Any], str]]:
    """The ways to draw a statistic: arguments of `plot_check`, and words for the heading."""
    if statistic.shape == "matrix" and rows["condition"].nunique() > 1:
        return [({"condition": name}, f", {name}") for name in rows["condition"].unique()]
    if rows["x"].nunique() <= 1:
        return [({}, "")]
    views = [({}, "")] * (not statistic.against) + [
        ({"against": LOG_K}, ", against log K")
    ] * statistic.log_x_too
    return views + [({"against": name}, f", against {name.replace('_', ' ')}") for name in statistic.against]


def _flagged(results: Results, title: str, rows: Any, statistics: list[Statistic]) -> Block:
    about = {each.name: each for each in statistics}
    several = rows.groupby("statistic")["x"].nunique() > 1
    flagged = rows[rows["outside"]]
    shown = flagged.loc[distance(flagged).nlargest(MOST_FLAGGED).index.sort_values()]
    return table(
        title + f" (the worst {MOST_FLAGGED} of {len(flagged)})" * (len(shown) < len(flagged)),
        ["Statistic", "Cell", "Observed", "Predicted"],
        (
            [
                about[row["statistic"]].title,
                describe_cell(
                    row,
                    with_units(about[row["statistic"]].x_label, results.trials.design),
                    several[row["statistic"]],
                ),
                number(row["observed"]),
                interval(row["lower"], row["upper"]),
            ]
            for row in shown.to_dict("records")
        ),
    )


def _participants(results: Results, statistics: list[Statistic], gallery: Gallery) -> Iterator[Block]:
    best = results.ranked[0]
    own = {
        name: rows[(rows["participant"] != "") & rows["observed"].notna()]
        for name, rows in results.checks.items()
    }
    yield heading(f"Each participant, under {fit_title(best)}")
    yield note(
        "Each point is one participant in one cell. It lies on the diagonal if the prediction is exact."
    )
    pictures = []
    for statistic in statistics:
        if len(missed := own[best.name].loc[own[best.name]["statistic"] == statistic.name, "outside"]):
            alt = (
                f"{statistic.title}, predicted against observed for each participant: {missed.mean():.0%} "
                "fall outside their interval."
            )
            pictures.append(
                gallery.add(
                    plot_participant_checks(best, statistic.name, results.by),
                    alt,
                    "participant-check",
                    statistic.name,
                    best.name,
                )
            )
    yield figures(pictures)
    shares = [
        own[fit.name].groupby("participant")["outside"].mean().reindex(best.trials.design.participants)
        for fit in results.ranked
    ]
    rows = ([person, *(f"{share[person]:.0%}" for share in shares)] for person in shares[0].index)
    caption = (
        "The share of each participant's values outside their interval. ▲ marks over a quarter under the "
        "first model."
    )
    yield fold(
        "Each participant, under every model",
        [table(caption, ["Participant", *map(fit_title, results.ranked)], rows, shares[0] > 0.25)],
    )
