"""The gamma distribution's density and upper tail, on lanes."""

from ..kernels.compiling import inlined
from ..kernels.lanes import absolute, all_below, if_below, maximum, minimum, spread
from ..kernels.special import Lanes, exp, log

TOLERANCE, MOST_TERMS = 1e-14, 2000


@inlined
def log_tail(shape: float, x: Lanes, log_kernel: Lanes) -> Lanes:
    """log Q(shape, x), given log_kernel = shape · log x − x − log Γ(shape).

    Below the switch, 1 − Q has a power series. Above it, Q has Legendre's continued fraction.
    """
    switch = shape + 3.0 + shape**0.5
    below = above = spread(0.0)
    if not all_below(switch, x):
        small, term = if_below(switch, x, 0.0, x), spread(1 / shape)
        series = term
        for index in range(1, MOST_TERMS):
            term *= small * (1 / (shape + index))
            series += term
            if all_below(term, series * TOLERANCE):
                break
        below = log(maximum(1.0 - series * exp(log_kernel), 1e-300))
    if not all_below(x, switch):
        # The convergents are rescaled by a guess at their growth, which spares a division on each term.
        large = minimum(maximum(x, switch), 1e12)
        offset = large + (1 - shape)
        top = spread(1.0)
        bottom = offset
        old_top = spread(0.0)
        old_bottom = spread(1.0)
        scale = 1.0 / offset
        for index in range(1, MOST_TERMS):
            offset, partial, shrink = offset + 2.0, index * (shape - index), scale * (1 / index**0.5)
            top, old_top = (offset * top + partial * old_top) * shrink, top * shrink
            bottom, old_bottom = (offset * bottom + partial * old_bottom) * shrink, bottom * shrink
            if all_below(
                absolute(top * old_bottom - old_top * bottom), absolute(top * old_bottom) * TOLERANCE
            ):
                break
        above = log_kernel + log(top / bottom)
    return if_below(switch, x, above, below)
