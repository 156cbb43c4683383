"""Faults of onnxruntime's rewrites that show in a model's layers. Each is shown to exist, and its model refused."""

from functools import partial, reduce

import numpy as np
import pytest
from onnx import helper

from default_sessions import layer_normalization, run_session
from onnx_models import Net
from outward.claims.networks import dataflow
from outward.claims.networks.arithmetic import build
from outward.claims.networks.lowering import Lowering
from outward.errors import InputError
from outward.formats import onnx_nodes
from outward.formats.onnx_file import read_onnx
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.points import bounds_on

END = 2**63 - 1


@pytest.fixture
def case(tmp_path):
    return Case(tmp_path / "m.onnx")


class Case:
    """Each method takes a Net or its proto, and the shapes of its inputs if some axes are dynamic."""

    def __init__(self, path):
        self.path = path

    def covered(self, net, shapes=None):
        x, (session, _) = self._runs(net, shapes)
        bounds = bounds_on(self._claimed(), Interval(x[None], x[None]))[0]
        assert ((bounds.lo <= session) & (session <= bounds.hi)).all()

    def refused(self, net, reason, shapes=None):
        self._write(net, shapes)
        assert build(self.model, "float32").size  # node by node, nothing is rewritten
        with pytest.raises(InputError, match=reason):
            self._claimed()

    def miscomputed(self, net, reason, shapes=None):
        _, (session, plain) = self._runs(net, shapes)
        assert session.shape != plain.shape or abs(session - plain).max() > 0.01
        self.refused(net, reason, shapes)

    def _write(self, net, shapes):
        self.proto = net.proto() if isinstance(net, Net) else net
        self.path.write_bytes(self.proto.SerializeToString())
        self.file = read_onnx(self.path)
        self.model = self.file.model(shapes)

    def _runs(self, net, shapes):
        self._write(net, shapes)
        shapes = [port.shape for port in self.model.inputs]
        x = np.float32(np.random.default_rng(1).normal(size=sum(map(np.prod, shapes)))).astype(float)
        return x, [run_session(self.proto, x, optimized, shapes=shapes) for optimized in (True, False)]

    def _claimed(self):
        self.file.require_true_declarations(self.model)
        return build(self.model, "float32", "optimizing")


def built(last, opset=17, **inputs):
    net = Net(opset, **inputs)
    net.add("Neg", last(net.add))
    return net


def weights(*shape):
    return np.random.default_rng(shape).normal(size=shape) / 3


def unfolded(add, integers, scale=1.0):
    return add("DequantizeLinear", np.int8(integers), scale, np.int8(0))


def test_a_value_keeps_its_source_only_through_what_leaves_it_as_it_is(tmp_path):
    net = Net(17, x=[2])
    add = net.add
    relu, steps = add("Relu", "x"), add("Range", 0, 2, 1)
    kept, changed = ((add("Mul", relu, float(n)), add("Mul", steps, n)) for n in (1, 2))
    zero, mixed = add("Identity", [0.0]), add("Identity", [0.0, 1.0])
    first = add("Slice", "x", [0], [1])  # the first input is element 0, which is not a zero
    others = [add("Sub", 0.0, relu), add("Add", relu, first), add("Add", relu, [0.0, 1.0])]
    add("Neg", "x")
    flow = Lowering.alone(read_onnx(net.save(tmp_path / "m.onnx")).model()).dataflow()
    for names, count in ((kept, 1), (changed, 0)):
        assert len(flow.sources(names[0], "Relu")) == len(flow.sources(names[1], "Range")) == count
    assert not any(flow.sources(name, "Relu") for name in others)
    assert flow.downstream(flow.each("Relu"), {"Mul", "Neg"}) == {relu, kept[0], changed[0]}
    assert [flow.may_equal(flow.values[name], 0) for name in (zero, mixed, relu)] == [True, False, False]


# Transpositions


