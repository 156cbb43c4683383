"""A small file that asks for too large a graph is refused before that graph is built."""

import tracemalloc

import numpy as np
import pytest

from onnx_models import Net, as_model
from outward.claims.networks.lowering import lower
from outward.errors import InputError
from outward.kernel.graph.builder import Graph

SIDE = 8000


def refused(net, match):
    """The graph as it was left, and the most bytes that were in use."""
    model, graph = as_model(net.proto()), Graph(1)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=match):
            lower(model, graph.input)
        return graph, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_a_sequence_too_long_to_unroll(op, gates):
    net, weights = Net(x=[1]), np.ones((1, gates, 1))
    net.add(op, net.add("Expand", "x", [10**6, 1, 1]), weights, weights, hidden_size=1)
    assert len(refused(net, "the graph has more than 1,000,000 nodes")[0].nodes) < 200


@pytest.mark.parametrize(
    ("op", "operands", "attributes"),
    [
        *[(op, [], {}) for op in ("Trilu", "Relu", "ReduceMax", "Softmax", "GlobalAveragePool")],
        *[(op, [], {"kernel_shape": [2, 2], "strides": [2, 2]}) for op in ("MaxPool", "AveragePool")],
        ("Add", [1.0], {}),
        ("Pad", [[0] * 7 + [1]], {}),
        ("ArgMax", [], {"axis": 3}),
        ("TopK", [[2]], {}),
    ],
)
def test_repeated_elements_are_not_copied_in_vain(op, operands, attributes):
    net = Net(x=[1])
    net.add(op, net.add("Expand", "x", [1, 1, SIDE, SIDE]), *operands, **attributes)
    assert refused(net, "the graph has more than")[1] < 4 * SIDE**2


def test_a_long_list_of_sizes_is_not_split():
    net = Net(x=[1])
    net.add("SplitToSequence", "x", net.add("Expand", [0], [SIDE**2]))
    assert refused(net, "a sequence has more than")[1] < SIDE**2


def test_a_long_table_of_labels_is_not_listed():
    net = Net(x=[1])
    net.add("Gather", net.add("Expand", [0], [SIDE**2]), net.add("ArgMax", net.add("Expand", "x", [2])))
    assert refused(net, "the table is too long")[1] < SIDE**2


def test_a_guard_is_forgotten_with_its_node():
    graph = Graph(1)
    with graph.scratch():
        graph.guards.append(graph.apply("log", graph.input))
    assert graph.guards == []
