"""Reads a system from its TOML file."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from outward.certificate.codec import decode
from outward.claims.claim import exactly
from outward.claims.systems.system import System
from outward.errors import InputError, at, require
from outward.files import PathLike, read_text
from outward.formats.onnx_file import read_model
from outward.kernel.graph.numbers import parse_number

MAX_BYTES = 2**24
KEYS_OF_THE_EQUATIONS = {"states", "drift", "step", "diffusion", "forcing", "mass", "calculus", "equilibrium"}


def read_system(path: PathLike) -> System:
    with at(path):
        try:
            table = _as_text(tomllib.loads(read_text(path, MAX_BYTES), parse_float=_exact))
        except (ValueError, RecursionError) as error:
            raise InputError(f"not valid TOML: {error}") from None
        require("learned" not in table, "a learned model is stated only in its certificate")
        _explain_common_slips(table)
        files = decode(dict[str, str], table.pop("networks", {}), "networks")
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
        controller = decode(str, table.pop("controller"), "controller") if "controller" in table else None
        system = decode(System, table)
        if controller is not None:
            system = replace(system, controller=read_model(Path(path).parent / controller))
        return replace(system, networks={name: read_model(Path(path).parent / file) for name, file in files.items()})


def _explain_common_slips(table: dict[str, Any]) -> None:
    """Decoding would take the last of these, and refuse the others without saying what to write."""
    for key in ("diffusion", "forcing", "mass"):
        rows = table.get(key, [])
        is_matrix = isinstance(rows, list) and all(isinstance(row, list) for row in rows)
        require(is_matrix, f"{key}: write a matrix with a row for each state, such as [[0, 0], [0, 0.05]]")
    if isinstance(claim := table.get("claim"), dict):
        for key in sorted(claim.keys() & KEYS_OF_THE_EQUATIONS):
            raise InputError(f"claim: {key} belongs at the top of the file, above the first [table]")
    for name in ("parameters", "disturbances"):
        # Below such a table, `diffusion = [0, 0.05]` is a range that nothing reads, and the system has no noise.
        listed = table[name] if isinstance(table.get(name), dict) else {}
        for key in sorted(listed.keys() & KEYS_OF_THE_EQUATIONS):
            is_read = re.search(rf"\b{key}\b", _formulas_in(table))
            require(is_read, f"{name}: no formula reads {key}; as a key it belongs above the first [table]")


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


def _exact(text: str) -> str:
    return exactly(parse_number(text.replace("_", "")))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _names_files(key: str, item: Any) -> bool:
    return key == "networks" or (key == "controller" and isinstance(item, str))


def _as_text(value: Any) -> Any:
    """Numbers become formulas, and runs of white space single spaces."""
    if isinstance(value, dict):
        return {key: item if _names_files(key, item) else _as_text(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_text(item) for item in value]
    return " ".join(str(value).split()) if type(value) in (int, str) else value
