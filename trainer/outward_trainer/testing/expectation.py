"""The mean of an expression over independent noises: exactly by sympy for a polynomial, and otherwise by quadrature."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

import mpmath
import sympy

from outward.interface.commands import require
from outward.interface.steps import Distribution
from outward_trainer.testing.oracle import Real, real

DIGITS = 60
QUADRATURE_DIGITS = 20
MOST_NOISES_BY_QUADRATURE = 2
U = sympy.Dummy("u", real=True)


class Density(NamedTuple):
    """The noise is `value`, where U has this density between the first and the last of the `ends`."""

    value: Any
    density: Any
    ends: tuple[Any, ...]


def density(stated: Distribution, parsed: Callable[[str], Any]) -> Density:
    if stated.normal:
        mean, deviation = map(parsed, stated.normal)
        bell = sympy.exp(-(U**2) / 2) / sympy.sqrt(2 * sympy.pi)
        return Density(mean + deviation * U, bell, (-sympy.oo, 0, sympy.oo))
    if stated.uniform:
        low, high = map(parsed, stated.uniform)
        return Density(low + (high - low) * U, sympy.Integer(1), (0, 1))
    return Density(U / parsed(stated.exponential or ""), sympy.exp(-U), (0, 1, sympy.oo))


@cache
def _moment(density: Any, ends: tuple[Any, ...], power: int) -> Any:
    return sympy.integrate(U**power * density, (U, ends[0], ends[-1]))


def mean_change(
    change: Any, inputs: Sequence[Any], laws: Mapping[Any, Density], theta: Fraction | int = 0
) -> Callable[[Sequence[float | Fraction]], Real]:
    """At a point of the inputs, E change; or with `theta`, log E e^(θ·change), over θ."""
    standard = {noise: sympy.Dummy(real=True) for noise in laws}
    change = change.xreplace({noise: law.value.subs(U, standard[noise]) for noise, law in laws.items()})
    used = {standard[noise]: law for noise, law in laws.items() if change.has(standard[noise])}
    is_exact = not used or (not theta and change.is_polynomial(*used))
    require(
        is_exact or len(used) <= MOST_NOISES_BY_QUADRATURE, "the oracle integrates numerically over two noises at most"
    )

    def mean(point: Sequence[float | Fraction]) -> Real:
        exact = {
            symbol: sympy.Rational(*Fraction(x).as_integer_ratio()) for symbol, x in zip(inputs, point, strict=True)
        }
        here = change.xreplace(exact)
        if is_exact:
            for u, law in used.items():
                terms = sympy.Poly(here, u).terms()
                here = sympy.Add(*(factor * _moment(law.density, law.ends, power) for (power,), factor in terms))
            return real(str(here.evalf(DIGITS)))
        weight = sympy.Mul(*(law.density.subs(U, u) for u, law in used.items()))
        integrand = (sympy.exp(sympy.Rational(theta) * here) if theta else here) * weight
        with mpmath.workdps(QUADRATURE_DIGITS):
            ranges = ([mpmath.mpf(float(end)) for end in law.ends] for law in used.values())
            found = real(mpmath.quad(sympy.lambdify(list(used), integrand, "mpmath"), *ranges))
            return real(mpmath.log(found) / real(Fraction(theta))) if theta else found

    return mean
