"""The hint `sweep` of the sums-of-squares rule, in which y is the swept input."""

from dataclasses import replace
from fractions import Fraction
from math import comb, prod

import numpy as np
import pytest
from hypothesis import given

from outward.errors import InputError
from outward.kernel.arithmetic.polynomials import Polynomial, Ring
from outward.kernel.proof.cells import Space
from outward.kernel.proof.squares import Sectors, SquaresRule
from outward.kernel.proof.squares.sweep import bernstein
from outward_trainer.prover.budget import Budget
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.squares.sweeping import close_by_sweep
from outward_trainer.testing.strategies import rngs
from written_obligations import never

SWEPT = SquaresRule(((0, Fraction(1)),), sweep=1)


def space_of(*terms, x=(-1, 1), y=(0, 1)):
    """That no point has the first term below 0, and the others at most 0."""
    return Space(never(f"{terms[0]} < 0" + "".join(f"; {term} <= 0" for term in terms[1:]), x=x, y=y))


def closes(rule, *terms, **box):
    space = space_of(*terms, **box)
    return bool(rule.apply(space, space.roots(), np.zeros(1, int)).closed.all())


@given(rngs)
def test_bernstein_coefficients_give_the_polynomial_back(rng):
    ring, point = Ring(), [Fraction(int(k), 7) for k in rng.integers(-20, 20, 3)]
    monomials = [tuple(sorted(rng.integers(3, size=rng.integers(6)).tolist())) for _ in range(6)]
    polynomial = ring.add((Fraction(int(rng.integers(-9, 9)), 11), Polynomial({m: 1})) for m in monomials)

    def value(p):
        return sum(p[m] * prod(point[v] for v in m) for m in p)

    parts, t = bernstein(ring, polynomial, 1, int(rng.integers(7))), point[1]
    d = len(parts) - 1
    assert all(1 not in part.variables() for part in parts)
    assert sum(comb(d, k) * t**k * (1 - t) ** (d - k) * value(part) for k, part in enumerate(parts)) == value(
        polynomial
    )


@pytest.mark.parametrize(
    ("true", "false"),
    [
        ("(1 - y)*x**2 + y*(x - 1)**2 + 0.01*y", "(1 - y)*x**2 + y*(x - 1)**2 - 0.01*y"),  # at the upper end
        ("(1 - y)**3*x**2 + y*x**2", "(0.99*y - 0.01)*x**2"),  # at the lower end
        ("(1 - y*(1 - y))*x**2", "(1 - 4.1*y*(1 - y))*x**2"),  # in the middle alone
    ],
)
def test_every_value_of_the_input_is_covered(true, false):
    assert closes(SWEPT, true) and not closes(SWEPT, false)


@pytest.mark.parametrize("y", [(-0.001, 1), (0, 1.001)])
def test_a_cell_beyond_the_unit_interval_stays_open(y):
    assert closes(SWEPT, "y*(1 - y)*x**2") and not closes(SWEPT, "y*(1 - y)*x**2", y=y)


@pytest.mark.parametrize("shape", ["(1 + 3*y)", "(4 - 3*y)", "(4 - 6*y*(1 - y))"])
def test_ranges_come_from_the_widest_ellipsoid(shape):
    """|x| reaches 1 for some y, where sin(x)/x is 0.84. The narrowest ellipsoid would give 0.95."""

    def shown(slope):
        columns = [np.array([2], np.int32), np.array([1], np.int32), *np.array([[slope - 1], [0.001], [6.0]])]
        rule = replace(SWEPT, sectors=Sectors(*columns), ellipsoid=1)
        return closes(rule, "x*sin(x) - 0.7*x**2", f"{shape}*x**2 - 1", x=(-3, 3))

    assert shown(0.83) and not shown(0.95)


def test_a_cell_is_missed_only_by_every_ellipsoid():
    rule = SquaresRule((), ellipsoid=1, sweep=1)
    assert closes(rule, "-1", "(4 - 3*y)*x**2 - 1", x=(1.01, 2))
    assert not closes(rule, "-1", "(4 - 3*y)*x**2 - 1", x=(0.99, 2))
    assert not closes(rule, "-1", "(4 - 5*y)*x**2 - 1", x=(1.01, 2))  # the last is no ellipsoid


@pytest.mark.parametrize(
    "hints", [{"sweep": 2}, {"sweep": -1}, {"centre": (Fraction(0), Fraction(1, 2))}, {"basis": ("x",)}]
)
def test_a_malformed_sweep_is_refused(hints):
    with pytest.raises(InputError, match="sweep"):
        closes(replace(SWEPT, **hints), "y*x**2")


def test_the_search_closes_above_the_least_value_and_never_below_it():
    rng, (x, y), closed = np.random.default_rng(0), np.meshgrid(np.linspace(-2, 2, 201), np.linspace(0, 1, 41)), 0
    for _ in range(8):
        a, b, c, d = rng.uniform(-0.9, 0.9, 4).round(2)
        term, inside = f"(1 + {a}*y**2)*x**2 + ({b} - y)*x*(sin(x) - x) + {c}*y*(1 - y)*x", f"(1 + {d}*y)*x**2 - 1"
        values, levels = (eval(text, {"x": x, "y": y, "sin": np.sin}) for text in (term, inside))
        for shift in (-1e-3, 0.3):
            space = space_of(f"{term} + {shift - values[levels < 0].min():.9f}", inside, x=(-2, 2))
            left = close_by_sweep(Sketch(space), space.roots(), SquaresRule((), sweep=1), Budget())
            assert len(left.lo) or shift > 0
            closed += not len(left.lo)
    assert closed >= 6
