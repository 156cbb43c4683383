"""What a call reads: the user's question with its files, and a certificate that the checker has just judged."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from outward import Report
from outward.interface.certificates import Certificate, Demands, OwnFiles, digest, parse_certificate
from outward.interface.commands import PathLike, at, read_text, require
from outward.interface.readers import Options

QUESTION_KEYWORDS = tuple(field.name for field in fields(Options))


def as_demands(model: Any, question: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords with which `outward.check` demands the very claim that a search is to make.

    A search applies no gate. To pass over `at_least` would let a poor result look as if it had met one.
    """
    gates = {field.name for field in fields(Demands)}.difference(QUESTION_KEYWORDS)
    for name in question:
        require(name not in gates, f"{name} is no option of a search; give it to outward.check, with the certificate")
        require(name in QUESTION_KEYWORDS, f"there is no option {name!r}")
    return {**question, "model": model}


def files_among(demands: Mapping[str, Any]) -> list[PathLike]:
    """Those that the keywords of `outward.check` name."""
    named: list[Any] = []
    for given in map(demands.get, ("model", "spec", "system", "data", "features", "box")):
        named += given.values() if isinstance(given, dict) else given if isinstance(given, list | tuple) else [given]
    return [each for each in named if isinstance(each, str | os.PathLike)]


def file_names(paths: Iterable[PathLike]) -> str:
    """For a certificate's provenance, which should not give away the user's folders."""
    return ", ".join(Path(path).name for path in paths)


def checked_certificate(report: Report, own: OwnFiles) -> Certificate:
    """The one that `report` is about, with all that it names by hash taken from the user's files."""
    with at(report.path):
        certificate = parse_certificate(read_text(report.path))
        require(digest(certificate.claim) == report.digest, "it changed while it was checked")
        return replace(certificate, claim=own.completed(certificate.claim))
