"""One self-contained HTML file, and the tables and figures beside it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..fitting.analysis.comparison import Fits, by_name
from ..fitting.contrasts import Contrast
from ..fitting.disk import atomically
from .blocks import Gallery, page
from .results import Results
from .sections import checks, comparison, diagnostics, estimates, methods, spaces, summary
from .spreadsheets import sheet_files
from .wording import counted


def write_report(
    fits: Fits,
    path: str | Path,
    *,
    title: str = Results.title,
    contrasts: Mapping[str, Contrast] | None = None,
    by: Sequence[str] | None = None,
) -> Path:
    """Compare fits of the same trials, check them against the data, and write the report.

    `by` names the columns that split the predictive checks, by default the predictors in the formulas.

    Example: `write_report({"impatient": first_fit, "vague": second_fit}, "report.html")`.
    """
    html = _html(Results(by_name(fits), title, contrasts or {}, split_by=by), Gallery(with_pdf=False))
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomically(path) as temporary:
        temporary.write_bytes(html)
    return path


def report_files(results: Results) -> dict[str, bytes]:
    """The contents of an output folder, by path within it."""
    gallery = Gallery(with_pdf=True)
    return {"report.html": _html(results, gallery), **sheet_files(results.tables), **gallery.files()}


def _html(results: Results, gallery: Gallery) -> bytes:
    trials = results.trials
    sections = {
        "The answer": summary.summary(results),
        "Comparison": comparison.comparison(results, gallery),
        "Spaces": spaces.spaces(results, gallery),
        "Predictive checks": checks.checks(results, gallery),
        "Estimates": estimates.estimates(results, gallery),
        "Diagnostics": diagnostics.diagnostics(results),
        "Data and methods": methods.data_and_methods(results),
    }
    subtitle = (
        f"{counted(len(results.fits), 'model')} fitted by hickfit to {counted(len(trials), 'trial')} of the "
        f"{trials.design.task.kind} task, from {counted(len(trials.design.participants), 'participant')}."
    )
    banner = "These data are simulated. Nothing here is a finding about people." * trials.source.simulated
    return page(results.title, subtitle, banner, sections)
