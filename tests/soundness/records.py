"""The records and keys of the certificate's format, so that a test can tell which of them nothing has used."""

from dataclasses import MISSING, fields, is_dataclass
from typing import get_args

import numpy as np

from outward.certificate.codec import annotations


def _is_optional(field):
    return field.default is not MISSING or field.default_factory is not MISSING


def declared(kind):
    """Each record that a value of this type may hold, as "Record", and each optional key, as "Record.key"."""
    if not is_dataclass(kind):
        return set().union(*map(declared, get_args(kind)))
    own = {kind.__name__, *(f"{kind.__name__}.{field.name}" for field in fields(kind) if _is_optional(field))}
    return own.union(*map(declared, annotations(kind).values()))


def used(value):
    """Those that the value holds. A key counts only if it differs from its default."""
    if isinstance(value, dict | list | tuple):
        return set().union(*map(used, value.values() if isinstance(value, dict) else value))
    if not is_dataclass(value):
        return set()
    found = {name := type(value).__name__}
    for field in fields(value):
        item = getattr(value, field.name)
        default = field.default if field.default_factory is MISSING else field.default_factory()
        if _is_optional(field) and (isinstance(item, np.ndarray) or item != default):
            found.add(f"{name}.{field.name}")
        found |= used(item)
    return found
