"""Refuses a model that a default onnxruntime session may rewrite into one that computes something else.

These rules follow the layers, and not the nodes made from them: a session leaves some constants unfolded that are
folded here. It does so behind a DequantizeLinear, the shape of a dynamic axis, or an initializer that is also an
input. `operators/patterns.py` refuses the faults that show in the nodes.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from outward.claims.networks.model import Layer
from outward.claims.networks.operators.patterns import misread
from outward.claims.networks.operators.tensors import Tensor
from outward.errors import require

Values = Mapping[str, Tensor]

_MOVES = {"Cast", "Dropout", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"}
_CARRY_MASKS = _MOVES | {"Add", "CastLike", "Div", "Mul", "Sub", "Where"}


def require_none(layers: Sequence[Layer], outputs: Collection[str], values: Values) -> None:
    """`layers` have run, and gave `values`."""
    _require_no_output_inside_fold(layers, outputs, values)
    _require_quantized_once(layers)
    _require_ranges_like_slices(layers, values)
    _require_no_padding_mask(layers, values)


def _require_no_output_inside_fold(layers: Sequence[Layer], outputs: Collection[str], values: Values) -> None:
    """onnxruntime folds a BatchNormalization into a MatMul across moves, even if one of those is an output.

    It first removes what does nothing. So a layer whose result has the node of an operand counts as a move.
    """
    exposed = dict[str, bool]()  # for each moved product: whether it has passed an output
    for layer in layers:
        if layer.op == "MatMul":
            exposed |= dict.fromkeys(layer.outputs, False)
            continue
        for source in filter(exposed.__contains__, layer.inputs):
            folded = exposed[source] and layer.op == "BatchNormalization"
            require(not folded, misread("one layer with no output inside it"))
            for name in filter(values.__contains__, layer.outputs):
                if layer.op in _MOVES or values[name].node is values[source].node:
                    exposed[name] = exposed[source] or name in outputs


def _require_quantized_once(layers: Sequence[Layer]) -> None:
    """onnxruntime merges two quantizations into one of another scale, and runs what lies between two on integers."""
    dequantized = set[str]()  # the values that are computed from a DequantizeLinear
    for layer in layers:
        follows = not dequantized.isdisjoint(layer.inputs)
        require(
            not (follows and layer.op == "QuantizeLinear"), "a weight is quantized twice, which onnxruntime may merge"
        )
        if follows or layer.op == "DequantizeLinear":
            dequantized.update(filter(None, layer.outputs))


def _require_ranges_like_slices(layers: Sequence[Layer], values: Values) -> None:
    """onnxruntime turns a Gather of a Range into a Slice, which counts a negative start or limit from the end."""
    slices = dict[str, slice]()  # for each Range of integers, and what any layer passes on of it unchanged
    for layer in layers:
        if (result := values.get(layer.outputs[0])) is None:
            continue
        if layer.op == "Range" and result.is_integer():
            slices[layer.outputs[0]] = slice(*(values[name].array.item() for name in layer.inputs))
        elif layer.op == "Gather" and layer.inputs[1] in slices:
            x, indices = (values[name] for name in layer.inputs)
            places = np.arange(x.shape[layer.attributes.get("axis", 0)])
            alike = indices.array.size and np.array_equal(places[indices.array], places[slices[layer.inputs[1]]])
            require(alike, misread("a slice"))
        for source in filter(slices.__contains__, layer.inputs):
            if result.is_integer() and np.array_equal(result.array, values[source].array):
                slices[layer.outputs[0]] = slices[source]


def _require_no_padding_mask(layers: Sequence[Layer], values: Values) -> None:
    """onnxruntime's fused attention cuts its mask to integers, and hides a score in its own way.

    It takes for a mask what a Sub or an Equal reads, has the shape [batch, 1, 1, keys] on the way, and meets a Softmax.
    """
    shaped = dict[str, bool]()  # for each value computed from a possible mask: whether it has had that shape
    for layer in layers:
        sources = [shaped[name] for name in layer.inputs if name in shaped]
        require(not (layer.op == "Softmax" and any(sources)), misread("a mask of integers"))
        result = values.get(layer.outputs[0])
        if result and (_reads_mask(layer, values) or (sources and layer.op in _CARRY_MASKS)):
            shaped[layer.outputs[0]] = any(sources) or (len(result.shape) == 4 and result.shape[1:3] == (1, 1))


def _reads_mask(layer: Layer, values: Values) -> bool:
    """c − mask or mask = c, for one number c. A stored mask of ones hides nothing, in either reading."""
    if layer.op not in ("Equal", "Sub"):
        return False
    number, mask = (values[name] for name in (layer.inputs if layer.op == "Sub" else layer.inputs[::-1]))
    return number.array.size == 1 and not (mask.node is None and (mask.array == 1).all())
