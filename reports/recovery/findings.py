"""What the repeats showed, and the parts that both reports give."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ...fitting.recovery.quantities import DERIVED, GROUP
from ...fitting.recovery.summaries import Repeats, gathered
from ..blocks import Block, Gallery, alert, code, fold, heading, note, page, table, text
from ..spreadsheets import sheet_files
from ..wording import counted, number, quoted

BANNER = "Every experiment here is simulated. Nothing here is a finding about people."
FEW_REPEATS = 10
MOST_LISTED = 200  # fits that did not converge


@dataclass(frozen=True, eq=False)
class Findings:
    """`doubtful` names the models whose truth came from a fit that had not converged."""

    parts: Sequence[Repeats]
    title: str
    command: str
    study_text: str
    doubtful: Sequence[str] = ()
    calibrated: bool = False

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        names = ["recovery", "estimates", "trade_offs", "confusion", "fits", "experiments"]
        return {name: gathered(self.parts, name) for name in names + ["calibration"] * self.calibrated}

    @property
    def converged(self) -> bool:
        return bool(self.tables["fits"]["converged"].all()) and not self.doubtful

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.records))

    @property
    def repeats(self) -> int:
        return int(self.tables["experiments"]["repeat"].max())

    @property
    def simulated(self) -> str:
        """As in "20 experiments simulated from each of 3 models"."""
        models = f"each of {len(self.models)} models" if len(self.models) > 1 else quoted(self.models)
        return f"{counted(self.repeats, 'experiment')} simulated from {models}"

    @property
    def label_columns(self) -> list[str]:
        return list(self.parts[0].scenario.label)


def percent(share: float) -> str:
    return "" if pd.isna(share) else f"{share:.0%}"


def decimal(value: float) -> str:
    return "" if pd.isna(value) else f"{round(value, 2) + 0:.2f}".replace("-", "−")


def quantity_name(level: str, parameter: str, term: str) -> str:
    """As in "threshold: log(k)", "each participant's threshold" and "SD of lag by participant"."""
    if spread := re.fullmatch(r"sd\((.*) \| (.*)\)", term):
        return f"SD of {quantity_name(GROUP, parameter, spread[1])} by {spread[2]}"
    name = parameter if term in ("Intercept", DERIVED, "") else f"{parameter}: {term}"
    return name if level == GROUP else f"each {level}'s {name}"


def quantity_names(rows: pd.DataFrame) -> list[str]:
    return list(map(quantity_name, rows["level"], rows["parameter"], rows["term"]))


def is_spread(terms: pd.Series) -> pd.Series:
    """Whether terms are SDs or correlations, and not coefficients."""
    return terms.astype("str").str.match(r"(sd|cor)\(")


def convergence_sentence(findings: Findings) -> str:
    fits = findings.tables["fits"]
    good, failed = int(fits["converged"].sum()), int(fits["failed"].sum())
    if good == len(fits):
        return f"All {counted(len(fits), 'fit')} converged."
    sentence = (
        f"{good:,} of {len(fits):,} fits converged. The others are counted in every figure, and listed."
    )
    return sentence + f" {failed:,} of them failed outright, and so gave no estimates." * bool(failed)


def warnings(findings: Findings) -> list[str]:
    found, experiments = [], findings.tables["experiments"]
    if findings.doubtful:
        found.append(f"The truth of {quoted(findings.doubtful)} came from a fit that had NOT CONVERGED.")
    for name, own in experiments[experiments["rejected"] > 0].groupby("model", sort=False):
        reasons = dict.fromkeys(reason for each in own["reasons"] for reason in each.split("; "))
        count, kept = int(own["rejected"].sum()), int((experiments["model"] == name).sum())
        found.append(
            f"{count:,} of {count + kept:,} draws from “{name}” gave no usable experiment "
            f"({'; '.join(reasons)}) and were replaced. The results describe those that remain."
        )
    return found


def opening(findings: Findings, verdicts: Sequence[str]) -> Iterator[Block]:
    alerts = warnings(findings)
    yield from (alert(each) if each in alerts else text(each) for each in verdicts)


def diagnostics(findings: Findings) -> Iterator[Block]:
    fits, labels = findings.tables["fits"], findings.label_columns
    yield text(convergence_sentence(findings))
    rows = [
        (
            *keys,
            f"{own['converged'].sum():,} of {len(own):,}",
            own["failed"].sum(),
            number(own["fit_seconds"].mean()),
        )
        for keys, own in fits.groupby(["model", "fitted"], sort=False)
    ]
    yield table(
        "Fits",
        ["Simulated from", "Fitted", "Converged", "Failed", "Processor seconds a fit"],
        rows,
        ~fits.groupby(["model", "fitted"], sort=False)["converged"].all(),
    )
    faulty = fits.loc[~fits["converged"], [*labels, "model", "repeat", "fitted", "fault"]]
    yield table(
        "Fits that did not converge"
        + f": the first {MOST_LISTED}; fits.csv has all" * (len(faulty) > MOST_LISTED),
        [*map(str.capitalize, labels), "Simulated from", "Repeat", "Fitted", "Fault"],
        faulty.head(MOST_LISTED).itertuples(index=False),
    )
    seconds = findings.tables["experiments"]["seconds"].sum()
    yield note(
        f"The repeats took {number(seconds / 60)} processor minutes: "
        f"{percent(fits['fit_seconds'].sum() / seconds)} in fitting, and "
        f"{percent(fits['chain_seconds'].sum() / seconds)} in the sampler's chains alone."
    )


def reproduction(findings: Findings) -> Iterator[Block]:
    if findings.command:
        yield heading("To reproduce this report")
        yield code(findings.command)
    if findings.study_text:
        yield fold("The study file", [code(findings.study_text)])
    yield note("Each table is also saved as CSV, and each figure as SVG and PDF.")


def folder_files(
    title: str, subtitle: str, sections: Mapping[str, Iterator[Block]], tables: Mapping[str, pd.DataFrame],
    gallery: Gallery,
) -> dict[str, bytes]:  # fmt: skip
    """The contents of an output folder, by path within it."""
    return {"report.html": page(title, subtitle, BANNER, sections), **sheet_files(tables), **gallery.files()}
