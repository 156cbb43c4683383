"""Turns JSON into the checker's dataclasses, strictly, and back. Their annotations are the format."""

from collections.abc import Callable
from dataclasses import MISSING, Field, fields, is_dataclass
from difflib import get_close_matches
from fractions import Fraction
from functools import cache
from math import isfinite
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NoReturn, Union, get_args, get_origin, get_type_hints

import numpy as np

from outward.certificate.tensors import DTYPES, read_tensor, whole_bytes, written_whole
from outward.claims.networks.model import Model
from outward.claims.wording import exactly
from outward.errors import InputError, at
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.numbers import parse_number

Writer = Callable[[Array], dict[str, Any]]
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
    """Only a model's tensors, which name no dtypes, may be sparse, or hold infinities.

    Clip uses infinities, and lowering checks them.
    """
    optional = set() if dtypes else {"places"}
    if not isinstance(value, dict) or value.keys() - optional != {"dtype", "shape", "data"}:
        _fail(place, "expected a tensor, with exactly the keys dtype, shape and data")
    dtype, shape = _layout(value, dtypes, place)
    data = decode(str, value["data"], f"{place}.data")
    places = decode(str, value["places"], f"{place}.places") if "places" in value else None
    with at(place.lstrip(".")[:200] or "top level"):
        return read_tensor(dtype, shape, data, places, finite=bool(dtypes))


def _layout(tensor: dict[str, Any], dtypes: tuple[str, ...], place: str) -> tuple[str, list[int]]:
    dtype = decode(Literal[dtypes or tuple(DTYPES)], tensor["dtype"], f"{place}.dtype")
    return dtype, decode(list[int], tensor["shape"], f"{place}.shape")


def sparse_bytes(table: dict[str, Any]) -> int:
    """What a JSON object takes once it is decoded, if it is a sparse tensor. `decode` refuses a malformed one."""
    if table.keys() != {"dtype", "shape", "places", "data"}:
        return 0
    try:
        return whole_bytes(*_layout(table, (), ""))
    except InputError:
        return 0


def encode(value: Any, tensor: Writer = written_whole, weights: Writer | None = None) -> Any:
    """Fields that are None by default are left out while they are None.

    `tensor` writes each array, unless it is a model's and `weights` is given.
    """
    if type(value) in _WORDS:  # first, since a property may have millions
        return value
    if isinstance(value, Fraction):
        return exactly(value)
    if isinstance(value, np.ndarray):
        return tensor(value)
    if isinstance(value, list | tuple):
        return [encode(item, tensor, weights) for item in value]
    if isinstance(value, dict):
        return {key: encode(item, tensor, weights) for key, item in value.items()}
    if not is_dataclass(value):
        return value
    kept = (f.name for f in fields(value) if getattr(value, f.name) is not None or f.default is not None)
    items = {name: getattr(value, name) for name in kept}
    own = weights if weights and isinstance(value, Model) else tensor
    return ({"kind": value.kind} if hasattr(value, "kind") else {}) | encode(items, own, weights)
