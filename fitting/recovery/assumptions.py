"""What a plan assumes to be true, as a model whose priors say so."""

import math
from collections.abc import Mapping
from typing import Any

from ...data import Design, InputError, Trials
from ...data.problems import Problems, suggest
from ...models import Model
from ..hierarchy.priors import parse_prior
from ..hierarchy.regression import AVERAGE, pinned

EXACT = 1e-9  # the SD of the prior that stands for an assumed number


def assuming(model: Model, trials: Trials, assumed: Mapping[str, Any]) -> Model:
    """The model with priors that stand for the assumed values, and its own priors for the rest.

    A parameter takes a number, which is its `typical` value in natural units, or a table. The table's other
    keys are those of priors, each with a prior or a number on the link scale.
    """
    parameters = {each.name: each for each in model.parameters(trials.design)}
    priors = {}
    problems = Problems()
    for name, given in assumed.items():
        with problems.collect(name):
            if name not in parameters:
                raise InputError(f"{model.kind} has no such parameter. {suggest(name, parameters)}")
            terms = dict(given) if isinstance(given, Mapping) else {"typical": given}
            if "typical" in terms:
                if not (_is_number(typical := terms.pop("typical")) and parameters[name].allows(typical)):
                    raise InputError(f"its typical value must be a number, {parameters[name].domain}.")
                terms[AVERAGE] = float(parameters[name].to_link(typical))
            priors[name] = {key: _as_prior(key, value) for key, value in terms.items()}
    problems.raise_any()
    usual, stated, own = (
        pinned(model.changed(priors=each), trials).priors for each in ({}, priors, model.priors)
    )
    merged = {
        name: {
            key: own[name].get(key, text) if text == usual[name].get(key) else text
            for key, text in each.items()
        }
        for name, each in stated.items()
    }
    return pinned(model.changed(priors=merged), trials)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _as_prior(key: str, value: Any) -> str:
    if isinstance(value, str):
        return value
    if not (_is_number(value) and math.isfinite(value)):
        raise InputError(f"'{key}' needs a number, or a prior in quotes.")
    if key.partition("(")[0] == "cor":
        raise InputError(f"'{key}' takes a prior only. For correlations near 0, write \"lkj(1000)\".")
    if key.partition("(")[0] != "sd":
        return f"normal({value:.12f}, {EXACT})"
    if value < 0:
        raise InputError(f"'{key}' is an SD, and cannot be below 0.")
    return f"lognormal({math.log(max(value, 1e-6)):.12f}, {EXACT})"


def assumed_values(assumed: Model, fitted: Model, design: Design) -> list[tuple[str, str, str, bool]]:
    """Each term's parameter, name and true value in words, and whether that differs from the fitted prior."""
    parameters, rows = {each.name: each for each in assumed.parameters(design)}, []
    for name, priors in assumed.priors.items():
        for term, text in priors.items():
            role = {"sd": "sd", "cor": "correlation"}.get(term.partition("(")[0], "coefficient")
            prior, value = parse_prior(text, role), text
            if prior.arguments[-1] == EXACT:
                value = f"{math.exp(prior.location) if role == 'sd' else prior.location:.3g}"
                if term in (AVERAGE, "Intercept"):
                    value = f"{parameters[name].from_link(prior.location):.3g} ({parameters[name].unit})"
            rows.append((name, term, value, role == "correlation" or text != fitted.priors[name].get(term)))
    return rows
