"""Copies an ONNX file's names, attributes and tensors, bit for bit."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from outward.claims.networks.model import Attribute
from outward.errors import InputError, require
from outward.kernel.arithmetic.rounding import Array

# TensorProto.DataType: the type as it is stored, and the field that lists values which are not raw bytes
_STORED = {
    1: ("float32", "float_data"),
    2: ("uint8", "int32_data"),
    3: ("int8", "int32_data"),
    4: ("uint16", "int32_data"),
    5: ("int16", "int32_data"),
    6: ("int32", "int32_data"),
    7: ("int64", "int64_data"),
    9: ("uint8", "int32_data"),
    10: ("uint16", "int32_data"),
    11: ("float64", "double_data"),
    16: ("uint16", "int32_data"),
    21: ("uint8", "int32_data"),
    22: ("uint8", "int32_data"),
}
INT64, STRING, BOOL, FLOAT16, BFLOAT16, UINT4, INT4 = 7, 8, 9, 10, 16, 21, 22
WIDENED = (BFLOAT16, UINT4, INT4)  # numpy lacks these types, so their values are held as float32, uint8 and int8


def text(value: str | bytes) -> str:
    """Protobuf gives bytes for a name that is not UTF-8."""
    try:
        return value if isinstance(value, str) else value.decode()
    except UnicodeDecodeError:
        raise InputError(f"{value[:40]!r} is not UTF-8") from None


def attribute(a: Any) -> Attribute:
    if a.type == a.STRINGS:
        return [text(item) for item in a.strings]
    if a.type == a.STRING:
        return text(a.s)
    values = {a.FLOAT: a.f, a.INT: a.i, a.FLOATS: list(a.floats), a.INTS: list(a.ints)}
    require(a.type in values, f"the type of the attribute {a.name!r} is not supported")
    require(all(map(math.isfinite, [a.f, *a.floats])), f"the attribute {a.name!r} is not finite")
    return values[a.type]


def constant(name: str, a: Any) -> Any:
    """What the attribute of a Constant node holds: an array, or a tensor that is yet to be read."""
    if name == "value" and a.type == a.TENSOR:
        return a.t
    if name == "sparse_value" and a.type == a.SPARSE_TENSOR:
        return a.sparse_tensor
    kinds = {
        ("value_float", a.FLOAT): (a.f, np.float32),
        ("value_floats", a.FLOATS): (a.floats, np.float32),
        ("value_int", a.INT): (a.i, np.int64),
        ("value_ints", a.INTS): (a.ints, np.int64),
    }
    require((name, a.type) in kinds, f"the attribute {name!r} is not supported")
    return np.array(*kinds[name, a.type])


def array(tensor: Any, folder: Path) -> Array:
    """The values of a TensorProto or a SparseTensorProto, whose external data must lie in `folder`."""
    if hasattr(tensor, "indices"):
        return _filled_in(tensor, folder)
    kind, size = tensor.data_type, math.prod(tensor.dims)
    require(kind in _STORED, "its type is no float of 16 to 64 bits, integer of 4 to 16 bits, int32, int64 or bool")
    require(not tensor.HasField("segment"), "segments are not supported")
    stored = _stored(tensor, folder, (size + 1) // 2 if kind in (UINT4, INT4) else size)
    if kind == BOOL:
        stored = stored != 0
    elif kind == FLOAT16:
        stored = stored.view(np.float16)
    elif kind == BFLOAT16:  # the upper half of a float32
        stored = (stored.astype(np.uint32) << 16).view(np.float32)
    elif kind in (UINT4, INT4):  # two in a byte, the first in the lower half
        upper_halves = np.stack([stored << 4, stored], axis=1).ravel()[:size]
        stored = (upper_halves.view(np.int8) if kind == INT4 else upper_halves) >> 4
    return stored.reshape(tensor.dims)


def _filled_in(sparse: Any, folder: Path) -> Array:
    """Each value has its place as one row-major index, or as an index on each axis. The other elements are 0."""
    shape, counts = tuple(sparse.dims), list(sparse.values.dims)
    require(sparse.values.data_type not in WIDENED, "a sparse tensor of this type is not supported")
    require(shape and len(counts) == 1 and 0 <= counts[0] <= math.prod(shape), "its values do not fit its shape")
    values = array(sparse.values, folder)
    whole = np.zeros(math.prod(shape), values.dtype)
    if len(values):
        fitting = sparse.indices.data_type == INT64 and list(sparse.indices.dims) in (counts, [*counts, len(shape)])
        require(fitting, "it needs an int64 index, or a row of them, for each value")
        indices = array(sparse.indices, folder)
        sizes = shape if indices.ndim == 2 else whole.shape
        require(((indices >= 0) & (indices < sizes)).all(), "an index is out of range")
        places = np.ravel_multi_index(tuple(indices.reshape(len(values), -1).T), sizes)
        require((np.diff(places) > 0).all(), "its indices must increase")
        whole[places] = values
    return whole.reshape(shape)


def _stored(tensor: Any, folder: Path, size: int) -> Array:
    name, field = _STORED[tensor.data_type]
    dtype, listed, raw = np.dtype(name), getattr(tensor, field), tensor.raw_data
    external = tensor.data_location == tensor.EXTERNAL
    require(bool(listed) + bool(raw) + external <= 1, "its values are stored twice")
    if listed:
        require(len(listed) == size, "its values do not fill its shape")
        values = np.array(listed, np.int32 if field == "int32_data" else dtype)
        return (values != 0 if tensor.data_type == BOOL else values).astype(dtype)
    raw = _external(tensor, folder, size * dtype.itemsize) if external else raw
    require(len(raw) == size * dtype.itemsize, "its values do not fill its shape")
    return np.frombuffer(raw, dtype.newbyteorder("<")).astype(dtype, copy=False)


def _external(tensor: Any, folder: Path, size: int) -> bytes:
    entries = {entry.key: text(entry.value) for entry in tensor.external_data}
    location = entries.get("location", "")
    try:
        path = (folder / location).resolve()
        require(path.is_relative_to(folder.resolve()), f"its data, {location!r}, is outside the model's folder")
        require(path.is_file(), f"its data, {location!r}, is not a file beside the model")
        require(int(entries.get("length", size)) == size, "its values do not fill its shape")
        with path.open("rb") as file:
            file.seek(int(entries.get("offset", 0)))
            return file.read(size)
    except (OSError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(f"its data, {location!r}, cannot be read: {error}") from None
