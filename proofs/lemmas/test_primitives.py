"""Lemmas `backward-pass`, `affine-forms`, `matrix-products` and `log-sum-exp`: each primitive against its definition.

Also the last part of lemma `linear-maps`.

The operands have any values, within any bounds. Rounding is left out, but for the charge that a backward step makes.
"""

from functools import partial

import numpy as np
import pytest
import z3

from outward.kernel.arithmetic.affine_forms import Affine
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap, Matrix
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import Function, Relaxation
from outward.kernel.graph.nodes import (
    Bilinear,
    Concat,
    Gather,
    Linear,
    LogSumExp,
    Maximum,
    Noise,
    Product,
    Sum,
    ancestors,
    elementwise,
    softmax,
)
from outward.kernel.graph.nodes.base import Restated

from .controls import controls
from .solver import Unknown, anything, around, array, assume, inside, prove, size, term, terms

GAMMA = 0.125  # large, so that a missing charge shows
WEIGHTS, BIAS = np.array([[2.0, -3], [-5, 7]]), np.array([11.0, -13])
PRIMITIVES = {  # the sizes of the operands, the node, and its value
    "sum": ([1, 1], lambda g, a, b: g.sum([a, b], [-1, 1]), lambda a, b: [b[0] - a[0]]),
    "product": ([1, 1], lambda g, a, b: g.multiply(a, b), lambda a, b: [a[0] * b[0]]),
    "maximum": ([1, 1], lambda g, a, b: g.maximum(a, b), lambda a, b: [z3.If(a[0] > b[0], a[0], b[0])]),
    "gather": ([2], lambda g, a: g.gather(a, [1, 0, 1]), lambda a: [a[1], a[0], a[1]]),
    "concat": ([1, 2], lambda g, a, b: g.concat([a, b]), lambda a, b: a + b),
    "linear": (
        [2],
        lambda g, a: g.linear(a, Matrix(WEIGHTS), BIAS),
        lambda a: [2 * a[0] - 5 * a[1] + 11, 7 * a[1] - 3 * a[0] - 13],
    ),
    "bilinear": ([1, 1], lambda g, a, b: g.bilinear(a, b, 1, 1, 1, 1), lambda a, b: [a[0] * b[0]]),
}
PRODUCTS = ("product", "bilinear")
every = pytest.mark.parametrize("name", PRIMITIVES)


def built(name):
    """The node, its value by definition, and its operands' values. The checker computes those that the builder adds."""
    sizes, build, define = PRIMITIVES[name]
    graph = Graph(4)
    given = {graph.gather(graph.input, range(i, i + count)): anything(count) for i, count in enumerate(sizes)}
    node, values = build(graph, *given), dict(given)
    for part in ancestors(node.args, given.__contains__):
        if part not in given:
            values[part] = array(terms(part.exact([values[arg] for arg in part.args], lambda x: x)), (-1,))
    return node, define(*map(terms, given.values())), [values[arg] for arg in node.args]


def ball_around(values, *leading):
    """Any bounds, written as a centre and a radius so that the solver meets few products."""
    offset, radius = anything(*leading, len(values)), anything(*leading, len(values))
    assume(*(size(d) <= r for d, r in zip(terms(offset), terms(radius), strict=True)))
    return Interval(values - offset - radius, values - offset + radius)


def expanded(goal):
    return z3.simplify(goal, som=True)


def within(values, lo, hi):
    ends = zip(values, terms(lo), terms(hi), strict=True)
    return [goal for value, low, high in ends for goal in (expanded(value - low) >= 0, expanded(high - value) >= 0)]


@every
def test_the_exact_value(monkeypatch, name):
    def statement():
        node, value, operands = built(name)
        found = node.exact(operands, lambda x: x)
        return within(value, found, found)

    prove(monkeypatch, statement)


@every
def test_the_interval(monkeypatch, name):
    def statement():
        node, value, operands = built(name)
        found = node.enclose([ball_around(x, 1) for x in operands])
        return within(value, found.lo, found.hi)

    prove(monkeypatch, statement)


@every
def test_the_affine_form(monkeypatch, name):
    """In one symbol. The products are in `test_affine_forms.py`, so here only their operands' errors vary."""

    def statement():
        node, value, operands = built(name)
        symbol, forms = term(anything()), []
        for x in operands:
            slopes = array([z3.RealVal(0)], (1, 1, 1)) if name in PRODUCTS else anything(1, 1, len(x))
            centre, error = ball_around(x, 1).ball()
            forms.append(Affine(centre - slopes[0] * array(symbol), slopes, error))
        assume(size(symbol) <= 1)
        form, _ = node.affine(forms, None)
        middle = form.centre + form.slopes[0] * array(symbol)
        return within(value, middle - form.error, middle + form.error)

    prove(monkeypatch, statement)


