"""Small networks as a certificate states them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from outward.interface.graphs import Array
from outward.interface.networks import Layer, Model, Port


def tanh_network(weights: Sequence[Array], biases: Sequence[Array | None], linear: Array | None = None) -> Model:
    """Layers x @ weight + bias with tanh between them, plus x @ linear."""
    tensors, layers = dict[str, Array](), []
    for i, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
        own = {f"W{i}": weight} if bias is None else {f"W{i}": weight, f"b{i}": bias}
        tensors |= own
        layers += [_layer("Gemm", f"z{i}", f"h{i}", *own), _layer("Tanh", f"h{i + 1}", f"z{i}")]
    del layers[-1]
    if linear is not None:
        tensors["R"] = linear
        layers += [_layer("MatMul", "linear", "h0", "R"), _layer("Add", "y", "linear", layers[-1].name)]
    tensors = {name: tensor.astype(np.float64) for name, tensor in tensors.items()}
    return Model(17, "float64", [Port("h0", [1, len(weights[0])])], [layers[-1].name], tensors, layers)


def squared(model: Model) -> Model:
    """The sum of the squares of the outputs of a square network."""
    return _dot_product(model, *model.outputs * 2)


def _dot_product(model: Model, left: str, right: str) -> Model:
    layers = [_layer("Mul", "squares", left, right), _layer("MatMul", "total", "squares", "ones")]
    tensors = model.tensors | {"ones": np.ones((model.inputs[0].shape[1], 1))}
    return replace(model, outputs=["total"], tensors=tensors, layers=model.layers + layers)


def quadratic_form(matrix: Array) -> Model:
    """x ↦ xᵀ·matrix·x."""
    image = tanh_network([matrix], [None])
    return _dot_product(image, "h0", image.outputs[0])


def _layer(op: str, output: str, *inputs: str) -> Layer:
    return Layer(op, output, list(inputs), [output], {})
