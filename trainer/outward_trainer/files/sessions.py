"""Tries a model in a default onnxruntime session, before a float32 claim says that it covers one.

The checker refuses the faults of onnxruntime that are known, and cannot run it. A fault that changes what a model
computes shows at almost any input, so this finds most of the others.
"""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from outward.interface.commands import InputError, PathLike, at, require
from outward.interface.graphs import Array, Interval
from outward.interface.networks import Model, build, default_runtime, input_size
from outward.interface.proofs import bounds_on
from outward.interface.readers import OnnxFile


def require_faithful_sessions(files: Sequence[OnnxFile], models: Sequence[Model], arithmetic: str) -> None:
    """Each model is its file's, with the dynamic axes fixed."""
    if arithmetic == "float32":
        for file, model in zip(files, models, strict=True):
            file.require_true_declarations(model)
            with at(file.path), np.errstate(all="ignore"):
                _require_within_bounds(file.path, model)


def _require_within_bounds(path: PathLike, model: Model) -> None:
    import onnxruntime  # only here, since a claim over the reals should not wait for it

    if (session := _opened(path)) is None:
        return
    names = [output.name for output in session.get_outputs() if output.type == "tensor(float)"]
    if not names:
        return
    try:  # before the session runs, since some of the known faults crash it
        outputs = build(replace(model, outputs=names), "float32", default_runtime("float32"))
    except InputError:  # the claim is refused too, unless it stops short of that layer, as at a classifier's head
        return
    rng, size = np.random.default_rng(0), input_size(model)
    points = np.stack([rng.uniform(size=size), rng.normal(size=size)]).astype(np.float32)
    try:
        runs = [session.run(names, _feed(model, point)) for point in points]
    except Exception:  # a session that fails has no result for a claim to cover
        return
    values = np.stack([np.concatenate([output.ravel() for output in run]) for run in runs])
    bounds = bounds_on(outputs, Interval(*[points.astype(np.float64)] * 2))
    require(
        values.shape[1] == bounds.lo.shape[1] and not ((values < bounds.lo) | (values > bounds.hi)).any(),
        f"a default session of onnxruntime {onnxruntime.__version__} computes another function than the file states, "
        "so a float32 claim would not cover it; export the model in another form, or use real arithmetic",
    )


def _opened(path: PathLike) -> Any:
    """A default session, or None if onnxruntime cannot open the file."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        return onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception:  # onnxruntime's errors have no base
        return None


def _feed(model: Model, point: Array) -> dict[str, Array]:
    parts = np.split(point, np.cumsum([prod(port.shape) for port in model.inputs[:-1]], dtype=int))
    return {port.name: part.reshape(port.shape) for port, part in zip(model.inputs, parts, strict=True)}
