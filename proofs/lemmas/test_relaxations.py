"""Lemmas `offsets`, `interpolation`, `kinked-band` and `relu-lines`: each holds for any interval and any slope."""

from functools import partial

import pytest
import z3

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.functions import FUNCTIONS, Function, Power, function, guesses, offsets
from outward.kernel.graph.functions.function import Banded, Interpolated
from outward.kernel.graph.functions.piecewise import Kinked, Relu
from outward.kernel.graph.functions.shapes import CONCAVE, CONVEX, Arc, Corner

from .controls import controls
from .solver import anything, around, array, assume, inside, prove, term

X, SLOPE = z3.Reals("x slope")
KINKED = {"relu": z3.If(X >= 0, X, 0), "abs": z3.If(X >= 0, X, -X)}


def between(lines, x, y):
    lower, upper, offset = lines
    return [term(lower) * x + term(offset.lo) <= y, y <= term(upper) * x + term(offset.hi)]


def test_every_relaxation_has_a_lemma():
    for f in (*FUNCTIONS.values(), Power(2)):
        kinked = Relu.band if f.name == "relu" else Kinked.band
        assert type(f).band in ((kinked,) if f.name in KINKED else (Function.band, Interpolated.band)), f.name
        assert type(f).relax in ((Relu.relax,) if f.name == "relu" else (Function.relax, Banded.relax)), f.name
        assert f.smooth or not isinstance(f, Interpolated), f.name


@pytest.mark.parametrize("monotone", [False, True])
def test_a_smooth_band(monkeypatch, monotone):
    """Given the error of linear interpolation: f(x) = chord(x) − f″(ξ)(x − lo)(hi − x)/2."""
    lo, width, share, curvature, first, last = z3.Reals("lo width share curvature first last")
    hi, x = lo + width, lo + share * width
    at_lo, at_hi = first + SLOPE * lo, last + SLOPE * hi  # any two values, written so that the slope cancels
    y = (1 - share) * at_lo + share * at_hi - curvature * (x - lo) * (hi - x) / 2

    class Smooth(Banded, Interpolated):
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
    monkeypatch.setattr(guesses, "chord", lambda *_: array(SLOPE))
    prove(monkeypatch, statement)


@pytest.mark.parametrize("name", [name for name in KINKED if name != "relu"])
def test_a_kinked_band(monkeypatch, name):
    def statement():
        slope, offset, values = FUNCTIONS[name].band(around(X))
        return [*between((slope, slope, offset), X, KINKED[name]), inside(KINKED[name], values)]

    monkeypatch.setattr(guesses, "chord", lambda *_: array(SLOPE))
    prove(monkeypatch, statement)


@pytest.mark.parametrize("hinted", [False, True])
def test_the_lines_of_relu_with_their_rounding(monkeypatch, hinted):
    def statement():
        x = around(X)
        assume(SLOPE >= 0, SLOPE <= 1, z3.Or(term(x.hi) <= 0, term(x.hi) * 2**1074 >= 1))  # hi is a float
        return between(FUNCTIONS["relu"].relax(x, array(SLOPE) if hinted else None), X, KINKED["relu"])

    prove(monkeypatch, statement, rounding=True)


def test_the_band_of_relu_with_its_rounding(monkeypatch):
    def statement():
        x = around(X)
        assume(z3.Or(term(x.hi) <= 0, term(x.hi) * 2**1074 >= 1))  # hi is a float
        slope, offset, values = FUNCTIONS["relu"].band(x)
        return [*between((slope, slope, offset), X, KINKED["relu"]), inside(KINKED["relu"], values)]

    prove(monkeypatch, statement, rounding=True)


class Shaped(Function):
    """Any function with the given arcs and corners. It is slope·x + g(x), and notes g and g′ at each point read."""

    def __init__(self, arcs=(), corners=()):
        self.given, self.points = (arcs, corners), {}

    def at(self, point):
        """The point, with g and g′ there."""
        return self.points.setdefault(term(point).get_id(), (term(point), term(anything()), term(anything())))

    def arcs(self, x):
        return self.given[0]

    def corners(self, x):
        return self.given[1]

    def touch(self, slope, part, bend):
        return anything()

    def enclose(self, x):
        return Interval.of(array(SLOPE * term(x.lo) + self.at(x.lo)[1]))

    def arc_slope(self, x, y):
        return Interval.of(array(SLOPE + self.at(x.lo)[2]))


def is_a_bound(offset, bend, g):
    return term(offset.lo) <= g if bend == CONVEX else term(offset.hi) >= g