@pytest.mark.parametrize(
    "matrix",
    [
        lambda add: add("Transpose", "x", perm=[0, 2, 1]),
        lambda add: add("Mul", add("Transpose", "x", perm=[0, 2, 1]), 2.0),
        lambda add: add("ReduceMax", add("Transpose", "x", perm=[2, 1, 0]), axes=[1], keepdims=0),
    ],
)
def test_a_transposed_matrix_times_a_vector(case, matrix):
    case.miscomputed(built(lambda add: add("MatMul", matrix(add), weights(2)), x=[2, 2, 2]), "make the vector a column")
    case.covered(built(lambda add: add("MatMul", matrix(add), weights(2, 1)), x=[2, 2, 2]))
    case.covered(built(lambda add: add("MatMul", weights(2), matrix(add)), x=[2, 2, 2]))


def test_other_products_with_a_vector_are_covered(case):
    for shape in ([3, 1], [1, 3], [3], [2, 3, 1], [2, 1, 3]):
        order = [*range(len(shape) - 2), *range(len(shape))[:-3:-1]]
        net = Net(17, x=shape)
        net.add("MatMul", net.add("Transpose", "x", perm=order), weights(shape[order[-1]]))
        case.covered(net)
    case.covered(built(lambda add: add("MatMul", "x", weights(3)), x=[3, 3]))
    case.covered(built(lambda add: add("MatMul", add("MatMul", add("Transpose", "x"), "x"), weights(3)), x=[3, 3]))


def test_a_refusal_names_the_node(case):
    net = built(lambda add: add("MatMul", add("Transpose", "x"), weights(3)), x=[3, 3])
    case.refused(net, r"^node 'n1' \(MatMul\): onnxruntime")
    net.nodes[1].name = ""
    case.refused(net, r"^node 1 \(MatMul\): onnxruntime")


def padded(pads, axes, transposed=True):
    def turned(add, x):
        return add("Transpose", x, perm=[0, 2, 1]) if transposed else x

    return built(lambda add: turned(add, add("Pad", turned(add, "x"), pads, None, axes)), 18, x=[3, 3, 3])


def resized(before, scales, axes, after=lambda add, y: y):
    settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return built(
        lambda add: after(add, add("Resize", before(add), None, scales, axes=axes, **settings)), 19, x=[1, 16, 2, 2]
    )


def test_the_axes_of_a_pad_between_transpositions(case):
    case.miscomputed(padded([1, 0, 0, 0, 0, 0], [1, 0, 2]), "ignore its `axes`")
    case.refused(padded([1, 0, 0, 0], [1, 2]), "ignore its `axes`")
    case.covered(padded([1, 0, 0, 0], [1, 2], transposed=False))
    for axes in ([0, 1, 2], [0, -2, -1], None):
        case.covered(padded([1, 0, 0, 0, 0, 0], axes))
    case.covered(built(lambda add: add("Pad", "x", [1, 0]), 18, x=[3]))


def test_the_axes_of_a_resize(case):
    first, last = (
        lambda add, x="x", perm=perm: add("Transpose", x, perm=perm) for perm in ([0, 3, 1, 2], [0, 2, 3, 1])
    )
    case.miscomputed(resized(first, [1.0, 1, 1, 2], [0, 1, 3, 2], last), "ignore its `axes`")
    case.covered(resized(first, [1.0, 1, 1, 2], None, last))

    def convolved(add):
        return add("Conv", "x", weights(16, 16, 1, 1))

    case.refused(resized(convolved, [1.0, 1, 1, 2], [0, 1, 3, 2]), "ignore its `axes`")  # wrong in a blocked layout
    case.covered(resized(convolved, [2.0, 1], [3, 2]))


# Moves


def gathered_range(start, limit, step, between=lambda add, indices: indices):
    """A session cannot fold the Range, whose start depends on the dynamic axis."""

    def gathered(add):
        first = add("Add", add("Gather", add("Shape", "x"), 1), start - 5)
        return add("Gather", "x", between(add, add("Range", first, limit, step)), axis=1)

    return built(gathered, x=[2, "length"])


@pytest.mark.parametrize("between", [lambda add, y: y, lambda add, y: add("Identity", y)])
@pytest.mark.parametrize("ends", [(-2, 0, 1), (4, -1, -1), (-2, 2, 1), (-5, 3, 2)])
def test_a_gathered_range_is_taken_for_a_slice(case, ends, between):
    case.miscomputed(gathered_range(*ends, between), "for a slice", [[2, 5]])


