"""Copies an ONNX graph's nodes into one list of layers, with local functions and the branches of If written out."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

from outward.claims.networks.model import MAX_LAYERS, ML, Layer, describe
from outward.errors import at, require
from outward.formats.onnx_declarations import Declaration, declaration
from outward.formats.onnx_values import STRING, WIDENED, attribute, constant, text

DEFAULT_DOMAINS = ("", "ai.onnx")
MAX_NESTING = 32
MAX_DECLARATIONS = 4 * MAX_LAYERS


@dataclass
class Scope:
    """Where a node stands: in the main graph, in a branch, or in one call of a function."""

    prefix: str = ""  # before each name that is defined here
    names: dict[str, str] = field(default_factory=dict)
    outer: "Scope | None" = None  # a branch may read the names around it
    arguments: dict[str, Any] = field(default_factory=dict)  # the attributes of the call
    depth: int = 0

    def read(self, name: str) -> str:
        if text(name) in self.names:
            return self.names[name]
        return self.outer.read(name) if self.outer else name and self.prefix + name

    def define(self, name: str) -> str:
        return self.names.setdefault(text(name), name and self.prefix + name)


def operator_name(node: Any) -> str:
    """Outside the default domain, the domain comes first."""
    require("." not in text(node.op_type), "its operator's name holds a dot")
    return node.op_type if node.domain in DEFAULT_DOMAINS else f"{text(node.domain)}.{node.op_type}"


def versions(owner: Any) -> set[int]:
    """Those of the default domain that a model or a function imports."""
    return {entry.version for entry in owner.opset_import if entry.domain in DEFAULT_DOMAINS}


class Nodes:
    """`layers`, the `stored` tensors and `declared` shapes that they may read, and the operators not `supported`."""

    def __init__(self, proto: Any, supported: frozenset[str]) -> None:
        self.layers: list[Layer] = []
        self.stored: list[tuple[str, Any]] = []
        self.declared: list[Declaration] = []
        self.unsupported: list[str] = []
        self._supported, self._visited, self._declarations = supported, 0, 0
        self._versions = versions(proto)
        self._strings: dict[str, list[str]] = {}
        self._functions = {(f.domain, f.name, f.overload): f for f in proto.functions}
        standard = any(f.domain in (*DEFAULT_DOMAINS, ML.rstrip(".")) for f in proto.functions)
        require(not standard, "it redefines a standard operator")
        require(len(self._functions) == len(proto.functions), "it defines a function twice")
        self._graph(proto.graph, Scope())
        self._require_widened_only_in_storage()

    def _graph(self, graph: Any, scope: Scope) -> None:
        for tensor in graph.initializer:
            self._store(scope.define(tensor.name), tensor)
        for tensor in graph.sparse_initializer:
            self._store(scope.define(tensor.values.name), tensor)
        self._nodes(graph.node, scope)
        self._declare([*graph.input, *graph.value_info, *graph.output], scope)

    def _declare(self, values: Any, scope: Scope) -> None:
        self._declarations += len(values)
        require(self._declarations <= MAX_DECLARATIONS, f"the model declares more than {MAX_DECLARATIONS:,} shapes")
        self.declared += filter(None, (declaration(scope.read(value.name), value) for value in values))

    def _store(self, name: str, tensor: Any) -> None:
        self.stored.append((name, tensor))
        if getattr(tensor, "data_type", None) == STRING:
            self._strings[name] = [text(label) for label in tensor.string_data]

    def _nodes(self, nodes: Any, scope: Scope) -> None:
        self._visited += len(nodes)
        require(self._visited <= MAX_LAYERS, f"the model has more than {MAX_LAYERS:,} nodes")
        require(scope.depth <= MAX_NESTING, f"functions and branches are nested more than {MAX_NESTING} deep")
        for number, node in enumerate(nodes):
            with at(describe(number, node.name, node.op_type)):
                self._node(node, scope)

    def _node(self, node: Any, scope: Scope) -> None:
        op, attributes = operator_name(node), _attributes(node, scope)
        reads, writes = [scope.read(name) for name in node.input], [scope.define(name) for name in node.output]
        layer = Layer(op, text(node.name), reads, writes, {})
        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            self._call(function, layer, attributes, scope)
        elif op == "Constant":
            require(len(attributes) == len(writes) == 1 and not reads, "it needs one value and one output")
            self._store(writes[0], constant(*attributes.popitem()))
        elif op == "If":
            self._branches(layer, attributes, scope)
        elif op in self._supported:
            self.layers.append(self._plain(layer, attributes))
        else:
            self.unsupported.append(op)

    def _plain(self, layer: Layer, attributes: dict[str, Any]) -> Layer:
        """A layer holds no tensor, NaN or tensor of strings, so three operators take an equivalent form."""
        if layer.op == "ConstantOfShape" and "value" in attributes:
            name = f"{self._prefix()}value"
            self._store(name, constant("value", attributes.pop("value")))
            layer = replace(layer, inputs=[*layer.inputs, name])
        elif layer.op == f"{ML}Imputer" and math.isnan(getattr(attributes.get("replaced_value_float"), "f", 0)):
            return replace(layer, op="Identity")  # a claim is about numbers, so none is missing
        elif layer.op == f"{ML}ArrayFeatureExtractor" and layer.inputs and layer.inputs[0] in self._strings:
            labels = self._strings[layer.inputs[0]]
            table: dict[str, Any] = {"keys_int64s": list(range(len(labels))), "values_strings": labels}
            return Layer(f"{ML}LabelEncoder", layer.name, layer.inputs[1:], layer.outputs, table)
        return replace(layer, attributes={name: attribute(a) for name, a in attributes.items()})

    def _prefix(self) -> str:
        """A new one for each use. Lowering refuses a name that the file has too."""
        self._visited += 1
        return f"#{self._visited}/"

    def _call(self, function: Any, call: Layer, attributes: dict[str, Any], scope: Scope) -> None:
        fitting = len(call.inputs) <= len(function.input) and len(call.outputs) <= len(function.output)
        require(fitting, "it has more inputs or outputs than its function")
        require(versions(function) <= self._versions, "its function uses another version of the operators")
        names = dict.fromkeys(function.input, "") | dict(zip(function.input, call.inputs, strict=False))
        defaults = {a.name: a for a in function.attribute_proto}
        inner = Scope(self._prefix(), names, None, defaults | attributes, scope.depth + 1)
        self._nodes(function.node, inner)
        self._declare(function.value_info, inner)
        self._copy([inner.read(name) for name in function.output], call)

    def _branches(self, choice: Layer, attributes: dict[str, Any], scope: Scope) -> None:
        """An If layer says how many of the layers after it are its `then` branch, and how many its `else` branch."""
        require(attributes.keys() == {"then_branch", "else_branch"}, "it needs two branches")
        marker = Layer("If", choice.name, choice.inputs, [], {})
        self.layers.append(marker)
        for branch in ("then", "else"):
            graph, start = attributes[f"{branch}_branch"].g, len(self.layers)
            require(not graph.input and len(graph.output) == len(choice.outputs), "a branch does not fit its outputs")
            inner = Scope(self._prefix(), {}, scope, scope.arguments, scope.depth + 1)
            self._graph(graph, inner)
            self._copy([inner.read(value.name) for value in graph.output], choice)
            marker.attributes[branch] = len(self.layers) - start

    def _copy(self, results: list[str], layer: Layer) -> None:
        pairs = [pair for pair in zip(results, layer.outputs, strict=False) if pair[1]]
        self._visited += len(pairs)
        self.layers += [Layer("Identity", layer.name, [result], [name], {}) for result, name in pairs]

    def _require_widened_only_in_storage(self) -> None:
        """Arithmetic in a type that is held as a wider one would round, or wrap, unseen."""
        widened = {name for name, tensor in self.stored if getattr(tensor, "data_type", None) in WIDENED}
        for layer in self.layers:
            free = {"Cast": (0,), "CastLike": (0,), "DequantizeLinear": (0, 2)}.get(layer.op, ())
            for place, name in enumerate(layer.inputs):
                if name in widened:
                    require(place in free, f"tensor {name!r}: its type is only read by Cast and DequantizeLinear")


def _attributes(node: Any, scope: Scope) -> dict[str, Any]:
    """In a function, an attribute may stand for one of the call's, and is left out if that is."""
    require(len({text(a.name) for a in node.attribute}) == len(node.attribute), "an attribute is given twice")
    require(scope.depth or not any(a.ref_attr_name for a in node.attribute), "an attribute refers to no function")
    given = {a.name: scope.arguments.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
    return {name: a for name, a in given.items() if a is not None}
