"""The variables that a VNN-LIB file declares, numbered from the inputs to the outputs."""

import re
from math import prod

import numpy as np

from outward.errors import require
from outward.formats.s_expressions import Form

MAX_VARIABLES = 2**22
ELEMENT_TYPES = {"real": "real", "Real": "real", "float32": "float32", "float64": "float64"}
_SCALAR = re.compile(r"[XY]_(?:0|[1-9][0-9]{0,8})")
_TENSOR = re.compile(r"([A-Za-z]\w*)(?:\[((?:[0-9]{1,9}(?:,[0-9]{1,9}){0,15})?)\])?", re.ASCII)
Shape = tuple[int, ...]


class Variables:
    def __init__(self, declarations: list[Form]) -> None:
        self.inputs = self.outputs = 0
        self.element_type = "real"
        self.input_shapes: list[Shape] = []
        self.output_shapes: list[Shape] = []
        self.scalars: dict[str, int] = {}
        self._tensors: dict[str, tuple[int, Shape]] = {}
        networks = [form for form in declarations if form[0] == "declare-network"]
        if networks and len(declarations) > 1:
            raise declarations[1].error("only one network, and no other declaration beside it, is supported")
        if networks:
            self._declare_network(networks[0])
        else:
            self._declare_scalars(declarations)
        require(self.inputs and self.outputs, "it must declare inputs and outputs")

    def _declare_scalars(self, declarations: list[Form]) -> None:
        declared = set()
        for form in declarations:
            rest = ["Real"] if form[0] == "declare-const" else [[], "Real"]
            if form[2:] != rest or not isinstance(form[1], str) or not _SCALAR.fullmatch(form[1]):
                raise form.error("a declaration must be like (declare-const X_0 Real), of some X_i or Y_i")
            if form[1] in declared:
                raise form.error(f"{form[1]} is declared twice")
            declared.add(form[1])
        self.inputs = sum(name[0] == "X" for name in declared)
        self.outputs = len(declared) - self.inputs
        names = [f"X_{i}" for i in range(self.inputs)] + [f"Y_{i}" for i in range(self.outputs)]
        missing = [name for name in names if name not in declared]
        require(not missing, f"{''.join(missing[:1])} is not declared, though a later variable is")
        self.scalars = {name: i for i, name in enumerate(names)}

    def _declare_network(self, network: Form) -> None:
        if len(network) < 2 or not isinstance(network[1], str) or not all(isinstance(f, Form) for f in network[2:]):
            raise network.error("a network needs a name, then its inputs and outputs")
        for form in network[2:]:
            if form[:1] not in (["declare-input"], ["declare-output"]):
                raise form.error("only inputs and outputs are supported: no hidden nodes and no second network")
            words = len(form) == 3 and all(isinstance(word, str) for word in form)
            name, typed = (_TENSOR.fullmatch(form[1]), _TENSOR.fullmatch(form[2])) if words else (None, None)
            if not name or not typed or name[2] is not None or typed[2] is None or 0 in (shape := _numbers(typed[2])):
                raise form.error(f"it must be like ({form[0]} X float32 [1, 5]), with no option")
            if typed[1] not in ELEMENT_TYPES or (self._tensors and ELEMENT_TYPES[typed[1]] != self.element_type):
                raise form.error("the element types must be all real, all float32 or all float64")
            if name[1] in self._tensors:
                raise form.error(f"{name[1]} is declared twice")
            if form[0] == "declare-input" and self.outputs:
                raise form.error("inputs must come before outputs")
            if self.inputs + self.outputs + prod(shape) > MAX_VARIABLES:
                raise form.error(f"there are more than {MAX_VARIABLES:,} variables")
            self.element_type = ELEMENT_TYPES[typed[1]]
            self._tensors[name[1]] = (self.inputs + self.outputs, shape)
            (self.input_shapes if form[0] == "declare-input" else self.output_shapes).append(shape)
            if form[0] == "declare-input":
                self.inputs += prod(shape)
            else:
                self.outputs += prod(shape)

    def number(self, word: str) -> int | None:
        """None unless the word is a declared variable, with indices in range."""
        if not self._tensors or not (match := _TENSOR.fullmatch(word)) or match[1] not in self._tensors:
            return self.scalars.get(word)
        (start, shape), indices, place = self._tensors[match[1]], _numbers(match[2]), 0
        if len(indices) != len(shape) or any(i >= size for i, size in zip(indices, shape, strict=True)):
            return None
        for i, size in zip(indices, shape, strict=True):
            place = place * size + i
        return start + place

    def input_name(self, number: int) -> str:
        for name, (start, shape) in self._tensors.items():
            if number < start + prod(shape):
                return name + (str(list(map(int, np.unravel_index(number - start, shape)))) if shape else "")
        return f"X_{number}"


def _numbers(text: str | None) -> Shape:
    return tuple(map(int, text.split(","))) if text else ()
