"""Writes a request as the bytes that `proofs/coq/driver/reader.ml` reads. Every number is written exactly."""

import struct
from collections.abc import Callable, Collection
from fractions import Fraction
from typing import Any

import numpy as np

from outward.proved.scalars import Affine, Apply, Maximum, Noise, Number, Numbers, Pi, Product, Scalar, Statement

VERSION = "outward 2"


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

    def node(self, node: Scalar) -> None:
        self.text(type(node).__name__.lower())
        match node:
            case Affine(operands, weights, _) | Noise(operands, weights):
                self.wholes(operands)
                self.rationals(weights)
                for number in node[2:]:
                    self.rational(number)
            case Product(operands) | Maximum(operands):
                self.whole(*operands)
            case Apply(operands, name, exponent):
                self.function(name, exponent)
                self.whole(*operands)
            case Pi():
                pass

    def statement(self, statement: Statement) -> None:
        self.whole(statement.inputs)
        self.each(statement.nodes, self.node)
        self.wholes(statement.equations)
        self.whole(len(statement.boxes))
        for lower, upper in statement.boxes:
            self.rationals(lower)
            self.rationals(upper)
        self.each(statement.alternatives, lambda terms: self.each(terms, lambda term: self.whole(*term)))


def request(kind: str, statement: Statement) -> Request:
    written = Request()
    written.text(VERSION)
    written.text(kind)
    written.statement(statement)
    return written
