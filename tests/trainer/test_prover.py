"""The parts of a search, on graphs built by hand. Every proof is judged by the kernel's replay."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.arithmetic.sparse_matrix import SparseMatrix
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Node
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.points import bounds_on
from outward.kernel.proof.replay import replay
from outward.kernel.proof.rules import IntervalRule
from outward.kernel.proof.shape import SPLIT
from outward_trainer import on_cluster
from outward_trainer.prover import driver, portfolio
from outward_trainer.prover.attacks.attacker import Attacker
from outward_trainer.prover.bounders.linear import LinearBounder
from outward_trainer.prover.bounders.second_order import SecondOrderBounder
from outward_trainer.prover.budget import Budget, stopping_when
from outward_trainer.prover.evaluation import PointGraph, gradient
from outward_trainer.prover.evaluator import Evaluator
from outward_trainer.prover.neurons import condensed, dual
from outward_trainer.prover.neurons.search import NeuronSearch
from outward_trainer.prover.sketch import Sketch
from outward_trainer.prover.strategies import Problem, provers, space_of
from outward_trainer.prover.torch_graph import TorchGraph
from outward_trainer.prover.trimming import trimmed


def dense(x, size, seed):
    random = np.random.default_rng(seed)
    return x.graph.linear(x, Matrix(random.normal(size=(x.size, size)) / x.size**0.5), random.normal(size=size) / 4)


def applying(name):
    return lambda z: z.graph.apply(name, z)


LAYERS = {name: applying(name) for name in ("relu", "sigmoid", "gelu", "sin", "exp", "abs")} | {
    "two functions of one argument": lambda z: z.graph.apply("sin", z) + z.graph.apply("relu", z),
    "product": lambda z: z.graph.apply("relu", z) * dense(z, z.size, 7),
    "softmax": lambda z: z.graph.softmax(z.graph.apply("relu", z), 4),
    "bilinear": lambda z: z.graph.bilinear(z.graph.apply("relu", z), dense(z, z.size, 7), 2, 2, 2, 2),
    "maxima": lambda z: z.graph.maxima(z, 2),
    "sparse": lambda z: z.graph.linear(z, SparseMatrix(np.arange(3.0), np.array([0, 1, 1]), np.array([1, 1, 0]), 8, 2)),
}


def network(layer, inputs=20, width=8):
    return dense(LAYERS[layer](dense(applying("tanh")(dense(Graph(inputs).input, width, 0)), width, 1)), 1, 2)


def perceptron(function, inputs, width):
    f = applying(function)
    return dense(f(dense(f(dense(Graph(inputs).input, width, 0)), width, 1)), 1, 2)


def above(output, level, radius):
    """The space of: the output is above `level` on a cube."""
    sides = np.full((1, output.graph.input.size), radius)
    term = output - output.graph.constant(np.array([level]))
    return space_of(Obligation.of("", Interval(-sides, sides), [[(term, False)]]))


def nearly_tight(output, radius, slack):
    """The level is below the least value that an attack finds, by `slack` times its distance from the middle's."""
    space, found = above(output, 0.0, radius), []
    Attacker(space, space.roots(), found.append, first_round=4).advance(Budget())
    least, middle = (PointGraph([output])(x)[0].min() for x in (found[0], 0 * found[0]))
    return above(output, least - slack * (middle - least), radius)


def by_neurons(space, jobs=1):
    search = NeuronSearch(space, space.roots(), lambda _: None)
    budget = Budget(cells=5000, jobs=jobs)
    while not search.ended and search.examined < budget.cells:
        search.advance(budget, math.inf)
    return search


def failures(space, sketch):
    return replay(space.obligation, sketch.proof()).failed


@pytest.mark.parametrize("layer", LAYERS)
def test_numpy_and_torch_give_the_checkers_values_and_one_gradient(layer):
    output, x = network(layer), np.random.default_rng(0).normal(size=(5, 20))
    exact, values = bounds_on(output, Interval.of(x)).midpoint(), PointGraph([output]).values(x)
    points = torch.tensor(x, requires_grad=True)
    (in_torch,) = TorchGraph([output], torch.float64)(points)
    assert np.allclose(values[output], exact) and np.allclose(in_torch.detach(), exact)
    assert np.allclose(Evaluator(output)(x), exact)
    slopes = gradient(values, output, np.ones((5, 1)), np.zeros((5, 1)))
    assert np.abs(slopes).max() > 1e-3 and np.allclose(
        slopes, torch.autograd.grad(in_torch.sum(), points)[0], atol=1e-6
    )


