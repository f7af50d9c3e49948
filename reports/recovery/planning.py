"""The report of `hickfit plan`."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ...fitting.analysis.comparison import CLEAR_ERRORS, CLEAR_SIZE
from ...fitting.recovery.assumptions import assumed_values
from ...fitting.recovery.experiments import FromPrior
from ...fitting.recovery.quantities import GROUP
from ...fitting.recovery.summaries import QUANTITY
from ..blocks import Block, Gallery, figures, fold, heading, table, text
from ..wording import counted, number, quoted, together
from .figures import plot_designs
from .findings import (
    FEW_REPEATS,
    Findings,
    convergence_sentence,
    decimal,
    diagnostics,
    folder_files,
    is_spread,
    opening,
    percent,
    quantity_name,
    quantity_names,
    reproduction,
    warnings,
)

SIZE, SETTING = ["participants", "trials"], ["k", "streams"]


def plan_tables(findings: Findings) -> dict[str, pd.DataFrame]:
    """`choice` is the diagonal of each design's confusion matrix, and `precision` its recovery."""
    tables = dict(findings.tables)
    confusion = tables["confusion"]
    choice = confusion[confusion["model"] == confusion["chosen"]].drop(columns="chosen")
    return {"choice": choice.reset_index(drop=True), "precision": tables.pop("recovery"), **tables}


def plan_files(findings: Findings, target: float) -> dict[str, bytes]:
    gallery, tables = Gallery(with_pdf=True), plan_tables(findings)
    sections = {
        "The answer": opening(findings, plan_verdicts(findings, target)),
        "Picking the right model": _choice(tables["choice"], target, gallery),
        "Precision": _precision(tables["precision"], gallery),
        "Assumptions": _assumptions(findings),
        "Diagnostics": diagnostics(findings),
        "Methods": _methods(findings),
    }
    subtitle = (
        f"{findings.simulated} on {counted(len(findings.parts), 'design')} in turn, and refitted by hickfit."
    )
    return folder_files(f"Plan: {findings.title}", subtitle, sections, tables, gallery)


def plan_verdicts(findings: Findings, target: float) -> list[str]:
    tables = plan_tables(findings)
    verdicts = [
        f"{_setting(*setting, before='With ', after=', ')}{_enough(own, target)}{_clear(own, target)}"
        for setting, own in tables["choice"].groupby(SETTING, sort=False)
    ]
    for name, own in tables["precision"].groupby("model", sort=False):
        ever = own.groupby(QUANTITY, sort=False, as_index=False)["measured"].any()
        weak = quantity_names(ever[~ever["measured"]])
        verdicts.append(
            f"In “{name}”, no design here measures {together(weak)}."
            if weak
            else f"In “{name}”, every parameter is measured by at least one of these designs."
        )
    unstated = [name for name, rows in _stated(findings).items() if any(not row[3] for row in rows)]
    doubt = (
        f"Some true values of {quoted(unstated or [''])} were drawn from the priors, which can be far from "
        "what people do. To state them, write [plan.assume.NAME] in the study file, or give --fits from a "
        "pilot."
    )
    verdicts = [each[0].upper() + each[1:] for each in verdicts]
    if findings.repeats < FEW_REPEATS:
        verdicts.insert(0, f"With only {counted(findings.repeats, 'repeat')}, this is too rough to plan on.")
    return [*verdicts, convergence_sentence(findings), *warnings(findings), *[doubt] * bool(unstated)]


def _setting(k: str, streams: bool, *, before: str = "", after: str = "") -> str:
    parts = [f"K = {k.replace(' ', ', ')}"] * bool(k) + ["streams recorded"] * bool(streams)
    return before + " and ".join(parts) + after if parts else ""


def _size(row: Mapping[Any, Any]) -> str:
    return f"{counted(row['participants'], 'participant')} with {counted(row['trials'], 'trial')} each"


def _worst(choice: pd.DataFrame, column: str) -> pd.DataFrame:
    """A row for each size of design, smallest first: that of the model for which a chance is lowest."""
    worst = choice.loc[choice.groupby(SIZE)[column].idxmin()]
    return worst.assign(total=worst["participants"] * worst["trials"]).sort_values(["total", "participants"])


def _reaching(worst: pd.DataFrame, column: str, target: float) -> list[dict[Any, Any]]:
    """The designs that reach the target, as does every larger one."""

    def holds(row: Mapping[Any, Any]) -> bool:
        larger = (worst["participants"] >= row["participants"]) & (worst["trials"] >= row["trials"])
        return bool((worst.loc[larger, column] >= target).all())

    return list(filter(holds, worst.to_dict("records")))


def _clear(choice: pd.DataFrame, target: float) -> str:
    """A study that picks the right model may still have to report that it cannot tell the models apart."""
    worst = _worst(choice.assign(chance=choice["clear"] / choice["repeats"]), "chance")
    if enough := _reaching(worst, "chance", target):
        return f" A clear win, which a report would declare, has that chance from {_size(enough[0])}."
    largest = worst.to_dict("records")[-1]
    return (
        " No design here has that chance of a clear win, which a report would declare: the largest gave "
        f"one in {largest['clear']} of {largest['repeats']} experiments from “{largest['model']}”."
    )


