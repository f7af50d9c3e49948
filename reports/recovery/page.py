"""The report of `hickfit recover`."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...fitting.analysis.comparison import CLEAR_ERRORS, CLEAR_SIZE
from ...fitting.recovery.experiments import FromPrior
from ...fitting.recovery.quantities import GROUP
from ...fitting.recovery.repeats import RANKED
from ...fitting.recovery.summaries import (
    FALSE_ALARMS,
    LEAST_CONTRACTION,
    LEAST_CORRELATION,
    QUANTITY,
    gathered,
)
from ..blocks import Block, Gallery, Picture, figures, fold, heading, note, table, text
from ..wording import counted, number, on_link, together
from .figures import plot_confusion, plot_ranks, plot_recovery, plot_trade_offs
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

STRONG = 0.7  # a posterior correlation worth listing
MOST_PANELS = 24  # for one model


def recovery_files(findings: Findings) -> dict[str, bytes]:
    gallery, trials = Gallery(with_pdf=True), findings.parts[0].scenario.trials
    sections = {
        "The answer": opening(findings, recovery_verdicts(findings)),
        "Model recovery": _confusion(findings, gallery),
        "Parameter recovery": _recovery(findings, gallery),
        "Calibration": _calibration(findings, gallery),
        "Diagnostics": diagnostics(findings),
        "Methods": _methods(findings),
    }
    subtitle = (
        f"{findings.simulated} and refitted by hickfit, on a design of "
        f"{counted(len(trials), 'trial')} from {counted(len(trials.design.participants), 'participant')}."
    )
    return folder_files(f"Recovery: {findings.title}", subtitle, sections, findings.tables, gallery)


def recovery_verdicts(findings: Findings) -> list[str]:
    tables, verdicts = findings.tables, []
    if not (confusion := tables["confusion"]).empty:
        right = confusion[confusion["model"] == confusion["chosen"]]
        verdicts.append(
            f"The true model predicted best in {right['count'].sum():,} of "
            f"{counted(findings.repeats * confusion['model'].nunique(), 'simulated experiment')}, "
            f"and clearly so in {right['clear'].sum():,}."
        )
        mistaken = confusion[(confusion["model"] != confusion["chosen"]) & (confusion["share"] >= 0.2)]
        verdicts += [
            f"Data from “{row['model']}” went to “{row['chosen']}” in {row['count']} of {row['repeats']}, "
            f"clearly in {row['clear']}."
            for row in mistaken[mistaken["chosen"].isin(findings.models)].to_dict("records")
        ]
    for name, own in tables["recovery"].groupby("model", sort=False):
        weak = quantity_names(own[~own["measured"]])
        verdicts += [
            f"In “{name}”, 90% intervals held {percent(own['coverage'].mean())} of true values, and this "
            f"design measures {own['measured'].sum()} of {len(own)} quantities.",
            *([f"It cannot measure {together(weak)}."] if weak else []),
        ]
    for name, own in tables["calibration"].groupby("model", sort=False) if findings.calibrated else ():
        uneven = quantity_names(own[~own["uniform"]])
        verdicts.append(
            f"“{name}” FAILS calibration: the ranks of {together(uneven)} are not uniform."
            if uneven
            else f"“{name}” passes calibration: no ranks stray from uniform, in {len(own)} quantities."
        )
    few = f"With only {counted(findings.repeats, 'repeat')}, these figures are rough."
    return [
        *verdicts,
        convergence_sentence(findings),
        *warnings(findings),
        *[few] * (findings.repeats < FEW_REPEATS),
    ]


def _confusion(findings: Findings, gallery: Gallery) -> Iterator[Block]:
    if (confusion := findings.tables["confusion"]).empty:
        return
    yield text(
        "Every model was fitted to each experiment, and the one with the highest PSIS-LOO elpd was chosen. A "
        f"choice is clear if it beats every rival by {CLEAR_ERRORS} standard errors and by {CLEAR_SIZE}. A "
        "model that holds the true one as a special case is often chosen by chance, but seldom clearly."
    )
    yield figures([gallery.add(plot_confusion(confusion), "The confusion matrix of the models", "confusion")])
    columns = list(dict.fromkeys([*findings.models, *confusion["chosen"]]))
    rows = []
    for name, own in confusion.groupby("model", sort=False):
        cells = dict(zip(own["chosen"], map("{} ({})".format, own["count"], own["clear"]), strict=True))
        rows.append(
            [name, *(cells.get(each, "not comparable") for each in columns), own["not_converged"].sum()]
        )
    yield table(
        f"Times chosen (and clearly), of {findings.repeats:,}",
        ["Simulated from", *columns, "Repeats with a fit that did not converge"],
        rows,
    )


def _recovery(findings: Findings, gallery: Gallery) -> Iterator[Block]:
    yield text(
        "Values are on each parameter's link scale. Contraction is the share of the prior's variance that "
        "the data remove, judged by the widths of 90% intervals. A group-level quantity counts as measured "
        f"if it is at least {LEAST_CONTRACTION}. Participants' own values count as measured if, within an "
        f"experiment, their estimates correlate with the truth at {LEAST_CORRELATION} or more. Those that "
        "are not are marked."
    )
    if not _from_prior(findings):
        yield note(
            "Group-level truths come from one posterior, so they vary little between experiments, and their "
            "correlations with the estimates are modest even where they are well measured."
        )
    for name, own in findings.tables["recovery"].groupby("model", sort=False):
        rows = [
            (
                label, number(row["true"]), f"{number(row['bias'], 2)} ({number(row['bias_se'], 2)})",
                number(row["rmse"], 2), percent(row["coverage"]), decimal(row["correlation"]),
                decimal(row["contraction"]),
            )
            for label, row in zip(quantity_names(own), own.to_dict("records"), strict=True)
        ]  # fmt: skip
        header = [
            "Quantity",
            "Mean truth",
            "Bias (SE)",
            "RMS error",
            "In 90% interval",
            "Correlation",
            "Contraction",
        ]
        yield heading(str(name))
        yield table(f"Recovery of {name}", header, rows, ~own["measured"])
        yield fold("True against estimated", [figures(_scatters(findings, str(name), gallery))], open=True)
        yield fold("Trade-offs between parameters", _trade_offs(findings, str(name), gallery))


def _scatters(findings: Findings, name: str, gallery: Gallery) -> list[Picture]:
    scenario = next(part.scenario for part in findings.parts if name in part.records)
    links = {each.name: each.link for each in scenario.models[name].parameters(scenario.trials.design)}
    estimates, pictures = findings.tables["estimates"].dropna(subset="true"), []
    for (level, parameter, term), own in estimates[estimates["model"] == name].groupby(QUANTITY, sort=False):
        title = quantity_name(level, parameter, term)
        scale = on_link(parameter, links[parameter]) if term == "Intercept" else "value"
        if len(pictures) < MOST_PANELS or level != GROUP:
            figure = plot_recovery(own, title, scale)
            pictures.append(gallery.add(figure, f"True against estimated: {title}", "recovery", name, title))
    return pictures


def _trade_offs(findings: Findings, name: str, gallery: Gallery) -> Iterator[Block]:
    pairs = findings.tables["trade_offs"]
    pairs = pairs[pairs["model"] == name]
    first, second = (
        [
            quantity_name(GROUP, *each)
            for each in zip(pairs[f"{side}parameter"], pairs[f"{side}term"], strict=True)
        ]
        for side in ("", "other_")
    )
    pairs, pictures = pairs.assign(first=first, second=second), []
    spread = is_spread(pairs["term"]) | is_spread(pairs["other_term"])
    for level, own in pairs[~spread].groupby("level", sort=False):
        names = pd.Index(list(dict.fromkeys([*own["first"], *own["second"]])))
        matrix, title = np.eye(len(names)), "The group's values" if level == GROUP else f"Within a {level}"
        matrix[names.get_indexer(own["second"]), names.get_indexer(own["first"])] = own["correlation"]
        figure = plot_trade_offs(matrix, list(names), title)
        pictures.append(gallery.add(figure, f"Posterior correlations: {title}", "trade-offs", name, title))
    strong = pairs[pairs["correlation"].abs() >= STRONG]
    yield text(
        "Where two quantities are strongly correlated in the posterior, an error in one is made up for by "
        "the other. These are the means over experiments."
    )
    yield figures(pictures)
    levels = strong["level"].replace(GROUP, "group")
    rows = zip(levels, strong["first"], strong["second"], map(decimal, strong["correlation"]), strict=True)
    yield table(
        f"Correlations of {STRONG} or more in size", ["Level", "Quantity", "With", "Correlation"], rows
    )


def _calibration(findings: Findings, gallery: Gallery) -> Iterator[Block]:
    if not findings.calibrated:
        return
    yield text(
        f"If simulator, likelihood and sampler agree, the truth's rank among {RANKED} posterior draws is "
        "uniform. Each line is the ranks' ECDF less the uniform one. A right model keeps all its lines "
        f"inside the bands {1 - FALSE_ALARMS:.1%} of the time. A line that bulges upwards means that "
        "estimates are too high, and one that rises and then falls below zero means that intervals are too "
        "narrow."
    )
    ranks = gathered(findings.parts, "ranks").groupby(["model", *QUANTITY], sort=False)["rank"]
    for name, own in findings.tables["calibration"].groupby("model", sort=False):
        labels, pictures = quantity_names(own), []
        for label, keys in zip(
            labels, own[["model", *QUANTITY]].itertuples(index=False, name=None), strict=True
        ):
            figure = plot_ranks(ranks.get_group(keys).to_numpy(int), label, FALSE_ALARMS / len(own))
            pictures.append(gallery.add(figure, f"Rank ECDF: {label}", "ranks", str(name), label))
        rows = zip(
            labels,
            own["repeats"],
            *(own[each].map("{:.2g}".format) for each in ("p", "p_adjusted")),
            strict=True,
        )
        yield heading(str(name))
        yield table(
            f"Uniformity of ranks in {name}",
            ["Quantity", "Repeats", "p", "p, adjusted"],
            rows,
            ~own["uniform"],
        )
        yield figures(pictures)


def _from_prior(findings: Findings) -> bool:
    return all(isinstance(each, FromPrior) for each in findings.parts[0].scenario.origins.values())


def _methods(findings: Findings) -> Iterator[Block]:
    design = findings.parts[0].scenario.trials.design
    origin = "its priors" if _from_prior(findings) else "its posterior given the study's data"
    yield text(
        f"We simulated {counted(findings.repeats, 'experiment')} from each model on the study's own design, "
        f"with the group's and the participants' parameters drawn from {origin}. "
        + "Recorded streams were replayed, and continued from the task where they ended. "
        * (design.streams is not None)
        + "Trials came from the model's simulator, never from the tables of its likelihood. Each "
        "experiment was refitted with the study's priors, sampler settings and criteria of convergence, "
        f"and with the same window for lapses ({number(design.lapse_window)} {design.time_unit})"
        + ("." if findings.calibrated else ", or its own longest time if that was longer.")
        + (
            " Uniformity of ranks was tested with simultaneous bands on their ECDF (Säilynoja, Bürkner & "
            "Vehtari, 2022), with Bonferroni's correction over a model's quantities. Participants took "
            "turns to give one rank an experiment."
        )
        * findings.calibrated
    )
    yield from reproduction(findings)
