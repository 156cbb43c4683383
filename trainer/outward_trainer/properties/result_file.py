"""Answers as VNN-COMP and the VNN-LIB standard spell them, with the assignment that satisfies a query."""

from fractions import Fraction
from math import prod
from pathlib import Path
from typing import NamedTuple

import numpy as np

from outward import Report
from outward.interface.certificates import exactly, parse_certificate
from outward.interface.commands import PathLike, read_text
from outward.interface.enclosures import exact_value
from outward.interface.networks import Model, NetworkClaim, Shape, build, input_size, replayed, unsafe_point
from outward.interface.proofs import Point, bounds_at
from outward.interface.readers import INTEGER_TYPES, read_variables
from outward_trainer.files.outputs import RESULT, Kind, write_output

TENSOR_MARK = "An assignment that Outward wrote"
TENSOR = Kind("an assignment", lambda data: data.endswith(TENSOR_MARK.encode()))


class Assigned(NamedTuple):
    name: str
    element_type: str
    shape: Shape
    values: list[str]  # row-major


def answer(report: Report, timeout: float) -> str:
    """`unsat`, `sat`, `timeout`, `unknown` or `error`."""
    undecided = "timeout" if report.details.get("search_seconds", 0) >= timeout else "unknown"
    return {"holds": "unsat", "violated": "sat", "unproven": undecided, "error": "error"}[report.verdict]


def write_result(path: PathLike, report: Report, timeout: float, spec: PathLike) -> None:
    """VNN-COMP's result file."""
    text = answer(report, timeout) + "\n"
    if report.verdict == "violated":
        text += assignment_text(assignment(report.path, spec))
    write_output(path, RESULT, text.encode())


def assignment(certificate: PathLike, spec: PathLike) -> list[Assigned]:
    """Every variable of the query at the counterexample, in the order declared. A 1.0 query has X and Y, untyped."""
    parsed = parse_certificate(read_text(certificate))
    claim = parsed.claim
    assert parsed.counterexample and isinstance(claim, NetworkClaim)
    with np.errstate(all="ignore"):
        point = unsafe_point(claim, parsed.counterexample["input"])
        assert point is not None
        values, start = list(map(_input_text, point)), 0
        for model in claim.declared_models:
            values += map(
                repr, _outputs(model, point[start : start + input_size(model)], claim.arithmetic == "float32")
            )
            start += input_size(model)
    if not claim.property.declared_networks():
        inputs, outputs = values[: len(point)], values[len(point) :]
        return [Assigned("X", "", (len(inputs),), inputs), Assigned("Y", "", (len(outputs),), outputs)]
    found = []
    for tensor in read_variables(spec).tensors.values():
        own = values[tensor.start : tensor.start + prod(tensor.shape)]
        if tensor.element_type in INTEGER_TYPES:
            own = [str(round(float(value))) for value in own]
        found.append(Assigned(tensor.name, tensor.element_type, tensor.shape, own))
    return found


def assignment_text(tensors: list[Assigned]) -> str:
    if not tensors[0].element_type:
        rows = [f"({tensor.name}_{i} {value})" for tensor in tensors for i, value in enumerate(tensor.values)]
        return "(" + "\n ".join(rows) + ")\n"
    lines = []
    for tensor in tensors:
        lines += [f"{tensor.name} {tensor.element_type} [{','.join(map(str, tensor.shape))}]", *tensor.values]
    return "\n".join(lines) + "\n"


def write_tensors(folder: PathLike, tensors: list[Assigned]) -> None:
    """The standard's serialised assignment: a TensorProto in NAME.pb for each variable. Reals are float64."""
    from onnx import numpy_helper

    for tensor in tensors:
        dtype = "float64" if tensor.element_type in ("", "real") else tensor.element_type
        proto = numpy_helper.from_array(np.array(tensor.values).astype(dtype).reshape(tensor.shape), tensor.name)
        proto.doc_string = TENSOR_MARK
        write_output(Path(folder, f"{tensor.name}.pb"), TENSOR, proto.SerializeToString())


def _input_text(value: Fraction) -> str:
    text = exactly(value)
    return repr(float(value)) if "/" in text else text


def _outputs(model: Model, point: Point, single: bool) -> list[float]:
    """For the reader alone: the verdict does not rest on these digits."""
    if single and (executed := replayed(model, point)) is not None:
        return list(map(float, executed))
    output = build(model, "real")
    bounds = bounds_at(output, point)
    vague = not (bounds.hi - bounds.lo <= 1e-6 * bounds.magnitude() + 1e-9).all()
    exact = exact_value(output, point) if vague else None
    values = bounds.midpoint() if exact is None else exact.astype(float)
    return values.astype(np.float32 if single else float).tolist()
