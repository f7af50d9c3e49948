"""`hickfit plan`: how many people and trials a study needs, before it has any data."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..data import InputError
from ..fitting.fits import Fit
from ..fitting.recovery.proposals import Proposal, read_proposal, scenarios
from ..fitting.resources import check_seed, usable_cores
from ..reports.recovery.findings import Findings
from ..reports.recovery.planning import plan_files, plan_tables, plan_verdicts
from .folder import output_folder
from .messages import command_line
from .repeating import USUAL_REPEATS, Recovered, check_repeats, chosen, repeat_all
from .rules import load_rules
from .stored_fits import given_fits, unconverged


def plan(
    study: str | Path | Proposal,
    out: str | Path,
    *,
    repeats: int = USUAL_REPEATS,
    target: float = 0.8,
    fits: str | Path | Mapping[str, Fit] | None = None,
    models: Sequence[str] = (),
    seed: int = 0,
    cores: int | None = None,
    scheduler: str | None = None,
    rules: str | Path | None = None,
    progress: bool = True,
    **grid: Any,
) -> Recovered:
    """Simulate and refit on a grid of designs, for their precision and chance of picking the right model.

    `grid` overrides the settings of the study's [plan] table. The truth is what that table assumes, or comes
    from the populations of `fits`. `target` is the chance that a design has to reach.

    Example: `plan("study.toml", "results/plan", participants=[10, 20], trials=[64, 256])`.
    """
    load_rules(rules)
    check_seed(seed)
    check_repeats(repeats)
    processes, command = usable_cores(cores), ""
    if not 0 < target < 1:
        raise InputError(f"target must be a chance between 0 and 1, such as 0.8, not {target}.")
    path = None if isinstance(study, Proposal) else study
    proposal = (study if isinstance(study, Proposal) else read_proposal(study)).overridden(grid)
    if path is not None and grid.keys() <= {"participants", "trials", "k", "streams"}:
        command = command_line(
            "plan", path, out=out, repeats=repeats, target=target, **_as_options(proposal, grid),
            fits=fits if isinstance(fits, str | Path) else None, models=list(models), seed=seed, rules=rules,
        )  # fmt: skip
    proposal.check()
    proposal = replace(proposal, models=chosen(proposal.models, models))
    sources = {} if fits is None else given_fits(fits, proposal.models)
    designs = scenarios(proposal, sources, seed)
    with output_folder(out) as folder:
        folder.hold_for("plan")
        folder.claim(["report.html"])
        parts = repeat_all(folder, designs, repeats, processes, scheduler, progress)
        findings = Findings(parts, proposal.title, command, proposal.text, unconverged(sources))
        folder.write_report(plan_files(findings, target))
    tables, verdicts = plan_tables(findings), plan_verdicts(findings, target)
    return Recovered(folder.path / "report.html", tables, verdicts, findings.converged)


def _as_options(proposal: Proposal, given: Mapping[str, Any]) -> dict[str, Any]:
    def joined(values: Sequence[object]) -> str:
        return ",".join(map(str, values))

    grid = proposal.grid
    options = {
        "participants": joined(grid.participants),
        "trials": joined(grid.trials),
        "k": list(map(joined, grid.k or ())),
        "streams": "both" if len(set(grid.streams)) > 1 else "yes" if grid.streams[0] else "no",
    }
    return {name: options[name] for name in given}
