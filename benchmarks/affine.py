"""Pushes a 3×28×28 image through a 64×3×3×3 convolution: `outward.affine` beside `abstractnn`, if it is installed."""

import timeit
from importlib import import_module
from importlib.util import find_spec

import numpy as np
from tables import row, table

from outward.affine import AffineExpressionEngine

random = np.random.default_rng(0)
IMAGE, WEIGHTS, BIAS = random.random((1, 3, 28, 28)), random.normal(size=(64, 3, 3, 3)), random.normal(size=64)


def bounds(engine: AffineExpressionEngine) -> np.ndarray:
    inputs = engine.create_input_expressions(IMAGE, 0.01)
    outputs, _ = engine.conv2d_layer(inputs, WEIGHTS, BIAS, IMAGE.shape, (1, 1), (1, 1), (1, 1))
    return (
        np.array([each.get_bounds() for each in outputs]).T
        if isinstance(outputs, list)
        else np.array(outputs.get_bounds())
    )


if __name__ == "__main__":
    table("engine", "inputs, convolution and all bounds (best run)", "ratio", "largest difference")
    ours = min(timeit.repeat(lambda: bounds(AffineExpressionEngine()), number=1, repeat=20))
    row("outward.affine", f"{ours * 1000:.1f} ms", "", "")
    if find_spec("abstractnn"):
        peer = import_module("abstractnn.affine_engine").AffineExpressionEngine()
        theirs = min(timeit.repeat(lambda: bounds(peer), number=1, repeat=3))
        difference = np.abs(bounds(peer) - bounds(AffineExpressionEngine())).max()
        row("abstractnn", f"{theirs * 1000:.0f} ms", f"{theirs / ours:.0f}×", f"{difference:.1e}")
    else:
        row("abstractnn", "not installed", "", "")
