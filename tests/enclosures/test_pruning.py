"""A pruned pass is the plain pass, less terms that are exactly zero."""

import numpy as np
import pytest
from hypothesis import given

from outward.kernel.arithmetic.convolution import Convolution
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import Matrix
from outward.kernel.enclosures import linear, patches, pruning
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.enclosures.linear import ALL, Hint, Linearisation, Pass
from outward.kernel.enclosures.pruning import Pruning, SparseRows, rescaled_input
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Apply, ancestors
from outward.kernel.proof.points import tight_bounds_on
from outward_trainer.testing.graphs import dense_convolution
from outward_trainer.testing.strategies import rngs


def some(rng, size):
    return np.flatnonzero((rng.random(size) < rng.random()) | (np.arange(size) == rng.integers(size)))


@given(rngs)
def test_a_pruned_transpose_is_the_dense_matrix_on_the_live_inputs(rng):
    kernel, strides, dilations = (tuple(rng.integers(1, n, 2).tolist()) for n in (4, 5, 3))
    weights = rng.integers(-9, 9, (rng.integers(1, 3), *kernel, 2, 2)).astype(float)
    layout = (weights, tuple(rng.integers(5, 9, 2)), strides, dilations, tuple(rng.integers(0, 6, 4)), 1)
    dense = dense_convolution(*layout)
    for map in (Convolution(*layout), Matrix(dense)):
        graph = Graph(map.inputs)
        node, highest = graph.linear(graph.input, map), rng.random((2, map.inputs)) < rng.random()
        pruner = Pruning([], {graph.input: Interval(0.0 * highest, 1.0 * highest)})
        for columns in (some(rng, map.outputs), some(rng, map.outputs), None):  # so that no stale block is used
            count = map.outputs if columns is None else len(columns)
            rows = SparseRows(
                rng.integers(-9, 9, (2, 3, count)) * (rng.random((2, 3, count)) < rng.random() ** 3), columns
            )
            found = pruner.transposed(node, rows).dense(map.inputs)
            assert np.array_equal(found, rows.dense(map.outputs) @ dense.T * highest.any(0))


@given(rngs)
def test_sparse_rows_add_as_their_dense_forms_do(rng):
    picks = [some(rng, 9) if rng.random() < 0.8 else np.arange(9) for _ in range(2)]
    a, b = (SparseRows(rng.normal(size=(1, 2, len(c))), None if len(c) == 9 else c) for c in picks)
    assert np.array_equal(a.plus(b, 9).dense(9), a.dense(9) + b.dense(9))


def residual_network(rng):
    def convolution(x, side, stride=1):
        map = Convolution(rng.normal(size=(1, 3, 3, 2, 2)) / 3, (side, side), (stride, stride), (1, 1), (1, 1, 1, 1))
        return graph.linear(x, map, rng.normal(size=map.outputs) / 2)

    graph = Graph(2 * 8 * 8)
    first = graph.apply("relu", convolution(graph.gather(graph.input, rng.permutation(128)), 8, 2))
    block = graph.apply("relu", convolution(graph.apply("relu", convolution(first, 4)), 4) + first)
    return convolution(block, 4)


