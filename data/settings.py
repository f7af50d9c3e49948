"""The base of every table of settings, which turns pydantic's errors into the user's words."""

from typing import Any

import pydantic

from .problems import InputError, suggest


class Settings(pydantic.BaseModel):
    """Immutable keyword settings, spelt the same in Python and in a study file."""

    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **settings: Any) -> None:
        try:
            super().__init__(**settings)
        except pydantic.ValidationError as error:
            # A value that may have several types fails once for each; the first says enough.
            faults = {fault["loc"][:1]: fault for fault in reversed(error.errors())}
            problems = [text for fault in reversed(faults.values()) for text in self._explain(fault)]
            raise InputError(*problems) from None

    @classmethod
    def _explain(cls, fault: Any) -> list[str]:
        key = str(fault["loc"][0]) if fault["loc"] else ""
        if isinstance(cause := fault.get("ctx", {}).get("error"), InputError):
            return [f"{key}: {problem}" if key else problem for problem in cause.problems]
        if fault["type"] == "extra_forbidden":
            return [f"'{key}' is not a setting. {suggest(key, cls.model_fields)}"]
        if fault["type"] == "missing" and len(fault["loc"]) == 1:
            return [f"'{key}' is missing. Add a line for it."]
        return [f"{key} = {fault['input']!r} is not allowed. {fault['msg']}."]
