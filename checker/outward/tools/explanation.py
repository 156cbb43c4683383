"""A claim in full, for a person to read. No verdict rests on this file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from outward.claims.networks.arithmetic import arithmetic_in_words, executions_in_words
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.model import Model
from outward.claims.networks.network import NetworkClaim
from outward.claims.systems.claim import SystemClaim
from outward.claims.systems.system import System, Witness
from outward.claims.wording import exactly

AnyClaim = NetworkClaim | DatasetClaim | SystemClaim


def explanation(claim: AnyClaim) -> dict[str, list[str]]:
    duties = Counter(each.name for each in claim.obligations if not each.optional)
    return {
        "states": list(_stated(claim, "", claim)),
        "must show that": [name + f" ({count} times)" * (count > 1) for name, count in duties.items()],
        "assumes that": assumptions(claim),
    }


def assumptions(claim: AnyClaim) -> list[str]:
    checker = "the checker is correct, its float64 arithmetic follows IEEE 754, and its matrix products are classical"
    return [checker, *(_of_system(claim.system) if isinstance(claim, SystemClaim) else _of_network(claim))]


def _of_system(system: System) -> Iterator[str]:
    if system.learned:
        yield "the learned model stands for the plant; nothing is proved of the plant itself"
    yield "the equations, with any network in them read over the reals, describe the system in the region"
    if system.controls:
        yield "the controller, read over the reals, is given the exact state, and acts with no delay"
    if system.sampled:
        yield "each sample is taken exactly on time, from time 0, and takes effect at once"
    if system.disturbances:
        yield "each disturbance stays in its range, and does not foresee the noise"
    if system.noise:
        yield "the noises are independent, of one another and from step to step"
    if system.step is not None:
        yield "only the states at the steps matter, and the parameters are constant"
        return
    if system.claim.kind in ("stability", "safety"):
        yield "time is in seconds, where the report speaks of a minute, an hour or a year"
    yield "a solution exists, its Brownian motions are independent, and its parameters are constant"


def _of_network(claim: NetworkClaim | DatasetClaim) -> Iterator[str]:
    evaluated = f"the network is evaluated {arithmetic_in_words(claim.arithmetic)}"
    covered = executions_in_words(claim.arithmetic, claim.runtime).removesuffix(".")
    yield f"{evaluated}.{covered}" if covered else evaluated
    if isinstance(claim, DatasetClaim):
        noun = claim.noun
        yield f"the {noun}s and labels that the author chose are the ones that matter; no other {noun} is covered"


def model_in_words(model: Model) -> str:
    operators = ", ".join(f"{count} {op}" for op, count in Counter(layer.op for layer in model.layers).items())
    shapes, weights = [port.shape for port in model.inputs], sum(tensor.size for tensor in model.tensors.values())
    return f"{operators}; {weights:,} stored numbers; inputs of shape {', '.join(map(str, shapes))}"


def _stated(value: Any, place: str, claim: AnyClaim) -> Iterator[str]:
    """A line for each value in a part of the claim, after its place in the certificate."""
    if isinstance(claim, NetworkClaim) and place.endswith(".alternatives"):
        for each in value:
            yield f"{place}: unsafe if {claim.property_words.alternative(each)}"
    elif isinstance(value, dict) or (is_dataclass(value) and not isinstance(value, Model)):
        for name, item in _parts(value).items():
            yield from _stated(item, f"{place}.{name}".lstrip("."), claim)
    elif isinstance(value, tuple) and any(is_dataclass(item) or isinstance(item, tuple) for item in value):
        for number, item in enumerate(value):
            yield from _stated(item, f"{place}[{number}]", claim)
    elif value is not None and (text := _text(value)):
        yield f"{place}: {text}"


def _parts(value: Any) -> dict[str, Any]:
    """A witness has the constants of every theorem, and leaves at 0 those that its own does not read."""
    if isinstance(value, dict):
        return value
    parts = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Witness):
        return {name: part for name, part in parts.items() if part != getattr(Witness, name, None)}
    return parts


def _text(value: Any) -> str:
    match value:
        case np.ndarray():
            return f"{value.dtype} of shape {list(value.shape)}"
        case tuple():
            return ", ".join("no end" if item is None else _text(item) for item in value)
        case Model():
            return model_in_words(value)
        case Fraction():
            return exactly(value)
    return str(value)
