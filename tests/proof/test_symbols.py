"""`tighten` with affine forms, and the nodes that a box fixes."""

import numpy as np
import pytest
from hypothesis import assume, given

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.affine import RunningForms, propagate
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.graph.builder import Graph
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.tighten import Tighten
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.oracle import assert_encloses
from outward_trainer.testing.strategies import rngs
from written_obligations import never


@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_the_bounds_hold_whichever_errors_get_symbols(wild, rng):
    case = RandomGraph(rng, wild, axes=True)
    boxes, box = case.boxes(3), int(rng.integers(3))
    assume(values := case.values(case.point_in(boxes[box])))
    terms = np.arange(case.output.size)
    space = Space(Obligation("", boxes, case.output, terms < 0, terms[:, None]), every_operand=True)
    symbols = tuple((place, int(rng.integers(4))) for place in range(len(space.nodes)) if rng.random() < 0.5)
    with np.errstate(all="ignore"):
        bounds = Tighten(() if rng.random() < 0.5 else None, symbols=symbols).linearise(space, space.roots()).bounds
    for node, x in bounds.items():
        assert_encloses(x[box % len(x.lo)], values[node])


def test_each_box_gives_its_symbol_to_its_own_widest_input():
    graph, mixing = Graph(2), np.array([[1.0, 1.0], [1.0, -1.0]])
    difference = graph.linear(graph.linear(graph.input, Matrix(mixing)), Matrix(mixing))  # 2x, by cancellation
    sides = np.eye(2)
    space = Space(
        Obligation.of("", Interval(-sides, sides), [[(graph.sums(graph.apply("relu", difference), 2), False)]])
    )
    with_forms, without = (Tighten((), symbols=s).linearise(space, space.roots()) for s in (((0, 1),), None))
    assert np.allclose(with_forms.bounds[difference].hi, 2 * sides) and np.allclose(without.bounds[difference].hi, 2)


def test_a_node_is_fixed_only_if_nothing_that_it_reads_moves_in_any_box():
    graph = Graph(3)
    first, second, third = (graph.apply("tanh", graph.gather(graph.input, [i])) for i in range(3))
    noisy = third + graph.noise(third, 1e-7, 0.0, 1e30)
    boxes = Interval(np.array([[0.0, 1, 2], [3, 1, 4]]), np.array([[1.0, 1, 2], [3, 2, 4]]))
    fixed = Space(Obligation.of("", boxes, [[(first + second + noisy, False)]])).fixed_nodes()
    assert {node for node in fixed if node.varies} == {third, third.args[0]}


def test_a_walk_has_symbols_for_the_inputs_their_products_and_the_neurons_alone():
    space = Space(never("relu(x*y) + sin(x) <= 0"))
    assert len(propagate(space.nodes, space.known(space.roots()), True, second_order=True).slopes) == 2 + 3 + 1


def test_a_fixed_node_takes_the_form_of_its_interval():
    space = Space(never("x + y <= 0"))
    bounds = enclose(space.nodes, space.known(space.roots()))
    walk = RunningForms(space.nodes, bounds, {space.graph.input: 2}, {space.nodes[-1]})
    assert [len(walk.advance(node).slopes) for node in space.nodes] == [2, 2, 2, 0]
