"""A stopping rule of your own. Use it with --rules examples/own_rule.py, or import it in Python."""

import numpy as np

from hickfit.models import StoppingRule


class MaxMinusMedian(StoppingRule):
    kind = "max-minus-median"

    @staticmethod
    def statistic(heights, step):
        return heights[0] - np.median(heights[1:])  # heights come tallest first
