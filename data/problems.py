"""Faults in a user's input: what is wrong, where, and what to write instead."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """One or more problems that the user can mend. The command line prints them and exits with 2."""

    def __init__(self, *problems: str) -> None:
        self.problems = tuple(dict.fromkeys(problems))
        super().__init__(*self.problems)

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        return f"{len(self.problems)} problems:\n" + "\n".join(f"- {each}" for each in self.problems)


class Problems:
    """Collects problems, so that the user hears of all of them at once."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, problem: str) -> None:
        self.found.append(problem)

    @contextmanager
    def collect(self, where: str = "") -> Iterator[None]:
        """Note an InputError raised in the block, with `where` in front of it, and carry on."""
        try:
            yield
        except InputError as error:
            self.found.extend(f"{where}: {each}" if where else each for each in error.problems)

    def raise_any(self) -> None:
        if self.found:
            raise InputError(*self.found)


def suggest(word: str, options: Iterable[str]) -> str:
    """The remedy for an unknown name: the nearest known one, or else the list."""
    known = {str(option).casefold(): str(option) for option in options}
    if nearest := difflib.get_close_matches(word.casefold(), known, n=1):
        return f"Did you mean '{known[nearest[0]]}'?"
    return f"Choose from: {listing(known.values(), most=30)}."


def listing(items: Iterable[object], most: int = 8) -> str:
    words = [str(item) for item in items]
    return ", ".join(words[:most]) + (f" and {len(words) - most:,} more" if len(words) > most else "")
