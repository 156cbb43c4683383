"""Lemma 8: each relaxation holds, for any interval and any slope that the code may choose."""

from functools import partial
from itertools import permutations

import pytest
import z3

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph import functions
from outward.kernel.graph.functions import FUNCTIONS, Function, Kinked, Power, Relu, SShaped

from .controls import controls
from .solver import anything, around, array, assume, inside, prove, term

X, SLOPE = z3.Reals("x slope")
KINKED = {"relu": z3.If(X >= 0, X, 0), "abs": z3.If(X >= 0, X, -X)}
S_SHAPED = ("tanh", "sigmoid")


def between(lines, x, y):
    lower, upper, offset = lines
    return [term(lower) * x + term(offset.lo) <= y, y <= term(upper) * x + term(offset.hi)]


def test_every_relaxation_has_a_lemma():
    for function in (*FUNCTIONS.values(), Power(2)):
        band = Kinked if function.name in KINKED else Function
        relax = Relu if function.name == "relu" else SShaped if function.name in S_SHAPED else Function
        assert (type(function).band, type(function).relax) == (band.band, relax.relax), function.name


@pytest.mark.parametrize("monotone", [False, True])
def test_a_smooth_band(monkeypatch, monotone):
    """Given the error of linear interpolation: f(x) = chord(x) − f″(ξ)(x − lo)(hi − x)/2."""
    lo, width, share, curvature, first, last = z3.Reals("lo width share curvature first last")
    hi, x = lo + width, lo + share * width
    at_lo, at_hi = first + SLOPE * lo, last + SLOPE * hi  # any two values, written so that the slope cancels
    y = (1 - share) * at_lo + share * at_hi - curvature * (x - lo) * (hi - x) / 2

    class Smooth(Function):
        def enclose(self, points):
            if points.lo is points.hi:
                return Interval.of(array(at_lo if term(points.lo).eq(lo) else at_hi))
            return Interval(array(y - below), array(y + above))

        def second(self, x, y):
            return around(curvature)

    Smooth.monotone = monotone

    def statement():
        assume(width >= 0, share >= 0, share <= 1, below >= 0, above >= 0)
        if monotone:
            assume(at_lo <= y, y <= at_hi)
        return [z3.simplify(goal, som=True) for goal in between(Smooth().relax(Interval(array(lo), array(hi))), x, y)]

    below, above = z3.Reals("below above")
    monkeypatch.setattr(functions, "_chord", lambda *_: array(SLOPE))
    prove(monkeypatch, statement)


@pytest.mark.parametrize("name", KINKED)
def test_a_kinked_band(monkeypatch, name):
    def statement():
        slope, offset, values = FUNCTIONS[name].band(around(X))
        return [*between((slope, slope, offset), X, KINKED[name]), inside(KINKED[name], values)]

    monkeypatch.setattr(functions, "_chord", lambda *_: array(SLOPE))
    prove(monkeypatch, statement)


@pytest.mark.parametrize("hinted", [False, True])
def test_the_lines_of_relu_with_their_rounding(monkeypatch, hinted):
    def statement():
        x = around(X)
        assume(SLOPE >= 0, SLOPE <= 1, z3.Or(term(x.hi) <= 0, term(x.hi) * 2**1074 >= 1))  # hi is a float
        return between(FUNCTIONS["relu"].relax(x, array(SLOPE) if hinted else None), X, KINKED["relu"])

    prove(monkeypatch, statement, rounding=True)


def test_the_least_offset_of_an_s_shaped_function(monkeypatch):
    """Given only that f is convex below 0 and concave above. Values are written as slope·x + g(x), for any g."""

    class Shaped(SShaped):
        def __init__(self):
            self.points = [(point, term(anything()), term(anything())) for point in (X, z3.RealVal(0))]

        def touch(self, slope):
            return anything()

        def enclose(self, x):
            self.points.append((term(x.lo), term(anything()), term(anything())))
            return Interval.of(array(SLOPE * term(x.lo) + self.points[-1][1]))

        def first(self, x, y):
            return Interval.of(array(SLOPE + self.points[-1][2]))

    def statement():
        f = Shaped()
        least = term(f._least(around(X), array(SLOPE)))
        (_, value, _), *others = f.points
        for (a, at_a, tangent), (b, at_b, _) in permutations(f.points, 2):
            assume(
                z3.Implies(z3.And(a <= 0, b <= 0), at_b >= at_a + tangent * (b - a)), z3.Implies(a == b, at_a == at_b)
            )
        for (a, at_a, _), (b, at_b, _) in permutations(others, 2):
            assume(z3.Implies(z3.And(a >= 0, a <= X, b >= X), z3.Or(value >= at_a, value >= at_b)))
        return [least <= value]

    prove(monkeypatch, statement)


@pytest.mark.parametrize("name", S_SHAPED)
@pytest.mark.parametrize("hinted", [False, True])
def test_the_upper_line_follows_by_symmetry(monkeypatch, name, hinted):
    function, y = FUNCTIONS[name], z3.Real("y")

    def least(self, x, slope):
        bound = anything()
        for point, value in ((X, y), (-X, 2 * function.at_zero - y)):
            assume(z3.Implies(inside(point, x), term(bound) <= value - term(slope) * point))
        return bound

    monkeypatch.setattr(SShaped, "_least", least)
    monkeypatch.setattr(SShaped, "slope_for", lambda *_: anything())
    monkeypatch.setattr(type(function), "slope_at", lambda *_: anything())
    prove(monkeypatch, lambda: between(function.relax(around(X), anything() if hinted else None), X, y))


@pytest.mark.parametrize(("name", "least"), [("tanh", -1), ("sigmoid", 0)])
def test_the_activations_are_s_shaped(monkeypatch, name, least):
    """By their derivatives, which test_derivatives.py shows to be right."""
    function, y = FUNCTIONS[name], z3.Real("y")

    def statement():
        assume(least < y, y < 1)
        return [function.first(X, y) > 0, function.second(X, y) * (y - function.at_zero) <= 0]

    prove(monkeypatch, statement)


relu = partial(test_the_lines_of_relu_with_their_rounding, hinted=True)
symmetry = partial(test_the_upper_line_follows_by_symmetry, name="sigmoid", hinted=False)
test_controls = controls(
    (partial(test_a_smooth_band, monotone=False), Function, "band", "0.125", "0.12"),
    (partial(test_a_kinked_band, name="abs"), Kinked, "band", ".hull(c)", ""),
    (relu, Relu, "relax", "up(1 - upper)", "(1 - upper)"),
    (relu, Relu, "relax", "lift = up(", "lift = ("),
    (test_the_least_offset_of_an_s_shaped_function, SShaped, "_least", "(convex - t)", "0.0"),
    (symmetry, SShaped, "relax", "2 * self.at_zero", "self.at_zero"),
)