def test_an_unknown_primitive_is_an_error():
    class Novel(Node):
        pass

    x = Graph(2).input
    with pytest.raises(NotImplementedError, match="Novel has no float value"):
        PointGraph([Novel(x.graph, 1, 2, (x,), True)])(np.zeros((1, 2)))


@pytest.mark.parametrize("condensing", [True, False])
@pytest.mark.parametrize("layer", LAYERS)
def test_the_dual_bounds_take_any_graph(layer, condensing, monkeypatch):
    monkeypatch.setattr(condensed, "MOST_ELEMENTS", condensed.MOST_ELEMENTS * condensing)
    space = nearly_tight(network(layer), 0.02, 1.0 if layer in ("product", "bilinear") else 0.2)
    search = by_neurons(space)
    assert search.proved and failures(space, search.sketch) == 0


@pytest.mark.parametrize("matrices", [False, True])
def test_a_product_is_tilted_and_its_operands_are_split(matrices):
    """No function bends here, and there are too many inputs to split."""
    x = Graph(30).input
    left, right = dense(x, 4, 0), dense(x, 4, 1)
    product = x.graph.bilinear(left, right, 1, 2, 2, 2) if matrices else left * right
    space = nearly_tight(dense(product, 1, 2), 0.2, 0.15)
    search = by_neurons(space)
    proof = search.sketch.proof()
    assert search.proved and failures(space, search.sketch) == 0
    assert proof.arguments[proof.actions == SPLIT].min() >= space.inputs


@pytest.mark.parametrize(("function", "radius"), [("sigmoid", 0.4), ("tanh", 0.2), ("sin", 0.2), ("relu", 0.2)])
def test_any_function_is_split(function, radius):
    space = nearly_tight(perceptron(function, 20, 6), radius, 0.03)
    search = by_neurons(space)
    proof = search.sketch.proof()
    assert search.proved and failures(space, search.sketch) == 0
    assert len(proof.values) > 2 and (function == "sigmoid" or proof.values.any() == (function != "relu"))
    assert (proof.arguments[proof.actions == SPLIT] >= space.inputs).all()


@pytest.mark.parametrize("level", [-1e-3, 1e-3])
def test_a_linear_program_decides_a_domain_with_nothing_left_to_split(level, monkeypatch):
    """The least of |x₀ − x₁ − 0.3| + |x₀ + 2x₁ − 0.4| is 0, inside the box. Ascent is switched off."""
    monkeypatch.setattr(dual.Ascent, "step", lambda *_: None)
    monkeypatch.setattr(NeuronSearch, "_attack", lambda *_: False)
    graph = Graph(2)
    z = graph.linear(
        graph.input, Matrix(np.array([[1.0, -1, 1, -1], [-1, 1, 2, -2]])), np.array([-0.3, 0.3, -0.4, 0.4])
    )
    space = above(graph.sums(graph.apply("relu", z), 4), level, 1.0)
    search = NeuronSearch(space, space.roots(), lambda points: points[0].tolist())
    while not search.ended:
        search.advance(Budget(), math.inf)
    if level < 0:
        assert search.proved and failures(space, search.sketch) == 0
    else:
        assert search.evidence == pytest.approx([1 / 3, 1 / 30], abs=1e-3)


@pytest.mark.parametrize("workers", ["processes", "cluster"])
def test_workers_split_neurons(workers, monkeypatch):
    monkeypatch.setattr(driver, "SOLO_SECONDS", 0)
    space = nearly_tight(perceptron("relu", 40, 20), 0.2, 0.02)
    if workers == "processes":
        search = by_neurons(space, jobs=2)
    else:
        with ThreadPoolExecutor(2) as pool, on_cluster(pool, 2):
            search = by_neurons(space)
    assert search.proved and failures(space, search.sketch) == 0
    assert len({int(steps.labels[-1]) >> 32 for steps in search.steps}) > 3  # each task has its own series of labels


def test_a_search_that_is_cut_off_inside_a_pass_goes_on_correctly():
    space = nearly_tight(perceptron("relu", 3, 24), 1.0, 0.02)
    search, stops = driver.start_search(LinearBounder(space), lambda _: None), 0
    while not search.ended:
        calls, stops = itertools.count(), stops + 1
        with stopping_when(lambda: next(calls) >= 7 * stops):  # noqa: B023
            search.run(Budget())
    assert stops > 5 and search.proved and failures(space, search.sketch) == 0


