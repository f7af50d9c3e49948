"""The answer first: plain sentences, computed from the results."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..fitting.analysis import estimates
from ..fitting.analysis.comparison import is_clear
from ..fitting.convergence import MOST_SHIFT
from ..fitting.fits import Fit
from .results import Contest, Results
from .wording import counted, interval, number, quoted, together, with_units

CLEAR_MISS = 3.3  # predictive SDs: one value in a thousand, of the hundred or so that are checked
SWAYED = 0.1  # a sensitivity to the prior that is worth a warning, even where the data count too
MOST_LISTED = 6


@dataclass(frozen=True)
class Answer:
    verdicts: list[str]
    subject: str  # the model that the effects and misses are about, if one can be trusted
    effects: list[str]
    misses: list[str]
    warnings: list[str]


def answer(results: Results) -> Answer:
    verdicts = [
        sentence for contest in results.contests for sentence in _verdict(contest, len(results.contests) > 1)
    ]
    subject = next((fit for fit in results.ranked if fit.converged), None)
    if subject is None:
        return Answer(verdicts, "", [], [], list(_warnings(results, None)))
    return Answer(
        verdicts,
        subject.name,
        list(_effects(results, subject)),
        _misses(results, subject),
        list(_warnings(results, subject)),
    )


def _verdict(contest: Contest, name_event: bool) -> Iterator[str]:
    best, *rivals = contest.table.to_dict("records")
    if name_event:
        yield (
            f"Scored on {best['scores']}: {quoted(contest.fits)}. Models scored on another event cannot be "
            "ranked with these."
        )
    if unsound := [name for name, fit in contest.fits.items() if not fit.converged]:
        yield f"No winner can be declared, because {quoted(unsound)} did not converge."
        return
    if not rivals:
        yield f"“{best['model']}” converged, and has no rival here to be compared with."
        return

    def gap(rival: Any) -> str:
        return f"“{rival['model']}” by {number(-rival['elpd_diff'])} (SE {number(rival['dse'], 2)})"

    close = [rival for rival in rivals if not is_clear(rival["elpd_diff"], rival["dse"])]
    beaten = [rival for rival in rivals if rival not in close]
    if close:
        yield (
            f"The data cannot tell these apart: {quoted(each['model'] for each in (best, *close))}. "
            f"In elpd, “{best['model']}” leads {together(map(gap, close))}, which is too little to count."
        )
        if beaten:
            yield f"“{best['model']}” clearly beats {together(map(gap, beaten))}."
    else:
        errors = min(-rival["elpd_diff"] / max(rival["dse"], 1e-12) for rival in beaten)
        yield (
            f"“{best['model']}” predicts best, by at least {number(errors, 2)} standard errors. "
            f"In elpd, it leads {together(map(gap, beaten))}."
        )
    if (people := len(contest.best.trials.design.participants)) > 1:
        yield (
            f"Person by person, “{best['model']}” is ahead for {contest.prevalence['best_for'].iloc[0]} of "
            f"{people}."
        )


def _effects(results: Results, fit: Fit) -> Iterator[str]:
    table = results.tables["contrasts"]
    for row in (
        table[table["model"] == fit.name].head(len(results.contrasts) + MOST_LISTED).to_dict("records")
    ):
        direction = "higher" if row["lower"] > 0 else "lower" if row["upper"] < 0 else "no clear difference"
        title = (
            f"{row['contrast']} ({row['parameter']})"
            if row["contrast"] in results.contrasts
            else row["contrast"]
        )
        yield (
            f"{title[0].upper()}{title[1:]}: {direction}, {number(row['of'])} against "
            f"{number(row['minus'])} ({row['unit']}). The difference is {number(row['mean'])}, with a 95% "
            f"interval of {interval(row['lower'], row['upper'])}."
        )


def distance(checks: pd.DataFrame) -> Any:
    """How many predictive SDs each value outside its interval lies from its prediction."""
    sd = checks["sd"].where(checks["sd"] > 0)
    return ((checks["observed"] - checks["predicted"]) / sd).abs().where(checks["outside"], 0).fillna(0)


def describe_cell(row: Any, x_label: str, several_x: bool) -> str:
    parts = [row["series"], "" if row["condition"] == "all" else row["condition"]]
    if row["label"]:
        parts.append(f"{x_label.lower()} {row['label']}")
    elif several_x:
        parts.append(f"{x_label if x_label == 'K' else x_label.lower()} = {row['x']:.3g}")
    return ", ".join(filter(None, parts))


def _misses(results: Results, fit: Fit) -> list[str]:
    checks, design, misses = results.checks[fit.name], fit.trials.design, {}
    group = checks[checks["participant"] == ""]
    for statistic in design.task.statistics():
        own = group[group["statistic"] == statistic.name]
        # Among many values some are far out by chance, so a statistic must also miss often.
        if len(own) and distance(own).max() > CLEAR_MISS and own["outside"].mean() > 0.15:
            worst = own.iloc[int(np.argmax(distance(own)))]
            cell = describe_cell(worst, with_units(statistic.x_label, design), own["x"].nunique() > 1)
            misses[-distance(own).max(), statistic.name] = (
                f"{statistic.title}: {own['outside'].sum()} of {counted(len(own), 'value')} outside the "
                f"interval. The worst{f' ({cell})' if cell else ''} is {number(worst['observed'])}, against "
                f"{interval(worst['lower'], worst['upper'])} predicted."
            )
    more = [f"{counted(len(misses) - MOST_LISTED, 'further statistic')}: see the checks."] * (
        len(misses) > MOST_LISTED
    )
    return [misses[key] for key in sorted(misses)][:MOST_LISTED] + more


def _warnings(results: Results, subject: Fit | None) -> Iterator[str]:
    trials, tables = results.trials, results.tables
    for name, reason in results.failures.items():
        yield f"“{name}” could not be fitted, and is missing from every comparison: {reason}"
    for fit in results.ranked:
        if not fit.converged:
            yield (
                f"“{fit.name}” did not converge: {together(fit.diagnostics.faults)}. Do not report its "
                "numbers."
            )
        if fit.diagnostics.monte_carlo_shift > MOST_SHIFT:
            yield (
                f"Simulation noise in “{fit.name}”'s likelihood may move its means by "
                f"{fit.diagnostics.monte_carlo_shift:.2f} posterior SDs."
            )
    for row in tables["comparison"].to_dict("records"):
        if row["high_k"] > 0.001 * len(trials):
            yield (
                f"LOO is unreliable for {counted(row['high_k'], 'trial')} under “{row['model']}”: see the "
                "comparison."
            )
    if len(results.fits) > 1 and (people := len(trials.design.participants)) < 5:
        yield f"With {counted(people, 'participant')}, the comparison says little about people in general."
    lost = sum(
        count
        for reason, count in trials.source.excluded.items()
        if not reason.startswith(("left out by keep", "not a trial"))
    )
    if lost > 0.05 * len(trials):
        yield (
            f"{lost / (lost + len(trials)):.0%} of trials were excluded for their time or for having no "
            "response."
        )
    yield from trials.source.notes
    if subject is not None:
        rows = tables["sensitivity"]
        rows = rows[
            (rows["model"] == subject.name)
            & ((rows["diagnosis"] == "rests on the prior") | (rows["prior_sensitivity"] > SWAYED))
        ]
        if len(rows):
            terms = together(
                f"{parameter} ({term})"
                for parameter, term in zip(rows["parameter"], rows["term"], strict=True)
            )
            yield f"In “{subject.name}”, the prior has a say in {terms}."
    for fit in results.ranked:
        if fit is subject or not fit.converged:  # a caution may be the reason
            yield from (f"“{fit.name}”: {caution}" for caution in estimates.cautions(fit))
