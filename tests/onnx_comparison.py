"""Holds the checker's reading of a model to onnxruntime's, over the reals and in float32."""

import numpy as np
import onnxruntime

from onnx_models import flat
from outward.claims.networks.arithmetic import build, default_runtime
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.enclosures.intervals import enclose
from outward.kernel.graph.nodes import ancestors


def run_by_default(source, model, x):
    """The outputs at the flat input x, from a default onnxruntime session. A map gives its values."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(source, options)
    parts = np.split(x, np.cumsum([np.prod(port.shape, dtype=int) for port in model.inputs]))
    feed = {
        port.name: part.reshape(port.shape).astype(model.dtype) for port, part in zip(model.inputs, parts, strict=False)
    }
    return [np.array([list(row.values()) for row in y]) if isinstance(y, list) else y for y in session.run(None, feed)]


def untyped(proto):
    """With the types of its outputs left for onnxruntime to find."""
    for output in proto.graph.output:
        output.ClearField("type")
    return proto


def bounds(model, x, arithmetic):
    y = build(model, arithmetic, default_runtime(arithmetic))
    with np.errstate(all="ignore"):
        return enclose(ancestors([y]), {y.graph.input: Interval.of(x[None].astype(float))})[y][0]


def assert_agrees(model, x, outputs, arithmetics=("real", "float32"), tolerance=1e-4, width=1e-2):
    """The real value is near the outputs. The float32 bounds hold them, with no tolerance, and are not wide."""
    expected = flat(outputs).astype(float)
    scale = 1 + np.abs(expected).max()
    for arithmetic in arithmetics:
        found = bounds(model, x, arithmetic)
        slack, widest = (tolerance * scale, 1e-6 * scale) if arithmetic == "real" else (0, width * scale)
        assert found.lo.shape == expected.shape
        assert ((found.lo - slack <= expected) & (expected <= found.hi + slack)).all(), arithmetic
        assert (found.hi - found.lo).max() <= widest, arithmetic
