"""Networks beside their copies, and the queries that compare them, as files."""

from collections.abc import Sequence
from itertools import pairwise, permutations
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from outward.interface.graphs import Array

Layers = list[tuple[Array, Array]]  # weights, (outputs, inputs) or (outputs, inputs, 3, 3), and biases


def random_layers(rng: np.random.Generator, widths: Sequence[int], side: int = 0) -> Layers:
    """With a `side`, the input is an image that wide, and all but the last layer are convolutions."""
    shapes = [(after, before, 3, 3) if side else (after, before) for before, after in pairwise(widths)]
    shapes[-1] = (widths[-1], widths[-2] * max(side, 1) ** 2)
    layers = [
        (rng.normal(size=shape) * np.sqrt(2 / np.prod(shape[1:])), 0.3 * rng.normal(size=shape[0])) for shape in shapes
    ]
    return [(weights.astype(np.float32), bias.astype(np.float32)) for weights, bias in layers]


def pruned(layers: Layers, fraction: float) -> Layers:
    """Each layer loses that fraction of its weights, the smallest."""
    return [(w * (np.abs(w) >= np.quantile(np.abs(w), fraction, method="lower")), bias) for w, bias in layers]


def without_neurons(layers: Layers, lost: Sequence[Array]) -> Layers:
    """Each hidden layer of a dense network loses the neurons that are marked for it."""
    kept = [np.ones(layers[0][0].shape[1], bool), *(~marks for marks in lost), np.ones(len(layers[-1][1]), bool)]
    return [(w[own][:, read], bias[own]) for (w, bias), (read, own) in zip(layers, pairwise(kept), strict=True)]


def quantised(layers: Layers, bits: int = 8) -> Layers:
    steps = [np.abs(w).max() / (2 ** (bits - 1) - 1) for w, _ in layers]
    return [(np.rint(w / step) * step, bias) for (w, bias), step in zip(layers, steps, strict=True)]


def side_by_side(first: Layers, second: Layers, same_input: bool = True) -> Layers:
    """One dense network whose layers have a block for each."""
    joined: Layers = []
    for (v, a), (w, b) in zip(first, second, strict=True):
        blocks = [[v, np.zeros((len(v), w.shape[1]))], [np.zeros((len(w), v.shape[1])), w]]
        joined.append((np.vstack([v, w]) if same_input and not joined else np.block(blocks), np.concatenate([a, b])))
    return joined


def write_model(path: Path, branches: Sequence[Layers], activation: str = "Relu", side: int = 0) -> Path:
    """Every branch reads the input, and their outputs follow each other."""
    nodes, constants, ends = [], [], []
    for branch, layers in enumerate(branches):
        x = "x"
        for depth, (weights, bias) in enumerate(layers):
            w, b, z, h = (f"{name}{branch}_{depth}" for name in "wbzh")
            constants += [numpy_helper.from_array(v.astype(np.float32), name) for v, name in ((weights, w), (bias, b))]
            if weights.ndim == 4:
                nodes.append(helper.make_node("Conv", [x, w, b], [z], pads=[1] * 4))
            else:
                nodes += [helper.make_node("Flatten", [x], [f"{x}_{z}"])]
                nodes += [helper.make_node("Gemm", [f"{x}_{z}", w, b], [z], transB=1)]
            nodes += [helper.make_node(activation, [z], [h])] * (depth < len(layers) - 1)
            x = h
        ends.append(z)
    nodes.append(helper.make_node("Concat", ends, ["y"], axis=1))
    shape = [1, branches[0][0][0].shape[1], *[side, side] * bool(side)]
    outputs = sum(len(layers[-1][1]) for layers in branches)
    ports = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, size)]
        for name, size in (("x", shape), ("y", [1, outputs]))
    ]
    graph = helper.make_graph(nodes, "twins", ports[0], ports[1], constants)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path)
    return path


def write_query(path: Path, lo: Array, hi: Array, outputs: int, conditions: Sequence[str]) -> Path:
    """In VNN-LIB 1.0, about one model."""
    lines = [
        f"(declare-const {name}_{i} Real)" for name, count in (("X", len(lo)), ("Y", outputs)) for i in range(count)
    ]
    lines += [f"(assert (<= {a:.6f} X_{i} {b:.6f}))" for i, (a, b) in enumerate(zip(lo, hi, strict=True))]
    path.write_text("\n".join([*lines, *(f"(assert {each})" for each in conditions)]))
    return path


def write_agreement(
    path: Path, lo: Array, hi: Array, tolerance: float, element_type: str = "real", outputs: int = 1
) -> Path:
    """In VNN-LIB 2: an output of two networks differs by more than the tolerance, at the same input."""
    lines = ["(vnnlib-version <2.0>)"]
    for name, x, y in ("fxy", "guv"):
        ports = f"(declare-input {x} {element_type} [{len(lo)}]) (declare-output {y} {element_type} [{outputs}])"
        lines.append(f"(declare-network {name} {ports})")
    for i, (a, b) in enumerate(zip(lo, hi, strict=True)):
        lines += [f"(assert (and (<= {a:.6f} {x}[{i}]) (<= {x}[{i}] {b:.6f})))" for x in "xu"]
        lines.append(f"(assert (== x[{i}] u[{i}]))")
    ways = (f"(> (- {a}[{i}] {b}[{i}]) {tolerance:.9f})" for i in range(outputs) for a, b in ("yv", "vy"))
    lines.append(f"(assert (or {' '.join(ways)}))")
    path.write_text("\n".join(lines))
    return path


def apart(tolerance: float, outputs: int = 1) -> str:
    """One of the first so many outputs differs by more than the tolerance from its like among the next so many."""
    pairs = (pair for i in range(outputs) for pair in permutations((i, outputs + i)))
    return f"(or {' '.join(f'(> (- Y_{a} Y_{b}) {tolerance:.9f})' for a, b in pairs)})"
