"""What the products and the softmax charge for rounding, and what each primitive tells a pass in float32.

Containment seldom meets a worst case. So these tests hold each charge to its lemma, with a γ large enough to see.
"""

from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.rounding import FLOOR, gamma
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import Relaxation
from outward.kernel.graph.nodes import Centres, Lines, LogSumExp
from outward.kernel.graph.nodes.elementwise import step_between
from outward.kernel.graph.nodes.softmax import Gradient
from outward_trainer.testing.oracle import assert_encloses, fractions, mp
from outward_trainer.testing.strategies import interval

GAMMA, ONE = 1e-3, np.ones(1)
GRAPH = Graph(2)
X, Y = GRAPH.elements(GRAPH.input)


def test_a_product_of_matrices_is_charged_and_is_unknown_where_it_may_overflow():
    node, factors, huge = GRAPH.bilinear(X, Y, 1, 1, 1, 1), [interval(-2), interval(3)], [interval(1e100)] * 2
    assert node.step(None, factors, GAMMA).radius >= 2 * GAMMA * 6
    assert node.tilted_step(factors, GAMMA, [ONE, ONE]).radius >= 6 * GAMMA * 6
    assert node.enclose(factors).width().lo >= 2 * 2 * gamma(1) * 6
    steps = node.step(None, huge, GAMMA), node.tilted_step(huge, GAMMA, [ONE, ONE])
    assert np.isnan([node.enclose(huge).lo, *(step.radius for step in steps)]).all()


def test_a_coefficient_of_a_matrix_adds_a_product_for_each_row_or_column():
    assert GRAPH.bilinear(GRAPH.input, X, 1, 2, 1, 1).fan_out == GRAPH.bilinear(X, GRAPH.input, 1, 1, 1, 2).fan_out == 2


def test_a_gain_takes_the_size_of_every_slope():
    assert GRAPH.apply("relu", X).gain([ONE], Lines(-2 * ONE, -ONE)) == 3
    assert (X * Y).gain([ONE, ONE], Centres(-2 * ONE, -3 * ONE)) == 5
    assert GRAPH.log_sum_exp(X, 1).gain([ONE], Gradient(-ONE)) == 1


def test_a_step_has_the_mean_of_two_lines_and_a_credit_where_they_cross():
    step = step_between(Relaxation(2 * ONE, 6 * ONE, interval(3, 1)), interval(1, 2), 0.0)
    assert (step.slopes, step.centre, step.radius, step.credit) == ((4, -2), 2, 0, 1)


@pytest.mark.parametrize(("relative", "absolute"), list(product([1.0, 0.5], [[0, 0], [0, 1]])))
def test_noise_is_its_relative_part_plus_its_absolute_part(relative, absolute):
    node = GRAPH.noise(GRAPH.input, relative, np.array(absolute, float), 9.0)
    assert np.allclose(node.enclose([Interval.of([[2.0, 2]])]).hi, 2 * relative + np.array(absolute))


def test_the_offset_of_noise_is_added_upward():
    assert GRAPH.noise(X, 1.0, 0.0, 9.0, Matrix(np.ones((1, 1))), 1.0).enclose([interval(1e-30)]).hi > 1


def test_the_ends_of_a_softmax_are_rounded_outward():
    point, total = Interval.of([[0.5, -1.0]]), mp.log(mp.exp(0.5) + mp.exp(-1))
    assert assert_encloses(GRAPH.log_sum_exp(GRAPH.input, 2).enclose([point]), total)
    anything = Interval(np.full((1, 2), -9.0), np.full((1, 2), 9.0))
    assert assert_encloses(GRAPH.log_softmax(GRAPH.input, 2).enclose([point, anything]), [0.5 - total, -1 - total])


@pytest.mark.parametrize("shift", [-0.05, 0.05])
def test_the_plane_of_a_softmax_holds_for_any_weights(monkeypatch, shift):
    monkeypatch.setattr(Interval, "midpoint", lambda x: (x.lo + x.hi) / 2 + shift)
    node, box = GRAPH.log_sum_exp(GRAPH.input, 2), Interval(np.full(2, 3.0), np.full(2, 3.2))
    weights, offset = node._plane(box, interval(-9, 9))
    points = np.array(list(product(np.linspace(3, 3.2, 5), repeat=2)))
    rests = np.logaddexp(*points.T) - points @ weights
    assert rests.min() - 0.01 < offset.lo <= rests.min() and rests.max() <= offset.hi < rests.max() + 0.03


def test_the_plane_of_a_softmax_is_rounded_outward():
    """Of one element, log Σ exp x is x."""
    box = interval(1, 1 + 1e-9)
    weights, offset = GRAPH.log_sum_exp(X, 1)._plane(box, interval(-9, 9))
    assert assert_encloses(offset, fractions([box.lo, box.hi]) * (1 - Fraction(weights[0])))


@pytest.mark.parametrize(("weight", "x", "offset"), [(2.0, 3.0, (0, 0)), (0.0, 0.0, (1, 3)), (0.0, 1 / FLOOR, (0, 0))])
def test_the_step_of_a_softmax_is_charged_as_a_layer_is(monkeypatch, weight, x, offset):
    monkeypatch.setattr(LogSumExp, "_plane", lambda *_: (weight * ONE, interval(*offset)))
    radius = GRAPH.log_sum_exp(X, 1).step(None, [interval(x)], GAMMA).radius
    assert radius >= (offset[1] - offset[0]) / 2 + GAMMA / 2 * ((weight + FLOOR) * x + offset[1])
