"""Each model's estimates."""

from collections.abc import Iterator
from typing import Any

from ...fitting import convergence
from ...fitting.analysis.estimates import cautions
from ...fitting.fits import Fit
from ..blocks import Block, Gallery, Picture, alert, figures, fold, note, table
from ..figures.estimates import condition_names, plot_curves, plot_participants, plot_priors, predictors_in
from ..figures.style import fit_title
from ..results import Results
from ..wording import interval, number, on_link, together
from .efficiency import efficiency

MOST_ROWS = 1500  # of participants' estimates on the page, for each model


def estimates(results: Results, gallery: Gallery) -> Iterator[Block]:
    yield note(
        "Estimates are posterior means with central 95% intervals. Shrinkage says how far participants' "
        "values rest on the group: 0% if their own trials decide, and 100% if those say nothing."
    )
    for rank, fit in enumerate(results.ranked):
        yield fold(fit_title(fit), _model(results, fit, gallery), open=rank == 0)


def _model(results: Results, fit: Fit, gallery: Gallery) -> Iterator[Block]:
    own = {name: rows[rows["model"] == fit.name] for name, rows in results.tables.items() if "model" in rows}
    about = {
        each.name: each.meaning for each in (*fit.structure.parameters, *fit.model.derived(fit.trials.design))
    }
    if not fit.converged:
        yield alert(
            f"This fit did not converge: {together(fit.diagnostics.faults)}. Do not report these numbers."
        )
    yield note(f"The {fit.model.kind} model {fit.model.description}.")
    yield from map(note, cautions(fit))
    yield table(
        "The median participant, in natural units. A group mean on the link scale transforms to a median.",
        ["Parameter", "Condition", "Estimate", "95% interval", "Unit", "Meaning"],
        (
            [row["parameter"], condition, *_estimate(row), row["unit"], about[row["parameter"]]]
            for row, condition in _with_conditions(own["conditions"])
        ),
    )
    yield table(
        "Differences between conditions, for the median participant",
        ["Contrast", "Difference", "95% interval", "Unit", "Chance above 0"],
        (
            [row["contrast"], *_estimate(row), row["unit"], f"{row['p_above_zero']:.3f}"]
            for row in own["contrasts"].to_dict("records")
        ),
    )
    yield figures(_pictures(fit, own["participants"], gallery))
    yield table(
        "Group-level parameters, on the link scale",
        ["Parameter", "Term", "Estimate", "95% interval", "R-hat", "Bulk ESS"],
        (
            [
                on_link(row["parameter"], row["link"]),
                row["term"],
                *_estimate(row),
                f"{row['r_hat']:.3f}",
                number(row["ess_bulk"], 1),
            ]
            for row in own["group"].to_dict("records")
        ),
        ~(own["group"]["r_hat"] <= convergence.MOST_R_HAT),
    )
    yield from _participants(own["participants"])
    yield from _priors(fit, own["sensitivity"], gallery)
    yield from efficiency(results, fit, gallery)


def _pictures(fit: Fit, people: Any, gallery: Gallery) -> list[Picture]:
    pictures = [
        gallery.add(
            figure,
            f"What {fit.name} implies for the median participant: {figure.texts[0].get_text().lower()}.",
            "curve",
            str(at + 1),
            fit.name,
        )
        for at, figure in enumerate(plot_curves(fit))
    ]
    for parameter, rows in (
        people.groupby("parameter", sort=False) if len(fit.trials.design.participants) > 1 else ()
    ):
        alt = (
            f"Each participant's {parameter} under {fit.name}, from {number(rows['mean'].min())} to "
            f"{number(rows['mean'].max())}."
        )
        pictures.append(
            gallery.add(plot_participants(fit, str(parameter)), alt, "participants", str(parameter), fit.name)
        )
    return pictures


def _participants(people: Any) -> Iterator[Block]:
    caption = (
        "Each participant, in natural units"
        + f" (the first {MOST_ROWS:,} rows of participants.csv)" * (len(people) > MOST_ROWS)
    )
    rows = (
        [
            row["participant"],
            row["parameter"],
            condition,
            *_estimate(row),
            f"{row['shrinkage']:.0%}".replace("nan%", ""),
        ]
        for row, condition in _with_conditions(people.head(MOST_ROWS))
    )
    if len(people):
        yield fold(
            "Each participant",
            [
                table(
                    caption,
                    ["Participant", "Parameter", "Condition", "Estimate", "95% interval", "Shrinkage"],
                    rows,
                )
            ],
        )


def _priors(fit: Fit, sensitivity: Any, gallery: Gallery) -> Iterator[Block]:
    yield fold(
        "Priors, and how much they matter",
        [
            figures(
                [
                    gallery.add(
                        plot_priors(fit),
                        f"Prior and posterior densities of the group-level parameters of {fit.name}.",
                        "priors",
                        fit.name,
                    )
                ]
            ),
            table(
                "Sensitivity to power-scaling. Above 0.05, an estimate moves when that part is given more "
                "weight.",
                ["Parameter", "Term", "Prior", "To the prior", "To the data", "Reading"],
                (
                    [
                        row["parameter"],
                        row["term"],
                        row["prior"],
                        f"{row['prior_sensitivity']:.3f}",
                        f"{row['likelihood_sensitivity']:.3f}",
                        row["diagnosis"],
                    ]
                    for row in sensitivity.to_dict("records")
                ),
                sensitivity["diagnosis"] != "",
            ),
            note(
                "Where a row is marked, fit again with another plausible prior, and report whether your "
                "conclusion changes."
            ),
        ],
    )


def _estimate(row: Any) -> list[str]:
    return [number(row["mean"]), interval(row["lower"], row["upper"])]


def _with_conditions(rows: Any) -> Any:
    return zip(rows.to_dict("records"), condition_names(rows[predictors_in(rows)]), strict=True)
