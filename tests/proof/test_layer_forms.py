"""`LayerForms` cancels two runs of one network without reading its weights, and cancels nothing else."""

import tracemalloc
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures.exact import exact_value
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import ancestors
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations import MonotoneRule, forms
from outward.kernel.proof.relations.forms import ONE, Forms, LayerForms
from outward_trainer.testing.strategies import rngs


def difference_of_runs(width=3, change=None):
    """f(x + d, y) − f(x, y), but for one change to the first of them. The inputs are x, d and y."""
    graph, random = Graph(3), np.random.default_rng(0)
    x, d, y = graph.elements(graph.input)
    first, second, other, last = (
        Matrix(random.normal(size=shape)) for shape in ((2, width), (width, width), (width, width), (width, 1))
    )
    bias, order = random.normal(size=width), np.arange(width)

    def run(moved, change):
        inputs = {"swapped inputs": [y, moved], "last input": [moved, y + y]}.get(change, [moved, y])
        hidden = graph.apply("relu", graph.linear(graph.concat(inputs), first))
        own_bias = {"bias": bias + (order == 1), "no bias": None}.get(change, bias)
        z = graph.linear(hidden, other if change == "weights" else second, own_bias)
        if change == "rows":  # each keeps its bias, so that only the row tells the two apart
            z = graph.gather(graph.linear(hidden, second), order[::-1]) + graph.constant(bias)
        own_last = Matrix(2 * last.weights) if change == "last weights" else last
        return graph.linear(graph.apply("tanh" if change == "function" else "relu", z), own_last)

    return run(x + d, change) - run(x, None)


def form_of(term, zeros=(1,)):
    return LayerForms(ancestors([term]), zeros).of((term, 0))


def test_two_runs_cancel_only_where_their_inputs_are_equal():
    term = difference_of_runs()
    assert form_of(term) == Forms(True, (1,)).of((term, 0)) == {}
    assert form_of(term, zeros=())


@pytest.mark.parametrize(
    "change", ["swapped inputs", "last input", "weights", "last weights", "bias", "no bias", "rows", "function"]
)
def test_runs_that_differ_do_not_cancel(change):
    assert form_of(difference_of_runs(change=change)).keys() - {ONE}


def test_the_layers_after_the_last_function_are_multiplied_out():
    graph = Graph(2)
    hidden = graph.apply("relu", graph.input)
    term = graph.linear(hidden, Matrix(np.array([[3.0], [0.0]]))) - 3 * graph.gather(hidden, [0])
    assert form_of(term, zeros=()) == {}


def nodes_that_nearly_agree(rng):
    """Every step of a short list, applied to each of a few nodes, in rounds. Input 2 is meant to be 0."""
    graph = Graph(3)
    first, second = (Matrix(rng.integers(-3, 4, (2, 2)).astype(float)) for _ in range(2))
    x, in_blocks = graph.gather(graph.input, [0, 1]), Matrix(np.array([[2.0]]), blocks=2)
    steps = [
        lambda node: graph.linear(node, first),
        lambda node: graph.linear(node, first, np.array([1.0, 2.0])),
        lambda node: graph.linear(node, second),
        lambda node: graph.linear(node, in_blocks),
        lambda node: graph.gather(node, [1, 0]),
        lambda node: graph.apply("relu", node),
        lambda node: graph.apply("abs", node),
        lambda node: node * x,
        lambda node: node + 1,
    ]
    nodes = [x, x + graph.gather(graph.input, [2])]
    for _ in range(3):
        nodes += [step(nodes[number]) for number in rng.integers(len(nodes), size=2) for step in steps]
    return graph.concat(nodes)


@given(rngs)
def test_elements_whose_forms_differ_by_a_constant_have_values_that_differ_by_it(rng):
    whole = nodes_that_nearly_agree(rng)
    values = exact_value(whole, [*(Fraction(int(top), 7) for top in rng.integers(-20, 21, 2)), Fraction(0)])
    for each in (Forms(False, (2,)), LayerForms(ancestors([whole]), (2,)), Forms(True, (2,))):
        value_of_rest = {}
        for i, value in enumerate(values):
            rest = dict(each.of((whole, i)))
            constant = rest.pop(ONE, 0)
            assert value_of_rest.setdefault(frozenset(rest.items()), value - constant) == value - constant
        assert len(value_of_rest) < whole.size


@pytest.mark.parametrize("reader", ["layer", "function", "product"])
def test_a_long_form_is_not_copied_for_each_of_its_readers(reader):
    """The limit on work counts a reader as a few operations, so copies would let a small model fill the memory."""
    graph = Graph(500)
    long = graph.sum(graph.elements(graph.input), [1] * 500)
    read = {
        "layer": lambda k: graph.apply("relu", graph.linear(long, Matrix(np.full((1, 1), k)))),
        "function": lambda k: long ** (k + 2),
        "product": lambda k: long * graph.gather(graph.input, [k]),
    }[reader]
    whole = graph.concat([read(k) for k in range(100)])
    each = LayerForms(ancestors([whole]), ())
    each.of((whole, 0))
    tracemalloc.start()
    try:
        each.combined([(Fraction(1), (whole, i)) for i in range(whole.size)])
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**20  # a copy for each reader takes over 4 MB


def test_a_hidden_layer_s_bias_keeps_its_value():
    graph, map = Graph(2), Matrix(np.ones((2, 2)))
    biased, plain = graph.linear(graph.input, map, np.array([0.5, 0.25])), graph.linear(graph.input, map)
    nodes = ancestors([graph.apply("relu", biased), graph.apply("relu", plain)])
    parts = [(Fraction(1), (biased, 1)), (Fraction(-1), (plain, 1))]
    assert LayerForms(nodes, ()).combined(parts) == {ONE: Fraction(1, 4)}


def test_the_monotone_rule_s_work_grows_with_the_neurons_and_not_the_weights(monkeypatch):
    monkeypatch.setattr(forms, "MAX_WORK", 3000)
    term = difference_of_runs(width=60)
    with pytest.raises(InputError, match="operations"):
        Forms(True, (1,)).of((term, 0))
    space = Space(Obligation.of("", Interval(np.zeros((1, 3)), np.ones((1, 3))), [[(term, True)]]))
    assert MonotoneRule(((0, Fraction(1)),), (1,)).starts_unmet(space)
