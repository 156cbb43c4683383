"""Rewrites a polynomial by identities among its atoms. Its value at each point stays the same (lemma `rewriting`)."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache

from outward.kernel.arithmetic.polynomials import Monomial, Polynomial
from outward.kernel.graph.functions import FUNCTIONS
from outward.kernel.proof.squares.atoms import Call, Part
from outward.kernel.proof.squares.expansion import RingExpansion

HALF = Fraction(1, 2)
# f(a)·g(b) = p·h(a − b) + q·h(a + b), as (f, g): (h, p, q)
PRODUCT_TO_SUM = {
    ("cos", "cos"): ("cos", HALF, HALF),
    ("sin", "sin"): ("cos", HALF, -HALF),
    ("sin", "cos"): ("sin", HALF, HALF),
    ("cos", "sin"): ("sin", -HALF, HALF),
}


def value_call(expansion: RingExpansion, variable: int) -> Call | None:
    """The atom, if the variable is the value of a function."""
    atom = expansion.atoms.get(variable)
    return atom if isinstance(atom, Call) and atom.part is Part.VALUE else None


def with_waves_summed(expansion: RingExpansion, polynomial: Polynomial) -> Polynomial:
    """Leaves no product of sines and cosines. So sin² + cos² becomes 1, and any two ways to write a wave agree."""

    @cache
    def is_wave(variable: int) -> bool:
        return bool((call := value_call(expansion, variable)) and call.name in ("sin", "cos"))

    @cache
    def summed(waves: Monomial) -> Polynomial:
        if len(waves) < 2:
            return Polynomial({waves: 1})
        first, second = (value_call(expansion, variable) for variable in waves[:2])
        assert first and second
        name, *weights = PRODUCT_TO_SUM[first.name, second.name]
        a, b = (expansion.add([(1, Polynomial.constant(call.start)), (1, call.offset)]) for call in (first, second))
        sums = [expansion.apply(FUNCTIONS[name], expansion.add([(1, a), (sign, b)])) for sign in (-1, 1)]
        shorter = expansion.multiply(expansion.add(zip(weights, sums, strict=True)), Polynomial({waves[2:]: 1}))
        return expansion.add((shorter[monomial], summed(monomial)) for monomial in shorter)

    return _rewritten(expansion, polynomial, lambda monomial: tuple(filter(is_wave, monomial)), summed)


def with_taylor_forms(
    expansion: RingExpansion, polynomial: Polynomial, missing: Callable[[Monomial], int]
) -> Polynomial:
    """Expands the functions in each term that lacks one or two of its factors from the basis, to that order.

    So 1 − cos x becomes R·x², and x·sin x becomes S·x², whose signs an enclosure can see.
    """

    @cache
    def is_function(variable: int) -> bool:
        return bool((call := value_call(expansion, variable)) and call.offset)

    @cache
    def taylor_form(variable: int, order: int) -> Polynomial:
        call = value_call(expansion, variable)
        assert call
        f, start, d = call.function, call.start, call.offset
        if order == 2 and f.smooth:
            curved = expansion.multiply(expansion.part(f, Part.CURVATURE, start, d), d)
            slope = expansion.add([(1, expansion.part(f, Part.CHORD, start)), (1, curved)])
        else:
            slope = expansion.part(f, Part.CHORD, start, d)
        return expansion.add([(1, expansion.part(f, Part.VALUE, start)), (1, expansion.multiply(slope, d))])

    def to_order(order: int) -> Polynomial:
        terms = {monomial: n for monomial, n in polynomial.numerators.items() if orders[monomial] == order}
        return _rewritten(
            expansion,
            Polynomial.of(terms, polynomial.denominator),
            lambda monomial: tuple(filter(is_function, monomial)) if order else (),
            lambda functions: expansion.product(taylor_form(variable, order) for variable in functions),
        )

    if not any(map(is_function, polynomial.variables())):
        return polynomial
    orders = {monomial: missing(monomial) for monomial in polynomial}
    return expansion.add((1, to_order(order)) for order in sorted(set(orders.values())))


def _rewritten(
    expansion: RingExpansion,
    polynomial: Polynomial,
    choose: Callable[[Monomial], Monomial],
    rewrite: Callable[[Monomial], Polynomial],
) -> Polynomial:
    """In each term, the factors that `choose` picks give way to what `rewrite` makes of them."""
    cofactors: dict[Monomial, dict[Monomial, int]] = {}
    for monomial, numerator in polynomial.numerators.items():
        chosen = choose(monomial)
        rest = tuple(v for v in monomial if v not in chosen) if chosen else monomial
        cofactors.setdefault(chosen, {})[rest] = numerator
    scale = Fraction(1, polynomial.denominator)
    return expansion.add((scale, expansion.multiply(rewrite(c), Polynomial(rest))) for c, rest in cofactors.items())
