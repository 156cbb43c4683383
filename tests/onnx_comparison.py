"""Holds the checker's reading of a model to onnxruntime's, over the reals and in float32."""

import numpy as np

from onnx_models import flat, open_session, run_flat
from outward.claims.networks.arithmetic import build, default_runtime
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.points import bounds_on


def run_by_default(source, model, x):
    """The outputs at the flat input x, from a default onnxruntime session. A map gives its values."""
    outputs = run_flat(open_session(source), x, [port.shape for port in model.inputs])
    return [np.array([list(row.values()) for row in y]) if isinstance(y, list) else y for y in outputs]


def untyped(proto):
    """With the types of its outputs left for onnxruntime to find."""
    for output in proto.graph.output:
        output.ClearField("type")
    return proto


def bounds(model, x, arithmetic):
    y = build(model, arithmetic, default_runtime(arithmetic))
    with np.errstate(all="ignore"):
        return bounds_on(y, Interval.of(x[None].astype(float)))[0]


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
