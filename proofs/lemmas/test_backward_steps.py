"""Lemma `backward-pass`, before rounding: a·node is at least what a step hands to the operands, plus value − spread."""

import numpy as np
import pytest
import z3

from outward.kernel.arithmetic import steps
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.linear import ALL, Linearisation, Pass
from outward.kernel.enclosures.pruning import SparseRows
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Function, Relaxation
from outward.kernel.graph.nodes import OfTwoFactors, Product, elementwise, pairs

from .controls import controls
from .solver import anything, around, array, assume, prove, term, terms


def in_a_ball(size=1):
    """Any values, with any bounds on them."""
    centre, radius, offset = anything(1, size), anything(1, size), anything(1, size)
    assume(*(z3.And(-r <= d, d <= r) for r, d in zip(terms(radius), terms(offset), strict=True)))
    return terms(centre + offset), Interval(centre - radius, centre + radius)


def step_holds(node, value, operands):
    """`operands` has the values and the bounds of each operand."""
    a = anything(1, 1, 1)
    model = Linearisation(node.graph.nodes, {arg: bounds for arg, (_, bounds) in operands.items()})
    model.bounds[node], run = in_a_ball()[1], Pass(model, {}, ALL)
    replaced, sums = run._replace(node, SparseRows(a), None), run.sums
    passed = sum(c * x for arg, rows in replaced for c, x in zip(terms(rows.a), operands[arg][0], strict=True))
    return [z3.simplify(term(a) * value - passed - term(sums.value) + term(sums.spread), som=True) >= 0]


def test_a_source(monkeypatch):
    def statement():
        graph, ((x,), bounds), a = Graph(1), in_a_ball(), anything(1, 1, 1)
        return [term(Linearisation([graph.input], {graph.input: bounds}).lower({graph.input: a})) <= term(a) * x]

    prove(monkeypatch, statement)


def test_a_function_between_two_lines(monkeypatch):
    """The offsets may cross, as they do when the two slopes differ and x is far from 0."""
    y, lower, upper, least, most = z3.Reals("y lower upper least most")

    class Between(Function):
        name = "between"

        def relax(self, x, hint):
            lines = (array(part, (1, 1, 1)) for part in (lower, upper, least, most))
            return Relaxation(next(lines), next(lines), Interval(*lines))

    def statement():
        graph, x = Graph(1), term(anything())
        assume(lower * x + least <= y, y <= upper * x + most)
        return step_holds(graph.apply(Between(), graph.input), y, {graph.input: ([x], in_a_ball()[1])})

    prove(monkeypatch, statement)


@pytest.mark.parametrize("operation", [lambda x, y: x * y, lambda x, y: x - y], ids=["product", "difference"])
def test_two_operands(monkeypatch, operation):
    def statement():
        graph = Graph(2)
        operands = {node: in_a_ball() for node in graph.elements(graph.input)}
        return step_holds(operation(*operands), operation(*(x for (x,), _ in operands.values())), operands)

    prove(monkeypatch, statement)


@pytest.mark.parametrize("sign", [1, -1])
def test_tilted_planes(monkeypatch, sign):
    """The step differs from a·xy by |a|·rs times a mixture of McCormick's two products, whatever the tilts."""

    def statement():
        graph = Graph(2)
        node = graph.multiply(*graph.elements(graph.input))
        (c, d), (r, s), (u, w), (x, y) = ([anything(1, 1, 1) for _ in range(2)] for _ in range(4))
        assume(term(r) >= 0, term(s) >= 0)
        step = node.tilted_step([Interval(c - r, c + r), Interval(d - s, d + s)], 0.0, [u, w])
        (_, on_x), (_, on_y) = node.substitute(np.full((1, 1, 1), sign), np.ones((1, 1, 1), int), step.slopes)
        plane = on_x * x + on_y * y + sign * step.centre - step.radius + step.credit
        t, dx, dy = (u + sign * w) * 0.5, x - c, sign * (y - d)
        mixture = (1 + t) * 0.5 * (r - dx) * (s - dy) + (1 - t) * 0.5 * (r + dx) * (s + dy)
        return [z3.simplify(term(sign * x * y - plane - mixture), som=True) == 0]

    prove(monkeypatch, statement)


def tilted_planes(monkeypatch):
    test_tilted_planes(monkeypatch, -1)


def test_a_linear_layer(monkeypatch):
    def statement():
        graph, map, (x, bounds) = Graph(2), Matrix(np.zeros((2, 1))), in_a_ball(2)
        node = graph.linear(graph.input, map)
        map.weights, node.bias = anything(2, 1), anything(1)
        value = sum(w * v for w, v in zip(terms(map.weights), x, strict=True)) + term(node.bias)
        return step_holds(node, value, {graph.input: (x, bounds)})

    prove(monkeypatch, statement)


def test_the_lines_of_a_change(monkeypatch):
    """Lemma `pair-facts`: whatever the slope within its bounds, and whatever the lines' own slopes."""

    def statement():
        graph, ((slope,), slopes), ((d,), difference) = Graph(1), in_a_ball(), in_a_ball()
        monkeypatch.setattr(pairs, "chord_slopes", lambda function, x: slopes)
        monkeypatch.setattr(pairs.Change, "enclose", lambda node, args: around(slope * d))
        change = graph.add(pairs.Change, 1, [graph.input] * 3, FUNCTIONS["relu"])
        lower, upper, offset = change.relax(Interval.of(0.0), Interval.of(0.0), difference)
        return [term(lower) * d + term(offset.lo) <= slope * d, slope * d <= term(upper) * d + term(offset.hi)]

    prove(monkeypatch, statement)


def product(monkeypatch):
    test_two_operands(monkeypatch, lambda x, y: x * y)


test_controls = controls(
    (test_a_function_between_two_lines, elementwise, "step_between", "(lower - upper)", "(upper - lower)"),
    (test_a_function_between_two_lines, elementwise, "step_between", "(-half, 0.0)", "(-2 * half, 0.0)"),
    (test_the_lines_of_a_change, pairs.Change, "relax", "(slopes - upper)", "(slopes - lower)"),
    (product, Product, "step", "np.abs(r * s)", "0.5 * np.abs(r * s)"),
    (tilted_planes, OfTwoFactors, "tilted_step", "times(r, w * q)", "times(r, u * q)"),
    (test_a_source, steps.Sums, "lower", "self.value - capped", "self.value + capped"),
)
