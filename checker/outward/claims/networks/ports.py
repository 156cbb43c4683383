"""Holds each model to what the query declares of it, port by port, and lowers them all into one graph."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod

import numpy as np

from outward.claims.networks.arithmetic import Arithmetic, Runtime
from outward.claims.networks.lowering import Lowering, input_size
from outward.claims.networks.model import Model
from outward.claims.networks.property import Network, Property, Shape
from outward.claims.networks.rankings import Softmax, softmaxes
from outward.errors import at, require
from outward.kernel.graph.nodes import Node


def models_as_declared(models: Sequence[Model], spec: Property) -> list[Model]:
    """One for each network, with the hidden nodes that the query declares among its outputs.

    `models` holds one for each network that is not equal to an earlier one.
    """
    networks = spec.declared_networks()
    needed = sum(network.equal_to is None for network in networks) if networks else 1
    require(len(models) == needed, f"the property is about {needed} models, not {len(models)}")
    unused, own = iter(models), list[Model]()
    for number, network in enumerate(networks):
        require(network.equal_to is None or 0 <= network.equal_to < number, "equal_to must name an earlier network")
        own.append(next(unused) if network.equal_to is None else own[network.equal_to])
    declared = [_as_declared(model, network) for model, network in zip(own, networks, strict=True)] or [models[0]]
    inputs = sum(map(input_size, declared))
    require(inputs == spec.inputs, f"the model has {inputs} inputs, the property {spec.inputs}")
    return declared


def lower_networks(
    models: list[Model], spec: Property, x: Node, arithmetic: Arithmetic, runtime: Runtime | None
) -> tuple[Node, list[Softmax]]:
    """The results of all of `models_as_declared`, each of which reads its own stretch of x; and their softmaxes."""
    networks, results, start = spec.declared_networks(), list[Node](), 0
    distributions = []
    for number, model in enumerate(models):
        stop = start + input_size(model)
        lowering = Lowering(model, x.graph.gather(x, np.arange(start, stop)), arithmetic, runtime)
        result = lowering.output()
        distributions += softmaxes(lowering, spec.inputs + sum(earlier.size for earlier in results))
        if networks:
            _require_results(networks[number], model.outputs, lowering.ports())
        results.append(result)
        start = stop
    output = x.graph.concat(results)
    require(output.size == spec.outputs, f"the model has {output.size} outputs, the property {spec.outputs}")
    return output, distributions


def fits(declared: Shape, actual: Sequence[int]) -> bool:
    """Whether an index can mean only one element: the shapes agree but for axes of size 1, or one of them is flat."""
    ours, theirs = ([size for size in shape if size != 1] for shape in (declared, actual))
    return ours == theirs or (min(len(ours), len(theirs)) == 1 and prod(ours) == prod(theirs))


def _place(network: Network) -> str:
    return f"network {network.name[:40]!r}" if network.name else "the network"


def _as_declared(model: Model, network: Network) -> Model:
    with at(_place(network)):
        outputs = sum(result.hidden is None for result in network.results)
        for kind, declared, actual in (
            ("input", len(network.inputs), len(model.inputs)),
            ("output", outputs, len(model.outputs)),
        ):
            require(declared == actual, f"the query declares {declared} {kind} tensors, and the model has {actual}")
        for number, (shape, port) in enumerate(zip(network.inputs, model.inputs, strict=True), 1):
            _require_fit(f"input {number} ({port.name[:40]!r})", shape, port.shape)
        computed = {name for layer in model.layers for name in layer.outputs} | model.tensors.keys()
        for result in network.results:
            if result.hidden is not None:
                require(result.hidden in computed, f"no node of the model has the output {result.hidden[:200]!r}")
    following = iter(model.outputs)
    return replace(model, outputs=[next(following) if r.hidden is None else r.hidden for r in network.results])


def _require_results(network: Network, names: list[str], ports: Sequence[tuple[Sequence[int], str]]) -> None:
    with at(_place(network)):
        for result, name, (shape, element_type) in zip(network.results, names, ports, strict=True):
            port = f"the {'output' if result.hidden is None else 'hidden node'} {name[:40]!r}"
            _require_fit(port, result.shape, shape)
            declared = result.element_type[:40]
            require(declared in ("real", element_type), f"{port} is {element_type}, and the query declares {declared}")


def _require_fit(port: str, declared: Shape, actual: Sequence[int]) -> None:
    require(
        fits(declared, actual),
        f"{port} has the shape {list(actual)}, and the query declares {list(declared)}; "
        "a query declares the model's tensors in the model's order",
    )
