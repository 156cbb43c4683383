"""Writes a request as the bytes that `proofs/coq/driver/reader.ml` reads. Every number is written exactly."""

import struct
from collections.abc import Callable, Collection, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from outward.errors import require
from outward.kernel.arithmetic.rounding import Array

Number = Fraction | float | int
Numbers = Array | Sequence[Number]


class Request(bytearray):
    def whole(self, *numbers: int) -> None:
        """Also for flags."""
        self += struct.pack(f"<{len(numbers)}q", *numbers)

    def text(self, text: str | bytes) -> None:
        data = text.encode() if isinstance(text, str) else text
        self.whole(len(data))
        self += data

    def each(self, items: Collection[Any], write: Callable[[Any], None]) -> None:
        self.whole(len(items))
        for item in items:
            write(item)

    def wholes(self, numbers: Any) -> None:
        require(np.abs(numbers).max(initial=0) < 2**31, "an index is too large for the proved checker")
        self._packed(np.asarray(numbers, "<i4"))

    def floats(self, numbers: Any) -> None:
        self._packed(np.asarray(numbers, "<f8"))

    def _packed(self, numbers: np.ndarray) -> None:
        self.whole(numbers.size)
        self += numbers.tobytes()

    def rational(self, number: Number) -> None:
        self.text("{:#x}/{:#x}".format(*Fraction(number).as_integer_ratio()))

    def rationals(self, numbers: Numbers) -> None:
        packed = isinstance(numbers, np.ndarray) and numbers.dtype.kind == "f"
        self.whole(packed)
        if packed:
            self.floats(numbers)
        else:
            self.each(numbers, self.rational)

    def function(self, name: str, exponent: int) -> None:
        self.text(name)
        if name == "power":
            self.whole(exponent)
