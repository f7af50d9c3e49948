"""One parameter's regression: its formula coded on the trials, with the priors in force."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ...data import InputError, Trials
from ...data.arrays import Floats, Ints, distinct_rows
from ...data.problems import Problems, suggest
from ...models import Model
from ...models.parameters import Parameter
from .coding import Columns, Variable, code_terms, read_variable, refuse_dependent
from .formulas import Term, Varying, parse_formula
from .priors import Prior, default_prior, parse_prior

MOST_EFFECTS = 32  # for one parameter and one group
AVERAGE = "average"  # the key of the prior on the average trial's value, which stands in for the intercept's


@dataclass(frozen=True, eq=False)
class Effects:
    """Normal effects that vary between a group's levels. Columns with the same `block` are correlated."""

    group: str
    levels: list[str]
    level: Ints
    columns: Columns
    block: list[int]
    sd_priors: list[Prior]
    correlation_prior: Prior


@dataclass(frozen=True, eq=False)
class Regression:
    """link(parameter) = columns · coefficients + effects.

    The sampler sees the columns less `centre`, so that its first coefficient is the average trial's value.
    """

    parameter: Parameter
    formula: str
    terms: tuple[Term, ...]
    variables: Mapping[str, Variable]
    columns: Columns
    centre: Floats
    priors: list[Prior]
    effects: list[Effects]

    @property
    def predictors(self) -> list[str]:
        """The columns that the formula reads, apart from its groups."""
        return list(dict.fromkeys(name for variable in self.variables.values() for name in variable.reads))

    def centred(self, table: pd.DataFrame) -> Floats:
        return code_terms(self.terms, self.variables, table).matrix - self.centre

    def priors_in_force(self) -> dict[str, str]:
        """Each prior, under the key that would set it."""
        names = [
            AVERAGE if name == "Intercept" and self.centre.any() else name for name in self.columns.names
        ]
        priors = dict(zip(names, self.priors, strict=True))
        for effects in self.effects:
            priors |= {
                sd_name(name, effects.group): prior
                for name, prior in zip(effects.columns.names, effects.sd_priors, strict=True)
            }
            if len(set(effects.block)) < len(effects.block):
                priors[f"cor({effects.group})"] = effects.correlation_prior
        return {name: str(prior) for name, prior in priors.items()}


def sd_name(term: str, group: str) -> str:
    return f"sd({term} | {group})"


def resolve(model: Model, trials: Trials) -> dict[str, Regression | Floats]:
    """Each parameter's regression, or its fixed value on every trial. Raises InputError with all problems."""
    problems, resolved = Problems(), {}
    model.check_task(trials.design.task)
    with problems.collect():
        model.check(trials)
    for parameter in model.parameters(trials.design):
        setting = model.settings.get(parameter.name, parameter.default)
        with problems.collect(parameter.name):
            if isinstance(setting, str):
                resolved[parameter.name] = _regress(
                    parameter, setting, model.priors.get(parameter.name, {}), trials
                )
            elif parameter.name in model.priors:
                raise InputError('it has a prior, but is fixed. Give it a formula, such as "1".')
            else:
                resolved[parameter.name] = (
                    setting(trials.design) if callable(setting) else np.full(len(trials), setting)
                )
    problems.raise_any()
    if not any(isinstance(each, Regression) for each in resolved.values()):
        raise InputError("every parameter is fixed, so there is nothing to estimate. Give one a formula.")
    return resolved


def pinned(model: Model, trials: Trials) -> Model:
    """The same model with every default written out, so that it means the same in any later release."""
    model = model.placed(trials.design)
    regressions = {
        name: each for name, each in resolve(model, trials).items() if isinstance(each, Regression)
    }
    defaults = {
        each.name: each.default
        for each in model.parameters(trials.design)
        if not callable(each.default) and each.name not in model.settings
    }
    priors = {name: regression.priors_in_force() for name, regression in regressions.items()}
    return model.changed(**defaults, priors=priors)


def predictors_of(resolved: Iterable[Mapping[str, Regression | Floats]]) -> list[str]:
    """The columns that some models' formulas read, apart from their groups."""
    parts = (part for model in resolved for part in model.values())
    return [name for part in parts if isinstance(part, Regression) for name in part.predictors]


class _Chosen:
    """The user's priors for one parameter. It notes the keys asked for, to refuse the rest."""

    def __init__(self, priors: Mapping[str, str]) -> None:
        self.priors = {key.replace(" ", ""): (key, text) for key, text in priors.items()}
        self.asked: list[str] = []

    def get(self, role: str, default: Prior, *keys: str) -> Prior:
        self.asked += keys
        given = [self.priors[plain][1] for key in keys if (plain := key.replace(" ", "")) in self.priors]
        return parse_prior(given[0], role) if given else default

    def refuse_unused(self) -> None:
        known = {key.replace(" ", "") for key in self.asked}
        if unused := [key for plain, (key, _) in self.priors.items() if plain not in known]:
            raise InputError(
                *(f"the prior for '{key}' matches no term. {suggest(key, self.asked)}" for key in unused)
            )