def step_goals(node, value, operands, sign):
    """The step holds without a charge. With one, its radius grows by half of gamma times all that is rounded."""
    a = array([z3.RealVal(sign * (-2) ** i) for i in range(node.size)], (1, 1, node.size))
    own, bounds = ball_around(array(value, (-1,)), 1, 1), [ball_around(x, 1, 1) for x in operands]
    step, charged = (node.step(own, bounds, gamma) for gamma in (0.0, GAMMA))
    passed = node.substitute(a, np.abs(a), step.slopes)
    products = [
        c * x for arg, b in passed for c, x in zip(terms(b), terms(operands[node.args.index(arg)]), strict=True)
    ]
    settled = [] if step.centre is None else terms(a * step.centre)
    settled += [] if step.credit is None else terms(np.abs(a) * step.credit)
    target = sum(c * v for c, v in zip(terms(a), value, strict=True))
    radius, charge = (sum(terms(np.abs(a) * r)) for r in (step.radius, charged.radius - step.radius))
    return [
        expanded(target - sum(products) - sum(settled) + radius) >= 0,
        charge >= GAMMA / 2 * sum(map(size, products + settled)),
    ]


@every
@pytest.mark.parametrize("sign", [1, -1])
def test_the_backward_step(monkeypatch, name, sign):
    prove(monkeypatch, lambda: step_goals(*built(name), sign), logic="QF_NRA" if name in PRODUCTS else "QF_LRA")


@pytest.mark.parametrize("sign", [1, -1])
def test_the_charge_of_a_function(monkeypatch, sign):
    class Between(Function):
        name = "between"

        def relax(self, x, hint):
            return Relaxation(np.full((1, 1, 1), 2.0), np.full((1, 1, 1), -3.0), self.offset)

    def statement():
        graph, x, y, function = Graph(1), anything(), term(anything()), Between()
        function.offset = offset = Interval(anything(1, 1, 1), anything(1, 1, 1))
        assume(2 * term(x) + term(offset.lo) <= y, y <= -3 * term(x) + term(offset.hi))
        return step_goals(graph.apply(function, graph.input), [y], [x], sign)

    prove(monkeypatch, statement)


def test_the_layout_of_matrix_products(monkeypatch):
    """So that each entry of a product of any size is a sum of the single products above."""

    def statement():
        shape, a, left, right = ProductShape(2, 2, 3, 4), anything(16), anything(12), anything(24)
        x, y = terms(left), terms(right)
        entries = [
            sum(x[6 * p + 3 * i + k] * y[12 * p + 4 * k + j] for k in range(3)) for p, i, j in np.ndindex(2, 2, 4)
        ]
        total, (for_left, for_right) = sum(terms(a * array(entries, (-1,)))), shape.transposed(a, left, right)
        found = [*terms(shape.times(left, right)), sum(terms(for_left * left)), sum(terms(for_right * right))]
        return [z3.And([expanded(u - v) == 0 for u, v in zip(found, [*entries, total, total], strict=True)])]

    prove(monkeypatch, statement)


def test_the_interval_of_a_linear_map_with_its_rounding(monkeypatch):
    """Given what `test_rounding_charges.py` shows of the computed product and of `spread`."""
    x, image, computed = z3.Reals("x image computed")

    class Any(Matrix):
        def apply(self, centre, weights):
            self.centre = term(centre)
            return array(computed)

        def spread(self, radius, magnitude):
            reach, met = anything(), z3.And(size(x - self.centre) <= term(radius), size(self.centre) <= term(magnitude))
            assume(z3.Implies(met, size(image - computed) <= term(reach)))
            return reach

    prove(monkeypatch, lambda: [inside(image, Any(WEIGHTS).enclose(around(x)))], rounding=True)


def test_a_rounding_error_is_enclosed(monkeypatch):
    def statement():
        graph, x, error = Graph(1), term(anything()), term(anything())
        bounds = graph.noise(graph.input, 0.25, 3.0, 100.0).enclose([around(x, (1, 1))])
        assume(size(error) <= size(x) / 4 + 3)
        return [inside(error, bounds)]

    monkeypatch.setattr(Noise, "_limited", lambda self, errors, scale: errors)  # NaN claims nothing
    prove(monkeypatch, statement, rounding=True)


