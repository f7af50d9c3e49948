"""Priors as text, such as `normal(0, 0.5)`."""

import math
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...data import InputError
from ...data.problems import suggest


class Family(NamedTuple):
    role: str
    pymc: str
    arguments: tuple[str, ...]  # by PyMC's names


FAMILIES = {
    "normal": Family("coefficient", "Normal", ("mu", "sigma")),
    "student_t": Family("coefficient", "StudentT", ("nu", "mu", "sigma")),
    "cauchy": Family("coefficient", "Cauchy", ("alpha", "beta")),
    "half_normal": Family("sd", "HalfNormal", ("sigma",)),
    "half_student_t": Family("sd", "HalfStudentT", ("nu", "sigma")),
    "half_cauchy": Family("sd", "HalfCauchy", ("beta",)),
    "exponential": Family("sd", "Exponential", ("lam",)),
    "lognormal": Family("sd", "LogNormal", ("mu", "sigma")),
    "lkj": Family("correlation", "Beta", ("eta",)),
}
LOCATIONS = ("mu", "alpha")


@dataclass(frozen=True)
class Prior:
    family: str
    arguments: tuple[float, ...]

    def __str__(self) -> str:
        return f"{self.family}({', '.join(f'{argument:.15g}' for argument in self.arguments)})"

    @property
    def location(self) -> float:
        named = dict(zip(FAMILIES[self.family].arguments, self.arguments, strict=True))
        return named.get("mu", named.get("alpha", 0.0))

    def distribution(self) -> Any:
        """The same distribution in SciPy. For an SD, take the absolute value of its draws."""
        from scipy import stats

        makers = {
            "normal": stats.norm,
            "student_t": stats.t,
            "cauchy": stats.cauchy,
            "half_normal": lambda sigma: stats.norm(0, sigma),
            "half_student_t": lambda nu, sigma: stats.t(nu, 0, sigma),
            "half_cauchy": lambda beta: stats.cauchy(0, beta),
            "exponential": lambda rate: stats.expon(0, 1 / rate),
            "lognormal": lambda mu, sigma: stats.lognorm(sigma, 0, math.exp(mu)),
        }
        return makers[self.family](*self.arguments)


def default_prior(family: str, *arguments: float) -> Prior:
    """Rounded, so that the printed prior is exactly the one in force."""
    return Prior(family, tuple(float(f"{argument:.3g}") for argument in arguments))


def parse_prior(text: object, role: str) -> Prior:
    allowed = {name.replace("_", ""): name for name, family in FAMILIES.items() if family.role == role}
    number = r"\s*[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,2})?\s*"
    if not (match := re.fullmatch(rf"\s*(\w+)\s*\(((?:{number},)*{number})\)\s*", str(text))):
        raise InputError(f'cannot read the prior "{text}". Write a name and numbers, as in "normal(0, 0.5)".')
    if (name := allowed.get(match[1].lower().replace("_", ""))) is None:
        raise InputError(f"'{match[1]}' is not a prior for a {role}. {suggest(match[1], allowed.values())}")
    arguments, wanted = tuple(map(float, match[2].split(","))), FAMILIES[name].arguments
    if len(arguments) != len(wanted):
        raise InputError(f'"{text}" needs {len(wanted)} number(s): {name}({", ".join(wanted)}).')
    if any(value <= 0 for key, value in zip(wanted, arguments, strict=True) if key not in LOCATIONS):
        raise InputError(f'"{text}" has a scale or shape that is not above 0.')
    return Prior(name, arguments)
