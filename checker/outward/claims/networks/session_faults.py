"""Refuses a model that a default onnxruntime session is known to rewrite into one that computes something else.

These rules follow the layers, and not the nodes made from them: a session leaves some constants unfolded that are
folded here. It does so behind a DequantizeLinear, the shape of a dynamic axis, or an initializer that is also an
input. `attention_faults.py` has more such rules, and `operators/patterns.py` those that show in the nodes.
"""

from collections.abc import Iterator
from math import prod
from typing import cast

import numpy as np

from outward.claims.networks import attention_faults
from outward.claims.networks.dataflow import MOVES_AND_ARITHMETIC, Dataflow, Faults
from outward.claims.networks.model import Layer, describe
from outward.claims.networks.operators.patterns import misread
from outward.claims.networks.operators.table import SUPPORTED
from outward.errors import InputError

_PASS_TRANSPOSITIONS = SUPPORTED - {"Conv", "Gemm", "MatMul"}  # a session may move a Transpose through these
_TO_THE_END = 2**63 - 1


def require_none(flow: Dataflow) -> None:
    for rule in (*_RULES, *attention_faults.RULES):
        for layer, reason in rule(flow):
            number = next(number for number, each in enumerate(flow.model.layers) if each is layer)
            raise InputError(f"{describe(number, layer.name, layer.op)}: {reason}")


def _outputs_inside_folds(flow: Dataflow) -> Faults:
    """onnxruntime folds a BatchNormalization into a MatMul across moves, even if one of those is an output.

    It first removes what does nothing. So a layer that passes on an operand, or its node, counts as a move.
    """
    outputs, values = set(flow.model.outputs), flow.values
    exposed = dict[str, bool]()  # for each moved product: whether it has passed an output
    for layer in flow.layers:
        if layer.op == "MatMul":
            exposed |= dict.fromkeys(layer.outputs, False)
            continue
        for source in filter(exposed.__contains__, layer.inputs):
            if exposed[source] and layer.op == "BatchNormalization":
                yield layer, misread("one layer with no output inside it")
            for name in filter(values.__contains__, layer.outputs):
                if source in flow.passed_on(layer) or values[name].node is values[source].node:
                    exposed[name] = exposed[source] or name in outputs


def _second_quantizations(flow: Dataflow) -> Faults:
    """onnxruntime merges two quantizations into one of another scale, and runs what lies between two on integers."""
    dequantized = flow.downstream(flow.each("DequantizeLinear"), SUPPORTED)
    for layer in flow.each("QuantizeLinear"):
        if not dequantized.isdisjoint(layer.inputs):
            yield layer, "a weight is quantized twice, which onnxruntime may merge"


def _transposed_times_vector(flow: Dataflow) -> Faults:
    """onnxruntime fuses a Transpose into the MatMul after it, and that kernel is wrong if the other factor is flat."""
    transposed = flow.downstream(flow.each("Transpose"), _PASS_TRANSPOSITIONS)
    for layer in flow.each("MatMul"):
        matrix, vector = (factor.shape for factor in flow.operands(layer))
        if layer.inputs[0] in transposed and len(vector) == 1 and len(matrix) > 1 and min(matrix[-2:]) > 1:
            yield layer, "onnxruntime may miscompute a transposed matrix times a vector; make the vector a column"


def _ignored_axes(flow: Dataflow) -> Faults:
    """Where onnxruntime changes the layout around a Pad or a Resize, it takes their numbers to be for every axis."""
    transposed = flow.downstream(flow.each("Transpose"), _PASS_TRANSPOSITIONS)
    for layer in flow.each("Pad", "Resize"):
        rank, axes = len(flow.input_shape(layer)), _listed_axes(flow, layer)
        in_order = [axis % rank for axis in axes] == list(range(rank))
        if axes and not in_order and (len(axes) == rank or layer.inputs[0] in transposed):
            yield layer, "onnxruntime may ignore its `axes`; give its numbers for every axis, in order"


