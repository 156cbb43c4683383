"""The operands of products, as neurons of a relaxed network: their hints tilt the planes, and they may be split.

The planes are the checker's own `tilted_step`. Arrays here have one box, as the first axis that steps expect.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from outward.interface.enclosures import Coefficients, Linearisation, Step
from outward.interface.graphs import Array, Function, Interval, Node, OfTwoFactors
from outward.interface.proofs import Space
from outward_trainer.prover.neurons.curves import Curve, Lines
from outward_trainer.prover.torch_graph import TorchGraph

LEAST_LOSS = 1 / 8  # of all that relaxations cost a bound; a smaller part is not worth the slower passes


class Identity(Function):
    name = "identity"

    def value(self, xp: object, x: Tensor) -> Tensor:
        return x


class Factor(Curve):
    """h = z, whatever the hint. One that a proof cannot name is never tilted or split."""

    two_sided = False

    def __init__(self, graph: TorchGraph, bounds: Interval, named: bool) -> None:
        super().__init__(graph, bounds, Identity() if named else None)

    def fill(self, pieces: Tensor) -> None:
        """It needs no tables."""

    def lines(self, pieces: Tensor, above: Tensor, positions: Tensor) -> Lines:
        zeros = torch.zeros_like(positions)
        return Lines(zeros + 1, zeros, _bytes(positions), zeros + 1, zeros)

    def central_positions(self) -> Tensor:
        return self.piece_ends.new_full((2, self.count), 0.5)

    def choice(self, hints: Tensor, pieces: Tensor) -> tuple[Interval, Array]:
        """The bounds and the tilts of each row, as the checker will read them."""
        chosen = pieces.cpu().numpy()
        ends = self.ends[1][None] if chosen.max(initial=1) == 1 else self.ends[chosen, np.arange(self.count)]
        tilts = (2 * as_array(_bytes(hints)) / 255 - 1) * bool(self.function)
        return Interval(ends[None, ..., 0], ends[None, ..., 1]), tilts


def _bytes(hints: Tensor) -> Tensor:
    return hints.nan_to_num(0.5).mul(255).round_()


def as_array(rows: Tensor) -> Array:
    return rows.double().cpu().numpy()[None]


@dataclass
class Tilted:
    """What a pass did at one product."""

    node: OfTwoFactors
    a: Array
    step: Step
    centres: tuple[Array, Array]  # of the operands

    def __getitem__(self, rows: Tensor) -> "Tilted":
        chosen = rows.cpu().numpy()

        def taken(part: Any) -> Array:
            return part[:, chosen] if part.shape[1] == self.a.shape[1] else part

        radius, centre, credit, planes = self.step
        step = Step(taken(radius), taken(centre), taken(credit), planes._make(map(taken, planes)))
        return Tilted(self.node, taken(self.a), step, (taken(self.centres[0]), taken(self.centres[1])))

    def value(self, x: Array, y: Array) -> Array:
        """Of the plane that each coefficient took, where the operands are x and y."""
        radius, centre, credit, planes = self.step
        times = self.node.times
        lift = times(x * planes.left_tilt, planes.right_radius) + times(planes.left_radius, y * planes.right_tilt)
        return self.node.linear_part([x, y], planes) + centre + np.sign(self.a) * (lift + credit - radius)

    def effects(self, x: Array, y: Array) -> list["Effect"]:
        """For each operand, if the bound is attained at x and y."""
        planes, moves = self.step.slopes, (x - self.centres[0], y - self.centres[1])
        radii = planes.left_radius, planes.right_radius
        levers, pulls = self.node.transposed(np.abs(self.a), *radii), self.node.transposed(self.a, *moves)
        return [
            Effect(move * lever + radius * pull, radius * lever, (radius - np.abs(move)).clip(0) * lever)
            for move, radius, lever, pull in zip(moves, radii, levers, pulls, strict=True)
        ]


class Effect(NamedTuple):
    gradient: Array  # of the bound, in each element's hint
    widest: Array  # what the products of each element cost the bound
    at_minimum: Array


def products_matter(space: Space, model: Linearisation, terms: Array) -> bool:
    """Whether they cause a good part of what relaxations cost the bounds of these terms."""
    if not any(isinstance(node, OfTwoFactors) and tiltable(space, node) for node in space.nodes):
        return False
    trace: Coefficients = {}
    seeds = 1.0 * (terms[:64, None] == np.arange(space.obligation.terms.size))
    model.lower({space.obligation.terms: seeds[None]}, trace=trace)
    losses = {
        node: float((np.abs(a) * model.step(node).radius).sum()) for node, a in trace.items() if node.relaxed_operands
    }
    own = sum(loss for node, loss in losses.items() if isinstance(node, OfTwoFactors) and tiltable(space, node))
    return own > LEAST_LOSS * sum(losses.values())


def tiltable(space: Space, node: Node) -> bool:
    return any(space.readers.get(operand) == [node] for operand in node.relaxed_operands)