@pytest.mark.parametrize("room", [0, 2000, pruning.MAX_BLOCK_ELEMENTS])
@pytest.mark.parametrize("seed", range(5))
def test_pruning_changes_a_bound_only_by_rounding(monkeypatch, room, seed):
    monkeypatch.setattr(pruning, "MAX_BLOCK_ELEMENTS", room)
    rng = np.random.default_rng(seed)
    nodes, centre = ancestors([output := residual_network(rng)]), rng.normal(size=(1 + seed % 2, 128))
    bounds = enclose(nodes, {output.graph.input: Interval(centre - 0.05, centre + 0.05)})
    plain, pruned, hints = Linearisation(nodes, bounds), Linearisation(nodes, bounds, prune=True), {}
    assert sum(node.map.strip_inputs * node.size for node in pruned.pruning.layers) <= room
    assert bool(pruned.pruning.layers) == bool(room)
    for node in (node for node in nodes if isinstance(node, Apply)):
        chosen = some(rng, node.size)
        hints[node] = Hint(chosen, rng.random((len(centre), 3, len(chosen))), bounds[node.args[0]][:, chosen])
        assert not pruned.pruning.live(node).all()
    for columns in (some(rng, 8), some(rng, output.size)):
        rows = SparseRows(rng.normal(size=(len(centre), 3, len(columns))), columns)
        expected = plain.lower({output: rows.dense(output.size)}, hints=hints)
        assert np.allclose(Pass(pruned, {output: rows}, ALL).lower(hints), expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("lo", "hi", "live"), [(0, 0, False), (-0.0, 0, False), (0, 5e-324, True), (-5e-324, 0, True), (np.nan, 0, True)]
)
def test_only_an_element_that_is_zero_on_every_cell_is_dropped(lo, hi, live):
    x = Graph(1).input
    pruner = Pruning([], {x: Interval(np.array([[0.0], [lo]]), np.array([[0.0], [hi]]))})
    assert pruner.pruned(x, SparseRows(np.ones((2, 1, 1)))).a.shape[-1] == live


def test_a_pass_stops_short_of_the_input_only_where_intervals_are_tight():
    graph = Graph(2)
    x, turned = graph.input, graph.gather(graph.input, [1, 0])
    scaled = (turned - 1) * 3
    assert rescaled_input(ancestors([graph.apply("relu", scaled)])) is scaled
    for loose in (x + turned, x * x, graph.gather(x, [0, 0])):
        assert rescaled_input(ancestors([loose])) is x


@pytest.mark.parametrize("bias", [None, np.array([-1.0, 2.0])])
def test_a_layer_that_reads_only_dead_neurons_is_its_bias(bias):
    graph = Graph(1)
    dead = graph.apply("relu", graph.linear(graph.input, Matrix(np.ones((1, 2))), np.full(2, -5.0)))
    output = graph.linear(dead, Matrix(np.full((2, 2), 3.0)), bias)
    bounds = tight_bounds_on(output, Interval(np.zeros((3, 1)), np.ones((3, 1))))
    exact = np.zeros((3, 2)) + (0 if bias is None else bias)
    assert (bounds.lo <= exact).all() and (exact <= bounds.hi).all() and (bounds.hi - bounds.lo < 1e-12).all()


def test_a_dead_element_is_dropped_from_among_live_ones():
    x = Graph(3).input
    pruner = Pruning([], {x: Interval(np.zeros((1, 3)), np.array([[1.0, 0, 1]]))})
    a, columns = pruner.pruned(x, SparseRows(np.array([[[5.0, 6, 7]]])))
    assert (a.ravel().tolist(), columns.tolist()) == ([5, 7], [0, 2])


def test_a_convolution_of_several_images_has_no_strips_and_any_boxes_may_be_chosen():
    rng = np.random.default_rng(0)
    layout = (rng.normal(size=(1, 2, 2, 1, 1)), (3, 3), (1, 1), (1, 1), (0, 0, 0, 0), 2)
    graph, points = Graph(18), rng.normal(size=(3, 18))
    nodes = ancestors([y := graph.linear(graph.input, Convolution(*layout))])
    model = Linearisation(nodes, enclose(nodes, {graph.input: Interval.of(points)}), prune=True)
    found = model.lower({y: np.tile(np.eye(8), (2, 1, 1))}, np.array([2, 0]))
    assert np.allclose(found, points[[2, 0]] @ dense_convolution(*layout))


def test_a_hint_reaches_the_elements_that_sparse_rows_list():
    graph, box = Graph(2), Interval(-np.ones((1, 2)), np.full((1, 2), 3.0))
    nodes = ancestors([y := graph.apply("relu", graph.input)])
    model, hint = Linearisation(nodes, enclose(nodes, {graph.input: box})), Hint(ALL, np.array([[[0.5, 0.25]]]), box)
    assert np.isclose(Pass(model, {y: SparseRows(np.ones((1, 1, 1)), np.array([1]))}, ALL).lower({y: hint}), -0.25)


