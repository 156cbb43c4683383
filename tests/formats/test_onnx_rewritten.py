"""Operators that the checker writes out in others, with random attributes, against onnxruntime."""

import numpy as np
import pytest

from onnx_comparison import assert_agrees, bounds, run_by_default, untyped
from onnx_models import Net, as_model, flat, lowered, run_onnxruntime, single
from outward.claims.networks.lowering import Lowering, input_size
from outward.errors import InputError
from outward.kernel.graph.builder import Graph


def compare(proto, rng, **options):
    model = as_model(proto)
    x = rng.normal(size=input_size(model)).astype(np.float32)
    outputs = run_by_default(proto.SerializeToString(), model, x)
    assert Lowering(model, Graph(len(x)).input).ports() == [(y.shape, y.dtype.name) for y in outputs]
    assert_agrees(model, x, outputs, **options)


def numbers(rng, least, most, count):
    return rng.integers(least, most + 1, count).tolist()


@pytest.mark.parametrize("seed", range(60))
def test_transposed_convolutions(seed):
    rng, rank = np.random.default_rng(seed), seed % 3 + 1
    (group, taken, given), strides = numbers(rng, 1, 2, 3), numbers(rng, 1, 3, rank)
    kernel = rng.normal(size=(group * taken, given, *numbers(rng, 3, 4, rank)))
    cropping = [
        {"pads": numbers(rng, 0, 2, 2 * rank), "output_padding": rng.integers(strides).tolist()},
        {"auto_pad": "SAME_UPPER"},
        {"auto_pad": "SAME_LOWER"},
        {},
    ][seed % 4]
    shape = [seed % 2 + 1, group * taken, *numbers(rng, 3, 4, rank)]
    bias = rng.normal(size=group * given) if seed % 5 else None
    window = {"group": group, "strides": strides, "dilations": numbers(rng, 1, 2, rank)}
    compare(single("ConvTranspose", shape, kernel, bias, **window, **cropping), rng)


@pytest.mark.parametrize("seed", range(24))
def test_convolutions_of_volumes_and_with_computed_weights(seed):
    rng, computed = np.random.default_rng(seed), seed % 2
    rank, (group, taken, given) = seed % 3 + 1 if computed else 3, numbers(rng, 1, 2, 3)
    kernel = (group * given, taken, *numbers(rng, 1, 2, rank))
    net = Net(x=[2, group * taken, *numbers(rng, 3, 4, rank)], **({"w": kernel} if computed else {}))
    window = {"strides": numbers(rng, 1, 2, rank), "dilations": numbers(rng, 1, 2, rank)}
    weights, bias = "w" if computed else rng.normal(size=kernel), rng.normal(size=kernel[0]) if seed % 5 else None
    net.add("Conv", "x", weights, bias, group=group, pads=numbers(rng, 0, 1, 2 * rank), **window)
    compare(net.proto(), rng)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates", ["half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric"]
)
def test_resizing(mode, coordinates):
    rng, refused = np.random.default_rng(0), 0
    for trial in range(12):
        attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
        if mode == "nearest":
            attributes["nearest_mode"] = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"][trial % 4]
        else:
            attributes |= {"antialias": int(trial > 8), "exclude_outside": int(mode == "cubic" and trial % 4 == 0)}
        scales, sizes = [1.0, 1.0, *rng.choice([0.5, 0.6, 1.5, 1.7, 2, 3], 2)], [1, 2, *numbers(rng, 1, 12, 2)]
        target = (scales,) if trial % 3 else (None, sizes)
        try:
            compare(
                single("Resize", [1, 2, *numbers(rng, 4, 9, 2)], None, *target, opset=19, **attributes), rng, width=0.1
            )
        except InputError as error:
            assert "depends on rounding" in str(error) or "nearest element" in str(error)
            refused += 1
    assert refused <= (0 if mode != "nearest" else 12 if coordinates == "half_pixel_symmetric" else 5)


@pytest.mark.parametrize(("scales", "antialias"), [([1.0, 1.0, 1.3, 1.0], 0), ([1.0, 1.0, 1.3, 2.0], 1)])
def test_a_scale_that_onnxruntime_ignores_is_refused(scales, antialias):
    with pytest.raises(InputError, match="disagree"):
        lowered(as_model(single("Resize", [1, 1, 2, 4], None, scales, mode="linear", antialias=antialias)))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resizing_in_old_opsets(mode):
    rng, scales = np.random.default_rng(0), [1.0, 1.0, 2.0, 1.5]
    compare(single("Upsample", [1, 2, 3, 4], opset=7, mode=mode, scales=scales), rng)
    compare(single("Upsample", [1, 2, 3, 4], scales, opset=9, mode=mode), rng)
    compare(single("Resize", [1, 2, 3, 4], scales, opset=10, mode=mode), rng)


@pytest.mark.parametrize("op", ["L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"])
@pytest.mark.parametrize(("axes", "keepdims"), [([1], 0), ([2, -3], 1), ([], 0)])
def test_reductions(op, axes, keepdims):
    rng = np.random.default_rng(0)
    compare(single(f"Reduce{op}", [2, 5, 3], np.array(axes, np.int64), keepdims=keepdims), rng)
    compare(single(f"Reduce{op}", [2, 5, 3], opset=11, keepdims=keepdims, **({"axes": axes} if axes else {})), rng)


