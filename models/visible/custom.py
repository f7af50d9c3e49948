"""A user's own stopping rule."""

from collections.abc import Callable
from functools import cache
from typing import Any, ClassVar

import numba
import numpy as np
from numba.core.errors import NumbaError

from ...data import Design, InputError
from ...data.arrays import Floats, Ints
from .layout import STATISTIC
from .rule import STOPPING, Rule, stream_task, typical_decision


class StoppingRule(Rule):
    """Subclass this with a `kind` and a `statistic` to get a model with both likelihoods.

    `statistic(heights, step)` gets the heights, tallest first, and returns the evidence that is compared with
    `threshold`. It is compiled by numba, so keep to arithmetic, `math` and NumPy. For example:

        class MaxMinusMedian(StoppingRule):
            kind = "max-minus-median"

            @staticmethod
            def statistic(heights, step):
                return heights[0] - np.median(heights[1:])
    """

    cited_as = "after Brown et al., 2009"
    description = "is a stopping rule of the user's own"
    equations = ("x(t) is the user's statistic of the heights, and b = threshold.", STOPPING)
    statistic: ClassVar[Callable[[Ints, int], float]]

    @classmethod
    @cache
    def compiled(cls) -> Any:  # pyright: ignore[reportIncompatibleMethodOverride]
        statistic = numba.njit(cls.statistic, error_model="numpy")

        def evidence(heights: Ints, leader: int, step: int, context: Floats) -> float:
            ordered = heights.copy()
            for column in range(1, len(ordered)):  # insertion is much the fastest sort for so few
                while column and ordered[column] > ordered[column - 1]:
                    ordered[column], ordered[column - 1] = ordered[column - 1], ordered[column]
                    column -= 1
            return statistic(ordered, step)

        try:
            return numba.cfunc(STATISTIC)(evidence)
        except NumbaError as error:
            raise InputError(f"the statistic of {cls.kind} cannot be compiled by numba:\n{error}") from None

    def definition(self) -> str:
        """The statistic's instructions and the values that it reads, as a notebook has no source file."""
        function = type(self).statistic
        code = function.__code__
        outer = [function.__globals__.get(name) for name in code.co_names]
        outer += [cell.cell_contents for cell in function.__closure__ or ()]
        constants = [
            np.asarray(each).tolist() for each in outer if isinstance(each, int | float | tuple | np.ndarray)
        ]
        literals = [each for each in code.co_consts if not hasattr(each, "co_code")]
        return repr(
            (code.co_code.hex(), literals, code.co_names, constants, self._sample(2, 10), self._sample(7, 30))
        )

    def evidence_unit(self, design: Design) -> float:
        """The statistic's size relative to the lead, on typical heights. It must be finite for every K."""
        steps = round(typical_decision(design)[1])
        task, sizes = stream_task(design), []
        for k in np.unique(design.k):
            rate = np.median(task.rates(design.table)[1][design.k == k])
            for step in (1, steps):
                heights = _typical_heights(k, step, float(rate))
                values = self._apply(heights, step)
            sizes.append(np.mean(values) / max(np.mean(heights[:, 0] - heights[:, 1]), 0.5))
        if np.mean(sizes) <= 0:
            raise InputError(f"the statistic of {self.kind} must grow positive as a leader emerges.")
        return float(np.mean(sizes))

    def _sample(self, k: int, step: int) -> list[float]:
        """A few of the statistic's values, which change if a function that it calls is edited."""
        try:
            return self._apply(_typical_heights(k, step, 0.4)[:10], step)
        except InputError:
            return []

    def _apply(self, heights: Ints, step: int) -> list[float]:
        values = []
        for row in heights:
            try:
                with np.errstate(all="raise"):
                    values.append(float(type(self).statistic(row.copy(), step)))
                if not np.isfinite(values[-1]):
                    raise ArithmeticError("its value is not finite")
            except (ArithmeticError, IndexError, TypeError, ValueError) as error:
                raise InputError(
                    f"the statistic of {self.kind} fails for the heights {row.tolist()} at step {step}: "
                    f"{error}. It must give a finite number for any heights."
                ) from None
        return values


def _typical_heights(k: int, step: int, rate: float) -> Ints:
    heights = np.random.default_rng(0).binomial(step, rate, (100, k))
    return -np.sort(-heights)
