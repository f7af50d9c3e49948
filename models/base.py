"""What a model is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Real
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np

from ..data import Design, InputError, Task, Trials
from ..data.arrays import Floats, Ints
from ..data.problems import Problems, suggest
from ..data.settings import Settings
from ..data.streams import Streams
from .likelihood import Cells, Likelihood, Plan, Resources
from .parameters import Parameter
from .spaces import Space

KINDS: dict[str, type[Model]] = {}


@dataclass(frozen=True, eq=False)
class Decisions:
    """Simulated decisions, before lag and lapses. `time` is infinite where none was reached."""

    time: Floats
    choice: Ints
    target: Ints
    error: Floats | None = None
    latent: Mapping[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True)
class Derived:
    """A quantity that `compute` makes from draws of the parameters that it `needs`."""

    name: str
    meaning: str
    unit: str
    needs: tuple[str, ...]
    compute: Callable[..., Floats]


@dataclass(frozen=True, eq=False)
class Curve:
    """A quantity that a fitted model implies, as a function of `x`: `y[draw, cell, point]`."""

    title: str
    x_label: str
    y_label: str
    x: Floats
    y: Floats


@dataclass(frozen=True, eq=False)
class Pace:
    """A rule's accuracy and mean steps to a decision, and the fewest mean steps that give that accuracy.

    Each is shaped (2, draws, cells), from all of the simulated decisions behind them and from half.
    """

    accuracy: Floats
    steps: Floats
    ideal_steps: Floats


class Model:
    """A model of choices and times, with a number or a formula for any of its parameters.

    A number fixes a parameter. A string is the right side of an lme4 formula on the parameter's link scale.
    `priors` replaces default priors, as in `{"threshold": {"Intercept": "normal(1, 0.5)"}}`.

    Matrices of `values` have a row a cell and a column a parameter, in natural units and declared order.
    """

    kind: ClassVar[str]
    description: ClassVar[str]
    citation: ClassVar[str]  # a line for each work
    cited_as: ClassVar[str]
    usual_task: ClassVar[str]
    equations: ClassVar[tuple[str, ...]]
    declared: ClassVar[tuple[Parameter, ...]]
    likelihoods: ClassVar[tuple[str, ...]] = ()
    target_accept: ClassVar[float] = 0.85  # for NUTS at first; a posterior with a curved ridge needs more
    has_ideal: ClassVar[bool] = False  # whether `paces` can set it beside an ideal observer
    Options: ClassVar[type[Settings]] = Settings  # whatever else can be set

    settings: Mapping[str, float | str]
    priors: Mapping[str, Mapping[str, str]]
    likelihood: str | None
    options: Any

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            taken = KINDS.get(cls.kind)
            if taken and taken.__module__.startswith("hickfit."):
                raise InputError(f"'{cls.kind}' is a built-in kind of model. Give yours another name.")
            KINDS[cls.kind] = cls

    def __init__(
        self,
        *,
        likelihood: str | None = None,
        priors: Mapping[str, Mapping[str, str]] | None = None,
        **settings: Any,
    ) -> None:
        problems = Problems()
        declared = {parameter.name: parameter for parameter in self.declared}
        others = {name: settings.pop(name) for name in self.Options.model_fields if name in settings}
        with problems.collect():
            vars(self)["options"] = self.Options(**others)
        for name, value in settings.items():
            with problems.collect():
                _check_setting(self._find(name, ["likelihood", "priors", *self.Options.model_fields]), value)
        if not isinstance(priors := priors or {}, Mapping) or not all(
            isinstance(p, Mapping) for p in priors.values()
        ):
            raise InputError(
                'priors needs a table for each parameter: threshold = { Intercept = "normal(1, 0.5)" }.'
            )
        for name in priors:
            with problems.collect("priors"):
                self._find(name, [])
        if likelihood is not None and likelihood not in self.likelihoods:
            remedy = suggest(str(likelihood), self.likelihoods) if self.likelihoods else "Remove the line."
            problems.add(f"'{likelihood}' is not a likelihood of {self.kind}. {remedy}")
        problems.raise_any()
        given = {name: settings[name] for name in declared if name in settings}
        vars(self).update(
            settings=MappingProxyType({n: v if isinstance(v, str) else float(v) for n, v in given.items()}),
            priors=MappingProxyType({name: dict(terms) for name, terms in priors.items()}),
            likelihood=likelihood,
        )

    def _find(self, name: str, other_keys: list[str]) -> Parameter:
        declared = {parameter.name: parameter for parameter in self.declared}
        if name not in declared:
            raise InputError(
                f"{self.kind} has no parameter '{name}'. {suggest(name, [*declared, *other_keys])}"
            )
        return declared[name]

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A model cannot be changed. Make a new one.")

    def __repr__(self) -> str:
        given = ", ".join(f"{key}={value!r}" for key, value in self.as_dict().items() if key != "kind")
        return f"{type(self).__name__}({given})"

    def as_dict(self) -> dict[str, Any]:
        """The model as a study file would give it."""
        extras = {"likelihood": self.likelihood, "priors": dict(self.priors)}
        options = self.options.model_dump(mode="json", exclude_defaults=True)
        return {
            "kind": self.kind,
            **self.settings,
            **options,
            **{key: value for key, value in extras.items() if value},
        }

    def changed(self, **settings: Any) -> Self:
        """A model like this one, with some settings replaced."""
        return type(self)(**{key: value for key, value in self.as_dict().items() if key != "kind"} | settings)

    def options_in_words(self) -> list[str]:
        """What was set besides the parameters, as a methods section would list it."""
        options = self.options.model_dump(mode="json", exclude_defaults=True)
        return [f"{name} = {value}" for name, value in options.items()]

    def definition(self) -> str:
        """The source of any part that the user wrote, so that caches and stored fits notice an edit."""
        return ""

    def check_task(self, task: Task) -> None:
        """Raise InputError, with the reason, if the model makes no sense for the task."""

    def check(self, trials: Trials) -> None:
        """Raise InputError if the model, as it is set up, cannot be fitted to the trials."""

    def placed(self, design: Design) -> Model:
        """The model with what it reads from a whole design written in, to mean the same on any part."""
        return self

    def parameters(self, design: Design) -> tuple[Parameter, ...]:
        """The declared parameters, with defaults and priors scaled to the task."""
        return self.declared

    def conditions(self, design: Design) -> Floats:
        """Columns of whatever, besides the parameters, changes a trial's distribution."""
        return design.k[:, None].astype(float)

    def condition_columns(self, design: Design) -> list[str]:
        """The columns of the design by which `curves_by_condition` and `paces` need their cells split."""
        return []

    def starts(self, trials: Trials) -> dict[str, float]:
        """Rough values from the data, from which the search for the posterior's peak sets out."""
        return {}

    def rival_peaks(self, peak: Mapping[str, float]) -> list[dict[str, float]]:
        """Where else a higher peak may lie than one that was found: factors on log-linked parameters."""
        return []

    def canonical(self, design: Design, values: Mapping[str, Floats]) -> dict[str, Floats]:
        """Where several values are one model, as mirror images are: the draws of those that a fit reports."""
        return {}

    def decide(self, design: Design, values: Floats, cell: Ints, keys: Ints) -> Decisions:
        """Simulate each trial's decision, with the values of its `cell` and the random numbers of its key."""
        raise NotImplementedError

    def shown(self, design: Design, keys: Ints, lengths: Ints) -> Streams | None:
        """The first steps of the evidence that `decide` saw, where the task makes evidence visible."""
        return None

    def build_likelihood(
        self, trials: Trials, cells: Cells, resources: Resources, plan: Plan | None = None
    ) -> Likelihood:
        raise NotImplementedError

    def derived(self, design: Design) -> tuple[Derived, ...]:
        """Further quantities to report beside the parameters."""
        return ()

    def curves(self, trials: Trials, values: Mapping[str, Floats]) -> list[Curve]:
        """Functions to draw, from parameters shaped (draws, cells)."""
        return []

    def curves_by_condition(
        self, trials: Trials, examples: Design, values: Mapping[str, Floats]
    ) -> list[Curve]:
        """Functions that also depend on the task's conditions. `examples` has a trial of each cell."""
        return []

    def paces(
        self, examples: Design, values: Floats, seed: np.random.SeedSequence, resources: Resources
    ) -> Pace:
        """From values shaped (draws, cells, parameters). Raises InputError if the ideal is out of reach."""
        raise InputError(
            f"{self.kind} does not watch a stream of evidence, so it has no ideal observer to be set beside."
        )

    def spaces(self, trials: Trials, values: Mapping[str, Floats]) -> list[Space]:
        """Spaces to draw, from parameters shaped (draws, cells)."""
        return []

    def cautions(self, trials: Trials, values: Mapping[str, Floats]) -> list[str]:
        """What a reader should know before interpreting the estimates, given as (draws, cells)."""
        return []


def _check_setting(parameter: Parameter, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, Real | str):
        raise InputError(f"{parameter.name} must be a number, which fixes it, or a formula in quotes.")
    if isinstance(value, Real) and not parameter.allows(np.float64(value)):  # pyright: ignore[reportArgumentType]
        raise InputError(f"{parameter.name} = {value} is impossible: it must be {parameter.domain}.")


def model_from_dict(settings: Mapping[str, Any]) -> Model:
    """The model that a [models.NAME] table describes."""
    rest = dict(settings)
    if (kind := str(rest.pop("kind", ""))) not in KINDS:
        fault = f"'{kind}' is not a kind of model" if kind else "'kind' is missing"
        raise InputError(f"{fault}. {suggest(kind, KINDS)} For a rule of your own, give --rules FILE.py.")
    return KINDS[kind](**rest)
