"""A network as a certificate states it: ONNX operators and tensors, in plain data."""

from dataclasses import dataclass

from outward.kernel.arithmetic.rounding import Array

Attribute = int | float | str | list[int] | list[float] | list[str]


@dataclass(frozen=True)
class Layer:
    op: str
    name: str
    inputs: list[str]  # "" stands for an optional input that is left out
    outputs: list[str]
    attributes: dict[str, Attribute]


@dataclass(frozen=True)
class Port:
    name: str
    shape: list[int]


@dataclass(frozen=True)
class Model:
    opset: int
    dtype: str  # of the inputs: "float32" or "float64"
    inputs: list[Port]
    outputs: list[str]
    tensors: dict[str, Array]  # float32, float64, int32, int64 or bool
    layers: list[Layer]
