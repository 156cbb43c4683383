"""Tests of what no theorem covers: that a claim reaches the specification with its meaning, and the extraction."""

import re
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
import torch

from onnx_models import as_model, flat, lowered, run_onnxruntime
from outward.claims.networks import float32
from outward.errors import InputError
from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS as KERNEL_FUNCTIONS
from outward.kernel.proof.lemmas import LemmaForms, Lemmas
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.replay import replay as replay_of_check
from outward.kernel.proof.rules import AffineRule, IntervalRule, LinearRule
from outward.proved.claims import replay
from outward.proved.engine import Engine
from outward.proved.hints import written_hints
from outward.proved.known import Missing
from outward.proved.scalars import Affine, Scalars
from outward.proved.statement import FUNCTIONS, Statement
from outward_trainer.prover.neurons import search as neuron_search
from outward_trainer.prover.neurons.condensed import condense
from outward_trainer.prover.neurons.refinement.refiner import Refiner
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.torch_graph import TorchGraph
from random_networks import RandomNetwork
from small_claims import proof
from soundness.planted import PLANTED
from system_claims import claim
from trainer.test_cuts import many_neurons, searched
from trainer.test_refinement import deep_space
from two_checkers import compare, wrong

ENGINE = Engine()


def evaluated(node, point):
    statement = Statement(Obligation("", None, node, np.zeros(node.size, bool), np.zeros((0, 1), int)), [])
    return ENGINE.evaluate(statement, point, statement.variables(node))


def test_the_evaluator_agrees_with_onnxruntime():
    compared, operators = 0, set()
    for seed in range(100):
        network = RandomNetwork(seed)
        try:
            values = evaluated(lowered(as_model(network.proto)), network.x)
        except Missing:
            continue
        if None not in values:
            expected = flat(run_onnxruntime(network.proto, network.x))
            np.testing.assert_allclose(np.array(values, float), expected, rtol=1e-3, atol=1e-4 * abs(expected).max())
            compared, operators = compared + 1, operators | {node.op_type for node in network.proto.graph.node}
    assert compared > 40 and {"Conv", "Gemm", "MatMul", "MaxPool", "Relu", "Concat", "Gather"} <= operators


def test_a_sparse_matrix_keeps_its_meaning():
    graph, map = Graph(2), SparseMatrix(np.array([2.0, 3, 5]), np.array([1, 0, 1]), np.array([2, 0, 0]), 2, 3)
    assert evaluated(graph.linear(graph.input, map), [Fraction(1, 3), 7]) == [36, 0, 14]


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("x", [0.375, 7.0])
def test_each_function_is_the_kernels(name, x):
    graph, box, y = Graph(1), Interval.of(np.array([[x]])), Fraction(KERNEL_FUNCTIONS[name].value(np, x))
    for sign in (1, -1):
        for gap, failed in ((Fraction(1, 10**10), 0), (-Fraction(1, 10**10), 1)):
            term = sign * (graph.apply(name, graph.input) - y) + gap
            obligation = Obligation.of("", box, [[(term, False)]])
            assert replay(ENGINE, obligation, proof([3], rules=[IntervalRule()])).failed == failed


@pytest.mark.parametrize("name", ["reciprocal", "log", "sqrt"])
def test_nothing_follows_outside_a_domain(name):
    graph = Graph(1)
    term = graph.apply(name, graph.input) ** 2 + 1
    obligation = Obligation.of("", Interval(np.array([[-1.0]]), np.array([[1.0]])), [[(term, False)]])
    assert replay(ENGINE, obligation, proof([3], rules=[AffineRule()])).failed == 1


def above_zero():
    """A true obligation with a gather, a map and two square roots, and the proof of it."""
    graph = Graph(2)
    swapped = graph.gather(graph.input, [1, 0])
    roots = graph.apply("sqrt", swapped) + graph.apply("sqrt", graph.input)
    term = graph.linear(roots, Matrix(np.array([[1.0], [2.0]])))
    obligation = Obligation.of("", Interval(np.ones((1, 2)), np.full((1, 2), 2.0)), [[(term, False)]])
    steps = proof([3], rules=[IntervalRule()])
    assert replay(ENGINE, obligation, steps).failed == 0
    return obligation, steps, swapped, term


@pytest.mark.parametrize("fault", ["an index past its operand", "a map of another size", "a short box"])
def test_a_wrong_shape_is_refused(fault):
    obligation, steps, swapped, term = above_zero()
    boxes = [([1, 1], [2, 2])]
    hints = written_hints(Statement(obligation, boxes), steps, None).for_proof
    if fault == "an index past its operand":
        swapped.indices = np.array([2, 0])
    elif fault == "a map of another size":
        term.map = Matrix(np.ones((1, 1)))
    else:
        boxes = [([1], [2])]
    with pytest.raises(InputError, match="not well shaped"):
        ENGINE.open_parts(Statement(obligation, boxes), 2, hints)


