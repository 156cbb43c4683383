"""A claim in full, for a person to read. No verdict rests on this file."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from outward.claims.claim import exactly
from outward.claims.networks.arithmetic import arithmetic_in_words, executions_in_words
from outward.claims.networks.dataset import DatasetClaim
from outward.claims.networks.model import Model
from outward.claims.networks.network import NetworkClaim
from outward.claims.systems.stochastic import SystemClaim

AnyClaim = NetworkClaim | DatasetClaim | SystemClaim


def explanation(claim: AnyClaim) -> dict[str, list[str]]:
    duties = Counter(each.name for each in claim.obligations if not each.optional)
    return {
        "states": list(_stated(claim, "", claim)),
        "must show that": [name + f" ({count} times)" * (count > 1) for name, count in duties.items()],
        "assumes that": assumptions(claim),
    }


def assumptions(claim: AnyClaim) -> list[str]:
    found = ["the checker is correct, its float64 arithmetic follows IEEE 754, and its matrix products are classical"]
    if isinstance(claim, SystemClaim):
        if claim.system.learned:
            found.append("the learned model stands for the plant; nothing is proved of the plant itself")
        found.append("the equations, with any network in them read over the reals, describe the system in the region")
        if claim.system.controls:
            found.append("the controller, read over the reals, is given the exact state, and acts with no delay")
        if claim.system.sampled:
            found.append("each sample is taken exactly on time, from time 0, and takes effect at once")
        if claim.system.disturbances:
            found.append("each disturbance stays in its range, and does not foresee the noise")
        if claim.system.step is not None:
            noises = ["the noises are independent, of one another and from step to step"] * bool(claim.system.noise)
            return [*found, *noises, "only the states at the steps matter, and the parameters are constant"]
        if claim.system.claim.kind in ("stability", "safety"):
            found.append("time is in seconds, where the report speaks of a minute, an hour or a year")
        return [*found, "a solution exists, its Brownian motions are independent, and its parameters are constant"]
    covered = executions_in_words(claim.arithmetic, claim.runtime).removesuffix(".")
    found.append(f"the network is evaluated {arithmetic_in_words(claim.arithmetic)}{'.' * bool(covered)}{covered}")
    if isinstance(claim, DatasetClaim):
        found.append("the images and labels that the author chose are the ones that matter; no other image is covered")
    return found


def model_in_words(model: Model) -> str:
    operators = ", ".join(f"{count} {op}" for op, count in Counter(layer.op for layer in model.layers).items())
    shapes, weights = [port.shape for port in model.inputs], sum(tensor.size for tensor in model.tensors.values())
    return f"{operators}; {weights:,} stored numbers; inputs of shape {', '.join(map(str, shapes))}"


def _stated(value: Any, place: str, claim: AnyClaim) -> Iterator[str]:
    if isinstance(claim, NetworkClaim) and place.endswith(".alternatives"):
        for each in value:
            yield f"{place}: unsafe if {claim.property_words.alternative(each)}"
    elif isinstance(value, dict) or (is_dataclass(value) and not isinstance(value, Model)):
        items = (
            value if isinstance(value, dict) else {field.name: getattr(value, field.name) for field in fields(value)}
        )
        for name, item in items.items():
            yield from _stated(item, f"{place}.{name}".lstrip("."), claim)
    elif isinstance(value, tuple) and any(is_dataclass(item) or isinstance(item, tuple) for item in value):
        for number, item in enumerate(value):
            yield from _stated(item, f"{place}[{number}]", claim)
    elif value is not None and (text := _text(value)):
        yield f"{place}: {text}"


def _text(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of shape {list(value.shape)}"
    if isinstance(value, tuple):
        return ", ".join("no end" if item is None else _text(item) for item in value)
    return (
        model_in_words(value) if isinstance(value, Model) else exactly(value) if type(value) is Fraction else str(value)
    )
