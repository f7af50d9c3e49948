"""Continuous reports, as radians of a full circle."""

from collections.abc import Mapping

import numpy as np

from ..arrays import Flags, Floats
from ..problems import InputError, Problems
from ..tasks import Circle, wrapped
from . import values
from .files import TextTable

ENOUGH_TO_JUDGE = 30


def has_answer(table: TextTable, roles: Mapping[str, str]) -> Flags:
    return ~values.is_missing(table.cells[roles[_used_roles(roles)[-1]]])


def read_angles(
    table: TextTable, roles: Mapping[str, str], task: Circle, responded: Flags, decimal: str | None
) -> tuple[Floats | None, Floats]:
    """Each trial's stimulus, if the table gives it, and its error in (−π, π]."""
    problems, angles = Problems(), {}
    for role in _used_roles(roles):
        with problems.collect():
            given = values.numbers(table, roles[role], decimal)
            table.refuse(
                np.isnan(given) & responded, roles[role], "gives no angle for a trial with a response."
            )
            if role != "stimulus":
                given = np.where(responded, given, np.nan)
            _check_unit(table, roles[role], given, task, role)
            angles[role] = given * 2 * np.pi / task.period
    problems.raise_any()
    error = angles["error"] if "error" in angles else angles["response"] - angles["stimulus"]
    if "error" in angles and np.count_nonzero(error > 0) >= ENOUGH_TO_JUDGE and not (error < 0).any():
        # Errors on (0, period) pile up at both ends; absolute errors never pass the middle.
        table.refuse(
            responded & (np.nanmax(error) <= 1.001 * np.pi),
            roles["error"],
            "and all other errors are positive. Give signed errors (response minus stimulus), not absolute "
            "ones.",
        )
    stimulus = np.nan_to_num(angles["stimulus"]) % (2 * np.pi) if "stimulus" in angles else None
    return stimulus, wrapped(error)


def _used_roles(roles: Mapping[str, str]) -> list[str]:
    if "stimulus" in roles and "response" in roles:
        return ["stimulus", "response"]
    return ["stimulus", "error"] if "stimulus" in roles else ["error"]


def _check_unit(table: TextTable, column: str, given: Floats, task: Circle, role: str) -> None:
    full_turn = task.period * (2 if task.half_circle else 1)
    remedy = 'If these are degrees, write angle_unit = "degrees".' if task.angle_unit == "radians" else ""
    table.refuse(
        np.abs(given) > 2 * full_turn,
        column,
        f"is more than two turns in {task.angle_unit}. {remedy} Leave filler values out with `keep`.",
    )
    given = given[~np.isnan(given)]
    if len(np.unique(given)) < ENOUGH_TO_JUDGE:
        return
    place = f"{table.file[0]}, column '{column}'"
    if task.angle_unit == "degrees" and np.abs(given).max() <= 2 * np.pi + 0.01:
        raise InputError(
            f'{place}: no angle is above 6.3 degrees. If these are radians, write angle_unit = "radians".'
        )
    if role == "response" and not task.half_circle and 0.47 < np.ptp(given) / full_turn <= 0.501:
        raise InputError(
            f"{place}: reports span exactly half a circle. Write half_circle = true under [task]."
        )
