"""Walks back from a model's outputs over the layers that only name, normalise or rearrange its scores."""

from dataclasses import replace
from typing import Any

import numpy as np

from outward.claims.networks.lowering import Lowering
from outward.claims.networks.model import ML, Layer, Model
from outward.claims.networks.operators.softmax import relative_error, rows_of

SOFTMAXES = ("Softmax", "LogSoftmax")
_MOVES = {"Cast", "CastLike", "Dropout", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Transpose"}
_MOVES |= {"Unsqueeze", f"{ML}ZipMap"}
NO_LAYER = Layer("", "", [], [], {})  # what writes an input or a stored tensor


def softmax_slack(classes: int) -> float:
    """Half of a gap by which the largest score keeps the largest softmax, or log-softmax, in float32."""
    return 4 * relative_error(classes)


class Trace:
    """The shapes and constants of a model that has been lowered, and the layer that writes each value."""

    def __init__(self, lowering: Lowering) -> None:
        self.model, self._lowering = lowering.model, lowering
        self.read, self.type_of = self._lowering.read, self._lowering.builder.type_of
        self._writers = {name: layer for layer in self._lowering.executed for name in layer.outputs if name}

    def writer(self, name: str) -> Layer:
        return self._writers.get(name, NO_LAYER)

    def size(self, name: str) -> int:
        return self.read(name).array.size

    def source(self, name: str) -> str:
        """The earliest value with the same elements in the same order, in every execution."""
        while (layer := self.writer(name)).op in _MOVES and name == layer.outputs[0]:
            before, after = self.read(layer.inputs[0]), self.read(name)
            same = before.node is after.node and np.array_equal(before.array.ravel(), after.array.ravel())
            if not (after.node and same and self._holds(self.type_of(after), layer.inputs[0])):
                break
            name = layer.inputs[0]
        return name

    def _holds(self, dtype: np.dtype, name: str) -> bool:
        """Whether a Cast to this type changes no element."""
        value = self.read(name)
        if ends := self._lowering.builder.ranges.get(value.node):  # type: ignore[arg-type]
            return dtype.kind != "f" or max(map(abs, ends)) <= 2 ** np.finfo(dtype).nmant
        return bool(np.can_cast(self.type_of(value), dtype))

    def constant(self, name: str) -> float | None:
        value = self.read(name)
        return float(value.array.flat[0]) if value.node is None and value.array.size == 1 else None

    def softmax_rows(self, name: str) -> np.ndarray | None:
        """If a softmax writes the value: the row-major places of its elements, with a row for each distribution."""
        if (layer := self.writer(name)).op not in SOFTMAXES or self.read(layer.inputs[0]).is_masked():
            return None
        axis: Any = layer.attributes.get("axis")
        return rows_of(self.read(name).shape, self.model.opset, axis)

    def body(self, outputs: list[str], last: Layer | None = None) -> Model:
        """The model with these outputs, and only the layers that they need. `last` is one more at the end."""
        needed, layers = set(outputs), []
        for layer in reversed([*self._lowering.executed, *filter(None, [last])]):
            if needed.intersection(layer.outputs):
                needed = needed.difference(layer.outputs).union(filter(None, layer.inputs))
                layers.append(layer)
        tensors = {name: array for name, array in self.model.tensors.items() if name in needed}
        return replace(self.model, outputs=outputs, tensors=tensors, layers=layers[::-1])
