"""One repeat: simulate from one model, fit them all, and keep what the summaries need as plain data."""

import itertools
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...data.arrays import Floats
from ...models.likelihood import Plan, Resources
from ..analysis.comparison import standard_error
from ..analysis.validation import leave_trials_out
from ..execution import attempt
from ..fits import Fitted, fit_with
from ..hierarchy.structure import Draws
from ..resources import working
from .experiments import Experiment, Scenario
from .quantities import GROUP, Level, quantities

INTERVAL = (0.05, 0.95)
RANKED, SUMMARISED = 99, 1000  # draws. Those ranked are far enough apart to be nearly independent
LOG_LIKELIHOOD = "log likelihood"

type Record = dict[str, Any]


def run_repeat(scenario: Scenario, name: str, repeat: int, plans: Mapping[str, Plan | None]) -> Record:
    """Rows for the tables `fits`, `estimates` and `pairs`, the draws `rejected`, and processor `seconds`."""
    started, experiment = time.process_time(), scenario.experiment(name, repeat)
    record: Record = {"rejected": experiment.rejected, "fits": [], "estimates": [], "pairs": []}
    elpds = {}
    with working(name, 1) as resources:
        for fitted in scenario.models:
            job = partial(_refit, scenario, experiment, fitted, fitted == name, plans[fitted], resources)
            if isinstance(result := attempt(job), str):
                record["fits"].append({"fitted": fitted, "converged": False, "failed": True, "fault": result})
                continue
            row, elpds[fitted], recovered = result
            record["fits"].append(row)
            record |= recovered
    _compare(record["fits"], elpds, name, experiment)
    return record | {"seconds": time.process_time() - started}


def _refit(
    scenario: Scenario, experiment: Experiment, name: str, is_true: bool, plan: Plan | None,
    resources: Resources,
) -> tuple[Record, Floats | None, Record]:  # fmt: skip
    started, model = time.process_time(), scenario.models[name]
    # Of a rival only the elpd counts. One that fits badly could ask for minutes of simulation.
    resources = replace(resources, may_enlarge=is_true)
    fitted = fit_with(resources, model, experiment.trials, name, experiment.seed, scenario.sampler, plan)
    fit, diagnostics = fitted.fit, fitted.fit.diagnostics
    row = {
        "fitted": name,
        "converged": fit.converged,
        "failed": False,
        "fault": "; ".join(diagnostics.faults),
        **{key: getattr(diagnostics, key) for key in ("r_hat_max", "ess_bulk_min", "divergences", "draws")},
        "scores": fit.scores,
        "shared_table": plan is not None and fit.plan == plan,
        "fit_seconds": time.process_time() - started,
        "chain_seconds": fitted.chain_seconds,
    }
    compared = len(scenario.models) > 1
    elpd = leave_trials_out(fit, fitted.likelihood, resources, SUMMARISED)["elpd"][1] if compared else None
    return row, elpd, _recovered(fitted, experiment.truth) if is_true else {}


def _compare(rows: list[Record], elpds: Mapping[str, Any], name: str, experiment: Experiment) -> None:
    """Add each model's elpd and its gap to the best, among those that score what the true model does."""
    if len(rows) == 1 or any(row["failed"] for row in rows):
        return
    event = next(row["scores"] for row in rows if row["fitted"] == name)
    rivals = [row for row in rows if row["scores"] == event]
    best = max((elpds[row["fitted"]] for row in rivals), key=np.sum)
    for row in rivals:
        gap = elpds[row["fitted"]] - best
        row["elpd"], row["elpd_diff"] = float(elpds[row["fitted"]].sum()), float(gap.sum())
        row["dse"] = standard_error(gap, experiment.trials.design.participant)


def _recovered(fitted: Fitted, truth: Draws) -> Record:
    fit, structure = fitted.fit, fitted.fit.structure
    parts = zip(truth, fit.draws.thin(RANKED), fit.draws.thin(SUMMARISED), strict=True)
    draws, estimates, pairs = Draws(*map(np.concatenate, parts)), [], []
    for title, level in quantities(fit.model, structure, fit.trials.design, draws).items():
        estimates += _estimates(title, level)
        pairs += _pairs(title, level)
    # A posterior that ignored the data would rank every parameter evenly, but not this (Modrák et al., 2023).
    heights = np.array(
        [fitted.likelihood.total(structure.values(each)) for each in draws.latent[: 1 + RANKED]]
    )
    rank = int((heights[1:] < heights[0]).sum())
    estimates.append({"level": GROUP, "unit": "", "parameter": LOG_LIKELIHOOD, "term": "", "rank": rank})
    return {"estimates": estimates, "pairs": pairs}


def _estimates(title: str, level: Level) -> list[Record]:
    true, ranked, drawn = np.split(level.values, [1, 1 + RANKED])
    lower, upper = np.quantile(drawn, INTERVAL, axis=0)
    columns = {"true": true[0], "mean": drawn.mean(axis=0), "sd": drawn.std(axis=0, ddof=1)}
    columns |= {"lower": lower, "upper": upper, "rank": (ranked < true).sum(axis=0)}
    return [
        {"level": title, "unit": unit, "parameter": parameter, "term": term}
        | {name: column[row, at].item() for name, column in columns.items()}
        for at, (parameter, term) in enumerate(level.names)
        for row, unit in enumerate(level.units)
    ]


def _pairs(title: str, level: Level) -> list[Record]:
    """Posterior correlations within a unit, averaged over the units."""
    drawn = level.values[1 + RANKED :]
    standard = (drawn - drawn.mean(axis=0)) / np.maximum(drawn.std(axis=0), 1e-300)
    flat = standard.reshape(-1, len(level.names))
    correlations = flat.T @ flat / len(flat)
    return [
        {"level": title, "correlation": float(correlations[first, second])}
        | dict(zip(("parameter", "term"), level.names[first], strict=True))
        | dict(zip(("other_parameter", "other_term"), level.names[second], strict=True))
        for first, second in itertools.combinations(range(len(level.names)), 2)
    ]
