"""The two ways in which a certificate writes a tensor: whole, or as the elements that are not zero.

Both stand for the same array, bit for bit. So the form changes neither a claim's meaning nor its digest.
"""

import base64
import binascii
from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

from outward.errors import InputError, require
from outward.files import MAX_BYTES
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import MAX_ELEMENTS

DTYPES = {"float32": "<f4", "float64": "<f8", "int32": "<i4", "int64": "<i8", "uint8": "u1", "bool": "u1"}
DTYPES |= {"float16": "<f2", "int8": "i1", "int16": "<i2", "uint16": "<u2"}  # for weights
MAX_AXES = 16
MAX_SPARSE_BYTES = MAX_BYTES  # of all a file's sparse tensors, with their zeros filled in
LEAST_SPARSE_SIZE = 2**12  # elements; a smaller tensor is written whole
PIECE_ELEMENTS = 3 * 2**14  # base64 takes three bytes at a time, so such pieces join without padding


def whole_bytes(dtype: str, shape: list[int]) -> int:
    """What the array takes in memory. An InputError if its shape is past the limits."""
    fits = len(shape) <= MAX_AXES and min(shape, default=0) >= 0 and prod(max(n, 1) for n in shape) <= MAX_ELEMENTS
    require(fits, f"a tensor has at most {MAX_AXES} axes and {MAX_ELEMENTS:,} elements")
    return prod(shape) * np.dtype(dtype).itemsize


def read_tensor(dtype: str, shape: list[int], data: str, places: str | None, finite: bool) -> Array:
    """With `places`, `data` has only the elements at those row-major places, and every other is +0."""
    whole_bytes(dtype, shape)
    listed = None if places is None else _from_base64(places, "int32", None, "places")
    values = _from_base64(data, dtype, prod(shape) if listed is None else len(listed), "data")
    require(not np.isnan(values).any() and not (finite and np.isinf(values).any()), "a value is not finite")
    if listed is None:
        return values.reshape(shape)
    gaps = np.diff(listed.astype(np.int64), prepend=-1, append=prod(shape))
    require((gaps > 0).all(), f"the places must increase, from at least 0 to less than {prod(shape)}")
    whole = np.zeros(prod(shape), dtype)
    whole[listed] = values
    return whole.reshape(shape)


def _from_base64(text: str, dtype: str, count: int | None, key: str) -> Array:
    try:
        values = np.frombuffer(base64.b64decode(text, validate=True), DTYPES[dtype])
        return values.reshape(-1 if count is None else count).astype(dtype)
    except (binascii.Error, ValueError):
        number = "" if count is None else f"{count} "
        raise InputError(f"the {key} is not the base64 of {number}{dtype} values") from None


def base64_pieces(array: Array) -> Iterator[bytes]:
    """Of the elements, row-major and little-endian. No piece is large, so a digest needs no copy of the whole."""
    flat = array.ravel()
    for start in range(0, flat.size, PIECE_ELEMENTS):
        yield base64.b64encode(flat[start : start + PIECE_ELEMENTS].astype(DTYPES[array.dtype.name]).tobytes())


def _to_base64(array: Array) -> str:
    return b"".join(base64_pieces(array)).decode()


def written_whole(array: Array) -> dict[str, Any]:
    return {"dtype": array.dtype.name, "shape": list(array.shape), "data": _to_base64(array)}


def sparse_places(array: Array) -> Array | None:
    """The places of the elements with any bit set, if to list them takes at most a quarter of the array's bytes."""
    if array.size < LEAST_SPARSE_SIZE:
        return None
    marks = array.ravel().view(f"u{array.itemsize}") != 0  # −0 is listed
    return np.flatnonzero(marks) if 4 * np.count_nonzero(marks) * (4 + array.itemsize) <= array.nbytes else None


def written_compactly(array: Array) -> dict[str, Any]:
    """Two arrays are written alike only if they have the same type, shape and bits."""
    if (places := sparse_places(array)) is None:
        return written_whole(array)
    listed = {"places": _to_base64(places.astype(np.int32)), "data": _to_base64(array.ravel()[places])}
    return {"dtype": array.dtype.name, "shape": list(array.shape)} | listed
