"""Takes samples in floating point."""

from outward.interface.graphs import Apply, Array, ancestors
from outward.interface.systems import Variables
from outward_trainer.prover.evaluator import Evaluator

JUMPING = ("sign", "step", "floor")


def has_jumps(names: Variables) -> bool:
    """Whether a sample may be discontinuous, as that of a quantised controller is."""
    return any(isinstance(node, Apply) and node.function.name in JUMPING for node in ancestors(names.samples.values()))


class Sampler:
    """Gives points their fresh held values, and sets their clocks to 0. With no sampled control it does nothing."""

    def __init__(self, names: Variables) -> None:
        self.held, self.clock = names.held_inputs, names.clock_input
        self.samples = Evaluator(names.graph.concat([*names.samples.values()])) if names.samples else None

    def __call__(self, points: Array) -> Array:
        """In place."""
        if self.samples:
            points[..., self.held], points[..., self.clock] = self.samples(points), 0.0
        return points
