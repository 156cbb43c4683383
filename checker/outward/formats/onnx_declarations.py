"""The shapes that an ONNX file declares for its values. They mean nothing to a claim, but a session trusts them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from outward.claims.networks.operators.sequences import TensorSequence
from outward.claims.networks.operators.tensors import Tensor
from outward.errors import require


class Declaration(NamedTuple):
    """Each axis is a size, a name, or None if it is left open."""

    name: str
    axes: Sequence[int | str | None]


def declaration(name: str, value: Any) -> Declaration | None:
    """Of a ValueInfoProto, if it has a shape. That of a sequence is the shape of each of its tensors."""
    kind = value.type.sequence_type.elem_type if value.type.HasField("sequence_type") else value.type
    if not kind.tensor_type.HasField("shape"):
        return None
    dims = kind.tensor_type.shape.dim
    sizes = (dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in dims)
    return Declaration(name, [dim.dim_param or size for dim, size in zip(dims, sizes, strict=True)])


def _shapes(x: Tensor) -> list[list[int]]:
    parts = x.parts if isinstance(x, TensorSequence) else [x]
    return [list(shape) for shape in dict.fromkeys(part.shape for part in parts)]


def require_true(declarations: Sequence[Declaration], values: Mapping[str, Tensor]) -> None:
    """Axes of one name must have one size. A value in a branch that is not taken has no shape to compare."""
    sizes = dict[str, int]()
    for name, axes in declarations:
        for shape in _shapes(values[name]) if name in values else ():
            true = len(axes) == len(shape) and all(
                (sizes.setdefault(axis, size) if isinstance(axis, str) else axis) in (size, None)
                for axis, size in zip(axes, shape, strict=True)
            )
            require(
                true,
                f"{name!r} has the shape {shape}, and not the {axes} that the file declares, which onnxruntime may "
                "compute with; correct or remove that declaration, or use real arithmetic",
            )
