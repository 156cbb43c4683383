"""Lemmas `affine-forms` and `backward-pass`, before rounding: the evaluators that join the steps, on one small graph.

The graph reads a node twice and has two functions. All that is known of a function is that its lines hold on the
interval for which they were made, so a step that takes the wrong bounds is refuted.
"""

from functools import partial

import numpy as np
import pytest
import z3

from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures import affine, intervals
from outward.kernel.enclosures.linear import Hint, Linearisation, Pass
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import Function, Relaxation
from outward.kernel.graph.nodes import ancestors

from .controls import controls
from .solver import anything, around, assume, inside, prove, term


class Lined(Function):
    """A function whose argument is x, and whose value is y."""

    splittable = True

    def __init__(self, name, x):
        self.name, self.x, self.y = name, x, term(anything())

    def lines(self, x, lower, upper):
        offset = Interval(anything(*x.lo.shape), anything(*x.lo.shape))
        holds = z3.And(lower * self.x + term(offset.lo) <= self.y, self.y <= upper * self.x + term(offset.hi))
        assume(z3.Implies(inside(self.x, x), holds))
        return Relaxation(np.full(x.lo.shape, lower), np.full(x.lo.shape, upper), offset)

    def enclose(self, x):
        return self.lines(x, 0.0, 0.0).offset

    def band(self, x):
        slope, _, offset = self.lines(x, 2.0, 2.0)
        return slope, offset, self.enclose(x)

    def relax(self, x, hint=None):
        return self.lines(x, 2.0, 3.0) if hint is None else self.lines(x, 5.0, 7.0)

    def bends(self, x):
        return np.ones(x.lo.shape, bool)


def example():
    """The nodes of g(f(u)) + 2·f(u) − x + 5, where u = 3x − 1; with its value, and true bounds on x, u and f(u)."""
    graph, x = Graph(1), term(anything())
    f = Lined("f", 3 * x - 1)
    g = Lined("g", f.y)
    u = graph.linear(graph.input, Matrix(np.array([[3.0]])), np.array([-1.0]))
    inner = graph.apply(f, u)
    target = graph.sum([graph.apply(g, inner), inner, inner, graph.input, graph.node(5)], [1, 1, 1, -1, 1])
    known = {node: around(value, (1, 1)) for node, value in ((graph.input, x), (u, f.x), (inner, f.y))}
    return ancestors([target]), g.y + 2 * f.y - x + 5, known


def linear(monkeypatch, statement):
    prove(monkeypatch, statement, logic="QF_LRA")


def test_intervals(monkeypatch):
    def statement():
        nodes, value, known = example()
        return [inside(value, intervals.enclose(nodes, known)[nodes[-1]])]

    linear(monkeypatch, statement)


@pytest.mark.parametrize("zonotope", [False, True])
def test_affine_forms(monkeypatch, zonotope):
    def statement():
        nodes, value, known = example()
        return [inside(value, affine.propagate(nodes, known, zonotope).range())]

    linear(monkeypatch, statement)


@pytest.mark.parametrize("kind", ["plain", "shallow", "hinted", "two seeds"])
@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_backward_pass(monkeypatch, kind, sign):
    def statement():
        nodes, value, known = example()
        (_, u, inner), seed, hints = known, np.full((1, 1, 1), sign), {}
        seeds = {nodes[-1]: seed}
        if kind == "two seeds":
            seeds[inner], value = 4 * seed, value + 4 * inner.function.y
        if kind == "hinted":
            hints[inner] = Hint(np.array([0]), np.zeros((1, 1, 1)), known[u])
        model = Linearisation(nodes, intervals.enclose(nodes, known), shallow=kind == "shallow")
        return [term(model.lower(seeds, hints=hints)) <= sign * value]

    linear(monkeypatch, statement)


zonotope = partial(test_affine_forms, zonotope=True)
plain, hinted = (partial(test_a_backward_pass, kind=kind, sign=1.0) for kind in ("plain", "hinted"))
test_controls = controls(
    (test_intervals, intervals, "enclose_node", "result.meet(known[node])", "result.meet(-known[node])"),
    (zonotope, affine.FormWalk, "new_symbols", "self.symbols += count", "self.symbols = count"),
    (zonotope, affine.FormWalk, "named", "self.new_symbols(len(elements))", "self.symbols"),
    (zonotope, affine, "propagate", "found.meet(ranges.get(node, found))", "ranges[node.args[0]]"),
    (zonotope, Affine, "named", "= error[:, elements].T", "= 0.5 * error[:, elements].T"),
    (plain, Pass, "lower", "self.pending[arg].plus(passed, arg.size) if arg in self.pending else passed", "passed"),
    (plain, Pass, "lower", "or rows.is_empty", "or node.is_source"),
    (hinted, Pass, "_hinted", "others[..., columns] = 0.0", "pass"),
)
