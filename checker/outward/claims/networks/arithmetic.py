"""The arithmetic that a claim about a network names: its graph, its inputs, and its meaning in words."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Literal

import numpy as np

from outward.claims.networks.float32 import ACTIVATION_ERROR
from outward.claims.networks.lowering import input_size, lower
from outward.claims.networks.model import Model
from outward.claims.wording import at_most
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.enclosures.exact import float32_value
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.nodes import Node

Arithmetic = Literal["real", "float32"]
Runtime = Literal["optimizing"]  # a float32 claim without one covers node-by-node evaluation alone, as in format 1

# The real graph of each of these, with every operation rounded, is one of the model's float32 executions.
REPLAYABLE = {"Gemm", "MatMul", "Conv", "Add", "Sub", "Mul", "Neg", "Relu", "MaxPool", "Identity", "Dropout", "Shape"}
REPLAYABLE |= {"Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Concat", "Slice", "Gather", "Pad"}
REPLAYABLE |= {"Split", "Expand", "Tile", "Abs", "ReduceSum", "ReduceMean", "Not", "And", "Or", "Xor"}
# So are these, since a float32 difference has the exact one's sign. But constants are compared over the reals.
COMPARISONS = {"Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"}
ONNX_FLOAT32 = 1


def default_runtime(arithmetic: Arithmetic) -> Runtime | None:
    """What every new claim names, since users deploy with their runtime's defaults."""
    return "optimizing" if arithmetic == "float32" else None


def build(model: Model, arithmetic: Arithmetic, runtime: Runtime | None = None) -> Node:
    """The model's outputs, in a graph of their own."""
    return lower(model, Graph(input_size(model)).input, arithmetic, runtime)


def widened(boxes: Interval, arithmetic: Arithmetic) -> Interval:
    """For float32, out to the nearest float32 ends."""
    if arithmetic == "real":
        return boxes
    lo, hi = boxes.lo.astype(np.float32), boxes.hi.astype(np.float32)
    np.nextafter(lo, -np.inf, out=lo, where=lo > boxes.lo)
    np.nextafter(hi, np.inf, out=hi, where=hi < boxes.hi)
    return Interval(lo.astype(np.float64), hi.astype(np.float64))


def replayed(model: Model, point: Sequence[Fraction]) -> Array | None:
    """The outputs, as Fractions, of one execution that every float32 claim covers; None if none can be replayed."""
    return float32_value(build(model, "real"), point) if _is_replayable(model) else None


def _is_replayable(model: Model) -> bool:
    """Whether every layer is in REPLAYABLE, casts to float32, or compares a value that depends on the input."""
    varying = {port.name for port in model.inputs}
    for layer in model.layers:
        varies = layer.op != "Shape" and not varying.isdisjoint(layer.inputs)
        if layer.op == "Cast":
            plain = layer.attributes.get("to") == ONNX_FLOAT32
        elif layer.op in COMPARISONS:
            plain = varies
        else:
            plain = layer.op in REPLAYABLE and layer.attributes.get("alpha", 1) == layer.attributes.get("beta", 1) == 1
        if not plain:
            return False
        varying.update(layer.outputs if varies else ())
    return all(tensor.dtype != np.float64 for tensor in model.tensors.values())


def arithmetic_in_words(arithmetic: Arithmetic) -> str:
    return "over the real numbers" if arithmetic == "real" else "in IEEE float32"


def executions_in_words(arithmetic: Arithmetic, runtime: Runtime | None) -> str:
    """The sentences that follow a float32 claim."""
    if arithmetic == "real":
        return ""
    if runtime is None:
        return (
            " It covers every node-by-node evaluation on inputs rounded either way to float32: dot products in any "
            "order, with or without fused multiply-add and flush-to-zero, and sigmoid and tanh within "
            f"{at_most(ACTIVATION_ERROR, 2)}."
            " It leaves out Winograd and FFT convolutions, TF32, and rewrites such as folding batch norm; so it is "
            "not about a default onnxruntime session, which a new certificate would cover."
        )
    return (
        " It covers a default onnxruntime CPU session, and evaluation node by node: sums in any order, folded weights "
        "and fused layers, with or without fused multiply-add and flush-to-zero."
        " It assumes library functions as accurate as the manual says, and that onnxruntime's rewrites keep this "
        "model's function. Only the known faults of version 1.32 are ruled out, and older versions have more."
        " On a GPU, switch off TF32, half precision, and Winograd and FFT convolutions."
    )
