"""What the commands tell the user: their progress, and how to run them again."""

import shlex
import sys
from pathlib import Path
from typing import Any


def say(progress: bool, message: str) -> None:
    if progress:
        print(message, file=sys.stderr, flush=True)


def command_line(command: str, study: str | Path, **options: Any) -> str:
    """How to run a command again. A list stands for an option that is repeated, and True for a flag."""
    words = ["hickfit", command, study]
    for name, given in options.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                flag = f"--{name.replace('_', '-')}"
                pair = [f"{flag}={value}"] if str(value).startswith("-") else [flag, value]
                words += [flag] if value is True else pair
    return shlex.join(map(str, words))
