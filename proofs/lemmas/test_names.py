"""Lemma `names`: each function of the table, as assembled and with its real rounding, against its definition.

This is a check at chosen points, and no proof. It holds together the parts that the other lemmas prove one by one.
"""

from fractions import Fraction
from functools import cache, partial

import numpy as np
import pytest
import sympy

from outward.kernel.arithmetic import elementary
from outward.kernel.arithmetic import interval as intervals
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph import formulas
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Power
from outward.kernel.graph.functions.analytic import Asin, Log, Reciprocal, Wave
from outward.kernel.graph.functions.offsets import offsets
from outward.kernel.graph.functions.piecewise import Floor, UnitStep
from outward.kernel.graph.nodes import LogSoftmax, LogSumExp, softmax

from .algebra import DEFINITIONS, definition, demand_equal, expression
from .controls import controls, demand

SIZES = [0, 2.0**-30, 0.3, 0.75, 1, 1.25, 1.5, 2.25, 3, 4.75, 7.875, 11, 14.125, 45]
POINTS = np.array(sorted({*SIZES, *(-size for size in SIZES)}))
DOMAINS = {
    "": lambda lo, hi: np.ones(lo.shape, bool),
    "nonzero": lambda lo, hi: (lo > 0) | (hi < 0),
    "positive": lambda lo, hi: lo > 0,
    "nonnegative": lambda lo, hi: lo >= 0,
    "between -1 and 1": lambda lo, hi: (lo >= -1) & (hi <= 1),
}
TABLE = FUNCTIONS | {f"power {n}": Power(n) for n in (2, 3, 6)}
rationals = np.frompyfunc(Fraction, 1, 1)


def rational(value):
    return Fraction(value if value.is_Rational else sympy.Rational(value.evalf(40, maxn=4000)))


@cache
def true_values(name):
    """To 40 digits; None where the definition gives no real number."""
    values = [definition(TABLE[name])(sympy.Rational(point)) for point in POINTS]
    return np.array([rational(value) if value.is_real else None for value in values])


@pytest.mark.parametrize("name", TABLE)
def test_a_function_on_every_interval_between_the_points(monkeypatch, name):
    function, values = TABLE[name], true_values(name)
    real = np.array([value is not None for value in values])
    demand((DOMAINS[function.domain](POINTS, POINTS) == real).all(), "the domain is another")
    exact = function.exact(rationals(POINTS[real]))
    demand(exact is None or (exact == values[real]).all(), "the exact value is another")
    steps = np.diff(values[real])
    demand(not function.monotone or (steps >= 0).all() or (steps <= 0).all(), "the function is not monotone")

    first, last = np.triu_indices(len(POINTS))
    x = Interval(POINTS[first], POINTS[last])
    with np.errstate(all="ignore"):
        slope, offset, y = function.band(x)
        level = [(0 * x.lo, 0 * x.lo, bounds) for bounds in (function.enclose(x), y)]
        lines = [*level, (slope, slope, offset), function.relax(x), function.relax(x, np.array(0.3))]
        gentle = np.full(len(first), 0.0625)
        lines.append((gentle, gentle, offsets(function, x, gentle, gentle)))
    defined = DOMAINS[function.domain](x.lo, x.hi)
    within = defined & (x.lo <= POINTS[:, None]) & (POINTS[:, None] <= x.hi)
    point, interval = np.nonzero(within)
    for lower, upper, offset in lines:
        demand(np.isnan(offset.lo + offset.hi)[~defined].all(), "there is a bound outside the domain")
        for side, slopes, ends in ((1, lower, offset.lo), (-1, upper, offset.hi)):
            slopes, ends, truth = slopes[interval], ends[interval], values[point]
            # Floats settle all but the near misses.
            scale = np.abs(slopes * POINTS[point]) + np.abs(ends)
            near = side * (truth.astype(float) - (slopes * POINTS[point] + ends)) <= 2.0**-50 * scale
            line = rationals(slopes[near]) * rationals(POINTS[point][near]) + rationals(ends[near])
            demand((side * (truth[near] - line) >= 0).all(), "a bound misses the function")


