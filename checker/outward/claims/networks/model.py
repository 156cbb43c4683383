"""A network as a certificate states it: ONNX operators and tensors, in plain data."""

from dataclasses import dataclass

from outward.kernel.arithmetic.rounding import Array

Attribute = int | float | str | list[int] | list[float] | list[str]
MAX_LAYERS = 100_000
ML = "ai.onnx.ml."


@dataclass(frozen=True)
class Layer:
    op: str  # outside the default domain, after the domain and a dot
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
    dtype: str  # of the inputs: "float32", "float64" or "float16"
    inputs: list[Port]
    outputs: list[str]
    tensors: dict[str, Array]
    layers: list[Layer]


def describe(number: int, name: str, op: str) -> str:
    """A node as messages name it, with control characters escaped."""
    return f"node {repr(name[:200]) if name else number} ({repr(op[:40])[1:-1]})"