def _regress(parameter: Parameter, text: str, priors: Mapping[str, str], trials: Trials) -> Regression:
    formula, chosen, problems = parse_formula(text), _Chosen(priors), Problems()
    used = dict.fromkeys(
        name
        for terms in (formula.fixed, *(each.terms for each in formula.varying))
        for term in terms
        for name in term
    )
    variables, groups = {}, {}
    for name in used:
        with problems.collect():
            variables[name] = read_variable(name, formula.expressions[name], trials)
    for name in dict.fromkeys(name for each in formula.varying for name in each.group):
        with problems.collect():
            groups[name] = read_variable(name, formula.expressions[name], trials, as_factor=True)
    problems.raise_any()

    columns = code_terms(formula.fixed, variables, trials.design.table)
    refuse_dependent(columns)
    centre = np.zeros(len(columns.names))
    if columns.names[0] == "Intercept" and "Intercept" not in chosen.priors:
        centre[1:] = columns.matrix[:, 1:].mean(axis=0)
    coefficient_priors = []
    for name, scale, level in zip(columns.names, columns.scale, columns.level, strict=True):
        sizes = (
            (parameter.to_link(parameter.typical), parameter.spread)
            if level
            else (0, parameter.effect / scale)
        )
        other_key = (
            ("Intercept" in chosen.priors and name) or AVERAGE
            if name == "Intercept"
            else name.partition("[")[0]
        )
        coefficient_priors.append(chosen.get("coefficient", default_prior("normal", *sizes), name, other_key))

    effects = []
    for group in dict.fromkeys(each.group for each in formula.varying):
        parts = [each for each in formula.varying if each.group == group]
        effects += _effects(parameter, parts, variables, [groups[name] for name in group], chosen, trials)
    chosen.refuse_unused()
    return Regression(parameter, text, formula.fixed, variables, columns, centre, coefficient_priors, effects)


def _effects(
    parameter: Parameter, parts: list[Varying], variables: Mapping[str, Variable], grouping: list[Variable],
    chosen: _Chosen, trials: Trials,
) -> list[Effects]:  # fmt: skip
    """The effects of one group, or none if it has a single level, as with a single participant."""
    table, group = trials.design.table, ":".join(variable.text for variable in grouping)
    labels = [variable.labels(table) for variable in grouping]
    codes = [
        pd.Index(variable.levels).get_indexer(pd.Index(own))
        for variable, own in zip(grouping, labels, strict=True)
    ]
    first, level = distinct_rows(np.column_stack(codes))
    if len(first) == 1:
        return []
    if len(first) == len(trials):
        raise InputError(f"every trial has its own {group}, so its effects cannot be estimated.")
    coded = [code_terms(part.terms, variables, table) for part in parts]
    columns = Columns(
        [name for each in coded for name in each.names],
        *(
            np.concatenate([getattr(each, field) for each in coded], axis=-1)
            for field in ("matrix", "scale", "level")
        ),
    )
    if len(columns.names) > MOST_EFFECTS:
        raise InputError(f"more than {MOST_EFFECTS} effects vary by {group}, the limit.")
    refuse_dependent(columns)
    varies = (columns.matrix != columns.matrix[first][level]).any(axis=0)
    if "Intercept" in columns.names and (between := np.array(columns.names)[~varies & ~columns.level]).size:
        raise InputError(
            f"{between[0]} is the same on all of each {group}'s trials, so its effect cannot vary by "
            f"{group}. Take it out of the brackets."
        )
    block: list[int] = []
    for part, own in zip(parts, coded, strict=True):
        block += [len(block) + (0 if part.correlated else index) for index in range(len(own.names))]
    # An intercept at x = 0 varies more than the average trial does, the further the data lie from 0.
    reach = np.sqrt(1 + ((columns.matrix.mean(axis=0) / columns.scale)[columns.scale != 1] ** 2).sum())
    sd_priors = [
        chosen.get(
            "sd",
            default_prior("half_normal", parameter.variation * (reach if is_level else 1 / scale)),
            sd_name(name, group),
            f"sd({group})",
            "sd",
        )
        for name, scale, is_level in zip(columns.names, columns.scale, columns.level, strict=True)
    ]
    correlation = chosen.get("correlation", Prior("lkj", (2.0,)), f"cor({group})", "cor")
    levels = [":".join(str(own[row]) for own in labels) for row in first]
    return [Effects(group, levels, level, columns, block, sd_priors, correlation)]
