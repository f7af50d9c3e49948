"""Elementary functions of lanes, accurate to about 1e-13."""

import math
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from .compiling import inlined
from .lanes import absolute, exponent, floor, if_below, maximum, minimum, power_of_two, spread

type Lanes = Any

LOG_2 = math.log(2)
NORMAL_PEAK = 1 / math.sqrt(2 * math.pi)
# Results stay above e^−200, so that products of three never become subnormal, which is very slow.
LOWEST_EXPONENT, HIGHEST_EXPONENT = -200.0, 700.0
FAR = 20.0  # standard deviations

_EXP_SERIES = np.array([1 / math.factorial(power) for power in range(12)])
_ATANH_SERIES = np.array([2 / (2 * power + 1) for power in range(8)])


def _tail_series() -> np.ndarray:
    """Φ(−z) · exp(z²/2) as a polynomial in (z − 4)/(z + 4), for z from 0 to FAR."""

    def scaled_tail(y: np.ndarray) -> np.ndarray:
        return np.array(
            [math.erfc(z / math.sqrt(2)) / 2 * math.exp(z * z / 2) for z in 4 * (1 + y) / (1 - y)]
        )

    return Chebyshev.interpolate(scaled_tail, 17, [-1, (FAR - 4) / (FAR + 4)]).convert(kind=Polynomial).coef


_TAIL_SERIES = _tail_series()


@inlined
def polynomial(coefficients: np.ndarray, x: Lanes) -> Lanes:
    """Σ coefficients[i] · x^i, for an even number of coefficients. Two chains halve the wait on each step."""
    square, even, odd = x * x, spread(coefficients[-2]), spread(coefficients[-1])
    for index in range(len(coefficients) - 4, -1, -2):
        even = even * square + coefficients[index]
        odd = odd * square + coefficients[index + 1]
    return even + odd * x


@inlined
def exp(x: Lanes) -> Lanes:
    x = minimum(maximum(x, LOWEST_EXPONENT), HIGHEST_EXPONENT)
    octave = floor(x * (1 / LOG_2) + 0.5)
    return polynomial(_EXP_SERIES, x - octave * LOG_2) * power_of_two(octave)


@inlined
def log(x: Lanes) -> Lanes:
    """The logarithm of positive numbers."""
    octave = exponent(x * math.sqrt(2.0))
    near_one = x * power_of_two(-octave)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    return octave * LOG_2 + ratio * polynomial(_ATANH_SERIES, ratio * ratio)


@inlined
def normal(z: Lanes) -> tuple[Lanes, Lanes]:
    """The standard normal distribution function and density."""
    size = minimum(absolute(z), FAR)
    bell = exp(-0.5 * size * size)
    tail = bell * polynomial(_TAIL_SERIES, (size - 4.0) / (size + 4.0))
    return if_below(z, 0.0, tail, 1.0 - tail), bell * NORMAL_PEAK
