"""Writes an obligation out as JSON data in the kernel's language, and reads it back. `docs/kernel.md` specifies it.

This is what another checker of proofs needs from a claim. No verdict of `check` rests on it.
"""

from collections.abc import Iterator
from dataclasses import fields
from fractions import Fraction
from typing import Any

import numpy as np

from outward.certificate.codec import decode, encode
from outward.kernel.arithmetic.ball import Ball
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.arithmetic.linear_maps import LinearMap
from outward.kernel.arithmetic.matrix_stacks import ProductShape
from outward.kernel.arithmetic.rounding import Array
from outward.kernel.graph.builder import Graph
from outward.kernel.graph.functions import FUNCTIONS, Function, Power
from outward.kernel.graph.nodes import Input, Node, ancestors
from outward.kernel.proof.obligation import Obligation, Role

COMMON_FIELDS = len(fields(Node))
LISTS_OF_NODES = ("unknowns", "equations", "noise_unknowns", "noise_equations")


def write_obligation(obligation: Obligation) -> dict[str, Any]:
    """The nodes keep their order, and so the variables keep their numbers. Names of networks are left out."""
    names = {name: meaning for name, meaning in obligation.scope.items() if isinstance(meaning, Node)}
    lists = {key: getattr(obligation, key) for key in LISTS_OF_NODES}
    graph, others = obligation.terms.graph, [*(node for each in lists.values() for node in each), *names.values()]
    nodes = ancestors([graph.input, obligation.terms, *others])
    number = {node: place for place, node in enumerate(nodes)}
    return {
        "name": obligation.name,
        "role": obligation.role.value,
        "optional": obligation.optional,
        "measured_inputs": obligation.measured_inputs,
        "nodes": [
            {"primitive": type(node).__name__, "size": node.size, "args": [number[arg] for arg in node.args]}
            | {field.name: _written(getattr(node, field.name)) for field in fields(node)[COMMON_FIELDS:]}
            for node in nodes
        ],
        "lower": _written(obligation.boxes.lo),
        "upper": _written(obligation.boxes.hi),
        "terms": number[obligation.terms],
        "strict": obligation.strict.tolist(),
        "alternatives": obligation.alternatives.tolist(),
        "names": {name: number[node] for name, node in names.items()},
        **{key: [number[node] for node in each] for key, each in lists.items()},
    } | ({} if graph.ball is None else {"ball": _written(graph.ball.scales)})


def read_obligation(written: dict[str, Any]) -> Obligation:
    """What `write_obligation` wrote, in a graph of its own."""
    ball = Ball(_read(written["ball"])) if "ball" in written else None
    graph, primitives = Graph(written["nodes"][0]["size"], ball), _by_name(Node)
    nodes: list[Node] = []
    for node in written["nodes"]:
        kind = primitives[node["primitive"]]
        own = [_read(node[field.name]) for field in fields(kind)[COMMON_FIELDS:]]
        args = [nodes[number] for number in node["args"]]
        nodes.append(graph.input if kind is Input else graph.add(kind, node["size"], args, *own))
    return Obligation(
        written["name"],
        Interval(_read(written["lower"]), _read(written["upper"])),
        nodes[written["terms"]],
        np.array(written["strict"], bool),
        np.array(written["alternatives"]),
        scope={name: nodes[number] for name, number in written["names"].items()},
        unknowns=[nodes[number] for number in written["unknowns"]],
        equations=[nodes[number] for number in written["equations"]],
        noise_unknowns=[nodes[number] for number in written["noise_unknowns"]],
        noise_equations=[nodes[number] for number in written["noise_equations"]],
        optional=written["optional"],
        measured_inputs=written["measured_inputs"],
        role=Role(written["role"]),
    )


def _written(value: Any) -> Any:
    match value:
        case Function():
            return {"function": value.name}
        case LinearMap():
            return {"map": type(value).__name__, "arguments": list(map(_written, value.arguments()))}
        case ProductShape():
            return value._asdict()
        case tuple() | list():
            return list(map(_written, value))
        case np.ndarray() if value.dtype == object:
            return {"rationals": [f"{number.numerator:#x}/{number.denominator:#x}" for number in value]}
        case np.ndarray():
            return encode(value)
        case float():
            return {"float": value.hex()}
    return value.item() if isinstance(value, np.integer) else value


def _read(value: Any) -> Any:
    match value:
        case {"function": name}:
            return FUNCTIONS.get(name) or Power(int(name.removeprefix("power ")))
        case {"map": name, "arguments": arguments}:
            return _by_name(LinearMap)[name](*map(_read, arguments))
        case {"pairs": _}:
            return ProductShape(**value)
        case list():
            return tuple(map(_read, value))
        case {"rationals": texts}:
            return np.array([Fraction(*(int(part, 16) for part in text.split("/"))) for text in texts])
        case {"dtype": _}:
            return decode(Array, value)
        case {"float": text}:
            return float.fromhex(text)
    return value


def _by_name(base: type) -> dict[str, Any]:
    def family(kind: Any) -> Iterator[type]:
        yield kind
        for child in kind.__subclasses__():
            yield from family(child)

    return {kind.__name__: kind for kind in family(base)}