@pytest.mark.parametrize("x", [[1e-30, 1e-30, 1e10], [1e10, 1e-30, 1e-30], [1e-25, 1e9, 1e-25]])
def test_a_product_that_underflows_on_the_way_is_enclosed(x):
    proto, x = single("ReduceProd", [3]), np.float32(x)
    found = bounds(as_model(proto), x, "float32")
    assert found.lo <= 0 < np.prod(x.astype(float)) <= found.hi
    assert found.lo <= flat(run_onnxruntime(proto, x)) <= found.hi


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bij,bjk->bik", [(2, 3, 4), (2, 4, 2)]),
        ("...ij,jk", [(2, 3, 4), (4, 2)]),
        ("bi,oij,bj->bo", [(2, 3), (2, 3, 4), (2, 4)]),
        ("ii->", [(3, 3)]),
        ("iij,k->kj", [(3, 3, 2), (4,)]),
        ("...a,...a->...", [(2, 1, 3), (1, 4, 3)]),
        ("ba", [(2, 3)]),
    ],
)
@pytest.mark.parametrize("stored", [False, True])
def test_einsum(equation, shapes, stored):
    rng = np.random.default_rng(0)
    net = Net(**{f"x{i}": shape for i, shape in enumerate(shapes) if not (stored and i == 1)})
    operands = [f"x{i}" if f"x{i}" in net.inputs else rng.normal(size=shape) for i, shape in enumerate(shapes)]
    net.add("Einsum", *operands, equation=equation)
    compare(net.proto(), rng)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_with_repeated_indices(reduction):
    net = Net(x=[4, 2], updates=[5, 2])
    net.add("ScatterND", "x", [[0], [2], [0], [-2], [0]], "updates", reduction=reduction)
    compare(net.proto(), np.random.default_rng(0))


@pytest.mark.parametrize("length", range(2, 12))
def test_sorting_and_the_place_of_the_largest(length):
    rng = np.random.default_rng(length)
    compare(untyped(single("ArgMax", [6, length], axis=1)), rng)
    compare(untyped(single("ArgMin", [length, 6], keepdims=0, select_last_index=1)), rng)
    net = Net(x=[6, length])
    net.add("TopK", "x", [length - length // 5], largest=length % 2)
    net.nodes[0].output.append("places")
    compare(net.proto(), rng)


def test_a_computed_value_is_cut_to_an_integer():
    net = Net(x=[20])
    net.add("Cast", net.add("Cast", net.add("Mul", "x", 3.0), to=6), to=1)
    compare(net.proto(), np.random.default_rng(0))
    assert np.isnan(bounds(as_model(net.proto()), np.full(20, 1e10), "real").hi).all()


def test_a_matrix_of_mostly_zeros_is_kept_sparse():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(500, 600)) * (rng.random((500, 600)) < 0.002)
    compare(proto := single("Gemm", [1, 600], weights, rng.normal(size=500), transB=1), rng)
    assert lowered(as_model(proto)).map.weights.size < 1000


def test_sequences():
    net = Net(x=[2, 5])
    parts = net.add("SplitToSequence", "x", 2, axis=1)
    last = net.add("Neg", net.add("SequenceAt", parts, -1))
    net.add("ConcatFromSequence", net.add("SequenceInsert", parts, last, 1), axis=1)
    net.add("ConcatFromSequence", net.add("SequenceConstruct", last, last), axis=-1, new_axis=1)
    compare(net.proto("n4", "n6"), np.random.default_rng(0))
    net.add("Shape", parts)
    with pytest.raises(InputError, match="takes no sequence"):
        lowered(as_model(net.proto()))


@pytest.mark.parametrize("op", ["MatMul", "Gemm", "transposed", "Conv"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
@pytest.mark.parametrize("per_channel", [False, True])
def test_quantized_weights_in_a_default_session(op, dtype, per_channel):
    """For two of these, onnxruntime quantizes the input too."""
    rng, image = np.random.default_rng(0), (1, 1) if op == "Conv" else ()
    net, channels = Net(x=[2, 40, *image]), (40,) if per_channel else ()
    stored, zero = (rng.integers(100, size=shape).astype(dtype) for shape in ((40, 40, *image), channels))
    weights = net.add(
        "DequantizeLinear", stored, rng.uniform(0.001, 0.01, channels), zero, axis=int(op in ("MatMul", "Gemm"))
    )
    net.add(*(("Gemm",) if op == "transposed" else (op,)), "x", weights, **{"transposed": {"transB": 1}}.get(op, {}))
    model, x = as_model(net.proto()), rng.normal(size=80).astype(np.float32)
    assert_agrees(model, x, run_onnxruntime(net.proto(), x), ["real"])
    for outputs in (run_onnxruntime(net.proto(), x), run_by_default(net.proto().SerializeToString(), model, x)):
        assert_agrees(model, x, outputs, ["float32"], width=0.2 if op in ("MatMul", "Gemm") else 1e-3)


def test_weights_stored_as_float16():
    rng, net = np.random.default_rng(0), Net(dtype=np.float16, x=[1, 3])
    weights = net.add("Cast", net.add("Transpose", rng.normal(size=(2, 3))), to=1)
    net.dtype = np.dtype(np.float32)
    net.add("MatMul", "x", weights)
    compare(net.proto(), rng)


def test_a_float16_model_is_read_over_the_reals_alone():
    net = Net(dtype=np.float16, x=[1, 2])
    net.add("MatMul", "x", [[0.1], [3.0]])
    found = bounds(model := as_model(net.proto()), np.array([1.0, 2.0]), "real")
    assert found.lo <= float(np.float16(0.1)) + 6 <= found.hi < found.lo + 1e-12
    with pytest.raises(InputError, match="float32 model"):
        bounds(model, np.array([1.0, 2.0]), "float32")