@pytest.mark.parametrize("ends", [(0, 5, 1), (1, 6, 3), (-3, -1, 1), (4, 0, -2), (-1, -6, -1)])
def test_a_range_that_is_a_slice_is_covered(case, ends):
    case.covered(gathered_range(*ends), [[2, 5]])


def test_a_range_that_is_changed_before_its_gather_is_no_slice(case):
    case.covered(gathered_range(-2, 0, 1, lambda add, y: add("Add", y, 3)), [[2, 5]])
    case.covered(gathered_range(-2, 0, 1, lambda add, y: add("Slice", y, [0], [1])), [[2, 5]])
    case.covered(built(lambda add: add("Gather", "x", add("Cast", add("Range", -2.0, 0.0, 1.0), to=7)), x=[5]))
    case.refused(gathered_range(-2, 0, 1, lambda add, y: add("Mul", 1, y)), "for a slice", [[2, 5]])
    case.refused(built(lambda add: add("Gather", "x", add("Range", 4, -1, -1)), x=[5, 1]), "for a slice")
    empty = built(lambda add: add("Concat", "x", add("Gather", "x", add("Range", 3, 3, 1)), axis=0), x=[5])
    case.refused(empty, "for a slice")


@pytest.mark.parametrize("stored", [lambda add, c: [c], lambda add, c: add("Range", c, c + 1, 1)])
def test_a_range_that_equals_the_constant_that_does_nothing_to_it(case, stored):
    for ends, op, neutral in (((0, -1, -1), "Add", 0), ((1, -1, -2), "Mul", 1)):
        net = gathered_range(*ends, lambda add, y, op=op, neutral=neutral: add(op, stored(add, neutral), y))
        case.miscomputed(net, "for a slice", [[2, 5]])


def test_the_sources_of_a_value_are_limited(case, monkeypatch):
    def zeros(count):
        return built(lambda add: add("Gather", "x", reduce(partial(add, "Add"), ranges(add, count))), x=[2])

    def ranges(add, count):
        return [add("Range", 0, 1, 1) for _ in range(count)]

    monkeypatch.setattr(dataflow, "MAX_SOURCES", 3)
    case.covered(zeros(3))
    case.refused(zeros(4), "over 3 computed zeros")


def test_the_steps_of_a_slice_with_no_axes(case):
    def sliced(*arguments):
        return built(lambda add: add("Slice", add("Neg", "x"), *arguments), x=[6, 2])

    case.miscomputed(sliced([0], [END], None, [2]), "ignore the steps")
    case.miscomputed(sliced([0, 0], [END, END], None, [1, 2]), "ignore the steps")
    for start, end, axes, step in ((0, END, [0], 2), (1, END, None, 2), (0, END - 1, None, 2), (0, END, None, 1)):
        case.covered(sliced([start], [end], axes, [step]))
    case.covered(sliced([0, 0], [END, 2], None, [2, 2]))
    case.covered(sliced([0, 1], [END, END], None, [2, 2]))
    case.covered(sliced([0], [END]))


def test_an_expansion_to_nothing(case):
    def expanded(before, rows):
        return built(lambda add: add("Concat", add("Expand", before(add), [rows, 3]), "x", axis=0), x=[1, 3])

    case.miscomputed(expanded(lambda add: add("Neg", "x"), 0), "an Expand that does nothing")
    case.covered(expanded(lambda add: add("Neg", "x"), 2))
    case.covered(expanded(lambda add: add("Slice", "x", [0], [0]), 0))

    def summed(add):
        return add("Concat", add("ReduceSum", add("Expand", add("Slice", "x", [0], [0]), [1, 0]), [0]), "x", axis=1)

    case.miscomputed(built(summed, x=[1, 1]), "an Expand that does nothing")


def two_splits(opset, first, second, other=lambda add: "x"):
    net = Net(opset, x=[6, 6])
    parts = net.split(first[0], "x", *first[2:], **first[1]), net.split(second[0], other(net.add), **second[1])
    net.add("Sub", *(net.add("ReduceSum", each[0]) for each in parts))
    return net


