"""Lemma `intervals`: each operation encloses its exact result, for any finite ends and any monotone rounding."""

import operator
from functools import partial

import pytest
import z3

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic.interval import Interval, concatenate

from .controls import controls
from .solver import anything, around, array, assume, inside, prove, term

X, Y = z3.Reals("x y")


def maximum(a, b):
    return z3.If(a >= b, a, b)


BINARY = {
    "add": (operator.add, operator.add),
    "subtract": (operator.sub, operator.sub),
    "multiply": (operator.mul, operator.mul),
    "divide": (operator.truediv, operator.truediv),
    "maximum": (Interval.maximum, maximum),
    "minimum": (Interval.minimum, lambda x, y: -maximum(-x, -y)),
}


@pytest.mark.parametrize("name", BINARY)
@pytest.mark.parametrize("point", [False, True], ids=["interval", "point"])
def test_binary_operations(monkeypatch, name, point):
    def statement():
        a, b = around(X), Interval.of(array(Y)) if point else around(Y)
        if name == "divide":
            assume(z3.Or(term(b.lo) > 0, term(b.hi) < 0))
        computed, exact = BINARY[name]
        result = computed(a, b)
        return [term(result.lo) <= exact(X, Y), exact(X, Y) <= term(result.hi)]

    prove(monkeypatch, statement, rounding=True)


@pytest.mark.parametrize("exponent", [2, 3])
def test_powers(monkeypatch, exponent):
    prove(monkeypatch, lambda: [inside(X**exponent, around(X) ** exponent)], rounding=True)


def test_negation_and_absolute_value(monkeypatch):
    prove(monkeypatch, lambda: [inside(-X, -around(X)), inside(maximum(X, -X), abs(around(X)))], rounding=True)


def test_hulls_intersections_sums_and_sizes(monkeypatch):
    def statement():
        a, b = around(X), around(Y)
        goals = [inside(X, a.hull(b)), inside(Y, a.hull(b)), inside(X, a.meet(around(X)))]
        goals += [inside(term(a.hi) - term(a.lo), a.width()), maximum(X, -X) <= term(a.magnitude())]
        return [*goals, inside(2 * X + Y, concatenate([a, b, a]).sum())]

    prove(monkeypatch, statement, rounding=True, logic="QF_LRA")


def test_a_ball_covers_its_interval_from_any_centre(monkeypatch):
    def statement():
        centre, radius = map(term, around(X).ball())
        return [centre - radius <= X, centre + radius >= X]

    monkeypatch.setattr(Interval, "midpoint", lambda _: anything())
    prove(monkeypatch, statement, rounding=True)


def test_a_root_from_any_positive_guess(monkeypatch):
    def statement():
        square = around(X * X)
        assume(X >= 0, term(square.lo) >= 0)
        root = elementary.sqrt(square)
        return [term(root.lo) <= X, term(root.hi) >= X]

    prove(monkeypatch, statement, rounding=True)


product = partial(test_binary_operations, name="multiply", point=True)
test_controls = controls(
    (test_hulls_intersections_sums_and_sizes, Interval, "hull", "np.maximum", "np.minimum"),
    (test_hulls_intersections_sums_and_sizes, Interval, "_fold", ", rest[..., 2 * half :]", ""),
    (partial(test_binary_operations, name="add", point=False), Interval, "__add__", "sum_up(", "("),
    (product, Interval, "_corners", "negative | (lo != 0)", "lo != 0"),
    (product, Interval, "_corners", "Interval(down(lo), up(hi))", "Interval(sum_down(lo), up(hi))"),
    (test_a_ball_covers_its_interval_from_any_centre, Interval, "ball", "sum_up(", "("),
    (test_a_root_from_any_positive_guess, elementary, "sqrt", "np.maximum(high, up(x.hi / high))", "up(high)"),
)
