"""`hickfit run` and `hickfit report`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from ..data import InputError
from ..fitting.analysis.comparison import by_name
from ..fitting.contrasts import Contrast
from ..fitting.disk import digest
from ..fitting.execution import attempt
from ..fitting.fits import Fit
from ..fitting.resources import check_seed, usable_cores
from ..fitting.storage import ASSESSMENT, fit_bytes, load_fit
from ..fitting.study import Study, read_study
from ..reports.answer import answer
from ..reports.report import report_files
from ..reports.results import Results
from .folder import Folder, output_folder
from .messages import command_line, say
from .rules import load_rules
from .stored_fits import about_study, assessed, current_fits, fit_file

MAIN_FILES = (
    "report.html",
    *(f"tables/{name}.csv" for name in ("comparison", "diagnostics", "group", "participants")),
)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a run made. `verdicts` are the report's opening sentences."""

    report: Path
    results: Results
    verdicts: list[str]

    @property
    def fits(self) -> Mapping[str, Fit]:
        return self.results.fits

    @property
    def failures(self) -> Mapping[str, str]:
        return self.results.failures

    @property
    def tables(self) -> Mapping[str, pd.DataFrame]:
        return self.results.tables

    @property
    def converged(self) -> bool:
        return not self.failures and all(each.converged for each in self.fits.values())


def run(
    study: str | Path | Study,
    out: str | Path,
    *,
    seed: int = 0,
    cores: int | None = None,
    scheduler: str | None = None,
    rules: str | Path | None = None,
    progress: bool = True,
    command: str = "",
) -> Outcome:
    """Check, fit, compare, predict and report. Whatever in `out` is still current is reused.

    `scheduler` is the address of a Dask scheduler, whose workers then fit the models side by side.
    `command` is how the report says to reproduce the run, where that is not `hickfit run`.
    """
    load_rules(rules)
    usable_cores(cores)
    check_seed(seed)
    if isinstance(study, Study):
        study.check()
    else:
        command = command or command_line("run", study, out=out, seed=seed, rules=rules)
        study = read_study(study)
    about = about_study(study, command)
    with output_folder(out) as folder:
        folder.hold_for("run")
        folder.claim([*MAIN_FILES, *map(fit_file, study.models)])
        folder.notes |= {"models": list(study.models), "failures": (failures := {})}
        fits = {}
        for name, result in current_fits(folder, study, about, seed, cores, scheduler, progress):
            if isinstance(result, Fit) and ASSESSMENT not in result.memo:
                result = attempt(partial(assessed, result, cores, progress))
                if isinstance(result, Fit):
                    folder.write({fit_file(name): fit_bytes(result)})
            if isinstance(result, Fit):
                fits[name] = result
            else:  # one model's failure must not lose the others
                failures[name] = result
                say(progress, f"{name}: FAILED. {result}")
        fits, failures = (
            {name: each[name] for name in study.models if name in each} for each in (fits, failures)
        )
        if not fits:
            raise InputError(*(f"{name} could not be fitted: {reason}" for name, reason in failures.items()))
        results = _results(fits, failures, cores, progress)
        return _standing_report(folder, results) or _report(folder, results)


def report(
    out: str | Path, *, cores: int | None = None, rules: str | Path | None = None, progress: bool = True
) -> Outcome:
    """Rebuild a folder's report, tables and figures from its stored fits."""
    load_rules(rules)
    if not (paths := sorted((Path(out) / "fits").glob("*.nc"))):
        raise InputError(f"{Path(out) / 'fits'} has no stored fits. Make some with hickfit run.")
    with output_folder(out) as folder:
        folder.hold_for("run")
        failures = dict(folder.notes.get("failures", {}))
        if "models" in folder.notes:  # fits of models since dropped from the study stay on disk, unreported
            wanted = {
                name: folder.path / fit_file(name) for name in folder.notes["models"] if name not in failures
            }
            failures |= {
                name: "the run stopped before it was fitted."
                for name, path in wanted.items()
                if path not in paths
            }
            paths = [path for path in wanted.values() if path in paths]
        return _report(
            folder, _results(by_name([load_fit(path) for path in paths]), failures, cores, progress)
        )


def _results(
    fits: Mapping[str, Fit], failures: Mapping[str, str], cores: int | None, progress: bool
) -> Results:
    about = next(iter(fits.values())).study
    contrasts = {name: Contrast(**each) for name, each in about.get("contrasts", {}).items()}
    texts = about.get("command", ""), about.get("text", "")
    title = about.get("title", Results.title)
    return Results(fits, title, contrasts, failures, *texts, cores=usable_cores(cores), progress=progress)


def _report(folder: Folder, results: Results) -> Outcome:
    say(results.progress, "Checking the models against the data, and writing the report")
    folder.write_report(files := report_files(results))
    verdicts = answer(results).verdicts
    folder.notes["report"] = {
        "files": list(files),
        "key": _report_key(folder, results, files),
        "verdicts": verdicts,
    }
    folder.save()
    return Outcome(folder.path / "report.html", results, verdicts)


def _standing_report(folder: Folder, results: Results) -> Outcome | None:
    """The last report, if it is whole and was made from these very fits."""
    last = folder.notes.get("report")
    if last is None or last["key"] != _report_key(folder, results, last["files"]):
        return None
    say(results.progress, "The report is up to date")
    return Outcome(folder.path / "report.html", results, last["verdicts"])


def _report_key(folder: Folder, results: Results, files: Iterable[str]) -> str:
    contents = [folder.hash_of(name) for name in (*map(fit_file, results.fits), *files)]
    return digest([version("hickfit"), list(results.fits), results.failures, contents])