def test_splits_into_different_numbers_of_parts(case):
    case.miscomputed(two_splits(17, (2, {}), (3, {})), "another number of parts")
    case.miscomputed(two_splits(17, (2, {"axis": 1}), (3, {"axis": 1})), "another number of parts")
    case.refused(two_splits(17, (2, {}), (3, {"axis": 0})), "another number of parts")
    case.covered(two_splits(17, (2, {}), (2, {})))
    case.covered(two_splits(17, (2, {}, [3, 3]), (3, {})))
    case.covered(two_splits(17, (2, {}), (3, {}), lambda add: add("Slice", "x", [0], [3])))
    case.covered(two_splits(18, (2, {"num_outputs": 2}), (3, {"num_outputs": 3})))


def test_splits_that_are_alike_once_a_transposition_has_moved(case):
    net = Net(17, x=[6, 6])
    turn = partial(net.add, "Transpose", perm=[1, 0])
    parts = turn(net.split(2, turn("x"), axis=0)[0]), net.split(3, "x", axis=1)[0]
    net.add("Sub", *(net.add("ReduceSum", part) for part in parts))
    case.miscomputed(net, "another number of parts")


def test_a_split_with_an_unnamed_output(case):
    net = Net(17, x=[2, 2])
    net.add("Neg", net.split(2, "x")[0])
    net.nodes[0].output[1] = ""
    case.refused(net, "unnamed output")  # a session would end this process


def unchanged(add, y):
    return y


def times_one(add, y):
    return add("Mul", y, 1.0)


def test_a_size_of_another_tensor_in_a_reshape(case):
    def reshaped(axis=0, first=lambda add: "x", columns=4, then=unchanged, sizes=lambda size: (size, [-1])):
        def last(add):
            size = add("Unsqueeze", add("Gather", add("Shape", add("Squeeze", "y")), axis), [0])
            dense = add("Add", add("MatMul", first(add), weights(4, columns)), weights(columns))
            return add("Softmax", add("Reshape", then(add, dense), add("Concat", *sizes(size), axis=0)))

        return built(last, x=["a", "b", 4], y=["c", "d", "e"])

    shapes = [[2, 3, 4], [3, 3, 2]]
    for net in (reshaped(), reshaped(then=times_one), reshaped(axis=2, sizes=lambda size: ([1, -1], size))):
        case.miscomputed(net, "keeps a size", shapes)
    case.covered(reshaped(), [[2, 3, 4], [2, 3, 2]])
    case.covered(reshaped(then=lambda add, y: add("Reshape", y, [-1, 4])), shapes)
    for net in (reshaped(axis=1), reshaped(first=lambda add: add("Relu", "x")), reshaped(columns=5)):
        case.covered(net, shapes)


# Declared shapes


def batch_mean(where, axes):
    net = Net(17, x=["n", 3])
    rows = net.add("Relu", "x")
    mean = net.add("Div", net.add("ReduceSum", rows, [0]), net.add("Cast", net.add("Shape", rows, end=1), to=1))
    proto = net.proto(mean)
    getattr(proto.graph, where).append(helper.make_tensor_value_info(rows, 1, axes))
    return proto


@pytest.mark.parametrize("where", ["value_info", "output"])
def test_a_stale_declaration(case, where):
    reason = r"m.onnx: 'n0' has the shape \[4, 3\], and not the \[1, 3\]"
    case.miscomputed(batch_mean(where, [1, 3]), reason, [[4, 3]])
    case.covered(batch_mean(where, [1, 3]), [[1, 3]])
    for axes in ([4, 3], ["n", 3], ["rows", "columns"], [None, None], [-1, 3], None):
        case.covered(batch_mean(where, axes), [[4, 3]])
    for axes in ([None, "n"], ["m", "m"], [4], [4, 3, 1], [0, 3]):
        case.refused(batch_mean(where, axes), "that the file declares", [[4, 3]])


def test_a_stale_declaration_of_a_sequence(case):
    net = Net(17, x=["n", 3])
    sequence = net.add("SequenceConstruct", "x")
    net.add("Mul", "x", net.add("Cast", net.add("Shape", net.add("SequenceAt", sequence, 0), end=1), to=1))
    proto = net.proto()
    proto.graph.value_info.append(helper.make_tensor_sequence_value_info(sequence, 1, [1, 3]))
    case.miscomputed(proto, "that the file declares", [[4, 3]])
    case.covered(proto, [[1, 3]])


