"""The settings of a study file's [data] table."""

from pathlib import Path
from typing import Annotated, Literal, Self

import pandas as pd
from pydantic import ConfigDict, Field, model_validator

from ..problems import InputError
from ..settings import Settings

type Tabular = str | Path | pd.DataFrame


class StepsTable(Settings):
    """Streams as a second table with a row a step.

    `on` names the columns that both tables use to identify a trial, and `step` the column that orders its
    steps. `value` holds the step's symbol or group of digits; for bricks it may list a column for each stack.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True)

    file: Tabular
    on: tuple[str, ...]
    step: str = "step"
    value: str | tuple[str, ...] = "value"


class DataOptions(Settings):
    """How to read a table of trials. docs/data.md describes each setting."""

    rt_unit: Literal["s", "ms", "steps"] = "s"
    columns: dict[str, str | tuple[str, ...]] = Field(default_factory=dict)
    keep: str | None = None
    derive: dict[str, str] = Field(default_factory=dict)
    rt_range: tuple[float, Annotated[float, Field(allow_inf_nan=True)]] | None = None
    deadline: Annotated[float, Field(gt=0)] | str | None = None
    steps: StepsTable | None = None
    decimal: Literal[".", ","] | None = None
    sheet: str | None = None
    sessions: bool = False
    simulated: bool = False

    @model_validator(mode="after")
    def _range_is_ordered(self) -> Self:
        if self.rt_range and not 0 <= self.rt_range[0] < self.rt_range[1]:
            raise InputError("rt_range must be [shortest, longest], from 0 up, in the unit of rt_unit.")
        return self