def test_the_maker_of_hints_cannot_shrink_the_box(monkeypatch):
    obligation = Obligation.of("", Interval(-np.ones((1, 1)), np.ones((1, 1))), [[(Graph(1).input, False)]])

    def shrinking(statement, *others):
        statement.obligation.boxes.lo[:] = 0.5
        return written_hints(statement, *others)

    monkeypatch.setattr("outward.proved.claims.written_hints", shrinking)
    assert replay(ENGINE, obligation, proof([3], rules=[IntervalRule()])).failed == 1


@pytest.mark.parametrize(("largest", "failed"), [(1e38, 0), (3e38, 1)])
def test_an_overflow_that_a_sparse_map_has_no_weight_for(largest, failed):
    """A runtime multiplies by the zero weights too, and 0·∞ is NaN."""
    graph, first_alone = Graph(2), SparseMatrix(np.ones(1), np.array([0]), np.array([0]), 2, 1)
    x = float32.rounded(graph.multiply(graph.input, graph.node(2)), 1)
    y = float32.dot(graph.linear(x, first_alone), x, first_alone, None, None)
    box = Interval(np.ones((1, 2)), np.array([[2.0, largest]]))
    obligation, steps = Obligation.of("", box, [[(y, False)]]), proof([3], rules=[IntervalRule()])
    assert replay(ENGINE, obligation, steps).failed == replay_of_check(obligation, steps).failed == failed


@pytest.mark.parametrize("name", sorted(KERNEL_FUNCTIONS.keys() - set(FUNCTIONS)))
def test_each_other_function_is_refused(name):
    """Quantised activations are made of `floor`, and comparisons of `step`."""
    graph = Graph(1)
    obligation = Obligation.of("", Interval.of(np.array([[0.5]])), [[(graph.apply(name, graph.input) + 9, False)]])
    with pytest.raises(Missing, match=f"the function {name}"):
        replay(ENGINE, obligation, proof([3], rules=[IntervalRule()]))


@pytest.mark.parametrize("fault", ["a weight", "a bias", "an operand", "two roots as one"])
def test_a_wrong_condensing_is_refused(monkeypatch, fault):
    """Outside its domain a root may have any value, so two of the same number need not be equal."""
    obligation, steps, *_ = above_zero()
    changes = {"a weight": {"weights": [3.0, 1.0]}, "a bias": {"bias": 1e-30}, "an operand": {"operands": [0, 1]}}
    add = Scalars.add

    def miswritten(scalars, node):
        is_map = isinstance(node, Affine) and isinstance(node.weights, np.ndarray)
        return add(scalars, node._replace(**changes.get(fault, {})) if is_map else node)

    monkeypatch.setattr(Scalars, "add", miswritten)
    if fault == "two roots as one":
        monkeypatch.setattr(Scalars, "apart", Scalars.once)
    with pytest.raises(InputError, match="not verified"):
        replay(ENGINE, obligation, steps)


@pytest.mark.parametrize("seed", range(8))
def test_a_convolution_is_its_dense_matrix(seed):
    rng = np.random.default_rng(seed)
    groups, rows, columns, channels_in, channels_out, blocks, *steps = rng.integers(1, 3, 10).tolist()
    weights = rng.integers(-9, 10, (groups, rows, columns + 1, channels_in, channels_out)).astype(float)
    pads = tuple(rng.integers(0, 3, 4).tolist())
    map = Convolution(weights, (4, 5), tuple(steps[:2]), tuple(steps[2:]), pads, blocks)
    graph, x = Graph(map.inputs), rng.integers(-9, 10, map.inputs).astype(float)
    node = graph.linear(graph.input, map)
    assert evaluated(node, x) == map.apply(x[None], map.weights)[0].tolist()
    obligation = Obligation.of("", Interval.of(x[None]), [[(graph.gather(node, [0]) + 10**4, False)]])
    assert replay(ENGINE, obligation, proof([3], rules=[IntervalRule()])).failed == 0


