"""Random trees with random hints: none hides a counterexample, and none depends on how the work is divided."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import assume, given, settings

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.graph.functions import FUNCTIONS, Function
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.replay import replay
from outward.kernel.proof.rules import IntervalRule, LinearRule
from outward.kernel.proof.tally import Tally
from outward.kernel.proof.tighten import Tighten
from outward.kernel.proof.tree import CASES, FIRST_RULE, OPEN, SPLIT
from outward_trainer.testing.graphs import RandomGraph
from outward_trainer.testing.oracle import assert_encloses
from outward_trainer.testing.strategies import rngs
from random_proofs import Step, flattened, pick, random_step, random_tighten
from small_claims import proof


def planted(rng, wild, **options):
    """An obligation that one point only just breaks, and each node's value there."""
    case = RandomGraph(rng, wild, **options)
    boxes = case.boxes(1)
    point = case.point_in(boxes[0])
    values = case.values(point)
    assume(values and all(abs(value) < 1e300 for value in values[case.output]))
    levels = np.nextafter(np.array(values[case.output], float), np.inf)
    graph, size = case.graph, case.output.size
    terms = graph.concat([case.output - graph.constant(levels), graph.node(1)])
    alternatives = rng.permutation([[0, size - 1], [0, size]])
    return Obligation("planted", boxes, terms, rng.random(size + 1) < 0.5, alternatives), values


def variables(space, values):
    return np.concatenate([values[node] for node in space.places])


@pytest.mark.parametrize("wild", [False, True])
@given(rngs)
def test_no_tree_hides_a_counterexample(wild, rng):
    assert_no_tree_closes(rng, wild, *planted(rng, wild, axes=True))


@settings(max_examples=settings().max_examples // 3)
@given(rngs)
def test_any_function_may_be_made_splittable(rng):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Function, "splittable", True)
        assert_encloses(FUNCTIONS["sin"].band(Interval(np.zeros(1), np.full(1, 3.0)))[2], [0, 1])
        assert_no_tree_closes(rng, False, *planted(rng, False, functions=("sin", "sin", "cos", "abs", "cosh")))


@settings(max_examples=settings().max_examples // 2)
@given(rngs)
def test_no_anchor_cut_or_operand_hides_a_counterexample(rng):
    """Every leaf lists every variable, so that it may reuse its anchor whatever was split."""
    obligation, values = planted(rng, rng.random() < 0.3, axes=True)
    graph = obligation.terms.graph
    obligation.scope = {"h": graph.gather(pick(rng, *values), [0])}
    cuts = tuple(pick(rng, "h", "h*h", "1", "sqrt(-1 - h*h)") for _ in range(2))
    with graph.scratch():
        space = Space(obligation, cuts, every_operand=True)
        places = np.concatenate([values.get(node, np.zeros(node.size)) for node in space.places]).astype(float)
        tightens = random_tighten(rng, space), Tighten(float32=True)
    slopes, held = rng.integers(256, size=(1, 2, space.width)), rng.integers(space.width, size=(1, 3))
    hints = np.arange(space.width, dtype="i4"), slopes.astype("u1"), held.astype("i4")
    leaf = Step(LinearRule(None, *hints, rng.normal(size=(1, 2, 3)) * pick(rng, 0, 0.01, 1), reuse=True))

    def split(child):
        variable = rng.integers(space.width)
        return Step(SPLIT, variable, np.nan_to_num(places[variable] + pick(rng, 0, 0.1) * rng.normal()), (child, leaf))

    root = Step(tightens[0], children=(split(Step(tightens[1], children=(split(leaf),))),))
    assert replay(obligation, replace(flattened([root], cuts), every_operand=True)).failed


@settings(max_examples=settings().max_examples // 2)
@given(rngs)
def test_no_tree_over_every_operand_hides_a_counterexample(rng):
    """Its slopes also tilt products, in leaves and in `tighten`."""
    wild = rng.random() < 0.3
    assert_no_tree_closes(rng, wild, *planted(rng, wild, axes=True), every_operand=True)


def assert_no_tree_closes(rng, wild, obligation, values, every_operand=False):
    space = Space(obligation, every_operand=every_operand)
    assume(all(node in values for node in space.places))
    for _ in range(2):
        steps = flattened([random_step(rng, space, variables(space, values).astype(float), 2, not wild)])
        try:
            assert replay(obligation, replace(steps, every_operand=every_operand)).failed
        except InputError as error:
            assert any(cause in str(error) for cause in ("the expansion", "not a single product", "not in the basis"))


@pytest.mark.soak
@pytest.mark.parametrize("wild", [False, True])
@settings(max_examples=min(settings().max_examples, 500))
@given(rngs)
def test_tightened_cells_keep_their_points(counts, wild, rng):
    case = RandomGraph(rng, wild, functions=("relu", "relu", "tanh", "sigmoid", "sin"))
    boxes, output = case.boxes(3), case.graph.apply("relu", case.linear(case.output))
    space = Space(Obligation("", boxes, output, np.zeros(output.size, bool), np.array([[0]])))
    cells = random_tighten(rng, space).apply(space, Tighten().apply(space, space.roots()))
    case.nodes = space.nodes
    for box in range(3):
        if values := case.values(case.point_in(boxes[box])):
            cell = Interval(cells.lo[box], cells.hi[box])[space.inputs :]
            counts["containment cases"] += assert_encloses(cell, variables(space, values)[space.inputs :])


@pytest.mark.parametrize("seed", range(6))
def test_the_result_is_the_same_in_any_number_of_parts(monkeypatch, seed):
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
    steps = proof(actions, arguments, values, [IntervalRule(), Tighten()])
    results = set()
    for parts in (1, 2, 3, 7):
        monkeypatch.setattr("outward.kernel.proof.replay.count_pieces", lambda units, parts=parts: 2 * parts - 1)
        total = Tally()
        for part in range(parts):
            total.add(replay(obligation, steps, part, parts))
        assert total.leaves == sum(arity[action] == 0 for action in actions)
        results.add((total.failed, total.first and total.first.step, *total.proved_fractions(3)))
    assert len(results) == 1
