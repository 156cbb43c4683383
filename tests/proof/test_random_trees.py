"""Random trees with random hints: none hides a counterexample, and none depends on how the work is shared."""

from collections import deque
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given

from outward.arithmetic.interval import Interval
from outward.proof.cells import Space
from outward.proof.obligation import Obligation
from outward.proof.quadratic import QuadraticRule
from outward.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.proof.tighten import Targets, Tighten
from outward.proof.tree import CASES, FIRST_RULE, OPEN, SPLIT, Tally, Tree
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.oracle import assert_encloses
from outward_trainer.testing.strategies import rngs
from small_claims import proof


def random_tighten(rng, space):
    sides, neurons = (rng.integers(-1, n * space.width + 1, 8).astype("i4") for n in (2, 1))
    hinted = Targets(sides, np.unique(neurons), rng.integers(256, size=(8, len(set(neurons)))).astype("u1"))
    return Tighten([None, (Targets(sides),), (hinted, Targets(sides))][rng.integers(3)])


def random_rule(rng, case, space, goals):
    width = space.obligation.alternatives.shape[1]
    multipliers = case.numbers(1, goals, width) + 0.5
    neurons, held = (rng.integers(-1, space.width + 1, shape).astype("i4") for shape in (5, (1, 4)))
    neurons = np.unique(neurons)
    slopes, forces = rng.integers(256, size=(1, goals, len(neurons))).astype("u1"), case.numbers(1, goals, 4)
    rules = [
        IntervalRule(),
        AffineRule(multipliers, bool(rng.integers(2))),
        LinearRule(multipliers, reuse=bool(rng.integers(2))),
        LinearRule(multipliers, neurons, slopes, held, forces, *(rng.random(2) < 0.4).tolist()),
        LinearRule(None, None, None, held, forces / 100),
        QuadraticRule(((0, Fraction(1)),), ("1",), centre=(Fraction(1, 2),)),
    ]
    return rules[rng.integers(len(rules) - case.wild)]


def random_tree(rng, case, space, values):
    """Splits fall at, or near, the variables' `values`."""
    count = len(space.obligation.alternatives)
    waiting, actions, arguments, places, rules = deque([count] * len(space.obligation.boxes.lo)), [], [], [], []
    while waiting:
        goals, choice = waiting.popleft(), rng.random() if len(actions) < 5 else 1
        arguments.append(0)
        if choice < 0.5:
            arguments[-1] = rng.integers(space.width)
            actions.append(SPLIT)
            places.append(np.nan_to_num(values[arguments[-1]] + rng.choice([0, 1e-9, 0.1]) * rng.normal()))
            waiting += [goals] * 2
        elif choice < 0.6:
            actions.append(CASES)
            waiting += [1] * count
        else:
            actions.append(FIRST_RULE + len(rules))
            rules.append(random_tighten(rng, space) if choice < 0.8 else random_rule(rng, case, space, goals))
            waiting += [goals] * (choice < 0.8)
    return proof(actions, arguments, places, rules)


def planted(rng, wild):
    """A graph, an obligation that one point only just breaks, that point, and each node's value there."""
    case = RandomGraph(rng, wild)
    boxes = case.boxes(1)
    point = case.point_in(boxes[0])
    values = case.values(point)
    assume(values and all(abs(value) < 1e300 for value in values[case.output]))
    levels = np.nextafter(np.array(values[case.output], float), np.inf)
    graph, size = case.graph, case.output.size
    terms = graph.concat([case.output - graph.constant(levels), graph.node(1)])
    alternatives = rng.permutation([[0, size - 1], [0, size]])
    return case, Obligation("planted", boxes, terms, rng.random(size + 1) < 0.5, alternatives), values


def variables(space, values):
    return np.concatenate([values[node] for node in space.places])


@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_no_tree_hides_a_counterexample(wild, rng):
    case, obligation, values = planted(rng, wild)
    space = Space(obligation)
    assume(all(node in values for node in space.places))
    for _ in range(2):
        steps = random_tree(rng, case, space, variables(space, values).astype(float))
        assert Tree(obligation, steps).replay().failed


@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_tightened_cells_keep_their_points(wild, rng):
    case = RandomGraph(rng, wild, functions=("relu", "relu", "tanh", "sigmoid", "sin"))
    boxes, output = case.boxes(3), case.graph.apply("relu", case.linear(case.output))
    space = Space(Obligation("", boxes, output, np.zeros(output.size, bool), np.array([[0]])))
    cells = random_tighten(rng, space).apply(space, Tighten().apply(space, space.roots()))
    case.nodes = space.nodes
    for box in range(3):
        if values := case.values(case.point_in(boxes[box])):
            assert_encloses(Interval(cells.lo[box], cells.hi[box]), variables(space, values))


@pytest.mark.parametrize("seed", range(6))
def test_the_result_is_the_same_in_any_number_of_parts(seed):
    rng = np.random.default_rng(seed)
    graph = RandomGraph(rng).graph
    boxes = Interval(-np.ones((3, graph.input.size)), np.ones((3, graph.input.size)))
    obligation = Obligation.of("", boxes, [[(x + Fraction(1, 2), False)] for x in graph.elements(graph.input)])
    arity = {SPLIT: 2, CASES: graph.input.size, OPEN: 0, FIRST_RULE: 0, FIRST_RULE + 1: 1}
    actions, needed = [], 3
    while len(actions) < needed:
        growing = [SPLIT] * 3 + [CASES, FIRST_RULE + 1] if len(actions) < 20 * seed else []
        actions.append(rng.choice([*growing, OPEN, FIRST_RULE]))
        needed += arity[actions[-1]]
    arguments, values = rng.integers(graph.input.size, size=needed), rng.uniform(-1, 1, actions.count(SPLIT))
    tree = Tree(obligation, proof(actions, arguments, values, [IntervalRule(), Tighten()]))
    results = set()
    for parts in (1, 2, 3, 7):
        total = Tally()
        for part in range(parts):
            total.add(tree.replay(part, parts))
        assert total.leaves == sum(arity[action] == 0 for action in actions)
        results.add((total.failed, total.first and total.first.step, *total.shares(3)))
    assert len(results) == 1
