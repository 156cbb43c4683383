"""The networks and variables that a VNN-LIB file declares, numbered as a `Property` numbers them."""

import re
from dataclasses import dataclass, replace
from math import prod

import numpy as np

from outward.claims.networks.property import Network, Result, Shape
from outward.errors import require
from outward.formats.s_expressions import SExpression, shown

MAX_VARIABLES = 2**22
MAX_NETWORKS = 64
NUMBER_TYPES = ("real", "float16", "float32", "float64")
INTEGER_TYPES = ("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")  # of results alone
ROLES = ("declare-input", "declare-hidden", "declare-output")  # in the order that they must come in
RELATIONS = ("equal-to", "isomorphic-to")
NETWORK_NAME = re.compile(r"[A-Za-z][\w-]{0,199}", re.ASCII)
_SCALAR = re.compile(r"[XY]_(?:0|[1-9][0-9]{0,8})")
_TENSOR = re.compile(r"([A-Za-z]\w*)(?:\[((?:[0-9]{1,9}(?:,[0-9]{1,9}){0,15})?)\])?", re.ASCII)
_QUOTED = re.compile(r'"(?:[^"\\]|\\.)++"')
_ESCAPES = {"n": "\n", "t": "\t"}


@dataclass(frozen=True)
class Tensor:
    """One declaration inside a network."""

    name: str
    role: str
    element_type: str
    shape: Shape
    hidden: str | None  # the ONNX name of a hidden node
    start: int = 0  # its first variable

    @property
    def is_input(self) -> bool:
        return self.role == "declare-input"


