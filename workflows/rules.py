"""A user's own stopping rules, from a Python file that they name explicitly."""

import runpy
from pathlib import Path

from ..data import InputError


def load_rules(path: str | Path | None) -> None:
    """Run the file, which registers each StoppingRule that it defines under its kind."""
    if path is None:
        return
    if not Path(path).is_file():
        raise InputError(f"there is no file of rules '{path}'.")
    try:
        runpy.run_path(str(path))
    except Exception as error:
        raise InputError(f"{path} failed with {type(error).__name__}: {error}") from error