@pytest.mark.parametrize(("level", "true"), [(-1e-3, True), (1e-3, False)])
def test_squares_close_a_convex_quadratic_without_a_split(level, true):
    """‖Ax − Ac‖² is least, and zero, at a point inside the box."""
    graph = Graph(5)
    offsets = graph.input - graph.constant(np.linspace(-0.5, 0.5, 5))
    y = graph.linear(offsets, Matrix(np.eye(5) + 0.2))
    space = above(graph.bilinear(y, y, 1, 1, 5, 1), level, 1.0)
    search = driver.start_search(SecondOrderBounder(space), lambda _: None).run(Budget(cells=20))
    assert search.proved == true == (failures(space, search.sketch) == 0) and (search.examined < 20) == true


def test_an_unfinished_proof_keeps_its_largest_cells():
    space = nearly_tight(perceptron("relu", 4, 40), 1.0, 0.001)
    search = driver.start_search(LinearBounder(space), lambda _: None).run(Budget(cells=600))
    assert not search.ended
    proofs = [sketch.proof() for sketch in (search.sketch, trimmed(search.sketch, 1.0), trimmed(search.sketch, 0.3))]
    whole, pruned, cut = (replay(space.obligation, proof).proved_fractions(1)[0] for proof in proofs)
    assert whole == pytest.approx(pruned) == pytest.approx(search.closed()) and 0.2 * whole < cut < whole
    assert len(proofs[2].actions) < 0.45 * len(proofs[0].actions)


def test_an_unfinished_tree_on_neurons_is_not_worth_checking():
    space = above(perceptron("relu", 3, 4), 0.0, 1.0)
    sketch = Sketch(space)
    closed, _ = sketch.split(space.roots(), np.array([space.inputs]), np.zeros(1))
    sketch.close(closed, IntervalRule(), np.ones(1, bool))
    assert not trimmed(sketch, 1.0).steps


def test_inputs_that_barely_move_do_not_count(monkeypatch):
    """The same sixty inputs are split first if only three matter, and never if all do."""
    monkeypatch.setattr("outward_trainer.prover.strategies._by_neurons", lambda *_: (np.inf, None))
    output, entries = perceptron("relu", 60, 16), []
    for sides in (np.where(np.arange(60) < 3, 1.0, 1e-4), np.ones(60)):
        space = space_of(Obligation.of("", Interval(-sides[None], sides[None]), [[(output, False)]]))
        entries.append(
            [entry for entry, _ in provers(Problem(space, space.roots(), lambda _: None), Budget(cells=100))]
        )
    assert min(entries[0]) < portfolio.FIRST_TURN and min(entries[1]) > portfolio.FURTHEST_ENTRY


@pytest.mark.parametrize("forecasts", [(1.0, 1e4), (1e4, 1.0)])
def test_most_turns_go_to_the_strategy_with_the_best_forecast(forecasts):
    running = SimpleNamespace(ended=False)
    *field, attack = (portfolio.Contender(1.0, None, running, 1.0, each) for each in (*forecasts, math.inf))
    for _ in range(180):
        portfolio._next(field, attack, 1.0).spent += 1
    slower, leader = sorted(field, key=lambda each: -each.forecast)
    assert leader.spent > 150 and 5 < slower.spent < 15 and 5 < attack.spent < 15


def attacked(output, radius, rounds):
    space = above(output, 0.0, radius)
    attack = Attacker(space, space.roots(), lambda x: (bounds_on(output, Interval.of(x)).hi < 0).any() or None)
    while attack.round < rounds and not attack.evidence:
        attack.advance(Budget())
    return attack.evidence


def test_the_attack_finds_a_needle_behind_a_dead_relu():
    graph = Graph(64)
    distances = graph.apply("abs", graph.input - graph.constant(np.random.default_rng(0).uniform(-0.9, 0.9, 64)))
    assert attacked(1 - 8 * graph.apply("relu", 1 - graph.sums(distances, 64)), 1.0, 7)


def test_the_attack_passes_signs():
    """All 40 signs must be right, as one point in 10¹² has them."""
    signs = applying("sign")(dense(Graph(200).input, 40, 0))
    assert attacked(signs.graph.sums(signs, 40) + 39, 1.0, 4)
