"""A default onnxruntime session, held against the enclosure of a float32 claim that covers it."""

import tempfile
from pathlib import Path

import numpy as np
import onnx

from onnx_models import LEVELS, as_model, flat, open_session, run_flat
from outward.claims.networks.arithmetic import build
from outward.kernel.arithmetic.interval import Interval
from outward.kernel.proof.points import bounds_on

F = np.float32


def run_session(proto, x, optimized=True, saved_at="", shapes=None):
    """The flat outputs at the flat input x."""
    level = LEVELS.ORT_ENABLE_ALL if optimized else LEVELS.ORT_DISABLE_ALL
    return flat(run_flat(open_session(proto.SerializeToString(), level, saved_at), np.asarray(x, F).ravel(), shapes))


def optimized_operators(proto, x):
    with tempfile.TemporaryDirectory() as folder:
        run_session(proto, x, saved_at=str(path := Path(folder, "optimized.onnx")))
        return [node.op_type for node in onnx.load(path).graph.node]


def bounds_at(proto, x, arithmetic="float32", runtime="optimizing", radius=0.0):
    y = build(as_model(proto), arithmetic, runtime if arithmetic == "float32" else None)
    x = np.asarray(x, F).astype(np.float64).reshape(1, -1)
    return bounds_on(y, Interval(x - radius, x + radius))[0]


def escapes(bounds, y):
    """Where known bounds fail to hold y, which includes a y that is NaN."""
    return ~(np.isnan(bounds.lo) | np.isnan(bounds.hi) | (bounds.lo <= y) & (y <= bounds.hi))


def assert_covered(proto, x, *others):
    """Both kinds of session, and any other results, lie inside the enclosure with no tolerance."""
    bounds = bounds_at(proto, x)
    for number, y in enumerate([run_session(proto, x), run_session(proto, x, optimized=False), *others]):
        y = np.asarray(y).ravel()
        wrong = escapes(bounds, y)
        assert not wrong.any(), f"execution {number}: {y[wrong][:4]} is outside {bounds[wrong][:4]}"
    return bounds


def assert_narrow(bounds, width):
    assert (bounds.hi - bounds.lo <= width * (1 + bounds.magnitude())).all()


def layer_normalization(net, x, exponent=2.0, disguise=lambda add, squares: squares, epsilon=1e-5):
    add = net.add
    deviation = add("Sub", x, add("ReduceMean", x, axes=[-1]))
    squares = disguise(add, add("Pow", deviation, exponent))
    root = add("Sqrt", add("Add", add("ReduceMean", squares, axes=[-1]), epsilon))
    return add("Add", add("Mul", add("Div", deviation, root), np.linspace(1, 2, 8)), np.ones(8))