class Variables:
    def __init__(self, declarations: list[SExpression]) -> None:
        self.inputs = self.outputs = 0
        self.element_type = "real"
        self.networks: list[Network] = []
        self.tensors: dict[str, Tensor] = {}  # in the order of the file
        self._scalars: dict[str, int] = {}
        if any(form[0] == "declare-network" for form in declarations):
            for form in declarations:
                self._declare_network(form)
            self._number_tensors()
        else:
            self._declare_scalars(declarations)
        require(self.inputs and self.outputs, "it must declare inputs and outputs")

    def number(self, word: str) -> int | None:
        """None unless the word is a declared variable, with indices in range."""
        if not self.tensors:
            return self._scalars.get(word)
        if not (match := _TENSOR.fullmatch(word)) or match[1] not in self.tensors:
            return None
        tensor, indices, place = self.tensors[match[1]], _numbers(match[2]), 0
        if len(indices) != len(tensor.shape):
            return None
        for index, size in zip(indices, tensor.shape, strict=True):
            if index >= size:
                return None
            place = place * size + index
        return tensor.start + place

    def name(self, number: int) -> str:
        """Of an input, as the file spells it."""
        for tensor in self.tensors.values():
            if tensor.start <= number < tensor.start + prod(tensor.shape):
                index = np.unravel_index(number - tensor.start, tensor.shape)
                return tensor.name + (str(list(map(int, index))) if tensor.shape else "")
        return f"X_{number}"

    def type_of(self, word: str) -> str | None:
        """None unless the word names a tensor."""
        tensor = self.tensors.get(word.partition("[")[0])
        return tensor.element_type if tensor else None

    def _declare_scalars(self, declarations: list[SExpression]) -> None:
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
        self._scalars = {name: i for i, name in enumerate(names)}

    def _declare_network(self, form: SExpression) -> None:
        if form[0] != "declare-network":
            raise form.error("a file that declares a network declares its variables inside it")
        name, parts = form[1] if form[1:] else None, form[2:]
        named = isinstance(name, str) and NETWORK_NAME.fullmatch(name)
        if not named or not all(isinstance(part, SExpression) and part for part in parts):
            raise form.error("a network needs a name, then its inputs and outputs")
        if any(network.name == name for network in self.networks):
            raise form.error(f"{name} is declared twice")
        if len(self.networks) == MAX_NETWORKS:
            raise form.error(f"there are more than {MAX_NETWORKS} networks")
        relation = parts.pop(0) if parts and parts[0][0] in RELATIONS else None
        tensors = [self._declare_tensor(part) for part in parts]
        order = [ROLES.index(tensor.role) for tensor in tensors]
        for part, before, after in zip(parts[1:], order, order[1:], strict=False):
            if after < before:
                raise part.error("inputs must come before hidden nodes, and those before outputs")
        if not tensors or not tensors[0].is_input or tensors[-1].role != "declare-output":
            raise form.error("a network must declare inputs and outputs")
        inputs = tuple(tensor.shape for tensor in tensors if tensor.is_input)
        results = tuple(Result(t.shape, t.element_type, t.hidden) for t in tensors if not t.is_input)
        network = Network(form[1], inputs, results)
        self.networks.append(self._related(network, relation) if relation else network)

    def _related(self, network: Network, relation: SExpression) -> Network:
        """An isomorphic network has a model of its own, and nothing rests on how like the other it is."""
        names = [earlier.name for earlier in self.networks]
        if len(relation) != 2 or relation[1] not in names:
            raise relation.error(f"{shown(relation)} must name an earlier network")
        number = names.index(relation[1])
        other = self.networks[number]
        if _ports(network) != _ports(other):
            raise relation.error(f"its inputs and outputs must have the shapes of those of {other.name}")
        if relation[0] == "isomorphic-to":
            return network
        return replace(network, equal_to=number if other.equal_to is None else other.equal_to)

    def _declare_tensor(self, form: SExpression) -> Tensor:
        tensor = _tensor(form)
        if tensor.name in self.tensors:
            raise form.error(f"{tensor.name} is declared twice")
        kind = tensor.element_type
        if kind not in NUMBER_TYPES and (tensor.is_input or kind not in INTEGER_TYPES):
            known = f"{', '.join(NUMBER_TYPES)}, and integers for what a network computes"
            raise form.error(f"{tensor.name} is {kind[:40]}; the element types are {known}")
        if self.tensors and (kind == "real") != (self.element_type == "real"):
            raise form.error(f"{tensor.name} is {kind}; the element types must be all real, or none of them")
        if kind in NUMBER_TYPES and (not self.tensors or self.element_type == "float32"):
            self.element_type = kind  # so it is float32 only if every float is
        if tensor.is_input:
            self.inputs += prod(tensor.shape)
        else:
            self.outputs += prod(tensor.shape)
        if self.inputs + self.outputs > MAX_VARIABLES:
            raise form.error(f"there are more than {MAX_VARIABLES:,} variables")
        self.tensors[tensor.name] = tensor
        return tensor

    def _number_tensors(self) -> None:
        start = 0
        for tensor in sorted(self.tensors.values(), key=lambda tensor: not tensor.is_input):
            self.tensors[tensor.name] = replace(tensor, start=start)
            start += prod(tensor.shape)


def _tensor(form: SExpression) -> Tensor:
    role = form[0]
    if role not in ROLES:
        raise form.error(f"{shown(form)} is not an input, a hidden node or an output")
    if form[3:] == ["initialized"]:
        raise form.error("an input with an initializer is a constant of the model; leave its declaration out")
    is_hidden = role == "declare-hidden"
    if len(form) == 3 + is_hidden and all(isinstance(word, str) for word in form):
        name, typed = _TENSOR.fullmatch(form[1]), _TENSOR.fullmatch(form[2])
        quoted = not is_hidden or _QUOTED.fullmatch(form[3])
        if name and name[2] is None and typed and typed[2] is not None and 0 not in _numbers(typed[2]) and quoted:
            hidden = re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), form[3][1:-1]) if is_hidden else None
            return Tensor(name[1], role, "real" if typed[1] == "Real" else typed[1], _numbers(typed[2]), hidden)
    example = 'H float32 [1, 5] "onnx_name"' if is_hidden else "X float32 [1, 5]"
    raise form.error(f"it must be like ({role} {example})")


def _ports(network: Network) -> tuple[tuple[Shape, ...], list[Shape]]:
    return network.inputs, [result.shape for result in network.results if result.hidden is None]


def _numbers(text: str | None) -> Shape:
    return tuple(map(int, text.split(","))) if text else ()