@pytest.mark.parametrize("constant", [-1.0, 0.5], ids=["true", "false"])
def test_a_lemma_holds_only_where_it_is_proved(constant):
    """Σ relu(xᵢ) ≤ 20 on the box, so the lemma Σ relu(xᵢ) − 20 + constant ≤ 0 is true if the constant is negative."""
    graph = Graph(20)
    total = graph.sums(graph.apply("relu", graph.input), 20)
    box = Interval(-np.ones((1, 20)), np.ones((1, 20)))
    obligation = Obligation.of("", box, [[(Fraction(20 - constant + 0.25) - total, False)]])
    forms = LemmaForms(np.array([0, 1], "i4"), np.array([40], "i4"), np.ones(1), np.array([constant - 20]))
    uses = LinearRule(held=np.array([[20]], "i4"), forces=np.ones((1, 1, 1)))
    refutes = LinearRule(np.zeros((1, 1, 1)), held=np.array([[20]], "i4"), forces=-np.ones((1, 1, 1)))
    steps = proof([3, 4, 5], rules=[Lemmas(0, 1), refutes, uses], lemmas=forms)
    assert replay(ENGINE, obligation, steps).failed == replay_of_check(obligation, steps).failed == (constant > 0)


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_the_lemmas_that_the_prover_writes(tmp_path, arithmetic):
    search = searched(tmp_path, many_neurons(30), 30 * 1.3, arithmetic)
    steps = search.sketch.proof()
    assert steps.lemmas.constants.size > 30
    assert replay(ENGINE, search.space.obligation, steps).failed == 0
    false = searched(tmp_path, many_neurons(30), 29.9, arithmetic, domains=1).space.obligation
    assert replay(ENGINE, false, steps).failed > 0


@pytest.mark.parametrize("arithmetic", ["real", "float32"])
def test_the_lemmas_over_groups_that_the_prover_writes(tmp_path, monkeypatch, arithmetic):
    monkeypatch.setattr(neuron_search.FirstLayer, "of", lambda space, net: None)
    first = np.kron(np.eye(30), [[1, 1], [1, -1], [1, 0]])
    layers = [(first, np.tile([0, 0, 2], 30)), (np.tile([1, 1, -1], 30)[None], np.array([60.0]))]
    search = searched(tmp_path, layers, 30 * 1.5, arithmetic)
    steps = search.sketch.proof()
    assert any(getattr(rule, "empty", None) for rule in steps.rules)
    assert replay(ENGINE, search.space.obligation, steps).failed == 0


def test_the_trees_that_refine_the_bounds_of_neurons(tmp_path):
    """Only the refined cell itself has no proof."""
    space = deep_space(tmp_path, "Relu", "real")
    box, sketch = space.roots(), Sketch(space)
    with torch.no_grad():
        refiner = Refiner(sketch, box, 10, np.full(2 * space.width, 30), 1)
        condense(space, TorchGraph([space.obligation.terms]), space.known(box), refiner)
    tally = replay(ENGINE, space.obligation, sketch.proof())
    assert tally.leaves > 100 and tally.failed == 1


@pytest.mark.parametrize(
    "W",
    ["x**4", "sin(x)**2*exp(x)", "tanh(x)*cos(2*x)", "atan(x)*sinh(x) + cosh(2*x)", "log(2 + x)*sqrt(3 + x)/(4 + x)"],
)
def test_only_the_true_generator_is_accepted(W):
    theorem = claim("stability", W, diffusion=[["1 + x/2"]]).theorem
    obligation = next(iter(theorem.obligations(claim("stability", W).witness)))
    assert replay(ENGINE, obligation, proof([0]), theorem).failed == 1
    theorem.LW = theorem.LW + theorem.W / 10**30
    with pytest.raises(Missing, match="Itô generator"):
        replay(ENGINE, replace(obligation), proof([0]), theorem)


OUTSIDE = "l2|with a gap|continuity|controller|feedback|steps|high moment|invariant level|landing|leap|sample"
OUTSIDE_THE_FRAGMENT = [kind for kind in PLANTED if re.search(OUTSIDE, kind)]


@pytest.mark.parametrize("kind", OUTSIDE_THE_FRAGMENT)
def test_a_kind_of_claim_outside_the_fragment_is_refused_by_name(kind):
    counts, (reason,) = compare(kind, 0, 0)
    assert counts == {("true", "holds", "error"): 1, ("false", "unproven", "error"): 1}
    assert "the proved checker lacks" in reason


@pytest.mark.parametrize("kind", [kind for kind in PLANTED if kind not in OUTSIDE_THE_FRAGMENT])
def test_neither_checker_accepts_a_false_claim(kind):
    results = [compare(kind, seed, 5) for seed in range(6 if kind.endswith(" network") else 2)]
    assert sum(counts["true", "holds", "holds"] for counts, _ in results) > 0
    assert sum(counts["false", "unproven", "unproven"] for counts, _ in results) > 0
    assert not any(wrong(counts) for counts, _ in results)
