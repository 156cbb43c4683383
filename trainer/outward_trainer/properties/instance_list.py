"""Reads a VNN-COMP `instances.csv`: the models, a property and a time limit on each row."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from outward.interface.commands import at, require
from outward.interface.readers import NUMBER, columns_headed, read_table

HEADINGS = ("(onnx|model|net)[^.]*", "(vnn|spec|prop)[^.]*", "(time|second|limit)[^.]*")  # and no file's name
_TEXT = r"""\s*(?:'([^']*)'|"([^"]*)")\s*"""
_PAIR = rf"\s*[(\[]{_TEXT},{_TEXT}[)\]]\s*"
_PAIRS = re.compile(rf"\[{_PAIR}(?:,{_PAIR})*,?\s*\]")


@dataclass(frozen=True)
class Instance:
    name: str
    model: Path | dict[str, Path]  # by the names of its networks, where it has several
    spec: Path
    seconds: float


def named_models(text: str) -> dict[str, str] | None:
    """VNN-COMP writes several networks as `[('f', 'a.onnx'), ('g', 'b.onnx')]`. None if the text is a plain path."""
    if not re.match(r"\[\s*[(\[]", text):
        return None
    require(
        _PAIRS.fullmatch(text), "write several networks as \"[('f', 'a.onnx'), ('g', 'b.onnx')]\", in double quotes"
    )
    pairs = [(name or other_name, path or other_path) for name, other_name, path, other_path in re.findall(_PAIR, text)]
    require(len(dict(pairs)) == len(pairs), "a network is given two models")
    return dict(pairs)


def read_instances(path: Path) -> list[Instance]:
    """Paths are relative to the file. A path that is absent is also looked for with `.gz` added, as VNN-COMP has it."""
    instances = []
    with at(path):
        (header, rows), columns, width = read_table(path, HEADINGS, _is_record), [0, 1, 2], 3
        if header and (named := _named_columns(header.cells)):
            columns, width = named, len(header.cells)
        require(rows, "it lists no instance; write model.onnx,property.vnnlib,seconds on each row")
        for line, row in rows:
            with at(f"line {line}"):
                whole = len(row) > max(columns) and not any(row[width:]) and all(row[i] for i in columns)
                require(whole, "write model.onnx,property.vnnlib,seconds")
                instances.append(_instance(path.parent, *(row[i] for i in columns)))
    return _with_distinct_names(instances, path.parent)


def _instance(folder: Path, models: str, spec: str, limit: str) -> Instance:
    require(NUMBER.fullmatch(limit) and float(limit) >= 0, f"the time limit {limit[:40]!r} is not a number of seconds")
    model: Path | dict[str, Path]
    if named := named_models(models):
        model = {name: _located(folder, file) for name, file in named.items()}
    else:
        model = _located(folder, models)
    stems = "+".join(dict.fromkeys(_stem(file) for _, file in _files(model)))[:100]
    return Instance(f"{stems}--{_stem(_located(folder, spec))}", model, _located(folder, spec), float(limit))


def _files(model: Path | Mapping[str, Path]) -> list[tuple[str, Path]]:
    return sorted(model.items()) if isinstance(model, Mapping) else [("", model)]


def _with_distinct_names(instances: list[Instance], folder: Path) -> list[Instance]:
    """Rows about different files, whose names would clash, all get a suffix made from their own paths."""

    def suffix(instance: Instance) -> str:
        files = [*_files(instance.model), ("", instance.spec)]
        relative = [(name, Path(os.path.relpath(file, folder)).as_posix().removesuffix(".gz")) for name, file in files]
        return "~" + hashlib.sha256(ascii(relative).encode()).hexdigest()[:12]

    suffixes = defaultdict(set)
    for instance in instances:
        suffixes[instance.name.lower()].add(suffix(instance))
    return [replace(i, name=i.name + suffix(i)) if len(suffixes[i.name.lower()]) > 1 else i for i in instances]


def _named_columns(header: list[str]) -> list[int]:
    """Those of the model, the property and the time limit, if the header names each once."""
    found = [columns_headed(pattern, header) for pattern in HEADINGS]
    return [i for (i,) in found] if all(len(each) == 1 for each in found) else []


def _is_record(row: list[str]) -> bool:
    """A row that names a file counts however bad it is, so that it is refused and not passed over as a title."""
    instance = re.search(r"\.(onnx|vnnlib)", " ".join(row), re.IGNORECASE) or (row[2:] and NUMBER.fullmatch(row[2]))
    return bool(instance) and not row[0].startswith("#")


def _located(folder: Path, name: str) -> Path:
    path = folder / name.replace("\\", "/")
    zipped = path.parent / f"{path.name}.gz"
    return zipped if not os.path.exists(path) and os.path.exists(zipped) else path


def _stem(path: Path) -> str:
    return re.sub(r"[^\w.-]", "_", Path(path.name.removesuffix(".gz")).stem)[:100]
