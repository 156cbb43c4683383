"""Turns JSON into the checker's dataclasses, strictly, and back. Their annotations are the format."""

import base64
import binascii
from dataclasses import MISSING, Field, fields, is_dataclass
from difflib import get_close_matches
from fractions import Fraction
from functools import cache
from math import isfinite, prod
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, Union, get_args, get_origin, get_type_hints

import numpy as np

from outward.claims.claim import exactly
from outward.errors import InputError, at
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import MAX_ELEMENTS
from outward.kernel.graph.numbers import parse_number

DTYPES = {"float32": "<f4", "float64": "<f8", "int32": "<i4", "int64": "<i8", "uint8": "u1", "bool": "u1"}
DTYPES |= {"float16": "<f2", "int8": "i1", "int16": "<i2", "uint16": "<u2"}  # for weights
MAX_AXES = 16
_WORDS = {str: "text", int: "a whole number", float: "a number", bool: "true or false", NoneType: "null"}


@cache
def annotations(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind)}


def is_required(field: Field) -> bool:
    return field.default is MISSING and field.default_factory is MISSING


def decode(kind: Any, value: Any, place: str = "") -> Any:
    if kind is Fraction:
        if not isinstance(value, str):
            _fail(place, "expected a number in quotes")
        with at(place.lstrip(".")[:200]):
            return parse_number(value)
    if kind in _WORDS:
        if type(value) is not kind or (kind is int and abs(value) > 2**63) or (kind is float and not isfinite(value)):
            _fail(place, f"expected {_WORDS[kind]}")
        return value
    origin, args = get_origin(kind), get_args(kind)
    if origin is Annotated or kind == Array:
        return _tensor(value, args[1:] if origin is Annotated else (), place)
    if origin is Literal:
        if not any(type(value) is type(option) and value == option for option in args):
            _fail(place, f"expected {' or '.join(map(repr, args))}")
        return value
    if origin in (Union, UnionType):
        return _one_of(args, value, place)
    if origin in (list, tuple):
        fixed = origin is tuple and args[-1] is not ...
        if not isinstance(value, list) or (fixed and len(value) != len(args)):
            _fail(place, f"expected a list of {len(args)}" if fixed else "expected a list")
        return origin(decode(args[i if fixed else 0], item, f"{place}[{i}]") for i, item in enumerate(value))
    if kind is not Any and not isinstance(value, dict):
        _fail(place, "expected a table of names and values")
    if origin is dict:
        return {key: decode(args[1], item, f"{place}.{key}") for key, item in value.items()}
    return value if kind is Any else _record(kind, value, place)


def _fail(place: str, message: str) -> NoReturn:
    raise InputError(f"{place.lstrip('.')[:200] or 'top level'}: {message}")


def _record(kind: type, value: dict[str, Any], place: str) -> Any:
    known = annotations(kind)
    if "kind" not in known and hasattr(kind, "kind"):  # `_one_of` has read it
        value = {key: item for key, item in value.items() if key != "kind"}
    for key in sorted(value.keys() - known.keys()):
        near = get_close_matches(key[:40].lower(), known, 1)
        _fail(
            place, f"unknown key {key[:40]!r}; " + (f"write {near[0]}" if near else f"the keys are {', '.join(known)}")
        )
    for field in fields(kind):
        if field.name not in value and is_required(field):
            _fail(place, f"the key {field.name} is missing")
    return kind(**{key: decode(known[key], item, f"{place}.{key}") for key, item in value.items()})


def _one_of(options: tuple[Any, ...], value: Any, place: str) -> Any:
    if value is None and NoneType in options:
        return None
    options = tuple(option for option in options if option is not NoneType)
    if len(options) > 1 and is_dataclass(options[0]):
        tag = value.get("kind") if isinstance(value, dict) else None
        if not (tagged := [option for option in options if option.kind == tag]):
            _fail(f"{place}.kind", f"expected one of {', '.join(option.kind for option in options)}")
        options = (tagged[0],)
    for option in options[:-1]:
        try:
            return decode(option, value, place)
        except InputError:
            continue
    return decode(options[-1], value, place)


def _tensor(value: Any, dtypes: tuple[str, ...], place: str) -> Array:
    """Only a model's tensors, which name no dtypes, may hold infinities: Clip uses them, and lowering checks them."""
    if not isinstance(value, dict) or value.keys() != {"dtype", "shape", "data"}:
        _fail(place, "expected a tensor, with exactly the keys dtype, shape and data")
    dtype = decode(Literal[dtypes or tuple(DTYPES)], value["dtype"], f"{place}.dtype")
    shape, data = decode(list[int], value["shape"], f"{place}.shape"), decode(str, value["data"], f"{place}.data")
    if len(shape) > MAX_AXES or min(shape, default=0) < 0 or prod(max(n, 1) for n in shape) > MAX_ELEMENTS:
        _fail(place, f"a tensor has at most {MAX_AXES} axes and {MAX_ELEMENTS:,} elements")
    try:
        array = np.frombuffer(base64.b64decode(data, validate=True), DTYPES[dtype]).reshape(shape).astype(dtype)
    except (binascii.Error, ValueError):
        _fail(place, f"the data is not the base64 of {prod(shape)} {dtype} values")
    if np.isnan(array).any() or (dtypes and np.isinf(array).any()):
        _fail(place, "a value is not finite")
    return array


def encode(value: Any) -> Any:
    """Fields that are None by default are left out while they are None."""
    if isinstance(value, Fraction):
        return exactly(value)
    if isinstance(value, np.ndarray):
        data = base64.b64encode(value.astype(DTYPES[value.dtype.name]).tobytes()).decode()
        return {"dtype": value.dtype.name, "shape": list(value.shape), "data": data}
    if isinstance(value, list | tuple):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if not is_dataclass(value):
        return value
    kept = (f.name for f in fields(value) if getattr(value, f.name) is not None or f.default is not None)
    items = {name: getattr(value, name) for name in kept}
    return ({"kind": value.kind} if hasattr(value, "kind") else {}) | encode(items)