def _listed_axes(flow: Dataflow, layer: Layer) -> list[int]:
    if layer.op == "Resize":
        return np.ravel(layer.attributes.get("axes", [])).tolist()
    return flow.values[layer.inputs[3]].integers("axes") if any(layer.inputs[3:]) else []


def _ranges_unlike_slices(flow: Dataflow) -> Faults:
    """onnxruntime turns a Gather of a Range into a Slice, which counts a negative start or limit from the end."""
    for layer in flow.each("Gather"):
        x, indices = flow.operands(layer)
        for steps in flow.sources(layer.inputs[1], "Range"):
            if not flow.values[steps.outputs[0]].is_integer():
                continue
            places = np.arange(x.shape[cast(int, layer.attributes.get("axis", 0))])
            sliced = places[slice(*(end.array.item() for end in flow.operands(steps)))]
            untouched = np.array_equal(indices.array, flow.values[steps.outputs[0]].array)
            if untouched and not (sliced.size and np.array_equal(places[indices.array], sliced)):
                yield layer, misread("a slice")


def _dropped_moves(flow: Dataflow) -> Faults:
    """onnxruntime removes a Slice or an Expand that seems to do nothing, and overlooks two ways in which one may."""
    for layer in flow.each("Slice"):
        if any(layer.inputs[4:]) and not layer.inputs[3]:
            starts, ends, steps = (flow.values[name].array for name in layer.inputs[1:] if name)
            if not starts.any() and (ends == _TO_THE_END).all() and (steps != 1).any():
                yield layer, "onnxruntime may ignore the steps of a Slice that has no `axes`; list them"
    for layer in flow.each("Expand"):
        if 0 in flow.output_shape(layer) and flow.output_shape(layer) != flow.input_shape(layer):
            yield layer, misread("an Expand that does nothing")


def _merged_splits(flow: Dataflow) -> Faults:
    """onnxruntime merges layers of equal operands and attributes, even if one has more outputs than the other.

    It may first move a Transpose through one, so only the number of elements tells two operands apart.
    """
    parts = dict[int, int]()
    for layer in flow.each("Split"):
        if not all(layer.outputs):
            yield layer, "onnxruntime may crash on a Split with an unnamed output; name each"
        is_even = not any(layer.inputs[1:]) and layer.attributes.keys() <= {"axis"}
        if is_even and parts.setdefault(prod(flow.input_shape(layer)), len(layer.outputs)) != len(layer.outputs):
            yield layer, "onnxruntime may merge it with a Split into another number of parts; give their sizes"


def _borrowed_sizes(flow: Dataflow) -> Faults:
    """After a dense layer on an input, onnxruntime may take size i of any tensor for size i of the one it reshapes."""
    square = [
        layer
        for layer in flow.each("MatMul")
        if flow.is_given(layer.inputs[0]) and flow.input_shape(layer) == flow.output_shape(layer)
    ]
    dense = flow.downstream(square, MOVES_AND_ARITHMETIC - {"Reshape"})
    for layer in flow.each("Reshape"):
        for sizes in flow.sources(layer.inputs[1], "Concat") if layer.inputs[0] in dense else ():
            for i in _picked_in_place(flow, sizes):
                if flow.output_shape(layer)[i : i + 1] != flow.input_shape(layer)[i : i + 1]:
                    yield layer, misread("a Reshape that keeps a size")


def _picked_in_place(flow: Dataflow, concat: Layer) -> Iterator[int]:
    """Each i where the element i of a Concat, or its operand i, is the element i of some tensor."""
    start = 0
    for number, name in enumerate(concat.inputs):
        for picked in flow.sources(name, "Gather"):
            if (index := flow.operands(picked)[1].array).size == 1 and index.item() in (start, number):
                yield index.item()
        start += flow.values[name].array.size


_RULES = (
    _outputs_inside_folds,
    _second_quantizations,
    _transposed_times_vector,
    _ignored_axes,
    _ranges_unlike_slices,
    _dropped_moves,
    _merged_splits,
    _borrowed_sizes,
)