@pytest.mark.parametrize("bend", [CONVEX, CONCAVE])
@pytest.mark.parametrize("place", ["before", "on", "after"])
def test_the_offset_at_an_arc(monkeypatch, bend, place):
    """x is on the arc; or on a stretch that bends the other way, between the arc and an end of the interval."""
    start, end = z3.Reals("start end")

    def statement():
        x, arc = around(X), Arc(around(start), around(end), bend)
        f = Shaped([arc])
        offset = offsets.offsets(f, x, array(SLOPE), array(SLOPE))
        (lo, at_lo, _), (hi, at_hi, _) = f.at(x.lo), f.at(x.hi)
        g, at_start, at_end = term(anything()), term(anything()), term(anything())
        assume(term(arc.start.hi) <= term(arc.end.lo), start < end)
        for t, at_t, slope in list(f.points.values())[2:]:
            for point, value in ((X, g), (start, at_start), (end, at_end)):
                on_arc = z3.And(start <= t, t <= end, start <= point, point <= end)
                assume(z3.Implies(on_arc, bend * value >= bend * (at_t + slope * (point - t))))
        assume(z3.Implies(lo == hi, g == at_lo))
        if place == "on":
            assume(start <= X, end >= X, z3.Implies(lo == X, g == at_lo), z3.Implies(hi == X, g == at_hi))
        else:
            before = place == "before"
            ends = (at_lo, z3.If(start < hi, at_start, at_hi)) if before else (at_hi, z3.If(end > lo, at_end, at_lo))
            assume(start > X if before else end < X, z3.Or([bend * g >= bend * value for value in ends]))
        return [is_a_bound(offset, bend, g)]

    prove(monkeypatch, statement)


@pytest.mark.parametrize("bend", [CONVEX, CONCAVE])
def test_the_offset_at_a_corner(monkeypatch, bend):
    """g is no worse at x than at an end of the interval, or than some value or limit at a corner inside it."""
    corner, limit = z3.Reals("corner limit")

    def statement():
        x = around(X)
        f = Shaped(corners=[Corner(around(corner), around(limit))])
        offset = offsets.offsets(f, x, array(SLOPE), array(SLOPE))
        g, at_corner = term(anything()), inside(corner, x)
        ends = [bend * g >= bend * f.at(end)[1] for end in (x.lo, x.hi)]
        assume(z3.Or(*ends, z3.And(at_corner, bend * g >= bend * (limit - SLOPE * corner))))
        return [is_a_bound(offset, bend, g)]

    prove(monkeypatch, statement)


@pytest.mark.parametrize("bend", [CONVEX, CONCAVE])
def test_the_offset_at_an_end_with_its_rounding(monkeypatch, bend):
    def statement():
        f, x = Shaped(), Interval(anything(), anything())
        offset = offsets.offsets(f, x, array(SLOPE), array(SLOPE))
        return [is_a_bound(offset, bend, f.at(end)[1]) for end in (x.lo, x.hi)]

    prove(monkeypatch, statement, rounding=True)


@pytest.mark.parametrize("method", ["relax", "hinted", "band"])
def test_the_lines_are_those_that_were_made_valid(monkeypatch, method):
    """Whatever slopes are guessed, and whether or not the level lines take their place."""
    y = z3.Real("y")

    class Guessing(Function):
        def value(self, xp, x):
            return anything()

        def enclose(self, x):
            return around(y)

        def central_slopes(self, x):
            return anything(), anything()

        def slope_ranges(self, x):
            return Interval(anything(), anything()), Interval(anything(), anything())

    def valid(f, x, lower, upper):
        offset = Interval(anything(), anything())
        assume(z3.Implies(inside(X, x), z3.And(between((lower, upper, offset), X, y))))
        return offset

    def statement():
        if method == "band":
            slope, offset, values = Guessing().band(around(X))
            return [*between((slope, slope, offset), X, y), inside(y, values)]
        return between(Guessing().relax(around(X), anything() if method == "hinted" else None), X, y)

    monkeypatch.setattr(function, "offsets", valid)
    monkeypatch.setattr(guesses, "chord", lambda *_: anything())
    prove(monkeypatch, statement)


relu = partial(test_the_lines_of_relu_with_their_rounding, hinted=True)
on_an_arc = partial(test_the_offset_at_an_arc, bend=CONVEX, place="on")
after_an_arc = partial(test_the_offset_at_an_arc, bend=CONCAVE, place="after")
at_a_corner = partial(test_the_offset_at_a_corner, bend=CONVEX)
at_an_end = partial(test_the_offset_at_an_end_with_its_rounding, bend=CONVEX)
lines = partial(test_the_lines_are_those_that_were_made_valid, method="relax")
test_controls = controls(
    (partial(test_a_smooth_band, monotone=False), Interpolated, "band", "0.125", "0.12"),
    (partial(test_a_kinked_band, name="abs"), Kinked, "band", ".hull(c)", ""),
    (relu, Relu, "relax", "up(1 - upper)", "(1 - upper)"),
    (relu, Relu, "relax", "lift = up(", "lift = ("),
    (on_an_arc, offsets, "_tangent", "(part - point)", "0.0"),
    (on_an_arc, offsets, "_tangent", "arc.start.hi)", "arc.start.lo)"),
    (on_an_arc, offsets, "offsets", "arc.bend == CONVEX", "arc.bend != CONVEX"),
    (after_an_arc, offsets, "_tangent", "arc.start.lo, arc.end.hi", "arc.start.hi, arc.end.lo"),
    (at_a_corner, offsets, "offsets", "(values - place * lower_slope).lo", "(values - place * lower_slope).hi"),
    (at_a_corner, offsets, "offsets", "in (x.lo, x.hi)", "in (x.lo,)"),
    (at_an_end, offsets, "offsets", "up(end * lower_slope)", "end * lower_slope"),
    (at_an_end, offsets, "offsets", "sum_down(value.lo", "(value.lo"),
    (lines, Function, "relax", "offsets(self, x, lower, upper)", "offsets(self, x, upper, lower)"),
    (lines, Function, "relax", "np.where(failed, 0.0, upper)", "upper"),
)