def test_the_plane_of_log_sum_exp(monkeypatch):
    """Given that f is convex with the gradient exp(c − f(c)), that log u ≤ u − 1, and that exp is convex."""

    def statement():
        exp, f, x = Unknown(), Unknown(), anything(2)
        bounds = Interval(anything(1, 2), anything(1, 2))

        def exponentials(points):
            return Interval.of(array([exp(point) for point in terms(points.lo)], points.lo.shape))

        monkeypatch.setattr(softmax, "exp", exponentials)
        monkeypatch.setattr(softmax, "_log_sum_exp", lambda points: Interval.of(array(f(*terms(points)), (1, 1))))
        graph, value = Graph(2), term(anything())
        weights, offset = graph.log_sum_exp(graph.input, 2)._plane(bounds, around(value, (1, 1)))
        middle = terms(bounds.midpoint())
        t, parts = f(*middle), terms(anything(2))  # parts[j] is exp(x[j] − t)
        gradient = [exp(c - t) for c in middle]
        assume(value >= t + sum(q * (v - c) for q, v, c in zip(gradient, terms(x), middle, strict=True)))
        assume(value <= t - 1 + sum(parts))
        for v, part, q, lo, hi in zip(terms(x), parts, gradient, terms(bounds.lo), terms(bounds.hi), strict=True):
            assume(lo <= v, v <= hi, z3.Or([part - q * v <= exp(end - t) - q * end for end in (lo, hi)]))
        return within([value - sum(terms(weights * x))], offset.lo, offset.hi)

    prove(monkeypatch, statement)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_step_and_the_form_of_log_sum_exp(monkeypatch, sign):
    def statement():
        graph, x, value = Graph(2), anything(2), term(anything())
        node, offset = graph.log_sum_exp(graph.input, 2), around(value - sum(terms(WEIGHTS[0] * x)), (1, 1))

        def plane(self, bounds, values):
            return WEIGHTS[0].reshape(bounds.lo.shape), offset if bounds.lo.ndim == 2 else offset[None]

        monkeypatch.setattr(LogSumExp, "_plane", plane)
        monkeypatch.setattr(LogSumExp, "enclose", lambda *_: None)
        bounds = ball_around(x, 1)
        found = node.affine([Affine.of(bounds)], lambda _: bounds)[0].range()
        return [*step_goals(node, [value], [x], sign), *within([value], found.lo, found.hi)]

    prove(monkeypatch, statement, logic="QF_LRA")


def of(lemma, name, **more):
    return partial(lemma, name=name, **more)


step = partial(of, test_the_backward_step, sign=-1)
linear_map, plane = test_the_interval_of_a_linear_map_with_its_rounding, test_the_plane_of_log_sum_exp
test_controls = controls(
    (step("maximum"), Restated, "substitute", "self.args[-1]", "self.args[0]"),
    (step("maximum"), Restated, "step", "gamma * ", "0.0 * "),
    (step("maximum"), Graph, "maximum", "self.sum([a, b], [1, -1])", "self.sum([a, b], [-1, 1])"),
    (of(test_the_interval, "maximum"), Maximum, "enclose", "args[0].maximum", "args[0].minimum"),
    (of(test_the_affine_form, "maximum"), Restated, "affine", "args[-1]", "args[1]"),
    (step("sum"), Sum, "substitute", "self._signed([a] * len(self.args))", "[a] * len(self.args)"),
    (step("sum"), Sum, "step", "sum(rest, first)", "first"),
    (step("gather"), Gather, "substitute", "self.indices", "np.sort(self.indices)"),
    (step("concat"), Concat, "step", "gamma * ", "0.25 * gamma * "),
    (step("linear"), Linear, "step", " + floored(bias)", ""),
    (step("linear"), Matrix, "transposed", "like(self.weights, y).T", "self.weights"),
    (step("product"), Product, "step", " + charge", ""),
    (step("bilinear"), Bilinear, "step", "-times(p, q)", "times(p, q)"),
    (of(test_the_interval, "bilinear"), Bilinear, "enclose", "np.abs(q) + np.abs(s)", "np.abs(q)"),
    (of(test_the_affine_form, "bilinear"), Affine, "matrix_product", " + times(self.radius, other.radius)", ""),
    (of(test_the_interval, "linear"), Linear, "enclose", "image + self.bias", "image"),
    (partial(test_the_charge_of_a_function, sign=-1), elementwise, "step_between", " + rounding", ""),
    (test_the_layout_of_matrix_products, ProductShape, "transposed", "_flat(left.mT @ a)", "_flat((left.mT @ a).mT)"),
    (linear_map, LinearMap, "enclose", "sum_up(image + reach)", "image + reach"),
    (linear_map, LinearMap, "enclose", "np.abs(radius), np.abs(centre)", "np.abs(radius), np.abs(radius)"),
    (linear_map, LinearMap, "enclose", "image - reach", "image"),
    (test_a_rounding_error_is_enclosed, Noise, "enclose", " + self.absolute", ""),
    (plane, LogSumExp, "_plane", "+ t - 1.0", "+ t - 1.5"),
    (plane, LogSumExp, "_plane", "at_lo.maximum(at_hi)", "at_hi"),
    (
        partial(test_the_step_and_the_form_of_log_sum_exp, sign=1),
        LogSumExp,
        "step",
        "np.abs(radius) + charge",
        "charge",
    ),
)
