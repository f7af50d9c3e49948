"""Numbers and lists as a report writes them."""

import math
from collections.abc import Iterable

from ..data import Design


def number(value: float, digits: int = 3) -> str:
    """Rounded to some significant digits, but never within the whole part."""
    if math.isnan(value):
        return ""
    if value == 0 or math.isinf(value) or abs(value) < 1e-6:
        return f"{value + 0:.0e}".replace("0e+00", "0").replace("-", "−")
    places = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    return f"{value:,.{places}f}".replace("-", "−")


def interval(lower: float, upper: float) -> str:
    return f"{number(lower)} to {number(upper)}"


def together(items: Iterable[object]) -> str:
    *rest, last = map(str, items)
    return f"{', '.join(rest)} and {last}" if rest else last


def quoted(names: Iterable[object]) -> str:
    return together(f"“{name}”" for name in names)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def on_link(parameter: str, link: str) -> str:
    return parameter if link == "identity" else f"{link}({parameter})"


def with_units(label: str, design: Design) -> str:
    return label.format(time=design.time_unit, angle=getattr(design.task, "angle_unit", ""))
