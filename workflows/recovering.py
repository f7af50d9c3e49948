"""`hickfit recover`: simulate on a study's own design, refit, and report what comes back."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..data import InputError
from ..fitting.fits import Fit
from ..fitting.hierarchy.regression import pinned
from ..fitting.recovery.experiments import FromPosterior, FromPrior, Origin, Scenario
from ..fitting.resources import check_seed, usable_cores
from ..fitting.study import Study, read_study
from ..models import Model
from ..reports.recovery.findings import Findings
from ..reports.recovery.page import recovery_files, recovery_verdicts
from .folder import output_folder
from .messages import command_line
from .repeating import USUAL_REPEATS, Recovered, check_repeats, chosen, repeat_all
from .rules import load_rules
from .stored_fits import about_study, current_fits, fit_file, given_fits, unconverged

CALIBRATION_REPEATS = 100


def recover(
    study: str | Path | Study,
    out: str | Path,
    *,
    repeats: int | None = None,
    prior: bool = False,
    calibrate: bool = False,
    fits: str | Path | Mapping[str, Fit] | None = None,
    models: Sequence[str] = (),
    alone: bool = False,
    seed: int = 0,
    cores: int | None = None,
    scheduler: str | None = None,
    rules: str | Path | None = None,
    progress: bool = True,
) -> Recovered:
    """Simulate `repeats` experiments from each model, and fit every model to each, or its own if `alone`.

    The truth is drawn from each model's posterior: that of `fits`, a folder that `run` wrote or the fits
    themselves, or else of a fit made here. With `prior` it is drawn from the priors. `calibrate` implies
    that, and adds simulation-based calibration. Repeats that are already in `out` are reused.

    Example: `recover("study.toml", "results/recovery", repeats=50).tables["confusion"]`.
    """
    load_rules(rules)
    check_seed(seed)
    processes, command, prior = usable_cores(cores), "", prior or calibrate
    if repeats is None:
        repeats = CALIBRATION_REPEATS if calibrate else USUAL_REPEATS
    check_repeats(repeats)
    if prior and fits is not None:
        raise InputError(
            "--fits draws the truth from a posterior, so it cannot go with --prior or --calibrate."
        )
    if isinstance(study, Study):
        study.check()
    else:
        command = command_line(
            "recover", study, out=out, repeats=repeats, prior=prior and not calibrate, calibrate=calibrate,
            fits=fits if isinstance(fits, str | Path) else None, models=list(models), alone=alone, seed=seed,
            rules=rules,
        )  # fmt: skip
        study = read_study(study)
    study = replace(study, models=chosen(study.models, models))
    written = {name: pinned(model, study.trials) for name, model in study.models.items()}
    sources = {} if fits is None else given_fits(fits, written)
    with output_folder(out) as folder:
        folder.hold_for("recover")
        folder.claim(["report.html"])
        if not prior and fits is None:
            folder.claim(map(fit_file, written))
            sources = dict(
                current_fits(folder, study, about_study(study, command), seed, cores, scheduler, progress)
            )
        origins = {
            name: FromPrior(model) if prior else _posterior(name, sources[name], model, study)
            for name, model in written.items()
        }
        whole = Scenario(study.trials, written, origins, study.sampler, seed, fixed_window=calibrate)
        scenarios = list(map(whole.alone, written)) if alone else [whole]
        parts = repeat_all(folder, scenarios, repeats, processes, scheduler, progress)
        findings = Findings(parts, study.title, command, study.text, unconverged(sources), calibrate)
        folder.write_report(recovery_files(findings))
    return Recovered(
        folder.path / "report.html", findings.tables, recovery_verdicts(findings), findings.converged
    )


def _posterior(name: str, fit: Fit | str, model: Model, study: Study) -> Origin:
    if isinstance(fit, str):
        raise InputError(f"{name} could not be fitted, so there is no posterior to simulate from: {fit}")
    if (fit.model.as_dict(), fit.trials.fingerprint()) != (model.as_dict(), study.trials.fingerprint()):
        raise InputError(
            f"the fit of '{name}' was made with another model or other trials. Repeat hickfit run, or leave "
            "out --fits."
        )
    return FromPosterior.of(fit, same_participants=True)
