"""Tells before a search whether a certificate can hold its claim."""

from dataclasses import dataclass, fields, is_dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from outward.interface.certificates import MAX_SPARSE_BYTES, MAX_VALUES, Certificate, sparse_places
from outward.interface.commands import MAX_BYTES, InputError, require
from outward.interface.graphs import MAX_ELEMENTS
from outward.interface.networks import DatasetClaim


@dataclass
class Size:
    """Lower bounds, so that nothing which would fit is refused. They cost far less than encoding does."""

    values: int = 0
    bytes: int = 0
    sparse_bytes: int = 0  # of the tensors that are written without their zeros, once those are filled in

    def add(self, value: Any, place: str) -> None:
        if isinstance(value, np.ndarray):
            held = f"{value.size:,} numbers, and a certificate's tensor holds at most {MAX_ELEMENTS:,}"
            require(value.size <= MAX_ELEMENTS, f"the claim's {place} are {held}; certify it in parts")
            if place == "tensors" and sparse_places(value) is not None:
                self.sparse_bytes += value.nbytes
            else:
                self.bytes += value.nbytes * 4 // 3  # base64
        elif isinstance(value, list | tuple):
            self.values += len(value)
            if value and not isinstance(value[0], Fraction | int):
                for item in value:
                    self.add(item, place)
        elif isinstance(value, dict):
            for item in value.values():
                self.add(item, place)
        elif is_dataclass(value):
            for field in fields(value):
                self.add(getattr(value, field.name), field.name)


def require_within_limits(claim: Any) -> None:
    size, advice = Size(), "certify it in parts"
    size.add(claim, "values")
    require(size.values <= MAX_VALUES, f"the claim has more than a certificate's {MAX_VALUES:,} values; {advice}")
    fits = size.bytes <= MAX_BYTES and size.sparse_bytes <= MAX_SPARSE_BYTES
    require(fits, f"the claim takes more than a certificate's {MAX_BYTES:,} bytes; {advice}")


def is_within_limits(claim: Any) -> bool:
    try:
        require_within_limits(claim)
    except InputError:
        return False
    return True


def with_fewer_counterexamples(certificate: Certificate, written_bytes: int) -> Certificate | None:
    """If a data set's file is too large: it loses counterexamples, and none of its certified accuracy."""
    claim, excess = certificate.claim, written_bytes - MAX_BYTES
    if excess <= 0 or not isinstance(claim, DatasetClaim) or not len(claim.refuted):
        return None
    kept = slice(max(len(claim.refuted) - excess // claim.counterexamples[0].nbytes - 1, 0))
    fewer = replace(claim, refuted=claim.refuted[kept], counterexamples=claim.counterexamples[kept])
    fewer = fewer if claim.refuted_radii is None else replace(fewer, refuted_radii=claim.refuted_radii[kept])
    return replace(certificate, claim=fewer)
