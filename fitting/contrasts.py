"""Named contrasts between conditions."""

from collections.abc import Mapping

import pandas as pd

from ..data import InputError
from ..data.columns import find_column
from ..data.settings import Settings
from .hierarchy.regression import Regression

type Condition = dict[str, bool | float | str]


class Contrast(Settings):
    """A parameter's value in the condition `of`, minus that in the condition `minus`.

    Example: `Contrast(parameter="threshold", of={"emphasis": "accuracy"}, minus={"emphasis": "speed"})`.
    """

    parameter: str
    of: Condition
    minus: Condition

    def tables(self, table: pd.DataFrame) -> list[pd.DataFrame]:
        """The design's table with every trial moved to each of the two conditions."""
        if not self.of or not self.minus:
            raise InputError('of and minus must each set a column, as in of = { emphasis = "speed" }.')
        for name, value in (*self.of.items(), *self.minus.items()):
            if isinstance(value, str) and pd.api.types.is_numeric_dtype(
                table[find_column(name, table.columns)]
            ):
                raise InputError(f"{name} holds numbers, so give it a number without quotes, not '{value}'.")
        return [
            table.assign(**{find_column(name, table.columns): value for name, value in side.items()})
            for side in (self.of, self.minus)
        ]

    def applies_to(self, regressions: Mapping[str, object], table: pd.DataFrame) -> bool:
        """Whether a model lets the parameter differ between the conditions. Raises for an unknown level."""
        regression, sides = regressions.get(self.parameter), self.tables(table)
        if not isinstance(regression, Regression):
            return False
        return bool((regression.centred(sides[0]) != regression.centred(sides[1])).any())