def _enough(choice: pd.DataFrame, target: float) -> str:
    worst = _worst(choice, "share")
    designs = worst.to_dict("records")

    def record(row: Mapping[Any, Any]) -> str:
        return (
            f"{row['count']} of {row['repeats']} experiments from “{row['model']}” "
            f"(95% interval {percent(row['lower'])} to {percent(row['upper'])})"
        )

    if not (enough := _reaching(worst, "share", target)):
        return (
            f"no design here picks the right model {percent(target)} of the time. The largest, "
            f"{_size(designs[-1])}, was right in {record(designs[-1])}."
        )
    sure = next(map(_size, _reaching(worst, "lower", target)), "")
    return (
        f"the smallest design here that picks the right model at least {percent(target)} of the time is "
        f"{_size(enough[0])}. At worst it was right in {record(enough[0])}."
    ) + (
        ""
        if sure == _size(enough[0])
        else f" The whole interval is above {percent(target)} from {sure}."
        if sure
        else f" That interval reaches below {percent(target)}: more --repeats would narrow it."
    )


def _design_cells(row: Mapping[Any, Any]) -> list[object]:
    return [_setting(row["k"], row["streams"]), f"{row['participants']:,}", f"{row['trials']:,}"]


def _choice(choice: pd.DataFrame, target: float, gallery: Gallery) -> Iterator[Block]:
    if choice.empty:
        return
    yield text(
        "The right model is picked when it has the highest PSIS-LOO elpd, and clearly when it beats every "
        f"rival by {CLEAR_ERRORS} standard errors and by {CLEAR_SIZE}. Bars are 95% intervals, and the "
        "dashed line is the target."
    )
    for setting, rows in choice.groupby(SETTING, sort=False):
        where, pictures = _setting(*setting), []
        for name, own in rows.groupby("model", sort=False):
            figure = plot_designs(own, "share", f"If {name} is true", "Chance of picking it", target)
            pictures.append(gallery.add(figure, f"Chance of picking {name}", "choice", str(name), where))
        yield from [heading(where)] * bool(where)
        yield figures(pictures)
    rows = [
        [
            *_design_cells(row), row["model"], f"{row['count']} of {row['repeats']}",
            f"{percent(row['lower'])} to {percent(row['upper'])}", row["clear"], row["not_converged"],
        ]
        for row in choice.to_dict("records")
    ]  # fmt: skip
    header = ["True model", "Picked", "95% interval", "Clearly", "With a fit that did not converge"]
    yield table(
        "Every design, marked if short of the target",
        ["Design", "People", "Trials", *header],
        rows,
        choice["share"] < target,
    )


def _precision(precision: pd.DataFrame, gallery: Gallery) -> Iterator[Block]:
    yield text(
        "The figures give the expected posterior SD of each group-level coefficient, on its link scale. The "
        "tables add participants' own values, and how often the 90% interval of an effect leaves out zero. "
        "Quantities that a design does not measure are marked."
    )
    for name, own in precision.groupby("model", sort=False):
        yield heading(str(name))
        coefficients = own[(own["level"] == GROUP) & ~is_spread(own["term"])]
        for at, (setting, rows) in enumerate(coefficients.groupby(SETTING, sort=False)):
            where, pictures = _setting(*setting), []
            for quantity, each in rows.groupby(QUANTITY, sort=False):
                title = quantity_name(*quantity)
                figure = plot_designs(each, "sd", title, "Posterior SD")
                pictures.append(
                    gallery.add(figure, f"Precision of {title}", "precision", str(name), title, where)
                )
            yield fold(where or "Figures", [figures(pictures)], open=at == 0)
        rows = [
            [
                label, *_design_cells(row), number(row["sd"], 2), number(row["rmse"], 2),
                percent(row["coverage"]),
                percent(row["excludes_zero"]) * (row["level"] == GROUP and _is_effect(row["term"])),
                decimal(row["correlation"]) * (row["level"] != GROUP),
            ]
            for label, row in zip(quantity_names(own), own.to_dict("records"), strict=True)
        ]  # fmt: skip
        header = ["Posterior SD", "RMS error", "In 90% interval", "Leaves out 0", "Correlation with truth"]
        listed = table(
            f"Precision in {name}",
            ["Quantity", "Design", "People", "Trials", *header],
            rows,
            ~own["measured"],
        )
        yield fold("Every quantity on every design", [listed])


def _is_effect(term: str) -> bool:
    return term != "Intercept" and not term.startswith("sd(")


def _stated(findings: Findings) -> dict[str, list[tuple[str, str, str, bool]]]:
    scenario = findings.parts[0].scenario
    return {
        name: assumed_values(origin.model, scenario.models[name], scenario.trials.design)
        for name, origin in scenario.origins.items()
        if isinstance(origin, FromPrior)
    }


def _assumptions(findings: Findings) -> Iterator[Block]:
    if not (stated := _stated(findings)):
        yield text(
            "Each experiment's population was drawn from the model's posterior given the pilot data, and its "
            "participants were drawn anew from that population."
        )
        return
    yield text(
        "The answer holds for these true values. Effects and SDs are on each parameter's link scale. Marked "
        "terms were not stated, and were drawn from their priors for each experiment."
    )
    for name, rows in stated.items():
        yield table(
            f"If {name} is true",
            ["Parameter", "Term", "Value"],
            [row[:3] for row in rows],
            [not row[3] for row in rows],
        )


def _methods(findings: Findings) -> Iterator[Block]:
    design = findings.parts[0].scenario.trials.design
    yield text(
        f"For each design we simulated {counted(findings.repeats, 'experiment')} on the {design.task.kind} "
        "task from each model, with new participants every time and trials spread evenly over the "
        "conditions. Every model was fitted to each experiment with the study's own priors, which knew "
        f"nothing of the assumed values. Lapses fell within {number(design.lapse_window)} "
        f"{design.time_unit}, or within an experiment's longest time if that was longer. Intervals on a "
        "chance are Wilson's."
    )
    yield from reproduction(findings)
