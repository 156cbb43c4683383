"""Small fully connected networks as plain arrays, each with a box and its exact outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from hypothesis import strategies as st

from outward.interface.graphs import Array, Interval
from outward_trainer.testing.oracle import EXACT, assert_between, reals
from outward_trainer.testing.strategies import hostile, point_in, rngs


@dataclass(frozen=True)
class Perceptron:
    """Each layer is x @ weights + bias. The activation follows every layer but the last."""

    layers: list[tuple[Array, Array]]
    activation: str
    lower: Array
    upper: Array
    points: list[Array]  # in the box from `lower` to `upper`

    def exact(self, point: Any) -> Array:
        values = reals(np.asarray(point, object))
        for number, (weights, bias) in enumerate(self.layers):
            values = np.array([EXACT[self.activation](v) for v in values]) if number else values
            values = values @ reals(weights) + reals(bias)
        return values

    def assert_bounds(self, lower: Any, upper: Any) -> int:
        """That they hold the exact outputs at each of the points."""
        return assert_between(lower, upper, [self.exact(point) for point in self.points])


def random_perceptron(rng: np.random.Generator, activation: str, wild: bool) -> Perceptron:
    def numbers(*shape: int) -> Array:
        return hostile(rng, *shape) if wild and rng.random() < 0.4 else rng.normal(size=shape)

    sizes = rng.integers(1, 5, rng.integers(2, 5)).tolist()
    layers = [(numbers(n, m), numbers(m)) for n, m in pairwise(sizes)]
    centre, radius = numbers(sizes[0]), np.abs(numbers(sizes[0])) * rng.choice([0, 1e-9, 0.1, 1, 1])
    box = Interval(centre - radius, centre + radius)
    return Perceptron(layers, activation, box.lo, box.hi, [box.lo, box.hi, *(point_in(rng, box) for _ in range(4))])


def perceptrons(activations: Sequence[str] = ("relu",), wild: bool = True) -> st.SearchStrategy[Perceptron]:
    """`activations` may hold relu, tanh and sigmoid. `wild` mixes in scales from 2⁻¹⁰⁷⁴ to 2¹⁰⁰⁰."""
    return st.builds(random_perceptron, rngs, st.sampled_from(activations), st.just(wild))
