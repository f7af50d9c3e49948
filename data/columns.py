"""Finding a column by name, and putting labels in the order that people expect."""

import re
import unicodedata
from collections.abc import Iterable

from .problems import InputError, listing, suggest


def plain_name(name: str) -> str:
    """A header without its letter case, spaces and punctuation between words."""
    return re.sub(r"[\s_.\-]+", "", name).casefold()


def match_column(name: str, columns: Iterable[str]) -> str | None:
    """The column called `name`: exactly if there is one, and otherwise up to case and spacing."""
    columns = list(columns)
    if name in columns:
        return name
    alike = [column for column in columns if plain_name(column) == plain_name(name)]
    if len(alike) > 1:
        raise InputError(f"'{name}' could be any of the columns {listing(alike)}. Spell one exactly.")
    return alike[0] if alike else None


def find_column(name: str, columns: Iterable[str]) -> str:
    columns = list(columns)
    if (column := match_column(name, columns)) is None:
        raise InputError(f"there is no column '{name}'. {suggest(name, columns)}")
    return column


def spelling(label: str) -> str:
    """A label without what only a slip of the keyboard would change: case, width, and a final full stop."""
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".")


def natural_order(labels: Iterable[str]) -> list[str]:
    """Distinct labels, sorted so that 2 comes before 10 and p2 before p10."""

    def key(label: str) -> tuple:
        if re.fullmatch(r"-?\d+(\.\d+)?", label):
            return 0, float(label), label
        parts = re.split(r"(\d+)", label.casefold())
        return 1, [int(part) if index % 2 else part for index, part in enumerate(parts)], label

    return sorted(set(labels), key=key)