@pytest.mark.parametrize("name", TABLE)
def test_jumps_and_vertical_tangents_are_declared(monkeypatch, name):
    """At the whole numbers near zero, which is where the functions have them."""
    function, step = TABLE[name], sympy.Rational(1, 10**20)
    for point in range(-3, 4):
        here, *beside = (definition(function)(point + side * step) for side in (0, -1, 1))
        rise = (
            max(abs(rational(value) - rational(here)) for value in (here, *beside) if value.is_real)
            if here.is_real
            else 0
        )
        x = Interval.of(float(point))
        if rise > 1e-3:
            marker = None if function.continuous else function.jump_marker(x)
        elif rise > 1e-15:
            with np.errstate(all="ignore"):
                marker = function.singularity(x, function.enclose(x))
        else:
            continue
        demand(marker is not None and not (marker.lo > 0 or marker.hi < 0), f"nothing marks {point}")


def test_constants(monkeypatch):
    graph = Graph(1)
    for node, value in (
        (graph.pi(), rational(sympy.pi)),
        *((graph.node(v), v) for v in (Fraction(1, 3), Fraction(1, 10))),
    ):
        bounds = node.enclose([])
        demand(bounds.lo.item() < value < bounds.hi.item(), "a constant is missed")


@pytest.mark.parametrize("name", [name for name in formulas.BUILT_IN if name in DEFINITIONS or name == "tan"])
def test_a_word_of_a_formula(monkeypatch, name):
    graph, x = Graph(1), sympy.Symbol("x")
    found = expression(formulas.parse_formula(f"{name}(x)", graph, {"x": graph.input}), {graph.input: [x]})
    demand_equal(found, [sympy.sin(x) / sympy.cos(x) if name == "tan" else DEFINITIONS[name](x)])


def test_the_softmax_at_the_corners_of_a_box(monkeypatch):
    """Lemma `log-sum-exp` shows that the extremes are there."""
    graph, box = Graph(3), Interval(np.array([[-1.0, 0.5, -30]]), np.array([[2.0, 0.75, 1]]))
    total, logarithm = graph.log_sum_exp(graph.input, 3), graph.log_softmax(graph.input, 3)
    bounds = total.enclose([box]), logarithm.enclose([box, box - total.enclose([box])])
    for corner in np.ndindex(2, 2, 2):
        point = [sympy.Rational(x) for x in np.where(corner, box.hi[0], box.lo[0])]
        value = sympy.log(sum(map(sympy.exp, point)))
        for found, exact in zip(bounds, ([value], [x - value for x in point]), strict=True):
            exact = np.array(list(map(rational, exact)))
            demand(((found.lo[0] <= exact) & (exact <= found.hi[0])).all(), "a bound misses the softmax")


def of(name):
    return partial(test_a_function_on_every_interval_between_the_points, name=name)


corners = test_the_softmax_at_the_corners_of_a_box
test_controls = controls(
    (partial(test_jumps_and_vertical_tangents_are_declared, name="floor"), Floor, "jump_marker", "pi_like(x) * x", "x"),
    (partial(test_jumps_and_vertical_tangents_are_declared, name="asin"), Asin, "singularity", "1 - x**2", "1 - x"),
    (test_constants, intervals, "float_below", "if too_big else", "if False else"),
    (of("exp"), elementary, "_exp", "1 + q", "2 + q"),
    (of("log"), elementary, "log", ".only((x.lo > 0) & (x.hi > 0))", ""),
    (of("log"), Log, "enclose", "elementary.log(x)", "elementary.log(abs(x))"),
    (of("reciprocal"), Reciprocal, "corners", "[Corner(ZERO, Interval.of(np.nan))]", "[]"),
    (of("sin"), Wave, "corners", "~self._covered(x)", "x.lo > x.hi"),
    (of("step"), UnitStep, "exact", "v > 0", "v >= 0"),
    (of("floor"), Floor, "exact", "math.floor", "math.trunc"),
    (partial(test_a_word_of_a_formula, name="tan"), formulas._Parser, "call", '"sin", args[0]) /', '"sin", args[0]) *'),
    (corners, LogSumExp, "enclose", "_log_sum_exp(x.hi)", "_log_sum_exp(x.midpoint())"),
    (corners, LogSoftmax, "enclose", "_at_corners(x.lo, x.hi)", "_at_corners(x.lo, x.lo)"),
    (corners, softmax, "_log_sum_exp", " + greatest", ""),
)
