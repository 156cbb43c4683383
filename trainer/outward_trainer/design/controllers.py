"""Controllers as float32 networks from the states to the controls, and the ONNX file that holds one."""

import hashlib
import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from outward.interface.certificates import canonical, parse_certificate
from outward.interface.commands import InputError, PathLike, at, read_text, require
from outward.interface.graphs import Array
from outward.interface.networks import Layer, Model, Port
from outward.interface.readers import read_model, read_system
from outward.interface.systems import System, SystemClaim
from outward_trainer.files.outputs import PRODUCER, Kind, require_writable, write_output

OPSET, IR_VERSION = 17, 8
INPUT, OUTPUT = "states", "controls"
TANH_ROOM = 1e-5  # of a control's range, which float32's tanh and its rounding cannot use up


class Builder:
    """Adds layers in turn. An operand is the name of an earlier value, or an array of weights."""

    def __init__(self, states: int) -> None:
        self.states = states
        self.layers: list[Layer] = []
        self.tensors: dict[str, Array] = {}

    def add(self, op: str, *operands: Any) -> str:
        name, inputs = f"{op.lower()}{len(self.layers)}", []
        for place, operand in enumerate(operands):
            inputs.append(operand if isinstance(operand, str) else f"{name}.{place}")
            if not isinstance(operand, str):
                self.tensors[inputs[-1]] = np.array(operand, np.float32, order="C")
        self.layers.append(Layer(op, name, inputs, [name], {}))
        return name

    def offsets(self, set_point: Array) -> str:
        """Subtracting first keeps the gains from amplifying float32's rounding of a large set-point."""
        return self.add("Sub", INPUT, set_point) if set_point.any() else INPUT

    def clipped(self, value: str, lower: Array, upper: Array) -> str:
        if np.ptp(lower) == np.ptp(upper) == 0:
            return self.add("Clip", value, lower[0], upper[0])
        return self.add("Min", upper, self.add("Max", lower, value))

    def squashed(self, value: str, lower: Array, upper: Array) -> str:
        middle, half = tanh_range(lower, upper)
        scaled = self.add("Mul", self.add("Tanh", value), half)
        return self.add("Add", scaled, middle) if middle.any() else scaled

    def model(self) -> Model:
        layers = [*self.layers[:-1], replace(self.layers[-1], outputs=[OUTPUT])]
        return Model(OPSET, "float32", [Port(INPUT, [1, self.states])], [OUTPUT], self.tensors, layers)


def tanh_range(lower: Array, upper: Array) -> tuple[Array, Array]:
    """The middle and the half-width that keep middle + half·tanh within the limits, in float32 too."""
    rounding = 4 * np.spacing(np.maximum(abs(lower), abs(upper)).astype(np.float32))
    return (lower + upper) / 2, (1 - TANH_ROOM) * (upper - lower) / 2 - rounding


def float32_inside(limit: Fraction, inward: float) -> float:
    """The float32 nearest to a limit that is not beyond it. `inward` is 1 for a lower limit, and −1 for an upper."""
    nearest = np.float32(limit)
    beyond = (Fraction(float(nearest)) - limit) * Fraction(inward) < 0
    return float(np.nextafter(nearest, np.float32(inward * np.inf)) if beyond else nearest)


def needs_design(system: System) -> bool:
    return system.controls is not None and system.controller is None


def with_some_controller(system: System) -> System:
    """So that the checker can read the rest of the system, and name any mistake as the file does."""
    if not needs_design(system):
        return system
    builder = Builder(len(system.states))
    builder.add("Gemm", INPUT, np.ones((len(system.states), len(system.controls or "u"))))
    return replace(system, controller=builder.model())


def under_controller(system: System | PathLike, controller: PathLike | None) -> System:
    """The system, with the ONNX file `controller` setting its controls."""
    stated = system if isinstance(system, System) else read_system(system)
    if controller is None:
        require(not needs_design(stated), "the system has [controls]: name an ONNX file with controller=")
        return stated
    require(needs_design(stated), "controller: it is for a system that has [controls], and no controller of its own")
    return replace(stated, controller=read_model(controller))


# The file.


def _checksum(proto: Any) -> str:
    """Of all but the text that holds it."""
    proto.ClearField("doc_string")
    digest = hashlib.sha256(proto.SerializeToString(deterministic=True)).hexdigest()[:16]
    return f"Designed by Outward, which replaces this file only while it is unchanged: {digest}"


def _is_designed(data: bytes) -> bool:
    from google.protobuf.message import DecodeError
    from onnx import ModelProto

    try:
        proto = ModelProto.FromString(data)
    except DecodeError:
        return False
    written = proto.doc_string
    return written == _checksum(proto)


CONTROLLER = Kind("an unchanged controller", _is_designed)


def controller_beside(certificate: PathLike) -> Path:
    """c.onnx, for c.json or c.json.gz."""
    path = Path(certificate)
    return path.with_name(re.sub(r"(\.json)?(\.gz)?$", "", path.name, count=1, flags=re.IGNORECASE) + ".onnx")


def require_usable_controller_file(path: PathLike, system: System, *others: PathLike) -> None:
    """Call it before the search. `others` are the command's other files."""
    require_writable(path, CONTROLLER, *others)
    if Path(path).is_file() and Path(path).stat().st_size:  # an earlier design may now be a part of the plant
        earlier = canonical(read_model(path))
        in_use = any(canonical(network) == earlier for network in system.networks.values())
        require(not in_use, f"{path}: the system's [networks] hold this controller; choose another name")


def export_controller(certificate: PathLike, path: PathLike) -> None:
    """Write the controller that a certificate holds as an ONNX file. It checks nothing: `check --model` does."""
    with at(certificate):
        claim = parse_certificate(read_text(certificate)).claim
        if not isinstance(claim, SystemClaim) or (controller := claim.witness.controller) is None:
            raise InputError("it holds no designed controller")
        require(is_ours(controller), "its controller is not one that Outward designed")
    require_usable_controller_file(path, claim.system, certificate)
    write_controller(path, controller, claim.system)


def is_ours(controller: Model) -> bool:
    """Whether the file that `write_controller` makes of it says the same."""
    ports = [port.name for port in controller.inputs], controller.outputs
    plain = not any(layer.attributes for layer in controller.layers)
    return plain and ports == ([INPUT], [OUTPUT]) and (controller.opset, controller.dtype) == (OPSET, "float32")


def write_controller(path: PathLike, controller: Model, system: System) -> None:
    """With a batch axis, and with the names of the states and the controls, in their order, as metadata."""
    from onnx import TensorProto, helper, numpy_helper

    controls = [control.name for control in system.controls or ()]
    graph = helper.make_graph(
        [helper.make_node(layer.op, layer.inputs, layer.outputs, layer.name) for layer in controller.layers],
        "controller",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", len(system.states)])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", len(controls)])],
        [numpy_helper.from_array(tensor, name) for name, tensor in sorted(controller.tensors.items())],
    )
    versions = [helper.make_opsetid("", OPSET)]
    proto = helper.make_model(graph, opset_imports=versions, ir_version=IR_VERSION, producer_name=PRODUCER)
    helper.set_model_props(proto, {INPUT: ", ".join(system.states), OUTPUT: ", ".join(controls)})
    proto.doc_string = _checksum(proto)
    write_output(path, CONTROLLER, proto.SerializeToString(deterministic=True))