def test_a_cell_may_want_more_bounds_than_one_pass_holds(monkeypatch):
    rng = np.random.default_rng(0)
    output, centre = residual_network(rng), rng.normal(size=(2, 128))
    boxes = Interval(centre - 0.05, centre + 0.05)
    whole = tight_bounds_on(output, boxes)
    monkeypatch.setattr("outward.kernel.proof.tighten._rows_per_pass", lambda model: 5)
    pieces = tight_bounds_on(output, boxes)
    assert np.allclose([pieces.lo, pieces.hi], [whole.lo, whole.hi], rtol=0, atol=1e-9)


@given(rngs)
def test_the_transpose_of_a_part_is_the_dense_matrix_on_the_inputs_that_it_lists(rng):
    kernel, strides, dilations = (tuple(rng.integers(1, n, 2).tolist()) for n in (4, 5, 3))
    weights, blocks = rng.integers(-9, 9, (rng.integers(1, 3), *kernel, 2, 2)).astype(float), rng.choice([1, 1, 1, 2])
    layout = (weights, tuple(rng.integers(5, 9, 2)), strides, dilations, tuple(rng.integers(0, 6, 4)), blocks)
    block = rng.integers(-9, 9, (3, 2))
    for map, dense in (
        (Convolution(*layout), dense_convolution(*layout)),
        (Matrix(block, 4), np.kron(np.eye(4), block)),
    ):
        for outputs in (some(rng, map.outputs), np.unique(rng.integers(map.outputs, size=2))):
            y = rng.integers(-9, 9, (2, 3, len(outputs))).astype(float)
            found, inputs = map.transposed_part(y, outputs)
            assert (np.diff(inputs) > 0).all()
            assert np.array_equal(SparseRows(found, inputs).dense(map.inputs), y @ dense[:, outputs].T)


def pooled_network(rng):
    """A corner of a residual network's image, behind a pool, a padding and a join."""
    image = residual_network(rng)
    graph = image.graph
    padded = graph.concat([graph.apply("relu", image), graph.node(0)])
    pooled = graph.sums(graph.gather(padded, rng.choice([0, 1, 2, 8, 9, image.size], 12)), 4)
    return graph.linear(graph.apply("relu", pooled), Matrix(rng.normal(size=(3, 2))))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("network", [residual_network, pooled_network])
def test_patches_change_a_bound_only_by_rounding(monkeypatch, network, seed):
    rng = np.random.default_rng(seed)
    output, centre = network(rng), rng.normal(size=(2, 128))
    boxes = Interval(centre - 0.05, centre + 0.05)
    with monkeypatch.context() as patch:
        patch.setattr(linear, "Pruning", lambda *_: None)
        plain = tight_bounds_on(output, boxes)
    monkeypatch.setattr(patches, "LEAST_PIXELS", 1)
    monkeypatch.setattr("outward.kernel.proof.tighten._rows_per_pass", lambda model: 3)
    found = tight_bounds_on(output, boxes)
    assert np.allclose([found.lo, found.hi], [plain.lo, plain.hi], rtol=0, atol=1e-9)


@given(rngs)
def test_patches_hold_each_element_once(rng):
    elements = some(rng, 9 * 7 * 3)
    groups = patches.patches(elements, (9, 7, 3), 10)
    assert sorted(np.concatenate(groups)) == list(range(len(elements))) and max(map(len, groups)) <= 10


def test_a_corner_of_an_image_reaches_its_window():
    graph = Graph(25)
    blurred = graph.linear(graph.input, Convolution(np.ones((1, 3, 3, 1, 1)), (5, 5), (1, 1), (1, 1), (1, 1, 1, 1)))
    marks = patches.reached(ancestors([graph.gather(graph.apply("relu", blurred), [0])]))
    assert np.flatnonzero(marks[graph.input]).tolist() == [0, 1, 5, 6]
