"""Which of the user's ONNX files each network of a query runs."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from outward.certificate.document import same_text
from outward.claims.networks.model import Model
from outward.claims.networks.property import Network
from outward.errors import InputError, require
from outward.files import PathLike
from outward.formats.onnx_file import OnnxFile, read_onnx
from outward.formats.vnnlib_variables import NETWORK_NAME

# One file; or several, in the order of the query's networks, or each as NAME=PATH; or a table from names to files.
Models = PathLike | Sequence[PathLike] | Mapping[str, PathLike]


class NamedPath(NamedTuple):
    name: str | None
    path: PathLike


def named_paths(models: Models) -> list[NamedPath]:
    given: list[Any] = list(models.values()) if isinstance(models, Mapping) else [models]
    given = list(models) if isinstance(models, list | tuple) else given
    for model in given:
        advice = f"a model is the path of an ONNX file, not a {type(model).__name__}; export it to ONNX first"
        require(isinstance(model, str | os.PathLike), advice)
    if isinstance(models, Mapping):
        return [NamedPath(*item) for item in models.items()]
    found = []
    for model in given:
        name, sign, path = os.fspath(model).partition("=")
        is_named = sign and NETWORK_NAME.fullmatch(name) and not os.path.exists(model)  # as eps=0.1.onnx may
        found.append(NamedPath(name, path) if is_named and os.path.exists(path) else NamedPath(None, model))
    return found


@dataclass(frozen=True)
class ModelFiles:
    names: list[str | None]
    files: list[OnnxFile]

    @staticmethod
    def read(models: Models) -> "ModelFiles":
        given = named_paths(models)
        require(given, "give a model")
        return ModelFiles([each.name for each in given], [read_onnx(each.path) for each in given])

    def for_networks(self, networks: Sequence[Network]) -> list[OnnxFile]:
        """One for each network that is not equal to an earlier one. Those may be given too, but as the same model."""
        if not networks or not networks[0].name:  # one network, whose name a certificate does not keep
            require(len(self.files) == 1, f"there is one network, and {len(self.files)} models are given")
            return self.files
        files = self._by_name(networks)
        own = []
        for network in networks:
            if network.equal_to is None:
                require(network.name in files, f"the network {network.name} needs a model; give {network.name}=FILE")
                own.append(files[network.name])
            elif network.name in files:
                require(0 <= network.equal_to < len(networks), "equal_to must name an earlier network")
                first = networks[network.equal_to].name
                pair = (files[name].model(network.inputs) for name in (first, network.name))
                same = first in files and same_text(*pair)
                require(same, f"{network.name} is equal-to {first}, but {files[network.name].path} is another model")
        return own

    def models(self, networks: Sequence[Network], inputs: int) -> list[Model]:
        """With the dynamic axes that a query fixes: by its networks' shapes, or else by its number of inputs."""
        files, own = self.for_networks(networks), [network for network in networks if network.equal_to is None]
        if not networks:
            return [files[0].model(size=inputs)]
        return [file.model(shapes=network.inputs) for file, network in zip(files, own, strict=True)]

    def _by_name(self, networks: Sequence[Network]) -> dict[str, OnnxFile]:
        declared = [network.name for network in networks]
        require(len(set(declared)) == len(declared), "two networks have one name")
        if not any(self.names):
            own = [network.name for network in networks if network.equal_to is None]
            advice = f"give one for each of {', '.join(own)}, in that order or as NAME=FILE"
            require(len(self.files) in (len(own), len(declared)), f"{len(self.files)} models are given; {advice}")
            return dict(zip(own if len(self.files) == len(own) else declared, self.files, strict=True))
        files = {}
        for name, file in zip(self.names, self.files, strict=True):
            if name is None:
                raise InputError(f"{file.path} has no name, and other models do; write each as NAME=FILE")
            require(name in declared, f"there is no network {name!r}; the networks are {', '.join(declared)}")
            require(name not in files, f"the network {name} is given two models")
            files[name] = file
        return files
