"""`LayerForms` cancels two runs of one network without reading its weights, and cancels nothing else."""

from fractions import Fraction

import numpy as np
import pytest

from outward.errors import InputError
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import ancestors
from outward.kernel.proof.cells import Space
from outward.kernel.proof.obligation import Obligation
from outward.kernel.proof.relations import MonotoneRule, forms
from outward.kernel.proof.relations.forms import ONE, Forms, LayerForms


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
        return graph.linear(graph.apply("tanh" if change == "function" else "relu", z), last)

    return run(x + d, change) - run(x, None)


def form_of(term, zeros=(1,)):
    return LayerForms(ancestors([term]), zeros).of((term, 0))


def test_two_runs_cancel_only_where_their_inputs_are_equal():
    term = difference_of_runs()
    assert form_of(term) == Forms(True, (1,)).of((term, 0)) == {}
    assert form_of(term, zeros=())


@pytest.mark.parametrize("change", ["swapped inputs", "last input", "weights", "bias", "no bias", "rows", "function"])
def test_runs_that_differ_do_not_cancel(change):
    assert form_of(difference_of_runs(change=change)).keys() - {ONE}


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