def test_the_declarations_are_limited(case, monkeypatch):
    proto = batch_mean("value_info", [4, 3])  # and an input and an output
    monkeypatch.setattr(onnx_nodes, "MAX_DECLARATIONS", 3)
    case.covered(proto, [[4, 3]])
    monkeypatch.setattr(onnx_nodes, "MAX_DECLARATIONS", 2)
    with pytest.raises(InputError, match="declares more than 2 shapes"):
        read_onnx(case.path)


def test_a_declaration_that_no_layer_reads_misleads_nothing(case):
    proto = built(lambda add: add("Relu", "x"), x=["n", 3]).proto()
    proto.graph.output[0].CopyFrom(helper.make_tensor_value_info("n1", 1, [1, 3]))
    case.covered(proto, [[4, 3]])


def test_declarations_in_branches(case):
    def chosen(*declared):
        net, branches = Net(17, x=["n", 3]), {}
        for name, axes in zip(("then", "else"), declared, strict=True):
            output = helper.make_tensor_value_info(name, 1, axes)
            branches[f"{name}_branch"] = helper.make_graph([helper.make_node("Neg", ["x"], [name])], name, [], [output])
        net.add("If", True, **branches)
        return net

    case.refused(chosen([1, 3], [4, 3]), "that the file declares", [[4, 3]])
    case.covered(chosen([4, 3], [None, 2]), [[4, 3]])


# Attention

TOKENS = [[1, 4, 8]]


def dense(add, x, seed):
    rng = np.random.default_rng(seed)
    return add("Add", add("MatMul", x, rng.normal(size=(8, 8)) / 3), rng.normal(size=8))


def heads(add, x, order, shape=(0, 0, 2, 4)):
    return add("Transpose", add("Reshape", x, shape), perm=order)


def bert(mask, embedded=lambda add: "x", /, **inputs):
    """Its fusion needs an old opset and dynamic axes."""
    net = Net(12, **(inputs or {"x": ["batch", "tokens", 8]}))
    add, tokens = net.add, layer_normalization(net, embedded(net.add))
    hidden = add("Mul", add("Sub", 1.0, add("Unsqueeze", add("Unsqueeze", mask(add), axes=[1]), axes=[2])), -1e4)
    q, k, v = (heads(add, dense(add, tokens, n), [0, 2, 3, 1] if n == 1 else [0, 2, 1, 3]) for n in range(3))
    attended = add("Softmax", add("Add", add("Div", add("MatMul", q, k), 2.0), hidden), axis=3)
    mixed = add("Reshape", add("Transpose", add("MatMul", attended, v), perm=[0, 2, 1, 3]), [0, 0, 8])
    add("Neg", add("Add", dense(add, mixed, 3), tokens))
    return net


def test_fused_attention_cuts_its_mask_to_integers(case):
    computed = bert(lambda add: add("Sigmoid", "mask"), x=["batch", "tokens", 8], mask=["batch", "tokens"])
    case.miscomputed(computed, "a mask of integers", [*TOKENS, [1, 4]])
    for scale in (0.1, 0.125):
        net = bert(lambda add, scale=scale: unfolded(add, [[7, 1, 1, 1]], scale))
        case.miscomputed(net, "a mask of integers", TOKENS)
    case.covered(bert(lambda add: unfolded(add, np.ones((1, 4)))), TOKENS)


@pytest.mark.parametrize("negated", [False, True])
def test_the_mask_of_distilbert(case, negated):
    net = Net(12, x=["batch", "tokens", 8])
    add, tokens = net.add, layer_normalization(net, "x")
    batch, keys = (add("Unsqueeze", add("Gather", add("Shape", tokens), n, axis=0), axes=[0]) for n in (0, 1))
    orders = ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
    q, k, v = (heads(add, dense(add, tokens, n), order, [0, -1, 2, 4]) for n, order in enumerate(orders))
    scores, zeros = add("MatMul", add("Div", q, 2.0), k), add("Equal", unfolded(add, [[12, 4, 4, 4]], 0.125), 0.0)
    hidden = add("Expand", add("Reshape", zeros, add("Concat", batch, [1], [1], keys, axis=0)), add("Shape", scores))
    scores = add("Where", add("Not", hidden), scores, -np.inf) if negated else add("Where", hidden, -np.inf, scores)
    mixed = add("Transpose", add("MatMul", add("Softmax", scores, axis=3), v), perm=[0, 2, 1, 3])
    add("Neg", add("Add", dense(add, add("Reshape", mixed, add("Concat", batch, [-1], [8], axis=0)), 3), tokens))
    case.miscomputed(net, "a mask of integers", TOKENS)


