"""The hint `empty` of the linear rule: one pass shows that a cell has no point, whatever its goals."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.replay import replay
from outward.kernel.proof.rules import LinearRule
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import FIRST_RULE, OPEN, SPLIT
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.oracle import assert_between
from outward_trainer.testing.strategies import rngs
from small_claims import proof

NEURON = np.array([[2]], "i4")
EMPTY = LinearRule(held=NEURON, forces=np.ones((1, 1, 1)), empty=True)


def failed_leaves(rule, value):
    """z = (x + y) − x is at least −1, where intervals give −3. The rule is for z ≤ value, and the rest stays open."""
    graph = Graph(2)
    x, y = graph.elements(graph.input)
    h = graph.apply("relu", (x + y) * 2 - x * 2 - y)
    box = Interval(-np.ones((1, 2)), np.ones((1, 2)))
    obligation = Obligation.of("test", box, [[(h - level, False)] for level in (1, 2, 3)])
    steps = proof([FIRST_RULE, SPLIT, FIRST_RULE + 1, OPEN], [0, 2, 0, 0], [value], [Tighten(()), rule])
    return replay(obligation, steps).failed


@pytest.mark.parametrize("reuse", [False, True])
def test_one_row_of_hints_closes_every_goal(reuse):
    assert failed_leaves(replace(EMPTY, reuse=reuse, neurons=NEURON[0]), -1.001) == 1


@pytest.mark.parametrize(
    ("rule", "value"),
    [
        (EMPTY, -1.0),  # the cell has the points with y = −1
        (replace(EMPTY, multipliers=np.full((1, 1, 1), -1.0)), -1.0),
        (replace(EMPTY, forces=-EMPTY.forces), -1.001),
        (replace(EMPTY, forces=np.nan * EMPTY.forces), -1.001),
        (LinearRule(empty=True), -1.001),
    ],
)
def test_near_misses_close_nothing(rule, value):
    assert failed_leaves(rule, value) == 2


def test_without_it_the_hints_need_a_row_for_each_goal():
    with pytest.raises(InputError, match="has shape"):
        failed_leaves(replace(EMPTY, empty=None), -1.001)


@given(rngs)
def test_no_hints_empty_a_cell_that_has_a_point(rng):
    case = RandomGraph(rng, False)
    boxes, goals = case.boxes(1), rng.integers(case.output.size, size=(3, 1))
    space = Space(Obligation("", boxes, case.output, np.zeros(case.output.size, bool), goals))
    if not (values := case.values(case.point_in(boxes[0]))):
        return
    cell = space.roots().widened(space.width)
    for node, place in space.places.items():  # each variable is split just beside the point
        near = np.array([float(value) for value in values[node]])
        ends, sign = (cell.lo, -1) if rng.random() < 0.5 else (cell.hi, 1)
        ends[0, place] = near + sign * 1e-9 * (np.abs(near) + 1)
    neurons, held = np.arange(space.width, dtype="i4"), rng.integers(space.width, size=(1, 3)).astype("i4")
    slopes = rng.integers(256, size=(1, 1, space.width)).astype("u1")
    rule = LinearRule(None, neurons, slopes, held, rng.normal(size=(1, 1, 3)), empty=True)
    bound = rule.apply(space, cell, np.zeros(1, int)).bound[0]
    assert_between(bound, np.inf, np.maximum(values[case.output][goals[:, 0]], 0))  # on 0, or on a term alone
