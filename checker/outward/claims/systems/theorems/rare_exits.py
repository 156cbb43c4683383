"""The exponential bound on the probability that W reaches its level. See "Rare exits" in proofs/theorems.md."""

import math
from fractions import Fraction

import numpy as np

from outward.claims.systems.system import RareExit
from outward.claims.wording import at_most, exactly
from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval

SPANS = {"minute": Fraction(60), "hour": Fraction(3600), "year": Fraction(31_557_600)}  # if time is in seconds
LEAST_EXPONENT = -9999  # a smaller risk is reported as 10 to this power


def side_conditions(rare: RareExit | None) -> dict[str, bool]:
    return {} if rare is None else {"θ > 0, a′ > 0 and b′ ≥ 0": is_usable(rare)}


def is_usable(rare: RareExit) -> bool:
    return rare.theta > 0 and rare.a > 0 and rare.b >= 0


def details(rare: RareExit | None) -> dict[str, dict[str, str]]:
    return {} if rare is None else {"rare_exit": {key: exactly(value) for key, value in vars(rare).items()}}


def _log_risk(rare: RareExit, start: Fraction, level: Fraction, time: Fraction) -> float:
    """At least the logarithm of (e^(θW₀) + D·T)·e^(−θm), where D = a·e^(θb/a − 1); or NaN."""
    from_start = _enclosed(rare.theta * (start - level))
    over_time = _log(rare.a * time) + _enclosed(rare.theta * (rare.b / rare.a - level) - 1)
    larger = Interval.of(np.maximum(from_start.hi, over_time.hi))  # taken out, so that neither term underflows
    terms = [elementary.exp((term - larger).maximum(-700.0)) for term in (from_start, over_time)]
    return float((larger + elementary.log(terms[0] + terms[1])).hi[0])


def risk(rare: RareExit | None, start: Fraction, level: Fraction, time: Fraction) -> Fraction:
    """The same bound as a number; 1 if it says nothing."""
    if rare is None or not is_usable(rare):
        return Fraction(1)
    return _as_probability(_log_risk(rare, start, level, time))


def exponential(exponent: Fraction) -> Fraction:
    """At least e to this power, or else 1."""
    return _as_probability(float(_enclosed(exponent).hi[0]))


def _as_probability(logarithm: float) -> Fraction:
    """At least e to this power, or else 1. It goes by way of a power of ten, since a float would underflow."""
    ten = _log(Fraction(10))
    decades = float((logarithm / ten).hi[0])
    if not decades < 0:
        return Fraction(1)
    decades = max(decades, LEAST_EXPONENT)
    whole = math.floor(decades)
    leading = elementary.exp((Interval.of(decades) - whole) * ten).hi[0]
    return Fraction(leading) * Fraction(10) ** whole


def in_words(probability: Fraction) -> str:
    return at_most(min(probability, Fraction(1)), 3)


def _enclosed(value: Fraction) -> Interval:
    """An exponent below −10⁹ is raised to that, which only raises the bound."""
    return Interval.around([max(value, Fraction(-(10**9)))])


def _log(value: Fraction) -> Interval:
    """Of a positive rational of any size."""
    twos = value.numerator.bit_length() - value.denominator.bit_length()
    near_one = Interval.around([value / Fraction(2) ** twos])
    return elementary.log(near_one) + elementary.log(Interval.of(np.array([2.0]))) * float(twos)