def less(add, mask):
    return add("Add", "x", add("Sub", 1.0, mask))


def equal(add, mask):
    return add("Where", add("Equal", mask, 0.0), -1e4, "x")


@pytest.mark.parametrize(
    ("mask", "scores", "refused"),
    [
        (np.full([1, 1, 1, 4], 0.5), equal, True),
        (np.full([1, 1, 1, 4], 0.5), less, True),
        (np.float32([[[[1, 1, 1, 0]]]]), less, True),
        (np.ones([1, 1, 1]), less, True),
        (np.ones([1, 1, 1, 4]), less, False),
        (np.ones([1, 4]), lambda add, m: add("Where", add("Unsqueeze", add("Equal", m, 0.0), [1, 2]), 0.0, "x"), False),
        (np.full([1, 1, 1, 4], 0.5), lambda add, mask: add("Add", "x", add("Sub", mask, 0.25)), False),
        (np.full([1, 1, 1, 4], 0.5), lambda add, mask: add("Add", "x", add("Add", 1.0, mask)), False),
        (np.full([1, 1, 1, 4], 0.5), lambda add, mask: add("Relu", less(add, mask)), False),
        (np.full([1, 1, 4, 4], 0.5), equal, False),
        (np.full([1, 2, 1, 4], 0.5), less, False),
    ],
)
def test_a_stored_mask_is_refused_only_where_it_may_be_taken_for_padding(case, mask, scores, refused):
    old, new = (built(lambda add: add("Softmax", scores(add, mask)), opset, x=[1, 2, 4, 4]) for opset in (15, 16))
    case.refused(old, "a mask of integers") if refused else case.covered(old)
    case.covered(new)


def test_a_mask_of_one_computed_number(case):
    def scores(add):
        return add("Softmax", less(add, add("Reshape", add("Slice", "x", [1], [2], [3]), [1, 1, 1, 1])))

    case.refused(built(scores, 15, x=[1, 1, 1, 4]), "a mask of integers")


def gpt(divisor=2.0, shift=0.0, fill=-1e4, then=unchanged, mask_type=np.uint8, **gemm):
    net = Net(12, x=["batch", "tokens", 8])
    add = net.add

    def listed(x):
        return add("Unsqueeze", x, axes=[0])

    def size(x, start, end):
        return add("Squeeze", add("Slice", add("Shape", x), [start], [end], [0]), axes=[0])

    def projected(x, bias, **attributes):
        rows = add("Reshape", x, add("Concat", [-1], listed(size(x, -1, END)), axis=0))
        product = add("Gemm", rows, weights(8, len(bias)), bias, **attributes)
        leading = [listed(add("Gather", add("Shape", x), n, axis=0)) for n in (0, 1)]
        return add("Reshape", product, add("Concat", *leading, [len(bias)], axis=0))

    root, bias = add("Add", "x", weights(8)), weights(24) + np.repeat([shift, -shift, 0], 8)
    parts = net.split(3, projected(layer_normalization(net, root), bias, **gemm), axis=2, split=[8, 8, 8])
    q, k, v = (heads(add, x, [0, 2, 3, 1] if n == 1 else [0, 2, 1, 3], [0, 0, 2, -1]) for n, x in enumerate(parts))
    scores = add("Div", add("MatMul", q, k), divisor)
    keys, queries, lower = size(scores, -1, END), size(scores, -2, -1), np.tril(np.ones((1, 1, 6, 6), mask_type))
    rows = add("Slice", lower, listed(add("Sub", keys, queries)), listed(keys), [2], [1])
    seen = add("Cast", then(add, add("Slice", rows, [0], listed(keys), [3], [1])), to=9)
    attended = add("MatMul", add("Softmax", add("Where", seen, scores, fill), axis=3), v)
    mixed = add("Reshape", add("Transpose", attended, perm=[0, 2, 1, 3]), [0, 0, -1])
    add("Neg", add("Add", root, projected(mixed, weights(8))))
    return net


