"""Reads a system from its TOML file, which docs/system-file.md describes."""

import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from outward.certificate.codec import decode
from outward.claims.systems.names import names_in
from outward.claims.systems.system import System
from outward.claims.wording import exactly
from outward.errors import InputError, at, require
from outward.files import PathLike, read_text
from outward.formats.onnx_file import read_model
from outward.kernel.graph.numbers import parse_number

MAX_BYTES = 2**24
KEYS_OF_THE_EQUATIONS = {"states", "drift", "step", "diffusion", "forcing", "mass", "calculus", "equilibrium"}
KEYS_OF_FILES = ("networks", "controller")


class _Decimal(str):
    """A TOML float as it was written, so that it is never rounded."""


def read_system(path: PathLike) -> System:
    with at(path):
        table = _read_table(path)
        require("learned" not in table, "a learned model is stated only in its certificate")
        _explain_common_slips(table)
        networks = decode(dict[str, str], table.pop("networks", {}), "networks")
        controller = decode(str | None, table.pop("controller", None), "controller")
        system = decode(System, _as_in_a_certificate(table))
        folder = Path(path).parent
        return replace(
            system,
            controller=None if controller is None else read_model(folder / controller),
            networks={name: read_model(folder / file) for name, file in networks.items()},
        )


def _read_table(path: PathLike) -> dict[str, Any]:
    """The names of files stay as they are written."""
    try:
        table = tomllib.loads(read_text(path, MAX_BYTES), parse_float=_Decimal)
        return {key: value if key in KEYS_OF_FILES else _as_text(value, key) for key, value in table.items()}
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}") from None


def _as_text(value: Any, place: str) -> Any:
    """Numbers become formulas, and runs of white space single spaces."""
    match value:
        case dict():
            return {key: _as_text(item, f"{place}.{key}"[:200]) for key, item in value.items()}
        case list():
            return [_as_text(item, place) for item in value]
        case _Decimal():
            with at(place):
                return exactly(parse_number(value.replace("_", "")))
    return " ".join(str(value).split()) if type(value) in (int, str) else value


def _as_in_a_certificate(table: dict[str, Any]) -> dict[str, Any]:
    """A file has shorter ways to write some of the keys of `System`."""
    if isinstance(table.get("region"), dict) and "constraints" in table["region"]:
        require("constraints" not in table, "write constraints once, under [region]")
        table["constraints"] = _listed(table["region"].pop("constraints"))
    if isinstance(table.get("parameters"), dict):
        table["parameters"] = {name: _listed(value) for name, value in table["parameters"].items()}
    if "step" in table:
        require("drift" not in table, "write drift for continuous time or step for discrete time, not both")
        table["drift"] = []
    if "controls" in table:
        table["controls"] = listed_controls(table["controls"])
    if "sampled" in table:
        table["sampled"] = nested_sampled(table["sampled"])
    return table


def _explain_common_slips(table: dict[str, Any]) -> None:
    """Decoding would take the last of these, and refuse the others without saying what to write."""
    for key in ("diffusion", "forcing", "mass"):
        rows = table.get(key, [])
        is_matrix = isinstance(rows, list) and all(isinstance(row, list) for row in rows)
        require(is_matrix, f"{key}: write a matrix with a row for each state, such as [[0, 0], [0, 0.05]]")
    for key in _misplaced(table, "claim"):
        raise InputError(f"claim: {key} belongs at the top of the file, above the first [table]")
    # Below one of these, `diffusion = [0, 0.05]` would be a range that nothing reads, and the system have no noise.
    for name in ("parameters", "disturbances", "controls", "sampled"):
        for key in _misplaced(table, name):
            is_read = key in names_in(_formulas_in(table))
            require(is_read, f"{name}: no formula reads {key}; as a key it belongs above the first [table]")


def _misplaced(table: dict[str, Any], name: str) -> list[str]:
    """The keys of an inner table that would mean something else at the top of the file."""
    inner = table.get(name)
    return sorted(inner.keys() & KEYS_OF_THE_EQUATIONS) if isinstance(inner, dict) else []


def _formulas_in(value: Any) -> str:
    """All its text, but for the keys."""
    if isinstance(value, dict | list):
        return " ".join(map(_formulas_in, value.values() if isinstance(value, dict) else value))
    return str(value)


def listed_controls(table: Any) -> list[dict[str, str]]:
    """In the table's own order, which is that of the controller's outputs."""
    limits = decode(dict[str, tuple[str, str]], table, "controls")
    return [{"name": name, "lower": lower, "upper": upper} for name, (lower, upper) in limits.items()]


def nested_sampled(table: Any) -> dict[str, Any]:
    """In a file, the formulas to hold stand beside the period."""
    held = decode(dict[str, str], table, "sampled")
    require("period" in held, "sampled: write the time between two samples, such as period = 0.02")
    return {"period": held.pop("period"), "held": held}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
