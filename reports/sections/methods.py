"""The data and methods behind the answer."""

from collections.abc import Iterator

from ...fitting.options import Sampler
from .. import methods
from ..blocks import Block, bullets, code, fold, heading, note, table, text
from ..results import Results


def data_and_methods(results: Results) -> Iterator[Block]:
    rows = results.tables["exclusions"]
    yield table(
        f"Every row of {results.trials.source.name}",
        ["Outcome", "Rows"],
        zip(rows["reason"], map("{:,}".format, rows["rows"]), strict=True),
    )
    yield heading("Ready to paste")
    yield from map(text, methods.paragraphs(results))
    yield heading("References")
    yield bullets(methods.references(results))
    yield heading("To reproduce this report")
    calls = (
        f"fit({fit.model!r}, trials, name={fit.fitted_as!r}, seed={fit.seed}{_sampler(fit.sampler)})"
        for fit in results.fits.values()
    )
    yield code(results.command or "\n\n".join(calls))
    if results.study_text:
        yield fold("The study file", [code(results.study_text)])
    yield note("hickfit run and hickfit report also save each table as CSV, and each figure as SVG and PDF.")


def _sampler(sampler: Sampler) -> str:
    return "".join(f", {key}={value}" for key, value in sampler.model_dump(exclude_defaults=True).items())