@pytest.mark.parametrize("change", [{"divisor": 1.5}, {"shift": 100.0}, {"alpha": 0.5}, {"beta": 0.5}, {"fill": -1.0}])
def test_the_attention_of_gpt_2(case, change):
    case.miscomputed(gpt(**change), "GPT-2", TOKENS)


def test_the_mask_of_gpt_2_times_one(case):
    case.miscomputed(gpt(fill=-1.0, then=times_one, mask_type=np.float32), "GPT-2", TOKENS)


def test_the_mask_of_gpt_2_negated(case):
    case.refused(gpt(then=lambda add, y: add("Not", y), mask_type=bool), "GPT-2", TOKENS)


def test_a_causal_mask_of_fixed_size_is_covered(case):
    lower = np.tril(np.ones((6, 4), bool))
    case.covered(
        built(lambda add: add("Softmax", add("Where", add("Slice", lower, [0], [4]), "x", -1e4)), 12, x=[4, 4])
    )


def test_embeddings_that_are_columns(case):
    def embedded(axis, then=unchanged):
        def tokens(add):
            words = add("Expand", np.arange(8)[None] % 5, add("Shape", "z"))
            count = add("Gather", add("Shape", words), 1)
            places = add("Expand", add("Unsqueeze", add("Range", 0, count, 1), axes=[0]), add("Shape", words))
            return add("Add", then(add, add("Gather", "table", words, axis=axis)), add("Gather", weights(8, 8), places))

        return bert(lambda add: unfolded(add, np.ones((8, 8))), tokens, table=[8, 8], z=["batch", "tokens"])

    for net in (embedded(1), embedded(-1), embedded(1, times_one)):
        case.miscomputed(net, "embeddings that are rows", [[8, 8], [8, 8]])
    case.covered(embedded(0), [[8, 8], [8, 8]])
    case.covered(built(lambda add: add("Softmax", add("Add", add("Gather", "x", [1, 0], axis=1), "x")), 12, x=[2, 2]))


def mobile_clip(shape=(1, 4, 3, 2, 4), scale=lambda add: 0.5, axis=2, then=unchanged):
    net = Net(17, x=[1, 8, 2, 2])
    add = net.add
    tokens = add("Transpose", add("Reshape", "x", [1, 8, 4]), perm=[0, 2, 1])
    q, k, v = net.split(3, add("Reshape", add("MatMul", tokens, weights(8, 24)), shape), [1, 1, 1], axis=axis)
    q, v = (add("Squeeze", add("Transpose", x, perm=[2, 0, 3, 1, 4]), [0]) for x in (q, v))
    scores = add(
        "MatMul", add("Mul", then(add, q), scale(add)), add("Transpose", add("Squeeze", k, [2]), perm=[0, 2, 3, 1])
    )
    mixed = add("Transpose", add("MatMul", add("Softmax", scores, axis=-1), v), perm=[0, 2, 1, 3])
    add("Neg", dense(add, add("Reshape", mixed, [1, 4, 8]), 0))
    return net


def test_the_attention_of_mobile_clip(case):
    case.covered(mobile_clip())
    case.miscomputed(mobile_clip(shape=(2, 2, 3, 2, 4)), "among all tokens")
    case.refused(mobile_clip(shape=(2, 2, 3, 2, 4), axis=-3), "among all tokens")
    case.covered(mobile_clip(scale=lambda add: add("Tanh", 0.5)))
    case.miscomputed(mobile_clip(scale=lambda add: 0.0, then=times_one), "its usual scale")
    for zero in (lambda add: 0.0, lambda add: add("Tanh", 0.0), lambda add: add("Sub", add("Add", 1e-9, 0.5), 0.5)):
        case.miscomputed(mobile_clip(scale=zero), "its usual scale")
    case.covered(built(lambda add: add("Add", "x", add("Mul", "x", 0.0)), x=[2]))


@pytest.mark.parametrize(("shape", "axis"), [([1, 1, 3, 3, 1], 3), ([1, 1, 6, 1, 1], 2), ([1, 1, 3, 1], 2)])
def test_other_splits_are_not_taken_for_packed_heads(case, shape, axis):
    net = Net(17, x=shape)
    net.add("Mul", net.split(3, "x", axis=axis)[0], 0.0)
    case.covered(net)
