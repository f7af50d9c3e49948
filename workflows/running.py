"""`hickfit run` and `hickfit report`."""

import shlex
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from ..data import InputError
from ..fitting.analysis.comparison import by_name
from ..fitting.analysis.validation import assess
from ..fitting.contrasts import Contrast
from ..fitting.fits import Fit, fit
from ..fitting.hierarchy.regression import pinned
from ..fitting.resources import derive_seed, usable_cores
from ..fitting.storage import ASSESSMENT, fit_bytes, fit_key, load_fit, load_if_current
from ..fitting.study import Study, read_study
from ..reports.answer import answer
from ..reports.blocks import file_name
from ..reports.report import report_files
from ..reports.results import Results
from .folder import Folder, output_folder
from .rules import load_rules

MAIN_FILES = (
    "report.html",
    *(f"tables/{name}.csv" for name in ("comparison", "diagnostics", "group", "participants")),
)


@dataclass(frozen=True, eq=False)
class Outcome:
    """What a run made. `verdicts` are the report's opening sentences."""

    report: Path
    fits: Mapping[str, Fit]
    failures: Mapping[str, str]
    tables: Mapping[str, pd.DataFrame]
    verdicts: list[str]

    @property
    def converged(self) -> bool:
        return not self.failures and all(each.converged for each in self.fits.values())


def run(
    study: str | Path | Study,
    out: str | Path,
    *,
    seed: int = 0,
    cores: int | None = None,
    rules: str | Path | None = None,
    progress: bool = True,
    command: str = "",
) -> Outcome:
    """Check, fit, compare, predict and report. Fits in `out` that are still current are reused.

    `command` is how the report says to reproduce the run, where that is not `hickfit run`.
    """
    load_rules(rules)
    cores = usable_cores(cores)
    derive_seed(seed)
    if isinstance(study, Study):
        study.check()
    else:
        words = [
            "hickfit",
            "run",
            study,
            "--out",
            out,
            "--seed",
            seed,
            *(["--rules", rules] if rules else []),
        ]
        command, study = command or shlex.join(map(str, words)), read_study(study)
    contrasts = {name: contrast.model_dump() for name, contrast in study.contrasts.items()}
    about = {"title": study.title, "contrasts": contrasts, "command": command, "text": study.text}
    with output_folder(out) as folder:
        folder.claim([*MAIN_FILES, *map(_fit_file, study.models)])
        fits, failures = {}, {}
        folder.notes = {"models": list(study.models), "failures": failures}
        for name in study.models:
            try:
                fits[name] = _current_fit(folder, study, name, about, seed, cores, progress)
            except OSError:
                raise
            except Exception as error:  # one model's failure must not lose the others
                failures[name] = (
                    str(error)
                    if isinstance(error, InputError)
                    else f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
                )
                _say(progress, f"{name}: FAILED. {failures[name]}")
        if not fits:
            raise InputError(*(f"{name} could not be fitted: {reason}" for name, reason in failures.items()))
        return _report(folder, fits, failures, cores, progress)


def report(
    out: str | Path, *, cores: int | None = None, rules: str | Path | None = None, progress: bool = True
) -> Outcome:
    """Rebuild a folder's report, tables and figures from its stored fits."""
    load_rules(rules)
    if not (paths := sorted((Path(out) / "fits").glob("*.nc"))):
        raise InputError(f"{Path(out) / 'fits'} has no stored fits. Make some with hickfit run.")
    with output_folder(out) as folder:
        failures = dict(folder.notes.get("failures", {}))
        if "models" in folder.notes:  # fits of models since dropped from the study stay on disk, unreported
            wanted = {
                name: folder.path / _fit_file(name) for name in folder.notes["models"] if name not in failures
            }
            failures |= {
                name: "the run stopped before it was fitted."
                for name, path in wanted.items()
                if path not in paths
            }
            paths = [path for path in wanted.values() if path in paths]
        return _report(
            folder, by_name([load_fit(path) for path in paths]), failures, usable_cores(cores), progress
        )


def _fit_file(name: str) -> str:
    return f"fits/{file_name(name)}.nc"


def _current_fit(
    folder: Folder, study: Study, name: str, about: dict[str, Any], seed: int, cores: int, progress: bool
) -> Fit:
    model, file = study.models[name], _fit_file(name)
    stored = load_if_current(
        folder.path / file, fit_key(name, pinned(model, study.trials), study.trials, study.sampler, seed)
    )
    result = stored or fit(
        model,
        study.trials,
        name=name,
        seed=seed,
        cores=cores,
        progress=progress,
        **study.sampler.model_dump(),
    )
    if result.study != about:
        result = replace(result, study=about)
        folder.write({file: fit_bytes(result)})
    state = "converged" if result.converged else f"NOT CONVERGED ({'; '.join(result.diagnostics.faults)})"
    _say(progress, f"{name}: {state}, {'reused' if stored else f'{result.seconds:.0f} s'}")
    if ASSESSMENT not in result.memo:
        assess(result, cores, progress)
        folder.write({file: fit_bytes(result)})
    return result


def _report(
    folder: Folder, fits: Mapping[str, Fit], failures: Mapping[str, str], cores: int, progress: bool
) -> Outcome:
    _say(progress, "Checking the models against the data, and writing the report")
    about = next(iter(fits.values())).study
    contrasts = {name: Contrast(**each) for name, each in about.get("contrasts", {}).items()}
    texts = about.get("command", ""), about.get("text", "")
    results = Results(
        fits, about.get("title", Results.title), contrasts, failures, *texts, cores=cores, progress=progress
    )
    folder.write_report(report_files(results))
    return Outcome(folder.path / "report.html", fits, failures, results.tables, answer(results).verdicts)


def _say(progress: bool, message: str) -> None:
    if progress:
        print(message, file=sys.stderr, flush=True)
