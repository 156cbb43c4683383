"""The certificate's JSON Schema, from the annotations that the checker's reader follows.

python -m outward_trainer.schema > docs/certificate.schema.json
"""

import json
from dataclasses import fields
from fractions import Fraction
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from outward.interface.certificates import DTYPES, MAX_AXES, Certificate, annotations, is_required
from outward.interface.commands import MAX_DIGITS, NUMBER
from outward.interface.graphs import MAX_ELEMENTS, Array

Schema = dict[str, Any]

SCALARS: dict[Any, Schema] = {
    str: {"type": "string"},
    int: {"type": "integer", "minimum": -(2**63), "maximum": 2**63},
    float: {"type": "number"},
    bool: {"type": "boolean"},
    NoneType: {"type": "null"},
    Fraction: {"$ref": "#/$defs/Number"},
}


def certificate_schema() -> Schema:
    definitions = {"Number": {"type": "string", "maxLength": MAX_DIGITS, "pattern": f"^{NUMBER}$"}}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Outward certificate",
        "description": "The structure alone. format.md gives its meaning, and the rules that a schema cannot state.",
        **_schema(Certificate, definitions),
        "$defs": definitions,
    }


def _schema(kind: Any, definitions: Schema) -> Schema:
    if kind in SCALARS:
        return SCALARS[kind]
    origin, args = get_origin(kind), get_args(kind)
    if origin is Annotated or kind == Array:
        return _tensor(args[1:] if origin is Annotated else tuple(DTYPES), definitions)
    if origin is Literal:
        return {"enum": list(args)}
    if origin in (Union, UnionType):
        return {"anyOf": [_schema(option, definitions) for option in args]}
    if origin is tuple and args[-1] is not ...:
        items = [_schema(item, definitions) for item in args]
        return {"type": "array", "prefixItems": items, "minItems": len(args), "maxItems": len(args)}
    if origin in (list, tuple):
        return {"type": "array", "items": _schema(args[0], definitions)}
    if origin is dict:
        return {"type": "object", "additionalProperties": _schema(args[1], definitions)}
    return _record(kind, definitions)


def _record(kind: Any, definitions: Schema) -> Schema:
    tag = {"kind": {"const": kind.kind}} if hasattr(kind, "kind") else {}
    properties = {name: _schema(annotation, definitions) for name, annotation in annotations(kind).items()}
    required = [*tag, *(field.name for field in fields(kind) if is_required(field))]
    return _defined(kind.__name__, tag | properties, required, definitions)


def _tensor(dtypes: tuple[str, ...], definitions: Schema) -> Schema:
    side = {"type": "integer", "minimum": 0, "maximum": MAX_ELEMENTS}
    properties = {
        "dtype": {"enum": list(dtypes)},
        "shape": {"type": "array", "items": side, "maxItems": MAX_AXES},
        "data": {"type": "string", "contentEncoding": "base64"},
    }
    if len(dtypes) == len(DTYPES):  # a model's, which may be sparse
        return _defined("Tensor", properties | {"places": properties["data"]}, list(properties), definitions)
    return _defined("_".join(["Tensor", *dtypes]), properties, list(properties), definitions)


def _defined(name: str, properties: Schema, required: list[str], definitions: Schema) -> Schema:
    closed = {"type": "object", "additionalProperties": False}
    definitions[name] = closed | {"properties": properties, "required": required}
    return {"$ref": f"#/$defs/{name}"}


if __name__ == "__main__":
    print(json.dumps(certificate_schema(), indent=1))
