"""Chooses which neuron bounds the checker should prove at the root of a tree, and with which slopes."""

import numpy as np
import torch
from torch import Tensor

from outward.interface.graphs import Apply, Interval, Node
from outward.interface.proofs import Space, Targets, Tighten
from outward_trainer.prover.neurons.condensed import Condensed, Forms
from outward_trainer.prover.neurons.dual import Ascent, backward, default_rows, forward, slope_bytes
from outward_trainer.prover.neurons.relaxed import Target

ROWS = 512
SLACK = 2e-5  # of a neuron's range: float32 must not call stable what the checker will not


class RootPlanner:
    """An `Improver` for `condense`. With no steps it uses the checker's default slopes, which cost no bytes."""

    def __init__(self, space: Space, steps: int) -> None:
        self.space, self.steps = space, steps
        self.targets: list[Targets] = []

    def rule(self) -> Tighten:
        return Tighten(tuple(self.targets))

    def __call__(self, net: Condensed, node: Node, forms: Forms, bounds: Interval) -> Interval:
        first = 2 * self.space.places[node].start
        before = np.stack([bounds.lo, -bounds.hi], 1).ravel()  # a lower bound for each side
        found, slack = before.copy(), SLACK * (bounds.hi - bounds.lo).repeat(2)
        bent = np.flatnonzero(self._bends(node, bounds))
        if not len(bent):
            return bounds
        # The side that could make a ReLU stable comes first; if it does, the other one is not needed.
        likely = 2 * bent + (forms.centre[0, bent] < 0).cpu().numpy()
        found[likely] = np.fmax(before[likely], self._bound(net, forms, likely, 0)[0] - slack[likely])
        other = likely[self._bends(node, _interval(found))[bent]] ^ 1
        found[other] = np.fmax(before[other], self._bound(net, forms, other, 0)[0] - slack[other])
        plain = found > before + slack
        if self.steps and len(net.listed):
            sides = np.sort(np.concatenate([other ^ 1, other]))  # neighbours share a pass, and read the same pixels
            sides = sides[self._worth_ascent(first + sides)]
            better, slopes = self._bound(net, forms, sides, self.steps)
            gained = better - slack[sides] > found[sides] + slack[sides]
            found[sides[gained]], plain[sides[gained]] = (better - slack[sides])[gained], False
            if gained.any():
                self.targets.append(Targets((first + sides[gained]).astype(np.int32), net.listed, slopes[gained]))
        if plain.any():
            self.targets.append(Targets((first + np.flatnonzero(plain)).astype(np.int32)))
        return _interval(found)

    def _worth_ascent(self, sides: np.ndarray) -> np.ndarray:
        return np.ones(len(sides), bool)

    def _bends(self, node: Node, x: Interval) -> np.ndarray:
        readers = self.space.readers[node]
        return np.any([reader.function.bends(x) if isinstance(reader, Apply) else x.lo < x.hi for reader in readers], 0)

    def _bound(self, net: Condensed, forms: Forms, sides: np.ndarray, steps: int) -> tuple[np.ndarray, np.ndarray]:
        bounds, slopes = np.zeros(len(sides)), np.zeros((len(sides), len(net.listed)), np.uint8)
        for start in range(0, len(sides), ROWS):
            rows = slice(start, start + ROWS)
            best, hints = _raised(net, side_targets(net, forms, sides[rows]), steps)
            bounds[rows], slopes[rows] = best.cpu().numpy(), hints
        return bounds, slopes


def side_targets(net: Condensed, forms: Forms, sides: np.ndarray) -> Target:
    """Side 2·i is form i, and side 2·i + 1 is its negative."""
    chosen = torch.from_numpy(sides).to(net.b.device)
    return net.target_of(Forms(*(part * (1 - 2 * (chosen % 2)) for part in forms.take(chosen // 2))))


def _raised(net: Condensed, target: Target, steps: int) -> tuple[Tensor, np.ndarray]:
    ascent = Ascent(net, default_rows(net, len(target.centre)), 0.5)
    for _ in range(steps):
        result = backward(net, target, ascent.rows, exact=False)
        ascent.step(result, forward(net, result)[1])
        ascent.rate *= 0.1 ** (1 / steps)
    result = backward(net, target, ascent.rows)
    return result.bound, slope_bytes(net, ascent.rows, result)


def _interval(sides: np.ndarray) -> Interval:
    return Interval(sides[0::2], -sides[1::2])
